"""The drifting sheet. The runs share one compiled program: 0.6 m ice on a 3 m pile."""

import base64
from xml.etree import ElementTree

import jax
import numpy as np
import pytest
from PIL import Image

from owtjax import InputError
from owtjax.ice import IceTable, build_ice_load, plan_ice
from owtjax.ice.dem.snapshot import take_snapshot
from owtjax.ice.design import compute_iso_crushing_load, design_loads
from owtjax.ice.rig import drift_test
from owtjax.io.formats.vtk import write_particles, write_series_index
from owtjax.report.animation import write_animation
from owtjax.report.ice import plot_sheet
from owtjax.workflows.animate import Frame

ICE = IceTable(thickness=0.6, speed=0.03, flexural_strength=0.7e6, stop=100, window_scale=0.75)


def simulate_sheet(seed=0, **changes):
    history = drift_test(ICE.set(changes), 3.0, 10.0, seed=seed)
    assert all(np.isinf(time) for time in history.faults.values())
    return np.asarray(history.channels["ice_force_x [N]"]), history.states["ice"].model


@pytest.fixture(scope="module")
def slow_run():
    return simulate_sheet()


def test_slow_ice_sustains_a_load_near_iso_19906(slow_run):
    design = compute_iso_crushing_load(3.0, 0.6)
    assert 0.25 < slow_run[0][500:].mean() / design < 0.8
    assert 0.5 < slow_run[0].max() / design < 1.2


def test_the_load_scales_with_strength_and_depends_on_the_seed(slow_run):
    force = simulate_sheet(seed=1, strength=1e6, flexural_strength=0.35e6)[0]
    np.testing.assert_allclose(force[300:].mean(), slow_run[0][300:].mean() / 2, rtol=0.2)
    assert not np.array_equal(simulate_sheet(seed=1)[0], slow_run[0])


def test_fast_ice_flows_through_the_window_and_is_crushed_at_the_brittle_pressure(slow_run):
    force, state = simulate_sheet(speed=1.0)
    lattice = state.window.lattice
    diameter = float(state.diameter)
    assert (
        lattice.column_count * diameter < 10.0
        and abs(state.packing.present.sum() / slow_run[1].packing.present.sum() - 1) < 0.03
    )
    np.testing.assert_allclose(state.crushed_count * lattice.site_volume * diameter**3, 3.0 * 0.6 * 10.0, rtol=0.15)
    # A contact rises to half the reference strength over 2 mm, then waits for a flake of 3 mm on average.
    sawtooth = 0.502 * 2e6 * np.sqrt(1.8) * 0.5 * 2 / 5
    np.testing.assert_allclose(force[500:].mean(), sawtooth * (1 + 0.15), rtol=0.25)


def test_force_is_zero_before_start_and_after_stop():
    force, state = simulate_sheet(start=9.0, stop=9.5)
    assert state.step_count == 50 and force[901:951].any()
    assert not force[:901].any() and not force[951:].any()


def test_fixed_sheet_reports_exhaustion_fault():
    history = drift_test(ICE.set({"edges": "fixed", "speed": 1.0, "stop": None, "layers": 1}), 3.0, 6.0)
    time = history.faults["ice.sheet_exhausted"]
    assert 3 < time < 6 and history.channels["ice_force_x [N]"][100:300].mean() > 1e5


@pytest.mark.slow
def test_a_cone_bends_the_sheet_and_its_cracks_stop_at_the_windows_edge():
    ice = ICE.set({"cone_angle": 45.0, "cone_diameter": 6.0, "speed": 0.3, "window_scale": 0.5})
    history = drift_test(ice, 3.0, 8.0)
    assert all(np.isinf(time) for time in history.faults.values())
    along, down = history.channels["ice_force_x [N]"], -history.channels["ice_force_z [N]"]
    assert 0.5 < along.max() / next(iter(design_loads(ice, 3.0).values())) < 1.5
    # The face pushes at the slope plus the angle of friction, and only part of that push is along the drift.
    assert 1 / np.tan(np.pi / 4 + np.arctan(0.15)) < down.mean() / along.mean() < 2
    state = history.states["ice"].model
    sheet = take_snapshot(state)
    assert sheet.broken_count > 300 and sheet.position[:, 2].max() > 0.6
    assert state.packing.pose.displacement.norm()[state.window.boundary_mask].max() < 0.05


