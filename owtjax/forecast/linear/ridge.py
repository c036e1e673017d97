"""A family of ridge regressions that share one set of normal equations.

A term is one column of the design matrix: a sample of the window, a product of two samples, or a radial basis function.
Samples are ordered from newest to oldest, so the leading block of one Cholesky factor serves every shorter lookback.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg

from owtjax.forecast.dataset import ForecastDataset
from owtjax.forecast.layout import ForecastLayout
from owtjax.forecast.linear.candidates import RidgeCandidate, build_candidate_grid
from owtjax.forecast.linear.radial_basis import RadialBasis
from owtjax.forecast.linear.regression import Regression, compute_products
from owtjax.forecast.series import gather_futures, iterate_chunks, subsample_stratified

MAX_PRODUCTS = 320
MAX_PRODUCT_CHANNELS = 8
MAX_PRODUCT_AGE = 24  # samples
MAX_RADIAL_FUNCTIONS = 600
MAX_NONLINEAR_INPUTS = 400  # samples that the products, or the radial basis functions, are made from
MIN_ORIGINS_PER_NONLINEAR_TERM = 10
SELECTION_ORIGIN_COUNT = 4000  # origins from which the products and radial basis functions are chosen
MIN_DECAY_TIME = 3  # samples
MAX_DECAY_TIME = 30  # samples
STATE_DECAY_TIMES = 6  # the state's oldest sample is this many decay times old
ORIGIN_CHUNK_SIZE = 2048
MAX_ITERATED_WEIGHT = 1e9  # an unstable autoregression would overflow; its errors rule it out all the same


class NormalEquations(NamedTuple):
    """Sums over origins, from which any candidate's weights can be solved."""

    gram: np.ndarray  # (terms, terms)
    cross: np.ndarray  # (terms, outputs): with the targets at every lead, and then with each channel's next sample
    row_count: int  # the number of origins

    def subtract_rows(self, other: "NormalEquations") -> "NormalEquations":
        """Return the sums without the origins of `other`, which must be among these."""
        return NormalEquations(self.gram - other.gram, self.cross - other.cross, self.row_count - other.row_count)


