"""One loss through simulation, decomposition and forecaster, to a physical key and a network's weights together.

A platform rolls in waves. Windows of its simulated roll go through CEEMDAN and a trained forecaster, whose forecasts
are scored against a record made with another damping. One gradient then updates both the damping and the weights.
"""

import argparse
from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx

import owtjax
from owtjax.forecast.forecaster import Forecaster

DAMPING_KEY = "floater.extra_damping.roll.roll"
TRUE_DAMPING = 1e7  # N m s/rad
INITIAL_DAMPING = 2e7  # N m s/rad
WINDOW = 64  # samples
HORIZON = 8  # samples


class Parameters(NamedTuple):
    """What the loss is minimised over."""

    log_damping: jax.Array  # ln(damping / INITIAL_DAMPING)
    weights: nnx.State  # the network's floating-point variables


type LossAndGradient = Callable[[Parameters], tuple[jax.Array, Parameters]]


def build_loss_and_gradient(case: owtjax.Case, measured_roll: np.ndarray, model: Forecaster) -> LossAndGradient:
    """Return the compiled loss, with its gradient, of simulating `case` and forecasting `measured_roll` by `model`."""
    origins = np.arange(100, case.samples - HORIZON, 44)[:, None]
    expected = measured_roll[origins + np.arange(1, HORIZON + 1)]

    def compute_loss(parameters: Parameters) -> jax.Array:
        """Return the mean squared error of the forecasts plus that of the simulation, at `parameters`."""
        roll = owtjax.simulate(case.set({DAMPING_KEY: INITIAL_DAMPING * jnp.exp(parameters.log_damping)}))["roll"]
        state = eqx.combine(parameters.weights, model.predictor.correction.state)
        updated_model = eqx.tree_at(lambda model: model.predictor.correction.state, model, state)
        forecast = updated_model(roll[origins + np.arange(1 - WINDOW, 1), None])
        # The simulation must match the record too, or the weights alone could compensate for a wrong damping.
        return jnp.mean((forecast[..., 0] - expected) ** 2) + jnp.mean((roll - measured_roll) ** 2)

    return eqx.filter_jit(eqx.filter_value_and_grad(compute_loss))


def print_derivative_check(evaluate: LossAndGradient, parameters: Parameters) -> None:
    """Print the derivative of the loss `evaluate` along the damping, exactly and by finite differences.

    The loss jumps where sifting finds another extremum, so both are medians over points near `parameters`.
    """
    log_dampings = np.linspace(-0.01, 0.01, 41, dtype=np.float32)
    results = [evaluate(parameters._replace(log_damping=jnp.array(value))) for value in log_dampings]
    exact = np.median([gradient.log_damping for _, gradient in results])
    by_differences = np.median(np.diff([loss for loss, _ in results]) / np.diff(log_dampings))
    print(f"d loss / d ln(damping): {exact:.3f} exact, {by_differences:.3f} by differences")


def minimize_loss(evaluate: LossAndGradient, parameters: Parameters, step_count: int) -> None:
    """Take `step_count` Adam steps on the loss `evaluate` from `parameters`, and print the progress."""
    optimizers = {
        "damping": optax.adam(optax.cosine_decay_schedule(0.05, step_count)),
        "weights": optax.adam(optax.cosine_decay_schedule(1e-3, step_count)),
    }
    optimizer = optax.partition(optimizers, Parameters("damping", "weights"))
    optimizer_state = optimizer.init(parameters)
    for step in range(step_count):
        loss, gradient = evaluate(parameters)
        if step % 10 == 0 or step == step_count - 1:
            damping_ratio = INITIAL_DAMPING * np.exp(parameters.log_damping) / TRUE_DAMPING
            print(f"step {step}: loss {loss:.4g}, damping {damping_ratio:.3f} of the true one")
        updates, optimizer_state = jax.jit(optimizer.update)(gradient, optimizer_state)
        parameters = jax.jit(optax.apply_updates)(parameters, updates)


def main() -> None:
    """Train a forecaster on a simulated record, check the joint gradient, and descend along it."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="five steps")
    step_count = 5 if parser.parse_args().quick else 60
    settings = {"duration": 400, "sample_rate": 2, "mooring.model": "catenary", DAMPING_KEY: TRUE_DAMPING}
    case = owtjax.load_case("platform", settings)
    record = owtjax.simulate(case).to_xarray()[["roll"]]
    options = {"window": WINDOW, "decompose": "ceemdan-pearson", "trials": 4, "steps": 60, "pure": True}
    model = owtjax.train(record, target="roll", horizon=HORIZON, model="cnn-bilstm-attention", **options)
    evaluate = build_loss_and_gradient(case, record["roll"].values, model)
    parameters = Parameters(jnp.zeros(()), eqx.filter(model.predictor.correction.state, eqx.is_inexact_array))
    print_derivative_check(evaluate, parameters)
    minimize_loss(evaluate, parameters, step_count)


if __name__ == "__main__":
    main()
