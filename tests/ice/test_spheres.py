"""Lattice, bonds, contacts and neighbours, against closed forms, conservation laws and brute force."""

from dataclasses import replace

import hypothesis
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import strategies
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation as ScipyRotation

from experiments.ice_mechanics import (
    BRITTLE,
    DIAMETER,
    ELASTIC,
    PLATE,
    TIME_SCALE,
    compute_bond_stiffness_ratios,
    compute_invariants,
    create_moving_packing,
    measure_conservation,
)
from owtjax import InputError
from owtjax.dynamics.vector import Vector
from owtjax.ice.dem import neighbours
from owtjax.ice.dem.bonds import compute_bond_integrity, compute_bond_load, compute_bond_stresses
from owtjax.ice.dem.calibration import get_bond_calibration, measure_specimens, specimen_material
from owtjax.ice.dem.contacts import compute_contact_force
from owtjax.ice.dem.lattice import Lattice
from owtjax.ice.dem.material import RELAXATION_RATIO, SpherePose, compute_stable_step
from owtjax.ice.dem.packing import simulate_free_motion
from owtjax.ice.dem.rotation import Quaternion
from owtjax.ice.dem.specimen import peak_strength


def apply_bond_load(material, load, integrity):
    """Return the integrity of a bond along x after `load`."""
    stresses = compute_bond_stresses(material, Vector(1.0, 0.0, 0.0), load, 1.0)
    return compute_bond_integrity(material, stresses, integrity)


def list_bonded_pairs(lattice):
    index = np.arange(lattice.site_count)
    return {
        (int(first), int(first) + family.offset)
        for family, joined in zip(lattice.families, lattice.bond_masks, strict=True)
        for first in family.slice_first_ends(index)[joined]
    }


@hypothesis.given(strategies.integers(1, 5), strategies.integers(2, 7), strategies.integers(3, 8))
def test_the_families_hold_every_touching_pair_and_no_other(layers, rows, columns):
    lattice = Lattice(layers, rows, columns)
    tree = KDTree(lattice.sites.T)
    assert list_bonded_pairs(lattice) == tree.query_pairs(1.001)
    assert not tree.query_pairs(0.999)


def test_bond_stiffness_matches_beam_theory():
    np.testing.assert_allclose(list(compute_bond_stiffness_ratios().values()), 1, rtol=2e-4)


@hypothesis.given(strategies.integers(0, 1000))
def test_rigid_rotation_gives_zero_bond_load(seed):
    rigid_rotation = ScipyRotation.random(random_state=seed)
    direction = np.array([0.6, 0.0, 0.8])
    *vector, scalar = rigid_rotation.as_quat()
    rotation = Quaternion(scalar, Vector(*vector))
    second = SpherePose(Vector(*DIAMETER * (rigid_rotation.apply(direction) - direction)), rotation)
    force, moment = compute_bond_load(ELASTIC, direction, SpherePose(Vector(0.0, 0.0, 0.0), rotation), second)
    np.testing.assert_allclose([*force, *moment], 0, atol=1e-6)


@pytest.mark.parametrize(
    ("tension", "shear", "bending", "kept"),
    [
        (0.99, 0, 0, 1),
        (1.01, 0, 0, 0),
        (0.5, 0, 0.51, 0),
        (0.1, 1.01, 0, 0),
        (-2, 1.39, 0, 1),  # compression raises the shear strength to 1.4
        (-2, 2.8, 0, 0.5),
        (-5, 0, 0, 0.8),
        (-500, 0, 0, 0),
    ],
)
def test_bond_breaks_in_tension_and_yields_in_compression(tension, shear, bending, kept):
    material = replace(BRITTLE, crushing_strength=2e6)
    force = 5e5 * np.pi * DIAMETER**2 / 4
    load = Vector(tension * force, shear * force, 0.0), Vector(0.0, bending * force * DIAMETER / 8, 0.0)
    np.testing.assert_allclose(apply_bond_load(material, load, 1.0), kept, atol=1e-6)


@pytest.mark.parametrize(("stretch", "stress"), [(0.9, 0.9), (2, 0.75), (4, 0.25), (5.1, 0)])
def test_a_softening_bond_loses_its_stress_along_a_line(stretch, stress):
    material = replace(BRITTLE, softening=5.0)
    zero = Vector(0.0, 0.0, 0.0)
    integrity = 1.0
    for strain in (stretch / 2, stretch, stretch / 3):  # unloading restores no stiffness
        load = Vector(strain * integrity * 5e5 * np.pi * DIAMETER**2 / 4, 0.0, 0.0), zero
        integrity = apply_bond_load(material, load, integrity)
    np.testing.assert_allclose(integrity * stretch, stress, atol=1e-6)


def test_a_contact_sticks_and_then_slides_at_coulombs_limit():
    up, zero = Vector(0.0, 0.0, 1.0), Vector(0.0, 0.0, 0.0)
    for travel, friction in ((1e-4, 0.5 * 1e8 * 1e-4), (1e-2, 0.3 * 1e5)):
        force, _ = compute_contact_force(ELASTIC, 1e8, jnp.asarray(1e-3), up, Vector(1.0, 0.0, 0.0), zero, travel)
        np.testing.assert_allclose(list(force), [-friction, 0, 1e5], rtol=1e-5)
    assert not any(compute_contact_force(ELASTIC, 1e8, jnp.asarray(-1e-3), up, up, up, 1.0)[0])


def test_a_tumbling_plate_keeps_its_energy_and_momenta():
    change = measure_conservation(ELASTIC, 0, 1.0)
    assert change["turned [rad]"] > 1.5
    assert abs(change["energy"]) < 2e-3 and change["momentum"] < 1e-4 and change["angular momentum"] < 2e-4


