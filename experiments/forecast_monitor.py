"""The EWMA chart's false alarms, and its delay after a change of sea state.

    python experiments/forecast_monitor.py [--quick]

A linear hull rolls in a JONSWAP sea, and a noisy sensor reads it at 2 Hz. A model is trained on 80 minutes of one sea
(a 4 m significant height and a 10 s peak period), then monitored in more of the same, and in seas that change abruptly.
"""

import argparse

import numpy as np
import pandas as pd

import owtjax
from owtjax.forecast.monitor import REFERENCE_SUBSETS, RULES

SAMPLE_RATE = 2.0  # Hz
TRAINING_SAMPLES = 9600
CHANGE_SAMPLE = 2000
TRANSITION_SAMPLES = 60
NATURAL_PERIOD = 13  # s
DAMPING_RATIO = 0.08
SENSOR_NOISE = 0.03  # deg

# Significant height (m) and peak period (s).
TRAINING_SEA = (4, 10)
CHANGED_SEAS = {"height +25%": (5, 10), "height +50%": (6, 10), "height +100%": (8, 10), "period 10 to 12 s": (4, 12)}


def simulate_roll(sample_count: int, height: float, period: float, seed: list[int]) -> np.ndarray:
    """Return the measured roll in degrees, in a sea of `height` (m) and `period` (s). `seed` fixes the wave phases."""
    rng = np.random.default_rng(seed)
    frequency = np.fft.rfftfreq(sample_count, 1 / SAMPLE_RATE) + 1e-6
    relative_frequency = frequency * period
    peak_width = np.where(relative_frequency < 1, 0.07, 0.09)
    peak_enhancement = 3.3 ** np.exp(-0.5 * ((relative_frequency - 1) / peak_width) ** 2)
    spectrum = relative_frequency**-5 * np.exp(-1.25 / relative_frequency**4) * peak_enhancement
    waves = np.fft.rfft(rng.normal(size=sample_count)) * height / 4 * np.sqrt(spectrum / spectrum.mean())
    frequency_ratio = NATURAL_PERIOD * frequency
    response = 1 / (1 - frequency_ratio**2 + 2j * DAMPING_RATIO * frequency_ratio)
    return np.fft.irfft(waves * response, sample_count) + SENSOR_NOISE * rng.normal(size=sample_count)


def make_record(roll: np.ndarray) -> pd.DataFrame:
    """Return a record of `roll` in degrees at SAMPLE_RATE."""
    return pd.DataFrame({"time [s]": np.arange(len(roll)) / SAMPLE_RATE, "roll [deg]": roll})


def run_trial(seed: int) -> list[dict]:
    """Train one model on the waves of `seed`, and return rows of each rule's false alarms and detection delays."""
    training = make_record(simulate_roll(TRAINING_SAMPLES, *TRAINING_SEA, [seed, 0]))
    trained = owtjax.train(training, target="roll", horizon=20, model="linear", test_fraction=0)
    same_sea = trained.monitor(make_record(simulate_roll(3 * TRAINING_SAMPLES, *TRAINING_SEA, [seed, 1])))["roll"]
    rows = [
        {"measure": "false alarms [% of subsets]", **(100 * (1 - same_sea.subsets[list(RULES)].mean()))},
        {"measure": "same sea refused [% of records]", "ewma": 100.0 * (not same_sea.verdicts().applies[0])},
    ]
    change_time = CHANGE_SAMPLE / SAMPLE_RATE
    transition = np.clip((np.arange(TRAINING_SAMPLES) - CHANGE_SAMPLE) / TRANSITION_SAMPLES, 0, 1)
    roll_before = simulate_roll(TRAINING_SAMPLES, *TRAINING_SEA, [seed, 2])
    for name, sea in CHANGED_SEAS.items():
        roll = (1 - transition) * roll_before + transition * simulate_roll(TRAINING_SAMPLES, *sea, [seed, 2])
        subsets = trained.monitor(make_record(roll))["roll"].subsets.query(f"stop > {change_time}")
        delays = {rule: subsets.stop.where(~subsets[rule], np.inf).min() - change_time for rule in RULES}
        rows.append({"measure": f"median delay, {name} [s]", **delays})
    return rows


def main() -> None:
    """Print the mean false alarm rates and the median delays over the trials."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--quick", action="store_true")
    trial_count = 1 if parser.parse_args().quick else 15
    rows = pd.DataFrame([row for seed in range(trial_count) for row in run_trial(seed)])
    measures = rows.groupby("measure", sort=False)
    table = pd.concat([measures.mean().iloc[:2], measures.median().iloc[2:]])
    subset_duration = TRAINING_SAMPLES / REFERENCE_SUBSETS / SAMPLE_RATE
    print(f"{trial_count} models; a subset is about {subset_duration:.0f} s.", table.round(1).to_string(), sep="\n")


if __name__ == "__main__":
    main()
