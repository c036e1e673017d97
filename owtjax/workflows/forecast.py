"""Use a trained model on records and streams: forecast, monitor, save and load."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import xarray as xr
from tqdm import tqdm

from owtjax.errors import InputError
from owtjax.forecast.forecaster import Forecast, Forecaster, OnlineUpdate, predict_in_chunks
from owtjax.forecast.monitor import ControlChart, build_control_chart, compute_squared_errors, count_subset_origins
from owtjax.forecast.physics_model import PhysicsModel
from owtjax.forecast.series import MAX_IMPUTED_GAP, iterate_chunks
from owtjax.forecast.streaming import Stream
from owtjax.io.records.record import read_record
from owtjax.io.records.sources import RecordSource
from owtjax.io.store.models import read_model, write_model
from owtjax.io.store.output import PathLike, write_directory_atomically
from owtjax.workflows.forecast_inputs import Sources, extract_channels, read_records, warn_if_out_of_distribution
from owtjax.workflows.live_forecast import forecast_text_lines

ORIGINS_PER_CHUNK = 1024


class PreparedRecord(NamedTuple):
    """A record that is ready to forecast from."""

    time: np.ndarray  # (rows,), s
    series: np.ndarray  # (rows, inputs), scaled
    origins: np.ndarray  # the rows to forecast from
    update: OnlineUpdate  # it has learned from the origins before these


@dataclass(frozen=True, eq=False, repr=False)
class RecordForecaster(Forecaster):
    """A forecaster that reads records and saves itself. It is a pytree whose leaves are its weights.

    Attributes:
        training_metadata: The records, sample counts and settings that it was trained with, as JSON values.
        physics: Its case, if it is a physics model.
    """

    training_metadata: dict[str, Any] = field(default_factory=dict)
    physics: PhysicsModel | None = None

    @property
    def metadata(self) -> dict[str, Any]:
        """The "training" entry of `model.json`: `training_metadata`, and `physics` if there is one."""
        if self.physics is None:
            return self.training_metadata
        return {**self.training_metadata, "physics": self.physics.model_dump(exclude_none=True)}

    @property
    def provenance(self) -> dict[str, Any]:
        """The attributes of a file of its results: the model's name, and how it was trained."""
        return {"model": self.name, "training": self.metadata}

    def forecast(self, record: RecordSource, *, every_origin: bool = False) -> Forecast:
        """Forecast from the end of a record.

        Args:
            record: A path or a table that holds the model's inputs, at its sample rate.
            every_origin: Forecast from every sample that ends a complete window, not from the last alone.

        Returns:
            The forecast in the model's units, with a 90% interval. `every_origin` adds a leading axis of origins.

        Raises:
            InputError: If `record` does not suit the model, or has no complete window where one is needed.
        """
        time, series, origins, update = self._prepare_record(record, every_origin)
        return self.forecast_from_origins(series, origins, time[origins] if every_origin else time[origins[0]], update)

    def forecast_in_chunks(self, record: RecordSource, *, every_origin: bool = False) -> tuple[int, Iterator[Forecast]]:
        """Forecast as `forecast` does, but lazily, so that a long `record` takes little memory.

        Returns:
            The number of origins, and an iterator over their forecasts, ORIGINS_PER_CHUNK origins at a time.
        """
        time, series, origins, update = self._prepare_record(record, every_origin)
        origin_chunks = iterate_chunks(origins, ORIGINS_PER_CHUNK)
        return len(origins), (self.forecast_from_origins(series, chunk, time[chunk], update) for chunk in origin_chunks)

    def forecast_lines(self, lines: Iterable[str], **reading_options: Any) -> Iterator[Forecast]:
        """Yield a forecast for each of the `lines` of a text table as it arrives, once a window is complete.

        `reading_options` are the keywords of `read_record`.
        """
        return forecast_text_lines(self.stream(), lines, **reading_options)

    def stream(self) -> Stream:
        """Return an empty stream, whose `update` method takes one sample at a time and forecasts from it."""
        return Stream(self)

    def monitor(
        self,
        records: Sources,
        *,
        subset: int | None = None,
        weight: float = 0.2,
        coefficient: float = 4.0,
        progress: bool = False,
    ) -> dict[str, ControlChart]:
        """Chart the model's errors on new records against control limits from its training record.

        Args:
            records: One record or a list of them, with the model's inputs and targets.
            subset: The samples in each subset. By default, a 24th of the training record.
            weight: λ, the weight of the newest subset in the moving average, in (0, 1].
            coefficient: X, the standard deviations from the mean to the EWMA limits.
            progress: Whether to show a progress bar.

        Returns:
            The dual-stage EWMA chart of each target, by name.

        Raises:
            InputError: If an option is out of range, or a record does not suit the model or is shorter than a subset.
        """
        if not 0 < weight <= 1:
            raise InputError(f"the weight must be above 0 and at most 1, not {weight}.", parameter="weight")
        if not 0 < coefficient < np.inf:
            raise InputError(f"the coefficient must be finite and above 0, not {coefficient}.", parameter="coefficient")
        origins_per_subset = count_subset_origins(self, subset)
        errors_by_record: dict[str, tuple[np.ndarray, np.ndarray]] = {}
        for number, record in enumerate(read_records(records), 1):
            source = record.attrs["source"]
            label = f"{source} ({number})" if source in errors_by_record else source
            errors_by_record[label] = self._compute_monitored_errors(record, origins_per_subset, progress)
        return {
            target.name: build_control_chart(self, column, errors_by_record, origins_per_subset, weight, coefficient)
            for column, target in enumerate(self.layout.target_channels)
        }

    def save(self, path: PathLike) -> None:
        """Write the model as a directory that `load_forecaster` opens.

        Args:
            path: The directory. An earlier model there is replaced atomically.

        Raises:
            InputError: If `path` holds anything but a model, or cannot be written.
        """
        with write_directory_atomically(path, "model") as directory:
            self.write_files(directory)

    def write_files(self, directory: Path) -> None:
        """Write the model's files into an empty `directory`."""
        write_model(self, directory, self.metadata)

    def set_case_keys(self, settings: Mapping[str, Any]) -> Self:
        """Return a copy of a physics model whose case has `settings`, such as `{"wind.file": "today.bts"}`.

        Raises:
            InputError: If the model runs no case when it forecasts, or a key or value is invalid.
        """
        if self.physics is None or not self.physics.previewed:
            raise InputError(
                "only a physics model with a wind or wave file runs a case, so this one has no keys to set.",
                parameter="settings",
            )
        from owtjax.workflows.physics_preview import update_case  # the simulator is slow to import

        return replace(self, physics=update_case(self.physics, settings))

    def _add_simulated_inputs(self, record: xr.Dataset) -> xr.Dataset:
        """Return `record` with the channels that a physics model's case supplies; for other models, unchanged."""
        if self.physics is None or not self.physics.previewed:
            return record
        from owtjax.workflows.physics_preview import add_preview_channels  # the simulator is slow to import

        return add_preview_channels(record, self.physics, self.layout.horizon)

    def _prepare_record(self, source: RecordSource, every_origin: bool) -> PreparedRecord:
        """Read, check and scale the record `source`, and select its last origin or, with `every_origin`, all."""
        layout = self.layout
        record = self._add_simulated_inputs(read_record(source))
        name = record.attrs["source"]
        time, values = extract_channels(record, layout, layout.input_channels)
        series, origins = self.prepare_inputs(values)
        if not len(origins):
            problem = f"holds {record.sizes['time']:,} samples" if len(time) < layout.window else "has too many gaps"
            required_samples = layout.window + layout.longest_preview
            raise InputError(f"{name} {problem}; the model needs {required_samples:,} in a row of every input.")
        if not every_origin and origins[-1] != len(time) - 1:
            raise InputError(
                f"{name} has a gap of over {MAX_IMPUTED_GAP} samples in its last {layout.window:,}, so there is no "
                "forecast from its end.",
                advice=f"The last whole window ends at {time[origins[-1]]:.15g} s: give that as --stop.",
            )
        warn_if_out_of_distribution(name, values, layout)
        origins = origins[np.isfinite(time[origins])]
        update = self.create_online_update(np.isnan(values))
        if every_origin:
            return PreparedRecord(time, series, origins, update)
        if self.updating:
            for earlier_origins, windows, (forecasts,) in predict_in_chunks(
                [self.predictor], series, origins[:-1], layout
            ):
                update(earlier_origins, windows, forecasts)
        return PreparedRecord(time, series, origins[-1:], update)

    def _compute_monitored_errors(
        self, record: xr.Dataset, origins_per_subset: int, progress: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the times (origins,) in s and the mean squared scaled errors (origins, targets) along `record`.

        Raises:
            InputError: If `record` has fewer origins than `origins_per_subset`.
        """
        layout = self.layout
        name = record.attrs["source"]
        time, values = extract_channels(self._add_simulated_inputs(record), layout, layout.channels)
        with tqdm(desc=name, unit=" origins", disable=not progress, leave=False, mininterval=0.5) as bar:
            origins, errors = compute_squared_errors(self, values, bar.update)
        if len(origins) < origins_per_subset:
            required_samples = layout.window + layout.horizon + origins_per_subset * int(self.uncertainty.spacing)
            raise InputError(
                f"{name} is too short for one subset, which needs {required_samples:,} samples in a row.",
                parameter="subset",
            )
        origin_times = pd.Series(time).ffill().to_numpy()[origins]  # an imputed sample has no time of its own
        return origin_times, errors


def load_forecaster(path: PathLike, network: type | None = None) -> RecordForecaster:
    """Open a saved model. Nothing in its directory is imported or run.

    Args:
        path: The directory that `train` or `run` wrote.
        network: The class of your own network, if the model was trained with one that has not been imported.

    Returns:
        The model. It is a pytree whose leaves are its weights, so `eqx.filter_grad` and `jax.jit` accept it.

    Raises:
        InputError: If `path` holds no model, a damaged one or one in a later format, or `network` is missing.
    """
    forecaster, training_metadata, physics = read_model(path, network)
    return RecordForecaster(**vars(forecaster), training_metadata=training_metadata, physics=physics)
