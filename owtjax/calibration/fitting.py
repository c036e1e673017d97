"""The search for the best parameters: bounded trust-region least squares, by `scipy.optimize.least_squares`.

A search has stages, which differ in their Jacobians. Spectra use central differences over spans that shrink from stage
to stage (Kelley's implicit filtering). Time series use exact derivatives, and then differences over ±1% if those no
longer give a descent direction.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import scipy.optimize

from owtjax.calibration.linearization import (
    MAX_STEP,
    MIN_HALF_SPAN,
    Linearization,
    Objective,
    compute_total_cost,
    compute_trial_residuals,
    flatten_weighted,
    linearize_objectives,
)
from owtjax.calibration.parameters import FitParameters, ParameterVector
from owtjax.calibration.series import SeriesObjective
from owtjax.calibration.spectra import SpectralObjective

STEP_TOLERANCE = 1e-4  # in x
STEP_TOLERANCE_STD = 0.3  # the same, in standard deviations of the estimate
STALL_TOLERANCE_SPANS = 3  # a stalled search has converged if its step is under this many half-spans,
STALL_TOLERANCE_STD = 2.0  # or under this many standard deviations
MAX_TRIAL_COUNT = 4  # for each Jacobian
TRIAL_TOLERANCE = 0.25  # trials stop when one changes the step by less than this fraction
INITIAL_STEP_SCALE = 0.2  # in x
REFINEMENT_STEP_SCALE = 0.02  # in x, after a restart by way of spectra
MAX_SCAN_STEP = 0.7  # in x
MAX_SCAN_FAILURES = 3  # trials that do not lower the cost
DIFFERENCE_SIGNAL = 2  # the norm by which a half-span should change the weighted residuals
PHASE_ITERATIONS = 15  # for each of the first two phases
RESTART_COST_MARGIN = 1  # in log-likelihood, by which a restart may end worse and still be kept


class SearchStage(NamedTuple):
    """The settings of one stage of a search."""

    half_span: float  # in x, of the central differences; zero for exact derivatives
    step_tolerance: float  # in x
    band_width: float = 0.0  # of the spectra's bands, relative to their frequency


SERIES_STAGES = (SearchStage(0.0, STEP_TOLERANCE), SearchStage(MIN_HALF_SPAN, STEP_TOLERANCE))
SPECTRAL_STAGES = (SearchStage(0.2, 0.2 / 3, 0.2), SearchStage(0.08, 0.08 / 3, 0.06), SearchStage(0.03, 0.003, 0.025))


class SearchPhase(IntEnum):
    """The successive searches of a fit to time series. Checkpoints store these numbers."""

    INITIAL = 0  # time series, from the start values
    SPECTRAL_RESTART = 1  # spectra, from the start values again
    REFINEMENT = 2  # time series, from where the previous phase ended
    FALLBACK = 3  # time series, from where the initial phase ended, since the restart ended worse


@dataclass(frozen=True)
class SearchState:
    """Everything needed to resume a search.

    Attributes:
        x: The current search coordinates.
        stage: The index into `SERIES_STAGES` or `SPECTRAL_STAGES`.
        iterations: The number of iterations so far, in all phases.
        step_scale: The expected size in x of the next step, for `Linearization.step_scale`.
        converged: Whether the search has met its stopping criterion.
        phase: The current phase of `minimize_with_restart`.
        x_before_restart: Where the initial phase ended, if a restart followed it.
    """

    x: ParameterVector
    stage: int = 0
    iterations: int = 0
    step_scale: ParameterVector | float = INITIAL_STEP_SCALE
    converged: bool = False
    phase: SearchPhase = SearchPhase.INITIAL
    x_before_restart: ParameterVector | None = None


SearchCallback = Callable[[SearchState], None]


def minimize_with_restart(
    objectives: Sequence[Objective],
    parameters: FitParameters,
    state: SearchState,
    max_iterations: int,
    callback: SearchCallback,
) -> tuple[SearchState, Linearization]:
    """Minimize the cost of `objectives` from `state`, and restart by way of spectra if time series still fit poorly.

    A self-excited vibration, as in ice, costs less when it is absent than when it has the wrong phase, so least squares
    can converge to a model without it. Spectra under the same loads have no phase, and lead to the global minimum.

    Args:
        objectives: One for each record.
        parameters: The keys to fit, with their bounds.
        state: The initial state, or one that `callback` received.
        max_iterations: The limit on `state.iterations`.
        callback: Called with the new state after each iteration.

    Returns:
        The final state, and the residuals there with the latest Jacobians.
    """
    series = [objective for objective in objectives if isinstance(objective, SeriesObjective)]
    if len(series) < len(objectives):
        return _minimize_in_stages(objectives, parameters, state, max_iterations, callback)

    if state.phase == SearchPhase.INITIAL:
        limit = min(max_iterations, PHASE_ITERATIONS)
        state, linearization = _minimize_in_stages(series, parameters, state, limit, callback)
        fits_poorly = any(
            objective.compute_misfit_ratio(residuals).max() > 1
            for objective, residuals in zip(series, linearization.residuals, strict=True)
        )
        if state.iterations >= max_iterations or (state.converged and not fits_poorly):
            return state, linearization
        if fits_poorly:
            start = parameters.compute_coordinates(parameters.start)
            state = SearchState(
                start, iterations=state.iterations, phase=SearchPhase.SPECTRAL_RESTART, x_before_restart=state.x
            )
        else:
            state = replace(state, phase=SearchPhase.REFINEMENT)

    if state.phase == SearchPhase.SPECTRAL_RESTART:
        spectra = [_convert_to_spectral(objective) for objective in series]
        limit = min(max_iterations, 2 * PHASE_ITERATIONS)
        state, _ = _minimize_in_stages(spectra, parameters, state, limit, callback)
        state = replace(state, stage=0, step_scale=REFINEMENT_STEP_SCALE, converged=False, phase=SearchPhase.REFINEMENT)

    if state.phase == SearchPhase.REFINEMENT:
        state, linearization = _minimize_in_stages(series, parameters, state, max_iterations, callback)
        if state.x_before_restart is None:
            return state, linearization
        earlier_residuals = compute_trial_residuals(series, parameters, state.x_before_restart)
        earlier_cost = np.inf if earlier_residuals is None else compute_total_cost(series, earlier_residuals)
        if compute_total_cost(series, linearization.residuals) < earlier_cost + RESTART_COST_MARGIN:
            return state, linearization
        state = SearchState(
            state.x_before_restart, iterations=state.iterations, step_scale=0.0, phase=SearchPhase.FALLBACK
        )

    return _minimize_in_stages(series, parameters, state, max_iterations, callback)


def _convert_to_spectral(objective: SeriesObjective) -> SpectralObjective:
    """Return the spectral objective of the same record as `objective`, under the record's own, known loads."""
    simulator = objective.simulator
    band_width = SPECTRAL_STAGES[0].band_width
    return SpectralObjective(simulator, (simulator.case.seed,), (), fixes_load_level=True, band_width=band_width)


