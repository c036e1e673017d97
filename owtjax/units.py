"""Units as structural and ocean engineers write them: conversion, and Froude scaling.

A unit is a product of symbols with whole powers, in any usual spelling: `kN-m`, `kNm`, `N*m`, `m/s^2`, `m/s²`,
`m s-2`. Here `g` is standard gravity, never a gram, and `Nm` is never a nanometre. An angle is a dimension of its own,
so degrees cannot be mistaken for a strain.
"""

import math
import re
import unicodedata
from functools import cache
from typing import NamedTuple, Protocol, Self

from owtjax.errors import InputError


class Dimensions(NamedTuple):
    """The exponents of the base dimensions."""

    mass: int = 0
    length: int = 0
    time: int = 0
    angle: int = 0
    temperature: int = 0


class PhysicalUnit(NamedTuple):
    """A unit: its value in SI units, and its dimensions."""

    si_factor: float
    dimensions: Dimensions


class SupportsScaling(Protocol):
    """A number, or an array of NumPy, JAX, pandas or xarray."""

    def __mul__(self, factor: float, /) -> Self: ...


# Each key of an inner table lists the spellings of one unit, separated by spaces.
_SI_FACTORS_BY_DIMENSIONS: dict[Dimensions, dict[str, float]] = {
    Dimensions(): {"1 strain": 1, "% percent": 1e-2, "microstrain ustrain ue uε ueps ppm": 1e-6},
    Dimensions(mass=1): {"kg": 1, "t tonne tonnes": 1e3},
    Dimensions(length=1): {
        "m metre metres meter meters": 1,
        "km": 1e3,
        "cm": 1e-2,
        "mm": 1e-3,
        "um": 1e-6,
        "ft": 0.3048,
        "in inch": 0.0254,
    },
    Dimensions(time=1): {
        "s sec secs second seconds": 1,
        "ms msec millis millisecond milliseconds": 1e-3,
        "us usec micros microseconds": 1e-6,
        "ns nanoseconds": 1e-9,
        "min minute minutes": 60,
        "h hr hour hours": 3600,
        "d day days": 86400,
    },
    Dimensions(time=-1): {"Hz": 1, "kHz": 1e3},
    Dimensions(angle=1): {
        "rad radian radians": 1,
        "mrad": 1e-3,
        "urad": 1e-6,
        "rev": math.tau,
        "deg degree degrees °": math.pi / 180,
    },
    Dimensions(angle=1, time=-1): {"rpm": math.tau / 60, "dps": math.pi / 180},
    Dimensions(length=1, time=-1): {"mps": 1, "kt kts knot knots": 1852 / 3600},
    Dimensions(length=1, time=-2): {"g": 9.80665, "mg": 9.80665e-3, "ug": 9.80665e-6, "gal": 1e-2},
    Dimensions(mass=1, length=1, time=-2): {
        "N": 1,
        "kN": 1e3,
        "MN": 1e6,
        "kgf": 9.80665,
        "tf": 9806.65,
        "lbf": 4.4482216152605,
    },
    Dimensions(mass=1, length=2, time=-2): {"Nm J": 1, "Nmm": 1e-3, "kNm kJ": 1e3, "MNm MJ": 1e6, "kWh": 3.6e6},
    Dimensions(mass=1, length=2, time=-3): {"W": 1, "kW": 1e3, "MW": 1e6},
    Dimensions(mass=1, length=-1, time=-2): {"Pa": 1, "hPa mbar": 1e2, "kPa": 1e3, "bar": 1e5, "MPa": 1e6, "GPa": 1e9},
    Dimensions(temperature=1): {"degC °C": 1},
}
_UNITS_BY_SYMBOL = {
    symbol: PhysicalUnit(si_factor, dimensions)
    for dimensions, si_factors in _SI_FACTORS_BY_DIMENSIONS.items()
    for spellings, si_factor in si_factors.items()
    for symbol in spellings.split()
}
_UNITS_BY_LOWER_CASE_SYMBOL = {symbol.lower(): unit for symbol, unit in _UNITS_BY_SYMBOL.items()}
# Symbols in which letter case could change the prefix: mN is not MN, nor nm Nm.
_CASE_SENSITIVE_SYMBOL = re.compile(r"m[NWJP].*|M[a-z]|nm|Mg")
_SYMBOL_WITH_EXPONENT = re.compile(r"[ *.·⋅-]*([A-Za-z°%ε]+|1)(?:(?:\^|\*\*)?(-?[1-9]))?")
_MAX_UNIT_LENGTH = 40  # characters, which keeps the SI factor finite


