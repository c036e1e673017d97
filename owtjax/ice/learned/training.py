"""Training a `LearnedIce` on runs of the DEM, first a step at a time and then through the structure's response.

A network that is right one step ahead still drifts when it runs free, and the gradient of a long run in intermittent
crushing reaches 1e10. So the second stage is multiple shooting: many short rollouts, each from a moment of a DEM run.
The pile's speed in one is the DEM run's, plus its impulse response h to the difference in force:

    ẋ = ẋ_DEM + h ∗ (F − F_DEM)

Crushing is random, so no rollout can repeat the DEM's. Each is made twice, as a and b, and the loss is the energy score
|a − DEM| + |b − DEM| − |a − b| (Gneiting and Raftery 2007), which is least when they are spread as the DEM's runs are.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray, PyTree, Scalar

from owtjax.ice.learned.model import MEMORY_SHAPE, IceMemory, LearnedIce, compute_memory_features

ROLLOUT_LENGTH = 96  # steps
SEGMENT_LENGTH = 12  # steps in each piece of a rollout that is scored
ROLLOUT_BATCH_SIZE = 48
SINGLE_STEP_BATCH_SIZE = 256
ONSET_FRACTION = 0.1  # of rollouts, which start as the ice arrives: that impact decides whether the pile locks in
LIKELIHOOD_WEIGHT = 0.1  # of the first stage's loss in the second's
ROUND_COUNT = 20  # of each stage, for a progress bar
FORCE_LIMIT_RATIO = 1.2  # the learned force's upper limit, over the training runs' peak
TRANSIENT_FRACTION = 1 / 8  # of a run, left out of its standard deviations
MIN_RELATIVE_DEVIATION = 0.01  # a run's error scale takes at least this much of the mean over all runs
EPSILON = 1e-6  # keeps a deviation, or the argument of a square root, off zero

ProgressWrapper = Callable[[range], Iterable[int]]


class IceTrainingData(NamedTuple):
    """All the runs end to end, each from the step at which its ice arrives."""

    force: Float[Array, " steps"]  # N
    relative_speed: Float[Array, " steps"]  # m/s
    memory: Float[Array, "steps signals spans"]
    run_starts: Int[Array, " runs"]
    run_lengths: Int[Array, " runs"]
    error_scales: Float[Array, "runs 2"]  # of the force (N) and the speed (m/s), by which errors are divided
    impulse_response: Float[Array, " rollout"]  # h, in m/s per N held for one step


class IceTrainingStage(NamedTuple):
    """A loss, and the settings of AdamW that minimise it."""

    compute_loss: Callable[[LearnedIce, IceTrainingData, PRNGKeyArray], Scalar]
    learning_rate: float
    weight_decay: float


def train_ice(
    runs: Sequence[Float[np.ndarray, "2 steps"]],
    impulse_response: Float[np.ndarray, " rollout"],
    step: float,
    update_count: int,
    seed: int,
    show_progress: ProgressWrapper,
) -> LearnedIce:
    """Return an ice force trained on `runs`, each of which holds the force (N) and the relative speed (m/s).

    Args:
        runs: Sampled at every step, from the arrival of the ice.
        impulse_response: The pile's speed over `ROLLOUT_LENGTH` steps, in m/s per N held for one step.
        step: The time step in s.
        update_count: About how many steps of Adam each of the two stages takes.
        seed: Of the initial weights and the batches.
        show_progress: Wraps each stage's range of rounds, as tqdm does.
    """
    ice, data = _prepare_training_data(LearnedIce.create_untrained(step, seed), runs, impulse_response)
    stages = [
        IceTrainingStage(_compute_negative_log_likelihood, learning_rate=1e-2, weight_decay=0.1),
        IceTrainingStage(_compute_rollout_loss, learning_rate=1e-3, weight_decay=0.01),
    ]
    for index, stage in enumerate(stages):
        stage_key = jax.random.fold_in(jax.random.key(seed), index)
        keys = jax.random.split(stage_key, (ROUND_COUNT, math.ceil(update_count / ROUND_COUNT)))
        ice = _minimize_loss(stage, ice, data, keys, show_progress)
    return ice


def _prepare_training_data(
    ice: LearnedIce, runs: Sequence[np.ndarray], impulse_response: np.ndarray
) -> tuple[LearnedIce, IceTrainingData]:
    """Return `ice` with its scales fitted to `runs`, and those runs joined with their memory and `impulse_response`."""
    force, relative_speed = np.hstack(runs)
    run_lengths = np.array([run.shape[1] for run in runs])
    run_starts = np.cumsum(run_lengths) - run_lengths
    scales = ice.scales._replace(
        speed=jnp.asarray(np.median(np.abs(relative_speed)) / 2),
        change=jnp.asarray(np.hstack([np.diff(run[0]) for run in runs]).std()),
        largest=jnp.asarray(FORCE_LIMIT_RATIO * force.max()),
    )
    ice = replace(ice, scales=scales)

    def record_memory(memory: IceMemory, inputs: tuple[Array, Array, Array]) -> tuple[IceMemory, IceMemory]:
        """Return `memory` after one step's `inputs` (force, speed, is a run's first), as both carry and output."""
        memory = ice.update_memory(memory, *inputs)
        return memory, memory

    is_run_start = np.isin(np.arange(len(force)), run_starts)
    inputs = jnp.asarray(force), jnp.asarray(relative_speed), jnp.asarray(is_run_start)
    _, memory = jax.lax.scan(record_memory, jnp.zeros(MEMORY_SHAPE), inputs)
    features = jax.vmap(compute_memory_features)(memory)
    scales = scales._replace(centre=features.mean(0), spread=features.std(0) + EPSILON)
    arrays = force, relative_speed, memory, run_starts, run_lengths, _compute_error_scales(runs), impulse_response
    return replace(ice, scales=scales), IceTrainingData(*map(jnp.asarray, arrays))


def _compute_error_scales(runs: Sequence[np.ndarray]) -> Float[np.ndarray, "runs 2"]:
    """Return, for the force and the speed in each of `runs`, the geometric mean of its deviation and the average one.

    A quiet run then weighs more than its amplitude would give it, but less than a violent one.
    """
    deviations = np.array([run[:, int(TRANSIENT_FRACTION * run.shape[1]) :].std(axis=1) for run in runs])
    mean_deviation = deviations.mean(0)
    return np.sqrt(np.maximum(deviations, MIN_RELATIVE_DEVIATION * mean_deviation) * mean_deviation)


def _sample_start_indices(
    data: IceTrainingData, key: PRNGKeyArray, batch_size: int, horizon: int, onset_fraction: float
) -> tuple[Int[Array, " batch"], Int[Array, " batch"]]:
    """Return `batch_size` run indices, taken in turn, and for each a random index into the steps of `data`.

    Each has at least `horizon` more steps in its run. About `onset_fraction` of them are a run's first step.
    """
    run_key, step_key = jax.random.split(key)
    run_count = len(data.run_starts)
    run_indices = (jax.random.randint(run_key, (), 0, run_count) + jnp.arange(batch_size)) % run_count
    fraction = jnp.maximum(jax.random.uniform(step_key, (batch_size,), minval=-onset_fraction), 0)
    offsets = (fraction * (data.run_lengths[run_indices] - horizon - 1)).astype(int)
    return run_indices, data.run_starts[run_indices] + offsets


def _compute_negative_log_likelihood(ice: LearnedIce, data: IceTrainingData, key: PRNGKeyArray) -> Scalar:
    """Return the mean negative log-likelihood under `ice` of a batch of single steps of `data`, drawn with `key`.

    It is the Gaussian one, which gets the mean of a skewed change right.
    """
    _, indices = _sample_start_indices(data, key, SINGLE_STEP_BATCH_SIZE, horizon=1, onset_fraction=0.0)
    mean, log_deviation = jax.vmap(ice.predict_distribution)(data.memory[indices])
    change = (data.force[indices + 1] - data.force[indices]) / ice.scales.change
    return jnp.mean(log_deviation + optax.l2_loss((change - mean) * jnp.exp(-log_deviation)))


def _compute_rollout_loss(ice: LearnedIce, data: IceTrainingData, key: PRNGKeyArray) -> Scalar:
    """Return the energy score against `data` of pairs of rollouts of `ice`, plus a part of the single-step loss."""
    start_key, noise_key, likelihood_key = jax.random.split(key, 3)
    run_indices, starts = _sample_start_indices(data, start_key, ROLLOUT_BATCH_SIZE, ROLLOUT_LENGTH, ONSET_FRACTION)
    uniform_samples = jax.random.uniform(noise_key, (2, ROLLOUT_BATCH_SIZE, ROLLOUT_LENGTH))
    roll_out_batch = jax.vmap(lambda start, samples: _compute_rollout_errors(ice, data, start, samples))
    first, second = jax.vmap(roll_out_batch, (None, 0))(starts, uniform_samples) / data.error_scales[run_indices, None]
    energy_score = _compute_segment_norm(first) + _compute_segment_norm(second) - _compute_segment_norm(first - second)
    return energy_score + LIKELIHOOD_WEIGHT * _compute_negative_log_likelihood(ice, data, likelihood_key)


def _compute_segment_norm(errors: Float[Array, "batch rollout 2"]) -> Scalar:
    """Return the root mean square of `errors` in each segment of a rollout, averaged over segments and signals."""
    squared_errors = optax.squared_error(errors.reshape(-1, SEGMENT_LENGTH, 2))
    return jnp.sqrt(jnp.mean(squared_errors, axis=1) + EPSILON).mean()


def _compute_rollout_errors(
    ice: LearnedIce, data: IceTrainingData, start: Scalar, uniform_samples: Float[Array, " rollout"]
) -> Float[Array, "rollout 2"]:
    """Return how the force (N) and the pile's speed (m/s) differ from `data` as `ice` runs free from index `start`.

    `uniform_samples` drives the noise of each step.
    """

    def take_step(carry: tuple[Array, Array, Array], inputs: tuple[Array, Array, Array]) -> tuple[PyTree, Array]:
        """Advance `carry` by one step of the DEM's `inputs`, and output the errors in force and speed."""
        force, memory, speed_errors = carry  # the last holds the pile's speed error now and in each later step
        reference_force, reference_speed, uniform_sample = inputs
        force = ice.sample_next_force(memory, force, uniform_sample)
        speed_errors += (force - reference_force) * data.impulse_response
        memory = ice.update_memory(memory, force, reference_speed - speed_errors[0])
        return (force, memory, jnp.append(speed_errors[1:], 0)), jnp.stack([force - reference_force, speed_errors[0]])

    indices = start + 1 + jnp.arange(ROLLOUT_LENGTH)
    initial = data.force[start], data.memory[start], jnp.zeros(ROLLOUT_LENGTH)
    return jax.lax.scan(take_step, initial, (data.force[indices], data.relative_speed[indices], uniform_samples))[1]


