"""Read a hull from WAMIT's numeric files: .1 (radiation), .hst, .3 or .2 (excitation), and .8 or .9 (mean drift).

The files are non-dimensional. With the length scale L, and r the number of rotations among an entry's indices,

    A = ρ L^(3+r) Ā,   B = ρ ω L^(3+r) B̄,   C = ρ g L^(2+r) C̄,   F = ρ g L^(2+r) F̄,   drift = ρ g L^(1+r) D̄

They do not state ρ. Seawater's is used here, and `floater.water_density` rescales the hull afterwards.
"""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from owtjax.environment.constants import HYDRODYNAMIC_GRAVITY, SEAWATER_DENSITY
from owtjax.errors import InputError
from owtjax.floater import FloaterTable
from owtjax.floater.hull import IS_ROTATION, Hull, WaveCoefficients

SUFFIXES = (".1", ".2", ".3", ".8", ".9", ".hst")
STIFFNESS_COLUMN_COUNT = 3  # force mode, motion mode, C̄
RADIATION_COLUMN_COUNT = 5  # period, force mode, motion mode, Ā, B̄
EXCITATION_COLUMN_COUNT = 7  # period, heading, mode, modulus, phase, real part, imaginary part
DRIFT_COLUMN_COUNT = 8  # as for excitation, with two headings
DATA_ROW_PATTERN = r"\s*[-+]?[\d.]+(E[-+]\d+)?\s+[-+]?\d"  # a line that starts with two numbers is not a title


class WamitRow(NamedTuple):
    """One line of numbers."""

    location: str  # the path and line number, for error messages
    numbers: list[float]

    def parse_mode_index(self, column: int) -> int:
        """Return the zero-based index (surge to yaw) of the one-based mode number in `column`."""
        mode = self.numbers[column]
        if mode not in range(1, 7):
            raise InputError(f"{self.location}: it has mode {mode:g}, but one rigid body has modes 1 to 6.")
        return int(mode) - 1


def find_wamit_files(path: Path) -> dict[str, Path]:
    """Return the existing files of a WAMIT set by lower-case suffix. `path` is one of them, or their root name."""
    root = path.with_suffix("") if path.suffix.lower() in SUFFIXES else path
    files = {}
    for suffix in SUFFIXES:
        for candidate in (Path(f"{root}{suffix}"), Path(f"{root}{suffix.upper()}")):
            if candidate.is_file():
                files[suffix] = candidate
    return files


def read_wamit(path: Path, table: FloaterTable) -> Hull:
    """Read a hull's hydrodynamic coefficients from a set of WAMIT files.

    Args:
        path: Any file of the set, or its root name. Only the .1 and .hst files are required: a hull with no excitation
            file can be run in calm water.
        table: The case's floater table, which must set `length_scale` and `stiffness_includes_weight`.

    Returns:
        The coefficients in SI units.

    Raises:
        InputError: If a required file or key is missing, or a file is damaged.
    """
    files = find_wamit_files(path)
    for suffix in (".1", ".hst"):
        if suffix not in files:
            raise InputError(f"{path}: its WAMIT set has no {suffix} file beside it.", parameter="floater.file")
    if table.length_scale is None:
        raise InputError(
            f"{path}: WAMIT files do not hold their length scale.",
            parameter="floater.length_scale",
            advice="Set floater.length_scale (often 1).",
        )
    if table.stiffness_includes_weight is None:
        raise InputError(
            f"{files['.hst']} does not state whether it includes the body's weight term.",
            parameter="floater.stiffness_includes_weight",
            advice="Set floater.stiffness_includes_weight: false for files made for OpenFAST, true for Capytaine's.",
        )
    length_scale = table.length_scale
    inertia_scale = SEAWATER_DENSITY * length_scale ** (3.0 + np.add.outer(IS_ROTATION, IS_ROTATION))
    specific_weight = SEAWATER_DENSITY * HYDRODYNAMIC_GRAVITY
    omega, added_mass, damping = _read_radiation(files[".1"])
    stiffness = _read_stiffness(files[".hst"])
    excitation = None
    if excitation_path := files.get(".3", files.get(".2")):
        excitation = _read_excitation(excitation_path, specific_weight * length_scale ** (2.0 + IS_ROTATION))
    drift = None
    if drift_path := files.get(".9", files.get(".8")):
        drift = _read_mean_drift(drift_path, specific_weight * length_scale ** (1.0 + IS_ROTATION))
    return Hull(
        omega=omega,
        added_mass=inertia_scale * added_mass,
        damping=inertia_scale * damping * omega[:, None, None],
        stiffness=inertia_scale * HYDRODYNAMIC_GRAVITY / length_scale * stiffness,
        includes_weight=table.stiffness_includes_weight,
        excitation=excitation,
        drift=drift,
        density=SEAWATER_DENSITY,
    )


def _read_rows(path: Path, column_count: int) -> list[WamitRow]:
    """Return the lines of the file at `path` that follow its title, each of which must hold `column_count` numbers."""
    rows: list[WamitRow] = []
    for line_number, line in enumerate(path.read_text("utf-8-sig", errors="replace").splitlines(), 1):
        location = f"{path}, line {line_number}"
        try:
            numbers = [float(token) for token in line.upper().replace("D", "E").split()]
        except ValueError:
            if rows or re.match(DATA_ROW_PATTERN, line.upper()):
                raise InputError(f'{location}: "{line.strip()[:60]}" is not a row of numbers.') from None
            continue
        if not numbers:
            continue
        # In a .1 file, periods of 0 and -1 stand for infinite and zero frequency, and have no damping column.
        is_frequency_limit = column_count == RADIATION_COLUMN_COUNT and numbers[0] <= 0
        if len(numbers) != column_count and not (is_frequency_limit and len(numbers) == column_count - 1):
            raise InputError(f"{location}: it has {len(numbers)} numbers, not {column_count}. The file is damaged.")
        rows.append(WamitRow(location, numbers))
    if not rows:
        raise InputError(f"{path} holds no rows of numbers.")
    return rows


