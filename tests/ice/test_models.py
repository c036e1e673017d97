"""The registry of ice models, and the interface for a new one."""

import jax
import numpy as np
import pytest

from owtjax.dynamics import Motion
from owtjax.ice import IceModel, IceTable, couple_ice_model, get_ice_model, plan_ice
from owtjax.ice.coupling import ICE_FORCE_X, ICE_FORCE_Y


@pytest.mark.parametrize(
    ("name", "is_chaotic", "fills_accelerator", "supports_cone"),
    [("dem", True, True, True), ("hendrikse", True, False, False), ("maattanen", False, False, False)],
)
def test_registered_model_declares_its_capabilities(name, is_chaotic, fills_accelerator, supports_cone):
    table = IceTable(model=name, step_scale=0.5)
    model = get_ice_model(table)
    assert model.is_chaotic == is_chaotic
    assert model.fills_accelerator == fills_accelerator
    assert model.supports_cone == supports_cone
    assert plan_ice(table, 6.0).max_step == 0.005


def test_model_none_has_no_class_and_no_step_limit():
    table = IceTable(model="none")
    assert get_ice_model(table) is None
    assert plan_ice(table, 6.0).max_step == np.inf


def test_model_with_only_advance_couples_along_the_heading():
    class ConstantIce(IceModel):
        force: float = 1e6

        def advance(self, state, pile, dt, presence):
            return state, np.array([self.force, 0.0])

    table = IceTable(heading=90.0)
    model = ConstantIce.build_model(table, ConstantIce.plan_steps(table, 6.0), 6.0, 1025.0, jax.random.key(0))
    load = couple_ice_model(model, table, 6.0, np.zeros((2, 2)))
    motion = Motion(1.0, np.zeros(2), np.zeros(2))
    channels = load.channels(load.advance(load.init(motion), motion, 0.01), motion)
    np.testing.assert_allclose([channels[ICE_FORCE_X], channels[ICE_FORCE_Y]], [0, 1e6], atol=1)
