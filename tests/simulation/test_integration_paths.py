"""The default solvers and fusion hints, against an adaptive diffrax solver and against plain JAX."""

import diffrax
import jax
import numpy as np
import pytest

import owtjax

pytestmark = pytest.mark.compile_bound

CASES = {
    "turbine": ("ec2", {"ice.model": "maattanen", "duration": 20, "ice.start": 5, "ice.stop": 15}),
    "floater": ("platform", {"duration": 40.0, "floater.ramp": 0.5, "mooring.model": "catenary"}),
}
MOTION_CHANNELS = {
    "turbine": ["tower_top_x", "tower_top_y", "waterline_x", "rotor_speed", "mudline_my", "blade_root_flap"],
    "floater": ["surge", "sway", "heave", "roll", "pitch", "yaw", "tension_3"],
}
ADAPTIVE = {"solver": diffrax.Tsit5(), "stepsize_controller": diffrax.PIDController(rtol=1e-5, atol=1e-7)}


@pytest.fixture(scope="module", params=CASES)
def default_run(request):
    case = owtjax.load_case(*CASES[request.param])
    return case, owtjax.simulate(case), MOTION_CHANNELS[request.param]


def test_adaptive_solver_matches_the_default(default_run):
    case, default, names = default_run
    comparisons = [(case, default, names)]
    if case.floater is None:
        # Ice makes the higher modes ring, whose phase drifts at the default step. The tower top hardly shows them.
        without_ice = case.set({"ice.start": 50.0, "ice.stop": 60.0})
        comparisons = [
            (case, default, ["tower_top_x", "tower_top_y"]),
            (without_ice, owtjax.simulate(without_ice), names),
        ]
    for case, default, names in comparisons:
        adaptive = owtjax.simulate(case, **ADAPTIVE)
        for name in names:
            assert 0 < np.sqrt(np.mean((adaptive[name] - default[name]) ** 2)) < 0.03 * default[name].std(), name


def test_adaptive_solver_works_under_jit_vmap_and_grad():
    calm = {"duration": 3.0, "mooring.model": "none", "waves.spectrum": "none", "wind.speed": 0.0, "current.speed": 0.0}
    case = owtjax.load_case("platform", calm)

    def compute_final_heave(initial_heave):
        return owtjax.simulate(case.set({"initial.heave": initial_heave}), **ADAPTIVE)["heave"][-1]

    values, slopes = jax.jit(jax.vmap(jax.value_and_grad(compute_final_heave)))(np.array([0.099, 0.1, 0.101]))
    np.testing.assert_allclose(slopes[1], (values[2] - values[0]) / 0.002, rtol=2e-3)


def test_plain_jax_matches_the_fused_path(default_run, monkeypatch):
    case, fused, names = default_run
    monkeypatch.setenv("OWTJAX_FUSION", "0")
    # A matmul precision is part of JAX's cache keys, so setting one traces the run anew.
    with jax.default_matmul_precision("float32"):
        traced = jax.jit(lambda: owtjax.simulate(case).series).trace()
        plain = traced.lower().compile()()
    assert not [word for word in ("fused", "materialize", "xla_metadata", "pad_last_axis") if word in str(traced.jaxpr)]
    for name in names:
        np.testing.assert_allclose(plain[name], fused.fine(name), atol=1e-4 * np.ptp(fused.fine(name)), err_msg=name)
