"""Sifting: h ← h − (upper envelope + lower envelope) / 2, repeated (Huang et al. 1998).

Each envelope is the natural cubic spline through the maxima, or the minima, and one knot at each end of the signal.
An end knot repeats the nearest extremum, or takes the end sample if that lies outside.

Arrays are (samples, signals), so the signals lie side by side in the processor's vector lanes. A forward sweep finds
the extrema and eliminates the splines' tridiagonal systems; a backward sweep substitutes and evaluates them. Maxima and
minima alternate, so both sweeps hold two envelopes and swap them at each extremum. With the moment m = S''/6, a segment
of width h and chord slope s has the end slopes s − h (2 m₀ + m₁) and s + h (m₀ + 2 m₁).
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from owtjax.backend.row_sweep import fuse_sweeps, map_column_tiles, select_tree, sweep_in_place, sweep_masked

NATURAL_END_COMPLIANCE = 1e20  # gives m = 0 whatever the slope
NO_KNOT_COMPLIANCE = -1  # marks a row at which no segment ends
PLATEAU_TOLERANCE = 16  # changes within this many rounding errors, in a signal of unit size, make no extremum
MIN_SEGMENT_WIDTH = 0.5  # samples; avoids a division by zero in rows whose result is discarded


class Plateau(NamedTuple):
    """The latest run of samples that are equal but for rounding."""

    start: Array  # the index of its first sample
    level: Array


class Knot(NamedTuple):
    """A knot after forward elimination, at which the spline to its left has the slope `slope + compliance * m`."""

    time: Array
    value: Array
    slope: Array
    compliance: Array


class SplineSegment(NamedTuple):
    """value + slope u + 3 moment u² + cubic_coefficient u³, with u counted from the knot at `time`."""

    time: Array
    value: Array
    slope: Array
    moment: Array
    cubic_coefficient: Array

    def compute_value(self, time: Array) -> Array:
        """Return the cubic's value at `time`, in samples from the start of the signal."""
        u = time - self.time
        return self.value + u * (self.slope + u * (3 * self.moment + u * self.cubic_coefficient))


class EliminationState(NamedTuple):
    """The carry of the forward sweep: the current plateau, and the latest knot of each envelope."""

    plateau: Plateau
    newer_knot: Knot
    older_knot: Knot


class SubstitutionState(NamedTuple):
    """The carry of the backward sweep: the current segment of each envelope, and the knot at the latest swap."""

    later_segment: SplineSegment  # the one whose left knot is later
    earlier_segment: SplineSegment
    join_time: Array  # of the right knot of `earlier_segment`
    cubic_jump: Array  # the change of the cubic coefficient at that knot


def extract_first_mode(x: Array, length: Array, sift_count: int) -> Array:
    """Return the first intrinsic mode function of each column of `x[:length]`, after `sift_count` sifts.

    The result has the shape of `x`, (samples, signals). It is zero from row `length` on, and in a column without both
    a maximum and a minimum.
    """

    def compute_tile_mode(tile: Array) -> Array:
        """Return the first mode of each column of `tile`, or zero where it is undefined."""
        mode, oscillates = _sift_columns(tile, length, sift_count)
        return jnp.where(oscillates & (jnp.arange(len(tile)) < length)[:, None], mode, 0)

    return map_column_tiles(compute_tile_mode, x)


def count_extrema(x: Array, length: Array) -> Array:
    """Return the number of maxima and minima in each column of `x[:length]`. A plateau counts once."""

    def count_row(
        carry: tuple[Plateau, Array, Array], time: Array, row: tuple[Array]
    ) -> tuple[tuple[Plateau, Array, Array], tuple[None]]:
        """Update the plateau, last extremum and count in `carry` with the samples in `row`."""
        plateau, last_extremum, count = carry
        next_plateau, is_extremum = _detect_extremum(plateau, last_extremum, time, row[0])
        last_extremum = jnp.where(is_extremum, plateau.level, last_extremum)
        return (next_plateau, last_extremum, count + is_extremum), (None,)

    def count_all_rows(x: Array, length: Array) -> Array:
        """Return the extremum count of each column after a sweep over `x[:length]`."""
        zero = jnp.zeros_like(x[0])
        (_, _, count), _ = sweep_in_place(count_row, (Plateau(zero, x[0]), x[0], zero), (x,), length)
        return count

    return fuse_sweeps(count_all_rows)(lax.stop_gradient(x), length)


