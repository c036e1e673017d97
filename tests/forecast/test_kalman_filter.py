"""The steady-state Kalman gain, against the Riccati recursion."""

import numpy as np
import pytest

from owtjax.errors import InputError
from owtjax.forecast.kalman_filter import OFFSET_DRIFT, _solve_steady_gain


def test_steady_gain_is_the_limit_of_the_riccati_recursion():
    disturbances = np.random.default_rng(0).normal(size=(50, 2)) @ [[1.0, 0.5], [0.0, 1.0]]
    (q, s), (_, r) = disturbances.T @ disturbances / (2 * len(disturbances))
    transition = np.diag([0.9, 1.0])
    observation = np.array([2.0, 1.0])
    covariance = np.eye(2)
    for _ in range(20_000):
        innovation_variance = observation @ covariance @ observation + r + 1
        expected = (transition @ covariance @ observation + [s, 0]) / innovation_variance
        covariance = transition @ covariance @ transition.T + np.diag([q, OFFSET_DRIFT**2])
        covariance -= innovation_variance * np.outer(expected, expected)
    np.testing.assert_allclose(_solve_steady_gain(np.array([[0.9], [2.0]]), disturbances)[:, 0], expected, rtol=1e-6)


def test_undetectable_unstable_mode_raises():
    with pytest.raises(InputError, match="do not detect an unstable mode"):
        _solve_steady_gain(np.array([[1.5], [0.0]]), np.array([[1.0, 0.0]]))
