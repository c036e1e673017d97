"""Conversion of a column of any dtype to float64."""

import re

import numpy as np
import pandas as pd

from owtjax.errors import InputError
from owtjax.io.records import cells
from owtjax.io.records.columns import Column, RawTable

_PROBE_CELL_COUNT = 1000
_MAX_TEXT_RATIO = 4  # a column with more text cells than this per number is a text column
_NUMBER_WITH_SYMBOL = re.compile(r"\W?\d+[.,]\d+[^\d.]*$")  # such as "$1.50" or "1.5 kN"


def parse_numeric_column(table: RawTable, column: Column) -> np.ndarray | None:
    """Return `column` as float64 with NaN for missing cells, or None if it holds text or date-times.

    Text cells in a mainly numeric column are reported to `table` as bad values.
    """
    if column.values.dtype.kind in "fiub":
        return column.values.astype(np.float64, copy=False)
    if column.values.dtype.kind not in "OUS" or _is_word_column(column):
        return None
    codes, distinct_cells = pd.factorize(column.values, use_na_sentinel=False)
    decimal = _resolve_decimal_mark(table, column, [cell for cell in distinct_cells if isinstance(cell, str)])
    numbers = [cells.parse_number(cell, decimal) for cell in distinct_cells]
    is_text = np.array([number is None for number in numbers], bool)[codes]
    values = np.array(numbers, np.float64)[codes]
    if not is_text.any():
        return values

    row = is_text.argmax()
    quoted_cell = cells.quote_cell(column.values[row])
    if is_text.sum() > _MAX_TEXT_RATIO * np.isfinite(values).sum():
        if _NUMBER_WITH_SYMBOL.match(str(column.values[row])):
            table.warnings.append(f'Column "{column.name}" holds text, such as {quoted_cell}.')
        return None
    problem = table.add_row_location(row, f'{quoted_cell} in column "{column.name}" is not a number')
    table.report_bad_items(problem, int(is_text.sum()), "values")
    return values


def _is_word_column(column: Column) -> bool:
    """Return whether evenly spaced cells of `column` are all words, which saves parsing a long text column."""
    probes = column.values[:: len(column.values) // _PROBE_CELL_COUNT + 1]
    return all(isinstance(cell, str) and cell[:1].isalpha() and cells.is_text(cell) for cell in probes)


def _resolve_decimal_mark(table: RawTable, column: Column, strings: list[str]) -> str:
    """Return the decimal mark that the distinct `strings` of `column` show, or else that of `table`, or else ".".

    Raise `InputError` if neither shows one and a cell such as "1,234" depends on it.
    """
    decimal = cells.infer_decimal_mark(strings) or table.decimal
    if decimal is None and (ambiguous := next(filter(cells.has_ambiguous_comma, strings), None)):
        row = np.argmax(column.values == ambiguous)
        problem = f"the comma in {cells.quote_cell(ambiguous)} may mark decimals or thousands."
        raise InputError(
            table.add_row_location(row, problem),
            parameter="decimal",
            advice="Give the decimal mark, with --decimal , or --decimal .",
        )
    return decimal or "."
