"""Train a network by AdamW with early stopping.

Training has up to ROUND_COUNT rounds, each followed by a validation. A round's batches depend only on the seed and the
round's index, so an interrupted run resumes exactly.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jax.flatten_util import ravel_pytree

from owtjax.backend.single_use import jit_for_single_use
from owtjax.errors import InputError
from owtjax.forecast.named_arrays import flatten_to_named_arrays, restore_from_named_arrays
from owtjax.forecast.network_correction import NetworkCorrection, NetworkSpec, concatenate_inputs
from owtjax.forecast.predictor import call_in_batches
from owtjax.forecast.series import gather_windows, iterate_chunks
from owtjax.forecast.window_decomposition import AnyArray

ROUND_COUNT = 25
MAX_GRADIENT_NORM = 1.0
EVALUATION_CHUNK_SIZE = 512  # windows extracted at a time
VALIDATION_LOSS_COLUMN = 2  # of a history, whose rows are (step, training loss, validation loss)


@dataclass(frozen=True)
class TrainingSchedule:
    """The hyperparameters of a network's training.

    Attributes:
        max_steps: The limit on optimiser steps, or None for no limit but `max_epochs`.
        max_epochs: The limit on passes over the examples, or None for no limit but `max_steps`.
        batch_size: Windows in each step.
        learning_rate: The peak learning rate.
        weight_decay: AdamW's decoupled weight decay.
        anneal: Whether the rate warms up linearly for one round and then decays along a cosine, or is constant.
        use_huber_loss: Whether the loss is linear beyond an error of 1 (Huber), or half the squared error throughout.
        early_stopping_rounds: Training stops after this many rounds without a lower validation loss.
    """

    max_steps: int | None
    max_epochs: int | None
    batch_size: int = 32
    learning_rate: float = 3e-3
    weight_decay: float = 0.05
    anneal: bool = True
    use_huber_loss: bool = False
    early_stopping_rounds: int = 6

    def count_steps_per_round(self, example_count: int) -> int:
        """Return the steps in each round, so that all the rounds reach the lower limit on `example_count` examples."""
        epoch_limit = None if self.max_epochs is None else self.max_epochs * example_count // self.batch_size
        total_steps = min(limit for limit in (self.max_steps, epoch_limit) if limit is not None)
        return max(math.ceil(total_steps / ROUND_COUNT), 1)


@dataclass(frozen=True)
class Examples:
    """A network's input windows, which are extracted on demand, and its target outputs.

    Attributes:
        series: The scaled inputs, with shape (rows, inputs).
        window: The samples in each window.
        origins: The row of `series` at which each example's window ends.
        components: Each window's components with shape (origins, window, components), if it is decomposed.
        targets: The output to learn, with shape (origins, horizon, targets).
    """

    series: np.ndarray
    window: int
    origins: np.ndarray
    components: np.ndarray | None
    targets: np.ndarray

    def extract_inputs(self, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the float32 windows (batch, window, inputs) and the components of the examples at `indices`."""
        windows = gather_windows(self.series, self.origins[indices], self.window).astype(np.float32)
        return windows, None if self.components is None else self.components[indices]

    def compute_outputs(self, correction: NetworkCorrection) -> np.ndarray:
        """Return the output of `correction` for every example, with shape (origins, horizon, targets)."""
        index_chunks = iterate_chunks(np.arange(len(self.origins)), EVALUATION_CHUNK_SIZE)
        return np.concatenate([call_in_batches(correction, *self.extract_inputs(indices)) for indices in index_chunks])


class CheckpointStore(Protocol):
    """Storage for the state of an unfinished training run."""

    def load_arrays(self) -> dict[str, np.ndarray] | None:
        """Return the arrays that were last saved, or None if there are none."""

    def save_arrays(self, collect_arrays: Callable[[], dict[str, AnyArray]]) -> None:
        """Save the result of `collect_arrays`. A store may skip a save, and then does not call it."""


class TrainState(NamedTuple):
    """The variables that a training step updates."""

    parameters: nnx.State
    buffers: nnx.State  # batch statistics and random streams
    optimizer_state: optax.OptState


