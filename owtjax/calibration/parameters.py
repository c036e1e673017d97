"""The fitted parameters, and the coordinates x in which the search moves.

    value = scale sinh(x)

Well above its scale a parameter changes by ratios, as a stiffness should. Near zero it changes by differences, so a
damping can start from zero or end there.
"""

import math
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from pydantic.fields import FieldInfo

from owtjax.errors import InputError
from owtjax.schema import get_field_metadata
from owtjax.simulation.builder import NamedForces, StructureBuilder
from owtjax.simulation.case import Case
from owtjax.simulation.keys import get_value

Bounds = Mapping[str, tuple[float | None, float | None]]  # (lower, upper) by key; None keeps the key's own limit
ParameterVector = Float[np.ndarray, " parameters"]

MAX_SHRINK_FACTOR = 1e4  # a parameter's distance from an exclusive limit stays above its initial distance over this
LINEAR_RANGE_DIVISOR = 10  # the scale of a parameter that may reach zero is its start value over this
POSITIVE_DIAGONAL_MATRICES = ("mass_matrix", "extra_damping", "quadratic_damping")


@dataclass(frozen=True)
class FitParameters:
    """The keys to fit. Each array has one entry for each key, in that key's unit."""

    keys: tuple[str, ...]
    units: tuple[str, ...]
    start: ParameterVector
    lower: ParameterVector
    upper: ParameterVector
    scale: ParameterVector  # zero for a parameter that starts from zero, until trial runs have set it

    @property
    def start_by_key(self) -> dict[str, float]:
        """The start value of each key."""
        return dict(zip(self.keys, self.start.tolist(), strict=True))

    def compute_values(self, x: ParameterVector) -> ParameterVector:
        """Return the parameter values scale sinh(`x`), clipped to their bounds."""
        return np.clip(self.scale * np.sinh(x), self.lower, self.upper)

    def compute_values_by_key(self, x: ParameterVector) -> dict[str, float]:
        """Return the parameter values at the search coordinates `x`, as overrides by dotted key."""
        return dict(zip(self.keys, self.compute_values(x).tolist(), strict=True))

    def compute_value_derivatives(self, x: ParameterVector) -> ParameterVector:
        """Return the derivative of each parameter value with respect to its search coordinate, at `x`."""
        return self.scale * np.cosh(x)

    def compute_coordinates(self, values: ParameterVector) -> ParameterVector:
        """Return the search coordinates x = arcsinh(`values` / scale)."""
        return np.arcsinh(values / self.scale)

    def compute_step_bounds(self, x: ParameterVector) -> tuple[ParameterVector, ParameterVector]:
        """Return the most negative and the most positive step from the coordinates `x` that stay within bounds."""
        min_step = np.minimum(self.compute_coordinates(self.lower) - x, 0)
        max_step = np.maximum(self.compute_coordinates(self.upper) - x, 0)
        return min_step, max_step


class _ParameterRow(NamedTuple):
    """One key's entries in `FitParameters`."""

    unit: str
    start: float
    lower: float
    upper: float
    scale: float


def choose_parameters(
    case: Case, builder: StructureBuilder, forces: NamedForces, keys: str | Sequence[str], bounds: Bounds
) -> FitParameters:
    """Validate the `keys` to fit, and find each one's start value, bounds and scale.

    Args:
        case: The case that holds the start values.
        builder: Holds the case's files, which supply the start value of a key that `case` leaves unset.
        forces: The user's loads, whose numbers have keys such as "forces.0.mass".
        keys: Dotted keys, as a sequence or as one comma-separated string.
        bounds: (lower, upper) for some of the keys, which narrow the limits that the schema declares.
    """
    keys = _parse_keys(keys)
    for key in bounds:
        if key not in keys:
            raise InputError(f'"{key}" has bounds, but is not among the keys to fit.', parameter="bounds")
    starts = {key: get_value(case, forces, key) for key in keys}
    if any(start is None for start in starts.values()):
        file_values = builder.get_file_values(case)
        starts = {key: file_values.get(key) if start is None else start for key, start in starts.items()}
    rows = [_build_parameter_row(key, starts[key], bounds.get(key, (None, None))) for key in keys]
    units, *columns = zip(*rows, strict=True)
    return FitParameters(keys, units, *map(np.array, columns))


