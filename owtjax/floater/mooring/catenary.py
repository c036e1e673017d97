"""Elastic catenaries on a flat, frictionless seabed.

A section of length L, submerged weight w and stiffness EA carries the horizontal tension H. With the vertical tension
Va at its top, Vb at its bottom, T = √(H² + V²), and the suspended length s = (Va - Vb) / w, it spans

    x = (L - s) + (H / w) ln((Va + Ta) / (Vb + Tb)) + H L / EA
    z = s (Va + Vb) (1 / (Ta + Tb) + 1 / (2 EA))

The seabed carries whatever would make a V negative. (x, z) is the gradient of a convex function of the fairlead's
(H, V), so bisection always finds the solution. Within a run, Newton's method tracks it from the last step.
"""

from collections.abc import Callable
from typing import ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, Scalar

from owtjax.channels import Channel, Fault
from owtjax.dynamics import Load, Motion
from owtjax.environment.constants import HYDRODYNAMIC_GRAVITY
from owtjax.floater.mooring.lines import (
    LineVectors,
    MooringLines,
    compute_resultant,
    compute_tension_channels,
    rotate_points,
)

PerLine = Float[Array, " lines"]
PerSection = Float[Array, "lines sections"]
Tensions = tuple[PerLine, PerLine]  # (H, V) at the fairleads, in N
FairleadSpan = tuple[PerLine, PerLine]  # (x, z): the horizontal and vertical distance from the anchors, in m

MIN_WEIGHT_RATIO = 1e-5  # of the weight in air; the equations divide by a neutrally buoyant line's weight
MIN_SPAN_RATIO = 3e-5  # of a line's length; gives a vertical line its pendulum stiffness
MAX_TENSION_RATIO = 100  # of EA; brackets the bisection
BISECTION_ITERATIONS = 28
MAX_NEWTON_ITERATIONS = 100
FULL_STEP_INTERVAL = 8  # Newton's steps are damped after this many, except for one in this many
NEWTON_DAMPING = 0.7  # the fraction of a damped step that is not taken
MAX_HORIZONTAL_REDUCTION = 10  # the factor by which one step may lower H
MAX_VERTICAL_REDUCTION = 0.7  # the fraction of its distance to the lower bound by which one step may lower V
MIN_COMPLIANCE_RATIO = 1e-3  # of the axial compliance; replaces ∂z/∂V where that is zero

CATENARY_NOT_CONVERGED = Fault(
    "mooring.catenary_not_converged",
    f"a mooring line has no catenary: the solver did not converge in {MAX_NEWTON_ITERATIONS} iterations, because its "
    "fairlead is at the seabed or the body's motion diverged",
)


class NewtonIterate(NamedTuple):
    """The loop state of Newton's method."""

    tensions: Tensions
    is_converged: Bool[Array, ""]
    iteration: Int[Array, ""]


