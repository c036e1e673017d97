"""The blades and their aerodynamic, gravitational and inertial loads."""
