"""Learning an ice force from records of DEM runs, and keeping it in a file."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from zipfile import BadZipFile

import jax.numpy as jnp
import numpy as np
import xarray as xr
from jaxtyping import Array, Scalar
from tqdm.auto import tqdm

from owtjax.backend.placement import use_cpu_device
from owtjax.dynamics import Load, Motion
from owtjax.errors import InputError
from owtjax.forecast.named_arrays import flatten_to_named_arrays, restore_from_named_arrays
from owtjax.ice import IceTable, get_ice_model
from owtjax.ice.learned.model import LearnedIce
from owtjax.ice.learned.training import ROLLOUT_LENGTH, train_ice
from owtjax.io.records.record import get_channel, read_record
from owtjax.io.records.sources import RecordSource
from owtjax.io.store.format_version import add_version_attrs, check_format
from owtjax.io.store.output import PathLike, write_file_atomically
from owtjax.simulation.case import Case
from owtjax.simulation.simulate import plan_run
from owtjax.units import convert_units
from owtjax.workflows.load import parse_case
from owtjax.workflows.simulate import read_inputs, simulate

MIN_STEP_COUNT = 4 * ROLLOUT_LENGTH  # of ice in a record
IMPULSE_FORCE = 1e6  # N
STOP_MARGIN = 0.1  # s left out before ice.stop, in which the load fades
MAX_SAMPLE_GAP = 1.5  # sample intervals, beyond which a sample is missing
PER_RUN_KEYS = ("speed", "start", "stop")  # of [ice], which may differ between the records


class WaterlineImpulse(Load):
    """A force along x at the waterline, for the first step only."""

    magnitude: float  # N
    height: float = 0.0

    def init(self, motion: Motion) -> Scalar:
        """Return the force in N before the first step, which is zero."""
        return jnp.zeros(())

    def advance(self, state: Scalar, motion: Motion, dt: float) -> Scalar:
        """Return the force in N for the step from `motion.time`: `magnitude` in the first, and then zero."""
        return self.magnitude * (motion.time < dt / 2)

    def force(self, state: Scalar, motion: Motion) -> Array:
        """Return the force and moment at the waterline: `state` (N) along x, and zeros."""
        return state * np.eye(6)[0]


@use_cpu_device()
def learn_ice(
    records: Sequence[RecordSource], *, updates: int = 10_000, seed: int = 0, progress: bool = False
) -> LearnedIce:
    """Train an ice force on records that `simulate` made of one turbine in one ice, at several drift speeds.

    Args:
        records: Files or datasets. Each must hold every step of its run, which at the default `turbine.time_step` is a
            `sample_rate` of 120.
        updates: About how many steps of Adam each of the two training stages takes.
        seed: Of the initial weights and the batches.
        progress: Whether to show a progress bar.

    Returns:
        A load for a case whose `ice.model` is "none", with the first record's drift speed.

    Raises:
        InputError: If a record is not a complete simulation in ice, or the records differ in their turbine or ice.
    """
    if not isinstance(records, list | tuple) or not records:
        raise InputError(f"records must be a non-empty list, got {records!r:.60}.", parameter="records")
    if updates < 1:
        raise InputError(f"updates must be at least 1, got {updates}.", parameter="updates")
    datasets = [read_record(source) for source in records]
    cases = [_parse_training_case(record) for record in datasets]
    runs = [_extract_ice_series(record, case) for record, case in zip(datasets, cases, strict=True)]
    first_case = cases[0]
    for record, case in zip(datasets, cases, strict=True):
        if _get_shared_settings(case) != _get_shared_settings(first_case):
            raise InputError(
                f"{record.attrs['source']} has another turbine or another ice than {datasets[0].attrs['source']}.",
                parameter="records",
                advice="The runs may differ in ice.speed, start and stop, and in their wind, sea and seed.",
            )
    show_progress = partial(tqdm, desc="learning", unit="round", disable=not progress)
    impulse_response = _simulate_impulse_response(first_case)
    ice = train_ice(runs, impulse_response, 1 / first_case.sample_rate, updates, seed, show_progress)
    return replace(ice, speed=first_case.ice.speed)


def save_ice(ice: LearnedIce, path: PathLike) -> None:
    """Write a learned ice force to a file.

    Args:
        ice: The result of `learn_ice`.
        path: The file to write, in NumPy's .npz format.
    """
    with write_file_atomically(path) as temporary, temporary.open("wb") as file:
        np.savez(file, **add_version_attrs({"step": ice.step, **flatten_to_named_arrays(ice)}))


def load_ice(path: PathLike) -> LearnedIce:
    """Read a learned ice force from a file.

    Args:
        path: A file that `save_ice` wrote.

    Returns:
        The load, with the speed, start, stop and seed that it was saved with.

    Raises:
        InputError: If the file is missing, is of another kind, or has a later format.
    """
    try:
        with np.load(path, allow_pickle=False) as file:
            arrays = dict(file)
        check_format(arrays, path)
        ice = restore_from_named_arrays(LearnedIce.create_untrained(float(arrays["step"])), arrays)
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, EOFError, BadZipFile) as error:
        raise InputError(f"{path} is not an ice force that save_ice wrote: {error}") from None
    speed, start, stop, seed = (float(arrays[name]) for name in ("speed", "start", "stop", "seed"))
    return replace(ice, speed=speed, start=start, stop=stop, seed=seed)


def _simulate_impulse_response(case: Case) -> np.ndarray:
    """Return the waterline's speed along x in `case` without its ice, in m/s per N held for the first step."""
    ice_free = case.set({"ice": IceTable(model="none"), "duration": ROLLOUT_LENGTH / case.sample_rate})
    forced = simulate(ice_free, [WaterlineImpulse(IMPULSE_FORCE)])["waterline_vx"]
    unforced = simulate(ice_free, [WaterlineImpulse(0.0)])["waterline_vx"]
    return (np.asarray(forced) - np.asarray(unforced))[1:] / IMPULSE_FORCE


