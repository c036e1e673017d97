"""Saved models. A directory holds `model.json` (channels, units, scaling, rate, sizes) and `weights/` (orbax arrays).

Both are data. Loading imports nothing that the directory names: a user's network is passed by the caller, or is a
class that the caller's program has already defined.

Format 1 has no radial basis functions, drift fallback or online updating. Formats 1 and 2 store attention and LSTM
weights in a layout that `network_migration.py` converts.
"""

import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict, fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np
import orbax.checkpoint as ocp
from pydantic import TypeAdapter

from owtjax.errors import InputError
from owtjax.forecast.drift_fallback import DriftFallback
from owtjax.forecast.forecaster import Forecaster
from owtjax.forecast.intervals import Uncertainty
from owtjax.forecast.layout import ForecastLayout
from owtjax.forecast.linear.radial_basis import RadialBasis
from owtjax.forecast.linear.regression import Regression
from owtjax.forecast.linear.updating import UpdateBand
from owtjax.forecast.physics_model import PhysicsModel
from owtjax.forecast.predictor import Predictor
from owtjax.forecast.window_decomposition import WindowDecomposition
from owtjax.io.store.format_version import add_version_attrs, check_format
from owtjax.io.store.output import PathLike

DESCRIPTION_FILE = "model.json"
WEIGHTS_DIRECTORY = "weights"
MODEL_FORMAT = 3

type NamedArrays = Mapping[str, np.ndarray]  # by path, as in "guard-fallback-weights"


def write_model(forecaster: Forecaster, directory: Path, metadata: Mapping[str, Any]) -> None:
    """Write `forecaster` into an empty `directory`, with the JSON `metadata` of its training."""
    predictor = forecaster.predictor
    parts = {
        "regression": predictor.regression,
        "guard": predictor.guard,
        "uncertainty": forecaster.uncertainty,
        "updating": dict(enumerate(forecaster.updating)),
    }
    arrays = dict(_flatten_arrays(parts))
    network_description = None
    if predictor.correction is not None:
        from owtjax.io.store.networks import serialize_network  # Flax is slow to import

        network_description, network_arrays = serialize_network(predictor.correction)  # type: ignore[arg-type]
        arrays.update(_flatten_arrays({"correction": network_arrays}))
    description = {
        "model": forecaster.name,
        "layout": asdict(forecaster.layout),
        "decomposition": None if predictor.decomposition is None else asdict(predictor.decomposition),
        "correction": network_description,
        # orbax cannot store an array with no elements.
        "empty_arrays": {name: [array.shape, array.dtype.name] for name, array in arrays.items() if not array.size},
        "sha256": _compute_checksum(arrays),
        "training": metadata,
    }
    (directory / DESCRIPTION_FILE).write_text(json.dumps(add_version_attrs(description, MODEL_FORMAT), indent=1))
    _write_weights({name: array for name, array in arrays.items() if array.size}, directory / WEIGHTS_DIRECTORY)


def read_model(
    path: PathLike, network_class: type | None = None
) -> tuple[Forecaster, dict[str, Any], PhysicsModel | None]:
    """Read a saved model.

    Args:
        path: The directory of a model, or of a run that holds one.
        network_class: The user's network, if the model has one that the program has not imported.

    Returns:
        The forecaster, the metadata of its training, and its case if it is a physics model.

    Raises:
        InputError: If `path` holds no model, a damaged one or one in a later format, or its network is unknown.
    """
    directory = Path(path, "model") if Path(path, "model", DESCRIPTION_FILE).is_file() else Path(path)
    if not (directory / DESCRIPTION_FILE).is_file():
        reason = f"it has no {DESCRIPTION_FILE}" if directory.is_dir() else "there is no such directory"
        raise InputError(
            f"{path} is not a saved model: {reason}.", parameter="path", advice="`owtjax train` makes one."
        )
    try:
        description = json.loads((directory / DESCRIPTION_FILE).read_bytes())
        check_format(description, path, MODEL_FORMAT)
        arrays = _read_weights(directory / WEIGHTS_DIRECTORY)
        arrays.update({name: np.zeros(shape, dtype) for name, (shape, dtype) in description["empty_arrays"].items()})
        if _compute_checksum(arrays) != description["sha256"]:
            raise ValueError("its weights are not those that were saved")
        metadata = dict(description["training"])
        physics = TypeAdapter(PhysicsModel | None).validate_python(metadata.pop("physics", None))
        return _restore_forecaster(description, arrays, network_class), metadata, physics
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        reason = str(error).splitlines()[0][:200]
        raise InputError(f"{path} is damaged or incomplete, or holds another network: {reason}") from error