def _parse_keys(keys: str | Sequence[str]) -> tuple[str, ...]:
    """Return the stripped `keys` of a sequence or a comma-separated string. Raise if there is none, or a duplicate."""
    entries = keys.split(",") if isinstance(keys, str) else keys
    parsed = tuple(entry.strip() for entry in entries if entry.strip())
    if not parsed:
        raise InputError("give at least one key to fit, such as turbine.stiffness_scale.")
    for key in parsed:
        if parsed.count(key) > 1:
            raise InputError(f'"{key}" is given twice among the keys to fit.', parameter=key)
    return parsed


def _build_parameter_row(key: str, start: object, bounds: tuple[float | None, float | None]) -> _ParameterRow:
    """Check that `key` is a continuous scalar, and clip its `start` to its declared limits and the user's `bounds`."""
    schema_key = ".".join(part for part in key.split(".") if not part.isdecimal())
    field = dict(Case.iterate_fields()).get(schema_key)  # None for a matrix entry, or a key of a user's force
    if key == "seed" or (field is not None and not get_field_metadata(field, "continuous")):
        raise InputError(
            f'"{key}" cannot be fitted: it selects an array shape, a model or a random seed, and has no gradient.',
            parameter=key,
        )
    if start is None or isinstance(start, str):
        raise InputError(
            f'"{key}" has no numeric start value.', parameter=key, advice=f"Give it one, as in --set {key}=VALUE."
        )
    start_array = np.asarray(start)
    if start_array.ndim or not isinstance(start_array.item(), numbers.Real):
        raise InputError(f'"{key}" is not a scalar.', parameter=key, advice="Fit its entries, each by its own key.")
    value = float(start_array)

    lower, upper = _get_declared_limits(key, field, value)
    user_lower, user_upper = bounds
    lower = lower if user_lower is None else float(np.maximum(lower, user_lower))  # propagates NaN, unlike max
    upper = upper if user_upper is None else float(np.minimum(upper, user_upper))
    if not lower < upper:
        raise InputError(
            f'the bounds of "{key}" are empty: lower={lower:g} must be less than upper={upper:g}.', parameter="bounds"
        )
    value = min(max(value, lower), upper)
    scale = abs(value) / (MAX_SHRINK_FACTOR if lower > 0 else LINEAR_RANGE_DIVISOR)
    return _ParameterRow(get_field_metadata(field, "unit") if field else "", value, lower, upper, scale)


def _get_declared_limits(key: str, field: FieldInfo | None, start: float) -> tuple[float, float]:
    """Return inclusive (lower, upper) limits of `key` from its schema `field`, moving exclusive ones towards `start`.

    A diagonal entry of a mass or damping matrix also has a lower limit of zero, or of `start` if that is negative.
    """
    limits = {
        name: getattr(constraint, name)
        for constraint in (field.metadata if field else ())
        for name in ("gt", "ge", "lt", "le")
        if hasattr(constraint, name)
    }
    match key.split("."):
        case [*_, matrix, row, column] if row == column and matrix in POSITIVE_DIAGONAL_MATRICES:
            limits["ge"] = min(start, 0)
    lower = limits.get("ge", -math.inf)
    upper = limits.get("le", math.inf)
    if "gt" in limits:
        lower = limits["gt"] + (start - limits["gt"]) / MAX_SHRINK_FACTOR
    if "lt" in limits:
        upper = limits["lt"] - (limits["lt"] - start) / MAX_SHRINK_FACTOR
    return lower, upper
