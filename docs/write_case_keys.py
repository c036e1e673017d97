"""Write docs/case-keys.md from the schema: python docs/write_case_keys.py"""

import json
import re
from copy import copy
from itertools import groupby
from pathlib import Path

from pydantic.fields import FieldInfo

from owtjax.floater import FloaterTable
from owtjax.schema import get_field_choices, get_field_metadata
from owtjax.simulation.case import Case

INTRODUCTION = """# Case keys

Made from the schema by `python docs/write_case_keys.py`. [Cases](cases.md) says how to set them. A key marked
*traced* works under `jit`, `vmap` and `grad`, and changing it compiles nothing unless it changes a step or particle
count. A key with no default takes its value from the structure's file, or as its description says. Tables that come in
lists (`sensors`, `turbine.dampers`) are reached by number: `sensors.0.height`. A MOTION is surge, sway, heave, roll,
pitch or yaw; a whole matrix may also be given as a list of rows.
"""
MATRIX_ENTRY_KEY = re.compile(r"floater\.(?P<matrix>\w+)(?P<motions>(?:\.(?:surge|sway|heave|roll|pitch|yaw))+)")
TABLE_HEADER = ["| Key | Default | Unit | Traced | Meaning |", "|---|---|---|---|---|"]


def collect_fields() -> dict[str, FieldInfo]:
    """Return each case key's declaration. One key with MOTION placeholders stands for a matrix's 36 entries."""
    fields: dict[str, FieldInfo] = {}
    for key, field in Case.iterate_fields():
        if match := MATRIX_ENTRY_KEY.fullmatch(key):
            placeholders = ".MOTION" * match["motions"].count(".")
            key = f"floater.{match['matrix']}{placeholders}"
            field = copy(field)
            field.description = FloaterTable.model_fields[match["matrix"]].description
        fields[key] = field
    return fields


def get_section_title(key: str) -> str:
    """Return the heading that lists the dotted `key`: its outermost table's name, or "Top level"."""
    return key.partition(".")[0] if "." in key else "Top level"


def format_default(field: FieldInfo) -> str:
    """Return the Markdown for the default of `field`: "required", its JSON as code, or nothing for None."""
    if field.is_required():
        return "required"
    return "" if field.default is None else f"`{json.dumps(field.default)}`"


def format_row(key: str, field: FieldInfo) -> str:
    """Return the Markdown table row for `key`, which is declared by `field`."""
    unit = get_field_metadata(field, "unit") or ""
    traced = "yes" if get_field_metadata(field, "continuous") else ""
    meaning = str(field.description).rstrip(".")
    if choices := get_field_choices(field):
        meaning += " (" + ", ".join(f"`{choice}`" for choice in choices) + ")"
    return f"| `{key}` | {format_default(field)} | {unit} | {traced} | {meaning} |"


def page() -> str:
    """Return the Markdown text of docs/case-keys.md: the introduction, then the keys of each table of a case."""
    fields = collect_fields()
    lines = [INTRODUCTION.rstrip()]
    for title, keys in groupby(fields, get_section_title):
        lines += ["", f"## {title}", "", *TABLE_HEADER]
        lines += [format_row(key, fields[key]) for key in keys]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("case-keys.md").write_text(page(), encoding="utf-8")
