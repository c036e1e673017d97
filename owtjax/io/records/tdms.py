"""The reader of LabVIEW TDMS files."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from owtjax.errors import InputError
from owtjax.io.records.columns import Column, RawTable, check_table_size, format_names, match_name
from owtjax.io.records.options import ReaderOptions

if TYPE_CHECKING:
    from nptdms import TdmsChannel, TdmsFile

# Each segment starts with a lead-in, which gives its byte order and the length of the rest.
_LEAD_IN_BYTES = 28
_FLAGS_OFFSET = 4
_BIG_ENDIAN_FLAG = 1 << 6
_LENGTH_FIELD = slice(12, 20)


def read_tdms(path: Path, options: ReaderOptions) -> RawTable:
    """Return the channels of the group `options.sheet` of the TDMS file at `path`, or else of its only group.

    The sample rate is that of the longest channel's `wf_increment`, if any. A channel at another rate is omitted.
    """
    from nptdms import TdmsFile
    from nptdms.log import log_manager

    log_manager.set_level(logging.ERROR)
    with path.open("rb") as binary_file, TdmsFile.open(binary_file) as file:
        channels = _select_group_channels(file, options.sheet)
        check_table_size(sum(map(len, channels)), len(channels))
        row_count, step = max((len(channel), _get_time_step(channel)) for channel in channels)
        table = RawTable([], sample_rate=1 / step if step > 0 else None, skip_bad_lines=options.skip_bad_lines)
        if _is_truncated(path):
            table.report_bad_items("its last segment is truncated", 1, "segments")
        for channel in channels:
            if _get_time_step(channel) != step or (not step and len(channel) < row_count):
                table.warnings.append(f'Channel "{channel.name}" has another rate or length, and is left out.')
            else:
                table.columns.append(_read_padded_column(channel, row_count))
        start_time = channels[0].properties.get("wf_start_time")
        if start_time is not None:
            table.attrs["start_time"] = str(start_time)
    return table


def _select_group_channels(file: "TdmsFile", group_name: str | None) -> list["TdmsChannel"]:
    """Return the non-empty channels of the group `group_name` of `file` or, if that is None, of its only group."""
    groups = {group.name: [channel for channel in group.channels() if len(channel)] for group in file.groups()}
    if group_name:
        names = [match_name(group_name, list(groups), "group", parameter="sheet")]
    else:
        names = [name for name, channels in groups.items() if channels]
    if len(names) > 1:
        problem = f"it has several groups: {format_names(names)}."
        raise InputError(problem, parameter="sheet", advice="Choose one with --sheet.")
    if not names or not groups[names[0]]:
        raise InputError("it holds no samples.")
    return groups[names[0]]


def _get_time_step(channel: "TdmsChannel") -> float:
    """Return the time step of a waveform `channel` in seconds, or 0 if it states none."""
    return channel.properties.get("wf_increment", 0)


def _read_padded_column(channel: "TdmsChannel", row_count: int) -> Column:
    """Return `channel` as a column with its unit, padded with NaN to `row_count` values."""
    values = channel[:]
    if len(channel) < row_count:
        values = np.append(values, np.full(row_count - len(channel), np.nan))
    return Column.from_header(channel.name, values, str(channel.properties.get("unit_string", "")))


def _is_truncated(path: Path) -> bool:
    """Return whether the last segment of the TDMS file at `path` is incomplete, which npTDMS ignores silently."""
    file_size = path.stat().st_size
    offset = 0
    with path.open("rb") as file:
        while offset + _LEAD_IN_BYTES <= file_size:
            file.seek(offset)
            lead_in = file.read(_LEAD_IN_BYTES)
            is_big_endian = lead_in[_FLAGS_OFFSET] & _BIG_ENDIAN_FLAG
            offset += _LEAD_IN_BYTES + int.from_bytes(lead_in[_LENGTH_FIELD], "big" if is_big_endian else "little")
    return offset != file_size
