"""A design study: many cases, grouped by shape, run in batches, and written to disk as they finish.

Under `jax.distributed` every process makes the same call. Each runs its own subset of the cases, and they communicate
only through the output directory, so no array crosses the network.
"""

import hashlib
import json
import sys
import tempfile
import time
from collections.abc import Hashable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd
from jaxtyping import Bool, Float
from tqdm.auto import tqdm

from owtjax import __version__
from owtjax.backend.placement import get_active_devices
from owtjax.channels import Channel
from owtjax.errors import InputError
from owtjax.ice import get_ice_model
from owtjax.io.store.csv_tables import write_csv
from owtjax.io.store.output import PathLike
from owtjax.io.store.sweep_store import SweepStore
from owtjax.simulation.batch import Batch, CaseGroup, Outcome, Variant, compute_batch_key
from owtjax.simulation.case import Case
from owtjax.simulation.keys import set_values
from owtjax.simulation.simulate import plan_run
from owtjax.simulation.statistics import STATISTICS
from owtjax.workflows.load import list_case_files, parse_case
from owtjax.workflows.simulate import Forces, check_channels, name_forces, read_inputs
from owtjax.workflows.sweep_rows import CaseTableSource, SweepRow, build_sweep_rows, extract_overrides

COMPILE_SECONDS = 12.0  # for each group of cases
CHUNK_SECONDS = 5.0  # between two writes, which bounds the work that an interruption loses
POLL_SECONDS = 0.3  # while waiting for another process
EXPENSIVE_ICE_COST = 0.1  # CPU seconds for each simulated second, above which a long sweep suggests a reduced model
MAX_ROW_BYTES = 30_000  # of one case, in its chunk and in summary.csv
MAX_SERIES_CHANNELS = 80  # in a case's record
VALUE_BYTES = 4
TIME_BYTES = 8


@dataclass(frozen=True)
class SweepDefinition:
    """A base case and the rows that override it. Cases are built on demand, to keep the memory use low."""

    base: Variant
    rows: list[SweepRow]
    series: bool | Sequence[str]  # whether to write each case's record, or which of its channels

    def build_variant(self, case_number: int) -> Variant:
        """Return the case and forces of the row at index `case_number`."""
        return set_values(*self.base, extract_overrides(self.rows[case_number]))


@dataclass(frozen=True)
class SweepPlan:
    """The groups of cases that share a compiled program, the files that they read, and each case's estimated cost."""

    groups: list[CaseGroup]
    input_paths: list[Path]
    cpu_seconds: Float[np.ndarray, " cases"]
    output_bytes: Float[np.ndarray, " cases"]


