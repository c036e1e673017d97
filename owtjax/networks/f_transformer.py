"""The Transformer and F-Transformer of the monopile paper.

Each component of the target passes separately through the same weights, and the forecasts are summed. The
F-Transformer has FECAM between its encoder and its decoder.
"""

import math
from functools import partialmethod

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from owtjax.networks.fecam import FECAM
from owtjax.networks.layers import build_attention, build_output_layer, choose_patch_length, split_into_patches

DEFAULT_TOKEN_COUNT = 12


def compute_positional_encoding(token_count: int, width: int) -> np.ndarray:
    """Return (token_count, width): at position p, sin(p / 10000^(2i/width)) in feature 2i and the cosine in 2i + 1."""
    feature = np.arange(width)
    angle = np.arange(token_count)[:, None] / 10_000 ** (feature // 2 * 2 / width)
    return np.where(feature % 2, np.cos(angle), np.sin(angle)).astype(np.float32)


class TransformerBlock(nnx.Module):
    """Attention to each of `memory_count` sequences, then a feed-forward layer, each with a residual and a layer norm.

    An encoder block has one memory, its own input. A decoder block has two: its own input and the encoder's output.
    """

    def __init__(self, memory_count: int, width: int, heads: int, feedforward: int, rngs: nnx.Rngs) -> None:
        self.attentions = nnx.List([build_attention(width, heads, rngs) for _ in range(memory_count)])
        self.norms = nnx.List([nnx.LayerNorm(width, rngs=rngs) for _ in range(memory_count + 1)])
        self.widen = nnx.Linear(width, feedforward, rngs=rngs)
        self.narrow = nnx.Linear(feedforward, width, rngs=rngs)

    def __call__(self, tokens: jax.Array, *memories: jax.Array, is_causal: bool = False) -> jax.Array:
        """Return `tokens` (batch, tokens, width) transformed. `is_causal` hides later tokens of the first memory."""
        for index, memory in enumerate(memories):
            attended = self.attentions[index](tokens, memory, is_causal=is_causal and index == 0)
            tokens = self.norms[index](tokens + attended)
        return self.norms[-1](tokens + self.narrow(jax.nn.gelu(self.widen(tokens))))


class Transformer(nnx.Module):
    """An encoder-decoder Transformer that forecasts every lead at once from its last token.

    Args:
        window: The samples in each input window.
        channels: The channels of each input window.
        horizon: The samples to forecast.
        targets: The channels to forecast.
        rngs: The source of initial weights and dropout masks.
        series: The indices of the input channels that are forecast separately and summed, such as the components of
            a target. The other channels are context, which is added to the tokens of each.
        fecam: Whether FECAM lies between the encoder and the decoder.
        patch: The samples in each token. With 0, a twelfth of the window.
        width: The features of each token.
        heads: The attention heads, which must divide `width`.
        encoder_layers: The encoder's blocks.
        decoder_layers: The decoder's blocks. With 0, the output layer reads the encoder.
        feedforward: The hidden features of each block's feed-forward layer.
        dropout: The dropout rate in FECAM.

    Raises:
        InputError: If `width` is not a multiple of `heads`.
    """

    def __init__(
        self,
        *,
        window: int,
        channels: int,
        horizon: int,
        targets: int,
        rngs: nnx.Rngs,
        series: tuple[int, ...] = (0,),
        fecam: bool = False,
        patch: int = 0,
        width: int = 24,
        heads: int = 2,
        encoder_layers: int = 1,
        decoder_layers: int = 1,
        feedforward: int = 48,
        dropout: float = 0.0,
    ) -> None:
        self.output_shape = (horizon, targets)
        self.patch = choose_patch_length(window, patch, DEFAULT_TOKEN_COUNT)
        self.series = tuple(series)
        self.context = tuple(column for column in range(channels) if column not in series)
        self.embed = nnx.Linear(self.patch, width, rngs=rngs)
        self.embed_context = nnx.Linear(self.patch * len(self.context), width, rngs=rngs) if self.context else None
        self.identity = nnx.Param(jnp.zeros((len(series), 1, width)))  # tells the shared weights which series it is
        self.encoder = nnx.List([TransformerBlock(1, width, heads, feedforward, rngs) for _ in range(encoder_layers)])
        self.fecam = FECAM(math.ceil(window / self.patch), width, dropout, rngs=rngs) if fecam else None
        self.decoder = nnx.List([TransformerBlock(2, width, heads, feedforward, rngs) for _ in range(decoder_layers)])
        self.head = build_output_layer(width, horizon * targets, rngs)

    def __call__(self, windows: jax.Array) -> jax.Array:
        """Return forecasts (batch, horizon, targets) from `windows` (batch, window, channels)."""
        tokens = self._embed_windows(windows)
        memory = tokens
        for block in self.encoder:
            memory = block(memory, memory)
        if self.fecam is not None:
            memory = self.fecam(memory)
        series_forecasts = self.head(self._decode_last_token(tokens, memory))
        return series_forecasts.reshape(len(windows), len(self.series), *self.output_shape).sum(axis=1)

    def _embed_windows(self, windows: jax.Array) -> jax.Array:
        """Return a token sequence for each series of each of `windows`, with shape (batch × series, tokens, width)."""
        separate_series = windows[..., self.series].swapaxes(1, 2)[..., None]
        tokens = self.embed(split_into_patches(separate_series, self.patch)) + self.identity[...]
        if self.embed_context is not None:
            tokens += self.embed_context(split_into_patches(windows[..., self.context], self.patch))[:, None]
        token_count, width = tokens.shape[2:]
        return jax.nn.gelu(tokens).reshape(-1, token_count, width) + compute_positional_encoding(token_count, width)

    def _decode_last_token(self, tokens: jax.Array, memory: jax.Array) -> jax.Array:
        """Return the last token (batch × series, width) of the decoder of `tokens`, given the encoder's `memory`."""
        if not len(self.decoder):
            return memory[:, -1]
        *earlier_blocks, last_block = self.decoder
        for block in earlier_blocks:
            tokens = block(tokens, tokens, memory, is_causal=True)
        # Only the last token is read, so the last block computes no other, and needs no causal mask.
        return last_block(tokens[:, -1:], tokens, memory)[:, 0]


class FTransformer(Transformer):
    """The F-Transformer: a `Transformer` with FECAM. It takes the same arguments, and `fecam` defaults to True."""

    __init__ = partialmethod(Transformer.__init__, fecam=True)  # type: ignore[assignment]
