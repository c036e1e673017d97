"""Decomposition and analysis of one signal. Names load on first use."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

# Importing the submodule `emd` binds that name on this package, so the function of that name is bound after it.
from owtjax.signal.ceemdan import emd as emd  # noqa: E402
