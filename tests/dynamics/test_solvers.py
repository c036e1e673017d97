"""The solvers on x'' + 0.2 x' + 4 x = sin t - 0.3 x', whose last term is a load that depends on velocity."""

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg

from owtjax import InputError
from owtjax.dynamics import LinearStructure, Load
from owtjax.dynamics.equation import MOTION_TERM, EquationOfMotion, ExtrapolatedForce
from owtjax.dynamics.integrators import SOLVER_FAILED, choose_integrator
from owtjax.dynamics.solvers import SSPRK3, ImplicitMidpoint

pytestmark = pytest.mark.compile_bound


class ForcedDashpot(Load):
    def force(self, state, motion):
        return jnp.sin(motion.time) - 0.3 * motion.velocity


def build_equation(damping=0.2, stiffness=4.0, is_loaded=True):
    structure = LinearStructure.from_matrices(jnp.eye(1), damping * jnp.eye(1), stiffness * jnp.eye(1))
    no_force = ExtrapolatedForce(jnp.zeros(()), jnp.zeros(1), jnp.zeros(1))
    loads = {"load": ForcedDashpot()} if is_loaded else {}
    return EquationOfMotion(structure, no_force, loads, {"load": None}, jnp.zeros(()))


def compute_exact_state(time):
    """Return x and x' from x = 1 at rest, by the matrix exponential of the system with sin t and cos t added."""
    matrix = np.array([[0, 1, 0, 0], [-4, -0.5, 1, 0], [0, 0, 0, 1], [0, 0, -1, 0]])
    return (scipy.linalg.expm(matrix * time) @ [1, 0, 0, 1])[:2]


@jax.jit(static_argnums=0)
def solve_to_two_seconds(solver, equation, dt):
    y0 = jnp.ones(1), jnp.zeros(1)
    return jnp.concatenate(diffrax.diffeqsolve(MOTION_TERM, solver, 0.0, 2.0, dt, y0, equation).ys)[:, 0]


@pytest.mark.parametrize(("solver", "order"), [(ImplicitMidpoint(), 2), (SSPRK3(), 3)])
def test_solver_converges_at_its_order(solver, order):
    with jax.enable_x64():
        states = [np.asarray(solve_to_two_seconds(solver, build_equation(), dt)) for dt in (1 / 32, 1 / 64, 1 / 128)]
    errors = np.linalg.norm(np.array(states) - compute_exact_state(2.0), axis=1)
    np.testing.assert_allclose(-np.diff(np.log2(errors)), order, atol=0.05)
    assert solver.order(MOTION_TERM) == order


def test_implicit_midpoint_conserves_energy_far_past_the_explicit_limit():
    with jax.enable_x64():
        equation = build_equation(damping=0.0, stiffness=1e8, is_loaded=False)
        position, velocity = np.asarray(solve_to_two_seconds(ImplicitMidpoint(), equation, 1 / 32))
    np.testing.assert_allclose(1e8 * position**2 + velocity**2, 1e8, rtol=1e-6)


@pytest.mark.parametrize(
    ("solver", "is_adaptive", "tolerance"),
    [
        (None, True, 1e-5),
        (diffrax.KenCarp3(), True, 1e-4),
        (diffrax.Heun(), False, 1e-3),
        (diffrax.SemiImplicitEuler(), False, 1e-2),
    ],
)
def test_each_term_structure_of_diffrax_takes_the_equation(solver, is_adaptive, tolerance):
    integrator = choose_integrator(solver, diffrax.PIDController(rtol=1e-6, atol=1e-6) if is_adaptive else None)
    state, faults = integrator.integrate_step(build_equation(), (jnp.ones(1), jnp.zeros(1)), 0.05)
    np.testing.assert_allclose(jnp.concatenate(state), compute_exact_state(0.05), atol=tolerance)
    assert not faults[SOLVER_FAILED]


def test_solver_that_runs_out_of_steps_reports_a_fault():
    integrator = choose_integrator(None, diffrax.PIDController(rtol=1e-6, atol=1e-6))
    assert integrator.integrate_step(build_equation(stiffness=1e12), (jnp.ones(1), jnp.zeros(1)), 0.05)[1][
        SOLVER_FAILED
    ]


@pytest.mark.parametrize(
    ("solver", "controller", "parameter"),
    [
        ("Tsit5", None, "solver"),
        (diffrax.Tsit5, None, "solver"),
        (None, 1e-5, "stepsize_controller"),
        (diffrax.Euler(), diffrax.PIDController(rtol=1e-3, atol=1e-6), "stepsize_controller"),
    ],
)
def test_invalid_solver_argument_is_named(solver, controller, parameter):
    with pytest.raises(InputError) as caught:
        choose_integrator(solver, controller)
    assert caught.value.parameter == parameter
