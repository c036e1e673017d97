import pytest

from owtjax.errors import InputError
from owtjax.io.records.case_table import read_case_table

KEYS = ["wind.speed", "ice.model"]


@pytest.mark.parametrize(
    "text",
    [
        "label,wind.speed,ice.model\n007,11.4,dem\ncalm,3,\n",
        '\ufeffWinter study\r\n\r\nLabel;Wind.Speed;"ice.model"\r\n007;11,4;dem\r\n;;\r\ncalm;3;\r\n',
        "label\twind.speed\tice.model\t\n007\t11.4\tdem\t\n\ncalm\t3\t\t\n",
    ],
)
def test_csv_dialects_give_identical_rows(text, tmp_path):
    (tmp_path / "cases.csv").write_bytes(text.encode())
    assert read_case_table(tmp_path / "cases.csv", KEYS) == [
        {"label": "007", "wind.speed": 11.4, "ice.model": "dem"},
        {"label": "calm", "wind.speed": 3},
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("speed\n1\n", "no line of case keys"),
        ("wind.speed\n11,4\n", 'line 2: "4" is under no key'),
        ("wind.speed;ice.model\n1,250;dem\n", "decimals or thousands"),
        ("wind.speed,ice.model\n3\n", "fewer than the header"),
        ("label,wind.speed\ncalm,3\nTotal,3\n", "row of totals"),
        ("wind.speed,wind.speed\n1,2\n", "two columns"),
    ],
)
def test_ambiguous_or_malformed_table_raises(text, message, tmp_path):
    (tmp_path / "cases.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_case_table(tmp_path / "cases.csv", KEYS)
