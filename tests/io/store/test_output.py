import errno
import itertools
import json
from pathlib import Path

import pandas as pd
import pytest

from owtjax import InputError, read_record, write_record
from owtjax.io.store.manifest import MANIFEST_NAME
from owtjax.io.store.output import check_output, write_directory_atomically, write_file_atomically


def read_file_tree(directory):
    return {file.relative_to(directory).as_posix(): file.read_text() for file in directory.rglob("*") if file.is_file()}


def write_run(path, text, weights="weights"):
    with write_directory_atomically(path, "run") as directory:
        (directory / "report.html").write_text(text)
        with write_directory_atomically(directory / "model", "model") as model:
            (model / weights).write_text(text)


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left on device")])
def test_exception_during_write_changes_no_file(tmp_path, failure):
    (tmp_path / "old.csv").write_text("old")
    write_run(tmp_path / "run", "old")
    before = read_file_tree(tmp_path)
    for name in ("old.csv", "new/new.csv"):
        with pytest.raises(type(failure)), write_file_atomically(tmp_path / name) as file:
            file.write_text("half")
            raise failure
    for name in ("run", "new/run"):
        with pytest.raises(type(failure)), write_directory_atomically(tmp_path / name, "run") as directory:
            (directory / "report.html").write_text("half")
            raise failure
    assert read_file_tree(tmp_path) == before
    assert sorted(entry.name for entry in tmp_path.iterdir()) == ["old.csv", "run"]


@pytest.mark.parametrize("after", [False, True])
@pytest.mark.parametrize("move", range(8))
def test_interrupt_at_any_rename_restores_previous_result(tmp_path, monkeypatch, move, after):
    write_run(tmp_path / "run", "old")
    before = read_file_tree(tmp_path)
    replace = Path.replace
    move_indices = itertools.count()

    def replace_or_interrupt(source, destination):
        is_interrupted = next(move_indices) == move
        if after or not is_interrupted:
            replace(source, destination)
        if is_interrupted:
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "replace", replace_or_interrupt)
    with pytest.raises(KeyboardInterrupt):
        write_run(tmp_path / "run", "new")
    assert read_file_tree(tmp_path) == before


def test_rewrite_replaces_manifest_files_and_keeps_user_files(tmp_path):
    run = tmp_path / "run"
    write_run(run, "old")
    with write_directory_atomically(run / "model", "model") as model:
        (model / "retrained").write_text("old")
    with write_directory_atomically(run / "other", "model") as model:
        (model / "weights").write_text("mine")
    for name in ("notes.txt", "model/notes.txt", "model/new.npz"):
        (run / name).write_text("mine")
    with pytest.warns(UserWarning, match="kept as new.kept.npz"):
        write_run(run, "new", weights="new.npz")
    assert {name: text for name, text in read_file_tree(run).items() if not name.endswith(MANIFEST_NAME)} == {
        "report.html": "new",
        "model/new.npz": "new",
        **dict.fromkeys(["notes.txt", "model/notes.txt", "model/new.kept.npz", "other/weights"], "mine"),
    }


def test_foreign_or_unwritable_output_raises(tmp_path):
    (tmp_path / "thesis.tex").write_text("mine")
    with pytest.raises(InputError, match="did not write"):
        write_run(tmp_path, "new")
    write_run(tmp_path / "run", "old")
    with pytest.raises(InputError, match="another kind"):
        check_output(tmp_path / "run", kind="model")
    with pytest.raises(InputError, match="not a regular file"):
        check_output(tmp_path / "run")
    with pytest.raises(InputError, match="not a directory"):
        check_output(tmp_path / "thesis.tex", kind="run")
    with pytest.raises(InputError, match="cannot write"):
        check_output(tmp_path / "thesis.tex" / "out.csv")


def test_output_that_replaces_an_input_raises(tmp_path):
    write_run(run := tmp_path / "run", "old")
    (record := run / "mine.csv").write_text("mine")
    (tmp_path / "link.csv").symlink_to(record)
    for path, inputs, kind in [
        (run / ".." / "run" / "mine.csv", [record], None),
        (tmp_path / "link.csv", [record], None),
        (run / "model" / "weights", [run / "model"], None),
        (run, [run / "report.html"], "run"),
        (run, [run / "model"], "run"),
    ]:
        with pytest.raises(InputError, match="would replace the input"):
            check_output(path, inputs, kind=kind)
    check_output(run, [record, "ec2", pd.DataFrame()], kind="run")
    check_output(run / "model" / "forecast.csv", [run / "model"])


def test_manifest_entries_outside_directory_are_ignored(tmp_path):
    write_run(run := tmp_path / "run", "old")
    (outside := tmp_path / "outside").write_text("mine")
    manifest = json.loads((run / MANIFEST_NAME).read_text())
    (run / MANIFEST_NAME).write_text(
        json.dumps({**manifest, "files": [*manifest["files"], "../outside", str(outside)]})
    )
    write_run(run, "new")
    assert outside.read_text() == "mine"


@pytest.mark.parametrize("name", ["r.csv", "r.nc"])
def test_file_size_error_preserves_previous_record(tmp_path, name):
    resource = pytest.importorskip("resource")
    record = read_record(pd.DataFrame({"time": range(50_000), "x": 0.5}))
    write_record(record.head(time=3), tmp_path / name)
    before = sorted(tmp_path.iterdir())
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            write_record(record, tmp_path / name)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (sorted(tmp_path.iterdir()), read_record(tmp_path / name).sizes["time"]) == (before, 3)
