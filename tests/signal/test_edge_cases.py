"""Inputs on which decomposition and entropy tools commonly fail: data types, scales, plateaus and gaps."""

import jax
import numpy as np
import pytest

from owtjax import InputError, signal
from owtjax.signal.ensemble_sifting import draw_white_noise
from owtjax.signal.ssa import compute_singular_components

INDICES = np.arange(340)
TONES = np.cos(0.75 * INDICES) + 0.7 * np.sin(0.13 * INDICES + 1)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.float16, bool])
def test_narrow_dtypes_match_their_float_conversion(dtype):
    x = (np.round(35 * TONES + 62) if dtype is not bool else TONES > 0).astype(dtype)
    for function in (signal.ceemdan, signal.sample_entropy, signal.permutation_entropy, signal.ssa):
        np.testing.assert_array_equal(function(x), function(x.astype(float)))


@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1e14, 0), (1e-200, 0), (1e200, 0), (-1, 0), (1, 3e7)])
def test_units_scale_the_rows_and_an_offset_goes_to_the_residue(scale, offset):
    expected = signal.decompose(TONES)
    scaled = signal.decompose(scale * TONES + offset)
    assert scaled.labels == expected.labels
    scaled.components[-1] -= offset
    np.testing.assert_allclose(scaled.components / scale, expected.components, atol=2e-3)
    np.testing.assert_allclose(scaled.correlation, expected.correlation, atol=2e-3)


@pytest.mark.parametrize("x", [np.full(70, 0.1), np.zeros(9), np.arange(50.0), [4, 7, 4], [3], np.repeat([0, 1], 30)])
def test_signal_without_oscillation_is_all_residue(x):
    for rows in (signal.emd(x), signal.ceemdan(x), signal.iceemdan(x)):
        assert not rows[:-1].any()
        np.testing.assert_array_equal(rows[-1], x)


def test_plateau_counts_as_one_extremum():
    square = np.tile(np.repeat([5.0, 1.0], 13), 9)
    np.testing.assert_allclose(signal.emd(square)[0], square - 3, atol=1e-5)
    saturated = np.where(INDICES < 120, np.clip(TONES, -0.8, 0.8), 0.8)
    assert np.abs(signal.decompose(saturated).components).max() < 2


@pytest.mark.parametrize(
    "name", ["emd", "ceemdan", "decompose", "ssa", "issa", "sample_entropy", "permutation_entropy"]
)
def test_non_finite_samples_are_rejected_with_their_index(name):
    for x in (np.where(INDICES % 200 == 41, np.nan, TONES), np.where(INDICES == 41, -np.inf, TONES)):
        for samples in (x, np.ma.masked_array(TONES, ~np.isfinite(x))):
            with pytest.raises(InputError, match="sample 41 is"):
                getattr(signal, name)(samples)


def test_time_gap_is_rejected():
    with pytest.raises(InputError, match="from 79 to 110 after sample 79"):
        signal.decompose(TONES, time=INDICES + 30 * (INDICES >= 80))


@pytest.mark.parametrize("time", [1.8e9 + INDICES / 1000, 1e-9 * INDICES, INDICES.astype("datetime64[m]")])
def test_components_are_independent_of_time_origin_and_unit(time):
    np.testing.assert_array_equal(signal.decompose(TONES, time=time).components, signal.decompose(TONES).components)


def test_noise_depends_on_seed_and_trial_alone():
    first = signal.ceemdan(TONES, seed=4)
    other = signal.ceemdan(TONES, seed=5)
    np.testing.assert_array_equal(signal.ceemdan(TONES, seed=4), first)
    assert np.abs(other - first).max() > 1e-3
    few = draw_white_noise(np.uint32(4), 512, 50)
    many = draw_white_noise(np.uint32(4), 1024, 150)
    np.testing.assert_array_equal(few[0], many[0, :512, :50])
    assert len(np.unique(many[:, 0])) == 150


def test_input_is_not_modified_and_may_be_read_only():
    table = np.column_stack([TONES, INDICES]).astype(np.float32)
    original = table.copy()
    on_device = jax.numpy.asarray(TONES)
    table.flags.writeable = False
    for function in (signal.ceemdan, signal.issa, signal.sample_entropy):
        function(table[:, 0])
        function(on_device)
    np.testing.assert_array_equal(table, original)
    np.testing.assert_array_equal(on_device, original[:, 0])


@pytest.mark.parametrize("method", ["ceemdan-issa", "ceemdan-pearson", "iceemdan", "emd"])
def test_the_last_row_is_the_trend_and_the_rows_sum_to_the_input(method):
    x = TONES + INDICES / 40
    result = signal.decompose(x, method)
    assert result.labels[-1] == "residue"
    assert np.std(result.components[-1] - INDICES / 40) < 0.15 * np.std(INDICES / 40)
    np.testing.assert_allclose(result.components.sum(axis=0), x, atol=1e-13)


def test_rows_are_padded_with_zeros_or_folded_into_the_residue():
    few = signal.ceemdan(TONES, rows=3)
    many = signal.ceemdan(TONES, rows=20)
    assert many.shape == (20, 340) and not many[12:-1].any()
    np.testing.assert_allclose(few, [*many[:2], many[2:].sum(axis=0)], atol=1e-13)


def test_sample_entropy_is_finite_without_matches():
    assert signal.sample_entropy(np.full(40, 2.5)) == 0
    np.testing.assert_allclose(signal.sample_entropy([1, 1, 5, 1, 1, 9, 3]), np.log(10), rtol=1e-6)  # no long match
    assert signal.sample_entropy([0, 4, 9, 2, 7, 1]) > 1.2  # no match at all
    with pytest.raises(InputError, match="3 samples"):
        signal.sample_entropy([1, 2, 3])


def test_ssa_takes_memory_of_order_window_times_length():
    memory = compute_singular_components.lower(np.zeros(4096, np.float32), 4000, 300, 300).compile().memory_analysis()
    assert memory.temp_size_in_bytes < 8 * 4 * 300 * 4096
