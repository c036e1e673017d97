"""What can be wrong with a floater case's concrete values, once its files are read."""

import jax
import numpy as np

from owtjax.environment.constants import HYDRODYNAMIC_GRAVITY
from owtjax.environment.waves import Sea, WavesTable
from owtjax.errors import InputError
from owtjax.floater import MOTIONS
from owtjax.floater.body import Body
from owtjax.floater.linear import compute_mooring_stiffness, find_unstable_motion
from owtjax.floater.mooring.lines import MooringLines
from owtjax.floater.tables import get_nominal_table
from owtjax.floater.wave_loads import GHOST_COUNT, MAX_UNCOVERED_VARIANCE, WaveForceInterpolator
from owtjax.schema import is_traced
from owtjax.simulation.case import Case
from owtjax.simulation.checks import check_initial_keys, check_sensor_units

STEEL_SPECIFIC_GRAVITY = 3  # a line denser than this many times the water is taken as steel, and others as fibre rope
MAX_STEEL_STRETCH = 1.02
MAX_FIBRE_STRETCH = 1.25
MAX_BUOYANCY_FRACTION = 0.01  # of a piece's weight in air, by which it may float and still count as neutral
JONSWAP_BAND = np.array([0.8, 1.7])  # in peak frequencies; all but a tenth of the variance lies between them
SPREAD_FRACTIONS = np.linspace(-0.8, 0.8, 33)  # of `waves.spread`, which the file's headings must cover


def check_platform_keys(case: Case) -> None:
    """Raise `InputError` for a key or a sensor of `case` that a floater cannot have."""
    if case.wind.file is not None:
        raise InputError(
            "wind.file is for a turbine.",
            parameter="wind.file",
            advice="A floater's wind is set by wind.speed and wind.turbulence.",
        )
    check_initial_keys(case, "floater", MOTIONS)
    for index, sensor in enumerate(case.sensors):
        label = f'sensor "{sensor.name}"'
        if sensor.quantity in ("moment", "strain"):
            problem = f"{label}: a floater is rigid, so it has no {sensor.quantity}."
            raise InputError(problem, parameter=f"sensors.{index}.quantity")
        if sensor.quantity == "tilt" and sensor.is_vertical:
            raise InputError(f"{label}: a tilt needs a horizontal direction.", parameter=f"sensors.{index}.direction")
        if sensor.point is not None and sensor.height is not None:
            raise InputError(f"{label}: give a point or a height, not both.", parameter=f"sensors.{index}.height")
    check_sensor_units(case)


def check_body(body: Body, lines: MooringLines | None) -> None:
    """Raise `InputError` if `body` lacks inertia or is unstable, or if its `lines` cannot be simulated."""
    mass = body.mass_matrix
    if (mass.diagonal() <= 0).any():
        raise InputError(
            "the body has no mass or inertia in some motion.",
            parameter="floater.mass_matrix",
            advice="Set floater.mass_matrix: 6 × 6, about the waterline origin, in kg, kg m and kg m². A WAMIT set "
            "holds no mass.",
        )
    if motion := find_unstable_motion(mass, mass):
        raise InputError(
            f"floater.mass_matrix gives a negative inertia in {motion}.",
            parameter="floater.mass_matrix",
            advice="It must be about the waterline origin, not the centre of gravity.",
        )
    if lines is not None:
        _check_lines(lines, float(body.water_density))
    if motion := _find_unstable_motion(body, lines):
        raise InputError(
            f"the body is unstable in {motion}: its stiffness there is negative.",
            parameter="floater.mass_matrix",
            advice="Check the centre of gravity in floater.mass_matrix, floater.stiffness_includes_weight and "
            "floater.extra_stiffness.",
        )


