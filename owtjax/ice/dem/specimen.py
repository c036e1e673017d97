"""Virtual strength tests: a prism of bonded spheres is crushed along its length, or bent at three points.

Both specimens have the sheet's thickness h and are 3 h wide, with their rows along their length; the prism is 5 h
long and the beam 10 h. A stiff machine drives a balanced pattern of forces at a steady, slow rate. The strength is the
peak load over the section, or the peak moment over the section modulus.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float, PRNGKeyArray, PyTree, Scalar

from owtjax.dynamics.vector import Vector
from owtjax.errors import InputError
from owtjax.ice.dem.contacts import create_zero_loads
from owtjax.ice.dem.lattice import ROW_SPACING, Lattice, compute_thickness_ratio
from owtjax.ice.dem.material import Material, compute_stable_step
from owtjax.ice.dem.packing import (
    STEPS_PER_CHECK,
    Packing,
    StepBuffers,
    fracture_bonds,
    sample_strength_factors,
    step_spheres,
)
from owtjax.ice.type_aliases import RealScalar

SpecimenTest = Literal["compression", "bending"]

SPECIMEN_WIDTH = 3  # thicknesses
BEAM_LENGTH = 10  # thicknesses; the prism is half as long
SPECIMEN_INERTIA_SCALING = 4.0  # a sphere's rotational inertia over m d² / 10
CHECKS_PER_DIAMETER = 300  # of thickness: the beam takes several of its periods to reach its strength
GRIP_LENGTH = 1.5  # diameters
GRIP_REINFORCEMENT = 10.0  # the ends, where the machine holds a specimen, are this much stronger
GUIDE_STIFFNESS = 0.01  # of the springs that keep the prism's ends in line, over a bond's
BEAM_DAMPING = 0.04  # times √(m kn) d / h on each sphere: a quarter of critical in the beam's first mode
SMOOTHING_LENGTH = 5  # points of a load curve, against the ringing of the machine when a bond breaks
# The machine drives to the strain at which an unbroken specimen would hold these multiples of a bond's strength.
BENDING_OVERLOAD = 5
COMPRESSION_OVERLOAD = 5.5
MAX_CRUSHING_RATIO = 5  # of a bond's crushing strength to its tensile strength; beyond it, shear limits the prism


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class SpecimenSetup:
    """How one test cuts and loads the block of spheres. Lengths are in diameters."""

    present: np.ndarray  # non-zero at the sites that hold a sphere
    reinforcement: np.ndarray  # the factor on the strength of each sphere's bonds
    load_pattern: Vector  # the force on each sphere per unit load
    stress_per_load: float
    travel_per_strain: float  # of the machine; the strain is the stress over the modulus
    guide_stiffness: np.ndarray  # of each sphere's lateral spring, over a bond's


def _build_specimen_setup(lattice: Lattice, test: SpecimenTest) -> SpecimenSetup:
    """Return the spheres, grips and loads of `test`: a beam as long as `lattice`, or a prism half as long."""
    thickness = lattice.thickness
    column = lattice.column_position
    length = lattice.column_count - 1 if test == "bending" else lattice.column_count // 2
    present = column < length + 1
    zero = np.zeros(lattice.site_count)
    reinforcement = np.where((column < GRIP_LENGTH) | (column > length - 1), GRIP_REINFORCEMENT, 1.0)
    if test == "compression":
        end_sign = (column < 1) * 1.0 - (present & (column >= length))
        load_pattern = Vector(end_sign / (lattice.row_count * lattice.layer_count), zero, zero)
        guide_stiffness = GUIDE_STIFFNESS * np.abs(end_sign)
        stress_per_load = 1 / (lattice.width * thickness)
        return SpecimenSetup(present, reinforcement, load_pattern, stress_per_load, length, guide_stiffness)

    x = lattice.sites[0]

    def distribute_line_load(position: float) -> np.ndarray:
        """Return weights that sum to one, over the spheres within a diameter of x = `position` (diameters)."""
        weights = np.maximum(1 - np.abs(x - position), 0) * present
        return weights / weights.sum()

    left_support = 0.5
    right_support = length + 0.5
    midspan = (left_support + right_support) / 2
    reactions = (distribute_line_load(left_support) + distribute_line_load(right_support)) / 2
    load = distribute_line_load(midspan) - reactions
    midspan_moment = -(load * np.abs(x - midspan)).sum() / 2
    stress_per_load = 6 * midspan_moment / (lattice.width * thickness**2)
    travel_per_strain = length**2 / (6 * thickness)
    return SpecimenSetup(present, reinforcement, Vector(zero, zero, load), stress_per_load, travel_per_strain, zero)


def compute_load_curve(
    material: Material, layer_count: int, test: SpecimenTest, scatter: RealScalar, key: PRNGKeyArray
) -> tuple[Float[Array, " points"], Float[Array, " points"]]:
    """Return the nominal strain and the stress in Pa through one `test`, to well past the peak.

    The specimen has `layer_count` layers, and bond strengths of log-normal `scatter` drawn from `key`. `material` must
    have four times a sphere's rotational inertia, as `specimen_material` gives it.
    """
    thickness = compute_thickness_ratio(layer_count)
    row_count = 2 * round(SPECIMEN_WIDTH / 2 * thickness / ROW_SPACING)
    lattice = Lattice(layer_count, row_count, round(BEAM_LENGTH * thickness) + 1)
    setup = jax.tree.map(lambda values: np.asarray(values, float), _build_specimen_setup(lattice, test))
    if test == "bending":
        final_stress = BENDING_OVERLOAD * material.tensile_strength
    else:
        crushing_strength = jnp.minimum(material.crushing_strength, MAX_CRUSHING_RATIO * material.tensile_strength)
        final_stress = COMPRESSION_OVERLOAD * crushing_strength
    if material.softening is not None:
        final_stress *= material.softening**0.25  # softening delays the peak
    strain, stress = _load_specimen(material, lattice, setup, jnp.asarray(final_stress, float), scatter, key)
    kernel = jnp.ones(SMOOTHING_LENGTH) / SMOOTHING_LENGTH
    return jnp.convolve(strain, kernel, "valid"), jnp.convolve(stress, kernel, "valid")


def peak_strength(
    material: Material, layers: int, test: SpecimenTest, scatter: RealScalar, key: PRNGKeyArray
) -> Scalar:
    """Load one specimen to failure.

    Args:
        material: From `specimen_material`.
        layers: Of spheres through the thickness.
        test: "compression" for the crushing strength, or "bending" for the flexural strength.
        scatter: The log-normal deviation of the bonds' strengths.
        key: The source of those strengths.

    Returns:
        The peak stress in Pa, which is differentiable in `material` and `scatter`.

    Raises:
        InputError: If it is differentiated and `material` has no `softening`.
    """
    properties = jax.tree.map(partial(jnp.asarray, dtype=float), (material, scatter))
    return _compute_peak_stress(layers, test, properties, key)


@partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _compute_peak_stress(
    layer_count: int, test: SpecimenTest, properties: tuple[Material, Scalar], key: PRNGKeyArray
) -> Scalar:
    """Return the peak stress in Pa of `test`. `properties` holds the differentiable material and scatter."""
    material, scatter = properties
    _, stress = compute_load_curve(material, layer_count, test, scatter, key)
    return stress.max()


@_compute_peak_stress.defjvp
def _differentiate_peak_stress(
    layer_count: int, test: SpecimenTest, primals: PyTree, tangents: PyTree
) -> tuple[Scalar, Scalar]:
    """Return the peak stress and its derivative along `tangents`, at `primals`: the (material, scatter) and the key.

    The loops over contacts have no fixed length, and so no reverse mode. The whole gradient is therefore taken in
    forward mode, and its product with `tangents` can be transposed.
    """
    properties, key = primals
    material, _ = properties
    if material.softening is None:
        raise InputError(
            "softening is None, and brittle bonds give a specimen's strength no gradient.",
            parameter="softening",
            advice="Pass a softening of 5 or more to specimen_material.",
        )
    flat_properties, unravel = ravel_pytree(properties)

    def compute_peak_twice(flat_properties: Array) -> tuple[Scalar, Scalar]:
        """Return the peak stress at `flat_properties`, to differentiate and again as the auxiliary value."""
        peak = _compute_peak_stress.fun(layer_count, test, unravel(flat_properties), key)
        return peak, peak

    gradient, peak = jax.jacfwd(compute_peak_twice, has_aux=True)(flat_properties)
    return peak, (gradient * ravel_pytree(tangents[0])[0]).sum()


@partial(jax.jit, static_argnums=1)
def _load_specimen(
    material: Material,
    lattice: Lattice,
    setup: SpecimenSetup,
    final_stress: Scalar,
    scatter: RealScalar,
    key: PRNGKeyArray,
) -> tuple[Float[Array, " checks"], Float[Array, " checks"]]:
    """Drive the specimen of `setup` to the strain at which it would hold `final_stress` (Pa) if it did not break.

    Its bond strengths have a log-normal `scatter` drawn from `key`. Return the nominal strain and the stress in Pa at
    each test of the bonds.
    """
    diameter = material.diameter
    pattern = setup.load_pattern
    check_count = round(CHECKS_PER_DIAMETER * lattice.thickness)
    time_scale = jnp.sqrt(material.mass / material.stiffness)
    dt = compute_stable_step(lattice.layer_count, SPECIMEN_INERTIA_SCALING) * time_scale
    machine_stiffness = material.stiffness / pattern.dot(pattern).sum()
    damping = BEAM_DAMPING / lattice.thickness * material.mass / time_scale
    final_strain = final_stress * diameter / (2 * material.stiffness)  # a sheet's modulus is about 2 kn / d
    travel_per_step = final_strain * setup.travel_per_strain * diameter / (check_count * STEPS_PER_CHECK)

    def measure_travel_and_load(packing: Packing, step_index: Scalar) -> tuple[Scalar, Scalar]:
        """Return the deflection of `packing` in m, and the machine's load in N at step `step_index`."""
        travel = pattern.dot(packing.pose.displacement).sum()
        return travel, machine_stiffness * (travel_per_step * step_index - travel)

    def take_step(step_index: Scalar, carry: tuple[Packing, StepBuffers]) -> tuple[Packing, StepBuffers]:
        """Return `carry` after step `step_index` under the machine's load, the damping and the guides."""
        packing, buffers = carry
        _, load = measure_travel_and_load(packing, step_index)
        body_force = pattern * load - packing.rates.velocity * damping
        body_force -= replace(packing.pose.displacement, x=0.0) * (setup.guide_stiffness * material.stiffness)
        return step_spheres(material, lattice, packing, buffers, body_force, create_zero_loads(lattice), dt)

    def step_and_fracture(
        carry: tuple[Packing, StepBuffers], check_index: Scalar
    ) -> tuple[tuple[Packing, StepBuffers], tuple[Scalar, Scalar]]:
        """Advance `carry` through test `check_index` of the bonds. Return it, and the strain and stress (Pa) there."""
        start = check_index * STEPS_PER_CHECK
        packing, buffers = jax.lax.fori_loop(
            0, STEPS_PER_CHECK, lambda index, carry: take_step(start + index, carry), carry
        )
        travel, load = measure_travel_and_load(packing, start + STEPS_PER_CHECK)
        packing = fracture_bonds(material, lattice, packing, buffers, jnp.asarray(setup.reinforcement))
        strain = travel / (setup.travel_per_strain * diameter)
        stress = load * setup.stress_per_load / diameter**2
        return (packing, buffers), (strain, stress)

    packing = Packing.create_at_rest(lattice, setup.present > 0, sample_strength_factors(lattice, scatter, key))
    return jax.lax.scan(step_and_fracture, (packing, StepBuffers.create_zeros(lattice)), jnp.arange(check_count))[1]
