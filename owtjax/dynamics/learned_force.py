"""A neural network as a force, trained through the simulation that it acts in.

    F = force_scale · network([r / position_scale, r' / velocity_scale, conditions])

r holds the chosen motions of the point that the force is attached to.
"""

from collections.abc import Callable, Sequence

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from owtjax.dynamics.load import Load, Motion
from owtjax.errors import InputError, suggest_choice

MOTIONS = ("surge", "sway", "heave", "roll", "pitch", "yaw")


class LearnedForce(Load):
    """A network that maps the selected motions' positions and velocities to a force or moment on each.

    The network's weights and the `conditions` are the only leaves that have gradients. Choose the scales so that the
    network's inputs and outputs are of order 1.

    Args:
        network: A Flax `nnx.Module`, or another callable pytree. For n motions it maps an array of shape
            (2 n + len(conditions),), holding the scaled positions, the scaled velocities and the conditions, to (n,).
        motions: One or more of "surge", "sway", "heave", "roll", "pitch" and "yaw". On a turbine, surge is along x
            and sway along y.
        position_scale: The divisor of the positions, in m or rad.
        velocity_scale: The divisor of the velocities, in m/s or rad/s.
        force_scale: The multiplier of the network's outputs, in N or N m.
        conditions: Further scalar inputs, such as a drift speed. They are not scaled.
        height: On a turbine, where the force acts, in m above the waterline; by default the tower top.

    Raises:
        InputError: If a motion is unknown, or a scale is not positive and finite.
    """

    network: Callable[[Array], Array]
    conditions: tuple[ArrayLike, ...]
    height: float | None = eqx.field(static=True)
    motion_indices: tuple[int, ...] = eqx.field(static=True)  # into MOTIONS
    position_scale: float = eqx.field(static=True)
    velocity_scale: float = eqx.field(static=True)
    force_scale: float = eqx.field(static=True)

    def __init__(
        self,
        network: Callable[[Array], Array],
        motions: str | Sequence[str],
        *,
        position_scale: float,
        velocity_scale: float,
        force_scale: float,
        conditions: Sequence[ArrayLike] = (),
        height: float | None = None,
    ) -> None:
        motions = [motions] if isinstance(motions, str) else motions
        self.network = network
        self.conditions = tuple(conditions)
        self.height = height
        self.motion_indices = tuple(_get_motion_index(name) for name in motions)
        self.position_scale = _validate_scale("position_scale", position_scale)
        self.velocity_scale = _validate_scale("velocity_scale", velocity_scale)
        self.force_scale = _validate_scale("force_scale", force_scale)

    def __call__(self, position: Float[Array, " motions"], velocity: Float[Array, " motions"]) -> Array:
        """Evaluate the force on the selected motions.

        Args:
            position: The selected motions' positions in m or rad, of shape (motions,).
            velocity: Their velocities in m/s or rad/s, of the same shape.

        Returns:
            The force (N) or moment (N m) on each, of the same shape.

        Raises:
            InputError: If the network's output has another shape.
        """
        inputs = [position / self.position_scale, velocity / self.velocity_scale, jnp.array(self.conditions)]
        outputs = self.network(jnp.concatenate(inputs))
        if outputs.shape != position.shape:
            raise InputError(
                f"a learned force's network must return one number for each of its {len(position)} motions, "
                f"but returns the shape {outputs.shape}.",
                parameter="network",
            )
        return self.force_scale * outputs

    def force(self, state: None, motion: Motion) -> Float[Array, " 6"]:
        """Return the forces (N) and moments (N m) at `motion`, on all six motions; those not selected get zero."""
        selection = jnp.asarray(np.eye(len(MOTIONS))[list(self.motion_indices)])
        return self(selection @ motion.position, selection @ motion.velocity) @ selection


def _get_motion_index(name: str) -> int:
    """Return the index of the motion `name` in MOTIONS, or raise InputError if it is unknown."""
    if name not in MOTIONS:
        raise InputError(f'there is no motion "{name}".', parameter="motions", advice=suggest_choice(name, MOTIONS))
    return MOTIONS.index(name)


def _validate_scale(parameter: str, scale: float) -> float:
    """Return `scale` as a float. Raise InputError for the argument `parameter` unless it is positive and finite."""
    scale = float(scale)
    if not 0 < scale < np.inf:
        raise InputError(f"{parameter} must be positive and finite, got {scale:g}.", parameter=parameter)
    return scale
