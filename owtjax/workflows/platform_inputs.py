"""The files of a floater case, as arrays. Each is read once for as long as it is unchanged."""

from dataclasses import replace
from functools import lru_cache
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from owtjax.errors import InputError
from owtjax.floater import FloaterTable, MooringTable
from owtjax.floater.body import Body
from owtjax.floater.hull import Hull
from owtjax.floater.mooring.lines import MooringLines
from owtjax.floater.radiation import Radiation, fit_radiation
from owtjax.floater.twin_hull import ASSUMED_PROPERTIES
from owtjax.floater.wave_loads import WaveForceInterpolator
from owtjax.io.formats.capytaine import read_capytaine
from owtjax.io.formats.moordyn import read_moordyn
from owtjax.io.formats.wamit import find_wamit_files, read_wamit
from owtjax.io.formats.waves import read_waves
from owtjax.io.store.file_versions import FileVersions, get_file_versions
from owtjax.simulation.case import Case
from owtjax.simulation.platform import PlatformBuilder

DATA = Path(str(files("owtjax.floater"))) / "data"
BUILT_IN_HULL_PATH = DATA / "twin_hull.nc"
BUILT_IN_MOORING_PATH = DATA / "twin_hull_chains.dat"
READER_KEYS = ("length_scale", "stiffness_includes_weight", "rotation_centre", "conjugate", "symmetric")
MIN_FREQUENCY_COUNT = 5  # for the radiation fit
MAX_FILE_BYTES = 200_000_000
DEEP_WATER_DEPTH = 1e4  # m, which stands for an infinite or unknown depth
DEPTH_TOLERANCE = 0.02  # relative, between two statements of the water depth

ReaderOptions = tuple[tuple[str, Any], ...]  # the floater table's READER_KEYS and their values, in a hashable form


class ScaledHull(NamedTuple):
    """The contents of a hull's file, at the case's scale."""

    body: Body
    excitation: WaveForceInterpolator | None
    drift: WaveForceInterpolator | None
    depth: float | None  # m; infinite for deep water, and None if the file does not state it


def read_platform_inputs(case: Case) -> PlatformBuilder:
    """Return the builder of a floater `case`, with the body, mooring lines and any measured sea from its files.

    The water depth is `floater.water_depth`, or else the hull file's if that is finite, or else the anchors'.
    Raise InputError if a file is unusable, or if the depths disagree.
    """
    floater = case.floater
    assert floater is not None
    hull = _read_case_hull(floater)
    depth = floater.water_depth or hull.depth
    lines = None
    if case.mooring.model != "none":
        lines = _read_case_lines(case.mooring, floater.scale, depth)
        if depth in (None, np.inf):
            depth = float(lines.depth)
    finite_depth = min(depth or DEEP_WATER_DEPTH, DEEP_WATER_DEPTH)
    sea = read_waves(case.waves, case.duration)
    return PlatformBuilder(hull.body, hull.excitation, hull.drift, lines, np.asarray(finite_depth), sea)


def _read_case_hull(floater: FloaterTable) -> ScaledHull:
    """Return the hull of `floater.file`, or the built-in one. Raise InputError if it is for another `water_depth`."""
    path = Path(floater.file or BUILT_IN_HULL_PATH)
    paths = find_wamit_files(path).values() or [path]
    versions = get_file_versions("floater.file", *paths, max_bytes=MAX_FILE_BYTES)
    options = tuple((key, getattr(floater, key)) for key in READER_KEYS)
    hull = _read_scaled_hull(path, versions, options, floater.scale)
    if floater.water_depth is None or hull.depth is None or hull.depth == np.inf:
        return hull
    if not np.isclose(floater.water_depth, hull.depth, rtol=DEPTH_TOLERANCE):
        raise InputError(
            f"floater.water_depth is {floater.water_depth:g} m, but the body's file is for {hull.depth:g} m.",
            parameter="floater.water_depth",
        )
    return hull


