"""A window's components as extra input channels. Each window is decomposed alone, so no later sample affects it."""

from dataclasses import dataclass, replace
from typing import Self

import jax
import numpy as np

from owtjax import signal

type AnyArray = np.ndarray | jax.Array


@dataclass(frozen=True)
class WindowDecomposition:
    """Which inputs of a window are decomposed, and how. The field names are keys of `model.json`.

    Attributes:
        method: "ceemdan-issa" or "ceemdan-pearson".
        columns: The indices of the inputs to decompose.
        trials: CEEMDAN's number of noise trials.
        seed: The seed of CEEMDAN's noise.
        kept: For each of `columns`, which modes Pearson's filter sums into one channel. If it is empty, every mode is
            a channel.
    """

    method: str
    columns: tuple[int, ...]
    trials: int
    seed: int
    kept: tuple[tuple[bool, ...], ...] = ()

    def __call__(self, windows: AnyArray) -> AnyArray:
        """Return the components (batch, window, components) of `windows` (batch, window, inputs), column by column."""
        return self.convert_to_channels(self.compute_modes(windows))

    def compute_modes(self, windows: AnyArray) -> AnyArray:
        """Return the modes (batch, columns, modes, window) of `windows` (batch, window, inputs)."""
        signals = windows[:, :, np.array(self.columns)].swapaxes(1, 2).astype(jax.dtypes.canonicalize_dtype(float))
        batch_size, column_count, sample_count = signals.shape
        modes = signal.decompose_windows(
            signals.reshape(-1, sample_count), self.method, trials=self.trials, seed=self.seed
        )
        return modes.reshape(batch_size, column_count, -1, sample_count)

    def convert_to_channels(self, modes: AnyArray) -> AnyArray:
        """Return `modes` (batch, columns, modes, window) as (batch, window, components), after Pearson's filter."""
        if not self.kept:
            return modes.reshape(len(modes), -1, modes.shape[-1]).swapaxes(1, 2)
        filtered = [signal.keep_modes(modes[:, column], np.array(kept)) for column, kept in enumerate(self.kept)]
        return modes.__array_namespace__().stack(filtered, axis=-1)

    def fit_pearson_filter(self, modes: np.ndarray) -> Self:
        """Return a copy whose `kept` is chosen on training `modes` (batch, columns, modes, window).

        A method without Pearson's filter is returned unchanged.
        """
        if self.method != "ceemdan-pearson":
            return self
        kept = tuple(tuple(signal.choose_modes(column_modes).tolist()) for column_modes in modes.swapaxes(0, 1))
        return replace(self, kept=kept)
