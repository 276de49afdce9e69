"""Triangulation of convex and concave polygons."""

from dataclasses import replace

import numpy as np

from ..arrays import Array, dot, freeze_array, segment_sum
from .mesh import Mesh, PolygonData

# Ear clipping takes quadratic time, so larger polygons keep their fan triangulation.
_MAX_EAR_CLIPPING_CORNERS = 2000


def triangulate_polygons(vertices: Array, corner_counts: Array, corner_vertices: Array) -> PolygonData:
    """Triangulate polygons of three or more corners: as fans, or by ear clipping where a fan would fold over."""
    layout = PolygonData.from_polygons(corner_counts, corner_vertices)
    face_counts = corner_counts - 2
    face_polygons = np.repeat(np.arange(len(corner_counts)), face_counts)
    corner_starts = np.cumsum(corner_counts) - corner_counts
    face_starts = np.cumsum(face_counts) - face_counts
    with np.errstate(all="ignore"):
        area_vectors = Mesh(vertices, layout.faces).area_vectors
        normals = segment_sum(face_polygons, area_vectors, len(corner_counts))
        folded_polygons = np.unique(face_polygons[dot(area_vectors, normals[face_polygons]) < 0])
        if not len(folded_polygons):
            return layout
        triangles = layout.triangles.copy()
        folded_counts = corner_counts[folded_polygons]
        quads = folded_polygons[folded_counts == 4]
        triangles[face_starts[quads, None] + [0, 1]] = corner_starts[quads, None, None] + [[0, 1, 3], [1, 2, 3]]
        for polygon in folded_polygons[(folded_counts > 4) & (folded_counts <= _MAX_EAR_CLIPPING_CORNERS)]:
            corner_start = corner_starts[polygon]
            face_start = face_starts[polygon]
            axis = np.abs(normals[polygon]).argmax()
            positions = vertices[corner_vertices[corner_start : corner_start + corner_counts[polygon]]]
            x, y = positions.T[[axis - 2, axis - 1]]
            ears = _clip_ears(x + 1j * y * np.sign(normals[polygon, axis]))
            triangles[face_start : face_start + face_counts[polygon]] = corner_start + ears
    return replace(layout, triangles=freeze_array(triangles, copy=False))


def _clip_ears(points: Array) -> Array:
    """Return (N - 2, 3) triangles of a counterclockwise polygon of (N,) complex `points`."""
    remaining_indices = list(range(len(points)))
    triangles = []
    position = 0
    failure_count = 0
    while len(remaining_indices) > 2:
        ear = [remaining_indices[(position + step) % len(remaining_indices)] for step in (-1, 0, 1)]
        a, b, c = points[ear]
        remaining_points = points[remaining_indices]
        is_inside = (remaining_points != a) & (remaining_points != b) & (remaining_points != c)
        for start, end in ((a, b), (b, c), (c, a)):
            is_inside &= ((remaining_points - start) * (end - start).conjugate()).imag >= 0
        is_convex = ((c - a) * (b - a).conjugate()).imag > 0
        # A self-intersecting polygon runs out of ears. Its remaining corners are then clipped unconditionally.
        if failure_count > len(remaining_indices) or (is_convex and not is_inside.any()):
            triangles.append(ear)
            remaining_indices.remove(ear[1])
            if failure_count <= len(remaining_indices):
                failure_count = 0
        else:
            position += 1
            failure_count += 1
    return np.array(triangles)
