"""Read a mooring from a MoorDyn input file of version 1 or 2.

Each mooring line must run from the body to an anchor. It may consist of several of the file's lines in series, called
pieces here, with clump weights at the joints. Mooring lines are numbered in the order in which the file lists their
pieces at the fairlead.
"""

import re
from enum import Enum
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from owtjax.errors import InputError
from owtjax.floater.mooring.lines import LineSections, MooringLines

# The standard title of each section, with the other titles that MoorDyn accepts. The first match applies.
SECTION_TITLES = {
    "LINE TYPES": ("LINE DICTIONARY",),
    "ROD TYPES": ("ROD DICTIONARY",),
    "RODS": ("ROD LIST", "ROD PROPERTIES"),
    "BODIES": ("BODY LIST", "BODY PROPERTIES"),
    "POINTS": ("POINT LIST", "POINT PROPERTIES", "CONNECTION PROPERTIES", "NODE PROPERTIES"),
    "LINES": ("LINE LIST", "LINE PROPERTIES"),
    "OPTIONS": (),
}
FORTRAN_NUMBER_PATTERN = r"[-+]?(\d+\.?\d*|\.\d+)([ed][-+]?\d{1,2})?"
DEFAULT_SEABED_STIFFNESS = 3e6  # Pa/m
DEFAULT_SEABED_DAMPING = 3e5  # Pa s/m
MAX_SEGMENT_COUNT = 400


class Attachment(Enum):
    """What a point is attached to. Each value is the pattern of MoorDyn's keywords for it."""

    ANCHOR = r"fix(ed)?|anchor"
    FAIRLEAD = r"vessel|ves|coupled|cpld|fairlead|(turbine|t)1?|(body|b)\d+"
    JOINT = r"free|connect|con|point"


class MoorDynRow(NamedTuple):
    """One non-empty line of the file, split at whitespace."""

    location: str  # the path and line number, for error messages
    tokens: list[str]  # in lower case

    def parse_number(self, column: int) -> float:
        """Return the number in the zero-based `column`, or raise InputError if there is none."""
        if column >= len(self.tokens):
            raise InputError(f"{self.location}: it has {len(self.tokens)} columns, too few for its table.")
        token = self.tokens[column]
        if not re.fullmatch(FORTRAN_NUMBER_PATTERN, token):
            raise InputError(f'{self.location}: column {column + 1} is "{token}", and must be a number.')
        return float(token.replace("d", "e"))

    def parse_numbers(self, *columns: int) -> list[float]:
        """Return the numbers in the zero-based `columns`, or raise InputError if one is missing."""
        return [self.parse_number(column) for column in columns]


class MoorDynTable(NamedTuple):
    """One tabular section of the file."""

    column_names: list[str]
    rows: list[MoorDynRow]


class MoorDynPoint(NamedTuple):
    """An end of one or more pieces. Only a joint carries a clump weight."""

    attachment: Attachment
    position: Float[np.ndarray, " 3"]  # m
    clump_mass: float  # kg
    clump_volume: float  # m³


class MoorDynLineType(NamedTuple):
    """The properties of a uniform line, in the order in which `LineSections` takes them after the length."""

    diameter: float  # m
    mass_per_length: float  # kg/m
    axial_stiffness: float  # N
    axial_damping: float  # N s; if negative, a damping ratio
    normal_drag_coefficient: float
    normal_added_mass_coefficient: float
    axial_drag_coefficient: float
    axial_added_mass_coefficient: float


class MoorDynPiece(NamedTuple):
    """One row of the LINES table: a uniform piece of line between two points."""

    point_ids: tuple[float, float]
    length: float  # m, unstretched
    line_type: MoorDynLineType
    segment_count: float


def read_moordyn(path: Path) -> MooringLines:
    """Read the mooring lines of one body.

    Args:
        path: The MoorDyn input file.

    Returns:
        The lines in SI units. The depth is the file's, or that of the deepest anchor if it is greater.

    Raises:
        InputError: If the file is malformed, or has rods, several bodies, bridles, shared lines or loose ends.
    """
    sections = _read_sections(path)
    tables = {title: _parse_table(sections.get(title, [])) for title in SECTION_TITLES if title != "OPTIONS"}
    for title in ("LINE TYPES", "POINTS", "LINES"):
        if not tables[title].rows:
            raise InputError(f"{path} has no {title} table; it is not a complete MoorDyn file.")
    if tables["RODS"].rows or len(tables["BODIES"].rows) > 1:
        raise InputError(f"{path} has rods or several bodies. Only lines on one body can be simulated.")

    options = sections.get("OPTIONS", [])
    depth = _parse_option(options, ("wtrdpth", "wtrdepth", "depth"), default=0.0)
    points = _parse_points(tables["POINTS"], tables["BODIES"], depth)
    pieces = _parse_pieces(tables["LINES"], tables["LINE TYPES"])
    try:
        lines = _connect_pieces(pieces, points)
    except InputError as error:
        raise error.add_context(path) from None

    anchors = np.array([points[line[-1].point_ids[1]].position for line in lines])
    return MooringLines(
        fairlead=np.array([points[line[0].point_ids[0]].position for line in lines]),
        anchor=anchors,
        sections=_stack_piece_properties(lines, points),
        depth=np.asarray(max(depth, -anchors[:, 2].min())),
        bed_stiffness=np.asarray(_parse_option(options, ("kbot", "kb"), default=DEFAULT_SEABED_STIFFNESS)),
        bed_damping=np.asarray(_parse_option(options, ("cbot", "cb"), default=DEFAULT_SEABED_DAMPING)),
        segments=int(max(sum(piece.segment_count for piece in line) for line in lines)),
    )


