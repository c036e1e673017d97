"""The records' residuals and their Jacobians with respect to the search coordinates x.

Time series use exact Jacobians, by forward-mode differentiation. An exact derivative can mislead, though: the energy
that a lightly damped mode draws from one turbulent wind varies sharply as its frequency moves by a fraction of a
percent. So spectra use central differences over wide spans, and time series can too.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.optimize
from jaxtyping import Float

from owtjax.calibration.parameters import FitParameters, ParameterVector
from owtjax.calibration.series import SeriesObjective
from owtjax.calibration.spectra import SpectralObjective
from owtjax.errors import InputError, SimulationError

Objective = SeriesObjective | SpectralObjective

MAX_STEP = 0.5  # in x, which is about the logarithm of a parameter
PRIOR_STD = 3.0  # in x, of a parameter that the data do not constrain
RELATIVE_DAMPING = 1e-3  # of the norm of each column of the Jacobian
MIN_HALF_SPAN = 0.01  # in x, of a central difference
MAX_EXACT_DERIVATIVE = 1e30  # a larger one has grown exponentially, in chaotic motion


@dataclass(frozen=True)
class Linearization:
    """Each record's residuals at one point, and their derivatives with respect to the search coordinates x.

    Attributes:
        objectives: One for each record.
        residuals: For each record, an array of shape (channels, frequencies). It is complex for time series.
        derivatives: For each record, an array of shape (parameters, channels, frequencies).
        step_scale: The expected size in x of the next step, or zero for the plain weights. The change that such a step
            makes in a time series counts as noise, since the linearization predicts a large change poorly.
    """

    objectives: Sequence[Objective]
    residuals: list[np.ndarray]
    derivatives: list[np.ndarray]
    step_scale: ParameterVector | float = 0.0

    def compute_weights(self) -> list[np.ndarray]:
        """Return, for each record, the factors that give its residuals unit variance."""
        weights = []
        for objective, residuals, derivatives in zip(self.objectives, self.residuals, self.derivatives, strict=True):
            if isinstance(objective, SeriesObjective):
                step_variance = (np.abs(derivatives.T * self.step_scale) ** 2).sum(-1).T
                weights.append(objective.compute_weights(residuals, extra_variance=step_variance))
            else:
                weights.append(objective.compute_weights(residuals))
        return weights

    def compute_weighted_system(self) -> tuple[Float[np.ndarray, "rows parameters"], Float[np.ndarray, " rows"]]:
        """Return the real Jacobian and residual vector of all records together, weighted to unit variance."""
        weights = self.compute_weights()
        columns = [flatten_weighted(derivatives, weights) for derivatives in zip(*self.derivatives, strict=True)]
        return np.column_stack(columns), flatten_weighted(self.residuals, weights)

    def compute_damped_system(self) -> tuple[Float[np.ndarray, "rows parameters"], Float[np.ndarray, " rows"]]:
        """Return the weighted Jacobian and residuals, followed by one row of Levenberg damping for each parameter.

        The damping keeps a step from moving along directions that the data do not determine.
        """
        jacobian, residuals = self.compute_weighted_system()
        damping = np.hypot(1 / PRIOR_STD, RELATIVE_DAMPING * np.linalg.norm(jacobian, axis=0))
        return np.vstack([jacobian, np.diag(damping)]), np.append(residuals, np.zeros_like(damping))

    def solve_step(self, parameters: FitParameters, x: ParameterVector) -> ParameterVector:
        """Return the damped Gauss-Newton step from `x`, within `MAX_STEP` and the bounds of `parameters`."""
        jacobian, residuals = self.compute_damped_system()
        # The triangular factor has the same solution, with one row for each parameter.
        triangular = np.asarray(np.linalg.qr(np.column_stack([jacobian, -residuals]), mode="r"))
        bounds = np.clip(parameters.compute_step_bounds(x), -MAX_STEP, MAX_STEP)
        return scipy.optimize.lsq_linear(triangular[:-1, :-1], triangular[:-1, -1], tuple(bounds), method="bvls").x

    def select_records(self, indices: Sequence[int]) -> Self:
        """Return the linearization of only the records at `indices`."""
        return type(self)(
            [self.objectives[index] for index in indices],
            [self.residuals[index] for index in indices],
            [self.derivatives[index] for index in indices],
        )


def linearize_objectives(
    objectives: Sequence[Objective],
    residuals: list[np.ndarray],
    parameters: FitParameters,
    x: ParameterVector,
    half_spans: ParameterVector,
) -> Linearization:
    """Differentiate the `residuals` that `objectives` have at the coordinates `x` of `parameters`.

    The derivatives are central differences over x ± `half_spans`. If all `half_spans` are zero, those of time series
    are exact, unless they overflow.
    """
    derivatives = []
    for objective, record_residuals in zip(objectives, residuals, strict=True):
        if isinstance(objective, SeriesObjective) and not half_spans.any():
            series_derivatives = objective.simulator.differentiate_channels(
                parameters.compute_values_by_key(x), parameters.compute_value_derivatives(x)
            )
            exact = objective.transform_series(series_derivatives)
            if np.abs(exact).max() < MAX_EXACT_DERIVATIVE:
                derivatives.append(exact)
                continue
        steps = np.diag(np.maximum(half_spans, MIN_HALF_SPAN))
        differences = [_compute_difference_quotient(objective, record_residuals, parameters, x, step) for step in steps]
        derivatives.append(np.array(differences))
    return Linearization(objectives, residuals, derivatives)


def compute_trial_residuals(
    objectives: Sequence[Objective], parameters: FitParameters, x: ParameterVector
) -> list[np.ndarray] | None:
    """Return the residuals of each of `objectives` at `x`, or None if the case is invalid there or its run fails."""
    try:
        return [objective.compute_residuals(parameters.compute_values_by_key(x)) for objective in objectives]
    except (InputError, SimulationError):
        return None


def compute_total_cost(objectives: Sequence[Objective], residuals: Sequence[np.ndarray]) -> float:
    """Return the sum of the costs of `objectives`, given each one's `residuals`."""
    return sum(objective.compute_cost(values) for objective, values in zip(objectives, residuals, strict=True))


def flatten_weighted(arrays: Sequence[np.ndarray], weights: Sequence[np.ndarray]) -> Float[np.ndarray, " rows"]:
    """Multiply each of `arrays` by its `weights`, and join them in one real vector. A complex entry takes two rows."""
    return np.concatenate(
        [(array * factors).ravel().view(float) for array, factors in zip(arrays, weights, strict=True)]
    )


def _compute_difference_quotient(
    objective: Objective, residuals: np.ndarray, parameters: FitParameters, x: ParameterVector, step: ParameterVector
) -> np.ndarray:
    """Return the difference quotient of `objective`'s residuals over `x` ± `step`, which moves one parameter.

    A side that a bound or a failed run blocks is replaced by `residuals`, the value at `x`.
    """

    def evaluate_side(sign: int) -> tuple[float, np.ndarray]:
        """Return the offset from `x` and the residuals, on the side with this `sign`."""
        offset = np.clip(sign * step, *parameters.compute_step_bounds(x))
        trial = compute_trial_residuals([objective], parameters, x + offset) if offset.any() else None
        return (0.0, residuals) if trial is None else (offset.sum(), trial[0])

    upper_offset, upper_residuals = evaluate_side(+1)
    lower_offset, lower_residuals = evaluate_side(-1)
    return (upper_residuals - lower_residuals) / (upper_offset - lower_offset or 1)
