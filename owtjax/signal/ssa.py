"""Singular spectrum analysis (monopile paper, Eq. 15 to 18).

The trajectory matrix X[l, k] = x[k + l] has L rows, the window. Each left singular vector u gives the component whose
sample n is the mean of u uᵀ X over k + l = n. The L components sum to x, the strongest first.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax
from numpy.typing import ArrayLike

from owtjax.signal.checks import check_integer, check_memory_limit
from owtjax.signal.samples import Samples, scale_signal

DEFAULT_WINDOW = 10  # samples, as in the monopile paper
MIN_WINDOW = 2
DEGENERACY_ULPS = 16  # singular values within this many rounding errors of each other count as equal


def ssa(x: ArrayLike, window: int = DEFAULT_WINDOW) -> Samples:
    """Split a signal into its singular components.

    Args:
        x: Evenly spaced samples, (samples,), in any unit. The mean is not removed, so a large one makes the first row.
        window: The number of rows L of the trajectory matrix, from 2 to the number of samples.

    Returns:
        Components that sum to `x`, (window, samples), strongest first.

    Raises:
        InputError: `x` is not one finite signal, or `window` is out of range.
    """
    signal = scale_signal(x, min_length=MIN_WINDOW).scale_about_zero()
    window = check_integer("window", window, MIN_WINDOW, signal.length)
    check_memory_limit("window", window, signal.length)
    components = compute_singular_components(signal.normalize_samples(), signal.length, window, window)
    return signal.match_input_type(signal.rescale_rows(components))


@partial(jax.jit, static_argnames=("max_window", "count"))
def compute_singular_components(
    x: Array, length: Array, window: Array, max_window: int, count: int | None = None
) -> Array:
    """Return the `count` strongest SSA components of x[:length], (count, len(x)); by default all `max_window`.

    `window` may be traced, up to `max_window`. Rows past it are zero.
    """
    trajectory = build_trajectory_matrix(x, length, window, max_window)
    vectors = compute_left_singular_vectors(trajectory)[:, :count]
    return reconstruct_components(trajectory, vectors, length, window)


def build_trajectory_matrix(x: Array, length: Array, window: Array, max_window: int) -> Array:
    """Return X[l, k] = x[k + l] for x[:length] and l < `window`, zero-padded to (`max_window`, len(x)) (Eq. 15)."""
    lags = jnp.arange(max_window)
    column_count = length - window + 1
    shift_signal = partial(lax.dynamic_slice_in_dim, jnp.pad(x, (0, max_window)), slice_size=len(x))
    is_entry = (lags < window)[:, None] & (jnp.arange(len(x)) < column_count)
    return jnp.where(is_entry, jax.vmap(shift_signal)(lags), 0)


@jax.custom_jvp
def compute_left_singular_vectors(trajectory: Array) -> Array:
    """Return U of `trajectory` = U Σ Vᵀ (Eq. 16), with a finite derivative where singular values repeat."""
    vectors, _ = _compute_svd(trajectory)
    return vectors


def reconstruct_components(trajectory: Array, vectors: Array, length: Array, window: Array) -> Array:
    """Return the antidiagonal means of u uᵀ X for each column u of `vectors`, as (vectors, samples) (Eq. 17 and 18).

    X is the `trajectory` matrix of `length` samples and `window` rows. The matrices u uᵀ X are never stored.
    """
    max_window, size = trajectory.shape
    projections = jnp.pad(jnp.matmul(vectors.T, trajectory, precision="highest"), ((0, 0), (max_window, 0)))

    def add_row(sums: Array, lag: Array) -> tuple[Array, None]:
        """Add row `lag` of each u uᵀ X, delayed by `lag` samples, to the antidiagonal `sums`."""
        delayed = lax.dynamic_slice_in_dim(projections, max_window - lag, size, axis=1)
        return sums + vectors[lag][:, None] * delayed, None

    zeros = jnp.zeros((len(projections), size), trajectory.dtype)
    sums, _ = lax.scan(add_row, zeros, jnp.arange(max_window), unroll=DEFAULT_WINDOW)
    indices = jnp.arange(size)
    distance_to_end = jnp.minimum(indices + 1, length - indices)
    antidiagonal_lengths = jnp.minimum(distance_to_end, jnp.minimum(window, length - window + 1))
    return sums / jnp.maximum(antidiagonal_lengths, 1)


def _compute_svd(trajectory: Array) -> tuple[Array, Array]:
    """Return the left singular vectors and the singular values of `trajectory`.

    They come from a QR factor, since forming X Xᵀ would square the condition number, too much for float32.
    """
    row_count, column_count = trajectory.shape
    tall = jnp.pad(trajectory.T, ((0, max(0, row_count - column_count)), (0, 0)))
    vectors, values, _ = jnp.linalg.svd(jnp.linalg.qr(tall, mode="r").T)
    return vectors, values


@compute_left_singular_vectors.defjvp
def _differentiate_singular_vectors(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    """Return U and its tangent, with no rotation between vectors of one singular value, where JAX divides by zero."""
    (trajectory,) = primals
    (trajectory_tangent,) = tangents
    vectors, values = _compute_svd(lax.stop_gradient(trajectory))
    is_distinct = jnp.abs(values - values[:, None]) > DEGENERACY_ULPS * jnp.finfo(values.dtype).eps * values[0]
    coupling = jnp.einsum("li,lk,mk,mj->ij", vectors, trajectory_tangent, trajectory, vectors, precision="highest")
    inverse_gaps = is_distinct / jnp.where(is_distinct, values**2 - values[:, None] ** 2, 1)
    rotation = (coupling + coupling.T) * inverse_gaps
    return vectors, jnp.matmul(vectors, rotation, precision="highest")
