"""The equation of motion, the load interface and the time loop."""

from owtjax.dynamics.clock import Clock
from owtjax.dynamics.history import History
from owtjax.dynamics.load import Load, Motion, Sampled
from owtjax.dynamics.structure import LinearStructure, Structure
from owtjax.dynamics.time_loop import System, integrate

__all__ = ["Clock", "History", "LinearStructure", "Load", "Motion", "Sampled", "Structure", "System", "integrate"]
