"""From records and the names of their channels to the dataset that models are fitted to."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr

from owtjax.errors import InputError
from owtjax.forecast.dataset import ForecastDataset, build_dataset
from owtjax.forecast.layout import ForecastLayout, ModelChannel
from owtjax.forecast.settings import TrainingSettings
from owtjax.io.records.record import get_channel
from owtjax.workflows.forecast_inputs import extract_channels


@dataclass(frozen=True)
class ChannelSelection:
    """The channels that a user chose for a model, by name.

    Attributes:
        targets: The channels to forecast.
        inputs: The channels to forecast from, or None for every channel that the records share.
        previews: The inputs that are known in advance, each with its number of samples.
    """

    targets: Sequence[str]
    inputs: Sequence[str] | None
    previews: Mapping[str, int]


def assemble_dataset(
    records: Sequence[xr.Dataset], selection: ChannelSelection, settings: TrainingSettings
) -> ForecastDataset:
    """Return the channels of `selection` in `records`, in the first record's units, split and scaled for fitting.

    Raises:
        InputError: If a channel is unknown or cannot have its role, or the records are too short for `settings`.
    """
    layout = _build_layout(records, selection, settings)
    extracted = [extract_channels(record, layout, layout.channels) for record in records]
    return build_dataset(extracted, layout, settings.test_fraction, are_inputs_explicit=bool(selection.inputs))


def resolve_channel_name(record: xr.Dataset, name: str) -> str:
    """Return the spelling in `record` of the channel that a user calls `name`. Raise InputError if it has none."""
    return str(get_channel(record, name).name)


def _build_layout(
    records: Sequence[xr.Dataset], selection: ChannelSelection, settings: TrainingSettings
) -> ForecastLayout:
    """Return the unscaled layout of `selection`, with the first record's units and rate. An unset window is 0."""
    if not selection.targets:
        raise InputError("training needs a target.", parameter="target")
    first_record = records[0]

    def resolve_names(names: Iterable[str]) -> list[str]:
        """Return the first record's spelling of `names`, without duplicates."""
        return list(dict.fromkeys(resolve_channel_name(first_record, name) for name in names))

    targets = resolve_names(selection.targets)
    previews = {resolve_channel_name(first_record, name): samples for name, samples in selection.previews.items()}
    shared_names = [str(name) for name in first_record.data_vars if all(name in record for record in records)]
    requested_inputs = [*shared_names, *targets] if selection.inputs is None else selection.inputs
    inputs = resolve_names([*requested_inputs, *previews])
    if not inputs:
        raise InputError("the list of inputs is empty.", parameter="inputs")
    _check_previews(previews, targets, settings.window)

    names = [name for name in targets if name in inputs]
    names += sorted(set(inputs) - set(targets))  # so that the order of a file's columns does not affect the model
    names += [name for name in targets if name not in inputs]
    return ForecastLayout(
        channels=tuple(
            ModelChannel(name, first_record[name].attrs["units"], int(previews.get(name, 0))) for name in names
        ),
        inputs=len(inputs),
        targets=tuple(names.index(name) for name in targets),
        sample_rate=first_record.attrs["sample_rate"],
        window=settings.window or 0,
        horizon=settings.horizon,
    )


def _check_previews(previews: Mapping[str, int], targets: Sequence[str], window: int | None) -> None:
    """Raise InputError if one of `previews` is among `targets`, or is not a whole number of samples below `window`."""
    for name, samples in previews.items():
        if name in targets:
            raise InputError(f'"{name}" is a target, so it cannot be known ahead.', parameter="ahead")
        if not isinstance(samples, int | np.integer) or not 1 <= samples < (window or np.inf):
            raise InputError(
                f'"{name}" must be known ahead by a whole number of samples, from 1 to window - 1, not {samples!r}.',
                parameter="ahead",
            )
