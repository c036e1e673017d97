"""Dispatch from a source to its reader. A file's format is identified by its first bytes, or else by its suffix."""

import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import pandas as pd
import xarray as xr

from owtjax.errors import InputError
from owtjax.io.records import data_frames, datasets, matlab, openfast, tdms, workbooks
from owtjax.io.records.columns import RawTable
from owtjax.io.records.options import ReaderOptions
from owtjax.io.records.text_table import read_text_table
from owtjax.io.store.output import PathLike

MAX_FILE_BYTES = 8_000_000_000
_SIGNATURE_BYTES = 16
_MAX_REASON_LENGTH = 200  # characters of a library's error message that are shown

type RecordSource = PathLike | pd.DataFrame | pd.Series | xr.Dataset | xr.DataArray


@dataclass(frozen=True)
class BinaryFormat:
    """A binary file format.

    Attributes:
        name: The format's name in messages.
        signatures: The byte strings with which such a file may start.
        suffixes: The lower-case suffixes that identify a file that starts with no known signature.
        read_table: The reader.
    """

    name: str
    signatures: tuple[bytes, ...]
    suffixes: tuple[str, ...]
    read_table: Callable[[Path, ReaderOptions], RawTable]


def _reject_pickle(path: Path, options: ReaderOptions) -> NoReturn:
    """Raise `InputError`, because loading a pickle file can run arbitrary code."""
    raise InputError(
        "it is a pickle, which can run any code and is never loaded.", advice="Save the data as CSV or NetCDF."
    )


def _reject_archive(path: Path, options: ReaderOptions) -> NoReturn:
    """Raise `InputError`, because compressed files are not supported."""
    raise InputError("it is compressed.", advice="Unpack it, and give the record that it holds.")


BINARY_FORMATS = (
    BinaryFormat("NetCDF", (b"\x89HDF", b"CDF\x01", b"CDF\x02"), (".nc",), datasets.read_netcdf),
    BinaryFormat("Parquet", (b"PAR1",), (".parquet",), data_frames.read_parquet),
    BinaryFormat("TDMS", (b"TDSm",), (".tdms",), tdms.read_tdms),
    BinaryFormat("MATLAB", (b"MATLAB 5.0 MAT", b"MATLAB 7.3 MAT"), (".mat",), matlab.read_matlab),
    BinaryFormat("OpenFAST", (), (".outb",), openfast.read_outb),
    BinaryFormat("workbook", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"), (".xlsx",), workbooks.read_workbook),
    BinaryFormat("pickle", (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"), (".pkl", ".pickle"), _reject_pickle),
    BinaryFormat(
        "archive", (b"\x1f\x8b", b"BZh9", b"\xfd7zXZ", b"7z\xbc\xaf", b"\x28\xb5\x2f\xfd"), (), _reject_archive
    ),
)


def get_source_name(source: RecordSource) -> str:
    """Return the name of `source` in messages: its path, or the `source` attribute of a pandas or xarray object."""
    if isinstance(source, str | os.PathLike):
        return os.fspath(source)
    if isinstance(source, pd.DataFrame | pd.Series | xr.Dataset | xr.DataArray):
        return str(source.attrs.get("source", "the record"))
    problem = f"a record is a path, a pandas object or an xarray object, not {type(source).__name__}."
    raise InputError(problem, parameter="source")


def read_raw_table(source: RecordSource, options: ReaderOptions) -> RawTable:
    """Return the unconverted columns of a file, or of a pandas or xarray object."""
    if isinstance(source, pd.Series):
        source = source.to_frame(source.name or "value")
    elif isinstance(source, xr.DataArray):
        source = source.to_dataset(name=source.name or "value")

    if isinstance(source, pd.DataFrame):
        table = data_frames.convert_data_frame(source)
    elif isinstance(source, xr.Dataset):
        table = datasets.convert_dataset(source, options.time_column)
    else:
        table = _read_file(Path(source), options)
    table.skip_bad_lines = options.skip_bad_lines
    table.decimal = options.decimal or table.decimal
    return table


def _read_file(path: Path, options: ReaderOptions) -> RawTable:
    """Return the columns of the file at `path`, read as text unless it is in one of `BINARY_FORMATS`."""
    binary_format = _detect_binary_format(path)
    if binary_format is None:
        return read_text_table(path, options)
    try:
        with warnings.catch_warnings(action="ignore"):
            return binary_format.read_table(path, options)
    except InputError:
        raise
    except Exception as error:  # the formats' libraries raise errors of every type on a damaged file
        reason = " ".join(str(error).split())[:_MAX_REASON_LENGTH] or type(error).__name__
        problem = f"it cannot be read as a {binary_format.name} file, and may be damaged or truncated ({reason})."
        raise InputError(problem) from error


def _detect_binary_format(path: Path) -> BinaryFormat | None:
    """Return the format whose signature, or failing that whose suffix, the file at `path` has; None if it is text."""
    signature = _read_signature(path)
    by_signature = [candidate for candidate in BINARY_FORMATS if signature.startswith(candidate.signatures)]
    by_suffix = [candidate for candidate in BINARY_FORMATS if path.suffix.lower() in candidate.suffixes]
    return next(iter(by_signature + by_suffix), None)


def _read_signature(path: Path) -> bytes:
    """Return the first bytes of `path`, after checking that it is a readable, non-empty file within the size limit."""
    if not path.is_file():
        raise InputError("it is a directory or a stream, not a file." if path.exists() else "it does not exist.")
    size = path.stat().st_size
    if size > MAX_FILE_BYTES:
        problem = f"it has {size:,} bytes; the limit is {MAX_FILE_BYTES:,}."
        raise InputError(problem, advice="Split it into several files.")
    if size == 0:
        raise InputError("it is empty.")
    try:
        with path.open("rb") as file:
            return file.read(_SIGNATURE_BYTES)
    except OSError as error:
        raise InputError(f"it cannot be read: {error.strerror}.") from error
