"""The interface of every load: wind, water, ice, mooring, and a user's own."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import ClassVar

import equinox as eqx
from jaxtyping import Array, Float, PyTree, Scalar

from owtjax.channels import Channel, Fault

Coordinates = Float[Array, " coordinates"]
type LoadState = PyTree[Array]
# Built-in parts use the typed keys. A user's load may give a header or a message instead.
type ChannelValues = Mapping[Channel, Scalar] | Mapping[str, Scalar]
type FaultFlags = Mapping[Fault, Scalar] | Mapping[str, Scalar]


class Motion(eqx.Module):
    """The state of the coordinates that a load acts on.

    Attributes:
        time: Seconds from the start of the run.
        position: Displacements in m and rotations in rad, of shape (coordinates,).
        velocity: Their rates in m/s and rad/s, of the same shape.
    """

    time: Scalar
    position: Coordinates
    velocity: Coordinates


class Sampled(eqx.Module):
    """Values that a load knows in advance, with one row for each of `Clock.compute_sample_times`.

    While a load is called, `values` is the row of the present sample. Unlike indexing the whole table, that keeps the
    cost of a gradient linear in the duration.
    """

    values: Float[Array, "..."]


class Load(eqx.Module):
    """A force on a structure. Any memory that it needs is an explicit state, which the time loop carries.

    Only `force` is required. It is pure, and the solver calls it several times a step. Whatever cannot be undone
    (fracture, a controller's memory, substeps) belongs in `advance`, which is called once, at the start of each step.

    Attributes:
        slow: Set it for a load that is costly and smooth. The load is then advanced and evaluated once a sample, and
            its force is extrapolated linearly over the steps between.
    """

    slow: ClassVar[bool] = False

    def init(self, motion: Motion) -> LoadState:
        """Return the state at time zero, as any pytree of arrays, for the initial `motion`."""
        return None

    @abstractmethod
    def force(self, state: LoadState, motion: Motion) -> Coordinates:
        """Return the force in N or the moment in N m on each coordinate of `motion`, of shape (coordinates,)."""

    def advance(self, state: LoadState, motion: Motion, dt: float) -> LoadState:
        """Return the state that holds from `motion.time` until `dt` seconds later, given the previous `state`."""
        return state

    def channels(self, state: LoadState, motion: Motion) -> ChannelValues:
        """Return the scalars to record at this sample, each keyed by a header such as "ice_force_x [N]"."""
        return {}

    def faults(self, state: LoadState) -> FaultFlags:
        """Return boolean scalars that fail the run when true, each keyed by the message that a user should read."""
        return {}
