"""Irregular records, saved models, and users' own networks."""

import json
import shutil
import subprocess
import sys
from functools import partial
from unittest.mock import Mock

import numpy as np
import pytest
from flax import nnx

import owtjax
from owtjax import InputError
from owtjax.forecast import forecaster
from owtjax.io.store import training_checkpoint
from owtjax.io.store.training_checkpoint import TrainingCheckpoint
from owtjax.workflows import run


class CustomNetwork(nnx.Module):
    def __init__(self, window, channels, horizon, targets, rngs, width=8):
        self.first = nnx.Linear(window * channels, width, rngs=rngs)
        self.dropout = nnx.Dropout(0.1, rngs=rngs)
        self.last = nnx.Linear(width, horizon * targets, rngs=rngs)

    def __call__(self, x):
        return self.last(self.dropout(self.first(x.reshape(len(x), -1))))


def test_constant_input_is_dropped_with_a_warning_and_never_read(train_small_model, make_oscillator_record):
    with pytest.warns(UserWarning, match=r"idle \(constant\)"):
        trained = train_small_model(make_oscillator_record().assign(idle=9.81), model="linear")
    unmoved, moved = (trained.forecast(make_oscillator_record().assign(idle=level)).mean for level in (9.81, 1e6))
    assert np.isfinite(unmoved).all()
    np.testing.assert_array_equal(unmoved, moved)


def test_scores_are_independent_of_the_batch_size(train_small_model, make_oscillator_record, linear_model, monkeypatch):
    monkeypatch.setattr(forecaster, "BATCH_SIZE", 7)
    np.testing.assert_allclose(
        train_small_model(make_oscillator_record(4000), model="linear").scores.mse, linear_model.scores.mse
    )


def test_forecast_is_invariant_to_column_order_large_mean_and_epoch_times(train_small_model, make_oscillator_record):
    record = make_oscillator_record()
    moved = record.iloc[:, [0, 3, 2, 1]] + [1.7e9, 0, 0, 1e9]
    plain, shifted = (
        train_small_model(source, model=CustomNetwork, pure=True).forecast(source) for source in (record, moved)
    )
    np.testing.assert_allclose(shifted.mean - 1e9, plain.mean, atol=1e-3)
    assert shifted.origin == pytest.approx(1.7e9 + 149.9, abs=1e-4)


def test_each_target_is_restored_to_its_own_scale(train_small_model, make_oscillator_record):
    record = make_oscillator_record().assign(**{"tension [N]": lambda source: 2e6 - 1e4 * source["x [m]"]})
    mean = train_small_model(record, model="linear", target=["tension", "x"]).forecast(record).mean
    np.testing.assert_allclose(mean[:, 0], 2e6 - 1e4 * mean[:, 1], rtol=1e-6)


@pytest.mark.filterwarnings("ignore")
def test_no_window_spans_a_gap_or_two_records(train_small_model, make_oscillator_record):
    trained = train_small_model(
        [make_oscillator_record(500), make_oscillator_record(700, seed=1).drop(range(300, 340))],
        model="linear",
        test_fraction=0,
    )
    assert len(trained.data.fitting) == sum(rows - 32 - 6 + 1 for rows in (500, 300, 360))
    assert trained.scores.empty


def test_units_are_converted_and_incompatible_records_raise(linear_model, make_oscillator_record):
    record = make_oscillator_record(100)
    millimetres = record.assign(**{"x [mm]": 1000 * record["x [m]"]}).drop(columns="x [m]")
    with pytest.warns(UserWarning, match="converted from mm"):
        np.testing.assert_allclose(linear_model.forecast(millimetres).mean, linear_model.forecast(record).mean)
    invalid_records = {
        "sampled at 5 Hz": record[::2],
        'no channel "wave"': record.drop(columns="wave [m]"),
        "different things": record.rename(columns={"x [m]": "x [deg]"}),
        "holds 20 samples": record[:20],
    }
    for message, invalid_record in invalid_records.items():
        with pytest.raises(InputError, match=message):
            linear_model.forecast(invalid_record)


