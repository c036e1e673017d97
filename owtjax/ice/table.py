"""The [ice] table of a case."""

from typing import Literal, Self

import pydantic

from owtjax.ice.coupling import IceModel
from owtjax.ice.parameters import IceParameters
from owtjax.ice.registry import ICE_MODELS
from owtjax.ice.type_aliases import RealScalar
from owtjax.schema import static_field

_MODEL_LABELS = ", ".join(model.label for model in ICE_MODELS.values())


class IceTable(IceParameters):
    """Level ice that drifts against the pile."""

    model: Literal[*ICE_MODELS, "none"] = static_field(  # type: ignore[valid-type]
        "dem", "", f"Simulate with {_MODEL_LABELS}, or no ice."
    )

    @pydantic.model_validator(mode="after")
    def _check_cone_support(self) -> Self:
        """Reject a `cone_angle` for a model whose `supports_cone` is false."""
        model = get_ice_model(self)
        if self.cone_angle is not None and model is not None and not model.supports_cone:
            choices = " or ".join(f'"{name}"' for name, other in ICE_MODELS.items() if other.supports_cone)
            raise ValueError(
                f'cone_angle makes the ice fail in bending, and "{self.model}" only crushes. Use model = {choices}.'
            )
        return self

    def resolve_defaults(self, pile_diameter: RealScalar) -> dict[str, RealScalar]:
        """Return, by key, the values whose default depends on other keys, the model or `pile_diameter` (m)."""
        return (get_ice_model(self) or IceModel).resolve_defaults(self, pile_diameter)


def get_ice_model(table: IceTable) -> type[IceModel] | None:
    """Return the class that a table's `model` key names.

    Args:
        table: A case's [ice] table.

    Returns:
        The `IceModel` subclass, or None if the model is "none".
    """
    return ICE_MODELS.get(table.model)
