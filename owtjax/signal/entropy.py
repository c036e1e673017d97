"""Sample entropy and permutation entropy: how irregular a signal is, in nats.

Sample entropy (Richman and Moorman 2000; monopile paper, Eq. 23) is −ln(A / B): B pairs of m-sample templates lie
within r of each other at every sample, and A of those pairs still do at the next sample. Permutation entropy (Bandt and
Pompe 2002; monopile paper, Eq. 20) is −Σ p ln p over the orderings of m successive samples.
"""

import math
import operator
from functools import partial, reduce
from itertools import combinations

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import ArrayLike

from owtjax.errors import InputError
from owtjax.schema import is_traced
from owtjax.signal.checks import check_integer
from owtjax.signal.samples import Samples, compute_std, get_array_module, scale_signal

MAX_TEMPLATE_LENGTH = 16
MAX_PERMUTATION_ORDER = 9
LAGS_PER_ITERATION = 4


def sample_entropy(x: ArrayLike, order: int = 2, tolerance: float = 0.2) -> Samples:
    """Return the sample entropy of a signal. The time grows with the square of its length.

    Args:
        x: The samples, (samples,), in any unit.
        order: The template length m, in samples.
        tolerance: The match radius r, as a fraction of the signal's standard deviation.

    Returns:
        A finite scalar in nats. A constant has 0. With no match of m + 1 samples it is ln of the number of pairs, the
        largest value that a signal of that length can have.

    Raises:
        InputError: `x` is not one finite signal of `order` + 2 samples or more, or an option is out of range.
    """
    order = check_integer("order", order, 1, MAX_TEMPLATE_LENGTH)
    if not is_traced(tolerance) and not tolerance > 0:
        raise InputError(f"tolerance must be positive, not {tolerance}.", parameter="tolerance")
    signal = scale_signal(x, min_length=order + 2)
    return signal.match_input_type(compute_sample_entropy(signal.normalize_samples(), signal.length, order, tolerance))


def permutation_entropy(x: ArrayLike, order: int = 3, delay: int = 1, *, normalize: bool = False) -> Samples:
    """Return the permutation entropy of a signal.

    Args:
        x: The samples, (samples,), in any unit. Of two equal samples, the earlier counts as the smaller.
        order: The number m of samples in a pattern.
        delay: The spacing of a pattern's samples, in samples.
        normalize: Whether to divide by the largest possible value, ln(order!).

    Returns:
        A scalar, in nats unless it is normalised. A constant has 0.

    Raises:
        InputError: `x` is not one finite signal as long as a pattern, or an option is out of range.
    """
    order = check_integer("order", order, 2, MAX_PERMUTATION_ORDER)
    delay = check_integer("delay", delay)
    signal = scale_signal(x, min_length=(order - 1) * delay + 1)
    entropy = signal.match_input_type(compute_permutation_entropy(signal.values, signal.length, order, delay))
    return entropy / math.log(math.factorial(order)) if normalize else entropy