def train_network(
    spec: NetworkSpec,
    training: Examples,
    validation: Examples,
    schedule: TrainingSchedule,
    seed: int,
    checkpoint: CheckpointStore | None = None,
) -> Iterator[tuple[NetworkCorrection, np.ndarray]]:
    """Train the network of `spec` on the `training` examples, resuming from `checkpoint` if it holds a state.

    Yields:
        After each round, the network with the lowest loss on `validation` so far, at a gain of 1, and the history: a
        row (step, training loss, validation loss) for each round.

    Raises:
        InputError: If the network's output has the wrong shape, or is not finite after the first round.
    """
    steps_per_round = schedule.count_steps_per_round(len(training.origins))
    training_graph, _ = spec.trace_structure(training=True)
    evaluation_graph, _ = spec.trace_structure()
    unit_gain = jnp.ones(training.targets.shape[1:])

    def build_correction(state: TrainState) -> NetworkCorrection:
        """Return the network with the variables of `state`, in evaluation mode."""
        return NetworkCorrection(nnx.merge_state(state.parameters, state.buffers), unit_gain, evaluation_graph, spec)

    def collect_arrays() -> dict[str, AnyArray]:
        """Return the latest state, the best state and the history as named arrays."""
        return {**flatten_to_named_arrays((latest_state, best_state)), "history": history}

    latest_state = best_state = init_train_state(spec, seed)
    history = np.zeros((0, 3))
    if checkpoint and (saved_arrays := checkpoint.load_arrays()):
        latest_state, best_state = restore_from_named_arrays((latest_state, best_state), saved_arrays)
        history = saved_arrays["history"]
        yield build_correction(best_state), history
    while len(history) < ROUND_COUNT and _count_rounds_since_best(history) < schedule.early_stopping_rounds:
        round_index = len(history)
        latest_state, training_loss = _train_round(training_graph, latest_state, training, schedule, seed, round_index)
        validation_errors = validation.compute_outputs(build_correction(latest_state)) - validation.targets
        validation_loss = float(compute_mean_loss(validation_errors, schedule.use_huber_loss))
        if round_index == 0 and not np.isfinite(validation_loss):
            raise InputError(
                f"{spec.network_class.__name__} gave NaN in its first steps, at a learning rate of "
                f"{schedule.learning_rate:g}.",
                parameter="learning_rate",
                advice="Try a lower learning rate.",
            )
        history = np.r_[history, [[(round_index + 1) * steps_per_round, training_loss, validation_loss]]]
        if _count_rounds_since_best(history) == 0:
            best_state = latest_state
        if checkpoint:
            checkpoint.save_arrays(collect_arrays)
        yield build_correction(best_state), history


@partial(jit_for_single_use, static_argnames="spec")
def init_train_state(spec: NetworkSpec, seed: int) -> TrainState:
    """Return the variables of an untrained network of `spec`, initialised from `seed`, with a new optimiser state."""
    parameters, buffers = nnx.state(spec.build_network(seed), nnx.Param, ...)
    flat_parameters, _ = ravel_pytree(parameters)
    return TrainState(parameters, buffers, _build_optimizer(0.0, 0.0).init(flat_parameters))


