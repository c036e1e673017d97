import errno
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import rainflow

import owtjax
from owtjax.errors import InputError, SimulationError
from owtjax.io.store.sweep_store import SweepStore
from owtjax.workflows import sweep as sweep_module
from owtjax.workflows.sweep_rows import build_sweep_rows

SHORT_RUN = {"duration": 20, "sample_rate": 5, "mooring.model": "none", "waves.spectrum": "none", "wind.speed": 0}


class HeaveForce(owtjax.Load):
    newtons: float

    def force(self, state, motion):
        return self.newtons * jnp.eye(6)[2]


@pytest.fixture(scope="module")
def case():
    return owtjax.load_case("platform", SHORT_RUN | {"initial.heave": 0.1})


@pytest.fixture(scope="module")
def study(case, tmp_path_factory):
    """A finished sweep with one chunk file for each case: its arguments, directory and summary."""
    directory = tmp_path_factory.mktemp("sweep") / "study"
    arguments = {
        "vary": {"forces.0.newtons": [0, 2e5, 1e38], "seed": range(2)},
        "forces": [HeaveForce(0.0)],
        "series": True,
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sweep_module, "CHUNK_SECONDS", -1)
        return arguments, directory, owtjax.sweep(case, output=directory, **arguments)


def test_row_matches_simulate_and_a_diverged_case_affects_no_other(case, study):
    _, directory, summary = study
    assert list(summary["forces.0.newtons"]) == [0, 0, 2e5, 2e5, 1e38, 1e38]
    assert list(summary.status[:4]) == ["ok"] * 4
    assert summary.status[4].startswith("the run failed at")
    single_run = owtjax.simulate(case, [HeaveForce(2e5)])
    np.testing.assert_allclose(summary["heave_max [m]"][2], single_run.fine("heave").max(), rtol=1e-5)
    np.testing.assert_allclose(
        owtjax.read_record(directory / "series/000002.nc")["heave"], single_run["heave"], atol=1e-6
    )
    pd.testing.assert_frame_equal(pd.read_csv(directory / "summary.csv"), summary, check_dtype=False)


@pytest.mark.parametrize("lanes", [1, 3])
def test_statistics_use_the_analysis_span_of_each_case(case, lanes):
    spans = [(0, 20), (3.1, 12), (15, 99)]
    table = [{"analysis.start": start, "analysis.stop": stop} for start, stop in spans]
    summary = owtjax.sweep(case, table, forces=[HeaveForce(2e5)], lanes=lanes)
    single_run = owtjax.simulate(case, [HeaveForce(2e5)])
    for (_, row), span in zip(summary.filter(regex="^heave").iterrows(), spans, strict=True):
        heave = np.asarray(single_run.span("heave", *span), float)
        damage = sum(count * cycle_range**4 for cycle_range, count in rainflow.count_cycles(heave))
        expected_del = (damage * single_run.fine_rate / (len(heave) - 1)) ** (1 / 4)
        np.testing.assert_allclose(row, [heave.mean(), heave.std(), heave.min(), heave.max(), expected_del], rtol=1e-4)


def test_sweep_resumes_only_pending_cases_after_a_full_disk(case, study, tmp_path, monkeypatch):
    arguments, directory, summary = study
    shutil.copytree(directory, tmp_path / "study")
    for number in (1, 2, 4):
        (tmp_path / f"study/chunks/{number:06d}.json").unlink()
    written = []

    def write_until_disk_full(self, rows, write=SweepStore.write_chunk):
        written.extend(rows)
        if len(written) == 2:
            raise OSError(errno.ENOSPC, "No space left on device")
        write(self, rows)

    monkeypatch.setattr(sweep_module, "CHUNK_SECONDS", -1)
    monkeypatch.setattr(SweepStore, "write_chunk", write_until_disk_full)
    with pytest.raises(OSError, match="No space"):
        owtjax.sweep(case, output=tmp_path / "study", **arguments)
    resumed = owtjax.sweep(case, output=tmp_path / "study", lanes=2, **arguments)
    assert written == [1, 2, 2, 4]
    assert list(resumed.status) == list(summary.status)
    pd.testing.assert_frame_equal(resumed.filter(regex="^heave"), summary.filter(regex="^heave"), rtol=1e-4)


def test_directory_with_another_study_or_foreign_files_is_rejected(case, study, tmp_path):
    arguments, directory, _ = study
    with pytest.raises(InputError, match="different study"):
        owtjax.sweep(case.set({"initial.heave": 0.2}), output=directory, **arguments)
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="did not write"):
        owtjax.sweep(case, output=tmp_path, **arguments)


