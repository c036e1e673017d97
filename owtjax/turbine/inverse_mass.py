"""Solving with the turbine's mass matrix, without factorising it in the time loop.

With the blades' modal coordinates q, and s for the support, yaw and drivetrain (the *frame*),

    [ D   G ] [q'']   [f_q]
    [ Gᵀ  M ] [s''] = [f_s],    D diagonal.

Only the coupling G turns with the rotor. For three identical blades the Schur complement M - Gᵀ D⁻¹ G depends on pitch
alone, so its inverse is a short Fourier series in pitch.
"""

from dataclasses import replace
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Scalar

from owtjax.backend.kernel import materialize_result
from owtjax.backend.small_products import multiply_vector
from owtjax.dynamics.linear_algebra import invert_submatrix
from owtjax.dynamics.structure import Matrix
from owtjax.turbine.assembly import Turbine
from owtjax.turbine.coordinates import BLADE_MODES, GENERATOR

HARMONIC_COUNT = 3  # of twice the pitch


class InverseMass(eqx.Module):
    """The inverse of a mass matrix, evaluated at one position of the rotor."""

    blade_inverse: Float[Array, " blade_modes"]  # D⁻¹
    fourier_coefficients: Float[Array, "terms frame frame"]  # of the inverse Schur complement
    frame_inverse: Float[Array, "frame frame"]  # that series at the present pitch
    frame_coupling: Float[Array, "blade_modes frame"]  # G at the present azimuth and pitch

    @classmethod
    def factorize(cls, turbine: Turbine, mass: Matrix, is_parked: bool) -> Self:
        """Return the inverse of `mass`, a matrix of `turbine` without G. Call `evaluate_at` before solving with it.

        If `is_parked`, the generator does not accelerate.
        """
        frame = turbine.frame
        blade_inverse = 1 / jnp.diag(mass)[BLADE_MODES]
        is_free = np.arange(frame.start, frame.stop) != (GENERATOR if is_parked else -1)

        def invert_schur_complement(pitch: Scalar) -> Array:
            coupling = turbine.compute_blade_coupling(jnp.zeros(()), pitch)[:, frame]
            return invert_submatrix(mass[frame, frame] - (coupling.T * blade_inverse) @ coupling, is_free)

        pitches = jnp.asarray(np.linspace(0, np.pi, 2 * HARMONIC_COUNT + 1, endpoint=False))
        basis = jax.vmap(_evaluate_fourier_basis)(pitches)
        inverses = jax.vmap(invert_schur_complement)(pitches)
        coefficients = jnp.tensordot(basis / jnp.sum(basis**2, 0), inverses, (0, 0))
        return cls(blade_inverse, coefficients, coefficients[0], jnp.zeros((BLADE_MODES.stop, len(is_free))))

    def evaluate_at(self, pitch: Scalar, frame_coupling: Float[Array, "blade_modes frame"]) -> Self:
        """Return the inverse at a blade `pitch` in rad, where G is `frame_coupling`."""
        terms = self.fourier_coefficients
        frame_inverse = (_evaluate_fourier_basis(pitch) @ terms.reshape(len(terms), -1)).reshape(terms.shape[1:])
        return replace(self, frame_inverse=frame_inverse, frame_coupling=frame_coupling)

    def solve(self, force: Float[Array, " blade_modes+frame"]) -> tuple[Array, Array]:
        """Return q'' and s'', for the net `force` (f_q, f_s)."""
        uncoupled = self.blade_inverse * force[BLADE_MODES]
        frame = multiply_vector(self.frame_inverse, force[BLADE_MODES.stop :] - uncoupled @ self.frame_coupling)
        return uncoupled - self.blade_inverse * (self.frame_coupling @ frame), frame


@materialize_result
def _evaluate_fourier_basis(pitch: Scalar) -> Float[Array, " terms"]:
    """Return 1, then the sine and the cosine of 2, 4, ... times `pitch` (rad)."""
    orders = np.arange(1, 2 * HARMONIC_COUNT + 2) // 2
    return jnp.cos(2 * orders * pitch - np.pi / 2 * (np.arange(len(orders)) % 2))
