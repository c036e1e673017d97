"""Figure 12: each force's share of the gradient of the forecast, for the four models of the ablation."""

from experiments.papers.forecasts import run_forecast_models
from experiments.papers.store import DEFAULT_OPTIONS, CaptionedTable, ExperimentOptions, run_script, write_results
from experiments.platform_paper.study import NETWORKS, build_motion_task, compute_importance, select_motions
from owtjax.report.page import create_figure

PAPER_IMPORTANCE = {  # %
    "roll": "diffraction and linear damping 40 together, hydrostatic 21",
    "heave": "diffraction 26-30, linear damping 17-36, hydrostatic 16-18, the three together 60-82",
}


def main(options: ExperimentOptions = DEFAULT_OPTIONS) -> None:
    """Train the four models on each motion, and write each force's percentage of their gradients."""
    motions = select_motions(options)
    figure, (axes,) = create_figure(1, len(motions), height=3.6, squeeze=False)
    tables = {}
    for axis, motion in zip(axes, motions, strict=True):
        task = build_motion_task(options, motion)
        force_names = [name.removesuffix(f"_{motion}") for name in task.inputs]
        importance = compute_importance(run_forecast_models(task, NETWORKS), force_names)
        caption = f"Importance for {motion} [%]. The paper has {PAPER_IMPORTANCE[motion]}."
        tables[motion] = CaptionedTable(caption, importance)
        importance.groupby("way", sort=False).mean().T.plot.barh(ax=axis, xlabel="importance [%]")
        axis.invert_yaxis()
        axis.set_title(f"{motion}: the mean of the four models")
    write_results(options, __file__, figure, **tables)


if __name__ == "__main__":
    run_script(main)
