"""Per-corner colours: the positions at which a texture is sampled, and the reduction to vertex colours."""

from dataclasses import replace

import numpy as np

from ..arrays import Array
from .clean import weld_vertices
from .mesh import Mesh
from .topology import roll_corner_indices

# The weight of each adjacent corner when a corner's texture is sampled, which avoids the borders in a palette texture.
_CORNER_INSET = 0.01
# The largest channel difference between the corners of a vertex that is not a colour discontinuity.
_COLOUR_TOLERANCE = 0.04
# Above this vertex count a colour transition one face wide looks sharp, so corner colours are not kept.
_MAX_CORNER_COLOUR_VERTICES = 100_000


def compute_inset_samples(corner_counts: Array) -> tuple[Array, Array]:
    """Return (C, 3) corner indices and their (3,) weights, for a point near each corner and inside its polygon."""
    corners = np.stack([roll_corner_indices(corner_counts, step) for step in (0, 1, -1)], axis=1)
    return corners, np.array([1 - 2 * _CORNER_INSET, _CORNER_INSET, _CORNER_INSET], np.float32)


def merge_corner_colours(mesh: Mesh) -> Mesh:
    """Convert corner colours to vertex colours, unless they are discontinuous at a vertex or across a split seam."""
    if mesh.colours is None or not mesh.has_corner_colours:
        return mesh
    if len(mesh.vertices) > _MAX_CORNER_COLOUR_VERTICES:
        return replace(mesh, colours=mesh.vertex_colours)
    welded_corner_vertices = weld_vertices(mesh.vertices, mesh.faces)[0][mesh.polygons.corner_vertices]
    # Each welded vertex takes the colour of one of its corners.
    representative_colours = np.empty(mesh.vertices.shape, mesh.colours.dtype)
    representative_colours[welded_corner_vertices] = mesh.colours
    differences = np.abs(representative_colours[welded_corner_vertices] - mesh.colours).max(axis=1)
    return mesh if (differences > _COLOUR_TOLERANCE).any() else replace(mesh, colours=mesh.vertex_colours)
