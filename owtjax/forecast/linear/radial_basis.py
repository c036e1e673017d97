"""Radial basis functions of the recent state, for motion whose dynamics change with its amplitude, as in lock-in.

    state = the leading principal components of the newest samples, weighted down with age
    φ[k] = exp(−|state − centre[k]|²)

Each φ decays far from the states seen in training, where the linear terms are left to forecast alone.
"""

from dataclasses import dataclass, replace
from typing import Self

import jax
import numpy as np

STATE_SIZE = 6  # principal components
WHITENING = 0.85  # 1 would give every component the same variance, the noisy ones included
MIN_RELATIVE_VARIANCE = 1e-6
EPSILON = 1e-30


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class RadialBasis:
    """The basis functions alone; a regression gives them their weights. Saved models store these field names."""

    entries: np.ndarray  # (samples,): column indices in the rows that it is called on
    projection: np.ndarray  # (samples, components): from those entries to the state
    centres: np.ndarray  # (functions, components)
    mean: np.ndarray  # (functions,): each function's mean in training, which is subtracted from it

    @classmethod
    def fit_centres(cls, rows: np.ndarray, entries: np.ndarray, age_weights: np.ndarray, count: int) -> Self:
        """Return `count` functions centred on states of the training `rows`.

        The state is made from the columns `entries` of a row, each multiplied by its entry of `age_weights`.
        """
        samples = rows[:, entries]
        projection = _fit_state_projection(samples, age_weights)
        basis = cls(entries, projection, _sample_centres(samples @ projection, count), np.zeros(count))
        return replace(basis, mean=np.asarray(basis(rows)).mean(axis=0))

    def __call__(self, rows: np.ndarray | jax.Array) -> np.ndarray | jax.Array:
        """Return each function's value at each of `rows`, less its training mean, as (rows, functions)."""
        states = rows[:, self.entries] @ self.projection
        squared_norms = (states**2).sum(axis=1, keepdims=True) + (self.centres**2).sum(axis=1)
        squared_distances = squared_norms - 2 * states @ self.centres.T
        return states.__array_namespace__().exp(-squared_distances) - self.mean


def _fit_state_projection(samples: np.ndarray, age_weights: np.ndarray) -> np.ndarray:
    """Return the matrix from a row of `samples` to the partly whitened principal components of it × `age_weights`."""
    weighted = samples * age_weights
    variances, axes = np.linalg.eigh(weighted.T @ weighted / len(weighted))
    variances = variances[-STATE_SIZE:]
    variances = variances.clip(MIN_RELATIVE_VARIANCE * variances.max() + EPSILON)
    scales = np.sqrt(variances**WHITENING * (variances ** (1 - WHITENING)).sum())
    return age_weights[:, None] * axes[:, -STATE_SIZE:] / scales


def _sample_centres(states: np.ndarray, count: int) -> np.ndarray:
    """Return `count` rows of `states` by k-means++ seeding, which favours those far from any centre so far."""
    rng = np.random.default_rng(0)
    indices = [0]
    squared_distances = np.full(len(states), np.inf)
    while len(indices) < count:
        squared_distances = np.minimum(squared_distances, ((states - states[indices[-1]]) ** 2).sum(axis=1) + EPSILON)
        indices.append(rng.choice(len(states), p=squared_distances / squared_distances.sum()))
    return states[indices]