def sweep(
    case: Case,
    vary: Mapping[str, Any] | CaseTableSource | None = None,
    *,
    table: CaseTableSource | None = None,
    probability: Mapping[str, Sequence[float]] | None = None,
    forces: Forces = (),
    output: PathLike | None = None,
    series: bool | Sequence[str] = False,
    lanes: int | None = None,
    progress: bool = False,
) -> pd.DataFrame:
    """Run the cross product of `vary`, a `table` of cases, or each row of a table with each combination.

    Args:
        case: The base case.
        vary: The values of each dotted key, in its unit. The last key changes fastest. A table is accepted here too.
        table: A CSV path, a data frame or a list of mappings, with a column for each key and a row for each case. It
            may also have the columns "label" and "probability".
        probability: For some keys of `vary`, each value's fraction of the lifetime.
        forces: Your own loads, as `simulate` takes them. Their numbers have keys such as "forces.0.mass".
        output: A directory for summary.csv. The same call then resumes an interrupted sweep.
        series: True, or channel names, to write each case's record under `output`.
        lanes: The number of cases in one batch on one device. The default suits the device.
        progress: Whether to print a time estimate and show a progress bar.

    Returns:
        A row for each case: its number, keys and status, and each channel's mean, std, min, max and damage-equivalent
        load over the analysis span. A failed case has the reason as its status, and no statistics.

    Raises:
        InputError: If any case is invalid, `output` holds something else, or the disk is too small. Nothing has then
            been run.
    """
    if vary is not None and not isinstance(vary, Mapping):
        table = vary
        vary = None
    if series and output is None:
        raise InputError("series are written to files, so they need an output directory.", parameter="output")
    if lanes is not None and lanes < 1:
        raise InputError(f"lanes must be at least 1, not {lanes}.", parameter="lanes")
    read_inputs(case)  # so that an error in the base case is not attributed to the first row
    rows = build_sweep_rows(table, vary or {}, probability or {})
    definition = SweepDefinition((case, name_forces(forces)), rows, series)
    plan = _plan_sweep(definition)
    # Without a common directory, processes cannot share the work.
    rank = 0 if output is None else jax.process_index()
    process_count = 1 if output is None else jax.process_count()

    with ExitStack() as stack:
        directory = stack.enter_context(tempfile.TemporaryDirectory()) if output is None else output
        store = SweepStore(
            directory, partial(_describe_sweep, definition, plan.input_paths), [*plan.input_paths, table]
        )
        is_started = store.has_study()
        is_pending = np.ones(len(definition.rows), bool)
        if is_started:
            is_pending[list(store.read_finished_rows())] = False
        store.check_space(plan.output_bytes[is_pending].sum())
        if progress and rank == 0:
            print(_describe_remaining_work(plan, is_pending, process_count), file=sys.stderr)
        if rank == 0 and not is_started:
            store.create_study()
        while rank > 0 and not store.has_study():
            time.sleep(POLL_SECONDS)

        assignments = [
            [number for number in group.case_numbers[rank::process_count] if is_pending[number]]
            for group in plan.groups
        ]
        with tqdm(total=sum(map(len, assignments)), unit="case", disable=not progress or rank > 0) as bar:
            for group, case_numbers in zip(plan.groups, assignments, strict=True):
                if case_numbers:
                    _run_group(definition, group, case_numbers, store, lanes, bar)
        while process_count > 1 and len(store.read_finished_rows()) < len(definition.rows):
            time.sleep(POLL_SECONDS)

        summary = _build_summary(definition.rows, store.read_finished_rows())
        if rank == 0:
            metadata = {"case": case.to_toml(), "seed": case.seed, "simulated_by": store.version}
            write_csv(summary, store.path / "summary.csv", attrs=metadata, inputs=store.inputs)
    return summary


def _plan_sweep(definition: SweepDefinition) -> SweepPlan:
    """Validate every case of `definition` without running any, group them by shape, and estimate their costs."""
    groups: dict[Hashable, CaseGroup] = {}
    input_paths = set()
    cpu_seconds = []
    output_bytes = []
    for number, row in enumerate(definition.rows):
        try:
            case, forces = definition.build_variant(number)
            builder = read_inputs(case)
            run_plan = plan_run(case, builder)
        except InputError as error:
            overrides = ", ".join(f"{key}={value}" for key, value in row.items())
            raise error.add_context(f"case {number} ({overrides})") from None
        batch_key = compute_batch_key(case, forces, builder, run_plan)
        if batch_key not in groups:
            groups[batch_key] = CaseGroup((case, forces), run_plan)
            input_paths |= set(list_case_files(case))
            if not isinstance(definition.series, bool):
                check_channels(definition.series, case, forces)
        groups[batch_key].add_case(number, (case, forces))
        cpu_seconds.append(builder.estimate_cpu_seconds(case))
        output_bytes.append(_estimate_output_bytes(case, definition.series))
    return SweepPlan(list(groups.values()), sorted(input_paths), np.array(cpu_seconds), np.array(output_bytes, float))


def _estimate_output_bytes(case: Case, series: bool | Sequence[str]) -> int:
    """Return an upper bound on the disk space of one `case`: its statistics, and the channels that `series` selects."""
    if not series:
        return MAX_ROW_BYTES
    channel_count = MAX_SERIES_CHANNELS if series is True else len(series)
    return MAX_ROW_BYTES + (VALUE_BYTES * channel_count + TIME_BYTES) * case.samples


