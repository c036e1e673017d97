"""Atomic output: a result appears whole or not at all, and never replaces an input or a user's directory.

Each result is written in a staging directory on the same file system, and then renamed. A result directory has a
manifest of the files that owtjax wrote, so a later run replaces those and keeps any that a user has added.
"""

import os
import shutil
import tempfile
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from owtjax.errors import InputError
from owtjax.io.store.format_version import check_format
from owtjax.io.store.manifest import MANIFEST_NAME, list_result_files, read_manifest, write_manifest

_TEMPORARY_PREFIX = ".owtjax-partial-"

PathLike = str | os.PathLike[str]


def check_output(
    path: PathLike, inputs: Iterable[object] = (), *, kind: str | None = None, suffixes: Sequence[str] = ()
) -> None:
    """Raise `InputError` if a result must not or cannot be written at `path`. Call it before any long computation.

    Args:
        path: The output file or, with `kind`, directory.
        inputs: The paths that the output must not replace. Entries that are not existing paths, such as a built-in
            case's name or a table in memory, are ignored.
        kind: The kind of result directory, such as "run" or "model"; None for a file. An existing directory must be
            empty or hold a result of the same kind.
        suffixes: The lower-case suffixes that `path` may have; any, if empty.
    """
    target = Path(path).resolve()
    if suffixes and Path(path).suffix.lower() not in suffixes:
        raise InputError(f"{path}: the output's name must end in {' or '.join(suffixes)}.", parameter="output")
    if kind is not None and target.is_dir():
        _check_directory_kind(path, kind)
    elif target.exists() and (kind is not None or not target.is_file()):
        problem = f"{path} exists and is not a {'directory' if kind else 'regular file'}."
        raise InputError(problem, parameter="output", advice="Choose another output.")
    _check_inputs_preserved(path, inputs)
    ancestor = _find_existing_ancestor(target)
    if not ancestor.is_dir() or not os.access(ancestor, os.W_OK):
        raise InputError(f"cannot write {path}: {ancestor} is not a writable directory.", parameter="output")


@contextmanager
def write_file_atomically(path: PathLike, inputs: Iterable[object] = ()) -> Iterator[Path]:
    """Yield a temporary path of the same name, which replaces `path` if the block ends without an error.

    Files written beside the temporary path move beside `path`. `path` must not be one of `inputs`.
    """
    check_output(path, inputs)
    target = Path(path).resolve()
    with _create_staging_directory(target) as staging_directory:
        temporary_path = staging_directory / Path(path).name
        yield temporary_path
        _sync_files(staging_directory)
        target.parent.mkdir(parents=True, exist_ok=True)
        if target.exists():
            shutil.copymode(target, temporary_path)
        temporary_path.replace(target)
        for sidecar in staging_directory.iterdir():
            shutil.move(sidecar, Path(path).with_name(sidecar.name))


@contextmanager
def write_directory_atomically(path: PathLike, kind: str, inputs: Iterable[object] = ()) -> Iterator[Path]:
    """Yield an empty directory, whose files replace the result at `path` if the block ends without an error.

    An earlier result at `path` must be of the same `kind`, such as "run" or "model", and include none of `inputs`.
    """
    inputs = list(inputs)
    check_output(path, inputs, kind=kind)
    target = Path(path).resolve()
    with _create_staging_directory(target) as staging_directory:
        yield staging_directory
        names = write_manifest(staging_directory, kind)
        _sync_files(staging_directory)
        if target.exists():
            check_output(path, inputs, kind=kind)
            _replace_result_files(target, staging_directory, [MANIFEST_NAME, *names])
        else:
            target.parent.mkdir(parents=True, exist_ok=True)
            staging_directory.rename(target)


def _check_directory_kind(path: PathLike, kind: str) -> None:
    """Raise `InputError` unless the directory at `path` is empty, or holds a `kind` result in a known format."""
    directory = Path(path).resolve()
    if all(entry.name.startswith(_TEMPORARY_PREFIX) for entry in directory.iterdir()):
        return
    manifest = read_manifest(directory)
    check_format(manifest, path)
    if manifest.get("kind") != kind:
        contents = f"another kind of result ({manifest['kind']})" if manifest else "files that owtjax did not write"
        raise InputError(f"{path} holds {contents}.", parameter="output", advice="Choose a new or empty directory.")


