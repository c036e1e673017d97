"""What can be wrong with a monopile case, once its turbine is known."""

import jax.numpy as jnp
from jaxtyping import Scalar

from owtjax.channels import Fault
from owtjax.errors import InputError
from owtjax.schema import fill_default, is_traced
from owtjax.simulation.builder import NamedForces
from owtjax.simulation.case import Case
from owtjax.simulation.checks import check_initial_keys, check_sensor_units, is_nonzero
from owtjax.simulation.initial import TURBINE_KEYS
from owtjax.turbine.assembly import HEIGHT_TOLERANCE
from owtjax.turbine.design import Design

SOLID_PILE = Fault(
    "turbine.solid_pile",
    "the pile's wall is thicker than its radius. Check turbine.pile_thickness and turbine.pile_diameter",
)


def check_monopile_case(case: Case, design: Design) -> None:
    """Raise `InputError` for the first mistake in the concrete values of `case`."""
    _check_geometry(case, design)
    check_initial_keys(case, "turbine", TURBINE_KEYS)
    if case.turbine.parked and is_nonzero(case.initial.rotor_speed):
        raise InputError(
            "a parked rotor cannot turn.",
            parameter="initial.rotor_speed",
            advice="Leave out initial.rotor_speed, or set turbine.idling instead.",
        )
    for index, sensor in enumerate(case.sensors):
        if sensor.point is not None:
            raise InputError(
                f'sensor "{sensor.name}" has a point, which is for a floater.',
                parameter=f"sensors.{index}.point",
                advice="Give it a height.",
            )
        if sensor.is_vertical:
            raise InputError(
                f'sensor "{sensor.name}" points along z, but the support only bends.',
                parameter=f"sensors.{index}.direction",
                advice="Use x, y or an angle.",
            )
    check_sensor_units(case)


def detect_geometry_faults(case: Case, design: Design, forces: NamedForces) -> dict[Fault, Scalar]:
    """Flag heights that are off the support, and a solid pile, among values that are known only in compiled code."""
    heights = _get_heights(case) | {f"{name}.height": getattr(force, "height", None) for name, force in forces.items()}
    faults = {SOLID_PILE: jnp.any(2 * design.pile.thicknesses > design.pile.diameters)}
    for key, height in heights.items():
        if height is not None:
            fault = Fault(f"{key}.out_of_range", f"{key} is not between the mudline and the tower top")
            faults[fault] = (height < -design.water_depth - HEIGHT_TOLERANCE) | (height > design.top + HEIGHT_TOLERANCE)
    return faults


def _check_geometry(case: Case, design: Design) -> None:
    """Raise `InputError` for a concrete height that is off the support, or a pile with no hollow."""
    top = float(design.top)
    depth = fill_default(case.turbine.water_depth, design.water_depth)
    for key, height in _get_heights(case).items():
        if not is_traced((height, depth)) and not -depth - HEIGHT_TOLERANCE <= height <= top + HEIGHT_TOLERANCE:
            raise InputError(
                f'"{key}" cannot be {height:g}: the structure runs from the mudline at {-depth:g} m to the tower top '
                f"at {top:g} m.",
                parameter=key,
            )
    diameter = fill_default(case.turbine.pile_diameter, design.waterline_diameter)
    thickness = fill_default(case.turbine.pile_thickness, design.waterline_thickness)
    if not is_traced((diameter, thickness)) and 2 * thickness > diameter:
        raise InputError(f"{SOLID_PILE.message}.", parameter="turbine.pile_thickness")


def _get_heights(case: Case) -> dict[str, float]:
    """Return the height in m of each sensor, damper and recorded force of `case` that gives one, by its dotted key."""
    turbine = case.turbine
    heights = {f"sensors.{index}.height": sensor.height for index, sensor in enumerate(case.sensors)}
    heights |= {f"turbine.dampers.{index}.height": damper.height for index, damper in enumerate(turbine.dampers)}
    if turbine.mass_damper is not None:
        heights["turbine.mass_damper.height"] = turbine.mass_damper.height
    if turbine.force.file:
        heights["turbine.force.height"] = turbine.force.height
    return {key: height for key, height in heights.items() if height is not None}
