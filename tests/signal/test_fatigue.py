import jax
import numpy as np
import pytest
import rainflow
from hypothesis import given
from hypothesis import strategies as st

from owtjax.errors import InputError
from owtjax.signal.fatigue import count_cycles, damage_equivalent_load
from owtjax.signal.spectra import spectrum


def test_cycle_counts_match_the_astm_e1049_example():
    ranges, _, counts = count_cycles([-2, 1, -3, 5, -1, 3, -4, 4, -2])
    assert {cycle_range: counts[ranges == cycle_range].sum() for cycle_range in ranges} == {
        3: 0.5,
        4: 1.5,
        6: 0.5,
        8: 1,
        9: 0.5,
    }


@given(st.lists(st.integers(-4, 4), min_size=3, max_size=40))
def test_damage_matches_the_three_point_rule_of_the_rainflow_package(values):
    ranges, _, counts = count_cycles(values)
    assert counts @ ranges**3 == sum(count * cycle_range**3 for cycle_range, count in rainflow.count_cycles(values))


@pytest.mark.parametrize("exponent", [4, 10])
def test_equivalent_load_of_a_cosine_matches_the_closed_form(exponent):
    x = 3e7 * np.cos(2 * np.pi * 0.25 * np.arange(4001) / 40)
    np.testing.assert_allclose(damage_equivalent_load(x, 40, exponent), 6e7 * 0.25 ** (1 / exponent))


def test_constant_has_zero_equivalent_load_and_nan_is_rejected():
    assert damage_equivalent_load(np.ones(10), 10) == 0
    with pytest.raises(InputError, match="missing"):
        damage_equivalent_load([0, np.nan, 1], 10)


def test_spectrum_of_a_sine_has_its_variance_and_frequency_eagerly_and_under_jit():
    x = 5 + 2 * np.sin(2 * np.pi * 1.5 * np.arange(2000) / 20)
    frequency, density = spectrum(x, 20)
    np.testing.assert_allclose([density.sum() * frequency[1], frequency[density.argmax()]], [2, 1.5], rtol=0.02)
    np.testing.assert_allclose(jax.jit(lambda x: spectrum(x, 20)[1])(x), density, atol=1e-3)
