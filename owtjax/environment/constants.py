"""Physical constants that every structure shares."""

GRAVITY = 9.80665  # m/s², standard gravity
# m/s². Capytaine computes hydrostatics and wave loads with this rounding, so waves and floating bodies must use it too.
HYDRODYNAMIC_GRAVITY = 9.81
AIR_DENSITY = 1.225  # kg/m³
SEAWATER_DENSITY = 1025.0  # kg/m³
