"""The decomposition methods by name, and the step from CEEMDAN to ISSA.

In "ceemdan-issa" each mode whose sample entropy is above 1.2 goes through ISSA (monopile paper, Eq. 24). It keeps its
own row, and what ISSA removes from all such modes is summed in a first row, "noise". A row thus means the same in every
window.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax

from owtjax.errors import InputError, suggest_choice
from owtjax.signal.ceemdan import build_ensemble_spec, count_modes
from owtjax.signal.ensemble_sifting import EnsembleSpec
from owtjax.signal.entropy import compute_sample_entropy
from owtjax.signal.issa import IssaWindow, check_issa_window, separate_noise
from owtjax.signal.samples import Samples
from owtjax.signal.ssa import DEFAULT_WINDOW, MIN_WINDOW

NOISE_SCHEDULES = {
    "ceemdan-issa": "adaptive",
    "ceemdan-pearson": "halving",
    "ceemdan": "adaptive",
    "iceemdan": "improved",
    "emd": "adaptive",
    "none": "adaptive",
}
METHODS = tuple(NOISE_SCHEDULES)

ENTROPY_THRESHOLD = 1.2  # θ in Eq. 24
MAX_ENTROPY_LAGS = 2048  # a mode's entropy is exact up to twice as many samples, and its cost is linear beyond


def row_labels(method: str, samples: int, rows: int | None = None) -> tuple[str, ...]:
    """Return the name of each row that `decompose_windows` gives.

    Args:
        method: One of `METHODS`.
        samples: The number of samples in a window.
        rows: The number of modes plus one for the residue. The default is ⌊log₂ samples⌋.

    Returns:
        "imf_1", "imf_2"… and "residue", after "noise" for "ceemdan-issa". The method "none" has one row, "signal".

    Raises:
        InputError: `method` is unknown, or `rows` is out of range.
    """
    _check_method(method)
    if method == "none":
        return ("signal",)
    noise_labels = ["noise"] if method == "ceemdan-issa" else []
    mode_labels = [f"imf_{index + 1}" for index in range(count_modes(samples, rows))]
    return (*noise_labels, *mode_labels, "residue")


def build_method_spec(method: str, trials: int, sifts: int) -> EnsembleSpec:
    """Check a user's `method`, `trials` and `sifts`, and return the trial pairs and noise schedule that they imply."""
    _check_method(method)
    spec = build_ensemble_spec(trials, NOISE_SCHEDULES[method], sifts)
    return spec._replace(pair_count=0) if method == "emd" else spec


def resolve_issa_window(method: str, window: IssaWindow | None, sample_count: int) -> IssaWindow | None:
    """Return the checked ISSA `window`, or None if `method` has no ISSA.

    The default is the paper's 10, or half of `sample_count` if that is less.
    """
    if method != "ceemdan-issa":
        return None
    if window is None:
        return max(MIN_WINDOW, min(DEFAULT_WINDOW, sample_count // 2))
    check_issa_window(window, sample_count)
    return window


def estimate_mode_entropy(mode: Samples, length: int | Array) -> Array:
    """Return the sample entropy of mode[:length]: exact for a short mode, and from random lags for a long one."""
    return compute_sample_entropy(mode, length, max_lag_count=MAX_ENTROPY_LAGS)


def has_high_entropy(mode: Array, length: Array) -> Array:
    """Return whether the sample entropy of mode[:length] sends it through ISSA (monopile Eq. 24)."""
    return estimate_mode_entropy(mode, length) > ENTROPY_THRESHOLD


@partial(jax.jit, static_argnames="window")
def denoise_modes(modes: Array, length: Array, window: IssaWindow) -> Array:
    """Apply ISSA with `window` to the high-entropy rows of modes[:, :length].

    Returns:
        (1 + modes, samples): the sum of the noise that was removed, and then the modes without it.
    """

    def extract_noise(mode: Array) -> Array:
        """Return what ISSA rejects from `mode`, or zeros if its entropy is low."""
        return lax.cond(
            has_high_entropy(mode, length),
            lambda: separate_noise(mode, length, window, is_mode=True).noise,
            lambda: jnp.zeros_like(mode),
        )

    noise = lax.map(extract_noise, modes)
    return jnp.concatenate([noise.sum(axis=0, keepdims=True), modes - noise])


def _check_method(method: str) -> None:
    """Raise an InputError unless `method` is one of METHODS."""
    if method not in METHODS:
        advice = suggest_choice(str(method), METHODS)
        raise InputError(f'unknown decomposition "{method}".', parameter="method", advice=advice)
