"""Small motions about the rest position, in the frequency domain.

    Z(ω) = K - ω² (M + A(ω)) + i ω (B(ω) + B_extra),        RAO = Z⁻¹ F

A and B are those of the fitted memory, and K holds the catenaries' stiffness, so this is the time-domain model without
its drag, quadratic damping, drift and line dynamics.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.optimize
from jaxtyping import Array, Complex, Float, Scalar

from owtjax.dynamics import Motion
from owtjax.floater.body import Body
from owtjax.floater.hull import Matrix
from owtjax.floater.mooring.catenary import CatenaryMooring
from owtjax.floater.mooring.lines import MooringLines
from owtjax.floater.tables import MOTIONS

NEGATIVE_EIGENVALUE_TOLERANCE = 1e-4  # of the largest magnitude
FREE_MOTION_TOLERANCE = 1e-6  # of the largest ω²; a motion with less has no restoring force
# Resonances are searched for from below the lowest uncoupled natural frequency to above the highest.
SEARCH_LOWER_FACTOR = 0.1
SEARCH_UPPER_FACTOR = 5
SEARCH_FREQUENCY_COUNT = 2000
DOMINANT_ENERGY_FRACTION = 0.5
REGULARIZING_LOSS_FACTOR = 1e-12  # an undamped resonance would be singular


@jax.jit
def compute_mooring_stiffness(lines: MooringLines, water_density: Scalar) -> Float[Array, "6 6"]:
    """Return the stiffness matrix of `lines` as catenaries, with the body at its rest position."""
    mooring = CatenaryMooring(lines, water_density)

    def compute_force(pose: Float[Array, " 6"]) -> Float[Array, " 6"]:
        return mooring.init(Motion(jnp.zeros(()), pose, jnp.zeros(6))).force

    return -jax.jacfwd(compute_force)(jnp.zeros(6))


def compute_taut_stiffness(lines: MooringLines) -> Matrix:
    """Return an upper bound on the stiffness matrix of `lines`: each as a straight elastic bar."""
    chord = lines.fairlead - lines.anchor
    direction = chord / np.linalg.norm(chord, axis=1, keepdims=True)
    extension_per_motion = np.hstack([direction, np.cross(lines.fairlead, direction)])
    compliance = (lines.sections.length / lines.sections.stiffness).sum(axis=1)
    return extension_per_motion.T / compliance @ extension_per_motion


def find_unstable_motion(matrix: Matrix, mass: Matrix) -> str | None:
    """Return the motion that dominates the most negative eigenvector of a stiffness or mass `matrix`, or None.

    The diagonal of `mass` scales translations and rotations to comparable sizes.
    """
    scale = np.sqrt(np.abs(mass.diagonal()))
    eigenvalues, eigenvectors = np.linalg.eigh((matrix + matrix.T) / np.outer(scale, scale))
    if eigenvalues[0] < -NEGATIVE_EIGENVALUE_TOLERANCE * np.abs(eigenvalues).max():
        return MOTIONS[np.abs(eigenvectors[:, 0]).argmax()]
    return None


class RigidBodyMode(NamedTuple):
    """A resonance of one of the body's six motions."""

    name: str  # of the motion
    frequency_hz: float
    damping_ratio: float
    shape: Float[np.ndarray, " 6"]  # m and rad, with 1 for the motion itself


@dataclass(frozen=True)
class LinearBody:
    """A body with every restoring force in one matrix."""

    body: Body
    stiffness: Matrix

    def compute_impedance(self, omega: Float[np.ndarray, " frequencies"]) -> Complex[np.ndarray, "frequencies 6 6"]:
        """Return Z, the complex force per unit displacement, at each `omega` in rad/s."""
        mass = self.body.mass_matrix + self.body.radiation.compute_complex_mass(omega)
        omega = omega[:, None, None]
        return self.stiffness - omega**2 * mass + 1j * omega * self.body.extra_damping

    def find_natural_modes(self) -> list[RigidBodyMode]:
        """Return the lowest mode of each motion that has a restoring force, in order of frequency.

        A mode is where a force on one motion, the others left free, gives it a phase lag of 90°, and that motion holds
        most of the strain energy. Water resonating in a gap or moonpool adds higher ones, which are skipped.
        """
        inertia = (self.body.mass_matrix + self.body.radiation.added_mass).diagonal()
        omega_squared = self.stiffness.diagonal() / inertia
        restored_motions = np.flatnonzero(omega_squared > FREE_MOTION_TOLERANCE * np.abs(omega_squared).max())
        if not len(restored_motions):
            return []
        uncoupled_omega = omega_squared[restored_motions] ** 0.5
        omega = np.geomspace(
            SEARCH_LOWER_FACTOR * uncoupled_omega.min(),
            SEARCH_UPPER_FACTOR * uncoupled_omega.max(),
            SEARCH_FREQUENCY_COUNT,
        )
        is_in_phase = np.einsum("wii->wi", np.linalg.inv(self.compute_impedance(omega))).real > 0
        modes = []
        for motion_index in restored_motions.tolist():
            crossings = np.flatnonzero(is_in_phase[:-1, motion_index] & ~is_in_phase[1:, motion_index])
            resonances = [self._solve_resonance(motion_index, omega[index], omega[index + 1]) for index in crossings]
            if resonances:
                # `max` keeps the first of equals, so this is the lowest resonance that the motion dominates, if any.
                mode, _ = max(resonances, key=lambda resonance: min(resonance[1], DOMINANT_ENERGY_FRACTION))
                modes.append(mode)
        return sorted(modes, key=lambda mode: mode.frequency_hz)

    def _solve_resonance(self, motion_index: int, lower: float, upper: float) -> tuple[RigidBodyMode, float]:
        """Return a motion's resonance between `lower` and `upper` rad/s, and its fraction of the strain energy."""
        regularization = 1j * REGULARIZING_LOSS_FACTOR * np.diag(np.abs(self.stiffness.diagonal()))

        def compute_response(omega: float) -> Complex[np.ndarray, " 6"]:
            """Return the six motions' amplitudes under a unit force on this motion at `omega`."""
            impedance = self.compute_impedance(np.array([omega]))[0] + regularization
            return np.linalg.solve(impedance, np.eye(6)[motion_index])

        omega = scipy.optimize.brentq(lambda omega: (1 / compute_response(omega)[motion_index]).real, lower, upper)
        response = compute_response(omega)
        shape = response / response[motion_index]
        strain_energy = (shape.conj() * (self.stiffness @ shape)).real
        damping_ratio = (1 / response[motion_index]).imag / (2 * strain_energy.sum())
        mode = RigidBodyMode(MOTIONS[motion_index], omega / (2 * np.pi), float(damping_ratio), shape.real)
        return mode, strain_energy[motion_index] / strain_energy.sum()
