"""The owtjax version and the format version that every stored result carries."""

import os
from collections.abc import Mapping
from typing import Any

from owtjax import __version__
from owtjax.errors import InputError

FORMAT_VERSION = 1


def add_version_attrs(attrs: Mapping[str, Any], format_version: int = FORMAT_VERSION) -> dict[str, Any]:
    """Return a copy of a result's `attrs` with the version of owtjax and this `format_version` added."""
    return {**attrs, "owtjax_version": __version__, "owtjax_format": format_version}


def check_format(attrs: Mapping[str, Any], path: str | os.PathLike[str], max_version: int = FORMAT_VERSION) -> None:
    """Raise `InputError` if the `attrs` stored at `path` state a format version outside 1 to `max_version`."""
    format_version = str(attrs.get("owtjax_format", 1))
    if format_version not in map(str, range(1, max_version + 1)):
        raise InputError(
            f"{path} has format {format_version}, from owtjax {attrs.get('owtjax_version', 'of a later version')}; "
            f"owtjax {__version__} reads up to format {max_version}.",
            advice="Upgrade owtjax.",
        )
