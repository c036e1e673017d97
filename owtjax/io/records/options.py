"""The reading options that the file-format readers use, and the validation of all reading options."""

from dataclasses import dataclass

import numpy as np

from owtjax.errors import InputError

MIN_OPTION_VALUE = 1e-9
MAX_OPTION_VALUE = 1e9


@dataclass(frozen=True, kw_only=True)
class ReaderOptions:
    """The arguments of `read_record` that affect how a file is parsed into columns. They are documented there."""

    sheet: str | None = None
    time_column: str | None = None
    date_format: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    skip_bad_lines: bool = False

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f'--decimal must be "." or ",", not "{self.decimal}".', parameter="decimal")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise InputError(
                f'unknown encoding "{self.encoding}".',
                parameter="encoding",
                advice="Examples are utf-8, cp1251 and gbk.",
            ) from None


def check_numeric_options(
    sample_rate: float | None, decimate: int | None, froude_scale: float | None, density_ratio: float
) -> None:
    """Raise `InputError` if a numeric argument of `read_record` is out of range, or would have no effect."""
    options = {
        "sample_rate": sample_rate,
        "decimate": decimate,
        "froude_scale": froude_scale,
        "density_ratio": density_ratio,
    }
    for parameter, value in options.items():
        if value is not None and not MIN_OPTION_VALUE < value < MAX_OPTION_VALUE:
            problem = f"{format_flag(parameter)} must be a positive number under 1e9, not {value}."
            raise InputError(problem, parameter=parameter)
    if decimate is not None and not isinstance(decimate, int | np.integer):
        raise InputError(f"--decimate must be a whole number, not {decimate}.", parameter="decimate")
    if density_ratio != 1 and froude_scale is None:
        problem = f"--density-ratio {density_ratio} applies only with --froude-scale."
        raise InputError(problem, parameter="density_ratio")


def format_flag(parameter: str) -> str:
    """Return the command-line flag of a Python `parameter`: "--sample-rate" for "sample_rate"."""
    return "--" + parameter.replace("_", "-")
