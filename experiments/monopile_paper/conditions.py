"""The monopile paper's three conditions, the noise that it adds, and its two networks."""

import numpy as np
import pandas as pd

from experiments.papers.forecasts import NetworkVariant
from experiments.papers.protocols import ForecastTask
from experiments.papers.store import ExperimentOptions, simulate_record

CONDITIONS = ("ec1", "ec2", "ec3")
CHANNEL_NAMES = ("wind_speed", "power", "ice_force_x", "waterline_x", "tower_top_x", "mudline_my")
QUICK_OVERRIDES = {
    "ice.model": "hendrikse",
    "duration": 160,
    "ice.start": 20,
    "ice.stop": 160,
    "analysis.start": 20,
    "analysis.stop": 160,
}
QUICK_HORIZON = 20  # samples
NOISE_RATIO = 0.18  # of the displacement's standard deviation
WINDOW = 96  # samples; the paper gives none, and this is FECAM's

F_TRANSFORMER = NetworkVariant("F-Transformer", "f-transformer")
TRANSFORMER = NetworkVariant("Transformer", "transformer")


def simulate_condition(options: ExperimentOptions, case_name: str, with_ice: bool = True) -> pd.DataFrame:
    """Return the 140 s that a case spends in ice, at 10 Hz. Unless `with_ice`, return only the ice-free tower_top_x."""
    overrides = QUICK_OVERRIDES if options.quick else {}
    if with_ice:
        return simulate_record(options, case_name, overrides, CHANNEL_NAMES)
    return simulate_record(options, case_name, overrides | {"ice.model": "none"}, ("tower_top_x",))


def generate_mixed_noise(sample_count: int, seed: int) -> np.ndarray:
    """Return Gaussian noise of unit variance, half white and half pink. The paper gives no ratio."""
    white, pink_source = np.random.default_rng(seed).normal(size=(2, sample_count))
    pink_gain = np.r_[0, np.fft.rfftfreq(sample_count)[1:] ** -0.5]
    pink = np.fft.irfft(np.fft.rfft(pink_source) * pink_gain, sample_count)
    noise = white / white.std() + pink / pink.std()
    return noise / noise.std()


def simulate_noisy_displacement(options: ExperimentOptions, case_name: str) -> pd.Series:
    """Return the tower top's displacement in m in one of the `CONDITIONS`, with the paper's 18% noise."""
    displacement = simulate_condition(options, case_name)["tower_top_x"]
    noise = generate_mixed_noise(len(displacement), seed=CONDITIONS.index(case_name))
    return displacement + NOISE_RATIO * displacement.std() * noise


def build_univariate_task(options: ExperimentOptions, series: pd.Series, horizon: int) -> ForecastTask:
    """Return the task of forecasting `series` from its own past by CEEMDAN-ISSA, for `horizon` samples unless quick."""
    name = str(series.name)
    return ForecastTask(
        options=options,
        records=(series.to_frame(),),
        target=name,
        inputs=(name,),
        method="ceemdan-issa",
        window=WINDOW,
        horizon=QUICK_HORIZON if options.quick else horizon,
    )
