"""Conversion of shape nodes to polygons."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from ....arrays import Array
from ....geometry.primitives import sphere
from ....geometry.topology import reverse_corner_indices
from ...errors import ParseError
from ..polygons import split_index_lists, triangulate_strips
from ..records import to_indices
from .nodes import Node

_SEGMENT_COUNT = 32


@dataclass(frozen=True, eq=False)
class Shape:
    """(V, 3) `points`, (P,) polygon `sizes`, the (C,) point indices of the `corners`, and (C, 3) sRGB `colours`.

    A point set has no polygons, and one corner per point.
    """

    points: Array
    sizes: Array
    corners: Array
    colours: Array | None = None

    def apply_transform(self, matrix: Array, clockwise: bool) -> Self:
        """Return the shape transformed by (4, 4) `matrix` and wound anticlockwise. `clockwise` is its input winding."""
        shape = replace(self, points=self.points @ matrix[:3, :3].T + matrix[:3, 3])
        if clockwise == (np.linalg.det(matrix) < 0) or not len(self.sizes):
            return shape
        order = reverse_corner_indices(self.sizes)
        return replace(
            shape, corners=self.corners[order], colours=None if self.colours is None else self.colours[order]
        )

    def remove_unused_points(self) -> Self:
        """Return the shape without unreferenced points. Several shapes may index one large coordinate array."""
        used_indices, corners = np.unique(self.corners, return_inverse=True)
        return replace(self, points=self.points[used_indices], corners=corners)


@dataclass(frozen=True, eq=False)
class TraversalState:
    """The properties that a shape inherits from the scene graph.

    Attributes:
        palette: (N, 3) sRGB colours. N is 0 if no material is set.
        material_binding: Open Inventor's name for the mapping from the palette to a shape.
    """

    points: Array = field(default_factory=lambda: np.zeros((0, 3)))
    palette: Array = field(default_factory=lambda: np.zeros((0, 3)))
    material_binding: str = "OVERALL"
    clockwise: bool = False
    visible: bool = True


def _build_face_set(node: Node, state: TraversalState) -> Shape:
    """Build an indexed or non-indexed set of faces or triangle strips."""
    is_indexed = node.type_name.startswith("Indexed")
    material_indices = node.get_array("materialIndex").ravel()
    if not len(material_indices):
        material_indices = node.get_array("colorIndex").ravel()
    if is_indexed:
        coordinate_indices = node.get_array("coordIndex").ravel()
        sizes, item_indices = split_index_lists(coordinate_indices)
        corners = coordinate_indices[item_indices]
    else:
        start_index = node.get_vector("startIndex", 0)[0]
        sizes = _get_face_sizes(node, start_index, len(state.points))
        item_indices = np.arange(sizes.sum())
        corners = start_index + item_indices
    corners = to_indices(corners, "a face's vertex index", len(state.points))
    part_indices = np.repeat(np.arange(len(sizes)), sizes)
    face_indices = part_indices
    corner_order = np.arange(len(corners))
    if "Strip" in node.type_name:
        corner_order = triangulate_strips(sizes).ravel()
        sizes = np.full(len(corner_order) // 3, 3)
        face_indices = np.arange(len(corner_order)) // 3
    indices_by_binding = {"PER_PART": part_indices[corner_order], "PER_FACE": face_indices, "PER_VERTEX": corner_order}
    palette_indices = indices_by_binding.get(state.material_binding.removesuffix("_INDEXED"))
    if palette_indices is not None and is_indexed and state.material_binding.endswith("_INDEXED"):
        is_per_vertex = state.material_binding == "PER_VERTEX_INDEXED"
        if len(material_indices) and material_indices[0] >= 0:
            lookup_indices = item_indices[corner_order] if is_per_vertex else palette_indices
            palette_indices = to_indices(material_indices.take(lookup_indices, mode="clip").clip(0), "a colour index")
        elif is_per_vertex:
            palette_indices = corners[corner_order]
    return _apply_palette(Shape(state.points, sizes, corners[corner_order]), state, palette_indices)


def _get_face_sizes(node: Node, start_index: float, point_count: int) -> Array:
    """Return the numVertices field of a non-indexed set. A final -1 stands for all remaining points."""
    sizes = node.get_array("numVertices").flatten()
    if not len(sizes):
        sizes = np.array([-1.0])
    if sizes[-1] == -1:
        sizes[-1] = point_count - start_index - sizes[:-1].sum()
    if not sizes.sum() <= point_count:
        raise ParseError(f"{node.type_name} has {sizes.sum():,.0f} corners, but only {point_count:,} points")
    return to_indices(sizes, "a face size")


def _apply_palette(shape: Shape, state: TraversalState, palette_indices: Array | None = None) -> Shape:
    """Return `shape` with the colours at (C,) `palette_indices`, which wrap around. The default is the first colour."""
    if not len(state.palette):
        return shape
    if palette_indices is None:
        palette_indices = np.zeros_like(shape.corners)
    return replace(shape, colours=state.palette[palette_indices % len(state.palette)])


def _build_grid(points: Array, column_count: int, row_count: int, state: TraversalState) -> Shape:
    """Build quads on a grid of `points` in row-major order."""
    if column_count * row_count > len(points):
        raise ParseError(f"has a grid of {column_count} by {row_count} with only {len(points)} points")
    first_corners = np.arange(column_count * row_count).reshape(row_count, column_count)[:-1, :-1].ravel()
    corners = (first_corners[:, None] + [0, column_count, column_count + 1, 1]).ravel()
    indices_by_binding = {
        "PER_PART": first_corners.repeat(4) // (column_count or 1),
        "PER_FACE": np.arange(len(corners)) // 4,
        "PER_VERTEX": corners,
    }
    shape = Shape(points, np.full(len(first_corners), 4), corners)
    return _apply_palette(shape, state, indices_by_binding.get(state.material_binding.removesuffix("_INDEXED")))


def _get_count(node: Node, name: str, default: int) -> int:
    return int(to_indices(node.get_vector(name, default), name)[0])


def _build_quad_mesh(node: Node, state: TraversalState) -> Shape:
    points = state.points[_get_count(node, "startIndex", 0) :]
    return _build_grid(points, _get_count(node, "verticesPerRow", 1), _get_count(node, "verticesPerColumn", 1), state)


def _build_elevation_grid(node: Node, state: TraversalState) -> Shape:
    heights = node.get_array("height").ravel()
    column_count = _get_count(node, "xDimension", 0)
    z, x = np.divmod(np.arange(len(heights)), column_count or 1)
    points = np.stack([x * node.get_vector("xSpacing", 1), heights, z * node.get_vector("zSpacing", 1)], axis=1)
    return _build_grid(points, column_count, _get_count(node, "zDimension", 0), state)


def _build_point_set(node: Node, state: TraversalState) -> Shape:
    points = state.points[_get_count(node, "startIndex", 0) :]
    if node.get_vector("numPoints", -1)[0] >= 0:
        points = points[: _get_count(node, "numPoints", 0)]
    point_indices = np.arange(len(points))
    shape = Shape(points, np.zeros(0, int), point_indices)
    return _apply_palette(shape, state, None if state.material_binding == "OVERALL" else point_indices)


def _build_box(node: Node, state: TraversalState) -> Shape:
    size = node.get_vector("size", *(node.get_vector(name, 2)[0] for name in ("width", "height", "depth")))
    points = (np.array(list(np.ndindex(2, 2, 2))) - 0.5) * size
    corners = np.array([0, 1, 3, 2, 4, 6, 7, 5, 0, 4, 5, 1, 2, 3, 7, 6, 0, 2, 6, 4, 1, 5, 7, 3])
    return _apply_palette(Shape(points, np.full(6, 4), corners), state)


def _build_sphere(node: Node, state: TraversalState) -> Shape:
    unit_sphere = sphere(_SEGMENT_COUNT**2 // 2)
    points = unit_sphere.vertices * node.get_vector("radius", 1)
    return _apply_palette(Shape(points, np.full(len(unit_sphere.faces), 3), unit_sphere.faces.ravel()), state)


def _build_cylinder_or_cone(node: Node, state: TraversalState) -> Shape:
    """Build the enabled parts of a cylinder or a cone whose axis is Y."""
    is_cone = node.type_name == "Cone"
    indices = np.arange(_SEGMENT_COUNT)
    next_indices = np.roll(indices, -1)
    angles = indices * 2 * np.pi / _SEGMENT_COUNT
    radius = node.get_vector("bottomRadius" if is_cone else "radius", 1)
    ring = np.stack([np.sin(angles), np.zeros_like(angles), np.cos(angles)], axis=1) * radius
    top_centre = node.get_vector("height", 2) * [0, 0.5, 0]
    points = np.vstack([ring - top_centre, top_centre if is_cone else ring + top_centre])
    if is_cone:
        side_faces = np.stack([indices, next_indices, np.full_like(indices, _SEGMENT_COUNT)], axis=1)
        top_faces = []
    else:
        side_faces = np.stack([indices, next_indices, next_indices + _SEGMENT_COUNT, indices + _SEGMENT_COUNT], axis=1)
        top_faces = [indices + _SEGMENT_COUNT]
    part_faces = {"side": list(side_faces), "bottom": [indices[::-1]], "top": top_faces}
    part_mask = node.get_string("parts", "ALL")
    visible_faces = [
        face
        for name, faces in part_faces.items()
        if node.get_string(name) != "FALSE" and ("ALL" in part_mask or name.upper() in part_mask)
        for face in faces
    ]
    sizes = np.array(list(map(len, visible_faces)), int)
    return _apply_palette(Shape(points, sizes, np.concatenate([np.zeros(0, int), *visible_faces])), state)


SOLID_BUILDERS: dict[str, Callable[[Node, TraversalState], Shape]] = {
    **dict.fromkeys(("Box", "Cube"), _build_box),
    **dict.fromkeys(("Cone", "Cylinder"), _build_cylinder_or_cone),
    "Sphere": _build_sphere,
}
SHAPE_BUILDERS = {
    **dict.fromkeys(("FaceSet", "IndexedFaceSet", "TriangleStripSet", "IndexedTriangleStripSet"), _build_face_set),
    "QuadMesh": _build_quad_mesh,
    "ElevationGrid": _build_elevation_grid,
    "PointSet": _build_point_set,
    **SOLID_BUILDERS,
}
