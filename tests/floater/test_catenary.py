import jax
import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad

from owtjax.dynamics import Motion
from owtjax.environment.constants import HYDRODYNAMIC_GRAVITY, SEAWATER_DENSITY
from owtjax.floater.mooring.catenary import Catenary, CatenaryMooring
from owtjax.floater.mooring.lines import LineSections, MooringLines
from owtjax.io.formats.moordyn import read_moordyn

# Chain above wire, with a clump weight between them.
CHAIN_WEIGHT = 600.0  # N/m
WIRE_WEIGHT = 80.0
CHAIN_LENGTH = 60.0  # m
WIRE_LENGTH = 140.0
CHAIN_STIFFNESS = 3e8  # N
WIRE_STIFFNESS = 5e7
CLUMP_WEIGHT = 2e4  # N
DEPTH = 100.0  # m


def make_line(is_grounded):
    """Return the chain and wire line, with its anchor on the seabed if `is_grounded`, and otherwise far above it."""
    zeros = np.zeros((1, 2))
    sections = LineSections(
        length=np.array([[CHAIN_LENGTH, WIRE_LENGTH]]),
        diameter=zeros,
        mass=np.array([[CHAIN_WEIGHT, WIRE_WEIGHT]]) / HYDRODYNAMIC_GRAVITY,
        stiffness=np.array([[CHAIN_STIFFNESS, WIRE_STIFFNESS]]),
        damping=zeros,
        drag=zeros,
        added_mass=zeros,
        axial_drag=zeros,
        axial_added_mass=zeros,
        clump_mass=np.array([[CLUMP_WEIGHT / HYDRODYNAMIC_GRAVITY, 0]]),
        clump_volume=zeros,
    )
    anchor = np.array([[0, 0, -DEPTH if is_grounded else -10.0]])
    return MooringLines(np.zeros((1, 3)), anchor, sections, np.array(DEPTH), np.zeros(()), np.zeros(()), segments=1)


def integrate_span(horizontal, vertical, is_grounded):
    """Return the line's span (x, z) for these fairlead tensions, by quadrature of its tangent along its length."""

    def compute_tangent(arc_length, axis):
        is_wire = arc_length > CHAIN_LENGTH
        weight_above = CHAIN_WEIGHT * min(arc_length, CHAIN_LENGTH)
        if is_wire:
            weight_above += CLUMP_WEIGHT + WIRE_WEIGHT * (arc_length - CHAIN_LENGTH)
        local_vertical = vertical - weight_above
        tension = np.array([horizontal, max(local_vertical, 0) if is_grounded else local_vertical])
        return tension[axis] * (1 / np.hypot(*tension) + 1 / (WIRE_STIFFNESS if is_wire else CHAIN_STIFFNESS))

    length = CHAIN_LENGTH + WIRE_LENGTH
    wire_touchdown = CHAIN_LENGTH + (vertical - CHAIN_WEIGHT * CHAIN_LENGTH - CLUMP_WEIGHT) / WIRE_WEIGHT
    breakpoints = np.clip([CHAIN_LENGTH, vertical / CHAIN_WEIGHT, wire_touchdown], 0, length)
    return tuple(
        np.array([quad(compute_tangent, 0, length, (axis,), points=breakpoints, limit=200)[0]]) for axis in (0, 1)
    )


@jax.jit
def solve_cold_and_warm(lines, span, nearby_span):
    """Return the tensions for `span` with no guess, then those from the solution at `nearby_span`, and their status."""
    catenary = Catenary(lines, SEAWATER_DENSITY)
    cold_start = catenary.solve_tensions(span)
    guess, _ = catenary.refine_tensions(nearby_span, cold_start)
    return cold_start, *catenary.refine_tensions(span, guess)


@given(st.floats(3, 6.5), st.floats(3.5, 6), st.booleans(), st.floats(-0.3, 0.3))
def test_tensions_match_quadrature_from_touchdown_to_taut(log_horizontal, log_vertical, is_grounded, x_shift):
    expected = 10**log_horizontal, 10**log_vertical
    x, z = integrate_span(*expected, is_grounded)
    cold_start, warm_start, is_converged = solve_cold_and_warm(make_line(is_grounded), (x, z), (x + x_shift, z))
    assert is_converged
    for tensions in (cold_start, warm_start):
        np.testing.assert_allclose(np.ravel(tensions), expected, atol=1e-3 * np.hypot(*expected))


def test_slack_line_tension_is_its_suspended_weight():
    span = np.array([30.0]), np.array([50.0])
    (horizontal, vertical), _, _ = solve_cold_and_warm(make_line(is_grounded=True), span, span)
    assert horizontal[0] < 1
    np.testing.assert_allclose(vertical, CHAIN_WEIGHT * 50, rtol=1e-4)


def test_loads_match_moorpy_at_every_pose(shared):
    expected = pd.read_csv(shared / "floater/mooring/twinhull_offsets.csv")
    lines = read_moordyn(shared / "floater/mooring/twinhull_moordyn.dat")
    poses = expected.loc[:, "surge_m":"yaw_deg"].to_numpy() * np.repeat([1, np.pi / 180], 3)

    def solve_state(pose):
        return CatenaryMooring(lines, SEAWATER_DENSITY).init(Motion(0.0, pose, 0 * pose))

    state = jax.jit(jax.vmap(solve_state))(poses)
    tensions = np.linalg.norm(state.fairlead_forces, axis=-1)
    np.testing.assert_allclose(tensions, expected.loc[:, "T1_N":"T4_N"], rtol=1e-4)
    np.testing.assert_allclose(state.force, expected.loc[:, "Fx_N":"Mz_Nm"], rtol=1e-3, atol=50)