def test_copied_model_gives_the_same_forecast_in_a_new_process(
    saved_model_path, linear_model, make_oscillator_record, tmp_path
):
    shutil.copytree(saved_model_path, tmp_path / "elsewhere")
    make_oscillator_record(50).to_csv(tmp_path / "new.csv", index=False)
    command = [sys.executable, "-m", "owtjax", "forecast", "elsewhere", "new.csv"]
    rows = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout.split()[1:]
    np.testing.assert_allclose(
        [float(row.split(",")[2]) for row in rows], linear_model.forecast(make_oscillator_record(50)).mean
    )


def test_custom_network_reloads_and_loading_imports_no_named_module(
    train_small_model, make_oscillator_record, tmp_path
):
    trained = train_small_model(make_oscillator_record(), model=CustomNetwork, pure=True)
    assert trained.scores.query("model == 'CustomNetwork'").r2.mean() > 0.2
    trained.save(path := tmp_path / "model")
    np.testing.assert_array_equal(
        owtjax.load_forecaster(path).forecast(make_oscillator_record()).mean,
        trained.forecast(make_oscillator_record()).mean,
    )
    description = json.loads((path / "model.json").read_text())
    description["correction"]["network"] = "this:CustomNetwork"
    (path / "model.json").write_text(json.dumps(description))
    with pytest.raises(InputError, match="runs no code"):
        owtjax.load_forecaster(path)
    assert "this" not in sys.modules
    assert owtjax.load_forecaster(path, network=CustomNetwork).name == "CustomNetwork"


def test_damaged_absent_or_later_format_model_raises(saved_model_path, tmp_path):
    description = shutil.copytree(saved_model_path, tmp_path / "later") / "model.json"
    description.write_text(json.dumps({**json.loads(description.read_text()), "owtjax_format": 99}))
    shutil.rmtree(shutil.copytree(saved_model_path, tmp_path / "damaged") / "weights")
    for name, message in (("later", "Upgrade"), ("damaged", "damaged"), ("absent", "not a saved model")):
        with pytest.raises(InputError, match=message):
            owtjax.load_forecaster(tmp_path / name)


def test_interrupted_training_resumes_to_the_same_model(
    train_small_model, make_oscillator_record, tmp_path, monkeypatch
):
    save_arrays = TrainingCheckpoint.save_arrays
    options = {"model": CustomNetwork, "pure": True}

    def save_then_interrupt(self, collect_arrays):
        save_arrays(self, collect_arrays)
        if len(collect_arrays()["history"]) == 5:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(training_checkpoint, "MIN_SAVE_INTERVAL", 0)
        patch.setattr(TrainingCheckpoint, "save_arrays", save_then_interrupt)
        train_small_model(make_oscillator_record(), **options, checkpoints=tmp_path)
    with pytest.warns(UserWarning, match="resuming .* step 20"):
        resumed = train_small_model(make_oscillator_record(), **options, checkpoints=tmp_path)
    np.testing.assert_array_equal(resumed.scores.mse, train_small_model(make_oscillator_record(), **options).scores.mse)
    assert not list(tmp_path.iterdir())


def test_saved_model_does_not_record_its_own_path(saved_model_path):
    for file in saved_model_path.rglob("*"):
        assert file.is_dir() or str(saved_model_path.parent).encode() not in file.read_bytes()


@pytest.mark.parametrize(
    ("setting", "parameter", "advice"),
    [
        ({"forecast.window": 400}, "forecast.window", "forecast.window or forecast.horizon"),
        ({"forecast.window": 16, "forecast.horizon": 5}, "forecast.window", "forecast.window to 32"),
        ({"forecast.window": 32, "forecast.horizon": 65}, "forecast.horizon", "lower forecast.horizon"),
    ],
)
def test_run_errors_name_case_keys_and_no_train_option(make_oscillator_record, monkeypatch, setting, parameter, advice):
    simulated = Mock(to_xarray=lambda: owtjax.read_record(make_oscillator_record(310)).rename(x="tower_top_x"))
    monkeypatch.setattr(run, "modes", lambda case: [])
    monkeypatch.setattr(run, "simulate", lambda case, progress: simulated)
    case = owtjax.load_case("ec1", {"duration": 31, "analysis.start": 0, "analysis.stop": 31, **setting})
    monkeypatch.setattr(run, "train", partial(run.train, test_fraction=0.1))
    with pytest.raises(InputError, match=f"cannot forecast from the analysis span: .*{advice}") as raised:
        run.run(case)
    assert raised.value.parameter == parameter
    assert "--" not in str(raised.value)
