"""A body's linear hydrodynamics, whatever file they came from.

Everything is in SI units about the origin on the still waterline, with rotations in radians. A matrix's row is the
force and its column the motion. Complex amplitudes multiply exp(+i ω t), with the wave's crest at the origin.
"""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from jaxtyping import Complex, Float

from owtjax.environment.constants import HYDRODYNAMIC_GRAVITY

IS_ROTATION = np.array([0, 0, 0, 1, 1, 1])  # for each motion; also its extra power of length in Froude scaling
IS_LATERAL = np.array([False, True, False, True, False, True])  # the motions that a port-starboard mirror reverses
MAX_SYMMETRIC_COUPLING = 0.01  # of the added mass
MIN_ADDED_MASS_RATIO = 0.01  # of the largest among the translations, or among the rotations
Matrix = Float[np.ndarray, "6 6"]


@dataclass(frozen=True)
class WaveCoefficients:
    """A force on each motion, tabulated against the wave's frequency and heading."""

    omega: Float[np.ndarray, " frequencies"]  # rad/s, increasing
    heading: Float[np.ndarray, " headings"]  # rad
    force: Complex[np.ndarray, "frequencies headings 6"]

    def has_phase_lag(self) -> bool:
        """Return whether the longest wave's horizontal force lags its crest, a sign of the opposite time convention.

        That force is in phase with the water's acceleration, which leads the crest.
        """
        along_heading = self.force[0, :, 0] * np.cos(self.heading) + self.force[0, :, 1] * np.sin(self.heading)
        return bool((along_heading.imag < -np.abs(along_heading.real)).all())

    def add_mirrored_headings(self) -> Self:
        """Return a copy that also holds the negative of each heading, for a hull with port-starboard symmetry."""
        mirrored_force = self.force * np.where(IS_LATERAL, -1, 1)
        return replace(self, heading=np.r_[self.heading, -self.heading], force=np.hstack([self.force, mirrored_force]))


@dataclass(frozen=True)
class Hull:
    """A body's coefficients from a diffraction code, with any known mass, viscous damping and drag areas."""

    omega: Float[np.ndarray, " frequencies"]  # rad/s, finite, positive and increasing
    added_mass: Float[np.ndarray, "frequencies 6 6"]
    damping: Float[np.ndarray, "frequencies 6 6"]  # by radiation
    stiffness: Matrix  # hydrostatic restoring
    includes_weight: bool  # whether `stiffness` holds the weight term
    excitation: WaveCoefficients | None  # per metre of amplitude
    drift: WaveCoefficients | None  # the mean, per square metre of amplitude
    density: float  # kg/m³, of the water that the coefficients are for
    depth: float | None = None  # m
    mass: Matrix | None = None
    extra_damping: Matrix = field(default_factory=lambda: np.zeros((6, 6)))
    quadratic_damping: Matrix = field(default_factory=lambda: np.zeros((6, 6)))
    wind_area: tuple[float, float] = (0.0, 0.0)  # m², times the drag coefficient, for flow along x and along y
    wind_centre: float = 0.0  # m, the height at which that drag acts
    current_area: tuple[float, float] = (0.0, 0.0)
    current_centre: float = 0.0
    gust_length: float = 180.0  # m, the integral scale of gusts near the sea's surface

    @property
    def symmetric(self) -> bool:
        """Whether port mirrors starboard, as shown by no added mass coupling the lateral motions to the others."""
        scale = self.typical_added_mass
        coupling = np.median(np.abs(self.added_mass), axis=0) / np.sqrt(np.outer(scale, scale))
        return bool(coupling[IS_LATERAL][:, ~IS_LATERAL].max() < MAX_SYMMETRIC_COUPLING)

    @property
    def typical_added_mass(self) -> Float[np.ndarray, " 6"]:
        """Each motion's median added mass, with a floor for one that displaces no water, such as a spar's yaw."""
        median = np.median(np.abs(np.einsum("wii->wi", self.added_mass)), axis=0).reshape(2, 3)
        return np.maximum(median, MIN_ADDED_MASS_RATIO * median.max(axis=1, keepdims=True)).ravel()

    def apply_froude_scaling(self, length_ratio: float) -> Self:
        """Return the Froude-similar hull whose lengths are `length_ratio` times these."""
        time_ratio = np.sqrt(length_ratio)
        inertia_ratio = length_ratio ** (3.0 + np.add.outer(IS_ROTATION, IS_ROTATION))

        def scale_wave_force(table: WaveCoefficients | None, length_exponent: int) -> WaveCoefficients | None:
            """Return `table` scaled, with forces that go as length to `length_exponent`, and moments to one more."""
            if table is None:
                return None
            force = table.force * length_ratio ** (length_exponent + IS_ROTATION)
            return replace(table, omega=table.omega / time_ratio, force=force)

        return replace(
            self,
            omega=self.omega / time_ratio,
            added_mass=self.added_mass * inertia_ratio,
            damping=self.damping * inertia_ratio / time_ratio,
            stiffness=self.stiffness * inertia_ratio / time_ratio**2,
            excitation=scale_wave_force(self.excitation, length_exponent=2),
            drift=scale_wave_force(self.drift, length_exponent=1),
            depth=None if self.depth is None else self.depth * length_ratio,
            mass=None if self.mass is None else self.mass * inertia_ratio,
            extra_damping=self.extra_damping * inertia_ratio / time_ratio,
            quadratic_damping=self.quadratic_damping * inertia_ratio * length_ratio ** (IS_ROTATION - 1.0),
            wind_area=(self.wind_area[0] * length_ratio**2, self.wind_area[1] * length_ratio**2),
            wind_centre=self.wind_centre * length_ratio,
            current_area=(self.current_area[0] * length_ratio**2, self.current_area[1] * length_ratio**2),
            current_centre=self.current_centre * length_ratio,
            gust_length=self.gust_length * length_ratio,
        )


def compute_weight_stiffness(mass: Matrix) -> Matrix:
    """Return the weight's term of the hydrostatic stiffness, from the first moments in a NumPy or JAX `mass` matrix."""
    # Where each first moment (mass times a coordinate of the centre of gravity) enters the stiffness.
    x_pattern, y_pattern, z_pattern = np.zeros((3, 6, 6))
    x_pattern[3, 5] = 1
    y_pattern[4, 5] = 1
    z_pattern[3, 3] = z_pattern[4, 4] = -1
    return HYDRODYNAMIC_GRAVITY * (mass[1, 5] * x_pattern + mass[2, 3] * y_pattern + mass[0, 4] * z_pattern)


def build_point_transform(point: Float[np.ndarray, " 3"]) -> Matrix:
    """Return the matrix that maps the six small motions of the origin to those of `point` on the body, in m."""
    transform = np.eye(6)
    transform[:3, 3:] = np.cross(np.eye(3), point).T
    return transform
