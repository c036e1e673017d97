"""The physics forecaster, on the floater of test_calibrate.py so that its program is compiled once."""

import json
from pathlib import Path

import numpy as np
import pytest

import owtjax
from owtjax.workflows.physics_preview import FILTERED_PREFIX, SIMULATED_PREFIX, add_preview_channels

SETTINGS = {"duration": 400, "sample_rate": 2, "mooring.model": "none", "wind.speed": 0, "current.speed": 0}
SETTINGS |= {"floater.extra_damping.roll.roll": 4e6, "floater.quadratic_damping.roll.roll": 6e7}
OPTIONS = {"horizon": 10, "window": 40, "model": "physics"}


@pytest.fixture(scope="module")
def case():
    return owtjax.load_case("platform", SETTINGS | {"waves.height": 2.0, "floater.drift_scale": 0})


@pytest.fixture(scope="module")
def reference_record(case):
    return owtjax.simulate(case.set({"seed": 99})).to_xarray()


def test_unmeasured_force_is_estimated(case, reference_record, tmp_path):
    record = reference_record[["heave"]]
    owtjax.train(record, target="diffraction_heave", case=case, **OPTIONS).save(tmp_path / "model")
    forecast = owtjax.load_forecaster(tmp_path / "model").forecast(record, every_origin=True)
    force = reference_record["diffraction_heave"].sel(time=forecast.origin[:-1] + 0.5)
    assert np.corrcoef(forecast.mean[:-1, 0], force)[0, 1] > 0.9


def simulate_roll_record(case):
    return owtjax.read_record(owtjax.simulate(case).to_xarray()[["roll"]], stop=380)


@pytest.fixture(scope="module")
def wave_file_case(case, reference_record, tmp_path_factory):
    """The case with its sea in a file."""
    path = tmp_path_factory.mktemp("sea") / "sea.csv"
    owtjax.write_record(reference_record[["wave_elevation"]], path)
    return case.set({"waves.file": path})


@pytest.fixture(scope="module")
def record(wave_file_case):
    return simulate_roll_record(wave_file_case)


@pytest.fixture(scope="module")
def trained(wave_file_case, record):
    return owtjax.train(record, target="roll", case=wave_file_case, **OPTIONS)


def test_wave_file_is_simulated_ahead_and_a_mismatched_record_raises(
    case, wave_file_case, record, command, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (tmp_path / "site.toml").write_text(wave_file_case.to_toml())
    owtjax.write_record(record, "record.csv")
    options = "--target roll --horizon 10 --window 40 --model physics --case site.toml -o model"
    assert command("train", "record.csv", *options.split())[0] == 0

    model = owtjax.load_forecaster("model")
    forecast = model.forecast("record.csv")
    expected = owtjax.simulate(wave_file_case)["roll"][761:771]
    np.testing.assert_allclose(forecast.mean, expected, atol=0.05 * float(expected.std()))
    with pytest.raises(owtjax.InputError, match="does not move with the loads"):
        model.forecast(simulate_roll_record(case))


def test_filter_tracks_an_unmodelled_initial_roll(wave_file_case, trained):
    heeled = simulate_roll_record(wave_file_case.set({"initial.roll": 2}))
    runs = add_preview_channels(heeled, trained.physics, 10).sel(time=slice(15, 40))
    unfiltered, filtered = (
        float((runs[prefix + "roll"] - runs["roll"]).std()) for prefix in (SIMULATED_PREFIX, FILTERED_PREFIX)
    )
    assert filtered < 0.3 * unfiltered


def test_filter_is_causal_and_recovers_from_a_spike(record, trained):
    spiked = record.copy(deep=True)
    spiked["roll"][401] += 30 * record["roll"].std()
    before, after = (
        add_preview_channels(source, trained.physics, 10)[FILTERED_PREFIX + "roll"].values
        for source in (record, spiked)
    )
    np.testing.assert_array_equal(after[:411], before[:411])
    assert after[411] != before[411]
    np.testing.assert_allclose(after[600:], before[600:], atol=0.05 * before.std())


def test_record_is_extended_only_as_far_as_its_wave_file_allows(wave_file_case, record, trained):
    full_length = owtjax.read_record(owtjax.simulate(wave_file_case).to_xarray()[["roll"]])
    assert add_preview_channels(record, trained.physics, 10).sizes["time"] == record.sizes["time"] + 10
    assert add_preview_channels(full_length, trained.physics, 10).sizes["time"] == full_length.sizes["time"]


def test_format_2_physics_model_gives_its_stored_forecast_and_keeps_its_metadata():
    directory = Path(__file__).parents[1] / "forecast/saved_models/format_2"
    model = owtjax.load_forecaster(directory / "physics")
    assert model.metadata == json.loads((directory / "physics/model.json").read_text())["training"]
    model = model.set_case_keys({"waves.file": str(directory / "sea.csv")})
    record = owtjax.read_record(directory / "roll.csv")
    forecast = model.forecast(record)
    expected = json.loads((directory / "expected.json").read_text())["physics"]
    for band in ("mean", "lower", "upper"):
        np.testing.assert_allclose(getattr(forecast, band), expected[band], atol=1e-3)

    # The stored gain shows only where the record departs from the case.
    disturbed = record.assign(
        roll=record["roll"].copy(data=record["roll"].values + 0.3 * np.sin(record.time.values / 2))
    )
    filtered = add_preview_channels(disturbed, model.physics, 10)[FILTERED_PREFIX + "roll"]
    np.testing.assert_allclose(filtered[-10:], expected["filtered_with_disturbance"], atol=1e-3)


def test_physics_model_requires_a_case_that_has_its_target(case, reference_record):
    with pytest.raises(owtjax.InputError, match="needs a case"):
        owtjax.train(reference_record, target="roll", **OPTIONS)
    with pytest.raises(owtjax.InputError, match='no channel for the target "rol"'):
        owtjax.train(reference_record, target="rol", case=case, **OPTIONS)
