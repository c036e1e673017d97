"""The turbine's case table. A key left at None takes its value from the turbine's file."""

from typing import Self

import pydantic

from owtjax.schema import Table, continuous_field, is_traced, static_field


class SoilTable(Table):
    """Springs at the mudline, the same in every direction: [F, M] = [[lateral, -coupling], [-coupling, rocking]] r."""

    lateral_stiffness: float | None = continuous_field(None, "N/m", "Force per displacement; rigid if not given.", gt=0)
    rocking_stiffness: float | None = continuous_field(
        None, "N m/rad", "Moment per rotation; rigid if not given.", gt=0
    )
    coupling_stiffness: float = continuous_field(
        0.0, "N/rad", "Size of the cross term; needs both other springs.", ge=0
    )

    @pydantic.model_validator(mode="after")
    def _check_coupling_stiffness(self) -> Self:
        """Require both diagonal springs beside a nonzero `coupling_stiffness`, and a positive definite matrix."""
        lateral = self.lateral_stiffness
        rocking = self.rocking_stiffness
        coupling = self.coupling_stiffness
        if is_traced((lateral, rocking, coupling)) or coupling == 0:
            return self
        if lateral is None or rocking is None:
            raise ValueError(f"coupling_stiffness={coupling:g} needs both lateral_stiffness and rocking_stiffness.")
        if coupling**2 >= lateral * rocking:
            raise ValueError(
                f"the square of coupling_stiffness={coupling:g} should be less than the product of "
                f"lateral_stiffness={lateral:g} and rocking_stiffness={rocking:g}."
            )
        return self


class DamperTable(Table):
    """A dashpot between the support structure and the ground, the same in every direction."""

    height: float = continuous_field(0.0, "m", "Height of the dashpot above the waterline.")
    damping: float = continuous_field(0.0, "N s/m", "Force per velocity.", ge=0)
    rocking_damping: float = continuous_field(0.0, "N m s/rad", "Moment per rate of tilt.", ge=0)


class MassDamperTable(Table):
    """A tuned mass on a spring and dashpot, free to move along x and y."""

    mass: float = continuous_field(2e4, "kg", "The moving mass, which is added to the turbine's.", gt=0)
    frequency: float = continuous_field(0.26, "Hz", "Natural frequency of the mass on a fixed base.", gt=0)
    damping_ratio: float = continuous_field(0.1, "", "Fraction of critical damping on a fixed base.", ge=0)
    height: float | None = continuous_field(None, "m", "Height above the waterline; the tower top if not given.")


class ForceTable(Table):
    """A measured horizontal force on the support structure."""

    file: str | None = static_field(None, "", "A record of the force; its first sample is at time zero.")
    x: str | None = static_field(None, "", "The channel that acts along x; by default force_x, or the only channel.")
    y: str | None = static_field(None, "", "The channel that acts along y; by default force_y, if there is one.")
    height: float = continuous_field(0.0, "m", "Height of the force above the waterline.")
    scale: float = continuous_field(1.0, "", "Factor on the recorded force.")


class TurbineTable(Table):
    """A three-bladed upwind turbine on a monopile."""

    file: str | None = static_field(None, "", "A windIO 2 turbine; the NREL 5 MW on the OC3 monopile if not given.")
    parked: bool = static_field(False, "", "Lock the generator and stop the controller.")
    idling: bool = static_field(False, "", "Let the rotor turn freely with its blades feathered.")
    nacelle_mass: float | None = continuous_field(None, "kg", "Mass of the nacelle, without the rotor.", gt=0)
    hub_mass: float | None = continuous_field(None, "kg", "Mass of the hub.", gt=0)
    stiffness_scale: float = continuous_field(1.0, "", "Factor on the stiffness of tower and pile.", gt=0)
    damping_ratio: float | None = continuous_field(
        None, "", "Structural damping of the first tower mode; higher modes keep their proportion.", ge=0, lt=1
    )
    blade_stiffness_scale: float = continuous_field(1.0, "", "Factor on the blades' bending stiffness.", gt=0)
    pitch_gain_scale: float = continuous_field(1.0, "", "Factor on both gains of the pitch controller.", gt=0)
    water_depth: float | None = continuous_field(None, "m", "Depth of the mudline below the waterline.", ge=1, le=200)
    pile_diameter: float | None = continuous_field(
        None, "m", "Outer diameter at the waterline; a tapered pile keeps its proportions.", sizing=True, gt=0, le=30
    )
    pile_thickness: float | None = continuous_field(
        None, "m", "Wall thickness at the waterline; the rest of the wall keeps its proportions.", gt=0, le=1
    )
    flooded: bool = static_field(False, "", "Water inside the pile moves with it.")
    water_density: float = continuous_field(1027.0, "kg/m^3", "Density of the water.", ge=0, le=2000)
    drag_coefficient: float = continuous_field(1.0, "", "The pile's Morison drag coefficient.", ge=0)
    added_mass_coefficient: float = continuous_field(1.0, "", "The pile's Morison added-mass coefficient.", ge=0)
    soil: SoilTable = SoilTable()
    dampers: tuple[DamperTable, ...] = ()
    mass_damper: MassDamperTable | None = None
    force: ForceTable = ForceTable()
    support_modes: int = static_field(
        2, "", "Modes of pile and tower in each plane, beside the waterline's shape.", ge=1, le=6
    )
    time_step: float = static_field(
        0.025, "s", "Longest step between two evaluations of wind and water.", ge=1e-4, le=0.05
    )

    @pydantic.model_validator(mode="after")
    def _check_operating_mode(self) -> Self:
        """Reject a table in which `parked` and `idling` are both true."""
        if self.parked and self.idling:
            raise ValueError("the turbine cannot be both parked and idling; set one of the two keys to false.")
        return self
