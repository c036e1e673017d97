"""The report of an EWMA control chart of a model's errors on new records."""

import numpy as np
from matplotlib.figure import Figure

from owtjax.forecast.monitor import MIN_PASS_FRACTION, ControlChart
from owtjax.report.page import ReportSection, create_figure, escape_mathtext

MAX_RECORD_LABEL_LENGTH = 28  # characters, from the end of its path
LIMIT_STYLES = {"ewma": ("black", "-"), "smoothed": ("C1", "--"), "iqr": ("C2", ":"), "3-sigma": ("C4", "-.")}


def build_control_chart_sections(chart: ControlChart) -> list[ReportSection]:
    """Return one section: the conclusion, the plot of `chart`, and each record's pass rate under each rule."""
    blocks = (describe_control_chart(chart), _plot_control_chart(chart), chart.verdicts())
    return [ReportSection(f"Forecast of {chart.target}", blocks)]


def describe_control_chart(chart: ControlChart) -> str:
    """Return sentences on which records of `chart` the model does not apply to, and on the criterion."""
    results = chart.verdicts()
    failed_records = ", ".join(results.loc[~results["applies"], "record"])
    conclusion = f"does not apply to {failed_records}" if failed_records else "applies to every record"
    limit = f"{chart.limits['ewma']:.4g} {chart.unit}".strip()
    return (
        f"For {chart.target}, the model {conclusion}. "
        f"It applies where at least {MIN_PASS_FRACTION:.0%} of the subsets, of about {chart.subset:,} samples each, "
        f"have an RMSE within the EWMA limit of {limit}."
    )


def _plot_control_chart(chart: ControlChart) -> Figure:
    """Plot each subset's RMSE and its moving average against the control limits, after the training record's."""
    figure, axis = create_figure(height=3.6)
    subsets = chart.subsets
    positions = np.arange(len(subsets))
    axis.plot(np.arange(-len(chart.reference), 0), chart.reference, ".", color="grey", label="training record")
    for mask, colour, label in ((subsets["ewma"], "C0", "passes"), (~subsets["ewma"], "C3", "fails")):
        axis.plot(positions[mask], subsets.loc[mask, "rmse"], ".", color=colour, label=label)
    for record_index, (name, rows) in enumerate(subsets.groupby("record", sort=False)):
        axis.plot(rows.index, rows["z"], color="C1", label="moving average z" if record_index == 0 else None)
        axis.axvline(rows.index[0] - 0.5, color="grey", lw=0.6)
        record_label = escape_mathtext(str(name)[-MAX_RECORD_LABEL_LENGTH:])
        axis.text(rows.index[0], 0.02, record_label, transform=axis.get_xaxis_transform(), rotation=90, size="x-small")
    for rule, (colour, line_style) in LIMIT_STYLES.items():
        axis.axhline(chart.limits[rule], color=colour, ls=line_style, lw=1, label=f"{rule} limit")
    axis.set(xlabel="subset", ylabel=escape_mathtext(f"RMSE [{chart.unit or '-'}]"), ylim=(0, None))
    axis.set_title(escape_mathtext(f"Error in {chart.target}, subset by subset, against the limits set in training"))
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    return figure