def _minimize_in_stages(
    objectives: Sequence[Objective],
    parameters: FitParameters,
    state: SearchState,
    max_iterations: int,
    callback: SearchCallback,
) -> tuple[SearchState, Linearization]:
    """Iterate from `state` until the last stage ends or `max_iterations` is reached, passing each state to `callback`.

    An iteration evaluates the Jacobian of `objectives` once, and takes one step. A stage ends when the step is below
    its tolerance, or when no step lowers the cost. Return the final state and its linearization.
    """
    is_spectral = any(isinstance(objective, SpectralObjective) for objective in objectives)
    stages = SPECTRAL_STAGES if is_spectral else SERIES_STAGES
    residuals: list[np.ndarray] | None = None
    linearization: Linearization | None = None
    while True:
        stage = stages[state.stage]
        if residuals is None:
            objectives = [_set_band_width(objective, stage.band_width) for objective in objectives]
            values = parameters.compute_values_by_key(state.x)
            residuals = [objective.compute_residuals(values) for objective in objectives]
        half_spans = np.full_like(state.x, stage.half_span)
        if is_spectral and linearization is not None:
            half_spans = _widen_half_spans(half_spans, linearization)
        linearization = linearize_objectives(objectives, residuals, parameters, state.x, half_spans)
        if state.iterations >= max_iterations:
            return state, linearization

        predicted_step = linearization.solve_step(parameters, state.x)
        is_stationary = _is_step_small(linearization, predicted_step, stage.step_tolerance, STEP_TOLERANCE_STD)
        trial = _scan_multiples(linearization, parameters, state.x, predicted_step) if is_spectral else None
        step, residuals = trial or _find_descent_step(linearization, parameters, state, stage, is_stationary)
        is_stationary &= _is_step_small(linearization, step, 2 * stage.step_tolerance, 2 * STEP_TOLERANCE_STD)
        state = replace(state, x=state.x + step, iterations=state.iterations + 1)
        if step.any():
            state = replace(state, step_scale=np.abs(step) / 2)

        if is_stationary or not step.any():
            if stage is stages[-1] or (is_stationary and not is_spectral):
                # A step that the differences cannot resolve, or one inside the intervals, is as close as can be known.
                resolution = STALL_TOLERANCE_SPANS * stage.half_span
                is_close = _is_step_small(linearization, predicted_step, resolution, STALL_TOLERANCE_STD)
                return replace(state, converged=is_stationary or is_close), replace(linearization, residuals=residuals)
            state = replace(state, stage=state.stage + 1)
            residuals = None
        callback(state)


