"""Tables 4 and 5, Figures 4 and 5: the modes of roll and heave, and each one's correlation with its motion.

The paper's text gives 11 modes, of which the first six follow the waves, and drops those with a correlation under 0.2.
"""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from experiments.papers.protocols import decompose_record
from experiments.papers.store import DEFAULT_OPTIONS, CaptionedTable, ExperimentOptions, run_script, write_results
from experiments.platform_paper.study import MOTION_UNITS, build_motion_task
from owtjax.report.page import create_figure
from owtjax.report.signal import build_component_table
from owtjax.signal import SignalDecomposition
from owtjax.signal.pearson import CORRELATION_THRESHOLD

PLOTTED_DURATION = 40  # s, at the end of the record


def draw_correlations(axis: Axes, decomposition: SignalDecomposition, motion: str) -> None:
    """Draw each mode's correlation with `motion` as a bar, under the paper's threshold."""
    axis.bar([label.removeprefix("imf_") for label in decomposition.labels], decomposition.correlation)
    axis.axhline(CORRELATION_THRESHOLD, color="C3", linestyle="--", linewidth=1, label="the paper's threshold")
    axis.set(title=f"Modes of {motion}", xlabel="mode", ylabel="correlation")


def draw_filtered_motion(axis: Axes, samples: pd.Series, filtered: np.ndarray, y_label: str) -> None:
    """Draw the last 40 s of `samples`, which are indexed by time, and of their `filtered` version."""
    is_plotted = samples.index > samples.index[-1] - PLOTTED_DURATION
    axis.plot(samples[is_plotted], "k", linewidth=0.8, label="simulated")
    axis.plot(samples.index[is_plotted], filtered[is_plotted], "C1", linewidth=0.8, label="filtered")
    axis.set(title=f"The last {PLOTTED_DURATION} s", xlabel="time [s]", ylabel=y_label)


def main(options: ExperimentOptions = DEFAULT_OPTIONS) -> None:
    """Decompose roll and heave, and write each mode's statistics and whether Pearson's filter keeps it."""
    figure, axes = create_figure(2, 2, height=2.6, width_ratios=(3, 2))
    tables = {}
    for (correlation_axis, time_axis), (motion, unit) in zip(axes, MOTION_UNITS.items(), strict=True):
        samples = build_motion_task(options, motion).records[0][motion]
        decomposition = decompose_record(options, samples.to_numpy(), "ceemdan-pearson")
        mode_count = len(decomposition.labels) - 1  # the last component is the residue
        removed_fraction = np.std(samples - decomposition.filtered) / np.std(samples)
        caption = f"{motion}: {mode_count} modes (paper: 11). The filter takes out {removed_fraction:.1%} of its std."
        table = build_component_table(samples.index.to_numpy(), decomposition, unit).set_index("component")
        tables[motion] = CaptionedTable(caption, table)
        draw_correlations(correlation_axis, decomposition, motion)
        draw_filtered_motion(time_axis, samples, decomposition.filtered, f"{motion} [{unit}]")
    figure.legend(handles=[*axes[0, 0].lines, *axes[0, 1].lines], loc="outside lower center", ncols=3, frameon=False)
    write_results(options, __file__, figure, **tables)


if __name__ == "__main__":
    run_script(main)