def _minimize_loss(
    stage: IceTrainingStage, ice: LearnedIce, data: IceTrainingData, keys: PRNGKeyArray, show_progress: ProgressWrapper
) -> LearnedIce:
    """Return `ice` after one AdamW update of the loss of `stage` on `data` for each of `keys` (rounds × updates)."""
    schedule = optax.cosine_decay_schedule(stage.learning_rate, keys.size)
    optimiser = optax.chain(
        optax.zero_nans(), optax.clip_by_global_norm(1), optax.adamw(schedule, weight_decay=stage.weight_decay)
    )

    @jax.jit
    def run_round(state: PyTree, data: IceTrainingData, round_keys: PRNGKeyArray) -> PyTree:
        """Return `state`, the network and the optimiser's state, after an update on `data` for each of `round_keys`."""

        def update_network(state: PyTree, key: PRNGKeyArray) -> tuple[PyTree, None]:
            """Return `state` after one update on the batch that `key` draws."""
            network, optimiser_state = state
            gradient = jax.grad(lambda network: stage.compute_loss(replace(ice, network=network), data, key))(network)
            updates, optimiser_state = optimiser.update(gradient, optimiser_state, network)
            return (optax.apply_updates(network, updates), optimiser_state), None

        return jax.lax.scan(update_network, state, round_keys)[0]

    network: PyTree = ice.network
    optimiser_state = optimiser.init(network)
    for index in show_progress(range(len(keys))):
        network, optimiser_state = jax.block_until_ready(run_round((network, optimiser_state), data, keys[index]))
    return replace(ice, network=network)
