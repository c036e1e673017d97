"""The implicit midpoint rule for M r'' + C r' + K r = F(t, r, r').

    (M + C dt / 2 + K dt² / 4) a = F - C v₀ - K (r₀ + v₀ dt / 2)
    v₁ = v₀ + a dt,    r₁ = r₀ + (v₀ + v₁) dt / 2

It is implicit in the structure's linear terms, so it adds no damping and is stable however stiff a pile, spring or
damper becomes. F is explicit, at the middle of the step.
"""

import diffrax

from owtjax.dynamics.equation import EquationOfMotion, PhaseState
from owtjax.dynamics.solvers.one_step import AbstractOneStepSolver


class ImplicitMidpoint(AbstractOneStepSolver):
    """The turbine's second-order solver. Its `args` must be an `EquationOfMotion`."""

    def order(self, terms: diffrax.AbstractTerm) -> int:
        """Return the order of convergence."""
        return 2

    def compute_next_state(
        self, term: diffrax.AbstractTerm, t0: float, t1: float, y0: PhaseState, args: EquationOfMotion
    ) -> PhaseState:
        """Return the position and velocity at `t1`, from `y0` at `t0`, for the equation of motion in `args`."""
        dt = t1 - t0
        position, velocity = y0
        structure = args.structure.add_implicit_inertia(dt)
        middle_position = position + dt / 2 * velocity
        drifted = args.get_motion(t0 + dt / 2, (middle_position, velocity))

        # Only a load that depends on velocity needs this estimate of it; for others it is compiled away.
        middle_velocity = velocity + dt / 2 * structure.compute_acceleration(drifted, args.compute_force(drifted))
        middle_force = args.compute_force(args.get_motion(t0 + dt / 2, (middle_position, middle_velocity)))

        end_velocity = velocity + dt * structure.compute_acceleration(drifted, middle_force)
        return middle_position + dt / 2 * end_velocity, end_velocity
