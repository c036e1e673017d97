"""The spheres' properties and motion."""

import math
from dataclasses import dataclass

import jax

from owtjax.dynamics.vector import Vector
from owtjax.ice.dem.rotation import Quaternion
from owtjax.ice.type_aliases import RealScalar

SHEAR_STIFFNESS_RATIO = 0.5  # ks / kn. At one half, a bond resists twist and bending alike.
BOND_FRICTION = 0.2  # μb, by which compression raises the shear strength of a bond
ICE_FRICTION = 0.5  # of ice on ice: Sukhorukov and Løset (2013) measured 0.48 before sliding had polished it
RELAXATION_RATIO = 0.2  # dashpot over spring, in units of √(m / kn)

# The highest ω² m / kn of a lattice in translation and in rotation, for one, two, and three or more layers.
MAX_EIGENVALUES = ((7.0, 16.0), (8.5, 17.0), (11.0, 20.0))
STEP_SAFETY_FACTOR = 0.9

Wrench = tuple[Vector, Vector]  # a force in N and a moment in N m


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Material:
    """The properties that all spheres, bonds and contacts have in common."""

    diameter: RealScalar  # m, of a sphere and of a bond
    mass: RealScalar  # kg
    inertia: RealScalar  # kg m²
    stiffness: RealScalar  # kn, N/m
    relaxation_time: RealScalar  # s: every spring has a dashpot of this times its stiffness
    tensile_strength: RealScalar  # σb in Pa, of a bond
    shear_strength: RealScalar  # τb in Pa, of a bond
    crushing_strength: RealScalar  # Pa, of a bond
    friction: RealScalar  # of a contact
    softening: RealScalar | None = None  # a bond's strain at rupture over that at its peak; None for a brittle bond

    @property
    def bond_area(self) -> RealScalar:
        """A = π R², the cross-section of a bond in m²."""
        return math.pi / 4 * self.diameter**2


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class SpherePose:
    """Where the spheres are. A displacement is from the sphere's lattice site, so that float32 can hold it."""

    displacement: Vector  # m
    rotation: Quaternion


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class SphereRates:
    """How the spheres move, relative to the lattice."""

    velocity: Vector  # m/s
    angular_velocity: Vector  # rad/s


def compute_stable_step(layer_count: int, inertia_scaling: float) -> float:
    """Return nine tenths of the longest stable step, in units of √(m / kn), for a lattice of `layer_count` layers.

    `inertia_scaling` is a sphere's rotational inertia over m d² / 10. The highest ω² m / kn is bounded by the sum of
    the translation's and the rotation's.
    """
    translation, rotation = MAX_EIGENVALUES[min(layer_count, len(MAX_EIGENVALUES)) - 1]
    max_eigenvalue = translation + rotation / inertia_scaling**1.5
    return STEP_SAFETY_FACTOR * (math.sqrt(RELAXATION_RATIO**2 + 4 / max_eigenvalue) - RELAXATION_RATIO)
