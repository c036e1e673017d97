import jax
import numpy as np

from owtjax.dynamics.linear_algebra import compute_modal_loads, invert_matrix


def test_inverse_matches_lapack():
    root = np.random.default_rng(1).normal(size=(6, 6)) * 10.0 ** np.arange(6)
    matrix = root.T @ root
    np.testing.assert_allclose(jax.jit(invert_matrix)(matrix), np.linalg.inv(matrix), rtol=2e-3)


def test_modes_match_lapack():
    flexibility = np.minimum(*np.indices((8, 8))) + 1.0  # of eight unit springs in series
    shapes = jax.jit(compute_modal_loads, static_argnums=2)(flexibility, np.eye(8), 3) @ flexibility
    np.testing.assert_allclose(np.sum(shapes**2, axis=1), np.linalg.eigvalsh(flexibility)[:-4:-1], rtol=1e-4)
