"""The report of a trained forecaster: its test forecasts and scores, its training loss, and its inputs' importance."""

import math

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from owtjax.forecast.fitting import NAIVE_MODEL_NAMES
from owtjax.forecast.layout import ModelChannel
from owtjax.forecast.scores import ForecastExcerpt, choose_key_leads
from owtjax.report.page import ReportBlock, ReportSection, create_figure, escape_mathtext
from owtjax.workflows.train import TrainedForecaster

MAX_PLOTTED_TARGETS = 6
MAX_PLOTTED_INPUTS = 12
HIGHLIGHTED_INPUT_COUNT = 4  # the most important inputs get a colour, and a curve against lag
MIN_SKILFUL_R2 = 0.1
MAX_ABSOLUTE_TIME = 1e6  # s; later times are plotted relative to the first origin
MIN_HORIZON_FOR_ORIGIN_LINES = 10  # samples; the lines would fill the axes at shorter horizons
IMPORTANCE_DEFINITION = (
    "The mean size of the forecast's gradient with respect to each sample, both in standard deviations. "
    "Inputs that move together can share or trade importance, so it shows what the model uses, not causes."
)


def build_forecast_sections(trained: TrainedForecaster) -> list[ReportSection]:
    """Return the report's sections: a summary, each target's test scores, the training loss, and feature importance."""
    sections = [_build_summary_section(trained)]
    targets = trained.layout.target_channels[:MAX_PLOTTED_TARGETS]
    if trained.excerpt is not None:
        sections += [_build_target_section(trained, trained.excerpt, index) for index in range(len(targets))]
    if any(fit.history is not None for fit in trained.fits.values()):
        sections.append(_build_training_section(trained))
    gradients = trained.importance()
    figures = [_plot_importance(trained, gradients[index], target) for index, target in enumerate(targets)]
    sections.append(ReportSection("Feature importance", [IMPORTANCE_DEFINITION, *figures]))
    return sections


def build_score_table(trained: TrainedForecaster, target: ModelChannel) -> pd.DataFrame:
    """Return each model's test scores for `target` at a few leads, with the target's unit in the column titles."""
    scores = _select_target_scores(trained, target)
    scores = scores[scores["lead"].isin(choose_key_leads(trained.layout.horizon))].sort_values("lead", kind="stable")
    titles = _format_metric_labels(target.unit) | {"coverage": "in the 90% interval"}
    return scores.drop(columns=["target", "origins"]).rename(columns=titles)


def describe_forecast_skill(trained: TrainedForecaster, target: ModelChannel) -> str:
    """Return sentences on the model's MSE for `target` relative to the others', its skilful range, and its coverage."""
    scores = _select_target_scores(trained, target)
    model_scores = scores[scores["model"] == trained.name]
    total_mse = scores.groupby("model")["mse"].sum()
    ratios = ", ".join(
        f"{total_mse[trained.name] / total_mse[name]:.3g} times that of {name}"
        for name in trained.fits
        if name != trained.name
    )
    last_skilful_lead = int((model_scores["r2"] >= MIN_SKILFUL_R2).cumprod().sum())
    if last_skilful_lead:
        lead_time = last_skilful_lead / trained.layout.sample_rate
        skill = f"R² stays above {MIN_SKILFUL_R2} up to lead {last_skilful_lead} ({lead_time:.3g} s)"
    else:
        skill = f"It has no skill: R² is below {MIN_SKILFUL_R2} at the first lead"
    return (
        f"Over all leads, the mean squared error of {trained.name} is {ratios}. {skill}. "
        f"Its 90% interval held {model_scores['coverage'].mean():.0%} of the true values."
    )


def describe_test_set(trained: TrainedForecaster) -> str:
    """Return a sentence on which data the scores of `trained` come from, or that it has no test set."""
    metadata = trained.metadata
    if not metadata["scored_origins"]:
        return "Nothing was kept back, so there is no score."
    if metadata.get("physics", {}).get("scored_on") == "simulated runs":
        return "The record lacks a target, so the score is on runs of the case, and is only as right as the case."
    subsampling = ""
    if metadata["scored_origins"] != metadata["test_origins"]:
        subsampling = f", evenly spaced among {metadata['test_origins']:,},"
    return (
        f"Every model is scored on the same {metadata['scored_origins']:,} origins{subsampling} in the last "
        f"{metadata['settings']['test_fraction']:.0%} of each record, which none was fitted to."
    )


