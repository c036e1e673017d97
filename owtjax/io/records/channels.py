"""Conversion of a table's columns to channels: unique names, float64 values, and NaN for missing samples."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from owtjax import units
from owtjax.errors import InputError
from owtjax.io.records.cells import replace_unprintable
from owtjax.io.records.columns import Column, RawTable, format_names
from owtjax.io.records.numeric_columns import parse_numeric_column
from owtjax.io.records.time_column import is_counter_or_clock

# Values that loggers write for a missing sample. The last is NetCDF's default fill value.
SENTINELS = (-99999, -9999.9, -9999, -999.99, -999.9, -999.25, -999, 999, 999.9, 9999, 99999, 9.969209968386869e36)
MIN_SENTINEL_DISTANCE = 3  # from the other values, in multiples of their range


def label_columns(table: RawTable, units_by_name: Mapping[str, str]) -> None:
    """Name the unnamed columns `column_1`, `column_2`..., and set the units that the user gave in `units_by_name`."""
    if not table.row_count:
        raise InputError("it holds no samples.")
    for number, column in enumerate(table.columns, 1):
        column.has_name = bool(column.name)
        column.name = replace_unprintable(column.name) or f"column_{number}"
    for name, unit in units_by_name.items():
        table.find_column(name, "units").unit = unit


def select_channels(table: RawTable, names: Sequence[str] | None, missing: Sequence[float]) -> None:
    """Reduce `table` to the columns in `names` or, by default, to all that hold measurements, as float64.

    Values in `missing`, and loggers' sentinels such as -999, become NaN.
    """
    _rename_duplicates(table)
    if isinstance(names, str):
        names = [names]
    table.columns = _select_named_channels(table, names, missing) if names else _select_measurements(table, missing)


def convert_to_full_scale(table: RawTable, froude_scale: float, density_ratio: float) -> None:
    """Convert the channels and the stated rate of a model at 1:`froude_scale` to full scale, by their units."""
    unknown = [column.name for column in table.columns if units.parse_unit(column.unit) is None]
    if unknown:
        raise InputError(
            f"--froude-scale needs a known unit for {format_names(unknown)}.",
            parameter="units",
            advice=f"Give each as in --unit {unknown[0]}=m (- for a pure number), or choose channels with --columns.",
        )
    for column in table.columns:
        column.values = column.values * units.compute_froude_factor(column.unit, froude_scale, density_ratio)
    table.sample_rate = table.sample_rate and table.sample_rate / froude_scale**0.5
    table.notes.append(f"Converted from a model at 1:{froude_scale:g}, with a density ratio of {density_ratio:g}.")


def _select_named_channels(table: RawTable, names: Sequence[str], missing: Sequence[float]) -> list[Column]:
    """Return the columns called `names` as float64, each once. Raise `InputError` if one is text or empty."""
    requested = [table.find_column(name, "columns") for name in names]
    selected = list({column.name: column for column in requested}.values())
    for column in selected:
        if not _convert_column(table, column, missing):
            raise InputError(f'column "{column.name}" is not numbers.', parameter="columns")
        if np.isnan(column.values).all():
            raise InputError(f'column "{column.name}" is empty.', parameter="columns")
    return selected


def _select_measurements(table: RawTable, missing: Sequence[float]) -> list[Column]:
    """Return as float64 the columns that are not text, empty, counters or clocks, and list the others in the notes."""
    selected = []
    omitted_by_reason = defaultdict(list)
    for column in table.columns:
        if not _convert_column(table, column, missing):
            omitted_by_reason["not numbers"].append(column.name)
        elif np.isnan(column.values).all():
            if column.has_name:  # a trailing separator makes an empty, unnamed column, which is not worth a note
                omitted_by_reason["empty"].append(column.name)
        elif is_counter_or_clock(column):
            omitted_by_reason["counters or other clocks"].append(column.name)
        else:
            selected.append(column)
    notes = [f"Left out as {reason}: {format_names(names)}." for reason, names in omitted_by_reason.items()]
    if not selected:
        raise InputError(" ".join(["it has no channel of numbers besides time.", *notes]))
    table.notes += notes
    return selected


def _convert_column(table: RawTable, column: Column, missing: Sequence[float]) -> bool:
    """Convert `column` in place to float64, with NaN for sentinels and `missing`. Return False if it is not numeric."""
    values = parse_numeric_column(table, column)
    if values is None:
        return False
    if len(missing):
        # Compare in float32, in which the file may have stored the marker.
        values = np.where(np.isin(values.astype(np.float32), np.asarray(missing, np.float32)), np.nan, values)
    column.values = _mask_sentinels(table, column.name, values)
    return True


def _rename_duplicates(table: RawTable) -> None:
    """Append `_2`, `_3`... to each column name that repeats an earlier one or is "time", with a warning."""
    used_names = {column.name for column in table.columns}
    next_suffixes = {"time": 2}
    for column in table.columns:
        name = column.name
        if name not in next_suffixes:
            next_suffixes[name] = 2
            continue
        while f"{name}_{next_suffixes[name]}" in used_names:
            next_suffixes[name] += 1
        column.name = f"{name}_{next_suffixes[name]}"
        used_names.add(column.name)
        table.warnings.append(f'More than one column is named "{name}"; the later is read as "{column.name}".')


def _mask_sentinels(table: RawTable, name: str, values: np.ndarray) -> np.ndarray:
    """Return the `values` of channel `name` with NaN for a minimum or maximum that is a sentinel, with a warning."""
    minimum = np.fmin.reduce(values)
    maximum = np.fmax.reduce(values)
    for extreme in (minimum, maximum):
        # A logger may write both -999 and 999, and neither then counts among the ordinary values.
        suspects = (minimum, maximum) if abs(minimum) == maximum else (extreme,)
        if np.isinf(extreme) or _is_isolated_sentinel(extreme, values, suspects):
            is_masked = values == extreme
            table.warnings.append(
                f'In "{name}", {extreme:g} is taken to mark a missing sample: {is_masked.sum():,} in all, the first at '
                f"{table.locate_row(is_masked.argmax())}."
            )
            values = np.where(is_masked, np.nan, values)
    return values


def _is_isolated_sentinel(extreme: float, values: np.ndarray, suspects: tuple[float, ...]) -> bool:
    """Return whether `extreme` is one of `SENTINELS`, and far from all finite `values` other than the `suspects`."""
    if not np.isclose(extreme, SENTINELS, rtol=1e-7, atol=0).any():
        return False
    others = values[np.isfinite(values) & ~np.isin(values, suspects)]
    return len(others) > 1 and abs(others - extreme).min() > MIN_SENTINEL_DISTANCE * np.ptp(others) > 0
