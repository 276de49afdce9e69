"""The footprint of an attachment: the surface under it, which shows when it shrinks or is switched off."""

import numpy as np

from ...arrays import Array, dot
from ...geometry.closest import SurfaceIndex, build_kdtree
from ...geometry.mesh import Mesh

# In diagonals of the attachment: how far its footprint extends beyond it, and how far the replacements may lie.
_MARGIN = 0.02
_SEARCH_MARGIN = 0.15


def find_footprint_replacements(points: Array, attachment: Mesh) -> tuple[Array, Array]:
    """Return the indices of the body's (N, 3) `points` that `attachment` covers, and of the nearest one outside each.

    The example has no surface under a welded part, so the colours there would be those of the part.
    """
    lower = attachment.vertices.min(axis=0)
    upper = attachment.vertices.max(axis=0)
    box_distances = np.maximum(lower - points, points - upper).max(axis=1) / attachment.diagonal
    indices = np.flatnonzero(box_distances < _MARGIN)
    if not len(indices):
        return indices, indices
    closest = SurfaceIndex(attachment).find_closest_points(points[indices])[0]
    offsets = points[indices] - closest.interpolate_positions(attachment)
    is_inside = dot(offsets, attachment.face_normals[closest.face_indices]) < 0
    indices = indices[is_inside | (np.linalg.norm(offsets, axis=1) < _MARGIN * attachment.diagonal / 2)]
    sources = np.setdiff1d(np.flatnonzero(box_distances < _SEARCH_MARGIN), indices, assume_unique=True)
    if not len(sources):
        return sources, sources
    return indices, sources[build_kdtree(points[sources]).query(points[indices])[1]]
