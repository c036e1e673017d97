import jax
import numpy as np
import pytest

from owtjax.environment.waves import Sea, WavePlan
from owtjax.floater.hull import WaveCoefficients
from owtjax.floater.wave_loads import WaveForceInterpolator

OMEGA = np.array([0.2, 0.3, 0.55, 0.6, 1.0, 1.5])


def make_interpolator(headings_deg):
    """Return the interpolator of (1 + 2 i ω²) cos(heading), tabulated at `OMEGA` and `headings_deg`."""
    heading = np.deg2rad(headings_deg)
    force = (1 + 2j * OMEGA**2)[:, None, None] * np.cos(heading)[:, None] * np.ones(6)
    return WaveForceInterpolator(WaveCoefficients(OMEGA, heading, force), decay_to_zero=True)


def test_interpolation_is_exact_for_a_parabola_and_periodic_in_heading():
    interpolator = make_interpolator(np.arange(-180, 181, 10))
    omega = np.array([0.41, 0.58, 0.9, 9.0])
    heading = np.array([-0.03, 3.2, 7.0, 0])
    expected = (1 + 2j * omega**2) * np.cos(heading) * (omega < 2)
    force = jax.jit(WaveForceInterpolator.__call__)(interpolator, omega, heading)
    np.testing.assert_allclose(force[:, 0], expected, atol=2e-4)


@pytest.mark.parametrize(
    ("omega", "heading_deg", "expected"),
    [(0.5, 45, []), (0.5, 200, ["waves.heading_out_of_range"]), (2.0, 45, ["waves.period_out_of_range"])],
)
def test_sea_outside_the_table_has_a_fault_code(omega, heading_deg, expected):
    interpolator = make_interpolator(np.arange(0, 91, 30))
    plan = WavePlan(16, 10.0, harmonic=False)
    sea = Sea(np.array([omega]), np.array([1j]), np.deg2rad([heading_deg]), 2 * np.pi / omega, plan)
    faults = interpolator.detect_coverage_faults(sea)
    assert [fault.code for fault, is_active in faults.items() if is_active] == expected
