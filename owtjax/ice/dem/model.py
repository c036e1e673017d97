"""The discrete element model as an `IceModel`: how a case builds its sheet, and the faults that fail a run."""

import warnings
from typing import NoReturn, Self, cast

import jax
import jax.numpy as jnp
from jaxtyping import PRNGKeyArray, PyTree, Scalar

from owtjax.backend.sparse_updates import update_if
from owtjax.channels import Fault
from owtjax.errors import InputError
from owtjax.ice.coupling import IceModel, IcePlan, Pile
from owtjax.ice.dem.calibration import get_bond_calibration
from owtjax.ice.dem.crushing import StructureFace
from owtjax.ice.dem.packing import compute_bonded_fraction
from owtjax.ice.dem.plan import SheetPlan, plan_sheet
from owtjax.ice.dem.sheet import Sheet, SheetState
from owtjax.ice.dem.sphere_properties import build_sheet_material, compute_sphere_properties
from owtjax.ice.parameters import IceParameters
from owtjax.ice.strength import apply_size_effect
from owtjax.ice.type_aliases import HorizontalVector, RealScalar
from owtjax.schema import is_traced

MAX_EXTRA_MASS_SCALING = 4.0  # most that a traced change may add to the mass scaling to keep the planned step stable
MIN_BONDED_FRACTION = 0.5  # of an open window's bonds
MIN_UPSTREAM_ICE = 4  # thicknesses that must remain ahead of the pile
STRENGTH_RATIO_TOLERANCE = 0.05  # beyond the calibrated range, before a warning

_RESIZE_ADVICE = "set it outside jit and vmap, so that the DEM is sized for it"
UNSTABLE_STEP = Fault("ice.unstable_step", f"a traced value made the ice's step unstable; {_RESIZE_ADVICE}")
WINDOW_TOO_SMALL = Fault("ice.window_too_small", f"a traced value made the ice's window too small; {_RESIZE_ADVICE}")
NEGATIVE_BUOYANCY = Fault("ice.negative_buoyancy", "ice.density is not less than the water's, so the ice sinks")
SHEET_FRAGMENTED = Fault(
    "ice.sheet_fragmented",
    "over half of the bonds in the ice's window broke; raise ice.window_scale or ice.flexural_strength",
)
NEIGHBOUR_OVERFLOW = Fault("ice.neighbour_overflow", "the neighbour list of the ice's spheres overflowed")
CONTACT_OVERFLOW = Fault("ice.contact_overflow", "more spheres touched the structure than its contact list holds")
SHEET_EXHAUSTED = Fault(
    "ice.sheet_exhausted", 'the drift exceeded the length of the fixed ice sheet; set ice.stop, or ice.edges = "open"'
)


