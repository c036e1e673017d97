"""The options, the disk cache and the output files that the scripts of both papers share."""

import hashlib
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import cyclopts
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import owtjax
from owtjax.io.store.output import write_file_atomically

NamedArrays = dict[str, np.ndarray]


@cyclopts.Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class ExperimentOptions:
    """The command-line options of every script."""

    quick: bool = False
    """Use short records, reduced ice and tiny networks, to check that the script runs."""
    preset: Literal["default", "paper"] = "default"
    """Network sizes for two cores, or the papers' own."""
    seeds: cyclopts.types.PositiveInt = 3
    """How many times each network is trained; once with --quick."""
    results: Path = Path("results/papers")
    """The output directory for tables, figures and the cache."""

    @property
    def size(self) -> str:
        """The name of the problem size: "quick", "default" or "paper"."""
        return "quick" if self.quick else self.preset


DEFAULT_OPTIONS = ExperimentOptions()


class CaptionedTable(NamedTuple):
    """A result table, and the line that is printed above it."""

    caption: str
    table: pd.DataFrame


def run_script(main: Callable[..., None]) -> None:
    """Call a script's `main` with the command line's arguments. Print an InputError, and exit with status 2."""
    app = cyclopts.App(default_command=main, help=sys.modules[main.__module__].__doc__)
    try:
        app(sys.argv[1:])
    except owtjax.InputError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)


def load_or_compute(options: ExperimentOptions, cache_key: object, compute: Callable[[], NamedArrays]) -> NamedArrays:
    """Return `compute()`, cached in `options.results` under the repr of `cache_key` and the version of owtjax."""
    digest = hashlib.sha256(repr((owtjax.__version__, cache_key)).encode()).hexdigest()[:20]
    path = options.results / "cache" / f"{digest}.npz"
    if not path.exists():
        with write_file_atomically(path) as temporary_path:
            np.savez(temporary_path, **compute())
    with np.load(path) as arrays:
        return dict(arrays)


def simulate_record(
    options: ExperimentOptions, case_name: str, overrides: Mapping[str, object], channel_names: Sequence[str]
) -> pd.DataFrame:
    """Return `channel_names` of a built-in case with `overrides`, over its analysis span, indexed by time. Cached."""

    def simulate_case() -> NamedArrays:
        result = owtjax.simulate(owtjax.load_case(case_name, overrides), progress=True)
        start, stop = result.case.get_analysis_span()
        in_span = (result.time >= start) & (result.time < stop)
        return {"time": result.time[in_span], **{name: np.asarray(result[name])[in_span] for name in channel_names}}

    columns = load_or_compute(options, (case_name, overrides, channel_names), simulate_case)
    return pd.DataFrame(columns, dtype=float).set_index("time")


def write_results(options: ExperimentOptions, script_path: str, figure: Figure, **tables: CaptionedTable) -> None:
    """Print `tables`, and write them as <keyword>.csv with `figure` to a directory named after `script_path`."""
    output_directory = options.results / options.size / Path(script_path).stem
    output_directory.mkdir(parents=True, exist_ok=True)
    for name, (caption, table) in tables.items():
        print(caption)
        print(table.to_string(float_format="{:.4g}".format, na_rep=""), end="\n\n")
        table.to_csv(output_directory / f"{name}.csv")
    figure.savefig(output_directory / "figure.png", dpi=110)
    print(f"Written to {output_directory}")
