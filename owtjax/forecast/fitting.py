"""Fit models to a dataset. The regressions and the decomposed windows are computed once for all the models."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property

import jax.numpy as jnp
import numpy as np
from scipy.ndimage import gaussian_filter1d

from owtjax.forecast.baselines import fit_training_mean
from owtjax.forecast.dataset import ForecastDataset
from owtjax.forecast.forecaster import Forecaster
from owtjax.forecast.intervals import COVERAGE_LEVEL, Uncertainty
from owtjax.forecast.linear.stacking import BLOCK_COUNT, Baseline, RidgeSearch
from owtjax.forecast.network_correction import NetworkArgument, NetworkCorrection, NetworkSpec
from owtjax.forecast.predictor import BATCH_SIZE, Predictor
from owtjax.forecast.recipes import NetworkRecipe
from owtjax.forecast.registry import PERSISTENCE, TRAINING_MEAN, FitBaseline, ModelSpec
from owtjax.forecast.series import gather_windows, iterate_chunks, subsample_evenly, subsample_stratified
from owtjax.forecast.settings import TrainingSettings
from owtjax.forecast.training import ROUND_COUNT, CheckpointStore, Examples, train_network
from owtjax.forecast.window_decomposition import WindowDecomposition
from owtjax.signal import WINDOW_TRIALS

NAIVE_MODEL_NAMES = (PERSISTENCE.name, TRAINING_MEAN.name)
PAPER_TRIALS = 100  # CEEMDAN's noise trials for each window under the "paper" preset
VALIDATION_FRACTION = 0.15
MAX_VALIDATION_BLOCKS = 8
HORIZONS_PER_VALIDATION_BLOCK = 40  # of fitting origins
MAX_VALIDATION_ORIGINS = 2048
MAX_DECOMPOSED_SAMPLES = 1_000_000  # in all the training windows together, at the default budget
MIN_DECOMPOSED_WINDOWS = 256

# Opens a stage of work from its label and its number of units, and gives a function to call after each unit.
type OpenProgressStage = Callable[[str, int], AbstractContextManager[Callable[[], object]]]


@dataclass(frozen=True)
class FitResult:
    """A fitted forecaster, with the course of its network's training if it has one.

    Attributes:
        forecaster: The model.
        history: A row (step, training loss, validation loss) for each round of training.
        share: The fraction of the network's correction that is used, averaged over the leads. None for a pure network.
    """

    forecaster: Forecaster
    history: np.ndarray | None = None
    share: float | None = None


class ModelFitter:
    """Fits models to one `dataset` under the same `settings`, and reports progress through `open_stage`."""

    def __init__(self, dataset: ForecastDataset, settings: TrainingSettings, open_stage: OpenProgressStage) -> None:
        self.dataset = dataset
        self.settings = settings
        self.open_stage = open_stage
        self._baselines: dict[FitBaseline, Baseline] = {}

    def fit_regression_model(self, model: ModelSpec) -> FitResult:
        """Fit `model` as its regression alone, with no network."""
        baseline = self._get_baseline(model.fit_baseline)
        return FitResult(self._build_forecaster(model, Predictor(baseline.regression), baseline.errors))

    def fit_network_model(
        self, model: ModelSpec, recipe: NetworkRecipe, is_decomposed: bool, checkpoint: CheckpointStore | None = None
    ) -> FitResult:
        """Fit the regression of `model`, and train the network of `recipe` on a regression's held-out errors.

        The network's correction is weighted at each lead by how much it helps on the validation origins.
        `is_decomposed` gives the network each window's components too, and `checkpoint` makes its training resumable.
        """
        is_pure = model.is_pure(self.settings)
        baseline = self._get_baseline(model.fit_baseline)
        fit_network_baseline = fit_training_mean if is_pure else model.fit_network_baseline or model.fit_baseline
        network_baseline = self._get_baseline(fit_network_baseline)
        error_rms = np.sqrt((network_baseline.errors**2).mean(axis=0)) + 1e-12
        training, validation = self._build_examples(network_baseline.errors / error_rms, is_decomposed)
        correction, history = self._train_correction(model.name, recipe, training, validation, checkpoint)

        baseline_errors = baseline.errors[np.searchsorted(baseline.origins, validation.origins)]
        network_errors = (validation.targets - validation.compute_outputs(correction)) * error_rms
        improvement = baseline_errors - network_errors
        if is_pure:
            share = np.ones_like(error_rms)
        else:
            share = estimate_correction_share(improvement / error_rms, baseline_errors / error_rms, validation.origins)

        correction = replace(correction, gain=jnp.asarray(share * error_rms))
        decomposition = self._decomposed_windows.decomposition if is_decomposed else None
        predictor = Predictor(network_baseline.regression, correction, decomposition)
        if model.fit_network_baseline is not None:
            weights = (1 - share) * baseline.weights + share * network_baseline.weights
            regression = self._search.terms.build_regression(weights)
            predictor = replace(predictor, regression=regression) if share.any() else Predictor(regression)

        # The validation origins are too few to shape the intervals, but they show how much the errors have shrunk.
        final_errors = baseline_errors - share * improvement
        error_ratio = _compute_error_quantile(final_errors) / (_compute_error_quantile(baseline_errors) + 1e-30)
        forecaster = self._build_forecaster(model, predictor, baseline.errors * error_ratio)
        return FitResult(forecaster, history, None if is_pure else float(share.mean()))

    @cached_property
    def _search(self) -> RidgeSearch:
        """The cross-validated ridge regressions that every baseline is fitted from."""
        with self.open_stage("linear models", BLOCK_COUNT) as report_progress:
            return RidgeSearch(self.dataset, self.settings.relative_budget, report_progress)

    def _get_baseline(self, fit_baseline: FitBaseline) -> Baseline:
        """Return the regression that `fit_baseline` gives on this dataset, which is fitted on first use."""
        if fit_baseline not in self._baselines:
            self._baselines[fit_baseline] = fit_baseline(self._search)
        return self._baselines[fit_baseline]

    def _build_forecaster(self, model: ModelSpec, predictor: Predictor, errors: np.ndarray) -> Forecaster:
        """Return `predictor` with the intervals, drift fallback and online updating that `model` has.

        `errors` (origins, horizon, targets) are its held-out scaled errors at the origins of the ridge search.
        """
        search = self._search
        layout = self.dataset.layout
        has_fitted_regression = not model.is_naive and not model.is_pure(self.settings)
        # A short record shows few of the states to come, so there every fitted regression needs the fallback.
        if model.is_always_guarded or (search.is_short_record and has_fitted_regression):
            predictor = replace(predictor, guard=search.build_drift_fallback(errors))
        uncertainty = Uncertainty.from_errors(layout, self.dataset.series, search.origins, errors)
        updating = search.build_update_bands(errors) if self.settings.update and not model.is_naive else ()
        return Forecaster(model.name, layout, predictor, uncertainty, updating=updating)

    def _train_correction(
        self,
        model_name: str,
        recipe: NetworkRecipe,
        training: Examples,
        validation: Examples,
        checkpoint: CheckpointStore | None,
    ) -> tuple[NetworkCorrection, np.ndarray]:
        """Train the network of `recipe`. Return it at its lowest validation loss, and the history of its losses."""
        layout = self.dataset.layout
        channel_count = layout.inputs + (0 if training.components is None else training.components.shape[-1])
        shapes: dict[str, NetworkArgument] = {
            "window": layout.window,
            "channels": channel_count,
            "horizon": layout.horizon,
            "series": tuple(range(layout.inputs, channel_count)) or layout.primary_columns,
            "targets": len(layout.targets),
        }
        spec = NetworkSpec.bind_arguments(recipe.network_class, shapes, recipe.sizes)
        with self.open_stage(f"training {model_name}", ROUND_COUNT) as report_progress:
            for result in train_network(spec, training, validation, recipe.schedule, self.settings.seed, checkpoint):
                final_result = result
                report_progress()
        return final_result

    def _build_examples(self, targets: np.ndarray, is_decomposed: bool) -> tuple[Examples, Examples]:
        """Return the training and validation examples for `targets`, which has a row for each origin of the search."""
        layout = self.dataset.layout
        series = self.dataset.series[:, : layout.inputs]

        def select_examples(indices: np.ndarray, components: np.ndarray | None = None) -> Examples:
            """Return the examples at `indices` into the search's origins, with their windows' `components`."""
            return Examples(series, layout.window, self._search.origins[indices], components, targets[indices])

        if is_decomposed:
            decomposed = self._decomposed_windows
            return select_examples(*decomposed.training), select_examples(*decomposed.validation)
        training_indices, validation_indices = self._split_origins()
        return select_examples(training_indices), select_examples(
            subsample_stratified(validation_indices, MAX_VALIDATION_ORIGINS)
        )

    def _split_origins(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices into the search's origins for training and for validation.

        The validation origins form a few blocks, and no training origin is within a horizon of one.
        """
        origins = self._search.origins
        horizon = self.dataset.layout.horizon
        block_count = len(self.dataset.fitting) // (HORIZONS_PER_VALIDATION_BLOCK * horizon)
        block_count = int(np.clip(block_count, 1, MAX_VALIDATION_BLOCKS))
        is_validation = np.arange(len(origins)) * block_count / len(origins) % 1 >= 1 - VALIDATION_FRACTION
        first_nearby = np.searchsorted(origins[is_validation], origins - horizon + 1)
        after_nearby = np.searchsorted(origins[is_validation], origins + horizon)
        return np.flatnonzero(first_nearby == after_nearby), np.flatnonzero(is_validation)

    @cached_property
    def _decomposed_windows(self) -> "_DecomposedWindows":
        """The components of as many training and validation windows as the budget allows."""
        layout = self.dataset.layout
        settings = self.settings
        trials = settings.trials or (PAPER_TRIALS if settings.preset == "paper" else WINDOW_TRIALS)
        decomposition = WindowDecomposition(settings.decompose, layout.primary_columns, trials, settings.seed)
        max_samples = int(MAX_DECOMPOSED_SAMPLES * settings.relative_budget)
        max_windows = max(max_samples // (layout.window * len(layout.primary_columns)), MIN_DECOMPOSED_WINDOWS)
        training_indices, validation_indices = self._split_origins()
        training_indices = subsample_evenly(training_indices, max_windows)
        validation_indices = subsample_evenly(validation_indices, max_windows // 4)
        batch_count = math.ceil(len(training_indices) / BATCH_SIZE) + math.ceil(len(validation_indices) / BATCH_SIZE)
        with self.open_stage("decomposing windows", batch_count) as report_progress:
            training_modes = self._compute_modes(decomposition, training_indices, report_progress)
            validation_modes = self._compute_modes(decomposition, validation_indices, report_progress)
        decomposition = decomposition.fit_pearson_filter(training_modes)
        return _DecomposedWindows(
            decomposition,
            training=(training_indices, np.asarray(decomposition.convert_to_channels(training_modes))),
            validation=(validation_indices, np.asarray(decomposition.convert_to_channels(validation_modes))),
        )

    def _compute_modes(
        self, decomposition: WindowDecomposition, indices: np.ndarray, report_progress: Callable[[], object]
    ) -> np.ndarray:
        """Return the modes (windows, columns, modes, window) of the windows at `indices` into the search's origins."""
        modes = []
        for origins in iterate_chunks(self._search.origins[indices], BATCH_SIZE):
            windows = gather_windows(self.dataset.series, origins, self.dataset.layout.window)
            modes.append(decomposition.compute_modes(windows))
            report_progress()
        return np.concatenate(modes)


@dataclass(frozen=True)
class _DecomposedWindows:
    """A fitted decomposition, with the origin indices and the components of the windows that it was applied to."""

    decomposition: WindowDecomposition
    training: tuple[np.ndarray, np.ndarray]
    validation: tuple[np.ndarray, np.ndarray]


def estimate_correction_share(corrections: np.ndarray, errors: np.ndarray, origins: np.ndarray) -> np.ndarray:
    """Return the least-squares multiple of `corrections` that explains `errors`, shrunk towards 0 by its variance.

    The variance comes from the scatter between blocks of the validation `origins`, with neighbouring leads pooled.
    Blocks shorter than a lead have correlated errors, and count as one.

    Args:
        corrections: What a network adds to the forecast, with shape (origins, horizon, targets).
        errors: The truth minus the uncorrected forecast, with the same shape.
        origins: The row index of each origin, in increasing order.

    Returns:
        A share from 0 to 1, with shape (horizon, targets).
    """
    block_count = min(MAX_VALIDATION_BLOCKS, len(corrections))
    cross_products = _sum_blocks_and_pool_leads(corrections * errors, block_count)
    squares = _sum_blocks_and_pool_leads(corrections**2, block_count) + 1e-30
    share = cross_products.sum(axis=0) / squares.sum(axis=0)
    variance = ((cross_products - share * squares) ** 2).sum(axis=0) / squares.sum(axis=0) ** 2
    block_length = len(origins) * np.median(np.diff(origins)) / block_count
    leads = np.arange(1, len(share) + 1)
    variance *= np.maximum(leads / block_length, 1)[:, None]
    return np.clip(share - variance / np.maximum(share, 1e-9), 0, 1)


def _sum_blocks_and_pool_leads(values: np.ndarray, block_count: int) -> np.ndarray:
    """Sum `values` (origins, horizon, targets) over `block_count` blocks of origins, then smooth along the leads."""
    block_sums = np.array([block.sum(axis=0, dtype=float) for block in np.array_split(values, block_count)])
    smoothing_leads = max(values.shape[1] / 20, 0.5)
    return gaussian_filter1d(block_sums, smoothing_leads, axis=1, mode="nearest")


def _compute_error_quantile(errors: np.ndarray) -> np.ndarray:
    """Return the magnitude (horizon, targets) that bounds a fraction LEVEL of `errors` along their first axis."""
    return np.quantile(np.abs(errors), COVERAGE_LEVEL, axis=0)
