"""Building a monopile turbine's system from a case."""

import math
from dataclasses import replace
from typing import ClassVar

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Scalar

from owtjax.dynamics import Clock, Load, System
from owtjax.dynamics.attachment import AttachedLoad, ShapeAttachment
from owtjax.dynamics.integrators import Integrator
from owtjax.dynamics.solvers import ImplicitMidpoint
from owtjax.environment.current import compute_current_velocity
from owtjax.environment.turbulence import count_field_samples
from owtjax.environment.waves import Sea, detect_wave_faults, make_sea, plan_waves
from owtjax.environment.wind import WindGrid, make_wind
from owtjax.errors import InputError
from owtjax.ice import build_ice_load, get_ice_model, plan_ice
from owtjax.schema import fill_default
from owtjax.simulation.builder import NamedForces, RunPlan, StructureBuilder
from owtjax.simulation.case import Case
from owtjax.simulation.monopile.checks import check_monopile_case, detect_geometry_faults
from owtjax.simulation.monopile.initial_motion import compute_initial_motion
from owtjax.simulation.monopile.instruments import get_cut_heights, instrument_turbine
from owtjax.simulation.monopile.recorded_force import RecordedForce
from owtjax.simulation.result import Mode
from owtjax.turbine.assembly import Turbine, assemble_turbine, compute_point_shapes
from owtjax.turbine.design import Design
from owtjax.turbine.modes import compute_natural_modes
from owtjax.turbine.rotor.loads import Rotor
from owtjax.turbine.structure import ROTOR, TOWER_BUCKLED
from owtjax.turbine.support.morison import WET_NODES, build_morison_load
from owtjax.turbine.support.tower_drag import build_tower_drag
from owtjax.turbine.table import TurbineTable

STEPS_PER_TIME_STEP = 3  # of the structure, in one `turbine.time_step`
CPU_COST = 4e-4  # CPU seconds for each simulated second, without ice
ROUNDING_ALLOWANCE = 1e-9  # keeps a ratio that is whole from being rounded up


