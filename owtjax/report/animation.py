"""The sheet breaking against the moving structure, seen in three dimensions from upstream and above.

The view is orthographic. Of two things that overlap in it the higher is the nearer, so spheres, and the discs that make
up the structure and the water, only need to be drawn from the bottom up.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.animation import PillowWriter
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection
from matplotlib.figure import Figure

from owtjax.ice.dem.snapshot import SheetSnapshot
from owtjax.workflows.animate import Frame

ELEVATION = np.radians(32)
AZIMUTH = np.radians(55)
MAGNIFICATION = 20  # of the structure's motion
FRAME_RATE = 10  # Hz
DISC_COUNT = 90  # that make up the structure
VIEW_MARGIN = 0.5  # m
WATER_DIAMETER = 1e3  # m, enough to fill the view
WATER_COLOUR = (0.1, 0.35, 0.55, 0.55)
INTACT_COLOUR = np.array([0.88, 0.94, 1.0, 1.0])
DAMAGED_COLOUR = np.array([0.8, 0.1, 0.1, 1.0])


def _project_points(points: np.ndarray) -> np.ndarray:
    """Return the view's horizontal and vertical coordinates, (n, 2), of `points` (n, 3) in the drift frame."""
    x, y, z = points.T
    horizontal = x * np.cos(AZIMUTH) - y * np.sin(AZIMUTH)
    depth = x * np.sin(AZIMUTH) + y * np.cos(AZIMUTH)
    return np.stack([horizontal, depth * np.sin(ELEVATION) + z * np.cos(ELEVATION)], 1)


def _build_structure_discs(sheet: SheetSnapshot) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the centres (m), diameters (m) and RGBA colours of the stacked discs that draw the structure in `sheet`.

    They are one sphere too narrow, to leave a clearance for the magnified motion.
    """
    face = sheet.face
    heights = np.linspace(-0.5, 1.0, DISC_COUNT) * float(face.radius)
    radii = np.full_like(heights, face.radius)
    if face.cone_angle is not None:
        radii = np.maximum(radii, face.waterline_radius - heights / np.tan(face.cone_angle))
    centres = np.column_stack([np.tile(MAGNIFICATION * sheet.pile_position, (DISC_COUNT, 1)), heights])
    shades = np.append(np.linspace(0.6, 0.35, DISC_COUNT - 1), 0.2)  # lighter upward, and lightest on top
    return centres, 2 * radii - sheet.diameter, colormaps["YlOrBr"](shades)


def _draw_sheet(axis: Axes, sheet: SheetSnapshot) -> None:
    """Draw the spheres of `sheet`, the structure and the water on `axis`. Spheres redden as they break or wear."""
    sphere_count = len(sheet.position)
    damage = np.maximum(2 * sheet.damage, sheet.wear / sheet.diameter).clip(0, 1)[:, None]
    sphere_colours = (1 - damage) * INTACT_COLOUR + damage * DAMAGED_COLOUR
    disc_centres, disc_diameters, disc_colours = _build_structure_discs(sheet)
    centres = np.concatenate([sheet.position, disc_centres, np.zeros((1, 3))])
    widths = np.concatenate([np.full(sphere_count, sheet.diameter), disc_diameters, [WATER_DIAMETER]])
    colours = np.concatenate([sphere_colours, disc_colours, [WATER_COLOUR]])
    is_sphere = np.arange(len(centres)) < sphere_count
    heights = np.where(is_sphere, widths, widths * np.sin(ELEVATION))
    order = np.argsort(centres[:, 2], kind="stable")
    shapes = EllipseCollection(widths[order], heights[order], 0, units="xy", offsets=_project_points(centres[order]))
    shapes.set(offset_transform=axis.transData, facecolor=colours[order], edgecolor="0.45")
    shapes.set_linewidth((0.15 * is_sphere[order]).tolist())
    axis.add_collection(shapes, autolim=False)


def _set_view_limits(axis: Axes, sheet: SheetSnapshot) -> None:
    """Set the limits of `axis` to enclose the spheres of `sheet` and the top of the structure, and hide its ticks."""
    disc_centres, _, _ = _build_structure_discs(sheet)
    disc_centres[:, 2] += float(sheet.face.radius) / 2
    outline = _project_points(np.concatenate([sheet.position, disc_centres]))
    left, bottom = outline.min(0) - VIEW_MARGIN
    right, top = outline.max(0) + VIEW_MARGIN
    axis.set(xlim=(left, right), ylim=(bottom, top), aspect="equal", xticks=[], yticks=[])


def write_animation(frames: Sequence[Frame], path: Path) -> None:
    """Write `frames` to `path` as a GIF of the sheet, above a plot of its force against time."""
    figure = Figure(figsize=(8, 6))
    view = figure.add_axes((0.02, 0.25, 0.96, 0.68))
    _set_view_limits(view, frames[0].sheet)
    force_axis = figure.add_axes((0.1, 0.08, 0.86, 0.14))
    force_axis.plot([frame.time for frame in frames], [frame.force / 1e6 for frame in frames], linewidth=1)
    force_axis.set(xlabel="time [s]", ylabel="ice force [MN]")
    cursor = force_axis.axvline(frames[0].time, color="C3")
    writer = PillowWriter(FRAME_RATE)
    with writer.saving(figure, path, dpi=90):
        for frame in frames:
            _draw_sheet(view, frame.sheet)
            view.set_title(f"{frame.time:.1f} s. Red: broken or crushed. The structure's motion is × {MAGNIFICATION}.")
            cursor.set_xdata([frame.time, frame.time])
            writer.grab_frame()
            view.collections[0].remove()
