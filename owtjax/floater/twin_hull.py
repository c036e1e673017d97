"""What is assumed of the built-in twin hull, beyond the coefficients in data/twin_hull.nc.

Zheng et al. 2026 give its size and little else. Each hull is a box 30 m by 3.4 m, with a draught of 2.07 m.
"""

from typing import Any

import numpy as np

# Fields of `Hull`.
ASSUMED_PROPERTIES: dict[str, Any] = {
    # 2 to 5% of critical in each motion
    "extra_damping": np.diag([1.2e4, 1.5e4, 5e4, 4e6, 3e6, 2.5e6]),
    # ½ ρ Cd ∫ |arm|³ dA with Cd = 1, over the bottoms, and for yaw the sides. The current's drag damps surge and sway.
    "quadratic_damping": np.diag([0, 0, 1.05e5, 7.4e7, 8.8e7, 5.4e7]),
    # Cd = 1 on the 2.43 m freeboard and a deckhouse 10 m long, 8 m wide and 5 m high
    "wind_area": (75.0, 125.0),
    "wind_centre": 3.0,
    # Cd = 1 on both bows; side on, the second hull is half sheltered
    "current_area": (14.0, 93.0),
    "current_centre": -1.035,
}
