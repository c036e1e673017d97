"""Calibration of a turbine's stiffness under an unknown wind."""

import numpy as np
import pytest

import owtjax
from owtjax.calibration.spectra import find_rotor_bands
from owtjax.simulation.record_simulator import ObservedRecord

KEY = "turbine.stiffness_scale"


@pytest.mark.slow
def test_stiffness_is_recovered_from_accelerations_before_the_ice_arrives():
    case = owtjax.load_case("ec2", {"duration": 300, "ice.start": 300})
    true_case = case.set({"ice": type(case.ice)(model="none"), "current.speed": 0.02, "seed": 50})
    record = owtjax.simulate(true_case).to_xarray()[["tower_top_ax", "tower_top_ay"]]
    calibration = owtjax.calibrate(case.set({KEY: 0.7}), record, KEY, seeds=2)
    assert calibration.converged and calibration.comparisons[0].method == "spectra"
    np.testing.assert_allclose(calibration[KEY].value, 1, rtol=0.04)
    assert calibration.case.ice.model == "dem"


def test_rotor_harmonics_are_masked_and_an_isolated_peak_is_not():
    time = np.arange(6000) / 10
    noise = np.random.default_rng(0).normal(size=(1, len(time)))

    def find_bands(*frequencies):
        values = noise + sum(np.sin(2 * np.pi * frequency * time) for frequency in frequencies)
        return find_rotor_bands(ObservedRecord("", time, 10, ("ax",), ("g",), values), [])

    assert find_bands(0.37) == ()
    bands = find_bands(0.37, 0.8, 1.6, 2.4)
    assert [any(low < frequency < high for low, high in bands) for frequency in (0.37, 0.8, 1.6)] == [False, True, True]
