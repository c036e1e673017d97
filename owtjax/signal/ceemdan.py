"""EMD, CEEMDAN and ICEEMDAN of one signal, and their options. `ensemble_sifting` has the equations of each stage."""

import jax.typing
import numpy as np
from numpy.typing import ArrayLike

from owtjax.backend.placement import use_cpu_device
from owtjax.errors import InputError, suggest_choice
from owtjax.schema import is_traced
from owtjax.signal.checks import check_integer
from owtjax.signal.ensemble_sifting import EnsembleSpec, sift_signal
from owtjax.signal.samples import Samples, scale_signal

DEFAULT_NOISE_LEVELS = {"adaptive": 0.18, "halving": 0.1, "improved": 0.2}  # each schedule's ε in its paper
DEFAULT_SIFTS = 10  # Wu and Huang (2009): ten sifts keep EMD close to a dyadic filter bank
DEFAULT_TRIALS = 100
MAX_TRIALS = 10_000
MAX_ROWS = 64
MAX_NOISE_LEVEL = 10
MAX_SEED = 2**32 - 1


def emd(x: ArrayLike, *, rows: int | None = None, sifts: int = DEFAULT_SIFTS) -> Samples:
    """Decompose a signal by empirical mode decomposition, with no added noise.

    Args:
        x: Evenly spaced samples, (samples,), in any unit.
        rows: The number of modes plus one for the residue. The default is ⌊log₂ samples⌋.
        sifts: The number of sifts for each mode.

    Returns:
        The modes, fastest first, and then the residue: (rows, samples), as `ceemdan` describes them.

    Raises:
        InputError: `x` is not one finite signal, or an option is out of range.
    """
    spec = EnsembleSpec(pair_count=0, schedule="adaptive", sift_count=check_integer("sifts", sifts))
    return _compute_rows(x, spec, seed=0, noise=0.0, rows=rows)


def ceemdan(
    x: ArrayLike,
    trials: int = DEFAULT_TRIALS,
    seed: int = 0,
    *,
    noise: float | None = None,
    schedule: str = "adaptive",
    rows: int | None = None,
    sifts: int = DEFAULT_SIFTS,
) -> Samples:
    """Decompose a signal by complete ensemble EMD with adaptive noise (monopile paper, Eq. 11 to 14).

    Args:
        x: Evenly spaced samples, (samples,), in any unit.
        trials: The number of noisy copies that are averaged. An odd number is rounded up.
        seed: The seed of the added noise.
        noise: The added noise ε, as a fraction of a standard deviation. The default is the schedule's own.
        schedule: How the noise changes from mode to mode: "adaptive" (the monopile paper, ε = 0.18), "halving" (the
            platform paper, ε = 0.1) or "improved" (ICEEMDAN, ε = 0.2).
        rows: The number of modes plus one for the residue. The default is ⌊log₂ samples⌋.
        sifts: The number of sifts for each mode.

    Returns:
        Rows that sum to `x`, (rows, samples), in its unit. The fastest mode comes first and the slow residue last.
        Modes that the signal lacks are zero, and those with no row stay in the residue.

    Raises:
        InputError: `x` is not one finite signal, or an option is out of range.
    """
    return _compute_rows(x, build_ensemble_spec(trials, schedule, sifts), seed, noise, rows)


def iceemdan(
    x: ArrayLike,
    trials: int = DEFAULT_TRIALS,
    seed: int = 0,
    *,
    noise: float | None = None,
    rows: int | None = None,
    sifts: int = DEFAULT_SIFTS,
) -> Samples:
    """Decompose a signal by improved CEEMDAN (Colominas et al. 2014).

    Args:
        x: Evenly spaced samples, (samples,), in any unit.
        trials: The number of noisy copies that are averaged. An odd number is rounded up.
        seed: The seed of the added noise.
        noise: The added noise ε, as a fraction of the residue's standard deviation. The default is 0.2.
        rows: The number of modes plus one for the residue. The default is ⌊log₂ samples⌋.
        sifts: The number of sifts for each mode.

    Returns:
        The modes, fastest first, and then the residue: (rows, samples), as `ceemdan` describes them.

    Raises:
        InputError: `x` is not one finite signal, or an option is out of range.
    """
    return ceemdan(x, trials, seed, noise=noise, schedule="improved", rows=rows, sifts=sifts)


def build_ensemble_spec(trials: int, schedule: str, sifts: int) -> EnsembleSpec:
    """Check a user's `trials`, noise `schedule` and `sifts`, and return them with the trials rounded up to pairs."""
    if schedule not in DEFAULT_NOISE_LEVELS:
        advice = suggest_choice(schedule, DEFAULT_NOISE_LEVELS)
        raise InputError(f'unknown noise schedule "{schedule}".', parameter="schedule", advice=advice)
    pair_count = (check_integer("trials", trials, 1, MAX_TRIALS) + 1) // 2
    return EnsembleSpec(pair_count, schedule, check_integer("sifts", sifts))


def count_modes(sample_count: int, rows: int | None) -> int:
    """Return the number of rows before the residue: `rows` − 1, or by default ⌊log₂ `sample_count`⌋ − 1."""
    if rows is None:
        return max(sample_count.bit_length() - 2, 0)
    return check_integer("rows", rows, 1, MAX_ROWS) - 1


def check_seed(seed: jax.typing.ArrayLike) -> jax.typing.ArrayLike:
    """Return `seed` as a uint32, or raise an InputError if it does not fit one. A traced seed passes unchecked."""
    if is_traced(seed):
        return seed
    return np.uint32(check_integer("seed", np.asarray(seed)[()], 0, MAX_SEED))


def resolve_noise_level(noise: float | None, schedule: str) -> float:
    """Return ε: `noise`, checked unless it is traced, or the default of `schedule` if it is None."""
    if noise is None:
        return DEFAULT_NOISE_LEVELS[schedule]
    if not is_traced(noise) and not 0 <= noise <= MAX_NOISE_LEVEL:
        raise InputError(
            f"noise is a fraction of the signal's standard deviation, from 0 to {MAX_NOISE_LEVEL}, not {noise}.",
            parameter="noise",
        )
    return noise


def _compute_rows(x: ArrayLike, spec: EnsembleSpec, seed: int, noise: float | None, rows: int | None) -> Samples:
    """Check and normalise `x`, sift it as `spec` says, and return its modes and residue, (rows, samples)."""
    signal = scale_signal(x)
    mode_count = count_modes(signal.length, rows)
    noise_level = resolve_noise_level(noise, spec.schedule)
    with use_cpu_device(x, seed, noise):
        modes = sift_signal(signal.normalize_samples(), signal.length, mode_count, spec, check_seed(seed), noise_level)
    return signal.match_input_type(signal.append_residue(modes))
