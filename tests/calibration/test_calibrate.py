"""End-to-end fits on a floater, which compiles quickly. All tests use the same shapes, and share compiled programs."""

import json

import jax.numpy as jnp
import numpy as np
import pytest

import owtjax
from owtjax.calibration.fitting import SearchPhase, SearchState
from owtjax.calibration.series import SeriesObjective
from owtjax.errors import SimulationError
from owtjax.workflows.calibration_checkpoint import read_checkpoint, write_checkpoint

LINEAR = "floater.extra_damping.roll.roll"
QUADRATIC = "floater.quadratic_damping.roll.roll"
TRUE_VALUES = {LINEAR: 4e6, QUADRATIC: 6e7}
SETTINGS = {"duration": 400, "sample_rate": 2, "mooring.model": "none", "wind.speed": 0, "current.speed": 0}
SEA = {"waves.height": 2.0, "floater.drift_scale": 0, "initial.roll": 10}


class Dashpots(owtjax.Load):
    """Two dampers in roll, of which only the sum is identifiable."""

    first: float
    second: float

    def force(self, state, motion):
        return -(self.first + self.second) * motion.velocity * (jnp.arange(6) == 3)


@pytest.fixture(scope="module")
def case():
    return owtjax.load_case("platform", SETTINGS | SEA | TRUE_VALUES)


def simulate_record(case, seed=0, names=("roll", "heave"), noise=0.05):
    """Return the channels `names` of a run of `case`, with white noise of `noise` times their standard deviation."""
    record = owtjax.simulate(case).to_xarray()[list(names)]
    rng = np.random.default_rng(seed)
    for name in names:
        values = record[name].values
        record[name].values = values + noise * values.std() * rng.normal(size=len(values))
    return record


def test_damping_is_recovered_from_zero_and_from_30_percent_error(case):
    record = simulate_record(case, noise=0.01)
    for start in ({LINEAR: 0.0, QUADRATIC: 0.0}, {LINEAR: 5.2e6, QUADRATIC: 4.2e7}):
        calibration = owtjax.calibrate(case.set(start), record, list(TRUE_VALUES))
        assert calibration.converged and calibration.derivative_count and not calibration.cautions
        assert calibration.comparisons[0].method == "series"
        np.testing.assert_allclose(list(calibration.values.values()), list(TRUE_VALUES.values()), rtol=0.05)
        assert calibration.case.get(LINEAR) == calibration[LINEAR].value


@pytest.mark.slow
def test_interval_width_matches_the_scatter_over_noise_seeds(case):
    fits = [owtjax.calibrate(case, simulate_record(case, seed), list(TRUE_VALUES))[LINEAR] for seed in range(10)]
    assert sum(fit.lower < TRUE_VALUES[LINEAR] < fit.upper for fit in fits) >= 8
    scatter = np.sqrt(np.mean([(fit.value - TRUE_VALUES[LINEAR]) ** 2 for fit in fits]))
    assert 0.6 < np.mean([fit.upper - fit.lower for fit in fits]) / (2 * 1.645 * scatter) < 1.8


def test_fit_is_invariant_to_channel_names_units_offsets_and_gaps(case):
    record = simulate_record(case, noise=0.01).rename(roll="Gyro")
    record["Gyro"] = (np.radians(record["Gyro"]) + 0.3).where(record.time % 50 > 2).assign_attrs(units="rad")
    calibration = owtjax.calibrate(
        case.set({LINEAR: 3e6}), record.sel(time=slice(20, 400)), list(TRUE_VALUES), match={"gyro": "roll"}
    )
    np.testing.assert_allclose(calibration[LINEAR].value, TRUE_VALUES[LINEAR], rtol=0.05)


def test_unknown_sea_selects_the_spectral_objective(case):
    key = "floater.extra_stiffness.roll.roll"
    true_case = case.set({"initial.roll": 0, key: 4e7})
    calibration = owtjax.calibrate(true_case.set({key: 2e7}), simulate_record(true_case.set({"seed": 77})), key)
    assert calibration.converged and calibration.comparisons[0].method == "spectra"
    assert calibration[key].lower < 4e7 < calibration[key].upper
    assert calibration[key].lower > 2e7


def test_records_share_keys_and_get_leave_one_out_errors(case):
    heights = [1.0, 3.0]
    records = [
        simulate_record(case.set({"waves.height": height, "seed": 5 + index}), index)
        for index, height in enumerate(heights)
    ]
    without_case = [record.drop_attrs(deep=False) for record in records]
    start = case.set({LINEAR: 3e6})
    from_stored_case = owtjax.calibrate(start, records, list(TRUE_VALUES))
    from_each = owtjax.calibrate(start, without_case, list(TRUE_VALUES), each={"waves.height": heights, "seed": [5, 6]})
    np.testing.assert_allclose(from_stored_case[LINEAR], from_each[LINEAR], rtol=1e-3)
    np.testing.assert_allclose(from_each.errors["left out"], 0.05, rtol=0.15)


def test_misfit_and_active_bound_give_cautions(case):
    record = simulate_record(case.set({LINEAR: 4e7, QUADRATIC: 6e8}), noise=0.01)
    calibration = owtjax.calibrate(case, record, list(TRUE_VALUES), bounds={LINEAR: (None, 5e6), QUADRATIC: (0, 7e7)})
    assert calibration[LINEAR].value == pytest.approx(5e6)
    assert "ended on its bound" in calibration.cautions[0]
    assert "still misses the record in roll," in calibration.cautions[-1]


