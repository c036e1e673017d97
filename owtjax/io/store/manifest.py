"""The manifest of a result directory: the kind of result that it holds, and which of its files owtjax wrote."""

import json
from pathlib import Path
from typing import Any

from owtjax.io.store.format_version import add_version_attrs

MANIFEST_NAME = ".owtjax.json"


def write_manifest(directory: Path, kind: str) -> list[str]:
    """Write a manifest of every file in `directory`, a result of this `kind`. Return their relative paths."""
    names = sorted(path.relative_to(directory).as_posix() for path in directory.rglob("*") if not path.is_dir())
    (directory / MANIFEST_NAME).write_text(json.dumps(add_version_attrs({"kind": kind, "files": names}), indent=1))
    return names


def read_manifest(directory: Path) -> dict[str, Any]:
    """Return the manifest of `directory`, with its "kind" and "files", or {} if it has no valid one."""
    try:
        manifest = json.loads((directory / MANIFEST_NAME).read_bytes())
        return {**manifest, "kind": manifest["kind"], "files": [str(name) for name in manifest["files"]]}
    except (OSError, ValueError, KeyError, TypeError):
        return {}


def list_result_files(directory: Path) -> list[str]:
    """Return the relative paths of the files that owtjax wrote in `directory`, the manifest last; [] if it has none.

    Entries that point outside `directory` are ignored. A nested result may have been rewritten since, so its own
    manifest is read too.
    """
    manifest = read_manifest(directory)
    if not manifest:
        return []
    root = directory.resolve()
    names = [name for name in manifest["files"] if (directory / name).resolve().parent.is_relative_to(root)]
    subdirectories = [Path(name).parent for name in names if name.endswith(f"/{MANIFEST_NAME}")]
    for subdirectory in subdirectories:
        if (directory / subdirectory).resolve() != root:
            names += [(subdirectory / name).as_posix() for name in list_result_files(directory / subdirectory)]
    return list(dict.fromkeys([*names, MANIFEST_NAME]))
