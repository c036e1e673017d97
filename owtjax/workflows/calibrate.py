"""Calibration of a case: read the records, pair each with the case, and fit, with a checkpoint after each iteration."""

import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import xarray as xr
from tqdm.auto import tqdm

from owtjax.backend.placement import use_cpu_device
from owtjax.calibration.fit import check_keys_used, choose_objective, fit_parameters, scale_parameters
from owtjax.calibration.fitting import SearchState
from owtjax.calibration.linearization import Objective
from owtjax.calibration.parameters import Bounds, FitParameters, choose_parameters
from owtjax.calibration.result import Calibration
from owtjax.calibration.spectra import SpectralObjective
from owtjax.errors import InputError
from owtjax.io.records.record import read_record
from owtjax.io.records.sources import RecordSource
from owtjax.io.store.output import PathLike
from owtjax.simulation.builder import NamedForces
from owtjax.simulation.case import Case
from owtjax.simulation.keys import set_values
from owtjax.workflows.calibration_checkpoint import build_checkpoint_path, read_checkpoint, write_checkpoint
from owtjax.workflows.load import resolve_file_paths
from owtjax.workflows.record_pairing import apply_measured_wind, build_record_simulator
from owtjax.workflows.simulate import Forces, name_forces, read_inputs

MAX_SEED_COUNT = 100
MAX_NAMED_CHANNELS = 4  # a note counts the channels if there are more


@use_cpu_device()
def calibrate(
    case: Case,
    records: RecordSource | Sequence[RecordSource],
    fit: str | Sequence[str],
    *,
    match: Mapping[str, str] | None = None,
    bounds: Bounds | None = None,
    each: Mapping[str, Sequence[Any]] | None = None,
    forces: Forces = (),
    method: Literal["auto", "series", "spectra"] = "auto",
    seeds: int = 3,
    iterations: int = 60,
    checkpoints: PathLike | None = None,
    progress: bool = False,
) -> Calibration:
    """Fit keys of a case, or of your own forces, to one or more records.

    Args:
        case: The model. Its values are where the fit starts.
        records: Anything that `read_record` takes, or a list of such sources. All records share the fitted keys.
        fit: The dotted keys to fit, as a sequence or one comma-separated string. Each must be a continuous scalar.
        match: The case's channel for each record channel that has another name. Equal names are paired anyway.
        bounds: (lower, upper) by key, in the key's unit. None keeps the key's own limit.
        each: For keys that differ between records, such as "wind.file", one value for each record.
        forces: Your own loads, as `simulate` takes them. Their numbers have keys such as "forces.0.mass".
        method: Whether to match time series or spectra. "auto" takes series if the case has the record's own loads.
        seeds: The number of runs over which spectra are averaged, from 1 to 100.
        iterations: The maximum number of iterations.
        checkpoints: A directory for the state of the search. The same call then resumes an interrupted fit.
        progress: Whether to show a progress bar.

    Returns:
        The fitted case and forces, and each key's 90% interval. A fit that does not converge warns, and returns its
        best point with `converged` false.

    Raises:
        InputError: If an argument is invalid, a record shares no channel with the case, or a key changes no channel.
        SimulationError: If the run at the start values fails.
    """
    sources = list(records) if isinstance(records, list | tuple) else [records]
    _check_options(len(sources), method, seeds, iterations)
    loads = name_forces(forces)
    parameters = choose_parameters(case, read_inputs(case), loads, fit, bounds or {})
    overrides = _split_overrides(each or {}, len(sources), parameters.keys)
    case, loads = set_values(case, loads, parameters.start_by_key)
    datasets = _read_records(sources)

    with tqdm(desc="compiling", bar_format="{desc}: {n} iterations in {elapsed}{postfix}", disable=not progress) as bar:
        objectives, notes = _build_objectives(case, loads, datasets, overrides, parameters, match or {}, method, seeds)
        parameters = scale_parameters([objective.simulator for objective in objectives], parameters)

        checkpoint_path = build_checkpoint_path(checkpoints, objectives, parameters) if checkpoints else None
        if checkpoint_path and checkpoint_path.is_file():
            state = read_checkpoint(checkpoint_path)
            notes.append(f"An interrupted fit was resumed after iteration {state.iterations}.")
        else:
            state = SearchState(parameters.compute_coordinates(parameters.start))

        def report_iteration(state: SearchState) -> None:
            """Show the search `state` in the progress bar, and write it to the checkpoint."""
            bar.set_description_str("fitting", refresh=False)
            bar.set_postfix(parameters.compute_values_by_key(state.x), refresh=False)
            bar.update(state.iterations - bar.n)
            if checkpoint_path:
                write_checkpoint(state, checkpoint_path)

        calibration = fit_parameters(case, loads, objectives, parameters, state, iterations, report_iteration)
    if checkpoint_path:
        checkpoint_path.unlink(missing_ok=True)
    if not calibration.converged:
        warnings.warn(calibration.cautions[0], stacklevel=2)
    return replace(calibration, notes=notes)


