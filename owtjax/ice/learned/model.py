"""An ice force that a network has learned from the DEM.

Each step, the force is drawn from a logistic distribution whose mean and deviation the network gives:

    F ← F + F₀ (μ + σ ε),    (μ, log σ) = network(memory)

The memory holds running means of the force and of the ice's speed relative to the pile, w = v − ẋ, over 1 to 64 steps.
The drift speed v is no input of its own, so what is learned at one speed holds at the others. The noise matters: it
alone excites the pile in brittle crushing, and it triggers the collapses of slow ice.

The fields of `LearnedIce`, `IceNetwork` and `IceScales` name the arrays in a saved file.
"""

from typing import NamedTuple, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Scalar, UInt32

from owtjax.channels import Channel
from owtjax.dynamics import Load, Motion
from owtjax.errors import InputError
from owtjax.ice.congruential import advance_generator, hash_seed
from owtjax.ice.coupling import ICE_FORCE_X

AVERAGING_SPANS = 2.0 ** np.arange(7)  # steps
SATURATION_SPEEDS = (1, 5)  # in units of `IceScales.speed`; the relative speed is one signal for each
MEMORY_SHAPE = (1 + len(SATURATION_SPEEDS), len(AVERAGING_SPANS))
FEATURE_COUNT = MEMORY_SHAPE[0] * MEMORY_SHAPE[1]
HIDDEN_WIDTH = 48
MAX_LOG_DEVIATION = 3  # bounds |log σ|
TAIL_PROBABILITY = 0.001  # cut from each end of the logistic distribution
LOGISTIC_SCALE = np.sqrt(3) / np.pi  # gives it unit variance

IceMemory = Float[Array, "signals spans"]


class IceNetwork(nnx.Module):
    """A perceptron with two hidden layers."""

    def __init__(self, rngs: nnx.Rngs) -> None:
        """Initialise the hidden layers from `rngs`, and the output layer to zero."""
        self.first = nnx.Linear(FEATURE_COUNT, HIDDEN_WIDTH, rngs=rngs)
        self.second = nnx.Linear(HIDDEN_WIDTH, HIDDEN_WIDTH, rngs=rngs)
        self.last = nnx.Linear(HIDDEN_WIDTH, 2, kernel_init=nnx.initializers.zeros, rngs=rngs)

    def __call__(self, features: Float[Array, " features"]) -> Float[Array, "2"]:
        """Return μ and the unbounded log σ for standardised `features`."""
        return self.last(jnp.tanh(self.second(jnp.tanh(self.first(features)))))


class IceScales(NamedTuple):
    """The scales of the network's inputs and output, from the training runs."""

    speed: Scalar  # m/s, half the median relative speed
    change: Scalar  # F₀, N: the standard deviation of the force's change in a step
    largest: Scalar  # N, the upper limit of the force
    centre: Float[Array, " features"]  # the mean of each feature
    spread: Float[Array, " features"]  # its standard deviation


class LearnedIceState(NamedTuple):
    """The values that a learned ice force carries from step to step."""

    force: Scalar  # N
    memory: IceMemory
    random_state: UInt32[Array, ""]


def compute_memory_features(memory: IceMemory) -> Float[Array, " features"]:
    """Return each signal's latest value in `memory`, and how each running mean differs from the next shorter one.

    Unlike the means themselves, these are nearly independent.
    """
    return jnp.diff(memory, prepend=0.0).reshape(-1)


