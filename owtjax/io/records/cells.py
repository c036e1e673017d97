"""Classification of one table cell: a number in any locale's format, a date or time of day, missing, or text."""

import math
import numbers
import re
from collections.abc import Iterable

import pandas as pd

_MAX_NUMBER_LENGTH = 80  # characters
_MAX_QUOTED_LENGTH = 60

_MISSING_WORDS = (
    *("", "nan", "-nan", "+nan", "na", "n/a", "n.a.", "<na>", "nat", "null", "none", "missing"),
    *("-", "--", "---", "–", "—", "?", "."),
    *("#n/a", "#value!", "#div/0!", "#num!", "#ref!", "#nv"),  # spreadsheets
    *("-1.#ind", "1.#qnan"),  # Microsoft's C runtime
)
MISSING_MARKERS = {
    "NaN",
    *(variant for word in _MISSING_WORDS for variant in (word, word.upper(), word.title())),
    *("*" * width for width in range(1, 25)),  # Fortran prints asterisks for a number too wide for its field
}


def _compile_number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    """Return the pattern of a number with these `decimal` and `thousands` marks, and a C or Fortran exponent."""
    integer = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{thousands} '’]\d{{3}})+)"
    exponent = r"(?:[eEdD][+-]?\d{1,3})?"
    return re.compile(rf"[+-]?(?:{integer}(?:[{decimal}]\d*)?|[{decimal}]\d+){exponent}")


_NUMBER_BY_DECIMAL_MARK = {".": _compile_number_pattern(".", ","), ",": _compile_number_pattern(",", ".")}
_INFINITY = re.compile(r"(?i)[+-]?inf(inity)?")

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE_FORMS = [
    r"\d{4}[-/.]\d\d?[-/.]\d\d?",  # 2024-03-25
    r"\d\d?(?:-\d\d?-|/\d\d?/|\.\d\d?\.)(?:\d{4}|\d\d)(?!\d)",  # 25/03/2024 or 03/25/24
    rf"\d\d?[- ]?{_MONTH}[- ]?\d{{2,4}}",  # 25-Mar-2024
    rf"{_MONTH} \d\d?,? \d{{4}}",  # March 25, 2024
    r"\d{8}(?=T)",  # 20240325T...
]
_TIME_WITH_ZONE = r"\d\d?:?\d\d[\d:.,]*(?: ?[A-Z]{1,4})?(?: ?[+-][\d:]+)?"
DATE_TIME = re.compile(rf"(?i)(?P<date>{'|'.join(_DATE_FORMS)})(?:[ T_,]+(?P<time>{_TIME_WITH_ZONE}))?")
TIME_OF_DAY = re.compile(r"(?i)\d+:\d\d(?::\d\d)?(?:[.,]\d+)?(?: ?[AP]M|Z)?")


def parse_number(cell: object, decimal: str) -> float | None:
    """Return the value of `cell` with this `decimal` mark: NaN if it marks a missing value, None if it is no number."""
    if not isinstance(cell, str):
        if isinstance(cell, numbers.Real):
            return float(cell)
        return math.nan if pd.isna(cell) is True else None
    text = _normalize_cell(cell)
    if _NUMBER_BY_DECIMAL_MARK[decimal].fullmatch(text):
        ungrouped = re.sub(rf"[^\d+\-e{decimal}]", "", text.lower().replace("d", "e"))
        return float(ungrouped.replace(",", "."))
    return math.nan if text in MISSING_MARKERS or _INFINITY.fullmatch(text) else None


def is_value(cell: str) -> bool:
    """Return whether `cell` is a number with either decimal mark, a date-time or a time of day."""
    text = _normalize_cell(cell)
    return any(pattern.fullmatch(text) for pattern in (*_NUMBER_BY_DECIMAL_MARK.values(), DATE_TIME, TIME_OF_DAY))


def is_text(cell: str) -> bool:
    """Return whether `cell` is neither a number, a date or time, nor a missing-value marker."""
    return not is_value(cell) and parse_number(cell, ".") is None


def infer_decimal_mark(cells: Iterable[str]) -> str | None:
    """Return the decimal mark with which more of `cells` are numbers, or None for a tie.

    `1,234` and `12` are valid with either mark, so they do not count.
    """
    texts = [_normalize_cell(cell) for cell in cells]
    point_count = sum(1 for text in texts if _NUMBER_BY_DECIMAL_MARK["."].fullmatch(text))
    comma_count = sum(1 for text in texts if _NUMBER_BY_DECIMAL_MARK[","].fullmatch(text))
    if point_count == comma_count:
        return None
    return "." if point_count > comma_count else ","


def has_ambiguous_comma(cell: str) -> bool:
    """Return whether `cell` is a number such as `1,234`, whose comma may mark decimals or thousands."""
    return "," in cell and all(pattern.fullmatch(_normalize_cell(cell)) for pattern in _NUMBER_BY_DECIMAL_MARK.values())


def quote_cell(cell: object) -> str:
    """Return a cell or a line in double quotes for a message, truncated and without control characters."""
    text = replace_unprintable(str(cell)[: _MAX_QUOTED_LENGTH + 1])
    if len(text) > _MAX_QUOTED_LENGTH:
        text = text[: _MAX_QUOTED_LENGTH - len("...")] + "..."
    return f'"{text}"'


def replace_unprintable(text: str) -> str:
    """Return `text` with a space for each unprintable character, which a terminal might interpret."""
    return "".join(character if character.isprintable() else " " for character in text)


def _normalize_cell(cell: str) -> str:
    """Return `cell` stripped, with ASCII minus signs and spaces, and without a spreadsheet's leading apostrophe."""
    text = cell.strip()[:_MAX_NUMBER_LENGTH]
    return text.replace("−", "-").replace("\xa0", " ").replace("\u202f", " ").removeprefix("'")