def _build_summary_section(trained: TrainedForecaster) -> ReportSection:
    """Return the section on the model's window, horizon, inputs and training data."""
    layout = trained.layout
    rate = layout.sample_rate
    sentences = [
        f"{trained.name} forecasts {layout.horizon} samples ({layout.horizon / rate:.4g} s) from the "
        f"last {layout.window} ({layout.window / rate:.4g} s), at {rate:.6g} Hz."
    ]
    if decomposition := trained.predictor.decomposition:
        sentences.append(f"Each window is decomposed on its own, by {decomposition.method}.")
    sentences.append(f"It was fitted on {trained.metadata['fitting_origins']:,} windows.")
    sentences.append(describe_test_set(trained))
    if trained.updating:
        sentences.append(
            "It is refitted along each record, on the samples up to each origin; frozen is the same model without."
        )
    paragraphs = [" ".join(sentences), f"Inputs: {', '.join(channel.label for channel in layout.input_channels)}."]
    if imputed_count := int((trained.data.missing & np.isfinite(trained.data.series)).sum()):
        paragraphs.append(
            f"{imputed_count:,} missing values were bridged from the samples before them, and are not scored."
        )
    return ReportSection("Forecaster", paragraphs)


def _build_target_section(trained: TrainedForecaster, excerpt: ForecastExcerpt, target_index: int) -> ReportSection:
    """Return the section on one target: its test forecasts in `excerpt`, and its scores by lead."""
    target = trained.layout.target_channels[target_index]
    blocks: list[ReportBlock] = [
        describe_forecast_skill(trained, target),
        _plot_test_forecasts(trained, excerpt, target_index),
        _plot_scores_by_lead(trained, target),
        build_score_table(trained, target),
    ]
    return ReportSection(f"Forecast of {target.name}", blocks)


def _build_training_section(trained: TrainedForecaster) -> ReportSection:
    """Return the section with each network's loss curves, and the weight that its correction was given."""
    histories = {name: fit.history for name, fit in trained.fits.items() if fit.history is not None}
    figure = _plot_loss_curves(histories)
    correction_weights = ", ".join(
        f"{fit.share:.0%} for {name}"
        for name, fit in trained.fits.items()
        if name in histories and fit.share is not None
    )
    if not correction_weights:
        return ReportSection("Training", [figure])
    explanation = (
        "A network learns to correct the linear forecast, and its correction counts as far as it helped on held-back "
        f"windows: {correction_weights}. Near 0%, the network found nothing that the linear model had missed."
    )
    return ReportSection("Training", [explanation, figure])


def _plot_test_forecasts(trained: TrainedForecaster, excerpt: ForecastExcerpt, target_index: int) -> Figure:
    """Plot one target's forecasts in `excerpt` against the truth: end to end, and at one or two fixed leads."""
    horizon = trained.layout.horizon
    rate = trained.layout.sample_rate
    target = trained.layout.target_channels[target_index]
    origins, stride = _select_evenly_spaced_origins(excerpt.origins)
    start_time = trained.data.time[origins[0]]
    time_offset = start_time if start_time > MAX_ABSOLUTE_TIME else 0.0
    origin_times = start_time - time_offset + (origins - origins[0]) / rate
    curves = np.stack([excerpt.truth, excerpt.mean, excerpt.half_width])[:, : len(origins), :, target_index]
    short_lead = choose_key_leads(horizon)[min(1, horizon - 1)]
    fixed_leads = sorted({short_lead, horizon})

    figure, axes = create_figure(len(fixed_leads) + 1, height=1.9, squeeze=False)
    figure.suptitle(escape_mathtext(f"{trained.name} against the truth, on samples that it was not fitted to"))
    top_axis = axes[0, 0]
    for index in range(0, len(origins), math.ceil(horizon / stride)):
        times = origin_times[index] + np.arange(1, horizon + 1) / rate
        _draw_forecast(top_axis, times, curves[:, index], add_labels=index == 0)
        if horizon >= MIN_HORIZON_FOR_ORIGIN_LINES:
            top_axis.axvline(origin_times[index], color="grey", lw=0.6, ls=":")
    top_axis.set_title("Whole forecasts, one after another", fontsize="medium")
    for axis, lead in zip(axes[1:, 0], fixed_leads, strict=True):
        _draw_forecast(axis, origin_times + lead / rate, curves[:, :, lead - 1], add_labels=False)
        axis.set_title(f"Always {lead} samples ({lead / rate:.3g} s) ahead", fontsize="medium")
        axis.sharex(top_axis)
    axes[-1, 0].set_xlabel(f"time after {time_offset:.15g} s [s]" if time_offset else "time [s]")
    figure.supylabel(escape_mathtext(_format_label(target.name, target.unit)), fontsize="medium")
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return figure


def _select_evenly_spaced_origins(origins: np.ndarray) -> tuple[np.ndarray, int]:
    """Return the sample indices in `origins` up to the first change in their spacing, and that spacing."""
    if len(origins) < 2:
        return origins, 1
    strides = np.diff(origins)
    interval_count = int(np.cumprod(strides == strides[0]).sum())
    return origins[: interval_count + 1], int(strides[0])


def _draw_forecast(axis: Axes, times: np.ndarray, curves: np.ndarray, *, add_labels: bool) -> None:
    """Draw `curves` (3, times): truth, forecast and interval half-width. `add_labels` adds legend entries."""
    truth, mean, half_width = curves
    band = axis.fill_between(times, mean - half_width, mean + half_width, color="C0", alpha=0.25, lw=0)
    (truth_line,) = axis.plot(times, truth, color="black", lw=0.9)
    (forecast_line,) = axis.plot(times, mean, color="C0", lw=1.2)
    if add_labels:
        band.set_label("90% interval")
        truth_line.set_label("truth")
        forecast_line.set_label("forecast")


