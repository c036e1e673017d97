"""A Kalman filter on the whole state of a simulation whose loads are measured, and forecasts from that state.

    (x, b) ← (f(x), b) + K (y − h(x) − b)

f is the nonlinear model over one sample of the record, h predicts the sensors y, and b holds their offsets. K is the
steady-state gain of the model, linearized along its own run. The process noise is the part of the loads that their file
does not describe. It is taken to be as large as the loads' own fluctuations, with the covariance of the effect of
swapping in the loads of another time.

The rotor's azimuth wraps, so it is excluded from the linear model, and is corrected with a fixed gain.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Bool, Float, Int

from owtjax.dynamics import Clock, System
from owtjax.dynamics.time_loop import Carry, run_samples
from owtjax.errors import InputError
from owtjax.simulation.record_simulator import RecordSimulator
from owtjax.simulation.simulate import compile_physics, initialize_system
from owtjax.turbine.coordinates import GENERATOR

Measurements = Float[np.ndarray, "samples channels"]  # in the model's units; NaN where nothing was measured
FilterStates = Float[np.ndarray, "rows states"]

OFFSET_DRIFT = 0.01  # of a sensor's offset in one sample, relative to its noise
MIN_NOISE_FRACTION = 0.01  # of a sensor's standard deviation
INNOVATION_LIMIT = 3.0  # standard deviations of a sensor
AZIMUTH = "azimuth"
AZIMUTH_GAIN = 0.3
MAX_DESIGN_SAMPLES = 3000
LINEARIZATION_POINT_COUNT = 24
DIFFERENCE_STEP = 0.05  # standard deviations of a reduced state
MAX_REDUCED_STATES = 150
MIN_SINGULAR_VALUE = 1e-3  # of the standardized states
MIN_RELATIVE_STD = 1e-6  # a state that varies less than this is constant
STARTS_PER_HORIZON = 16
CHUNK_LENGTH = 512  # samples in one call of the compiled program


class KalmanFilter(NamedTuple):
    """A steady-state Kalman gain K, and the limit at which each channel's innovation is clipped."""

    gain: Float[np.ndarray, "states channels"]
    limit: Float[np.ndarray, " channels"]