def _scan_multiples(
    linearization: Linearization, parameters: FitParameters, x: ParameterVector, step: ParameterVector
) -> tuple[ParameterVector, list[np.ndarray]] | None:
    """Try 1, 2, 4, ... times `step` from `x`, and return the best one and its residuals, or None if none is better.

    The cost of spectra has a local minimum wherever a model's peak meets the wrong peak of the record. A trust region
    never crosses the barrier beyond one, so this scan continues past increases over the cost at `linearization`.
    """
    objectives = linearization.objectives
    best_trial = None
    min_cost = compute_total_cost(objectives, linearization.residuals)
    failure_count = 0
    while failure_count < MAX_SCAN_FAILURES:
        residuals = compute_trial_residuals(objectives, parameters, x + step)
        if residuals is not None and (cost := compute_total_cost(objectives, residuals)) < min_cost:
            best_trial = step, residuals
            min_cost = cost
        else:
            failure_count += 1
        doubled_step = np.clip(2 * step, *parameters.compute_step_bounds(x))
        if np.abs(doubled_step).max() > MAX_SCAN_STEP or (doubled_step == step).all():
            break
        step = doubled_step
    return best_trial


def _find_descent_step(
    linearization: Linearization, parameters: FitParameters, state: SearchState, stage: SearchStage, is_stationary: bool
) -> tuple[ParameterVector, list[np.ndarray]]:
    """Return a trust-region step from `state` in this `stage`, and the residuals after it. A zero step means failure.

    A search that `is_stationary` gets one trial. Otherwise, time series in `linearization` are first weighted for a
    step of `state.step_scale`, which a self-excited vibration needs, and then plainly.
    """
    if is_stationary:
        return _solve_trust_region(linearization, parameters, state.x, stage.step_tolerance, max_trial_count=1)
    if np.any(state.step_scale) and any(isinstance(each, SeriesObjective) for each in linearization.objectives):
        reweighted = replace(linearization, step_scale=state.step_scale)
        step, residuals = _solve_trust_region(reweighted, parameters, state.x, stage.step_tolerance, MAX_TRIAL_COUNT)
        if step.any():
            return step, residuals
    return _solve_trust_region(linearization, parameters, state.x, stage.step_tolerance, MAX_TRIAL_COUNT)


