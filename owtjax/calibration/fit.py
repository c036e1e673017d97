"""One calibration from start to end: choose each record's objective, run the search, and assess the result."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from jaxtyping import Float

from owtjax.calibration.fitting import SPECTRAL_STAGES, SearchCallback, SearchState, minimize_with_restart
from owtjax.calibration.linearization import Linearization, Objective
from owtjax.calibration.parameters import FitParameters, ParameterVector
from owtjax.calibration.result import Calibration, Comparison
from owtjax.calibration.series import SeriesObjective, is_phase_coherent
from owtjax.calibration.spectra import FrequencyBands, SpectralObjective, find_rotor_bands
from owtjax.calibration.uncertainty import (
    ParameterMatrix,
    compute_correlation,
    compute_half_widths,
    describe_identifiability,
    estimate_covariance,
)
from owtjax.errors import InputError, SimulationError
from owtjax.ice import get_ice_model
from owtjax.simulation.builder import NamedForces
from owtjax.simulation.case import Case
from owtjax.simulation.keys import FORCE_PREFIX, set_values
from owtjax.simulation.record_simulator import ChannelSeries, ObservedRecord, RecordSimulator
from owtjax.simulation.result import Result
from owtjax.simulation.simulate import RunArguments
from owtjax.simulation.unused_keys import explain_unused_key

ChannelErrors = Float[np.ndarray, " channels"]

LOAD_KEY_PREFIXES = ("wind.", "waves.", "ice.", "current.", "turbine.force.")
RELATIVE_PERTURBATION = 0.1  # of a nonzero start value
ZERO_START_PERTURBATIONS = 10.0 ** np.arange(-3, 16, 2)  # in the key's unit
MIN_CHANNEL_CHANGE = 0.003  # of a channel's standard deviation, for a perturbation to be large enough
TARGET_CHANNEL_CHANGE = 0.1  # the same, for a perturbation of one scale
SCALE_RATIO_LIMITS = (0.01, 30)  # of a scale to the perturbation from which it is extrapolated
LEAVE_ONE_OUT_STEPS = 3
MAX_LISTED_CHANNELS = 5


def has_chaotic_ice(case: Case) -> bool:
    """Return whether the ice of `case` breaks chaotically, so that no run reproduces a record's time series."""
    ice_model = get_ice_model(case.ice)
    return ice_model is not None and ice_model.is_chaotic


def has_random_loads(case: Case) -> bool:
    """Return whether the wind or the sea of `case` depends on its seed."""
    has_turbulence = case.wind.file is None and case.wind.speed > 0 and case.wind.turbulence != 0
    has_irregular_waves = case.waves.active and case.waves.file is None and case.waves.spectrum == "jonswap"
    return has_turbulence or has_irregular_waves


def check_keys_used(runs: Sequence[RunArguments], keys: Sequence[str]) -> None:
    """Raise `InputError` if one of `keys` affects no channel in any of `runs`, which are traced but not compiled."""
    unused_by_run = [run.find_unused_keys(differentiable_only=False) for run in runs]
    for key in keys:
        if all(key in unused for unused in unused_by_run):
            raise InputError(f'"{key}" changes no channel: {explain_unused_key(runs[0].case, key)}.', parameter=key)


def choose_objective(simulator: RecordSimulator, parameters: FitParameters, method: str, seed_count: int) -> Objective:
    """Return the objective for the record of `simulator`.

    Args:
        simulator: The case, paired with the record.
        parameters: The keys to fit, with their start values.
        method: "series", "spectra", or "auto" for time series if the case has the record's own loads.
        seed_count: The number of runs over which spectra are averaged, if the runs depend on their seed.
    """
    case = simulator.case
    if method == "series" and has_chaotic_ice(case):
        raise InputError(
            f'method="series" needs repeatable runs, but ice.model="{case.ice.model}" is chaotic.',
            parameter="method",
            advice="Match spectra.",
        )
    result = simulator.simulate_case(parameters.start_by_key)
    has_known_loads = not has_chaotic_ice(case) and (
        not has_random_loads(case) or is_phase_coherent(simulator, simulator.resample_series(result.series))
    )
    if method == "series" or (method == "auto" and has_known_loads):
        return SeriesObjective(simulator)
    run_count = seed_count if has_random_loads(case) or has_chaotic_ice(case) else 1
    return SpectralObjective(
        simulator,
        seeds=tuple((case.seed + offset) % 2**32 for offset in range(run_count)),
        masked_bands=_find_masked_bands(simulator.observed, result),
        fixes_load_level=any(key.startswith(LOAD_KEY_PREFIXES) for key in parameters.keys),
        band_width=SPECTRAL_STAGES[-1].band_width,
    )