class Catenary(eqx.Module):
    """The statics of lines, as a function of the tensions (H, V) at their fairleads."""

    length: PerSection  # m, unstretched
    weight: PerSection  # N/m, submerged
    stiffness: PerSection  # EA, N
    weight_above: PerSection  # N, between the fairlead and the top of each section
    min_vertical_tension: Float[Array, "lines 1"]  # N: zero where the seabed can carry the line, else -inf
    total_length: PerLine  # m
    min_horizontal_tension: PerLine  # N, the H of a slack line

    def __init__(self, lines: MooringLines, water_density: Scalar, min_tension_ratio: float = 1e-6) -> None:
        """Tabulate `lines` in water of `water_density` (kg/m³). H is at least `min_tension_ratio` × a line's weight."""
        weight, clump_weight = lines.compute_submerged_weights(water_density)
        self.length = jnp.asarray(lines.sections.length)
        self.stiffness = jnp.asarray(lines.sections.stiffness)
        self.total_length = self.length.sum(axis=1)
        self.weight = jnp.maximum(weight, MIN_WEIGHT_RATIO * HYDRODYNAMIC_GRAVITY * lines.sections.mass)
        section_weight = self.weight * self.length + clump_weight
        self.weight_above = jnp.cumsum(section_weight, axis=1) - section_weight
        self.min_vertical_tension = jnp.where(lines.grounded, 0.0, -jnp.inf)[:, None]
        self.min_horizontal_tension = min_tension_ratio * section_weight.sum(axis=1)

    def compute_section_spans(self, horizontal: PerLine, vertical: PerLine) -> tuple[PerSection, PerSection]:
        """Return each section's extent (x, z) in m, for the `horizontal` and `vertical` fairlead tensions in N."""
        h = horizontal[:, None]
        v_top = jnp.maximum(vertical[:, None] - self.weight_above, self.min_vertical_tension)
        suspended_length = jnp.minimum((v_top - self.min_vertical_tension) / self.weight, self.length)
        v_bottom = v_top - self.weight * suspended_length
        top_tension = jnp.sqrt(h**2 + v_top**2)
        bottom_tension = jnp.sqrt(h**2 + v_bottom**2)
        # Differences of a taut line's nearly equal terms are written as quotients, to be accurate in float32.
        mean_sine = (v_top + v_bottom) / (top_tension + bottom_tension)
        bottom_sum = jnp.where(v_bottom < 0, h**2 / (bottom_tension + jnp.abs(v_bottom)), bottom_tension + v_bottom)
        suspended_span = h / self.weight * jnp.log1p(self.weight * suspended_length * (1 + mean_sine) / bottom_sum)
        x = self.length - suspended_length + suspended_span + h * self.length / self.stiffness
        z = suspended_length * (mean_sine + (v_top + v_bottom) / (2 * self.stiffness))
        return x, z

    def compute_span(self, horizontal: PerLine, vertical: PerLine) -> FairleadSpan:
        """Return each whole line's extent (x, z) in m, for the `horizontal` and `vertical` fairlead tensions in N."""
        x, z = self.compute_section_spans(horizontal, vertical)
        return x.sum(axis=1), z.sum(axis=1)

    def solve_tensions(self, span: FairleadSpan) -> Tensions:
        """Return the tensions (H, V) that put the fairleads at `span`, by nested bisection and then Newton's method."""
        constant, (target_x, target_z) = jax.lax.stop_gradient((self, span))
        # Bisecting in ln(H / scale) and arsinh(V / scale) covers many decades.
        scale = constant.min_horizontal_tension
        bound = jnp.log(MAX_TENSION_RATIO * constant.stiffness.max(axis=1) / scale)

        def solve_vertical_tension(horizontal: PerLine) -> PerLine:
            """Return the V that gives the target z with this `horizontal` tension."""

            def compute_z_residual(arsinh_vertical: PerLine) -> PerLine:
                return constant.compute_span(horizontal, scale * jnp.sinh(arsinh_vertical))[1] - target_z

            return scale * jnp.sinh(_bisect_root(compute_z_residual, -bound, bound))

        def compute_x_residual(log_horizontal: PerLine) -> PerLine:
            """Return the excess of x over its target, for H = scale × exp(`log_horizontal`) and z on its target."""
            horizontal = scale * jnp.exp(log_horizontal)
            return constant.compute_span(horizontal, solve_vertical_tension(horizontal))[0] - target_x

        horizontal = scale * jnp.exp(_bisect_root(compute_x_residual, jnp.zeros_like(bound), bound))
        tensions, _ = self.refine_tensions(span, (horizontal, solve_vertical_tension(horizontal)))
        return tensions

    def refine_tensions(self, span: FairleadSpan, guess: Tensions) -> tuple[Tensions, Bool[Array, ""]]:
        """Return the tensions (H, V) for `span` by Newton's method from `guess`, and whether every line converged.

        Only a last step, taken from the solution, is differentiated. That gives the implicit function's derivative.
        """
        constant, constant_span, guess = jax.lax.stop_gradient((self, span, guess))
        tolerance = 0.1 * jnp.finfo(guess[0].dtype).eps ** 0.5

        def should_continue(state: NewtonIterate) -> Bool[Array, ""]:
            return ~state.is_converged & (state.iteration < MAX_NEWTON_ITERATIONS)

        def take_damped_step(state: NewtonIterate) -> NewtonIterate:
            stepped, residual = constant._take_newton_step(constant_span, state.tensions)
            # Damping breaks the limit cycle that a clump weight leaving the seabed can start.
            is_full_step = (state.iteration < FULL_STEP_INTERVAL) | (state.iteration % FULL_STEP_INTERVAL == 0)
            damping = jnp.where(is_full_step, 0, NEWTON_DAMPING)
            tensions = jax.tree.map(lambda new, old: new + damping * (old - new), stepped, state.tensions)
            return NewtonIterate(tensions, residual.max() < tolerance, state.iteration + 1)

        initial = NewtonIterate(guess, jnp.array(False), jnp.array(0))
        solution = jax.lax.while_loop(should_continue, take_damped_step, initial)
        tensions, _ = self._take_newton_step(span, solution.tensions)
        return tensions, solution.is_converged

    def _take_newton_step(self, span: FairleadSpan, tensions: Tensions) -> tuple[Tensions, PerLine]:
        """Return `tensions` after one bounded Newton step towards `span`, and the error before it, per unit length."""
        h, v = tensions
        (x, z), apply_jacobian = jax.linearize(self.compute_span, h, v)
        zeros = jnp.zeros_like(h)
        ones = jnp.ones_like(h)
        # At the solution the step is zero, so the Jacobian's own derivative adds nothing. The Jacobian is symmetric.
        dx_dh, dx_dv = jax.lax.stop_gradient(apply_jacobian(ones, zeros))
        _, dz_dv = jax.lax.stop_gradient(apply_jacobian(zeros, ones))
        axial_compliance = jax.lax.stop_gradient((self.length / self.stiffness).sum(axis=1))
        dz_dv += MIN_COMPLIANCE_RATIO * axial_compliance * (dz_dv <= 0)
        x_error = span[0] - x
        z_error = span[1] - z

        h_step = (x_error - dx_dv * z_error / dz_dv) / (dx_dh - dx_dv**2 / dz_dv)
        min_h = jnp.maximum(h / MAX_HORIZONTAL_REDUCTION, self.min_horizontal_tension)
        new_h = jnp.clip(h + h_step, min_h, None)

        v_step = (z_error - dx_dv * (new_h - h)) / dz_dv
        max_decrease = MAX_VERTICAL_REDUCTION * (jnp.abs(v) - jnp.maximum(self.min_vertical_tension[:, 0], -h))
        max_increase = jnp.abs(v) + new_h
        new_v = v + jnp.clip(v_step, -max_decrease, max_increase)

        is_slack = (h < 2 * self.min_horizontal_tension) & (x_error < 0)  # the excess length lies on the seabed
        error = jnp.where(is_slack, 0, jnp.abs(x_error)) + jnp.abs(z_error)
        return (new_h, new_v), error / self.total_length


