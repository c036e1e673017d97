"""Building a moored body's system from a case. A load's name heads the channels of its force."""

import math
from typing import ClassVar

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Complex, Float, Scalar

from owtjax.channels import Channel, Fault
from owtjax.dynamics import Clock, Load, Motion, Sampled, System
from owtjax.dynamics.attachment import AttachedLoad, OriginAttachment
from owtjax.dynamics.integrators import Integrator
from owtjax.dynamics.solvers import SSPRK3
from owtjax.environment.current import compute_current_speed
from owtjax.environment.gusts import synthesize_wind_speed
from owtjax.environment.waves import Sea, detect_wave_faults, make_sea, plan_waves
from owtjax.errors import InputError
from owtjax.floater import MOTIONS, FloaterTable
from owtjax.floater.body import MATRIX_KEYS, Body
from owtjax.floater.drag import Drag
from owtjax.floater.linear import LinearBody, compute_mooring_stiffness
from owtjax.floater.mooring.catenary import CatenaryMooring
from owtjax.floater.mooring.lines import MooringLines, compute_resultant
from owtjax.floater.mooring.lumped_mass import LumpedMassMooring, plan_substeps
from owtjax.floater.tables import get_nominal_table
from owtjax.floater.wave_loads import (
    PrescribedForce,
    WaveExcitation,
    WaveForceInterpolator,
    compute_ramp,
    synthesize_newman_drift,
)
from owtjax.simulation.builder import NamedForces, RunPlan, StructureBuilder
from owtjax.simulation.case import Case
from owtjax.simulation.platform.checks import check_body, check_platform_keys, check_wave_coverage
from owtjax.simulation.platform.instruments import InstrumentedFloater
from owtjax.simulation.platform.step_limits import compute_max_step
from owtjax.simulation.result import Mode

STEPS_PER_WAVE_PERIOD = 41.3  # not round, so that no round period sits where a plan changes
MAX_MOORING_SUBSTEPS = 2e9  # in a whole run
MIN_GUST_SAMPLES = 16


