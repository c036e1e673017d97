"""A messy table reads as the clean one does, and an ambiguous one names its line."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from owtjax import InputError, read_record
from owtjax.io.records import columns, text_table
from owtjax.io.records.record import RecordWarning

TIME = np.arange(40) / 4
HEAVE, PITCH = np.random.default_rng(0).normal(size=(2, 40)).round(4) * [[1], [2]]
HEADER = "time [s],heave [m],pitch [°]"
ROWS = [f"{t},{x},{y}" for t, x, y in zip(TIME, HEAVE, PITCH, strict=True)]


@pytest.fixture(scope="module")
def read_lines(tmp_path_factory):
    path = tmp_path_factory.mktemp("text") / "record.csv"

    def write_and_read(lines, *, end="\n", codec="utf-8", **options):
        path.write_bytes(end.join(lines).encode(codec))
        return read_record(path, **options)

    return write_and_read


def assert_expected_record(record, units=("m", "°")):
    np.testing.assert_array_equal(record.time, TIME)
    np.testing.assert_array_equal(record.to_dataarray(), [HEAVE, PITCH])
    assert [(name.lower(), values.units.lower()) for name, values in record.items()] == list(
        zip(["heave", "pitch"], units, strict=True)
    )
    assert record.sample_rate == 4


HEADER_ROWS = [
    [["time [s]", "heave [m]", "pitch [°]"]],
    [["TIME (S)", "HEAVE (M)", "PITCH (°)"]],
    [["t(s)", "heave(m)", "pitch(°)"]],
    [["Time", "heave", "pitch"], ["(s)", "(m)", "(°)"]],
    [["Time", "heave", "pitch"], ["seconds", "m", "°"]],
    [["# time", "heave", "pitch"], ["# s", "m", "°"]],
]
TITLES = [
    [],
    ["Basin test 12"],
    ["5 MW turbine, run 3", "", "2024-05-01"],
    ["# gain = 1.5", "% 1,2,3"],
    ["a,b,c"],
    ["40"],
]


@settings(max_examples=200)
@given(
    separator=st.sampled_from([",", ", ", ";", "\t", " ", "   ", "|"]),
    comma=st.booleans(),
    header_rows=st.sampled_from(HEADER_ROWS),
    title=st.sampled_from(TITLES),
    end=st.sampled_from(["\n", "\r\n", "\r", "\r\r\n"]),
    codec=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    extra=st.sampled_from(["", "  ", "# pause", "separators", "heading"]),
    extra_index=st.integers(3, 40),
    trailing=st.booleans(),
)
def test_every_dialect_gives_the_same_record(
    read_lines, separator, comma, header_rows, title, end, codec, extra, extra_index, trailing
):
    def format_line(cells):
        return separator.join(cells) + separator * trailing

    quote = '"' * (comma and "," in separator)
    rows = [format_line(quote + cell.replace(".", ".,"[comma]) + quote for cell in row.split(",")) for row in ROWS]
    rows[extra_index:extra_index] = {
        "separators": [format_line([""] * 3)],
        "heading": list(map(format_line, header_rows)),
    }.get(extra, [extra])
    assert_expected_record(read_lines([*title, *map(format_line, header_rows), *rows], end=end, codec=codec))


@pytest.mark.parametrize(
    "lines",
    [
        [HEADER, *(f"{row},I" for row in ROWS)],
        [f",{HEADER}", *(f"{index},{row}" for index, row in enumerate(ROWS))],
        [f"{HEADER},remark", f'{ROWS[0]},"two\nlines, quoted"', *(f"{row},ok" for row in ROWS[1:])],
        [f"{HEADER},remark", *(f"{row}," for row in ROWS[:-1]), f"{ROWS[-1]},stopped"],
        ['"time\n[s]",heave [m],pitch [°]', *ROWS],
        ["Tower test,,", "Rate,4,", ",,", HEADER, *ROWS],
        ['"TOA5","site","CR1000"', '"TIMESTAMP","heave","pitch"', '"s","m","°"', '"","Smp","Smp"', *ROWS],
        ["Date,2024-05-01,10:00", "Sensor,Time,IMU", "secs,heave [m],pitch [°]", *ROWS],
        ["Time\t10:00:00\t10:00:00", "X_Value\theave [m]\tpitch [°]\tComment", *(r.replace(",", "\t") for r in ROWS)],
        [HEADER, *(row.replace("-", "−") for row in ROWS)],
        [HEADER, *(",".join(f"{float(x):.6E}".replace("E", "D") for x in row.split(",")) for row in ROWS)],
    ],
)
def test_logger_and_spreadsheet_layouts_give_the_same_record(read_lines, lines):
    assert_expected_record(read_lines(lines))


def test_table_without_header_gets_numbered_columns(read_lines):
    np.testing.assert_array_equal(read_lines(ROWS)["column_2"], HEAVE)
    with pytest.raises(InputError, match="--sample-rate"):
        read_lines(map(str, HEAVE))
    record = read_lines(map(str, HEAVE), sample_rate=4)
    np.testing.assert_array_equal([record.time, record["column_1"]], [TIME, HEAVE])


def test_unit_suffixes_apply_only_if_time_has_one(read_lines):
    record = read_lines(["time_ms,speed_m_s,my_kNm", *ROWS])
    assert (record.sample_rate, record["speed_m_s"].units, record["my_kNm"].units) == (4000, "m/s", "kNm")
    assert read_lines(["time,wind_N,x[1]", *ROWS])["wind_N"].units == ""


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("{t},1.5", "has 2 fields, not 3"),
        ("{t},1.5,2.5,3.5", "has 4 fields, not 3"),
        ("{t},1.5,2.5x", '"2.5x" in column "pitch" is not a number'),
        ("{t},1.\0\0,2.5", 'in column "heave" is not a number'),
        ("about {t},1.5,2.5", "is not a row of data"),
        (",1.5,2.5", "has no time"),
    ],
)
@pytest.mark.parametrize("row", [0, 20])
def test_bad_line_raises_with_line_number_unless_skipped(read_lines, line, message, row):
    lines = ["title", HEADER, "", *ROWS[:row], line.format(t=TIME[row]), *ROWS[row + 1 :]]
    with pytest.raises(InputError, match=rf"record.csv: line {row + 4}\b.*{message}"):
        read_lines(lines)
    with pytest.warns(RecordWarning) as caught:
        record = read_lines(lines, skip_bad_lines=True)
    assert f": 1. The first: line {row + 4}" in str(caught[0].message)
    np.testing.assert_array_equal(record["heave"].sel(time=np.delete(TIME, row)), np.delete(HEAVE, row))


def test_lines_are_counted_across_blocks(read_lines, monkeypatch):
    monkeypatch.setattr(text_table, "MAX_LINE_LENGTH", 800)
    monkeypatch.setattr(text_table, "BLOCK_LENGTH", 70)
    assert_expected_record(read_lines([HEADER, *ROWS[:25], "", *ROWS[25:]]))
    with pytest.raises(InputError, match="line 38: time goes backwards"):
        read_lines([HEADER, *ROWS[:25], "", *ROWS[25:35], *ROWS[30:]])


def test_footer_is_omitted_with_warning(read_lines):
    with pytest.warns(RecordWarning, match="from line 43"):
        assert_expected_record(read_lines([HEADER, *ROWS, "", "Mean,0.1,0.2", "End of log"]))


def test_ambiguous_comma_requires_decimal_option(read_lines):
    lines = ["time\tload", "0\t1,234", "1\t2,345", "2\t3,456"]
    with pytest.raises(InputError, match=r'line 2: the comma in "1,234".*--decimal'):
        read_lines(lines)
    assert read_lines(lines, decimal=",")["load"][0] == 1.234
    assert read_lines(lines, decimal=".")["load"][0] == 1234
    assert read_lines(["time;load", "0,0;1.234", "0,5;2.345,5"])["load"].values.tolist() == [1234, 2345.5]
    with pytest.raises(InputError, match=r"line 1 has 1 names.*--decimal"):
        read_lines(["heave", "0,5", "1,25", "0,75"], sample_rate=1)
    assert read_lines(["heave", "0,5", "1,25", "0,75"], sample_rate=1, decimal=",")["heave"][1] == 1.25


def test_missing_values_become_nan(read_lines):
    markers = ["", "NaN", "NAN", "n/a", "#N/A", "-", "*****", "inf", "-9999", "-1"]
    lines = [HEADER, *(f"{t},{marker},1" for t, marker in zip(TIME, markers, strict=False)), *ROWS[10:]]
    with pytest.warns(RecordWarning, match="taken to mark a missing sample"):
        heave = read_lines(lines, missing=[-1])["heave"].values
    np.testing.assert_array_equal(heave, [np.nan] * 10 + list(HEAVE[10:]))


def test_sentinel_value_near_other_values_is_kept(read_lines):
    assert read_lines(["time,load", "0,700", "1,950", "2,999", "3,400"])["load"][2] == 999


def test_duplicate_column_name_gets_suffix(read_lines):
    with pytest.warns(RecordWarning, match="x_2"):
        np.testing.assert_array_equal(read_lines(["time,x,x", *ROWS])["x_2"], PITCH)


def test_encoding_option_decodes_cp1251(read_lines):
    assert "крен" in read_lines(["time,heave,крен", *ROWS], codec="cp1251", encoding="cp1251")


def test_table_over_size_limit_raises_before_parsing(read_lines, monkeypatch):
    monkeypatch.setattr(columns, "MAX_VALUES", 100)
    monkeypatch.delattr(text_table, "_parse_blocks")
    with pytest.raises(InputError, match="the limit is 100"):
        read_lines([HEADER, *ROWS])
