"""The files of a monopile case, as arrays. Each is read once for as long as it is unchanged."""

from collections.abc import Callable, Hashable
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from owtjax.errors import InputError
from owtjax.io.store.file_versions import FileVersions, get_file_versions
from owtjax.simulation.case import Case
from owtjax.simulation.monopile import MonopileBuilder
from owtjax.simulation.monopile.recorded_force import RecordedForce
from owtjax.turbine.nrel5mw import load_nrel_5mw

FORCE_FILE_KEY = "turbine.force.file"
MAX_GAP_INTERVALS = 3  # sample intervals in a force record that may be interpolated linearly
MAX_OVERRUN_INTERVALS = 1.001  # by which a run may outlast a force record: one interval, and an allowance for rounding


def read_monopile_inputs(case: Case) -> MonopileBuilder:
    """Return the builder of a monopile `case`, with the design, wind field, sea and force record from its files.

    Without `turbine.file`, the design is the NREL 5 MW. Raise InputError if a file is unusable.
    """
    # The readers are imported only when a file needs them: pandas and xarray take a second to load.
    if case.turbine.file is None:
        design = load_nrel_5mw()
    else:
        from owtjax.io.formats.windio import read_windio

        design = _read_with_cache(read_windio, "turbine.file", case.turbine.file)
    wind = None
    if case.wind.file is not None:
        from owtjax.io.formats.turbsim import check_grid_coverage, read_bts

        wind = _read_with_cache(read_bts, "wind.file", case.wind.file)
        check_grid_coverage(case.wind.file, wind, design, case.duration)
    sea = None
    if case.waves.file is not None:
        from owtjax.io.formats.waves import read_waves

        sea = read_waves(case.waves, case.duration)
    force = None
    table = case.turbine.force
    if table.file is not None:
        force = _read_with_cache(_read_recorded_force, FORCE_FILE_KEY, table.file, table.x, table.y, case.duration)
    return MonopileBuilder(design, wind, sea, force)


def _read_with_cache[Contents](reader: Callable[..., Contents], key: str, file: str, *options: Hashable) -> Contents:
    """Return `reader(path, *options)` for the `file` that the case key `key` names, cached until the file changes."""
    path = Path(file)
    return _call_reader(reader, path, get_file_versions(key, path), *options)


@lru_cache(maxsize=8)
def _call_reader(reader: Callable[..., Any], path: Path, versions: FileVersions, *options: Hashable) -> Any:
    """Return `reader(path, *options)`. `versions` only keys the cache."""
    return reader(path, *options)


def _read_recorded_force(path: Path, x_name: str | None, y_name: str | None, duration: float) -> RecordedForce:
    """Return the first `duration` s of the force record at `path`, in N and evenly sampled.

    `x_name` and `y_name` are the channels of the two components, and a component without one is zero. If both are
    None, they are found from the record's channel names.
    """
    from owtjax.io.records.record import get_channel, read_record
    from owtjax.units import convert_units

    record = read_record(path)
    if x_name is None and y_name is None:
        x_name, y_name = _find_force_channels([str(name) for name in record.data_vars], path)
    time = record.time.values - record.time.values[0]
    sample_rate = float(record.attrs["sample_rate"])
    if duration > time[-1] + MAX_OVERRUN_INTERVALS / sample_rate:
        raise InputError(
            f"{path} holds {time[-1]:.6g} s of force, but duration is {duration:g} s.",
            parameter="duration",
            advice="Shorten the run.",
        )
    even_time = np.arange(int(duration * sample_rate) + 2) / sample_rate  # from zero to one sample past `duration`
    values = np.zeros((len(even_time), 2))
    for axis, name in enumerate((x_name, y_name)):
        if name is None:
            continue
        channel = get_channel(record, name)
        label = f'{path}: "{channel.name}"'
        try:
            force = convert_units(channel.values, channel.attrs.get("units", ""), "N")
        except InputError:
            problem = f'{label} needs a unit of force in its header, as in "force_x [kN]".'
            raise InputError(problem, parameter=FORCE_FILE_KEY) from None
        is_valid = np.isfinite(force)
        _check_gaps(time, is_valid, sample_rate, duration, label)
        values[:, axis] = np.interp(even_time, time[is_valid], force[is_valid])
    return RecordedForce(values, np.asarray(sample_rate), np.ones(()))


def _find_force_channels(names: list[str], path: Path) -> tuple[str | None, str | None]:
    """Return the channels of the force along x and y among the `names` in the record at `path`; None if absent.

    They contain "force_x" and "force_y", or else a record's only channel is along x. Raise InputError if ambiguous.
    """
    x_names = [name for name in names if "force_x" in name.lower()]
    y_names = [name for name in names if "force_y" in name.lower()]
    if not x_names and not y_names:
        x_names = names
    if len(x_names) > 1 or len(y_names) > 1:
        raise InputError(
            f"{path}: set turbine.force.x or .y to the force's channel. It has: {', '.join(names)}.",
            parameter="turbine.force.x" if len(x_names) > 1 else "turbine.force.y",
        )
    return next(iter(x_names), None), next(iter(y_names), None)


def _check_gaps(time: np.ndarray, is_valid: np.ndarray, sample_rate: float, duration: float, label: str) -> None:
    """Raise InputError if a channel has no valid sample, or a gap over MAX_GAP_INTERVALS starts within `duration` s.

    `time` (s, from zero) and `is_valid` have one entry for each sample. `label` names the channel in the message.
    """
    edges = np.r_[0, time[is_valid], time[-1]]
    gaps = np.where(edges[:-1] < duration, np.diff(edges), 0)
    max_gap = (MAX_GAP_INTERVALS + 0.5) / sample_rate  # half an interval allows for jitter
    if not is_valid.any() or gaps.max() > max_gap:
        raise InputError(
            f"{label} has no samples for {gaps.max():.3g} s from {edges[gaps.argmax()]:.6g} s on.",
            parameter=FORCE_FILE_KEY,
            advice="Fill the gap, or end the run before it.",
        )
