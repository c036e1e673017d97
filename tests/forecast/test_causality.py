"""No model or decomposition reads a sample after its origin, in a batch or in a stream."""

from dataclasses import replace

import jax
import numpy as np
import pytest

import owtjax
from owtjax.forecast import fitting

NETWORKS = ["f-transformer", "transformer", "cnn-bilstm-attention"]
SIZES = {"patch": 8, "heads": 1, "width": 8, "feedforward": 8, "filters": 2, "hidden": 4, "layers": 1}


@pytest.fixture(scope="module", autouse=True)
def disable_xla_optimizations():
    """These networks are tiny and many, so compiling is nearly all of their cost."""
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)
    jax.clear_caches()


@pytest.fixture(scope="module", params=["none", "ceemdan-issa", "ceemdan-pearson"])
def white_noise_fit(request, train_small_model, make_oscillator_record):
    """Every model, trained on white noise. The networks are pure, so that no regression hides leakage in them."""
    record = make_oscillator_record(900)[["time [s]", "spare [N]"]].rename(columns={"spare [N]": "x"})
    options = {"decompose": request.param, "trials": 4, "pure": True, "steps": 25, "sizes": SIZES}
    return record, train_small_model(record, model="linear", compare=[*NETWORKS, "auto"], **options)


def test_no_model_has_skill_on_white_noise(white_noise_fit):
    _, trained = white_noise_fit
    assert trained.scores.r2.max() < 0.04


def test_forecast_is_independent_of_samples_after_its_origin(white_noise_fit):
    record, trained = white_noise_fit
    changed = record[:90].copy()
    changed.loc[60:, "x"] = 5 - 3 * changed.loc[60:, "x"]
    for fit in trained.fits.values():
        model = replace(trained, predictor=fit.forecaster.predictor, uncertainty=fit.forecaster.uncertainty)
        before, after = (model.forecast(source, every_origin=True) for source in (record[:90], changed))
        is_before_change = before.origin < 5.95
        for band in ("mean", "lower", "upper"):
            np.testing.assert_array_equal(
                getattr(before, band)[is_before_change], getattr(after, band)[is_before_change]
            )
        if fit.forecaster.name in NETWORKS:
            assert (before.mean[~is_before_change] != after.mean[~is_before_change]).any(axis=1).all()


def test_reloaded_network_streams_the_same_forecasts_as_the_batch(white_noise_fit, tmp_path):
    record, trained = white_noise_fit
    name = NETWORKS[["ceemdan-issa", "none", "ceemdan-pearson"].index(trained.metadata["settings"]["decompose"])]
    model = replace(trained, predictor=trained.fits[name].forecaster.predictor)
    model.save(tmp_path / "model")
    stream = owtjax.load_forecaster(tmp_path / "model").stream()
    streamed = [stream.update({"x": value}) for value in record.x[:40]][31:]
    np.testing.assert_allclose(
        [forecast.mean for forecast in streamed], model.forecast(record[:40], every_origin=True).mean, atol=1e-5
    )


@pytest.mark.parametrize("white_noise_fit", ["ceemdan-pearson"], indirect=True)
def test_gradient_reaches_window_and_weights_through_the_decomposition(white_noise_fit):
    record, trained = white_noise_fit
    forecaster = trained.fits["transformer"].forecaster

    window = record.x.to_numpy()[None, :32, None]
    compute_gradients = jax.grad(lambda model, window: model(window).sum(), argnums=(0, 1), allow_int=True)
    model_gradient, window_gradient = jax.jit(compute_gradients)(forecaster, window)
    weight_gradient = model_gradient.predictor.correction.state["embed"]["kernel"].get_value()
    for gradient in (weight_gradient, window_gradient):
        assert np.isfinite(gradient).all()
        assert np.abs(gradient).max() > 0


@pytest.mark.parametrize("decompose", ["ceemdan-issa", "ceemdan-pearson"])
def test_auto_with_decomposition_and_updating_is_causal(
    train_small_model, make_oscillator_record, decompose, monkeypatch
):
    record = make_oscillator_record(900)
    record["x [m]"] = np.roll(np.abs(record["wave [m]"]), 1) + 0.1 * record.pop("spare [N]")
    # A share of 1 keeps the network in the model.
    monkeypatch.setattr(fitting, "estimate_correction_share", lambda corrections, *_: np.ones(corrections.shape[1:]))
    trained = train_small_model(record, decompose=decompose, trials=4, sizes={"layers": 1, "members": 1}, update=True)
    assert trained.predictor.decomposition.method == decompose
    changed = record[:150].copy()
    changed.iloc[120:, 1:] *= -3
    before, after = (trained.forecast(source, every_origin=True) for source in (record[:150], changed))
    is_before_change = before.origin < 11.95
    np.testing.assert_array_equal(
        [before.mean[is_before_change], before.upper[is_before_change]],
        [after.mean[is_before_change], after.upper[is_before_change]],
    )
    assert (before.mean[~is_before_change] != after.mean[~is_before_change]).all()


def test_model_is_independent_of_the_test_rows(train_small_model, make_oscillator_record):
    record = make_oscillator_record()
    changed = record.copy()
    changed.iloc[1200:, 1:] = 3 * changed.iloc[1200:, 1:] + 2
    first, second = (train_small_model(source).forecast(record) for source in (record, changed))
    np.testing.assert_array_equal([first.mean, first.upper], [second.mean, second.upper])
