"""From the properties of the ice to those of its spheres and bonds."""

import math
from typing import NamedTuple

import jax.numpy as jnp

from owtjax.ice.dem.calibration import get_bond_calibration
from owtjax.ice.dem.lattice import Lattice, compute_thickness_ratio
from owtjax.ice.dem.material import ICE_FRICTION, RELAXATION_RATIO, Material, compute_stable_step
from owtjax.ice.parameters import IceParameters
from owtjax.ice.type_aliases import RealScalar

MAX_INERTIA_SCALING = 4.0  # most that mass scaling adds to the rotational inertia, which would otherwise set the step


class SphereProperties(NamedTuple):
    """The values that set the stable step of a sheet."""

    diameter: RealScalar  # m
    mass: RealScalar  # kg, with mass scaling
    stiffness: RealScalar  # kn of a bond, N/m
    inertia_scaling: float  # the rotational inertia over m d² / 10


def compute_sphere_properties(
    parameters: IceParameters, thickness: RealScalar, modulus: RealScalar, density: RealScalar
) -> SphereProperties:
    """Return the spheres of a sheet with `thickness` (m), `modulus` (Pa) and `density` (kg/m³).

    `parameters` gives only the static keys: the layers, the scatter and the scalings. The spheres carry the mass of
    the voids too. Mass slows the waves, so a wider window gets less scaling, or it would ring as slowly as the
    structure does.
    """
    mass_scaling = max(parameters.mass_scaling / max(parameters.window_scale, 1) ** 2, 1)
    diameter = thickness / compute_thickness_ratio(parameters.layers)
    bond_modulus = modulus / get_bond_calibration(parameters.layers, parameters.scatter).modulus
    return SphereProperties(
        diameter=diameter,
        mass=mass_scaling * density * Lattice(parameters.layers, 1, 1).site_volume * diameter**3,
        stiffness=bond_modulus * math.pi * diameter / 4,
        inertia_scaling=min(mass_scaling, MAX_INERTIA_SCALING),
    )


def build_sheet_material(
    parameters: IceParameters, sphere: SphereProperties, flexural_strength: RealScalar, substep: float
) -> Material:
    """Return the material of `sphere` whose specimens have `parameters.strength` and `flexural_strength` (Pa).

    If a traced value needs a shorter step than the planned `substep` (s), the mass is raised to keep it stable.
    """
    stable_step = compute_stable_step(parameters.layers, sphere.inertia_scaling)
    mass = jnp.maximum(sphere.mass, sphere.stiffness * (substep / stable_step) ** 2)
    calibration = get_bond_calibration(parameters.layers, parameters.scatter)
    tensile_strength, crushing_strength = calibration.interpolate_bond_strengths(parameters.strength, flexural_strength)
    return Material(
        diameter=sphere.diameter,
        mass=mass,
        inertia=sphere.inertia_scaling * mass * sphere.diameter**2 / 10,
        stiffness=sphere.stiffness,
        relaxation_time=RELAXATION_RATIO * jnp.sqrt(mass / sphere.stiffness),
        tensile_strength=tensile_strength,
        shear_strength=tensile_strength,
        crushing_strength=crushing_strength,
        friction=ICE_FRICTION,
    )
