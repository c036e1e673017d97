"""Train the papers' networks under both protocols with several seeds, beside the linear model, and score them.

A network forecasts alone, instead of correcting a regression, as in the papers.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd
from tqdm import tqdm

import owtjax
from experiments.papers.protocols import (
    CAUSAL,
    PROTOCOLS,
    WHOLE_RECORD,
    ForecastTask,
    build_examples,
    standardize_record,
)
from experiments.papers.store import NamedArrays
from owtjax.forecast.network_correction import NetworkCorrection, NetworkSize, NetworkSpec
from owtjax.forecast.predictor import call_in_batches
from owtjax.forecast.recipes import NetworkRecipe
from owtjax.forecast.registry import get_model_spec
from owtjax.forecast.settings import TrainingSettings
from owtjax.forecast.training import ROUND_COUNT, TrainingSchedule, train_network

CLEANED = "whole record, cleaned target"  # the same forecasts, scored on what the decomposition kept of the target
SCORINGS = (CLEANED, WHOLE_RECORD, CAUSAL)
LINEAR = "linear"
PERSISTENCE = "last value"

# What differs from the papers' sizes, by model and by --size. `patch` samples make one token, or one LSTM step.
REDUCED_TRANSFORMER_SIZES = {
    "default": {"patch": 8, "width": 24, "heads": 2, "encoder_layers": 1, "feedforward": 48, "dropout": 0.0},
    "quick": {"patch": 8, "width": 16, "heads": 1, "encoder_layers": 1, "decoder_layers": 0, "dropout": 0.0},
}
REDUCED_SIZES = {
    "transformer": REDUCED_TRANSFORMER_SIZES,
    "f-transformer": REDUCED_TRANSFORMER_SIZES,
    "cnn-bilstm-attention": {
        "default": {"patch": 10, "filters": 16, "hidden": 32, "layers": 2, "heads": 4, "dropout": 0.1},
        "quick": {"patch": 8, "filters": 8, "hidden": 16, "layers": 1, "heads": 1, "dropout": 0.0},
    },
}
REDUCED_EPOCHS = {"default": 25, "quick": 10}


@dataclass(frozen=True)
class NetworkVariant:
    """A variant of one of the library's networks.

    Attributes:
        label: Its name in tables and figures.
        model: The model's name in the library.
        decomposed: Whether it reads the decomposed record.
        switches: Constructor arguments that switch parts of it off.
    """

    label: str
    model: str
    decomposed: bool = True
    switches: dict[str, NetworkSize] = field(default_factory=dict)

    def build_recipe(self, size: str) -> NetworkRecipe:
        """Return the variant's sizes and training at the experiment's `size`: "paper", "default" or "quick"."""
        paper_settings = TrainingSettings(horizon=1, preset="paper")
        paper = get_model_spec(self.model).select_recipe(paper_settings, self.decomposed)
        if size == "paper":
            return replace(paper, sizes={**paper.sizes, **self.switches})
        schedule = TrainingSchedule(
            max_steps=None,
            max_epochs=REDUCED_EPOCHS[size],
            use_huber_loss=paper.schedule.use_huber_loss,
            early_stopping_rounds=ROUND_COUNT,
        )
        sizes = {**paper.sizes, **REDUCED_SIZES[self.model][size], **self.switches}
        return NetworkRecipe(paper.network_class, schedule, sizes)


class ForecastRun(NamedTuple):
    """One model's forecasts from every test origin, with the values that they are scored against."""

    way: str  # one of SCORINGS
    model: str
    seed: int
    forecast: np.ndarray  # (origins, horizon), in the target's unit
    truth: np.ndarray  # (origins, horizon)
    sensitivity: np.ndarray | None = None  # (origins, inputs)


def run_forecast_models(task: ForecastTask, networks: Sequence[NetworkVariant]) -> list[ForecastRun]:
    """Return the runs of `networks` on `task` for each protocol and seed, then the linear model's and persistence's.

    Under the whole-record protocol the linear model reads the components, and under the causal one the record.
    """
    seeds = range(1 if task.options.quick else task.options.seeds)
    jobs = [(protocol, network, seed) for seed in seeds for protocol in PROTOCOLS for network in networks]
    runs = []
    for protocol, network, seed in tqdm(jobs, desc=f"training for {task.target}"):
        recipe = network.build_recipe(task.options.size)
        outputs = task.call_cached(_train_and_forecast, protocol, network.decomposed, recipe, seed)
        runs += _build_runs(task, protocol, network.decomposed, network.label, seed, outputs)
    for protocol in PROTOCOLS:
        outputs = task.call_cached(_fit_linear_and_forecast, protocol)
        runs += _build_runs(task, protocol, protocol == WHOLE_RECORD, LINEAR, 0, outputs)
    last_values = task.values[task.origins["testing"], -1:].repeat(task.horizon, axis=1)
    return [*runs, ForecastRun(CAUSAL, PERSISTENCE, 0, last_values, task.extract_test_targets(task.values[:, -1]))]