@partial(jax.jit, static_argnames=("graph", "use_huber_loss"))
def take_training_step(
    graph: nnx.GraphDef,
    use_huber_loss: bool,
    state: TrainState,
    inputs: tuple[AnyArray, AnyArray | None],
    targets: AnyArray,
    learning_rate: float,
    weight_decay: float,
) -> tuple[TrainState, jax.Array]:
    """Return `state` after one AdamW update of the network `graph`, and the batch's loss before the update.

    `inputs` are the batch's windows and their components, and `targets` has shape (batch, horizon, targets). A network
    with the attribute `members` is an ensemble, and each member is fitted to `targets` separately.
    """

    def compute_batch_loss(parameters: nnx.State) -> tuple[jax.Array, nnx.State]:
        """Return the batch's mean loss at `parameters`, and the buffers after the forward pass."""
        network = nnx.merge(graph, parameters, state.buffers, copy=True)
        outputs = network(concatenate_inputs(*inputs))
        member_count = getattr(network, "members", 1)
        if outputs.size != member_count * targets.size or len(outputs) != len(targets):
            raise InputError(
                f"the network gave the shape {outputs.shape}; (batch, horizon, targets) is {targets.shape}.",
                parameter="model",
            )
        errors = outputs.reshape(len(targets), member_count, *targets.shape[1:]) - targets[:, None]
        _, buffers = nnx.state(network, nnx.Param, ...)
        return compute_mean_loss(errors, use_huber_loss), buffers

    (loss, buffers), gradient = jax.value_and_grad(compute_batch_loss, has_aux=True)(state.parameters)
    # On one flat vector the optimiser is a few operations to compile and run, not a few for each layer.
    flat_parameters, unflatten = ravel_pytree(state.parameters)
    flat_gradient, _ = ravel_pytree(gradient)
    optimizer = _build_optimizer(learning_rate, weight_decay)
    updates, optimizer_state = optimizer.update(flat_gradient, state.optimizer_state, flat_parameters)
    return TrainState(unflatten(optax.apply_updates(flat_parameters, updates)), buffers, optimizer_state), loss


@partial(jax.jit, static_argnames="use_huber_loss")
def compute_mean_loss(errors: jax.Array, use_huber_loss: bool) -> jax.Array:
    """Return the mean over `errors` of half the squared error, or of Huber's loss with a threshold of 1."""
    return (optax.huber_loss(errors) if use_huber_loss else optax.l2_loss(errors)).mean()


@jax.jit
def compute_annealing_factors(step_indices: jax.Array, steps_per_round: int) -> jax.Array:
    """Return the fraction of the peak learning rate at `step_indices`: the lesser of a warm-up and a cosine decay.

    The warm-up is linear over the first round, and the decay reaches 0 after ROUND_COUNT rounds.
    """
    warm_up = optax.linear_schedule(init_value=0.0, end_value=1.0, transition_steps=1)
    decay = optax.cosine_decay_schedule(init_value=1.0, decay_steps=ROUND_COUNT)
    return jnp.minimum(warm_up((step_indices + 1) / steps_per_round), decay(step_indices / steps_per_round))


def _train_round(
    graph: nnx.GraphDef, state: TrainState, examples: Examples, schedule: TrainingSchedule, seed: int, round_index: int
) -> tuple[TrainState, float]:
    """Return `state` after the steps of round `round_index` on shuffled `examples`, and the steps' mean loss."""
    example_count = len(examples.origins)
    step_count = schedule.count_steps_per_round(example_count)
    draw_count = step_count * schedule.batch_size
    permutation = np.random.default_rng([seed, round_index]).permutation(max(example_count, draw_count))
    batches = iterate_chunks(permutation[:draw_count] % example_count, schedule.batch_size)
    learning_rates = np.full(step_count, float(schedule.learning_rate))
    if schedule.anneal:
        step_indices = round_index * step_count + np.arange(step_count)
        learning_rates *= np.asarray(compute_annealing_factors(step_indices, step_count))
    losses = []
    for indices, learning_rate in zip(batches, learning_rates.tolist(), strict=True):
        inputs = examples.extract_inputs(indices)
        state, loss = take_training_step(
            graph,
            schedule.use_huber_loss,
            state,
            inputs,
            examples.targets[indices],
            learning_rate,
            schedule.weight_decay,
        )
        losses.append(loss)
    return state, float(np.mean(jax.device_get(losses)))


def _build_optimizer(learning_rate: float, weight_decay: float) -> optax.GradientTransformation:
    """Return AdamW, preceded by clipping of the gradient's norm at MAX_GRADIENT_NORM."""
    adamw = optax.adamw(learning_rate, weight_decay=weight_decay)
    return optax.chain(optax.clip_by_global_norm(MAX_GRADIENT_NORM), adamw)


def _count_rounds_since_best(history: np.ndarray) -> int:
    """Return how many rows of `history` follow the one with the lowest validation loss, or 0 if it is empty."""
    if not len(history):
        return 0
    return len(history) - 1 - int(np.nanargmin(history[:, VALIDATION_LOSS_COLUMN]))
