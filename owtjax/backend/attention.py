"""Attention over long sequences, scheduled so that its scores stay in a CPU core's cache."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
from flax import nnx

MAX_BATCHED_SCORES = 64**2  # queries × keys of one head; above this a CPU evaluates the heads one at a time


def compute_attention(query: jax.Array, key: jax.Array, value: jax.Array, **options: Any) -> jax.Array:
    """Return `nnx.dot_product_attention(query, key, value, **options)` for arrays (batch, tokens, heads, features).

    On a CPU, long sequences are evaluated one head at a time, and the scores are recomputed for the gradient.
    Without this, a training step of the F-Transformer at the paper's 300 tokens takes 1.7 times as long.
    """
    attend: Callable[..., jax.Array] = partial(nnx.dot_product_attention, **options)
    batch_size, query_count, head_count, _ = query.shape
    # Heads evaluated separately would share one dropout mask.
    if query_count * key.shape[1] <= MAX_BATCHED_SCORES or options.get("dropout_rng") is not None:
        return attend(query, key, value)

    def attend_sequentially(*arrays: jax.Array) -> jax.Array:
        """Return the attention of the query, key and value in `arrays`, by a loop over examples and heads."""
        heads = [array.swapaxes(1, 2).reshape(batch_size * head_count, array.shape[1], 1, -1) for array in arrays]
        outputs = jax.lax.map(jax.checkpoint(lambda head: attend(*head)), heads)
        return outputs.reshape(batch_size, head_count, query_count, -1).swapaxes(1, 2)

    return jax.lax.platform_dependent(query, key, value, cpu=attend_sequentially, default=attend)
