"""Derivatives of a run's statistics by paired differences over seeds, for where an exact gradient misleads or fails.

    slope = mean over seeds of (f(x + δ) − f(x − δ)) / 2δ

Both runs of a pair share their wind, sea and ice flaws (common random numbers), so most of the noise in f cancels.
"""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from jax.typing import ArrayLike
from tqdm.auto import tqdm

from owtjax.calibration.fit import check_keys_used, has_chaotic_ice
from owtjax.calibration.parameters import choose_parameters
from owtjax.errors import InputError
from owtjax.simulation.case import Case
from owtjax.simulation.keys import FORCE_PREFIX, set_values
from owtjax.simulation.result import Result
from owtjax.simulation.simulate import RunArguments, plan_run
from owtjax.workflows.simulate import Forces, name_forces, read_inputs, simulate

SMOOTH_SPAN = 0.01
CHAOTIC_SPAN = 0.15


def ensemble_gradient(
    statistic: Callable[[Result], ArrayLike],
    case: Case,
    keys: str | Sequence[str],
    *,
    seeds: int = 8,
    span: float | None = None,
    forces: Forces = (),
    progress: bool = False,
) -> pd.DataFrame:
    """Estimate the derivatives of a statistic by central differences, averaged over seeds.

    It takes two runs for each key and seed.

    Args:
        statistic: A function from a run's result to a scalar.
        case: The case at which to differentiate. Seeds count up from its own.
        keys: Dotted keys with nonzero scalar values, as a sequence or one comma-separated string.
        seeds: The number of seeds, at least 2.
        span: The relative step in each direction, between 0 and 1, clipped to the key's limits. The default is 0.01,
            or 0.15 in chaotic ice.
        forces: Your own loads, as `simulate` takes them.
        progress: Whether to show a progress bar.

    Returns:
        A row for each key, with its `value`, the `slope` in the statistic's unit per unit of the key, and that slope's
        standard `error`.

    Raises:
        InputError: If `seeds` or `span` is out of range, or a key is unknown, discrete, zero or unused.
        SimulationError: If a run fails.
    """
    builder = read_inputs(case)
    loads = name_forces(forces)
    if span is None:
        span = CHAOTIC_SPAN if has_chaotic_ice(case) else SMOOTH_SPAN
    if seeds < 2:
        raise InputError(f"seeds must be at least 2 for a standard error, not {seeds}.", parameter="seeds")
    if not 0 < span < 1:
        raise InputError(f"span must be between 0 and 1, not {span}.", parameter="span")
    parameters = choose_parameters(case, builder, loads, keys, {})
    for key, value in parameters.start_by_key.items():
        if value == 0:
            raise InputError(
                f'"{key}" is 0, so the relative step span={span:g} gives no perturbation.',
                parameter=key,
                advice="Give it a typical value.",
            )
    start_case, start_loads = set_values(case, loads, parameters.start_by_key)
    check_keys_used(
        [RunArguments.from_case(start_case, start_loads, builder, plan_run(case, builder))], parameters.keys
    )
    lower_values = np.clip(parameters.start * (1 - span), parameters.lower, parameters.upper)
    upper_values = np.clip(parameters.start * (1 + span), parameters.lower, parameters.upper)

    def evaluate_statistic(key: str, value: float, seed: int) -> float:
        """Simulate with `key` set to `value` and with this `seed`, and return the statistic."""
        trial_case, trial_loads = set_values(case, loads, {key: float(value), "seed": seed})
        trial_forces = {name.removeprefix(FORCE_PREFIX): load for name, load in trial_loads.items()}
        return float(np.asarray(statistic(simulate(trial_case, trial_forces))))

    slopes = np.empty((seeds, len(parameters.keys)))
    for offset in tqdm(range(seeds), "simulating", unit="seed", disable=not progress):
        seed = (case.seed + offset) % 2**32
        for index, (key, lower, upper) in enumerate(zip(parameters.keys, lower_values, upper_values, strict=True)):
            difference = evaluate_statistic(key, upper, seed) - evaluate_statistic(key, lower, seed)
            slopes[offset, index] = difference / (upper - lower)
    columns = {
        "value": parameters.start,
        "slope": slopes.mean(axis=0),
        "error": slopes.std(axis=0, ddof=1) / np.sqrt(seeds),
    }
    return pd.DataFrame(columns, pd.Index(parameters.keys, name="key"))
