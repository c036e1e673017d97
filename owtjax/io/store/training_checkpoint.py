"""The state of an unfinished network training, in one file apart from any saved model."""

import math
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from owtjax.errors import InputError
from owtjax.forecast.window_decomposition import AnyArray
from owtjax.io.store.output import write_file_atomically

MIN_SAVE_INTERVAL = 2.0  # s


class TrainingCheckpoint:
    """A checkpoint in the .npz file at `path`. It is a cache, so a failure to read or write it never stops training."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._next_save_time = time.monotonic() + MIN_SAVE_INTERVAL

    def load_arrays(self) -> dict[str, np.ndarray] | None:
        """Return the saved arrays, with a warning that training resumes, or None if the file is absent or damaged."""
        try:
            with np.load(self.path, allow_pickle=False) as file:
                arrays = dict(file)
        except (OSError, ValueError, EOFError, BadZipFile):
            return None
        warnings.warn(f"resuming an interrupted training from step {arrays['history'][-1, 0]:,.0f}.", stacklevel=1)
        return arrays

    def save_arrays(self, collect_arrays: Callable[[], dict[str, AnyArray]]) -> None:
        """Write the result of `collect_arrays`, unless the last write was less than MIN_SAVE_INTERVAL ago."""
        if time.monotonic() < self._next_save_time:
            return
        try:
            with write_file_atomically(self.path) as temporary_path:
                np.savez(temporary_path, allow_pickle=False, **collect_arrays())
            self._next_save_time = time.monotonic() + MIN_SAVE_INTERVAL
        except (OSError, InputError) as error:
            warnings.warn(f"training continues, but cannot be resumed if it is interrupted: {error}", stacklevel=1)
            self._next_save_time = math.inf

    def delete_file(self) -> None:
        """Delete the checkpoint's file, if there is one."""
        with suppress(OSError):
            self.path.unlink()
