"""Validated configuration that is also a pytree.

Each key of a `Table` is declared once, as `continuous_field` or `static_field`. A number under a continuous key is a
leaf, so `jit`, `vmap` and `grad` reach it. Everything else (static keys, and strings or None under a continuous key)
belongs to the tree's structure, and changing it compiles again.

A validator across keys raises `ValueError`, which is reported against its table, or `InputError` with a `parameter`
relative to its table.
"""

import os
from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from typing import Any, Literal, NamedTuple, Self, get_args, get_origin

import jax
import numpy as np
import pydantic
from jaxtyping import PyTree
from pydantic.fields import FieldInfo

from owtjax.errors import MIN_SIMILARITY, InputError, suggest_choice

NominalValues = tuple[tuple[str, Any], ...]  # the name and last concrete value of each sizing key


def continuous_field(default: Any, unit: str, doc: str, *, sizing: bool = False, **bounds: Any) -> Any:
    """Declare a key that may be traced, with pydantic's `bounds`, such as `gt=0`.

    With `sizing`, step or particle counts are chosen from its nominal value: see `Table.get_nominal_value`.
    """
    metadata: dict[str, Any] = {"continuous": True, "sizing": sizing, "unit": unit}
    return pydantic.Field(default, description=doc, json_schema_extra=metadata, **bounds)


def static_field(default: Any, unit: str, doc: str, **bounds: Any) -> Any:
    """Declare a key that fixes an array shape or selects a model, with pydantic's `bounds`, such as `gt=0`."""
    return pydantic.Field(default, description=doc, json_schema_extra={"unit": unit}, **bounds)


def get_field_metadata(field: FieldInfo, name: str) -> Any:
    """Return the entry `name` ("unit", "continuous" or "sizing") that `field` was declared with, or else None."""
    return field.json_schema_extra.get(name) if isinstance(field.json_schema_extra, dict) else None


def get_field_choices(field: FieldInfo) -> list[str]:
    """Return the string literals that the type of `field` allows; the list is empty if it has none."""
    member_types = (field.annotation, *get_args(field.annotation))
    literals = [member_type for member_type in member_types if get_origin(member_type) is Literal]
    return [choice for literal in literals for choice in get_args(literal) if isinstance(choice, str)]


def is_traced(value: PyTree) -> bool:
    """Return whether any leaf of `value` is a JAX tracer. A check across keys skips such values."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value))


def fill_default(value: Any, default: Any) -> Any:
    """Return a key's `value`, or `default` if the key is left at None."""
    return default if value is None else value


def get_leaves_by_key(tree: PyTree) -> dict[str, Any]:
    """Return the leaves of `tree`, in order, by dotted paths such as "wind.speed"."""
    paths = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="."): leaf for path, leaf in paths}


class _StaticData(NamedTuple):
    """The part of a table that belongs to its pytree structure."""

    child_names: tuple[str, ...]
    static_items: tuple[tuple[str, Any], ...]
    nominal_values: NominalValues


