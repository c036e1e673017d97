"""Parsing of a case value that a user types on the command line or in a table cell."""

import tomllib
from typing import Any


def parse_value(text: str) -> Any:
    """Return `text` parsed as a TOML value (a number, bool, array or table), or unchanged if it is not valid TOML."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except (tomllib.TOMLDecodeError, RecursionError):
        return text
