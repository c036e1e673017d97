import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import owtjax
from owtjax.io.store.csv_tables import read_sidecar_attrs

SHORT = "duration=42 analysis.start=2 analysis.stop=42 ice.start=0 ice.stop=3 forecast.horizon=5 forecast.budget=1"


def test_the_main_job_goes_from_dem_ice_to_a_model_that_forecasts(command, tmp_path):
    settings = [word for setting in [*SHORT.split(), "forecast.compare=transformer"] for word in ("--set", setting)]
    status, printed, _ = command("run", "ec2", "-o", tmp_path / "run", *settings)
    assert status == 0
    assert "f-transformer" in printed

    record = owtjax.read_record(tmp_path / "run/record.nc")
    assert record["ice_force_x"].sel(time=slice(1, 3)).mean() > 0.5e6
    assert not record["ice_force_x"].sel(time=slice(3.5, None)).any()
    assert owtjax.load_case(tmp_path / "run/case.toml").ice.stop == 3

    page = (tmp_path / "run/report.html").read_text("utf-8")
    assert {"Ice", "Components of tower_top_x", "Forecast of tower_top_x"} <= set(re.findall(r"<h2.*?>(.*?)<", page))
    assert not re.search(r'(src|href)="(?!data:|#)', page)

    assert command("forecast", tmp_path / "run/model", tmp_path / "run/record.nc", "-o", tmp_path / "next.csv")[0] == 0
    forecast = pd.read_csv(tmp_path / "next.csv")
    assert read_sidecar_attrs(tmp_path / "next.csv")["training"]["settings"]["seed"] == 0
    assert list(forecast.lead) == [1, 2, 3, 4, 5]
    np.testing.assert_allclose(forecast["mean"][0], record["tower_top_x"][-1], atol=0.05)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run ec2 --set ice.thicknes=0.5", 'Did you mean "ice.thickness"?'),
        ("run ec2 --set ice.thickness=-1", "cannot be -1"),
        ("run ec2 --set ice.model=slush", "maattanen"),
        ("run ec2 --set seed", "KEY=VALUE"),
        ("run ec2 --set forecast.model=oracle", "oracle"),
        ("run ec2 --set forecast.decompose=wavelets", "forecast.decompose"),
        ("run ec4", "ec1"),
        ("run missing.toml", "missing.toml"),
        ("run ec2 --colour red", "--colour"),
        ("simulate ec2 -o out.txt", ".csv"),
        ("simulate ec2 --set wind.file=none.bts -o out.csv", "none.bts"),
        ("sweep ec2 --vary wind.sped=1,2 -o out", "wind.speed"),
        ("fly", "fly"),
    ],
)
def test_a_mistake_exits_2_with_one_message_and_writes_nothing(arguments, message, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, printed, error = command(*arguments.split())
    assert (status, printed, list(tmp_path.iterdir())) == (2, "", [])
    assert error.startswith("error: ")
    assert message in error


def test_help_loads_nothing_heavy():
    heavy = "{'jax', 'numpy', 'pandas', 'matplotlib'} & set(sys.modules)"
    code = (
        f"import sys; from owtjax.cli.main import main; main(['--help']); main(['run', '--help']); assert not {heavy}"
    )
    assert "simulate" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout


def test_a_floater_runs_from_the_command_line(command, tmp_path):
    settings = ["--set=duration=5", "--set=mooring.model=none", "--set=waves.spectrum=none", "--set=initial.heave=0.1"]
    assert command("simulate", "platform", *settings, "-o", tmp_path / "decay.nc")[0] == 0
    heave = owtjax.read_record(tmp_path / "decay.nc")["heave"]
    np.testing.assert_allclose(heave[0], 0.1, rtol=0.01)
    assert heave.min() < -0.02
