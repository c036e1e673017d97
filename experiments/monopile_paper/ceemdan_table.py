"""Table 3 and Figure 13: the CEEMDAN modes of EC2's standardised displacement, with 18% pink and Gaussian noise.

The paper's residue is rounding error, and its IMF7 is the trend that is called the residue here.
"""

import pandas as pd
from scipy.stats import zscore

from experiments.monopile_paper.conditions import simulate_noisy_displacement
from experiments.papers.protocols import decompose_record
from experiments.papers.store import DEFAULT_OPTIONS, CaptionedTable, ExperimentOptions, run_script, write_results
from owtjax.report.signal import plot_components
from owtjax.signal.methods import ENTROPY_THRESHOLD

PAPER_STATISTICS = pd.DataFrame(
    {
        "mean": [-2.910699e-3, 2.944852e-3, -7.187959e-3, 2.890170e-4, -2.045220e-2, -4.088522e-2, 6.820146e-2],
        "kurtosis": [3.057349, 1.944058, -0.443757, -0.144773, -0.045354, -0.602115, -1.286228],
        "entropy": [1.376894, 0.885758, 0.580185, 0.507726, 0.158690, 0.075034, 0.022810],
    },
    index=[f"imf_{number}" for number in range(1, 8)],
)


def main(options: ExperimentOptions = DEFAULT_OPTIONS) -> None:
    """Decompose EC2's displacement, and write each mode's statistics beside the paper's."""
    displacement = simulate_noisy_displacement(options, "ec2")
    decomposition = decompose_record(options, zscore(displacement), "ceemdan")
    modes = pd.DataFrame(decomposition.components.T, columns=decomposition.labels)
    table = pd.DataFrame(
        {"std": modes.std(), "mean": modes.mean(), "kurtosis": modes.kurt(), "entropy": decomposition.entropy}
    )
    table["high"] = table["entropy"] > ENTROPY_THRESHOLD
    table = table.join(PAPER_STATISTICS.add_prefix("paper: "))
    figure = plot_components(displacement.index.to_numpy(), decomposition, "EC2's displacement, standardised", "")
    caption = "The modes, with their excess kurtosis and sample entropy"
    write_results(options, __file__, figure, modes=CaptionedTable(caption, table))


if __name__ == "__main__":
    run_script(main)
