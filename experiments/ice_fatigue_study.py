"""Lifetime fatigue from moving ice while the turbine produces power, as IEC 61400-3-1 asks of a site with sea ice.

Each ice state of a table is crossed with wind speed bins, weighted by a Rayleigh distribution, and with seeds.
"""

import argparse
from pathlib import Path

import numpy as np

from owtjax.cli.main import main

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true", help="two winds, one seed and one minute")
parser.add_argument("--ice", type=Path, default=Path(__file__).with_name("studies") / "ice_seasons.csv")
parser.add_argument("--mean-wind", type=float, default=9.0, help="m/s, at the hub, over the ice season")
options = parser.parse_args()

edges = np.linspace(3, 25, 3 if options.quick else 12)
speeds = (edges[:-1] + edges[1:]) / 2
probabilities = -np.diff(np.exp(-np.pi / 4 * (edges / options.mean_wind) ** 2))
duration, seeds = (90, 1) if options.quick else (630, 6)
settings = ["ice.model=hendrikse", "ice.start=0", "analysis.start=30"]
settings += [f"{key}={duration}" for key in ("duration", "ice.stop", "analysis.stop")]

raise SystemExit(
    main(
        [
            *("sweep", "ec2", "--table", str(options.ice)),
            *("--vary", f"wind.speed={','.join(map(str, speeds))}", "--vary", f"seed=1..{seeds}"),
            *("--probability", f"wind.speed={','.join(map(str, probabilities))}"),
            *(f"--set={setting}" for setting in settings),
            *("-o", f"results/ice_fatigue_study{'_quick' * options.quick}"),
        ]
    )
)
