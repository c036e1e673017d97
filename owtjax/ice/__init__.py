"""Level ice against a pile: a bonded-sphere DEM, two reduced crushing models, and the standards' design loads."""

from owtjax.ice.coupling import IceModel, IcePlan, Pile
from owtjax.ice.load import build_ice_load, couple_ice_model, plan_ice
from owtjax.ice.table import IceTable, get_ice_model

__all__ = ["IceModel", "IcePlan", "IceTable", "Pile", "build_ice_load", "couple_ice_model", "get_ice_model", "plan_ice"]
