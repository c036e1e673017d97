"""The report on a record as it was read: each channel against time, beside its spectrum."""

import textwrap

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from owtjax.io.records.date_times import MIN_EPOCH_SECONDS
from owtjax.io.records.decimation import find_contiguous_segments
from owtjax.io.records.summary import RecordSummary, compute_envelope, format_headline
from owtjax.report.page import ReportSection, create_figure, escape_mathtext
from owtjax.signal.spectra import spectrum

MAX_PLOTTED_CHANNELS = 40
MAX_PLOTTED_POINTS = 4000  # a longer channel is drawn as its envelope, which keeps every spike
_MIN_SPECTRUM_SAMPLES = 33
_MAX_WELCH_SEGMENT_SAMPLES = 8192


def build_record_sections(record: xr.Dataset, summary: RecordSummary) -> list[ReportSection]:
    """Return the report sections for `record`: the notes and channel statistics in its `summary`, and its plots."""
    table = pd.DataFrame.from_dict(summary["channels"], orient="index").rename_axis("channel").reset_index()
    return [
        ReportSection("What was read", [format_headline(summary), " ".join(summary["notes"]), table]),
        ReportSection("Channels", [plot_record(record)]),
    ]


def plot_record(record: xr.Dataset) -> Figure:
    """Return a figure with a row for each channel of `record`: its time series, and its longest segment's spectrum."""
    names = [str(name) for name in record.data_vars][:MAX_PLOTTED_CHANNELS]
    sample_rate = record.attrs["sample_rate"]
    time = record.time.values
    segments = find_contiguous_segments(time, sample_rate)
    jump_indices = [segment.start for segment in segments[1:]]
    longest_segment = max(segments, key=lambda segment: segment.stop - segment.start)
    has_date_times = time[0] > MIN_EPOCH_SECONDS
    if has_date_times:
        time = time - time[0]

    figure, axes = create_figure(len(names), 2, height=1.4, sharex="col", squeeze=False, width_ratios=[2.6, 1])
    for name, (series_axes, spectrum_axes) in zip(names, axes, strict=True):
        values = record[name].values
        unit = record[name].attrs["units"]
        series_axes.plot(*build_plot_line(time, values, jump_indices), linewidth=0.6)
        title = textwrap.fill(name, width=70, max_lines=2)
        series_axes.set_title(escape_mathtext(title), loc="left", fontsize=9, pad=3, x=0.08)
        series_axes.set_ylabel(escape_mathtext(unit[:20]) or "no unit")
        _plot_spectrum(spectrum_axes, values[longest_segment], sample_rate)
        spectrum_axes.set_ylabel(escape_mathtext(f"({unit[:12]})²/Hz") if unit else "1/Hz")
    axes[-1, 0].set_xlabel("time from the first sample [s]" if has_date_times else "time [s]")
    axes[-1, 1].set_xlabel("frequency [Hz]")
    figure.align_ylabels()
    subject = "Each channel" if len(names) == len(record.data_vars) else f"Each of the first {len(names)} channels"
    figure.suptitle(f"{subject} against time, and its spectrum")
    return figure


def build_plot_line(time: np.ndarray, values: np.ndarray, jump_indices: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """Return the x and y coordinates that plot `values` against `time`, with a NaN before each of `jump_indices`.

    A long series is reduced to its envelope.
    """
    jump_times = time[jump_indices]
    if len(values) > MAX_PLOTTED_POINTS:
        bin_starts, minima, maxima = compute_envelope(values, MAX_PLOTTED_POINTS // 2)
        time = np.repeat(time[bin_starts], 2)
        values = np.column_stack([minima, maxima]).ravel()
    break_indices = np.unique(np.searchsorted(time, jump_times))
    return np.insert(time, break_indices, np.nan), np.insert(values, break_indices, np.nan)


def _plot_spectrum(axes: Axes, values: np.ndarray, sample_rate: float) -> None:
    """Plot on `axes` the spectral density of `values`, sampled at `sample_rate` (Hz), unless too few or constant.

    Missing samples count as the mean.
    """
    finite_values = values[np.isfinite(values)]
    if len(finite_values) < _MIN_SPECTRUM_SAMPLES or np.ptp(finite_values) == 0:
        axes.set_yticks([])
        return
    segment_duration = min(len(values) / 4, _MAX_WELCH_SEGMENT_SAMPLES) / sample_rate
    frequency, density = spectrum(np.nan_to_num(values - finite_values.mean()), sample_rate, segment_duration)
    axes.loglog(frequency[1:], density[1:], linewidth=0.8)