def _read_positive_period_rows(path: Path, column_count: int) -> list[WamitRow]:
    """Return the rows of `column_count` numbers at `path` whose first number, the period, is positive."""
    return [row for row in _read_rows(path, column_count) if row.numbers[0] > 0]


def _read_stiffness(path: Path) -> Float[np.ndarray, "6 6"]:
    """Return the non-dimensional hydrostatic stiffness C̄ in a .hst file. Omitted entries are zero."""
    stiffness = np.full((6, 6), np.nan)
    for row in _read_rows(path, STIFFNESS_COLUMN_COUNT):
        stiffness[row.parse_mode_index(0), row.parse_mode_index(1)] = row.numbers[2]
    if not np.isfinite(stiffness.diagonal()[2:5]).all():
        raise InputError(f"{path} lacks the heave, roll or pitch stiffness. The file is damaged.")
    return np.nan_to_num(stiffness)


def _read_radiation(path: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a .1 file's ascending frequencies in rad/s, and its added mass Ā and damping B̄, each (frequencies, 6, 6).

    Omitted entries are zero. Periods with a NaN entry are skipped.
    """
    rows = _read_positive_period_rows(path, RADIATION_COLUMN_COUNT)
    periods = sorted({row.numbers[0] for row in rows}, reverse=True)
    period_indices = {period: index for index, period in enumerate(periods)}
    coefficients = np.zeros((len(periods), 6, 6, 2))
    is_present = np.zeros((len(periods), 6, 6), bool)
    for row in rows:
        index = (period_indices[row.numbers[0]], row.parse_mode_index(1), row.parse_mode_index(2))
        coefficients[index] = row.numbers[3:]
        is_present[index] = True
    has_diagonal = is_present.diagonal(axis1=1, axis2=2)
    if not has_diagonal[:, :5].any(axis=0).all():
        raise InputError(f"{path} lacks some of modes 1 to 5; it needs the motions of a free rigid body.")
    _check_periods_complete(path, periods, has_diagonal)
    is_solved = np.isfinite(coefficients).all(axis=(1, 2, 3))
    omega = 2 * np.pi / np.array(periods)[is_solved]
    return omega, coefficients[is_solved, ..., 0], coefficients[is_solved, ..., 1]


def _read_excitation(path: Path, force_scale: Float[np.ndarray, " 6"]) -> WaveCoefficients:
    """Return the excitation force in a .2 or .3 file, multiplied by each mode's `force_scale`."""
    return _build_wave_coefficients(path, _read_positive_period_rows(path, EXCITATION_COLUMN_COUNT), force_scale)


def _read_mean_drift(path: Path, force_scale: Float[np.ndarray, " 6"]) -> WaveCoefficients:
    """Return the mean drift force of unidirectional waves in a .8 or .9 file, times each mode's `force_scale`."""
    rows = []
    for row in _read_positive_period_rows(path, DRIFT_COLUMN_COUNT):
        period, heading, second_heading, mode, *force = row.numbers
        if heading == second_heading and mode > 0:  # negative modes are moments about a fixed point
            rows.append(WamitRow(row.location, [period, heading, mode, *force]))
    return _build_wave_coefficients(path, rows, force_scale)


def _build_wave_coefficients(path: Path, rows: list[WamitRow], force_scale: np.ndarray) -> WaveCoefficients:
    """Tabulate forces by frequency and heading, times each mode's `force_scale`, skipping periods with a NaN entry.

    Each of `rows` holds period, heading, mode, modulus, phase, real part and imaginary part. Errors name `path`.
    """
    if not rows:
        raise InputError(f"{path} holds no force at a period above zero.")
    row_periods, row_headings, *_, real_parts, imaginary_parts = np.array([row.numbers for row in rows]).T
    negated_periods, period_indices = np.unique(-row_periods, return_inverse=True)
    periods = -negated_periods  # descending, so that the frequencies ascend
    headings, heading_indices = np.unique(row_headings, return_inverse=True)
    indices = (period_indices, heading_indices, np.array([row.parse_mode_index(2) for row in rows]))
    force = np.zeros((len(periods), len(headings), 6), complex)
    force[indices] = real_parts + 1j * imaginary_parts
    is_present = np.zeros(force.shape, bool)
    is_present[indices] = True
    _check_periods_complete(path, periods.tolist(), is_present.reshape(len(periods), -1))
    is_solved = np.isfinite(force).all(axis=(1, 2))
    return WaveCoefficients(2 * np.pi / periods[is_solved], np.deg2rad(headings), force[is_solved] * force_scale)


def _check_periods_complete(
    path: Path, periods: Sequence[float], is_present: Bool[np.ndarray, "periods entries"]
) -> None:
    """Raise InputError if one of `periods` lacks an entry that all the others have, as in a truncated file."""
    is_only_omission = ~is_present & (is_present.sum(axis=0) == len(periods) - 1)
    if len(periods) > 2 and is_only_omission.any():
        period = periods[is_only_omission.any(axis=1).argmax()]
        raise InputError(f"{path} lacks rows for the period {period:g} s. The file is damaged or truncated.")