def _read_sections(path: Path) -> dict[str, list[MoorDynRow]]:
    """Return the rows of each known section of the file at `path`, by standard title, without comments."""
    sections: dict[str, list[MoorDynRow]] = {}
    current_rows: list[MoorDynRow] = []
    for line_number, line in enumerate(path.read_text("utf-8-sig", errors="replace").splitlines(), 1):
        if line.lstrip().startswith("---"):
            current_rows = []
            if title := _match_section_title(line):
                sections[title] = current_rows
        elif tokens := line.partition("#")[0].lower().split():
            current_rows.append(MoorDynRow(f"{path}, line {line_number}", tokens))
    return sections


def _match_section_title(separator_line: str) -> str | None:
    """Return the standard title of the section that a dashed `separator_line` opens, or None if it is unknown."""
    for title, aliases in SECTION_TITLES.items():
        if any(re.search(rf"\b{name}\b", separator_line.upper()) for name in (title, *aliases)):
            return title
    return None


def _parse_table(rows: list[MoorDynRow]) -> MoorDynTable:
    """Split a section's `rows` into column names and data, dropping version 1's row count and the row of units."""
    units_index = next((index for index, row in enumerate(rows) if row.tokens[0].startswith("(")), 1)
    data_rows = rows[units_index + 1 :]
    column_names = rows[units_index - 1].tokens if data_rows and units_index > 0 else []
    return MoorDynTable(column_names, data_rows)


def _parse_option(rows: list[MoorDynRow], names: tuple[str, ...], default: float) -> float:
    """Return the value of the first of `names` that is set in the OPTIONS section's `rows`, or else `default`."""
    rows_by_name = {row.tokens[1]: row for row in rows if len(row.tokens) > 1}
    for name in names:
        if name in rows_by_name:
            return rows_by_name[name].parse_number(0)
    return default


def _parse_points(point_table: MoorDynTable, body_table: MoorDynTable, depth: float) -> dict[float, MoorDynPoint]:
    """Return the points by ID, with the body's initial pose applied to those that are attached to it.

    `depth` is the water depth in m, or 0 if the file gives none. It stands in for a z of "seabed" or "depth".
    """
    body_pose = body_table.rows[0].parse_numbers(*range(2, 8)) if body_table.rows else [0.0] * 6
    body_rotation = Rotation.from_euler("xyz", body_pose[3:], degrees=True)
    points = {}
    for row in point_table.rows:
        point_id, x, y = row.parse_numbers(0, 2, 3)
        is_on_seabed = depth != 0 and row.tokens[4:5] in (["seabed"], ["depth"])
        position = np.array([x, y, -depth if is_on_seabed else row.parse_number(4)])
        clump_mass, clump_volume = row.parse_numbers(5, 6)
        attachment = _parse_attachment(row)
        if point_id in points:
            raise InputError(f"{row.location}: point {point_id:g} is listed twice.")
        if row.tokens[1].startswith("b"):  # "Body1" or "B1": the position is in the body's axes
            position = body_rotation.apply(position) + body_pose[:3]
        if attachment is not Attachment.JOINT:
            clump_mass = clump_volume = 0.0
        points[point_id] = MoorDynPoint(attachment, position, clump_mass, clump_volume)
    return points


def _parse_attachment(row: MoorDynRow) -> Attachment:
    """Return the attachment that the second column of a `row` of the POINTS table names."""
    keyword = row.tokens[1]
    for attachment in Attachment:
        if re.fullmatch(attachment.value, keyword):
            return attachment
    raise InputError(f'{row.location}: a point is Fixed, Free, Vessel, Coupled or Body1, not "{keyword}".')


