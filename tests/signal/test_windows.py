import os
import subprocess
import sys

import jax
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from owtjax import InputError, signal
from owtjax.signal.extension import extend_columns

INDICES = np.arange(260)
FAST_TONE = np.sin(0.7 * INDICES)
RECORD = FAST_TONE + 1.5 * np.sin(0.16 * INDICES) + 0.3 * np.random.default_rng(0).normal(size=260)
WINDOWS = sliding_window_view(RECORD, 100)[::7]


@pytest.mark.parametrize("method", ["ceemdan-issa", "ceemdan-pearson", "none"])
def test_components_are_bit_identical_in_any_batch(method):
    batched = signal.decompose_windows(WINDOWS, method)
    assert batched.shape == (len(WINDOWS), len(signal.row_labels(method, 100)), 100)
    np.testing.assert_allclose(batched.sum(axis=1), WINDOWS, atol=1e-13)
    individual = [signal.decompose_windows(window[None], method)[0] for window in WINDOWS]
    np.testing.assert_array_equal(individual, batched)
    mixed_batch = np.vstack([np.zeros(100), 1e9 * WINDOWS[1], np.arange(100), WINDOWS[::-1]])
    np.testing.assert_array_equal(signal.decompose_windows(mixed_batch, method)[:2:-1], batched)
    assert signal.decompose_windows(WINDOWS[:0], method).shape == (0, *batched.shape[1:])


def test_components_are_bit_identical_on_any_device():
    script = """
import numpy as np
from owtjax.backend import signal_execution
from owtjax.signal import decompose_windows, windows
signal_execution.TASKS_PER_DEVICE = 1
rows = decompose_windows(np.tile(np.random.default_rng(0).normal(size=40), (9, 1)), "iceemdan")
assert windows._decompose_compiled_group._cache_size() == 2 and rows[0, 0].any() and (rows == rows[0]).all()
"""
    subprocess.run([sys.executable, "-c", script], env={**os.environ, "JAX_NUM_CPU_DEVICES": "2"}, check=True)


def test_the_extension_continues_tones_and_stays_bounded():
    tones = 0.3 + 0.3 * np.sin(0.7 * INDICES) + 0.4 * np.sin(0.16 * INDICES)
    columns = np.transpose([tones, np.ones(260), INDICES / 200, (-1.0) ** INDICES, INDICES == 199])
    extended = jax.jit(extend_columns, static_argnums=1)(columns[:200], 60)
    np.testing.assert_allclose(extended[:230, :2], columns[:230, :2], atol=0.03)
    assert np.abs(extended).max() < 2


def test_the_extension_halves_the_error_at_the_newest_sample():
    windows = sliding_window_view(FAST_TONE + 1.5 * np.sin(0.16 * INDICES), 100)

    def compute_end_error(extension):
        return np.std(signal.decompose_windows(windows, "emd", extension=extension)[:, 0, -1] - FAST_TONE[99:])

    assert compute_end_error(extension=None) < compute_end_error(extension=0) / 2


def test_gradient_through_extension_ceemdan_and_issa_matches_finite_differences():
    weights = np.random.default_rng(1).normal(size=(4, 100))

    def compute_loss(windows):
        return (weights * signal.decompose_windows(windows, trials=2, rows=3, sifts=3) ** 2).sum()

    with jax.enable_x64():
        x = np.stack([np.random.default_rng(2).normal(size=100), np.ones(100)])
        assert signal.decompose_windows(x, trials=2, rows=3, sifts=3)[0, 0].any()  # ISSA removed something
        step = 1e-7 * weights[:2] * [[1], [0]]
        expected = (compute_loss(x + step) - compute_loss(x - step)) / 2
        np.testing.assert_allclose((jax.jit(jax.grad(compute_loss))(x) * step).sum(), expected, rtol=1e-4)


def test_nan_is_rejected_with_its_window_and_sample_index():
    windows = WINDOWS.copy()
    windows[2, 17] = np.nan
    with pytest.raises(InputError, match="sample 17 of window 2 is nan") as raised:
        signal.decompose_windows(windows)
    assert raised.value.parameter == "windows"
