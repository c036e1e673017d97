"""A line's straight segments in the lumped-mass model: their statics, axial damping and stable time step."""

import jax.numpy as jnp
from jaxtyping import Float, Scalar

from owtjax.floater.mooring.catenary import Catenary, PerLine, PerSection
from owtjax.floater.mooring.lines import AnyArray, MooringLines

# With less tension than this fraction of its weight, a slack line's segments would turn from horizontal to vertical
# too sharply to solve.
MIN_TENSION_RATIO = 1e-3
MIN_STRETCH_RATIO = 0.5  # a slack segment's length over its unstretched length


class LumpedCatenary(Catenary):
    """The statics of straight segments with their weight at the nodes, so that a line starts in equilibrium."""

    def __init__(self, lines: MooringLines, water_density: Scalar) -> None:
        super().__init__(lines, water_density, MIN_TENSION_RATIO)

    @property
    def slack_tension(self) -> PerSection:
        """T₀ in N: half the tension at which a horizontal segment's sag shortens it as much as it is stretched."""
        return 0.5 * ((self.weight * self.length) ** 2 / 24) ** (1 / 3) * self.stiffness ** (1 / 3)

    def compute_section_spans(self, horizontal: PerLine, vertical: PerLine) -> tuple[PerSection, PerSection]:
        """Return each segment's extent (x, z) in m, for the `horizontal` and `vertical` fairlead tensions in N."""
        h = horizontal[:, None]
        v = vertical[:, None] - self.weight_above - self.weight * self.length / 2
        v = jnp.maximum(v, self.min_vertical_tension)
        tension = jnp.sqrt(h**2 + v**2)
        strain = (tension - self.slack_tension**2 / tension) / self.stiffness
        length_per_tension = self.length * jnp.maximum(1 + strain, MIN_STRETCH_RATIO) / tension
        return h * length_per_tension, v * length_per_tension


def compute_axial_damping(lines: MooringLines) -> Float[AnyArray, "lines segments"]:
    """Return each segment's internal damping BA in N s. As in MoorDyn, a negative entry is a damping ratio."""
    segments = lines.sections
    critical_damping = segments.length * (segments.stiffness * segments.mass) ** 0.5
    # Arithmetic instead of `where` keeps concrete lines in NumPy, so that planning can use the result under `jit`.
    return segments.damping * ((segments.damping >= 0) - (segments.damping < 0) * critical_damping)


def compute_max_stable_substep(lines: MooringLines) -> Float[AnyArray, ""]:
    """Return the longest substep in s at which symplectic Euler is stable for the segments of `lines`.

    The limit is set by the fastest axial wave, in which neighbouring nodes move in opposite directions.
    """
    segments = lines.sections
    inertia = segments.mass * segments.length**2
    decay_rate = 2 * compute_axial_damping(lines) / inertia
    omega_squared = 4 * segments.stiffness / inertia
    return (2 / (decay_rate + (decay_rate**2 + omega_squared) ** 0.5)).min()
