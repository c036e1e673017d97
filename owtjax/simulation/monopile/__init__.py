"""A turbine on a monopile in wind, water and ice."""

from owtjax.simulation.monopile.builder import MonopileBuilder

__all__ = ["MonopileBuilder"]
