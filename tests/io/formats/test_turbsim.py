import struct

import numpy as np
import pytest

from owtjax.errors import InputError
from owtjax.io.formats.turbsim import check_grid_coverage, read_bts
from owtjax.turbine.nrel5mw import load_nrel_5mw


def write_bts(path, format_id=8, spacing=35.0, step_count=50, tower_point_count=2):
    """Write a field with u = 10 + 0.1 × the step index, v = the y index and w = the z index."""
    step_index, z_index, y_index = np.indices((step_count, 6, 5))
    integers = np.stack([10 * step_index, 100 * y_index - 7, 100 * z_index], -1).reshape(step_count, -1, 3)
    integers = np.pad(integers, ((0, 0), (0, tower_point_count), (0, 0)))
    header = struct.pack("<h4i", format_id, 6, 5, tower_point_count, step_count)
    header += struct.pack("<12f", spacing, spacing, 0.5, 10, 90, 5, 100, -1000, 100, -7, 100, 0)
    path.write_bytes(header + struct.pack("<i", 4) + b"note" + integers.astype("<i2").tobytes())
    return path


def test_velocities_are_transposed_and_scaled_without_tower_points(tmp_path):
    grid = read_bts(write_bts(tmp_path / "wind.bts"))
    np.testing.assert_allclose(grid.values[3, 4, 2], [10.3, 4, 2], rtol=1e-6)
    np.testing.assert_allclose(
        grid.compute_grid_indices(26.0, -5.0, 35.0, 75.0), [3, 3, 2]
    )  # wraps at the period of 25 s


def test_non_periodic_field_starts_half_its_width_downwind(tmp_path):
    grid = read_bts(write_bts(tmp_path / "wind.bts", format_id=7))
    np.testing.assert_allclose(grid.compute_grid_indices(0.0, 0.0, 0.0, 5.0)[0], 14)


@pytest.mark.parametrize(
    ("options", "byte_count", "message"),
    [
        ({}, -1, "truncated: it holds 49 of its 50"),
        ({}, 20, "truncated"),
        ({"format_id": 99}, None, "not a TurbSim"),
        ({"spacing": 0.0}, None, "damaged header"),
        ({"spacing": 20.0}, None, "smaller than the rotor"),
        ({"format_id": 7}, None, "too short and not periodic"),
    ],
)
def test_invalid_field_is_rejected_with_its_cause(tmp_path, options, byte_count, message):
    path = write_bts(tmp_path / "wind.bts", **options)
    path.write_bytes(path.read_bytes()[:byte_count])
    with pytest.raises(InputError, match=message):
        check_grid_coverage(path, read_bts(path), load_nrel_5mw(), duration=30)


def test_hub_wind_matches_openfast(shared):
    grid = read_bts(shared / "turbine" / "turbulent_18.bts")
    expected = np.loadtxt(shared / "turbine" / "turbulent_18_quasisteady.csv", delimiter=",", skiprows=1, usecols=1)
    np.testing.assert_allclose(grid.values[:, 5, 6, 0], expected[:3001], atol=2e-3)
