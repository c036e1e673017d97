"""The checkpoint of a calibration: one JSON file, named by a fingerprint of the fit's inputs."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np

from owtjax.calibration.fitting import SearchPhase, SearchState
from owtjax.calibration.linearization import Objective
from owtjax.calibration.parameters import FitParameters
from owtjax.calibration.spectra import SpectralObjective
from owtjax.io.store.output import PathLike, write_file_atomically

CHECKPOINT_FORMAT = "0.2.0"  # the release that defined the stored fields


def build_checkpoint_path(directory: PathLike, objectives: Sequence[Objective], parameters: FitParameters) -> Path:
    """Return a path in `directory` that differs for any other `objectives` (records and cases) or `parameters`."""
    digest = hashlib.sha256(f"{CHECKPOINT_FORMAT}{parameters.keys}".encode())
    arrays = [parameters.start, parameters.lower, parameters.upper, parameters.scale]
    for objective in objectives:
        simulator = objective.simulator
        observed = simulator.observed
        seeds = objective.seeds if isinstance(objective, SpectralObjective) else None
        digest.update(f"{simulator.case.to_toml()}{observed.names}{seeds}".encode())
        arrays += [observed.time, observed.values, *jax.tree.leaves((simulator.builder, simulator.forces))]
    for array in arrays:
        digest.update(np.asarray(array).tobytes())
    return Path(directory, f"{digest.hexdigest()[:32]}.json")


def write_checkpoint(state: SearchState, path: Path) -> None:
    """Write the search `state` to `path` atomically."""
    fields = {
        "x": state.x,
        "stage": state.stage,
        "iterations": state.iterations,
        "reach": state.step_scale,
        "converged": state.converged,
        "leg": state.phase,
        "first": state.x_before_restart,
    }
    with write_file_atomically(path) as temporary_path:
        temporary_path.write_text(json.dumps(fields, default=np.ndarray.tolist))


def read_checkpoint(path: Path) -> SearchState:
    """Return the search state that `write_checkpoint` stored at `path`."""
    fields = json.loads(path.read_bytes())
    return SearchState(
        x=np.array(fields["x"]),
        stage=fields["stage"],
        iterations=fields["iterations"],
        step_scale=np.array(fields["reach"]),
        converged=fields["converged"],
        phase=SearchPhase(fields["leg"]),
        x_before_restart=None if fields["first"] is None else np.array(fields["first"]),
    )
