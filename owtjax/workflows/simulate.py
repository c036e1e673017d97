"""Simulating a case: read the files that it names, then run it."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from functools import partial

import diffrax
import jax
import numpy as np
from tqdm.auto import tqdm

from owtjax.backend.placement import use_cpu_device
from owtjax.dynamics import Load
from owtjax.dynamics.integrators import choose_integrator
from owtjax.errors import InputError, suggest_choice
from owtjax.ice import get_ice_model
from owtjax.simulation.builder import NamedForces, StructureBuilder
from owtjax.simulation.case import Case
from owtjax.simulation.keys import FORCE_PREFIX
from owtjax.simulation.result import Mode, Result
from owtjax.simulation.simulate import run_case

Forces = Sequence[Load] | Mapping[str, Load]


def simulate(
    case: Case,
    forces: Forces = (),
    *,
    solver: diffrax.AbstractSolver | None = None,
    stepsize_controller: diffrax.AbstractStepSizeController | None = None,
    progress: bool = False,
) -> Result:
    """Run a case. It works under `jit`, `vmap` and `grad`.

    Args:
        case: What to simulate, from `load_case`.
        forces: Loads of your own, as a list or by name.
        solver: A diffrax solver to use through `diffeqsolve`, in place of the structure's fast fixed-step one.
        stepsize_controller: That solver's controller, such as `diffrax.PIDController`. Its times are in s, from the
            start of each of the case's time steps. By default the solver takes each time step whole.
        progress: Whether to show a progress bar, which also lets Ctrl-C stop the run promptly.

    Returns:
        The channels by name, each of shape (samples,) and in the unit that `result.units` gives.

    Raises:
        InputError: If the case, one of its files or an argument is wrong.
        SimulationError: If the run fails. Under a JAX transformation nothing can be raised, so there `result.ok` is
            false, `result.faults` gives the time of each fault, and every channel is NaN.
    """
    builder = read_inputs(case)
    named_forces = name_forces(forces)
    integrator = choose_integrator(solver, stepsize_controller)
    progress_bar = partial(tqdm, desc="simulating", unit="block") if progress else None
    ice_model = get_ice_model(case.ice)
    with nullcontext() if ice_model and ice_model.fills_accelerator else use_cpu_device(case, named_forces):
        return run_case(case, builder, named_forces, integrator, progress_bar)


@use_cpu_device()
def modes(case: Case) -> list[Mode]:
    """Return the natural modes of a case at rest.

    Args:
        case: A turbine or floater case, with concrete values.

    Returns:
        The modes, lowest first, each with its `name`, `frequency_hz` and `damping_ratio`.
    """
    return read_inputs(case).compute_modes(case)


def check_channels(names: Sequence[str], case: Case, forces: NamedForces | None = None) -> None:
    """Raise `InputError` if one of `names` is not a channel of `case` with `forces`. The case is only traced."""
    channels = jax.eval_shape(lambda: run_case(case, read_inputs(case), forces or {}).series)
    if unknown := [name for name in names if name not in channels]:
        raise InputError(f'this case has no channel "{unknown[0]}".', advice=suggest_choice(unknown[0], channels))


def read_inputs(case: Case) -> StructureBuilder:
    """Read the files that `case` names, and return the builder of its structure, which holds their arrays."""
    if not isinstance(case, Case):
        raise InputError(f"expected a case from owtjax.load_case, but got {type(case).__name__}.", parameter="case")
    builder: StructureBuilder
    # What is read is cached, so it must hold no tracer. Each structure's readers load only when they are needed.
    with jax.ensure_compile_time_eval():
        if case.floater is None:
            from owtjax.workflows.monopile_inputs import read_monopile_inputs

            builder = read_monopile_inputs(case)
        else:
            from owtjax.workflows.platform_inputs import read_platform_inputs

            builder = read_platform_inputs(case)
    # JAX remembers an array's first precision by its identity, so each run gets its own view of the cached ones.
    return jax.tree.map(lambda array: np.asarray(array).view(), builder)


def name_forces(forces: Forces) -> NamedForces:
    """Return `forces` by the names that their keys and states go under: "forces.0", or "forces.damper" from a dict."""
    items = forces.items() if isinstance(forces, Mapping) else enumerate(forces)
    named_forces = {f"{FORCE_PREFIX}{name}": force for name, force in items}
    for name, force in named_forces.items():
        if not isinstance(force, Load):
            raise InputError(
                f"{name} must be an instance of a subclass of owtjax.Load, but is {force!r}.", parameter=name
            )
    return named_forces
