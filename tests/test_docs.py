import re
import runpy
import shlex
from pathlib import Path

import pytest

from owtjax.cli.main import build_application
from owtjax.cli.options import load_case_argument
from owtjax.workflows.load import BUILT_IN_CASES, parse_case

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_case_keys_page_matches_the_schema():
    page = runpy.run_path(str(ROOT / "docs/write_case_keys.py"))["page"]()
    assert (ROOT / "docs/case-keys.md").read_text("utf-8") == page, "run python docs/write_case_keys.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_linked_files_and_scripts_exist(page):
    text = page.read_text("utf-8")
    paths = [page.parent / link for link in re.findall(r"\]\((?!https?:|#)([^)#\s]+)", text)]
    paths += [ROOT / script for script in re.findall(r"\b(?:experiments|notebooks)/[\w/]+\.\w+", text)]
    assert [path for path in paths if not path.exists()] == []


def iterate_code_blocks(languages):
    """Yield the text of each fenced code block in `PAGES` whose language is among `languages`."""
    for page in PAGES:
        for language, text in re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE):
            if language in languages:
                yield text


def test_documented_commands_parse_and_set_valid_keys():
    lines = "".join(iterate_code_blocks({"", "sh", "bash"})).replace("\\\n", " ")
    commands = re.findall(r"(?:^|[ /])owtjax ([^#|>&\n]+)", lines, re.MULTILINE)
    assert len(commands) > 20
    for command in commands:
        arguments = build_application().parse_args(shlex.split(command), exit_on_error=False)[1].arguments
        if arguments.get("case") in BUILT_IN_CASES:
            load_case_argument(arguments["case"], arguments.get("settings"))


def test_documented_case_files_load():
    assert len([parse_case(text) for text in iterate_code_blocks({"toml"})]) > 2
