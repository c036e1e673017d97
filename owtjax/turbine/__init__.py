"""Support structure, rotor and controller."""

from owtjax.turbine.table import TurbineTable

__all__ = ["TurbineTable"]