class StateSpaceModel(eqx.Module):
    """A simulation as a discrete state-space model, with one step for each sample of a record.

    Its state vector holds the floating-point leaves of the time loop's carry, in order, and then each channel's offset.
    Saved gains depend on that order.
    """

    system: System
    initial_carry: Carry
    first_index: np.ndarray  # of the solver's sample at the record's first sample
    clock: Clock = eqx.field(static=True)
    stride: int = eqx.field(static=True)  # solver samples in each record sample
    channels: tuple[str, ...] = eqx.field(static=True)
    periods: tuple[float, ...] = eqx.field(static=True)  # of each channel; zero if it does not wrap

    @classmethod
    def from_simulator(cls, simulator: RecordSimulator, channels: Sequence[str]) -> Self:
        """Return the model of `simulator` with the outputs `channels`. Its case must have its record's sample rate."""
        clock = simulator.plan.clock
        observed = simulator.observed
        system, initial_carry = initialize_system(simulator.build_run_arguments({}))
        return cls(
            system,
            initial_carry,
            first_index=np.asarray(round(observed.time[0] * clock.sample_rate), np.int32),
            clock=clock,
            stride=round(clock.sample_rate / observed.sample_rate),
            channels=tuple(channels),
            periods=tuple(simulator.channel_types[name].period or 0.0 for name in channels),
        )

    def __call__(self, state: Float[Array, " states"], sample: Int[Array, ""]) -> tuple[Array, Array]:
        """Advance `state` over the record's sample at index `sample`. Return the next state and the current outputs."""
        model_state, offsets = jnp.split(state, [len(state) - len(self.channels)])
        float_leaves, other_leaves = eqx.partition(self.initial_carry, eqx.is_inexact_array)
        _, unflatten = ravel_pytree(float_leaves)
        carry = eqx.combine(unflatten(model_state), other_leaves)
        indices = jnp.maximum(self.first_index + sample * self.stride + jnp.arange(self.stride), 0)
        carry, rows = run_samples(self.system, self.clock, carry, indices)
        names = [channel.name for channel in rows.channel_types]
        outputs = rows.values[0, np.array([names.index(name) for name in self.channels])] + offsets
        next_model_state, _ = ravel_pytree(eqx.filter(carry, eqx.is_inexact_array))
        return jnp.append(next_model_state, offsets), outputs

    def flatten_carry(self, carry: Carry) -> Float[np.ndarray, " states"]:
        """Return the state vector of the time loop's `carry`, with zero sensor offsets."""
        leaves = jax.tree.leaves(eqx.filter(carry, eqx.is_inexact_array))
        return np.concatenate([*map(np.ravel, leaves), np.zeros(len(self.channels), leaves[0].dtype)])

    def find_angle_states(self) -> tuple[Bool[np.ndarray, " states"], Bool[np.ndarray, " states"]]:
        """Return masks of the rotor's azimuth and of the generator's unbounded angle. Both are empty with no rotor."""
        azimuth_marker = jax.tree.map(np.zeros_like, self.initial_carry)
        generator_marker = jax.tree.map(np.zeros_like, self.initial_carry)
        if "rotor" in self.initial_carry.states:
            azimuth_marker.states["rotor"].azimuth[...] = 1
            generator_marker.position[GENERATOR] = 1
        return self.flatten_carry(azimuth_marker) == 1, self.flatten_carry(generator_marker) == 1

    def build_zero_filter(self) -> KalmanFilter:
        """Return a filter with zero gain, under which the model runs open-loop."""
        state_count = len(self.flatten_carry(self.initial_carry))
        return KalmanFilter(np.zeros((state_count, len(self.channels))), np.zeros(len(self.channels)))

    def estimate_states(
        self, kalman_filter: KalmanFilter, measurements: Measurements, interval: int = 1
    ) -> FilterStates:
        """Run `kalman_filter` from time zero, and return the state after every `interval`-th row of `measurements`."""
        lead_in_count = math.ceil(self.first_index / self.stride)  # samples before the record starts
        measurements = np.pad(measurements, ((lead_in_count, 0), (0, 0)), constant_values=np.nan)
        samples = np.arange(len(measurements)) - lead_in_count
        is_returned = (samples >= 0) & (samples % interval == 0)
        start_indices = np.where(samples == samples[0], 0, -1)
        start_states = self.flatten_carry(self.initial_carry)[None]
        chunks = self._run_in_chunks(kalman_filter, start_states, start_indices, samples, measurements)
        return np.concatenate([states[is_returned[rows]] for rows, states, _ in chunks])

    def run_open_loop(
        self, start_states: FilterStates, start_samples: Int[np.ndarray, " rows"], step_count: int
    ) -> tuple[FilterStates, Float[np.ndarray, "rows steps channels"]]:
        """Take `step_count` uncorrected steps from each of `start_states`, at the record's indices `start_samples`.

        Return the final state of each run, and its outputs at every step.
        """
        run_indices, steps = np.divmod(np.arange(len(start_states) * step_count), step_count)
        start_indices = np.where(steps == 0, run_indices, -1)
        samples = start_samples[run_indices] + steps
        no_measurements = np.broadcast_to(np.nan, (len(steps), len(self.channels)))
        chunks = self._run_in_chunks(self.build_zero_filter(), start_states, start_indices, samples, no_measurements)
        final_states = []
        outputs = []
        for rows, chunk_states, chunk_outputs in chunks:
            final_states.append(chunk_states[steps[rows] == step_count - 1])
            outputs.append(chunk_outputs)
        return np.concatenate(final_states), np.concatenate(outputs).reshape(len(start_states), step_count, -1)

    def _run_in_chunks(
        self,
        kalman_filter: KalmanFilter,
        start_states: FilterStates,
        start_indices: Int[np.ndarray, " samples"],
        samples: Int[np.ndarray, " samples"],
        measurements: Measurements,
    ) -> Iterator[tuple[slice, FilterStates, Measurements]]:
        """Take one filter step for each of `samples`, in chunks of a fixed length that share one compiled program.

        A step begins from the row of `start_states` that `start_indices` selects, or from the previous state where that
        index is -1. Yield each chunk's slice of the steps, the states after them, and their outputs.
        """
        dtype = self.initial_carry.position.dtype
        kalman_filter = jax.tree.map(lambda array: array.astype(dtype), kalman_filter)
        state = start_states[0].astype(dtype)
        for first in range(0, len(samples), CHUNK_LENGTH):
            rows = np.minimum(first + np.arange(CHUNK_LENGTH), len(samples) - 1)  # the last chunk repeats its last row
            inputs = _FilterStepInputs(
                restarts=start_indices[rows] >= 0,
                start_state=start_states[start_indices[rows]].astype(dtype),
                sample=samples[rows],
                measurement=measurements[rows].astype(dtype),
            )
            states, outputs = jax.device_get(_run_filter_steps(self, kalman_filter, state, inputs))
            state = states[-1]
            row_count = len(samples) - first
            yield (
                slice(first, first + CHUNK_LENGTH),
                states[:row_count].astype(float),
                outputs[:row_count].astype(float),
            )


