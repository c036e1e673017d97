"""Each channel's statistics over a case's analysis span, taken at the solver's rate and not the record's."""

from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from owtjax.backend.placement import map_rows
from owtjax.dynamics import History
from owtjax.signal.fatigue import compute_equivalent_ranges
from owtjax.simulation.result import Result, compute_index_span

STATISTICS = "mean", "std", "min", "max", "del"


def compute_channel_statistics(result: Result) -> dict[str, dict[str, float]]:
    """Return the mean, std, min, max and 1 Hz damage-equivalent load of each channel of a concrete `result`."""
    history = replace(result.history, series=jax.tree.map(lambda values: values[None], result.series), states={})
    index_spans = np.array([compute_index_span(*result.case.get_analysis_span(), result.fine_rate)])
    rows = jax.device_get(compute_batch_statistics(history, index_spans, result.fine_rate))[0]
    return {name: dict(zip(STATISTICS, row, strict=True)) for name, row in zip(result, rows.tolist(), strict=True)}


@jax.jit
def compute_batch_statistics(
    history: History, index_spans: Int[Array, "cases 2"], sample_rate: float
) -> Float[Array, "cases channels statistics"]:
    """Return the `STATISTICS` of a batch of runs at `sample_rate` Hz, each between its own first and last index."""
    channels = history.channel_types
    exponents = tuple(sorted({channel.wohler_exponent for channel in channels}))
    exponent_indices = np.repeat([exponents.index(channel.wohler_exponent) for channel in channels], len(index_spans))
    series = jnp.vstack([history.series[channel.name] for channel in channels])
    rows = series, jnp.tile(index_spans, (len(channels), 1)), exponent_indices
    statistics = map_rows(partial(_compute_series_statistics, exponents=exponents, sample_rate=sample_rate), rows)
    return statistics.reshape(len(channels), len(index_spans), -1).swapaxes(0, 1)


def _compute_series_statistics(
    row: tuple[Array, Array, Array], exponents: tuple[float, ...], sample_rate: float
) -> Float[Array, " statistics"]:
    """Return the `STATISTICS` of a `row`: a series, its first and last index, and the index of its Wöhler exponent."""
    series, (first, last), exponent_index = row
    index = jnp.arange(len(series))
    is_inside = (first <= index) & (index <= last)
    # Holding the end values outside the span adds no extreme and no cycle.
    held = jnp.where(is_inside, series, jnp.where(index < first, series[first], series[last]))
    offsets = held - series[first]  # so that a large mean costs the standard deviation no digits
    mean = series[first] + offsets.mean(where=is_inside)
    fatigue = compute_equivalent_ranges(held, exponents, jnp.maximum(last - first, 1) / sample_rate)[exponent_index]
    return jnp.stack([mean, offsets.std(where=is_inside), held.min(), held.max(), fatigue])
