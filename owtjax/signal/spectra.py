"""Power spectral density by Welch's method."""

import jax.numpy as jnp
import jax.scipy.signal
import numpy as np
import scipy.signal
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from owtjax.errors import InputError
from owtjax.schema import is_traced

MIN_SAMPLES = 2
MIN_DEFAULT_SEGMENT = 16  # samples


def spectrum(
    x: ArrayLike, sample_rate: float, segment: float | None = None
) -> tuple[Float[np.ndarray, " frequencies"], Float[Array | np.ndarray, "... frequencies"]]:
    """Return the one-sided power spectral density, from Hann windows that overlap by half.

    Args:
        x: Evenly spaced samples, (..., samples), in any unit. They may be traced.
        sample_rate: Samples per second, in Hz.
        segment: The duration of each window, in s. The default is a quarter of the series.

    Returns:
        The frequencies in Hz, (frequencies,), and the density in the unit of `x` squared per Hz, (..., frequencies).
        Its integral is the variance.

    Raises:
        InputError: `x` has fewer than two samples.
    """
    sample_count = np.shape(x)[-1]
    if sample_count < MIN_SAMPLES:
        raise InputError(f"a spectrum needs at least two samples, but x has {sample_count}.", parameter="x")
    if segment is None:
        segment_length = max(MIN_DEFAULT_SEGMENT, sample_count // 4)
    else:
        segment_length = max(MIN_SAMPLES, round(segment * sample_rate))
    segment_length = min(segment_length, sample_count)
    frequencies = np.fft.rfftfreq(segment_length, 1 / sample_rate)
    if is_traced(x):
        _, density = jax.scipy.signal.welch(jnp.asarray(x), sample_rate, nperseg=segment_length)
    else:
        _, density = scipy.signal.welch(np.asarray(x, float), sample_rate, nperseg=segment_length)
    return frequencies, density