def _plot_scores_by_lead(trained: TrainedForecaster, target: ModelChannel) -> Figure:
    """Plot each model's MSE, RMSE, MAE and R² for `target` against the lead."""
    scores = _select_target_scores(trained, target)
    figure, axes = create_figure(2, 2, sharex=True)
    figure.suptitle(escape_mathtext(f"Error in {target.name} by lead"))
    for axis, (metric, label) in zip(axes.flat, _format_metric_labels(target.unit).items(), strict=True):
        for model_index, name in enumerate(trained.fits):
            rows = scores[scores["model"] == name]
            if name in NAIVE_MODEL_NAMES:
                style = {"color": "grey", "ls": ":"}
            else:
                style = {"color": f"C{model_index}", "ls": "-" if model_index == 0 else "--"}
            axis.plot(
                rows["lead"], rows[metric], label=escape_mathtext(name), marker="." if len(rows) < 5 else "", **style
            )
        axis.set_ylabel(escape_mathtext(label))
    # A baseline's R² can be far below zero. Clip the axis there, but keep the trained model's whole curve.
    r2_axis = axes[1, 1]
    r2_floor = min(-0.5, scores.loc[scores["model"] == trained.name, "r2"].min())
    r2_axis.set_ylim(max(r2_axis.get_ylim()[0], r2_floor), 1.02)
    for axis in axes[1]:
        axis.set_xlabel(f"lead [samples of {1 / trained.layout.sample_rate:.3g} s]")
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=6, frameon=False)
    return figure


def _plot_loss_curves(histories: dict[str, np.ndarray]) -> Figure:
    """Plot `histories`, which hold rows of step, training loss and validation loss under each network's name."""
    figure, axes = create_figure(1, len(histories), height=2.6, squeeze=False)
    figure.suptitle("Loss in training")
    for axis, (name, history) in zip(axes[0], histories.items(), strict=True):
        steps, training_loss, validation_loss = history.T
        best_index = np.nanargmin(validation_loss)
        axis.plot(steps, training_loss, label="training")
        axis.plot(steps, validation_loss, label="validation")
        axis.plot(steps[best_index], validation_loss[best_index], "ko", label="weights kept")
        axis.set(title=escape_mathtext(name), xlabel="step")
    axes[0, 0].set_ylabel("loss on scaled errors [-]")
    axes[0, 0].legend(frameon=False)
    return figure


def _plot_importance(trained: TrainedForecaster, gradients: np.ndarray, target: ModelChannel) -> Figure:
    """Plot the mean absolute `gradients` (lags, inputs) of `target`'s forecast as percentages, by input and lag."""
    layout = trained.layout
    percentages = 100 * gradients / (gradients.sum() or 1)
    input_totals = percentages.sum(axis=0)
    input_indices = np.argsort(-input_totals)[:MAX_PLOTTED_INPUTS]
    ranks = range(len(input_indices))

    figure, (input_axis, lag_axis) = create_figure(1, 2, height=2.8)
    figure.suptitle(escape_mathtext(f"What the forecast of {target.name} depends on"))
    colours = [f"C{rank}" if rank < HIGHLIGHTED_INPUT_COUNT else "silver" for rank in ranks]
    input_axis.barh(ranks, input_totals[input_indices], color=colours)
    input_axis.set_yticks(ranks, [escape_mathtext(layout.channels[index].label) for index in input_indices])
    input_axis.set(xlabel="share of the gradient [%]", title="By input", ylim=(len(ranks) - 0.5, -0.5))
    for index in input_indices[:HIGHLIGHTED_INPUT_COUNT]:
        lag_times = (np.arange(layout.window) - layout.channels[index].ahead) / layout.sample_rate
        lag_axis.plot(lag_times, percentages[:, index], lw=1)
    lag_axis.set(xlabel="time before the origin [s]", ylabel="share [%]", title="By lag, for the leading inputs")
    return figure


def _select_target_scores(trained: TrainedForecaster, target: ModelChannel) -> pd.DataFrame:
    """Return the rows of `trained.scores` for `target`: one for each model and lead."""
    return trained.scores[trained.scores["target"] == target.name]


def _format_metric_labels(unit: str) -> dict[str, str]:
    """Return a display label for each metric column of the scores, for a target in `unit`."""
    squared_unit = ""
    if unit:
        squared_unit = f"{unit}²" if unit.isalpha() else f"({unit})²"
    return {
        "mse": _format_label("MSE", squared_unit),
        "rmse": _format_label("RMSE", unit),
        "mae": _format_label("MAE", unit),
        "r2": "R²",
    }


def _format_label(name: str, unit: str) -> str:
    """Return "name [unit]", or only `name` if `unit` is empty."""
    return f"{name} [{unit}]" if unit else name
