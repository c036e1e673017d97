from importlib.resources import files
from pathlib import Path

import jax
import numpy as np
import pytest

from owtjax.dynamics import Motion
from owtjax.environment.constants import SEAWATER_DENSITY
from owtjax.environment.current import CurrentTable
from owtjax.floater.mooring.lumped_mass import SUBSTEP_UNSTABLE, LumpedMassMooring, plan_substeps
from owtjax.io.formats.moordyn import read_moordyn

LINE_COUNT = 4
SEGMENT_COUNT = 5
STEP = 0.05  # s


@pytest.fixture(scope="module")
def lines():
    path = Path(str(files("owtjax.floater"))) / "data/twin_hull_chains.dat"
    return read_moordyn(path).split_into_segments(SEGMENT_COUNT)


def test_state_leaves_have_the_shapes_that_saved_kalman_gains_expect(lines):
    mooring = LumpedMassMooring(lines, SEAWATER_DENSITY, CurrentTable(), plan_substeps(lines, STEP), STEP)
    state = jax.eval_shape(lambda pose: mooring.init(Motion(0.0, pose, pose)), np.zeros(6))
    node_count = LINE_COUNT * (SEGMENT_COUNT + 1)
    expected = [(node_count + 1,)] * 7 + [(node_count,)] * 11 + [(node_count + 2,)] * 6 + [(LINE_COUNT, 3)] * 3 + [(6,)]
    assert [leaf.shape for leaf in jax.tree.leaves(state)] == expected


def test_half_the_planned_substeps_is_a_fault(lines):
    planned_count = plan_substeps(lines, STEP)
    for substep_count, expected in ((planned_count, False), (planned_count // 2, True)):
        mooring = LumpedMassMooring(lines, SEAWATER_DENSITY, CurrentTable(), substep_count, STEP)
        assert mooring.faults(None)[SUBSTEP_UNSTABLE] == expected
