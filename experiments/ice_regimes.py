"""The regime map: how the turbine responds to ice that drifts at 0.005 to 0.3 m/s, in a steady rated wind."""

from pathlib import Path

import cyclopts
import numpy as np
import pandas as pd

import owtjax
from owtjax.channels import STEEL_WOHLER_EXPONENT
from owtjax.report.page import create_figure
from owtjax.signal.fatigue import damage_equivalent_load

SPEEDS = (0.005, 0.01, 0.02, 0.04, 0.06, 0.08, 0.12, 0.3)
SETTLING_TIME = 5.0  # s


def measure_response(duration: float, settings: dict) -> tuple[dict[str, float], np.ndarray]:
    """Simulate ec2 with `settings` for `duration` (s). Return the settled statistics, and the force in MN."""
    span = {
        "duration": duration,
        "ice.start": 0,
        "ice.stop": duration + 1,
        "analysis.start": 0,
        "analysis.stop": duration,
    }
    case = owtjax.load_case("ec2", span | {"wind.turbulence": 0.0} | settings)
    result = owtjax.simulate(case)
    force, speed, moment = (
        np.asarray(result.span(name, SETTLING_TIME, duration)) for name in ("ice_force_x", "waterline_vx", "mudline_my")
    )
    spectrum = np.abs(np.fft.rfft(speed - speed.mean())) ** 2
    frequencies = np.fft.rfftfreq(len(speed), 1 / result.fine_rate)
    peak_frequency = frequencies[spectrum.argmax()]
    statistics = {
        "mean [MN]": force.mean() / 1e6,
        "peak [MN]": force.max() / 1e6,
        "peak speed / ice speed": speed.max() / case.ice.speed,
        "frequency [Hz]": peak_frequency,
        "share near it": spectrum[np.abs(frequencies - peak_frequency) < 0.15].sum() / spectrum.sum(),
        "mudline DEL [MN m]": float(damage_equivalent_load(moment, result.fine_rate, STEEL_WOHLER_EXPONENT)) / 1e6,
    }
    return statistics, force / 1e6


def main(*, quick: bool = False, seeds: int = 2, duration: float = 20.0) -> None:
    """Print and plot the response at each drift speed, from `seeds` runs of `duration` (s); `quick` runs a few."""
    models, speeds = (("hendrikse",), (0.01, 0.3)) if quick else (("dem", "hendrikse"), SPEEDS)
    rows = []
    histories, traces = create_figure(len(speeds), len(models), height=1.1, sharex=True, squeeze=False)
    for column, model in enumerate(models):
        for line, speed in enumerate(speeds):
            for seed in range(1 if quick else seeds):
                statistics, force = measure_response(duration, {"ice.model": model, "ice.speed": speed, "seed": seed})
                rows.append({"model": model, "speed [m/s]": speed} | statistics)
            traces[line, column].plot(np.linspace(SETTLING_TIME, duration, len(force)), force, linewidth=0.6)
            traces[line, column].set(ylabel=f"{speed:g} m/s\nforce [MN]", ylim=(0, None))
        traces[0, column].set_title(model)
        traces[-1, column].set_xlabel("time [s]")
    table = pd.DataFrame(rows)
    print(table.groupby(["model", "speed [m/s]"]).mean().round(2).to_string())

    figure, axes = create_figure(3, sharex=True)
    for axis, name in zip(axes, ("peak [MN]", "peak speed / ice speed", "mudline DEL [MN m]"), strict=True):
        for model, runs in table.groupby("model"):
            (line,) = axis.semilogx(runs.groupby("speed [m/s]")[name].mean(), label=model)
            axis.plot(runs["speed [m/s]"], runs[name], ".", color=line.get_color())
        axis.set(ylabel=name, ylim=(0, None))
    axes[1].set(yscale="log", ylim=(0.02, 40))
    axes[1].axhspan(1, 2, color="0.9", zorder=0)
    axes[0].set_title("Ice force and the turbine's response against drift speed")
    axes[0].legend()
    axes[-1].set_xlabel("drift speed [m/s]")
    output_directory = Path("results/ice_regimes")
    output_directory.mkdir(parents=True, exist_ok=True)
    figure.savefig(output_directory / "map.png")
    histories.savefig(output_directory / "forces.png")


if __name__ == "__main__":
    cyclopts.run(main)
