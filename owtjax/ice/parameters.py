"""The keys of the [ice] table, as the models read them. `IceTable` adds the choice of model."""

from typing import Literal, Self

import pydantic

from owtjax.schema import Table, continuous_field, is_traced, static_field

CONE_DIAMETER_RATIO = 4 / 3  # the default cone's diameter at the waterline, over the pile's


class IceParameters(Table):
    """The ice's properties and the models' numerical settings."""

    model: str
    thickness: float = continuous_field(0.4, "m", "Thickness of the sheet.", sizing=True, ge=0.01, le=5)
    speed: float = continuous_field(0.02, "m/s", "Drift speed.", sizing=True, ge=0, le=2)
    heading: float = continuous_field(0.0, "deg", "Direction of the drift, from x toward y.")
    start: float = continuous_field(0.0, "s", "When the ice reaches the pile.", sizing=True, ge=0)
    stop: float | None = continuous_field(
        None, "s", "When the ice is gone; by default it stays to the end.", sizing=True, gt=0
    )
    ramp: float = continuous_field(0.0, "s", "Time over which the load is scaled up from zero after the start.", ge=0)
    strength: float = continuous_field(
        2e6, "Pa", "Reference crushing strength; the load scales with it.", ge=1e4, le=2e7
    )
    transition_speed: float | None = continuous_field(
        None,
        "m/s",
        "Where strength peaks; by default 0.057/s × thickness, twice that for Määttänen, or 0.002 for Hendrikse.",
        gt=0,
    )
    area: float | None = continuous_field(
        None, "m^2", "Area in Määttänen's size factor; by default diameter times thickness. IceFloe's is 2 h².", gt=0
    )
    flexural_strength: float | None = continuous_field(
        None, "Pa", "Strength in bending (DEM); by default 0.35 times the crushing strength.", ge=1e3, le=1e7
    )
    failure_deflection: float = continuous_field(
        0.004, "m", "Compression at which ice in contact fails (DEM and Hendrikse).", sizing=True, ge=1e-4, le=0.02
    )
    modulus: float = continuous_field(1e9, "Pa", "Young's modulus of the sheet (DEM).", sizing=True, ge=1e7, le=2e10)
    density: float = continuous_field(920.0, "kg/m^3", "Density of the ice (DEM).", sizing=True, ge=600, le=1000)
    friction: float = continuous_field(0.15, "", "Sliding friction of ice on the structure (DEM).", ge=0, le=0.6)
    layers: int = static_field(2, "", "Layers of spheres through the thickness (DEM).", ge=1, le=12)
    scatter: float = static_field(
        0.1, "", "Scatter of the bonds' strengths, as a log-normal deviation (DEM).", ge=0, le=0.3
    )
    mass_scaling: float = static_field(
        10.0,
        "",
        "Factor on the spheres' inertia, to lengthen the step; a wider window divides it by window_scale² (DEM).",
        ge=1,
        le=100,
    )
    step_scale: float = static_field(
        1.0, "", "Factor on the time steps, to check that they are converged.", ge=0.01, le=1
    )
    window_scale: float = static_field(
        1.0, "", "Factor on the simulated ice around the structure (DEM).", ge=0.5, le=50
    )
    edges: Literal["open", "fixed"] = static_field(
        "open", "", "An endless sheet, or a finite one with held sides and a driven rear, as in the paper (DEM)."
    )
    cone_angle: float | None = continuous_field(
        None, "deg", "Slope of an upward-breaking cone (DEM); by default there is none.", sizing=True, ge=30, le=70
    )
    cone_diameter: float | None = continuous_field(
        None, "m", "The cone's diameter at the waterline; by default 4/3 of the pile's.", sizing=True, gt=0
    )

    @pydantic.model_validator(mode="after")
    def _check_dependent_keys(self) -> Self:
        """Reject a `stop` at or before `start`, and a `cone_diameter` without a `cone_angle`."""
        if self.stop is not None and not is_traced((self.start, self.stop)) and self.stop <= self.start:
            raise ValueError(f"stop ({self.stop:g} s) must come after start ({self.start:g} s).")
        if self.cone_angle is None and self.cone_diameter is not None:
            raise ValueError("cone_diameter needs a cone_angle.")
        return self
