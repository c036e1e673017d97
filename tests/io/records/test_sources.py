"""Each format, written here by its own library, gives the same record; damaged, it gives a clear error."""

import pickle
import struct

import h5py
import nptdms
import numpy as np
import openpyxl
import pandas as pd
import pytest
import scipy.io
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

from owtjax import InputError, read_record
from owtjax.io.records import data_frames

TIME = np.arange(40) / 4
HEAVE = np.round(np.random.default_rng(0).normal(size=40) * 256) / 256
FRAME = pd.DataFrame({"time [s]": TIME, "heave [m]": HEAVE})
DATASET = xr.Dataset({"heave": ("time", HEAVE, {"units": "m"})}, {"time": TIME})


def make_outb_writer(format_id):
    def write_outb(path):
        header = struct.pack("<h", format_id) + struct.pack("<h", 10) * (format_id == 4) + struct.pack("<ii", 1, 40)
        header += struct.pack("<dd", *((8, 3) if format_id == 1 else (0, 0.25))) + struct.pack("<ff", 256, 5) * (
            format_id != 3
        )
        header += struct.pack("<i", 4) + b"test" + b"Time      heave     (s)       (m)       "
        times = (TIME * 8 + 3).astype("<i4").tobytes() * (format_id == 1)
        path.write_bytes(header + times + (HEAVE if format_id == 3 else (HEAVE * 256 + 5).astype("<i2")).tobytes())

    return write_outb


def write_tdms(path, groups=("tower",)):
    properties = {"wf_increment": 0.25, "unit_string": "m"}
    with nptdms.TdmsWriter(path) as writer:
        for part in np.split(HEAVE, 2):
            writer.write_segment([nptdms.ChannelObject(group, "heave", part, properties) for group in groups])


def write_workbook(path):
    with pd.ExcelWriter(path) as writer:
        pd.DataFrame({"About": ["Basin test", 12]}).to_excel(writer, sheet_name="about", index=False)
        FRAME.to_excel(writer, sheet_name="run", index=False, startrow=2, startcol=1)


