import numpy as np
import pytest

from owtjax.environment.current import CurrentTable, compute_current_velocity


@pytest.mark.parametrize(("profile", "speed_ratio"), [("linear", 0.25), ("power", 0.25 ** (1 / 7)), ("uniform", 1)])
def test_speed_at_a_quarter_of_the_depth_above_the_seabed(profile, speed_ratio):
    velocity = compute_current_velocity(CurrentTable(heading=90.0, profile=profile), -15.0, 20.0, default_speed=2.0)
    np.testing.assert_allclose(velocity, [0, 2 * speed_ratio], atol=1e-6)
