"""The reader of OpenFAST's binary output, `.outb`. Its text output is an ordinary text table.

All numbers are little-endian. After a header come the channels' names and units, then the rows. Formats 1, 2 and 4
pack each value into 16 bits, as value * slope + offset; format 3 stores doubles. Format 1 packs the times too, where
the others give a first time and a step. Format 4 states the length of a name, which is otherwise 10.
"""

import os
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import BinaryIO

import numpy as np

from owtjax.errors import InputError
from owtjax.io.records.columns import Column, RawTable, check_table_size
from owtjax.io.records.options import ReaderOptions

_DEFAULT_NAME_LENGTH = 10


class OutbFormat(IntEnum):
    """The format identifier with which a `.outb` file starts."""

    PACKED_TIME = 1
    PACKED = 2
    UNPACKED = 3
    PACKED_WITH_NAME_LENGTH = 4


@dataclass(frozen=True)
class OutbHeader:
    """The header of a `.outb` file.

    Attributes:
        file_format: How times and values are stored.
        row_count: The number of time steps.
        time_parameters: The slope and offset of packed times; otherwise the first time and the step in seconds.
        slopes: Each channel's packing slope, of shape (channels,).
        offsets: Each channel's packing offset, of shape (channels,).
        description: OpenFAST's description of the run.
        names: The names of time and of each channel.
        units: Their units.
    """

    file_format: OutbFormat
    row_count: int
    time_parameters: np.ndarray
    slopes: np.ndarray
    offsets: np.ndarray
    description: str
    names: list[str]
    units: list[str]


def read_outb(path: Path, options: ReaderOptions) -> RawTable:
    """Return the time and the channels of the `.outb` file at `path`. No option applies."""
    with path.open("rb") as file:
        header = _read_header(file)
        packed_times = _read_array(file, "<i4", header.row_count if header.file_format == OutbFormat.PACKED_TIME else 0)
        channels = _read_channels(file, header)
        extra_bytes = path.stat().st_size - file.tell()
    if extra_bytes:
        raise InputError(
            f"it is damaged: {extra_bytes:,} bytes follow the {header.row_count:,} rows that it should hold."
        )
    _check_scales(header)
    columns = list(map(Column, header.names, [_compute_time(header, packed_times), *channels], header.units))
    return RawTable(columns, attrs={"description": header.description})


def _read_header(file: BinaryIO) -> OutbHeader:
    """Read the header from the start of `file`. Raise `InputError` if it is invalid or declares too many values."""
    format_id = _read_integer(file, "<i2")
    if format_id not in OutbFormat:
        raise InputError(f"it is not OpenFAST binary output: its format is {format_id}, not 1 to 4.")
    has_name_length = format_id == OutbFormat.PACKED_WITH_NAME_LENGTH
    name_length = _read_integer(file, "<i2") if has_name_length else _DEFAULT_NAME_LENGTH
    channel_count = _read_integer(file, "<i4")
    row_count = _read_integer(file, "<i4")
    if min(name_length, channel_count, row_count) < 1:
        raise InputError(f"it is damaged or empty: its header gives {channel_count} channels and {row_count} rows.")
    check_table_size(channel_count * row_count, channel_count)
    time_parameters = _read_array(file, "<f8", 2)
    is_packed = format_id != OutbFormat.UNPACKED
    slopes = _read_array(file, "<f4", channel_count) if is_packed else np.ones(channel_count)
    offsets = _read_array(file, "<f4", channel_count) if is_packed else np.zeros(channel_count)
    description_length = _read_integer(file, "<i4")
    description = _read_array(file, "u1", description_length).tobytes().decode("latin-1").strip()
    names = _read_strings(file, name_length, channel_count + 1)
    units = [unit.removeprefix("(").removesuffix(")") for unit in _read_strings(file, name_length, channel_count + 1)]
    return OutbHeader(OutbFormat(format_id), row_count, time_parameters, slopes, offsets, description, names, units)


def _compute_time(header: OutbHeader, packed_times: np.ndarray) -> np.ndarray:
    """Return the times in seconds: from `packed_times` if the format has them, or else from the step in `header`."""
    if header.file_format == OutbFormat.PACKED_TIME:
        slope, offset = header.time_parameters
        return (packed_times - offset) / slope
    first_time, step = header.time_parameters
    return first_time + step * np.arange(header.row_count)


def _read_channels(file: BinaryIO, header: OutbHeader) -> list[np.ndarray]:
    """Read the rows from `file`, and return each channel unpacked with the slope and offset in `header`."""
    dtype = "<f8" if header.file_format == OutbFormat.UNPACKED else "<i2"
    rows = _read_array(file, dtype, header.row_count * len(header.slopes)).reshape(header.row_count, -1)
    return [
        (packed.astype(float) - offset) / slope
        for packed, slope, offset in zip(rows.T, header.slopes, header.offsets, strict=True)
    ]


def _check_scales(header: OutbHeader) -> None:
    """Raise `InputError` if a slope or the time step in `header` is zero, or any of its scales is not finite."""
    time_scale = header.time_parameters[0 if header.file_format == OutbFormat.PACKED_TIME else 1]
    are_finite = np.isfinite([*header.slopes, *header.offsets, *header.time_parameters]).all()
    if not (are_finite and header.slopes.all() and time_scale):
        raise InputError("it is damaged: the scale of its time or of a channel is zero or not a number.")


def _read_array(file: BinaryIO, dtype: str, count: int) -> np.ndarray:
    """Read `count` values of `dtype` from `file`. Raise `InputError` if it has too few bytes left."""
    byte_count = count * np.dtype(dtype).itemsize
    file_size = os.fstat(file.fileno()).st_size
    if not 0 <= byte_count <= file_size - file.tell():
        raise InputError(f"it is truncated or damaged: its header asks for more than its {file_size:,} bytes.")
    return np.frombuffer(file.read(byte_count), dtype)


def _read_integer(file: BinaryIO, dtype: str) -> int:
    """Read one integer of `dtype` from `file`."""
    return int(_read_array(file, dtype, 1)[0])


def _read_strings(file: BinaryIO, length: int, count: int) -> list[str]:
    """Read `count` strings of `length` bytes each from `file`, and strip their padding."""
    return [string.decode("latin-1").strip() for string in _read_array(file, f"S{length}", count)]
