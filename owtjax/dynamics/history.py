"""What the time loop records: channels, fault times and final load states."""

import math
from typing import Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Scalar

from owtjax.channels import Channel, Fault
from owtjax.dynamics.load import ChannelValues, FaultFlags, LoadState
from owtjax.errors import InputError, SimulationError


class SampleRows(eqx.Module):
    """The channels and fault flags of one sample, or of several stacked. Each is one array, stored with one write."""

    values: Float[Array, "*samples channels"]
    flags: Bool[Array, "*samples faults"]
    channel_types: tuple[Channel, ...] = eqx.field(static=True)
    fault_types: tuple[Fault, ...] = eqx.field(static=True)

    @classmethod
    def stack_parts(cls, part_values: list[ChannelValues], part_flags: list[FaultFlags]) -> Self:
        """Return the row of one sample, from the channels and the faults of the structure and of each load."""
        values = {_as_channel(key): value for part in part_values for key, value in part.items()}
        flags = [(_as_fault(key), flag) for part in part_flags for key, flag in part.items()]
        names = [channel.name for channel in values]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise InputError(f'two channels are named "{repeated[0]}". Rename the sensor or force that gives one.')
        labels = [*names, *(fault.message for fault, _ in flags)]
        for label, (_, value) in zip(labels, [*values.items(), *flags], strict=True):
            if jnp.ndim(value):
                raise InputError(f'"{label}" must be one number a sample, but has shape {jnp.shape(value)}.')
        return cls(
            jnp.array(list(values.values())),
            jnp.array([flag for _, flag in flags]),
            tuple(values),
            tuple(fault for fault, _ in flags),
        )


class History(eqx.Module):
    """Recorded channels, fault times and final load states.

    Attributes:
        series: Each channel's samples, by name.
        faults: The time in s at which each fault was first seen, or infinity, by its code.
        states: Each load's last state, by the load's name.
        channel_types: The channels of `series`, in the record's order.
        fault_types: The faults of `faults`.
    """

    series: dict[str, Float[Array, "*batch samples"]]
    faults: dict[str, Float[Array, "*batch"]]
    states: dict[str, LoadState]
    channel_types: tuple[Channel, ...] = eqx.field(static=True)
    fault_types: tuple[Fault, ...] = eqx.field(static=True)

    @classmethod
    def from_rows(cls, rows: SampleRows, sample_count: int, sample_rate: float, states: dict[str, LoadState]) -> Self:
        """Return the history of the first `sample_count` of the stacked `rows`, which are `sample_rate` Hz apart."""
        series = {
            channel.name: rows.values[..., index].reshape(-1)[:sample_count]
            for index, channel in enumerate(rows.channel_types)
        }
        fault_times: dict[str, Scalar] = {}
        for index, fault in enumerate(rows.fault_types):
            flags = rows.flags[..., index].reshape(-1)[:sample_count]
            first_time = jnp.where(flags.any(), flags.argmax() / sample_rate, jnp.inf)
            fault_times[fault.code] = jnp.minimum(first_time, fault_times.get(fault.code, jnp.inf))
        return cls(series, fault_times, states, rows.channel_types, rows.fault_types)

    @property
    def channels(self) -> dict[str, Float[Array, "*batch samples"]]:
        """Each channel's samples, keyed by its header, such as "ice_force_x [N]"."""
        return {channel.header: self.series[channel.name] for channel in self.channel_types}

    @property
    def ok(self) -> Bool[Array, "*batch"]:
        """Whether no fault was ever seen."""
        return jnp.isinf(jnp.stack(list(self.faults.values()))).all(axis=0)

    def find_failure(self, start_time: float = 0.0) -> SimulationError | None:
        """Return the error for the earliest fault of a concrete run or batch, or None if it had none.

        `start_time` is the time in s of the first sample.
        """
        time, message, code = min(
            (float(np.min(self.faults[fault.code])), fault.message, fault.code) for fault in self.fault_types
        )
        if not math.isfinite(time):
            return None
        return SimulationError(f"the run failed at {start_time + time:.6g} s: {message.rstrip('.')}.", code=code)


def _as_channel(key: Channel | str) -> Channel:
    """Return the channel of a key of `Load.channels`, which a user writes as a header."""
    return key if isinstance(key, Channel) else Channel.parse_header(key)


def _as_fault(key: Fault | str) -> Fault:
    """Return the fault of a key of `Load.faults`. A user writes a message, which also serves as its code."""
    return key if isinstance(key, Fault) else Fault(key, key)
