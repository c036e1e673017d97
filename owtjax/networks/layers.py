"""Layers and reshaping that the networks share."""

import math

import jax
import jax.numpy as jnp
from flax import nnx

from owtjax.backend.attention import compute_attention
from owtjax.errors import InputError


def choose_patch_length(window: int, patch: int, token_count: int) -> int:
    """Return the samples per token: `patch`, or if that is 0, as many as split `window` into about `token_count`."""
    return patch or math.ceil(window / token_count)


def split_into_patches(windows: jax.Array, patch: int) -> jax.Array:
    """Return `windows` (..., samples, channels) as (..., tokens, patch × channels), zero-padding the oldest token."""
    *batch_shape, sample_count, channel_count = windows.shape
    padded = jnp.pad(windows, [(0, 0)] * len(batch_shape) + [(-sample_count % patch, 0), (0, 0)])
    return padded.reshape(*batch_shape, -1, patch * channel_count)


def build_output_layer(width: int, output_count: int, rngs: nnx.Rngs) -> nnx.Linear:
    """Return a linear layer from `width` features to `output_count`, at zero so that an untrained network outputs 0."""
    return nnx.Linear(width, output_count, kernel_init=nnx.initializers.zeros, rngs=rngs)


def build_attention(width: int, heads: int, rngs: nnx.Rngs, dropout: float = 0.0) -> nnx.MultiHeadAttention:
    """Return attention, softmax(QKᵀ/√d)·V, with `heads` heads over `width` features and `dropout` on its weights.

    Raises:
        InputError: If `width` is not a multiple of `heads`.
    """
    if width % heads:
        raise InputError(f"an attention width of {width} is not a multiple of heads={heads}.", parameter="heads")
    return nnx.MultiHeadAttention(
        heads,
        width,
        dropout_rate=dropout,
        broadcast_dropout=False,
        deterministic=False,
        decode=False,
        attention_fn=compute_attention,
        rngs=rngs,
    )
