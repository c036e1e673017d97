"""Figure 6: the first ten natural frequencies, beside those of FAST and ADAMS that the paper compares with.

Those are from Table 9-1 of Jonkman et al. 2009 (NREL/TP-500-38060) and are for the turbine on land, so the tower's
modes on a monopile are rightly lower. The paper's text gives its own model's deviation for three modes.
"""

import pandas as pd

import owtjax
from experiments.papers.store import DEFAULT_OPTIONS, CaptionedTable, ExperimentOptions, run_script, write_results
from owtjax.report.page import create_figure

REFERENCE_CODES = ["FAST", "ADAMS"]
ONSHORE_FREQUENCIES = {  # Hz, by each of the reference codes
    "tower_fore_aft_1": (0.3240, 0.3195),
    "tower_side_side_1": (0.3120, 0.3164),
    "drivetrain_1": (0.6205, 0.6094),
    "blade_flap_1_yaw": (0.6664, 0.6296),
    "blade_flap_1_pitch": (0.6675, 0.6686),
    "blade_flap_1_collective": (0.6993, 0.7019),
    "blade_edge_1_pitch": (1.0793, 1.0740),
    "blade_edge_1_yaw": (1.0898, 1.0877),
    "blade_flap_2_yaw": (1.9337, 1.6507),
    "blade_flap_2_pitch": (1.9223, 1.8558),
}
PAPER_DEVIATIONS = {"tower_fore_aft_1": "under 15", "tower_side_side_1": "within 13", "blade_flap_2_yaw": "17.1"}  # %


def main(options: ExperimentOptions = DEFAULT_OPTIONS) -> None:
    """Compute EC2's natural frequencies, and write their deviations from the reference codes'."""
    modes = owtjax.modes(owtjax.load_case("ec2"))
    frequencies = pd.DataFrame(ONSHORE_FREQUENCIES, index=REFERENCE_CODES).T
    frequencies["owtjax"] = pd.Series({mode.name: mode.frequency_hz for mode in modes})
    table = frequencies.copy()
    for code in REFERENCE_CODES:
        table[f"from {code} [%]"] = 100 * (frequencies["owtjax"] / frequencies[code] - 1)
    table["the paper's deviation [%]"] = pd.Series(PAPER_DEVIATIONS)

    figure, axis = create_figure(height=4)
    frequencies.plot.barh(ax=axis, width=0.8, xlabel="frequency [Hz]")
    axis.invert_yaxis()
    axis.set_title("Natural frequencies: owtjax on the monopile, FAST and ADAMS on land")
    write_results(options, __file__, figure, frequencies=CaptionedTable("Natural frequencies [Hz]", table))


if __name__ == "__main__":
    run_script(main)