def compute_scores(runs: Sequence[ForecastRun], leads: Sequence[int]) -> pd.DataFrame:
    """Return the MSE, RMSE, MAE and R2 of `runs` at `leads` (from 1), indexed by way, model, seed and lead."""
    rows = {}
    for run in sorted(runs, key=lambda run: SCORINGS.index(run.way)):
        for lead in leads:
            truth = run.truth[:, lead - 1]
            error = run.forecast[:, lead - 1] - truth
            mse = np.mean(error**2)
            rows[run.way, run.model, run.seed, lead] = (mse, np.sqrt(mse), np.abs(error).mean(), 1 - mse / truth.var())
    table = pd.DataFrame(rows, index=["MSE", "RMSE", "MAE", "R2"]).T
    return table.rename_axis(["way", "model", "seed", "lead"])


def compute_error_reduction(errors: pd.Series, model: str, reference_model: str) -> pd.DataFrame:
    """Return by how many percent the error of `model` is below that of `reference_model`, by way and lead.

    `errors` is indexed by way, model, seed and lead. The columns are the reduction of the mean over the seeds, and the
    least and the most of any one seed.
    """
    model_errors = errors.xs(model, level="model")
    reference_errors = errors.xs(reference_model, level="model")
    by_seed = (100 * (1 - model_errors / reference_errors)).groupby(["way", "lead"], sort=False)
    model_mean = model_errors.groupby(["way", "lead"], sort=False).mean()
    reference_mean = reference_errors.groupby(["way", "lead"], sort=False).mean()
    overall = 100 * (1 - model_mean / reference_mean)
    return pd.DataFrame({"reduction [%]": overall, "least": by_seed.min(), "most": by_seed.max()})


def _build_runs(
    task: ForecastTask, protocol: str, decomposed: bool, label: str, seed: int, outputs: NamedArrays
) -> Iterator[ForecastRun]:
    """Yield the run of the model `label`, from the "scaled" forecasts and any "sensitivity" in `outputs`.

    Under the whole-record `protocol`, a second run scores the same forecasts against the cleaned target.
    """
    standardized = standardize_record(task, protocol, decomposed)
    forecasts = standardized.unscale_target(outputs["scaled"])
    run = ForecastRun(
        protocol, label, seed, forecasts, task.extract_test_targets(task.values[:, -1]), outputs.get("sensitivity")
    )
    yield run
    if protocol == WHOLE_RECORD:
        yield run._replace(
            way=CLEANED, truth=task.extract_test_targets(standardized.unscale_target(standardized.target))
        )


def _train_and_forecast(
    task: ForecastTask, protocol: str, decomposed: bool, recipe: NetworkRecipe, seed: int
) -> NamedArrays:
    """Train the network of `recipe` on `task`, and return its "scaled" forecasts (test origins, horizon).

    With Pearson's filter, which keeps one channel for each input, also return its "sensitivity" (origins, inputs).
    """
    training, validation, testing = (build_examples(task, protocol, decomposed, part) for part in task.origins)
    channel_count = training.series.shape[1]
    shapes = {
        "window": task.window,
        "horizon": task.horizon,
        "targets": 1,
        "channels": channel_count,
        "series": tuple(range(channel_count)),
    }
    spec = NetworkSpec.bind_arguments(recipe.network_class, shapes, recipe.sizes)
    *_, (network, _) = train_network(spec, training, validation, recipe.schedule, seed)
    component_forecasts = testing.compute_outputs(network).reshape(-1, len(task.origins["testing"]), task.horizon)
    outputs = {"scaled": component_forecasts.sum(axis=0)}
    if task.method == "ceemdan-pearson":
        windows, _ = testing.extract_inputs(np.arange(len(testing.origins)))
        outputs["sensitivity"] = call_in_batches(partial(_compute_sensitivity, network), windows)
    return outputs


@jax.jit
def _compute_sensitivity(network: NetworkCorrection, windows: jax.Array) -> jax.Array:
    """Return |∂(next sample)/∂(input sample)| of `network`, summed over each of `windows`: (batch, inputs)."""
    gradient = jax.grad(lambda windows: network(windows, None)[:, 0].sum())(windows)
    return abs(gradient).sum(axis=1)


def _fit_linear_and_forecast(task: ForecastTask, protocol: str) -> NamedArrays:
    """Fit the linear model to `task` under `protocol`, and return its "scaled" forecasts (test origins, horizon)."""
    standardized = standardize_record(task, protocol, protocol == WHOLE_RECORD)
    inputs = pd.DataFrame(standardized.series).add_prefix("input_")
    record = inputs.assign(time=np.arange(len(inputs), dtype=float), target=standardized.target)
    # The first match is an input, if the target is one.
    target = next(name for name in record if np.array_equal(record[name], standardized.target))
    options = {"window": task.window, "horizon": task.horizon, "test_fraction": 0, "budget": 5}
    model = owtjax.train(
        record[: task.training_row_count], target=target, inputs=list(inputs), model="linear", **options
    )
    return {"scaled": model.forecast(record, every_origin=True).mean[task.origins["testing"] - (task.window - 1)]}