def _parse_pieces(line_table: MoorDynTable, type_table: MoorDynTable) -> list[MoorDynPiece]:
    """Return the rows of the LINES table, each with its properties from the LINE TYPES table."""
    # Version 2 moved a line's two points ahead of its length and segment count.
    is_version_1 = line_table.column_names[2:3] == ["unstrlen"]
    columns = (4, 5, 2, 3) if is_version_1 else (2, 3, 4, 5)
    type_rows = {row.tokens[0]: row for row in type_table.rows}
    pieces = []
    for row in line_table.rows:
        first_id, second_id, length, segment_count = row.parse_numbers(*columns)
        type_name = row.tokens[1]
        if type_name not in type_rows:
            raise InputError(
                f'{row.location}: there is no line type "{type_name}".',
                advice=f"The types are: {', '.join(type_rows)}.",
            )
        line_type = _parse_line_type(type_rows[type_name], type_table.column_names)
        if length <= 0 or not 1 <= segment_count <= MAX_SEGMENT_COUNT:
            raise InputError(
                f"{row.location}: a line needs a length above zero and 1 to {MAX_SEGMENT_COUNT} segments, "
                f"got {length:g} m and {segment_count:g}."
            )
        pieces.append(MoorDynPiece((first_id, second_id), length, line_type, segment_count))
    return pieces


def _parse_line_type(row: MoorDynRow, column_names: list[str]) -> MoorDynLineType:
    """Return the properties in a `row` of the LINE TYPES table, whose `column_names` tell the file's version."""
    # Version 2 added the bending stiffness EI and reordered the drag and added mass coefficients.
    coefficient_columns = (6, 7, 8, 9) if "ei" in column_names else (7, 5, 8, 6)
    diameter, mass_per_length, axial_stiffness, axial_damping = row.parse_numbers(1, 2, 3, 4)
    coefficients = row.parse_numbers(*coefficient_columns)
    if min(diameter, mass_per_length, axial_stiffness) <= 0:
        raise InputError(
            f"{row.location}: diameter, mass and EA must be above zero, "
            f"got {diameter:g}, {mass_per_length:g} and {axial_stiffness:g}."
        )
    if min(coefficients) < 0:
        raise InputError(
            f"{row.location}: no drag or added mass coefficient may be negative, got {min(coefficients):g}."
        )
    return MoorDynLineType(diameter, mass_per_length, axial_stiffness, axial_damping, *coefficients)


def _connect_pieces(pieces: list[MoorDynPiece], points: dict[float, MoorDynPoint]) -> list[list[MoorDynPiece]]:
    """Group `pieces` into mooring lines, each ordered from its fairlead to its anchor."""
    ends = [(piece, point_id) for piece in pieces for point_id in piece.point_ids]
    for _, point_id in ends:
        if point_id not in points:
            raise InputError(f"a line ends at point {point_id:g}, which the file does not list.")
    lines = [
        _trace_to_anchor(piece, point_id, pieces, points)
        for piece, point_id in ends
        if points[point_id].attachment is Attachment.FAIRLEAD
    ]
    if sum(map(len, lines)) != len(pieces):
        raise _build_topology_error("some lines are not connected to the body.")
    return lines


def _trace_to_anchor(
    top_piece: MoorDynPiece, fairlead_id: float, pieces: list[MoorDynPiece], points: dict[float, MoorDynPoint]
) -> list[MoorDynPiece]:
    """Return the series of `pieces` from `top_piece` to an anchor, each with its fairlead-side point first."""
    line = []
    piece = top_piece
    near_id = fairlead_id
    while True:  # every joint passed has exactly two pieces, so none is visited twice
        first_id, second_id = piece.point_ids
        far_id = second_id if first_id == near_id else first_id
        line.append(piece._replace(point_ids=(near_id, far_id)))
        if points[far_id].attachment is Attachment.ANCHOR:
            return line
        next_pieces = [other for other in pieces if far_id in other.point_ids and other is not piece]
        if points[far_id].attachment is not Attachment.JOINT or len(next_pieces) != 1 or far_id == near_id:
            raise _build_topology_error(f"point {far_id:g} is neither an anchor nor a joint of two lines.")
        piece = next_pieces[0]
        near_id = far_id


def _build_topology_error(problem: str) -> InputError:
    """Return the error for a `problem` in how the lines are connected, with advice on the supported topology."""
    return InputError(
        problem,
        advice="Each line must run from the body to a Fixed point, alone or in series through Free points. "
        "Bridles, shared lines and loose ends cannot be simulated.",
    )


def _stack_piece_properties(lines: list[list[MoorDynPiece]], points: dict[float, MoorDynPoint]) -> LineSections:
    """Return the properties of `lines` as (lines, pieces) arrays, padded with pieces of zero length and no clump."""
    max_piece_count = max(map(len, lines))
    properties = []
    for line in lines:
        rows = []
        for piece in line:
            lower_point = points[piece.point_ids[1]]
            rows.append([piece.length, *piece.line_type, lower_point.clump_mass, lower_point.clump_volume])
        padding = [0.0, *line[0].line_type, 0.0, 0.0]
        properties.append(rows + [padding] * (max_piece_count - len(line)))
    return LineSections(*np.moveaxis(np.array(properties), -1, 0))
