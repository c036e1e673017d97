import pytest

from owtjax import InputError
from owtjax.io.records.stream import read_row_stream

LINES = ["time [s],heave [m]", "0,0.5", "0.5,1.5", "1,2.5"]


def test_rows_have_line_number_time_and_columns():
    rows = [(number, time, heave.unit, heave.values[0]) for number, time, (heave,) in read_row_stream(LINES, 2)]
    assert rows == [(2, 0, "m", 0.5), (3, 0.5, "m", 1.5), (4, 1, "m", 2.5)]


def test_unreadable_time_reports_its_line_number_once():
    lines = [*LINES, "soon,3.5", "2,4.5"]
    with pytest.raises(InputError, match=r'^standard input, line 5: cannot read "soon" in column "time"'):
        list(read_row_stream(lines, 2))
    with pytest.warns(UserWarning, match=r'^standard input, line 5 is skipped: cannot read "soon"'):
        assert [time for _, time, _ in read_row_stream(lines, 2, skip_bad_lines=True)] == [0, 0.5, 1, 2]


@pytest.mark.parametrize("parameter", ["decimate", "density_ratio"])
def test_option_that_needs_a_file_raises(parameter):
    with pytest.raises(InputError, match="needs a file") as raised:
        next(read_row_stream(LINES, 2, **{parameter: 2}))
    assert raised.value.parameter == parameter
