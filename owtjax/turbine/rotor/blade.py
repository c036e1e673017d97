"""A blade, precomputed from its tables: elements, polars, induction and three bending modes.

The blade's axes are x along the flap direction (downwind at zero pitch), y towards the trailing edge and z along the
span. It bends as an Euler-Bernoulli beam about its twisted principal axes, and is rigid in torsion.
"""

from collections.abc import Sequence
from typing import NamedTuple

import equinox as eqx
import numpy as np
from jaxtyping import Array, Float
from scipy.integrate import cumulative_trapezoid

from owtjax.turbine.coordinates import MODES_PER_BLADE
from owtjax.turbine.rotor.blade_element_momentum import ATTACK_ANGLES, compute_induction_table

BEAM_ELEMENT_COUNT = 100
MASS_SEGMENT_COUNT = 1000  # of the midpoint rule that integrates the mass per length
MODE_NAMES = ("flap_1", "edge_1", "flap_2")
MODE_AXES = [0, 1, 0]  # the dominant direction of each mode: 0 is x and 1 is y


class BladeGeometry(NamedTuple):
    """The aerodynamic shape of a blade at stations from root to tip. Each station but the root becomes an element."""

    radius: np.ndarray  # m from the apex
    chord: np.ndarray  # m
    twist: np.ndarray  # rad
    prebend: np.ndarray  # m, downwind
    polars: Sequence[np.ndarray]  # rows of angle of attack in rad, lift and drag


class BladeStructure(NamedTuple):
    """The mass and bending stiffness of a blade at stations from root to tip."""

    radius: np.ndarray  # m from the apex
    twist: np.ndarray  # rad, of the principal axes
    mass: np.ndarray  # kg/m
    flap_stiffness: np.ndarray  # N m²
    edge_stiffness: np.ndarray  # N m²


class Blade(eqx.Module):
    """A blade's element properties and bending modes φ, as the time loop reads them. Modes have unit modal mass."""

    hub_radius: Float[Array, ""]  # m
    radius: Float[Array, " elements"]  # m from the apex
    area: Float[Array, " elements"]  # m²: the chord times the element's tributary length
    twist: Float[Array, " elements"]  # rad
    mass: Float[Array, " elements"]  # kg
    prebend: Float[Array, "2 elements"]  # offset in m, and slope
    polars: Float[Array, "elements angles 2"]  # lift and drag coefficients at ATTACK_ANGLES
    induction: Float[Array, "elements pitches directions 2"]  # axial and tangential induced velocity over Vn + Vt
    shapes: Float[Array, "modes 2 elements"]  # φ along x and y
    slopes: Float[Array, "modes 2 elements"]  # φ' along x and y
    shortening: Float[Array, "modes modes elements"]  # ∫ φi' · φj' dr from the root
    frequencies: Float[Array, " modes"]  # rad/s
    damping_ratio: Float[Array, ""]
    mass_moments: Float[Array, " 3"]  # ∫ m rⁿ dr, for n = 0, 1, 2
    modal_moments: Float[Array, "2 modes 2"]  # ∫ m rⁿ φ dr, for n = 0, 1


def build_blade(geometry: BladeGeometry, structure: BladeStructure, damping_ratio: float) -> Blade:
    """Return the elements and modes of a blade with this `geometry` and `structure`. All modes get `damping_ratio`."""
    hub_radius = geometry.radius[0]
    tip_radius = geometry.radius[-1]
    radius = geometry.radius[1:]
    chord = geometry.chord[1:]
    twist = geometry.twist[1:]
    padded_radius = np.r_[geometry.radius, tip_radius]
    polars = np.array([_resample_polar(polar) for polar in geometry.polars[1:]])

    nodes = np.linspace(hub_radius, tip_radius, BEAM_ELEMENT_COUNT + 1)
    nodal_mass = _lump_mass(nodes, structure)
    frequencies, shapes = _compute_bending_modes(nodes, nodal_mass, structure)
    slopes = np.gradient(shapes, nodes, axis=-1)
    shortening = cumulative_trapezoid(np.einsum("idn,jdn->ijn", slopes, slopes), nodes, initial=0)
    nodes_to_elements = _compute_interpolation_weights(nodes, radius)
    radius_powers = nodes ** np.arange(3)[:, None]

    fields = {
        "hub_radius": hub_radius,
        "radius": radius,
        "area": chord * (padded_radius[2:] - padded_radius[:-2]) / 2,
        "twist": twist,
        "mass": _lump_mass(radius, structure),
        "prebend": np.stack([geometry.prebend, np.gradient(geometry.prebend, geometry.radius)])[:, 1:],
        "polars": polars.transpose(0, 2, 1),
        "induction": compute_induction_table(radius, chord, twist, polars[:, 0], hub_radius, tip_radius),
        "shapes": shapes @ nodes_to_elements,
        "slopes": slopes @ nodes_to_elements,
        "shortening": shortening @ nodes_to_elements,
        "frequencies": frequencies,
        "damping_ratio": damping_ratio,
        "mass_moments": radius_powers @ nodal_mass,
        "modal_moments": np.einsum("pn,idn->pid", radius_powers[:2] * nodal_mass, shapes),
    }
    arrays = {name: np.array(value, float, order="C") for name, value in fields.items()}
    return Blade(**arrays)  # type: ignore[arg-type]  # NumPy arrays until a compiled function receives the blade


