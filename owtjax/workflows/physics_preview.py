"""A physics model's extra inputs: its case, simulated through the loads to come with and without a Kalman filter."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from owtjax.calibration.series import is_phase_coherent
from owtjax.errors import InputError, SimulationError
from owtjax.forecast.kalman_filter import KalmanFilter, StateSpaceModel, design_filter, forecast_channels
from owtjax.forecast.physics_model import PhysicsModel, StoredKalmanFilter
from owtjax.io.records.record import get_channel
from owtjax.simulation.record_simulator import RecordSimulator
from owtjax.units import convert_units
from owtjax.workflows.load import parse_case, resolve_file_paths
from owtjax.workflows.record_pairing import MIN_SAMPLE_COUNT, build_record_simulator

# These start the names of the channels that the case supplies.
SIMULATED_PREFIX = "simulated "
FILTERED_PREFIX = "filtered "
MIN_LOAD_CHECK_SAMPLES = 400  # a shorter record cannot show whether it shares the case's loads


def add_preview_channels(record: xr.Dataset, physics: PhysicsModel, horizon: int) -> xr.Dataset:
    """Return `record` with the case's simulations of each target as channels, continued `horizon` samples past its end.

    Each target gains an unfiltered simulation. If `physics` has a filter it also gains a filtered one, each sample of
    which is simulated from the state that the sensors showed `horizon` samples earlier.

    Raises:
        InputError: If the record does not correlate with the loads in the case's wind or wave file.
        SimulationError: If the simulation fails or the filter diverges.
    """
    simulator, extended = _extend_record(record, physics, horizon, at_record_rate=physics.filter is not None)
    result = simulator.simulate_case({})
    is_checkable = len(simulator.observed.time) > MIN_LOAD_CHECK_SAMPLES
    if is_checkable and not is_phase_coherent(simulator, simulator.resample_series(result.series)):
        load_file = simulator.case.wind.file or simulator.case.waves.file
        raise InputError(
            f"{simulator.observed.source} does not move with the loads in {load_file}.",
            advice="The physics model needs the record's own wind or wave file, on the same clock, as in "
            "--set wind.file=FILE.",
        )
    targets = list(physics.previewed.values())
    simulated = simulator.resample_series(result.series, targets)
    previews = {SIMULATED_PREFIX: simulated}
    if physics.filter is not None:
        filtered = _simulate_from_filtered_states(simulator, extended, physics.filter, targets, horizon)
        previews[FILTERED_PREFIX] = np.hstack([simulated[:, :horizon], filtered])
    for prefix, preview in previews.items():
        for (record_name, case_name), values in zip(physics.previewed.items(), preview, strict=True):
            extended[prefix + record_name] = ("time", values, {"units": result.units[case_name]})
    return extended


def fit_kalman_filter(
    record: xr.Dataset,
    physics: PhysicsModel,
    sensors: dict[str, str],
    horizon: int,
    noise: float,
    fitting_fraction: float,
) -> StoredKalmanFilter:
    """Design the steady-state Kalman filter of the case in `physics` along the first part of `record`.

    Args:
        record: The measurements.
        physics: The case, and its channels for the targets.
        sensors: The case's channel for each channel of `record` that the filter reads.
        horizon: The samples that the simulation continues past the record.
        noise: The sensors' noise, as a fraction of their standard deviation.
        fitting_fraction: The fraction of `record`, from its start, that the design may use.
    """
    simulator, extended = _extend_record(record, physics, horizon, at_record_rate=True)
    simulator.simulate_case({})  # a case that fails raises its own error here
    stepper, measurements = _build_stepper(simulator, extended, sensors, list(physics.previewed.values()))
    record_length = int((extended.time <= record.time[-1]).sum())
    fitting_length = max(int(fitting_fraction * record_length), MIN_SAMPLE_COUNT)
    design = design_filter(stepper, measurements[:fitting_length], noise)
    return StoredKalmanFilter(sensors=sensors, gain=design.gain.tolist(), limit=design.limit.tolist())


def update_case(physics: PhysicsModel, settings: Mapping[str, Any]) -> PhysicsModel:
    """Return `physics` with the dotted keys of `settings` set in its case. Paths start at the working directory."""
    case = parse_case(physics.case).set(resolve_file_paths(settings, Path()))
    return physics.model_copy(update={"case": case.to_toml()})


def _extend_record(
    record: xr.Dataset, physics: PhysicsModel, horizon: int, at_record_rate: bool
) -> tuple[RecordSimulator, xr.Dataset]:
    """Return the simulator of `record`, and `record` on an even grid, both `horizon` samples longer.

    If a load file of the case ends before that, neither is extended, and the record's last origins have no forecast.
    `at_record_rate` samples the case at the record's rate, which a Kalman filter needs.
    """
    build_simulator = partial(
        build_record_simulator, parse_case(physics.case), {}, record, physics.match, {}, use_record_rate=at_record_rate
    )
    try:
        simulator, _ = build_simulator(extra_sample_count=horizon)
    except InputError as error:
        if error.parameter != "duration":  # the readers' check of a file's length
            raise
        simulator, _ = build_simulator()
    sample_rate = simulator.observed.sample_rate
    time = record.time.values[0] + np.arange(len(simulator.observed.time)) / sample_rate
    return simulator, record.reindex(time=time, method="nearest", tolerance=0.25 / sample_rate)


def _simulate_from_filtered_states(
    simulator: RecordSimulator,
    record: xr.Dataset,
    stored_filter: StoredKalmanFilter,
    targets: Sequence[str],
    horizon: int,
) -> np.ndarray:
    """Return `targets` (targets, samples - horizon), each run `horizon` samples from a filtered state."""
    stepper, measurements = _build_stepper(simulator, record, stored_filter.sensors, targets)
    kalman_filter = KalmanFilter(np.array(stored_filter.gain), np.array(stored_filter.limit))
    predictions = forecast_channels(stepper, kalman_filter, measurements, horizon)
    if not np.isfinite(predictions).all():
        raise SimulationError(
            f"the Kalman filter diverged on {simulator.observed.source}. Check its units, signs and --match."
        )
    return predictions[:-horizon, [stepper.channels.index(name) for name in targets]].T


def _build_stepper(
    simulator: RecordSimulator, record: xr.Dataset, sensors: Mapping[str, str], targets: Sequence[str]
) -> tuple[StateSpaceModel, np.ndarray]:
    """Return a one-sample stepper of the case's channels for `sensors` and `targets`, and their measurements.

    The measurements from `record` have shape (samples, channels), in the case's units, with NaN where there are none.
    """
    case_names = sorted({*sensors.values(), *targets})
    case_units = simulator.get_channel_units()
    measurements = np.full((record.sizes["time"], len(case_names)), np.nan)
    for record_name, case_name in sensors.items():
        recorded = get_channel(record, record_name)
        unit = recorded.attrs.get("units") or case_units[case_name]
        measurements[:, case_names.index(case_name)] = convert_units(recorded.values, unit, case_units[case_name])
    return StateSpaceModel.from_simulator(simulator, case_names), measurements
