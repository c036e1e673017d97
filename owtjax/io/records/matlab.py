"""The reader of MATLAB's MAT files."""

from pathlib import Path

import numpy as np

from owtjax.errors import InputError
from owtjax.io.records.columns import MAX_VALUES, Column, RawTable, check_table_size, match_name
from owtjax.io.records.matlab_arrays import read_numeric_arrays
from owtjax.io.records.options import ReaderOptions
from owtjax.io.records.time_names import find_stated_rate, rank_time_name


def read_matlab(path: Path, options: ReaderOptions) -> RawTable:
    """Return as columns the vectors and matrices at `path`, in structures too, that are as long as its time vector.

    `options.sheet` restricts them to one variable. With no time vector, the longest array sets the length.
    """
    arrays = read_numeric_arrays(path, MAX_VALUES)
    if options.sheet:
        arrays = _select_variable(arrays, options.sheet)
    arrays = _strip_structure_names(arrays)
    series = {name: array for name, array in arrays.items() if array.ndim in (1, 2)}
    if not series:
        raise InputError("it holds no numeric vector or matrix.", advice="Save a MATLAB table with writetable, as CSV.")
    _, row_count = max((rank_time_name(name), max(array.shape)) for name, array in series.items())
    table = RawTable([], has_header=len(series) > 1, sample_rate=find_stated_rate(arrays))
    for name, array in series.items():
        if row_count not in array.shape:
            table.notes.append(f'Variable "{name}" has another length, and is left out.')
        elif array.ndim == 1:
            table.columns.append(Column(name, array))
        else:
            check_table_size(column_count=array.size // max(row_count, 1))
            vectors = array.T if len(array) == row_count else array
            table.columns += [Column(f"{name}_{number}", values) for number, values in enumerate(vectors, 1)]
    return table


def _select_variable(arrays: dict[str, np.ndarray], variable: str) -> dict[str, np.ndarray]:
    """Return the `arrays`, keyed as in `run.heave`, that belong to `variable`, and all scalars, as one may be `Fs`."""
    variables_by_name = {name: name.partition(".")[0] for name in arrays}
    variable = match_name(variable, list(dict.fromkeys(variables_by_name.values())), "variable", parameter="sheet")
    return {name: array for name, array in arrays.items() if variables_by_name[name] == variable or array.ndim == 0}


def _strip_structure_names(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return `arrays` keyed by `heave` in place of `run.heave`, unless two keys would then be equal."""
    stripped = {name.rpartition(".")[2]: array for name, array in arrays.items()}
    return stripped if len(stripped) == len(arrays) else arrays
