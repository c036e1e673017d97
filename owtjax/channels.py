"""What a simulation records: channels, and the faults that fail a run."""

from dataclasses import dataclass
from typing import Self

STEEL_WOHLER_EXPONENT = 4.0
COMPOSITE_WOHLER_EXPONENT = 10.0


@dataclass(frozen=True, order=True)
class Channel:
    """One recorded quantity.

    Attributes:
        name: The key under which a result or a record holds it.
        unit: Its unit, as `owtjax.units` spells it.
        period: The value in `unit` at which an angle wraps to zero, or None if it does not wrap.
        wohler_exponent: The slope m of the S-N curve in its damage-equivalent load.
    """

    name: str
    unit: str
    period: float | None = None
    wohler_exponent: float = STEEL_WOHLER_EXPONENT

    @classmethod
    def from_name(cls, name: str, unit: str) -> Self:
        """Return a channel that a user defines. A `name` that starts with "blade_root" takes the composite exponent."""
        exponent = COMPOSITE_WOHLER_EXPONENT if name.startswith("blade_root") else STEEL_WOHLER_EXPONENT
        return cls(name, unit, wohler_exponent=exponent)

    @classmethod
    def parse_header(cls, header: str) -> Self:
        """Return the channel that a user's `header`, such as "dashpot_force [N]", names."""
        name, _, unit = header.partition("[")
        return cls.from_name(name.strip(), unit.strip().removesuffix("]"))

    @property
    def header(self) -> str:
        """The channel's column title in a table, such as "tower_top_x [m]"."""
        return f"{self.name} [{self.unit}]"


@dataclass(frozen=True, order=True)
class Fault:
    """A condition that fails a run.

    Attributes:
        code: A stable identifier that programs can test, such as "ice.contact_overflow".
        message: What the user reads: the cause and the remedy.
    """

    code: str
    message: str
