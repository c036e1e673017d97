"""OpenFAST's figures are from version 5.0.0, with static polars."""

import json

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from owtjax.environment.constants import GRAVITY
from owtjax.turbine import TurbineTable
from owtjax.turbine.nrel5mw import load_nrel_5mw
from owtjax.turbine.rotor.aerodynamics import compute_element_forces
from owtjax.turbine.support.beam import build_support

OPENFAST_FREQUENCIES = {  # Hz
    "tower_side_side_1": 0.2709,
    "tower_fore_aft_1": 0.2724,
    "drivetrain_1": 0.6036,
    "blade_flap_1_pitch": 0.6598,
    "blade_flap_1_yaw": 0.6623,
    "blade_flap_1_collective": 0.6963,
    "blade_edge_1_pitch": 1.0785,
    "blade_edge_1_yaw": 1.0894,
    "blade_flap_2_pitch": 1.8172,
    "blade_flap_2_yaw": 1.9005,
    "blade_flap_2_collective": 2.0069,
    "tower_side_side_2": 2.4257,
    "tower_fore_aft_2": 2.4301,
}
AIR_DENSITY = 1.225  # kg/m³
RATED_MECHANICAL_POWER = 5296610  # W

compute_forces = jax.jit(compute_element_forces)


@jax.jit
def compute_generator_torque(generator_speed, pitch):
    """Return the NREL 5 MW's torque command in N m at `generator_speed` (rad/s) and `pitch` (rad)."""
    return load_nrel_5mw().controller.compute_torque(generator_speed, pitch)


def test_modes_command_matches_openfast_and_writes_a_figure(command, tmp_path):
    report_path = tmp_path / "modes.html"
    status, output, _ = command("modes", "ec2", "--json", "-o", report_path)
    assert status == 0
    modes = {mode["name"]: mode for mode in json.loads(output)}
    assert list(modes)[: len(OPENFAST_FREQUENCIES)] == list(OPENFAST_FREQUENCIES)
    frequencies = [modes[name]["frequency_hz"] for name in OPENFAST_FREQUENCIES]
    np.testing.assert_allclose(frequencies, list(OPENFAST_FREQUENCIES.values()), rtol=0.02)
    np.testing.assert_allclose(modes["tower_fore_aft_1"]["damping_ratio"], 0.001615, rtol=0.05)
    assert "data:image/png" in report_path.read_text()


def test_modes_command_rejects_a_buckling_tower(command):
    status, _, error = command("modes", "ec2", "--set", "turbine.stiffness_scale=0.02")
    assert status == 2
    assert "buckles" in error


@pytest.mark.parametrize(
    ("wind_speed", "rpm", "pitch", "expected_thrust", "expected_torque"),
    [(5, 7.5, 0, 173.297e3, 541.982e3), (11.4, 12.1, 0, 744.284e3, 4287.29e3), (25, 12.1, 23, 283.676e3, 4352.44e3)],
)
def test_rigid_unconed_rotor_loads_match_openfast(wind_speed, rpm, pitch, expected_thrust, expected_torque):
    blade = load_nrel_5mw().blade
    normal_speed = np.full_like(blade.radius, wind_speed)
    tangential_speed = rpm * np.pi / 30 * blade.radius
    normal_force, tangential_force = compute_forces(blade, normal_speed, tangential_speed, np.radians(pitch), 1, 0)
    thrust = 3 * AIR_DENSITY * normal_force.sum()
    torque = -3 * AIR_DENSITY * tangential_force @ blade.radius
    np.testing.assert_allclose([thrust, torque], [expected_thrust, expected_torque], rtol=3e-3)


@given(st.floats(0, 160), st.floats(0, 0.05))
def test_torque_law_is_continuous_and_bounded_by_rated_power(generator_speed, pitch):
    torque = compute_generator_torque(generator_speed, pitch)
    assert 0 <= torque * generator_speed <= RATED_MECHANICAL_POWER * 1.0001
    assert abs(compute_generator_torque(generator_speed + 0.01, pitch + 1e-5) - torque) < 100


def test_waterline_flexibility_matches_a_timoshenko_cantilever_on_soil_springs():
    soil = {"soil.lateral_stiffness": 2e9, "soil.rocking_stiffness": 3e11, "soil.coupling_stiffness": 1e10}
    table = TurbineTable().set({**soil, "flooded": True})
    design = load_nrel_5mw()
    top_inertia = np.diag([3.5e5, 2e7])

    @jax.jit
    def reduce_support(table):
        """Return the waterline displacement and stiffness of the three elastic shapes, and the translating mass."""
        support = build_support(design, table, top_inertia, [])
        return support.interpolate_displacement(0.0)[:3], support.stiffness[:3, :3], support.mass[3, 3]

    water_depth = 20
    outer_radius = 3
    inner_radius = 2.94
    area = np.pi * (outer_radius**2 - inner_radius**2)
    second_moment = np.pi / 4 * (outer_radius**4 - inner_radius**4)
    mudline_load = np.array([1, water_depth])  # force and moment, per unit force at the waterline
    bending_flexibility = water_depth**3 / (3 * 2.1e11 * second_moment)
    shear_flexibility = water_depth / (0.53 * 8.08e10 * area)
    soil_flexibility = mudline_load @ np.linalg.solve([[2e9, -1e10], [-1e10, 3e11]], mudline_load)
    expected = bending_flexibility + shear_flexibility + soil_flexibility

    # Weight softens the beam. With every stiffness a million times larger, that effect is negligible.
    scale = 1e6
    stiff_overrides = {key: scale * value for key, value in soil.items()} | {"stiffness_scale": scale}
    displacement, stiffness, _ = reduce_support(table.set(stiff_overrides))
    np.testing.assert_allclose(scale * displacement @ np.linalg.solve(stiffness, displacement), expected, rtol=1e-3)

    displacement, stiffness, mass = reduce_support(table)
    flexibility = displacement @ np.linalg.solve(stiffness, displacement)
    assert 1 < flexibility / expected < 1 + 1e6 * GRAVITY / 1e8
    tower_mass = 237098
    pile_mass = 30 * 8500 * area
    added_and_flooded_mass = 1027 * water_depth * np.pi * (outer_radius**2 + inner_radius**2)
    np.testing.assert_allclose(mass, tower_mass + pile_mass + added_and_flooded_mass, rtol=1e-3)
