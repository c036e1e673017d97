"""Mapping of timestamps to a regular grid."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from owtjax import InputError, read_record
from owtjax.io.records.record import RecordWarning


def read_with_times(time, **options):
    return read_record(pd.DataFrame({"time": time, "x": np.arange(len(time)) * 2.0}), **options)


@given(
    rate=st.sampled_from([0.1, 2.5, 10, 30, 128, 1000]),
    jitter=st.floats(0, 0.12),
    origin=st.sampled_from([0, -3.5, 1.7e9]),
    dropped=st.sets(st.integers(1, 998), max_size=30),
)
@pytest.mark.filterwarnings("ignore:.*Gaps in time")
def test_jitter_and_dropped_samples_preserve_grid_indices(rate, jitter, origin, dropped):
    indices = np.delete(np.arange(1000), list(dropped))
    time = origin + (indices + np.random.default_rng(1).uniform(-jitter, jitter, len(indices))) / rate
    record = read_record(pd.DataFrame({"time": time, "x": indices * 2.0}))
    assert record.sample_rate == rate
    np.testing.assert_array_equal(record["x"], np.where(np.isin(np.arange(1000), indices), np.arange(1000) * 2, np.nan))
    assert read_record(record).identical(record)


@pytest.mark.parametrize(
    "time", [np.arange(900) / 30 + np.random.default_rng(0).uniform(-0.01, 0.01, 900), (np.arange(900) / 30).round(2)]
)
def test_large_jitter_and_rounded_timestamps_create_no_gaps(time):
    record = read_with_times(time)
    assert (record.sample_rate, record.sizes["time"]) == (30, 900)
    assert "jitters" in record.notes


def test_long_gap_is_not_filled():
    time = np.concatenate([np.arange(100), 1e9 + np.arange(100)]) / 10
    with pytest.warns(RecordWarning, match="before row 101"):
        np.testing.assert_allclose(read_with_times(time).time, time, rtol=0, atol=1e-7)


def test_repeated_and_decreasing_times_report_row_number():
    with pytest.raises(InputError, match="row 8: the time 6 s is repeated"):
        read_with_times([0, 1, 2, 3, 4, 5, 6, 6, 7])
    restarted = [0, 1, 2, 3, 4, 2, 3, 4, 5]
    with pytest.raises(InputError, match="row 6: time goes backwards, from 4 s to 2 s"):
        read_with_times(restarted)
    with pytest.warns(RecordWarning, match="bad rows: 3"):
        assert read_with_times(restarted, skip_bad_lines=True)["x"].values.tolist() == [0, 2, 4, 6, 8, 16]
    with pytest.warns(RecordWarning, match="newest to the oldest"):
        assert read_with_times([2, 1, 0])["x"].values.tolist() == [4, 2, 0]


def test_coarse_timestamps_require_sample_rate():
    timestamps = np.arange(50) // 10
    with pytest.raises(InputError, match="--time-column none"):
        read_with_times(timestamps)
    record = read_with_times(timestamps, time_column="none", sample_rate=10)
    assert (list(record), record.time[-1]) == (["x"], 4.9)


def test_rate_change_raises_or_is_resampled_causally():
    time = np.concatenate([np.arange(300) / 10, 30 + np.arange(200) / 8])
    with pytest.raises(InputError, match=r"row \d+: time steps by"):
        read_with_times(time)
    with pytest.warns(RecordWarning, match="irregular"):
        record = read_record(pd.DataFrame({"time": time, "measured": time}), sample_rate=10)
    age = record.time - record["measured"]
    assert age.min() > -1e-9 and age.max() < 1 / 8


def test_sample_rate_must_match_time_column():
    with pytest.raises(InputError, match="steps at 10 Hz, but --sample-rate is 5"):
        read_with_times(np.arange(10) / 10, sample_rate=5)
