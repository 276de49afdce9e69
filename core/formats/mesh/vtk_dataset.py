"""The content of a VTK file in either the legacy or the XML format, and its conversion to a mesh."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from ...arrays import Array, concatenate_ranges
from ...geometry.mesh import Mesh
from ..errors import ParseError
from .polygons import build_polygon_mesh, normalise_colours, triangulate_strips
from .records import to_indices

_VTK_EMPTY_CELL = 0
_VTK_VERTEX = 1
_VTK_LINE = 3
_VTK_TRIANGLE = 5
_VTK_TRIANGLE_STRIP = 6
_VTK_POLYGON = 7
_VTK_PIXEL = 8
_VTK_QUAD = 9
# Listed in the order in which CELL_DATA indexes the cells.
SECTION_CELL_TYPES = {
    "vertices": _VTK_VERTEX,
    "lines": _VTK_LINE,
    "polygons": _VTK_POLYGON,
    "triangle_strips": _VTK_TRIANGLE_STRIP,
    "cells": _VTK_EMPTY_CELL,
}


@dataclass
class VtkDataset:
    """The parsed sections of a file, or of one piece of it.

    Attributes:
        cells: cell sizes and connectivity, keyed by the keys of `SECTION_CELL_TYPES`.
        colours: (N, 3) sRGB colours, keyed by association: "point_data" or "cell_data".
        scalars: (V,) point data, keyed by name.
        uvs: (V, 2) texture coordinates.
    """

    points: Array = field(default_factory=lambda: np.zeros((0, 3)))
    cells: dict[str, tuple[Array, Array]] = field(default_factory=dict)
    cell_types: Array | None = None
    colours: dict[str, Array] = field(default_factory=dict)
    scalars: dict[str, Array] = field(default_factory=dict)
    uvs: Array | None = None

    def add_attribute(self, association: str, name: str, values: Array, *, is_byte: bool) -> None:
        """Store (N, D) `values` if they are the first colours of `association`, or scalar point data."""
        is_colour = is_byte or name.lower() in ("rgb", "rgba", "colors")
        if is_colour and values.shape[1] in (3, 4):
            self.colours.setdefault(association, values[:, :3] / 255 if is_byte else normalise_colours(values[:, :3]))
        elif values.shape == (len(self.points), 1) and association == "point_data":
            self.scalars[name] = values[:, 0]

    def set_uvs(self, association: str, values: Array) -> None:
        """Store (N, D) texture coordinates if they are point data of two or more dimensions."""
        if association == "point_data" and len(values) == len(self.points) and values.shape[1] >= 2:
            self.uvs = values[:, :2]


def _concatenate_cells(dataset: VtkDataset) -> tuple[Array, Array, Array]:
    """Return the sizes, the connectivity and the types of all cells, in CELL_DATA order."""
    sections = {name: dataset.cells[name] for name in SECTION_CELL_TYPES if name in dataset.cells}
    cell_sizes = np.concatenate([np.zeros(0, int), *(sizes for sizes, _ in sections.values())])
    connectivity = np.concatenate([[], *(indices for _, indices in sections.values())])
    if "cells" in sections:
        if dataset.cell_types is None or len(dataset.cell_types) != len(cell_sizes):
            raise ParseError(f"is truncated: expected CELL_TYPES for {len(cell_sizes):,} cells")
        return cell_sizes, connectivity, dataset.cell_types
    section_types = [np.full(len(sizes), SECTION_CELL_TYPES[name]) for name, (sizes, _) in sections.items()]
    return cell_sizes, connectivity, np.concatenate([[], *section_types])


def build_vtk_mesh(path: Path, dataset: VtkDataset) -> Mesh:
    cell_sizes, connectivity, cell_types = _concatenate_cells(dataset)
    if not (cell_types <= _VTK_QUAD).all():
        raise ParseError("has solid or curved cells; extract its surface and save that")
    point_colours = dataset.colours.get("point_data")
    cell_colours = dataset.colours.get("cell_data")
    for colours, expected_count in ((point_colours, len(dataset.points)), (cell_colours, len(cell_sizes))):
        if colours is not None and len(colours) != expected_count:
            raise ParseError(f"has {len(colours):,} colours for {expected_count:,} points or cells")

    cell_starts = np.cumsum(cell_sizes) - cell_sizes
    # A pixel cell lists its corners in raster order. Swapping the last two gives polygon order.
    pixel_starts = cell_starts[(cell_types == _VTK_PIXEL) & (cell_sizes == 4), None]
    connectivity[pixel_starts + np.array([2, 3])] = connectivity[pixel_starts + np.array([3, 2])]
    polygon_cells = np.flatnonzero((cell_types >= _VTK_TRIANGLE) & (cell_types != _VTK_TRIANGLE_STRIP))
    polygon_corners = concatenate_ranges(cell_starts[polygon_cells], cell_sizes[polygon_cells])
    strip_cells = np.flatnonzero(cell_types == _VTK_TRIANGLE_STRIP)
    strip_sizes = cell_sizes[strip_cells]
    strip_triangles = concatenate_ranges(cell_starts[strip_cells], strip_sizes)[triangulate_strips(strip_sizes)]

    corners = connectivity[np.concatenate([polygon_corners, strip_triangles.ravel()])]
    sizes = np.concatenate([cell_sizes[polygon_cells], np.full(len(strip_triangles), 3)])
    source_cells = np.concatenate([polygon_cells, np.repeat(strip_cells, np.maximum(strip_sizes - 2, 0))])
    corner_colours = None if cell_colours is None else np.repeat(cell_colours[source_cells], sizes, axis=0)
    uvs = None
    if dataset.uvs is not None and len(corners):
        uvs = dataset.uvs[to_indices(corners, "a face's vertex index", len(dataset.points))]
    mesh = build_polygon_mesh(
        path, dataset.points, sizes, corners, colours=point_colours, corner_colours=corner_colours, uvs=uvs
    )
    return replace(mesh, vertex_data=dataset.scalars)
