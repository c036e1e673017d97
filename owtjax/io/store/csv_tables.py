"""CSV files that any reader opens and in which no spreadsheet finds a formula.

A table's attributes are stored in a sidecar file, `NAME.csv.owtjax.json`, because plain readers fail on a comment line.
"""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from owtjax.io.store.format_version import add_version_attrs, check_format
from owtjax.io.store.output import PathLike, write_file_atomically

_SIDECAR_SUFFIX = ".owtjax.json"
_FORMULA = re.compile(r"'*\s*[=+\-@\t\r]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def write_csv(
    frame: pd.DataFrame, path: PathLike, *, attrs: Mapping[str, Any] | None = None, inputs: Iterable[object] = ()
) -> None:
    """Write `frame` atomically to `path`, without its index and with formulas escaped.

    `attrs`, such as the case and the seed, go in a sidecar file. `path` must not be one of `inputs`.
    """
    escaped = frame.rename(columns=escape_formula)
    for index, dtype in enumerate(escaped.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            escaped.isetitem(index, escaped.iloc[:, index].map(escape_formula))
    with write_file_atomically(path, inputs) as temporary_path:
        escaped.to_csv(temporary_path, index=False, lineterminator="\n")
        if attrs is not None:
            write_sidecar_attrs(temporary_path, attrs)


def write_sidecar_attrs(path: Path, attrs: Mapping[str, Any]) -> None:
    """Write `attrs`, the versions and the table's checksum to the sidecar file of the finished table at `path`."""
    metadata = add_version_attrs({**attrs, "sha256": _compute_sha256(path)})
    text = json.dumps(metadata, indent=1, default=lambda value: np.asarray(value).tolist())
    _get_sidecar_path(path).write_text(text)


def read_sidecar_attrs(path: Path) -> dict[str, Any]:
    """Return the attributes in the sidecar file of the table at `path`; {} if it has none or has since been edited."""
    try:
        attrs = dict(json.loads(_get_sidecar_path(path).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}
    if attrs.pop("sha256", None) != _compute_sha256(path):
        return {}
    check_format(attrs, path)
    return attrs


def escape_formula[Cell](cell: Cell) -> Cell | str:
    """Return `cell` with a leading apostrophe if it is a string that a spreadsheet would evaluate as a formula."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


def unescape_formula(text: str) -> str:
    """Return `text` without the apostrophe that `escape_formula` adds."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def _get_sidecar_path(path: Path) -> Path:
    """Return the path of the file that holds the attributes of the table at `path`."""
    return path.with_name(path.name + _SIDECAR_SUFFIX)


def _compute_sha256(path: Path) -> str:
    """Return the SHA-256 digest of the file at `path`, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
