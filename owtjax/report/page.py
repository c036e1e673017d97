"""Render text, tables and figures as one self-contained HTML page. All user-supplied text is escaped."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jinja2
import pandas as pd
from matplotlib.figure import Figure

from owtjax import __version__

PAGE_WIDTH = 9.5  # inches
TITLE_HEIGHT = 0.5  # inches
FIGURE_DPI = 110

type ReportBlock = str | pd.DataFrame | Figure


@dataclass(frozen=True)
class ReportSection:
    """A heading over paragraphs, tables (shown without their index) and figures."""

    title: str
    blocks: Sequence[ReportBlock]


def create_figure(
    row_count: int = 1, column_count: int = 1, *, height: float = 2.4, **subplot_options: Any
) -> tuple[Figure, Any]:
    """Create a page-wide figure with a grid of axes in the reports' style.

    Args:
        row_count: Rows of axes.
        column_count: Columns of axes.
        height: The height of one row, in inches.
        **subplot_options: Passed to `Figure.subplots`.

    Returns:
        The figure, and one `Axes` or an array of them, as `Figure.subplots` returns.
    """
    figure = Figure(figsize=(PAGE_WIDTH, TITLE_HEIGHT + height * row_count), layout="constrained")
    axes = figure.subplots(row_count, column_count, **subplot_options)
    for axis in figure.axes:
        axis.grid(alpha=0.25)
        axis.spines[["top", "right"]].set_visible(False)
    return figure, axes


def escape_mathtext(text: str) -> str:
    """Return `text` with its dollar signs escaped, so that Matplotlib does not parse it as a formula."""
    return text.replace("$", r"\$")


def render_page(title: str, sections: Sequence[ReportSection]) -> str:
    """Return the HTML of a page headed `title`, with a link to each of `sections` and their figures embedded."""
    environment = jinja2.Environment(loader=jinja2.PackageLoader("owtjax.report", "."), autoescape=True)
    environment.tests["figure"] = lambda block: isinstance(block, Figure)
    environment.filters.update(encode_png=_encode_png, format_cell=_format_cell, get_caption=_get_caption)
    return environment.get_template("page.html").render(title=title, sections=sections, version=__version__)


def _encode_png(figure: Figure) -> str:
    """Return `figure` as a base64-encoded PNG image."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=FIGURE_DPI)
    return base64.b64encode(buffer.getvalue()).decode()


def _get_caption(figure: Figure) -> str:
    """Return the title of `figure`, or else that of its first axes."""
    return figure.get_suptitle() or figure.axes[0].get_title()


def _format_cell(value: Any) -> str:
    """Return a table cell's text: empty for a missing `value`, and four significant digits for a float."""
    if pd.isna(value):
        return ""
    return f"{value:.4g}" if isinstance(value, float) else str(value)
