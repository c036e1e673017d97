"""Reproduce every result of both papers, in one process."""

from experiments.monopile_paper import (
    ceemdan_table,
    ice_load,
    issa,
    mixed_conditions,
    modes,
    prediction_steps,
    responses,
)
from experiments.papers.store import DEFAULT_OPTIONS, ExperimentOptions, run_script
from experiments.platform_paper import ablation, basin, feature_importance, measured_ablation, pearson_tables

MONOPILE_SCRIPTS = (modes, ice_load, responses, ceemdan_table, issa, prediction_steps, mixed_conditions)
PLATFORM_SCRIPTS = (pearson_tables, ablation, feature_importance, basin, measured_ablation)


def main(options: ExperimentOptions = DEFAULT_OPTIONS) -> None:
    """Run each paper's scripts in turn, skipping the measured ablation if its record is absent."""
    for script in (*MONOPILE_SCRIPTS, *PLATFORM_SCRIPTS):
        if script is measured_ablation and not measured_ablation.SEMI_SUBMERSIBLE_RECORD.exists():
            print(f"\n{script.__name__} is skipped, as {measured_ablation.SEMI_SUBMERSIBLE_RECORD} is absent.")
            continue
        print(f"\n{script.__name__}\n{script.__doc__}")
        script.main(options=options)


if __name__ == "__main__":
    run_script(main)
