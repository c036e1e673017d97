"""The stages of CEEMDAN, on normalised signals (monopile paper, Eq. 11 to 13).

With E_k the k-th EMD mode, w white noise and ⟨·⟩ the mean over trials, stage k gives

    mode_k = ⟨E_1(r_{k−1} + n_k)⟩,    r_k = r_{k−1} − mode_k,    r_0 = x.

The noise schedules differ only in the added noise n_k (E_0 is the identity, σ a standard deviation):

    adaptive   n_k = ε σ(r_{k−1}) E_{k−1}(w) / σ(E_{k−1}(w))     CEEMDAN (Torres et al. 2011), as in the monopile paper
    halving    n_k = ε σ(x) 0.5^{k−1} E_{k−1}(w)                 CEEMDAN as in the platform paper
    improved   n_k = ε σ(r_{k−1}) E_k(w), n_1 over σ(E_1(w))     ICEEMDAN (Colominas et al. 2014)

`noise_level` is ε, and the *noise term* is n_k / (ε σ), which depends on no signal.

Trials come in pairs, w and −w. So ⟨n_k⟩ = 0: no added noise is left in a mode, ICEEMDAN's mean of local means is the
formula above, and only half of the noise needs sifting. Noise is held in blocks, (blocks, samples, pairs in a block).
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from owtjax.backend.signal_execution import choose_noise_blocks, jit_with_wide_vectors
from owtjax.schema import is_traced
from owtjax.signal.checks import check_memory_limit
from owtjax.signal.emd import count_extrema, extract_first_mode
from owtjax.signal.samples import ProgressWrapper, Samples, compute_std

MIN_EXTREMA = 3  # a residue with fewer has no further mode


class EnsembleSpec(NamedTuple):
    """The options that fix the compiled program."""

    pair_count: int  # pairs of trials; 0 is plain EMD
    schedule: str  # "adaptive", "halving" or "improved"
    sift_count: int  # sifts for each mode


class Residues(NamedTuple):
    """What is left to decompose between two stages."""

    signal: Array  # (samples, 1)
    noise: Array  # (blocks, samples, pairs in a block)


def sift_signal(
    x: Samples,
    length: int,
    mode_count: int,
    spec: EnsembleSpec,
    seed: ArrayLike,
    noise_level: ArrayLike,
    progress: ProgressWrapper = iter,
) -> Samples:
    """Return the first `mode_count` modes of one normalised signal, x[:length], as (modes, len(x)).

    Concrete arguments take one compiled call for each mode, so that `progress` can show a long run and Ctrl-C stop it.
    """
    check_memory_limit("trials", 2 * spec.pair_count, length)
    column = x[:, None]
    residues = Residues(jnp.array(column), draw_white_noise(seed, len(x), spec.pair_count))
    if is_traced((residues, noise_level)):
        return _scan_stages(residues, mode_count, column, np.int32(length), noise_level, spec)
    modes = np.zeros((mode_count, len(x)), x.dtype)
    for stage in progress(range(mode_count)):
        residues, mode = _run_compiled_stage(residues, stage, column, np.int32(length), noise_level, spec)
        modes[stage] = np.asarray(mode)[:, 0]
    return modes


def sift_columns(x: Array, noise_terms: Array, noise_level: Array, spec: EnsembleSpec) -> Array:
    """Return the modes of each column of `x`, (modes, samples, columns), one for each stage of `noise_terms`."""
    length = jnp.int32(len(x))

    def subtract_mode(residue: Array, term_blocks: Array) -> tuple[Array, Array]:
        """Return the next residue and the mode, given blocks that already hold the stage's noise term."""
        mode, _ = extract_mode(residue, term_blocks, lambda term: (term, term), x, length, noise_level, spec)
        return residue - mode, mode

    _, modes = lax.scan(jax.checkpoint(subtract_mode), x, noise_terms)
    return modes


@partial(jax.jit, static_argnames=("length", "mode_count", "spec"))
def compute_noise_terms(seed: Array, length: int, mode_count: int, spec: EnsembleSpec) -> Array:
    """Return every stage's noise term, (modes, blocks, length, pairs in a block), for windows of `length` to share."""

    def split_blocks(noise: Array, stage: Array) -> tuple[Array, Array]:
        """Return the residue of every block of `noise` after `stage`, and the stage's noise term."""
        split_block = partial(split_noise_term, stage=stage, length=jnp.int32(length), spec=spec)
        return lax.map(split_block, noise) if spec.pair_count else (noise, noise)

    _, terms = lax.scan(split_blocks, draw_white_noise(seed, length, spec.pair_count), jnp.arange(mode_count))
    return terms


