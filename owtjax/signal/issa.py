"""Improved singular spectrum analysis (ISSA): SSA that tells its signal components from its noise.

The window is fixed, or is the one whose leading component has the least permutation entropy (monopile paper, Eq. 19).
An isolation forest then scores each component by its energy, permutation entropy and lag-1 correlation (Eq. 21, 22).

The monopile paper discards what the forest isolates. But a tone in noise is exactly that: two outliers among many
similar components. Here noise is what lies near the floor of the energies, and the forest saves weak outliers.
"""

from functools import partial
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from numpy.typing import ArrayLike

from owtjax.errors import InputError
from owtjax.signal.checks import check_integer, check_memory_limit
from owtjax.signal.entropy import compute_permutation_entropy
from owtjax.signal.isolation_forest import compute_anomaly_scores
from owtjax.signal.samples import ENERGY_FLOOR, Samples, scale_signal, subtract_mean
from owtjax.signal.ssa import DEFAULT_WINDOW, MIN_WINDOW, compute_singular_components

type IssaWindow = int | Literal["search"]

MIN_ISSA_LENGTH = 2 * MIN_WINDOW
SEARCH_WINDOWS = range(10, 101, 5)  # the paper's span
OUTLIER_SCORE = 0.55  # an inlier's score is 0.5
NOISE_ENERGY_RATIO = 4  # components of white noise alone differ in energy by less than this factor, for a short window


class SingularComponents(NamedTuple):
    """The result of `issa`. After a search there are 100 rows, and those past `window` are zero.

    Attributes:
        denoised: The signal's mean plus the kept components, (samples,).
        components: (rows, samples), strongest first. They sum to the signal less its mean.
        kept: Whether each component is signal rather than noise, (rows,).
        window: The window that was used, in samples.
        features: (rows, 3): each component's fraction of the energy, permutation entropy and lag-1 correlation.
        scores: The isolation forest's anomaly scores, (rows,), from 0 to 1.
    """

    denoised: Samples
    components: Samples
    kept: Samples
    window: Samples
    features: Samples
    scores: Samples


class NoiseSeparation(NamedTuple):
    """ISSA of a normalised signal: the sum of the rejected components, then the fields of `SingularComponents`."""

    noise: Array
    components: Array
    kept: Array
    window: Array
    features: Array
    scores: Array


def issa(x: ArrayLike, window: IssaWindow = DEFAULT_WINDOW) -> SingularComponents:
    """Split a signal into singular components, and remove those that are noise.

    Args:
        x: Evenly spaced samples, (samples,), in any unit.
        window: The number of components, at most half the number of samples. "search" takes the window of 10, 15… 100
            whose leading component has the least permutation entropy.

    Returns:
        The denoised signal and the components, in the unit of `x`, with the features that classified them.

    Raises:
        InputError: `x` is not one finite signal, or `window` is out of range.
    """
    signal = scale_signal(x, min_length=MIN_ISSA_LENGTH)
    check_issa_window(window, signal.length)
    separation = separate_noise(signal.normalize_samples(), signal.length, window)
    result = SingularComponents(
        denoised=signal.values - signal.rescale_rows(separation.noise[None])[0],
        components=signal.rescale_rows(separation.components),
        kept=separation.kept,
        window=separation.window,
        features=separation.features,
        scores=separation.scores,
    )
    return jax.tree.map(signal.match_input_type, result)


def compute_window_entropies(x: ArrayLike) -> tuple[Samples, Samples]:
    """Return the curve that ISSA's window search minimises (monopile paper, Eq. 19).

    Args:
        x: Evenly spaced samples, (samples,), in any unit.

    Returns:
        The windows of 10, 15… 100 samples that are at most half the signal, and the permutation entropy of the leading
        singular component for each, in nats.

    Raises:
        InputError: `x` is not one finite signal of 20 samples or more.
    """
    signal = scale_signal(x, min_length=2 * SEARCH_WINDOWS[0])
    windows = [window for window in SEARCH_WINDOWS if 2 * window <= signal.length]
    centred = _subtract_mean(signal.normalize_samples(), signal.length)
    entropies = _compute_leading_entropies(centred, signal.length)
    return signal.match_input_type(windows), signal.match_input_type(entropies)[: len(windows)]


