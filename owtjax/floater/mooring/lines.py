"""Mooring lines as data, and how their forces at the fairleads load the body."""

from dataclasses import replace
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, Scalar

from owtjax.channels import Channel
from owtjax.environment.constants import HYDRODYNAMIC_GRAVITY
from owtjax.floater.tables import MooringTable

AnyArray = Array | np.ndarray
SectionProperty = Float[np.ndarray, "lines sections"]
LineVectors = Float[Array, "lines 3"]

MIN_SEGMENT_COUNT = 2
SEABED_DEPTH_RATIO = 0.99  # an anchor below this fraction of the water depth is on the seabed
# Case keys that rescale every section, and the property that each one sets.
PROPORTIONAL_KEYS = {"length": "length", "mass_per_length": "mass", "axial_stiffness": "stiffness"}
FROUDE_EXPONENTS = {"length": 1, "diameter": 1, "mass": 2, "stiffness": 3, "clump_mass": 3, "clump_volume": 3}
DAMPING_FROUDE_EXPONENT = 3.5


class LineSections(eqx.Module):
    """Uniform sections of line, from the fairlead to the anchor. Sections of zero length pad a line that has fewer."""

    length: SectionProperty  # m, unstretched
    diameter: SectionProperty  # m, of a cylinder of the same volume
    mass: SectionProperty  # kg/m, in air
    stiffness: SectionProperty  # EA, N
    damping: SectionProperty  # BA, N s; if negative, a segment's damping ratio
    drag: SectionProperty  # coefficient, normal to the line
    added_mass: SectionProperty  # coefficient, normal to the line
    axial_drag: SectionProperty  # coefficient
    axial_added_mass: SectionProperty  # coefficient
    clump_mass: SectionProperty  # kg, at the anchor end of the section
    clump_volume: SectionProperty  # m³


class MooringLines(eqx.Module):
    """Lines that each run from a fairlead on the body to an anchor."""

    fairlead: Float[np.ndarray, "lines 3"]  # m, in the body's axes
    anchor: Float[np.ndarray, "lines 3"]  # m
    sections: LineSections
    depth: Float[np.ndarray, ""]  # m
    bed_stiffness: Float[np.ndarray, ""]  # Pa/m, of the seabed
    bed_damping: Float[np.ndarray, ""]  # Pa s/m
    segments: int = eqx.field(static=True)  # the number per line that the file specifies

    @property
    def grounded(self) -> Bool[np.ndarray, " lines"]:
        """Whether each anchor is on the seabed, which is then taken as level with it."""
        return self.anchor[:, 2] < -SEABED_DEPTH_RATIO * self.depth

    def compute_submerged_weights(self, water_density: Scalar | float) -> tuple[AnyArray, AnyArray]:
        """Return the weight less buoyancy of each section in N/m, and of each clump in N. The density is in kg/m³."""
        sections = self.sections
        return (
            HYDRODYNAMIC_GRAVITY * (sections.mass - water_density * np.pi / 4 * sections.diameter**2),
            HYDRODYNAMIC_GRAVITY * (sections.clump_mass - water_density * sections.clump_volume),
        )

    def get_key_values(self) -> dict[str, float]:
        """Return these lines' value for each `MooringTable` key: the first line's length, and its top section's."""
        sections = self.sections
        return {
            "length": sections.length[0].sum(),
            "mass_per_length": sections.mass[0, 0],
            "axial_stiffness": sections.stiffness[0, 0],
            "drag_coefficient": sections.drag[0, 0],
        }

    def apply_table(self, table: MooringTable) -> Self:
        """Return a copy with the keys that `table` sets in place of the file's values.

        The length, mass and stiffness are the first line's, and the other sections keep their ratio to it. The drag
        coefficient applies to every section.
        """
        file_values = self.get_key_values()
        changes = {
            name: getattr(self.sections, name) * getattr(table, key) / file_values[key]
            for key, name in PROPORTIONAL_KEYS.items()
            if getattr(table, key) is not None
        }
        if table.drag_coefficient is not None:
            changes["drag"] = 0 * self.sections.drag + table.drag_coefficient
        return replace(self, sections=replace(self.sections, **changes))

    def apply_froude_scaling(self, length_ratio: float) -> Self:
        """Return the Froude-similar mooring whose lengths are `length_ratio` times these."""
        sections = self.sections
        changes = {name: getattr(sections, name) * length_ratio**power for name, power in FROUDE_EXPONENTS.items()}
        # A negative entry is a damping ratio, which has no dimension.
        changes["damping"] = sections.damping * np.where(sections.damping > 0, length_ratio**DAMPING_FROUDE_EXPONENT, 1)
        return replace(
            self,
            fairlead=self.fairlead * length_ratio,
            anchor=self.anchor * length_ratio,
            sections=replace(sections, **changes),
            depth=np.asarray(self.depth * length_ratio),
            bed_damping=np.asarray(self.bed_damping * length_ratio**0.5),
        )

    def split_into_segments(self, segment_count: int) -> Self:
        """Return a copy whose sections are `segment_count` segments per line, as equal in length as possible.

        The count is raised where necessary, so that each original section has at least one segment.
        """
        counts = _allocate_segments(self.sections.length, segment_count)
        section_index = np.array([np.repeat(np.arange(len(line_counts)), line_counts) for line_counts in counts])
        segments = jax.tree.map(lambda values: np.take_along_axis(values, section_index, axis=1), self.sections)
        ends_section = np.diff(section_index, append=-1) != 0
        segments = replace(
            segments,
            length=segments.length / np.take_along_axis(counts, section_index, axis=1),
            clump_mass=segments.clump_mass * ends_section,
            clump_volume=segments.clump_volume * ends_section,
        )
        return replace(self, sections=segments)


