"""A forecaster's inputs and outputs: its channels with their units and scaling, the sample rate, window and horizon.

The field names of both classes are keys of a saved model's `model.json`.
"""

from dataclasses import dataclass
from functools import cached_property

import jax
import numpy as np


@dataclass(frozen=True)
class ModelChannel:
    """One input or target. Predictors read its scaled value, (value - mean) / scale, computed in float64.

    Attributes:
        name: The channel's name in a record.
        unit: The unit of `mean`, `scale` and the forecasts.
        ahead: The number of samples by which its value is known in advance.
        mean: Its mean over the fitting rows.
        scale: Its standard deviation over the fitting rows.
        bound: The limit on the magnitude of the scaled value, so that an input that was nearly constant in training
            cannot dominate the others. None for a target.
        recurrence: Autoregressive coefficients that predict its next sample from the previous ones, oldest first.
    """

    name: str
    unit: str
    ahead: int = 0
    mean: float = 0.0
    scale: float = 1.0
    bound: float | None = None
    recurrence: tuple[float, ...] = (1.0,)

    @property
    def label(self) -> str:
        """Its key in a streamed sample. A preview has a suffix, as in "wave+20", to tell it from the present value."""
        return f"{self.name}+{self.ahead}" if self.ahead else self.name


@dataclass(frozen=True)
class ForecastLayout:
    """The channels and sizes of a forecaster.

    Attributes:
        channels: The inputs, followed by any targets that are not inputs.
        inputs: The number of input channels.
        targets: The indices in `channels` of the channels to forecast.
        sample_rate: In Hz.
        window: The number of past samples that a forecast reads.
        horizon: The number of samples that it predicts.
    """

    channels: tuple[ModelChannel, ...]
    inputs: int
    targets: tuple[int, ...]
    sample_rate: float
    window: int
    horizon: int

    @property
    def target_channels(self) -> list[ModelChannel]:
        """The channels to forecast, in the order of a forecast's last axis."""
        return [self.channels[column] for column in self.targets]

    @property
    def input_channels(self) -> tuple[ModelChannel, ...]:
        """The channels that a forecast reads, in the order of a window's last axis."""
        return self.channels[: self.inputs]

    @property
    def target_input_columns(self) -> tuple[int, ...]:
        """The indices of the targets that are also inputs."""
        return tuple(column for column in self.targets if column < self.inputs)

    @property
    def are_targets_inputs(self) -> bool:
        """Whether every target is also an input."""
        return len(self.target_input_columns) == len(self.targets)

    @property
    def primary_columns(self) -> tuple[int, ...]:
        """The indices of the inputs that are decomposed and that set the width of intervals.

        These are the targets among the inputs, or every input if no target is one.
        """
        return self.target_input_columns or tuple(range(self.inputs))

    @property
    def longest_preview(self) -> int:
        """The most samples by which any channel is known in advance."""
        return max(channel.ahead for channel in self.channels)

    @cached_property
    def recurrences(self) -> np.ndarray:
        """Every channel's autoregressive coefficients, with shape (order, channels)."""
        return np.array([channel.recurrence for channel in self.channels]).T

    @property
    def target_scales(self) -> np.ndarray:
        """The targets' standard deviations in their units, with shape (targets,)."""
        _, scales, _ = self._scaling
        return scales[list(self.targets)]

    def scale_values[Values: (np.ndarray, jax.Array)](self, values: Values) -> Values:
        """Return `values`, whose last axis holds the leading channels in their units, standardised and bounded."""
        means, scales, bounds = self._scaling[:, : values.shape[-1]]
        return ((values - means) / scales).clip(-bounds, bounds)

    def unscale_targets[Values: (np.ndarray, jax.Array)](self, scaled_targets: Values) -> Values:
        """Return `scaled_targets`, whose last axis holds the targets, converted back to their units."""
        means, _, _ = self._scaling
        return scaled_targets * self.target_scales + means[list(self.targets)]

    @cached_property
    def _scaling(self) -> np.ndarray:
        """The rows mean, scale and bound, with shape (3, channels)."""
        return np.array([(channel.mean, channel.scale, channel.bound or np.inf) for channel in self.channels]).T
