"""The case's `floater` and `mooring` tables. A key left out takes its value from the body's or the mooring's file."""

from collections.abc import Mapping, Sized
from typing import Any, Literal

import jax.numpy as jnp
import numpy as np
import pydantic
from jax.typing import ArrayLike
from jaxtyping import Array

from owtjax.schema import Table, continuous_field, is_traced, static_field

MOTIONS = ("surge", "sway", "heave", "roll", "pitch", "yaw")
CPU_COSTS = {"none": 2e-4, "catenary": 3e-4, "dynamic": 8e-4}  # CPU s per simulated s, by mooring model


class MotionIndexedTable(Table):
    """A table with an entry for each motion, given by name or as a list of six."""

    @pydantic.model_validator(mode="before")
    @classmethod
    def _name_list_entries(cls, values: Any) -> Any:
        """Return a sequence of six `values` as a mapping by motion. A mapping or a table is returned unchanged."""
        if isinstance(values, Mapping | Table):
            return values
        is_sequence = isinstance(values, Sized) and not isinstance(values, str) and getattr(values, "ndim", 1) > 0
        if not is_sequence or len(values) != len(MOTIONS):
            raise ValueError(f"it needs six entries ({', '.join(MOTIONS)}); a matrix needs six rows of six")
        return dict(zip(MOTIONS, values, strict=True))

    def get_set_entries(self) -> dict[tuple[int, ...], ArrayLike]:
        """Return the entries that are not None, keyed by array index: (row,) in a vector, (row, column) in a matrix."""
        entries: dict[tuple[int, ...], ArrayLike] = {}
        for row, name in enumerate(MOTIONS):
            entry = getattr(self, name)
            if isinstance(entry, MotionIndexedTable):
                entries |= {(row, *column): value for column, value in entry.get_set_entries().items()}
            elif entry is not None:
                entries[row,] = entry
        return entries

    def fill_array(self, defaults: Array | np.ndarray) -> Array | np.ndarray:
        """Return `defaults` with the entries that this table sets replaced: in NumPy, unless a value is traced."""
        entries = self.get_set_entries()
        if not entries:
            return defaults
        one_hot = np.zeros((*defaults.shape, len(entries)))
        for position, index in enumerate(entries):
            one_hot[*index, position] = 1
        values = list(entries.values())
        array_module = jnp if is_traced(values) else np
        return defaults * (1 - one_hot.sum(axis=-1)) + one_hot @ array_module.asarray(values)

    def to_dict(self) -> dict[str, Any]:
        """Return the table as plain data, without the rows in which nothing is set."""
        return {name: entry for name, entry in super().to_dict().items() if entry != {}}


class VectorTable(MotionIndexedTable):
    """Six numbers in SI units, with rotations in radians."""

    surge: float | None = continuous_field(None, "SI", "The entry for surge", sizing=True)
    sway: float | None = continuous_field(None, "SI", "The entry for sway", sizing=True)
    heave: float | None = continuous_field(None, "SI", "The entry for heave", sizing=True)
    roll: float | None = continuous_field(None, "SI", "The entry for roll", sizing=True)
    pitch: float | None = continuous_field(None, "SI", "The entry for pitch", sizing=True)
    yaw: float | None = continuous_field(None, "SI", "The entry for yaw", sizing=True)


class MatrixTable(MotionIndexedTable):
    """A 6 × 6 matrix about the waterline origin: the row is the force and the column the motion."""

    surge: VectorTable = VectorTable()
    sway: VectorTable = VectorTable()
    heave: VectorTable = VectorTable()
    roll: VectorTable = VectorTable()
    pitch: VectorTable = VectorTable()
    yaw: VectorTable = VectorTable()


