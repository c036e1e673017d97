"""Gradient feature importance: the mean |∂forecast/∂sample|, both in standard deviations, as in the platform paper."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from owtjax.forecast.forecaster import Forecaster
from owtjax.forecast.scores import choose_key_leads


def compute_importance(forecaster: Forecaster, windows: np.ndarray) -> np.ndarray:
    """Return the mean |∂forecast/∂sample| over scaled `windows` and a few leads, as (targets, lags, inputs).

    Lag 0 is the origin. A change in a decomposed sample is shared equally among its components, since sifting is not
    smooth.
    """
    layout = forecaster.layout
    decomposition = forecaster.predictor.decomposition
    components = None if decomposition is None else decomposition(windows)

    def perturb_components(components: Array, perturbation: Array) -> Array:
        """Return `components` with the windows' `perturbation` shared equally among each decomposed channel's rows."""
        row_count = components.shape[-1] // len(layout.primary_columns)
        return (
            components + jnp.repeat(perturbation[..., np.array(layout.primary_columns)], row_count, axis=-1) / row_count
        )

    @jax.jit
    def compute_sensitivity(
        predictor: Callable[[Array, Array | None], Array],
        windows: Array,
        components: Array | None,
        lead: int,
        target: int,
    ) -> Array:
        """Return the mean |∂forecast/∂sample| of one `target` at one `lead`, as (lags, inputs)."""

        def sum_forecasts(perturbation: Array) -> Array:
            """Return the sum over the batch of the forecasts from `windows` + `perturbation`."""
            perturbed = None if components is None else perturb_components(components, perturbation)
            return predictor(windows + perturbation, perturbed)[:, lead - 1, target].sum()

        gradient = jax.grad(sum_forecasts)(jnp.zeros_like(windows))
        return jnp.abs(gradient).mean(axis=0)[::-1]

    arguments = jax.device_put((forecaster.predictor, windows, components))
    sensitivities = [
        [compute_sensitivity(*arguments, lead, target) for lead in choose_key_leads(layout.horizon)]
        for target in range(len(layout.targets))
    ]
    return np.array(sensitivities).mean(axis=1)