class PlatformBuilder(StructureBuilder):
    """The body, wave coefficients, lines and measured sea that a floater case's files hold."""

    default_solver: ClassVar[diffrax.AbstractSolver] = SSPRK3()

    body: Body
    excitation: WaveForceInterpolator | None
    drift: WaveForceInterpolator | None
    lines: MooringLines | None  # cut into segments, if they are dynamic
    depth: np.ndarray  # m
    measured_sea: Sea | None

    def plan_run(self, case: Case) -> RunPlan:
        """Check `case`, and choose its steps from the body's and the sea's own rates, so that any scale runs alike."""
        check_platform_keys(case)
        body, lines = self._get_nominal_parts(case)
        wave_plan = plan_waves(case.waves, case.duration, self.measured_sea)
        max_step = compute_max_step(body, lines)
        if wave_plan is not None:
            check_wave_coverage(case.waves, self.excitation, self.measured_sea)
            period = case.waves.get_nominal_value("period") if self.measured_sea is None else self.measured_sea.period
            max_step = min(max_step, float(period) / STEPS_PER_WAVE_PERIOD)
        stride = math.ceil(1 / (case.sample_rate * max_step))
        clock = Clock((case.samples - 1) * stride + 1, case.sample_rate * stride, steps_per_sample=1)
        substep_count = plan_substeps(lines, clock.step) if lines is not None and case.mooring.model == "dynamic" else 0
        if substep_count * clock.sample_count > MAX_MOORING_SUBSTEPS:
            raise InputError(
                f"the chains are so stiff that they need {substep_count * clock.sample_count:.2g} substeps; the limit "
                f"is {MAX_MOORING_SUBSTEPS:.2g}.",
                parameter="mooring.segments",
                advice='Lower mooring.segments or duration, or set mooring.model="catenary".',
            )
        gust_sample_count = 2 ** math.ceil(math.log2(case.duration * body.radiation.omega.max() / 2))
        return RunPlan(clock, max(gust_sample_count, MIN_GUST_SAMPLES), wave_plan, mooring_substep_count=substep_count)

    def build_system(self, case: Case, plan: RunPlan, forces: NamedForces, integrator: Integrator) -> System:
        """Return the body at its initial offsets, with waves, drag, mooring and the user's `forces`."""
        table = _get_floater_table(case)
        body = self.body.apply_table(table)
        loads, setup_faults = self._build_wave_loads(case, plan, body)
        loads |= self._build_drag_loads(case, plan, body)
        reserve_buoyancy = jnp.zeros(6)
        if self.lines is not None:
            loads["mooring"], reserve_buoyancy = _build_mooring(case, plan, self.lines.apply_table(case.mooring), body)
        if table.pull.get_set_entries():
            pull = jnp.tile(table.pull.fill_array(np.zeros(6)), (plan.clock.padded_sample_count, 1))
            loads["pull"] = PrescribedForce(Sampled(pull))

        offsets = jnp.array([case.initial.get(name) for name in MOTIONS]) * np.repeat([1, np.pi / 180], 3)
        position = jnp.pad(offsets, (0, 2 * len(body.radiation.omega)))
        origin = OriginAttachment(len(position))
        return System(
            structure=integrator.prepare_structure(
                InstrumentedFloater(body, reserve_buoyancy, case.sensors), plan.clock.step
            ),
            loads={name: AttachedLoad(load, origin) for name, load in (loads | forces).items()},
            initial_motion=Motion(jnp.zeros(()), position, jnp.zeros_like(position)),
            integrator=integrator,
            setup_faults=setup_faults,
        )

    def compute_modes(self, case: Case) -> list[Mode]:
        """Return the lowest mode of each motion that something restores."""
        return [Mode(*mode) for mode in self.linearize_body(case).find_natural_modes()]

    def get_file_values(self, case: Case) -> dict[str, float]:
        """Return the body's and the lines' own values, by dotted key, for the keys that `case` leaves at None."""
        body, lines = self._get_nominal_parts(case)
        floater = {"water_density": body.water_density, **body.drag} | {f"pull.{name}": 0 for name in MOTIONS}
        for key in MATRIX_KEYS:
            for (row, column), entry in np.ndenumerate(getattr(body, key)):
                floater[f"{key}.{MOTIONS[row]}.{MOTIONS[column]}"] = entry
        values: dict[str, ArrayLike] = {f"floater.{key}": value for key, value in floater.items()} | {
            "current.speed": 0
        }
        values |= {f"mooring.{key}": value for key, value in (lines.get_key_values() if lines else {}).items()}
        if case.mooring.model == "catenary":
            del values["mooring.drag_coefficient"]  # a static line has no drag
        return {key: np.asarray(value, float).item() for key, value in values.items() if case.get(key) is None}

    def estimate_cpu_seconds(self, case: Case) -> float:
        """Return the warm run time of `case` on one core, which its mooring model sets."""
        return case.mooring.cpu_cost * case.duration

    def linearize_body(self, case: Case) -> LinearBody:
        """Return the body of `case` with its catenaries' stiffness, for small motions about the rest position."""
        body, lines = self._get_nominal_parts(case)
        mooring = 0 if lines is None else np.asarray(compute_mooring_stiffness(lines, body.water_density), float)
        return LinearBody(body, body.hydrostatic + body.extra_stiffness + mooring)

    def _get_nominal_parts(self, case: Case) -> tuple[Body, MooringLines | None]:
        """Return the body and its lines at the last concrete values of `case`, checked."""
        body = self.body.apply_table(get_nominal_table(_get_floater_table(case)))
        lines = self.lines and self.lines.apply_table(get_nominal_table(case.mooring))
        check_body(body, lines)
        return body, lines

    def _build_wave_loads(self, case: Case, plan: RunPlan, body: Body) -> tuple[dict[str, Load], dict[Fault, Scalar]]:
        """Return the first-order and drift loads, which are zero in calm water, and flags for a sea out of range."""
        table = _get_floater_table(case)
        times = plan.clock.compute_sample_times()
        elevation = jnp.zeros_like(times)
        excitation = jnp.zeros((len(times), 3, 6))
        drift = jnp.zeros((len(times), 6))
        faults: dict[Fault, Scalar] = {}
        if plan.waves is not None and self.excitation is not None:
            sea = make_sea(case.waves, plan.waves, case.derive_random_key("waves"), self.depth, self.measured_sea)
            density_ratio = body.water_density / self.body.water_density
            ramp_duration = table.ramp * sea.period
            faults = detect_wave_faults(case.waves, sea) | self.excitation.detect_coverage_faults(sea)
            elevation = jax.vmap(sea.synthesize_elevation())(times)

            half_step_times = jnp.arange(2 * len(times) + 1) * plan.clock.step / 2
            series = sea.synthesize_series(density_ratio * self.excitation(sea.omega, sea.heading))
            force = jax.vmap(series)(half_step_times) * compute_ramp(half_step_times, ramp_duration)[:, None]
            excitation = jnp.stack([force[:-1:2], force[1::2], force[2::2]], axis=1)
            if self.drift is not None:
                series = synthesize_newman_drift(
                    sea, density_ratio * table.drift_scale * self.drift(sea.omega, sea.heading)
                )
                drift = jax.vmap(series)(times) * compute_ramp(times, ramp_duration)[:, None] ** 2
        first_order = WaveExcitation(Sampled(times), Sampled(excitation), Sampled(elevation), plan.clock.step)
        return {"diffraction": first_order, "drift": PrescribedForce(Sampled(drift))}, faults

    def _build_drag_loads(self, case: Case, plan: RunPlan, body: Body) -> dict[str, Load]:
        """Return the drag of the wind and of the current on the hull."""
        times = plan.clock.compute_sample_times()
        gusts = synthesize_wind_speed(
            case.wind, body.drag["gust_length"], case.duration, plan.wind_sample_count, case.derive_random_key("wind")
        )
        current = jnp.full_like(times, compute_current_speed(case.current, body.drag["current_centre"], self.depth))

        def build_drag(flow: str, speeds: Array, density: Scalar | float) -> Drag:
            areas = jnp.array([body.drag[f"{flow}_area_x"], body.drag[f"{flow}_area_y"]])
            heading = jnp.deg2rad(case.get(f"{flow}.heading"))
            channel = Channel(f"{flow}_speed", "m/s")
            return Drag(Sampled(speeds), heading, density / 2 * areas, body.drag[f"{flow}_centre"], channel)

        return {
            "wind": build_drag("wind", jax.vmap(gusts)(times), case.wind.air_density),
            "current": build_drag("current", current, body.water_density),
        }