def test_study_of_version_0_1_0_is_reweighted_but_not_resumed(case, tmp_path, monkeypatch):
    directory = shutil.copytree(Path(__file__).with_name("first_release"), tmp_path / "study")
    monkeypatch.setattr(sweep_module, "Batch", None)
    vary = {"initial.roll": [1, 2]}
    summary = owtjax.sweep(case, vary, probability={"initial.roll": [0.5, 0.25]}, output=directory)
    np.testing.assert_allclose(summary[["roll_max [deg]", "probability"]], [[1, 0.5], [2, 0.25]], rtol=0.01)
    with pytest.raises(InputError, match="different study"):
        owtjax.sweep(case.set({"initial.heave": 0.2}), vary, output=directory)
    (directory / "chunks/000001.json").unlink()
    with pytest.raises(InputError, match=r"owtjax 0\.1\.0 began"):
        owtjax.sweep(case, vary, output=directory)


def test_invalid_case_or_insufficient_space_raises_before_any_write(case, tmp_path, monkeypatch):
    with pytest.raises(InputError, match=r"case 1 \(wind.speed=-1\)"):
        owtjax.sweep(case, {"wind.speed": [1, -1]}, output=tmp_path / "study")
    monkeypatch.setattr(shutil, "disk_usage", lambda path, usage=shutil.disk_usage: usage(path)._replace(free=1000))
    with pytest.raises(InputError, match=r"would write about .* GB"):
        owtjax.sweep(case, {"seed": range(3)}, output=tmp_path / "study")
    assert not list(tmp_path.iterdir())


def test_two_processes_with_two_devices_share_a_study(case, tmp_path):
    (tmp_path / "case.toml").write_text(case.to_toml())
    (tmp_path / "cases.csv").write_text("label,initial.heave\n=1+1,0.1\n<b>x</b>,0.2\nthird,0.4\n")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"127.0.0.1:{listener.getsockname()[1]}"
    job = {"SLURM_JOB_ID": "1", "SLURM_STEP_NODELIST": "127.0.0.1", "SLURM_NTASKS": "2", "JAX_NUM_CPU_DEVICES": "2"}
    job |= {"JAX_COORDINATOR_ADDRESS": address, "JAX_COORDINATOR_BIND_ADDRESS": address, "JAX_PLATFORMS": "cpu"}
    job |= {"JAX_COMPILATION_CACHE_DIR": str(tmp_path / "cache")}
    command = "sweep case.toml --table cases.csv --vary seed=0..1 --probability seed=0.5,0.25 --distributed -o study"
    processes = [
        subprocess.Popen(
            [sys.executable, "-m", "owtjax", *command.split()],
            cwd=tmp_path,
            env=os.environ | job | {"SLURM_PROCID": rank, "SLURM_LOCALID": rank},
        )
        for rank in "01"
    ]
    try:
        assert [process.wait(300) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    assert sorted(file.stem for file in (tmp_path / "study/chunks").iterdir())[:2] == ["000000", "000001"]
    summary = pd.read_csv(tmp_path / "study/summary.csv")
    np.testing.assert_allclose(summary["heave_max [m]"], np.repeat([0.1, 0.2, 0.4], 2), rtol=0.01)
    assert summary.label[0] == "'=1+1"
    assert "&lt;b&gt;x" in (tmp_path / "study/report.html").read_text()
    assert "heave" in list(pd.read_csv(tmp_path / "study/lifetime.csv").channel)


def test_probabilities_multiply_and_default_to_uniform():
    table = [{"ice.thickness": 0.2, "probability": 0.1}, {"ice.thickness": 0.4, "probability": 0.02}]
    rows = build_sweep_rows(table, {"wind.speed": np.array([8, 12]), "seed": range(2)}, {"wind.speed": [0.75, 0.25]})
    assert rows[2] == {"ice.thickness": 0.2, "wind.speed": 12, "seed": 0, "probability": 0.1 * 0.25 / 2}
    np.testing.assert_allclose(sum(row["probability"] for row in rows), 0.12)


@pytest.mark.parametrize(
    ("vary", "probability", "message"),
    [
        ({}, {}, "needs a key"),
        ({"seed": 3}, {}, "list of values"),
        ({"seed": range(2000), "wind.speed": range(1000)}, {}, "2,000,000 cases"),
        ({"seed": [0, 1]}, {"seed": [1]}, "2 values but 1"),
        ({"seed": [0, 1]}, {"seed": [0.6, 0.6]}, "add up to 1.2"),
        ({"seed": [0, 1]}, {"wind.speed": [1]}, "not varied"),
    ],
)
def test_invalid_vary_or_probability_raises(vary, probability, message):
    with pytest.raises(InputError, match=message):
        build_sweep_rows(None, vary, probability)


def test_lifetime_fatigue_follows_miners_rule():
    summary = pd.DataFrame({"case": [0, 1], "probability": [0.5, 0.25], "status": "ok", "mudline_my_del [N m]": [1, 2]})
    row = owtjax.lifetime_fatigue(summary, years=20).iloc[0]
    damage = 20 * 365.25 * 86400 * (0.5 * 1**4 + 0.25 * 2**4)
    np.testing.assert_allclose([1e7 * row.del_1e7_cycles**4, row.its_share_of_damage], [damage, 4 / 4.5])
    with pytest.raises(SimulationError, match="case 1"):
        owtjax.lifetime_fatigue(summary.assign(status=["ok", "diverged"]))