class LearnedIce(Load):
    """Ice that drifts along x against a turbine's waterline. Use it on a case whose `ice.model` is "none".

    `owtjax.learn_ice` makes one. Change `speed`, `start`, `stop` or `seed` with `dataclasses.replace`, or sweep them.

    Attributes:
        network: Gives the distribution of the force's next change.
        scales: Of the network's inputs and output.
        step: The time step in s of the training runs, which a simulation must also take.
        speed: The drift speed in m/s.
        start: When the ice reaches the pile, in s.
        stop: When the ice is gone, in s.
        seed: Of the noise. It is a whole number, held as a float so that it is traced.
        height: Of the load above the waterline, in m.
    """

    network: IceNetwork
    scales: IceScales
    step: float = eqx.field(static=True)
    speed: float = 0.02
    start: float = 0.0
    stop: float = float("inf")
    seed: float = 0.0
    height: float = eqx.field(static=True, default=0.0)

    @classmethod
    def create_untrained(cls, step: float, seed: int = 0) -> Self:
        """Return ice for a time `step` in s, with unit scales and random weights from `seed`."""
        one = jnp.ones(())
        scales = IceScales(one, one, one, centre=jnp.zeros(FEATURE_COUNT), spread=jnp.ones(FEATURE_COUNT))
        return cls(IceNetwork(nnx.Rngs(seed)), scales, step)

    def update_memory(
        self, memory: IceMemory, force: Scalar, relative_speed: Scalar, reset: Array | bool = False
    ) -> IceMemory:
        """Return the running means in `memory` after a step with this `force` (N) and `relative_speed` (m/s).

        With `reset`, for ice that has no past, every mean takes the present value.
        """
        speed_ratio = relative_speed / self.scales.speed
        saturated_speeds = [speed_ratio / jnp.sqrt(limit**2 + speed_ratio**2) for limit in SATURATION_SPEEDS]
        signals = jnp.stack([force / self.scales.change, *saturated_speeds])
        return memory + (signals[:, None] - memory) / jnp.where(reset, 1, AVERAGING_SPANS)

    def predict_distribution(self, memory: IceMemory) -> tuple[Scalar, Scalar]:
        """Return the mean μ and the log-deviation log σ of the force's next change over F₀, given `memory`."""
        mean, log_deviation = self.network((compute_memory_features(memory) - self.scales.centre) / self.scales.spread)
        return mean, MAX_LOG_DEVIATION * jnp.tanh(log_deviation / MAX_LOG_DEVIATION)

    def sample_next_force(self, memory: IceMemory, force: Scalar, uniform_sample: Scalar) -> Scalar:
        """Return the force in N one step after `force` and `memory`, for a `uniform_sample` between 0 and 1."""
        mean, log_deviation = self.predict_distribution(memory)
        probability = TAIL_PROBABILITY + (1 - 2 * TAIL_PROBABILITY) * uniform_sample
        noise = LOGISTIC_SCALE * jnp.log(probability / (1 - probability))
        return jnp.clip(force + self.scales.change * (mean + jnp.exp(log_deviation) * noise), 0, self.scales.largest)

    def init(self, motion: Motion) -> LearnedIceState:
        """Return the state with no force and no memory, and a random generator seeded from `seed`."""
        random_state = hash_seed(jnp.asarray(self.seed).astype(jnp.uint32) + 1)
        return LearnedIceState(jnp.zeros(()), jnp.zeros(MEMORY_SHAPE), random_state)

    def advance(self, state: LearnedIceState, motion: Motion, dt: float) -> LearnedIceState:
        """Return `state` with a force sampled for the step of `dt` (s) that starts with the waterline's `motion`.

        Raises:
            InputError: If `dt` is not the step of the training runs.
        """
        if not np.isclose(dt, self.step, rtol=1e-6, atol=0):
            raise InputError(
                f"this ice was learned in steps of 1/{1 / self.step:g} s, but the case takes steps of 1/{1 / dt:g} s.",
                parameter="turbine.time_step",
                advice=f"Keep the turbine.time_step of its runs, and a sample_rate that divides {1 / self.step:g} Hz.",
            )
        has_no_past = motion.time - dt / 2 < self.start
        memory = self.update_memory(state.memory, state.force, self.speed - motion.velocity[0], has_no_past)
        random_state = advance_generator(state.random_state)
        force = self.sample_next_force(memory, state.force, random_state.astype(float) / 2.0**32)
        is_present = (self.start <= motion.time + dt / 2) & (motion.time + dt / 2 < self.stop)
        return LearnedIceState(is_present * force, memory, random_state)

    def force(self, state: LearnedIceState, motion: Motion) -> Float[Array, " 6"]:
        """Return the force and moment at the waterline: the force of `state` along x in N, and zeros."""
        return state.force * np.eye(6)[0]

    def channels(self, state: LearnedIceState, motion: Motion) -> dict[Channel, Scalar]:
        """Return the force of `state` in N as `ice_force_x`."""
        return {ICE_FORCE_X: state.force}
