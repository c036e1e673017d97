"""An isolation forest (Liu, Ting and Zhou 2008; monopile paper, Eq. 22) for a few dozen points.

Each tree splits its nodes at a random value of a random feature. An outlier is isolated after few splits, so its score
2^(−mean depth / c(n)) nears 1, where c(n) is the expected depth among n points. An inlier's score is 0.5 or less.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array

TREE_COUNT = 100
NO_NODE = -1
ROUNDING_MARGIN = 1e-4  # keeps a random draw below the feature count in float32


def compute_anomaly_scores(points: Array, is_included: Array) -> Array:
    """Return the score, 0 to 1, of each row of `points`, (points, features), among the rows where `is_included`."""
    point_count, feature_count = points.shape
    level_count = max(point_count - 1, 1).bit_length()
    rng = np.random.default_rng(0)  # the same splits for every call: a score depends on the points alone
    nodes = jnp.broadcast_to(jnp.where(is_included, 0, NO_NODE)[:, None], (point_count, TREE_COUNT))
    depths = jnp.zeros((point_count, TREE_COUNT), points.dtype)
    for level in range(level_count):
        node_draws = rng.uniform(0, feature_count - ROUNDING_MARGIN, (2**level, TREE_COUNT))
        draws = jnp.asarray(node_draws, points.dtype)[nodes, np.arange(TREE_COUNT)]
        nodes, was_split = _split_nodes(points, nodes, draws)
        depths += was_split
    leaf_sizes = (nodes[:, None] == nodes).sum(axis=0)
    depths += _compute_expected_depth(leaf_sizes)
    return 2 ** (-depths.mean(axis=1) / _compute_expected_depth(is_included.sum()))


def _split_nodes(points: Array, nodes: Array, draws: Array) -> tuple[Array, Array]:
    """Return each point's child node in each tree, and whether its node held different values to split.

    `nodes` and `draws` are (points, trees). The integer part of a draw picks the feature, and its fraction the
    threshold, between the node's least and greatest value of that feature.
    """
    is_feature = [draws < feature + 1 for feature in range(points.shape[1])]
    values = jnp.select(is_feature, [column[:, None] for column in points.T])
    shares_node = nodes[:, None] == nodes
    minimum = jnp.where(shares_node, values[:, None], jnp.inf).min(axis=0)
    maximum = jnp.where(shares_node, values[:, None], -jnp.inf).max(axis=0)
    threshold = minimum + draws % 1 * (maximum - minimum)
    return jnp.where(nodes < 0, NO_NODE, 2 * nodes + (values > threshold)), maximum > minimum


def _compute_expected_depth(point_count: Array) -> Array:
    """Return c(n): the mean depth of an unsuccessful search in a binary tree of n = `point_count` points."""
    harmonic_number = jnp.log(jnp.maximum(point_count - 1, 1)) + np.euler_gamma
    return jnp.where(point_count > 2, 2 * harmonic_number - 2 * (point_count - 1) / point_count, point_count - 1)
