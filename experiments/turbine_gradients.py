"""The gradient of a turbine's response with respect to every continuous key, against float64 differences.

Each entry is a log-sensitivity, d ln(response) / d ln(key). The run lasts 60 s, in wind, waves, a current and ice.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

import owtjax
from owtjax.workflows.simulate import read_inputs

RELATIVE_STEP = 1e-7
ERROR_FLOOR = 1e-3  # of the largest sensitivity; errors of smaller ones are relative to this
QUICK_KEY_STRIDE = 20
CHANNELS = ("tower_top_x", "tower_top_y", "mudline_my", "blade_root_flap", "rotor_speed", "gauge")
UNUSED_KEYS = (
    "seed",
    "ice.flexural_strength",
    "ice.failure_deflection",
    "ice.modulus",
    "ice.density",
    "ice.friction",
    "turbine.force.scale",
)
SETTINGS = {
    "wind": {"speed": 14.0, "turbulence": 0.14, "heading": 5.0},
    "waves": {"height": 2.0, "period": 8.0, "heading": 20.0, "spread": 30.0},
    "current": {"speed": 0.5, "heading": 30.0},
    "ice": {"model": "maattanen", "start": 10.013, "stop": 50.013, "ramp": 5.0, "heading": 10.0},
    "initial": {"rotor_speed": 12.0, "blade_pitch": 8.0, "azimuth": 10.0, "tower_top_x": 0.05, "tower_top_y": 0.05},
    "initial.waterline_x": 0.001,
    "initial.waterline_y": 0.001,
    "turbine.soil": {"lateral_stiffness": 2.6e9, "rocking_stiffness": 2.6e11, "coupling_stiffness": 2e10},
    "turbine.dampers": [{"height": -15.0, "damping": 1e6, "rocking_damping": 1e8}],
    "turbine.mass_damper": {"height": 80.0},
    "sensors": [{"name": "gauge", "quantity": "strain", "height": 25.0, "direction": 30.0}],
}


def collect_key_values(case: owtjax.Case) -> dict[str, float]:
    """Return the value of each nonzero continuous key that the turbine `case` uses, by dotted key."""
    case = case.set(read_inputs(case).get_file_values(case))
    leaves = jax.tree.leaves_with_path(case)
    values = {jax.tree_util.keystr(path, simple=True, separator="."): value for path, value in leaves}
    return {key: float(value) for key, value in values.items() if value and key not in UNUSED_KEYS}


def compute_gradients(quick: bool, use_float64: bool) -> pd.DataFrame:
    """Return the exact log-sensitivity along each key and, if `use_float64`, its central difference too.

    `quick` takes a subset of the keys and a shorter run. The precision stays set for the whole process.
    """
    jax.config.update("jax_enable_x64", use_float64)
    case = owtjax.load_case("ec2", {"duration": 15 if quick else 60, **SETTINGS})
    values = collect_key_values(case)
    keys = list(values)[::QUICK_KEY_STRIDE] if quick else list(values)

    @jax.jit
    @jax.value_and_grad
    def differentiate_response(relative_change: jax.Array) -> jax.Array:
        """Return the sum of the channels' log standard deviations, with each key changed by `relative_change`."""
        overrides = {key: values[key] * (1 + relative_change[index]) for index, key in enumerate(keys)}
        result = owtjax.simulate(case.set(overrides))
        return sum(jnp.log(result[name].std()) for name in CHANNELS)

    _, gradient = differentiate_response(np.zeros(len(keys)))
    table = pd.DataFrame({"float64" if use_float64 else "float32": gradient}, keys)
    if use_float64:
        steps = RELATIVE_STEP * np.eye(len(keys))
        changes = [float(differentiate_response(step)[0] - differentiate_response(-step)[0]) for step in steps]
        table["differences"] = np.array(changes) / (2 * RELATIVE_STEP)
    return table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="three keys, and 15 s")
    quick = parser.parse_args().quick
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:  # each precision needs a new JAX process
        table = pd.concat(pool.map(compute_gradients, [quick] * 2, [False, True]), axis=1)
    gradient_32 = table["float32"]
    gradient_64 = table["float64"]
    differences = table["differences"]
    max_sensitivity = gradient_64.abs().max()
    table["error"] = (gradient_64 - differences).abs() / np.maximum(differences.abs(), ERROR_FLOOR * max_sensitivity)
    precision_error = (gradient_32 - gradient_64).abs().max() / max_sensitivity
    print(table.to_string(float_format="{:.5g}".format))
    print(f"\nzero or NaN: {list(table.index[~(gradient_64.abs() > 0)])}")
    print(f"float64 against differences: {table['error'].max():.1e} ({table['error'].idxmax()})")
    print(f"float32 against float64, of the largest: {precision_error:.1e}")


if __name__ == "__main__":
    main()
