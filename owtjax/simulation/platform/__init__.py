"""A moored body in waves, wind and current."""

from owtjax.simulation.platform.builder import PlatformBuilder, response_operators

__all__ = ["PlatformBuilder", "response_operators"]
