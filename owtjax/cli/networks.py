"""A user's own network, named on the command line."""

import importlib
import runpy
import sys
from pathlib import Path

from owtjax.errors import InputError


def import_network(name: str) -> type:
    """Import and return the class that `name` gives as FILE.py:CLASS or MODULE:CLASS.

    `name` must be the user's own argument: a name stored in a model is never imported.

    Raises:
        InputError: If `name` is malformed, or its module cannot be imported or lacks the class.
    """
    module, _, class_name = name.rpartition(":")
    if not module:
        raise InputError(f'a network is named as FILE.py:CLASS or MODULE:CLASS, not "{name}".', parameter="network")
    sys.path.append(str(Path(module).resolve().parent))
    try:
        namespace = runpy.run_path(module) if module.endswith(".py") else vars(importlib.import_module(module))
    except (ImportError, OSError) as error:
        raise InputError(f"cannot import {module}: {error}", parameter="network") from error
    if class_name not in namespace:
        raise InputError(f'{module} defines no "{class_name}".', parameter="network")
    return namespace[class_name]