class _FilterStepInputs(NamedTuple):
    """The inputs of one filter step, or of several stacked."""

    restarts: np.ndarray  # whether the step begins from `start_state` and not from the previous state
    start_state: np.ndarray
    sample: np.ndarray  # the index in the record
    measurement: np.ndarray


def design_filter(model: StateSpaceModel, measurements: Measurements, noise_fraction: float) -> KalmanFilter:
    """Return the steady-state Kalman filter of `model`, linearized over the time span of `measurements`.

    Each sensor's noise is `noise_fraction` times its standard deviation. A constant or unmeasured channel has no gain.
    """
    measurements = measurements[:MAX_DESIGN_SAMPLES]
    periods = np.array(model.periods)
    channel_std = np.ma.masked_invalid(measurements).std(axis=0).filled(0)
    sensor_indices = np.flatnonzero((channel_std > 0) & (periods == 0))
    noise_std = max(noise_fraction, MIN_NOISE_FRACTION) * channel_std[sensor_indices]
    is_azimuth, is_generator_angle = model.find_angle_states()

    gain = np.outer(is_azimuth, np.array(model.channels) == AZIMUTH) * np.radians(AZIMUTH_GAIN)
    if len(sensor_indices):
        states = model.estimate_states(model.build_zero_filter(), measurements)[:-1]  # at samples 1, 2, ...
        basis, projection = _compute_reduced_basis(states, is_excluded=is_azimuth | is_generator_angle)

        def step_reduced(start_states: FilterStates, state_indices: np.ndarray) -> np.ndarray:
            """Step `start_states` under the loads at `state_indices`; return reduced states, then scaled sensors."""
            next_states, outputs = model.run_open_loop(start_states, state_indices + 1, step_count=1)
            return np.hstack([next_states @ projection, outputs[:, 0, sensor_indices] / noise_std])

        jacobian, disturbances = _linearize_along_run(step_reduced, states, basis)
        reduced_gain = _solve_steady_gain(jacobian, disturbances) / noise_std
        offset_rows = len(gain) - len(model.channels) + sensor_indices
        gain[:, sensor_indices] = basis.T @ reduced_gain[: len(basis)]
        gain[np.ix_(offset_rows, sensor_indices)] = noise_std[:, None] * reduced_gain[len(basis) :]
    return KalmanFilter(gain, limit=np.where(periods > 0, periods / 2, INNOVATION_LIMIT * channel_std))


def forecast_channels(
    model: StateSpaceModel, kalman_filter: KalmanFilter, measurements: Measurements, horizon: int
) -> Measurements:
    """Return the forecast of `model`'s channels `horizon` samples after each row of `measurements`.

    Each forecast runs open-loop from a state of `kalman_filter`, and uses no measurement later than its own row.
    """
    expected_shape = model.build_zero_filter().gain.shape
    if kalman_filter.gain.shape != expected_shape:
        raise InputError(
            f"the filter's gain has shape {kalman_filter.gain.shape}, but this case needs {expected_shape}: it has "
            "other parts than the case that the filter was designed for.",
            advice="Train the model again.",
        )
    interval = math.ceil(horizon / STARTS_PER_HORIZON)
    states = model.estimate_states(kalman_filter, measurements, interval)
    _, outputs = model.run_open_loop(states, interval * np.arange(len(states)) + 1, horizon + interval - 1)
    return outputs[:, -interval:].reshape(-1, len(model.channels))[: len(measurements)]


def _compute_reduced_basis(
    states: FilterStates, is_excluded: Bool[np.ndarray, " states"]
) -> tuple[Float[np.ndarray, "reduced states"], Float[np.ndarray, "states reduced"]]:
    """Return the principal components of a run's `states`, and the matrix that projects a state onto them.

    The state's many entries move together, so the filter works in these few directions. Each is scaled to one standard
    deviation. Constant entries, and those marked `is_excluded`, take no part.
    """
    std = states.std(axis=0) * ~is_excluded
    inverse_std = np.divide(1, std, np.zeros_like(std), where=std > MIN_RELATIVE_STD * np.abs(states).max(axis=0))
    standardized = (states - states.mean(axis=0)) * inverse_std
    _, singular_values, components = np.linalg.svd(standardized / len(states) ** 0.5, full_matrices=False)
    rank = min((singular_values > MIN_SINGULAR_VALUE).sum(), MAX_REDUCED_STATES)
    basis = singular_values[:rank, None] * components[:rank] * std
    projection = (components[:rank] * inverse_std).T / singular_values[:rank]
    return basis, projection