@dataclass(frozen=True)
class RegressionTerms:
    """The terms that the candidates draw on: samples of the window, then products, then radial basis functions."""

    layout: ForecastLayout
    lag: np.ndarray  # (samples,): rows before the origin
    column: np.ndarray  # (samples,): the input channel
    age: np.ndarray  # (samples,), ascending: the lag, but counted from the origin in a channel that is known ahead
    pairs: np.ndarray  # (products, 2): indices of samples
    product_means: np.ndarray  # (products,)
    radial_basis: RadialBasis

    @classmethod
    def select_terms(cls, data: ForecastDataset, max_sample_count: int) -> Self:
        """Return terms chosen on the fitting origins of `data`, with about `max_sample_count` samples of the window."""
        lag, column, age = _select_samples(data.layout, max_sample_count)
        origins = subsample_stratified(data.fitting, SELECTION_ORIGIN_COUNT)
        samples = _gather_samples(data.series, origins, lag, column)
        pairs = _select_product_pairs(data, origins, lag, column, age)
        product_means = np.asarray(compute_products(samples, pairs)).mean(axis=0)
        radial_basis = _fit_radial_basis(data, origins, samples, column, age)
        return cls(data.layout, lag, column, age, pairs, product_means, radial_basis)

    def __len__(self) -> int:
        return len(self.lag) + len(self.pairs) + len(self.radial_basis.centres)

    @cached_property
    def entries(self) -> np.ndarray:
        """The samples' indices in a flattened window."""
        return (self.layout.window - 1 - self.lag) * self.layout.inputs + self.column

    @cached_property
    def _term_ages(self) -> np.ndarray:
        """The age of every term, which is 0 for a product or a radial basis function."""
        return np.pad(self.age, (0, len(self) - len(self.age)))

    def list_candidates(self) -> list[RidgeCandidate]:
        """Return the grid of regressions that these terms allow, in the order that `solve_candidates` is fastest in."""
        return build_candidate_grid(self.layout, max_lookback=int(self.age.max()) + 1)

    def find_term_indices(self, candidate: RidgeCandidate) -> np.ndarray:
        """Return the indices of the terms that `candidate` uses, in order of age."""
        sample_indices, product_indices, radial_indices = self._split_by_kind(np.arange(len(self)))
        indices = {
            "all": sample_indices,
            "own": sample_indices[np.isin(self.column, self.layout.target_input_columns)],
            "products": np.r_[product_indices, sample_indices],
            "bumps": np.r_[radial_indices, sample_indices],
        }[candidate.term_set]
        return indices[self._term_ages[indices] < candidate.lookback]

    def compute_penalties(self, candidate: RidgeCandidate, term_indices: np.ndarray) -> np.ndarray:
        """Return the ridge penalty of `candidate` on each of the terms `term_indices`, per row of data."""
        return candidate.penalty * (1.0 + self._term_ages[term_indices]) ** candidate.age_exponent

    def build_design_matrix(self, series: np.ndarray, origins: np.ndarray) -> np.ndarray:
        """Return every term's value at `origins` of the scaled `series`, as (origins, terms)."""
        samples = _gather_samples(series, origins, self.lag, self.column)
        return np.c_[samples, compute_products(samples, self.pairs) - self.product_means, self.radial_basis(samples)]

    def build_normal_equations(self, series: np.ndarray, origins: np.ndarray) -> NormalEquations:
        """Return the normal equations summed over `origins` of the scaled `series`."""
        layout = self.layout
        gram = np.zeros((len(self), len(self)))
        cross = np.zeros((len(self), layout.horizon * len(layout.targets) + series.shape[1]))
        for chunk in iterate_chunks(origins, ORIGIN_CHUNK_SIZE):
            design = self.build_design_matrix(series, chunk)
            futures = gather_futures(series, chunk, layout.horizon, layout.targets).reshape(len(chunk), -1)
            gram += design.T @ design
            cross += design.T @ np.c_[futures, series[chunk + 1]]
        return NormalEquations(gram, cross, len(origins))

    def build_regression(self, weights: np.ndarray) -> Regression:
        """Return the forecast with `weights`, (terms, horizon, targets), without the terms whose weights are zero."""
        sample_weights, product_weights, radial_weights = self._split_by_kind(weights)
        is_sample_used = sample_weights.any(axis=(1, 2))
        is_product_used = product_weights.any(axis=(1, 2))
        result = Regression(
            entries=self.entries[is_sample_used],
            weights=sample_weights[is_sample_used],
            pairs=self.entries[self.pairs[is_product_used]],
            product_weights=product_weights[is_product_used],
            centre=self.product_means[is_product_used],
        )
        if not radial_weights.any():
            return result
        basis = replace(self.radial_basis, entries=self.entries[self.radial_basis.entries])
        return replace(result, bumps=basis, bump_weights=radial_weights)

    def solve_candidates(
        self, equations: NormalEquations, candidates: Sequence[RidgeCandidate]
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield, for each of `candidates`, the indices of its terms and their weights, (terms, horizon, targets).

        Adjacent candidates that differ only in lookback or form share one Cholesky factor of the `equations`.
        """
        for _, same_prior in groupby(candidates, key=lambda c: (c.term_set, c.penalty, c.age_exponent)):
            group = list(same_prior)
            longest = max(group, key=lambda candidate: candidate.lookback)
            indices = self.find_term_indices(longest)
            matrix = equations.gram[np.ix_(indices, indices)]
            matrix[np.diag_indices(len(indices))] += equations.row_count * self.compute_penalties(longest, indices)
            factor = linalg.cholesky(matrix.T, overwrite_a=True, check_finite=False)
            forward = linalg.solve_triangular(factor, equations.cross[indices], trans="T", check_finite=False)
            for lookback, forms in groupby(group, key=lambda candidate: candidate.lookback):
                count = np.searchsorted(self._term_ages[indices], lookback)
                solution = _RidgeSolution(self, equations, indices[:count], factor[:count, :count], forward[:count])
                for candidate in forms:
                    yield indices[:count], solution.compute_weights(candidate)

    def _split_by_kind(self, values: np.ndarray) -> list[np.ndarray]:
        """Split `values`, with a row for each term, into those of the samples, products and radial basis functions."""
        return np.split(values, [len(self.lag), len(self.lag) + len(self.pairs)])


class _RidgeSolution:
    """The ridge solution for one set of terms and one penalty, from which each form of candidate is derived."""

    def __init__(
        self,
        terms: RegressionTerms,
        equations: NormalEquations,
        term_indices: np.ndarray,
        factor: np.ndarray,
        forward: np.ndarray,
    ) -> None:
        """Back-substitute `forward` = R⁻ᵀ·cross, where `factor` is R, the Cholesky factor for `term_indices`."""
        self.terms = terms
        self.layout = terms.layout
        self.equations = equations
        self.term_indices = term_indices
        self.factor = factor
        weights = linalg.solve_triangular(factor, forward, check_finite=False)
        output_count = self.layout.horizon * len(self.layout.targets)
        self.direct_weights, self.one_step_weights = np.split(weights, [output_count], axis=1)

    def compute_weights(self, candidate: RidgeCandidate) -> np.ndarray:
        """Return the weights, (terms, horizon, targets), in the direct, iterated or state-space form of `candidate`."""
        if candidate.iterated:
            weights = self.one_step_weights
            if candidate.anchored:
                weights = self._anchor_weights(weights, output_columns=np.arange(weights.shape[1]))
            return self._iterate_weights(weights)
        weights = self.direct_weights
        if candidate.states:
            leading_axes = self._output_axes[:, -candidate.states :]
            weights = weights @ leading_axes @ leading_axes.T
        elif candidate.anchored:
            weights = self._anchor_weights(weights, output_columns=np.tile(self.layout.targets, self.layout.horizon))
        return weights.reshape(-1, self.layout.horizon, len(self.layout.targets))

    @cached_property
    def _output_axes(self) -> np.ndarray:
        """The principal axes of the direct forecasts, as columns in ascending order of the variance explained."""
        cross = self.equations.cross[self.term_indices, : self.direct_weights.shape[1]]
        return np.linalg.eigh(self.direct_weights.T @ cross).eigenvectors

    def _anchor_weights(self, weights: np.ndarray, output_columns: np.ndarray) -> np.ndarray:
        """Return the least-squares `weights`, (terms, outputs), under a constraint that preserves the targets' levels.

        Output j forecasts channel `output_columns[j]`. Its weights sum to 1 over that channel's samples if it is a
        target, and to 0 over those of every other target.
        """
        targets = np.array(self.layout.targets)
        constraints = (self.terms.column[self.term_indices, None] == targets).astype(float)
        directions = linalg.cho_solve((self.factor, False), constraints, check_finite=False)
        violations = (targets[:, None] == output_columns) - constraints.T @ weights
        return weights + directions @ np.linalg.solve(constraints.T @ directions, violations)

    def _iterate_weights(self, one_step_weights: np.ndarray) -> np.ndarray:
        """Return (terms, horizon, targets) weights by iterating `one_step_weights`, which are (terms, channels)."""
        layout = self.layout
        lag = self.terms.lag[self.term_indices]
        column = self.terms.column[self.term_indices]
        term_count = len(lag)
        # A sample outside the lookback maps to one extra term, whose weight stays zero.
        term_of_sample = np.full((layout.window + 1, layout.inputs), term_count)
        term_of_sample[lag, column] = np.arange(term_count)
        older_terms = term_of_sample[lag + 1, column]
        newest_terms = np.flatnonzero(lag == 0)
        transition = one_step_weights[:, column[newest_terms]]
        weights = np.zeros((layout.horizon, term_count + 1, len(layout.targets)))
        weights[0, :-1] = one_step_weights[:, list(layout.targets)]
        for lead in range(1, layout.horizon):
            advanced = transition @ weights[lead - 1, newest_terms] + weights[lead - 1, older_terms]
            weights[lead, :-1] = advanced.clip(-MAX_ITERATED_WEIGHT, MAX_ITERATED_WEIGHT)
        return weights[:, :-1].swapaxes(0, 1)


def _select_samples(layout: ForecastLayout, max_count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the lag, column and age of about `max_count` samples of a window, youngest first.

    The targets' own samples take up to half, and the other inputs share the rest.
    """
    lag, column = np.divmod(np.arange(layout.window * layout.inputs), layout.inputs)
    previews = np.array([channel.ahead for channel in layout.channels])
    age = np.maximum(lag - previews[column], 0)
    target_count = len(layout.target_input_columns)
    target_lookback = min(max(max_count // 2 // max(target_count, 1), 1), layout.window)
    other_lookback = max((max_count - target_lookback * target_count) // max(layout.inputs - target_count, 1), 2)
    lookback = np.where(
        np.isin(column, layout.target_input_columns), max(target_lookback, other_lookback), other_lookback
    )
    selected = np.flatnonzero(age < lookback)
    selected = selected[np.argsort(age[selected], kind="stable")]
    return lag[selected], column[selected], age[selected]


def _gather_samples(series: np.ndarray, origins: np.ndarray, lag: np.ndarray, column: np.ndarray) -> np.ndarray:
    """Return series[origin − lag, column] for each of `origins` and each `lag` and `column`, as (origins, samples)."""
    channel_count = series.shape[1]
    return series.ravel().take(origins[:, None] * channel_count + (column - lag * channel_count))


def _select_product_pairs(
    data: ForecastDataset, origins: np.ndarray, lag: np.ndarray, column: np.ndarray, age: np.ndarray
) -> np.ndarray:
    """Return (products, 2) indices into the samples that `lag`, `column` and `age` describe.

    They are the newest pairs among the inputs that correlate best with the targets at `origins`. With many inputs,
    pairs of simultaneous samples come first.
    """
    input_values = data.series[origins, : data.layout.inputs]
    next_targets = gather_futures(data.series, origins, 1, data.layout.targets)[:, 0]
    correlations = np.abs(input_values.T @ next_targets).max(axis=1)
    channels = np.argsort(-correlations, kind="stable")[:MAX_PRODUCT_CHANNELS]
    factors = np.flatnonzero(np.isin(column, channels) & (age < MAX_PRODUCT_AGE))[:MAX_NONLINEAR_INPUTS]
    pairs = factors[np.stack(np.triu_indices(len(factors)), axis=1)]
    cost = age[pairs].max(axis=1) + (len(channels) - 1) * np.ptp(lag[pairs], axis=1)
    pair_count = min(MAX_PRODUCTS, len(data.fitting) // MIN_ORIGINS_PER_NONLINEAR_TERM)
    return pairs[np.argsort(cost, kind="stable")[:pair_count]]


def _fit_radial_basis(
    data: ForecastDataset, origins: np.ndarray, samples: np.ndarray, column: np.ndarray, age: np.ndarray
) -> RadialBasis:
    """Return radial basis functions of the targets' past, from `samples` at `origins`, each with a `column` and `age`.

    A sample's weight decays with its age, over about a quarter of the targets' period.
    """
    primary_columns = list(data.layout.primary_columns)
    steps = data.series[origins + 1][:, primary_columns] - data.series[origins][:, primary_columns]
    # A unit-variance sine of period T has steps of standard deviation 2π / T, so T / 4 is about 1.5 over it.
    decay_time = np.clip(1.5 / (np.std(steps) + 1e-9), MIN_DECAY_TIME, MAX_DECAY_TIME)
    is_recent = np.isin(column, primary_columns) & (age < STATE_DECAY_TIMES * decay_time)
    entries = np.flatnonzero(is_recent)[:MAX_NONLINEAR_INPUTS]
    function_count = min(MAX_RADIAL_FUNCTIONS, len(data.fitting) // MIN_ORIGINS_PER_NONLINEAR_TERM)
    return RadialBasis.fit_centres(samples, entries, np.exp(-age[entries] / decay_time), function_count)
