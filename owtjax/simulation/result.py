"""What a simulation returns: channels on one time axis, and whether the run failed."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import equinox as eqx
import numpy as np
from jaxtyping import Array, Bool, Float

from owtjax.dynamics import History
from owtjax.dynamics.load import LoadState
from owtjax.errors import InputError, suggest_choice
from owtjax.simulation.case import Case

if TYPE_CHECKING:
    import xarray

    from owtjax.turbine.modes import ModeShape

INDEX_TOLERANCE = 1e-6  # samples: a time this near a sample counts as on it


@dataclass(frozen=True)
class Mode:
    """A natural mode at rest.

    Attributes:
        name: The motion that holds most of its energy, such as "tower_fore_aft_1" or "roll".
        frequency_hz: The undamped frequency.
        damping_ratio: The fraction of critical damping.
        shape: A turbine's displacements for drawing, or a floater's six motions.
    """

    name: str
    frequency_hz: float
    damping_ratio: float
    shape: "ModeShape | np.ndarray | None" = None


class Result(eqx.Module):
    """Channels by name: `result["tower_top_x"]` is a JAX array at the case's sample rate.

    Attributes:
        case: The case that was run.
        history: The run at `fine_rate`.
        fine_rate: A multiple in Hz of the case's sample rate, so that extremes and fatigue do not depend on that rate.
    """

    case: Case
    history: History
    fine_rate: float = eqx.field(static=True)

    @property
    def series(self) -> dict[str, Float[Array, "*batch fine_samples"]]:
        """Each channel at `fine_rate`, by name."""
        return self.history.series

    @property
    def faults(self) -> dict[str, Float[Array, "*batch"]]:
        """The time in s at which each fault was first seen, or infinity, by its code."""
        return self.history.faults

    @property
    def states(self) -> dict[str, LoadState]:
        """Each load's last state, by the load's name."""
        return self.history.states

    @property
    def units(self) -> dict[str, str]:
        """Each channel's unit, by name, in the record's order."""
        return {channel.name: channel.unit for channel in self.history.channel_types}

    @property
    def time(self) -> Float[np.ndarray, " samples"]:
        """The time of each sample in s, in float64."""
        return np.arange(self.case.samples) / self.case.sample_rate

    @property
    def ok(self) -> Bool[Array, "*batch"]:
        """Whether the run had no fault. Inside `jit`, `vmap` or `grad` no error can be raised, so test this."""
        return self.history.ok

    def fine(self, name: str) -> Float[Array, "*batch fine_samples"]:
        """Return the channel `name` at `fine_rate`, in its own unit."""
        if name not in self.series:
            raise InputError(
                f'the result has no channel "{name}".', parameter="name", advice=suggest_choice(name, self)
            )
        return self.series[name]

    def span(self, name: str, start: float, stop: float) -> Float[Array, "*batch span_samples"]:
        """Return the channel `name` at `fine_rate`, from the time `start` to `stop` in s, both included."""
        first, last = compute_index_span(start, stop, self.fine_rate)
        return self.fine(name)[..., first : last + 1]

    def check(self) -> None:
        """Raise `SimulationError` for the earliest fault of a concrete run."""
        if error := self.history.find_failure():
            raise error

    def to_xarray(self) -> "xarray.Dataset":
        """Return the run as a record at the case's sample rate, with the case and the seed in its attributes."""
        import xarray

        self.check()
        channels = {name: ("time", np.asarray(self[name]), {"units": unit}) for name, unit in self.units.items()}
        attributes = {"sample_rate": self.case.sample_rate, "case": self.case.to_toml(), "seed": int(self.case.seed)}
        return xarray.Dataset(channels, {"time": ("time", self.time, {"units": "s"})}, attributes)

    def __getitem__(self, name: str) -> Float[Array, "*batch samples"]:
        stride = round(self.fine_rate / self.case.sample_rate)
        return self.fine(name)[..., : (self.case.samples - 1) * stride + 1 : stride]

    def __iter__(self) -> Iterator[str]:
        return iter(self.units)

    def __repr__(self) -> str:
        return f"Result({self.case.duration:g} s at {self.case.sample_rate:g} Hz: {', '.join(self)})"


def compute_index_span(start: float, stop: float, sample_rate: float) -> tuple[int, int]:
    """Return the indices of the first and the last sample at `sample_rate` Hz from the time `start` to `stop` in s."""
    return math.ceil(start * sample_rate - INDEX_TOLERANCE), math.floor(stop * sample_rate + INDEX_TOLERANCE)
