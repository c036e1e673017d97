"""The DEM's mechanics: one bond against beam theory, and energy and momentum conservation in a tumbling plate."""

import math
from dataclasses import replace

import cyclopts
import jax
import numpy as np

from owtjax.dynamics.vector import Vector
from owtjax.ice.dem.bonds import compute_bond_load
from owtjax.ice.dem.lattice import Lattice
from owtjax.ice.dem.material import Material, SpherePose, SphereRates
from owtjax.ice.dem.packing import STEPS_PER_CHECK, Packing, sample_strength_factors, simulate_free_motion
from owtjax.ice.dem.rotation import Quaternion

DIAMETER = 0.2  # m
MODULUS = 1e9  # Pa
DENSITY = 920.0  # kg/m³
MASS = DENSITY * math.pi * DIAMETER**3 / 6
STIFFNESS = MODULUS * math.pi * DIAMETER / 4
TIME_SCALE = math.sqrt(MASS / STIFFNESS)
ELASTIC = Material(DIAMETER, MASS, MASS * DIAMETER**2 / 10, STIFFNESS, 0.0, 1e12, 1e12, 1e12, 0.3)
PLATE = Lattice(3, 6, 7)


def compute_bond_stiffness_ratios() -> dict[str, float]:
    """Return each stiffness of one bond over that of a round beam with G = E / 2."""
    strain = 1e-4
    area = math.pi * DIAMETER**2 / 4
    second_moment = math.pi * DIAMETER**4 / 64

    def compute_load_per_strain(translation: list[float], rotation: list[float]) -> np.ndarray:
        """Return the bond's force and moment per unit strain, along a unit `translation` or about a unit `rotation`."""
        # The two spheres rotate by equal and opposite angles, which shears nothing.
        quaternion_vector = np.array(rotation) * strain / 4
        first = SpherePose(Vector(0.0, 0.0, 0.0), Quaternion(1.0, Vector(*-quaternion_vector)))
        second = SpherePose(
            Vector(*np.array(translation) * strain * DIAMETER), Quaternion(1.0, Vector(*quaternion_vector))
        )
        force, moment = compute_bond_load(ELASTIC, (1.0, 0.0, 0.0), first, second)
        return np.array([*force, *moment]) / strain

    return {
        "stretch, E A": compute_load_per_strain([1, 0, 0], [0, 0, 0])[0] / (MODULUS * area),
        "shear, G A": compute_load_per_strain([0, 1, 0], [0, 0, 0])[1] / (MODULUS / 2 * area),
        "twist, G J / L": compute_load_per_strain([0, 0, 0], [1, 0, 0])[3] / (MODULUS * second_moment / DIAMETER),
        "bending, E I / L": compute_load_per_strain([0, 0, 0], [0, 0, 1])[5] / (MODULUS * second_moment / DIAMETER),
    }


def create_moving_packing(lattice: Lattice, velocity: np.ndarray, spin: np.ndarray) -> Packing:
    """Return an unstrained block of `lattice` with a `velocity` (m/s) and `spin` (rad/s), each (3, spheres)."""
    packing = Packing.create_at_rest(
        lattice, np.ones(lattice.site_count, bool), sample_strength_factors(lattice, 0.0, jax.random.key(0))
    )
    return replace(packing, rates=SphereRates(Vector(*jax.numpy.asarray(velocity)), Vector(*jax.numpy.asarray(spin))))


def compute_invariants(packing: Packing) -> tuple[float, np.ndarray, np.ndarray]:
    """Return the energy (kinetic plus that in the bonds), momentum and angular momentum of a `packing` of PLATE."""
    packing = jax.tree.map(lambda array: np.asarray(array, float), packing)
    position = DIAMETER * PLATE.sites + np.array(list(packing.pose.displacement))
    velocity = np.array(list(packing.rates.velocity))
    spin = np.array(list(packing.rates.angular_velocity))
    energy = (MASS * (velocity**2).sum() + ELASTIC.inertia * (spin**2).sum()) / 2
    for family, intact in zip(PLATE.families, packing.integrity, strict=True):
        force, moment = compute_bond_load(
            ELASTIC, family.direction, family.slice_first_ends(packing.pose), family.slice_second_ends(packing.pose)
        )
        axial_force_squared = (
            force.dot(
                Vector(*(family.slice_second_ends(position.T) - family.slice_first_ends(position.T)).T / DIAMETER)
            )
            ** 2
        )
        energy += (
            intact
            * (
                axial_force_squared
                + 2 * (force.dot(force) - axial_force_squared)
                + 16 * moment.dot(moment) / DIAMETER**2
            )
        ).sum() / (2 * STIFFNESS)
    angular = MASS * np.cross(position.T, velocity.T).sum(0) + ELASTIC.inertia * spin.sum(1)
    return energy, MASS * velocity.sum(1), angular


def measure_conservation(
    material: Material, seed: int, velocity_deviation: float, check_count: int = 1500
) -> dict[str, float]:
    """Return the relative changes of the invariants while a plate of `material` tumbles for `check_count` checks.

    Its spheres start with random velocities of `velocity_deviation` (m/s), drawn from `seed`.
    """
    random = np.random.default_rng(seed)
    dt = 0.05 * TIME_SCALE
    angular_velocity = np.array([6.0, 9.0, 12.0])
    velocity = np.cross(angular_velocity, DIAMETER * (PLATE.sites.T - PLATE.sites.mean(1))).T + random.normal(
        1.0, velocity_deviation, (3, PLATE.site_count)
    )
    start = create_moving_packing(PLATE, velocity, np.tile(angular_velocity[:, None], PLATE.site_count))
    end = simulate_free_motion(material, PLATE, start, dt, check_count)
    before, after = compute_invariants(start), compute_invariants(end)
    return {
        "turned [rad]": np.linalg.norm(angular_velocity) * dt * check_count * STEPS_PER_CHECK,
        "bonds broken": sum(
            float((old > 0).sum() - (new > 0).sum()) for old, new in zip(start.integrity, end.integrity, strict=True)
        ),
        "energy": after[0] / before[0] - 1,
        "momentum": np.linalg.norm(after[1] - before[1]) / np.linalg.norm(before[1]),
        "angular momentum": np.linalg.norm(after[2] - before[2]) / np.linalg.norm(before[2]),
    }


BRITTLE = replace(ELASTIC, relaxation_time=0.2 * TIME_SCALE, tensile_strength=5e5, shear_strength=5e5)


def main(*, quick: bool = False) -> None:
    """Print the stiffness ratios and the conservation errors, for three seeds or with `quick` for one."""
    print(
        "One bond over beam theory:",
        *(f"{name} {ratio:.5f};" for name, ratio in compute_bond_stiffness_ratios().items()),
    )
    for name, material, velocity_deviation in (("elastic", ELASTIC, 1.0), ("shattering", BRITTLE, 1.0)):
        for seed in range(1 if quick else 3):
            print(
                f"{name}, seed {seed}:",
                *(
                    f"{key} {value:.3g};"
                    for key, value in measure_conservation(material, seed, velocity_deviation).items()
                ),
            )


if __name__ == "__main__":
    cyclopts.run(main)
