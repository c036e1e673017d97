"""Tune a mass damper by gradient to cut the mudline's fatigue under ice and wind, and see which gradients to trust.

Rainflow counts have no useful gradient, so the loss is the narrow-band estimate of the damage-equivalent load, averaged
over seeds. The design is then scored by rainflow counts on seeds that it has not seen.
"""

import argparse

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import scipy.optimize

import owtjax
from owtjax.channels import STEEL_WOHLER_EXPONENT
from owtjax.signal.fatigue import damage_equivalent_load

INITIAL_VALUES = {
    "turbine.mass_damper.frequency": 0.35,
    "turbine.mass_damper.damping_ratio": 0.3,
    "turbine.mass_damper.mass": 2e4,
    "turbine.stiffness_scale": 1.0,
    "turbine.nacelle_mass": 240e3,
    "wind.speed": 11.4,
    "ice.strength": 1e6,
}
MOMENT_CHANNELS = ("mudline_my", "mudline_mx")
TRANSIENT_DURATION = 50.0  # s
DIFFERENCE_STEP = 0.01
TEST_SEED_OFFSET = 100

# A design holds a log scale for each key of INITIAL_VALUES: the key's value is exp(log scale) times its initial one.
INITIAL_DAMPER = np.zeros(len(INITIAL_VALUES))
NO_DAMPER = np.array([0, 0, -9.0, 0, 0, 0, 0])  # a mass of a few kilograms
TUNED_BOUNDS = [(-1, 0.5), (-2.5, 0.5)]  # of the first two log scales: frequency and damping ratio
TUNED_COUNT = len(TUNED_BOUNDS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--quick", action="store_true", help="one seed, and 100 s")
    arguments = parser.parse_args()
    seeds = range(1 if arguments.quick else arguments.seeds)
    duration = 100 if arguments.quick else 650
    ice = {"model": "maattanen", "speed": 0.1, "transition_speed": 0.0229, "start": 10, "stop": 650, "ramp": 10}
    case = owtjax.load_case("ec2", {"duration": duration, "ice": ice, **INITIAL_VALUES})

    def compute_fatigue_loss(design: jax.Array, seed: int) -> tuple[jax.Array, tuple[jax.Array, float]]:
        """Return both planes' mean log fatigue estimate for `design`, with the moments in MN m and their rate in Hz."""
        overrides = {key: value * jnp.exp(design[index]) for index, (key, value) in enumerate(INITIAL_VALUES.items())}
        result = owtjax.simulate(case.set({**overrides, "seed": seed}))
        moments = jnp.stack([result.span(name, TRANSIENT_DURATION, duration) for name in MOMENT_CHANNELS]) / 1e6
        moment_std = moments.std(axis=1)
        derivative_std = jnp.diff(moments).std(axis=1) * result.fine_rate
        narrow_band_load = moment_std * (derivative_std / moment_std) ** (1 / STEEL_WOHLER_EXPONENT)
        return jnp.log(narrow_band_load).mean(), (moments, result.fine_rate)

    compute_loss = jax.jit(compute_fatigue_loss)
    differentiate_loss = jax.jit(jax.value_and_grad(compute_fatigue_loss, has_aux=True))
    print_sensitivities(compute_loss, differentiate_loss, seeds)
    designs = {"none": NO_DAMPER, "start": INITIAL_DAMPER, "tuned": tune_damper(differentiate_loss, seeds)}
    loads = {name: compute_rainflow_loads(compute_loss, design, seeds) for name, design in designs.items()}
    print("Rainflow DEL on other seeds [MN m]", pd.DataFrame(loads, MOMENT_CHANNELS).round(2), sep="\n")


def print_sensitivities(compute_loss: jax.stages.Wrapped, differentiate_loss: jax.stages.Wrapped, seeds: range) -> None:
    """Print the loss's exact log-sensitivities beside differences over ±1%, as means and deviations over `seeds`."""
    for label, design in {"with no damper": NO_DAMPER, "with the starting damper": INITIAL_DAMPER}.items():
        exact = np.array([differentiate_loss(design, seed)[1] for seed in seeds])
        steps = DIFFERENCE_STEP * np.eye(len(design))
        changes = [
            [compute_loss(design + step, seed)[0] - compute_loss(design - step, seed)[0] for step in steps]
            for seed in seeds
        ]
        secant = np.array(changes) / (2 * DIFFERENCE_STEP)
        columns = {"exact": exact.mean(0), "± ": exact.std(0), "over ±1%": secant.mean(0), "±": secant.std(0)}
        table = pd.DataFrame(columns, list(INITIAL_VALUES))
        print(f"\nSensitivity of the fatigue estimate, {label}", table.round(3), sep="\n")


def tune_damper(differentiate_loss: jax.stages.Wrapped, seeds: range) -> np.ndarray:
    """Print the frequency and damping ratio that minimise the mean loss over `seeds`, and return their design."""
    padding = (0, len(INITIAL_VALUES) - TUNED_COUNT)

    def differentiate_mean_loss(log_scales: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the mean loss over the seeds and its gradient, at the tuned keys' `log_scales`."""
        runs = [differentiate_loss(np.pad(log_scales, padding), seed) for seed in seeds]
        losses = [float(loss) for (loss, _), _ in runs]
        gradients = [gradient[:TUNED_COUNT] for _, gradient in runs]
        return float(np.mean(losses)), np.mean(gradients, axis=0, dtype=float)

    # The line search checks every step against the loss itself, so a misleading slope costs time but does no harm.
    solution = scipy.optimize.minimize(
        differentiate_mean_loss, np.zeros(TUNED_COUNT), jac=True, bounds=TUNED_BOUNDS, options={"maxfun": 10}
    )
    frequency, damping_ratio = np.exp(solution.x) * list(INITIAL_VALUES.values())[:TUNED_COUNT]
    print(f"\nTuned in {solution.nfev} gradients a seed: {frequency:.3f} Hz, damping ratio {damping_ratio:.3f}.")
    return np.pad(solution.x, padding)


def compute_rainflow_loads(compute_loss: jax.stages.Wrapped, design: np.ndarray, seeds: range) -> np.ndarray:
    """Return each plane's damage-equivalent load in MN m for `design`, averaged over `seeds` + TEST_SEED_OFFSET."""
    loads = []
    for seed in seeds:
        _, (moments, sample_rate) = compute_loss(design, TEST_SEED_OFFSET + seed)
        loads.append([damage_equivalent_load(moment, float(sample_rate)) for moment in moments])
    return np.mean(loads, axis=0)


if __name__ == "__main__":
    main()