def _parse_training_case(record: xr.Dataset) -> Case:
    """Return the case stored in `record`. Raise an InputError unless it has ice along x, recorded at every step."""
    source = record.attrs["source"]
    case = parse_case(record.attrs["case"]) if "case" in record.attrs else None
    if case is None or get_ice_model(case.ice) is None:
        raise InputError(f"{source} is not a record that simulate made of a turbine in ice.", parameter="records")
    if case.ice.heading or case.ice.ramp:
        raise InputError(
            f"{source} has ice.heading = {case.ice.heading:g} and ice.ramp = {case.ice.ramp:g}; both must be 0.",
            parameter="records",
        )
    step_rate = 1 / plan_run(case, read_inputs(case)).clock.step
    if not np.allclose([record.attrs["sample_rate"], case.sample_rate], step_rate, rtol=1e-4):
        raise InputError(
            f"{source} does not hold every step of its run.",
            parameter="records",
            advice=f"Simulate it with sample_rate = {step_rate:g}.",
        )
    return case


def _get_shared_settings(case: Case) -> dict[str, object]:
    """Return the values of `case` that all training records must share: the turbine, most ice keys, the sample rate."""
    ice = {name: value for name, value in case.ice.to_dict().items() if name not in PER_RUN_KEYS}
    return {"turbine": case.turbine.to_dict(), "ice": ice, "sample_rate": case.sample_rate}


def _extract_ice_series(record: xr.Dataset, case: Case) -> np.ndarray:
    """Return the force (N) and the ice's speed relative to the pile (m/s) in `record`, while the ice of `case` acts.

    The shape is (2, steps). Raise an InputError if that span is too short, or has a missing sample.
    """
    stop = None if case.ice.stop is None else case.ice.stop - STOP_MARGIN
    span = record.sel(time=slice(case.ice.start, stop))
    force_channel = get_channel(span, "ice_force_x")
    speed_channel = get_channel(span, "waterline_vx")
    force = convert_units(force_channel.values, force_channel.units, "N")
    pile_speed = convert_units(speed_channel.values, speed_channel.units, "m/s")
    has_gap = (np.diff([case.ice.start, *span.time.values]) >= MAX_SAMPLE_GAP / case.sample_rate).any()
    if len(force) < MIN_STEP_COUNT or has_gap or not np.isfinite(np.stack([force, pile_speed])).all():
        raise InputError(
            f"{record.attrs['source']} must hold {MIN_STEP_COUNT / case.sample_rate:g} s or more from when its ice "
            "arrives, with no sample missing.",
            parameter="records",
        )
    return np.array([force, case.ice.speed - pile_speed], float)
