import subprocess
import sys
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from owtjax import InputError, signal
from owtjax.signal.ensemble_sifting import draw_white_noise

PHASE = 2 * np.pi * np.arange(300) / 10
TONE = 0.5 * np.sin(1.1 * PHASE + 1)
TONES = TONE + np.sin(0.3 * PHASE) + 0.8 * np.sin(0.05 * PHASE + 2)
NOISY = TONES + np.random.default_rng(0).normal(0, 0.2, 300)


def test_emd_separates_two_tones_and_a_trend():
    fast = np.sin(PHASE)
    slow = 2 * np.sin(0.17 * PHASE)
    rows = signal.emd(fast + slow + PHASE / 50)
    assert np.corrcoef(rows[0, 30:-30], fast[30:-30])[0, 1] > 0.995
    assert np.corrcoef(rows[1, 30:-30], slow[30:-30])[0, 1] > 0.98


def test_submodules_do_not_shadow_the_functions_of_the_same_name():
    script = """
import owtjax.signal.emd, owtjax.signal.ceemdan, owtjax.signal.issa, owtjax.signal.ssa
from owtjax import signal
assert all(map(callable, [signal.emd, signal.ceemdan, signal.issa, signal.ssa]))
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("decompose", [signal.ceemdan, signal.iceemdan])
def test_weakest_tone_correlation_matches_libeemd(decompose):
    rows = decompose(NOISY)
    assert rows.shape == (8, 300)
    assert max(np.corrcoef(row, TONE)[0, 1] for row in rows if row.any()) >= 0.94


def sift_first_mode(x):
    return signal.emd(x, rows=2)[0]


@pytest.fixture(scope="module")
def noise_modes():
    """For each of the 100 trials of seed 3: its white noise E_0(w), and then its EMD modes E_k(w)."""
    white_noise = np.array(draw_white_noise(np.uint32(3), 512, 50)[0, :300].T, float)
    return [np.vstack([w, signal.emd(w, rows=4)]) for w in [*white_noise, *-white_noise]]


@pytest.mark.parametrize("schedule", ["adaptive", "halving", "improved"])
def test_noise_schedule_matches_its_papers_formula(schedule, noise_modes):
    """The reference is built trial by trial from plain EMD. ICEEMDAN is in its paper's form, with local means."""
    residue = NOISY
    expected = []
    for k in range(3):
        if schedule == "improved":
            trials = [residue + 0.2 * residue.std() * w[k + 1] / (w[1].std() if k == 0 else 1) for w in noise_modes]
            mode = residue - np.mean([trial - sift_first_mode(trial) for trial in trials], axis=0)
        elif schedule == "adaptive":
            trials = [residue + 0.2 * residue.std() / w[k].std() * w[k] for w in noise_modes]
            mode = np.mean([sift_first_mode(trial) for trial in trials], axis=0)
        else:
            trials = [residue + 0.2 * NOISY.std() / 2**k * w[k] for w in noise_modes]
            mode = np.mean([sift_first_mode(trial) for trial in trials], axis=0)
        residue = residue - mode
        expected.append(mode)
    rows = signal.ceemdan(NOISY, seed=3, noise=0.2, schedule=schedule)
    np.testing.assert_allclose(rows[:3], expected, atol=3e-3)


@given(arrays(float, st.integers(1, 400), elements=st.floats(-1e9, 1e9)))
def test_any_signal_gives_finite_rows_that_sum_to_it(x):
    rows = signal.ceemdan(x)
    np.testing.assert_allclose(rows.sum(axis=0), x, rtol=0, atol=1e-13 * np.abs(x).max() + 1e-300)


def test_new_lengths_and_seeds_compile_nothing(caplog):
    signal.ceemdan(NOISY)
    with jax.log_compiles():
        for length in range(20, 300, 37):
            signal.ceemdan(NOISY[:length], seed=length, noise=length / 1000)
    assert not caplog.records


def test_jit_and_vmap_match_eager_calls():
    batch = np.stack([NOISY, TONES[::-1]])
    seeds = np.array([0, 5])
    rows = jax.jit(jax.vmap(lambda x, seed: signal.ceemdan(x, seed=seed)))(batch, seeds)
    expected = [signal.ceemdan(x, seed=seed) for x, seed in zip(batch, seeds, strict=True)]
    np.testing.assert_allclose(rows, expected, atol=5e-3)
    assert isinstance(signal.ceemdan(jnp.asarray(NOISY)), jax.Array)


def test_gradient_matches_finite_differences():
    weights, direction = np.random.default_rng(1).normal(size=(2, 4, 90))

    def compute_loss(x):
        return (weights * signal.ceemdan(x, 6, rows=4) ** 2).sum()

    with jax.enable_x64():
        x = NOISY[:90]
        step = 1e-7 * direction[0]
        expected = (compute_loss(x + step) - compute_loss(x - step)) / 2
        np.testing.assert_allclose(jax.jit(jax.grad(compute_loss))(x) @ step, expected, rtol=1e-5)


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_decomposition_lowers_for_accelerators(platform):
    for function, shape in ((signal.ceemdan, (300,)), (signal.decompose_windows, (4, 100))):
        exported = jax.export.export(jax.jit(function), platforms=[platform])(jax.ShapeDtypeStruct(shape, np.float32))
        assert "callback" not in exported.mlir_module()


@pytest.mark.parametrize(
    ("call", "parameter", "message"),
    [
        (partial(signal.ceemdan, np.ones((3, 50))), "x", r"shape is \(3, 50\)"),
        (partial(signal.ceemdan, []), "x", "0 samples"),
        (partial(signal.ceemdan, ["a", "b"]), "x", "array of numbers"),
        (partial(signal.ceemdan, NOISY + 1j), "x", "complex"),
        (partial(signal.ceemdan, NOISY, trials=0), "trials", "trials must be"),
        (partial(signal.ceemdan, NOISY, seed=-1), "seed", "seed must be"),
        (partial(signal.ceemdan, NOISY, noise=np.nan), "noise", "noise is a fraction"),
        (partial(signal.ceemdan, NOISY, schedule="halfing"), "schedule", 'Did you mean "halving"'),
        (partial(signal.decompose, NOISY, "ceemdan-isa"), "method", 'Did you mean "ceemdan-issa"'),
        (partial(signal.issa, NOISY, 200), "window", "from 2 to 150"),
        (partial(signal.issa, NOISY[:19], "search"), "window", "at least 20 samples, but the signal has 19"),
        (partial(signal.ceemdan, np.zeros(200_000), 10_000), "trials", "Lower trials"),
        (partial(signal.ssa, np.zeros(200_000), 100_000), "window", "Lower window"),
    ],
)
def test_input_error_names_the_parameter(call, parameter, message):
    with pytest.raises(InputError, match=message) as raised:
        call()
    assert raised.value.parameter == parameter
