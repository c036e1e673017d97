"""Records: named channels with units on one time axis, as an `xarray.Dataset`.

`time` is float64 seconds on a regular grid, with jumps only at long gaps. A channel is float64, NaN where a sample is
missing, with `attrs["units"]` ("" if unknown). The record's own attributes are `sample_rate`, `source`, `notes` (what
the reader inferred, one note a line) and any that the file stored, such as the `case` and `seed` of a simulation.
"""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from owtjax.channels import Channel
from owtjax.errors import InputError
from owtjax.io.records import channels, decimation
from owtjax.io.records.columns import RawTable, match_name, split_header
from owtjax.io.records.date_times import MIN_EPOCH_SECONDS
from owtjax.io.records.options import ReaderOptions, check_numeric_options
from owtjax.io.records.sources import RecordSource, get_source_name, read_raw_table
from owtjax.io.records.time_column import extract_time
from owtjax.io.records.time_grid import find_time_grid
from owtjax.io.records.time_span import select_rows
from owtjax.io.store.csv_tables import write_csv
from owtjax.io.store.netcdf import select_stored_attrs, write_netcdf
from owtjax.io.store.output import PathLike, check_output

RECORD_SUFFIXES = (".csv", ".nc")


class RecordWarning(UserWarning):
    """The reader changed or omitted data, or found a gap."""


def read_record(
    source: RecordSource,
    *,
    start: float | str | None = None,
    stop: float | str | None = None,
    sample_rate: float | None = None,
    time_column: str | None = None,
    date_format: str | None = None,
    columns: Sequence[str] | None = None,
    units: Mapping[str, str] | None = None,
    missing: Sequence[float] = (),
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    skip_bad_lines: bool = False,
    decimate: int | None = None,
    froude_scale: float | None = None,
    density_ratio: float = 1.0,
) -> xr.Dataset:
    """Read a record from a file, or from a pandas or xarray object.

    A gap in time, or a value that is changed or skipped, issues a `RecordWarning`.

    Args:
        source: The path of a text, Excel, OpenDocument, NetCDF, Parquet, MATLAB, TDMS or OpenFAST file; or a
            DataFrame, Series, Dataset or DataArray, which is not modified.
        start: The first time to keep, in seconds or as an ISO date-time. It is on the returned time axis, so at full
            scale if there is a `froude_scale`. In a record of date-times, a number under 1e8 counts from the first
            sample.
        stop: The last time to keep, in the same form as `start`.
        sample_rate: The rate in Hz of a record with no time column, or the rate at which to resample irregular times.
        time_column: The name of the time column, or "none" to count rows at `sample_rate`. Inferred by default.
        date_format: The `strptime` format of the date-times, such as "%d/%m/%Y %H:%M:%S".
        columns: The channels to read. By default, every numeric column that is not a counter or a second clock.
        units: Units by column name, time included. They label the columns and convert no channel.
        missing: Further values that mark a missing sample.
        decimal: The decimal mark, "." or ",". Inferred by default.
        encoding: The encoding of a text file that is not UTF-8, UTF-16 or Windows-1252.
        sheet: The workbook sheet, NetCDF or TDMS group, or MATLAB variable to read.
        skip_bad_lines: Whether to skip and count malformed lines and values, instead of raising at the first.
        decimate: Keep one sample in this many, after a causal low-pass filter.
        froude_scale: The scale λ of a model at 1:λ. Time and every channel are converted to full scale.
        density_ratio: With `froude_scale`, the density of the sea divided by that of the basin.

    Returns:
        A Dataset with the coordinate `time` in seconds, and one float64 variable of shape (time,) for each channel,
        with NaN for missing samples and `attrs["units"]`. Its attributes include `sample_rate` in Hz, `source` and
        `notes`.

    Raises:
        InputError: If an argument is invalid, or the source is ambiguous, damaged or over a size limit.
    """
    check_numeric_options(sample_rate, decimate, froude_scale, density_ratio)
    options = ReaderOptions(
        sheet=sheet,
        time_column=time_column,
        date_format=date_format,
        decimal=decimal,
        encoding=encoding,
        skip_bad_lines=skip_bad_lines,
    )
    source_name = get_source_name(source)
    try:
        with np.errstate(all="ignore"):
            table = read_raw_table(source, options)
            channels.label_columns(table, units or {})
            time = _extract_or_generate_time(table, options, sample_rate or table.sample_rate)
            channels.select_channels(table, columns, missing)
            if froude_scale is not None:
                channels.convert_to_full_scale(table, froude_scale, density_ratio)
                time = _convert_time_to_full_scale(time, froude_scale)
                sample_rate = sample_rate and sample_rate / froude_scale**0.5
            grid = find_time_grid(table, time, select_rows(table, time, start, stop), sample_rate)
            for column in table.columns:
                column.values = grid.gather_values(column.values)
            if decimate and decimate > 1:
                grid = decimation.decimate_table(table, grid, decimate)
    except InputError as error:
        raise error.add_context(source_name) from error.__cause__

    notes = str(table.attrs.get("notes", "")).splitlines()
    if not _is_record(source):  # a record's notes and warnings were issued when it was first read
        notes += table.notes + table.warnings
        for message in table.warnings:
            warnings.warn(f"{source_name}: {message}", RecordWarning, stacklevel=2)
    variables = {
        column.name: ("time", column.values, {**column.attrs, "units": column.unit}) for column in table.columns
    }
    attrs = {**table.attrs, "sample_rate": float(grid.sample_rate), "source": source_name, "notes": "\n".join(notes)}
    return xr.Dataset(variables, {"time": ("time", grid.time, {"units": "s"})}, attrs)