def _read_case_lines(mooring: MooringTable, scale: float, depth: float | None) -> MooringLines:
    """Return the lines of `mooring.file`, or the built-in chains, at a Froude scale of 1:`scale`.

    Raise InputError if the built-in chains are not anchored at the body's `depth` (m), where that is known.
    """
    path = Path(mooring.file or BUILT_IN_MOORING_PATH)
    versions = get_file_versions("mooring.file", path, max_bytes=MAX_FILE_BYTES)
    lines = _read_scaled_lines(path, versions, scale, mooring.model == "dynamic", mooring.segments)
    if mooring.file is None and depth is not None and not np.isclose(depth, lines.depth, rtol=DEPTH_TOLERANCE):
        raise InputError(
            f"the built-in chains are anchored at {lines.depth:g} m, but the body's depth is {depth:g} m.",
            parameter="mooring.file",
            advice='Set mooring.file, or mooring.model="none".',
        )
    return lines


@lru_cache(maxsize=16)
def _read_scaled_hull(path: Path, versions: FileVersions, options: ReaderOptions, scale: float) -> ScaledHull:
    """Return the hull at `path`, read with `options`, at a Froude scale of 1:`scale`. `versions` keys the cache."""
    hull, radiation = _read_hull_and_fit_radiation(path, versions, options)
    hull = hull.apply_froude_scaling(1 / scale)
    excitation = WaveForceInterpolator(hull.excitation, decay_to_zero=True) if hull.excitation else None
    drift = WaveForceInterpolator(hull.drift, decay_to_zero=False) if hull.drift else None
    body = Body.from_hull(hull, radiation.apply_froude_scaling(1 / scale))
    return ScaledHull(body, excitation, drift, hull.depth)


@lru_cache(maxsize=16)
def _read_hull_and_fit_radiation(path: Path, versions: FileVersions, options: ReaderOptions) -> tuple[Hull, Radiation]:
    """Return the hull in the WAMIT or Capytaine file at `path`, read with `options`, and its fitted radiation model.

    Both are at the file's own scale. `versions` keys the cache.
    """
    floater = FloaterTable(**dict(options))
    is_wamit = path.suffix.lower() != ".nc" and find_wamit_files(path)
    hull = read_wamit(path, floater) if is_wamit else read_capytaine(path, floater)
    if path == BUILT_IN_HULL_PATH:
        hull = replace(hull, **ASSUMED_PROPERTIES)
    if len(hull.omega) < MIN_FREQUENCY_COUNT:
        raise InputError(
            f"{path} has results at {len(hull.omega)} frequencies; the radiation memory needs {MIN_FREQUENCY_COUNT}.",
            parameter="floater.file",
        )
    hull = _apply_time_convention(hull, floater.conjugate, path)
    is_symmetric = hull.symmetric if floater.symmetric is None else floater.symmetric
    if is_symmetric:
        excitation = hull.excitation and hull.excitation.add_mirrored_headings()
        drift = hull.drift and hull.drift.add_mirrored_headings()
        hull = replace(hull, excitation=excitation, drift=drift)
    return hull, fit_radiation(hull)


def _apply_time_convention(hull: Hull, conjugate: bool | None, path: Path) -> Hull:
    """Return `hull`, with the complex conjugate of its excitation if `conjugate` is true.

    Raise InputError if `conjugate` is None, and the phases suggest that the file at `path` has the opposite convention.
    """
    if hull.excitation is None:
        return hull
    if conjugate is None and hull.excitation.has_phase_lag():
        raise InputError(
            f"{path}: in long waves the horizontal force should lead the crest, but it lags.",
            parameter="floater.conjugate",
            advice="Set floater.conjugate: true if the file has the opposite time convention, "
            "false to take it as it is.",
        )
    if conjugate:
        return replace(hull, excitation=replace(hull.excitation, force=hull.excitation.force.conj()))
    return hull


@lru_cache(maxsize=16)
def _read_scaled_lines(
    path: Path, versions: FileVersions, scale: float, is_dynamic: bool, segment_count: int | None
) -> MooringLines:
    """Return the lines in the MoorDyn file at `path`, at a Froude scale of 1:`scale`. `versions` keys the cache.

    If `is_dynamic`, each line is split into `segment_count` segments, or by default into the file's own count.
    """
    lines = read_moordyn(path)
    if is_dynamic:
        lines = lines.split_into_segments(segment_count or lines.segments)
    return lines.apply_froude_scaling(1 / scale)