@partial(jax.custom_jvp, nondiff_argnums=(2,))
def _sift_columns(x: Array, length: Array, sift_count: int) -> tuple[Array, Array]:
    """Return `x[:length]` after `sift_count` sifts in place, and whether each column had a maximum and a minimum."""
    sift_all = partial(_repeat_sift, partial(_subtract_envelope_mean, sweep_in_place), sift_count)
    return fuse_sweeps(sift_all)(x, length)


@_sift_columns.defjvp
def _compute_sift_jvp(
    sift_count: int, primals: tuple[Array, Array], tangents: tuple[Array, Array]
) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
    """Return the outputs of `_sift_columns` and their tangents. With the extrema's times fixed, sifting is linear."""
    x, length = primals
    sift = jax.checkpoint(partial(_subtract_envelope_mean, sweep_masked))
    return jax.jvp(partial(_repeat_sift, sift, sift_count, length=length), (x,), tangents[:1])


def _repeat_sift(
    sift: Callable[[Array, Knot, Array], tuple[Array, Knot, Array]], sift_count: int, x: Array, length: Array
) -> tuple[Array, Array]:
    """Return `x[:length]` after `sift_count` calls of `sift`, and whether each column had a maximum and a minimum."""

    def apply_sift(iteration: Array, state: tuple[Array, Knot, Array]) -> tuple[Array, Knot, Array]:
        """Sift the mode in `state` once. Only iteration 0 decides whether a column oscillates."""
        mode, knot_buffer, input_oscillates = state
        mode, knot_buffer, oscillates = sift(mode, knot_buffer, length)
        return mode, knot_buffer, jnp.where(iteration == 0, oscillates, input_oscillates)

    initial_state = x, Knot(x, x, x, x), jnp.zeros_like(x[0], bool)
    mode, _, oscillates = lax.fori_loop(0, sift_count, apply_sift, initial_state)
    return mode, oscillates


def _subtract_envelope_mean(sweep: Callable, x: Array, knot_buffer: Knot, length: Array) -> tuple[Array, Knot, Array]:
    """Return `x[:length]` less its envelopes' mean, `knot_buffer`, and whether each column has a maximum and a minimum.

    `sweep` is `sweep_in_place` or `sweep_masked`. `knot_buffer` is scratch space, whose fields have the shape of `x`.
    """
    zero = jnp.zeros_like(x[0])
    last_sample = x[length - 1]

    def build_last_segment(left: Knot, outward: Array) -> SplineSegment:
        """Return the segment from `left` to the end knot. `outward` is positive for the upper envelope."""
        end_time = zero + (length - 1)
        end_value = jnp.where(outward * (left.value - last_sample) > 0, left.value, last_sample)
        return _build_segment(left, end_time, end_value, zero)

    first_knot = Knot(time=zero, value=x[0], slope=zero, compliance=zero + NATURAL_END_COMPLIANCE)
    forward_state = EliminationState(Plateau(zero, x[0]), first_knot, first_knot)
    (plateau, newer_knot, older_knot), (x, knot_buffer) = sweep(
        _eliminate_row, forward_state, (x, knot_buffer), length, read_count=1
    )
    backward_state = SubstitutionState(
        later_segment=build_last_segment(newer_knot, newer_knot.value - plateau.level),
        earlier_segment=build_last_segment(older_knot, plateau.level - newer_knot.value),
        join_time=zero,
        cubic_jump=zero,
    )
    _, (x, knot_buffer) = sweep(_substitute_row, backward_state, (x, knot_buffer), length, reverse=True)
    return x, knot_buffer, older_knot.compliance < NATURAL_END_COMPLIANCE


