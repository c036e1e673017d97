"""ISSA against SSA on signals whose clean part is known.

Each signal has 1,400 samples and noise of 18% of its standard deviation, as in the monopile paper, or of 70%. "Noise
removed" is 1 − std(result − clean) / std(noise); the paper reports 76.4% for ISSA. "SNR gained" is that ratio in dB.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from owtjax import signal
from owtjax.report.page import create_figure

SAMPLE_COUNT = 1400
TIME = np.arange(SAMPLE_COUNT) / 10


def make_tones(rng: np.random.Generator, *tones: tuple[float, float]) -> np.ndarray:
    """Return the sum of `tones`, each a frequency in Hz and an amplitude, at random phases."""
    return sum(amplitude * np.sin(2 * np.pi * (frequency * TIME + rng.random())) for frequency, amplitude in tones)


def make_resonance(rng: np.random.Generator) -> np.ndarray:
    """Return a mode at 0.3 Hz with a damping ratio of 0.02, driven by white noise."""
    pole = np.exp(2 * np.pi * 0.03 * (-0.02 + 1j))
    return lfilter([1], [1, -2 * pole.real, abs(pole) ** 2], rng.normal(size=3 * SAMPLE_COUNT))[-SAMPLE_COUNT:]


CLEAN_SIGNALS: dict[str, Callable[[np.random.Generator], np.ndarray]] = {
    "tone": lambda rng: make_tones(rng, (1.1, 1)),
    "three tones": lambda rng: make_tones(rng, (0.3, 1), (1.1, 0.5), (0.05, 0.8)),
    "resonance": make_resonance,
    "chirp": lambda rng: np.sin(2 * np.pi * (0.2 * TIME + TIME**2 / 200 + rng.random())),
    "sawtooth": lambda rng: (TIME / 4 + rng.random()) % 1,
}


def denoise_by_energy(x: np.ndarray, window: int) -> np.ndarray:
    """Return `x` denoised by conventional SSA with `window`: its strongest components, up to 95% of the energy."""
    components = signal.ssa(x - x.mean(), window)
    fractions = components.var(axis=1) / components.var(axis=1).sum()
    return x.mean() + components[np.cumsum(fractions) - fractions < 0.95].sum(axis=0)


def find_outlier_components(result: signal.SingularComponents) -> np.ndarray:
    """Return a mask of the two components of an ISSA `result` with the highest anomaly scores."""
    return np.isin(range(len(result.scores)), np.argsort(result.scores)[-2:])


def denoise_as_printed(x: np.ndarray) -> np.ndarray:
    """Return `x` denoised by the paper's rule, which discards the components that the isolation forest flags."""
    result = signal.issa(x)
    return x - result.components[find_outlier_components(result)].sum(axis=0)


METHODS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "SSA, window 10": lambda x: denoise_by_energy(x, 10),
    "SSA, window 50": lambda x: denoise_by_energy(x, 50),
    "ISSA as printed": denoise_as_printed,
    "ISSA, window 10": lambda x: signal.issa(x).denoised,
    "ISSA, searched": lambda x: signal.issa(x, "search").denoised,
    "CEEMDAN-ISSA": lambda x: signal.decompose(x).filtered,
}


def measure_residual_noise(seed_count: int, methods: list[str]) -> pd.DataFrame:
    """Return the noise that each of `methods` leaves, as a fraction of the added noise, averaged over the seeds."""
    rows = []
    for noise_level in (0.18, 0.7):
        for name, make_signal in CLEAN_SIGNALS.items():
            for seed in range(seed_count):
                rng = np.random.default_rng(seed)
                clean = make_signal(rng)
                noise = rng.normal(0, noise_level * clean.std(), SAMPLE_COUNT)
                ratios = {method: np.std(METHODS[method](clean + noise) - clean) / noise.std() for method in methods}
                rows.append({"noise": noise_level, "signal": name, **ratios})
    return pd.DataFrame(rows).groupby(["noise", "signal"], sort=False).mean()


def main() -> None:
    """Print the noise removed and the SNR gained, and plot the second."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    quick = parser.parse_args().quick
    residual_noise = (
        measure_residual_noise(1, list(METHODS)[:4]) if quick else measure_residual_noise(10, list(METHODS))
    )
    snr_gain = -20 * np.log10(residual_noise)
    print("Noise removed [%]; the paper's ISSA: 76.4", (100 * (1 - residual_noise)).round().to_string(), sep="\n")
    print("\nSNR gained [dB]", snr_gain.round(1).to_string(), sep="\n")
    figure, axes = create_figure(2, sharex=True, sharey=True)
    for axis, (noise_level, table) in zip(axes, snr_gain.groupby("noise"), strict=True):
        table.droplevel("noise").plot.bar(ax=axis, rot=0, legend=False, ylabel="SNR gained [dB]", width=0.8)
        axis.set_title(f"Noise of {noise_level:.0%} of the signal's standard deviation")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    output_directory = Path("results/issa_against_ssa")
    output_directory.mkdir(parents=True, exist_ok=True)
    snr_gain.to_csv(output_directory / "snr_gained.csv")
    figure.savefig(output_directory / "snr_gained.png", dpi=110)


if __name__ == "__main__":
    main()