def write_matlab_hdf5(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["run/time"] = TIME[None]
        file["run/heave"] = HEAVE[None]
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


WRITERS = {
    **{f"{format_id}.outb": make_outb_writer(format_id) for format_id in (1, 2, 3, 4)},
    "plain.csv": lambda path: FRAME.to_csv(path, index=False),
    "dated.txt": lambda path: FRAME.assign(date=pd.to_datetime(TIME, unit="s"))[["date", "heave [m]"]].to_csv(
        path, sep=";", decimal=",", date_format="%d.%m.%Y %H:%M:%S,%f"
    ),
    "hdf5.nc": lambda path: DATASET.to_netcdf(path, engine="h5netcdf"),
    "classic.nc": lambda path: DATASET.to_netcdf(path, engine="scipy"),
    "book.xlsx": write_workbook,
    "logger.tdms": write_tdms,
    "vectors.mat": lambda path: scipy.io.savemat(
        path, {"t": TIME, "heave": HEAVE, "note": "run 1"}, do_compression=True
    ),
    "struct.mat": lambda path: scipy.io.savemat(path, {"run": {"heave": HEAVE, "Fs": 4}}, do_compression=True),
    "hdf5.mat": write_matlab_hdf5,
}


@pytest.fixture(scope="module")
def sample_directory(tmp_path_factory):
    sample_directory = tmp_path_factory.mktemp("formats")
    for name, write in WRITERS.items():
        write(sample_directory / name)
    return sample_directory


def assert_expected_record(record, unit="m"):
    np.testing.assert_array_equal([record.time, record["heave"]], [TIME, HEAVE])
    assert (list(record), record["heave"].units, record.sample_rate) == (["heave"], unit, 4)


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_record(sample_directory, name):
    assert_expected_record(read_record(sample_directory / name), unit="" if name.endswith(".mat") else "m")


@pytest.mark.parametrize(
    "source",
    [
        FRAME,
        FRAME.astype(str),
        FRAME.astype("Float64"),
        FRAME.set_index("time [s]")["heave [m]"],
        FRAME[["heave [m]"]].set_index(pd.to_timedelta(TIME, unit="s")),
        FRAME[["heave [m]"]].set_index(pd.to_datetime(TIME, unit="s", utc=True).tz_convert("Europe/Oslo")),
        DATASET["heave"],
        DATASET.expand_dims("station"),
    ],
)
def test_pandas_and_xarray_objects_give_the_same_record(source):
    assert_expected_record(read_record(source))


def test_parquet_gives_the_same_record(tmp_path):
    pytest.importorskip("pyarrow")
    FRAME.to_parquet(tmp_path / "r.parquet")
    assert_expected_record(read_record(tmp_path / "r.parquet"))


def test_parquet_without_pyarrow_reports_install_command(tmp_path, monkeypatch):
    monkeypatch.setattr(data_frames, "find_spec", lambda name: None)
    (tmp_path / "r.parquet").write_bytes(b"PAR1")
    with pytest.raises(InputError, match="pip install"):
        read_record(tmp_path / "r.parquet")


def test_matlab_matrix_has_time_along_its_longer_axis(tmp_path):
    scipy.io.savemat(tmp_path / "r.mat", {"data": np.array([TIME, HEAVE])})
    assert_expected_record(read_record(tmp_path / "r.mat").rename(data_2="heave"), unit="")


def test_sheet_over_cell_limit_raises(sample_directory, tmp_path):
    book = openpyxl.load_workbook(sample_directory / "book.xlsx")
    book["run"]["ZZ90000"] = "x"
    book.save(tmp_path / "r.xlsx")
    with pytest.raises(InputError, match="reaches to cell ZZ90000"):
        read_record(tmp_path / "r.xlsx")


def test_multiple_tdms_groups_require_sheet(tmp_path):
    write_tdms(tmp_path / "r.tdms", groups=("tower", "pile"))
    with pytest.raises(InputError, match=r"pile, tower. Choose one with --sheet"):
        read_record(tmp_path / "r.tdms")
    assert_expected_record(read_record(tmp_path / "r.tdms", sheet="pile"))


@pytest.mark.parametrize("name", ["r.pkl", "r.csv"])
def test_pickle_is_never_loaded(tmp_path, name):
    (tmp_path / name).write_bytes(pickle.dumps(FRAME))
    with pytest.raises(InputError, match="never loaded"):
        read_record(tmp_path / name)


@pytest.mark.parametrize("name", [name for name in WRITERS if name.endswith((".outb", ".nc", ".xlsx", ".tdms"))])
@pytest.mark.parametrize("fraction", [0.01, 0.3, 0.7, 0.99])
def test_truncated_binary_file_raises(sample_directory, tmp_path, name, fraction):
    content = (sample_directory / name).read_bytes()
    (tmp_path / name).write_bytes(content[: int(fraction * len(content))])
    with pytest.raises(InputError, match=name):
        read_record(tmp_path / name)


def test_outb_row_count_beyond_file_size_raises(sample_directory, tmp_path):
    content = (sample_directory / "2.outb").read_bytes()
    (tmp_path / "r.outb").write_bytes(content[:6] + struct.pack("<i", 200_000_000) + content[10:])
    with pytest.raises(InputError, match="asks for more than"):
        read_record(tmp_path / "r.outb")


def test_mat_file_that_crashes_scipy_raises(tmp_path):
    scipy.io.savemat(path := tmp_path / "r.mat", {"t": TIME, "heave": HEAVE})
    doubles = struct.pack("<ii", 9, TIME.nbytes)
    path.write_bytes(path.read_bytes().replace(doubles, struct.pack("<ii", 255, TIME.nbytes)))
    with pytest.raises(InputError, match="may be damaged"):
        read_record(path)


@pytest.mark.parametrize("name", [name for name in WRITERS if name not in ("vectors.mat", "struct.mat")])
@pytest.mark.filterwarnings("ignore::owtjax.io.records.record.RecordWarning")
@settings(max_examples=60)
@given(seed=st.integers(0, 2**32), truncate=st.booleans(), skip=st.booleans())
def test_corrupted_file_gives_valid_record_or_single_line_error(sample_directory, name, seed, truncate, skip):
    generator = np.random.default_rng(seed)
    damaged = np.fromfile(sample_directory / name, np.uint8)
    indices = (generator.random(generator.integers(1, 6)) ** 2 * len(damaged)).astype(int)
    damaged[indices] = generator.choice([0, 255, 127, *b'\n",;-9e', *generator.integers(256, size=5)], len(indices))
    damaged[: generator.integers(len(damaged)) if truncate else None].tofile(
        path := sample_directory / f"damaged-{name}"
    )
    try:
        record = read_record(path, skip_bad_lines=skip)
    except InputError as error:
        assert str(error).startswith(f"{path}: ") and "\n" not in str(error)
    else:
        assert (np.diff(record.time) > 0).all() and 0 < record.sample_rate < np.inf
        assert record.nbytes < 1e6 and not np.isinf(record.to_dataarray()).any()


@pytest.mark.filterwarnings("ignore:.*Gaps in time")
class TestMeasuredFiles:
    """Each raw file is compared with a reference table that other code made from it."""

    def test_spotter_log_matches_reference(self, shared):
        record = read_record(shared / "records/raw/0026_FLT.CSV")
        expected = pd.read_csv(shared / "records/spotter_clallam.csv")
        assert (record.sample_rate, list(record), record["outz"].units) == (2.5, ["outx", "outy", "outz"], "mm")
        np.testing.assert_allclose(record["outz"][1000:13000] / 1000, expected["heave_m"], atol=1e-9)

    def test_tdms_matches_reference(self, shared):
        record = read_record(shared / "records/raw/good_tdms_1.tdms")
        expected = read_record(shared / "records/owt_tower.csv")
        assert (record.sample_rate, record["TW_ACC_LAT69_031deg_X"].units, expected["acc_lat69_x_g"].units) == (
            30,
            "g",
            "g",
        )
        np.testing.assert_allclose(record["TW_ACC_LAT69_031deg_X"][::3], expected["acc_lat69_x_g"], atol=1e-8)

    def test_buoy_netcdf_matches_reference(self, shared):
        record = read_record(next(shared.glob("records/raw/*.nc")))
        expected = pd.read_csv(shared / "records/buoy_humboldt.csv")
        assert (record.sample_rate, record["pitch"].isnull().sum()) == (10, 6)
        assert np.nanmax(abs(record["acceleration_z"].values[::2] - expected["acc_z_g"].values)) < 1e-6

    def test_openfast_text_and_binary_agree(self, shared):
        text, binary = (read_record(shared / f"turbine/sample_openfast.{suffix}") for suffix in ("out", "outb"))
        assert (text.sizes["time"], text.sample_rate, binary.sample_rate, list(text)) == (301, 20, 20, list(binary))
        for name, values in text.items():
            assert binary[name].units == values.units
            np.testing.assert_allclose(binary[name], values, atol=1e-3 * float(abs(values).max()) + 1e-8)
