"""The radiation force of Cummins's equation, with its convolution replaced by a bank of damped oscillators.

The oscillators come in pairs (p, q), which the body's velocity r' drives:

    p'' + 2 σ p' + Ω² p = uᵀ r',    q'' + 4 σ q' + Ω² q = uᵀ r',    force = -A∞ r'' - Σ u (p' - q' / 2)

A pair's damping is u uᵀ times a peak at Ω that is never negative. So whatever the vectors u, the bank is passive: it
only takes energy from the body, and is stable with any mass and mooring. The second oscillator cancels the tails of the
first one's peak, which lets the damping fall as steeply as a hull's does in long waves.

The bank is fitted to the added mass and the damping together, A∞ included, so the two are consistent, no retardation
kernel is truncated, and a file needs no row for zero or infinite frequency.
"""

from dataclasses import replace
from typing import Self

import equinox as eqx
import numpy as np
from jaxtyping import Array, Complex, Float
from scipy.sparse.csgraph import connected_components
from threadpoolctl import threadpool_limits

from owtjax.floater.hull import IS_ROTATION, Hull
from owtjax.floater.radiation_fit import compute_pair_response, fit_oscillator_pairs

# Two motions are uncoupled if this quantile over frequency of their coupling, relative to the added mass, is noise.
COUPLING_QUANTILE = 0.9
COUPLING_NOISE_LEVEL = 2e-3
PAIR_COUNT_MULTIPLE = 32  # the bank is padded to it, so that similar bodies share compiled code
PADDING_PAIR = np.array([1.0, 0.25, 0, 0, 0, 0, 0, 0])  # dimensionless (Ω, σ, u) of a pair that nothing drives


class Radiation(eqx.Module):
    """The fitted bank of oscillators. Its coordinates are every p, then every q."""

    added_mass: Float[np.ndarray, "6 6"]  # A∞
    omega: Float[np.ndarray, " pairs"]  # Ω, rad/s
    decay: Float[np.ndarray, " pairs"]  # σ, 1/s
    shape: Float[np.ndarray, "6 pairs"]  # u

    def compute_memory_force(self, oscillator_velocity: Float[Array, " oscillators"]) -> Float[Array, " 6"]:
        """Return the force (N) and moment (N m) on the body, without the A∞ term, for the oscillators' (p', q')."""
        p_velocity, q_velocity = oscillator_velocity.reshape(2, -1)
        return self.shape @ (q_velocity / 2 - p_velocity)

    def compute_oscillator_accelerations(
        self,
        body_velocity: Float[Array, " 6"],
        oscillator_position: Float[Array, " oscillators"],
        oscillator_velocity: Float[Array, " oscillators"],
    ) -> Float[Array, " oscillators"]:
        """Return (p'', q''), for `body_velocity` r' and the oscillators' (p, q) and (p', q')."""
        forcing = sum(body_velocity[index] * self.shape[index] for index in range(6))
        damping_force = np.array([[2], [4]]) * self.decay * oscillator_velocity.reshape(2, -1)
        spring_force = self.omega**2 * oscillator_position.reshape(2, -1)
        return (forcing - damping_force - spring_force).ravel()

    def compute_complex_mass(self, omega: Float[np.ndarray, " frequencies"]) -> Complex[np.ndarray, "frequencies 6 6"]:
        """Return A(ω) - i B(ω) / ω, the bank's added mass A and radiation damping B, at each `omega` in rad/s."""
        outer_products = np.einsum("in,jn->nij", self.shape, self.shape)
        response = compute_pair_response(self.omega, self.decay, omega)
        return self.added_mass + np.tensordot(response, outer_products, (0, 0))

    def apply_froude_scaling(self, length_ratio: float) -> Self:
        """Return the bank of the Froude-similar body whose lengths are `length_ratio` times this one's."""
        sqrt_inertia_ratio = length_ratio ** (1.5 + IS_ROTATION)
        time_ratio = length_ratio**0.5
        return replace(
            self,
            added_mass=self.added_mass * np.outer(sqrt_inertia_ratio, sqrt_inertia_ratio),
            omega=self.omega / time_ratio,
            decay=self.decay / time_ratio,
            shape=self.shape * sqrt_inertia_ratio[:, None] / time_ratio,
        )


def fit_radiation(hull: Hull) -> Radiation:
    """Return the passive bank of oscillators that best fits the added mass and radiation damping of `hull`."""
    sqrt_mass_scale = np.sqrt(hull.typical_added_mass)
    mass_scale = np.outer(sqrt_mass_scale, sqrt_mass_scale)
    omega_scale = np.median(hull.omega)
    complex_mass = (hull.added_mass - 1j * hull.damping / hull.omega[:, None, None]) / mass_scale
    # Reciprocity makes the matrices symmetric; any asymmetry is the panel code's error.
    complex_mass = (complex_mass + complex_mass.transpose(0, 2, 1)) / 2

    added_mass = np.zeros((6, 6))
    banks = []  # each has the rows Ω, σ and the six of u, and a column for each pair
    with threadpool_limits(1):  # threads slow matrices this small, and would let the fit vary with the machine
        for selection in _group_coupled_motions(complex_mass):
            fit = fit_oscillator_pairs(hull.omega / omega_scale, selection @ complex_mass @ selection.T)
            added_mass += selection.T @ fit.added_mass @ selection
            banks.append(np.vstack([fit.poles, (fit.vectors @ selection * sqrt_mass_scale).T]))
    bank = np.hstack(banks)
    padding = np.tile(PADDING_PAIR[:, None], PAIR_COUNT_MULTIPLE - bank.shape[1] % PAIR_COUNT_MULTIPLE)
    bank = np.hstack([bank, padding]) * omega_scale
    return Radiation(added_mass * mass_scale, omega=bank[0], decay=bank[1], shape=bank[2:])


def _group_coupled_motions(complex_mass: Complex[np.ndarray, "frequencies 6 6"]) -> list[Float[np.ndarray, "_ 6"]]:
    """Return, for each group of motions that the dimensionless `complex_mass` couples, its rows of the identity.

    Motions that the body's symmetry uncouples are fitted separately, and so stay exactly uncoupled.
    """
    is_coupled = np.quantile(np.abs(complex_mass), COUPLING_QUANTILE, axis=0) > COUPLING_NOISE_LEVEL
    group_count, labels = connected_components(is_coupled)
    return [np.eye(6)[labels == label] for label in range(group_count)]