def _restore_forecaster(description: Mapping[str, Any], arrays: NamedArrays, network_class: type | None) -> Forecaster:
    """Return the forecaster of a `model.json` `description` and its `arrays`, with a user's `network_class` if any."""
    correction = None
    if description["correction"]:
        from owtjax.io.store.networks import restore_network  # Flax is slow to import

        model_format = int(description.get("owtjax_format", 1))
        network_arrays = _select_group(arrays, "correction")
        correction = restore_network(description["correction"], network_arrays, model_format, network_class)
    predictor = Predictor(
        regression=_restore_regression(_select_group(arrays, "regression")),
        correction=correction,
        decomposition=TypeAdapter(WindowDecomposition | None).validate_python(description["decomposition"]),
        guard=_restore_guard(_select_group(arrays, "guard")),
    )
    layout = TypeAdapter(ForecastLayout).validate_python(description["layout"])
    uncertainty = Uncertainty(*(arrays[f"uncertainty-{field.name}"] for field in fields(Uncertainty)))
    bands: list[UpdateBand] = []
    while band_arrays := _select_group(arrays, f"updating-{len(bands)}"):
        bands.append(UpdateBand(**band_arrays))
    return Forecaster(description["model"], layout, predictor, uncertainty, updating=tuple(bands))


def _restore_regression(arrays: NamedArrays) -> Regression:
    """Return the regression whose fields are `arrays`, with its radial basis functions if they are among them."""
    radial_basis_arrays = _select_group(arrays, "bumps")
    direct_fields = {name: array for name, array in arrays.items() if "-" not in name}
    return Regression(**direct_fields, bumps=RadialBasis(**radial_basis_arrays) if radial_basis_arrays else None)


def _restore_guard(arrays: NamedArrays) -> DriftFallback | None:
    """Return the drift fallback whose fields are `arrays`, or None if `arrays` is empty."""
    if not arrays:
        return None
    regressions = {
        name: _restore_regression(_select_group(arrays, name)) for name in ("fallback", "model_check", "fallback_check")
    }
    return DriftFallback(**regressions, relevance=arrays["relevance"], error_ratio=arrays["error_ratio"])


def _flatten_arrays(parts: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, np.ndarray]]:
    """Yield each array within the nested mappings and dataclasses of `parts`, named by `prefix` and its path."""
    for name, part in parts.items():
        if isinstance(part, Mapping):
            yield from _flatten_arrays(part, f"{prefix}{name}-")
        elif is_dataclass(part):
            yield from _flatten_arrays(vars(part), f"{prefix}{name}-")
        elif part is not None:
            yield f"{prefix}{name}", np.asarray(part)


def _select_group(arrays: NamedArrays, group: str) -> dict[str, np.ndarray]:
    """Return those of `arrays` whose path starts with `group`, named by the rest of the path."""
    prefix = f"{group}-"
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def _write_weights(arrays: NamedArrays, directory: Path) -> None:
    """Create `directory` and write `arrays` into it with orbax.

    The caller commits the whole model atomically, so orbax's handler is used without a checkpointer, whose commit
    marker would record the absolute path in a model that is meant to be shared.
    """
    directory.mkdir()
    handler = ocp.PyTreeCheckpointHandler()
    handler.save(directory.resolve(), args=ocp.args.PyTreeSave(dict(arrays)))
    handler.finalize(directory.resolve())


def _read_weights(directory: Path) -> dict[str, np.ndarray]:
    """Return the arrays that orbax wrote in `directory`, by name. Raise ValueError if they cannot be read."""
    try:
        arrays = ocp.PyTreeCheckpointHandler().restore(directory.resolve())
    except Exception as error:  # orbax reports an unreadable array as a bare Exception
        raise ValueError(f"{WEIGHTS_DIRECTORY}/ cannot be read") from error
    return {name: np.asarray(array) for name, array in arrays.items()}


def _compute_checksum(arrays: NamedArrays) -> str:
    """Return the SHA-256 digest of the names and bytes of `arrays`, in hexadecimal."""
    digest = hashlib.sha256()
    for name in sorted(arrays):
        digest.update(name.encode() + arrays[name].tobytes())
    return digest.hexdigest()
