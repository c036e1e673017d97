"""Fit a model and the models that it is compared with, and score them all on the same origins."""

import hashlib
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from tqdm import tqdm

from owtjax import __version__
from owtjax.errors import InputError
from owtjax.forecast.dataset import ForecastDataset
from owtjax.forecast.fitting import FitResult, ModelFitter
from owtjax.forecast.importance import compute_importance
from owtjax.forecast.layout import ForecastLayout
from owtjax.forecast.network_correction import NetworkSize
from owtjax.forecast.recipes import NetworkRecipe, apply_sizes
from owtjax.forecast.registry import LINEAR, PERSISTENCE, TRAINING_MEAN, ModelSpec
from owtjax.forecast.scores import ForecastExcerpt, score_forecasters
from owtjax.forecast.series import gather_windows, subsample_evenly
from owtjax.forecast.settings import TrainingSettings
from owtjax.io.store.csv_tables import write_csv
from owtjax.io.store.output import PathLike
from owtjax.io.store.training_checkpoint import TrainingCheckpoint
from owtjax.workflows.forecast import RecordForecaster
from owtjax.workflows.forecast_inputs import Sources, read_records
from owtjax.workflows.training_data import ChannelSelection, assemble_dataset

FROZEN_MODEL_NAME = "frozen"  # in the scores of a model that updates online: the same model without updating
MIN_DECOMPOSED_WINDOW = 32  # samples

# Limits on scoring at the default budget, so that it does not outlast the training.
MAX_SCORED_ORIGINS = 200_000
MAX_SCORED_DECOMPOSITIONS = 8000
MIN_SCORED_ORIGINS = 500


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TrainedForecaster(RecordForecaster):
    """A newly trained model, with its scores.

    Attributes:
        scores: A row for each model, target and lead, with the columns model, target, lead, mse, rmse, mae, r2,
            coverage and origins. It is empty if no samples were held out.
        fits: This model and then those that it was compared with, by name.
        data: The dataset that they were fitted to and scored on.
        excerpt: This model's first scored forecasts, for plots.
    """

    scores: pd.DataFrame
    fits: dict[str, FitResult]
    data: ForecastDataset
    excerpt: ForecastExcerpt | None = None

    def importance(self, window_count: int = 32) -> np.ndarray:
        """Return the mean absolute gradient of the forecast with respect to each input sample.

        Args:
            window_count: The number of windows, evenly spaced through the fitting rows, to average over.

        Returns:
            An array (targets, lags, inputs), in standard deviations of the target per standard deviation of the input.
            Lag 0 is the origin.
        """
        origins = subsample_evenly(self.data.fitting, window_count)
        return compute_importance(
            self, gather_windows(self.data.series[:, : self.layout.inputs], origins, self.layout.window)
        )

    def write_files(self, directory: Path) -> None:
        """Write the model's files and any `scores.csv` into an empty `directory`."""
        super().write_files(directory)
        if len(self.scores):
            write_csv(self.scores, directory / "scores.csv")


@dataclass(frozen=True)
class FitJob:
    """One model to fit, with the recipe of its network if it has one, and whether that reads components."""

    model: ModelSpec
    recipe: NetworkRecipe | None = None
    is_decomposed: bool = False


def fit_and_score_models(
    sources: Sources,
    selection: ChannelSelection,
    models: Sequence[ModelSpec],
    settings: TrainingSettings,
    *,
    sizes: Mapping[str, NetworkSize] | None = None,
    checkpoint_directory: PathLike | None = None,
    progress: bool = False,
) -> TrainedForecaster:
    """Fit `models`, the linear model and a naive one to records, and return the first of `models` with all the scores.

    Args:
        sources: One record or a list of them.
        selection: The targets and inputs.
        models: The model to return, followed by those to compare it with.
        settings: The training options.
        sizes: Constructor arguments of the networks.
        checkpoint_directory: Where unfinished network training is kept, so that the same call resumes it.
        progress: Whether to show progress bars.
    """
    jobs = _plan_jobs([*models, LINEAR], settings, sizes or {})
    records = read_records(sources)
    dataset = assemble_dataset(records, selection, settings)
    _check_jobs(jobs, dataset.layout, settings)
    naive_model = PERSISTENCE if dataset.layout.are_targets_inputs else TRAINING_MEAN
    jobs[naive_model.name] = FitJob(naive_model)

    fitter = ModelFitter(dataset, settings, partial(_open_progress_bar, progress))
    fits = {}
    checkpoints = []
    for name, job in jobs.items():
        if job.recipe is None:
            fits[name] = fitter.fit_regression_model(job.model)
            continue
        checkpoint = None
        if checkpoint_directory is not None:
            fingerprint = _compute_fingerprint(dataset, settings, job.recipe, job.is_decomposed)
            checkpoint = TrainingCheckpoint(Path(checkpoint_directory, f"{fingerprint}.npz"))
            checkpoints.append(checkpoint)
        fits[name] = fitter.fit_network_model(job.model, job.recipe, job.is_decomposed, checkpoint)
    forecaster = fits[models[0].name].forecaster
    if forecaster.updating:
        fits[FROZEN_MODEL_NAME] = FitResult(replace(forecaster, name=FROZEN_MODEL_NAME, updating=()))

    scored_origins = subsample_evenly(dataset.testing, _compute_max_scored_origins(fits, settings))
    scores, excerpt = _score_fits(fits, dataset, scored_origins, progress)
    for checkpoint in checkpoints:
        checkpoint.delete_file()
    metadata = {
        "records": [Path(record.attrs["source"]).name for record in records],
        "samples": sum(record.sizes["time"] for record in records),
        "fitting_origins": len(dataset.fitting),
        "test_origins": len(dataset.testing),
        "scored_origins": len(scored_origins),
        "settings": settings.to_dict(),
    }
    return TrainedForecaster(
        **vars(forecaster), training_metadata=metadata, scores=scores, fits=fits, data=dataset, excerpt=excerpt
    )