def test_floe_displacement_matches_an_elastic_plate(slow_run):
    force, state = slow_run
    lattice = state.window.lattice
    diameter = float(state.diameter)
    edge = state.packing.pose.displacement.x[state.window.boundary_mask].mean()
    radius = np.sqrt(lattice.row_count * 0.866 * lattice.column_count / np.pi) * diameter
    plate = 0.3 * force[-3:].mean() / (1e9 * 0.6) * np.log(60 / radius)
    np.testing.assert_allclose(state.floe_displacement[0] - edge, plate, rtol=0.3)


def test_weak_sheet_reports_fragmentation_fault():
    with pytest.warns(UserWarning, match="flexural_strength"):
        history = drift_test(ICE.set({"flexural_strength": 2e4, "speed": 1.0, "start": 8.5}), 3.0, 10.0)
    assert history.faults["ice.sheet_fragmented"] < 10


def test_gradient_raises_input_error_naming_alternatives():
    def compute_force(strength):
        return drift_test(ICE.set({"strength": strength}), 3.0, 10.0).channels["ice_force_x [N]"].mean()

    with pytest.raises(InputError, match=r"ensemble differences.*reduced model"):
        jax.grad(compute_force)(2e6)


def test_a_sheet_with_a_cone_lowers_for_gpu_and_tpu():
    def compute_force(friction):
        return drift_test(ICE.set({"cone_angle": 50.0, "friction": friction}), 3.0, 0.1).channels["ice_force_x [N]"]

    exported = jax.export.export(jax.jit(compute_force), platforms=("cuda", "tpu"))(0.1)
    assert exported.out_avals[0].shape == (10,)


def test_the_sheet_traces_in_float64_and_in_a_batch():
    def compute_force(strength):
        return drift_test(ICE.set({"strength": strength}), 3.0, 0.1).channels["ice_force_x [N]"]

    with jax.enable_x64():
        forces = jax.eval_shape(jax.vmap(compute_force), np.array([1e6, 2e6]))
    assert (forces.shape, forces.dtype) == ((2, 10), np.float64)


def test_a_sheet_too_large_for_memory_is_refused_with_its_size():
    with pytest.raises(InputError, match=r"[\diameter,]+ spheres and about [\diameter,]+ GB"):
        plan_ice(IceTable(thickness=0.01, layers=12), 8.0)


def test_a_window_too_small_for_the_pile_is_refused_before_the_run():
    with pytest.raises(InputError, match=r"raise ice\.window_scale"):
        plan_ice(IceTable(window_scale=0.5, thickness=0.2), 8.0)


def test_waves_cross_a_wider_window_in_the_same_time():
    def compute_crossing_time(scale):
        ice = IceTable(window_scale=scale)
        sheet = build_ice_load(ice, plan_ice(ice, 6.0), 6.0, 1025.0, jax.random.key(0), np.zeros((2, 2))).model.sheet
        return sheet.window.lattice.column_count * np.sqrt(sheet.material.mass / sheet.material.stiffness)

    np.testing.assert_allclose(compute_crossing_time(2.0), compute_crossing_time(1.0), rtol=0.15)


def test_unattainable_strength_ratio_warns():
    with pytest.warns(UserWarning, match="20 times ice.flexural_strength"):
        plan_ice(IceTable(flexural_strength=1e5), 6.0)


def test_snapshot_exports_to_vtk_gif_and_figure(slow_run, tmp_path):
    sheet = take_snapshot(slow_run[1])
    write_particles(sheet, tmp_path / "0.vtp")
    write_series_index({0.5: "0.vtp"}, tmp_path / "all.pvd")
    entry = ElementTree.parse(tmp_path / "all.pvd").find("Collection/DataSet")
    points = ElementTree.parse(tmp_path / entry.get("file")).find(".//Points/DataArray")
    np.testing.assert_array_equal(
        np.frombuffer(base64.b64decode(points.text)[4:], "<f4").reshape(-1, 3), sheet.position
    )
    write_animation([Frame(0.1, 1e6, sheet), Frame(0.2, 2e6, sheet)], tmp_path / "ice.gif")
    assert Image.open(tmp_path / "ice.gif").n_frames == 2
    assert len(plot_sheet(sheet, 10.0).axes[0].collections[0].get_offsets()) == len(sheet.position)


def test_animate_refuses_a_case_without_spheres(command, tmp_path):
    status, _, error = command("animate", "ec2", "--set", "ice.model=maattanen", "-o", tmp_path / "film")
    assert status == 2 and "has spheres to show" in error and not (tmp_path / "film").exists()
