"""A moored rigid body in waves: its hydrodynamic coefficients, radiation memory and mooring."""

from owtjax.floater.tables import MOTIONS, FloaterTable, MooringTable

__all__ = ["MOTIONS", "FloaterTable", "MooringTable"]
