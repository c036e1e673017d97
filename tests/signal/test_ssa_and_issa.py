import jax
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from owtjax import signal
from owtjax.signal.isolation_forest import compute_anomaly_scores

INDICES = np.arange(500)
NOISE = np.random.default_rng(0).normal(size=500)


@pytest.mark.parametrize(("length", "offset"), [(400, 0), (400, 50), (14, 0)])
def test_ssa_averages_the_antidiagonals_of_numpys_svd(length, offset):
    x = (np.sin(0.3 * INDICES) + NOISE.cumsum() / 10 + offset)[:length]
    trajectory = sliding_window_view(x, 10).T
    expected = np.zeros((10, length))
    for row, u in zip(expected, np.linalg.svd(trajectory, full_matrices=False)[0].T, strict=False):
        flipped = np.outer(u, u @ trajectory)[::-1]
        row[:] = [flipped.diagonal(k).mean() for k in range(-9, length - 9)]
    np.testing.assert_allclose(signal.ssa(x, 10), expected, atol=1e-4)


def test_ssa_has_a_finite_gradient_where_singular_values_repeat():
    gradient = jax.jit(jax.grad(lambda x: (signal.ssa(x, 10)[0] ** 2).sum()))(np.full(400, 3.0))
    np.testing.assert_allclose(gradient.sum(), 2 * 3 * 400, rtol=1e-4)


def test_isolation_forest_scores_an_outlier_and_ignores_excluded_points():
    points = np.vstack([NOISE[:27].reshape(9, 3), [9, -9, 9], [1e3, 0, 0]])
    scores = jax.jit(compute_anomaly_scores)(points, np.arange(11) < 10)[:10]
    assert scores[9] > 0.7 and scores[:9].max() < 0.55


@pytest.mark.parametrize("frequencies", [[0.11], [0.31], [0.07, 0.19, 0.31, 0.43]])
@pytest.mark.parametrize("noise", [0, 0.2])
def test_issa_keeps_tones_and_removes_noise(frequencies, noise):
    clean = 7 + sum(np.sin(2 * np.pi * frequency * INDICES) for frequency in frequencies)
    result = signal.issa(clean + noise * NOISE)
    assert np.std(result.denoised - clean) < (0.6 if len(frequencies) == 1 else 0.95) * noise + 1e-3
    np.testing.assert_allclose(result.denoised, result.components[result.kept].sum(axis=0) + 7, atol=0.02)


def test_window_search_minimises_the_entropy_of_the_leading_component():
    x = np.sin(0.05 * INDICES) + NOISE
    windows, entropies = signal.compute_window_entropies(x)
    np.testing.assert_allclose(entropies[0], signal.permutation_entropy(signal.ssa(x - x.mean(), 10)[0]), atol=0.01)
    result = signal.issa(x, "search")
    assert result.window == windows[entropies.argmin()] > 10
    np.testing.assert_allclose(result.components[: result.window].sum(axis=0), x - x.mean(), atol=1e-4)
