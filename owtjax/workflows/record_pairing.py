"""Pairing a record with a case: a common time axis, common loads, and channels with the same names and units."""

import math
import tomllib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from owtjax.calibration.fit import has_chaotic_ice
from owtjax.errors import InputError, suggest_choice
from owtjax.io.records.record import get_channel
from owtjax.simulation.builder import NamedForces
from owtjax.simulation.case import Case
from owtjax.simulation.keys import set_values
from owtjax.simulation.record_simulator import ObservedRecord, RecordSimulator, build_truncated_plan
from owtjax.units import convert_units
from owtjax.workflows.simulate import read_inputs

MIN_SAMPLE_COUNT = 64
MAX_GRID_TO_SAMPLE_RATIO = 4  # a record with a longer time grid is mostly gaps
MIN_ICE_FREE_DURATION = 60.0  # s, which is enough to fit the structure before chaotic ice arrives
MAX_WIND_SPEED = 100  # m/s
ENVIRONMENT_TABLES = ("wind", "waves", "current")


def build_record_simulator(
    case: Case,
    forces: NamedForces,
    record: xr.Dataset,
    match: Mapping[str, str],
    overrides: Mapping[str, Any],
    *,
    use_stored_environment: bool = False,
    stop_before_ice: bool = False,
    extra_sample_count: int = 0,
    use_record_rate: bool = False,
) -> tuple[RecordSimulator, list[str]]:
    """Pair `record` with `case`, and return the simulator of that record and notes on what was assumed.

    Args:
        case: The model. Its duration is replaced by the record's.
        forces: The user's loads, by key prefix.
        record: The measurements, from `read_record`.
        match: The case's channel for each record channel that has another name.
        overrides: Values by dotted key that apply to this record alone.
        use_stored_environment: Whether a record that `simulate` wrote supplies its own wind, sea and seed.
        stop_before_ice: Whether to end the comparison when chaotic ice arrives, if enough of the record precedes that.
        extra_sample_count: The number of samples to simulate past the end of the record.
        use_record_rate: Whether to set the case's sample rate to the record's.
    """
    source = record.attrs["source"]
    sample_rate = float(record.attrs["sample_rate"])
    stored_case = _parse_stored_case(record)
    notes = []

    time = record.time.values
    if not 0 <= time[0] < stored_case.get("duration", case.duration):  # the record has its own time origin
        time = time - time[0]
    has_same_structure = ("floater" in stored_case) == (case.floater is not None)
    if use_stored_environment and has_same_structure and "seed" in stored_case:
        case = _copy_environment(case, stored_case)
        notes.append(f"{source} holds its own wind, sea and seed, which were used.")
    case_rate = sample_rate if use_record_rate else stored_case.get("sample_rate", case.sample_rate)
    end_time = math.ceil((time[-1] + extra_sample_count / sample_rate) * case_rate - 1e-6) / case_rate
    # The duration determines which gusts and waves a seed gives, so a stored one is kept.
    case = case.set({"duration": max(stored_case.get("duration", 0), end_time), "sample_rate": case_rate})
    case, forces = set_values(case, forces, overrides)

    ice_start = case.ice.start
    has_ice_free_span = ice_start - time[0] >= MIN_ICE_FREE_DURATION or ice_start >= time[-1]
    if stop_before_ice and has_chaotic_ice(case) and has_ice_free_span:
        if ice_start < time[-1]:
            notes.append(f"No run repeats breaking ice, so {source} was compared until it arrives at {ice_start:g} s.")
        record = record.isel(time=time <= ice_start)
        time = time[time <= ice_start]
        case = _remove_ice(case)

    grid_indices = _compute_grid_indices(time, sample_rate, source)
    grid = time[0] + np.arange(grid_indices[-1] + 1 + extra_sample_count) / sample_rate
    builder = read_inputs(case)
    empty_record = ObservedRecord(source, grid, sample_rate, names=(), units=(), values=np.zeros((0, len(grid))))
    simulator = RecordSimulator(case, builder, forces, build_truncated_plan(case, builder, grid[-1]), empty_record)
    simulator, unit_notes = _attach_channels(simulator, record, match, grid_indices)
    return simulator, notes + unit_notes


def apply_measured_wind(simulator: RecordSimulator) -> tuple[RecordSimulator, list[str]]:
    """Set the mean wind of `simulator` from its record's `wind_speed` channel, and return it with a note.

    Without that channel, with a wind file, or with an implausible mean, return it unchanged and with no note.
    """
    observed = simulator.observed
    if "wind_speed" not in observed.names or simulator.case.wind.file is not None:
        return simulator, []
    speed = float(np.nanmean(observed.values[observed.names.index("wind_speed")]))
    if not 0 < speed <= MAX_WIND_SPEED:
        return simulator, []
    note = f"The mean wind of {observed.source} was taken from its own channel: {speed:.3g} m/s."
    return replace(simulator, case=simulator.case.set({"wind.speed": speed})), [note]


