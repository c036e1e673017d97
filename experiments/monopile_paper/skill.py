"""The table and the figure that the monopile paper's two forecast studies share."""

from collections.abc import Sequence

import pandas as pd
from matplotlib.axes import Axes

from experiments.papers.forecasts import ForecastRun, compute_scores
from experiments.papers.protocols import PROTOCOLS, ForecastTask

MODEL_COLOURS = {"F-Transformer": "C0", "Transformer": "C1", "linear": "C2", "last value": "0.5"}
PLOTTED_LEAD = 20  # samples

type PaperScores = dict[str, dict[int, float]]  # by model and lead


def tabulate_by_lead(run_scores: pd.DataFrame, metric: str, paper_scores: PaperScores) -> pd.DataFrame:
    """Return the mean of `metric` over the seeds, with a column for each lead, below the rows of any `paper_scores`.

    `run_scores` is indexed by protocol, model, seed and lead, and has a column for each metric.
    """
    means = run_scores[metric].groupby(["way", "model", "lead"], sort=False).mean().unstack(sort=False)
    if not paper_scores:
        return means
    paper_rows = pd.concat({"paper": pd.DataFrame(paper_scores).T[means.columns]}, names=["way", "model"])
    return pd.concat([paper_rows, means])


def draw_skill(axes: Sequence[Axes], task: ForecastTask, runs: Sequence[ForecastRun], paper_r2: PaperScores) -> None:
    """Draw 1 − R² of `runs` and of `paper_r2` against the lead, on one of `axes` a protocol. A band spans the seeds."""
    unexplained = 1 - compute_scores(runs, range(1, task.horizon + 1))["R2"]
    for axis, protocol in zip(axes, PROTOCOLS, strict=True):
        for model, values in unexplained[protocol].groupby("model", sort=False):
            band = values.groupby("lead").agg(["mean", "min", "max"])
            axis.semilogy(band["mean"], color=MODEL_COLOURS[model], label=model)
            axis.fill_between(band.index, band["min"], band["max"], color=MODEL_COLOURS[model], alpha=0.2, linewidth=0)
        for model, r2_by_lead in paper_r2.items():
            axis.plot(1 - pd.Series(r2_by_lead), "x", color=MODEL_COLOURS[model], label=f"{model}, paper")
        axis.set(title=protocol, xlabel="lead [samples of 0.1 s]", ylabel="1 − R²")
        axis.set_ylim(0.01, 1.5 * unexplained.max())


def draw_forecasts(axis: Axes, task: ForecastTask, runs: Sequence[ForecastRun], y_label: str, first_row: int) -> None:
    """Draw the target of `task` from `first_row` on, and the first of each protocol's `runs` at a lead of 20."""
    axis.plot(range(first_row, len(task.values)), task.values[first_row:, -1], "k", linewidth=0.6)
    forecast_rows = task.origins["testing"] + PLOTTED_LEAD
    for protocol, colour in zip(PROTOCOLS, ("C3", "C4"), strict=True):
        run = next(run for run in runs if run.way == protocol)
        axis.plot(forecast_rows, run.forecast[:, PLOTTED_LEAD - 1], colour, linewidth=0.9, label=protocol)
    axis.set(title=f"{run.model}, {PLOTTED_LEAD} ahead", xlabel="sample", ylabel=y_label)
    axis.legend(fontsize="small")
