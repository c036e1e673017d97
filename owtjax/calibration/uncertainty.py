"""The uncertainty of a fit: the covariance of its estimate, and the parameters that the data do not determine."""

from itertools import combinations

import numpy as np
import scipy.stats
from jaxtyping import Float

from owtjax.calibration.fitting import STEP_TOLERANCE
from owtjax.calibration.linearization import PRIOR_STD, Linearization
from owtjax.calibration.parameters import FitParameters, ParameterVector
from owtjax.calibration.spectra import BAND_COLUMNS, SpectralObjective

ParameterMatrix = Float[np.ndarray, "parameters parameters"]

UPPER_QUANTILE = 0.95  # of a 90% interval
REPLICA_COUNT = 10  # further seeds, which measure the sampling error of a fit to spectra
SERIES_VARIANCE_INFLATION = 1.3  # for the taper, and for weights that are themselves estimated
RANK_TOLERANCE = 2e-3  # a smaller singular value of the normalized Jacobian is rounding error
MIN_NULL_COMPONENT = 0.05  # a smaller component of a null vector is rounding error
HIGH_CORRELATION = 0.9
CORRELATED_HALF_WIDTH = 0.05  # in x, above which a high correlation is reported
UNCONSTRAINED_HALF_WIDTH = 1.0  # in x, above which a parameter is reported as unconstrained
BOUND_TOLERANCE = 1e-6  # in x
MAX_SPECTRAL_ERROR_RATIO = 1.7  # of a good fit's residuals to those of sampling error


def estimate_covariance(
    linearization: Linearization, values: dict[str, float]
) -> tuple[ParameterMatrix, list[Float[np.ndarray, " channels"]]]:
    """Estimate the covariance of the search coordinates x by the sandwich formula H⁻¹ cov(gradient) H⁻¹, H = JᵀJ.

    Args:
        linearization: The residuals and their derivatives at the fitted point.
        values: The fitted value of each key.

    Returns:
        The covariance, and for each record the misfit ratio of each channel, which is above 1 for a poor fit.
    """
    gradient_covariance = np.zeros((len(values), len(values)))
    misfit_ratios = []
    for index, objective in enumerate(linearization.objectives):
        record = linearization.select_records([index])
        if isinstance(objective, SpectralObjective):
            record_covariance, error_ratio = _estimate_spectral_gradient_covariance(record, objective, values)
            misfit_ratios.append(error_ratio / MAX_SPECTRAL_ERROR_RATIO)
        else:
            record_covariance = _estimate_series_gradient_covariance(record)
            misfit_ratios.append(objective.compute_misfit_ratio(record.residuals[0]))
        gradient_covariance += record_covariance
    inverse, null_space = _invert_normal_matrix(linearization.compute_weighted_system()[0])
    return inverse @ gradient_covariance @ inverse + PRIOR_STD**2 * null_space @ null_space.T, misfit_ratios


def compute_half_widths(covariance: ParameterMatrix) -> ParameterVector:
    """Return the half-widths in x of the 90% intervals for `covariance`. None is below the search's tolerance."""
    std = np.sqrt(np.diag(covariance) + (2 * STEP_TOLERANCE) ** 2)
    return scipy.stats.norm.ppf(UPPER_QUANTILE) * np.minimum(std, PRIOR_STD)


def compute_correlation(covariance: ParameterMatrix) -> ParameterMatrix:
    """Return the correlation matrix of `covariance`, with zeros for a parameter whose variance is zero."""
    std = np.sqrt(np.diag(covariance)) + 1e-30
    return covariance / np.outer(std, std)


def describe_identifiability(parameters: FitParameters, x: ParameterVector, covariance: ParameterMatrix) -> list[str]:
    """Return a message for each correlated pair of `parameters`, and each one that is on a bound or unconstrained.

    `x` is the estimate in search coordinates, and `covariance` is its covariance.
    """
    keys = parameters.keys
    half_widths = compute_half_widths(covariance)
    correlation = compute_correlation(covariance)
    correlated_pairs = [
        (i, j)
        for i, j in combinations(range(len(keys)), 2)
        if abs(correlation[i, j]) > HIGH_CORRELATION and max(half_widths[i], half_widths[j]) > CORRELATED_HALF_WIDTH
    ]
    messages = [
        f"The data cannot tell {keys[i]} and {keys[j]} apart: raising one while "
        f"{'raising' if correlation[i, j] > 0 else 'lowering'} the other fits about as well (correlation "
        f"{correlation[i, j]:+.2f}). Fix one of them, or add a channel that separates them."
        for i, j in correlated_pairs
    ]
    bound_distances = np.abs(parameters.compute_step_bounds(x)).min(axis=0)
    for index, key in enumerate(keys):
        if bound_distances[index] < BOUND_TOLERANCE:
            messages.append(f"{key} ended on its bound, {parameters.compute_values(x)[index]:g}.")
        elif half_widths[index] > UNCONSTRAINED_HALF_WIDTH and not any(index in pair for pair in correlated_pairs):
            messages.append(f"The data do not constrain {key}.")
    return messages