def _resample_polar(polar: Float[np.ndarray, "rows 3"]) -> Float[np.ndarray, "2 angles"]:
    """Return the lift and drag coefficients at `ATTACK_ANGLES`, from `polar`'s rows of angle (rad), lift and drag."""
    angles, lift, drag = polar[:, :3].T
    return np.array([np.interp(ATTACK_ANGLES, angles, lift), np.interp(ATTACK_ANGLES, angles, drag)])


def _compute_interpolation_weights(nodes: np.ndarray, points: np.ndarray) -> Float[np.ndarray, "nodes points"]:
    """Return the weight of each of `nodes` in linear interpolation at each of `points`."""
    return np.array([np.interp(points, nodes, unit_vector) for unit_vector in np.eye(len(nodes))])


def _lump_mass(nodes: np.ndarray, structure: BladeStructure) -> Float[np.ndarray, " nodes"]:
    """Return the mass of `structure` in kg, lumped at the radii `nodes` (m) with linear interpolation weights."""
    edges = np.linspace(structure.radius[0], structure.radius[-1], MASS_SEGMENT_COUNT + 1)
    midpoints = (edges[1:] + edges[:-1]) / 2
    segment_mass = np.interp(midpoints, structure.radius, structure.mass) * np.diff(edges)
    return _compute_interpolation_weights(nodes, midpoints) @ segment_mass


def _compute_flexibility_matrix(nodes: np.ndarray, structure: BladeStructure) -> np.ndarray:
    """Return the deflection per force in m/N between the radii `nodes` of the clamped beam, by the unit-load method.

    Rows and columns list all nodes along x, and then all nodes along y.
    """
    midpoints = (nodes[1:] + nodes[:-1]) / 2
    twist = np.interp(midpoints, structure.radius, structure.twist)
    flap_stiffness = np.interp(midpoints, structure.radius, structure.flap_stiffness)
    edge_stiffness = np.interp(midpoints, structure.radius, structure.edge_stiffness)
    flap_axis = np.cos(twist), -np.sin(twist)
    edge_axis = np.sin(twist), np.cos(twist)
    lever_arms = np.maximum(nodes - midpoints[:, None], 0)
    flexibility = np.zeros((2 * len(nodes), 2 * len(nodes)))
    for stiffness, axis in [(flap_stiffness, flap_axis), (edge_stiffness, edge_axis)]:
        moments = np.hstack([lever_arms * component[:, None] for component in axis])
        flexibility += moments.T @ (moments * (np.diff(nodes) / stiffness)[:, None])
    return flexibility


def _compute_bending_modes(
    nodes: np.ndarray, nodal_mass: np.ndarray, structure: BladeStructure
) -> tuple[Float[np.ndarray, " modes"], Float[np.ndarray, "modes 2 nodes"]]:
    """Return the frequencies in rad/s and the shapes of `MODE_NAMES`, for `nodal_mass` (kg) at the radii `nodes` (m).

    Each shape has unit modal mass, and a positive tip deflection in its dominant direction.
    """
    flexibility = _compute_flexibility_matrix(nodes, structure)
    sqrt_mass = np.sqrt(np.tile(nodal_mass, 2))
    eigenvalues, eigenvectors = np.linalg.eigh(sqrt_mass[:, None] * flexibility * sqrt_mass)
    # An eigenvalue is 1 / ω², so descending order puts the lowest frequency first.
    eigenvalues = eigenvalues[::-1]
    eigenvectors = eigenvectors.T[::-1]
    flapwise_energy_fraction = (eigenvectors[:, : len(nodes)] ** 2).sum(axis=1)
    is_flapwise = flapwise_energy_fraction > 0.5
    flap_indices = np.flatnonzero(is_flapwise)
    edge_indices = np.flatnonzero(~is_flapwise)
    mode_indices = [flap_indices[0], edge_indices[0], flap_indices[1]]
    shapes = (eigenvectors[mode_indices] / sqrt_mass).reshape(MODES_PER_BLADE, 2, -1)
    tip_signs = np.sign(shapes[np.arange(MODES_PER_BLADE), MODE_AXES, -1])
    return eigenvalues[mode_indices] ** -0.5, shapes * tip_signs[:, None, None]
