"""Writing a record as a NetCDF file."""

from typing import Any

import xarray as xr

from owtjax.errors import InputError
from owtjax.io.store.format_version import add_version_attrs
from owtjax.io.store.output import PathLike, write_file_atomically

_READER_ATTRS = ("source", "notes")  # these describe one reading of a file, not the data


def write_netcdf(record: xr.Dataset, path: PathLike) -> None:
    """Write `record` atomically to `path` as NetCDF 4, with its attributes and the versions."""
    for name in record.data_vars:
        if "/" in str(name):
            problem = f'{path}: NetCDF allows no "/" in a name such as "{name}".'
            raise InputError(problem, advice="Write a .csv file instead.")
    attrs = select_stored_attrs(record)
    stored = record.assign_coords(time=record.time.assign_attrs(units="s")).drop_encoding()
    stored.attrs = add_version_attrs(
        {key: str(value) if isinstance(value, bool | dict) else value for key, value in attrs.items()}
    )
    # HDF5 cannot recover from a full disk, so the file is built in memory.
    with write_file_atomically(path) as temporary_path:
        temporary_path.write_bytes(stored.to_netcdf(engine="h5netcdf"))


def select_stored_attrs(record: xr.Dataset) -> dict[str, Any]:
    """Return the attributes of `record` that a file stores: all but `source`, `notes` and those that are None."""
    return {key: value for key, value in record.attrs.items() if key not in _READER_ATTRS and value is not None}
