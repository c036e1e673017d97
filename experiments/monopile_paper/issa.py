"""Figures 14-20: ISSA against SSA on the first mode of EC2's noisy displacement.

The paper has the mode's "noise level" fall from 0.0973 to 0.0187, and calls that 76.4%, without defining it. So the
table gives what each method leaves of the mode, what it takes out, and how much of the noise that was added is gone
from the displacement. `experiments/issa_against_ssa.py` runs the same methods on signals with known parts.
"""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from numpy.lib.stride_tricks import sliding_window_view

from experiments.issa_against_ssa import METHODS, find_outlier_components
from experiments.monopile_paper.conditions import simulate_condition, simulate_noisy_displacement
from experiments.papers.protocols import decompose_record
from experiments.papers.store import DEFAULT_OPTIONS, CaptionedTable, ExperimentOptions, run_script, write_results
from owtjax import signal
from owtjax.report.page import create_figure

PAPER_WINDOW = 10  # samples; the paper's permutation entropy is least here
PAPER_MIN_ENTROPY = 1.0782
LONG_SSA_WINDOW = 50  # samples
TRAJECTORY_COLUMN_STRIDE = 5
FEATURE_NAMES = ["energy", "permutation entropy", "lag-1 correlation"]


def compute_mean_column_entropy(samples: np.ndarray, window: int) -> float:
    """Return the mean permutation entropy of every fifth column of the trajectory matrix of `samples` at `window`."""
    columns = sliding_window_view(samples, window)[::TRAJECTORY_COLUMN_STRIDE]
    return np.mean([signal.permutation_entropy(column) for column in columns])


def compute_entropy_curves(mode: np.ndarray) -> pd.DataFrame:
    """Return two interpretations of the permutation entropy of the trajectory matrix of `mode`, by window length.

    The second is repeated on white noise, which shows that it measures the bias of a short sample.
    """
    windows, leading_entropies = signal.compute_window_entropies(mode)
    white_noise = np.random.default_rng(0).normal(size=len(mode))
    curves = {
        "leading component": leading_entropies,
        "mean of columns": [compute_mean_column_entropy(mode, window) for window in windows],
        "same, white noise": [compute_mean_column_entropy(white_noise, window) for window in windows],
    }
    return pd.DataFrame(curves, index=pd.Index(windows, name="window"))


def compare_denoisers(mode: np.ndarray, added_noise: np.ndarray) -> pd.DataFrame:
    """Return, by method, the std of what it keeps and removes of `mode`, and the reduction in `added_noise`'s std."""
    outputs = {name: denoise(mode) for name, denoise in METHODS.items() if name != "CEEMDAN-ISSA"}
    rows = {}
    for name, denoised in {"leave it all": mode, **outputs, "drop it all": np.zeros_like(mode)}.items():
        removed = mode - denoised
        noise_reduction = 100 * (1 - (added_noise - removed).std() / added_noise.std())
        rows[name] = (denoised.std(), removed.std(), noise_reduction)
    return pd.DataFrame(rows, index=["left", "taken out", "added noise gone [%]"]).T


def summarize_correlations(matrices: dict[str, np.ndarray]) -> pd.DataFrame:
    """Return the maximum and mean absolute off-diagonal entry of each named correlation matrix."""
    off_diagonal = {name: pd.Series(abs(matrix[np.triu_indices_from(matrix, 1)])) for name, matrix in matrices.items()}
    return pd.DataFrame(off_diagonal).agg(["max", "mean"]).T


def plot_issa_steps(entropy_curves: pd.DataFrame, features: pd.DataFrame, matrices: dict[str, np.ndarray]) -> Figure:
    """Plot entropy against window, the isolation forest's `features`, and the components' correlation `matrices`."""
    figure, ((entropy_axis, *feature_axes), matrix_axes) = create_figure(2, 3, height=3)
    entropy_curves.plot(ax=entropy_axis, ylabel="permutation entropy [nat]", title="The choice of window")
    entropy_axis.plot(PAPER_WINDOW, PAPER_MIN_ENTROPY, "kx", label="the paper's least")
    entropy_axis.legend(fontsize="small")
    for axis, feature in zip(feature_axes, FEATURE_NAMES[1:], strict=True):
        axis.scatter(features["energy"], features[feature], color=np.where(features["isolated"], "C3", "C0"))
        axis.set(xscale="log", xlabel="share of the energy", ylabel=feature, title="The forest isolates the red")
    for axis, (name, matrix) in zip(matrix_axes, matrices.items(), strict=True):
        one_based_extent = np.array([0, 1, 1, 0]) * len(matrix) + 0.5
        image = axis.imshow(matrix, cmap="RdBu_r", vmin=-1, vmax=1, extent=one_based_extent)
        axis.set(title=name, xlabel="component", ylabel="component")
        axis.grid(False)
    figure.colorbar(image, ax=matrix_axes, label="correlation")
    return figure


def main(options: ExperimentOptions = DEFAULT_OPTIONS) -> None:
    """Apply ISSA and SSA to the first CEEMDAN mode, and write the tables of each step."""
    noisy = simulate_noisy_displacement(options, "ec2").to_numpy()
    clean = simulate_condition(options, "ec2")["tower_top_x"].to_numpy()
    mode = decompose_record(options, (noisy - noisy.mean()) / noisy.std(), "ceemdan").components[0]
    entropy_curves = compute_entropy_curves(mode)
    denoising = compare_denoisers(mode, added_noise=(noisy - clean) / noisy.std())

    analysis = signal.issa(mode)
    is_isolated = find_outlier_components(analysis)
    features = pd.DataFrame(analysis.features, index=range(1, PAPER_WINDOW + 1), columns=FEATURE_NAMES)
    features["score"] = analysis.scores
    features["isolated"] = is_isolated
    matrices = {
        "SSA, window 50": np.corrcoef(signal.ssa(mode, LONG_SSA_WINDOW)[:PAPER_WINDOW]),
        "SSA, window 10": np.corrcoef(analysis.components),
        "ISSA as printed": np.corrcoef(analysis.components[~is_isolated]),
    }
    write_results(
        options,
        __file__,
        plot_issa_steps(entropy_curves, features, matrices),
        windows=CaptionedTable(f"Permutation entropy; the paper's least is {PAPER_MIN_ENTROPY}, at 10", entropy_curves),
        features=CaptionedTable("The forest's features, for a window of 10; the paper keeps 8 components", features),
        noise=CaptionedTable(
            "The first mode of the standardised displacement; the paper has 0.0973, 0.0187 and 76.4%", denoising
        ),
        correlations=CaptionedTable(
            "Correlations between components; the paper's SSA reaches 1.00", summarize_correlations(matrices)
        ),
    )


if __name__ == "__main__":
    run_script(main)