def test_a_shattering_plate_keeps_its_momenta_and_loses_energy():
    change = measure_conservation(BRITTLE, 0, 2.0, 300)
    assert change["bonds broken"] > 100 and change["energy"] < -0.01
    assert change["momentum"] < 1e-4 and change["angular momentum"] < 2e-4


@pytest.mark.parametrize("inertia_scaling", [1, 2, 4])
def test_stable_step_is_near_the_stability_limit(inertia_scaling):
    material = replace(
        ELASTIC, inertia=inertia_scaling * ELASTIC.inertia, relaxation_time=RELAXATION_RATIO * TIME_SCALE
    )
    start = create_moving_packing(PLATE, *np.random.default_rng(0).normal(0, 0.01, (2, 3, PLATE.site_count)))
    for factor, stable in ((1.0, True), (1.6, False)):
        end = simulate_free_motion(
            material, PLATE, start, factor * compute_stable_step(3, inertia_scaling) * TIME_SCALE, 60
        )
        assert (compute_invariants(end)[0] < compute_invariants(start)[0]) == stable


rebuild_list = jax.jit(neighbours.rebuild_neighbour_list, static_argnums=1)


@hypothesis.given(strategies.integers(0, 1000), strategies.sampled_from([0.01, 0.5, 3.0, 30.0]))
def test_neighbour_list_matches_brute_force(seed, deviation):
    random = np.random.default_rng(seed)
    displacement, present = (
        random.normal(0, deviation, (3, PLATE.site_count)).astype("f4"),
        random.random(PLATE.site_count) < 0.9,
    )
    kept = [joined & (random.random(len(joined)) < 0.5) for joined in PLATE.bond_masks]
    pairs = rebuild_list(
        neighbours.NeighbourList.create_empty(PLATE),
        PLATE,
        Vector(*displacement),
        present,
        PLATE.pack_bond_flags(kept),
        1.0,
    )
    bonded = {
        (int(k) + f.start, int(k) + f.start + f.offset)
        for f, on in zip(PLATE.families, kept, strict=True)
        for k in np.flatnonzero(on)
    }
    near = {pair for pair in KDTree(PLATE.sites.T + displacement.T).query_pairs(1.3) if present[list(pair)].all()}
    listed = np.stack([pairs.first, pairs.second], 1)[: int(pairs.count)]
    assert sorted(map(tuple, listed.tolist())) == sorted(near - bonded)


@pytest.mark.parametrize(("travels", "stale"), [((0.2, 0.03), False), ((0.2, 0.05), True), ((0.25, 0), True)])
def test_neighbour_list_is_stale_before_two_spheres_can_close_its_skin(travels, stale):
    displacement = replace(Vector.zeros(PLATE.site_count), x=jnp.zeros(PLATE.site_count).at[:2].set(travels))
    assert (
        neighbours.is_list_stale(
            neighbours.NeighbourList.create_empty(PLATE), displacement, np.ones(PLATE.site_count, bool), 1.0
        )
        == stale
    )


def test_rebuild_preserves_slip_and_reports_overflow():
    zero = Vector.zeros(PLATE.site_count)
    all_present = np.ones(PLATE.site_count, bool)
    unbonded = jnp.zeros(PLATE.site_count, jnp.int32)
    pairs = rebuild_list(neighbours.NeighbourList.create_empty(PLATE), PLATE, zero, all_present, unbonded, 1.0)
    labelled = replace(pairs, slip=Vector(pairs.first + 1.0, pairs.second + 0.0, pairs.slip.z))
    rebuilt = rebuild_list(
        labelled, PLATE, zero, all_present.copy() & (np.arange(PLATE.site_count) % 5 > 0), unbonded, 1.0
    )
    count = int(rebuilt.count)
    assert 0 < count < pairs.count and not rebuilt.overflowed
    np.testing.assert_array_equal(
        [rebuilt.slip.x[:count] - 1, rebuilt.slip.y[:count]], [rebuilt.first[:count], rebuilt.second[:count]]
    )
    assert rebuild_list(pairs, PLATE, Vector(*jnp.asarray(-PLATE.sites)), all_present, unbonded, 1.0).overflowed


def test_specimens_match_target_strengths_and_modulus():
    calibration = get_bond_calibration(2, 0.1)
    material = specimen_material(
        0.2, 3e9 / calibration.modulus, *map(float, calibration.interpolate_bond_strengths(1.8e6, 0.5e6))
    )
    (crushing, modulus), (flexural, _) = (
        measure_specimens(material, 2, test, 0.1, range(50, 54)) for test in ("compression", "bending")
    )
    np.testing.assert_allclose([crushing.mean(), flexural.mean(), modulus.mean()], [1.8e6, 0.5e6, 3e9], rtol=0.1)


def compute_beam_strength(tensile, softening, scatter):
    material = specimen_material(0.2, 1e9, tensile, 1.2e6, softening)
    return peak_strength(material, 1, "bending", scatter, jax.random.key(0))


@pytest.mark.slow
def test_softening_bonds_give_a_beams_strength_the_gradient_of_finite_differences():
    with jax.enable_x64():
        value_and_gradient = jax.jit(jax.value_and_grad(lambda x: compute_beam_strength(*x)))
        point = np.array([5e5, 5.0, 0.1])
        differences = [
            (value_and_gradient(point + h)[0] - value_and_gradient(point - h)[0]) / (2 * h.sum())
            for h in np.diag(1e-6 * point)
        ]
        np.testing.assert_allclose(value_and_gradient(point)[1], differences, rtol=1e-4)
        assert np.abs(differences).min() > 0.1


def test_gradient_without_softening_raises_input_error():
    with pytest.raises(InputError, match="softening"):
        jax.grad(compute_beam_strength)(5e5, None, 0.1)