def check_wave_coverage(waves: WavesTable, excitation: WaveForceInterpolator | None, measured_sea: Sea | None) -> None:
    """Raise `InputError` for concrete `waves` outside the periods or headings of the body's `excitation` table."""
    if excitation is None:
        raise InputError(
            "the body's file has no wave excitation (in WAMIT, the .3).",
            parameter="waves.spectrum",
            advice='Set waves.spectrum="none".',
        )
    is_heading_known = not is_traced(waves.heading)
    waves = get_nominal_table(waves)
    omega, variance, headings = _sample_sea(waves, measured_sea)
    if variance @ excitation.lacks_frequency(omega) > MAX_UNCOVERED_VARIANCE * variance.sum():
        longest, shortest = 2 * np.pi / excitation.omega[[GHOST_COUNT, -GHOST_COUNT - 1]]
        source = f"waves.period = {waves.period:g} s" if measured_sea is None else "waves.file"
        raise InputError(
            f"{source} gives waves outside the periods of the body's file: {shortest:.3g} to {longest:.3g} s.",
            parameter="waves.period" if measured_sea is None else "waves.file",
        )
    if is_heading_known and (is_missing := excitation.lacks_heading(headings)).any():
        tabulated = ", ".join(
            f"{angle:g}" for angle in np.rad2deg(excitation.heading[GHOST_COUNT:-GHOST_COUNT]).round(2)
        )
        raise InputError(
            f"the waves reach the heading {np.rad2deg(headings[is_missing][0]):.4g}°, outside those of the body's "
            f"file: {tabulated}°.",
            parameter="waves.heading",
            advice="Change waves.heading or waves.spread.",
        )


def _sample_sea(waves: WavesTable, measured_sea: Sea | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return frequencies in rad/s that stand for a sea, their relative variances, and its headings in rad."""
    heading = np.deg2rad([waves.heading])
    if measured_sea is not None:
        variance = np.abs(measured_sea.amplitude) ** 2
        return np.asarray(measured_sea.omega), variance, heading + np.unique(measured_sea.heading)
    peak_omega = 2 * np.pi / waves.period
    if waves.spectrum == "regular":
        return np.array([peak_omega]), np.ones(1), heading
    return peak_omega * JONSWAP_BAND, np.ones(2), heading + np.deg2rad(waves.spread) * SPREAD_FRACTIONS


def _find_unstable_motion(body: Body, lines: MooringLines | None) -> str | None:
    """Return the name of a motion in which the stiffness of `body` and `lines` is negative, if there is one."""
    mass = body.mass_matrix
    stiffness = body.hydrostatic + body.extra_stiffness
    # Only the vertical motions can be unstable from the hydrostatics; lines, as tendons do, may still hold them.
    is_vertical = np.pad(np.ones((3, 3)), (2, 1))
    motion = find_unstable_motion(stiffness * is_vertical, mass) or find_unstable_motion(
        np.diag(stiffness.diagonal()), mass
    )
    if motion is None or lines is None:
        return motion
    with jax.ensure_compile_time_eval():
        return find_unstable_motion(stiffness + np.asarray(compute_mooring_stiffness(lines, body.water_density)), mass)


def _check_lines(lines: MooringLines, water_density: float) -> None:
    """Raise `InputError` for a line that is too short, floats, or starts at the seabed."""
    pieces = lines.sections
    lengths = pieces.length.sum(axis=1)
    distances = np.linalg.norm(lines.fairlead - lines.anchor, axis=1)
    piece_weights, clump_weights = lines.compute_submerged_weights(water_density)
    is_steel = pieces.mass > STEEL_SPECIFIC_GRAVITY * water_density * np.pi / 4 * pieces.diameter**2
    max_lengths = (pieces.length * np.where(is_steel, MAX_STEEL_STRETCH, MAX_FIBRE_STRETCH)).sum(axis=1)
    floats = (piece_weights < -MAX_BUOYANCY_FRACTION * HYDRODYNAMIC_GRAVITY * pieces.mass) | (clump_weights < 0)
    for index, length in enumerate(lengths):
        name = f"mooring line {index + 1}"
        if distances[index] > max_lengths[index]:
            raise InputError(
                f"{name} is too short to reach: it is {length:.4g} m long, and its anchor is {distances[index]:.4g} m "
                "from its fairlead.",
                parameter="mooring.length",
            )
        if floats[index].any():
            raise InputError(f"{name} has a buoy or a floating piece, which cannot be simulated.", parameter="mooring")
        if lines.grounded[index] and lines.fairlead[index, 2] <= lines.anchor[index, 2]:
            raise InputError(f"{name} has its fairlead at or under the seabed.", parameter="mooring.file")
