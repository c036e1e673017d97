"""Table 6 and Figures 22-23: forecasts of the first 500 samples of EC1, EC2 and EC3, joined with their jumps left in.

That makes 1,500 samples; the paper says 2,000. The last 20% lie wholly in EC3.
"""

import pandas as pd

from experiments.monopile_paper.conditions import (
    CONDITIONS,
    F_TRANSFORMER,
    build_univariate_task,
    simulate_noisy_displacement,
)
from experiments.monopile_paper.skill import draw_forecasts, draw_skill, tabulate_by_lead
from experiments.papers.forecasts import compute_scores, run_forecast_models
from experiments.papers.store import DEFAULT_OPTIONS, CaptionedTable, ExperimentOptions, run_script, write_results
from owtjax.report.page import create_figure

SAMPLES_PER_CONDITION = 500
LEADS = [1, 10, 20]
PAPER_R2 = {"F-Transformer": {1: 0.964791, 10: 0.927990, 20: 0.919627}}
PAPER_RMSE = {"F-Transformer": {1: 0.012995, 10: 0.018452, 20: 0.019366}}


def main(options: ExperimentOptions = DEFAULT_OPTIONS) -> None:
    """Train on the concatenated conditions, and write R² and RMSE by lead beside the paper's."""
    segments = [simulate_noisy_displacement(options, name).iloc[:SAMPLES_PER_CONDITION] for name in CONDITIONS]
    task = build_univariate_task(options, pd.concat(segments, ignore_index=True), horizon=max(LEADS))
    runs = run_forecast_models(task, [F_TRANSFORMER])
    run_scores = compute_scores(runs, LEADS)

    figure, (record_axis, *skill_axes) = create_figure(1, 3, height=3.2, width_ratios=(2, 1, 1))
    draw_forecasts(record_axis, task, runs, "displacement [m]", first_row=0)
    draw_skill(skill_axes, task, runs, PAPER_R2)
    figure.legend(*skill_axes[1].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    figure.suptitle("Forecasts of the last 20% of EC1, EC2 and EC3 joined")
    write_results(
        options,
        __file__,
        figure,
        r2=CaptionedTable("R² by lead", tabulate_by_lead(run_scores, "R2", PAPER_R2)),
        rmse=CaptionedTable("RMSE [m]", tabulate_by_lead(run_scores, "RMSE", PAPER_RMSE)),
    )


if __name__ == "__main__":
    run_script(main)