def _describe_sweep(definition: SweepDefinition, input_paths: list[Path], stored: Mapping[str, Any]) -> dict[str, Any]:
    """Return the contents of study.json for `definition`, with a fingerprint that covers the files at `input_paths`.

    `stored` is the directory's existing study.json, or is empty. The fingerprint uses its version, so that the two can
    be compared. Labels and probabilities are excluded, so a finished sweep can be reweighted without any run.
    """
    case, forces = definition.base
    version = stored.get("owtjax_version", __version__)
    case_text = case.to_toml()
    if version != __version__ and parse_case(stored["case"]).to_toml() == case_text:
        case_text = stored["case"]  # the same case, from a release with fewer keys
    description = {"case": case_text, "cases": len(definition.rows), "series": definition.series}
    overrides = [extract_overrides(row) for row in definition.rows]
    float_dtype = jax.dtypes.canonicalize_dtype(float)
    digest = hashlib.sha256(json.dumps([version, float_dtype, description, overrides], default=str).encode())
    for key_path, leaf in jax.tree.leaves_with_path(forces):
        digest.update(f"{key_path}{np.asarray(leaf).tolist() if hasattr(leaf, 'shape') else leaf}".encode())
    digest.update(str([type(force).__name__ for force in forces.values()]).encode())
    for path in filter(Path.is_file, input_paths):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return {**description, "fingerprint": digest.hexdigest()}


def _describe_remaining_work(plan: SweepPlan, is_pending: Bool[np.ndarray, " cases"], process_count: int) -> str:
    """Return the message that estimates how long `process_count` processes need for the cases marked `is_pending`."""
    pending_groups = [group for group in plan.groups if is_pending[group.case_numbers].any()]
    device_count = process_count * len(get_active_devices())
    seconds = COMPILE_SECONDS * len(pending_groups) + plan.cpu_seconds[is_pending].sum() / device_count
    message = (
        f"{is_pending.sum():,} of {len(is_pending):,} cases to run on {device_count} device(s): "
        f"about {_format_duration(seconds)} at CPU speed."
    )
    ice_models = [get_ice_model(group.example[0].ice) for group in pending_groups]
    if seconds > 3600 and any(model and model.cpu_cost > EXPENSIVE_ICE_COST for model in ice_models):
        message += " Most of that is the DEM. With ice.model=hendrikse or maattanen the ice is over 100 times faster."
    return message


def _format_duration(seconds: float) -> str:
    """Format a duration of `seconds` in hours, minutes or seconds, whichever suits its size."""
    if seconds > 1.5 * 3600:
        return f"{seconds / 3600:.1f} hours"
    if seconds > 100:
        return f"{seconds / 60:.0f} min"
    return f"{seconds:.0f} s"


def _run_group(
    definition: SweepDefinition,
    group: CaseGroup,
    case_numbers: list[int],
    store: SweepStore,
    lane_count: int | None,
    bar: tqdm,
) -> None:
    """Run the cases of `definition` at `case_numbers`, all in `group`, `lane_count` at a time on each device.

    Each case's series go to `store` at once, and the rows follow every `CHUNK_SECONDS`. `bar` advances once a case.
    """
    series = definition.series
    batch = Batch(group, read_inputs(group.example[0]), len(case_numbers), lane_count, bool(series))
    outcomes = batch.run_cases(map(definition.build_variant, case_numbers))
    rows = {}
    last_write_time = time.monotonic()
    for number, outcome in zip(case_numbers, outcomes, strict=True):
        if outcome.result is not None and not outcome.failure:
            record = outcome.result.to_xarray()
            store.write_series(number, record if isinstance(series, bool) else record[list(series)])
        rows[number] = _build_result_row(outcome)
        bar.update()
        if number == case_numbers[-1] or time.monotonic() - last_write_time > CHUNK_SECONDS:
            store.write_chunk(rows)
            rows = {}
            last_write_time = time.monotonic()


def _build_result_row(outcome: Outcome) -> SweepRow:
    """Return the status of one case's `outcome` and, unless it failed, its statistics to 7 digits by column title."""
    if outcome.failure:
        return {"status": outcome.failure}
    rounded = (float(f"{value:.7g}") for value in outcome.statistics)
    return {"status": "ok"} | dict(zip(_format_column_titles(outcome.channels), rounded, strict=True))


@lru_cache(maxsize=1)
def _format_column_titles(channels: tuple[Channel, ...]) -> list[str]:
    """Return the summary's title for each statistic of each of `channels`, such as "heave_max [m]"."""
    return [f"{channel.name}_{statistic} [{channel.unit}]" for channel in channels for statistic in STATISTICS]


def _build_summary(rows: list[SweepRow], results: Mapping[int, SweepRow]) -> pd.DataFrame:
    """Return the table that joins each case's number, its overrides in `rows`, and its entry in `results`."""
    case_numbers = range(len(rows))
    overrides = pd.DataFrame({"case": case_numbers}).join(pd.DataFrame(rows))
    return overrides.join(pd.DataFrame([results[number] for number in case_numbers]))
