"""The ways to a gradient in breaking ice. Hendrikse's model stands in for the DEM: it is as random, and quicker."""

from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import pytest

import owtjax

SETTINGS = {"duration": 12, "sample_rate": 120, "wind.speed": 0, "turbine.parked": True, "current.speed": 0}


@pytest.fixture(scope="module")
def case():
    return owtjax.load_case("ec2", SETTINGS | {"ice": {"model": "hendrikse", "speed": 0.2, "start": 0}})


@pytest.fixture(scope="module")
def records(case):
    return [owtjax.simulate(case.set({"ice.speed": speed})).to_xarray() for speed in (0.18, 0.2, 0.3)]


@pytest.mark.slow
def test_learned_force_generalises_to_an_unseen_speed(case, records, tmp_path):
    owtjax.save_ice(owtjax.learn_ice(records, updates=200), tmp_path / "ice.npz")
    ice = replace(owtjax.load_ice(tmp_path / "ice.npz"), speed=0.25)
    expected = owtjax.simulate(case.set({"ice.speed": 0.25})).span("ice_force_x", 2, 12)
    actual = owtjax.simulate(case.set({"ice": type(case.ice)(model="none")}), [ice]).span("ice_force_x", 2, 12)
    np.testing.assert_allclose(actual.mean(), expected.mean(), rtol=0.1)
    np.testing.assert_allclose(actual.std(), expected.std(), rtol=0.3)
    with pytest.raises(owtjax.InputError, match="learned in steps of 1/120 s"):
        jax.eval_shape(lambda: owtjax.simulate(case.set({"ice.model": "none", "sample_rate": 50}), [ice]).series)


def test_format_1_file_reproduces_the_forces_of_0_2_0(case):
    ice = owtjax.load_ice(Path(__file__).parents[1] / "ice/data/learned_ice_format_1.npz")
    assert (ice.speed, ice.start, ice.stop, ice.seed) == (0.25, 0.5, np.inf, 3.0)
    force = owtjax.simulate(case.set({"ice": type(case.ice)(model="none")}), [ice]).fine("ice_force_x")
    np.testing.assert_allclose(force[60:121:15], [0.0, 1634137.5, 1251058.4, 1276298.4, 1511711.5], rtol=1e-4)


@pytest.mark.parametrize(
    ("corrupt_record", "message"),
    [
        (lambda record: record.drop_attrs(deep=False), "not a record that simulate made"),
        (lambda record: record.isel(time=slice(None, None, 3)), "sample_rate = 120"),
        (lambda record: record.sel(time=slice(5, None)), "from when its ice arrives"),
        (lambda record: record.assign_attrs(case=record.case.replace("thickness = 0.4", "thickness = 1")), "another"),
    ],
)
def test_invalid_training_record_raises_input_error(records, corrupt_record, message):
    with pytest.raises(owtjax.InputError, match=message):
        owtjax.learn_ice([records[0], corrupt_record(records[1])])


def test_load_ice_rejects_foreign_and_missing_files(tmp_path):
    np.savez(tmp_path / "other.npz", x=1)
    for name in ("other.npz", "absent.npz"):
        with pytest.raises(owtjax.InputError, match=name):
            owtjax.load_ice(tmp_path / name)


def test_ensemble_gradient_of_load_is_proportional_to_strength(case):
    def compute_log_mean_force(result):
        return np.log(result.span("ice_force_x", 2, 12).mean())

    row = owtjax.ensemble_gradient(compute_log_mean_force, case, "ice.strength", seeds=3).loc["ice.strength"]
    np.testing.assert_allclose(row["slope"] * row["value"], 1, atol=0.05)
    assert 0 < row["error"] * row["value"] < 0.05
    with pytest.raises(owtjax.InputError, match="changes no channel"):
        owtjax.ensemble_gradient(compute_log_mean_force, case, "ice.modulus")
