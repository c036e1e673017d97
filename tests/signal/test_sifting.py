import jax
import numpy as np
import pytest
from scipy.interpolate import CubicSpline
from scipy.signal import find_peaks

from owtjax.signal.emd import count_extrema, extract_first_mode

compute_first_mode = jax.jit(extract_first_mode, static_argnums=2)


def compute_upper_envelope(x):
    """Return SciPy's natural cubic spline through the maxima of `x` and a knot at each end, at every sample."""
    peak_indices, plateaus = find_peaks(x, plateau_size=1)
    peak_times = (plateaus["left_edges"] + plateaus["right_edges"]) / 2
    peaks = x[peak_indices]
    times = [0, *peak_times, len(x) - 1]
    values = [max(x[0], peaks[0]), *peaks, max(x[-1], peaks[-1])]
    return CubicSpline(times, values, bc_type="natural")(np.arange(len(x)))


def sift_with_scipy(x):
    """Return the signal `x` less the mean of its upper and lower envelopes."""
    upper_envelope = compute_upper_envelope(x)
    lower_envelope = -compute_upper_envelope(-x)
    return x - (upper_envelope + lower_envelope) / 2


@pytest.mark.parametrize("length", [40, 233, 256])
@pytest.mark.parametrize("has_plateaus", [False, True])
def test_one_sift_subtracts_the_mean_of_scipy_spline_envelopes(length, has_plateaus):
    x = np.random.default_rng(length).normal(size=(256, 140)) / 4
    if has_plateaus:
        x = np.repeat(np.round(8 * x) / 8, 3, axis=0)[:256]
    expected = np.transpose([sift_with_scipy(column[:length]) for column in x.T])
    mode = compute_first_mode(x, length, 1)
    np.testing.assert_allclose(mode[:length], expected, atol=3e-6)
    assert not mode[length:].any()


def test_ten_sifts_match_scipy_in_float64():
    x = np.random.default_rng(0).normal(size=200).cumsum() / 10
    expected = x
    for _ in range(10):
        expected = sift_with_scipy(expected)
    with jax.enable_x64():
        np.testing.assert_allclose(compute_first_mode(x[:, None], len(x), 10)[:, 0], expected, atol=1e-12)


def test_rounding_noise_on_a_slow_sine_adds_no_extrema():
    sample_count = 60_000
    noise = 2e-7 * np.random.default_rng(0).normal(size=sample_count)
    x = np.sin(np.linspace(0, 6 * np.pi, sample_count)) + noise
    peak_indices, _ = find_peaks(x.astype(np.float32))
    assert len(peak_indices) > 3
    assert jax.jit(count_extrema)(x[:, None], sample_count) == 6
