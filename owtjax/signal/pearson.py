"""The platform paper's filter: keep the modes whose Pearson correlation with the signal is at least 0.2 in magnitude.

    r = Σ (c − mean c)(x − mean x) / √(Σ (c − mean c)² Σ (x − mean x)²)      for a component c of the signal x

Choosing and applying are separate steps, so that a forecaster chooses on its training data alone.
"""

from numpy.typing import ArrayLike

from owtjax.errors import InputError
from owtjax.signal.samples import Samples, get_array_module

CORRELATION_THRESHOLD = 0.2


def compute_mode_correlations(components: ArrayLike) -> Samples:
    """Return each component's Pearson correlation with the signal, which is their sum.

    Args:
        components: (rows, samples), or (windows, rows, samples), whose windows are pooled.

    Returns:
        The correlations, (rows,). A constant row has 0.

    Raises:
        InputError: `components` is empty, or has another number of axes.
    """
    xp = get_array_module(components)
    rows = xp.asarray(components)
    if rows.ndim not in (2, 3) or 0 in rows.shape:
        raise InputError(
            f"expected (rows, samples) or (windows, rows, samples), but the shape is {rows.shape}.",
            parameter="components",
        )
    rows = xp.moveaxis(rows, -2, 0).reshape(rows.shape[-2], -1)
    rows = rows - rows[:, :1]  # makes a constant row exactly zero
    rows = rows - rows.mean(axis=1, keepdims=True)
    max_magnitude = xp.abs(rows).max()  # relative to it, the squares cannot overflow
    rows = rows / xp.where(max_magnitude > 0, max_magnitude, 1)
    signal = rows.sum(axis=0)
    energy_products = (rows**2).sum(axis=1) * (signal**2).sum()
    return (rows * signal).sum(axis=1) / xp.sqrt(xp.where(energy_products > 0, energy_products, 1))


def choose_modes(components: ArrayLike, threshold: float = CORRELATION_THRESHOLD) -> Samples:
    """Return which components the Pearson filter keeps.

    Args:
        components: (rows, samples), or (windows, rows, samples), whose windows are pooled.
        threshold: The least magnitude of a kept row's correlation with the sum of the rows.

    Returns:
        A boolean for each row, (rows,). The best-correlated row is always kept.

    Raises:
        InputError: `components` is empty, or has another number of axes.
    """
    magnitudes = get_array_module(components).abs(compute_mode_correlations(components))
    return (magnitudes >= threshold) | (magnitudes == magnitudes.max())


def keep_modes(components: ArrayLike, kept: ArrayLike) -> Samples:
    """Return the filtered signal: the sum of the kept components and of the other components' means.

    Args:
        components: (..., rows, samples), in any unit.
        kept: A boolean for each row, (rows,), as `choose_modes` gives.

    Returns:
        The signal, (..., samples), in the unit of `components`.

    Raises:
        InputError: `kept` does not have one entry for each row.
    """
    xp = get_array_module(components, kept)
    rows = xp.asarray(components)
    is_kept = xp.asarray(kept, bool)
    if is_kept.shape != rows.shape[-2:-1]:
        raise InputError(
            f"kept has {is_kept.size} entries, but the components have the shape {rows.shape}.", parameter="kept"
        )
    return xp.where(is_kept[:, None], rows, rows.mean(axis=-1, keepdims=True)).sum(axis=-2)
