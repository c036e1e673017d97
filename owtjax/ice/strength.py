"""Määttänen's crushing strength, which depends on how fast the ice is loaded: the monopile paper's equations 6 and 7.

    σc = σ0 √(1 m² / A) (2 + 7.8 s − 18.57 s² + 13 s³ − 2.91 s⁴) / 2,    s = 0.2915 (v − ẋ) / v_t

The curve is for σ0 = 2 MPa, with the stress rate s in MPa/s. It peaks at 1.5 times its value at rest at the transition
speed v_t, and is held at its minimum, 0.5 times, from 4.56 v_t on. Source: Määttänen (1998), with the limits that
OpenFAST's IceFloe gives it.
"""

import math

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Scalar

from owtjax.ice.type_aliases import RealScalar

MAX_FLAKE_RATIO = 1.5  # the largest gap that a local failure leaves, over the compression at which it fails
PEAK_STRENGTH_RATIO = 1.4985  # the curve's maximum
CURVE_STRENGTH = 2.0  # MPa, the σ0 for which the polynomial is stated
PEAK_STRESS_RATE = 0.2914592  # MPa/s
BRITTLE_STRESS_RATE = 1.3287178  # MPa/s
RETREAT_STRESS_RATE = -0.5  # MPa/s; the curve is far below zero here


def compute_transition_speed(width: RealScalar) -> RealScalar:
    """Return the speed in m/s at which 2 MPa ice is strongest, for a loaded `width` w in m.

    It solves the monopile paper's equation 7, s = (v − ẋ) 8 σ0 / (π w), at the stress rate of the curve's peak.
    """
    return PEAK_STRESS_RATE * math.pi * width / (8 * CURVE_STRENGTH)


def apply_size_effect(strength: RealScalar, area: RealScalar) -> Scalar:
    """Return σ0 √(1 m² / A) in Pa: the reference `strength` (Pa) reduced for a loaded `area` (m²)."""
    return jnp.divide(strength, jnp.sqrt(area))


def compute_strength_ratio(speed_ratio: ArrayLike) -> Array:
    """Return Määttänen's crushing strength over its value at rest, at `speed_ratio` = (v − ẋ) / v_t.

    This is the polynomial of the monopile paper's equation 6. It is negative where the structure retreats fast enough
    to open a gap.
    """
    rate = jnp.clip(PEAK_STRESS_RATE * speed_ratio, RETREAT_STRESS_RATE, BRITTLE_STRESS_RATE)
    return (2 + rate * (7.8 + rate * (-18.57 + rate * (13 - 2.91 * rate)))) / CURVE_STRENGTH
