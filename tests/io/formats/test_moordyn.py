import numpy as np
import pytest

from owtjax.errors import InputError
from owtjax.io.formats.moordyn import read_moordyn

VERSION_1 = """--- MoorDyn Input File ---
Two lines; the second is wire over chain, with a clump between
FALSE  Echo
--- LINE TYPES ---
2  NTypes - number of LineTypes
Name  Diam  MassDen  EA     BA/-zeta  Can  Cat  Cdn  Cdt
(-)   (m)   (kg/m)   (N)    (N-s/-)   (-)  (-)  (-)  (-)
chain 0.09  77.7     384E6  -0.8      1.0  0.5  1.6  0.1
wire  0.06  15       2.0D8  1e5       0.9  0    1.2  0
--- CONNECTION PROPERTIES ---
5  NConnects
Node Type     X    Y  Z    M    V    FX  FY  FZ  CdA  CA
(-)  (-)      (m) (m) (m)  (kg) (m^3) (kN) (kN) (kN) (m^2) (-)
1    fixed    300  0  -90  0    0    0   0   0   0    0
2    Vessel   5    0  -7   0    0    0   0   0   0    0
3    Fixed    -300 0  -90  0    0    0   0   0   0    0
4    Connect  -90  0  -60  900  0.1  0   0   0   0    0
5    Vessel   -5   0  -7   0    0    0   0   0   0    0
--- LINE PROPERTIES ---
3  NLines
Line LineType UnstrLen NumSegs NodeAnch NodeFair Flags
(-)  (-)      (m)      (-)     (-)      (-)      (-)
1    chain    330      20      1        2        -
2    chain    230      12      3        4        -  # on the seabed
3    wire     100      12      5        4        -
--- SOLVER OPTIONS ---
2.0e6  kbot  - bottom stiffness
"""


def parse_moordyn_text(tmp_path, text):
    (tmp_path / "lines.dat").write_text(text)
    return read_moordyn(tmp_path / "lines.dat")


def test_version_1_file_with_pieces_in_series_is_parsed(tmp_path):
    lines = parse_moordyn_text(tmp_path, VERSION_1)
    np.testing.assert_array_equal(lines.fairlead, [[5, 0, -7], [-5, 0, -7]])
    np.testing.assert_array_equal(lines.anchor[:, 0], [300, -300])
    np.testing.assert_array_equal(lines.sections.length, [[330, 0], [100, 230]])
    np.testing.assert_array_equal(lines.sections.clump_mass, [[0, 0], [900, 0]])
    pieces = lines.sections
    coefficients = [pieces.drag, pieces.added_mass, pieces.axial_drag, pieces.axial_added_mass, pieces.stiffness]
    assert [values[0, 0] for values in coefficients] == [1.6, 1.0, 0.1, 0.5, 384e6]
    assert (lines.depth, lines.bed_stiffness, lines.segments) == (90, 2e6, 24)


def test_discretization_preserves_length_mass_and_clump_position(tmp_path):
    pieces = parse_moordyn_text(tmp_path, VERSION_1).split_into_segments(10).sections
    np.testing.assert_allclose(pieces.length.sum(axis=1), 330)
    np.testing.assert_allclose((pieces.length * pieces.mass).sum(axis=1), [330 * 77.7, 230 * 77.7 + 1500])
    np.testing.assert_allclose(pieces.length[1].cumsum() @ pieces.clump_mass[1], 100 * 900)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("384E6", "table.txt", 'line 8: column 4 is "table.txt"'),
        ("3    wire ", "3    rope ", 'no line type "rope"'),
        ("20      1 ", "20      9 ", "point 9"),
        ("20      1 ", "20      4 ", "Bridles"),
        ("3        4        -", "4        4        -", "point 4 is neither an anchor nor a joint"),
        ("2    Vessel", "2    Fixed ", "not connected to the body"),
        ("330 ", "-330 ", "length above zero"),
        ("LINE PROPERTIES", "NOTES", "no LINES table"),
        ("20      1        2        -", "20", "too few"),
    ],
)
def test_invalid_file_is_rejected_with_its_cause(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        parse_moordyn_text(tmp_path, VERSION_1.replace(old, new))
