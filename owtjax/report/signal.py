"""The report of a decomposition: a signal's components, with the entropy, spectrum and correlation of each."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from owtjax.io.records.record import MIN_EPOCH_SECONDS
from owtjax.report.page import ReportSection, create_figure, escape_mathtext
from owtjax.report.record import build_plot_line
from owtjax.signal.decomposition import SignalDecomposition
from owtjax.signal.methods import ENTROPY_THRESHOLD
from owtjax.signal.pearson import CORRELATION_THRESHOLD
from owtjax.signal.spectra import spectrum

KEPT_COLOUR = "C0"
REJECTED_COLOUR = "0.55"
MAX_NAME_LENGTH = 70  # characters in a plot's title
MAX_UNIT_LENGTH = 12  # characters in an axis label
MAX_SEGMENT_SAMPLES = 2**16  # a longer Welch segment gives a spectrum that is slow to plot
METHOD_NOTES = {
    "ceemdan-issa": f"Modes with a sample entropy above {ENTROPY_THRESHOLD} went through improved singular spectrum "
    "analysis; what it removed from them is the component named noise. The entropies shown are those after it.",
    "ceemdan-pearson": (
        f"The filter keeps the components whose correlation with the signal is {CORRELATION_THRESHOLD} or more."
    ),
}


def build_component_sections(
    time: np.ndarray, decomposition: SignalDecomposition, name: str, unit: str, method: str
) -> list[ReportSection]:
    """Return one section with the table and figures of a decomposition.

    Args:
        time: The evenly spaced sample times in s, with shape (samples,).
        decomposition: The signal's components.
        name: The signal's name.
        unit: Its unit, or "" if it has none.
        method: The decomposition's name, such as "ceemdan-issa".
    """
    explanation = (
        f"{name} was split by {method} into components that sum to it, fastest first. {METHOD_NOTES.get(method, '')} "
        "The whole span was decomposed at once, so each value depends on later samples: these components describe the "
        "signal, and are not inputs for a forecast."
    )
    blocks = (
        explanation,
        build_component_table(time, decomposition, unit),
        plot_components(time, decomposition, name, unit),
        _plot_entropy_and_correlation(decomposition, method),
    )
    return [ReportSection(f"Components of {name}", blocks)]


def build_component_table(time: np.ndarray, decomposition: SignalDecomposition, unit: str) -> pd.DataFrame:
    """Return a row for each component, sampled at `time` (s): its std in `unit`, peak frequency, entropy and so on."""
    frequency, density = _compute_spectra(time, decomposition.components)
    return pd.DataFrame(
        {
            "component": decomposition.labels,
            f"std [{unit}]" if unit else "std": decomposition.components.std(axis=1),
            "peak [Hz]": np.where(density.any(axis=1), frequency[density.argmax(axis=1)], np.nan),
            "sample entropy": decomposition.entropy,
            "correlation": decomposition.correlation,
            "kept": np.where(decomposition.kept, "yes", "no"),
        }
    )


def plot_components(time: np.ndarray, decomposition: SignalDecomposition, name: str, unit: str) -> Figure:
    """Plot the signal `name`, in `unit`, and each of its components against `time` (s), beside their spectra."""
    signals = np.vstack([decomposition.components.sum(axis=0), decomposition.components])
    frequency, densities = _compute_spectra(time, signals)
    colours = ["black", *_choose_component_colours(decomposition)]
    titles = [name[:MAX_NAME_LENGTH]]
    for label, entropy, correlation in zip(
        decomposition.labels, decomposition.entropy, decomposition.correlation, strict=True
    ):
        titles.append(f"{label}: sample entropy {entropy:.2f}, correlation {correlation:.2f}")
    is_epoch_time = time[0] > MIN_EPOCH_SECONDS
    plotted_time = time - time[0] if is_epoch_time else time
    unit_label = escape_mathtext(unit[:MAX_UNIT_LENGTH])

    figure, axes = create_figure(len(signals), 2, height=1.05, sharex="col", squeeze=False, width_ratios=[2.6, 1])
    for index, (time_axis, frequency_axis) in enumerate(axes):
        time_axis.plot(*build_plot_line(plotted_time, signals[index], []), colours[index], linewidth=0.6)
        time_axis.set_title(escape_mathtext(titles[index]), loc="left", fontsize=9, pad=2, x=0.08)
        time_axis.set_ylabel(unit_label or "no unit")
        frequency_axis.semilogx(frequency[1:], (frequency * densities[index])[1:], colours[index], linewidth=0.8)
        frequency_axis.set_ylabel(f"({unit_label})²" if unit else "no unit")
    axes[0, 1].set_title("frequency × density", fontsize=9, pad=2, loc="right")
    axes[-1, 0].set_xlabel("time from the first sample [s]" if is_epoch_time else "time [s]")
    axes[-1, 1].set_xlabel("frequency [Hz]")
    title = "The signal and its components, with their spectra"
    figure.suptitle(title if all(decomposition.kept) else f"{title}; grey ones are rejected")
    return figure


def _plot_entropy_and_correlation(decomposition: SignalDecomposition, method: str) -> Figure:
    """Plot each component's sample entropy and correlation with the signal, with the threshold that `method` uses."""
    figure, (entropy_axis, correlation_axis) = create_figure(1, 2, height=2.6)
    colours = _choose_component_colours(decomposition)
    entropy_axis.bar(decomposition.labels, decomposition.entropy, color=colours)
    entropy_axis.set_ylabel("sample entropy [nat]")
    correlation_axis.bar(decomposition.labels, decomposition.correlation, color=colours)
    correlation_axis.set_ylabel("correlation with the signal")
    for axis in figure.axes:
        axis.tick_params(axis="x", labelrotation=60)
    if method == "ceemdan-issa":
        _draw_threshold(entropy_axis, ENTROPY_THRESHOLD)
    elif method == "ceemdan-pearson":
        _draw_threshold(correlation_axis, CORRELATION_THRESHOLD)
    figure.suptitle("How irregular each component is, and how much it resembles the signal")
    return figure


def _draw_threshold(axis: Axes, threshold: float) -> None:
    """Draw a labelled horizontal line at `threshold`."""
    axis.axhline(threshold, color="C3", linestyle="--", linewidth=1, label=f"threshold, {threshold}")
    axis.legend(frameon=False)


def _choose_component_colours(decomposition: SignalDecomposition) -> list[str]:
    """Return a colour for each component, which is grey if the method rejected it."""
    return [KEPT_COLOUR if is_kept else REJECTED_COLOUR for is_kept in decomposition.kept]


def _compute_spectra(time: np.ndarray, signals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return frequencies in Hz and the Welch density of each row of `signals`, which are sampled at `time` (s)."""
    sample_rate = (len(time) - 1) / float(time[-1] - time[0])
    segment_samples = min(len(time) // 2, MAX_SEGMENT_SAMPLES)  # half the span resolves the slow components
    frequency, density = spectrum(signals, sample_rate, segment=segment_samples / sample_rate)
    return frequency, np.asarray(density)
