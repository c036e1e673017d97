"""The networks as plain Flax modules, and their layers against their equations."""

import subprocess
import sys

import jax
import numpy as np
import pytest
from flax import nnx
from scipy.fft import dct
from scipy.special import expit, softmax

import owtjax
from owtjax.forecast import training
from owtjax.forecast.network_correction import NetworkSpec
from owtjax.networks import FECAM, CNNBiLSTMAttention, FTransformer, Transformer
from owtjax.networks.cnn_bilstm_attention import build_bilstm
from owtjax.networks.layers import build_attention

SHAPES = {"window": 80, "channels": 2, "horizon": 3, "targets": 1}


def draw_noise(*shape):
    return np.random.default_rng(len(shape) + shape[-1]).normal(size=shape).astype(np.float32)


def test_networks_load_lazily_and_import_no_record_or_forecast_module():
    code = (
        "import sys, owtjax; assert 'flax' not in sys.modules; owtjax.networks.FTransformer; "
        "assert not [name for name in sys.modules if name.startswith(('owtjax.io', 'owtjax.forecast'))]"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("network_class", [FTransformer, Transformer, CNNBiLSTMAttention])
def test_network_maps_windows_to_forecasts_under_jax_grad(network_class):
    def compute_shapes():
        network = network_class(window=21, channels=2, horizon=5, targets=3, rngs=nnx.Rngs(0))
        network.eval()
        windows = draw_noise(4, 21, 2)
        return network(windows), jax.grad(lambda windows: network(windows).sum())(windows)

    forecasts, gradient = jax.eval_shape(compute_shapes)
    assert forecasts.shape == (4, 5, 3)
    assert gradient.shape == (4, 21, 2)


def test_only_the_f_transformer_has_fecam_by_default():
    assert isinstance(nnx.eval_shape(lambda: FTransformer(**SHAPES, rngs=nnx.Rngs(0))).fecam, FECAM)
    assert nnx.eval_shape(lambda: Transformer(**SHAPES, rngs=nnx.Rngs(0))).fecam is None


def test_width_that_heads_do_not_divide_raises():
    with pytest.raises(owtjax.InputError, match="width of 8 is not a multiple of heads=3"):
        build_attention(8, 3, nnx.Rngs(0))


@pytest.mark.parametrize(("query_count", "token_count"), [(1, 9), (9, 9), (70, 70)])
def test_attention_matches_its_equation_at_any_length(query_count, token_count):
    layer = build_attention(8, 2, nnx.Rngs(0))
    memory = draw_noise(2, token_count, 8)
    tokens = memory[:, -query_count:]
    query = np.einsum("btw,whd->bthd", tokens, layer.query.kernel[...])
    key = np.einsum("btw,whd->bthd", memory, layer.key.kernel[...])
    value = np.einsum("btw,whd->bthd", memory, layer.value.kernel[...])
    scores = np.where(np.tri(token_count)[-query_count:], np.einsum("bqhd,bkhd->bhqk", query, key) / 2, -np.inf)
    expected = np.einsum("bhqk,bkhd,hdw->bqw", softmax(scores, axis=-1), value, layer.out.kernel[...])
    actual = nnx.jit(lambda layer: layer(tokens, memory, is_causal=query_count > 1))(layer)
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_fecam_matches_its_equation():
    layer = FECAM(6, 8, rngs=nnx.Rngs(0))
    tokens = draw_noise(2, 6, 8)
    spectrum = dct(tokens, axis=1, norm="ortho").swapaxes(1, 2)
    gate = expit(np.maximum(spectrum @ layer.widen.kernel[...], 0) @ layer.narrow.kernel[...]).swapaxes(1, 2)
    gated = tokens + tokens * gate
    expected = (gated - gated.mean(axis=-1, keepdims=True)) / gated.std(axis=-1, keepdims=True)
    np.testing.assert_allclose(nnx.jit(lambda layer: layer(tokens))(layer), expected, atol=1e-4)


def test_convolutions_are_concatenated_and_max_pooled_over_pairs_of_steps():
    windows = draw_noise(3, 80, 2)

    @jax.jit
    def convolve_both_ways():
        network = CNNBiLSTMAttention(**SHAPES, patch=1, layers=1, attention=False, rngs=nnx.Rngs(0))
        return [convolve(windows) for convolve in network.convolutions], network._convolve_and_pool(windows)

    separate, pooled = convolve_both_ways()
    features = np.concatenate(separate, axis=-1)
    np.testing.assert_allclose(pooled, np.maximum(features[:, ::2], features[:, 1::2]), atol=1e-5)


def test_backward_lstm_matches_its_equations():
    layer = build_bilstm(4, 3, nnx.Rngs(0))
    weights = layer.backward_rnn.cell
    steps = draw_noise(5, 1, 4)
    zeros = np.zeros((1, 3), np.float32)
    hidden = cell = zeros
    expected = []
    for step in steps[::-1]:
        gates = step @ weights.dense_i.kernel[...] + hidden @ weights.dense_h.kernel[...]
        input_gate, forget_gate, candidate, output_gate = np.split(np.asarray(gates), 4, axis=1)
        cell = expit(forget_gate) * cell + expit(input_gate) * np.tanh(candidate)
        hidden = expit(output_gate) * np.tanh(cell)
        expected.append(hidden)
    outputs = nnx.jit(lambda layer: layer(steps, initial_carry=((zeros, zeros), (zeros, zeros))))(layer)
    np.testing.assert_allclose(outputs[..., 3:], expected[::-1], atol=1e-5)


def test_learning_rate_warms_up_for_one_round_then_decays_along_a_cosine():
    steps = np.arange(8 * training.ROUND_COUNT)
    expected = np.minimum((steps + 1) / 8, (1 + np.cos(np.pi * steps / len(steps))) / 2)
    np.testing.assert_allclose(training.compute_annealing_factors(steps, 8), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("network_class", "sizes"),
    [(FTransformer, {"patch": 1, "decoder_layers": 2}), (CNNBiLSTMAttention, {"cnn": False})],
)
def test_training_step_lowers_for_gpu_and_tpu(network_class, sizes):
    spec = NetworkSpec.bind_arguments(network_class, SHAPES, sizes)
    graph, _ = spec.trace_structure(training=True)
    leaves, structure = jax.tree.flatten(training.init_train_state.eval_shape(spec, 0))

    def take_step(*leaves):
        state = jax.tree.unflatten(structure, leaves)
        inputs = (draw_noise(4, 80, 2), None)
        return jax.tree.leaves(training.take_training_step(graph, True, state, inputs, draw_noise(4, 3, 1), 1e-3, 0.0))

    assert jax.export.export(jax.jit(take_step), platforms=["cuda", "tpu"])(*leaves).platforms == ("cuda", "tpu")
