"""The main job: simulate a case, then train and score forecasters on its analysis span."""

from dataclasses import dataclass
from typing import Any

import xarray as xr

from owtjax.errors import InputError
from owtjax.forecast.registry import get_model_spec
from owtjax.forecast.settings import TrainingSettings
from owtjax.io.records.record import read_record
from owtjax.simulation.case import Case
from owtjax.simulation.result import Mode, Result
from owtjax.workflows.model_comparison import MIN_DECOMPOSED_WINDOW, TrainedForecaster
from owtjax.workflows.simulate import check_channels, modes, simulate
from owtjax.workflows.train import train

# The defaults of a case's `forecast` table, from the paper on each structure.
TURBINE_DEFAULTS = {
    "targets": ("tower_top_x",),
    "model": "f-transformer",
    "decompose": "ceemdan-issa",
    "compare": ("transformer", "auto"),
}
FLOATER_DEFAULTS = {
    "targets": ("roll", "heave"),
    "model": "cnn-bilstm-attention",
    "decompose": "ceemdan-pearson",
    "compare": ("auto",),
}

# For each argument of `train` that can be at fault here: the case key that stands for it, and advice in case keys.
CASE_KEY_ADVICE = {
    "target": ("forecast.targets", ""),
    "inputs": ("forecast.inputs", ""),
    "window": ("forecast.window", "Try a shorter forecast.window or forecast.horizon."),
    "decompose": ("forecast.window", f"Set forecast.window to {MIN_DECOMPOSED_WINDOW} or more."),
    "test_fraction": ("forecast.horizon", "Lengthen the span, or lower forecast.horizon."),
    "learning_rate": ("forecast.model", "Try another forecast.model."),
}


@dataclass(frozen=True)
class CaseStudy:
    """The results of the main job.

    Attributes:
        result: The simulation.
        modes: The structure's natural modes at rest.
        span: The part of the simulated record that the forecasters were trained and scored on.
        trained: The forecaster, with the scores of every model.
        decomposition: The name of the method that decomposed its windows.
    """

    result: Result
    modes: list[Mode]
    span: xr.Dataset
    trained: TrainedForecaster
    decomposition: str


def run(case: Case, *, progress: bool = False) -> CaseStudy:
    """Simulate `case`, and train the forecasters of its `forecast` table. `progress` shows progress bars.

    Raises:
        InputError: If a key of the `forecast` table is invalid, or the analysis span is too short for it.
        SimulationError: If the simulation fails.
    """
    defaults = TURBINE_DEFAULTS if case.floater is None else FLOATER_DEFAULTS
    options: dict[str, Any] = defaults | case.forecast.to_dict()
    _check_forecast_options(case, options)
    natural_modes = modes(case)
    result = simulate(case, progress=progress)
    start, stop = case.get_analysis_span()
    span = read_record(result.to_xarray(), start=start, stop=stop)
    try:
        trained = train(span, target=options.pop("targets"), seed=case.seed % 2**31, progress=progress, **options)
    except InputError as error:
        raise _refer_to_case_keys(error).add_context("cannot forecast from the analysis span") from None
    return CaseStudy(result, natural_modes, span, trained, options["decompose"])


def _check_forecast_options(case: Case, options: dict[str, Any]) -> None:
    """Raise InputError for an invalid setting, model or channel in `options`, before `case` is simulated."""
    settings = {key: value for key, value in options.items() if key in TrainingSettings.model_fields}
    TrainingSettings.parse(settings, "forecast.")
    for key, models in (("forecast.model", [options["model"]]), ("forecast.compare", options["compare"])):
        try:
            for model in models:
                get_model_spec(model)
        except InputError as error:
            raise InputError(error.problem, parameter=key, advice=error.advice) from None
    if channel_names := [*(case.forecast.targets or ()), *(case.forecast.inputs or ())]:
        check_channels(channel_names, case)


def _refer_to_case_keys(error: InputError) -> InputError:
    """Return an `error` from `train` with its parameter and advice given as case keys, not as options of `train`."""
    if error.parameter not in CASE_KEY_ADVICE:
        return error
    key, advice = CASE_KEY_ADVICE[error.parameter]
    return InputError(error.problem, parameter=key, advice=advice)
