"""The papers' scripts with --quick. They share one cache and one process, so that little is compiled twice."""

import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.signal import welch

from experiments import issa_against_ssa
from experiments.monopile_paper import (
    ceemdan_table,
    conditions,
    ice_load,
    issa,
    mixed_conditions,
    modes,
    prediction_steps,
    responses,
)
from experiments.papers.forecasts import CLEANED, compute_scores, run_forecast_models
from experiments.papers.protocols import CAUSAL, WHOLE_RECORD
from experiments.papers.store import ExperimentOptions, load_or_compute, run_script
from experiments.platform_paper import ablation, basin, feature_importance, measured_ablation, pearson_tables, study

pytestmark = pytest.mark.slow

EXPERIMENTS = Path(__file__).parents[1] / "experiments"


@pytest.fixture(scope="module")
def options(tmp_path_factory):
    return ExperimentOptions(quick=True, results=tmp_path_factory.mktemp("papers"))


@pytest.fixture
def run_experiment(options):
    """A function that runs a script with positional arguments, and returns the tables that it wrote by name."""

    def run_and_read_tables(script, *arguments):
        script.main(*arguments, options=options)
        output_directory = options.results / "quick" / Path(script.__file__).stem
        assert (output_directory / "figure.png").stat().st_size > 10_000
        return {path.stem: pd.read_csv(path) for path in output_directory.glob("*.csv")}

    return run_and_read_tables


@pytest.fixture(scope="module")
def record_paths(options, tmp_path_factory):
    """The simulated sea states, saved as a user's own CSV records."""
    directory = tmp_path_factory.mktemp("records")
    for index, record in enumerate(basin.simulate_sea_states(options).values()):
        record.rename(columns={"roll": "Roll [deg]"}).to_csv(directory / f"run_{index}.csv")
    return sorted(directory.iterdir())


def test_readme_lists_every_script():
    index = (EXPERIMENTS / "README.md").read_text("utf-8")
    scripts = [path for path in EXPERIMENTS.glob("*paper/*.py") if "__main__" in path.read_text("utf-8")]
    assert len(scripts) == 12
    assert [path.name for path in scripts if f"`{path.stem}`" not in index] == []


def test_rotor_frequencies_match_fast_and_tower_frequencies_are_lower_on_a_monopile(run_experiment):
    deviation = run_experiment(modes)["frequencies"]["from FAST [%]"]
    assert deviation[:2].between(-20, -10).all()
    assert deviation[2:8].abs().max() < 4


def test_peak_ice_load_has_the_magnitude_of_the_iso_design_load(run_experiment):
    loads = run_experiment(ice_load)["loads"]
    np.testing.assert_allclose(loads.ISO, 1.8 * 6 * 0.4 * 0.4**-0.42 * 15**-0.16)
    assert loads["peak / ISO"].between(0.3, 1.5).all()


def test_mean_displacement_peaks_at_rated_wind_and_increases_in_ice(run_experiment):
    table = run_experiment(responses)["displacement"]
    assert table["mean"].idxmax() == 1
    assert (table["mean"] - table["no ice: mean"]).between(0.01, 0.2).all()


def test_added_noise_spectrum_is_half_pink_and_half_white():
    frequency, density = welch(conditions.generate_mixed_noise(2**16, 0), nperseg=2**10)
    pink = 0.5 / np.log(2**15 * np.exp(np.euler_gamma)) / frequency[4:-1]
    np.testing.assert_allclose(np.mean(density[4:-1] / (1 + pink)), 1, rtol=0.05)
    assert density[4:8].mean() > 4 * density[-100:].mean()


def test_ceemdan_mode_means_sum_to_zero_and_slow_modes_have_lower_entropy(run_experiment):
    table = run_experiment(ceemdan_table)["modes"]
    assert abs(table["mean"].sum()) < 1e-6
    assert table.high[0]
    assert (table.entropy[3:] < table.entropy[:3].min()).all()


def test_issa_selects_window_10_and_isolates_two_components_of_the_first_mode(run_experiment):
    tables = run_experiment(issa)
    assert tables["windows"].set_index("window")["same, white noise"].idxmin() == 10  # the bias of a short sample
    assert tables["features"].isolated.sum() == 2
    np.testing.assert_allclose(tables["features"].energy.sum(), 1, rtol=1e-5)
    assert tables["correlations"]["max"][0] > 0.9  # an oscillation takes two of SSA's components
    assert 0 < tables["noise"].iloc[:, -1].max() < 50  # most of the added noise is not in this mode


def test_issa_leaves_less_noise_than_ssa_at_high_noise_level():
    residual_noise = issa_against_ssa.measure_residual_noise(1, ["SSA, window 10", "ISSA, window 10"]).loc[0.7]
    assert (residual_noise["ISSA, window 10"] < residual_noise["SSA, window 10"]).all()


def test_whole_record_protocol_inflates_r2_in_prediction_steps(run_experiment):
    tables = run_experiment(prediction_steps)
    r2 = tables["displacement_r2"].set_index(["way", "model"])
    assert r2.loc[(WHOLE_RECORD, "linear"), "20"] > r2.loc[(CAUSAL, "linear"), "20"] + 0.2
    assert (r2.loc[[WHOLE_RECORD, CAUSAL], "1"] > 0.4).all()
    assert tables["power_rmse"].set_index(["way", "model"]).loc[(CAUSAL, "linear"), "1"] < 0.05


