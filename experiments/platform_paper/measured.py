"""Read and validate measured records for the papers' methods."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from owtjax import InputError, read_record
from owtjax.io.records.record import get_channel
from owtjax.signal.checks import check_spacing

SAMPLE_RATE_TOLERANCE = 0.005  # relative


def read_measured_records(
    paths: Sequence[Path], target: str, inputs: Sequence[str] = ()
) -> tuple[list[pd.DataFrame], str]:
    """Read records that share a sample rate and units.

    Args:
        paths: The files.
        target: The channel to forecast.
        inputs: The other channels to keep. By default, all those of the first file.

    Returns:
        A table for each file, with the target as its first column, and the target's unit.

    Raises:
        InputError: If rates or units differ, or a channel is absent, constant, incomplete or unevenly spaced.
    """
    records = [read_record(path) for path in paths]
    reference = records[0]
    requested_names = (target, *(inputs or reference.data_vars))
    names = list(dict.fromkeys(str(get_channel(reference, name).name) for name in requested_names))
    for path, record in zip(paths, records, strict=True):
        if not np.isclose(record.sample_rate, reference.sample_rate, rtol=SAMPLE_RATE_TOLERANCE):
            raise InputError(f"{path} is at {record.sample_rate:g} Hz, and {paths[0]} at {reference.sample_rate:g}.")
        for name in names:
            samples = get_channel(record, name)
            if samples.units != reference[name].units:
                raise InputError(
                    f'"{name}" has another unit in {path} ("{samples.units}") '
                    f'than in {paths[0]} ("{reference[name].units}").'
                )
            if not samples.std(skipna=False) > 0:
                raise InputError(f'"{name}" in {path} is constant or has missing samples.')
        check_spacing(record.time, record.sizes["time"])
    tables = [pd.DataFrame({name: get_channel(record, name) for name in names}) for record in records]
    return tables, reference[names[0]].units
