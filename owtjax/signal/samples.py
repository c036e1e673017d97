"""Conversion between a user's samples and the scaled, zero-padded arrays that compiled code takes.

Concrete samples are scaled with NumPy in their own precision, so that neither a unit nor a large offset costs accuracy
in float32. They are padded to one of a few sizes, so that a new length compiles nothing; compiled code gets the true
`length` as an array. Traced samples take the same steps in JAX.
"""

import math
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import PyTree
from numpy.typing import ArrayLike

from owtjax.errors import InputError
from owtjax.schema import is_traced
from owtjax.signal.checks import check_finite

type Samples = np.ndarray | Array
type ProgressWrapper = Callable[[range], Iterable[int]]  # wraps a loop's range, as `tqdm` does

MAX_LENGTH = 2**23  # float32 holds every half-sample position up to here
MIN_PADDED_SIZE = 512
FINE_PADDING_LENGTH = 2**14  # from this length, a run costs more than compiling does
ENERGY_FLOOR = 1e-30  # keeps a division by a sum of squares, and its gradient, finite


class ScaledSignal(NamedTuple):
    """Checked samples along the last axis, with |values − offset| ≤ scale."""

    values: Samples
    offset: Samples
    scale: Samples
    is_jax_input: bool

    @property
    def length(self) -> int:
        """The number of samples."""
        return self.values.shape[-1]

    def normalize_samples(self, padded_size: int | None = None) -> Samples:
        """Return (values − offset) / scale in JAX's precision, zero-padded to `padded_size` or a standard size."""
        padded_size = padded_size or choose_padded_size(self.length)
        xp = get_array_module(self.values)
        dtype = jax.dtypes.canonicalize_dtype(float)
        normalized = ((self.values - self.offset) / self.scale).astype(dtype)
        padding = xp.zeros((*self.values.shape[:-1], padded_size - self.length), dtype)
        return xp.concatenate([normalized, padding], axis=-1)

    def scale_about_zero(self) -> Self:
        """Return the same signal with an offset of zero, so that normalising it keeps its mean."""
        return self._replace(offset=0 * self.offset, scale=self.scale + get_array_module(self.offset).abs(self.offset))

    def rescale_rows(self, rows: Samples) -> Samples:
        """Return normalised `rows`, (..., rows, padded size), in the signal's own unit, length and precision."""
        xp = get_array_module(self.values, rows)
        return xp.asarray(rows)[..., : self.length] * self.scale[..., None]

    def append_residue(self, modes: Samples) -> Samples:
        """Return the normalised `modes` rescaled, then the residue: the signal less their sum (monopile Eq. 14)."""
        modes = self.rescale_rows(modes)
        residue = self.values - modes.sum(axis=-2)
        return get_array_module(modes).concatenate([modes, residue[..., None, :]], axis=-2)

    def match_input_type(self, result: ArrayLike) -> Samples:
        """Return `result` as a JAX array if it is traced or the samples came as one, and as a NumPy array otherwise."""
        return jnp.asarray(result) if self.is_jax_input or is_traced(result) else np.asarray(result)[()]


def scale_signal(x: ArrayLike, *, ndim: int = 1, min_length: int = 1, parameter: str = "x") -> ScaledSignal:
    """Check the samples `x` and find their offset and scale. With `ndim=2`, each row is a signal with its own.

    Raises:
        InputError: `x` is not real, finite, `ndim`-dimensional and of `min_length` samples or more. The error names
            `parameter`. Traced samples cannot be checked for finiteness.
    """
    traced = is_traced(x)
    values: Samples = x if traced and isinstance(x, Array) else _convert_to_numpy(x, parameter)
    if values.ndim != ndim:
        expected = "one signal, of shape (samples,)" if ndim == 1 else "an array of shape (windows, samples)"
        raise InputError(f"expected {expected}, but the shape is {values.shape}.", parameter=parameter)
    if not min_length <= values.shape[-1] <= MAX_LENGTH:
        raise InputError(
            f"the signal has {values.shape[-1]:,} samples; this needs {min_length} to {MAX_LENGTH:,}.",
            parameter=parameter,
        )
    if values.dtype.kind == "c":
        raise InputError(
            "the signal is complex.", parameter=parameter, advice="Give its real and imaginary parts one at a time."
        )
    if values.dtype not in (np.float32, np.float64):
        values = values.astype(float)

    # Results are proportional to the signal whatever the scale, so the scale needs no gradient.
    detached = lax.stop_gradient(values) if traced else values
    half_min = detached.min(axis=-1, keepdims=True) / 2
    half_max = detached.max(axis=-1, keepdims=True) / 2
    half_range = half_max - half_min
    if not traced and not np.isfinite(np.asarray(half_range)).all():
        check_finite(np.asarray(values), parameter)
    return ScaledSignal(values, half_max + half_min, half_range + (half_range == 0), isinstance(x, Array))


def choose_padded_size(length: int) -> int:
    """Return the array size for `length` samples: the next power of two, or for long signals one of four an octave."""
    next_power = 1 << length.bit_length()
    if length < FINE_PADDING_LENGTH:
        return max(MIN_PADDED_SIZE, next_power)
    step = next_power // 8
    return math.ceil(length / step) * step


def get_array_module(*arrays: PyTree) -> ModuleType:
    """Return `jax.numpy` if any of `arrays` is traced, and NumPy otherwise."""
    return jnp if is_traced(arrays) else np


def subtract_mean(x: Array, length: Array) -> Array:
    """Return x[:length] less its mean along the first axis, with zeros in the padding after it."""
    is_sample = (jnp.arange(len(x)) < length).reshape(-1, *[1] * (x.ndim - 1))
    mean = jnp.where(is_sample, x, 0).sum(axis=0) / length
    return jnp.where(is_sample, x - mean, 0)


def compute_std(x: Array, length: Array) -> Array:
    """Return the standard deviation of x[:length] along the first axis. Its gradient is finite for a constant too."""
    variance = (subtract_mean(x, length) ** 2).sum(axis=0) / length
    return jnp.sqrt(jnp.maximum(variance, ENERGY_FLOOR))


def _convert_to_numpy(x: ArrayLike, parameter: str) -> np.ndarray:
    """Return `x` as a float or complex array with NaN for masked entries, or raise an InputError for `parameter`."""
    try:
        if isinstance(x, np.ma.MaskedArray):
            return np.ma.filled(x.astype(float), np.nan)
        values = np.asarray(x)
        return values if values.dtype.kind in "fc" else values.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"the signal must be an array of numbers: {error}", parameter=parameter) from error
