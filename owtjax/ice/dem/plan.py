"""The static sizes of a sheet: its window, its substep, and the capacity of its list of face contacts."""

import math
import os
from dataclasses import dataclass

from owtjax.environment.constants import GRAVITY, SEAWATER_DENSITY
from owtjax.errors import InputError
from owtjax.ice.coupling import COUPLING_STEP, IcePlan
from owtjax.ice.dem.lattice import ROW_SPACING, Lattice, compute_thickness_ratio
from owtjax.ice.dem.material import compute_stable_step
from owtjax.ice.dem.neighbours import DIRECTION_BIN_COUNT
from owtjax.ice.dem.sphere_properties import compute_sphere_properties
from owtjax.ice.dem.window import SheetWindow
from owtjax.ice.parameters import CONE_DIAMETER_RATIO, IceParameters

# The ice ahead of a vertical pile is the larger of these. Beside and behind it are fractions of that length.
UPSTREAM_RADII = 1.3
UPSTREAM_THICKNESSES = 10
LATERAL_FRACTION = 0.75
DOWNSTREAM_FRACTION = 0.25
# The ice ahead of and beside a cone, in flexural lengths. A plate breaks about three quarters of one from the cone.
UPSTREAM_FLEXURAL_LENGTHS = 1.75
LATERAL_FLEXURAL_LENGTHS = 1.5
CONTACTS_PER_LAYER = 3.0  # for each diameter of the face's upstream half
# Counts are rounded up to these, so that similar cases share a compiled program.
COLUMN_MULTIPLE = 4
ROW_MULTIPLE = 8
CONTACT_MULTIPLE = 64

BYTES_PER_SITE = 3000
ASSUMED_MEMORY = 16e9  # bytes, on a system without sysconf
MAX_SITE_COUNT = 2**31 / DIRECTION_BIN_COUNT  # the neighbour list's hash keys are int32


@dataclass(frozen=True, kw_only=True)
class SheetPlan(IcePlan):
    """The static values that fix the array shapes of a sheet."""

    window: SheetWindow
    contact_capacity: int  # spheres that may touch the structure at once


def plan_sheet(parameters: IceParameters, pile_diameter: float) -> SheetPlan:
    """Return the window and the steps for the nominal values of `parameters`, on a pile of `pile_diameter` (m).

    Raises:
        InputError: If the cone is narrower than the pile, or the window is too small for the structure or too large
            for the machine's memory.
    """
    thickness = parameters.get_nominal_value("thickness")
    radius = _get_waterline_radius(parameters, pile_diameter)
    window = _size_window(parameters, radius)
    _check_memory(window.lattice.site_count)
    if window.is_too_small(radius, thickness):
        raise InputError(
            f"ice.window_scale = {parameters.window_scale:g} gives a window too small for a structure of "
            f"{2 * radius:g} m: raise ice.window_scale.",
            parameter="ice.window_scale",
        )

    modulus = parameters.get_nominal_value("modulus")
    sphere = compute_sphere_properties(parameters, thickness, modulus, parameters.get_nominal_value("density"))
    stable_step = compute_stable_step(parameters.layers, sphere.inertia_scaling)
    max_substep = parameters.step_scale * stable_step * (sphere.mass / sphere.stiffness) ** 0.5
    max_step = COUPLING_STEP * parameters.step_scale
    return SheetPlan(
        max_step=max_step,
        substep_count=math.ceil(max_step / max_substep),
        window=window,
        contact_capacity=_size_contact_list(parameters, pile_diameter / 2, radius),
    )


def _round_up(value: float, multiple: int) -> int:
    """Return the smallest multiple of `multiple` that is at least `value`."""
    return multiple * math.ceil(value / multiple)


