"""From a case's [ice] table to a load on the pile."""

import math

import jax.numpy as jnp
from jaxtyping import ArrayLike, PRNGKeyArray

from owtjax.errors import InputError
from owtjax.ice.coupling import IceLoad, IceModel, IcePlan
from owtjax.ice.table import IceTable, get_ice_model
from owtjax.ice.type_aliases import RealScalar


def plan_ice(table: IceTable, pile_diameter: float) -> IcePlan:
    """Choose the step and particle counts of a table's model, from the table's nominal values.

    Args:
        table: A case's [ice] table.
        pile_diameter: In m, at the waterline.

    Returns:
        The model's plan. Without ice, its `max_step` is infinite.

    Raises:
        InputError: If the model cannot be sized for this pile.
    """
    model_class = get_ice_model(table)
    return IcePlan(math.inf) if model_class is None else model_class.plan_steps(table, pile_diameter)


def build_ice_load(
    table: IceTable,
    plan: IcePlan,
    pile_diameter: RealScalar,
    water_density: RealScalar,
    key: PRNGKeyArray,
    inverse_mass: ArrayLike,
) -> IceLoad:
    """Build the model that a table names, and couple it to the pile.

    Args:
        table: A case's [ice] table, whose continuous values may be traced.
        plan: The result of `plan_ice`.
        pile_diameter: In m, at the waterline.
        water_density: In kg/m³.
        key: The source of the model's random numbers.
        inverse_mass: The waterline's 2 × 2 acceleration per unit force in 1/kg, B M⁻¹ Bᵀ; zero for a rigid pile.

    Returns:
        The load on the pile's x and y at the waterline.

    Raises:
        InputError: If the table's model is "none".
    """
    model_class = get_ice_model(table)
    if model_class is None:
        raise InputError('ice.model is "none", so there is no ice load.', parameter="ice.model")
    model = model_class.build_model(table, plan, pile_diameter, water_density, key)
    return couple_ice_model(model, table, pile_diameter, inverse_mass)


def couple_ice_model(model: IceModel, table: IceTable, pile_diameter: RealScalar, inverse_mass: ArrayLike) -> IceLoad:
    """Couple any ice model to the pile.

    Args:
        model: A built-in model, or a user's own.
        table: The [ice] table that gives the `heading`, `start`, `stop` and `ramp`.
        pile_diameter: In m, at the waterline.
        inverse_mass: The waterline's 2 × 2 acceleration per unit force in 1/kg, B M⁻¹ Bᵀ; zero for a rigid pile.

    Returns:
        The load on the pile's x and y at the waterline.
    """
    return IceLoad(
        model=model,
        diameter=jnp.asarray(pile_diameter),
        heading=jnp.radians(table.heading),
        start=jnp.asarray(table.start),
        stop=None if table.stop is None else jnp.asarray(table.stop),
        ramp=jnp.asarray(table.ramp),
        inverse_mass=jnp.asarray(inverse_mass),
    )
