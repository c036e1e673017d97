import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from owtjax import InputError
from owtjax.units import compute_froude_factor, convert_units, parse_unit


@pytest.mark.parametrize(
    ("unit", "to", "expected"),
    [
        ("g", "m/s^2", 9.80665),
        ("mg", "m s-2", 9.80665e-3),
        ("mm/s²", "ms^-2", 1e-3),
        ("kNm", "N m", 1e3),
        ("kN-m", "N*m", 1e3),
        ("MN·m", "KN-M", 1e3),
        ("kW", "W", 1e3),
        ("RPM", "rad/s", math.pi / 30),
        ("rpm", "°/s", 6),
        ("rad", "degrees", 180 / math.pi),
        ("µε", "-", 1e-6),
        ("microstrain", "µm/m", 1),
        ("N/mm2", "MPa", 1),
        ("knots", "km/h", 1.852),
        ("counts", "counts", 1),
    ],
)
def test_conversions_match_their_definitions(unit, to, expected):
    np.testing.assert_allclose(convert_units(np.array([1.0, -2.0]), unit, to), [expected, -2 * expected], rtol=1e-12)


@pytest.mark.parametrize(
    ("unit", "to"), [("kN", "kNm"), ("deg", "-"), ("mN", "MN"), ("nm", "Nm"), ("", "m"), ("V", "m")]
)
def test_unknown_or_incompatible_units_raise(unit, to):
    with pytest.raises(InputError, match=r"unit|different things"):
        convert_units(1.0, unit, to)


@pytest.mark.parametrize(
    ("unit", "power", "has_mass"),
    [
        ("s", 0.5, 0),
        ("mm", 1, 0),
        ("m/s", 0.5, 0),
        ("g", 0, 0),
        ("deg", 0, 0),
        ("rpm", -0.5, 0),
        ("N", 3, 1),
        ("kNm", 4, 1),
        ("W", 3.5, 1),
        ("Pa", 1, 1),
    ],
)
def test_froude_factors_match_the_textbook_table(unit, power, has_mass):
    assert compute_froude_factor(unit, 30, 1.025) == pytest.approx(30**power * 1.025**has_mass)


@given(st.text("mskNg/^*-123 ()°", max_size=60))
def test_arbitrary_text_parses_to_none_or_finite_factor(text):
    unit = parse_unit(text)
    assert unit is None or 0 < unit.si_factor < math.inf
