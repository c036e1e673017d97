"""The two ways to advance an equation of motion over a step, during which every load's state is held."""

from abc import abstractmethod

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import PyTree, Scalar

from owtjax.channels import Fault
from owtjax.dynamics.equation import MOTION_TERM, EquationOfMotion, PhaseState, evaluate_vector_field
from owtjax.dynamics.load import Coordinates
from owtjax.dynamics.solvers import ImplicitMidpoint
from owtjax.dynamics.structure import Structure
from owtjax.errors import InputError

MAX_SOLVER_STEPS = 1024  # within one step of the time loop
SOLVER_FAILED = Fault(
    "solver.failed",
    f"the solver did not cross one time step in {MAX_SOLVER_STEPS} steps of its own, or its root finder diverged; "
    "loosen stepsize_controller's tolerances, or choose another solver",
)


class Integrator(eqx.Module):
    """A diffrax solver, and how the time loop calls it."""

    solver: diffrax.AbstractSolver

    def prepare_structure[S: Structure](self, structure: S, dt: float) -> S:
        """Return `structure` with the mass that the solver uses for steps of `dt` seconds, inverted once for all."""
        return structure.add_implicit_inertia(dt) if isinstance(self.solver, ImplicitMidpoint) else structure

    @abstractmethod
    def integrate_step(
        self, equation: EquationOfMotion, y: PhaseState, dt: float
    ) -> tuple[PhaseState, dict[Fault, Scalar]]:
        """Return the position and velocity `dt` seconds after `y`, and flags for the solver's own failures."""


class SingleStepIntegrator(Integrator):
    """One call of the solver's `step`, with no error control. This is the fast default."""

    def integrate_step(
        self, equation: EquationOfMotion, y: PhaseState, dt: float
    ) -> tuple[PhaseState, dict[Fault, Scalar]]:
        """Return the position and velocity one solver step of `dt` seconds after `y`. This never fails."""
        solver_state = self.solver.init(MOTION_TERM, 0.0, dt, y, equation)
        return self.solver.step(MOTION_TERM, 0.0, dt, y, equation, solver_state, made_jump=True)[0], {}


class DiffeqsolveIntegrator(Integrator):
    """One call of `diffrax.diffeqsolve`, which takes as many steps as `stepsize_controller` asks for."""

    stepsize_controller: diffrax.AbstractStepSizeController

    def integrate_step(
        self, equation: EquationOfMotion, y: PhaseState, dt: float
    ) -> tuple[PhaseState, dict[Fault, Scalar]]:
        """Return the position and velocity `dt` seconds after `y`, and whether `diffeqsolve` failed."""
        solution = diffrax.diffeqsolve(
            _build_terms(self.solver, y),
            self.solver,
            t0=0.0,
            t1=dt,
            dt0=dt,
            y0=y,
            args=equation,
            stepsize_controller=self.stepsize_controller,
            max_steps=MAX_SOLVER_STEPS,
            throw=False,
        )
        end_state = jax.tree.map(lambda saved: saved[-1], solution.ys)
        return end_state, {SOLVER_FAILED: jnp.asarray(solution.result != diffrax.RESULTS.successful)}


def choose_integrator(
    solver: diffrax.AbstractSolver | None, stepsize_controller: diffrax.AbstractStepSizeController | None
) -> Integrator | None:
    """Return the integrator for a user's `solver` and `stepsize_controller`, or None if neither is given.

    With only a controller the solver is `diffrax.Tsit5`, and with only a solver the step is the time loop's own.
    """
    if solver is None and stepsize_controller is None:
        return None
    solver = diffrax.Tsit5() if solver is None else solver
    controller = diffrax.ConstantStepSize() if stepsize_controller is None else stepsize_controller
    if not isinstance(solver, diffrax.AbstractSolver):
        raise InputError(f"solver must be an instance such as diffrax.Tsit5(), but is {solver!r}.", parameter="solver")
    if not isinstance(controller, diffrax.AbstractStepSizeController):
        raise InputError(
            f"stepsize_controller must be an instance such as diffrax.PIDController(...), but is {controller!r}.",
            parameter="stepsize_controller",
        )
    is_adaptive = isinstance(controller, diffrax.AbstractAdaptiveStepSizeController)
    if is_adaptive and not isinstance(solver, diffrax.AbstractAdaptiveSolver):
        raise InputError(
            f"solver {type(solver).__name__} has no error estimate, which {type(controller).__name__} needs.",
            parameter="stepsize_controller",
            advice="Leave stepsize_controller out, or wrap the solver in diffrax.HalfSolver.",
        )
    return DiffeqsolveIntegrator(solver, controller)


def _build_terms(solver: diffrax.AbstractSolver, start_state: PhaseState) -> PyTree[diffrax.AbstractTerm]:
    """Return the vector field in the form that `solver` takes: whole, partitioned, or explicit plus implicit."""
    if isinstance(solver, diffrax.SemiImplicitEuler):

        def compute_acceleration(elapsed: ArrayLike, position: Coordinates, equation: EquationOfMotion) -> Coordinates:
            # This first-order solver passes no velocity, so the one at the start of the step stands for it.
            return evaluate_vector_field(elapsed, (position, start_state[1]), equation)[1]

        return diffrax.ODETerm(lambda _, velocity, __: velocity), diffrax.ODETerm(compute_acceleration)
    if isinstance(getattr(solver, "tableau", None), diffrax.MultiButcherTableau):
        no_explicit_part = diffrax.ODETerm(lambda _, y, __: jax.tree.map(jnp.zeros_like, y))
        return diffrax.MultiTerm(no_explicit_part, MOTION_TERM)
    return MOTION_TERM
