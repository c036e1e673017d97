"""The report of a sweep: response statistics against the varied keys, lifetime fatigue, and a table of the cases."""

import math

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from owtjax.report.page import ReportSection, create_figure, escape_mathtext

TURBINE_STATISTICS = ("mudline_my_del [N m]", "mudline_my_max [N m]", "tower_top_x_std [m]", "power_mean [W]")
FLOATER_STATISTICS = ("roll_std [deg]", "heave_std [m]", "surge_max [m]", "tension_1_del [N]")
METADATA_COLUMNS = ("case", "label", "probability", "status")
MAX_STATISTIC_COUNT = 4
MAX_TABLE_ROWS = 200
MAX_HEAT_MAP_FIGURES = 3
MAX_TICK_COUNT = 12
MAX_TICK_LABEL_LENGTH = 24  # characters, from the end of the value


def build_sweep_sections(summary: pd.DataFrame, lifetime: pd.DataFrame | None, years: float) -> list[ReportSection]:
    """Return the sections of a sweep's report.

    Args:
        summary: The table that `owtjax.sweep` returns, with a row for each case.
        lifetime: The table that `owtjax.lifetime_fatigue` returns, or None to omit that section.
        years: The service life that `lifetime` was computed for.
    """
    columns = summary.columns.to_list()
    case_columns = columns[: columns.index("status") + 1]  # the statistics follow the status
    statistics = [name for name in (*TURBINE_STATISTICS, *FLOATER_STATISTICS) if name in summary][:MAX_STATISTIC_COUNT]
    succeeded = summary["status"] == "ok"
    completed_cases = summary[succeeded]

    figures = []
    if statistics:
        for x_key, y_key in _choose_plot_keys(completed_cases[case_columns]):
            figures.append(_plot_statistics(completed_cases, statistics, x_key, y_key))
    sections = [
        ReportSection("Results", [f"{len(completed_cases):,} of {len(summary):,} cases ran to their end.", *figures])
    ]
    if not succeeded.all():
        sections.append(ReportSection("Failed cases", [summary.loc[~succeeded, case_columns].head(MAX_TABLE_ROWS)]))
    if lifetime is not None:
        lifetime_note = (
            f"The cases stand for {summary['probability'].sum():.1%} of {years:g} years, and the rest does "
            "no damage here. Each DEL is a range."
        )
        sections.append(ReportSection("Lifetime fatigue", [lifetime_note, lifetime]))
    table_note = f"Up to {MAX_TABLE_ROWS} cases are listed here. summary.csv has every case and channel."
    sections.append(ReportSection("Cases", [table_note, summary[[*case_columns, *statistics]].head(MAX_TABLE_ROWS)]))
    return sections


def _choose_plot_keys(cases: pd.DataFrame) -> list[tuple[str, str | None]]:
    """Return the (x, y) keys of each figure: the first key that varies among `cases`, paired with each later one.

    If a single key varies, y is None. The seed is used only if nothing else varies.
    """
    varied_keys = [key for key in cases.columns if key not in METADATA_COLUMNS and cases[key].astype(str).nunique() > 1]
    keys = [key for key in varied_keys if key != "seed"] or varied_keys
    if len(keys) == 1:
        return [(keys[0], None)]
    return [(keys[0], y_key) for y_key in keys[1 : 1 + MAX_HEAT_MAP_FIGURES]]


def _plot_statistics(cases: pd.DataFrame, statistics: list[str], x_key: str, y_key: str | None) -> Figure:
    """Plot the mean of each of the `statistics` columns of `cases` against `x_key`, or as a heat map with `y_key`."""
    keys = [x_key, y_key] if y_key else [x_key]
    groups = [_convert_to_sortable(cases[key]) for key in keys]
    figure, axes = create_figure(math.ceil(len(statistics) / 2), 2, height=2.9, squeeze=False)
    figure.suptitle(escape_mathtext(f"By {' and '.join(keys)}: the mean over whatever else varies"))
    for axis, statistic in zip(axes.flat, statistics, strict=False):
        means = cases[statistic].groupby(groups).mean()
        axis.set(title=escape_mathtext(statistic), xlabel=escape_mathtext(x_key))
        if y_key:
            _draw_heat_map(
                axis, means.unstack(0), y_label=escape_mathtext(y_key), colour_label=escape_mathtext(statistic)
            )
        else:
            x_values = [escape_mathtext(value) if isinstance(value, str) else value for value in means.index]
            axis.plot(x_values, means, marker="o", markersize=4)
            axis.set_ylabel(escape_mathtext(statistic))
    return figure


def _convert_to_sortable(values: pd.Series) -> pd.Series:
    """Return numeric `values` unchanged, and any others as strings."""
    return values if pd.api.types.is_numeric_dtype(values) else values.astype(str)


def _draw_heat_map(axis: Axes, table: pd.DataFrame, y_label: str, colour_label: str) -> None:
    """Draw `table` as an image with a colour bar, with its columns along x and its index along y."""
    axis.grid(False)
    image = axis.imshow(table, origin="lower", aspect="auto", interpolation="nearest")
    axis.figure.colorbar(image, label=colour_label)
    axis.set_ylabel(y_label)
    for coordinate_axis, values in ((axis.xaxis, table.columns), (axis.yaxis, table.index)):
        tick_indices = np.arange(0, len(values), math.ceil(len(values) / MAX_TICK_COUNT))
        coordinate_axis.set_ticks(tick_indices, [_format_tick_label(value) for value in values[tick_indices]])


def _format_tick_label(value: object) -> str:
    """Return a float `value` to four significant digits, or the end of any other value's text."""
    if isinstance(value, float):
        return f"{value:.4g}"
    return escape_mathtext(str(value))[-MAX_TICK_LABEL_LENGTH:]