def _eliminate_row(
    state: EliminationState, time: Array, row: tuple[Array]
) -> tuple[EliminationState, tuple[None, Knot]]:
    """Advance the forward elimination by the sample in `row`, and add a knot if that sample ends an extremum.

    Return the next state and the new row: the sample unchanged, and the left knot of the segment that the new knot
    ends. Where there is no new knot, the stored knot has `NO_KNOT_COMPLIANCE`.
    """
    plateau, newer, older = state
    (sample,) = row
    next_plateau, is_extremum = _detect_extremum(plateau, newer.value, time, sample)
    # The start knot repeats its envelope's first extremum, unless the first sample lies outside that extremum.
    is_start_knot = older.compliance == NATURAL_END_COMPLIANCE
    repeats_extremum = is_start_knot & ((plateau.level > newer.value) == (plateau.level > older.value))
    left = older._replace(value=jnp.where(repeats_extremum, plateau.level, older.value))
    plateau_centre = (plateau.start + time - 1) / 2
    knot = _build_next_knot(left, plateau_centre, plateau.level)
    next_state = EliminationState(
        plateau=next_plateau,
        newer_knot=select_tree(is_extremum, knot, newer),
        older_knot=select_tree(is_extremum, newer, older),
    )
    stored_knot = left._replace(compliance=jnp.where(is_extremum, left.compliance, NO_KNOT_COMPLIANCE))
    return next_state, (None, stored_knot)


def _substitute_row(
    state: SubstitutionState, time: Array, row: tuple[Array, Knot]
) -> tuple[SubstitutionState, tuple[Array, None]]:
    """Advance the back substitution by `row`, and start the segment from its stored knot if it has one.

    Return the next state and the new row: the sample less the envelopes' mean at `time`, and the knot unchanged.
    """
    later, earlier, join_time, cubic_jump = state
    sample, left = row
    # An extremum is recognised only once its plateau has ended. Between the two, `cubic_jump` restores the segment
    # to its right, which differs from the one to its left in the third derivative alone.
    offset = jnp.maximum(time - join_time, 0)
    mean = (later.compute_value(time) + earlier.compute_value(time) + cubic_jump * offset * offset * offset) / 2
    segment = _build_segment(left, later.time, later.value, later.moment)
    has_knot = left.compliance > 0
    swapped_state = SubstitutionState(
        later_segment=earlier,
        earlier_segment=segment,
        join_time=later.time,
        cubic_jump=later.cubic_coefficient - segment.cubic_coefficient,
    )
    return select_tree(has_knot, swapped_state, state), (sample - mean, None)


def _detect_extremum(plateau: Plateau, last_extremum: Array, time: Array, sample: Array) -> tuple[Plateau, Array]:
    """Return the plateau after `sample` at `time`, and whether `sample` ends a `plateau` that was an extremum.

    `last_extremum` is the value of the extremum before `plateau`, which gives the direction of approach.
    """
    change = sample - plateau.level
    ends_plateau = jnp.abs(change) > PLATEAU_TOLERANCE * jnp.finfo(sample.dtype).eps
    next_plateau = select_tree(ends_plateau, Plateau(time, sample), plateau)
    reverses_direction = change * (plateau.level - last_extremum) < 0
    return next_plateau, ends_plateau & reverses_direction


def _build_next_knot(left: Knot, time: Array, value: Array) -> Knot:
    """Return the knot at `time` and `value` that follows `left`, with the moment at `left` eliminated."""
    width = jnp.maximum(time - left.time, MIN_SEGMENT_WIDTH)
    chord_slope = (value - left.value) / width
    multiplier = width / (left.compliance + 2 * width)
    slope = chord_slope + multiplier * (chord_slope - left.slope)
    return Knot(time, value, slope, compliance=width * (2 - multiplier))


def _build_segment(left: Knot, time: Array, value: Array, moment: Array) -> SplineSegment:
    """Return the spline segment from `left` to the next knot, which has the given `time`, `value` and `moment`."""
    width = jnp.maximum(time - left.time, MIN_SEGMENT_WIDTH)
    inverse_width = 1 / width
    chord_slope = (value - left.value) * inverse_width
    left_moment = (chord_slope - left.slope - width * moment) / (jnp.abs(left.compliance) + 2 * width)
    return SplineSegment(
        time=left.time,
        value=left.value,
        slope=chord_slope - width * (2 * left_moment + moment),
        moment=left_moment,
        cubic_coefficient=(moment - left_moment) * inverse_width,
    )
