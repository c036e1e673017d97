"""Do virtual specimens have the strengths that were asked for?

Bond parameters come from the packaged calibration. The specimens here have other seeds and another size.
With --calibrate, the calibration itself is run first, and written to results/ice_specimens/calibration.json.
"""

import json
from dataclasses import asdict
from pathlib import Path

import cyclopts
import pandas as pd

from owtjax.ice.dem.calibration import calibrate_bonds, get_bond_calibration, measure_specimens, specimen_material
from owtjax.ice.dem.lattice import compute_thickness_ratio

SCATTER = 0.1
MODULUS = 2e9  # Pa
ICE_STRENGTHS = [(2.0e6, 0.7e6), (1.2e6, 0.6e6), (3.0e6, 0.6e6)]  # crushing and flexural strengths


def main(*, quick: bool = False, calibrate: bool = False) -> None:
    """Print the specimens' errors in strength, with `quick` for fewer. With `calibrate`, write a calibration."""
    if calibrate:
        entries = [
            {"layers": layers, "scatter": SCATTER, **asdict(calibrate_bonds(layers, SCATTER, range(8)))}
            for layers in (1, 2, 3)
        ]
        output_directory = Path("results/ice_specimens")
        output_directory.mkdir(parents=True, exist_ok=True)
        (output_directory / "calibration.json").write_text("[\n" + ",\n".join(map(json.dumps, entries)) + "\n]\n")
        return
    rows = []
    seeds = range(100, 102 if quick else 106)
    for layers in (2,) if quick else (2, 3):
        calibration = get_bond_calibration(layers, SCATTER)
        for crushing, flexural in ICE_STRENGTHS:
            bonds = (float(strength) for strength in calibration.interpolate_bond_strengths(crushing, flexural))
            material = specimen_material(0.4 / compute_thickness_ratio(layers), MODULUS / calibration.modulus, *bonds)
            for test, target in (("compression", crushing), ("bending", flexural)):
                strength, modulus = measure_specimens(material, layers, test, SCATTER, seeds)
                error = 100 * (strength / target - 1)
                rows.append(
                    (layers, test, target / 1e6, error.mean(), error.min(), error.max(), modulus.mean() / MODULUS)
                )
    columns = ["layers", "test", "asked [MPa]", "mean error [%]", "lowest", "highest", "modulus / asked"]
    print(pd.DataFrame(rows, columns=columns).round(2).to_string(index=False))


if __name__ == "__main__":
    cyclopts.run(main)