def scale_parameters(simulators: Sequence[RecordSimulator], parameters: FitParameters) -> FitParameters:
    """Return `parameters` with a scale for each key that starts from zero: the value that changes a channel by 10%.

    Each key is perturbed in trial runs of `simulators`. One that changes no compared channel raises `InputError`.
    """
    start_by_key = parameters.start_by_key
    baselines = [simulator.predict_channels(start_by_key) for simulator in simulators]

    def measure_change(key: str, value: float) -> float:
        """Return the largest relative change of any channel when `key` is set to `value`; infinite if a run fails."""
        try:
            trials = [simulator.predict_channels({**start_by_key, key: value}) for simulator in simulators]
        except (InputError, SimulationError):
            return np.inf
        records = zip(simulators, baselines, trials, strict=True)
        return max(_compute_relative_rms(new - old, simulator.observed).max() for simulator, old, new in records)

    scale = parameters.scale.copy()
    for index, (key, start) in enumerate(start_by_key.items()):
        range_above = parameters.upper[index] - start
        range_below = start - parameters.lower[index]
        sign = 1 if range_above >= range_below else -1
        perturbations = [RELATIVE_PERTURBATION * abs(start)] if start else ZERO_START_PERTURBATIONS
        for perturbation in np.minimum(perturbations, max(range_above, range_below)):
            change = measure_change(key, float(start + sign * perturbation))
            if change > MIN_CHANNEL_CHANGE:
                break
        if change == 0:
            raise InputError(
                f'"{key}" changes none of the channels that are compared, so it cannot be fitted to them.',
                parameter=key,
            )
        if scale[index] == 0:
            scale[index] = perturbation * np.clip(TARGET_CHANNEL_CHANGE / change, *SCALE_RATIO_LIMITS)
    return replace(parameters, scale=scale)


def fit_parameters(
    case: Case,
    forces: NamedForces,
    objectives: Sequence[Objective],
    parameters: FitParameters,
    state: SearchState,
    max_iterations: int,
    callback: SearchCallback,
) -> Calibration:
    """Run the search, and return its estimates with their intervals and diagnostics.

    Args:
        case: The case that receives the fitted values.
        forces: The user's loads, which receive theirs.
        objectives: One for each record.
        parameters: The keys to fit, with their bounds and scales.
        state: The initial state of the search, or a saved one.
        max_iterations: The limit on the iterations of the search.
        callback: Called with the new state after each iteration.
    """
    state, linearization = minimize_with_restart(objectives, parameters, state, max_iterations, callback)
    values = parameters.compute_values_by_key(state.x)
    covariance, misfit_ratios = estimate_covariance(linearization, values)

    cautions = describe_identifiability(parameters, state.x, covariance)
    if not state.converged:
        cautions.insert(0, f"The fit did not converge in {state.iterations} iterations. These are its best values.")
    comparisons = []
    error_tables = []
    for index, objective in enumerate(linearization.objectives):
        comparison = _compare_with_record(objective, parameters.start_by_key, values)
        error_table = _tabulate_errors(objective, comparison)
        if len(objectives) > 1:
            error_table["left out"] = _compute_leave_one_out_error(linearization, index, parameters, state.x)
        if (misfit_ratios[index] > 1).any():
            cautions.append(_describe_misfit(comparison.observed, misfit_ratios[index]))
        comparisons.append(comparison)
        error_tables.append(error_table)

    fitted_case, fitted_forces = set_values(case, forces, values)
    return Calibration(
        case=fitted_case,
        forces={name.removeprefix(FORCE_PREFIX): force for name, force in fitted_forces.items()},
        table=_tabulate_estimates(parameters, state.x, covariance),
        correlation=compute_correlation(covariance),
        errors=pd.concat(error_tables, ignore_index=True),
        comparisons=comparisons,
        converged=state.converged,
        cautions=cautions,
        notes=[],
        iterations=state.iterations,
        run_count=sum(objective.simulator.counts.run_count for objective in objectives),
        derivative_count=sum(objective.simulator.counts.derivative_count for objective in objectives),
    )


def _find_masked_bands(observed: ObservedRecord, result: Result) -> FrequencyBands:
    """Return the bands in Hz of the rotor harmonics in the run `result` and in `observed`; none without a rotor."""
    if "rotor_speed" not in result:
        return ()
    rotor_speeds = [np.asarray(result.span("rotor_speed", observed.time[0], observed.time[-1]))]
    if "rotor_speed" in observed.names:
        rotor_speeds.append(observed.values[observed.names.index("rotor_speed")])
    return find_rotor_bands(observed, rotor_speeds)


