"""Figures 20-22: roll from the other five motions and two tensions, and the EWMA chart over 14 sea states.

The authors' basin records are not used: the seas here are SIMULATED, at full scale and with no sensor noise. To use
records of your own, name their files, the one to train on first.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from experiments.papers.forecasts import CLEANED, PERSISTENCE, ForecastRun, compute_scores, run_forecast_models
from experiments.papers.protocols import PROTOCOLS, ForecastTask
from experiments.papers.store import (
    DEFAULT_OPTIONS,
    CaptionedTable,
    ExperimentOptions,
    run_script,
    simulate_record,
    write_results,
)
from experiments.platform_paper.measured import read_measured_records
from experiments.platform_paper.study import FULL_NETWORK, QUICK_OVERRIDES, build_pearson_task, compute_importance
from owtjax import InputError
from owtjax.forecast.monitor import REFERENCE_SUBSETS, compute_control_limits, compute_ewma
from owtjax.report.page import create_figure, escape_mathtext

# The target is first. The tensions are those of a leeward and a windward line.
CHANNEL_NAMES = ("roll", "surge", "sway", "heave", "pitch", "yaw", "tension_1", "tension_3")
EWMA_WEIGHT = 0.2  # the paper gives none
LIMIT_COEFFICIENT = 4.0  # the paper gives 3 to 5
LIMIT_STYLES = {"ewma": "k-", "iqr": "C2:", "3-sigma": "C4--"}
PAPER_RESULTS = {"R2": 0.9896, "RMSE": 0.2546, "ewma": 3.20, "iqr": 2.569, "3-sigma": 2.665, "pass [%]": 82.98}

SEA_STATE_COUNT = 14
QUICK_SEA_STATE_COUNT = 3
MAX_WAVE_HEIGHT = 5  # m; this sea, with the three values below, is that of the case `platform`
MAX_WAVE_PERIOD = 9  # s
MAX_WIND_SPEED = 28  # m/s
MAX_CURRENT_SPEED = 1  # m/s
MIN_WAVE_HEIGHT = 1.1  # m
TRAINING_RUN_DURATION = 3650  # s
TEST_RUN_DURATION = 380  # s

type RunKey = tuple[str, str, int]  # protocol, model and seed


def simulate_sea_states(options: ExperimentOptions) -> dict[str, pd.DataFrame]:
    """Return records in beam seas by name: an hour of `platform`'s, then calmer ones that are Froude-similar to it."""
    count = QUICK_SEA_STATE_COUNT if options.quick else SEA_STATE_COUNT
    wave_heights = np.linspace(MAX_WAVE_HEIGHT, MIN_WAVE_HEIGHT, count).round(1).tolist()
    records = {}
    for index, wave_height in enumerate(wave_heights):
        froude_scale = (wave_height / MAX_WAVE_HEIGHT) ** 0.5  # of both times and speeds
        overrides = {
            "waves.height": wave_height,
            "waves.period": MAX_WAVE_PERIOD * froude_scale,
            "wind.speed": MAX_WIND_SPEED * froude_scale,
            "current.speed": MAX_CURRENT_SPEED * froude_scale,
            "waves.heading": 90,
            "wind.heading": 90,
            "current.heading": 90,
        }
        if options.quick:
            overrides |= QUICK_OVERRIDES
        else:
            overrides |= {"duration": TRAINING_RUN_DURATION if index == 0 else TEST_RUN_DURATION, "sample_rate": 5}
        overrides["seed"] = index
        records[f"Hs {wave_height} m"] = simulate_record(options, "platform", overrides, CHANNEL_NAMES)
    return records


def assign_subsets(task: ForecastTask) -> pd.DataFrame:
    """Return the record index and subset index of each test origin of `task`, dropping incomplete subsets.

    A subset is a run of consecutive origins, of a size that divides the first record's test part into 24.
    """
    record_indices = pd.Series(np.searchsorted(task.record_boundaries, task.origins["testing"], side="right"))
    subset_size = sum(record_indices == 0) // REFERENCE_SUBSETS
    if not 2 <= subset_size <= record_indices.value_counts().min():
        raise InputError(
            f"a record is too short for a subset, "
            f"which is 1/{REFERENCE_SUBSETS} of the first record's test origins: subset_size={subset_size}, "
            f"and it must be 2 to {record_indices.value_counts().min()}."
        )
    subset_indices = record_indices.groupby(record_indices).cumcount() // subset_size
    assignments = pd.DataFrame({"record": record_indices, "subset": subset_indices})
    return assignments.groupby(["record", "subset"]).filter(lambda subset: len(subset) == subset_size)


def compute_subset_errors(assignments: pd.DataFrame, run: ForecastRun) -> pd.DataFrame:
    """Return the "rmse" and "r2" of `run` one sample ahead in each subset of `assignments`, indexed by record."""
    samples = pd.DataFrame({"squared_error": (run.forecast - run.truth)[:, 0] ** 2, "truth": run.truth[:, 0]})
    subsets = assignments.join(samples).groupby(["record", "subset"])
    mse = subsets["squared_error"].mean()
    return pd.DataFrame({"rmse": mse**0.5, "r2": 1 - mse / subsets["truth"].var(ddof=0)}).droplevel("subset")


