"""The ice models that a case can name. To add one, write its `IceModel` in a file of its own and list it here."""

from owtjax.ice.coupling import IceModel
from owtjax.ice.dem.model import DiscreteElementIce
from owtjax.ice.hendrikse import Hendrikse
from owtjax.ice.maattanen import Maattanen

ICE_MODELS: dict[str, type[IceModel]] = {
    "dem": DiscreteElementIce,
    "maattanen": Maattanen,
    "hendrikse": Hendrikse,
}
