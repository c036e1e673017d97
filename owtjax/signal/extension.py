"""Continue a window past its newest sample, so that sifting's end error falls on samples that are then cut off.

The continuation is an autoregressive forecast fitted to the window alone by Burg's method. It runs in lattice form with
reflection coefficients below 1, which cannot grow without bound.
"""

import jax.numpy as jnp
from jax import Array, lax

from owtjax.signal.samples import ENERGY_FLOOR

MAX_ORDER = 32
MIN_SAMPLES_PER_COEFFICIENT = 4
REGULARIZATION = 1e-6  # of the window's energy: the fit ends where only rounding is left to explain


def extend_columns(x: Array, extension: int) -> Array:
    """Return each column of `x`, (samples, signals), followed by `extension` samples forecast from that column."""
    order = min(MAX_ORDER, len(x) // MIN_SAMPLES_PER_COEFFICIENT)
    if not order or not extension:
        return jnp.pad(x, ((0, extension), (0, 0)), mode="edge")
    mean = x.mean(axis=0)
    reflections, backward_errors = _fit_burg_lattice(x - mean, order)
    return jnp.concatenate([x, mean + _forecast_lattice(reflections, backward_errors, extension)])


def _fit_burg_lattice(x: Array, order: int) -> tuple[Array, Array]:
    """Return the reflection coefficients of zero-mean columns `x`, and the backward errors at their newest sample.

    Both are (`order`, signals).
    """
    energy_floor = REGULARIZATION * (x**2).sum(axis=0) + ENERGY_FLOOR

    def fit_stage(errors: tuple[Array, Array], stage: Array) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
        """Return the forward and backward `errors` after `stage`, with its coefficient and newest backward error."""
        forward_errors, backward_errors = errors
        is_valid = (jnp.arange(len(x)) > stage)[:, None]
        forward = jnp.where(is_valid, forward_errors, 0)
        backward = jnp.where(is_valid, jnp.roll(backward_errors, 1, axis=0), 0)
        reflection = 2 * (forward * backward).sum(axis=0) / ((forward**2 + backward**2).sum(axis=0) + energy_floor)
        next_errors = forward - reflection * backward, backward - reflection * forward
        return next_errors, (reflection, backward_errors[-1])

    _, lattice = lax.scan(fit_stage, (x, x), jnp.arange(order))
    return lattice


def _forecast_lattice(reflections: Array, backward_errors: Array, sample_count: int) -> Array:
    """Return the next `sample_count` samples, (samples, signals), of a lattice filter that gets no further input."""

    def advance_lattice(backward: Array, _: None) -> tuple[Array, Array]:
        """Return the `backward` errors one sample later, and that sample."""
        forward = lax.cumsum(reflections * backward, reverse=True)
        return jnp.concatenate([forward[:1], (backward - reflections * forward)[:-1]]), forward[0]

    _, samples = lax.scan(advance_lattice, backward_errors, length=sample_count)
    return samples
