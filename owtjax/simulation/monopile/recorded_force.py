"""A measured horizontal force on the support structure."""

from jax.typing import ArrayLike
from jaxtyping import Array, Float, Scalar

from owtjax.backend.interpolation import interpolate_table
from owtjax.channels import Channel
from owtjax.dynamics import Load, Motion

FORCE_CHANNELS = Channel("force_x", "N"), Channel("force_y", "N")


class RecordedForce(Load):
    """A force along x and y, interpolated linearly in a record that starts at time zero."""

    values: Float[ArrayLike, "samples 2"]  # N
    sample_rate: ArrayLike  # Hz
    scale: ArrayLike

    def force(self, state: None, motion: Motion) -> Array:
        return interpolate_table(self.values, motion.time * self.sample_rate) * self.scale

    def channels(self, state: None, motion: Motion) -> dict[Channel, Scalar]:
        return dict(zip(FORCE_CHANNELS, self.force(state, motion), strict=True))
