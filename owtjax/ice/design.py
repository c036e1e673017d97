"""Design loads from the standards' formulas, as OpenFAST's IceFloe module states them. They are maxima, not means."""

import math

from scipy.special import ellipe, ellipk

from owtjax.environment.constants import HYDRODYNAMIC_GRAVITY
from owtjax.ice.parameters import CONE_DIAMETER_RATIO
from owtjax.ice.table import IceTable

ISO_COEFFICIENTS = {"Baltic": 1.8e6, "sub-Arctic": 2.4e6, "Arctic": 2.8e6}  # C_R, Pa
ROUND_SHAPE_FACTOR = 0.9
MOVING_CONTACT_FACTOR = 0.5
TRESCA_COEFFICIENT = 2.711  # Ralston's Y for Tresca's yield criterion
DEFAULT_CONE_ANGLE = 60.0  # degrees


def compute_iso_crushing_load(
    diameter: float, thickness: float, coefficient: float = ISO_COEFFICIENTS["Baltic"]
) -> float:
    """Return ISO 19906's global crushing load in N: C_R D h (h / 1 m)ⁿ (D / h)^−0.16, with n = min(h / 5 − 0.5, −0.3).

    D is the pile's `diameter` (m), h the ice's `thickness` (m), and C_R the strength `coefficient` (Pa).
    """
    exponent = min(-0.3, -0.5 + thickness / 5)
    return coefficient * diameter * thickness * thickness**exponent * (diameter / thickness) ** -0.16


def compute_korzhavin_load(diameter: float, thickness: float, strength: float) -> float:
    """Return IEC 61400-3's crushing load in N on a round pile of `diameter` (m).

    The ice is moving, and has a `thickness` in m and a crushing `strength` in Pa.
    """
    aspect_factor = math.sqrt(1 + 5 * thickness / diameter)
    return ROUND_SHAPE_FACTOR * MOVING_CONTACT_FACTOR * aspect_factor * diameter * thickness * strength


def compute_ralston_load(
    diameter: float,
    top_diameter: float,
    angle: float,
    thickness: float,
    flexural_strength: float,
    friction: float,
    density: float,
    ride_up_thickness: float | None = None,
) -> float:
    """Return Ralston's horizontal load in N on an upward-breaking cone: breaking plus ride-up.

    Args:
        diameter: Of the cone at the waterline, in m.
        top_diameter: Of the cone at its top, in m.
        angle: Of the cone, in degrees from the horizontal.
        thickness: Of the ice, in m.
        flexural_strength: Of the ice, in Pa.
        friction: Of the ice on the cone.
        density: Of the ice, in kg/m³.
        ride_up_thickness: Of the ice on the cone, in m; by default two sheets.
    """
    if ride_up_thickness is None:
        ride_up_thickness = 2 * thickness
    slope = math.radians(angle)
    sin, cos, tan = math.sin(slope), math.cos(slope), math.tan(slope)
    specific_weight = density * HYDRODYNAMIC_GRAVITY  # 9.81 m/s², which reproduces the loads that IceFloe logs
    friction_factor = (sin + slope / cos) / (math.pi / 2 * sin**2 + 2 * friction * slope * cos)

    weight_ratio = specific_weight * diameter**2 / (4 * flexural_strength * thickness)
    crack_ratio = 1 + 1 / math.sqrt(3 * weight_ratio + TRESCA_COEFFICIENT / 2)  # ring crack radius / cone radius
    hinge_term = (1 + TRESCA_COEFFICIENT * crack_ratio * math.log(crack_ratio)) / (crack_ratio - 1)
    weight_term = weight_ratio * (crack_ratio - 1) * (crack_ratio + 2)
    breaking_load = flexural_strength * thickness**2 / 3 * tan * (hinge_term + weight_term)

    ride_up_weight = specific_weight * ride_up_thickness * (diameter**2 - top_diameter**2) / (4 * cos)
    sliding_factor = sin + friction * ellipk(sin**2) * cos
    ride_up_load = ride_up_weight * (tan + friction * (ellipe(sin**2) - sliding_factor * friction_factor * cos))
    return float((breaking_load + ride_up_load) / (1 - friction * friction_factor))


def design_loads(table: IceTable, diameter: float) -> dict[str, float]:
    """Compute the design loads of ISO 19906, Korzhavin and Ralston for a case's ice.

    Args:
        table: A case's [ice] table.
        diameter: Of the pile at the waterline, in m.

    Returns:
        Each load in N by its label. Ralston's is for the table's cone, and then comes first; without a cone it is for
        one of 60°, and comes last.
    """
    thickness = float(table.thickness)
    resolved = table.resolve_defaults(diameter)
    crushing_loads = {
        f"ISO 19906, {sea} (C_R = {coefficient / 1e6:g} MPa)": compute_iso_crushing_load(
            diameter, thickness, coefficient
        )
        for sea, coefficient in ISO_COEFFICIENTS.items()
    }
    strength = float(table.strength)
    crushing_loads[f"Korzhavin ({strength / 1e6:.3g} MPa)"] = compute_korzhavin_load(diameter, thickness, strength)

    cone_diameter = float(resolved.get("cone_diameter", CONE_DIAMETER_RATIO * diameter))
    angle = float(table.cone_angle or DEFAULT_CONE_ANGLE)
    ralston_load = compute_ralston_load(
        diameter=cone_diameter,
        top_diameter=diameter,
        angle=angle,
        thickness=thickness,
        flexural_strength=float(resolved["flexural_strength"]),
        friction=float(table.friction),
        density=float(table.density),
    )
    bending_loads = {f"Ralston, on a {angle:g}° cone of {cone_diameter:.3g} m": ralston_load}
    return crushing_loads | bending_loads if table.cone_angle is None else bending_loads | crushing_loads
