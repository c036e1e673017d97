import pkgutil
import re
from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs/architecture.md"


def is_importable(dotted_name):
    try:
        pkgutil.resolve_name(dotted_name)
    except (ImportError, AttributeError):
        return False
    return True


def test_every_dotted_name_on_the_architecture_page_is_importable():
    dotted_names = re.findall(r"`(owtjax(?:\.\w+)+)`", PAGE.read_text("utf-8"))
    assert len(dotted_names) > 100
    assert [name for name in dotted_names if not is_importable(name)] == []
