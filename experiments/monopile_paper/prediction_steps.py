"""Table 5 and Figure 21: F-Transformer against Transformer, 1 to 70 steps ahead in EC2.

The paper announces forecasts of power too, but prints none.
"""

import pandas as pd

from experiments.monopile_paper.conditions import (
    F_TRANSFORMER,
    TRANSFORMER,
    build_univariate_task,
    simulate_condition,
    simulate_noisy_displacement,
)
from experiments.monopile_paper.skill import draw_forecasts, draw_skill, tabulate_by_lead
from experiments.papers.forecasts import compute_error_reduction, compute_scores, run_forecast_models
from experiments.papers.store import DEFAULT_OPTIONS, CaptionedTable, ExperimentOptions, run_script, write_results
from owtjax.report.page import create_figure

LEADS = [1, 10, 20, 30, 40, 50, 60, 70]
PAPER_R2 = pd.DataFrame(
    {
        "F-Transformer": [0.941057, 0.930868, 0.913950, 0.921787, 0.907319, 0.908494, 0.912199, 0.916703],
        "Transformer": [0.937544, 0.879558, 0.883600, 0.898773, 0.901086, 0.887822, 0.881450, 0.877764],
    },
    index=LEADS,
).to_dict()
PAPER_MSE_REDUCTION = pd.Series([5.63, 42.60, 26.07, 22.74, 6.30, 18.43, 25.94, 31.86], index=LEADS, name="paper")  # %


def main(options: ExperimentOptions = DEFAULT_OPTIONS) -> None:
    """Train both networks on displacement and on power, and write R², RMSE and FECAM's effect by lead."""
    targets = {
        "displacement": (simulate_noisy_displacement(options, "ec2"), "m", PAPER_R2),
        "power": (simulate_condition(options, "ec2")["power"] / 1e6, "MW", {}),
    }
    figure, axes = create_figure(2, 3, height=2.8)
    tables = {}
    for (record_axis, *skill_axes), (name, (series, unit, paper_r2)) in zip(axes, targets.items(), strict=True):
        task = build_univariate_task(options, series, horizon=max(LEADS))
        runs = run_forecast_models(task, [F_TRANSFORMER, TRANSFORMER])
        run_scores = compute_scores(runs, [lead for lead in LEADS if lead <= task.horizon])
        mse_reduction = compute_error_reduction(run_scores["MSE"], F_TRANSFORMER.label, TRANSFORMER.label)
        if paper_r2:
            mse_reduction = mse_reduction.join(PAPER_MSE_REDUCTION, on="lead")
        tables[f"{name}_r2"] = CaptionedTable(f"R² of {name} by lead", tabulate_by_lead(run_scores, "R2", paper_r2))
        tables[f"{name}_rmse"] = CaptionedTable(f"RMSE of {name} [{unit}]", tabulate_by_lead(run_scores, "RMSE", {}))
        tables[f"{name}_fecam"] = CaptionedTable(
            f"The F-Transformer's MSE below the Transformer's, for {name}", mse_reduction
        )
        draw_forecasts(record_axis, task, runs, f"{name} [{unit}]", first_row=task.training_row_count)
        draw_skill(skill_axes, task, runs, paper_r2)
    figure.legend(*axes[0, 2].get_legend_handles_labels(), loc="outside lower center", ncols=6, frameon=False)
    figure.suptitle("Forecasts of the last 20% of EC2")
    write_results(options, __file__, figure, **tables)


if __name__ == "__main__":
    run_script(main)
