import io
import json

import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def record_path(make_oscillator_record, tmp_path):
    make_oscillator_record().to_csv(path := tmp_path / "sway.csv", index=False)
    return path


def test_train_writes_a_report_and_a_model_that_forecast_reads(command, make_oscillator_record, tmp_path):
    record_path = tmp_path / "odd.csv"
    model = tmp_path / "model"
    output = tmp_path / "forecast.csv"
    make_oscillator_record().rename(columns={"spare [N]": "<b>$a_$"}).to_csv(record_path, index=False)
    options = "--target", "x", "--horizon", 6, "--window", 32, "--steps", 25, "--json"
    status, stdout, _ = command("train", record_path, *options, "-o", model)
    assert status == 0
    assert {row["model"] for row in json.loads(stdout)["scores"]} == {"auto", "linear", "persistence"}
    page = (model / "report.html").read_text(encoding="utf-8")
    assert page.count("<img") == 4
    assert "<b>$a" not in page
    assert command("forecast", model, record_path, "-o", output)[0] == 0
    table = pd.read_csv(output)
    assert list(table) == ["origin", "lead", "mean", "lower", "upper"]
    assert table[["origin", "lead"]].to_numpy().tolist() == [[149.9, lead] for lead in range(1, 7)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--target y --horizon 6", 'no channel "y"'),
        ("--target x --horizon 0", '"horizon" cannot be 0'),
        ("--target x --horizon 600", "holds 1,500 samples"),
        ("--target x --horizon 6 --model transfomer", 'Did you mean "transformer"'),
        ("--target x --horizon 6 --size widht=3", 'Did you mean "width"'),
        ("--target x --horizon 6 --size width=-3", "whole number"),
        ("--target x --horizon 6 --ahead x", "cannot be known ahead"),
        ("--target x --horizon 6 --inputs wave --update", "must be among the inputs"),
        ("--target x --horizon 6 --test-fraction 0.001", "nothing can be scored"),
    ],
)
def test_invalid_train_option_exits_2_and_writes_nothing(command, record_path, tmp_path, arguments, message):
    status, _, error = command("train", record_path, *arguments.split(), "-o", tmp_path / "model")
    assert status == 2
    assert message in error
    assert list(tmp_path.iterdir()) == [record_path]


@pytest.mark.parametrize("csv_dialect", [{}, {"sep": ";", "decimal": ","}, {"lineterminator": "\r"}])
def test_forecast_from_standard_input_equals_forecast_from_file(
    command, saved_model_path, make_oscillator_record, tmp_path, monkeypatch, csv_dialect
):
    table = make_oscillator_record(60).drop(40)
    table.loc[50, "wave [m]"] = np.nan
    table.to_csv(path := tmp_path / "live.csv", index=False, **csv_dialect)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(path.read_bytes()), newline="\n"))
    outputs = (
        command("forecast", saved_model_path, source, "--every-origin", "--above", 2)[1] for source in ("-", path)
    )
    live, batch = (pd.read_csv(io.StringIO(output)) for output in outputs)
    np.testing.assert_allclose(live, batch[batch.origin.round(6) != 4], atol=1e-9)


def test_monitor_prints_verdicts_and_writes_a_chart(
    command, saved_model_path, record_path, make_oscillator_record, tmp_path
):
    make_oscillator_record(seed=5, size=3).to_csv(storm := tmp_path / "storm.csv", index=False)
    status, stdout, _ = command(
        "monitor", saved_model_path, record_path, storm, "--json", "-o", tmp_path / "chart.html"
    )
    assert status == 0
    assert [row["applies"] for row in json.loads(stdout)["x"]["records"]] == [True, False]
    assert "does not apply to" in (tmp_path / "chart.html").read_text(encoding="utf-8")
