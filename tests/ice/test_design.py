import hypothesis
import numpy as np
import pytest
from hypothesis import strategies

from owtjax import InputError
from owtjax.ice import IceTable
from owtjax.ice.design import compute_iso_crushing_load, compute_korzhavin_load, compute_ralston_load, design_loads
from owtjax.ice.strength import PEAK_STRENGTH_RATIO, compute_strength_ratio


def test_design_loads_match_icefloe_logs():
    """The three loads are in the logs of OpenFAST's IceFloe test cases."""
    loads = (
        compute_iso_crushing_load(5, 1, 2.2e6),
        compute_korzhavin_load(5, 1, 2.2e6),
        compute_ralston_load(5, 1.5, 60, 1, 0.7e6, 0.15, 916.2, 2.5),
    )
    np.testing.assert_allclose(loads, [8.50271e6, 7.00036e6, 3.74475e6], rtol=2e-6)


@hypothesis.given(strategies.floats(0.05, 2), strategies.floats(1, 12))
def test_design_loads_increase_with_thickness_and_diameter(thickness, diameter):
    def compute_loads(ice_thickness, pile_diameter):
        return np.array(list(design_loads(IceTable(thickness=ice_thickness), pile_diameter).values()))

    assert (compute_loads(1.1 * thickness, diameter) > compute_loads(thickness, diameter)).all()
    assert (compute_loads(thickness, 1.1 * diameter) > compute_loads(thickness, diameter)).all()


def test_strength_peaks_at_the_transition_speed_and_ends_at_half():
    speeds = np.linspace(0, 8, 801)
    ratio = np.asarray(compute_strength_ratio(speeds))
    np.testing.assert_allclose(
        [ratio[0], speeds[ratio.argmax()], ratio.max(), ratio[-1]], [1, 1, PEAK_STRENGTH_RATIO, 0.502], atol=1e-3
    )


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"start": 5, "stop": 4}, "must come after start"),
        ({"model": "maattanen", "cone_angle": 60}, "only crushes"),
        ({"cone_diameter": 8}, "needs a cone_angle"),
        ({"thickness": -1}, "thickness"),
    ],
)
def test_invalid_ice_table_raises_input_error(values, message):
    with pytest.raises(InputError, match=message):
        IceTable.parse(values)
