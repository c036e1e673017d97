"""The readers of pandas DataFrames and of Parquet files."""

from importlib.util import find_spec
from pathlib import Path

import pandas as pd

from owtjax.errors import InputError
from owtjax.io.records.columns import Column, RawTable, check_table_size
from owtjax.io.records.options import ReaderOptions
from owtjax.io.records.time_names import TimeNameRank, rank_time_name


def convert_data_frame(frame: pd.DataFrame) -> RawTable:
    """Return the columns of `frame`, preceded by its index if that is named or holds floats or times."""
    check_table_size(frame.size, frame.shape[1])
    columns = [_convert_series(frame.iloc[:, index]) for index in range(frame.shape[1])]
    if frame.index.name is not None or frame.index.dtype.kind in "fMm":
        has_time_column = any(rank_time_name(str(name)) == TimeNameRank.EXACT for name in frame.columns)
        index_name = frame.index.name or ("index" if has_time_column else "time")
        columns.insert(0, _convert_series(frame.index.to_series(name=index_name)))
    return RawTable(columns, has_header=not isinstance(frame.columns, pd.RangeIndex), attrs=dict(frame.attrs))


def read_parquet(path: Path, options: ReaderOptions) -> RawTable:
    """Return the columns of the Parquet file at `path`, which needs the optional pyarrow. No option applies."""
    if find_spec("pyarrow") is None:
        raise InputError("it is Parquet, which needs pyarrow.", advice='Install it with: pip install "pyarrow>=17"')
    from pyarrow import parquet

    metadata = parquet.read_metadata(path)
    check_table_size(metadata.num_rows * metadata.num_columns, metadata.num_columns)
    return convert_data_frame(pd.read_parquet(path))


def _convert_series(series: pd.Series) -> Column:
    """Return `series` as a column, with date-times in UTC. The second level of a MultiIndex name is the unit."""
    header, unit = series.name[:2] if isinstance(series.name, tuple) else (series.name, "")
    if isinstance(series.dtype, pd.DatetimeTZDtype):
        series = series.dt.tz_convert(None)
    return Column.from_header(str(header), series.to_numpy(), str(unit).strip("()[]"))
