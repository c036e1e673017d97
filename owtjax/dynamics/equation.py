"""The equation of motion over one step, as the first-order system that diffrax solves.

    y = (r, r'),    y' = (r', M⁻¹ (F(t, r, r') - C r' - K r))

Every load's state is held over the step. Time is counted from the step's start, since the difference of two large times
would lose the step in float32.
"""

import diffrax
import equinox as eqx
from jax.typing import ArrayLike
from jaxtyping import Scalar

from owtjax.dynamics.load import Coordinates, Load, LoadState, Motion
from owtjax.dynamics.structure import Structure

type PhaseState = tuple[Coordinates, Coordinates]  # y = (r, r')


class ExtrapolatedForce(eqx.Module):
    """The sum of the slow loads, as a straight line through their last two samples."""

    sample_time: Scalar  # s
    value: Coordinates  # at that time
    slope: Coordinates  # per second

    def evaluate(self, time: Scalar) -> Coordinates:
        """Return the force at `time`, in s from the start of the run."""
        return self.value + self.slope * (time - self.sample_time)


class EquationOfMotion(eqx.Module):
    """A structure with its loads over one step. It is the `args` of `MOTION_TERM`."""

    structure: Structure
    slow_force: ExtrapolatedForce
    fast_loads: dict[str, Load]
    states: dict[str, LoadState]  # of the fast loads, by name
    start_time: Scalar  # s, of the step

    def get_motion(self, elapsed: ArrayLike, y: PhaseState) -> Motion:
        """Return the motion with the position and velocity `y`, `elapsed` seconds into the step."""
        return Motion(self.start_time + elapsed, *y)

    def compute_force(self, motion: Motion) -> Coordinates:
        """Return F, the sum of all loads at `motion`."""
        fast_forces = (load.force(self.states[name], motion) for name, load in self.fast_loads.items())
        return sum(fast_forces, self.slow_force.evaluate(motion.time))


def evaluate_vector_field(elapsed: ArrayLike, y: PhaseState, equation: EquationOfMotion) -> PhaseState:
    """Return y', the velocity and acceleration of `equation`'s structure, `elapsed` seconds into the step."""
    motion = equation.get_motion(elapsed, y)
    return motion.velocity, equation.structure.compute_acceleration(motion, equation.compute_force(motion))


MOTION_TERM = diffrax.ODETerm(evaluate_vector_field)
