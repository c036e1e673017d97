"""Arguments shared by the commands that take a case."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from owtjax.errors import InputError
from owtjax.io.records.case_values import parse_value

if TYPE_CHECKING:
    from owtjax.simulation.case import Case

CaseName = Annotated[str, Parameter(help="A built-in case (ec1, ec2, ec3, platform) or a TOML file.")]
SettingsOption = Annotated[
    list[str] | None,
    Parameter(name="--set", json_list=False, help="KEY=VALUE: change one key of the case. May be repeated."),
]


def load_case_argument(name: str, settings: Sequence[str] | None) -> "Case":
    """Load the built-in case or case file `name`, with the KEY=VALUE `settings` of --set applied."""
    from owtjax.workflows.load import load_case

    pairs = (split_setting(setting, "--set") for setting in settings or ())
    return load_case(name, {key: parse_value(text) for key, text in pairs})


def split_setting(setting: str, option: str) -> tuple[str, str]:
    """Split a KEY=VALUE `setting` into its stripped key and value. `option` names the flag in the error message."""
    key, separator, text = setting.partition("=")
    if not (key.strip() and separator):
        raise InputError(f'{option} takes KEY=VALUE, as in wind.speed=12, but got "{setting}".')
    return key.strip(), text.strip()
