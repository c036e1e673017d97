"""Forecast errors against their theoretical limits."""

import numpy as np
import pandas as pd
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import lfilter

import owtjax


def get_scores(trained, metric, model=None):
    """Return `metric` by lead for `model`, by default the main model of `trained`."""
    return trained.scores[trained.scores.model == (model or trained.name)][metric].to_numpy()


def make_record(x, **inputs):
    """Return a record at 10 Hz of the target `x` and the other `inputs`."""
    return pd.DataFrame({"time": np.arange(len(x)) / 10, "x": x, **inputs})


def test_mse_matches_the_optimal_predictor(linear_model):
    impulse_response = lfilter([1], [1, -1.7, 0.9], np.eye(6)[0])
    future_wave_variance = np.r_[np.zeros(4), impulse_response[:2] ** 2]
    expected = np.cumsum(0.09 * impulse_response**2 + future_wave_variance)
    np.testing.assert_allclose(get_scores(linear_model, "mse"), expected, rtol=0.2)


def test_scores_match_a_direct_computation_over_every_origin(linear_model, make_oscillator_record):
    record = make_oscillator_record(4000)
    x = record["x [m]"].to_numpy()
    origins = np.arange(3199, 4000 - 6)
    truth = x[origins[:, None] + np.arange(1, 7)]
    errors = truth - linear_model.forecast(record, every_origin=True).mean[origins - 31]
    assert set(linear_model.scores.origins) == {len(origins)}
    np.testing.assert_allclose(get_scores(linear_model, "mse"), (errors**2).mean(axis=0))
    np.testing.assert_allclose(get_scores(linear_model, "mae"), np.abs(errors).mean(axis=0))
    np.testing.assert_allclose(get_scores(linear_model, "r2"), 1 - (errors**2).mean(axis=0) / truth.var(axis=0))
    persistence_errors = truth - x[origins, None]
    np.testing.assert_allclose(get_scores(linear_model, "mse", "persistence"), (persistence_errors**2).mean(axis=0))


@pytest.mark.parametrize("amplitude", [1, 3])
def test_intervals_and_exceedance_probabilities_are_calibrated_at_any_amplitude(
    linear_model, make_oscillator_record, amplitude
):
    record = make_oscillator_record(6000, 1, amplitude)
    forecast = linear_model.forecast(record[:-6], every_origin=True)
    truth = sliding_window_view(record["x [m]"].to_numpy()[32:], 6)
    assert 0.87 < ((forecast.lower <= truth) & (truth <= forecast.upper)).mean() < 0.93
    probability = forecast.probability(above=5.0 * amplitude)
    exceeded = truth.max(axis=1) > 5 * amplitude
    for lower, upper in ((0, 0.1), (0.1, 0.9), (0.9, 1)):
        in_bin = (lower <= probability) & (probability <= upper)
        assert abs(probability[in_bin].mean() - exceeded[in_bin].mean()) < 0.06


def test_auto_fits_a_product_of_two_channels_that_ridge_cannot(train_small_model):
    a, b, noise = np.random.default_rng(0).normal(size=(3, 1500))
    trained = train_small_model(make_record(np.roll(a * b, 1) + 0.1 * noise, a=a, b=b))
    assert get_scores(trained, "r2")[0] > 0.95 > 0.1 > get_scores(trained, "r2", "linear")[0]


def test_auto_network_fits_a_sine_of_an_input(train_small_model):
    a, b, noise = np.random.default_rng(0).normal(size=(3, 3000))
    trained = train_small_model(make_record(np.roll(np.sin(2.5 * a), 1) + 0.1 * noise, a=a, b=b), steps=3000)
    assert get_scores(trained, "mse")[0] < 0.5 * get_scores(trained, "mse", "linear")[0]


def test_input_known_ahead_is_used_up_to_its_preview(train_small_model, make_oscillator_record, linear_model):
    trained = train_small_model(make_oscillator_record(4000), model="linear", ahead={"wave": 1})
    assert get_scores(trained, "mse")[4] < 0.65 * get_scores(linear_model, "mse")[4]
    assert get_scores(trained, "mse")[5] > 1.5  # the wave after the preview is still unknown


def test_target_excluded_from_the_inputs_is_never_read(train_small_model, make_oscillator_record):
    record = make_oscillator_record()
    trained = train_small_model(record, model="linear", inputs="spare")
    assert list(trained.fits) == ["linear", "mean"]
    assert get_scores(trained, "r2").max() < 0.02
    np.testing.assert_array_equal(trained.forecast(record).mean, trained.forecast(record.drop(columns="x [m]")).mean)


def test_importance_peaks_at_the_channel_and_lag_that_drive_the_target(train_small_model):
    a, b, noise = np.random.default_rng(0).normal(size=(3, 1500))
    trained = train_small_model(make_record(np.roll(b, 10) + 0.1 * noise, a=a, b=b), model="linear", horizon=1)
    lag, column = np.unravel_index(trained.importance()[0].argmax(), (32, 3))
    assert (lag, trained.layout.channels[column].name) == (9, "b")


def test_control_chart_passes_the_training_amplitude_and_fails_twice_that(linear_model, make_oscillator_record):
    control_chart = linear_model.monitor([make_oscillator_record(4000, 2), make_oscillator_record(4000, 3, 2.0)])["x"]
    assert control_chart.verdicts().applies.tolist() == [True, False]
    ewma = [control_chart.reference.mean()]
    for error in control_chart.reference:
        ewma.append(0.2 * error + 0.8 * ewma[-1])
    assert control_chart.limits["ewma"] == pytest.approx(np.mean(ewma[1:]) + 4 * 3 * np.std(ewma[1:], ddof=1))
    assert control_chart.limits["smoothed"] == pytest.approx(ewma[0] + 4 / 3 * control_chart.reference.std(ddof=1))


def test_auto_mse_is_within_3_percent_of_the_kalman_filter(shared):
    record = pd.read_csv(shared / "signal/two_modes.csv").iloc[:, :2]
    trained = owtjax.train(record, target=record.columns[1], horizon=70)
    kalman_r2 = np.array([0.8713, 0.6561, 0.5894])  # at leads 1, 10 and 20
    assert np.all((1 - get_scores(trained, "r2")[[0, 9, 19]]) / (1 - kalman_r2) < 1.03)


def test_auto_fits_a_mode_whose_period_depends_on_its_amplitude(train_small_model):
    """The stiffness is cubic, which no product of two samples can represent."""
    x = np.zeros(3000)
    for n, force in enumerate(0.15 * np.random.default_rng(0).normal(size=len(x) - 2), 2):
        x[n] = 1.7 * x[n - 1] - 0.95 * x[n - 2] - 0.8 * np.tanh(x[n - 1]) ** 3 + force
    trained = train_small_model(make_record(x), steps=1)
    assert get_scores(trained, "mse")[0] == pytest.approx(0.15**2, rel=0.15)
    assert get_scores(trained, "mse")[-1] < 0.92 * get_scores(trained, "mse", "linear")[-1]
