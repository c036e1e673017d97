"""What the gradient of 650 s costs, with respect to every key of a turbine or a floater, in runs and in memory."""

import argparse
import resource
import time
from concurrent.futures import ProcessPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

import owtjax
from experiments import floater_gradients, turbine_gradients

SYSTEMS = ("turbine", "catenary", "dynamic")
REPEAT_COUNT = 4


def measure_gradient_cost(system: str, duration: float) -> dict[str, float]:
    """Return the least CPU times of a run and of a gradient over `duration` s, for `system`, one of SYSTEMS.

    The gradient is called first, so that the peak memory is its own, compilation included.
    """
    if system == "turbine":
        case = owtjax.load_case("ec2", {"duration": duration, **turbine_gradients.SETTINGS}).set({"ice.stop": 640})
        values = turbine_gradients.collect_key_values(case)
        channels = turbine_gradients.CHANNELS
    else:
        case = owtjax.load_case("platform", {"duration": duration, "mooring.model": system})
        values = floater_gradients.collect_key_values(case, quick=False)
        channels = floater_gradients.CHANNELS

    def compute_response(key_values: jax.Array) -> jax.Array:
        """Return the sum of the channels' log standard deviations, with the keys set to `key_values`."""
        result = owtjax.simulate(case.set(dict(zip(values, key_values, strict=True))))
        return sum(jnp.log(result[name].std()) for name in channels)

    def time_call(function: jax.stages.Wrapped) -> float:
        """Return the CPU seconds of one call of `function` at the keys' nominal values."""
        start_time = time.process_time()
        jax.block_until_ready(function(np.array(list(values.values()))))
        return time.process_time() - start_time

    forward = jax.jit(compute_response)
    backward = jax.jit(jax.value_and_grad(compute_response))
    first_call_seconds = time_call(backward)
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    timings = [[time_call(forward), time_call(backward)] for _ in range(REPEAT_COUNT)]
    run_seconds, gradient_seconds = np.min(timings, axis=0)
    return {
        "keys": len(values),
        "first call [s]": first_call_seconds,
        "peak [GB]": peak_bytes / 1e9,
        "run [s]": run_seconds,
        "gradient [s]": gradient_seconds,
        "runs": gradient_seconds / run_seconds,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS)
    parser.add_argument("--quick", action="store_true", help="catenaries, and 60 s")
    arguments = parser.parse_args()
    systems = arguments.systems or (["catenary"] if arguments.quick else SYSTEMS)
    duration = 60 if arguments.quick else 650
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        rows = list(pool.map(measure_gradient_cost, systems, [duration] * len(systems)))
    print(pd.DataFrame(rows, systems).to_string(float_format="{:.3g}".format))


if __name__ == "__main__":
    main()
