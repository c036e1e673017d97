"""The gradient of a floater's response with respect to every continuous key, against float64 central differences.

Each entry is a log-sensitivity, d ln(response) / d ln(key), or per unit for a key whose value is zero.
"""

import argparse

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

import owtjax
from owtjax.floater import MOTIONS
from owtjax.workflows.simulate import read_inputs

RELATIVE_STEP = 1e-6
CHANNELS = (*MOTIONS, "tension_1", "tension_3")
# The keys that have a value in the case itself. The others take theirs from the body's and the mooring's files.
CASE_KEYS = (
    *(f"waves.{name}" for name in ("height", "period", "heading", "spread", "peak_factor")),
    *(f"wind.{name}" for name in ("speed", "turbulence", "heading", "air_density")),
    "current.speed",
    "current.heading",
    "floater.drift_scale",
    "floater.ramp",
    *(f"initial.{motion}" for motion in MOTIONS),
)
QUICK_KEY_STRIDE = 12
# Units of perturbation for keys whose value is zero.
OFFSET_SCALE = 1.0  # m or deg
COEFFICIENT_SCALE = 1e4  # SI
ERROR_FLOOR = 1e-3  # of the largest sensitivity; errors of smaller ones are relative to this


def collect_key_values(case: owtjax.Case, quick: bool) -> dict[str, float]:
    """Return the value of each continuous key that the floater `case` uses, or with `quick` a subset.

    Of each matrix, only the diagonal and the sway-roll coupling are included.
    """
    values = {key: case.get(key) for key in CASE_KEYS} | read_inputs(case).get_file_values(case)
    motions_by_key = {key: key.split(".")[2:] for key in values}
    keys = [key for key, motions in motions_by_key.items() if len(set(motions)) < 2 or motions == ["sway", "roll"]]
    return {key: values[key] for key in (keys[::QUICK_KEY_STRIDE] if quick else keys)}


def compare_gradients(mooring_model: str, wave_height: float, quick: bool) -> pd.Series:
    """Return a summary of how the `platform` case's gradients in float32 and float64 compare with differences."""
    overrides = {"mooring.model": mooring_model, "waves.height": wave_height, "duration": 10 if quick else 60}
    case = owtjax.load_case("platform", overrides)
    values = collect_key_values(case, quick)
    nominal_values = np.array(list(values.values()))
    scales_at_zero = [OFFSET_SCALE if key.startswith("initial") else COEFFICIENT_SCALE for key in values]
    scales = np.where(nominal_values != 0, np.abs(nominal_values), scales_at_zero)

    @jax.jit
    def compute_response(relative_change: jax.Array) -> jax.Array:
        """Return the sum of the channels' log standard deviations, with each key changed by `relative_change`."""
        # Lists take the precision in use when this is traced.
        perturbed = jnp.array(nominal_values.tolist()) + jnp.array(scales.tolist()) * relative_change
        result = owtjax.simulate(case.set(dict(zip(values, perturbed, strict=True))))
        return sum(jnp.log(result[name].std()) for name in CHANNELS)

    compute_gradient = jax.jit(jax.grad(compute_response))
    no_change = np.zeros(len(values))
    gradient_32 = np.asarray(compute_gradient(no_change))
    with jax.enable_x64():
        gradient_64 = np.asarray(compute_gradient(no_change))
        steps = RELATIVE_STEP * np.eye(len(values))
        changes = [float(compute_response(step) - compute_response(-step)) for step in steps]
    differences = np.array(changes) / (2 * RELATIVE_STEP)

    error = np.abs(gradient_64 - differences) / np.maximum(np.abs(differences), ERROR_FLOOR * np.abs(differences).max())
    largest = np.abs(gradient_64).max()
    summary = {
        "keys": len(values),
        "zero or NaN": [key for key, slope in zip(values, gradient_64, strict=True) if not abs(slope) > 0],
        "float64 against differences": f"{error.max():.1e} ({list(values)[error.argmax()]})",
        "float32 against float64, of the largest": f"{np.abs(gradient_32 - gradient_64).max() / largest:.1e}",
        "largest log-sensitivity": f"{largest:.3g}",
    }
    return pd.Series(summary)


def main() -> None:
    """Print the comparison for each mooring model named on the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a few keys, catenaries, and 10 s")
    parser.add_argument("--height", type=float, default=5.0, help="significant wave height in m")
    parser.add_argument("--models", nargs="+", choices=["catenary", "dynamic"])
    arguments = parser.parse_args()
    for model in arguments.models or (["catenary"] if arguments.quick else ["catenary", "dynamic"]):
        summary = compare_gradients(model, arguments.height, arguments.quick)
        print(f"\n{model}\n{summary.to_string()}", flush=True)


if __name__ == "__main__":
    main()