@partial(jax.jit, static_argnames=("order", "max_lag_count"))
def compute_sample_entropy(
    x: Array, length: Array, order: int = 2, tolerance: float = 0.2, max_lag_count: int | None = None
) -> Array:
    """Return the sample entropy of x[:length], with m = `order` and r = `tolerance` standard deviations.

    The n templates are indexed circularly, so that the lags 1 to n / 2 cover every pair. If that is more lags than
    `max_lag_count`, the entropy is estimated from that many random ones.
    """
    x = lax.stop_gradient(x)
    size = len(x)
    template_count = length - order
    radius = tolerance * compute_std(x, length)
    # Entry k holds sample k of every template. NaN in the padding matches nothing.
    templates = [jnp.where(jnp.arange(size) < template_count, jnp.roll(x, -k), jnp.nan) for k in range(order + 1)]
    wrapped = [lax.dynamic_update_slice_in_dim(jnp.tile(part, 2), part, template_count, 0) for part in templates]

    def match_templates(lag: Array, radius: Array) -> tuple[Array, Array]:
        """Return whether each template is within `radius` of the one `lag` later, over m and over m + 1 samples."""
        lagged = (lax.dynamic_slice_in_dim(part, lag, size, allow_negative_indices=False) for part in wrapped)
        is_close = [jnp.abs(first - second) <= radius for first, second in zip(templates, lagged, strict=True)]
        return reduce(operator.and_, is_close[:-1]), reduce(operator.and_, is_close)

    max_lag = (template_count - 1) // 2
    lags = _choose_lags(max_lag, min(size // 2, max_lag_count or size))
    radii = jnp.where(np.arange(len(lags)) < max_lag, radius, -1)  # a negative radius disables a lag

    def accumulate_matches(iteration: Array, match_counts: tuple[Array, ...]) -> tuple[Array, ...]:
        """Add the matches at this iteration's lags to each template's two `match_counts`."""
        for offset in range(LAGS_PER_ITERATION):
            index = iteration * LAGS_PER_ITERATION + offset
            lag = lax.dynamic_index_in_dim(lags, index, keepdims=False, allow_negative_indices=False)
            lag_radius = lax.dynamic_index_in_dim(radii, index, keepdims=False, allow_negative_indices=False)
            match_counts = tuple(map(jnp.add, match_counts, match_templates(lag, lag_radius)))
        return match_counts

    # For an even n, the lag n / 2 visits each of its pairs twice.
    opposite_matches = match_templates(template_count // 2, jnp.where(template_count % 2 == 0, radius, -1))
    initial_counts = tuple(jnp.where(is_match, 0.5, 0).astype(x.dtype) for is_match in opposite_matches)
    iteration_count = -(-jnp.minimum(max_lag, len(lags)) // LAGS_PER_ITERATION)
    match_counts = lax.fori_loop(0, iteration_count, accumulate_matches, initial_counts)
    short_matches, long_matches = (counts.sum() for counts in match_counts)  # B and A
    pair_count = template_count * (template_count - 1.0) / 2
    return jnp.log(jnp.where(long_matches > 0, short_matches / long_matches, pair_count))


def compute_permutation_entropy(x: Samples, length: int | Array, order: int = 3, delay: int = 1) -> Samples:
    """Return the permutation entropy of x[:length], over patterns of `order` samples that lie `delay` apart.

    Concrete samples are compared in their own precision, since rounding them would make ties.
    """
    xp = get_array_module(x, length)
    span = (order - 1) * delay
    pattern_count = math.factorial(order)
    samples = [x[k * delay : k * delay + len(x) - span] for k in range(order)]
    # A pattern's index is its Lehmer code: each smaller sample after position i adds (order − 1 − i)!.
    code_type = np.min_scalar_type(pattern_count).type
    weights = [code_type(math.factorial(order - 1 - i)) for i in range(order)]
    codes = reduce(operator.add, ((samples[j] < samples[i]) * weights[i] for i, j in combinations(range(order), 2)))
    if xp is np:
        counts: Samples = np.bincount(codes[: length - span])
    else:
        is_sample = jnp.arange(len(codes)) < length - span
        counts = jnp.bincount(jnp.where(is_sample, codes, pattern_count), length=pattern_count)
    probabilities = counts / (length - span)
    return 0.0 - (probabilities * xp.log(probabilities + (counts == 0))).sum()


def _choose_lags(max_lag: Array, lag_count: int) -> Array:
    """Return `lag_count` lags, rounded up to whole iterations: 1, 2, … if that reaches `max_lag`, else a sample.

    The sample takes one random lag from each equal interval, since evenly spaced lags would alias with a period.
    """
    indices = np.arange(math.ceil(lag_count / LAGS_PER_ITERATION) * LAGS_PER_ITERATION)
    fractions = (indices + np.random.default_rng(0).random(len(indices))) / len(indices)
    return 1 + jnp.where(max_lag > len(indices), (fractions * (max_lag - 1)).astype(int), indices)