def _bisect_root(increasing_function: Callable[[PerLine], PerLine], lower: PerLine, upper: PerLine) -> PerLine:
    """Return the root of the elementwise `increasing_function` between `lower` and `upper`, by bisection."""

    def halve_bracket(_: int, bracket: tuple[PerLine, PerLine]) -> tuple[PerLine, PerLine]:
        lower, upper = bracket
        midpoint = (lower + upper) / 2
        is_above_root = increasing_function(midpoint) > 0
        return jnp.where(is_above_root, lower, midpoint), jnp.where(is_above_root, midpoint, upper)

    lower, upper = jax.lax.fori_loop(0, BISECTION_ITERATIONS, halve_bracket, (lower, upper))
    return (lower + upper) / 2


def compute_fairlead_span(offset: LineVectors, line_length: PerLine) -> tuple[FairleadSpan, Float[Array, "lines 2"]]:
    """Return the span (x, z) and the horizontal unit vector of each fairlead's `offset` from its anchor, in m.

    x is at least a small fraction of `line_length`, so that a vertical line has its pendulum stiffness.
    """
    x = jnp.sqrt(offset[:, 0] ** 2 + offset[:, 1] ** 2 + (MIN_SPAN_RATIO * line_length) ** 2)
    return (x, offset[:, 2]), offset[:, :2] / x[:, None]


def compute_fairlead_forces(tensions: Tensions, direction: Float[Array, "lines 2"]) -> LineVectors:
    """Return each line's force on the body in N, from its `tensions` and its horizontal `direction` from the anchor."""
    horizontal, vertical = tensions
    return -jnp.concatenate([horizontal[:, None] * direction, vertical[:, None]], axis=1)


class CatenaryState(NamedTuple):
    """The lines' static solution at the latest sample."""

    tensions: Tensions
    fairlead_forces: LineVectors  # N, on the body
    force: Float[Array, " 6"]  # their resultant
    has_failed: Bool[Array, ""]  # whether the solver did not converge


class CatenaryMooring(Load):
    """Quasi-static mooring: the lines take their static shape at every instant."""

    slow: ClassVar[bool] = True
    catenary: Catenary
    fairlead: LineVectors  # m, in the body's axes
    anchor: LineVectors  # m

    def __init__(self, lines: MooringLines, water_density: Scalar) -> None:
        self.catenary = Catenary(lines, water_density)
        self.fairlead = jnp.asarray(lines.fairlead)
        self.anchor = jnp.asarray(lines.anchor)

    def init(self, motion: Motion) -> CatenaryState:
        """Return the static solution for the body's initial position in `motion`."""
        return self._solve_state(motion, guess=None)

    def advance(self, state: CatenaryState, motion: Motion, dt: float) -> CatenaryState:
        """Return the static solution for the body's position in `motion`, starting from the tensions in `state`."""
        return self._solve_state(motion, state.tensions)

    def _solve_state(self, motion: Motion, guess: Tensions | None) -> CatenaryState:
        """Return the lines' tensions and forces for the position in `motion`: from `guess`, or else by bisection."""
        lever_arms = rotate_points(motion.position[3:], self.fairlead)
        offset = motion.position[:3] + lever_arms - self.anchor
        span, direction = compute_fairlead_span(offset, self.catenary.total_length)
        if guess is None:
            tensions = self.catenary.solve_tensions(span)
            is_converged = jnp.array(True)
        else:
            tensions, is_converged = self.catenary.refine_tensions(span, guess)
        fairlead_forces = compute_fairlead_forces(tensions, direction)
        has_failed = ~is_converged & jnp.isfinite(span[0]).all()  # a non-finite position is the body's fault
        return CatenaryState(tensions, fairlead_forces, compute_resultant(lever_arms, fairlead_forces), has_failed)

    def force(self, state: CatenaryState, motion: Motion) -> Float[Array, " 6"]:
        """Return the lines' total force (N) and moment (N m) on the body."""
        return state.force

    def channels(self, state: CatenaryState, motion: Motion) -> dict[Channel, Scalar]:
        """Return each line's fairlead tension."""
        return compute_tension_channels(state.fairlead_forces)

    def faults(self, state: CatenaryState) -> dict[Fault, Scalar]:
        """Return whether the catenary solver failed at this sample."""
        return {CATENARY_NOT_CONVERGED: state.has_failed}
