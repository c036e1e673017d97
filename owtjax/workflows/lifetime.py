"""Lifetime fatigue from a sweep whose cases have probabilities.

    DEL = (Σ p DEL_case^m)^(1/m)

is the 1 Hz load range that does the damage of the whole lifetime, of which each case takes the fraction p. m is the
channel's Wöhler exponent. Time that no case represents does no damage.
"""

from dataclasses import replace

import pandas as pd

from owtjax.channels import Channel
from owtjax.errors import InputError, SimulationError

SECONDS_PER_YEAR = 365.25 * 86400
REFERENCE_CYCLES = 1e7
DEL_SUFFIX = "_del"
COLUMNS = ["channel", "unit", "exponent", "del_1hz", "del_1e7_cycles", "worst_case", "its_share_of_damage"]


def lifetime_fatigue(summary: pd.DataFrame, years: float = 25.0) -> pd.DataFrame:
    """Combine the damage-equivalent loads (DEL) of a sweep's cases by Miner's rule.

    Args:
        summary: The table that `sweep` returns or writes, with a "probability" column.
        years: The lifetime.

    Returns:
        A row for each channel with nonzero damage: its unit and Wöhler exponent, its DEL in that unit at 1 Hz and for
        1e7 cycles in the lifetime, the number of the case that does the most damage, and that case's fraction of it.

    Raises:
        InputError: If `summary` has no probabilities, or `years` is not positive.
        SimulationError: If a case with a nonzero probability failed.
    """
    if "probability" not in summary:
        raise InputError("lifetime fatigue needs a sweep with probabilities.", parameter="summary")
    if not years > 0:
        raise InputError(f"the lifetime must be a positive number of years, not {years}.", parameter="years")
    cases = summary[summary["probability"] > 0].set_index("case")
    failed_numbers = cases.index[cases["status"] != "ok"]
    if len(failed_numbers):
        raise SimulationError(f"lifetime fatigue would be too low without case {failed_numbers[0]}, which failed.")
    rows = []
    for column, channel in _find_del_columns(cases).items():
        exponent = channel.wohler_exponent
        damage = cases["probability"] * cases[column] ** exponent
        total_damage = damage.sum()
        if total_damage:
            del_1hz = total_damage ** (1 / exponent)
            del_reference = del_1hz * (years * SECONDS_PER_YEAR / REFERENCE_CYCLES) ** (1 / exponent)
            worst_fraction = damage.max() / total_damage
            rows.append((channel.name, channel.unit, exponent, del_1hz, del_reference, damage.idxmax(), worst_fraction))
    return pd.DataFrame(rows, columns=COLUMNS)


def _find_del_columns(summary: pd.DataFrame) -> dict[str, Channel]:
    """Return the channel of each column of `summary` that has a title such as "mudline_my_del [N m]".

    A summary may have been read back from its CSV file, so the titles are all that identify its channels.
    """
    channels = {str(column): Channel.parse_header(str(column)) for column in summary}
    return {
        column: replace(channel, name=channel.name.removesuffix(DEL_SUFFIX))
        for column, channel in channels.items()
        if channel.name.endswith(DEL_SUFFIX) and column == channel.header
    }
