"""What a mesh records about its file, so that a writer can restore it: the coordinate frame and the source."""

from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path
from typing import Self

import numpy as np

from ..arrays import Array
from ..notices import report_notice

_COLOUR_SAMPLE_COUNT = 500
# The mean difference of linear colours above which a mesh has been repainted.
_MAX_COLOUR_DIFFERENCE = 0.02


@dataclass(frozen=True)
class CoordinateFrame:
    """What a file declares about its coordinates. None means that it is unknown.

    Attributes:
        up: the axis that points up: "X", "Y" or "Z".
        space: 3D Slicer's coordinate system: "LPS" or "RAS".
        metres_per_unit: the length of one unit.
    """

    up: str | None = None
    space: str | None = None
    metres_per_unit: float | None = None


class SourceFeature(StrEnum):
    """A kind of data that a `SourceFile` may have. The values appear in messages and in `.npz` files."""

    MATERIALS = "materials"
    TEXTURES = "textures"
    RIG = "rig"
    VERTEX_GROUPS = "vertex groups"
    SHAPE_KEYS = "shape keys"
    ATTACHMENTS = "attachments"
    DRIVERS = "drivers"
    KEY_ANIMATION = "shape key animation"
    MODIFIERS = "modifiers"


@dataclass(frozen=True, eq=False)
class SourceFile:
    """The file that holds a mesh's materials, textures, rig and shape keys.

    Attributes:
        path: its absolute path.
        features: the kinds of data that it has.
        vertex_count: the number of vertices that it has.
        colour_samples: (N, 3) the colours of evenly spaced vertices, if it has colours.
        is_at_rest: whether the mesh was read with the armatures in their rest pose.
        is_model: whether the file is a model, and the mesh one of its shapes.
    """

    path: str
    features: tuple[SourceFeature, ...]
    vertex_count: int = 0
    colour_samples: Array | None = None
    is_at_rest: bool = False
    is_model: bool = False

    def check_exists(self) -> bool:
        """Return whether the file still exists, and report a notice otherwise."""
        if not (exists := Path(self.path).is_file()):
            report_notice(f"{self.path}: no longer exists, so the output lacks its materials and rig")
        return exists

    def with_colours(self, vertex_count: int, colours: Array | None) -> Self:
        """Return a copy for a mesh whose materials give the (`vertex_count`, 3) vertex `colours`, or none."""
        colour_samples = None if colours is None else _sample_colours(colours)
        return replace(self, vertex_count=vertex_count, colour_samples=colour_samples)

    def has_colours(self, colours: Array | None) -> bool:
        """Return whether the (V, 3) vertex `colours` of a derived mesh are still those of the file's materials.

        Refinement only appends vertices. A decimated mesh, which has fewer, is assumed to keep its colours.
        """
        if colours is None or len(colours) < self.vertex_count:
            return True
        if self.colour_samples is None:
            return False
        differences = np.abs(_sample_colours(colours[: self.vertex_count]) - self.colour_samples)
        return bool(differences.mean() <= _MAX_COLOUR_DIFFERENCE)


def _sample_colours(colours: Array) -> Array:
    return colours[:: 1 + len(colours) // _COLOUR_SAMPLE_COUNT].copy()