def _plan_jobs(
    models: Sequence[ModelSpec], settings: TrainingSettings, sizes: Mapping[str, NetworkSize]
) -> dict[str, FitJob]:
    """Return a job for each distinct name in `models`, whose first is the main model, with `sizes` in the recipes."""
    jobs = {}
    for model in models:
        is_decomposed = model.is_decomposed(settings, is_main_model=model.name == models[0].name)
        jobs[model.name] = FitJob(model, model.select_recipe(settings, is_decomposed), is_decomposed)
    recipes = apply_sizes({name: job.recipe for name, job in jobs.items() if job.recipe}, sizes)
    return {name: replace(job, recipe=recipes.get(name)) for name, job in jobs.items()}


def _check_jobs(jobs: Mapping[str, FitJob], layout: ForecastLayout, settings: TrainingSettings) -> None:
    """Raise InputError if `jobs` or online updating need an input that `layout` lacks, or a longer window."""
    if PERSISTENCE.name in jobs and not layout.are_targets_inputs:
        raise InputError(
            "persistence repeats the target's last value, so the target must be among the inputs.", parameter="inputs"
        )
    if settings.update and not layout.are_targets_inputs:
        raise InputError(
            "updating learns from each target's new samples, so every target must be among the inputs.",
            parameter="update",
        )
    if layout.window < MIN_DECOMPOSED_WINDOW and any(job.is_decomposed for job in jobs.values()):
        raise InputError(
            f"a window of {layout.window} samples is too short to decompose.",
            parameter="decompose",
            advice=f"Give --window {MIN_DECOMPOSED_WINDOW} or more.",
        )


def _compute_max_scored_origins(fits: Mapping[str, FitResult], settings: TrainingSettings) -> int:
    """Return how many origins the budget of `settings` can score, which is fewer if one of `fits` decomposes."""
    budget_factor = max(settings.relative_budget, 1)
    decompositions = [fit.forecaster.predictor.decomposition for fit in fits.values()]
    column_counts = [len(decomposition.columns) for decomposition in decompositions if decomposition]
    if not column_counts:
        return int(MAX_SCORED_ORIGINS * budget_factor)
    return max(int(MAX_SCORED_DECOMPOSITIONS * budget_factor) // max(column_counts), MIN_SCORED_ORIGINS)


def _score_fits(
    fits: Mapping[str, FitResult], dataset: ForecastDataset, origins: np.ndarray, progress: bool
) -> tuple[pd.DataFrame, ForecastExcerpt | None]:
    """Return the scores of `fits` at `origins` of `dataset`, with an excerpt of the first if there are any."""
    if not len(origins):
        return pd.DataFrame(), None
    with _open_progress_bar(progress, "scoring", len(origins)) as report_progress:
        return score_forecasters([fit.forecaster for fit in fits.values()], dataset, origins, report_progress)


def _compute_fingerprint(
    dataset: ForecastDataset, settings: TrainingSettings, recipe: NetworkRecipe, is_decomposed: bool
) -> str:
    """Return a digest of the arguments and the network's source code, which identifies a training run."""
    source_code = repr(recipe.network_class)
    with suppress(OSError, TypeError):  # a class defined interactively has no file
        source_code += Path(inspect.getfile(recipe.network_class)).read_text(encoding="utf-8")
    digest = hashlib.sha256(repr((__version__, dataset.layout, settings, recipe, is_decomposed, source_code)).encode())
    digest.update(np.ascontiguousarray(dataset.series).data)
    return digest.hexdigest()[:32]


@contextmanager
def _open_progress_bar(is_shown: bool, label: str, total: int) -> Iterator[Callable[..., object]]:
    """Yield a function that advances a progress bar of `total` units, which is drawn with `label` if `is_shown`."""
    with tqdm(total=total, desc=label, disable=not is_shown, mininterval=0.5) as bar:
        yield bar.update
        bar.total = bar.n  # a network that stops early has finished too
