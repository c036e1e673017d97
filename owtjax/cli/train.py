"""`owtjax train`."""

from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import platformdirs
from cyclopts import Parameter

from owtjax.cli.networks import import_network
from owtjax.cli.options import SettingsOption, load_case_argument, split_setting
from owtjax.cli.record_options import DEFAULT_RECORD_OPTIONS, RecordOptions
from owtjax.io.records.case_values import parse_value

if TYPE_CHECKING:
    from owtjax.forecast.registry import ModelChoice
    from owtjax.workflows.model_comparison import TrainedForecaster


def train(
    *records: Annotated[Path, Parameter(required=True)],
    target: str,
    horizon: int,
    output: Annotated[Path, Parameter(alias="-o")] = Path("model"),
    inputs: str | None = None,
    ahead: str | None = None,
    model: str = "auto",
    decompose: Literal["none", "ceemdan-issa", "ceemdan-pearson"] = "none",
    compare: str = "",
    test_fraction: float = 0.2,
    window: int | None = None,
    seed: int = 0,
    preset: Literal["default", "paper"] = "default",
    pure: bool = False,
    update: bool = False,
    size: Annotated[tuple[str, ...], Parameter(consume_multiple=False)] = (),
    budget: float | None = None,
    steps: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    trials: int | None = None,
    case: str | None = None,
    match: str = "",
    noise: float = 0.05,
    settings: SettingsOption = None,
    json: bool = False,
    reading: RecordOptions = DEFAULT_RECORD_OPTIONS,
) -> None:
    """Train a forecaster on records, and score it beside a tuned linear model and persistence.

    Parameters
    ----------
    records
        One or more records. No window spans two.
    target
        The channel to forecast, or several with commas.
    horizon
        How many samples ahead.
    output
        The directory for the model and its report.html.
    inputs
        The channels to forecast from, with commas; all by default. Leave the target out, and its past is not used.
    ahead
        Inputs known in advance, with commas: NAME for the whole horizon, or NAME=SAMPLES.
    model
        auto, linear, f-transformer, transformer, cnn-bilstm-attention, physics, or your own as FILE.py:CLASS.
    decompose
        Give the network each window's components too.
    compare
        More models to score on the same origins, with commas.
    test_fraction
        The end of each record that is held out for scoring; 0 holds out nothing.
    window
        How many past samples a forecast reads: 300, or fewer on a short record.
    seed
        The same seed gives the same model.
    preset
        "paper" takes the papers' sizes and training, which can take an hour.
    pure
        The network forecasts alone, as in the papers, instead of correcting the linear forecast.
    update
        The model keeps refitting its linear part along each record or stream that it forecasts.
    size
        KEY=VALUE: one of the network's sizes or switches, such as width=64 or cnn=false. Repeatable.
    budget
        Cap each model's work at about this many seconds of one core; 60 by default.
    steps
        The limit on training steps.
    batch_size
        Windows in each step.
    learning_rate
        Adam's peak learning rate.
    trials
        CEEMDAN's noise trials for each window.
    case
        For --model physics: the calibrated case.
    match
        For --model physics: THEIRS=OURS, with commas, to pair the record's channels with the case's.
    noise
        For --model physics: the sensors' noise, as a fraction of their standard deviation.
    json
        Print every score as JSON.
    """
    from owtjax.io.store.output import check_output, write_directory_atomically

    check_output(output, records, kind="model")

    from owtjax.report.forecast import build_forecast_sections
    from owtjax.report.page import render_page
    from owtjax.workflows.train import train

    trained = train(
        [reading.read_record(record) for record in records],
        target=target,
        horizon=horizon,
        model=_parse_model(model),
        inputs=inputs,
        ahead=_parse_previews(ahead or "", horizon),
        compare=[_parse_model(name) for name in compare.split(",") if name],
        sizes={key: parse_value(text) for key, text in (split_setting(pair, "--size") for pair in size)},
        case=load_case_argument(case, settings) if case else None,
        match=dict(split_setting(pair, "--match") for pair in match.split(",") if pair),
        noise=noise,
        checkpoints=platformdirs.user_cache_path("owtjax") / "training",
        progress=True,
        decompose=decompose,
        test_fraction=test_fraction,
        window=window,
        seed=seed,
        preset=preset,
        pure=pure,
        update=update,
        budget=budget,
        steps=steps,
        batch_size=batch_size,
        learning_rate=learning_rate,
        trials=trials,
    )
    target_names = ", ".join(channel.name for channel in trained.layout.target_channels)
    page = render_page(f"Forecasting {target_names}", build_forecast_sections(trained))
    with write_directory_atomically(output, "model", records) as directory:
        trained.write_files(directory)
        (directory / "report.html").write_text(page, encoding="utf-8")
    if json:
        _print_scores_as_json(trained)
        return
    _print_score_tables(trained)
    print(f"Wrote the model and report.html to {output}.")


def _parse_model(name: str) -> "ModelChoice":
    """Return the user's class if `name` is FILE.py:CLASS or MODULE:CLASS, and otherwise the built-in model's name."""
    return import_network(name) if ":" in name else name.strip()


def _parse_previews(ahead: str, horizon: int) -> dict[str, Any]:
    """Return the samples of preview by input, from the NAME or NAME=SAMPLES items of `ahead`. NAME means `horizon`."""
    previews = {}
    for item in filter(None, ahead.split(",")):
        name, _, samples = item.partition("=")
        previews[name.strip()] = parse_value(samples) if samples else horizon
    return previews


def _print_scores_as_json(trained: "TrainedForecaster") -> None:
    """Print the name, window, training metadata and every score of `trained` as one JSON object, with null for NaN."""
    scores = trained.scores.astype(object).where(trained.scores.notna(), None).to_dict("records")
    print(dumps({"model": trained.name, "window": trained.layout.window, **trained.metadata, "scores": scores}))


def _print_score_tables(trained: "TrainedForecaster") -> None:
    """Print a table of scores and a verdict for each target of `trained`, then which origins were scored."""
    from owtjax.report.forecast import build_score_table, describe_forecast_skill, describe_test_set

    if len(trained.scores):
        for target in trained.layout.target_channels:
            table = build_score_table(trained, target).to_string(index=False, float_format="{:.4g}".format)
            print(target.name, table, describe_forecast_skill(trained, target), sep="\n", end="\n\n")
    print(describe_test_set(trained))
