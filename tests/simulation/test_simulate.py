"""The interface that users' scripts call, on a short run of the paper's case with reduced ice."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import owtjax

pytestmark = pytest.mark.compile_bound

SHORT = {"ice.model": "maattanen", "duration": 20, "ice.start": 5, "ice.stop": 15}


@pytest.fixture(scope="module")
def case():
    return owtjax.load_case("ec2", SHORT)


@pytest.fixture(scope="module")
def sway(case):
    return lambda mass: owtjax.simulate(case.set({"turbine.nacelle_mass": mass}))["tower_top_x"].std()


def test_a_new_value_or_seed_compiles_nothing(case, sway, caplog):
    first = sway(240e3)
    with jax.log_compiles():
        other = owtjax.simulate(case.set({"turbine.nacelle_mass": 3e5, "seed": 4, "ice.thickness": 0.5}))
    assert not [record for record in caplog.records if "run_compiled" in record.getMessage()]
    assert other["tower_top_x"].std() != first


def test_vmap_agrees_with_plain_runs(sway):
    np.testing.assert_allclose(jax.vmap(sway)(jnp.array([220e3, 260e3])), [sway(220e3), sway(260e3)], rtol=1e-3)


def test_the_gradient_agrees_with_differences(sway):
    value, slope = jax.jit(jax.value_and_grad(sway))(240e3)
    np.testing.assert_allclose(value, sway(240e3), rtol=1e-3)
    np.testing.assert_allclose(slope, (sway(242e3) - sway(238e3)) / 4e3, rtol=0.05)


@pytest.mark.parametrize("key", ["ice.modulus", "turbine.force.scale", "waves.period", "initial.roll", "seed"])
def test_an_unused_key_has_no_gradient_but_may_be_traced(case, key):
    def sway(value):
        return owtjax.simulate(case.set({key: value}))["tower_top_x"].std()

    for derivative in (jax.grad(sway), jax.grad(jax.jit(sway)), jax.jacfwd(sway)):
        with pytest.raises(owtjax.InputError, match=f'"{key}" has no gradient'):
            jax.eval_shape(derivative, 3.0)
    assert jax.eval_shape(jax.vmap(sway), jnp.ones(2)).shape == (2,)


def test_a_gradient_of_the_whole_case_names_no_key_so_none_is_refused(case):
    gradient = jax.grad(lambda case: owtjax.simulate(case)["tower_top_x"].std(), allow_int=True)
    assert jax.tree.structure(jax.eval_shape(gradient, case)) == jax.tree.structure(case)


def test_the_command_writes_the_same_run(case, command, tmp_path):
    settings = [f"--set={key}={value}" for key, value in (SHORT | {"turbine.nacelle_mass": 240e3}).items()]
    assert command("simulate", "ec2", *settings, "-o", tmp_path / "run.csv")[0] == 0
    assert (tmp_path / "run.csv").read_text().startswith("time [s],tower_top_x [m],")
    expected = owtjax.simulate(case.set({"turbine.nacelle_mass": 240e3}))["tower_top_x"]
    np.testing.assert_allclose(owtjax.read_record(tmp_path / "run.csv")["tower_top_x"], expected, atol=1e-4)


def test_the_record_has_the_fixed_channels_with_units_and_its_case(case, tmp_path):
    result = owtjax.simulate(case.set({"turbine.nacelle_mass": 240e3}))
    record = result.to_xarray()
    names = "wind_speed rotor_speed blade_pitch power thrust tower_top_x tower_top_y tower_top_ax tower_top_ay azimuth"
    assert {*names.split(), "waterline_x", "waterline_vx", "ice_force_x", "mudline_my", "blade_root_flap"} <= {*record}
    assert [record[name].units for name in ("rotor_speed", "azimuth", "power")] == ["rpm", "deg", "W"]
    np.testing.assert_allclose(record.time, np.arange(201) / 10)
    (tmp_path / "case.toml").write_text(record.attrs["case"])
    np.testing.assert_array_equal(owtjax.simulate(owtjax.load_case(tmp_path / "case.toml"))["power"], result["power"])
    with pytest.raises(owtjax.InputError, match='Did you mean "tower_top_x"'):
        result["towertop_x"]


def test_a_run_past_the_size_limit_is_refused(case):
    with pytest.raises(owtjax.InputError, match=r"limit|at most"):
        owtjax.simulate(case.set({"duration": 1e7}))
