"""What a name says about time: whether it is a time column or a sample rate, and in which unit."""

import re
from collections.abc import Mapping
from enum import IntEnum
from typing import Any

import numpy as np

from owtjax import units
from owtjax.io.records.columns import split_header

_TIME_WORDS = {
    *("time", "times", "timestamp", "datetime", "date", "epoch", "elapsed", "utc", "tout"),
    *("zeit", "datum", "temps", "tiempo", "tempo", "tid", "tijd", "时间"),
}
_ABBREVIATIONS = {"t", "ts", "sec", "secs", "seconds", "millis", "micros"}
_LABVIEW_TIME_NAME = "X_Value"
_SAMPLE_RATE_NAMES = ("fs", "sample_rate", "sampling_rate", "samplerate")
_COMPOUND_UNIT_SUFFIX = re.compile(r"(?i)._(?P<first>m|mm|cm|deg|rad|N|kN)_(?P<second>s2?|m2?)$")
_SIMPLE_UNIT_SUFFIX = re.compile(r"._([A-Za-z]+)$")
# Unit symbols that more often end a name as ordinary words or indices.
_AMBIGUOUS_SUFFIXES = ("t", "d", "h", "in", "min", "w", "j", "strain")


class TimeNameRank(IntEnum):
    """How strongly a column header indicates time."""

    NONE = 0  # "heave", "T [degC]"
    ABBREVIATION = 1  # "t"
    PARTIAL = 2  # "GPS_Epoch_Time"
    EXACT = 3  # "Time (s)"


def rank_time_name(header: str, default_unit: str = "") -> TimeNameRank:
    """Return how strongly `header` indicates a time column. `default_unit` applies if the header has no unit."""
    name, unit = split_header(header)
    unit = unit or default_unit
    parsed_unit = units.parse_unit(unit)
    if parsed_unit and any(parsed_unit.dimensions) and not units.is_time_unit(unit):
        return TimeNameRank.NONE
    if name == _LABVIEW_TIME_NAME:
        return TimeNameRank.PARTIAL
    words = _split_words(name)
    if len(words) > 1 and units.is_time_unit(words[-1]):
        words.pop()
    if _TIME_WORDS.intersection(words):
        return TimeNameRank.EXACT if len(words) == 1 else TimeNameRank.PARTIAL
    if len(words) == 1 and words[0] in _ABBREVIATIONS and not re.search(r"\d", name):
        return TimeNameRank.ABBREVIATION
    return TimeNameRank.NONE


def find_time_unit(name: str) -> str:
    """Return the unit in a time column's `name`, such as `time_ms`, `Time in minutes` or `Time (ticks)`, or "".

    Words after "of" are not units, as in `time of day`.
    """
    parenthesized = re.search(r"\((.+)\)$", name)
    if parenthesized and re.search(r"\d| since |tick|sample|step|frame", parenthesized[1]):
        return parenthesized[1]
    words = _split_words(name)
    if "of" in words:
        words = words[: words.index("of")]
    return next(filter(units.is_time_unit, words), "")


def find_unit_suffix(name: str) -> str:
    """Return the known unit that ends a `name` such as `time_s`, `acc_x_g` or `speed_m_s`, or ""."""
    unit = ""
    if compound := _COMPOUND_UNIT_SUFFIX.search(name):
        second = compound["second"].lower()
        # kN_m is a moment; m_s and N_m2 are quotients.
        unit = compound["first"] + ("-m" if second == "m" else "/" + second.replace("2", "^2"))
    elif (simple := _SIMPLE_UNIT_SUFFIX.search(name)) and (
        simple[1].lower() not in _AMBIGUOUS_SUFFIXES or rank_time_name(name)
    ):
        unit = simple[1]
    return unit if units.parse_unit(unit) else ""


def find_stated_rate(metadata: Mapping[Any, Any]) -> float | None:
    """Return the first positive scalar in a file's `metadata` that is named like `Fs` or `sample_rate`, or None."""
    for name, value in metadata.items():
        if str(name).lower() not in _SAMPLE_RATE_NAMES:
            continue
        if np.ndim(value) == 0 and np.asarray(value).dtype.kind in "fiu" and 0 < value < np.inf:
            return float(value)
    return None


def _split_words(name: str) -> list[str]:
    """Return the lower-case words of `name`, split at non-letters and at camelCase boundaries."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return re.findall(r"[^\W\d_]+", spaced.lower())