def _compare_with_record(objective: Objective, start: dict[str, float], fitted: dict[str, float]) -> Comparison:
    """Simulate the record of `objective` at the `start` and at the `fitted` values, and return both beside it."""
    simulator = objective.simulator
    before = simulator.predict_channels(start)
    after = simulator.predict_channels(fitted)
    if isinstance(objective, SeriesObjective):
        return Comparison(simulator.observed, "series", before, after, masked=())
    return Comparison(simulator.observed, "spectra", before, after, masked=objective.masked_bands)


def _tabulate_estimates(parameters: FitParameters, x: ParameterVector, covariance: ParameterMatrix) -> pd.DataFrame:
    """Return each key's unit, start, value and 90% interval, for the coordinates `x` and their `covariance`."""
    half_widths = compute_half_widths(covariance)
    columns = {
        "unit": parameters.units,
        "start": parameters.start,
        "value": parameters.compute_values(x),
        "lower": parameters.compute_values(x - half_widths),
        "upper": parameters.compute_values(x + half_widths),
    }
    return pd.DataFrame(columns, pd.Index(parameters.keys, name="key"))


def _tabulate_errors(objective: Objective, comparison: Comparison) -> pd.DataFrame:
    """Return a row for each channel of `comparison`, with its error under `objective` before and after the fit."""
    columns = {
        "record": comparison.observed.source,
        "channel": comparison.observed.names,
        "method": comparison.method,
        "before": _compute_channel_errors(objective, comparison.before),
        "after": _compute_channel_errors(objective, comparison.after),
    }
    return pd.DataFrame(columns)


def _describe_misfit(observed: ObservedRecord, misfit_ratios: ChannelErrors) -> str:
    """Return the caution that lists the channels of `observed` whose `misfit_ratios` exceed 1, the worst first."""
    names = [observed.names[index] for index in np.argsort(-misfit_ratios) if misfit_ratios[index] > 1]
    listing = ", ".join(names[:MAX_LISTED_CHANNELS])
    if len(names) > MAX_LISTED_CHANNELS:
        listing += f" and {len(names) - MAX_LISTED_CHANNELS} more"
    return (
        f"The best fit still misses {observed.source} in {listing}, by more than noise and sampling error explain. "
        "Something that was not fitted differs, so the true values may lie outside the intervals."
    )


def _compute_relative_rms(difference: ChannelSeries, observed: ObservedRecord) -> ChannelErrors:
    """Return each channel's RMS of `difference`, over that channel's standard deviation in `observed`."""
    return np.sqrt(np.nanmean(difference**2, axis=1) / np.nanvar(observed.values, axis=1))


def _compute_channel_errors(objective: Objective, predicted: ChannelSeries) -> ChannelErrors:
    """Return each `predicted` channel's RMS error: relative for time series, and in log amplitude for spectra."""
    if isinstance(objective, SpectralObjective):
        return objective.compute_amplitude_error(objective.compute_statistics(predicted))
    observed = objective.simulator.observed
    difference, _ = observed.remove_mean(predicted - observed.values)
    return _compute_relative_rms(difference, observed)


def _compute_leave_one_out_error(
    linearization: Linearization, record_index: int, parameters: FitParameters, x: ParameterVector
) -> ChannelErrors:
    """Return the channel errors of record `record_index` when `parameters` are fitted to the other records alone.

    That fit takes reweighted Gauss-Newton steps from `x` on the `linearization`, with no further runs. The errors are
    NaN if the record's run fails at the result.
    """
    indices = [index for index in range(len(linearization.objectives)) if index != record_index]
    others = linearization.select_records(indices)
    step = np.zeros_like(x)
    for _ in range(LEAVE_ONE_OUT_STEPS):
        extrapolated = [
            residuals + np.tensordot(step, derivatives, 1)
            for residuals, derivatives in zip(others.residuals, others.derivatives, strict=True)
        ]
        step = step + replace(others, residuals=extrapolated).solve_step(parameters, x + step)
    objective = linearization.objectives[record_index]
    try:
        predicted = objective.simulator.predict_channels(parameters.compute_values_by_key(x + step))
    except (InputError, SimulationError):
        return np.full(len(objective.simulator.observed.names), np.nan)
    return _compute_channel_errors(objective, predicted)
