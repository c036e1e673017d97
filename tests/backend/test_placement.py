import jax
import numpy as np
import pytest

import owtjax
from owtjax.backend.placement import get_active_devices, use_cpu_device


def get_default_device_within(*values):
    with use_cpu_device(*values):
        return jax.config.jax_default_device


@pytest.mark.skipif("cpu" not in (jax.config.jax_platforms or "cpu"), reason="JAX_PLATFORMS leaves the CPU out")
def test_only_concrete_work_that_the_user_has_not_placed_moves_to_the_host(monkeypatch):
    core = jax.local_devices(backend="cpu")[-1]
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    assert get_default_device_within(np.ones(3)) == "cpu"
    with use_cpu_device():
        assert get_active_devices() == jax.local_devices(backend="cpu")
    with jax.default_device(core):
        assert get_default_device_within(np.ones(3)) == core
        assert get_active_devices() == [core]
    seen = []
    jax.eval_shape(lambda x: seen.append(get_default_device_within(x)), 1.0)
    assert seen == [None]


@pytest.mark.skipif(jax.default_backend() == "cpu" or bool(jax.config.jax_platforms), reason="needs an accelerator")
@pytest.mark.parametrize(("name", "channel"), [("ec2", "mudline_my"), ("platform", "tension_1")])
def test_an_accelerator_gives_the_hosts_result(name, channel):
    case = owtjax.load_case(name, {"duration": 20, "ice.model": "none"})
    host = owtjax.simulate(case)[channel]
    with jax.default_device(jax.local_devices()[0]):
        accelerator = owtjax.simulate(case)[channel]
    assert [x.device.platform for x in (host, accelerator)] == ["cpu", jax.default_backend()]
    np.testing.assert_allclose(accelerator, host, atol=1e-3 * np.ptp(np.asarray(host)))