def _check_options(record_count: int, method: str, seeds: int, iterations: int) -> None:
    """Raise `InputError` if `record_count` is zero, or if `method`, `seeds` or `iterations` is out of range."""
    if not record_count:
        raise InputError("records is empty: give at least one record to fit to.", parameter="records")
    if method not in ("auto", "series", "spectra"):
        raise InputError(f'method must be "auto", "series" or "spectra", not "{method}".', parameter="method")
    if not 1 <= seeds <= MAX_SEED_COUNT:
        raise InputError(f"seeds must be from 1 to {MAX_SEED_COUNT}, not {seeds}.", parameter="seeds")
    if not iterations >= 1:
        raise InputError(f"iterations must be at least 1, not {iterations}.", parameter="iterations")


def _split_overrides(
    each: Mapping[str, Sequence[Any]], record_count: int, fitted_keys: Sequence[str]
) -> list[dict[str, Any]]:
    """Turn `each`, with `record_count` values for every key, into one mapping of overrides for each record.

    None of its keys may be among `fitted_keys`. File paths are resolved against the working directory.
    """
    for key, values in each.items():
        if key in fitted_keys:
            raise InputError(
                f'"{key}" is fitted, so the records share it, and it cannot have a value for each.', parameter="each"
            )
        if isinstance(values, str) or not hasattr(values, "__len__") or len(values) != record_count:
            raise InputError(
                f'"{key}" needs one value for each of the {record_count} records, but has {values!r}.', parameter="each"
            )
    return [
        resolve_file_paths({key: list(values)[index] for key, values in each.items()}, Path())
        for index in range(record_count)
    ]


def _read_records(sources: Sequence[RecordSource]) -> list[xr.Dataset]:
    """Read `sources`. Records that share a source name are renamed "record 1", "record 2" and so on, by position."""
    records = [read_record(source) for source in sources]
    name_counts = Counter(record.attrs["source"] for record in records)
    return [
        record.assign_attrs(source=f"record {number}") if name_counts[record.attrs["source"]] > 1 else record
        for number, record in enumerate(records, start=1)
    ]


def _build_objectives(
    case: Case,
    loads: NamedForces,
    records: Sequence[xr.Dataset],
    overrides: Sequence[Mapping[str, Any]],
    parameters: FitParameters,
    match: Mapping[str, str],
    method: str,
    seed_count: int,
) -> tuple[list[Objective], list[str]]:
    """Pair `case` and `loads` with each of `records` under its `overrides`, and choose its objective.

    `match` and `method` are the arguments of `calibrate`. Return the objectives, and notes on what was assumed.
    """
    fits_ice = any(key.startswith("ice.") for key in parameters.keys)
    pairings = [
        build_record_simulator(
            case, loads, record, match, changes, use_stored_environment=len(records) > 1, stop_before_ice=not fits_ice
        )
        for record, changes in zip(records, overrides, strict=True)
    ]
    check_keys_used([simulator.build_run_arguments({}) for simulator, _ in pairings], parameters.keys)

    objectives = []
    notes = []
    for (simulator, pairing_notes), changes in zip(pairings, overrides, strict=True):
        notes += pairing_notes
        objective = choose_objective(simulator, parameters, method, seed_count)
        if isinstance(objective, SpectralObjective) and "wind.speed" not in (*parameters.keys, *changes):
            simulator, wind_notes = apply_measured_wind(simulator)
            if wind_notes:  # the wind sets the rotor speed, and so the masked bands
                notes += wind_notes
                objective = choose_objective(simulator, parameters, "spectra", seed_count)
        objectives.append(objective)
        notes.append(_describe_objective(objective))
    return objectives, notes


def _describe_objective(objective: Objective) -> str:
    """Return the note that gives the record, channels, time span and method of `objective`."""
    observed = objective.simulator.observed
    channel_count = len(observed.names)
    channels = f"{channel_count} channels" if channel_count > MAX_NAMED_CHANNELS else ", ".join(observed.names)
    scope = f"{observed.source}: {channels}, from {observed.time[0]:g} to {observed.time[-1]:g} s."
    if isinstance(objective, SpectralObjective):
        exclusion = ", without the rotor's harmonics" if objective.masked_bands else ""
        return f"{scope} The loads were taken as unknown, so spectra and means were matched{exclusion}."
    return f"{scope} The loads were taken as known, so time series were matched."