@partial(jax.jit, static_argnames=("sample_count", "pair_count"))
def draw_white_noise(seed: Array, sample_count: int, pair_count: int) -> Array:
    """Return w, (blocks, `sample_count`, pairs in a block). A column depends on `seed` and its pair's index alone."""

    def draw_column(pair_index: Array) -> Array:
        """Return the standard normal noise of one pair of trials."""
        return jax.random.normal(jax.random.fold_in(jax.random.key(seed), pair_index), (sample_count,))

    block_count, block_width = choose_noise_blocks(pair_count, sample_count)
    pair_indices = jnp.arange(block_count * block_width).reshape(block_count, block_width)
    return lax.map(jax.vmap(draw_column, out_axes=1), pair_indices)


def split_noise_term(block: Array, stage: Array, length: Array, spec: EnsembleSpec) -> tuple[Array, Array]:
    """Return the residue of a `block` of noise after `stage` (counted from 0), and that stage's term n / (ε σ)."""
    sift_block = partial(extract_first_mode, block, length, spec.sift_count)
    if spec.schedule == "improved":
        noise_mode = sift_block()
        return block - noise_mode, noise_mode / jnp.where(stage == 0, compute_std(noise_mode, length), 1)
    noise_mode = lax.cond(stage == 0, lambda: block, sift_block)
    gain = 1 / compute_std(noise_mode, length) if spec.schedule == "adaptive" else 0.5**stage
    return jnp.where(stage == 0, block, block - noise_mode), gain * noise_mode


def add_trial_noise(residue: Array, amplitude: Array, noise_term: Array) -> Array:
    """Return the trials `residue` ± `amplitude` · `noise_term`, as (samples, signals, 2 × pairs) (monopile Eq. 11)."""
    return residue[:, :, None] + amplitude[:, None] * jnp.concatenate([noise_term, -noise_term], axis=1)[:, None, :]


def extract_mode(
    residue: Array,
    noise_blocks: Array,
    split_block: Callable[[Array], tuple[Array, Array]],
    x: Array,
    length: Array,
    noise_level: Array,
    spec: EnsembleSpec,
) -> tuple[Array, Array]:
    """Return the mode ⟨E_1(residue + n)⟩ (monopile Eq. 12), and what remains of `noise_blocks`.

    `residue` and the original signal `x` are (samples, signals). A column with under three extrema gives a zero mode.
    `split_block` maps a block to its remainder and its noise term. Blocks are updated one at a time, to save memory.
    """
    block_count, sample_count, block_width = noise_blocks.shape
    oscillates = count_extrema(residue, length) >= MIN_EXTREMA
    amplitude = noise_level * compute_std(x if spec.schedule == "halving" else residue, length)

    def accumulate_block(block_index: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        """Add one block's trials to the running mean in `state`, and replace that block by its remainder."""
        mean, blocks = state
        remainder, noise_term = split_block(blocks[block_index])
        trials = add_trial_noise(residue, amplitude, noise_term)
        modes = extract_first_mode(trials.reshape(sample_count, -1), length, spec.sift_count).reshape(trials.shape)
        is_used = jnp.tile(block_index * block_width + jnp.arange(block_width) < spec.pair_count, 2)
        mean += jnp.where(is_used, modes, 0).sum(axis=2) / (2 * spec.pair_count)
        return mean, blocks.at[block_index].set(remainder)

    def average_trials(zeros: Array, blocks: Array) -> tuple[Array, Array]:
        """Return the mean first mode over all trials, summed onto `zeros`, and the remainders of `blocks`."""
        if not spec.pair_count:
            return extract_first_mode(residue, length, spec.sift_count), blocks
        return lax.fori_loop(0, block_count, accumulate_block, (zeros, blocks))

    zeros = jnp.zeros_like(residue)
    mode, noise_blocks = lax.cond(oscillates.any(), average_trials, lambda *unchanged: unchanged, zeros, noise_blocks)
    return jnp.where(oscillates, mode, 0), noise_blocks


def run_stage(
    residues: Residues, stage: Array, x: Array, length: Array, noise_level: Array, spec: EnsembleSpec
) -> tuple[Residues, Array]:
    """Return `residues` less one more mode each (monopile Eq. 13), and the mode of the signal `x` at this `stage`."""
    split_block = partial(split_noise_term, stage=stage, length=length, spec=spec)
    mode, noise = extract_mode(residues.signal, residues.noise, split_block, x, length, noise_level, spec)
    return Residues(residues.signal - mode, noise), mode


_run_compiled_stage = jit_with_wide_vectors(run_stage, static_argnames="spec", donate_argnames="residues")


@partial(jax.jit, static_argnames=("mode_count", "spec"))
def _scan_stages(
    residues: Residues, mode_count: int, x: Array, length: Array, noise_level: Array, spec: EnsembleSpec
) -> Array:
    """Return the modes of `mode_count` stages, (modes, samples), from one differentiable loop."""
    step = partial(run_stage, x=x, length=length, noise_level=noise_level, spec=spec)
    _, modes = lax.scan(jax.checkpoint(step), residues, jnp.arange(mode_count))
    return modes[..., 0]
