"""Read TurbSim's binary full-field wind (.bts).

A file holds a header, a text description, then 16-bit integers: velocity = (integer - offset) / slope, with one slope
and offset for each of the three components.
"""

import struct
from pathlib import Path
from typing import NamedTuple

import numpy as np

from owtjax.environment.wind import WindGrid
from owtjax.errors import InputError
from owtjax.turbine.design import Design

HEADER = struct.Struct("<h4i12fi")
NON_PERIODIC_FORMAT_ID = 7
PERIODIC_FORMAT_ID = 8
VELOCITY_DTYPE = np.dtype("<i2")
TILTED_RADIUS_FRACTION = 0.995  # shaft tilt reduces the rotor's vertical extent by about this factor


class TurbSimHeader(NamedTuple):
    """The fields of `HEADER`, in the file's order."""

    format_id: int
    z_count: int
    y_count: int
    tower_point_count: int
    step_count: int
    z_spacing: float  # m
    y_spacing: float  # m
    time_step: float  # s
    mean_speed: float  # m/s
    hub_height: float  # m
    bottom_height: float  # m
    u_slope: float
    u_offset: float
    v_slope: float
    v_offset: float
    w_slope: float
    w_offset: float
    description_length: int  # bytes

    @property
    def slopes(self) -> np.ndarray:
        """The integer increment per m/s of each velocity component."""
        return np.array([self.u_slope, self.v_slope, self.w_slope], np.float32)

    @property
    def offsets(self) -> np.ndarray:
        """The integer that stands for 0 m/s in each velocity component."""
        return np.array([self.u_offset, self.v_offset, self.w_offset], np.float32)


def read_bts(path: str | Path) -> WindGrid:
    """Read a wind field. The file's separate points on the tower are not used.

    Args:
        path: The .bts file.

    Returns:
        The velocities in m/s, with shape (steps, y, z, 3). A periodic field repeats its first plane at the end.

    Raises:
        InputError: If the file is of another format, damaged or truncated.
    """
    contents = Path(path).read_bytes()
    header = _parse_header(path, contents)
    velocities = _decode_velocities(path, contents, header)
    periodic = header.format_id == PERIODIC_FORMAT_ID
    time_step = float(f"{header.time_step:.7g}")  # undo float32 rounding, so that 0.1 is exactly the double 0.1
    spacing = [header.y_spacing, header.z_spacing]
    geometry = map(np.array, (time_step, spacing, header.bottom_height, header.mean_speed))
    # NumPy arrays, so that a cached field serves float32 and float64 runs alike.
    return WindGrid(velocities, *geometry, periodic=periodic)  # type: ignore


def _parse_header(path: str | Path, contents: bytes) -> TurbSimHeader:
    """Return the validated header at the start of `contents`. Errors name `path`."""
    if len(contents) < HEADER.size:
        raise InputError(f"{path} is truncated: its {len(contents)} bytes do not hold a TurbSim header.")
    header = TurbSimHeader(*HEADER.unpack_from(contents))
    if header.format_id not in (NON_PERIODIC_FORMAT_ID, PERIODIC_FORMAT_ID):
        raise InputError(f"{path} is not a TurbSim .bts file.", advice="Have TurbSim write one with WrADFF = True.")
    scales = [header.z_spacing, header.y_spacing, header.time_step, header.mean_speed]
    is_valid = (
        np.isfinite([*scales, header.bottom_height, *header.slopes, *header.offsets]).all()
        and min(scales) > 0
        and header.slopes.all()
        and min(header.z_count, header.y_count, header.step_count) >= 2
        and min(header.tower_point_count, header.description_length) >= 0
    )
    if not is_valid:
        raise InputError(
            f"{path} has a damaged header: {header.y_count} by {header.z_count} points {header.y_spacing:g} and "
            f"{header.z_spacing:g} m apart, {header.step_count} steps of {header.time_step:g} s, and a mean speed of "
            f"{header.mean_speed:g} m/s."
        )
    return header


def _decode_velocities(path: str | Path, contents: bytes, header: TurbSimHeader) -> np.ndarray:
    """Return the grid's velocities in m/s as float32 (steps, y, z, 3), with one more step if the field is periodic."""
    data_offset = HEADER.size + header.description_length
    grid_point_count = header.z_count * header.y_count
    values_per_step = 3 * (grid_point_count + header.tower_point_count)
    stored_step_count = max(len(contents) - data_offset, 0) // (values_per_step * VELOCITY_DTYPE.itemsize)
    if stored_step_count < header.step_count:
        raise InputError(
            f"{path} is truncated: it holds {stored_step_count:,} of its {header.step_count:,} time steps."
        )
    flat_integers = np.frombuffer(contents, VELOCITY_DTYPE, header.step_count * values_per_step, data_offset)
    grid_integers = flat_integers.reshape(header.step_count, -1, 3)[:, :grid_point_count]
    integers = grid_integers.reshape(header.step_count, header.z_count, header.y_count, 3).swapaxes(1, 2)
    if header.format_id == PERIODIC_FORMAT_ID:
        integers = np.concatenate([integers, integers[:1]])
    return (integers.astype(np.float32, order="C") - header.offsets) / header.slopes


def check_grid_coverage(path: str | Path, grid: WindGrid, design: Design, duration: float) -> None:
    """Check that a wind field covers the rotor throughout a run.

    Args:
        path: The field's file, for error messages.
        grid: The field.
        design: The turbine.
        duration: The run's length in s.

    Raises:
        InputError: If the grid is smaller than the rotor, or is not periodic and ends before `duration`.
    """
    step_count, y_count, z_count, _ = grid.values.shape
    width = (y_count - 1) * grid.spacing[0]
    top = grid.bottom + (z_count - 1) * grid.spacing[1]
    radius = float(design.blade.radius[-1] * design.drivetrain.cone[0])
    hub_height = float(design.hub_height)
    extent = TILTED_RADIUS_FRACTION * radius
    if width / 2 < extent or grid.bottom > hub_height - extent or top < hub_height + extent:
        raise InputError(
            f"{path} is smaller than the rotor: its grid is {width:.4g} m wide and runs from {grid.bottom:.4g} to "
            f"{top:.4g} m up, and the rotor needs {2 * radius:.4g} m, from {hub_height - radius:.4g} to "
            f"{hub_height + radius:.4g} m.",
            parameter="wind.file",
        )
    # A non-periodic field starts half its width downwind of the tower, and must still reach the most upwind tip.
    tip_upwind_distance = -design.nacelle.apex[0] + radius * (design.drivetrain.cone[1] - design.nacelle.shaft[2])
    covered_duration = (step_count - 1) * grid.step - (width / 2 + tip_upwind_distance) / grid.speed
    if not grid.periodic and duration > covered_duration:
        raise InputError(
            f"{path} is too short and not periodic: it covers the rotor for {max(covered_duration, 0):.4g} s, but "
            f"duration is {duration:g} s.",
            parameter="duration",
            advice="Shorten the run, or make a longer or periodic field.",
        )
