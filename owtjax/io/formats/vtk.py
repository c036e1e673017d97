"""The spheres in VTK's XML formats, which ParaView opens: a .vtp file for each time, and a .pvd index of them."""

import base64
from collections.abc import Mapping
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement

import numpy as np

from owtjax.ice.dem.snapshot import SheetSnapshot

NUMPY_DTYPES = {"Float32": "<f4", "Int32": "<i4"}


def _append_data_array(parent: Element, name: str, values: np.ndarray, vtk_type: str = "Float32") -> None:
    """Append `values` to `parent` as a base64 DataArray called `name`, of `vtk_type`, with one row for each point."""
    data = np.ascontiguousarray(values, NUMPY_DTYPES[vtk_type]).tobytes()
    component_count = str(values.shape[1] if values.ndim == 2 else 1)
    array = SubElement(
        parent, "DataArray", type=vtk_type, Name=name, NumberOfComponents=component_count, format="binary"
    )
    array.text = base64.b64encode(len(data).to_bytes(4, "little") + data).decode()


def write_particles(sheet: SheetSnapshot, path: Path) -> None:
    """Write `sheet` to the .vtp file `path`: a point for each sphere, with its fields in SI units.

    They are its radius, velocity, damage, wear, and as "squeeze" the largest compressive strain of its bonds.
    """
    count = len(sheet.position)
    root = Element("VTKFile", type="PolyData", version="1.0", byte_order="LittleEndian", header_type="UInt32")
    piece = SubElement(SubElement(root, "PolyData"), "Piece", NumberOfPoints=str(count), NumberOfVerts=str(count))
    _append_data_array(SubElement(piece, "Points"), "position", sheet.position)
    vertices = SubElement(piece, "Verts")
    _append_data_array(vertices, "connectivity", np.arange(count), "Int32")
    _append_data_array(vertices, "offsets", np.arange(1, count + 1), "Int32")
    fields = SubElement(piece, "PointData", Scalars="damage", Vectors="velocity")
    _append_data_array(fields, "radius", np.full(count, sheet.diameter / 2))
    _append_data_array(fields, "velocity", sheet.velocity)
    _append_data_array(fields, "damage", sheet.damage)
    _append_data_array(fields, "squeeze", sheet.compressive_strain)
    _append_data_array(fields, "wear", sheet.wear)
    ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)


def write_series_index(files: Mapping[float, str], path: Path) -> None:
    """Write the .pvd index `path`, from `files`: each time in s with the name of its .vtp file, relative to `path`."""
    root = Element("VTKFile", type="Collection", version="1.0")
    collection = SubElement(root, "Collection")
    for time, file in files.items():
        SubElement(collection, "DataSet", timestep=f"{time:.9g}", part="0", file=file)
    ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)