@cache
def parse_unit(unit: str) -> PhysicalUnit | None:
    """Return the SI factor and dimensions of `unit`, or None if it is empty or unknown. `-` is a pure number."""
    text = unicodedata.normalize("NFKC", unit.replace("º", "°")).replace("μ", "u").replace("−", "-").strip()
    text = re.sub(r"^ms(?=\^?-[12])", "m s", text)  # ms-1 is a speed, not a rate per millisecond
    if text == "-":
        return PhysicalUnit(1, Dimensions())
    if len(text) > _MAX_UNIT_LENGTH:
        return None
    result = PhysicalUnit(1.0, Dimensions())
    for index, product in enumerate(part.strip(" ()") for part in text.split("/")):
        if not product or _SYMBOL_WITH_EXPONENT.sub("", product):
            return None
        sign = 1 if index == 0 else -1  # every product after a slash is a divisor
        for symbol, exponent in _SYMBOL_WITH_EXPONENT.findall(product):
            factor = _find_symbol(symbol)
            if factor is None:
                return None
            result = _multiply_units(result, factor, sign * int(exponent or 1))
    return result


def is_time_unit(unit: str) -> bool:
    """Return whether `unit` is a known unit of time, such as "ms" or "hours"."""
    parsed = parse_unit(unit)
    return parsed is not None and parsed.dimensions == Dimensions(time=1)


def convert_units[Values: SupportsScaling](values: Values, unit: str, to: str) -> Values:
    """Return `values` converted from `unit` into the unit `to`.

    Raise `InputError` if the two differ, and either is unknown or their dimensions differ.
    """
    if unit == to:
        return values
    source = _parse_known_unit(unit)
    target = _parse_known_unit(to)
    if source.dimensions != target.dimensions:
        raise InputError(f'cannot convert "{unit}" to "{to}": they measure different things.')
    return values * (source.si_factor / target.si_factor)


def compute_froude_factor(unit: str, scale: float, density_ratio: float = 1.0) -> float:
    """Return the full-scale value divided by the model value, for a quantity in `unit` on a model at 1:`scale`.

    With λ = `scale` and ρ = `density_ratio` (full scale over model), length scales as λ, time as √λ and mass as ρλ³.
    """
    dimensions = _parse_known_unit(unit).dimensions
    return density_ratio**dimensions.mass * scale ** (3 * dimensions.mass + dimensions.length + dimensions.time / 2)


def _find_symbol(symbol: str) -> PhysicalUnit | None:
    """Return the unit that one `symbol` stands for, or None. Letter case is ignored (KN, RPM) where that is safe."""
    if symbol in _UNITS_BY_SYMBOL or _CASE_SENSITIVE_SYMBOL.fullmatch(symbol):
        return _UNITS_BY_SYMBOL.get(symbol)
    return _UNITS_BY_LOWER_CASE_SYMBOL.get(symbol.lower())


def _multiply_units(left: PhysicalUnit, right: PhysicalUnit, exponent: int) -> PhysicalUnit:
    """Return the unit `left` × `right` ** `exponent`."""
    pairs = zip(left.dimensions, right.dimensions, strict=True)
    dimensions = Dimensions(*(left_power + exponent * right_power for left_power, right_power in pairs))
    return PhysicalUnit(left.si_factor * right.si_factor**exponent, dimensions)


def _parse_known_unit(unit: str) -> PhysicalUnit:
    """Return the SI factor and dimensions of `unit`, or raise `InputError` if it is empty or unknown."""
    parsed = parse_unit(unit)
    if parsed is None:
        raise InputError(
            f'the unit "{unit}" is not known.' if unit else "a channel has no unit.",
            parameter="units",
            advice="Give it with --unit NAME=UNIT, as in m, m/s^2, g, deg, rpm, kN, kN-m or -.",
        )
    return parsed