def _linearize_along_run(
    step_reduced: Callable[[FilterStates, np.ndarray], np.ndarray],
    states: FilterStates,
    basis: Float[np.ndarray, "reduced states"],
) -> tuple[Float[np.ndarray, "reduced+sensors reduced"], Float[np.ndarray, "draws reduced+sensors"]]:
    """Return the mean Jacobian [A; C] of `step_reduced` along the rows of `basis`, and draws of the process noise.

    `step_reduced(states, indices)` steps states under the loads at some indices of the run `states`. The Jacobian is a
    mean of central differences at random indices. A draw is the change in a step when it has another index's loads.
    """
    rng = np.random.default_rng(0)
    indices = np.repeat(rng.integers(len(states), size=LINEARIZATION_POINT_COUNT), len(basis))
    perturbations = DIFFERENCE_STEP * np.tile(basis, (LINEARIZATION_POINT_COUNT, 1))
    above = step_reduced(states[indices] + perturbations, indices)
    below = step_reduced(states[indices] - perturbations, indices)
    jacobian = (above - below).reshape(LINEARIZATION_POINT_COUNT, len(basis), -1).mean(axis=0).T / (2 * DIFFERENCE_STEP)
    own_indices, other_indices = rng.integers(len(states), size=(2, len(indices)))
    disturbances = step_reduced(states[own_indices], other_indices) - step_reduced(states[own_indices], own_indices)
    return jacobian, disturbances


def _solve_steady_gain(
    jacobian: Float[np.ndarray, "reduced+sensors reduced"], disturbances: Float[np.ndarray, "draws reduced+sensors"]
) -> Float[np.ndarray, "reduced+sensors sensors"]:
    """Return the steady-state predictor gain K = (A P Cᵀ + S)(C P Cᵀ + R)⁻¹, where P solves the Riccati equation.

    `jacobian` is [A; C] for sensors scaled to unit noise. Each row of `disturbances` is the difference of two draws of
    the noise in the states and sensors. The state is augmented with each sensor's offset, which is a random walk.
    """
    state_count = jacobian.shape[1]
    identity = np.eye(len(jacobian) - state_count)
    covariance = disturbances.T @ disturbances / (2 * len(disturbances))
    transition = scipy.linalg.block_diag(jacobian[:state_count], identity)  # A
    observation = np.hstack([jacobian[state_count:], identity])  # C
    process_noise = scipy.linalg.block_diag(covariance[:state_count, :state_count], OFFSET_DRIFT**2 * identity)  # Q
    sensor_noise = covariance[state_count:, state_count:] + identity  # R
    cross_noise = np.vstack([covariance[:state_count, state_count:], np.zeros_like(identity)])  # S
    try:
        error_covariance = scipy.linalg.solve_discrete_are(
            transition.T, observation.T, process_noise, sensor_noise, s=cross_noise
        )
    except np.linalg.LinAlgError:
        raise InputError(
            "the Kalman filter has no steady-state gain: the sensors do not detect an unstable mode of the case.",
            parameter="inputs",
            advice="Add an input channel that responds to it.",
        ) from None
    innovation_covariance = observation @ error_covariance @ observation.T + sensor_noise
    return np.linalg.solve(innovation_covariance, (transition @ error_covariance @ observation.T + cross_noise).T).T


@compile_physics
def _run_filter_steps(
    model: StateSpaceModel, kalman_filter: KalmanFilter, state: Float[Array, " states"], inputs: _FilterStepInputs
) -> tuple[Float[Array, "steps states"], Float[Array, "steps channels"]]:
    """Scan `kalman_filter` on `model` from `state` over the stacked `inputs`. Return each next state and output."""
    periods = np.array(model.periods)
    divisors = np.where(periods > 0, periods, 1)

    def take_step(state: Array, step: _FilterStepInputs) -> tuple[Array, tuple[Array, Array]]:
        """Advance `state` by one sample, and correct it with the clipped innovation of `step`'s measurement."""
        next_state, outputs = model(jnp.where(step.restarts, step.start_state, state), jnp.asarray(step.sample))
        innovation = step.measurement - outputs
        innovation = jnp.where(periods > 0, (innovation + periods / 2) % divisors - periods / 2, innovation)
        next_state += kalman_filter.gain @ jnp.nan_to_num(innovation).clip(-kalman_filter.limit, kalman_filter.limit)
        return next_state, (next_state, outputs)

    return jax.lax.scan(take_step, state, inputs)[1]
