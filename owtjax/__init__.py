"""Differentiable simulation and motion forecasting for offshore wind turbines and floating platforms.

Names load on first use, so importing the package is quick and changes no JAX setting.
"""

import lazy_loader

__version__ = "0.3.0.dev0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