def write_record(record: xr.Dataset, path: PathLike, *, inputs: Iterable[object] = ()) -> None:
    """Write a record atomically, with its attributes and the versions of owtjax and of the format.

    Args:
        record: A Dataset with `time` in seconds and one variable of shape (time,) for each channel.
        path: The file to write, ending in ".csv" or ".nc". A CSV file's attributes go in `NAME.csv.owtjax.json`.
        inputs: Paths that the output must not replace.

    Raises:
        InputError: If `path` has another suffix, is not writable or is one of `inputs`, or if a NetCDF channel name
            contains "/".
    """
    check_output(path, inputs, suffixes=RECORD_SUFFIXES)
    if Path(path).suffix.lower() == ".nc":
        write_netcdf(record, path)
        return
    table = {"time [s]": record.time.values}
    for name, variable in record.data_vars.items():
        table[_format_header(str(name), variable.attrs.get("units", ""))] = variable.values
    write_csv(pd.DataFrame(table, copy=False), path, attrs=select_stored_attrs(record))


def get_channel(record: xr.Dataset, name: str) -> xr.DataArray:
    """Return the channel of `record` called `name`, in any letter case, or raise `InputError` that lists them all."""
    names = [str(key) for key in record.data_vars]
    return record[match_name(name, names, "channel", record.attrs.get("source", "the record"))]


def _format_header(name: str, unit: str) -> str:
    """Return a channel's CSV header. With no `unit` it is the bare `name`, unless the name's end resembles a unit."""
    if not unit and split_header(name) == (name, ""):
        return name
    return Channel(name, unit).header


def _is_record(source: RecordSource) -> bool:
    """Return whether `source` is a Dataset with the attributes that `read_record` sets."""
    return isinstance(source, xr.Dataset) and "sample_rate" in source.attrs and "source" in source.attrs


def _extract_or_generate_time(table: RawTable, options: ReaderOptions, sample_rate: float | None) -> np.ndarray:
    """Return each row's time in seconds: from the time column, which is removed, or else counted at `sample_rate`."""
    row_count = table.row_count
    time = extract_time(table, options.time_column, options.date_format, has_sample_rate=bool(sample_rate))
    if time is not None:
        return time
    if not sample_rate:
        raise InputError("with --time-column none, give --sample-rate too.", parameter="sample_rate")
    table.notes.append(f"Time is counted from the first row, at {sample_rate:g} Hz.")
    return np.arange(row_count) / sample_rate


def _convert_time_to_full_scale(time: np.ndarray, froude_scale: float) -> np.ndarray:
    """Return `time` in seconds multiplied by √`froude_scale`. Date-times are first counted from the earliest."""
    first_time = np.nanmin(time)
    origin = first_time if first_time > MIN_EPOCH_SECONDS else 0.0
    return (time - origin) * froude_scale**0.5
