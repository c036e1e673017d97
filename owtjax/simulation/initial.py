"""How a run starts: in equilibrium, unless this table says otherwise."""

from owtjax.schema import Table, continuous_field, static_field

TURBINE_KEYS = ("tower_top_x", "tower_top_y", "waterline_x", "waterline_y", "azimuth", "rotor_speed", "blade_pitch")


class InitialTable(Table):
    """Offsets are added to the equilibrium, or with `undeflected` to the unloaded shape."""

    undeflected: bool = static_field(False, "", "Start straight and at rest, with blade 1 up.")
    rotor_speed: float | None = continuous_field(None, "rpm", "Rotor speed; the steady one if not given.", ge=0, le=100)
    blade_pitch: float | None = continuous_field(
        None, "deg", "Blade pitch; the steady one if not given.", ge=-10, le=90
    )
    azimuth: float = continuous_field(0.0, "deg", "Angle of blade 1 from upright, clockwise looking downwind.")
    tower_top_x: float = continuous_field(0.0, "m", "Tower-top offset, in the shape of the first fore-aft mode.")
    tower_top_y: float = continuous_field(0.0, "m", "Tower-top offset, in the shape of the first side-side mode.")
    waterline_x: float = continuous_field(0.0, "m", "Pile offset, as if pulled along x at the waterline.")
    waterline_y: float = continuous_field(0.0, "m", "Pile offset, as if pulled along y at the waterline.")
    surge: float = continuous_field(0.0, "m", "The floater's offset along x.")
    sway: float = continuous_field(0.0, "m", "The floater's offset along y.")
    heave: float = continuous_field(0.0, "m", "The floater's offset along z.")
    roll: float = continuous_field(0.0, "deg", "The floater's rotation about x.")
    pitch: float = continuous_field(0.0, "deg", "The floater's rotation about y.")
    yaw: float = continuous_field(0.0, "deg", "The floater's rotation about z.")
