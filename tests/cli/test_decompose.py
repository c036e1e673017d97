import json

import numpy as np
import pandas as pd
import pytest

from owtjax import read_record

TIME = np.arange(400) / 10
HEAVE = 3 + np.sin(2 * np.pi * 0.5 * TIME) + 0.1 * np.random.default_rng(0).normal(size=400)


@pytest.fixture
def write_record(tmp_path):
    def write_csv(values=HEAVE, rows=slice(None), name="heave"):
        pd.DataFrame({"time [s]": TIME, f"{name} [m]": values})[rows].to_csv(tmp_path / "in.csv", index=False)
        return tmp_path / "in.csv"

    return write_csv


def test_components_sum_to_the_channel_and_are_plotted(command, write_record, tmp_path):
    name = "<i>$heave$"
    status, output, _ = command(
        "decompose", write_record(name=name), "--channel", name, "-o", tmp_path / "parts.csv", "--json"
    )
    assert status == 0
    parts = pd.read_csv(tmp_path / "parts.csv", index_col="time [s]")
    np.testing.assert_allclose(parts.sum(axis=1), HEAVE, atol=1e-12)
    rows = json.loads(output)
    assert [f"{row['name']} [m]" for row in rows] == list(parts)
    assert max(rows, key=lambda row: row["correlation"])["peak_hz"] == pytest.approx(0.5)
    page = (tmp_path / "parts.csv.html").read_text(encoding="utf-8")
    assert page.count("<img") == 2 and "<i>" not in page


def test_a_constant_channel_is_all_residue(command, write_record, tmp_path):
    arguments = "--channel", "heave", "-o", tmp_path / "parts.nc", "--plot", tmp_path / "parts.png"
    assert command("decompose", write_record(np.full(400, 2.0)), *arguments)[0] == 0
    assert list(read_record(tmp_path / "parts.nc")) == ["residue"]
    assert (tmp_path / "parts.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "defect", [{"values": np.where(TIME == 12, np.nan, HEAVE)}, {"rows": (TIME < 12) | (TIME > 25)}]
)
def test_missing_samples_are_rejected_unless_fill_is_given(command, write_record, tmp_path, defect):
    arguments = "decompose", write_record(**defect), "--channel", "heave", "-o", tmp_path / "parts.csv", "--no-plot"
    status, _, error = command(*arguments)
    assert status == 2 and "the first at 12 s" in error
    assert command(*arguments, "--fill")[0] == 0
    parts = pd.read_csv(tmp_path / "parts.csv", index_col="time [s]")
    np.testing.assert_allclose(parts.index, TIME)
    np.testing.assert_allclose(parts.sum(axis=1).iloc[260:], HEAVE[260:])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--channel", "roll"], "heave"),
        (["--channel", "heave", "--trials", "0"], "trials must be"),
        (["--channel", "heave", "--window", "300"], "from 2 to 200"),
        (["--channel", "heave", "--method", "wavelet"], "ceemdan-issa"),
        (["--channel", "heave", "--plot", "parts.gif"], ".html or .png"),
        (["--channel", "heave", "--stop", "0.2"], "at least 4"),
    ],
)
def test_invalid_option_writes_no_file(command, write_record, tmp_path, options, message):
    status, _, error = command("decompose", write_record(), "-o", tmp_path / "parts.csv", *options)
    assert status == 2 and message in error
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]