def _allocate_segments(section_lengths: SectionProperty, segment_count: int) -> Int[np.ndarray, "lines sections"]:
    """Return the number of segments in each section, so that every line has the same total, at least `segment_count`.

    Each section of non-zero length gets one. Each further one goes to the section whose segments are longest.
    """
    counts = (section_lengths > 0).astype(int)
    segment_count = max(segment_count, counts.sum(axis=1).max(), MIN_SEGMENT_COUNT)
    for line_lengths, line_counts in zip(section_lengths, counts, strict=True):
        while line_counts.sum() < segment_count:
            line_counts[np.argmax(line_lengths / line_counts.clip(min=1))] += 1
    return counts


def rotate_points(angles: Float[Array, " 3"], points: Float[AnyArray, "*points 3"]) -> Float[Array, "*points 3"]:
    """Return `points` of the body in earth axes: Rz(yaw) Ry(pitch) Rx(roll), for `angles` (roll, pitch, yaw) in rad."""
    cos = jnp.cos(angles)
    sin = jnp.sin(angles)
    x, y, z = points[..., 0], points[..., 1], points[..., 2]
    y, z = cos[0] * y - sin[0] * z, sin[0] * y + cos[0] * z
    z, x = cos[1] * z - sin[1] * x, sin[1] * z + cos[1] * x
    x, y = cos[2] * x - sin[2] * y, sin[2] * x + cos[2] * y
    return jnp.stack([x, y, z], axis=-1)


def compute_resultant(lever_arms: Float[AnyArray, "lines 3"], forces: LineVectors) -> Float[Array, " 6"]:
    """Return the total force (N) and moment (N m) about the body's origin of `forces` at `lever_arms` (m) from it."""
    return jnp.concatenate([forces, jnp.cross(lever_arms, forces)], axis=-1).sum(axis=0)


def compute_tension_channels(fairlead_forces: LineVectors) -> dict[Channel, Scalar]:
    """Return the channels `tension_1`, `tension_2`, ...: the magnitude in N of each line's force at its fairlead."""
    tensions = jnp.sqrt(jnp.sum(fairlead_forces**2, axis=-1))
    return {Channel(f"tension_{number}", "N"): tension for number, tension in enumerate(tensions, 1)}
