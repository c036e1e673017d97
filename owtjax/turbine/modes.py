"""Natural modes at rest, with the generator locked and blade 1 up, named after the distribution of their energy."""

from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.optimize
from jaxtyping import Float

from owtjax.environment.constants import GRAVITY
from owtjax.turbine.assembly import Turbine
from owtjax.turbine.coordinates import BLADE_COUNT, BLADE_MODES, GENERATOR, MODES_PER_BLADE, SUPPORT, TWIST, YAW
from owtjax.turbine.design import Design
from owtjax.turbine.rotor.blade import MODE_NAMES

BLADE_AZIMUTHS = 2 * np.pi / BLADE_COUNT * np.arange(BLADE_COUNT)
MULTIBLADE_PATTERNS = np.ones(BLADE_COUNT), np.cos(BLADE_AZIMUTHS), np.sin(BLADE_AZIMUTHS)
# The name of each pattern. The upright blade pitches the nacelle when it flaps, and yaws it when it moves edgewise.
FLAP_PATTERN_NAMES = ("collective", "pitch", "yaw")
EDGE_PATTERN_NAMES = ("collective", "yaw", "pitch")


class ModeShape(NamedTuple):
    """A mode's displacements, scaled so that the largest is 1."""

    heights: np.ndarray  # m
    support: np.ndarray  # (heights, 2): along x and y
    radii: np.ndarray  # m
    blades: np.ndarray  # (blades, radii, 2): flapwise and edgewise bending


def compute_natural_modes(turbine: Turbine, blade_coupling: np.ndarray) -> list[tuple[str, float, float, ModeShape]]:
    """Return the name, undamped frequency in Hz, damping ratio and shape of each mode of `turbine`, lowest first.

    `blade_coupling` holds the mass matrix's terms between the blade modes (rows) and all coordinates (columns), which
    depend on azimuth and pitch and so are not in `turbine.mass`.
    """
    mass = np.array(turbine.mass, float)
    mass[BLADE_MODES] += blade_coupling
    mass[:, BLADE_MODES] += blade_coupling.T
    damping = np.array(turbine.damping, float)
    stiffness = np.array(turbine.stiffness, float)
    stiffness[BLADE_MODES, BLADE_MODES] += _compute_gravity_stiffness(turbine.design)

    free_indices = [index for index in range(turbine.frame.stop) if index != GENERATOR]
    basis = np.eye(len(mass))[:, free_indices]
    eigenvalues, reduced_vectors = scipy.linalg.eigh(basis.T @ stiffness @ basis, basis.T @ mass @ basis)
    eigenvectors = (basis @ reduced_vectors).T
    omega = np.sqrt(eigenvalues)
    frequencies = omega / (2 * np.pi)
    damping_ratios = np.einsum("mi,ij,mj->m", eigenvectors, damping, eigenvectors) / (2 * omega)
    names = _assign_mode_names(turbine, eigenvectors, stiffness)
    shapes = [_compute_mode_shape(turbine, eigenvector) for eigenvector in eigenvectors]
    return list(zip(names, frequencies.tolist(), damping_ratios.tolist(), shapes, strict=True))


def _compute_gravity_stiffness(design: Design) -> Float[np.ndarray, "blade_modes blade_modes"]:
    """Return the geometric stiffness of the blades' weight, negative for an upright blade, positive if it hangs."""
    shaft = design.nacelle.shaft
    cone_cosine, cone_sine = design.drivetrain.cone
    vertical_span_component = np.cos(BLADE_AZIMUTHS) * shaft[0] * cone_cosine - shaft[2] * cone_sine
    return np.kron(np.diag(-GRAVITY * vertical_span_component), design.blade.shortening @ design.blade.mass)


def _assign_mode_names(
    turbine: Turbine, eigenvectors: Float[np.ndarray, "modes coordinates"], stiffness: np.ndarray
) -> list[str]:
    """Return a distinct name for each of `eigenvectors`, maximizing the total strain energy in the named motions."""
    amplitudes = eigenvectors * np.sqrt(np.abs(np.diag(stiffness)))
    amplitudes /= np.linalg.norm(amplitudes, axis=1, keepdims=True)
    energy_fractions = _compute_energy_fractions(turbine, amplitudes)
    names = list(energy_fractions)
    scores = np.column_stack(list(energy_fractions.values()))
    _, name_indices = scipy.optimize.linear_sum_assignment(scores, maximize=True)
    return [names[index] for index in name_indices]


def _compute_energy_fractions(
    turbine: Turbine, amplitudes: Float[np.ndarray, "modes coordinates"]
) -> dict[str, Float[np.ndarray, " modes"]]:
    """Return each mode's fraction of strain energy in each named motion, such as "tower_fore_aft_1".

    The squares of a row of `amplitudes` are that mode's fractions of strain energy in each coordinate.
    """
    fractions = {"drivetrain_1": amplitudes[:, TWIST] ** 2, "nacelle_yaw": amplitudes[:, YAW] ** 2}
    for mode_index, mode_name in enumerate(MODE_NAMES):
        blade_amplitudes = amplitudes[:, BLADE_MODES][:, mode_index::MODES_PER_BLADE]
        pattern_names = FLAP_PATTERN_NAMES if mode_name.startswith("flap") else EDGE_PATTERN_NAMES
        for pattern_name, pattern in zip(pattern_names, MULTIBLADE_PATTERNS, strict=True):
            fractions[f"blade_{mode_name}_{pattern_name}"] = (blade_amplitudes @ pattern) ** 2 / (pattern @ pattern)
    fractions["blade_edge_collective"] = fractions.pop("blade_edge_1_collective")
    for shape_index in range(turbine.support.free_shape_count):
        is_tower_mode = shape_index < turbine.support.mode_count
        for plane_index, plane_name in enumerate(("fore_aft", "side_side")):
            name = f"tower_{plane_name}_{shape_index + 1}" if is_tower_mode else f"mass_damper_{plane_name}"
            fractions[name] = amplitudes[:, SUPPORT + 2 * shape_index + plane_index] ** 2
    return fractions


def _compute_mode_shape(turbine: Turbine, eigenvector: Float[np.ndarray, " coordinates"]) -> ModeShape:
    """Return the displacements of the support and the blades in `eigenvector`, scaled so that the largest is 1."""
    support = turbine.support
    blade = turbine.design.blade
    support_displacements = np.asarray(support.displacements) @ eigenvector[SUPPORT:].reshape(-1, 2)
    blade_coordinates = eigenvector[BLADE_MODES].reshape(BLADE_COUNT, MODES_PER_BLADE)
    blade_displacements = np.einsum("bm,mdn->bnd", blade_coordinates, np.asarray(blade.shapes))
    peak = max(np.r_[support_displacements.ravel(), blade_displacements.ravel()], key=abs)
    return ModeShape(
        heights=np.asarray(support.heights),
        support=support_displacements / peak,
        radii=np.asarray(blade.radius),
        blades=blade_displacements / peak,
    )
