"""Case loading, from a built-in name or a TOML file. A file may inherit from another case with `base = "ec2"`."""

import os
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from owtjax.errors import InputError, suggest_choice
from owtjax.simulation.case import CASE_FORMAT, Case

BUILT_IN_CASES = {path.stem: path for path in sorted(Path(__file__).with_name("cases").glob("*.toml"))}
MAX_CASE_FILE_BYTES = 1_000_000


def load_case(source: str | os.PathLike[str], overrides: Mapping[str, Any] | None = None) -> Case:
    """Load a built-in case or a TOML case file.

    Args:
        source: The name of a built-in case, such as "ec2", or the path of a TOML file. Relative paths inside the file
            are resolved against its directory.
        overrides: Values by dotted key, in each key's unit, such as `{"ice.model": "maattanen"}`. Relative paths are
            resolved against the working directory.

    Returns:
        The validated case.

    Raises:
        InputError: If `source` does not exist or is not valid TOML, or a key is unknown or has an invalid value.
    """
    case = _read_case_file(_find_case_file(source, Path()), ())
    return case.set(resolve_file_paths(overrides, Path())) if overrides else case


def parse_case(text: str, directory: Path = Path(), derived_files: tuple[Path, ...] = ()) -> Case:
    """Parse and validate the TOML `text` of a case.

    Args:
        text: The contents of a case file.
        directory: The directory against which relative paths in `text` are resolved.
        derived_files: The resolved paths of the files being loaded that inherit from this text, to detect a cycle.
    """
    values = resolve_file_paths(tomllib.loads(text), directory)
    format_version = values.pop("format", CASE_FORMAT)
    if format_version not in range(1, CASE_FORMAT + 1):
        raise InputError(
            f"format={format_version!r} is not supported: this version reads formats 1 to {CASE_FORMAT}.",
            parameter="format",
            advice="Upgrade owtjax.",
        )
    if not values:
        raise InputError("the case sets no key.")
    if "base" not in values:
        return Case.parse(values)
    base_path = _find_case_file(str(values.pop("base")), directory)
    return _read_case_file(base_path, derived_files).set(values)


def list_case_files(case: Case) -> list[Path]:
    """Return the path of every input file that `case` names, such as `wind.file`."""
    return list(_iterate_file_paths(case.to_dict()))


def resolve_file_paths(values: Mapping[str, Any], directory: Path) -> dict[str, Any]:
    """Return a copy of the nested case `values` with each `file` key resolved against `directory`.

    The paths become absolute, so that the case stays valid wherever it is run or saved.
    """
    resolved = dict(values)
    for key, value in values.items():
        if _is_file_entry(key, value):
            resolved[key] = str((directory / Path(value).expanduser()).absolute())
        elif isinstance(value, Mapping):
            resolved[key] = resolve_file_paths(value, directory)
    return resolved


def _find_case_file(source: str | os.PathLike[str], directory: Path) -> Path:
    """Return the path of the built-in case named `source`, or else of the file `source` relative to `directory`."""
    if isinstance(source, str) and source.lower() in BUILT_IN_CASES:
        return BUILT_IN_CASES[source.lower()]
    path = directory / source
    if os.path.isfile(path):  # noqa: PTH113 (before Python 3.14, Path.is_file raises on an overlong name)
        return path
    if path.suffix or path.parent != directory:
        raise InputError(f"there is no case file {path}.")
    raise InputError(
        f'there is no built-in case or case file "{source}".', advice=suggest_choice(str(source), BUILT_IN_CASES)
    )


def _read_case_file(path: Path, derived_files: tuple[Path, ...]) -> Case:
    """Read the case at `path`, which the `derived_files` inherit from. Every error message starts with `path`."""
    if path.resolve() in derived_files:
        raise InputError(f"{path} is its own base.", parameter="base")
    try:
        if path.stat().st_size > MAX_CASE_FILE_BYTES:
            raise InputError(f"a case file may hold at most {MAX_CASE_FILE_BYTES:,} bytes.")
        return parse_case(path.read_text("utf-8-sig"), path.parent, (*derived_files, path.resolve()))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text, which a TOML case file must be.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None
    except InputError as error:
        raise error.add_context(path) from None
    except OSError as error:
        raise InputError(f"{path}: {error}") from None


def _is_file_entry(key: str, value: object) -> bool:
    """Return whether the dotted `key` ends in "file" and its `value` is a path."""
    return key.rpartition(".")[2] == "file" and isinstance(value, str | os.PathLike)


def _iterate_file_paths(values: Mapping[str, Any]) -> Iterator[Path]:
    """Yield the path under each `file` key of the nested case `values`."""
    for key, value in values.items():
        if _is_file_entry(key, value):
            yield Path(value)
        elif isinstance(value, Mapping):
            yield from _iterate_file_paths(value)
