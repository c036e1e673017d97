"""A network as one term of a forecast: gain × network(window, components)."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import jax
import jax.numpy as jnp
from flax import nnx

from owtjax.errors import InputError
from owtjax.forecast.window_decomposition import AnyArray
from owtjax.networks import CNNBiLSTMAttention, FTransformer, Transformer
from owtjax.networks.mlp import MLPEnsemble

type NetworkSize = bool | int | float | str  # a constructor argument that a user may set, and JSON can store
type NetworkArgument = NetworkSize | tuple[int, ...]

# By the names under which saved models refer to them.
BUILT_IN_NETWORKS: dict[str, type[nnx.Module]] = {
    "transformer": Transformer,
    "f_transformer": FTransformer,
    "bilstm": CNNBiLSTMAttention,
    "perceptron": MLPEnsemble,
}


@dataclass(frozen=True)
class NetworkSpec:
    """A network's class with the (name, value) pairs of its constructor, from which it can be built again."""

    network_class: type[nnx.Module]
    arguments: tuple[tuple[str, NetworkArgument], ...]

    @classmethod
    def bind_arguments(
        cls, network_class: type[nnx.Module], shapes: Mapping[str, NetworkArgument], sizes: Mapping[str, NetworkSize]
    ) -> Self:
        """Return the spec of `network_class` with `sizes`, and with those of `shapes` that its constructor names.

        The constructor's defaults are recorded too, so that a saved model survives a change to them.

        Raises:
            InputError: If the constructor does not accept these arguments, or requires another.
        """
        signature = inspect.signature(network_class.__init__)
        arguments: dict[str, NetworkArgument] = {
            name: parameter.default
            for name, parameter in signature.parameters.items()
            if isinstance(parameter.default, bool | int | float | str)
        }
        arguments.update({name: value for name, value in shapes.items() if name in signature.parameters})
        arguments.update(sizes)
        try:
            signature.bind(None, rngs=None, **arguments)
        except TypeError as error:
            raise InputError(
                f"cannot build {network_class.__name__}: {error}.",
                parameter="model",
                advice="A network takes rngs and any of window, channels, horizon and targets, by those names; give "
                "its other arguments in sizes.",
            ) from None
        return cls(network_class, tuple(arguments.items()))

    def build_network(self, seed: int) -> nnx.Module:
        """Return an untrained network whose weights and dropout masks derive from `seed`."""
        return self.network_class(rngs=nnx.Rngs(jax.random.key(seed)), **dict(self.arguments))  # type: ignore[call-arg]

    def trace_structure(self, training: bool = False) -> tuple[nnx.GraphDef, nnx.State]:
        """Return the network's graph and the shapes of its variables, without initialising them.

        `training` switches on dropout and the updating of batch statistics.
        """
        network = nnx.eval_shape(lambda: self.build_network(0))
        if training:
            network.train()
        else:
            network.eval()
        return nnx.split(network)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class NetworkCorrection:
    """A trained network, whose output times `gain` is added to a regression's forecast.

    Attributes:
        state: The network's variables.
        gain: The size of the scaled error that the network may explain, with shape (horizon, targets).
        graph: The network's structure, in evaluation mode.
        spec: The class and arguments that it was built from.
    """

    state: nnx.State
    gain: jax.Array
    graph: nnx.GraphDef = field(metadata={"static": True})
    spec: NetworkSpec = field(metadata={"static": True})

    @jax.jit
    def __call__(self, windows: AnyArray, components: AnyArray | None) -> jax.Array:
        """Return the correction (batch, horizon, targets) for scaled `windows`, averaged over an ensemble's members."""
        network = nnx.merge(self.graph, self.state, copy=True)
        outputs = network(concatenate_inputs(windows, components))
        member_outputs = outputs.reshape(len(windows), -1, *self.gain.shape)
        return self.gain * member_outputs.mean(axis=1)


def concatenate_inputs(windows: AnyArray, components: AnyArray | None) -> jax.Array:
    """Return a network's input (batch, window, channels): the channels of `windows`, then any `components`."""
    return jnp.asarray(windows) if components is None else jnp.concatenate([windows, components], axis=-1)
