"""The readers of xarray Datasets and of NetCDF files."""

from collections.abc import Hashable
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from owtjax.errors import InputError
from owtjax.io.records.columns import Column, RawTable, check_table_size
from owtjax.io.records.options import ReaderOptions
from owtjax.io.records.time_names import TimeNameRank, find_stated_rate, rank_time_name
from owtjax.io.store.format_version import check_format


def convert_dataset(dataset: xr.Dataset, time_column: str | None) -> RawTable:
    """Return as columns the variables of `dataset` along its time dimension: that of `time_column`, if it is given."""
    check_format(dataset.attrs, "it")
    dimension = _find_time_dimension(dataset, time_column)
    variables = {str(name): variable for name, variable in dataset.variables.items() if dimension in variable.dims}
    value_count = sum(variable.size for variable in variables.values())
    check_table_size(value_count, value_count // max(dataset.sizes[dimension], 1))
    columns = [column for name in variables for column in _split_variable(dataset, name, variables[name], dimension)]
    return RawTable(columns, sample_rate=find_stated_rate(dataset.attrs), attrs=dict(dataset.attrs))


def read_netcdf(path: Path, options: ReaderOptions) -> RawTable:
    """Return the columns of the NetCDF 3 or 4 file at `path`. `options.sheet` names a group."""
    with path.open("rb") as file:
        is_netcdf3 = file.read(3) == b"CDF"
    engine_options: dict[str, Any] = {"engine": "scipy"} if is_netcdf3 else {"engine": "h5netcdf", "phony_dims": "sort"}
    if not is_netcdf3:
        _check_hdf5_root(path)
    with xr.open_dataset(
        path,
        group=options.sheet,
        decode_times=False,
        decode_timedelta=False,
        create_default_indexes=False,
        **engine_options,
    ) as dataset:
        return convert_dataset(dataset, options.time_column)


def _check_hdf5_root(path: Path) -> None:
    """Let h5py raise if the root attributes of `path` are damaged; h5netcdf would also crash in its destructor."""
    import h5py

    with h5py.File(path) as file:
        dict(file.attrs)


def _find_time_dimension(dataset: xr.Dataset, time_column: str | None) -> Hashable:
    """Return the dimension of `time_column`, or else of the 1-D variable of `dataset` that most resembles time."""
    vectors = {str(name): variable for name, variable in dataset.variables.items() if variable.ndim == 1}
    if not vectors:
        raise InputError("it holds no variable along time.")

    def rank_vector(name: str) -> tuple[bool, bool, int, int]:
        """Return a sort key of the variable `name`: requested, not a scalar, named or typed as time, long."""
        variable = vectors[name]
        holds_dates = variable.dtype.kind == "M" or " since " in str(variable.attrs.get("units"))
        time_rank = max(rank_time_name(name), TimeNameRank.PARTIAL if holds_dates else TimeNameRank.NONE)
        return name == time_column, variable.size > 1, time_rank, variable.size

    return vectors[max(vectors, key=rank_vector)].dims[0]


def _split_variable(dataset: xr.Dataset, name: str, variable: xr.Variable, time_dimension: Hashable) -> list[Column]:
    """Return a column for each label of the other dimensions of `variable`, named as in `acceleration_x`.

    The labels are the coordinates of `dataset`. A dimension of length 1 adds nothing to `name`.
    """
    other_dimensions = [dimension for dimension in variable.dims if dimension != time_dimension]
    array = variable.transpose(*other_dimensions, time_dimension).to_numpy()
    labels = [dataset[dimension].values.astype(str) for dimension in other_dimensions]
    attrs = dict(variable.attrs)
    unit = str(attrs.pop("units", None) or attrs.pop("unit", ""))
    columns = []
    for indices in np.ndindex(array.shape[:-1]):
        suffixes = [names[index] for names, index in zip(labels, indices, strict=True) if len(names) > 1]
        columns.append(Column("_".join([name, *suffixes]), array[indices], unit, attrs))
    return columns