def _invert_normal_matrix(
    jacobian: Float[np.ndarray, "rows parameters"],
) -> tuple[ParameterMatrix, Float[np.ndarray, "parameters nullity"]]:
    """Return the pseudo-inverse of JᵀJ for J = `jacobian`, and unit columns that span its numerical null space."""
    column_norms = np.linalg.norm(jacobian, axis=0) + 1e-30
    normalized = jacobian / column_norms
    eigenvalues, eigenvectors = np.linalg.eigh(normalized.T @ normalized)
    is_determined = eigenvalues > RANK_TOLERANCE**2
    directions = eigenvectors / column_norms[:, None]
    inverse = directions[:, is_determined] / eigenvalues[is_determined] @ directions[:, is_determined].T
    null_space = directions[:, ~is_determined]
    null_space /= np.linalg.norm(null_space, axis=0)
    # A null vector that barely involves a parameter must not widen that parameter's interval.
    null_space *= np.abs(eigenvectors[:, ~is_determined]) > MIN_NULL_COMPONENT
    return inverse, null_space


def _estimate_series_gradient_covariance(record: Linearization) -> ParameterMatrix:
    """Return the covariance of the cost's gradient for one `record` of time series.

    It is JᵀJ, inflated where the channels' residuals are correlated at the same frequency.
    """
    jacobian, residuals = record.compute_weighted_system()
    channel_count, frequency_count = record.residuals[0].shape
    gradient_terms = (jacobian * residuals[:, None]).reshape(channel_count, frequency_count, 2, -1)  # real, imaginary
    gradient_by_frequency = gradient_terms.sum(axis=(0, 2))
    empirical_variance = (gradient_by_frequency**2).sum(axis=0)
    normal_matrix = jacobian.T @ jacobian
    inflation = np.sqrt(np.maximum(empirical_variance / (np.diag(normal_matrix) + 1e-60), 1))
    return SERIES_VARIANCE_INFLATION * normal_matrix * np.outer(inflation, inflation)


def _estimate_spectral_gradient_covariance(
    record: Linearization, objective: SpectralObjective, values: dict[str, float]
) -> tuple[ParameterMatrix, Float[np.ndarray, " channels"]]:
    """Estimate the covariance of the cost's gradient for one `record` of spectra, by a parametric bootstrap.

    Each replica is a run at the fitted `values` with a new seed and the fitted noise, which `objective` treats as if
    it were the record. Also return the ratio of each channel's RMS residual to that of the replicas.
    """
    expected = objective.simulate_statistics(values)
    noise = np.column_stack([objective.estimate_sensor_noise(expected), np.zeros(len(expected))])  # none in the mean
    seeds = [(objective.seeds[-1] + 1 + index) % 2**32 for index in range(REPLICA_COUNT)]
    runs = (objective.simulator.predict_channels({**values, "seed": seed}) for seed in seeds)
    replicas = [objective.compute_statistics(series) + noise for series in runs]
    residuals = np.array([objective.compare_statistics(expected + noise, replica) for replica in replicas])

    jacobian, _ = record.compute_weighted_system()
    gradients = (residuals * objective.compute_weights(residuals)).reshape(REPLICA_COUNT, -1) @ jacobian
    student_factor = (scipy.stats.t.ppf(UPPER_QUANTILE, REPLICA_COUNT) / scipy.stats.norm.ppf(UPPER_QUANTILE)) ** 2
    sampling_covariance = student_factor * gradients.T @ gradients / REPLICA_COUNT
    model_covariance = objective.model_error_fraction * jacobian.T @ jacobian  # the error that no seed shows

    observed_variance = (record.residuals[0][:, BAND_COLUMNS] ** 2).mean(-1)
    replica_variance = (residuals[..., BAND_COLUMNS] ** 2).mean((0, 2)) + objective.model_error_fraction
    inflation = max(observed_variance.sum() / replica_variance.sum(), 1)
    return inflation * (sampling_covariance + model_covariance), np.sqrt(observed_variance / replica_variance)
