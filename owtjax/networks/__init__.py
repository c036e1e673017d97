"""The papers' forecasting networks, as plain Flax modules. Names load on first use.

Each is built as `Network(window=, channels=, horizon=, targets=, rngs=)`, and maps standardised windows with shape
(batch, window, channels) to (batch, horizon, targets). A user's own network follows the same convention.

A module's attribute names are the paths of its weights in saved models.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