def _solve_trust_region(
    linearization: Linearization, parameters: FitParameters, x: ParameterVector, tolerance: float, max_trial_count: int
) -> tuple[ParameterVector, list[np.ndarray]]:
    """Run SciPy's trust-region method from `x`, with the Jacobian held at that of `linearization`.

    A Jacobian costs at least one run for each parameter, and a trial one run in all, so the trials share a Jacobian.
    The solver keeps no state between calls, so a resumed search repeats an uninterrupted one exactly.

    Args:
        linearization: The residuals and their derivatives at `x`.
        parameters: The keys to fit, with their bounds.
        x: The current search coordinates.
        tolerance: The length in x of a correction that is not worth another trial.
        max_trial_count: The limit on evaluations of the residuals.

    Returns:
        The step, which is zero if no trial lowered the cost, and each record's residuals after it.
    """
    objectives = linearization.objectives
    initial_weights = linearization.compute_weights()
    jacobian, initial_vector = linearization.compute_damped_system()
    # SciPy stops when a correction is below xtol (xtol + |variable|). In this unit, xtol² equals `tolerance`.
    unit = tolerance / TRIAL_TOLERANCE**2
    residuals_by_step = {(0.0,) * len(x): linearization.residuals}
    latest = linearization

    def compute_vector(scaled_step: ParameterVector) -> np.ndarray:
        """Return the weighted residuals after `scaled_step`. NaN marks a failed run, and shrinks the trust region."""
        nonlocal latest
        if not scaled_step.any():
            return initial_vector
        residuals = compute_trial_residuals(objectives, parameters, x + unit * scaled_step)
        if residuals is None:
            return np.full_like(initial_vector, np.nan)
        residuals_by_step[tuple(scaled_step)] = residuals
        latest = replace(linearization, residuals=residuals)
        return np.append(flatten_weighted(residuals, initial_weights), np.zeros_like(x))

    min_step, max_step = parameters.compute_step_bounds(x)
    solution = scipy.optimize.least_squares(
        compute_vector,
        np.zeros_like(x),
        jac=lambda _: unit * jacobian,
        bounds=(min_step / unit, max_step / unit),
        method="dogbox",  # unlike "trf", it can start and end exactly on a bound
        loss=lambda _: _compute_robust_loss(latest, initial_weights),
        x_scale=MAX_STEP / unit,  # the initial trust radius
        xtol=TRIAL_TOLERANCE,
        ftol=None,
        max_nfev=1 + max_trial_count,
    )
    return unit * solution.x, residuals_by_step[tuple(solution.x)]


def _compute_robust_loss(trial: Linearization, initial_weights: list[np.ndarray]) -> np.ndarray:
    """Return the `loss` of `scipy.optimize.least_squares` for the residuals of `trial`, with shape (3, rows).

    The rows are the residuals times `initial_weights`, and then the damping. SciPy needs only the sum of the loss,
    which is twice the cost. Its first derivative is the squared ratio of the current weights to the initial ones. Its
    second is taken as zero, which gives iteratively reweighted least squares.
    """
    weight_ratios = [
        np.repeat(weights / initial, 2 if np.iscomplexobj(residuals) else 1)
        for weights, initial, residuals in zip(trial.compute_weights(), initial_weights, trial.residuals, strict=True)
    ]
    damping_ratios = np.ones(len(trial.derivatives[0]))
    derivative = np.concatenate([*weight_ratios, damping_ratios]) ** 2
    loss = np.full_like(derivative, 2 * compute_total_cost(trial.objectives, trial.residuals) / len(derivative))
    return np.array([loss, derivative, np.zeros_like(derivative)])


def _is_step_small(linearization: Linearization, step: ParameterVector, max_length: float, max_std: float) -> bool:
    """Return whether `step` is below `max_length` in x, or below `max_std` standard deviations of the estimate."""
    jacobian, _ = linearization.compute_weighted_system()
    return bool(np.abs(step).max() < max_length or np.linalg.norm(jacobian @ step) < max_std)


def _set_band_width(objective: Objective, band_width: float) -> Objective:
    """Return a copy of a spectral `objective` with this `band_width`. Return one of time series unchanged."""
    return replace(objective, band_width=band_width) if isinstance(objective, SpectralObjective) else objective


def _widen_half_spans(half_spans: ParameterVector, previous: Linearization) -> ParameterVector:
    """Widen the `half_spans` of parameters with small derivatives in `previous`, so differences exceed the noise."""
    jacobian, _ = previous.compute_weighted_system()
    return np.clip(DIFFERENCE_SIGNAL / (np.linalg.norm(jacobian, axis=0) + 1e-9), half_spans, MAX_STEP)
