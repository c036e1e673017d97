"""The switch that turns every fusion hint off."""

import os


def is_fusion_enabled() -> bool:
    """Return False if the environment sets OWTJAX_FUSION=0, in which case traced programs are plain JAX.

    The variable is read while a function is traced, so set it before the process starts.
    """
    return os.environ.get("OWTJAX_FUSION") != "0"
