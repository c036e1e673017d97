import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

MARKUP_NAME = r"<script>alert(1)</script> $\frac{$"


@pytest.fixture
def path(tmp_path):
    time = np.arange(20_000) / 100
    frame = pd.DataFrame({"time [s]": time, "heave [m]": 3 + np.sin(np.pi * time / 2), MARKUP_NAME: 1.0, "flag": "ok"})
    frame.loc[5, "heave [m]"] = np.nan
    frame.to_csv(tmp_path / "r.csv", index=False)
    return tmp_path / "r.csv"


def test_json_gives_the_size_rate_and_statistics(command, path):
    status, output, _ = command("inspect", path, "--json", "--start", 100, "--unit", "heave=mm")
    summary = json.loads(output)
    assert (status, summary["samples"], summary["sample_rate"]) == (0, 10_000, 100)
    heave = summary["channels"]["heave"]
    assert (heave["unit"], heave["mean"], heave["std"]) == ("mm", pytest.approx(3), pytest.approx(0.5**0.5))


def test_table_reports_rate_omitted_columns_and_decimation_factor(command, path):
    output = command("inspect", path)[1]
    for expected in ("20,000 samples at 100 Hz", "not numbers: flag", f"Constant: {MARKUP_NAME}", "--decimate 39"):
        assert expected in output
    assert "--decimate" not in command("inspect", path, "--decimate", 39)[1]


def test_channel_names_are_escaped_in_html_and_plot(command, path, tmp_path):
    assert command("inspect", path, "-o", tmp_path / "r.html")[0] == 0
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;" in page and "<script>alert" not in page and "data:image/png" in page


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--unit", "m"], "NAME=UNIT"), (["--columns", "surge"], '"surge"'), (["-o", "r.pdf"], ".html or .png")],
)
def test_invalid_option_exits_2_with_single_line_error(command, path, arguments, message):
    status, output, error = command("inspect", path, *arguments)
    assert (status, output, error.count("\n")) == (2, "", 1)
    assert message in error


def test_inspect_imports_no_jax_matplotlib_or_scipy_signal(path):
    slow_imports = "{'jax', 'matplotlib', 'scipy.signal'} & set(sys.modules)"
    script = (
        f"import sys; from owtjax.cli.main import main; sys.exit(main(['inspect', sys.argv[1]]) or len({slow_imports}))"
    )
    subprocess.run([sys.executable, "-c", script, path], check=True, capture_output=True)
