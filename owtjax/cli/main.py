"""The `owtjax` command. A command's file imports what is heavy inside its function, so help answers at once."""

import atexit
import gc
import os
import sys
import warnings
from collections.abc import Sequence

import cyclopts
import platformdirs

from owtjax import __version__
from owtjax.errors import InputError, SimulationError

COMMANDS = {
    "run": "The main job: simulate, decompose, train, score and report.",
    "simulate": "Simulate a case and write its record.",
    "animate": "Animate the ice sheet breaking, and write its spheres for ParaView.",
    "modes": "Natural frequencies at rest.",
    "inspect": "Show what was read from a record.",
    "decompose": "Split one channel into its components.",
    "train": "Train a forecaster on records, and score it.",
    "forecast": "Forecast from a saved model.",
    "monitor": "Tell whether a saved model still applies to new records.",
    "calibrate": "Fit keys of a case to records, with intervals.",
    "sweep": "Run a case over many values, and summarise them.",
}


def build_application() -> cyclopts.App:
    """Return the parser of every command, with its options."""
    app = cyclopts.App(
        name="owtjax",
        help="Simulate offshore wind turbines and floating platforms, and forecast their motion.",
        version=__version__,
        default_parameter=cyclopts.Parameter(negative=()),
    )
    for order, (name, summary) in enumerate(COMMANDS.items()):
        app.command(f"owtjax.cli.{name}:{name}", name=name, help=summary, sort_key=order)
    return app


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command. The status is 2 for a user's mistake and 1 for a job that failed."""
    _configure_process()
    try:
        command, bound, _ = build_application().parse_args(arguments, exit_on_error=False, print_error=False)
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print(f"warning: {message}", file=sys.stderr)
            command(*bound.args, **bound.kwargs)
    except (InputError, cyclopts.CycloptsError) as error:
        return _report_error(error, 2)
    except BrokenPipeError:
        return 141
    except (SimulationError, OSError) as error:
        return _report_error(error, 1)
    except KeyboardInterrupt:
        return _report_error("interrupted", 130)
    return 0


def _report_error(error: object, status: int) -> int:
    """Print `error` on standard error, and return the exit `status`."""
    print(f"error: {error}", file=sys.stderr)
    return status


def _configure_process() -> None:
    """Set one CPU device for each core and a compilation cache that lasts between runs. Call it before JAX starts."""
    # Importing and tracing make millions of lasting objects, and searching them for garbage takes a fifth of a run.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    os.environ.setdefault("JAX_NUM_CPU_DEVICES", str(cores or 1))
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", platformdirs.user_cache_dir("owtjax"))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1")
