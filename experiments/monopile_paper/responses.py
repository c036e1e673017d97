"""Figure 8: the tower top's displacement in EC1, EC2 and EC3, beside that in the same winds with no ice.

The paper's text gives no displacement, and says that EC2 is the most irregular. The MSE and R² of its Table 5 imply a
standard deviation of √(MSE / (1 − R²)) = 0.036 m over the last 20% of EC2.
"""

import pandas as pd

from experiments.monopile_paper.conditions import CONDITIONS, simulate_condition
from experiments.papers.protocols import TRAINING_FRACTION
from experiments.papers.store import DEFAULT_OPTIONS, CaptionedTable, ExperimentOptions, run_script, write_results
from owtjax.report.page import create_figure

PAPER_TEST_STD = {"ec2": (0.000077 / (1 - 0.941057)) ** 0.5}  # m


def main(options: ExperimentOptions = DEFAULT_OPTIONS) -> None:
    """Simulate each condition with and without ice, and write the statistics of the tower top's displacement."""
    figure, axes = create_figure(len(CONDITIONS), height=1.9, sharex=True)
    rows = {}
    for axis, name in zip(axes, CONDITIONS, strict=True):
        record = simulate_condition(options, name)
        displacement = record["tower_top_x"]
        ice_free_displacement = simulate_condition(options, name, with_ice=False)["tower_top_x"]
        rows[name] = {
            "wind [m/s]": record["wind_speed"].mean(),
            "power [MW]": record["power"].mean() / 1e6,
            "mean": displacement.mean(),
            "no ice: mean": ice_free_displacement.mean(),
            "std": displacement.std(),
            "no ice: std": ice_free_displacement.std(),
            "largest": displacement.max(),
            "last 20%: std": displacement.iloc[int(TRAINING_FRACTION * len(displacement)) :].std(),
            "paper": PAPER_TEST_STD.get(name),
        }
        axis.plot(ice_free_displacement, "0.6", linewidth=0.7, label="no ice")
        axis.plot(displacement, linewidth=0.8, label="in ice")
        axis.set(ylabel=f"{name} [m]")
    axes[-1].set_xlabel("time [s]")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
    figure.suptitle("The tower top's displacement downwind")
    table = pd.DataFrame(rows, dtype=float).T
    write_results(options, __file__, figure, displacement=CaptionedTable("Tower-top displacement [m]", table))


if __name__ == "__main__":
    run_script(main)