class MonopileBuilder(StructureBuilder):
    """A turbine's design, with the wind field, sea and force history of any files that the case names."""

    default_solver: ClassVar[diffrax.AbstractSolver] = ImplicitMidpoint()

    design: Design
    measured_wind: WindGrid | None = None
    measured_sea: Sea | None = None
    measured_force: RecordedForce | None = None

    def plan_run(self, case: Case) -> RunPlan:
        """Check `case`, and choose its steps. The solver is stable at any stiffness, so only ice shortens them."""
        check_monopile_case(case, self.design)
        diameter = fill_default(case.turbine.get_nominal_value("pile_diameter"), self.design.waterline_diameter)
        ice_plan = plan_ice(case.ice, diameter) if get_ice_model(case.ice) else None
        stride = math.ceil(1 / (case.sample_rate * case.turbine.time_step) - ROUNDING_ALLOWANCE)
        sample_rate = stride * case.sample_rate
        max_step = min(case.turbine.time_step / STEPS_PER_TIME_STEP, ice_plan.max_step if ice_plan else math.inf)
        steps_per_sample = math.ceil(1 / (sample_rate * max_step) - ROUNDING_ALLOWANCE)
        return RunPlan(
            clock=Clock((case.samples - 1) * stride + 1, sample_rate, steps_per_sample),
            wind_sample_count=count_field_samples(case.duration),
            waves=plan_waves(case.waves, case.duration, self.measured_sea),
            ice=ice_plan,
        )

    def build_system(self, case: Case, plan: RunPlan, forces: NamedForces, integrator: Integrator) -> System:
        """Return the turbine in its steady state, with wind, water, rotor, any ice and the user's `forces`."""
        table = case.turbine
        design = self.design.apply_table(table)
        turbine = assemble_turbine(design, table, get_cut_heights(design, case.sensors))
        depth = design.water_depth
        setup_faults = detect_geometry_faults(case, design, forces)

        wind_key = case.derive_random_key("wind")
        tip_radius = design.blade.radius[-1]
        wind = make_wind(case.wind, plan.wind_sample_count, wind_key, design.hub_height, tip_radius, self.measured_wind)
        sea = None
        if plan.waves:
            sea = make_sea(case.waves, plan.waves, case.derive_random_key("waves"), depth, self.measured_sea)
            setup_faults |= detect_wave_faults(case.waves, sea)
        ice_speed = case.ice.speed if plan.ice else 0.0
        current = compute_current_velocity(case.current, turbine.support.heights[WET_NODES], depth, ice_speed)
        loads = {
            "tower": build_tower_drag(turbine, wind),
            "water": build_morison_load(turbine, table, current, sea, plan.clock),
        }

        is_controlled = not (table.parked or table.idling)
        rotor = Rotor(design, wind, turbine.hub_shapes, jnp.radians(case.initial.azimuth), jnp.zeros(()), is_controlled)
        steady_loads = [loads["tower"], build_morison_load(turbine, table, current, None, plan.clock)]
        initial_motion, pitch = compute_initial_motion(case, turbine, rotor, steady_loads)
        loads[ROTOR] = replace(rotor, initial_pitch=pitch)
        structure = integrator.prepare_structure(instrument_turbine(turbine, pitch, case), plan.clock.step)

        if plan.ice:
            waterline = _attach_horizontally(turbine, 0.0)
            inverse_mass = structure.compute_point_inverse_mass(waterline.shapes)
            diameter = design.pile.interpolate_diameter(0.0)
            ice = build_ice_load(
                case.ice, plan.ice, diameter, table.water_density, case.derive_random_key("ice"), inverse_mass
            )
            loads["ice"] = AttachedLoad(ice, waterline)
        if self.measured_force is not None:
            recorded_force = replace(self.measured_force, scale=jnp.asarray(table.force.scale))
            loads["force"] = AttachedLoad(recorded_force, _attach_horizontally(turbine, table.force.height))
        loads |= {name: _attach_user_force(turbine, force) for name, force in forces.items()}
        return System(structure, loads, initial_motion, integrator, setup_faults)

    def compute_modes(self, case: Case) -> list[Mode]:
        """Return the modes at rest with the generator locked, at `initial.blade_pitch` or else at fine pitch."""
        return [Mode(*mode) for mode in compute_natural_modes(*self._assemble_at_rest(case))]

    def get_file_values(self, case: Case) -> dict[str, float]:
        """Return the design's masses and sizes and the ice's defaults, by the dotted key that each stands for."""
        design = self.design
        has_ice = get_ice_model(case.ice) is not None
        values: dict[str, ArrayLike] = {
            "turbine.nacelle_mass": design.nacelle.mass,
            "turbine.hub_mass": design.drivetrain.hub_mass,
            "turbine.water_depth": design.water_depth,
            "turbine.pile_diameter": design.waterline_diameter,
            "turbine.pile_thickness": design.waterline_thickness,
            "turbine.damping_ratio": self._assemble_at_rest(case)[0].support.damping_ratio,
            "current.speed": case.ice.speed if has_ice else 0.0,
        }
        if case.turbine.mass_damper is not None:
            values["turbine.mass_damper.height"] = design.top
        if has_ice:
            diameter = fill_default(case.turbine.pile_diameter, design.waterline_diameter)
            values |= {f"ice.{name}": value for name, value in case.ice.resolve_defaults(diameter).items()}
        return {key: np.asarray(value, float).item() for key, value in values.items()}

    def estimate_cpu_seconds(self, case: Case) -> float:
        """Return the warm run time of `case` on one core: the turbine's, plus the ice's while it is present."""
        ice_model = get_ice_model(case.ice)
        ice_duration = max(min(fill_default(case.ice.stop, case.duration), case.duration) - case.ice.start, 0)
        return CPU_COST * case.duration + (ice_model.cpu_cost * ice_duration if ice_model else 0)

    def count_field_values(self, case: Case, plan: RunPlan) -> int:
        """Return how many numbers the generated turbulence field of `case` holds, or 0 with a wind file."""
        return 3 * case.wind.grid_points**2 * plan.wind_sample_count if self.measured_wind is None else 0

    def _assemble_at_rest(self, case: Case) -> tuple[Turbine, np.ndarray]:
        """Return the concrete matrices of `case`, and the blades' rows of the mass matrix with blade 1 up."""
        check_monopile_case(case, self.design)
        degrees = case.initial.blade_pitch
        pitch = self.design.controller.fine_pitch if degrees is None else np.radians(degrees)
        turbine, coupling = jax.device_get(_assemble_with_coupling(self.design, case.turbine, pitch))
        if not turbine.support.stiffness[0, 0] > 0:
            raise InputError(f"{TOWER_BUCKLED.message}.", advice="Check its stiffness, soil and masses.")
        return turbine, coupling


@jax.jit
@jax.default_matmul_precision("highest")
def _assemble_with_coupling(design: Design, table: TurbineTable, pitch: Scalar) -> tuple[Turbine, Array]:
    """Return the turbine's matrices, and the blades' rows of its mass matrix at zero azimuth and `pitch` (rad)."""
    turbine = assemble_turbine(design.apply_table(table), table)
    return turbine, turbine.compute_blade_coupling(jnp.zeros(()), pitch)


def _attach_horizontally(turbine: Turbine, height: ArrayLike) -> ShapeAttachment:
    """Return the attachment to the support's x and y displacements at `height` (m)."""
    return ShapeAttachment(compute_point_shapes(turbine.support, height)[:2])


def _attach_user_force(turbine: Turbine, force: Load) -> Load:
    """Return `force` attached to the six motions of the support at its own `height`, or else at the tower top."""
    height = fill_default(getattr(force, "height", None), turbine.design.top)
    return AttachedLoad(force, ShapeAttachment(compute_point_shapes(turbine.support, height)))