def _get_waterline_radius(parameters: IceParameters, pile_diameter: float) -> float:
    """Return the nominal radius in m of the cone in `parameters`, or without one half of `pile_diameter` (m)."""
    if parameters.cone_angle is None:
        return pile_diameter / 2
    cone_diameter = parameters.get_nominal_value("cone_diameter") or CONE_DIAMETER_RATIO * pile_diameter
    if cone_diameter <= pile_diameter:
        raise InputError(
            f'"ice.cone_diameter" is {cone_diameter:g} m, and must be more than the pile\'s, {pile_diameter:g} m.',
            parameter="ice.cone_diameter",
        )
    return cone_diameter / 2


def _size_window(parameters: IceParameters, radius: float) -> SheetWindow:
    """Return the window that holds the failure zone of the ice in `parameters` round a structure of `radius` (m)."""
    thickness = parameters.get_nominal_value("thickness")
    if parameters.cone_angle is None:
        upstream_margin = max(UPSTREAM_RADII * radius, UPSTREAM_THICKNESSES * thickness)
        lateral_margin = LATERAL_FRACTION * upstream_margin
        downstream_length = DOWNSTREAM_FRACTION * upstream_margin
    else:
        foundation_modulus = SEAWATER_DENSITY * GRAVITY
        flexural_length = (parameters.get_nominal_value("modulus") * thickness**3 / (12 * foundation_modulus)) ** 0.25
        upstream_margin = UPSTREAM_FLEXURAL_LENGTHS * flexural_length
        lateral_margin = LATERAL_FLEXURAL_LENGTHS * flexural_length
        # Rubble lasts until its sites leave the window, and needs that long to heap up.
        downstream_length = radius + lateral_margin

    upstream_length = parameters.window_scale * (radius + upstream_margin)
    half_width = parameters.window_scale * (radius + lateral_margin)
    downstream_length *= parameters.window_scale
    has_fixed_edges = parameters.edges == "fixed"
    if has_fixed_edges and parameters.get_nominal_value("stop") is not None:
        upstream_length += parameters.get_nominal_value("speed") * (
            parameters.get_nominal_value("stop") - parameters.get_nominal_value("start")
        )

    diameter = thickness / compute_thickness_ratio(parameters.layers)
    pile_offset = _round_up(upstream_length / diameter, COLUMN_MULTIPLE)
    row_count = _round_up(2 * half_width / (ROW_SPACING * diameter), ROW_MULTIPLE)
    column_count = pile_offset + _round_up(downstream_length / diameter + 1, COLUMN_MULTIPLE)
    return SheetWindow(Lattice(parameters.layers, row_count, column_count), pile_offset, has_fixed_edges)


def _size_contact_list(parameters: IceParameters, pile_radius: float, waterline_radius: float) -> int:
    """Return how many spheres may touch the face at once, with the cone's slope up to the pile. Radii are in m."""
    diameter = parameters.get_nominal_value("thickness") / compute_thickness_ratio(parameters.layers)
    contact_rows = CONTACTS_PER_LAYER * parameters.layers
    if parameters.cone_angle is not None:
        slope_length = (waterline_radius - pile_radius) / math.cos(
            math.radians(parameters.get_nominal_value("cone_angle"))
        )
        contact_rows += slope_length / diameter
    return _round_up(contact_rows * math.pi * (waterline_radius / diameter + 1), CONTACT_MULTIPLE)


def _check_memory(site_count: int) -> None:
    """Raise an InputError if `site_count` sites need over half of the machine's memory, or overflow an index."""
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if hasattr(os, "sysconf") else ASSUMED_MEMORY
    required_memory = site_count * BYTES_PER_SITE
    if required_memory > memory / 2 or site_count > MAX_SITE_COUNT:
        raise InputError(
            f"the ice would take {site_count:,} spheres and about {required_memory / 1e9:,.0f} GB, and this machine "
            f"has {memory / 1e9:.0f} GB.",
            advice='Use fewer ice.layers, a smaller ice.window_scale, or a reduced model (ice.model = "hendrikse"). '
            "Thin ice is costly, since its spheres are small.",
        )
