"""The ablation of Tables 6 and 7 on a measured record: by default a semi-submersible's heave in a basin.

That record, by Xiaoxian Guo, is Data01 of github.com/XiaoxG/waveMotion-lightning. Its owner has smoothed it, which
makes one sample ahead very easy, so longer leads are scored too.
"""

from pathlib import Path

from experiments.papers.forecasts import compute_scores, run_forecast_models
from experiments.papers.store import DEFAULT_OPTIONS, CaptionedTable, ExperimentOptions, run_script, write_results
from experiments.platform_paper.measured import read_measured_records
from experiments.platform_paper.study import (
    NETWORKS,
    build_pearson_task,
    compute_rmse_reductions,
    draw_errors,
    summarize_scores,
)
from owtjax.forecast.scores import choose_key_leads
from owtjax.report.page import create_figure

SEMI_SUBMERSIBLE_RECORD = Path("../shared/records/semisub_01.csv")
HORIZON = 20  # samples; 1 with --quick


def main(
    record: Path = SEMI_SUBMERSIBLE_RECORD, *, target: str = "heave", options: ExperimentOptions = DEFAULT_OPTIONS
) -> None:
    """Train the four models on a measured record, and write their errors and the full model's reductions.

    Args:
        record: The file. Every channel is an input, the target's own past included.
        target: The channel to forecast.
    """
    (samples,), unit = read_measured_records([record], target)
    horizon = 1 if options.quick else HORIZON
    task = build_pearson_task(options, [samples], samples.columns[0], samples.columns, horizon)
    leads = choose_key_leads(horizon)
    run_scores = compute_scores(run_forecast_models(task, NETWORKS), leads)

    figure, (axes,) = create_figure(1, len(leads), height=3.6, squeeze=False, sharey=True)
    for axis, lead in zip(axes, leads, strict=True):
        draw_errors(axis, run_scores["RMSE"].xs(lead, level="lead"), f"lead {lead}", unit or "the record's unit")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    figure.suptitle(f"Errors in {task.target} of {record.name}")
    write_results(
        options,
        __file__,
        figure,
        errors=CaptionedTable(f"Errors in {task.target}", summarize_scores(run_scores)),
        gains=CaptionedTable("The full model's RMSE below the others'", compute_rmse_reductions(run_scores, {})),
    )


if __name__ == "__main__":
    run_script(main)