class FloaterTable(Table):
    """A rigid floating body. With no `file` it is the built-in twin hull, with its own mass, damping and drag."""

    file: str | None = static_field(
        None, "", "Coefficients: Capytaine's NetCDF, or any file of a WAMIT set (.1, .3, .hst)"
    )
    length_scale: float | None = static_field(None, "m", "WAMIT's ULEN, which its files do not hold", gt=0)
    stiffness_includes_weight: bool | None = static_field(None, "", "Whether a WAMIT .hst holds the body's weight term")
    rotation_centre: tuple[float, float, float] | None = static_field(
        None, "m", "The point that a Capytaine file's rotations are about, if it does not say"
    )
    conjugate: bool | None = static_field(
        None, "", "Whether the file's phases have the opposite time convention to its format's; by default it is tested"
    )
    symmetric: bool | None = static_field(
        None, "", "Whether port mirrors starboard, which gives the headings that a file lacks; by default it is tested"
    )
    scale: float = static_field(1.0, "", "Froude-scale the files' body and mooring: 30 gives a 1:30 model", gt=0)
    water_density: float | None = continuous_field(None, "kg/m^3", "By default the file's, or 1025", sizing=True, gt=0)
    water_depth: float | None = static_field(None, "m", "For a file that gives none; by default the mooring's", gt=0)
    mass_matrix: MatrixTable = static_field(MatrixTable(), "SI", "The body's own mass and inertia, 6 × 6")
    extra_stiffness: MatrixTable = static_field(MatrixTable(), "SI", "Added to the hydrostatic stiffness, 6 × 6")
    extra_damping: MatrixTable = static_field(MatrixTable(), "SI", "Linear damping beside the radiation's, 6 × 6")
    quadratic_damping: MatrixTable = static_field(MatrixTable(), "SI", "Multiplies each velocity times its size, 6 × 6")
    pull: VectorTable = static_field(VectorTable(), "SI", "A steady force and moment at the origin, in earth axes")
    drift_scale: float = continuous_field(1.0, "", "Multiplies the slow-drift force", ge=0)
    wind_area_x: float | None = continuous_field(None, "m^2", "Drag coefficient times area above water, end on", ge=0)
    wind_area_y: float | None = continuous_field(None, "m^2", "Drag coefficient times area above water, side on", ge=0)
    wind_centre: float | None = continuous_field(None, "m", "The height at which the wind's force acts")
    gust_length: float | None = continuous_field(
        None, "m", "The integral length of the wind's gusts; by default 180", gt=0
    )
    current_area_x: float | None = continuous_field(
        None, "m^2", "Drag coefficient times area under water, end on", ge=0
    )
    current_area_y: float | None = continuous_field(
        None, "m^2", "Drag coefficient times area under water, side on", ge=0
    )
    current_centre: float | None = continuous_field(None, "m", "The height at which the current's force acts", le=0)
    ramp: float = continuous_field(3.0, "periods", "Wave loads grow from zero over this many peak periods", ge=0)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _split_arrays(cls, values: Any) -> Any:
        """Return the keys' `values` with each JAX array as nested lists, since only a scalar key may hold a tracer."""
        if not isinstance(values, Mapping):
            return values

        def split_array(value: object) -> object:
            return [split_array(entry) for entry in value] if isinstance(value, Array) and value.ndim else value

        return {name: split_array(value) for name, value in values.items()}

    def to_dict(self) -> dict[str, Any]:
        """Return the table as plain data, without the vectors and matrices in which nothing is set."""
        return {name: entry for name, entry in super().to_dict().items() if entry != {}}


class MooringTable(Table):
    """The mooring lines. A property set here is the first line's, and the others keep their ratio to it."""

    model: Literal["dynamic", "catenary", "none"] = static_field(
        "dynamic", "", "Lumped-mass chains, static elastic catenaries, or no lines"
    )
    file: str | None = static_field(None, "", "A MoorDyn input file; by default the built-in hull's four chains")
    length: float | None = continuous_field(None, "m", "Unstretched length", sizing=True, gt=0)
    mass_per_length: float | None = continuous_field(None, "kg/m", "Mass in air", sizing=True, gt=0)
    axial_stiffness: float | None = continuous_field(None, "N", "EA", sizing=True, gt=0)
    drag_coefficient: float | None = continuous_field(
        None, "", "Across the line, on its volume-equivalent diameter", ge=0
    )
    segments: int | None = static_field(None, "", "Segments in each dynamic line", ge=2, le=400)

    @property
    def cpu_cost(self) -> float:
        """CPU seconds per simulated second of the built-in floater with this mooring `model`, on one core."""
        return CPU_COSTS[self.model]


def get_nominal_table[TableType: Table](table: TableType) -> TableType:
    """Return `table` with each traced value replaced by its last concrete one, for planning a run."""
    if not is_traced(table):
        return table
    values = {
        name: get_nominal_table(value) if isinstance(value, Table) else table.get_nominal_value(name)
        for name, value in table
    }
    return table.model_copy(update=values)
