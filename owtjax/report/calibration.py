"""The report of a calibration: fitted values, their correlations, and each record beside the model."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from owtjax.calibration.result import Calibration, Comparison
from owtjax.calibration.spectra import estimate_spectra
from owtjax.report.page import ReportBlock, ReportSection, create_figure, escape_mathtext

MAX_PLOTTED_CHANNELS = 4  # of each record
MIN_PLOTTED_SAMPLES = 800
PLOTTED_RECORD_FRACTION = 1 / 8  # of a record that is long enough
RELATIVE_DENSITY_FLOOR = 1e-9  # times the variance; keeps a zero density on the logarithmic axis
ERROR_DEFINITION = (
    "For time series, an error is the root mean square difference over the record's standard deviation, sensor noise "
    "included. For spectra it is the root mean square difference in the logarithm of the amplitude, after the load "
    "level and the noise are fitted; chance alone gives about 0.2."
)
CROSS_VALIDATION_NOTE = " The last column is the error when the values are fitted to the other records alone."


def build_calibration_sections(calibration: Calibration) -> list[ReportSection]:
    """Return the report's sections: the fitted values, their correlations if there are several, and each record."""
    sections = [_build_values_section(calibration)]
    if len(calibration.table) > 1:
        sections.append(_build_correlation_section(calibration))
    sections += [_build_record_section(comparison, calibration.errors) for comparison in calibration.comparisons]
    return sections


def _build_values_section(calibration: Calibration) -> ReportSection:
    """Return the section with the fitted values and intervals, the warnings, and the cost of the fit."""
    explanation = (
        f"Lower and upper bound a 90% interval. The fit took {calibration.iterations} iterations, "
        f"{calibration.run_count} runs and {calibration.derivative_count} exact derivatives of a run."
    )
    blocks: list[ReportBlock] = [
        *calibration.cautions,
        calibration.table.reset_index(),
        explanation,
        *calibration.notes,
    ]
    return ReportSection("Fitted values", blocks)


def _build_correlation_section(calibration: Calibration) -> ReportSection:
    """Return the section with the correlation matrix of the fitted keys."""
    keys = list(calibration.table.index)
    matrix = pd.DataFrame(calibration.correlation.round(2), index=pd.Index(keys, name="key"), columns=keys)
    return ReportSection("Correlations", ["Near +1 or -1, two keys can stand in for each other.", matrix.reset_index()])


def _build_record_section(comparison: Comparison, errors: pd.DataFrame) -> ReportSection:
    """Return the section on one record: its most improved channels, and its rows of the fit's `errors` table."""
    source = comparison.observed.source
    record_errors = errors[errors["record"] == source].drop(columns=["record", "method"])
    error_change = (record_errors["after"] - record_errors["before"]).to_numpy()
    figure = _plot_comparison(comparison, np.argsort(error_change)[:MAX_PLOTTED_CHANNELS])
    explanation = ERROR_DEFINITION
    if "left out" in record_errors:
        explanation += CROSS_VALIDATION_NOTE
    return ReportSection(source, [figure, explanation, record_errors])


def _plot_comparison(comparison: Comparison, channel_indices: np.ndarray) -> Figure:
    """Plot the record and the model before and after the fit, in time and frequency, for each of `channel_indices`."""
    observed = comparison.observed
    sample_count = max(MIN_PLOTTED_SAMPLES, int(PLOTTED_RECORD_FRACTION * len(observed.time)))
    figure, axes = create_figure(len(channel_indices), 2, height=2.1, squeeze=False, sharex="col")
    figure.suptitle(f"The channels that the fit improved most ({comparison.method} were matched)")
    curves = (
        (comparison.before, {"label": "start", "color": "tab:orange", "linewidth": 0.7}),
        (observed.values, {"label": "record", "color": "black", "linewidth": 1.3}),
        (comparison.after, {"label": "fitted", "color": "tab:blue", "linewidth": 0.9}),
    )
    for signals, style in curves:
        frequency, density, _ = estimate_spectra(observed, signals)
        for (time_axis, frequency_axis), index in zip(axes, channel_indices, strict=True):
            density_floor = RELATIVE_DENSITY_FLOOR * np.nanvar(observed.values[index])
            time_axis.plot(observed.time[:sample_count], signals[index, :sample_count], **style)
            frequency_axis.loglog(frequency[1:], density[index, 1:] + density_floor, **style)
    for (time_axis, frequency_axis), index in zip(axes, channel_indices, strict=True):
        unit = escape_mathtext(observed.units[index])
        time_axis.set(ylabel=f"{escape_mathtext(observed.names[index])}\n[{unit}]")
        frequency_axis.set(ylabel=f"[({unit})²/Hz]", xlim=frequency[[1, -1]])
        for band_index, band in enumerate(comparison.masked):
            label = "rotor, left out" if band_index == 0 else None
            frequency_axis.axvspan(*band, color="0.9", linewidth=0, label=label)
    axes[0, 1].legend(fontsize="small", loc="lower left")
    axes[-1, 0].set(xlabel="time [s]")
    axes[-1, 1].set(xlabel="frequency [Hz]")
    axes[-1, 1].set_xticks([], minor=True)
    return figure