def test_user_force_is_fitted_and_collinear_keys_are_reported(case):
    start = case.set({LINEAR: 0.0})
    keys = ["forces.0.first", "forces.0.second"]
    calibration = owtjax.calibrate(start, simulate_record(case, noise=0.01), keys, forces=[Dashpots(1e6, 2e6)])
    np.testing.assert_allclose(
        calibration.forces["0"].first + calibration.forces["0"].second, TRUE_VALUES[LINEAR], rtol=0.02
    )
    assert "cannot tell forces.0.first and forces.0.second apart" in calibration.cautions[0]


def interrupt_fit(arguments, directory, iteration):
    """Run `calibrate(*arguments)` until it has saved the checkpoint of `iteration` in `directory`; return its path."""

    def write_and_interrupt(state, path):
        write_checkpoint(state, path)
        if state.iterations == iteration:
            raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("owtjax.workflows.calibrate.write_checkpoint", write_and_interrupt)
        owtjax.calibrate(*arguments, checkpoints=directory)
    (path,) = directory.iterdir()
    return path


def test_interrupted_fit_resumes_to_the_same_values(case, tmp_path):
    arguments = case.set({LINEAR: 1e6, QUADRATIC: 2e7}), simulate_record(case), list(TRUE_VALUES)
    uninterrupted = owtjax.calibrate(*arguments)
    interrupt_fit(arguments, tmp_path, iteration=2)
    resumed = owtjax.calibrate(*arguments, checkpoints=tmp_path)
    assert resumed.values == uninterrupted.values
    assert resumed.derivative_count < uninterrupted.derivative_count
    assert not list(tmp_path.iterdir())


def test_checkpoint_of_version_0_2_0_is_read(tmp_path):
    fields = {"x": [1.5], "stage": 1, "iterations": 7, "reach": [0.1], "converged": False, "leg": 2, "first": [2.5]}
    (tmp_path / "state.json").write_text(json.dumps(fields))
    state = read_checkpoint(tmp_path / "state.json")
    assert state == SearchState(np.array([1.5]), 1, 7, np.array([0.1]), False, SearchPhase.REFINEMENT, np.array([2.5]))


def test_search_continues_after_a_failed_trial_run(case, monkeypatch):
    compute_residuals = SeriesObjective.compute_residuals
    trials = []

    def fail_first_step(objective, values):
        trials.append(values)
        if len(trials) == 2:
            raise SimulationError("the run diverged")
        return compute_residuals(objective, values)

    monkeypatch.setattr(SeriesObjective, "compute_residuals", fail_first_step)
    record = simulate_record(case, noise=0.01)
    calibration = owtjax.calibrate(case.set({LINEAR: 3e6}), record, list(TRUE_VALUES))
    assert calibration.converged
    np.testing.assert_allclose(calibration[LINEAR].value, TRUE_VALUES[LINEAR], rtol=0.05)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fit": "waves.hieght"}, 'Did you mean "waves.height"'),
        ({"fit": "duration"}, "cannot be fitted"),
        ({"fit": "seed"}, "cannot be fitted"),
        ({"fit": [LINEAR, LINEAR]}, "twice"),
        ({"fit": ""}, "at least one key"),
        ({"fit": "waves.probe_x"}, "changes no channel: nothing in this case uses it"),
        ({"fit": "wind.heading"}, "changes none of the channels"),
        ({"bounds": {LINEAR: (2, 1)}}, "are empty: lower=2 must be less than upper=1"),
        ({"bounds": {LINEAR: (np.nan, None)}}, "are empty: lower=nan"),
        ({"bounds": {"waves.height": (1, 2)}}, "not among the keys"),
        ({"match": {"roll": "rol"}}, 'Did you mean "roll"'),
        ({"match": {"roll": "surge"}}, "different things"),
        ({"each": {"seed": [1, 2]}}, "one value for each"),
    ],
)
def test_invalid_argument_raises_a_specific_error(case, options, message):
    with pytest.raises(owtjax.InputError, match=message):
        owtjax.calibrate(case, simulate_record(case), **{"fit": LINEAR, **options})


def test_command_writes_a_case_and_exits_with_1_without_convergence(case, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (tmp_path / "site.toml").write_text(case.to_toml())
    owtjax.write_record(owtjax.simulate(case).to_xarray(), "record.csv")
    arguments = (
        "calibrate",
        "site.toml",
        "record.csv",
        "--fit",
        ",".join(TRUE_VALUES),
        "--set",
        f"{LINEAR}=1e6",
        "--json",
    )

    status, stdout, _ = command(*arguments, "-o", "fit")
    assert status == 0
    assert json.loads(stdout)[LINEAR] == pytest.approx(dict.fromkeys(("value", "lower", "upper"), 4e6), rel=1e-3)
    assert owtjax.load_case("fit/case.toml").get(LINEAR) == json.loads(stdout)[LINEAR]["value"]
    assert "Fitted values" in (tmp_path / "fit/report.html").read_text()

    status, _, stderr = command(*arguments, "-o", "short", "--iterations", 1)
    assert status == 1 and "did not converge" in stderr
    assert owtjax.load_case("short/case.toml").get(LINEAR) > 1e6
    assert command(*arguments, "--bounds", f"{LINEAR}=1-2")[0] == 2
