"""The rows of a sweep: each case's overrides, and the fraction of the lifetime that it represents."""

import itertools
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from owtjax.errors import InputError
from owtjax.io.records.case_table import METADATA_COLUMNS, read_case_table
from owtjax.simulation.case import Case
from owtjax.workflows.load import resolve_file_paths

MAX_CASE_COUNT = 100_000
MAX_TOTAL_PROBABILITY = 1.005  # allows for rounding in a user's table

SweepRow = dict[str, Any]  # values by column name
type CaseTableSource = str | os.PathLike[str] | pd.DataFrame | Sequence[Mapping[str, Any]]


def build_sweep_rows(
    table: CaseTableSource | None, vary: Mapping[str, Any], probability: Mapping[str, Sequence[float]]
) -> list[SweepRow]:
    """Return the Cartesian product of the rows of `table` and the values in `vary`. The last key changes fastest.

    Args:
        table: A CSV path, a data frame or a sequence of mappings, with one row for each case.
        vary: An iterable of values for each dotted key.
        probability: For some keys of `vary`, the probability of each value.

    Returns:
        Values by dotted key, for each case. If any probability is given, each row also has a "probability": the
        product of its table row's and its values'. A key without probabilities, such as the seed, is uniform.
    """
    factors = [] if table is None else [_read_table_rows(table)]
    for key in probability:
        if key not in vary:
            raise InputError(f'a probability is given for "{key}", which is not varied.', parameter="probability")
    factors += [_build_value_rows(key, values, probability.get(key)) for key, values in vary.items()]
    if not factors:
        raise InputError("a sweep needs a key to vary, or a table of cases.", parameter="vary")
    for key in vary:
        if table is not None and any(key in row for row in factors[0]):
            raise InputError(f'"{key}" is both varied and a column of the table.', parameter="vary")
    case_count = math.prod(map(len, factors))
    if case_count > MAX_CASE_COUNT:
        raise InputError(f"this sweep has {case_count:,} cases, and the limit is {MAX_CASE_COUNT:,}.", parameter="vary")

    is_weighted = any("probability" in row for factor in factors for row in factor)
    factor_probabilities = [_get_probabilities(factor) for factor in factors]
    rows = []
    for parts, probabilities in zip(itertools.product(*factors), itertools.product(*factor_probabilities), strict=True):
        row = {key: value for part in parts for key, value in part.items() if key != "probability"}
        if is_weighted:
            row["probability"] = math.prod(probabilities)
        rows.append(row)
    return rows


def extract_overrides(row: SweepRow) -> SweepRow:
    """Return the case overrides in `row`, without its label and probability, and with absolute file paths."""
    return resolve_file_paths({key: value for key, value in row.items() if key not in METADATA_COLUMNS}, Path())


def _read_table_rows(table: CaseTableSource) -> list[SweepRow]:
    """Return the rows of a CSV file, data frame or sequence of mappings as dictionaries, without empty cells."""
    if isinstance(table, str | os.PathLike):
        path = Path(table)
        case_keys = [key for key, _ in Case.iterate_fields()]
        rows = [resolve_file_paths(row, path.parent) for row in read_case_table(path, case_keys)]
    elif isinstance(table, pd.DataFrame):
        rows = [{str(key): value for key, value in row.dropna().items()} for _, row in table.astype(object).iterrows()]
    else:
        rows = [dict(row) for row in table]
    if not rows:
        raise InputError("the table of cases has no rows.", parameter="table")
    return [{key: _convert_to_builtin(value) for key, value in row.items()} for row in rows]


def _build_value_rows(key: str, values: object, probabilities: Sequence[float] | None) -> list[SweepRow]:
    """Return one row `{key: value}` for each of `values`, with its "probability" if `probabilities` are given."""
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
        raise InputError(f'"{key}" must be varied over a list of values, not {values!r}.', parameter="vary")
    rows = [{key: _convert_to_builtin(value)} for value in itertools.islice(values, MAX_CASE_COUNT + 1)]
    if not rows:
        raise InputError(f'"{key}" is varied over no values.', parameter="vary")
    if probabilities is None:
        return rows
    if len(probabilities) != len(rows):
        raise InputError(
            f'"{key}" has {len(rows)} values but {len(probabilities)} probabilities.', parameter="probability"
        )
    return [
        row | {"probability": _convert_to_builtin(probability)}
        for row, probability in zip(rows, probabilities, strict=True)
    ]


def _get_probabilities(rows: list[SweepRow]) -> list[float]:
    """Return the validated "probability" of each of `rows`, or a uniform distribution if none has one."""
    if not any("probability" in row for row in rows):
        return [1 / len(rows)] * len(rows)
    probabilities = []
    for row in rows:
        probability = row.get("probability")
        if not isinstance(probability, int | float) or not 0 <= probability <= 1:
            raise InputError(
                f"every probability must be a number from 0 to 1, but one is {probability or 'missing'}.",
                parameter="probability",
            )
        probabilities.append(probability)
    total = float(np.sum(probabilities))
    if total > MAX_TOTAL_PROBABILITY:
        raise InputError(
            f"probabilities are fractions of the lifetime and may total at most 1, but they add up to {total:.4g}.",
            parameter="probability",
        )
    return probabilities


def _convert_to_builtin(value: Any) -> Any:
    """Convert an array or NumPy scalar to a list or number, and a path to a string. Return other values unchanged."""
    if hasattr(value, "tolist"):
        return value.tolist()
    return os.fspath(value) if isinstance(value, Path) else value
