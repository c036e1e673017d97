"""The CNN-BiLSTM-Attention network of the platform paper (Zheng et al. 2026, PLoS One 21(2) e0342081).

It has three parallel convolutions, pooled and batch-normalised; two bidirectional LSTM layers; self-attention; and a
linear output layer on the last step. The backward LSTM runs inside the window, so it reads nothing after the origin.
"""

import jax
import jax.numpy as jnp
from flax import nnx

from owtjax.networks.layers import build_attention, build_output_layer, choose_patch_length, split_into_patches

KERNEL_SIZES = (3, 5, 7)
POOL_SIZE = 2
DEFAULT_STEP_COUNT = 32


def build_bilstm(in_features: int, hidden: int, rngs: nnx.Rngs) -> nnx.Bidirectional:
    """Return a bidirectional LSTM layer from (steps, batch, in_features) to (steps, batch, 2 × hidden)."""
    recurrent_init = nnx.initializers.normal(stddev=(3 * hidden) ** -0.5)
    forward, backward = (
        nnx.RNN(
            nnx.OptimizedLSTMCell(in_features, hidden, recurrent_kernel_init=recurrent_init, rngs=rngs),
            state_axes=nnx.StateAxes([(..., None)]),  # the weights are the same at every step
            rngs=False,
        )
        for _ in range(2)
    )
    return nnx.Bidirectional(forward, backward, time_major=True, rngs=False)


class CNNBiLSTMAttention(nnx.Module):
    """Convolutions, bidirectional LSTMs and attention, which forecast every lead at once from the last step.

    Args:
        window: The samples in each input window.
        channels: The channels of each input window.
        horizon: The samples to forecast.
        targets: The channels to forecast.
        rngs: The source of initial weights and dropout masks.
        cnn: Whether it has the convolutions, with their pooling and batch normalisation.
        attention: Whether it has the attention layer.
        patch: The samples that a linear layer first joins into one step, which shortens the recurrence. With 0, a
            32nd of the window. With 1 there is no such layer, as in the paper.
        filters: The output features of each convolution.
        hidden: The features of each direction of an LSTM layer.
        layers: The bidirectional LSTM layers.
        heads: The attention heads, which must divide 2 × `hidden`.
        dropout: The dropout rate after the convolutions, between LSTM layers and in attention.

    Raises:
        InputError: If 2 × `hidden` is not a multiple of `heads`.
    """

    def __init__(
        self,
        *,
        window: int,
        channels: int,
        horizon: int,
        targets: int,
        rngs: nnx.Rngs,
        cnn: bool = True,
        attention: bool = True,
        patch: int = 0,
        filters: int = 16,
        hidden: int = 32,
        layers: int = 2,
        heads: int = 4,
        dropout: float = 0.1,
    ) -> None:
        self.output_shape = (horizon, targets)
        self.hidden = hidden
        self.patch = choose_patch_length(window, patch, DEFAULT_STEP_COUNT)
        width = 2 * hidden
        embedded_width = channels if self.patch == 1 else width
        convolved_width = len(KERNEL_SIZES) * filters if cnn else embedded_width
        self.embed = nnx.Linear(self.patch * channels, width, rngs=rngs) if self.patch > 1 else None
        self.convolutions = nnx.List(
            [nnx.Conv(embedded_width, filters, size, rngs=rngs) for size in KERNEL_SIZES if cnn]
        )
        self.batch_norm = nnx.BatchNorm(convolved_width, momentum=0.9, rngs=rngs) if cnn else None
        self.dropout = nnx.Dropout(dropout, rngs=rngs)
        self.lstms = nnx.List(
            [build_bilstm(width if depth else convolved_width, hidden, rngs) for depth in range(layers)]
        )
        self.variational_dropout = nnx.Dropout(dropout, broadcast_dims=(0,), rngs=rngs)  # one mask for all steps
        self.attention = build_attention(width, heads, rngs, dropout) if attention else None
        self.norm = nnx.LayerNorm(width, rngs=rngs) if attention else None
        self.head = build_output_layer(width, horizon * targets, rngs)

    def __call__(self, windows: jax.Array) -> jax.Array:
        """Return forecasts (batch, horizon, targets) from `windows` (batch, window, channels)."""
        steps = windows if self.embed is None else self.embed(split_into_patches(windows, self.patch))
        if self.batch_norm is not None:
            steps = self.dropout(self.batch_norm(jax.nn.relu(self._convolve_and_pool(steps))))
        steps = self._run_lstms(steps)
        last_step = steps[:, -1:]
        if self.attention is not None and self.norm is not None:
            last_step = self.norm(last_step + self.attention(last_step, steps))
        return self.head(last_step[:, 0]).reshape(len(windows), *self.output_shape)

    def _convolve_and_pool(self, steps: jax.Array) -> jax.Array:
        """Return the concatenated convolutions of `steps` (batch, steps, features), max-pooled over pairs of steps."""
        padded = jnp.pad(steps, [(0, 0), (-steps.shape[1] % POOL_SIZE, 0), (0, 0)])
        features = jnp.concatenate([convolve(padded) for convolve in self.convolutions], axis=-1)
        return features.reshape(len(features), -1, POOL_SIZE, features.shape[-1]).max(axis=2)

    def _run_lstms(self, steps: jax.Array) -> jax.Array:
        """Return the LSTM layers' output (batch, steps, 2 × hidden) for `steps` (batch, steps, features)."""
        zeros = jnp.zeros((len(steps), self.hidden), jnp.result_type(steps, jnp.float32))
        initial_carry = ((zeros, zeros), (zeros, zeros))  # the cell and hidden state of each direction
        time_major = steps.swapaxes(0, 1)
        for depth, lstm in enumerate(self.lstms):
            inputs = self.variational_dropout(time_major) if depth else time_major
            # Flax's scan rejects a layer created outside the current JAX transformation, but accepts a copy of it.
            time_major = nnx.clone(lstm)(inputs, initial_carry=initial_carry)  # type: ignore[assignment]
        return time_major.swapaxes(0, 1)
