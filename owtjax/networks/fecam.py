"""FECAM, the frequency-enhanced channel attention mechanism (Jiang et al., arXiv:2212.01209).

    FECAM(v) = norm(v + v·σ(W₂ relu(W₁ DCT(v))))

The discrete cosine transform and W run along time, with the same W for every feature.
"""

import jax
import numpy as np
from flax import nnx
from scipy.fft import dct


class FECAM(nnx.Module):
    """A gate on a sequence, computed from each feature's spectrum.

    Args:
        token_count: The length of the sequence.
        width: The features of each token.
        dropout: The dropout rate between W₁ and W₂.
        rngs: The source of initial weights and dropout masks.
    """

    def __init__(self, token_count: int, width: int, dropout: float = 0.0, *, rngs: nnx.Rngs) -> None:
        self.widen = nnx.Linear(token_count, 2 * token_count, use_bias=False, rngs=rngs)  # W₁
        self.narrow = nnx.Linear(2 * token_count, token_count, use_bias=False, rngs=rngs)  # W₂
        self.dropout = nnx.Dropout(dropout, rngs=rngs)
        self.norm = nnx.LayerNorm(width, rngs=rngs)

    def __call__(self, tokens: jax.Array) -> jax.Array:
        """Return the gated `tokens`. Both have shape (batch, token_count, width)."""
        dct_matrix = dct(np.eye(tokens.shape[1], dtype=np.float32), norm="ortho")
        spectrum = tokens.swapaxes(1, 2) @ dct_matrix
        hidden = self.dropout(jax.nn.relu(self.widen(spectrum)))
        gate = jax.nn.sigmoid(self.narrow(hidden)).swapaxes(1, 2)
        return self.norm(tokens + tokens * gate)
