import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from owtjax import InputError, __version__, read_record, write_record
from owtjax.io.records.record import get_channel

CASE = "duration = 1.0\n\n[wind]\nspeed = 11.4\n"


@pytest.fixture
def record():
    names = {"tower_top_x": "m", "-ReactFXss": "N", "=1+1": "", "gauge (m)": "", "a,b": "µε"}
    values = np.random.default_rng(0).normal(size=(len(names), 30)) + 1e6
    channels = {name: ("time", x, {"units": unit}) for (name, unit), x in zip(names.items(), values, strict=True)}
    return xr.Dataset(channels, {"time": np.arange(30) / 20}, {"case": CASE, "seed": np.int64(7)})


@pytest.mark.parametrize("name", ["result.csv", "result.nc"])
def test_round_trip_preserves_values_units_and_attributes(record, tmp_path, name):
    write_record(record, tmp_path / name)
    restored = read_record(tmp_path / name)
    xr.testing.assert_allclose(restored, record, rtol=1e-15)
    assert [values.units for values in restored.values()] == [values.units for values in record.values()]
    assert (restored.case, restored.seed, restored.owtjax_version, restored.owtjax_format) == (CASE, 7, __version__, 1)


def test_written_records_open_in_pandas_and_xarray(record, tmp_path):
    write_record(record, tmp_path / "r.csv")
    write_record(record, tmp_path / "r.nc")
    frame = pd.read_csv(tmp_path / "r.csv")
    assert (list(frame)[:2], frame.shape) == (["time [s]", "tower_top_x [m]"], (30, 6))
    xr.testing.assert_equal(xr.load_dataset(tmp_path / "r.nc"), record)


def test_edited_csv_ignores_sidecar_attributes(record, tmp_path):
    write_record(record, path := tmp_path / "r.csv")
    path.write_text("time,x\n0,1\n1,2\n")
    assert "case" not in read_record(path).attrs


@pytest.mark.parametrize("name", ["record.csv", "record.nc"])
def test_records_of_version_0_1_0_open(name):
    record = read_record(Path(__file__).parent / "first_release" / name)
    np.testing.assert_array_equal([record.time, record["tower_top_x"]], [[0, 0.5, 1], [0.25, np.nan, -0.125]])
    assert (record["tower_top_x"].units, record.case, record.seed, record.owtjax_version) == ("m", CASE, 7, "0.1.0")


def test_newer_format_version_raises(record, tmp_path):
    record.assign_attrs(owtjax_format=2, owtjax_version="9.0").to_netcdf(tmp_path / "record.nc", engine="h5netcdf")
    shutil.copy(Path(__file__).parent / "first_release" / "record.csv", tmp_path)
    sidecar = (Path(__file__).parent / "first_release" / "record.csv.owtjax.json").read_text()
    (tmp_path / "record.csv.owtjax.json").write_text(sidecar.replace('"owtjax_format": 1', '"owtjax_format": 2'))
    for name in ("record.nc", "record.csv"):
        with pytest.raises(InputError, match=r"has format 2.*Upgrade"):
            read_record(tmp_path / name)


def test_channel_lookup_ignores_case_and_lists_names_on_failure(record):
    assert get_channel(record, "TOWER_TOP_X [m]").name == "tower_top_x"
    with pytest.raises(InputError, match=r'has no channel "x". It has: tower_top_x, -ReactFXss'):
        get_channel(record, "x")
    assert list(read_record(record, columns=["a,b", "Tower_top_x"])) == ["a,b", "tower_top_x"]


def test_read_record_does_not_modify_its_source(record):
    before = record.copy(deep=True)
    read_record(record, units={"=1+1": "m"}, columns=["=1+1"], froude_scale=4, decimate=2, missing=[record["=1+1"][0]])
    xr.testing.assert_identical(record, before)


def test_froude_scaling_keeps_velocity_the_derivative_of_position():
    time = np.arange(2000) / 200
    model = pd.DataFrame({"time": time, "z [mm]": np.sin(time), "w [mm/s]": np.cos(time), "F [N]": 2.0})
    full = read_record(model, froude_scale=25, density_ratio=1.025, stop=40)
    assert (full.sample_rate, full.time[-1], full["F"][0]) == pytest.approx((40, 40, 2 * 1.025 * 25**3))
    np.testing.assert_allclose(np.gradient(full["z"], full.time)[1:-1], full["w"][1:-1], atol=1e-4)
    with pytest.raises(InputError, match="needs a known unit for probe"):
        read_record(model.assign(probe=1.0), froude_scale=25)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sample_rate": 0}, "positive"),
        ({"decimate": 100}, "too few"),
        ({"decimate": 2.5}, "whole"),
        ({"start": 5}, "runs from 0 to 1.45 s"),
        ({"stop": "noon"}, "neither seconds nor"),
        ({"time_column": "clock"}, 'no column "clock"'),
        ({"density_ratio": 1.025}, "only with"),
        ({"encoding": "klingon"}, "unknown encoding"),
    ],
)
def test_invalid_option_raises_with_its_parameter(record, options, message):
    with pytest.raises(InputError, match=message) as raised:
        read_record(record, **options)
    assert [raised.value.parameter] == list(options)
