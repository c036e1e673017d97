"""Blade-element momentum theory, solved once for every inflow that an element can meet.

With equilibrium inflow, an element's induced velocity depends on two numbers only: the blade pitch, and the direction
of the undisturbed flow, s = Vn / (Vn + Vt). Solving for a grid of both leaves a look-up in the time loop.

The inflow angle φ is the root of Ning's (2014) residual, with Prandtl's tip and hub loss, Buhl's correction for a
heavily loaded element, tangential induction, and no drag in the induction.
"""

import numpy as np
from jaxtyping import Float

from owtjax.turbine.coordinates import BLADE_COUNT

ATTACK_ANGLES = np.radians(np.linspace(-180, 180, 1441))  # the grid of the polar tables
PITCHES = np.radians(np.linspace(-5, 40, 37))
FLOW_DIRECTIONS = np.linspace(0, 1, 81)  # √s, since the outer blade operates at small s
MIN_INFLOW_ANGLE = 1e-6  # rad; the residual is singular at 0
BISECTION_COUNT = 22
MAX_MOMENTUM_LOADING = 2 / 3  # k = a / (1 - a) at a = 0.4, above which Buhl's correction applies


def compute_induction_table(
    radius: Float[np.ndarray, " elements"],
    chord: Float[np.ndarray, " elements"],
    twist: Float[np.ndarray, " elements"],
    lift: Float[np.ndarray, "elements angles"],
    hub_radius: float,
    tip_radius: float,
) -> Float[np.ndarray, "elements pitches directions 2"]:
    """Return each element's axial and tangential induced velocities, a Vn and a' Vt, divided by Vn + Vt.

    The table covers `PITCHES` and `FLOW_DIRECTIONS`. Lengths are in m, `twist` is in rad, and `lift` holds the lift
    coefficients at `ATTACK_ANGLES`.
    """
    elements = zip(radius, chord, twist, lift, strict=True)
    return np.stack([_solve_element_induction(*element, hub_radius, tip_radius) for element in elements])


def _solve_element_induction(
    radius: float, chord: float, twist: float, lift: Float[np.ndarray, " angles"], hub_radius: float, tip_radius: float
) -> Float[np.ndarray, "pitches directions 2"]:
    """Return one element's axial and tangential induced velocities over Vn + Vt, by bisection on the inflow angle."""
    normal, pitch = np.meshgrid(FLOW_DIRECTIONS**2, PITCHES)
    if radius >= tip_radius:  # the loss factor is zero, so the flow through the element stops
        return np.stack([normal, np.zeros_like(normal)], axis=-1)
    tangential = 1 - normal
    solidity = BLADE_COUNT * chord / (2 * np.pi * radius)

    def compute_undisturbed_flow(inflow_angle: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the Vn and Vt that balance momentum at `inflow_angle` (rad), over the flow speed at the element."""
        sin = np.sin(inflow_angle)
        cos = np.cos(inflow_angle)
        tip_loss = _compute_prandtl_loss((tip_radius - radius) / radius, sin)
        hub_loss = _compute_prandtl_loss((radius - hub_radius) / hub_radius, sin)
        loss_factor = tip_loss * hub_loss
        lift_coefficient = np.interp(inflow_angle - twist - pitch, ATTACK_ANGLES, lift)
        lift_loading = solidity * lift_coefficient / (4 * loss_factor)
        axial_loading = lift_loading * cos / sin**2
        return sin * _compute_axial_induction(axial_loading, loss_factor), cos - lift_loading

    lower = np.full_like(normal, MIN_INFLOW_ANGLE)
    upper = np.full_like(normal, np.pi / 2)
    for _ in range(BISECTION_COUNT):
        inflow_angle = (lower + upper) / 2
        balanced_normal, balanced_tangential = compute_undisturbed_flow(inflow_angle)
        is_above_root = balanced_normal * tangential > balanced_tangential * normal
        lower = np.where(is_above_root, lower, inflow_angle)
        upper = np.where(is_above_root, inflow_angle, upper)
    # Without drag the induced velocity is normal to the flow at the element, which gives that flow's speed.
    speed = normal * np.sin(inflow_angle) + tangential * np.cos(inflow_angle)
    return np.stack([normal - speed * np.sin(inflow_angle), speed * np.cos(inflow_angle) - tangential], axis=-1)


def _compute_prandtl_loss(relative_distance: float, inflow_sine: np.ndarray) -> np.ndarray:
    """Return Prandtl's loss factor F at `relative_distance` from the tip or hub, where `inflow_sine` is sin φ."""
    return 2 / np.pi * np.arccos(np.exp(-BLADE_COUNT / 2 * relative_distance / inflow_sine))


def _compute_axial_induction(loading: np.ndarray, loss_factor: np.ndarray) -> np.ndarray:
    """Return the axial induction a in the form 1 / (1 - a), from Ning's `loading` k and Prandtl's `loss_factor` F.

    Momentum theory holds up to a = 0.4, and Buhl's parabola in the thrust coefficient above it.
    """
    discriminant = 2 * loss_factor * np.maximum(loading, MAX_MOMENTUM_LOADING) - loss_factor * (4 / 3 - loss_factor)
    buhl_induction = np.sqrt(discriminant) + 5 / 3 - loss_factor
    return np.where(loading <= MAX_MOMENTUM_LOADING, 1 + loading, buhl_induction)