def test_whole_record_protocol_lowers_rmse_in_mixed_conditions(run_experiment):
    rmse = run_experiment(mixed_conditions)["rmse"].set_index(["way", "model"])["10"]
    assert rmse[WHOLE_RECORD, "linear"] < 0.7 * rmse[CAUSAL, "linear"]


def test_only_the_whole_record_protocol_has_skill_on_white_noise(options):
    noise = pd.Series(np.random.default_rng(0).normal(size=1400), name="x")
    r2 = compute_scores(run_forecast_models(conditions.build_univariate_task(options, noise, 20), []), [1]).R2
    assert r2[WHOLE_RECORD, "linear", 0, 1] > 0.3
    assert r2[CAUSAL, "linear", 0, 1] < 0.05


@pytest.mark.parametrize("paper", ["monopile", "platform"])
def test_causal_forecast_is_independent_of_samples_after_its_origin(options, paper):
    if paper == "monopile":
        task = conditions.build_univariate_task(options, conditions.simulate_noisy_displacement(options, "ec2"), 20)
        network = conditions.TRANSFORMER
    else:
        task = study.build_motion_task(options, "roll")
        network = study.FULL_NETWORK
    (record,) = task.records
    perturbed_record = record.copy()
    perturbed_record.iloc[task.origins["testing"][10] + 1 :] *= -2
    original_runs = run_forecast_models(task, [network])
    perturbed_runs = run_forecast_models(replace(task, records=(perturbed_record,)), [network])
    for original, perturbed in zip(original_runs, perturbed_runs, strict=True):
        is_unchanged = np.array_equal(original.forecast[:11], perturbed.forecast[:11])
        assert is_unchanged == (original.way == CAUSAL), original[:2]


def test_pearson_filter_keeps_the_modes_at_wave_frequencies(run_experiment):
    for table in run_experiment(pearson_tables).values():
        assert ((table.correlation.abs() >= 0.2) == (table.kept == "yes")).all()
        assert 0.08 < table["peak [Hz]"][table.correlation.idxmax()] < 0.35


def test_ablation_models_learn_roll_which_is_linear_in_the_forces(run_experiment):
    tables = run_experiment(ablation)
    table = tables["roll"].set_index(["way", "model"])
    assert (table.R2 > 0.7).all()
    assert table.RMSE[CAUSAL, "linear"] < 0.01 * table.RMSE[CAUSAL, "last value"]
    assert table.RMSE[CLEANED, "no CEEMDAN"] == table.RMSE[WHOLE_RECORD, "no CEEMDAN"]
    rmse_reduction = tables["roll_gains"].set_index(["against", "way"])["reduction [%]"]["no CNN", CAUSAL]
    np.testing.assert_allclose(
        table.RMSE[CAUSAL, "full model"], (1 - rmse_reduction / 100) * table.RMSE[CAUSAL, "no CNN"]
    )


def test_importance_sums_to_100_and_ranks_damping_above_wind(run_experiment):
    importance = run_experiment(feature_importance)["roll"].set_index(["way", "model"])
    np.testing.assert_allclose(importance.sum(axis=1), 100, rtol=1e-5)
    assert (importance.linear_damping > importance.wind).all()


def test_basin_scores_agree_between_csv_and_simulated_records(run_experiment, record_paths, capsys):
    simulated = run_experiment(basin)["chart"]
    assert "SIMULATED" in capsys.readouterr().out
    linear = simulated.set_index(["way", "model"]).loc[CAUSAL, "linear"]
    assert linear.R2 > 0.9
    assert linear.ewma > linear.RMSE
    measured = run_experiment(basin, *record_paths)["chart"]
    assert "SIMULATED" not in capsys.readouterr().out
    np.testing.assert_allclose(
        measured.query("model == 'linear'").RMSE, simulated.query("model == 'linear'").RMSE, rtol=0.05
    )


def test_measured_ablation_linear_model_outperforms_persistence(run_experiment, record_paths):
    path = record_paths[0].with_name("heave.csv")
    pd.read_csv(record_paths[0]).drop(columns="yaw").to_csv(path, index=False)
    rmse = run_experiment(measured_ablation, path)["errors"].set_index(["way", "model"]).RMSE
    assert rmse[CAUSAL, "linear"] < 0.1 * rmse[CAUSAL, "last value"]


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda table: table.drop(columns="sway"), 'no channel "sway"'),
        (lambda table: table[::2], "is at 2.5 Hz"),
        (lambda table: table.rename(columns={"Roll [deg]": "Roll [rad]"}), "another unit"),
        (lambda table: table.assign(yaw=table.yaw.mask(table.index == 9)), "missing samples"),
        (lambda table: table.drop(range(100, 1200)), "not evenly spaced"),
        (lambda table: table[:30], "too short"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*Gaps in time")
def test_basin_rejects_an_invalid_record_and_writes_nothing(
    record_paths, tmp_path, monkeypatch, capsys, corrupt, message
):
    corrupt(pd.read_csv(record_paths[1])).to_csv(tmp_path / "bad.csv", index=False)
    arguments = [record_paths[0], tmp_path / "bad.csv", "--quick", "--results", tmp_path / "out"]
    monkeypatch.setattr(sys, "argv", ["basin", *map(str, arguments)])
    with pytest.raises(SystemExit, match="2"):
        run_script(basin.main)
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_cache_computes_once_for_each_key(options):
    computed_keys = []

    def compute_arrays(key):
        computed_keys.append(key)
        return {"x": np.array(key)}

    for key in (1, 2, 1):
        assert load_or_compute(options, key, partial(compute_arrays, key))["x"] == key
    assert computed_keys == [1, 2]