def check_issa_window(window: IssaWindow, length: int) -> None:
    """Raise an InputError unless `window` is at most half of `length`, so that the trajectory matrix is wide."""
    if window != "search":
        check_integer("window", window, MIN_WINDOW, length // 2)
    elif length < 2 * SEARCH_WINDOWS[0]:
        problem = f'window="search" needs at least {2 * SEARCH_WINDOWS[0]} samples, but the signal has {length}.'
        raise InputError(problem, parameter="window")
    check_memory_limit("window", _get_max_window(window), length)


@partial(jax.jit, static_argnames=("window", "is_mode"))
def separate_noise(x: Array, length: Array, window: IssaWindow, is_mode: bool = False) -> NoiseSeparation:
    """Split x[:length] into `window` singular components, and sum those whose energy lies near the noise floor.

    The floor is the weakest component's energy. An EMD mode lacks the slow frequencies, so its weakest components hold
    less than its noise: with `is_mode`, the floor is the lower quartile.
    """
    x = _subtract_mean(x, length)
    max_window = _get_max_window(window)
    chosen_window = search_window(x, length) if window == "search" else jnp.asarray(window)
    components = compute_singular_components(x, length, chosen_window, max_window)
    is_component = jnp.arange(max_window) < chosen_window
    features = compute_component_features(lax.stop_gradient(components), length)
    energy = features[:, 0]
    scores = compute_anomaly_scores(features, is_component)
    floor_rank = 3 * chosen_window // 4 if is_mode else chosen_window - 1
    noise_floor = jnp.sort(energy, descending=True)[floor_rank]
    min_energy_ratio = jnp.where(scores > OUTLIER_SCORE, NOISE_ENERGY_RATIO / 2, NOISE_ENERGY_RATIO)
    kept = is_component & (energy > noise_floor * min_energy_ratio)
    noise = jnp.where(kept[:, None], 0, components).sum(axis=0)
    return NoiseSeparation(noise, components, kept, chosen_window, features, scores)


def search_window(x: Array, length: Array) -> Array:
    """Return the window for which the leading component of x[:length] has the least permutation entropy (Eq. 19)."""
    return jnp.array(SEARCH_WINDOWS)[jnp.argmin(_compute_leading_entropies(x, length))]


def compute_component_features(components: Array, length: Array) -> Array:
    """Return (rows, 3) for components[:, :length]: energy fraction, permutation entropy, lag-1 correlation (Eq. 21)."""
    energy = (components**2).sum(axis=1) + ENERGY_FLOOR
    entropy = jax.vmap(compute_permutation_entropy, (0, None))(components, length)
    correlation = (components[:, 1:] * components[:, :-1]).sum(axis=1) / energy
    return jnp.stack([energy / energy.sum(), entropy, correlation], axis=1)


def _get_max_window(window: IssaWindow) -> int:
    """Return the number of rows to allocate for `window`: itself, or the longest that a search tries."""
    return SEARCH_WINDOWS[-1] if window == "search" else window


_subtract_mean = jax.jit(subtract_mean)


@jax.jit
def _compute_leading_entropies(x: Array, length: Array) -> Array:
    """Return the permutation entropy of the leading singular component of x[:length], for each of SEARCH_WINDOWS."""

    def compute_entropy(window: Array) -> Array:
        """Return the entropy for one `window`, or infinity if it is over half the signal."""
        leading = compute_singular_components(lax.stop_gradient(x), length, window, SEARCH_WINDOWS[-1], count=1)[0]
        return jnp.where(2 * window <= length, compute_permutation_entropy(leading, length), jnp.inf)

    return lax.map(compute_entropy, jnp.array(SEARCH_WINDOWS))
