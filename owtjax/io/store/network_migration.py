"""Convert the built-in networks' weights in model formats 1 and 2 to the layout of Flax's attention and LSTM layers.

The converted networks compute the same function. The arrays are named by path, as in "state-lstms-0-recurrent".
"""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

FIRST_FLAX_LAYOUT_FORMAT = 3


def migrate_to_flax_layers(arrays: Mapping[str, np.ndarray], arguments: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """Return a built-in network's `arrays` with those that Flax's layers need, given its constructor's `arguments`."""
    migrated = dict(arrays)
    for name in arrays:
        if attention := re.fullmatch(r"(.+)-query-kernel", name):
            migrated.update(_migrate_attention(arrays, attention[1], arguments["heads"]))
        elif lstm := re.fullmatch(r"(.+)-recurrent", name):
            migrated.update(_migrate_bilstm(arrays, lstm[1]))
    return migrated


def _migrate_attention(arrays: Mapping[str, np.ndarray], layer: str, heads: int) -> dict[str, np.ndarray]:
    """Return the arrays of `nnx.MultiHeadAttention` for the attention with `heads` heads at the path `layer`.

    The stored projections are square matrices with no axis for the heads, and the keys and values have no bias.
    """
    query_bias = arrays[f"{layer}-query-bias"].reshape(heads, -1)
    width = query_bias.size
    migrated = {
        f"{layer}-query-bias": query_bias,
        f"{layer}-key-bias": np.zeros_like(query_bias),
        f"{layer}-value-bias": np.zeros_like(query_bias),
        f"{layer}-out-kernel": arrays[f"{layer}-out-kernel"].reshape(heads, -1, width),
    }
    for projection in ("query", "key", "value"):
        name = f"{layer}-{projection}-kernel"
        migrated[name] = arrays[name].reshape(width, heads, -1)
    for variable in ("key", "count"):  # of the dropout's random stream
        migrated[f"{layer}-rngs-{variable}"] = arrays[f"{layer}-dropout-rngs-{variable}"]
    return migrated


def _migrate_bilstm(arrays: Mapping[str, np.ndarray], layer: str) -> dict[str, np.ndarray]:
    """Return the arrays of `nnx.Bidirectional` for the bidirectional LSTM at the path `layer`.

    The gates have the same order in both. Flax keeps the bias with the recurrent kernel, not with the input's.
    """
    migrated = {}
    for index, direction in enumerate(("forward_rnn", "backward_rnn")):
        cell = f"{layer}-{direction}-cell"
        migrated[f"{cell}-dense_i-kernel"] = arrays[f"{layer}-drive-{index}-kernel"]
        migrated[f"{cell}-dense_h-bias"] = arrays[f"{layer}-drive-{index}-bias"]
        migrated[f"{cell}-dense_h-kernel"] = arrays[f"{layer}-recurrent"][index]
    return migrated
