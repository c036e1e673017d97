"""The Capytaine and WAMIT readers, on files of the same hull."""

from dataclasses import replace

import numpy as np
import pytest
import xarray as xr

import owtjax
from owtjax.errors import InputError
from owtjax.floater import FloaterTable
from owtjax.floater.hull import IS_ROTATION
from owtjax.io.formats.capytaine import read_capytaine
from owtjax.io.formats.wamit import read_wamit
from owtjax.workflows.platform_inputs import DATA
from owtjax.workflows.simulate import read_inputs

HULL = read_capytaine(DATA / "twin_hull.nc", FloaterTable())
FREQUENCY_SUBSET = slice(0, 24, 3)
WAMIT_KEYS = {"length_scale": 7.0, "stiffness_includes_weight": True}


def write_wamit(directory, conjugate=False):
    """Write the built-in hull with a length scale of 7, a title line, and rows for zero and infinite frequency."""
    radiation_lines = [" WAMIT Numeric Output -- Filename body.1", "-1 1 1 5.0", "0 1 1 2.0"]
    excitation_lines = []
    for index in range(len(HULL.omega))[FREQUENCY_SUBSET]:
        omega = HULL.omega[index]
        period = 2 * np.pi / omega
        for i, j in np.ndindex(6, 6):
            inertia_scale = 1025 * 7.0 ** (3 + i // 3 + j // 3)
            added_mass = HULL.added_mass[index, i, j] / inertia_scale
            damping = HULL.damping[index, i, j] / inertia_scale / omega
            radiation_lines.append(f"{period} {i + 1} {j + 1} {added_mass} {damping}")
        forces = HULL.excitation.force[index] / (1025 * 9.81 * 7.0 ** (2 + IS_ROTATION))
        for (heading_index, i), force in np.ndenumerate(forces.conj() if conjugate else forces):
            polar = f"{abs(force)} {np.angle(force, deg=True)}"
            excitation_lines.append(f"{period} {15 * heading_index} {i + 1} {polar} {force.real} {force.imag}")
    stiffness_lines = [
        f"{i + 1} {j + 1} {value / (1025 * 9.81 * 7.0 ** (2 + i // 3 + j // 3))}"
        for (i, j), value in np.ndenumerate(HULL.stiffness)
    ]
    for suffix, lines in {".1": radiation_lines, ".3": excitation_lines, ".hst": stiffness_lines}.items():
        (directory / f"body{suffix}").write_text("\r\n".join(lines))
    return directory / "body.1"


def assert_hulls_close(actual, expected, frequencies=slice(None)):
    """Assert that `actual` has the coefficients of `expected` at the latter's `frequencies`."""
    np.testing.assert_allclose(actual.omega, expected.omega[frequencies], rtol=1e-5, atol=1e-9)
    np.testing.assert_allclose(actual.added_mass, expected.added_mass[frequencies], rtol=1e-5, atol=20)
    np.testing.assert_allclose(actual.damping, expected.damping[frequencies], rtol=1e-5, atol=20)
    np.testing.assert_allclose(actual.stiffness, expected.stiffness, rtol=1e-6, atol=1)
    np.testing.assert_allclose(actual.excitation.force, expected.excitation.force[frequencies], rtol=1e-5, atol=1)


def test_built_in_hull_matches_box_hydrostatics_and_the_long_wave_limit():
    waterplane_area = 2 * 30 * 3.4
    volume = waterplane_area * 2.07
    second_moments = waterplane_area * np.array([8.8**2 + 3.4**2 / 12, 30**2 / 12])
    expected = 1025 * 9.81 * np.array([waterplane_area, *(second_moments - volume * (1.035 + 1.43))])
    np.testing.assert_allclose(HULL.stiffness.diagonal()[2:5], expected, rtol=2e-3)
    np.testing.assert_allclose(HULL.excitation.force[0, :, 2], HULL.stiffness[2, 2], rtol=0.01)
    assert HULL.excitation.force[0, 0, 0].imag > 0


def test_wamit_coefficients_are_dimensionalized_by_the_length_scale(tmp_path):
    assert_hulls_close(read_wamit(write_wamit(tmp_path), FloaterTable(**WAMIT_KEYS)), HULL, FREQUENCY_SUBSET)


def test_capytaine_wamit_and_netcdf_exports_agree(shared):
    directory = shared / "floater/twinhull"
    table = FloaterTable(length_scale=1.0, stiffness_includes_weight=True)
    wamit = read_wamit(directory / "twinhull.3", table)
    netcdf = read_capytaine(directory / "twinhull.nc", table)
    # Capytaine's WAMIT export writes the motion's index first.
    transposed = replace(wamit, added_mass=wamit.added_mass.mT, damping=wamit.damping.mT)
    assert_hulls_close(transposed, netcdf)


def test_capytaine_reader_handles_period_index_rotation_centre_and_nan_frequency(tmp_path):
    dataset = xr.load_dataset(DATA / "twin_hull.nc")
    x, y, z = centre = np.array([2.0, -1.0, 1.43])
    centre_to_origin = np.eye(6)  # the origin's motion from that of the centre
    centre_to_origin[:3, 3:] = [[0, -z, y], [z, 0, -x], [-y, x, 0]]
    for name in ("added_mass", "radiation_damping", "hydrostatic_stiffness", "inertia_matrix"):
        dataset[name] = dataset[name].copy(
            data=centre_to_origin.T @ dataset[name].values.astype(float) @ centre_to_origin
        )
    dataset["excitation_force"] = dataset.excitation_force.copy(
        data=dataset.excitation_force.values.astype(float) @ centre_to_origin
    )
    dataset.added_mass[0] = dataset.excitation_force[:, 0] = np.nan
    dataset = (
        dataset.assign_coords(rotation_center=("space_coordinate", centre)).swap_dims(omega="period").sortby("period")
    )
    dataset.isel(influenced_dof=slice(None, None, -1)).drop_encoding().to_netcdf(tmp_path / "moved.nc")
    hull = read_capytaine(tmp_path / "moved.nc", FloaterTable())
    assert_hulls_close(hull, HULL, slice(1, None))
    np.testing.assert_allclose(hull.mass, HULL.mass, atol=1e-3)


@pytest.mark.parametrize(
    ("modify", "message"),
    [
        (lambda dataset: dataset.drop_vars("hydrostatic_stiffness"), "hydrostatic_stiffness"),
        (lambda dataset: dataset.drop_vars("rotation_center"), "floater.rotation_centre"),
        (lambda dataset: dataset.isel(radiating_dof=[2]), "six of one rigid body"),
        (lambda dataset: dataset.isel(omega=[3, 4]), "2 frequencies"),
        (lambda dataset: dataset.assign_coords(water_depth=200.0), "built-in chains are anchored at 70 m"),
    ],
)
def test_unsupported_capytaine_dataset_is_rejected(tmp_path, modify, message):
    modify(xr.load_dataset(DATA / "twin_hull.nc").isel(omega=FREQUENCY_SUBSET)).drop_encoding().to_netcdf(
        tmp_path / "body.nc"
    )
    with pytest.raises(InputError, match=message):
        read_inputs(owtjax.load_case("platform", {"floater.file": tmp_path / "body.nc"}))


@pytest.mark.parametrize("byte_count", [0, 5, 40_000])
def test_truncated_capytaine_file_is_rejected(tmp_path, byte_count):
    (tmp_path / "body.nc").write_bytes((DATA / "twin_hull.nc").read_bytes()[:byte_count])
    with pytest.raises(InputError, match="damaged"):
        read_capytaine(tmp_path / "body.nc", FloaterTable())


@pytest.mark.parametrize("key", WAMIT_KEYS)
def test_missing_wamit_key_is_named_in_the_error(tmp_path, key):
    with pytest.raises(InputError, match=f"floater.{key}") as raised:
        read_wamit(write_wamit(tmp_path), FloaterTable(**WAMIT_KEYS | {key: None}))
    assert raised.value.parameter == f"floater.{key}"


@pytest.mark.parametrize(
    ("suffix", "modify", "message"),
    [
        (".1", lambda lines: lines[:-9], "lacks rows for the period .* truncated"),
        (".3", lambda lines: lines[:-9], "lacks rows for the period .* truncated"),
        (".3", lambda lines: [*lines[:-1], lines[-1][:25]], "numbers, not 7"),
        (".1", lambda lines: [*lines[:9], "5.0 1 1 ****** 2.0", *lines[9:]], "line 10"),
        (".1", lambda lines: [*lines, "5.0 7 7 1.0 2.0"], "mode 7"),
        (".hst", lambda lines: [], "no rows"),
    ],
)
def test_damaged_wamit_file_is_rejected(tmp_path, suffix, modify, message):
    path = write_wamit(tmp_path).with_suffix(suffix)
    path.write_text("\n".join(modify(path.read_text().splitlines())))
    with pytest.raises(InputError, match=message):
        read_wamit(path, FloaterTable(**WAMIT_KEYS))


def test_opposite_time_convention_is_detected_and_corrected_by_conjugate(tmp_path):
    case = owtjax.load_case("platform", {"floater": {"file": write_wamit(tmp_path, conjugate=True), **WAMIT_KEYS}})
    with pytest.raises(InputError, match=r"floater\.conjugate"):
        read_inputs(case)
    table = read_inputs(case.set({"floater.conjugate": True})).excitation
    np.testing.assert_allclose(table.force[2:-2, 2:15], HULL.excitation.force[FREQUENCY_SUBSET], rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("suffix", [".8", ".9"])
def test_wamit_mean_drift_is_scaled_and_uses_only_equal_headings(tmp_path, suffix):
    rows = [
        f"{period} {heading} {second_heading} {mode} {abs(value)} {180 * (value < 0)} {value} 0"
        for period in (5, 8, 10)
        for heading in (0, 90)
        for second_heading in (0, 90)
        for mode, magnitude in {1: 0.5, 2: 0.25, 6: -0.125, -6: 9}.items()
        for value in [magnitude / period if heading == second_heading else 77]
    ]
    (tmp_path / f"body{suffix}").write_text("\n".join(rows))
    drift = read_wamit(write_wamit(tmp_path), FloaterTable(**WAMIT_KEYS)).drift
    np.testing.assert_allclose(2 * np.pi / drift.omega, [10, 8, 5])
    expected = 1025 * 9.81 * np.array([7 * 0.5, 7 * 0.25, 0, 0, 0, 49 * -0.125]) / 8
    np.testing.assert_allclose(drift.force[1], [expected, expected], rtol=1e-3)
