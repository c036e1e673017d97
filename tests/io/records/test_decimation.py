import numpy as np
import pandas as pd
import pytest

from owtjax import read_record
from owtjax.io.records.decimation import GROUP_DELAY


def test_decimation_keeps_passband_and_removes_aliases():
    time = np.arange(20_000) / 200
    frame = pd.DataFrame({"time": time, "x": 1e6 + np.sin(time) + np.sin(2 * np.pi * 10.1 * time)})
    record = read_record(frame, decimate=20)
    assert record.sample_rate == 10
    np.testing.assert_allclose(record["x"][30:] - 1e6, np.sin(record.time[30:] - GROUP_DELAY / 10), atol=2e-3)


def test_decimation_is_causal():
    frame = pd.DataFrame({"time": np.arange(500.0), "x": np.random.default_rng(0).normal(size=500)})
    frame.loc[[0, 240, 249], "x"] = np.nan
    changed = frame.assign(x=frame["x"].where(frame["time"] <= 250, 100))
    before, after = (read_record(table, decimate=5)["x"] for table in (frame, changed))
    np.testing.assert_array_equal(before.sel(time=slice(250)), after.sel(time=slice(250)))
    assert after[-1] == pytest.approx(100)
    assert before.isnull().sum() == 2