class DiscreteElementIce(IceModel):
    """Level ice as a sheet of close-packed, bonded spheres."""

    label = "bonded spheres"
    cpu_cost = 0.4
    is_chaotic = True
    fills_accelerator = True
    supports_cone = True

    sheet: Sheet
    setup_faults: dict[Fault, Scalar]  # those that are known before the run

    @classmethod
    def plan_steps(cls, parameters: IceParameters, pile_diameter: float) -> SheetPlan:
        """Return the window and steps for `parameters` on `pile_diameter` (m), and warn of unattainable strengths."""
        plan = plan_sheet(parameters, pile_diameter)
        _check_strength_ratio(parameters, cls.resolve_defaults(parameters, pile_diameter)["flexural_strength"])
        return plan

    @classmethod
    def build_model(
        cls,
        parameters: IceParameters,
        plan: IcePlan,
        pile_diameter: RealScalar,
        water_density: RealScalar,
        key: PRNGKeyArray,
    ) -> Self:
        """Return a sheet with the sizes of `plan` and the values of `parameters`, which may be traced.

        `pile_diameter` is in m and `water_density` in kg/m³. `key` seeds the bonds' strengths and the flakes.
        """
        plan = cast(SheetPlan, plan)
        resolved = cls.resolve_defaults(parameters, pile_diameter)
        substep = plan.max_step / plan.substep_count
        sphere = compute_sphere_properties(parameters, parameters.thickness, parameters.modulus, parameters.density)
        material = build_sheet_material(parameters, sphere, resolved["flexural_strength"], substep)
        face = StructureFace(pile_diameter / 2)
        if parameters.cone_angle is not None:
            face = StructureFace(face.radius, resolved["cone_diameter"] / 2, jnp.radians(parameters.cone_angle))
        sheet = Sheet(
            material=jax.tree.map(jnp.asarray, material),
            face=jax.tree.map(jnp.asarray, face),
            modulus=jnp.asarray(parameters.modulus),
            density=jnp.asarray(parameters.density),
            water_density=jnp.asarray(water_density),
            speed=jnp.asarray(parameters.speed),
            # A small face is no stronger than the sheet behind it.
            face_strength=jnp.minimum(apply_size_effect(parameters.strength, resolved["area"]), parameters.strength),
            transition_speed=jnp.asarray(resolved["transition_speed"]),
            failure_deflection=jnp.asarray(parameters.failure_deflection),
            friction=jnp.asarray(parameters.friction),
            scatter=jnp.asarray(parameters.scatter),
            key_data=jax.random.key_data(key),
            window=plan.window,
            max_substep=substep,
            contact_capacity=plan.contact_capacity,
        )
        setup_faults = {
            UNSTABLE_STEP: material.mass > MAX_EXTRA_MASS_SCALING * sphere.mass,
            WINDOW_TOO_SMALL: plan.window.is_too_small(face.waterline_radius, parameters.thickness),
            NEGATIVE_BUOYANCY: parameters.density >= water_density,
        }
        return cls(sheet, jax.tree.map(jnp.asarray, setup_faults))

    def init(self) -> SheetState:
        """Return the unstrained sheet, with a channel already cut up to the pile."""
        return self.sheet.init_state()

    def advance(
        self, state: SheetState, pile: Pile, dt: float, presence: Scalar
    ) -> tuple[SheetState, HorizontalVector]:
        """Return `state` after `dt` (s) against `pile`, and the mean force in N. At zero `presence` nothing changes."""
        sheet, state, pile = _forbid_gradients((self.sheet, state, pile))
        unchanged = state, jnp.zeros_like(pile.position)
        return update_if(presence > 0, lambda carry: sheet.advance_state(carry[0], pile, dt), unchanged)

    def get_vertical_force(self, state: SheetState) -> Scalar | None:
        """Return the last step's mean upward force in N on the cone, or None if there is no cone."""
        return None if self.sheet.face.cone_angle is None else state.vertical_force

    def faults(self, state: SheetState) -> dict[Fault, Scalar]:
        """Return whether each limit of the sheet's planned sizes is exceeded, at setup or in `state`."""
        sheet = self.sheet
        window = sheet.window
        min_bonded_fraction = 0 if window.has_fixed_edges else MIN_BONDED_FRACTION
        upstream_length = window.pile_offset * sheet.material.diameter - sheet.face.radius
        return self.setup_faults | {
            SHEET_FRAGMENTED: compute_bonded_fraction(window.lattice, state.packing) < min_bonded_fraction,
            NEIGHBOUR_OVERFLOW: state.packing.neighbours.overflowed,
            CONTACT_OVERFLOW: state.contact_overflow,
            SHEET_EXHAUSTED: state.drift > upstream_length - MIN_UPSTREAM_ICE * sheet.thickness,
        }


def _check_strength_ratio(parameters: IceParameters, flexural_strength: RealScalar) -> None:
    """Warn if `parameters.strength` over `flexural_strength` (Pa) is outside the range that bonded spheres give."""
    if is_traced((parameters.strength, flexural_strength)):
        return
    ratio = parameters.strength / flexural_strength
    min_ratio, *_, max_ratio = get_bond_calibration(parameters.layers, parameters.scatter).specimen_strength_ratios
    if not (1 - STRENGTH_RATIO_TOLERANCE) * min_ratio <= ratio <= (1 + STRENGTH_RATIO_TOLERANCE) * max_ratio:
        warnings.warn(
            f"ice.strength is {ratio:.3g} times ice.flexural_strength, and bonded spheres give {min_ratio:.2g} to "
            f"{max_ratio:.2g}. Away from the structure, the sheet has the nearest crushing strength.",
            stacklevel=2,
        )


@jax.custom_jvp
def _forbid_gradients[Tree](values: Tree) -> Tree:
    """Return the pytree `values` unchanged. Differentiating through it raises an InputError."""
    return values


@_forbid_gradients.defjvp
def _raise_gradient_error(primals: PyTree, tangents: PyTree) -> NoReturn:
    """Raise an InputError that names the alternatives to differentiating the DEM, for any `primals` and `tangents`."""
    raise InputError(
        'ice.model = "dem" has no useful gradient: fracture is chaotic, so the exact one is zero or astronomically '
        "large.",
        parameter="ice.model",
        advice="Take ensemble differences over seeds with owtjax.ensemble_gradient, learn a force from its runs with "
        'owtjax.learn_ice, or use a reduced model (ice.model = "maattanen" or "hendrikse"), which calibrate can fit.',
    )
