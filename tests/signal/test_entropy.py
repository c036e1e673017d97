from collections import Counter

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from scipy.spatial.distance import pdist
from scipy.stats import entropy

from owtjax import signal
from owtjax.signal.entropy import compute_sample_entropy

INDICES = np.arange(500)
NOISE = np.random.default_rng(0).normal(size=500)


@given(st.integers(60, 500), st.integers(0, 99), st.sampled_from([1, 2]))
def test_sample_entropy_counts_every_pair_once(length, seed, order):
    x = np.random.default_rng(seed).integers(0, 4, length).astype(float)
    templates = sliding_window_view(x, order + 1)
    short_matches = (pdist(templates[:, :-1], "chebyshev") <= 0.2 * x.std()).sum()
    long_matches = (pdist(templates, "chebyshev") <= 0.2 * x.std()).sum()
    np.testing.assert_allclose(signal.sample_entropy(x, order), np.log(short_matches / long_matches), rtol=1e-5)


def test_exact_and_estimated_sample_entropy_of_white_noise_match_the_closed_form():
    x = np.random.default_rng(0).normal(size=8192).astype(np.float32)
    expected = -np.log(jax.scipy.special.erf(0.1))
    np.testing.assert_allclose(
        [signal.sample_entropy(x), compute_sample_entropy(x, 8192, max_lag_count=256)], expected, 0.02
    )


@pytest.mark.parametrize(("order", "delay"), [(2, 1), (3, 1), (5, 3)])
def test_permutation_entropy_counts_orderings(order, delay):
    x = np.round(3 * NOISE)
    patterns = np.argsort(sliding_window_view(x, (order - 1) * delay + 1)[:, ::delay], kind="stable")
    expected = entropy(list(Counter(map(tuple, patterns)).values()))
    np.testing.assert_allclose(signal.permutation_entropy(x, order, delay), expected, rtol=1e-12)
    compiled = jax.jit(jax.vmap(lambda x: signal.permutation_entropy(x, order, delay)))(np.stack([x, INDICES]))
    np.testing.assert_allclose(compiled, [expected, 0], atol=1e-5)
