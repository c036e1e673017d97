"""The checks of a case that every kind of structure makes."""

from collections.abc import Collection

from owtjax.errors import InputError
from owtjax.schema import is_traced
from owtjax.simulation.case import Case
from owtjax.simulation.initial import InitialTable
from owtjax.simulation.sensors import DEFAULT_UNITS
from owtjax.units import convert_units


def is_nonzero(value: object) -> bool:
    """Return whether a key's `value` is concrete, and neither None nor zero."""
    return value is not None and not is_traced(value) and bool(value != 0)


def check_initial_keys(case: Case, structure_name: str, supported_keys: Collection[str]) -> None:
    """Raise `InputError` if `case` sets a key of its `initial` table that is not among `supported_keys`."""
    for name in InitialTable.model_fields:
        if name != "undeflected" and name not in supported_keys and is_nonzero(case.initial.get(name)):
            raise InputError(
                f'"initial.{name}" does not apply to a {structure_name}.',
                parameter=f"initial.{name}",
                advice=f"It takes {', '.join(supported_keys)}.",
            )


def check_sensor_units(case: Case) -> None:
    """Raise `InputError` for a sensor of `case` whose unit does not measure its quantity."""
    for index, sensor in enumerate(case.sensors):
        default_unit = DEFAULT_UNITS[sensor.quantity]
        try:
            convert_units(1.0, default_unit, sensor.channel.unit)
        except InputError:
            raise InputError(
                f'sensor "{sensor.name}": "{sensor.unit}" is not a unit of {sensor.quantity}, as "{default_unit}" is.',
                parameter=f"sensors.{index}.unit",
            ) from None
