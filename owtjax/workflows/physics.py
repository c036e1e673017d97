"""Train the physics model: a regression that draws on a calibrated case, in one of two ways.

If the case has the record's own wind field or sea as a file, a Kalman filter keeps its state in step with the sensors,
and it is simulated ahead from that state through the loads to come. A regression weighs that simulation against the
sensors and against an unfiltered simulation, which is the better guide to the case's own errors.

If not, the case is simulated under many random loads with noisy sensors, and the regression is fitted to those runs
alone. That is the case's best linear filter and predictor over the window (Wiener's, to which a steady-state Kalman
filter is equal). It needs no measurement of its target, so it also estimates what no sensor measures.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr
from tqdm import tqdm

from owtjax.backend.placement import use_cpu_device
from owtjax.calibration.fit import has_chaotic_ice, has_random_loads
from owtjax.errors import InputError, suggest_choice
from owtjax.forecast.dataset import ForecastDataset
from owtjax.forecast.kalman_filter import AZIMUTH
from owtjax.forecast.physics_model import PhysicsModel
from owtjax.forecast.registry import LINEAR
from owtjax.forecast.scores import score_forecasters
from owtjax.forecast.series import find_scorable_origins, impute_short_gaps
from owtjax.forecast.settings import TrainingSettings
from owtjax.simulation.case import Case
from owtjax.simulation.record_simulator import RecordSimulator
from owtjax.units import convert_units
from owtjax.workflows.forecast_inputs import Sources, extract_channels, read_records
from owtjax.workflows.model_comparison import TrainedForecaster, fit_and_score_models
from owtjax.workflows.physics_preview import add_preview_channels, fit_kalman_filter
from owtjax.workflows.record_pairing import build_record_simulator, pair_channels
from owtjax.workflows.training_data import ChannelSelection, resolve_channel_name

PHYSICS_MODEL_NAME = "physics"
SIMULATED_SAMPLE_COUNT = 30_000  # in all the training runs together, within the limits below
MIN_RUN_COUNT = 2
MAX_RUN_COUNT = 24
MAX_BREAKING_ICE_RUN_COUNT = 3  # such runs are slow


@use_cpu_device()
def train_physics_model(
    sources: Sources,
    case: Case,
    selection: ChannelSelection,
    settings: TrainingSettings,
    match: Mapping[str, str],
    noise: float,
    progress: bool,
) -> TrainedForecaster:
    """Train the physics model, and score it beside the linear model and persistence if the record has its targets.

    Args:
        sources: One record.
        case: The calibrated case that describes the record.
        selection: The targets, which may be channels of `case` alone, and the inputs.
        settings: The training options.
        match: The case's channel for each of the record's channels that has another name.
        noise: The sensors' noise, as a fraction of their standard deviation.
        progress: Whether to show progress bars.

    Raises:
        InputError: If the case lacks a channel, or has neither a load file nor random loads.
    """
    record, *other_records = read_records(sources)
    if other_records:
        raise InputError("the physics model takes one record, which its case describes.", parameter="records")
    if not 0 <= noise <= 1:
        raise InputError(f"noise is a fraction of a sensor's deviation, from 0 to 1, not {noise}.", parameter="noise")
    simulator, _ = build_record_simulator(case, {}, record, match, {})
    case_units = simulator.get_channel_units()
    case_names = {record_name: name for name, record_name in pair_channels(record, case_units, match).items()}
    requested_inputs = case_names if selection.inputs is None else selection.inputs
    inputs = [resolve_channel_name(record, name) for name in requested_inputs]
    resolved = ChannelSelection(
        targets=_resolve_targets(record, selection.targets, case_names, case_units),
        inputs=inputs,
        previews={resolve_channel_name(record, name): samples for name, samples in selection.previews.items()},
    )
    are_targets_measured = all(name in record for name in resolved.targets)
    physics = PhysicsModel(case=simulator.case.to_toml(), match=dict(match))

    if (case.wind.file or case.waves.file) and are_targets_measured:
        physics = physics.model_copy(update={"previewed": {name: case_names[name] for name in resolved.targets}})
        if not has_chaotic_ice(case):  # no filter can track each piece of breaking ice
            sensors = {name: case_names[name] for name in inputs if name in case_names}
            if AZIMUTH in case_units:
                sensors.update(_find_azimuth_sensor(record, match, selection.inputs))
            kalman_filter = fit_kalman_filter(
                record, physics, sensors, settings.horizon, noise, 1 - settings.test_fraction
            )
            physics = physics.model_copy(update={"filter": kalman_filter})
        trained = _fit_with_previews(record, physics, resolved, settings, progress)
    else:
        runs = _simulate_training_records(simulator, record, resolved, case_names, noise, progress)
        trained = fit_and_score_models(runs, resolved, [LINEAR], settings, progress=progress)
        physics = physics.model_copy(update={"scored_on": "the record" if are_targets_measured else "simulated runs"})

    references = trained
    if are_targets_measured and len(trained.scores):
        same_window = settings.set({"window": trained.layout.window})
        references = fit_and_score_models(record, resolved, [LINEAR], same_window, progress=progress)
        if not physics.previewed:
            trained = _rescore_on_record(record, trained, references)
    return _label_as_physics_model(trained, references, physics)


def _resolve_targets(
    record: xr.Dataset, targets: Sequence[str], case_names: Mapping[str, str], case_units: Mapping[str, str]
) -> list[str]:
    """Return `targets` as `record` spells them. Raise InputError if the case does not simulate one.

    `case_names` maps the record's paired channels to the case's, and `case_units` has a key for each of the case's.
    """
    record_spellings = {str(name).lower(): str(name) for name in record.data_vars}
    resolved_targets = [record_spellings.get(name.lower(), name) for name in targets]
    for name in resolved_targets:
        is_unmeasured_case_channel = name in case_units and name not in record
        if name not in case_names and not is_unmeasured_case_channel:
            raise InputError(
                f'the case has no channel for the target "{name}".',
                parameter="target",
                advice=f"Pair it with --match THEIRS=OURS. {suggest_choice(name, case_units)}",
            )
    return resolved_targets


def _find_azimuth_sensor(record: xr.Dataset, match: Mapping[str, str], inputs: Sequence[str] | None) -> dict[str, str]:
    """Return `{name: AZIMUTH}` for the azimuth in `record` under `match`, or `{}` if it has none among `inputs`.

    Calibration pairs no azimuth, but the Kalman filter keeps the blades in phase by it. None allows every channel.
    """
    case_names = {str(name): str(name) for name in record.data_vars}
    case_names.update({resolve_channel_name(record, name): case_name for name, case_name in match.items()})
    candidates = case_names if inputs is None else [resolve_channel_name(record, name) for name in inputs]
    return next(({name: AZIMUTH} for name in candidates if case_names[name].lower() == AZIMUTH), {})


def _fit_with_previews(
    record: xr.Dataset, physics: PhysicsModel, selection: ChannelSelection, settings: TrainingSettings, progress: bool
) -> TrainedForecaster:
    """Fit the linear model to `record`, with the simulations of `physics` as extra inputs known a horizon ahead."""
    extended = add_preview_channels(record, physics, settings.horizon)
    simulated_previews = {str(name): settings.horizon for name in extended.data_vars if name not in record}
    selection = replace(selection, previews={**selection.previews, **simulated_previews})
    return fit_and_score_models(extended, selection, [LINEAR], settings, progress=progress)


def _simulate_training_records(
    simulator: RecordSimulator,
    record: xr.Dataset,
    selection: ChannelSelection,
    case_names: Mapping[str, str],
    noise: float,
    progress: bool,
) -> list[xr.Dataset]:
    """Return runs of the simulator's case under other seeds, as the instruments of `record` would have recorded them.

    The runs hold the targets of `selection`, and its inputs and previews with relative `noise`. `case_names`
    maps the record's channels to the case's.

    Raises:
        InputError: If the case has no random loads, or no channel for an input.
    """
    case = simulator.case
    if not (has_random_loads(case) or has_chaotic_ice(case)):
        raise InputError(
            "this physics model learns from runs under random loads, and the case has none.",
            parameter="case",
            advice="Give it turbulent wind, an irregular sea or breaking ice, and no wind or wave file.",
        )
    sensors = [*(selection.inputs or ()), *selection.previews]
    if unpaired := [name for name in sensors if name not in case_names]:
        raise InputError(
            f'the case has no channel for the input "{unpaired[0]}".',
            parameter="inputs",
            advice="Pair it with --match THEIRS=OURS.",
        )
    channels = {name: case_names.get(name, name) for name in [*sensors, *selection.targets]}
    max_run_count = MAX_BREAKING_ICE_RUN_COUNT if has_chaotic_ice(case) else MAX_RUN_COUNT
    run_count = min(max(math.ceil(SIMULATED_SAMPLE_COUNT / len(simulator.observed.time)), MIN_RUN_COUNT), max_run_count)
    seeds = [(case.seed + offset) % 2**32 for offset in range(1, run_count + 1)]
    return [
        _simulate_training_record(simulator, record, channels, sensors, noise, seed)
        for seed in tqdm(seeds, "simulating", unit="run", disable=not progress)
    ]


def _simulate_training_record(
    simulator: RecordSimulator,
    record: xr.Dataset,
    channels: Mapping[str, str],
    sensors: Sequence[str],
    noise: float,
    seed: int,
) -> xr.Dataset:
    """Return one run under `seed`, with the names, units and times of `record`.

    `channels` maps each name to the case's. Those among `sensors` get Gaussian noise of `noise` times their deviation.
    """
    result = simulator.simulate_case({"seed": seed})
    generator = np.random.default_rng(seed)
    sampled = simulator.resample_series(result.series, list(channels.values()))
    variables = {}
    for (name, case_name), case_values in zip(channels.items(), sampled, strict=True):
        case_unit = result.units[case_name]
        unit = record[name].attrs["units"] if name in record else case_unit
        values = convert_units(case_values, case_unit, unit or case_unit)
        noise_deviation = noise * values.std() if name in sensors else 0.0
        variables[name] = ("time", values + noise_deviation * generator.normal(size=len(values)), {"units": unit})
    attributes = {"sample_rate": simulator.observed.sample_rate, "source": f"a run with seed {seed}"}
    return xr.Dataset(variables, {"time": simulator.observed.time}, attributes)


def _rescore_on_record(
    record: xr.Dataset, trained: TrainedForecaster, references: TrainedForecaster
) -> TrainedForecaster:
    """Return `trained`, which was fitted to simulated runs, scored on the test origins of `references` in `record`."""
    layout = trained.layout
    time, values = extract_channels(record, layout, layout.channels)
    series = layout.scale_values(values)
    missing = np.isnan(series)
    impute_short_gaps(series, missing, layout.recurrences)
    origins = find_scorable_origins(series, missing, layout)
    dataset = ForecastDataset(layout, time, series, missing, origins, np.intersect1d(origins, references.data.testing))
    scores, excerpt = score_forecasters([trained], dataset, dataset.testing, lambda _: None)
    metadata = dict(trained.training_metadata)
    for key in ("records", "samples", "test_origins", "scored_origins"):
        metadata[key] = references.training_metadata[key]
    return replace(trained, scores=scores, excerpt=excerpt, data=dataset, training_metadata=metadata)


def _label_as_physics_model(
    trained: TrainedForecaster, references: TrainedForecaster, physics: PhysicsModel
) -> TrainedForecaster:
    """Return the linear model `trained` renamed as the physics model, and listed beside the models of `references`.

    `references` holds the baselines that were fitted to the record, or is `trained` itself if there are none.
    """
    fits = {PHYSICS_MODEL_NAME: trained.fits[LINEAR.name]}
    scores = trained.scores
    if len(scores):
        reference_names = [name for name in references.fits if references is not trained or name != LINEAR.name]
        fits.update({name: references.fits[name] for name in reference_names})
        own_scores = scores[scores["model"] == LINEAR.name].assign(model=PHYSICS_MODEL_NAME)
        reference_scores = references.scores[references.scores["model"].isin(reference_names)]
        scores = pd.concat([own_scores, reference_scores], ignore_index=True)
    return replace(trained, name=PHYSICS_MODEL_NAME, fits=fits, scores=scores, physics=physics)
