"""The result of a calibration."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float

from owtjax.dynamics import Load
from owtjax.simulation.case import Case
from owtjax.simulation.record_simulator import ChannelSeries, ObservedRecord


class Estimate(NamedTuple):
    """A fitted value and the ends of its 90% confidence interval, in the key's unit."""

    value: float
    lower: float
    upper: float


@dataclass(frozen=True)
class Comparison:
    """One record, with the model's prediction of it before and after the fit.

    Attributes:
        observed: The record's compared channels, in the model's units.
        method: Whether time series or spectra were matched.
        before: The model's channels at the start values, with shape (channels, samples).
        after: The model's channels at the fitted values, with the same shape.
        masked: The (low, high) frequency bands in Hz that the objective excluded.
    """

    observed: ObservedRecord
    method: Literal["series", "spectra"]
    before: ChannelSeries
    after: ChannelSeries
    masked: tuple[tuple[float, float], ...]


@dataclass(frozen=True, repr=False)
class Calibration:
    """The fitted case and forces. `calibration["turbine.stiffness_scale"]` is that key's `Estimate`.

    Attributes:
        case: The case with the fitted values.
        forces: The user's loads with the fitted values, by name, as `simulate` takes them.
        table: By key: unit, start, value, and the 90% interval's lower and upper end.
        correlation: The correlation matrix of the estimates, with shape (keys, keys).
        errors: The relative error before and after the fit, with a row for each record and channel.
        comparisons: The observed and predicted series of each record.
        converged: Whether the search met its stopping criterion.
        cautions: Messages on unidentifiable parameters, active bounds and channels that the best fit misses.
        notes: Messages on what was compared, and on what was assumed.
        iterations: The number of iterations of the search.
        run_count: The number of simulations without derivatives.
        derivative_count: The number of exact derivatives of a simulation: one for each key of each Jacobian.
    """

    case: Case
    forces: dict[str, Load]
    table: pd.DataFrame
    correlation: Float[np.ndarray, "keys keys"]
    errors: pd.DataFrame
    comparisons: list[Comparison]
    converged: bool
    cautions: list[str]
    notes: list[str]
    iterations: int
    run_count: int
    derivative_count: int

    def __getitem__(self, key: str) -> Estimate:
        """Return the estimate of the fitted dotted `key`."""
        return Estimate(*map(float, self.table.loc[key, list(Estimate._fields)]))

    @property
    def values(self) -> dict[str, float]:
        """The fitted value of each key."""
        return self.table["value"].to_dict()

    def to_dict(self) -> dict[str, dict[str, float]]:
        """Return each key's "value", "lower" and "upper", as `calibrate --json` prints them."""
        return {key: self[key]._asdict() for key in self.table.index}

    def __repr__(self) -> str:
        """Return the table of estimates, followed by the notes and cautions."""
        table = self.table.to_string(float_format="{:.5g}".format, index_names=False)
        return "\n".join([table, "Lower and upper bound a 90% interval.", *self.notes, *self.cautions])
