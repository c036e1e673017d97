"""Identification and parsing of the time column."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest

from owtjax import InputError, read_record

START = datetime(2024, 3, 25, 23, 59, 58, tzinfo=UTC)
DATE_TIMES = [START + timedelta(seconds=step / 4) for step in range(20)]
EPOCH_SECONDS = START.timestamp() + np.arange(20) / 4


def read_with_times(time, **options):
    return read_record(pd.DataFrame({"time": time, "x": np.arange(len(time)) * 2.0}), **options)


def read_with_timestamps(tmp_path, header, timestamps, separator=";", **options):
    lines = [f"{header}{separator}x", *(f"{stamp}{separator}{row}.5" for row, stamp in enumerate(timestamps))]
    (tmp_path / "r.txt").write_text("\n".join(lines))
    return read_record(tmp_path / "r.txt", **options)


@pytest.mark.parametrize(
    ("header", "format_time"),
    [
        ("stamp", datetime.isoformat),
        ("stamp", lambda t: f"{t:%Y-%m-%dT%H:%M:%S.%f}Z"),
        ("stamp", lambda t: t.replace(tzinfo=None)),
        ("when", lambda t: f"{t + timedelta(hours=2):%Y-%m-%d %H:%M:%S.%f}+02:00"),
        ("when", lambda t: f"{t:%Y/%m/%d %H:%M:%S.%f} UTC"),
        ("Zeit", lambda t: f"{t:%d.%m.%Y %H:%M:%S,%f}"),
        ("time", lambda t: f"{t:%m/%d/%Y %I:%M:%S.%f %p}"),
        ("time", lambda t: f"{t:%d-%b-%Y %H:%M:%S.%f}"),
        ("time", lambda t: f"{t:%Y%m%dT%H%M%S.%fZ}"),
        ("Date;Time", lambda t: f"{t:%d/%m/%y;%H:%M:%S.%f}"),
        ("year;month;day;hour;minute;second", lambda t: f"{t:%Y;%m;%d;%H;%M;%S.%f}"),
        ("GPS_Epoch_Time(s)", datetime.timestamp),
        ("timestamp", lambda t: int(t.timestamp() * 1000)),
        ("time [minutes since 2024-03-25]", lambda t: (t.timestamp() - 1711324800) / 60),
    ],
)
def test_date_times_become_epoch_seconds(tmp_path, header, format_time):
    record = read_with_timestamps(tmp_path, header, map(format_time, DATE_TIMES))
    np.testing.assert_allclose(record.time, EPOCH_SECONDS, rtol=0, atol=1e-6)
    assert (record.sample_rate, list(record)) == (4, ["x"])


@pytest.mark.parametrize(
    ("header", "rate"),
    [
        ("Time ms", 1000),
        ("timeMs", 1000),
        ("Time/ms", 1000),
        ("Time in minutes", 1 / 60),
        ("time of day", 1),
        ("Time (s since start)", 1),
    ],
)
def test_time_unit_is_parsed_from_header(tmp_path, header, rate):
    assert read_with_timestamps(tmp_path, header, range(9)).sample_rate == pytest.approx(rate)


def test_space_separated_date_and_time_share_one_header(tmp_path):
    record = read_with_timestamps(tmp_path, "time", [f"{t:%Y-%m-%d %H:%M:%S.%f}" for t in DATE_TIMES], separator=" ")
    np.testing.assert_array_equal([record.time, record["x"]], [EPOCH_SECONDS, np.arange(20) + 0.5])


@pytest.mark.parametrize("time_format", ["%H:%M:%S.%f", "%M:%S.%f"])
def test_times_of_day_unwrap_at_midnight(tmp_path, time_format):
    record = read_with_timestamps(tmp_path, "clock", [t.strftime(time_format) for t in DATE_TIMES])
    np.testing.assert_array_equal(np.diff(record.time), 0.25)


def test_ambiguous_day_month_order_requires_date_format(tmp_path):
    timestamps = [f"01/02/2024 10:00:{second:02}" for second in range(5)]
    with pytest.raises(InputError, match=r"line 2: .*--date-format '%d/%m/%Y %H:%M:%S'"):
        read_with_timestamps(tmp_path, "time", timestamps)
    record = read_with_timestamps(tmp_path, "time", timestamps, date_format="%d/%m/%Y %H:%M:%S")
    assert record.time[0] == datetime(2024, 2, 1, 10, tzinfo=UTC).timestamp()
    assert read_with_timestamps(tmp_path, "time", ["01/02/2024 23:59:59", "02/02/2024 00:00:00"]).sample_rate == 1


def test_spreadsheet_serial_days_require_a_unit():
    days = 45376 + np.arange(50) / 86400
    with pytest.raises(InputError, match="in days"):
        read_with_times(days)
    assert read_with_times(days, units={"time": "d"}).sample_rate == 1


def test_non_monotonic_column_named_t_is_a_channel():
    record = read_record(pd.DataFrame({"T": [5.0, 3, 4, 2], "x": [1.0, 2, 0, 1]}), sample_rate=2)
    assert (list(record), record.time.values.tolist()) == (["T", "x"], [0, 0.5, 1, 1.5])


@pytest.mark.parametrize(
    "span", [(1, 2), (EPOCH_SECONDS[4], EPOCH_SECONDS[8]), ("2024-03-25T23:59:59", "2024-03-26T01:00+01:00")]
)
def test_start_and_stop_accept_offsets_epoch_seconds_and_iso_dates(span):
    np.testing.assert_array_equal(read_with_times(DATE_TIMES, start=span[0], stop=span[1]).time, EPOCH_SECONDS[4:9])