def response_operators(
    case: Case, inputs: PlatformBuilder, omega: Float[np.ndarray, " frequencies"], heading: float
) -> Complex[np.ndarray, "frequencies 6"]:
    """Return a floater's response amplitude operators.

    Args:
        case: A case with a floater.
        inputs: What `owtjax.workflows.simulate.read_inputs` gives for `case`.
        omega: Wave frequencies in rad/s, of shape (frequencies,).
        heading: The direction in degrees that the waves travel to.

    Returns:
        Complex amplitudes of the six motions in m/m and rad/m, which multiply exp(i ω t), of shape (frequencies, 6).
    """
    assert inputs.excitation is not None
    linear_body = inputs.linearize_body(case)
    headings = np.full(len(omega), np.deg2rad(heading))
    force = np.asarray(jax.jit(WaveForceInterpolator.__call__)(inputs.excitation, omega, headings))
    force = force * linear_body.body.water_density / inputs.body.water_density
    return np.linalg.solve(linear_body.compute_impedance(omega), force[..., None])[..., 0]


def _build_mooring(case: Case, plan: RunPlan, lines: MooringLines, body: Body) -> tuple[Load, Float[Array, " 6"]]:
    """Return the load of `lines`, and the buoyancy that balances their downward pull at rest.

    The body is taken as ballasted to float at its design draught and trim with the lines on.
    """
    mooring: Load
    if case.mooring.model == "dynamic":
        mooring = LumpedMassMooring(
            lines, body.water_density, case.current, plan.mooring_substep_count, plan.clock.step
        )
    else:
        mooring = CatenaryMooring(lines, body.water_density)
    pulls = mooring.init(Motion(jnp.zeros(()), jnp.zeros(6), jnp.zeros(6))).fairlead_forces
    return mooring, -compute_resultant(lines.fairlead, pulls * np.array([0, 0, 1]))


def _get_floater_table(case: Case) -> FloaterTable:
    """Return the floater table of `case`, which a platform case always has."""
    assert case.floater is not None
    return case.floater
