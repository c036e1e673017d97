"""The third-order Runge-Kutta method of Shu and Osher (1988), as a blend of three Euler steps E.

    y₁ = E(t₀, y₀),    y₂ = ¾ y₀ + ¼ E(t₀ + dt, y₁),    y₃ = ⅓ y₀ + ⅔ E(t₀ + dt / 2, y₂)

It needs no buffer for its stages, so a whole step fits one CPU kernel.
"""

import diffrax
import jax
from jaxtyping import PyTree

from owtjax.dynamics.solvers.one_step import AbstractOneStepSolver

STAGES = (0, 1), (1, 1 / 4), (1 / 2, 2 / 3)  # the time of each Euler step as a fraction of dt, and its weight


class SSPRK3(AbstractOneStepSolver):
    """The floater's explicit solver. It takes any ordinary differential equation."""

    def order(self, terms: diffrax.AbstractTerm) -> int:
        """Return the order of convergence."""
        return 3

    def compute_next_state(self, term: diffrax.AbstractTerm, t0: float, t1: float, y0: PyTree, args: PyTree) -> PyTree:
        """Return the solution of y' = `term`(t, y, `args`) at `t1`, from `y0` at `t0`, in three stages."""
        y = y0
        for time_fraction, weight in STAGES:
            increment = term.vf_prod(t0 + time_fraction * (t1 - t0), y, args, term.contr(t0, t1))
            y = _blend_euler_step(y0, y, increment, weight)
        return y


def _blend_euler_step(y0: PyTree, y: PyTree, increment: PyTree, weight: float) -> PyTree:
    """Return the point a fraction `weight` of the way from `y0` to the Euler step `y` + `increment`."""
    return jax.tree.map(lambda start, stage, change: start + weight * (stage + change - start), y0, y, increment)
