"""The numeric arrays of a MAT file, by name. A structure's fields are named as in `run.heave`.

SciPy's reader, which serves files before version 7.3, crashes the interpreter on some damaged ones. So this module
runs itself as a script in a subprocess, which returns the arrays as `.npz`. It therefore imports nothing from owtjax.
"""

import io
import subprocess
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

_HDF5_SIGNATURE = b"MATLAB 7.3"
_NUMERIC_KINDS = "fiub"


def read_numeric_arrays(path: Path, max_value_count: int) -> dict[str, np.ndarray]:
    """Return the numeric arrays of the MAT file at `path`. Raise `ValueError` if they exceed `max_value_count`."""
    with path.open("rb") as file:
        is_hdf5 = file.read(len(_HDF5_SIGNATURE)) == _HDF5_SIGNATURE
    return _read_with_h5py(path, max_value_count) if is_hdf5 else _read_in_subprocess(path, max_value_count)


def _read_with_h5py(path: Path, max_value_count: int) -> dict[str, np.ndarray]:
    """Return the numeric arrays of a version 7.3 file at `path`, unless they exceed `max_value_count` values."""
    import h5py

    with h5py.File(path) as file:
        leaves = {name: leaf for name, leaf in _iterate_leaves(file) if leaf.attrs.get("MATLAB_class") != b"char"}
        _check_value_count(sum(leaf.size for leaf in leaves.values()), max_value_count)
        return {name: np.squeeze(leaf[()].T) for name, leaf in leaves.items() if leaf.dtype.kind in _NUMERIC_KINDS}


def _read_in_subprocess(path: Path, max_value_count: int) -> dict[str, np.ndarray]:
    """Return the numeric arrays that SciPy reads from `path` in a subprocess. Raise `ValueError` if that fails."""
    command = [sys.executable, "-P", "-W", "ignore", __file__, str(path), str(max_value_count)]
    process = subprocess.run(command, capture_output=True, check=False)
    if process.returncode:
        raise ValueError(process.stderr.decode(errors="replace").strip() or "its reader crashed")
    names, *arrays = np.load(io.BytesIO(process.stdout), allow_pickle=False).values()
    return dict(zip(names.tolist(), arrays, strict=True))


def _read_with_scipy(path: str, max_value_count: int) -> dict[str, np.ndarray]:
    """Return the numeric arrays of a file before version 7.3 at `path`, unless they exceed `max_value_count` values."""
    from scipy.io import loadmat, whosmat

    shapes = [shape for _, shape, _ in whosmat(path, appendmat=False)]
    _check_value_count(sum(np.prod(shape, dtype=float) for shape in shapes), max_value_count)
    variables = loadmat(path, appendmat=False, simplify_cells=True)
    arrays = {name: np.asarray(leaf) for name, leaf in _iterate_leaves(variables)}
    return {name: array for name, array in arrays.items() if array.dtype.kind in _NUMERIC_KINDS}


def _check_value_count(value_count: float, max_value_count: int) -> None:
    """Raise `ValueError` if `value_count` is over `max_value_count`."""
    if value_count > max_value_count:
        raise ValueError(f"it holds {value_count:,.0f} values; the limit is {max_value_count:,}")


def _iterate_leaves(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the dotted name, after `prefix`, and the value of each leaf of `tree`, except MATLAB's own metadata."""
    for name, value in tree.items():
        if name.startswith(("__", "#")):
            continue
        if isinstance(value, Mapping):
            yield from _iterate_leaves(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def main() -> None:
    """Run the subprocess: read the file `argv[1]`, of at most `argv[2]` values, and write `.npz` to standard output.

    The first array holds the names of the others. On failure, write only the reason to standard error.
    """
    try:
        arrays = _read_with_scipy(sys.argv[1], int(sys.argv[2]))
    except Exception as error:  # SciPy raises errors of every type on a damaged file
        sys.exit(f"{type(error).__name__}: {error}")
    buffer = io.BytesIO()
    np.savez(buffer, np.array(list(arrays), str), *arrays.values())
    sys.stdout.buffer.write(buffer.getbuffer())


if __name__ == "__main__":
    main()
