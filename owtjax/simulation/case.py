"""A case: everything that a run depends on, as validated tables that form one pytree."""

import math
from typing import Self

import jax
import pydantic
import tomli_w

from owtjax.environment.current import CurrentTable
from owtjax.environment.waves import WavesTable
from owtjax.environment.wind import WindTable
from owtjax.errors import InputError
from owtjax.floater import FloaterTable, MooringTable
from owtjax.ice import IceTable, get_ice_model
from owtjax.schema import Table, continuous_field, is_traced, static_field
from owtjax.simulation.initial import InitialTable
from owtjax.simulation.sensors import SensorTable
from owtjax.turbine import TurbineTable

CASE_FORMAT = 1
RANDOM_STREAMS = {"wind": 1, "waves": 2, "ice": 3}  # folded into the seed; stored cases depend on these numbers
MIN_INTERVAL_COUNT = 1 - 1e-9  # one sample interval, less an allowance for rounding
MAX_INTERVAL_COUNT = 2**31  # samples are indexed in int32
INTERVAL_TOLERANCE = 1e-6  # of a sample interval, so that rounding does not drop the last sample


class AnalysisTable(Table):
    """The span that statistics, fatigue and the forecast of `owtjax run` use."""

    start: float = static_field(0.0, "s", "Where the span starts. A run that ends before this is used whole.", ge=0)
    stop: float | None = static_field(None, "s", "Where the span stops; by default the end of the run.", gt=0)

    @pydantic.model_validator(mode="after")
    def _check_span_order(self) -> Self:
        """Raise InputError unless `stop` is unset or later than `start`."""
        if self.stop is not None and self.stop <= self.start:
            raise InputError(f"stop ({self.stop:g} s) must come after start ({self.start:g} s).", parameter="stop")
        return self


class ForecastTable(Table):
    """What `owtjax run` trains. A key with no value takes the setting of that structure's paper."""

    targets: tuple[str, ...] | None = static_field(None, "", "Channels to forecast: tower_top_x, or roll and heave.")
    inputs: tuple[str, ...] | None = static_field(None, "", "Channels that the models see; by default all.")
    horizon: int = static_field(70, "samples", "How far ahead to forecast.", ge=1)
    window: int | None = static_field(
        None, "samples", "The past that a forecast sees; by default it suits the span.", ge=2
    )
    budget: float | None = static_field(None, "s", "Caps each model's work at about this much of one core.", gt=0)
    model: str | None = static_field(None, "", "The model to save: f-transformer, or cnn-bilstm-attention.")
    decompose: str | None = static_field(None, "", "The decomposition: ceemdan-issa, or ceemdan-pearson.")
    compare: tuple[str, ...] | None = static_field(None, "", "Other models to score on the same origins.")

    @pydantic.field_validator("targets", "inputs", "compare", mode="before")
    @classmethod
    def _split_names(cls, names: object) -> object:
        """Return `names` as a list if it is a comma-separated string, or else unchanged."""
        if not isinstance(names, str):
            return names
        return [name.strip() for name in names.split(",") if name.strip()]


class Case(Table):
    """A monopile turbine or, if it has a `floater` table, a moored body. Change it with `set`."""

    duration: float = static_field(600.0, "s", "Simulated time.", gt=0)
    sample_rate: float = static_field(10.0, "Hz", "Rate of the record.", gt=0)
    seed: int = continuous_field(0, "", "Picks the wind, the sea and the ice's flaws.", ge=0, lt=2**32)
    analysis: AnalysisTable = AnalysisTable()
    forecast: ForecastTable = ForecastTable()
    sensors: tuple[SensorTable, ...] = ()
    initial: InitialTable = InitialTable()
    wind: WindTable = WindTable()
    ice: IceTable = IceTable(model="none")
    current: CurrentTable = CurrentTable()
    waves: WavesTable = WavesTable()
    turbine: TurbineTable = TurbineTable()
    floater: FloaterTable | None = None
    mooring: MooringTable = MooringTable()

    @pydantic.model_validator(mode="before")
    @classmethod
    def _default_to_no_wind(cls, values: object) -> object:
        """Return the raw `values` with a wind speed of 0 added, if they have a floater table and no wind table."""
        if isinstance(values, dict) and values.get("floater") is not None:
            return {"wind": {"speed": 0.0}, **values}
        return values

    @pydantic.model_validator(mode="after")
    def _check_sample_count(self) -> Self:
        """Raise InputError if `duration` and `sample_rate` give fewer than 2 samples, or more than int32 can index."""
        if not MIN_INTERVAL_COUNT <= self.duration * self.sample_rate < MAX_INTERVAL_COUNT:
            problem = f"duration={self.duration:g} s at sample_rate={self.sample_rate:g} Hz"
            raise InputError(f"{problem} must give from 2 to 2e9 samples.", parameter="duration")
        return self

    @pydantic.model_validator(mode="after")
    def _check_sensor_names(self) -> Self:
        """Raise InputError if two sensors have the same name."""
        names = [sensor.name for sensor in self.sensors]
        if duplicates := [name for name in names if names.count(name) > 1]:
            raise InputError(f'two sensors are named "{duplicates[0]}".', parameter="sensors")
        return self

    @pydantic.model_validator(mode="after")
    def _check_structure_tables(self) -> Self:
        """Raise InputError if a monopile case sets mooring keys, or a floater case has ice or turbine keys."""
        if self.floater is None:
            if _differs_from_defaults(self.mooring):
                problem = "mooring keys need a floater, and this case is a monopile turbine."
                raise InputError(problem, parameter="mooring")
            return self
        has_ice = get_ice_model(self.ice) is not None
        if has_ice or _differs_from_defaults(self.turbine):
            problem = "a case with a floater table cannot also have ice or a turbine."
            raise InputError(problem, parameter="ice.model" if has_ice else "turbine")
        return self

    @property
    def samples(self) -> int:
        """The sample count of the record, whose first sample is at time zero."""
        return math.floor(self.duration * self.sample_rate + INTERVAL_TOLERANCE) + 1

    def get_analysis_span(self) -> tuple[float, float]:
        """Return the start and stop in s of the part of `analysis` that the run covers, or else of the whole run."""
        end_time = (self.samples - 1) / self.sample_rate
        if self.analysis.start >= end_time:
            return 0.0, end_time
        return self.analysis.start, min(self.analysis.stop or end_time, end_time)

    def derive_random_key(self, stream: str) -> jax.Array:
        """Return the random key that the seed gives to a `stream`: "wind", "waves" or "ice"."""
        return jax.random.fold_in(jax.random.key(self.seed), RANDOM_STREAMS[stream])

    def to_toml(self) -> str:
        """Return the text of a case file that `load_case` reads back as this case."""
        unused_tables = ("mooring",) if self.floater is None else ("turbine", "ice")
        values = {name: value for name, value in self.to_dict().items() if name not in unused_tables}
        return tomli_w.dumps({"format": CASE_FORMAT, **values})


def _differs_from_defaults(table: Table) -> bool:
    """Return whether any key of `table` has a value other than its default. A traced table gives False."""
    return not is_traced(table) and table.to_dict() != type(table)().to_dict()
