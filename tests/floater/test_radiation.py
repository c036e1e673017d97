import numpy as np
import pytest

from owtjax.environment.constants import SEAWATER_DENSITY
from owtjax.floater.hull import Hull
from owtjax.floater.radiation import fit_radiation

OMEGA = np.arange(0.1, 4, 0.1)
SQRT_MASS_SCALE = 300.0 * np.array([1, 1, 2, 9, 9, 4])
MASS_SCALE = np.outer(SQRT_MASS_SCALE, SQRT_MASS_SCALE)


def compute_reference_mass(omega):
    """Return A - i B / ω of a body whose known memory couples every motion and is not of the fitted form."""
    mixing = np.eye(6) + 0.2 * np.random.default_rng(0).normal(size=(6, 6))
    s = 1j * omega[:, None] / np.linspace(0.8, 1.5, 6)
    modal_mass = 1 + 0.5 * (1 + 2 * s + 2 * s**2) / (1 + 2 * s + 2 * s**2 + s**3) / (1 + s)
    return MASS_SCALE * (mixing * modal_mass[:, None] @ mixing.T)


def fit_complex_mass(complex_mass):
    """Return the radiation model fitted to `complex_mass` = A - i B / ω, tabulated at `OMEGA`."""
    damping = -complex_mass.imag * OMEGA[:, None, None]
    return fit_radiation(Hull(OMEGA, complex_mass.real, damping, MASS_SCALE, True, None, None, SEAWATER_DENSITY))


def test_fit_matches_added_mass_and_damping_between_tabulated_frequencies():
    omega = np.linspace(0.15, 2, 200)
    radiation = fit_complex_mass(compute_reference_mass(OMEGA))
    error = np.abs(radiation.compute_complex_mass(omega) - compute_reference_mass(omega)) / MASS_SCALE
    assert error.max() < 0.01


@pytest.mark.parametrize("seed", range(2))
def test_fit_is_passive_for_data_with_negative_damping(seed):
    noise = np.random.default_rng(seed).normal(size=(len(OMEGA), 6, 1)) * np.eye(6)
    radiation = fit_complex_mass(compute_reference_mass(OMEGA) * np.eye(6) + 0.3j * MASS_SCALE * noise)
    damping = -radiation.compute_complex_mass(np.geomspace(1e-3, 100, 2000)).imag
    assert np.linalg.eigvalsh(damping / MASS_SCALE).min() > -1e-12
