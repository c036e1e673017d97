"""A pytree's leaves as a flat mapping from path names to arrays, which is how files store them."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import PyTree


def flatten_to_named_arrays(tree: PyTree) -> dict[str, jax.Array]:
    """Return the leaves of `tree` by their paths, such as "head-kernel", with random keys as integer arrays."""
    return {
        _format_path(path): jax.random.key_data(leaf) if _is_random_key(leaf) else leaf
        for path, leaf in jax.tree.leaves_with_path(tree)
    }


def restore_from_named_arrays[Tree](template: Tree, arrays: Mapping[str, ArrayLike]) -> Tree:
    """Return a pytree with the structure of `template`, whose leaves are the `arrays` under their path names.

    Raises:
        KeyError: If `arrays` lacks a leaf of `template`.
        ValueError: If an array's shape differs from that of its leaf.
    """

    def restore_leaf(path: jax.tree_util.KeyPath, template_leaf: ArrayLike) -> jax.Array:
        """Return the stored array for `path`, checked against the shape of `template_leaf`."""
        name = _format_path(path)
        leaf = jax.device_put(arrays[name])
        if _is_random_key(template_leaf):
            leaf = jax.random.wrap_key_data(leaf)
        if leaf.shape != jnp.shape(template_leaf):
            raise ValueError(f"{name} has the shape {leaf.shape}, not {jnp.shape(template_leaf)}")
        return leaf

    return jax.tree.map_with_path(restore_leaf, template)


def _format_path(path: jax.tree_util.KeyPath) -> str:
    """Return the keys of a pytree `path` joined by hyphens, without the final "value" of a Flax variable."""
    return jax.tree_util.keystr(path, simple=True, separator="-").removesuffix("-value")


def _is_random_key(leaf: object) -> bool:
    """Return whether `leaf` is an array of JAX's typed random keys, or describes one."""
    return hasattr(leaf, "dtype") and jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)
