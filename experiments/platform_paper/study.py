"""The platform paper's forecasting tasks and four networks, and the tables of an ablation."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from experiments.papers.forecasts import SCORINGS, ForecastRun, NetworkVariant, compute_error_reduction
from experiments.papers.protocols import PROTOCOLS, ForecastTask
from experiments.papers.store import ExperimentOptions, simulate_record

FORCES = ("diffraction", "radiation", "hydrostatic", "linear_damping", "drift", "mooring", "wind", "current")
MOTION_UNITS = {"roll": "deg", "heave": "m"}
QUICK_OVERRIDES = {"mooring.model": "catenary", "duration": 350, "sample_rate": 5}
PAPER_WINDOW = 300  # samples
QUICK_WINDOW = 48  # samples
PROTOCOL_MARKER_SPACING = 0.22  # of the distance between two models' rows in a plot

FULL_NETWORK = NetworkVariant("full model", "cnn-bilstm-attention")  # CEEMDAN-CNN-BiLSTM-Attention
ABLATED_NETWORKS = (
    NetworkVariant("no CEEMDAN", FULL_NETWORK.model, decomposed=False),
    NetworkVariant("no CNN", FULL_NETWORK.model, switches={"cnn": False}),
    NetworkVariant("no attention", FULL_NETWORK.model, switches={"attention": False}),
)
NETWORKS = (FULL_NETWORK, *ABLATED_NETWORKS)


def build_pearson_task(
    options: ExperimentOptions, records: Sequence[pd.DataFrame], target: str, inputs: Sequence[str], horizon: int
) -> ForecastTask:
    """Return the task of forecasting `target` from `inputs` for `horizon` samples, by CEEMDAN-Pearson."""
    window = QUICK_WINDOW if options.quick else PAPER_WINDOW
    return ForecastTask(options, tuple(records), target, tuple(inputs), "ceemdan-pearson", window, horizon)


def build_motion_task(options: ExperimentOptions, motion: str) -> ForecastTask:
    """Return the task of forecasting one sample of `motion` in the case `platform`, from its non-constant forces."""
    force_names = [f"{force}_{motion}" for force in FORCES]
    record = simulate_record(options, "platform", QUICK_OVERRIDES if options.quick else {}, (motion, *force_names))
    varying_forces = [name for name in force_names if record[name].nunique() > 1]
    return build_pearson_task(options, [record], motion, varying_forces, horizon=1)


def select_motions(options: ExperimentOptions) -> list[str]:
    """Return the motions to forecast: roll and heave, or only roll if `options.quick`."""
    return ["roll"] if options.quick else list(MOTION_UNITS)


def summarize_scores(run_scores: pd.DataFrame) -> pd.DataFrame:
    """Return the mean of `run_scores` over the seeds, with the range of their RMSE, by protocol, model and lead."""
    groups = run_scores.groupby(["way", "model", "lead"], sort=False)
    table = groups.mean()
    table["least RMSE"] = groups["RMSE"].min()
    table["most RMSE"] = groups["RMSE"].max()
    return table


def compute_rmse_reductions(run_scores: pd.DataFrame, paper_reductions: dict[str, float]) -> pd.DataFrame:
    """Return by how many percent the full model's RMSE is below each ablated model's, beside any `paper_reductions`."""
    reductions = {
        network.label: compute_error_reduction(run_scores["RMSE"], FULL_NETWORK.label, network.label)
        for network in ABLATED_NETWORKS
    }
    table = pd.concat(reductions, names=["against"])
    return table.join(pd.Series(paper_reductions, name="paper"), on="against") if paper_reductions else table


def compute_importance(
    runs: Sequence[ForecastRun], input_names: Sequence[str], origin_mask: np.ndarray | slice = slice(None)
) -> pd.DataFrame:
    """Return each input's percentage of the forecast's absolute gradient, by protocol and network.

    The gradients in `runs` are averaged over the test origins in `origin_mask`, and the percentages over the seeds.
    """
    mean_gradients = {
        (run.way, run.model, run.seed): run.sensitivity[origin_mask].mean(axis=0)
        for run in runs
        if run.way in PROTOCOLS and run.sensitivity is not None
    }
    table = pd.DataFrame(mean_gradients, index=input_names)
    percentages = (100 * table / table.sum()).T.rename_axis(["way", "model", "seed"])
    return percentages.groupby(["way", "model"], sort=False).mean()


def draw_errors(axis: Axes, rmse: pd.Series, title: str, unit: str) -> None:
    """Draw `rmse` at one lead, indexed by protocol, model and seed, as a row of markers for each model."""
    models = rmse.index.unique("model")
    for protocol_index, protocol in enumerate(SCORINGS):
        model_rows = models.get_indexer(rmse[protocol].index.get_level_values("model"))
        y_positions = model_rows + PROTOCOL_MARKER_SPACING * (protocol_index - 1)
        axis.plot(rmse[protocol].to_numpy(), y_positions, "o", markersize=4, clip_on=False, label=protocol)
    axis.set(title=title, xlabel=f"RMSE [{unit}]", yticks=range(len(models)), yticklabels=models)
    axis.set(xlim=(0, None), ylim=(len(models) - 0.5, -0.5))
