"""The network of a saved model: its entry in `model.json`, and its named arrays."""

import sys
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from flax import nnx

from owtjax.errors import InputError
from owtjax.forecast.named_arrays import flatten_to_named_arrays, restore_from_named_arrays
from owtjax.forecast.network_correction import BUILT_IN_NETWORKS, NetworkCorrection, NetworkSpec
from owtjax.io.store.network_migration import FIRST_FLAX_LAYOUT_FORMAT, migrate_to_flax_layers


def serialize_network(correction: NetworkCorrection) -> tuple[dict[str, Any], dict[str, jax.Array]]:
    """Return the JSON description of the network in `correction`, and its gain and variables as named arrays."""
    network_class = correction.spec.network_class
    built_in_names = {built_in: name for name, built_in in BUILT_IN_NETWORKS.items()}
    name = built_in_names.get(network_class, f"{network_class.__module__}:{network_class.__qualname__}")
    description = {"kind": "network", "network": name, "arguments": dict(correction.spec.arguments)}
    return description, {"gain": correction.gain, **flatten_to_named_arrays({"state": correction.state})}


def restore_network(
    description: Mapping[str, Any], arrays: Mapping[str, np.ndarray], model_format: int, network_class: type | None
) -> NetworkCorrection:
    """Return the network that `serialize_network` turned into `description` and `arrays` in format `model_format`.

    `network_class` is the class to use if the network is a user's own.

    Raises:
        InputError: If the network is a user's own, and its class is neither given nor already imported.
    """
    name = description["network"]
    arguments = {
        key: tuple(value) if isinstance(value, list) else value for key, value in description["arguments"].items()
    }
    if name in BUILT_IN_NETWORKS:
        network_class = BUILT_IN_NETWORKS[name]
        if model_format < FIRST_FLAX_LAYOUT_FORMAT:
            arrays = migrate_to_flax_layers(arrays, arguments)
    else:
        network_class = network_class or _find_imported_class(name)
    if not (isinstance(network_class, type) and issubclass(network_class, nnx.Module)):
        class_name = name.rpartition(":")[2].rpartition(".")[2]
        raise InputError(
            f"this model uses your own network, {name}, and loading a model runs no code from it.",
            parameter="network",
            advice=f"Give the class: load_forecaster(path, network={class_name}), or --network FILE.py:CLASS.",
        )
    spec = NetworkSpec(network_class, tuple(arguments.items()))
    graph, variable_shapes = spec.trace_structure()
    state = restore_from_named_arrays({"state": variable_shapes}, arrays)["state"]
    return NetworkCorrection(state, jax.device_put(arrays["gain"]), graph, spec)


def _find_imported_class(name: str) -> type | None:
    """Return the class that `name`, as MODULE:QUALIFIED_NAME, refers to, or None if it has not been imported."""
    module_name, _, qualified_name = name.partition(":")
    owner: object = sys.modules.get(module_name)
    for attribute in qualified_name.split("."):
        owner = getattr(owner, "__dict__", {}).get(attribute)  # getattr could trigger a lazy import
    return owner if isinstance(owner, type) else None
