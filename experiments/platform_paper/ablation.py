"""Tables 6 and 7: four models forecast the next sample of roll and of heave from the forces on the platform.

The paper's text gives the reductions below for roll. For heave it says only that the unfiltered model is the best.
"""

from experiments.papers.forecasts import compute_scores, run_forecast_models
from experiments.papers.store import DEFAULT_OPTIONS, CaptionedTable, ExperimentOptions, run_script, write_results
from experiments.platform_paper.study import (
    MOTION_UNITS,
    NETWORKS,
    build_motion_task,
    compute_rmse_reductions,
    draw_errors,
    select_motions,
    summarize_scores,
)
from owtjax.report.page import create_figure

PAPER_RMSE_REDUCTIONS = {"roll": {"no CEEMDAN": 9.69, "no CNN": 27.70, "no attention": 10.32}, "heave": {}}  # %


def main(options: ExperimentOptions = DEFAULT_OPTIONS) -> None:
    """Train the four models on each motion, and write their errors and the full model's reductions."""
    motions = select_motions(options)
    figure, (axes,) = create_figure(1, len(motions), height=3.6, squeeze=False)
    tables = {}
    for axis, motion in zip(axes, motions, strict=True):
        unit = MOTION_UNITS[motion]
        run_scores = compute_scores(run_forecast_models(build_motion_task(options, motion), NETWORKS), [1])
        reductions = compute_rmse_reductions(run_scores, PAPER_RMSE_REDUCTIONS[motion])
        tables[motion] = CaptionedTable(f"Errors in {motion} [{unit}]", summarize_scores(run_scores))
        tables[f"{motion}_gains"] = CaptionedTable(f"The full model's RMSE in {motion} below the others'", reductions)
        draw_errors(axis, run_scores["RMSE"], f"{motion}, one sample ahead", unit)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    write_results(options, __file__, figure, **tables)


if __name__ == "__main__":
    run_script(main)
