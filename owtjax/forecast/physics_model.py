"""What a physics model stores beside its regression: its case, and how the case is paired with records.

The field names are keys of `model.json`, under "training" and "physics".
"""

from typing import Literal

import pydantic


class StoredKalmanFilter(pydantic.BaseModel, frozen=True):
    """A steady-state Kalman filter that keeps a case's state in step with a record's sensors.

    Attributes:
        sensors: The case's channel for each channel of the record that the filter reads.
        gain: The Kalman gain, with a row for each state and a column for each channel.
        limit: The bound on each channel's innovation, in the channel's unit.
    """

    sensors: dict[str, str]
    gain: list[list[float]]
    limit: list[float]


class PhysicsModel(pydantic.BaseModel, frozen=True):
    """The simulation behind a forecaster that was trained with `model="physics"`.

    Attributes:
        case: The calibrated case, as TOML.
        match: The user's pairing of the record's channel names with the case's.
        previewed: The case's channel for each target whose simulation is an input of the regression. It is empty if
            the case has no wind or wave file, and so was simulated only in training.
        filter: The Kalman filter, if the case has such a file and no breaking ice.
        scored_on: Where the scores come from, if the regression was fitted to simulated runs.
    """

    case: str
    match: dict[str, str]
    previewed: dict[str, str] = {}
    filter: StoredKalmanFilter | None = None
    scored_on: Literal["the record", "simulated runs"] | None = None
