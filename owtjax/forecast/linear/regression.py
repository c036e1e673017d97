"""A forecast that is linear in chosen samples of the window, in products of two of them, and in radial basis functions.

    y[lead] = Σ w[i, lead]·x[i] + Σ v[k, lead]·(x[a_k]·x[b_k] − centre[k]) + Σ u[k, lead]·φ[k](x)

The products are a second-order Volterra series. They hold what rotating frames and steep waves add to a motion.
"""

from dataclasses import dataclass
from typing import Self

import jax
import numpy as np

from owtjax.forecast.linear.radial_basis import RadialBasis

FACTOR_BOUND = 5.0  # standard deviations: beyond what was fitted, a product would grow faster than the motion


def compute_products(rows: np.ndarray | jax.Array, pairs: np.ndarray) -> np.ndarray | jax.Array:
    """Return the products of the columns `pairs`, (products, 2), of `rows`, with each factor clipped to its bound."""
    first, second = (rows[:, columns].clip(-FACTOR_BOUND, FACTOR_BOUND) for columns in pairs.T)
    return first * second


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Regression:
    """The weights of the forecast above. Saved models store these field names.

    NumPy windows are evaluated in float64 with no compilation; JAX windows can be traced and differentiated.
    """

    entries: np.ndarray  # (samples,): indices in the flattened window
    weights: np.ndarray  # w: (samples, horizon, targets)
    pairs: np.ndarray  # (products, 2): indices in the flattened window
    product_weights: np.ndarray  # v: (products, horizon, targets)
    centre: np.ndarray  # (products,): each product's mean in training
    bumps: RadialBasis | None = None  # φ, the radial basis functions
    bump_weights: np.ndarray | None = None  # u: (functions, horizon, targets)

    @classmethod
    def from_linear_weights(cls, entries: np.ndarray, weights: np.ndarray) -> Self:
        """Return a regression with only `weights`, (samples, horizon, targets), on a flattened window's `entries`."""
        return cls(entries, weights, pairs=np.zeros((0, 2), int), product_weights=weights[:0], centre=np.zeros(0))

    def __call__(self, windows: np.ndarray | jax.Array) -> np.ndarray | jax.Array:
        """Return scaled forecasts, (batch, horizon, targets), from scaled `windows`, (batch, window, inputs)."""
        rows = windows.reshape(len(windows), -1)
        _, horizon, target_count = self.weights.shape
        output_count = horizon * target_count
        with jax.default_matmul_precision("highest"):
            forecast = rows[:, self.entries] @ self.weights.reshape(-1, output_count)
            centred_products = compute_products(rows, self.pairs) - self.centre
            forecast += centred_products @ self.product_weights.reshape(-1, output_count)
            if self.bumps is not None and self.bump_weights is not None:
                forecast += self.bumps(rows) @ self.bump_weights.reshape(-1, output_count)
        return forecast.reshape(-1, horizon, target_count)