def evaluate_control_chart(subset_errors: pd.DataFrame) -> dict[str, float]:
    """Return the RMSE limits that record 0 of `subset_errors` sets, and the other records' pass rates in percent."""
    limits = compute_control_limits(subset_errors["rmse"][0].to_numpy(), EWMA_WEIGHT, LIMIT_COEFFICIENT)
    monitored = subset_errors.drop(0)
    passes = monitored["rmse"] <= limits["ewma"]
    return {
        **{rule: limits[rule] for rule in LIMIT_STYLES},
        "pass [%]": 100 * passes.mean(),
        "pass with R2 < 0.5 [%]": 100 * (passes & (monitored["r2"] < 0.5)).mean(),
    }


def tabulate_control_charts(
    runs: Sequence[ForecastRun], errors_by_run: dict[RunKey, pd.DataFrame], in_first_record: np.ndarray
) -> pd.DataFrame:
    """Return a row for each of `runs` and for the paper: scores, control limits and pass rates.

    The scores are over the test origins in the mask `in_first_record`. `errors_by_run` has each run's subset errors.
    """
    first_record_runs = [
        run._replace(forecast=run.forecast[in_first_record], truth=run.truth[in_first_record]) for run in runs
    ]
    table = compute_scores(first_record_runs, [1]).droplevel("lead")[["R2", "RMSE"]]
    charts = pd.DataFrame({key: evaluate_control_chart(errors) for key, errors in errors_by_run.items()}).T
    table = table.assign(**charts)
    table.loc["paper", FULL_NETWORK.label, ""] = pd.Series(PAPER_RESULTS)
    return table


def tabulate_median_r2(errors_by_run: dict[RunKey, pd.DataFrame], record_names: list[str]) -> pd.DataFrame:
    """Return the median R² over subsets and seeds, with a row for each record and a column by protocol and model."""
    r2 = pd.concat(errors_by_run, names=["way", "model", "seed"])["r2"].drop(CLEANED)
    return r2.groupby(["record", "way", "model"]).median().unstack(["way", "model"]).set_axis(record_names)


def draw_control_chart(axis: Axes, subset_errors: pd.DataFrame, record_names: list[str]) -> None:
    """Draw the RMSE in `subset_errors`, its moving average and its limits, with a tick where each record starts."""
    rmse = subset_errors["rmse"].to_numpy()
    limits = evaluate_control_chart(subset_errors)
    axis.plot(rmse, ".", label="subset")
    axis.plot(compute_ewma(rmse, subset_errors["rmse"][0].mean(), EWMA_WEIGHT), label="moving average")
    for rule, style in LIMIT_STYLES.items():
        axis.plot([0, len(rmse)], [limits[rule]] * 2, style, linewidth=1, label=f"{rule} limit")
    first_subsets = np.searchsorted(subset_errors.index, range(len(record_names)))
    axis.set_xticks(first_subsets, map(escape_mathtext, record_names), rotation=45, ha="right")
    axis.set(xlabel="subsets, by record", ylim=(0, None))


def plot_control_charts(
    errors_by_run: dict[RunKey, pd.DataFrame], record_names: list[str], title: str, unit: str
) -> Figure:
    """Plot the control chart of the full network's first seed under each protocol. `unit` is the target's."""
    figure, axes = create_figure(len(PROTOCOLS), height=2.6, sharex=True)
    for axis, protocol in zip(axes, PROTOCOLS, strict=True):
        draw_control_chart(axis, errors_by_run[protocol, FULL_NETWORK.label, 0], record_names)
        axis.set(title=escape_mathtext(f"{title}: {protocol}"), ylabel=escape_mathtext(f"RMSE [{unit}]"))
        axis.label_outer()
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)
    return figure


def main(
    *files: Path, target: str = "roll", inputs: tuple[str, ...] = (), options: ExperimentOptions = DEFAULT_OPTIONS
) -> None:
    """Train on the first record, and write the control chart of the errors on the others.

    Args:
        files: Measured records, the one to train on first. By default, simulated seas.
        target: The channel of `files` to forecast.
        inputs: The channels of `files` to forecast it from. By default, all but the target.
    """
    if len(files) == 1:
        raise InputError("give a record to train on, and at least one more to chart.", parameter="files")
    if files:
        records, unit = read_measured_records(files, target, inputs)
        record_names = [file.stem for file in files]
        source = "measured records"
    else:
        sea_states = simulate_sea_states(options)
        records = list(sea_states.values())
        unit = "deg"
        record_names = list(sea_states)
        source = "SIMULATED seas"
    target_name, *input_names = records[0].columns
    if not input_names:
        raise InputError(f'there is no input channel but the target, "{target_name}".', parameter="inputs")
    task = build_pearson_task(options, records, target_name, input_names, horizon=1)
    assignments = assign_subsets(task)
    runs = [run for run in run_forecast_models(task, [FULL_NETWORK]) if run.model != PERSISTENCE]
    errors_by_run = {(run.way, run.model, run.seed): compute_subset_errors(assignments, run) for run in runs}
    in_first_record = task.origins["testing"] < task.record_boundaries[0]
    write_results(
        options,
        __file__,
        plot_control_charts(errors_by_run, record_names, f"{target_name} in {len(records)} {source}", unit),
        chart=CaptionedTable(
            f"{source}: scores on the first, limits on the RMSE [{unit}], and the others' subsets",
            tabulate_control_charts(runs, errors_by_run, in_first_record),
        ),
        r2=CaptionedTable("Median R² of each record's subsets", tabulate_median_r2(errors_by_run, record_names)),
        importance=CaptionedTable(
            "Importance on the first [%]", compute_importance(runs, task.inputs, in_first_record)
        ),
    )


if __name__ == "__main__":
    run_script(main)
