"""The fixed-step schemes that structures use by default, as diffrax solvers."""

from owtjax.dynamics.solvers.implicit_midpoint import ImplicitMidpoint
from owtjax.dynamics.solvers.ssprk3 import SSPRK3

__all__ = ["SSPRK3", "ImplicitMidpoint"]
