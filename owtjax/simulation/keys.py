"""Dotted keys over a case and a user's forces together, so that "forces.0.mass" is set as "wind.speed" is."""

from collections.abc import Mapping
from typing import Any

import equinox as eqx
import jax
import numpy as np

from owtjax.errors import InputError, suggest_choice
from owtjax.schema import get_leaves_by_key
from owtjax.simulation.builder import NamedForces
from owtjax.simulation.case import Case

FORCE_PREFIX = "forces."


def get_value(case: Case, forces: NamedForces, key: str) -> Any:
    """Return the value under a dotted `key` of `case` or of `forces`."""
    return _get_force_value(get_leaves_by_key(forces), key) if key.startswith(FORCE_PREFIX) else case.get(key)


def set_values(case: Case, forces: NamedForces, changes: Mapping[str, Any]) -> tuple[Case, NamedForces]:
    """Return copies of `case` and `forces` with the dotted keys of `changes` set. The values may be traced."""
    force_leaves = get_leaves_by_key(forces)
    case_changes = {}
    for key, value in changes.items():
        if not key.startswith(FORCE_PREFIX):
            case_changes[key] = value
            continue
        current = _get_force_value(force_leaves, key)
        if not eqx.is_array_like(value) or np.shape(value) != np.shape(current):
            raise InputError(
                f'"{key}" cannot be {value!r}: it takes numbers of shape {np.shape(current)}.', parameter=key
            )
        force_leaves[key] = float(value) if isinstance(current, float) and isinstance(value, int | np.number) else value
    return case.set(case_changes), jax.tree.unflatten(jax.tree.structure(forces), force_leaves.values())


def _get_force_value(force_leaves: dict[str, Any], key: str) -> Any:
    """Return the entry of `force_leaves` under `key`, or raise `InputError` with the nearest key."""
    if key not in force_leaves:
        advice = suggest_choice(key, force_leaves) if force_leaves else "No forces were given."
        raise InputError(f'unknown key "{key}".', parameter=key, advice=advice)
    return force_leaves[key]
