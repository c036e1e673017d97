"""Validated access to a parsed YAML document, with errors that name the dotted key at fault."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from owtjax.errors import InputError

REQUIRED = object()  # the default of a key that must be present


@dataclass(frozen=True)
class YamlNode:
    """A value in a YAML document. Each method's `path` is a dotted key relative to this node.

    Attributes:
        value: A mapping, list or scalar, as PyYAML gives it.
        key: Its dotted key from the document's root.
    """

    value: Any
    key: str = ""

    def __contains__(self, path: str) -> bool:
        return self.get_node(path, default=None).value is not None

    def get_node(self, path: str, default: object = REQUIRED) -> Self:
        """Return the node at `path`. If it is absent or null, use `default`, or raise InputError if there is none."""
        key = f"{self.key}.{path}".lstrip(".")
        value = self.value
        for name in path.split("."):
            value = value.get(name) if isinstance(value, dict) else None
        if value is None and default is REQUIRED:
            raise InputError(f'"{key}" is missing.')
        return type(self)(default if value is None else value, key)

    def get_list(self, path: str) -> list[Self]:
        """Return the elements of the non-empty list at `path`."""
        node = self.get_node(path)
        if not (isinstance(node.value, list) and node.value):
            raise InputError(f'"{node.key}" should be a list that is not empty.')
        return [type(self)(value, f"{node.key}.{index}") for index, value in enumerate(node.value)]

    def get_string(self, path: str, default: object = REQUIRED) -> str:
        """Return the value at `path`, or else `default`, as a string."""
        return str(self.get_node(path, default).value)

    def get_array(self, path: str, default: object = REQUIRED, *, positive: bool = False) -> np.ndarray:
        """Return the finite numbers at `path`, or else `default`, as a flat array. With `positive`, require > 0."""
        node = self.get_node(path, default)
        problem = f'"{node.key}" should hold only {"positive numbers" if positive else "numbers"}.'
        try:
            numbers = np.array(node.value, float).ravel()
        except (TypeError, ValueError):
            raise InputError(problem) from None
        if not numbers.size or not np.isfinite(numbers).all() or (positive and (numbers <= 0).any()):
            raise InputError(problem)
        return numbers

    def get_number(self, path: str, default: object = REQUIRED, *, positive: bool = False) -> float:
        """Return the number at `path` (a list's first), or else `default`. With `positive`, require > 0."""
        return float(self.get_array(path, default, positive=positive)[0])

    def interpolate_curve(
        self, path: str, positions: ArrayLike, column: str = "values", *, positive: bool = False
    ) -> np.ndarray:
        """Interpolate `path.column` linearly from `path.grid` to `positions`. With `positive`, require values > 0."""
        grid = self.get_array(f"{path}.grid")
        ordinates = self.get_array(f"{path}.{column}", positive=positive)
        if len(grid) != len(ordinates) or (np.diff(grid) < 0).any():
            raise InputError(f'"{self.key}.{path}" needs an ascending grid with one point for each of its {column}.')
        return np.interp(np.asarray(positions, float), grid, ordinates)
