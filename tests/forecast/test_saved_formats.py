"""Models saved by earlier releases give the forecasts that those releases computed.

`saved_models/format_1` was written by 0.1.0 and `saved_models/format_2` by 0.2.0, whose forecasts are in its
`expected.json`. The physics model there is tested in `tests/calibration/test_physics.py`.
"""

import json
from pathlib import Path

import jax
import numpy as np
import pytest

import owtjax
from owtjax.forecast.named_arrays import flatten_to_named_arrays

SAVED_MODELS = Path(__file__).with_name("saved_models")


def test_format_1_network_gives_its_stored_forecast(make_oscillator_record):
    model = owtjax.load_forecaster(SAVED_MODELS / "format_1/network")
    forecast = model.forecast(make_oscillator_record(50))
    np.testing.assert_allclose(forecast.mean, [0.851043, 0.727854, 0.579863], rtol=1e-4)


def test_format_1_auto_gives_its_stored_forecast_interval_and_probability(make_oscillator_record):
    forecast = owtjax.load_forecaster(SAVED_MODELS / "format_1/auto").forecast(make_oscillator_record(50))
    expected = [[4.62088636, 4.1366711], [-1.6246542, -7.04429082], [10.86642692, 15.31763302]]
    np.testing.assert_allclose([forecast.mean, forecast.lower, forecast.upper], expected, rtol=1e-6)
    assert forecast.probability(above=1) == pytest.approx(0.94710327)


@pytest.mark.parametrize("name", ["f_transformer", "transformer", "cnn_bilstm_attention", "auto", "updating"])
def test_format_2_model_gives_its_stored_forecast(make_oscillator_record, name):
    forecast = owtjax.load_forecaster(SAVED_MODELS / "format_2" / name).forecast(make_oscillator_record(90, seed=1))
    expected = json.loads((SAVED_MODELS / "format_2/expected.json").read_text())[name]
    for band in ("mean", "lower", "upper"):
        np.testing.assert_allclose(getattr(forecast, band), expected[band], atol=1e-4)


def test_migrated_model_is_saved_in_the_current_format(tmp_path):
    model = owtjax.load_forecaster(SAVED_MODELS / "format_2/cnn_bilstm_attention")
    model.save(tmp_path / "model")
    assert json.loads((tmp_path / "model/model.json").read_text())["owtjax_format"] == 3
    reloaded = owtjax.load_forecaster(tmp_path / "model")
    jax.tree.map(np.testing.assert_array_equal, flatten_to_named_arrays(reloaded), flatten_to_named_arrays(model))
