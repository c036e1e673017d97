"""An ensemble of small multilayer perceptrons: the nonlinear part of the `auto` model.

Each member weights past samples by its own exponential decay, which keeps it from memorising the training windows.
The members are trained independently, and their mean is the forecast.
"""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

CONTEXT_DECAY_FACTOR = 6  # context channels decay this many times as fast as the series
DECAY_RANGE = (2, 8)  # e-foldings over the lookback, of the first member and of the last


class MLPEnsemble(nnx.Module):
    """Perceptrons that are evaluated together, on the newest samples of a window.

    Args:
        window: The samples in each input window.
        channels: The channels of each input window.
        horizon: The samples to forecast.
        targets: The channels to forecast.
        series: The indices of the channels of which `lookback` samples are read. Of the others, a sixth as many are.
        rngs: The source of initial weights.
        members: The number of perceptrons.
        lookback: The samples read from each of `series`.
        width: The features of each hidden layer.
        layers: The hidden layers. With 0, each member is linear.
    """

    def __init__(
        self,
        *,
        window: int,
        channels: int,
        horizon: int,
        targets: int,
        series: tuple[int, ...],
        rngs: nnx.Rngs,
        members: int = 4,
        lookback: int = 64,
        width: int = 64,
        layers: int = 3,
    ) -> None:
        self.members = members
        self.series = tuple(series)
        self.lookback = lookback
        input_indices, _ = self._select_inputs(window, channels)
        widths = [len(input_indices)] + [width] * layers
        self.kernels = nnx.List(
            [nnx.Param(rngs.params.normal((members, fan_in, width)) * fan_in**-0.5) for fan_in in widths[:-1]]
        )
        self.biases = nnx.List([nnx.Param(jnp.zeros((members, 1, width))) for _ in range(layers)])
        self.head = nnx.Param(jnp.zeros((members, widths[-1], horizon * targets)))

    def __call__(self, windows: jax.Array) -> jax.Array:
        """Return the members' forecasts (batch, members, horizon × targets) of `windows` (batch, window, channels)."""
        input_indices, decay_weights = self._select_inputs(*windows.shape[1:])
        features = windows.reshape(len(windows), -1)[:, input_indices] * decay_weights
        for kernel, bias in zip(self.kernels, self.biases, strict=True):
            features = jax.nn.gelu(features @ kernel[...] + bias[...])
        return (features @ self.head[...]).swapaxes(0, 1)

    def _select_inputs(self, window: int, channels: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices read from a flattened (window, channels) input, and the weights that decay with their age.

        The weights have shape (members, 1, indices), and an RMS of 1 for each member.
        """
        decay_factors = np.where(np.isin(np.arange(channels), self.series), 1, CONTEXT_DECAY_FACTOR)
        relative_age = (np.arange(window)[::-1, None] * decay_factors).ravel() / self.lookback
        indices = np.flatnonzero(relative_age < 1)
        weights = np.exp(-np.geomspace(*DECAY_RANGE, self.members)[:, None, None] * relative_age[indices])
        return indices, (weights / np.sqrt((weights**2).mean(axis=-1, keepdims=True))).astype(np.float32)
