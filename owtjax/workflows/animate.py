"""Watching the DEM: a run that keeps the sheet at every frame."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from owtjax.dynamics import History
from owtjax.dynamics.time_loop import run_samples
from owtjax.errors import InputError
from owtjax.ice import get_ice_model
from owtjax.ice.dem.model import DiscreteElementIce
from owtjax.ice.dem.snapshot import SheetSnapshot, take_snapshot
from owtjax.simulation.case import Case
from owtjax.simulation.simulate import RunArguments, compile_physics, initialize_system, plan_run
from owtjax.workflows.simulate import read_inputs

MAX_FRAME_COUNT = 2000

_run_samples_compiled = compile_physics(run_samples)


@dataclass(frozen=True)
class Frame:
    """The sheet and its force at one time."""

    time: float  # s since the ice arrived
    force: float  # N, along the drift
    sheet: SheetSnapshot


def simulate_ice_frames(case: Case, duration: float = 10.0, frames: int = 100) -> Iterator[Frame]:
    """Yield up to `frames` frames of the first `duration` seconds of `case`'s ice, which here arrives at time zero.

    The time between frames is rounded up to a whole number of the simulation's samples.
    """
    if get_ice_model(case.ice) is not DiscreteElementIce:
        raise InputError(
            f'only ice.model = "dem" has spheres to show, and this case has "{case.ice.model}".', parameter="ice.model"
        )
    if not 0 < duration < math.inf:
        raise InputError(f"an animation needs a duration above zero, not {duration}.", parameter="duration")
    if not 1 <= frames <= MAX_FRAME_COUNT:
        raise InputError(f"an animation needs from 1 to {MAX_FRAME_COUNT:,} frames, not {frames}.", parameter="frames")
    ice_times = {"ice.start": 0.0, "ice.stop": 2 * duration}
    case = case.set({"duration": duration, "analysis.start": 0.0, "analysis.stop": duration} | ice_times)
    builder = read_inputs(case)
    plan = plan_run(case, builder)
    system, carry = initialize_system(RunArguments.from_case(case, {}, builder, plan))

    clock = plan.clock
    interval_count = max(clock.sample_count - 1, 1)
    samples_per_frame = math.ceil(interval_count / frames)
    for first_index in range(0, interval_count, samples_per_frame):
        indices = first_index + np.arange(samples_per_frame, dtype=np.int32)
        carry, rows = _run_samples_compiled(system, clock, carry, indices)
        history = History.from_rows(rows, samples_per_frame, clock.sample_rate, {})
        if error := history.find_failure(start_time=first_index / clock.sample_rate):
            raise error
        ice = carry.states["ice"]
        yield Frame(
            (first_index + samples_per_frame) / clock.sample_rate, float(ice.force[0]), take_snapshot(ice.model)
        )
