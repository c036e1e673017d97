"""Rainflow counts (ASTM E1049) and damage-equivalent loads.

    DEL = (Σ n Δ^m / N)^(1/m)

is the range which, repeated N times, does the damage of the n cycles of each range Δ under a Wöhler exponent m. Half
cycles count as 0.5, and there is no correction for the mean.

Counting is by the four-point rule, which gives the standard's damage: of four turning points in a row, the middle two
are a full cycle if their range lies within the outer two's. What is left at the end is half cycles. It runs in
compiled code, so that a batch of runs never has to leave its device.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PyTree, ScalarLike
from numpy.typing import ArrayLike

from owtjax.backend.signal_execution import run_scalar_loop
from owtjax.channels import STEEL_WOHLER_EXPONENT
from owtjax.errors import InputError

MIN_PADDED_SIZE = 4096
STACK_PADDING = 3  # copies of the first point below it, so that the stack always has four points to read

type CycleMeasure = Callable[[Array, Array], PyTree]  # from the values at a cycle's two ends
type RainflowState = tuple[Array, Array, Array, Array]  # stack, index of its top, top four points, next sample's index


class RainflowCycles(NamedTuple):
    """One entry for each full or half cycle.

    Attributes:
        ranges: The peak-to-peak range, (cycles,), in the series' unit.
        means: The midpoint of that range, (cycles,).
        counts: 1 for a full cycle and 0.5 for a half cycle, (cycles,).
    """

    ranges: np.ndarray
    means: np.ndarray
    counts: np.ndarray


def count_cycles(x: ArrayLike) -> RainflowCycles:
    """Count the rainflow cycles of a series.

    Args:
        x: The samples, (samples,), in any unit.

    Returns:
        The range, mean and count of each cycle.

    Raises:
        InputError: `x` is not one finite series.
    """
    with jax.enable_x64():
        (ranges, means), counts = jax.device_get(_measure_cycles(_pad_series(x), _compute_range_and_mean))
    is_cycle = ranges > 0
    return RainflowCycles(ranges[is_cycle], means[is_cycle], counts[is_cycle])


def damage_equivalent_load(
    x: ArrayLike, sample_rate: float, exponent: float = STEEL_WOHLER_EXPONENT, frequency: float = 1.0
) -> float:
    """Return the damage-equivalent load of a series, over the time from its first sample to its last.

    Args:
        x: The load, (samples,), in any unit.
        sample_rate: Samples per second, in Hz.
        exponent: The Wöhler exponent m: usually 4 for steel and 10 for composites.
        frequency: The frequency of the equivalent cycles, in Hz.

    Returns:
        The peak-to-peak range of the equivalent cycles, in the unit of `x`.

    Raises:
        InputError: `x` is not one finite series, or another argument is not positive.
    """
    for parameter, value in {"sample_rate": sample_rate, "exponent": exponent, "frequency": frequency}.items():
        if value <= 0:
            raise InputError(f"{parameter} must be positive, not {value}.", parameter=parameter)
    cycle_count = frequency * max(np.size(x) - 1, 1) / sample_rate
    with jax.enable_x64():
        return compute_equivalent_ranges(_pad_series(x), (float(exponent),), cycle_count).item()


@partial(jax.jit, static_argnames="exponents")
def compute_equivalent_ranges(
    x: Float[Array, " samples"], exponents: tuple[float, ...], cycle_count: ScalarLike
) -> Float[Array, " exponents"]:
    """Return the damage-equivalent load of `x` under each of the Wöhler `exponents`, for N = `cycle_count` cycles."""
    ranges, counts = _measure_cycles(x, _compute_range)
    max_range = jnp.ptp(x)  # relative to it, the powers cannot overflow
    ranges /= jnp.where(max_range > 0, max_range, 1)
    powers = [exponent if exponent % 1 else int(exponent) for exponent in exponents]  # integer powers are far faster
    damage = jnp.stack([jnp.sum(counts * ranges**power) for power in powers])
    return max_range * (damage / cycle_count) ** (1 / np.array(exponents))


def _pad_series(x: ArrayLike) -> np.ndarray:
    """Check `x`, and repeat its last value up to a power-of-two length, so that few lengths need compiling."""
    x = np.asarray(x, float)
    if x.ndim != 1:
        raise InputError(f"rainflow counting needs one series, but x has the shape {x.shape}.", parameter="x")
    if not np.isfinite(x).all():
        index = np.isfinite(x).argmin()
        raise InputError(f"rainflow counting allows no missing samples, but x[{index}] is {x[index]}.", parameter="x")
    padding = (0, max(MIN_PADDED_SIZE, 1 << len(x).bit_length()) - len(x))
    return np.pad(x, padding, "edge") if len(x) else np.pad(x, padding)


def _compute_range(start: Array, end: Array) -> Array:
    """Return the range of a cycle between the values `start` and `end`."""
    return jnp.abs(end - start)


def _compute_range_and_mean(start: Array, end: Array) -> tuple[Array, Array]:
    """Return the range and the midpoint of a cycle between the values `start` and `end`."""
    return _compute_range(start, end), (start + end) / 2


@partial(jax.jit, static_argnames="measure")
def _measure_cycles(x: Float[Array, " samples"], measure: CycleMeasure) -> tuple[PyTree, Array]:
    """Return `measure(start, end)` and the count, 1 or 0.5, of each cycle of `x`. Unused entries have start == end."""
    full_cycles, stack, top = run_scalar_loop(partial(_apply_four_point_rule, measure=measure), x)
    is_on_stack = jnp.arange(1, len(stack)) <= top
    half_cycles = measure(stack[:-1], jnp.where(is_on_stack, stack[1:], stack[:-1]))
    step_count = _count_rainflow_steps(len(x))
    counts = jnp.where(jnp.arange(step_count + len(stack) - 1) < step_count, 1, 0.5)
    return jax.tree.map(jnp.append, full_cycles, half_cycles), counts


def _count_rainflow_steps(sample_count: int) -> int:
    """Return the loop length for `sample_count` samples: a step to read each, and one for each possible cycle."""
    return sample_count + sample_count // 2


def _apply_four_point_rule(x: Float[Array, " samples"], measure: CycleMeasure) -> tuple[PyTree, Array, Array]:
    """Return `measure(start, end)` of the full cycles of `x`, the stack of turning points left, and its top's index.

    Each step closes a cycle or else reads a sample, so every series of one length takes the same number of steps.
    """

    def advance_stack(state: RainflowState, _: None) -> tuple[RainflowState, PyTree]:
        """Close the cycle b–c among the top four points a, b, c, d if the rule allows it, or else read a sample."""
        stack, top, (a, b, c, d), sample_index = state
        has_four_points = top >= STACK_PADDING + 3
        closes_cycle = has_four_points & (jnp.abs(c - b) <= jnp.minimum(jnp.abs(b - a), jnp.abs(d - c)))
        sample = jax.lax.dynamic_index_in_dim(x, sample_index, keepdims=False)
        reverses = jnp.where(sample > d, d <= c, (sample < d) & (d >= c))
        top = jnp.where(closes_cycle, top - 2, top + reverses)
        stack = jax.lax.dynamic_update_index_in_dim(stack, jnp.where(closes_cycle, d, sample), top, 0)
        top_four = jax.lax.dynamic_slice_in_dim(stack, top - 3, 4)  # read after the write, which then needs no copy
        return (stack, top, top_four, sample_index + ~closes_cycle), measure(b, jnp.where(closes_cycle, c, b))

    stack = jnp.full(len(x) + STACK_PADDING, x[0])
    initial_state = stack, jnp.int32(STACK_PADDING), stack[:4], jnp.int32(0)
    (stack, top, *_), full_cycles = jax.lax.scan(advance_stack, initial_state, length=_count_rainflow_steps(len(x)))
    return full_cycles, stack, top
