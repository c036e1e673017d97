"""The default forecasters on records that are short, or that change after the rows used for fitting.

    python experiments/forecast_robustness.py [--quick] [--seed N] [awkward] [towers]

Cells are mean squared errors over those of persistence, summed over leads 1 to 70, on the last 20% of each record.
"""

import argparse
import warnings
from collections.abc import Iterator
from itertools import product

import numpy as np
import pandas as pd
import xarray as xr
from scipy.signal import lfilter

import owtjax

SAMPLE_COUNT = 2500
TARGET = "tower_top_x"


def generate_defective_records(seed: int, quick: bool) -> Iterator[tuple[str, xr.Dataset]]:
    """Yield named records of a mode driven by a measured wave, with one defect each. `quick` gives the first only."""
    rng = np.random.default_rng(seed)
    period = rng.uniform(14, 40)  # samples
    damping_ratio = rng.uniform(0.02, 0.08)

    def draw_noise() -> np.ndarray:
        """Return standard normal noise."""
        return rng.normal(size=SAMPLE_COUNT)

    def draw_spikes() -> np.ndarray:
        """Return zeros with a large spike in about one sample of 250."""
        return 15 * draw_noise() * (rng.random(SAMPLE_COUNT) < 0.004)

    def simulate_mode(excitation: np.ndarray, period: float = period) -> np.ndarray:
        """Return noisy measurements of a mode with `period` and of its wave, the low-pass filtered `excitation`."""
        wave = lfilter([1], [1, -0.7], excitation)
        pole_radius = np.exp(-2 * np.pi * damping_ratio / period)
        force = np.roll(wave, 8) + 0.5 * wave.std() * draw_noise()
        x = lfilter([1], [1, -2 * pole_radius * np.cos(2 * np.pi / period), pole_radius**2], force)
        return np.array([x / x.std() + 0.05 * draw_noise(), wave / wave.std() + 0.1 * draw_noise()])

    fraction = np.arange(SAMPLE_COUNT) / SAMPLE_COUNT  # of the record elapsed
    x, wave = simulate_mode(draw_noise())
    is_late = fraction > rng.uniform(0.82, 0.88)
    wave_group = np.exp(-(((fraction - 0.9) * SAMPLE_COUNT / 15) ** 2))
    records = {
        "nothing wrong": (x, wave),
        "60 s long": (x[-600:], wave[-600:]),
        "white noise": (draw_noise(), wave),
        "trend": (x + 25 * fraction**3, wave),
        "random walk": (x + 0.15 * draw_noise().cumsum(), wave, draw_noise().cumsum()),
        "target's zero moves early": (x + 8 * (fraction > rng.uniform(0.2, 0.6)), wave),
        "target's zero moves late": (x + 8 * is_late, wave),
        "input's zero moves": (x, wave + 8 * is_late),
        "a counter among the inputs": (x, wave, fraction),
        "duplicate and constant inputs": (x, wave, x, 2 * wave + 1, np.ones(SAMPLE_COUNT)),
        "a second sensor dies": (x, wave, np.where(is_late, 0, x + 0.02 * draw_noise())),
        "an idle input wakes": (x, wave, draw_noise() * (1 + 100 * is_late)),
        "sea grows 20 times": np.exp(3 * fraction) * [x, wave],
        "sea falls 20 times": np.exp(-3 * fraction) * [x, wave],
        "period grows 30%": np.where(is_late, simulate_mode(draw_noise(), 1.3 * period), [x, wave]),
        "heavy tails": simulate_mode(rng.standard_t(2.2, SAMPLE_COUNT)),
        "a rogue wave group": simulate_mode(draw_noise() * (1 + 7 * wave_group)),
        "spikes": (x + draw_spikes(), wave + draw_spikes()),
    }
    for name, columns in list(records.items())[: 1 if quick else None]:
        table = pd.DataFrame(dict(zip([TARGET, *"abcd"], columns, strict=False)))
        yield name, owtjax.read_record(table, sample_rate=10)


def generate_tower_records(seed: int, quick: bool) -> Iterator[tuple[str, xr.Dataset]]:
    """Yield named simulations of the built-in ice cases, for six seeds from 10 × `seed`. `quick` gives one only."""
    for name, index in product(["ec2"] if quick else ["ec1", "ec2", "ec3"], range(1 if quick else 6)):
        case = owtjax.load_case(name, {"ice.model": "hendrikse", "seed": 10 * seed + index})
        start, stop = case.get_analysis_span()
        yield f"{name}, seed {case.seed}", owtjax.read_record(owtjax.simulate(case).to_xarray(), start=start, stop=stop)


STUDIES = {
    "awkward": (
        generate_defective_records,
        "A mode driven by a measured wave, for 250 s at 10 Hz, with one defect each.",
    ),
    "towers": (generate_tower_records, "The 140 s that `owtjax run` trains on, with Hendrikse's ice."),
}


def score_record(name: str, record: xr.Dataset, **options: object) -> dict:
    """Train on `record` with `options`, and return the row `name`: MSE over persistence's, and `auto`'s coverage."""
    scores = owtjax.train(record, target=TARGET, horizon=70, **options).scores.groupby("model")
    ratios = scores.mse.sum() / scores.mse.sum()["persistence"]
    return {"record": name, **ratios[["auto", "linear"]], "auto in 90%": scores.coverage.mean()["auto"]}


def print_scores(rows: list[dict]) -> None:
    """Print the `rows` of `score_record`, their geometric mean, and how often each model lost to persistence."""
    table = pd.DataFrame(rows).set_index("record")
    ratios = table[["auto", "linear"]]
    table.loc["geometric mean"] = {**np.exp(np.log(ratios).mean()), "auto in 90%": table["auto in 90%"].mean()}
    print(table.to_string(float_format="{:.3f}".format), flush=True)
    print("Lost to persistence:", ", ".join(f"{name} {count}" for name, count in (ratios > 1).sum().items()), "\n")


def main() -> None:
    """Run the studies named on the command line, and print a table for each."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("studies", nargs="*", default=list(STUDIES))
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--quick", action="store_true")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    options = {"steps": 25} if arguments.quick else {}
    for study in arguments.studies:
        generate_records, title = STUDIES[study]
        print(title)
        records = generate_records(arguments.seed, arguments.quick)
        print_scores([score_record(name, record, **options) for name, record in records])


if __name__ == "__main__":
    main()
