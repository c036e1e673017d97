"""Choose among the ridge regressions, or stack them, by blocked cross-validation.

The fitting origins are cut into consecutive blocks. Each is forecast by models fitted to the others, less a horizon on
either side. A block's mixture comes from the errors on the other blocks too, so its errors are out of sample, and they
go on to set the intervals and to train the networks.

A *mixture* is each candidate's coefficient, (candidates, horizon, targets). Error covariances have one more entry than
there are candidates: the last is the forecast that is the mean of the fitting rows, whose weights are all zero.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.optimize import nnls

from owtjax.forecast.dataset import ForecastDataset
from owtjax.forecast.drift_fallback import DriftFallback, choose_drift_checks
from owtjax.forecast.linear.candidates import RidgeCandidate
from owtjax.forecast.linear.regression import Regression
from owtjax.forecast.linear.ridge import ORIGIN_CHUNK_SIZE, NormalEquations, RegressionTerms
from owtjax.forecast.linear.updating import MAX_UPDATE_TERMS, UpdateBand
from owtjax.forecast.series import gather_futures, iterate_chunks, subsample_stratified

BLOCK_COUNT = 5
TUNED_LEAD_COUNT = 12
UPDATE_BAND_COUNT = 4

# The size of the search, at the default budget.
SAMPLE_TERM_COUNT = 2400
MIN_SAMPLE_TERM_COUNT = 32
MAX_TERM_BUDGET = 2  # a larger budget adds origins, but no terms
GRAM_OPERATIONS = 2.5e11  # origins times terms squared
MAX_STORED_ERRORS = 20_000_000
MIN_ORIGINS = 2000
MAX_ORIGINS = 200_000
VALIDATION_ERRORS_PER_BLOCK = 3000  # origins times targets
MAX_EXCLUDED_FRACTION = 0.7  # of the origins: a block whose margins would exclude more has none

SHORT_RECORD_HORIZONS = 30  # in a record this many horizons long, the shrinkage is a half
SCORE_EXPONENT = 12  # a candidate with 6% more squared error has half the score
MIN_SCORE = 1e-3
MAX_ERROR_RATIO = 4  # a candidate with over this many times the least squared error gets no coefficient
STACKING_PENALTY = 0.01
ROUNDING_VARIANCE = 1e-14  # a squared error, on scaled data, that is no more than rounding
EPSILON = 1e-300

type CoefficientRule = Callable[[np.ndarray], np.ndarray]  # from an error covariance to coefficients that sum to 1


@dataclass(frozen=True)
class Baseline:
    """A regression, with its errors (measurement less forecast) at origins that it had not seen."""

    regression: Regression
    origins: np.ndarray
    errors: np.ndarray  # (origins, horizon, targets), scaled
    weights: np.ndarray | float = 0.0  # (terms, horizon, targets): the regression's, on every term of its search


class RidgeSearch:
    """Every candidate's cross-validated errors, from which one is chosen or several are stacked.

    Attributes:
        origins: The fitting origins that the search uses.
        tuned_leads: The leads, counted from 0, at which the candidates are compared.
        is_short_record: Whether the record is too short to rank the candidates.
        shrinkage: How far, from 0 to 1, stacking gives way to simpler averages because the record is short.
        fold_equations: For each block, the normal equations without it and its margins.
        covariances: Sums of error products, (blocks, tuned leads, targets, candidates + 1, candidates + 1).
        validation_count: The number of origins in those sums, over all blocks.
    """

    def __init__(self, data: ForecastDataset, effort: float = 1.0, tick: Callable[[], object] = lambda: None) -> None:
        """Cross-validate on `data`. `effort` scales the operations allowed, and `tick` is called after each block."""
        layout = data.layout
        self.data = data
        self.terms = RegressionTerms.select_terms(data, _count_sample_terms(len(data.fitting), effort))
        self.candidates = self.terms.list_candidates()
        max_origin_count = _count_origins(len(self.terms), layout.horizon * len(layout.targets), effort)
        self.origins = subsample_stratified(data.fitting, max_origin_count)
        self.blocks = np.array_split(self.origins, BLOCK_COUNT)
        self.equations = self.terms.build_normal_equations(data.series, self.origins)

        self.tuned_leads = np.unique(np.geomspace(1, layout.horizon, TUNED_LEAD_COUNT).round().astype(int)) - 1
        self._lead_interpolation = np.array(  # (tuned leads, horizon)
            [np.interp(range(layout.horizon), self.tuned_leads, row) for row in np.eye(len(self.tuned_leads))]
        )
        relative_length = len(data.fitting) / (SHORT_RECORD_HORIZONS * layout.horizon)
        self.is_short_record = relative_length < 1
        self.shrinkage = 1 / (1 + relative_length**2)

        self.fold_equations: list[NormalEquations] = []
        self.validation_count = 0
        covariances = []
        for block in self.blocks:
            self.fold_equations.append(self._exclude_block(block))
            validation_origins = subsample_stratified(block, VALIDATION_ERRORS_PER_BLOCK // len(layout.targets))
            covariances.append(self._sum_error_products(self.fold_equations[-1], validation_origins))
            self.validation_count += len(validation_origins)
            tick()
        self.covariances = np.array(covariances)

    def fit_best_candidate(self) -> Baseline:
        """Return the direct regression on every input with, at each lead, the best lookback and uniform penalty.

        A short record cannot tell which is best, so there the linear candidates are stacked.
        """
        if self.is_short_record:
            return self.stack_candidates(lambda candidate: candidate.is_linear)
        is_eligible = self._mask_candidates(
            lambda candidate: candidate.is_direct and candidate.term_set == "all" and candidate.age_exponent == 0,
            include_mean=True,
        )

        def select_best(covariance: np.ndarray) -> np.ndarray:
            """Return 1 for the eligible candidate with the least variance in `covariance`, and 0 for the others."""
            return np.eye(len(covariance))[np.where(is_eligible, np.diag(covariance), np.inf).argmin()]

        mixture = self._compute_mixture(select_best, self.covariances.sum(axis=0))
        return self._build_baseline(self._compute_fold_mixtures(select_best), mixture)

    def stack_candidates(self, is_allowed: Callable[[RidgeCandidate], bool] = lambda _: True) -> Baseline:
        """Return a convex mixture, by lead, of the candidates that `is_allowed` accepts, averaged over the blocks.

        The mean of a short record misleads about the levels to come, so up to a third goes to anchored forecasts.
        """
        is_eligible = self._mask_candidates(is_allowed, include_mean=True)
        is_anchored = self._mask_candidates(lambda candidate: candidate.anchored)

        def stack_with_anchored(covariance: np.ndarray) -> np.ndarray:
            """Return the coefficients for `covariance`, moved towards the anchored candidates if one is competitive."""
            coefficients = self._compute_coefficients(is_eligible, covariance)
            variance = np.diag(covariance)
            if variance[is_anchored].min(initial=np.inf) < MAX_ERROR_RATIO * variance[is_eligible].min():
                anchored_coefficients = self._compute_coefficients(is_anchored, covariance)
                return coefficients + self.shrinkage / 3 * (anchored_coefficients - coefficients)
            return coefficients

        fold_mixtures = self._compute_fold_mixtures(stack_with_anchored)
        return self._build_baseline(fold_mixtures, np.mean(fold_mixtures, axis=0))

    def build_drift_fallback(self, errors: np.ndarray) -> DriftFallback | None:
        """Return the drift fallback for a model with held-out `errors`, (origins, horizon, targets).

        It is None unless every target is an input, since the window must hold the values to check forecasts against.
        """
        layout = self.data.layout
        if len(layout.target_input_columns) < len(layout.targets):
            return None
        check_count, check_leads = choose_drift_checks(layout.window, layout.horizon)
        max_lookback = layout.window + 1 - check_count - check_leads[-1]
        preview = max(channel.ahead for channel in layout.channels)

        def fits_in_window(candidate: RidgeCandidate) -> bool:
            """Return whether `candidate` is linear and can forecast the checked samples from the older ones."""
            lookback = candidate.lookback + (preview if candidate.term_set == "all" else 0)
            return candidate.is_linear and lookback <= max_lookback

        is_eligible = self._mask_candidates(fits_in_window)
        is_anchored = self._mask_candidates(lambda candidate: candidate.anchored)
        model = self._stack_with_variance(is_eligible)
        fallback = self._stack_with_variance(is_eligible & is_anchored)
        return DriftFallback.from_regressions(layout, model, fallback, _compute_mse(errors))

    def build_update_bands(self, errors: np.ndarray) -> tuple[UpdateBand, ...]:
        """Return the initial state for updating a model with held-out `errors`, (origins, horizon, targets).

        Each band of neighbouring leads takes the terms and penalty of its best small, direct, linear candidate.
        """

        def can_update(candidate: RidgeCandidate) -> bool:
            """Return whether `candidate` is direct, linear and small enough to refit online."""
            is_plain = candidate.is_direct and candidate.is_linear
            return is_plain and len(self.terms.find_term_indices(candidate)) <= MAX_UPDATE_TERMS

        horizon = self.data.layout.horizon
        origin_count = len(self.data.fitting)
        variance = _compute_mse(errors)
        is_eligible = self._mask_candidates(can_update)
        squared_errors = np.einsum("bltcc->ltc", self.covariances) + ROUNDING_VARIANCE
        log_errors = self._lead_interpolation.T @ np.log(squared_errors).sum(axis=1)  # (horizon, candidates + 1)
        band_ends = np.unique(np.geomspace(1, horizon, UPDATE_BAND_COUNT + 1).round().astype(int)[1:])
        update_bands = []
        for leads in np.split(np.arange(horizon), band_ends[:-1]):
            best = self.candidates[np.where(is_eligible, log_errors[leads].sum(axis=0), np.inf)[:-1].argmin()]
            indices = self.terms.find_term_indices(best)[:MAX_UPDATE_TERMS]
            gram = self.equations.gram[np.ix_(indices, indices)] * origin_count / self.equations.row_count
            penalty = origin_count * self.terms.compute_penalties(best, indices)
            entries = self.terms.entries[indices]
            update_bands.append(UpdateBand(leads, entries, gram, penalty, variance[leads], np.array(origin_count)))
        return tuple(update_bands)

    def _exclude_block(self, block: np.ndarray) -> NormalEquations:
        """Return the normal equations without the origins in `block`, nor those within a horizon of it."""
        horizon = self.data.layout.horizon
        is_excluded = (self.origins >= block[0] - horizon) & (self.origins <= block[-1] + horizon)
        if is_excluded.mean() >= MAX_EXCLUDED_FRACTION:
            is_excluded = np.isin(self.origins, block)
        excluded = self.terms.build_normal_equations(self.data.series, self.origins[is_excluded])
        return self.equations.subtract_rows(excluded)

    def _sum_error_products(self, equations: NormalEquations, origins: np.ndarray) -> np.ndarray:
        """Fit every candidate to `equations`, and sum the products of each two candidates' errors over `origins`.

        Returns:
            (tuned leads, targets, candidates + 1, candidates + 1). The last entry is the mean of the fitting rows.
        """
        term_values = self.terms.build_design_matrix(self.data.series, origins).T.copy()
        targets = self._gather_targets(origins)[:, self.tuned_leads]
        errors = np.empty((*targets.shape[1:], len(self.candidates) + 1, len(origins)))
        errors[:] = np.moveaxis(targets, 0, -1)[:, :, None]
        for index, (term_indices, weights) in enumerate(self.terms.solve_candidates(equations, self.candidates)):
            is_prefix = term_indices[0] == 0 and term_indices[-1] == len(term_indices) - 1  # a slice needs no copy
            values = term_values[: len(term_indices)] if is_prefix else term_values[term_indices]
            errors[:, :, index] -= np.tensordot(weights[:, self.tuned_leads], values, (0, 0))
        return errors @ errors.swapaxes(-1, -2)

    def _mask_candidates(self, predicate: Callable[[RidgeCandidate], bool], include_mean: bool = False) -> np.ndarray:
        """Return `predicate` of each candidate, followed by `include_mean` for the mean of the fitting rows."""
        return np.array([*map(predicate, self.candidates), include_mean])

    def _compute_coefficients(self, is_eligible: np.ndarray, covariance: np.ndarray) -> np.ndarray:
        """Return coefficients that sum to 1 over the candidates where `is_eligible`, from their error `covariance`.

        Stacking relies on errors that cancel, which in a short record they do by chance. There the coefficients shrink
        towards an average of the best few candidates.
        """
        covariance = covariance[np.ix_(is_eligible, is_eligible)]
        variance = np.diag(covariance) + EPSILON
        scores = (variance.min() / variance) ** SCORE_EXPONENT
        scores[scores < MIN_SCORE] = 0
        stacked = _solve_stacking(covariance)
        coefficients = np.zeros(len(is_eligible))
        coefficients[is_eligible] = (1 - self.shrinkage) * stacked + self.shrinkage * scores / scores.sum()
        return coefficients

    def _compute_mixture(self, rule: CoefficientRule, covariances: np.ndarray) -> np.ndarray:
        """Apply `rule` to the `covariances` of each tuned lead and target; return (candidates, horizon, targets).

        The coefficients are interpolated between the tuned leads.
        """
        coefficients = np.array([[rule(covariance) for covariance in lead] for lead in covariances])[..., :-1]
        return np.einsum("ltc,lh->cht", coefficients, self._lead_interpolation)

    def _compute_fold_mixtures(self, rule: CoefficientRule) -> list[np.ndarray]:
        """Return, for each block, the mixture that `rule` chooses from the errors on the other blocks."""
        folds = (np.delete(self.covariances, block, axis=0).sum(axis=0) for block in range(BLOCK_COUNT))
        return [self._compute_mixture(rule, covariances) for covariances in folds]

    def _solve_mixture(self, equations: NormalEquations, mixture: np.ndarray) -> np.ndarray:
        """Return the weights, (terms, horizon, targets), of a `mixture` of the candidates fitted to `equations`."""
        indices = np.flatnonzero(mixture.any(axis=(1, 2)))
        solutions = self.terms.solve_candidates(equations, [self.candidates[index] for index in indices])
        mixed_weights = np.zeros((len(self.terms), *mixture.shape[1:]))
        for index, (term_indices, weights) in zip(indices, solutions, strict=True):
            mixed_weights[term_indices] += mixture[index] * weights
        return mixed_weights

    def _stack_with_variance(self, is_eligible: np.ndarray) -> tuple[Regression, np.ndarray]:
        """Return the stack of the candidates where `is_eligible`, and its held-out MSE, (horizon, targets)."""
        covariances = self.covariances.sum(axis=0)
        mixture = self._compute_mixture(partial(self._compute_coefficients, is_eligible), covariances)
        coefficients = mixture[:, self.tuned_leads]
        squared_errors = np.einsum("clt,ltcd,dlt->lt", coefficients, covariances[..., :-1, :-1], coefficients)
        variance = self._lead_interpolation.T @ (squared_errors / self.validation_count) + ROUNDING_VARIANCE
        return self.terms.build_regression(self._solve_mixture(self.equations, mixture)), variance

    def _build_baseline(self, fold_mixtures: list[np.ndarray], mixture: np.ndarray) -> Baseline:
        """Return `mixture` fitted to all origins, with the errors of each of `fold_mixtures` on its held-out block."""
        errors = []
        for block, equations, fold_mixture in zip(self.blocks, self.fold_equations, fold_mixtures, strict=True):
            fold_weights = self._solve_mixture(equations, fold_mixture)
            for origins in iterate_chunks(block, ORIGIN_CHUNK_SIZE):
                forecasts = np.tensordot(self.terms.build_design_matrix(self.data.series, origins), fold_weights, 1)
                errors.append(self._gather_targets(origins) - forecasts)
        weights = self._solve_mixture(self.equations, mixture)
        regression = self.terms.build_regression(weights)
        return Baseline(regression, self.origins, np.concatenate(errors, dtype=np.float32), weights)

    def _gather_targets(self, origins: np.ndarray) -> np.ndarray:
        """Return the scaled targets that followed `origins`, as (origins, horizon, targets)."""
        return gather_futures(self.data.series, origins, self.data.layout.horizon, self.data.layout.targets)


def _count_sample_terms(origin_count: int, budget: float) -> int:
    """Return how many samples of the window to use as terms, for `origin_count` origins and a relative `budget`."""
    affordable = SAMPLE_TERM_COUNT * min(budget, MAX_TERM_BUDGET) ** (1 / 3)  # the cost is cubic in the terms
    identifiable = max(origin_count // 2, MIN_SAMPLE_TERM_COUNT)
    return int(min(affordable, identifiable))


def _count_origins(term_count: int, output_count: int, budget: float) -> int:
    """Return the most origins to fit, with `term_count` terms, `output_count` errors each and a relative `budget`."""
    affordable = int(GRAM_OPERATIONS * budget / term_count**2)
    storable = MAX_STORED_ERRORS // output_count
    return max(min(affordable, storable, MAX_ORIGINS), MIN_ORIGINS)


def _compute_mse(errors: np.ndarray) -> np.ndarray:
    """Return the mean square of `errors` over their first axis, kept above zero by the rounding variance."""
    return (errors**2).mean(axis=0, dtype=float) + ROUNDING_VARIANCE


def _solve_stacking(covariance: np.ndarray) -> np.ndarray:
    """Return coefficients s ≥ 0 that sum to 1 and minimise sᵀ(C + 0.01·diag C)s, for the error `covariance` C.

    The diagonal term spreads the coefficients over near ties.
    """
    variance = np.diag(covariance) + EPSILON
    indices = np.flatnonzero(variance < MAX_ERROR_RATIO * variance.min())
    matrix = (covariance[np.ix_(indices, indices)] + STACKING_PENALTY * np.diag(variance[indices])) / variance.min()
    # The least-squares solution of [Lᵀ; 1ᵀ] s = [0; 1], with matrix = L Lᵀ, is a multiple of the constrained minimum.
    system = np.r_[np.linalg.cholesky(matrix).T, np.ones((1, len(indices)))]
    coefficients = np.zeros(len(variance))
    coefficients[indices], _ = nnls(system, np.eye(len(system))[-1], maxiter=100 * len(indices))
    return coefficients / coefficients.sum()
