"""The reading options that every command with a record shares."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from owtjax.errors import InputError

if TYPE_CHECKING:
    import xarray as xr


@Parameter(name="*", group="Reading a record")
@dataclass(frozen=True, kw_only=True)
class RecordOptions:
    """The flags for the keywords of `read_record`. A command takes them as one parameter, `reading`."""

    start: float | str | None = None
    "Keep samples from this time: seconds, or a date-time."
    stop: float | str | None = None
    "Keep samples up to this time."
    sample_rate: float | None = None
    "Samples per second, for a record with no time column."
    time_column: str | None = None
    "The column that holds time, or 'none' to count rows at --sample-rate."
    date_format: str | None = None
    "The format of date-times, as in '%d/%m/%Y %H:%M:%S'."
    columns: str | None = None
    "Read only these channels, separated by commas."
    unit: Annotated[tuple[str, ...], Parameter(consume_multiple=False)] = ()
    "NAME=UNIT: a column's unit, where the file has none or a wrong one. Repeatable."
    missing: Annotated[tuple[float, ...], Parameter(consume_multiple=False)] = ()
    "A value that marks a missing sample, such as -999. Repeatable."
    decimal: Literal[".", ","] | None = None
    "The decimal mark, where the file is ambiguous."
    encoding: str | None = None
    "A text file's encoding, if it is not Unicode or Windows-1252."
    sheet: str | None = None
    "The Excel sheet, NetCDF or TDMS group, or MATLAB variable to read."
    skip_bad_lines: bool = False
    "Skip and count malformed lines, instead of stopping at the first."
    decimate: int | None = None
    "Keep one sample in this many, after a causal low-pass filter."
    froude_scale: float | None = None
    "The record is of a model at 1:this. Time and each channel go to full scale, by their units."
    density_ratio: float = 1.0
    "With --froude-scale: the density of the sea over that of the basin, such as 1.025."

    def to_keywords(self) -> dict[str, Any]:
        """Return these options as the keyword arguments of `read_record`."""
        keywords = asdict(self)
        keywords["units"] = dict(map(_split_unit_option, keywords.pop("unit")))
        keywords["columns"] = self.columns and [name.strip() for name in self.columns.split(",")]
        return keywords

    def read_record(self, path: Path | str) -> "xr.Dataset":
        """Read the record at `path` with these options."""
        from owtjax.io.records.record import read_record

        return read_record(path, **self.to_keywords())


def _split_unit_option(option: str) -> tuple[str, str]:
    """Return the column name and the unit in a --unit `option`, which is NAME=UNIT."""
    name, _, unit = option.rpartition("=")
    if not name:
        raise InputError(f'--unit takes NAME=UNIT, as in --unit heave=mm, not "{option}".', parameter="unit")
    return name, unit


DEFAULT_RECORD_OPTIONS = RecordOptions()
