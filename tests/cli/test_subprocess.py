"""Commands as users start them: in a process of their own, with one CPU device for each core."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import owtjax

TIMEOUT = 300  # s; a deadlock fails the test instead of hanging it
DECAY = [
    "platform",
    "--set=duration=30",
    "--set=mooring.model=none",
    "--set=waves.spectrum=none",
    "--set=initial.heave=0.2",
]
DECAY += ["--set=wind.speed=0", "--set=current.speed=0"]


@pytest.fixture(scope="module")
def run_command(tmp_path_factory):
    directory = tmp_path_factory.mktemp("commands")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("JAX_", "XLA_FLAGS"))}
    environment["XDG_CACHE_HOME"] = str(directory / "cache")

    def run(*arguments):
        command = [sys.executable, "-m", "owtjax", *arguments]
        process = subprocess.run(
            command, cwd=directory, env=environment, capture_output=True, text=True, timeout=TIMEOUT
        )
        assert process.returncode == 0, process.stderr
        return directory, process.stdout

    return run


@pytest.fixture(scope="module")
def decay_record(run_command):
    return run_command("simulate", *DECAY, "-o", "decay.csv")[0] / "decay.csv"


def test_simulate_writes_a_decay(decay_record):
    heave = owtjax.read_record(decay_record)["heave"]
    np.testing.assert_allclose(heave[0], 0.2, rtol=1e-3)
    assert -0.2 < heave.min() < -0.05


def test_turbine_sweep_finishes_on_every_core(run_command):
    settings = "--set=ice.model=none", "--set=duration=10"
    directory, _ = run_command("sweep", "ec2", *settings, "--vary=wind.speed=6,8,10,12", "-o", "study")
    summary = pd.read_csv(directory / "study/summary.csv")
    assert list(summary.status) == ["ok"] * 4
    assert summary["power_mean [W]"].is_monotonic_increasing


def test_train_beats_persistence(run_command, decay_record):
    directory, _ = run_command("train", "decay.csv", "--target=heave", "--inputs=heave", "--horizon=5", "-o", "model")
    errors = pd.read_csv(directory / "model/scores.csv").groupby("model").rmse.mean()
    assert errors["auto"] < errors["persistence"]


def test_calibrate_recovers_the_initial_heave(run_command, decay_record):
    directory, _ = run_command(
        "calibrate", *DECAY[:4], "--set=initial.heave=0.15", *DECAY[5:], "decay.csv", "--fit=initial.heave", "-o", "fit"
    )
    np.testing.assert_allclose(owtjax.load_case(directory / "fit/case.toml").initial.heave, 0.2, rtol=1e-3)