def _check_inputs_preserved(path: PathLike, inputs: Iterable[object]) -> None:
    """Raise `InputError` if writing `path` would replace a path in `inputs`, or a file of an input result directory."""
    replaced_paths = _list_existing_paths(Path(path).resolve())
    for source in inputs:
        if not isinstance(source, str | os.PathLike):
            continue
        input_paths = _list_existing_paths(Path(source))
        if any(replaced.samefile(input_path) for replaced in replaced_paths for input_path in input_paths):
            problem = f"writing {path} would replace the input {source}."
            raise InputError(problem, parameter="output", advice="Choose another output.")


def _list_existing_paths(path: Path) -> list[Path]:
    """Return those that exist of `path` and, if it is a result directory, the files in its manifest."""
    candidates = [path, *(path / name for name in list_result_files(path))]
    return [candidate for candidate in candidates if candidate.exists()]


def _replace_result_files(target: Path, staging_directory: Path, names: list[str]) -> None:
    """Replace the result in the directory `target` by the files `names` in `staging_directory`.

    `target` itself stays, as it may be a mount point or a working directory. All old files move out before a new one
    moves in, so the two never mix. A user's file with the name of a new one is renamed, with a warning.
    """
    old_names = [name for name in list_result_files(target) if (target / name).is_file()]
    backup_directory = staging_directory.with_name("old")
    moves = [(target / name, backup_directory / name) for name in old_names]
    for name in set(names) - set(old_names):
        user_file = target / name
        if user_file.exists():
            renamed = _find_unused_path(user_file)
            warnings.warn(f"{user_file} is not from owtjax, so it is kept as {renamed.name}.", stacklevel=1)
            moves.append((user_file, renamed))
    moves += [(staging_directory / name, target / name) for name in names]
    _move_with_rollback(moves)
    _remove_empty_parents(target, old_names)


def _find_unused_path(path: Path) -> Path:
    """Return `path` with ".kept" inserted before its suffix, as many times as it takes for no such file to exist."""
    while path.exists():
        path = path.with_name(f"{path.stem}.kept{path.suffix}")
    return path


def _move_with_rollback(moves: list[tuple[Path, Path]]) -> None:
    """Rename each (source, destination) pair in `moves`. On any exception, Ctrl-C included, undo those done."""
    started_moves = []
    try:
        for source, destination in moves:
            destination.parent.mkdir(parents=True, exist_ok=True)
            started_moves.append((source, destination))
            source.replace(destination)
    except BaseException:
        for source, destination in reversed(started_moves):
            if not source.exists():
                destination.replace(source)
        raise


def _remove_empty_parents(directory: Path, names: list[str]) -> None:
    """Remove the subdirectories of `directory` that held the relative paths `names` and are now empty."""
    subdirectories = {parent for name in names for parent in Path(name).parents[:-1]}
    for subdirectory in sorted(subdirectories, reverse=True):
        with suppress(OSError):  # it is not empty
            (directory / subdirectory).rmdir()


def _find_existing_ancestor(target: Path) -> Path:
    """Return `target` if it is a directory, or else its nearest ancestor that exists."""
    return target if target.is_dir() else next(parent for parent in target.parents if parent.exists())


@contextmanager
def _create_staging_directory(target: Path) -> Iterator[Path]:
    """Yield an empty temporary directory on the file system of `target`, whose parent is temporary too.

    It is made in a directory that already exists, so that a failure leaves no new directories.
    """
    with tempfile.TemporaryDirectory(prefix=_TEMPORARY_PREFIX, dir=_find_existing_ancestor(target)) as parent:
        staging_directory = Path(parent, "new")
        staging_directory.mkdir()
        yield staging_directory


def _sync_files(directory: Path) -> None:
    """Flush every file under `directory` to disk, so that a full disk raises before the earlier result is replaced."""
    for path in directory.rglob("*"):
        if path.is_file():
            with path.open("rb+") as file:
                os.fsync(file.fileno())
