"""Records that drift from their training part: the drift fallback of `auto`, and online updating."""

from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import lfilter

import owtjax
from owtjax.forecast.linear.updating import REFIT_INTERVAL, OnlineUpdater, UpdateBand

WINDOW = 32
HORIZON = 6


def score_record(model, record, first_origin):
    """Return the MSE by lead and the interval's coverage, over the origins from row `first_origin` on."""
    forecast = model.forecast(record[:-HORIZON], every_origin=True)
    truth = sliding_window_view(record["x [m]"].to_numpy()[WINDOW:], HORIZON)
    is_covered = (forecast.lower <= truth) & (truth <= forecast.upper)
    scored = slice(first_origin - (WINDOW - 1), None)
    return ((truth - forecast.mean) ** 2)[scored].mean(axis=0), is_covered[scored].mean()


def compute_mse(model, record, first_origin=WINDOW - 1):
    mse, _ = score_record(model, record, first_origin)
    return mse


@pytest.fixture(scope="module")
def auto(train_small_model, make_oscillator_record):
    return train_small_model(make_oscillator_record(3000))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("channel", "gain", "offset"), [("x [m]", 1, 1e3), ("wave [m]", 1, 20), ("wave [m]", 30, 0)])
def test_auto_falls_back_on_the_targets_past_after_a_sensor_offset_or_gain_fault(
    auto, make_oscillator_record, channel, gain, offset
):
    record = make_oscillator_record(2000, seed=1)
    record.loc[100:, channel] = gain * record[channel] + offset
    optimal_mse_without_wave = 1.09 * np.cumsum(lfilter([1], [1, -1.7, 0.9], np.eye(HORIZON)[0]) ** 2)
    mse, coverage = score_record(auto, record, first_origin=140)
    assert (mse < 1.7 * optimal_mse_without_wave).all()  # the fallback must also estimate the level, from 20 samples
    assert coverage > 0.85


@pytest.mark.parametrize(("amplitude", "max_ratio"), [(0.2, 1.01), (1, 1.01), (5, 1.05)])
def test_drift_fallback_stays_inactive_when_only_the_amplitude_changes(
    auto, make_oscillator_record, amplitude, max_ratio
):
    """At a larger amplitude the expected errors no longer regularise the checks, which then differ by chance."""
    record = make_oscillator_record(1000, 2, amplitude)
    without_fallback = replace(auto, predictor=replace(auto.predictor, guard=None))
    assert (compute_mse(auto, record) < max_ratio * compute_mse(without_fallback, record)).all()


@pytest.mark.filterwarnings("ignore")
def test_linear_model_of_a_short_record_beats_persistence_with_an_input_out_of_range(
    train_small_model, make_oscillator_record
):
    record = make_oscillator_record(1000, seed=1)
    record.loc[100:, "wave [m]"] += 20
    x = record["x [m]"].to_numpy()
    persistence_mse = [np.mean((x[lead:] - x[:-lead]) ** 2) for lead in range(1, HORIZON + 1)]
    trained = train_small_model(make_oscillator_record(250), model="linear")
    assert (compute_mse(trained, record, first_origin=140) < persistence_mse).all()


def test_compiled_gradient_of_the_fallback_follows_the_targets_level(auto, make_oscillator_record):
    windows = make_oscillator_record(WINDOW)[["x [m]", "spare [N]", "wave [m]"]].to_numpy()[None] + [100, 0, 0]
    gradient = jax.jit(jax.grad(lambda windows: auto(windows)[0, -1, 0]))(windows)
    np.testing.assert_allclose(gradient.sum(axis=(0, 1)), [1, 0, 0], atol=1e-3)


def test_subsampled_origins_do_not_alias_with_a_periodic_record(train_small_model):
    x = np.tile(np.random.default_rng(0).normal(size=200), 125)  # every tenth origin is used, a divisor of the period
    trained = train_small_model(pd.DataFrame({"time": np.arange(len(x)), "x": x}), model="linear", budget=1e-4)
    assert trained.scores.query("model == 'linear'").r2.min() > 0


def test_online_update_equals_the_ridge_regression_on_all_samples_so_far(linear_model):
    series = np.random.default_rng(0).normal(size=(200, 3))
    gram = 50 * np.eye(4)
    penalty = np.full(4, 3.0)
    entries = np.arange(92, 96)
    band = UpdateBand(np.array([1]), entries, gram, penalty, variance=np.full((1, 1), 1e9), memory=np.array(np.inf))
    origins = WINDOW - 1 + np.arange(2 + 2 * REFIT_INTERVAL)
    windows = series[origins[:, None] + np.arange(1 - WINDOW, 1)]
    updater = OnlineUpdater(replace(linear_model.layout, horizon=2), [band])
    forecasts = updater(origins, windows, np.zeros((len(origins), 2, 1)), np.zeros(len(origins), bool))

    design = windows.reshape(len(origins), -1)[:, entries]
    scored = design[:-2]
    weights = np.linalg.solve(gram + np.diag(penalty) + scored.T @ scored, scored.T @ series[origins[2:], 0])
    np.testing.assert_allclose(forecasts[-1, :, 0], [0, design[-1] @ weights])


@pytest.mark.filterwarnings("ignore")
def test_reloaded_updating_model_learns_a_new_period_despite_an_outlier(
    train_small_model, make_oscillator_record, tmp_path
):
    trained = train_small_model(make_oscillator_record(600), model="linear", update=True)
    assert list(trained.scores.model.unique()) == ["linear", "persistence", "frozen"]
    trained.save(tmp_path / "model")
    model = owtjax.load_forecaster(tmp_path / "model")
    record = make_oscillator_record(3000, seed=1)
    process_noise = np.random.default_rng(5).normal(size=3000)
    record["x [m]"] = lfilter([1], [1, -1.2, 0.9], np.roll(record["wave [m]"], 4) + 0.3 * process_noise)
    record.loc[1500, "x [m]"] = 1e6
    assert compute_mse(model, record, first_origin=2500)[0] == pytest.approx(0.3**2, rel=0.4)
    assert compute_mse(replace(model, updating=()), record, first_origin=2500)[0] > 1


def test_model_with_radial_basis_and_drift_fallback_reloads_exactly(auto, make_oscillator_record, tmp_path):
    assert auto.predictor.regression.bumps is not None
    auto.save(tmp_path / "model")
    record = make_oscillator_record(100, seed=3)
    record.loc[60:, "x [m]"] += 30
    expected = auto.forecast(record, every_origin=True)
    reloaded = owtjax.load_forecaster(tmp_path / "model").forecast(record, every_origin=True)
    np.testing.assert_array_equal([reloaded.mean, reloaded.upper], [expected.mean, expected.upper])
