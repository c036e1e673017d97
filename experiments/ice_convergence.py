"""How the DEM's mean load and the mudline DEL move with its numerical settings.

The case is ec2 in a steady wind, so that the DEL is the ice's alone.
"""

import time

import cyclopts
import pandas as pd
from ice_regimes import measure_response

VARIANTS = {
    "default": {},
    "half the step": {"ice.step_scale": 0.5},
    "twice the window": {"ice.window_scale": 2.0},
    "no mass scaling": {"ice.mass_scaling": 1.0},
    "three layers": {"ice.layers": 3},
}
MEASURES = ["mean [MN]", "mudline DEL [MN m]"]


def main(*, quick: bool = False, seeds: int = 3, duration: float = 20.0) -> None:
    """Print each variant's mean load and DEL over `seeds` runs of `duration` (s); `quick` runs only the default."""
    variants, seeds, duration = ({"default": {}}, 2, 7.0) if quick else (VARIANTS, seeds, duration)
    reference = None
    for name, settings in variants.items():
        started = time.process_time()
        count = seeds if settings or quick else 2 * seeds
        runs = pd.DataFrame([measure_response(duration, settings | {"seed": seed})[0] for seed in range(count)])[
            MEASURES
        ]
        reference = runs.mean() if reference is None else reference
        cells = [
            f"{key} {runs[key].mean():.2f} ± {runs[key].sem():.2f} ({runs[key].mean() / reference[key] - 1:+.1%})"
            for key in MEASURES
        ]
        print(f"{name:17}", *cells, f"{time.process_time() - started:.0f} CPU s", sep="   ", flush=True)


if __name__ == "__main__":
    cyclopts.run(main)