class Table(pydantic.BaseModel):
    """One table of a case: frozen, and closed to unknown keys."""

    model_config = pydantic.ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)
    _nominal: NominalValues = ()

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        jax.tree_util.register_pytree_with_keys(cls, cls._flatten_with_keys, cls._unflatten_children)

    @classmethod
    def parse(cls, values: Mapping[str, Any], prefix: str = "") -> Self:
        """Validate nested values, and return them as a table.

        Args:
            values: Values by key, with a mapping for each nested table, as a TOML parser returns them.
            prefix: This table's own dotted path, such as "ice.", with which the keys in errors start.

        Raises:
            InputError: For the first unknown, missing or invalid key. Its `parameter` is the dotted key.
        """
        try:
            return cls.model_validate(values)
        except pydantic.ValidationError as error:
            raise _convert_validation_error(cls, error, prefix) from None

    def set(self, changes: Mapping[str, Any], prefix: str = "") -> Self:
        """Return a copy with some keys changed, as in `case.set({"wind.speed": 12.0, "sensors.0.height": 40.0})`.

        Concrete values are validated. JAX tracers pass through unchecked, so this works under `jit`, `vmap` and `grad`.

        Args:
            changes: New values by dotted key, each in its key's unit. An entry of a list of tables is reached by its
                index. A mapping under a table's name changes only the keys that it holds, whereas a `Table` replaces
                the whole table. Setting a key of an absent table, such as `floater`, creates that table.
            prefix: This table's own dotted path, such as "ice.", with which the keys in errors start.

        Returns:
            A new table of the same class. This one is unchanged.

        Raises:
            InputError: If a key is unknown, a value is invalid, or a static key is given a tracer. Its `parameter` is
                the dotted key.
        """
        values = dict(self)
        nested_changes: dict[str, dict[str, Any]] = {}
        for key, value in changes.items():
            name, _, subkey = key.partition(".")
            if subkey:
                nested_changes.setdefault(name, {})[subkey] = value
            elif isinstance(value, Mapping) and isinstance(values.get(name), Table):
                nested_changes.setdefault(name, {}).update(value)
            else:
                values[name] = value
        for name, subtable_changes in nested_changes.items():
            values[name] = self._update_subtable(name, values.get(name), subtable_changes, prefix)
        changed = self.parse(values, prefix)
        changed._nominal = self._collect_nominal_values()
        return changed

    def get(self, key: str) -> Any:
        """Return the value of a key, as in `case.get("wind.speed")`.

        Args:
            key: A dotted key. An entry of a list of tables is reached by its index, as in "sensors.0.height".

        Returns:
            The value in the key's unit, None if it is unset, or a `Table` if `key` names a table.

        Raises:
            InputError: If `key` is unknown, or lies inside an absent table. Its `parameter` is `key`.
        """
        value: Any = self
        for name in key.split("."):
            if isinstance(value, Table) and name in type(value).model_fields:
                value = getattr(value, name)
            elif _is_table_sequence(value) and name.isdecimal() and int(name) < len(value):
                value = value[int(name)]
            else:
                raise _build_unknown_key_error(type(self), key, "")
        return value

    def get_nominal_value(self, name: str) -> Any:
        """Return the value of this table's sizing key `name`, or its last concrete value if it is traced now."""
        value = getattr(self, name)
        if is_traced(value):
            return dict(self._nominal).get(name, type(self).model_fields[name].default)
        is_scalar_array = isinstance(value, np.ndarray | jax.Array) and value.ndim == 0
        return value.item() if is_scalar_array else value

    def drop_nominal_values(self) -> Self:
        """Return a copy whose tree structure is the same for all values of its sizing keys, for compiled code."""
        keyed_children, static_data = self._flatten_with_keys()
        children = jax.tree.map(
            lambda child: child.drop_nominal_values() if isinstance(child, Table) else child,
            [child for _, child in keyed_children],
            is_leaf=lambda child: isinstance(child, Table),
        )
        return self._unflatten_children(static_data._replace(nominal_values=()), children)

    def to_dict(self) -> dict[str, Any]:
        """Return nested built-in values that `parse` reads back. Keys set to None are omitted, as TOML has no null."""
        return {name: _convert_to_builtin(value) for name, value in self if value is not None}

    @classmethod
    def iterate_fields(cls, prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
        """Yield every dotted key, with `prefix` prepended, and its declaration. Nested tables are expanded."""
        for name, field in cls.model_fields.items():
            if table_class := _find_table_class(field):
                yield from table_class.iterate_fields(f"{prefix}{name}.")
            else:
                yield prefix + name, field

    @pydantic.field_validator("*", mode="wrap")
    @classmethod
    def _validate_unless_traced(
        cls, value: Any, validate: pydantic.ValidatorFunctionWrapHandler, info: pydantic.ValidationInfo
    ) -> Any:
        """Return a key's `value` unchecked if it is traced, or else the result of pydantic's `validate`.

        Paths and arrays become built-in types first, and a string matches its key's choices in any letter case.
        """
        field = cls.model_fields[str(info.field_name)]
        is_continuous = get_field_metadata(field, "continuous")
        if isinstance(value, jax.core.Tracer):
            if not is_continuous:
                raise ValueError("it fixes a shape or a model, so it cannot be traced by jit, vmap or grad")
            return value
        if isinstance(value, bool) and field.annotation not in (bool, bool | None):
            raise ValueError("it does not accept a boolean")
        if is_continuous and isinstance(value, list | tuple) and is_traced(value):
            return tuple(value)
        if isinstance(value, str):
            value = next((choice for choice in get_field_choices(field) if choice.lower() == value.lower()), value)
        elif isinstance(value, os.PathLike):
            value = os.fspath(value)
        elif isinstance(value, np.ndarray | np.generic | jax.Array):
            value = value.tolist()
        return validate(value)

    @pydantic.model_validator(mode="after")
    def _store_nominal_values(self) -> Self:
        """Record the concrete values of the sizing keys, for use once those keys are traced."""
        self._nominal = self._collect_nominal_values()
        return self

    def _collect_nominal_values(self) -> NominalValues:
        """Return the name and last concrete value of each of this table's sizing keys."""
        names = [name for name, field in type(self).model_fields.items() if get_field_metadata(field, "sizing")]
        return tuple((name, self.get_nominal_value(name)) for name in names)

    def _update_subtable(self, name: str, current: Any, changes: dict[str, Any], prefix: str) -> "Table | list[Table]":
        """Return `current`, the table or list of tables under the key `name`, with the dotted `changes` applied.

        A new table is created if `current` is None. `prefix` is this table's own dotted path, for errors.
        """
        if isinstance(current, Table):
            return current.set(changes, f"{prefix}{name}.")
        if _is_table_sequence(current):
            return _update_table_sequence(current, changes, prefix + name)
        table_class = _find_table_class(type(self).model_fields.get(name))
        if table_class is None or current is not None:
            raise _build_unknown_key_error(type(self), f"{name}.{next(iter(changes))}", prefix)
        return table_class.parse(_nest_dotted_keys(changes), f"{prefix}{name}.")

    def _flatten_with_keys(self) -> tuple[list[tuple[jax.tree_util.GetAttrKey, PyTree]], _StaticData]:
        """Return the pytree children (continuous values and nested tables) with their keys, and all else as static."""
        fields = type(self).model_fields
        children: dict[str, PyTree] = {}
        static_values: dict[str, Any] = {}
        for name, value in self:
            # None under a continuous key is a child too, as Equinox expects.
            is_numeric = get_field_metadata(fields[name], "continuous") and not isinstance(value, str)
            if is_numeric or isinstance(value, Table) or _is_table_sequence(value):
                children[name] = value
            else:
                static_values[name] = value
        keyed_children = [(jax.tree_util.GetAttrKey(name), value) for name, value in children.items()]
        return keyed_children, _StaticData(tuple(children), tuple(static_values.items()), self._nominal)

    @classmethod
    def _unflatten_children(cls, static_data: _StaticData, children: Iterable[PyTree]) -> Self:
        """Rebuild a table from its pytree `children` and `static_data`, without validation."""
        child_values = dict(zip(static_data.child_names, children, strict=True))
        table = cls.model_construct(**child_values, **dict(static_data.static_items))
        table._nominal = static_data.nominal_values
        return table


def _is_table_sequence(value: object) -> bool:
    """Return whether `value` is a non-empty tuple or list of tables."""
    return isinstance(value, tuple | list) and bool(value) and isinstance(value[0], Table)


def _update_table_sequence(tables: Iterable[Table], changes: Mapping[str, Any], path: str) -> list[Table]:
    """Return `tables`, the list under the dotted key `path`, with `changes` such as {"0.height": 40} applied."""
    updated = list(tables)
    for key, value in changes.items():
        index, _, subkey = key.partition(".")
        if not (index.isdecimal() and int(index) < len(updated) and subkey):
            problem = f'unknown key "{path}.{key}": {path} has entries 0 to {len(updated) - 1}.'
            raise InputError(problem, parameter=f"{path}.{key}")
        updated[int(index)] = updated[int(index)].set({subkey: value}, f"{path}.{index}.")
    return updated


def _find_table_class(field: FieldInfo | None) -> type[Table] | None:
    """Return the `Table` subclass that `field` holds directly, optionally or in a list, or None if there is none."""
    if field is None:
        return None
    for member_type in (field.annotation, *getattr(field.annotation, "__args__", ())):
        if isinstance(member_type, type) and Table in member_type.__mro__:
            return member_type
    return None


def _nest_dotted_keys(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return `values` as nested dictionaries: {"a.b": 1} becomes {"a": {"b": 1}}."""
    nested: dict[str, Any] = {}
    for key, value in values.items():
        *table_names, name = key.split(".")
        parent = nested
        for table_name in table_names:
            parent = parent.setdefault(table_name, {})
        parent[name] = value
    return nested


def _convert_to_builtin(value: object) -> Any:
    """Return a key's `value` as the dictionaries, lists, numbers and strings that TOML can store."""
    if isinstance(value, Table):
        return value.to_dict()
    if isinstance(value, tuple | list):
        return [_convert_to_builtin(entry) for entry in value]
    if isinstance(value, np.ndarray | np.generic | jax.Array):
        return value.tolist()
    return value if isinstance(value, bool | int | float) else str(value)


def _build_unknown_key_error(table_class: type[Table], key: str, prefix: str) -> InputError:
    """Return the error for a dotted `key` that `table_class`, whose own path is `prefix`, does not declare.

    Its advice offers the nearest declared key, or else the keys of the table that `key` was put in.
    """
    full_key = prefix + key
    declared_keys = [name for name, _ in table_class.iterate_fields(prefix)]
    parent_prefix = full_key.rpartition(".")[0] + "."
    sibling_keys = [name for name in declared_keys if name.startswith(parent_prefix)]
    if sibling_keys or get_close_matches(full_key, declared_keys, n=1, cutoff=MIN_SIMILARITY):
        advice = suggest_choice(full_key, sibling_keys or declared_keys)
    else:
        top_level_keys = [prefix + name for name in table_class.model_fields]
        advice = suggest_choice(prefix + key.partition(".")[0], top_level_keys)
    return InputError(f'unknown key "{full_key}".', parameter=full_key, advice=advice)


def _convert_validation_error(table_class: type[Table], error: pydantic.ValidationError, prefix: str) -> InputError:
    """Return an InputError for the first failure in `error`, from validating `table_class` at the path `prefix`."""
    failure = error.errors()[0]
    location = failure["loc"]
    key = (prefix + _format_dotted_key(table_class, location)).rstrip(".")
    if failure["type"] == "extra_forbidden":
        key_without_indices = ".".join(part for part in location if isinstance(part, str))
        unknown = _build_unknown_key_error(table_class, key_without_indices, prefix)
        return InputError(unknown.problem, parameter=f"{key}.{location[-1]}".lstrip("."), advice=unknown.advice)
    if failure["type"] == "missing":
        return InputError(f'"{key}" is missing.', parameter=key)
    value = failure["input"]
    reason = _describe_failures(error, value)
    if isinstance(value, Mapping | Table):  # a check across the keys of the table `key`
        cause = failure.get("ctx", {}).get("error")
        subkey = cause.parameter if isinstance(cause, InputError) else None
        parameter = ".".join(part for part in (key, subkey) if part)
        return InputError(f"{key}: {reason}" if key else reason, parameter=parameter or None)
    value_text = "a traced value" if is_traced(value) else repr(value)
    return InputError(f'"{key}" cannot be {value_text}: {reason.rstrip(".")}.', parameter=key)


def _format_dotted_key(table_class: type[Table], location: Iterable[int | str]) -> str:
    """Return the dotted key of a pydantic error's `location` in `table_class`.

    Only indices and declared keys are kept: past the key itself, pydantic lists the members of a union.
    """
    parts: list[str] = []
    parent_class: type[Table] | None = table_class
    for part in location:
        if isinstance(part, int):
            parts.append(str(part))
        elif parent_class and part in parent_class.model_fields:
            parts.append(part)
            parent_class = _find_table_class(parent_class.model_fields[part])
    return ".".join(parts)


def _describe_failures(error: pydantic.ValidationError, value: object) -> str:
    """Return the distinct reasons in `error` for rejecting `value`, joined by "or"; a union has one for each member."""
    reasons = []
    for failure in error.errors():
        if failure["input"] is not value:
            continue
        if failure["type"] == "value_error":
            reasons.append(str(failure["ctx"]["error"]))
        else:
            reasons.append(failure["msg"].replace("Input", "it", 1))  # pydantic's "Input should be ..."
    return ", or ".join(dict.fromkeys(reasons))
