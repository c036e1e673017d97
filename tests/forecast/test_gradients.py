"""A forecaster is a pytree of its weights, which can be differentiated, compiled and updated."""

from pathlib import Path

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import owtjax

SAVED_MODELS = Path(__file__).with_name("saved_models") / "format_2"


@pytest.fixture(params=["trained linear", "auto", "f_transformer", "cnn_bilstm_attention"])
def model(request, linear_model):
    return linear_model if request.param == "trained linear" else owtjax.load_forecaster(SAVED_MODELS / request.param)


def make_windows(model):
    return np.random.default_rng(0).normal(size=(4, model.layout.window, model.layout.inputs))


def compute_loss(model, windows):
    return jnp.mean((model(windows) - 1) ** 2)


def test_weight_gradient_matches_central_differences(model):
    windows = make_windows(model)
    evaluate = eqx.filter_jit(eqx.filter_value_and_grad(lambda model: compute_loss(model, windows)))
    _, gradient = evaluate(model)
    parts = {"regression": gradient.predictor.regression.weights, "network": gradient.predictor.correction}
    for name, part in parts.items():
        leaves = [leaf for leaf in jax.tree.leaves(part) if leaf.size]
        if not leaves:
            continue
        # Along one part's own unit gradient, the directional derivative is that gradient's norm.
        norm = float(np.sqrt(sum(np.sum(np.square(leaf)) for leaf in leaves)))
        part_ids = set(map(id, leaves))
        losses = []
        for step in (2e-3 / norm, -2e-3 / norm):
            update = jax.tree.map(lambda leaf: step * np.asarray(leaf) * (id(leaf) in part_ids), gradient)  # noqa: B023
            losses.append(float(evaluate(eqx.apply_updates(model, update))[0]))
        assert norm > 0, name
        assert (losses[0] - losses[1]) / 4e-3 == pytest.approx(norm, rel=0.01), name


def test_jit_accepts_the_model_as_an_argument(model):
    windows = make_windows(model)
    compiled_forecast = jax.jit(lambda model, windows: model(windows))(model, windows)
    np.testing.assert_allclose(compiled_forecast, model(windows), atol=1e-4)


def test_model_with_updated_weights_forecasts_and_reloads(linear_model, make_oscillator_record, tmp_path):
    windows = make_windows(linear_model)
    gradient = eqx.filter_grad(compute_loss)(linear_model, windows)
    updated = eqx.apply_updates(linear_model, jax.tree.map(lambda leaf: -1e-4 * leaf, gradient))
    assert compute_loss(updated, windows) < compute_loss(linear_model, windows)
    updated.save(tmp_path / "model")
    record = make_oscillator_record(50)
    reloaded_forecast = owtjax.load_forecaster(tmp_path / "model").forecast(record)
    np.testing.assert_allclose(reloaded_forecast.mean, updated.forecast(record).mean, atol=1e-5)
