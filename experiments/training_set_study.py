"""Simulate a turbine in many winds, then train one forecaster on all the records."""

import argparse
from pathlib import Path

import owtjax

SENSOR_CHANNELS = ["tower_top_x", "tower_top_ax", "rotor_speed", "blade_pitch", "wind_speed"]
PRINTED_LEADS = [1, 10, 20, 70]


def main() -> None:
    """Sweep wind speeds and seeds, train on the sweep's records, and save the model and print its scores."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="four runs of two minutes")
    quick = parser.parse_args().quick

    output_directory = Path("results/training_set_study_quick" if quick else "results/training_set_study")
    case = owtjax.load_case("ec2", {"ice.model": "none", "duration": 120 if quick else 600})
    variations = {"wind.speed": [8, 16] if quick else [6, 9, 12, 15, 18, 21], "seed": range(2 if quick else 4)}
    owtjax.sweep(case, variations, output=output_directory / "runs", series=SENSOR_CHANNELS, progress=True)

    record_paths = sorted(output_directory.glob("runs/series/*.nc"))
    model = owtjax.train(record_paths, target="tower_top_x", horizon=70, progress=True)
    model.save(output_directory / "model")
    print(model.scores[model.scores["lead"].isin(PRINTED_LEADS)].to_string(index=False))


if __name__ == "__main__":
    main()