def pair_channels(record: xr.Dataset, units: Mapping[str, str], match: Mapping[str, str]) -> dict[str, str]:
    """Return the name of the channel of `record` for each model channel that can be compared with one.

    Names are compared without regard to case. Constant channels and the azimuth, which wraps, are left out.

    Args:
        record: The measurements.
        units: The unit of each model channel, by name.
        match: The model's channel for each record channel that has another name.
    """
    source = record.attrs["source"]
    model_names = {name.lower(): name for name in units}
    explicit_pairs: dict[str, str] = {}
    for name, target in match.items():
        record_name = str(get_channel(record, name).name)
        model_name = target if target in units else model_names.get(target.lower())
        if model_name is None:
            raise InputError(
                f'the case has no channel "{target}" to match "{name}" with.',
                parameter="match",
                advice=suggest_choice(target, units),
            )
        if model_name in explicit_pairs:
            raise InputError(
                f'both "{explicit_pairs[model_name]}" and "{record_name}" are matched with "{model_name}".',
                parameter="match",
            )
        if not _has_variation(record[record_name].values):
            raise InputError(
                f'{source}: "{record_name}" is constant or has fewer than {MIN_SAMPLE_COUNT} samples.',
                parameter="match",
            )
        explicit_pairs[model_name] = record_name

    pairs = {
        model_names[name.lower()]: name
        for name in map(str, record.data_vars)
        if name.lower() in model_names and name not in explicit_pairs.values() and _has_variation(record[name].values)
    }
    pairs |= explicit_pairs
    pairs.pop("azimuth", None)
    if not pairs:
        raise InputError(
            f"{source} has no varying channel with the name of one of the case's. The record has: "
            f"{', '.join(map(str, record.data_vars))}. The case has: {', '.join(units)}.",
            parameter="match",
            advice="Pair them with --match THEIRS=OURS, or add [[sensors]] to the case.",
        )
    return pairs


def _parse_stored_case(record: xr.Dataset) -> dict[str, Any]:
    """Return the nested values of the case that `simulate` stored in `record`, or an empty dict if it has none."""
    try:
        return tomllib.loads(str(record.attrs.get("case", "")))
    except tomllib.TOMLDecodeError:  # another tool's attribute of the same name
        return {}


def _copy_environment(case: Case, stored_case: Mapping[str, Any]) -> Case:
    """Return `case` with the seed, and the whole wind, waves and current tables, of the nested `stored_case`."""
    tables = {
        name: type(getattr(case, name))(**stored_case[name]) for name in ENVIRONMENT_TABLES if name in stored_case
    }
    return case.set({"seed": stored_case["seed"], **tables})


def _remove_ice(case: Case) -> Case:
    """Return `case` without ice, and with the same current, whose speed defaults to that of the ice."""
    current_speed = case.ice.speed if case.current.speed is None else case.current.speed
    return case.set({"ice": type(case.ice)(model="none"), "current.speed": current_speed})


def _compute_grid_indices(time: np.ndarray, sample_rate: float, source: str) -> np.ndarray:
    """Return the index of each `time` (s) on a uniform grid at `sample_rate` (Hz) that starts at the first.

    Raise `InputError` if the record named `source` is too short or too sparse to fit to.
    """
    indices = np.round((time - time[0]) * sample_rate).astype(int)
    if len(indices) < MIN_SAMPLE_COUNT:
        raise InputError(f"{source} holds {len(indices)} samples, and a fit needs at least {MIN_SAMPLE_COUNT}.")
    if indices[-1] > MAX_GRID_TO_SAMPLE_RATIO * len(indices):
        raise InputError(
            f"{source} is mostly gaps: it has {len(indices):,} of {indices[-1] + 1:,} samples.",
            advice="Choose one stretch of it with --start and --stop.",
        )
    return indices


def _attach_channels(
    simulator: RecordSimulator, record: xr.Dataset, match: Mapping[str, str], grid_indices: np.ndarray
) -> tuple[RecordSimulator, list[str]]:
    """Return `simulator` with the channels of `record` that pair with the model's, by name or by `match`.

    They are converted to the model's units, and placed at `grid_indices` of the simulator's time grid. Also return a
    note for each channel that has no unit.
    """
    observed = simulator.observed
    units = simulator.get_channel_units()
    pairs = pair_channels(record, units, match)
    values = np.full((len(pairs), len(observed.time)), np.nan)
    notes = []
    for row, (model_name, record_name) in zip(values, pairs.items(), strict=True):
        model_unit = units[model_name]
        record_unit = record[record_name].attrs.get("units", "")
        if not record_unit:
            notes.append(f'"{record_name}" has no unit, and was taken to be in {model_unit}. Give one with --unit.')
        try:
            row[grid_indices] = convert_units(record[record_name].values, record_unit or model_unit, model_unit)
        except InputError as error:
            raise error.add_context(
                f'{observed.source}: "{record_name}" cannot be matched with "{model_name}"'
            ) from None
    observed = replace(observed, names=tuple(pairs), units=tuple(units[name] for name in pairs), values=values)
    return replace(simulator, observed=observed), notes


def _has_variation(values: np.ndarray) -> bool:
    """Return whether `values` has enough finite samples to fit to, with a range above rounding error."""
    finite = values[np.isfinite(values)]
    return len(finite) >= MIN_SAMPLE_COUNT and np.ptp(finite) > 1e-12 + 1e-6 * np.abs(finite).max()
