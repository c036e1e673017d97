"""A trained forecaster: a pytree that scales a window, applies a predictor, and restores units and adds intervals."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, fields
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np

from owtjax.errors import InputError
from owtjax.forecast.intervals import Uncertainty
from owtjax.forecast.layout import ForecastLayout
from owtjax.forecast.linear.updating import OnlineUpdater, UpdateBand
from owtjax.forecast.predictor import BATCH_SIZE, Predictor
from owtjax.forecast.series import find_complete_windows, gather_windows, impute_short_gaps, iterate_chunks
from owtjax.forecast.window_decomposition import AnyArray

# Windows are extracted a few batches at a time: more batches for small windows, to save calls.
WINDOW_VALUES_PER_CHUNK_ROW = 2**15
MAX_BATCHES_PER_CHUNK = 8

# From origins, their scaled windows and their scaled forecasts, to the forecasts after online updating.
type OnlineUpdate = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Forecast:
    """Forecasts in the targets' units, with a 90% interval.

    The axes of `mean`, `lower` and `upper` are origin (absent for a single origin), lead, and target (absent for a
    single target).

    Attributes:
        origin: The time in s of the last sample that each forecast read.
        mean: The expected values.
        lower: The interval's lower end.
        upper: The interval's upper end.
        targets: The names of the channels.
    """

    origin: np.ndarray
    mean: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    targets: tuple[str, ...]
    _error_scales: np.ndarray = field(repr=False)  # (origins, 1 or horizon, targets), relative to training
    _error_paths: np.ndarray = field(repr=False)  # (paths, horizon, targets): held-out errors at an error scale of 1

    def probability(self, above: float = np.inf, below: float = -np.inf, target: str | None = None) -> np.ndarray:
        """Return the probability that a target passes either limit at some sample within the horizon.

        Args:
            above: The upper limit, in the target's unit.
            below: The lower limit, in the target's unit.
            target: The channel that the limits apply to. It is required if there are several targets.

        Returns:
            A probability for each origin, with the shape of `origin`.

        Raises:
            InputError: If `target` is not one of the targets, or `below` is not less than `above`.
        """
        if target not in self.targets and (target is not None or len(self.targets) > 1):
            raise InputError(f"a limit needs one of the targets: {', '.join(self.targets)}.", parameter="target")
        if not below < above:
            raise InputError(f"below={below:g} must be less than above={above:g}.", parameter="below")
        column = self.targets.index(target) if target else 0
        error_paths = np.concatenate([self._error_paths[..., column], -self._error_paths[..., column]])
        means = self.mean.reshape(-1, *self._error_paths.shape[1:])[..., column]
        probabilities = []
        for mean, error_scale in zip(means, self._error_scales[..., column], strict=True):
            futures = mean + error_scale * error_paths
            passes_limit = (futures.max(axis=1) > above) | (futures.min(axis=1) < below)
            probabilities.append(passes_limit.mean())
        return np.reshape(probabilities, np.shape(self.origin))[()]


class _StaticFields(dict[str, object]):
    """The fields of a forecaster that are not weights, by name, as the auxiliary data of its pytree.

    They hold arrays and tables, which `==` cannot compare, so they are compared by identity. A forecaster therefore
    has the same tree structure as its gradient and as any copy with other weights, but not as another forecaster.
    """

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, _StaticFields)
            and self.keys() == other.keys()
            and all(value is other[name] for name, value in self.items())
        )

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(tuple(map(id, self.values())))


@jax.tree_util.register_pytree_with_keys_class
@dataclass(frozen=True, eq=False)
class Forecaster:
    """A trained model. It is a pytree, as is any subclass, and its leaves are those of `predictor`.

    Attributes:
        name: The model's name in scores and reports.
        layout: The channels with their scaling, the sample rate, the window and the horizon.
        predictor: The map from scaled windows to scaled forecasts, with any decomposition.
        uncertainty: The held-out errors that give intervals and probabilities.
        updating: The initial state of online updating for each band of leads. It is empty in a frozen model.
    """

    name: str
    layout: ForecastLayout
    predictor: Predictor
    uncertainty: Uncertainty
    updating: tuple[UpdateBand, ...] = field(default=(), kw_only=True)

    def __init_subclass__(cls) -> None:
        jax.tree_util.register_pytree_with_keys_class(cls)

    def tree_flatten_with_keys(self) -> tuple[list[tuple[jax.tree_util.GetAttrKey, Predictor]], _StaticFields]:
        """Return the pytree's one child, `predictor`, and the other fields as auxiliary data."""
        static_fields = _StaticFields({entry.name: getattr(self, entry.name) for entry in fields(self)})
        del static_fields["predictor"]
        return [(jax.tree_util.GetAttrKey("predictor"), self.predictor)], static_fields

    @classmethod
    def tree_unflatten(cls, static_fields: _StaticFields, children: Sequence[Predictor]) -> Self:
        """Return the forecaster that `tree_flatten_with_keys` split into `children` and `static_fields`."""
        return cls(predictor=children[0], **static_fields)  # type: ignore[arg-type]

    def __repr__(self) -> str:
        layout = self.layout
        targets = ", ".join(channel.label for channel in layout.target_channels)
        inputs = ", ".join(channel.label for channel in layout.input_channels)
        sizes = f"{layout.horizon} samples ahead from {layout.window}, at {layout.sample_rate:g} Hz"
        return f"Forecaster({self.name}: {targets} from {inputs}; {sizes})"

    def __call__(self, windows: AnyArray) -> AnyArray:
        """Return the mean forecasts, without online updating. Both `windows` and the weights can be traced.

        Args:
            windows: Samples of `layout.input_channels` in their units, with shape (batch, window, inputs).

        Returns:
            The targets in their units, with shape (batch, horizon, targets).
        """
        scaled_windows = self.layout.scale_values(windows)  # type: ignore[type-var]
        if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(self)):
            scaled_windows = jnp.asarray(scaled_windows)  # NumPy cannot index with a traced array
        return self.layout.unscale_targets(self.predictor(scaled_windows))  # type: ignore[type-var]

    def prepare_inputs(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Scale the inputs among `values` (rows, channels), and impute their short dropouts.

        Returns:
            The scaled series (rows, inputs), and the indices of the rows that end a complete window.
        """
        layout = self.layout
        series = layout.scale_values(values[:, : layout.inputs])
        impute_short_gaps(series, np.isnan(series), layout.recurrences[:, : layout.inputs])
        return series, np.flatnonzero(find_complete_windows(series, layout.window))

    def create_online_update(self, missing: np.ndarray) -> OnlineUpdate:
        """Return a stateful function that refits the forecasts online along one record, in order of origin.

        `missing` (rows, channels) marks the record's values that were not measured.
        """
        learner = OnlineUpdater(self.layout, self.updating)
        is_unmeasured = np.all(missing[:, : self.layout.inputs], axis=1)
        return lambda origins, windows, forecasts: learner(origins, windows, forecasts, is_unmeasured[origins])

    def compute_error_scale(self, windows: np.ndarray) -> np.ndarray:
        """Return the expected size of the errors after scaled `windows`, relative to that in training.

        The result has shape (batch, 1 or horizon, targets).
        """
        error_scale = self.uncertainty.compute_error_scale(self.layout, windows)
        guard = self.predictor.guard
        return error_scale if guard is None else error_scale * guard.compute_interval_widening(windows)

    def forecast_from_origins(
        self, series: np.ndarray, origins: np.ndarray, times: np.ndarray | float, update: OnlineUpdate | None = None
    ) -> Forecast:
        """Return the forecasts, with their intervals, from the rows `origins` of a scaled `series` (rows, channels).

        `times` are the origins' times in s; a scalar drops the origin axis. `update` applies online updating.
        """
        layout = self.layout
        scaled_means = []
        error_scales = []
        for chunk_origins, windows, (scaled_mean,) in predict_in_chunks([self.predictor], series, origins, layout):
            scaled_means.append(update(chunk_origins, windows, scaled_mean) if update else scaled_mean)
            error_scales.append(self.compute_error_scale(windows))
        mean = layout.unscale_targets(np.concatenate(scaled_means))
        error_scale = np.concatenate(error_scales)
        half_width = error_scale * self.uncertainty.half_width * layout.target_scales
        target_axis = (len(layout.targets),) if len(layout.targets) > 1 else ()
        shape = (*np.shape(times), layout.horizon, *target_axis)
        return Forecast(
            origin=np.asarray(times)[()],
            mean=mean.reshape(shape),
            lower=(mean - half_width).reshape(shape),
            upper=(mean + half_width).reshape(shape),
            targets=tuple(channel.name for channel in layout.target_channels),
            _error_scales=error_scale,
            _error_paths=self.uncertainty.paths * layout.target_scales,
        )


def predict_in_chunks(
    predictors: Sequence[Predictor], series: np.ndarray, origins: np.ndarray, layout: ForecastLayout
) -> Iterator[tuple[np.ndarray, np.ndarray, list[np.ndarray]]]:
    """Forecast from the rows `origins` of a scaled `series` (rows, channels), a chunk of origins at a time.

    Predictors with the same decomposition share each window's components.

    Yields:
        A chunk of `origins`, its windows (chunk, window, inputs), and for each of `predictors` the scaled forecasts
        (chunk, horizon, targets).
    """
    batch_count = int(np.clip(WINDOW_VALUES_PER_CHUNK_ROW // (layout.window * layout.inputs), 1, MAX_BATCHES_PER_CHUNK))
    decompositions = {predictor.decomposition for predictor in predictors}
    for chunk_origins in iterate_chunks(origins, BATCH_SIZE * batch_count):
        windows = gather_windows(series[:, : layout.inputs], chunk_origins, layout.window)
        components = {decompose: None if decompose is None else decompose(windows) for decompose in decompositions}
        forecasts = [
            predictor.predict_in_batches(windows, components[predictor.decomposition]) for predictor in predictors
        ]
        yield chunk_origins, windows, forecasts
