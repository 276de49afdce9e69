"""The borders of paired marks, and the offsets between them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ...arrays import Array, compute_norms, cross, dot, normalise_vectors, project_to_tangent_plane, segment_sum
from ...geometry.closest import SurfaceIndex, build_kdtree
from .detection import Mark
from .parameters import BORDERS

# The length of the finite difference along a border.
_TANGENT_STEP = 0.005
# The distance between different marks in `BorderPoints.embedding`.
_MARK_SEPARATION = 100


@dataclass(frozen=True, eq=False)
class Borders:
    """B points on the borders of some marks, attached to a mesh of v vertices.

    Attributes:
        mark_indices: (B,) the mark of each point.
        point_matrix, tangent_matrix: (B, v) from the vertices to the points, and to vectors along the borders.
    """

    mark_indices: Array
    point_matrix: sparse.csr_array
    tangent_matrix: sparse.csr_array

    @classmethod
    def from_marks(cls, marks: Sequence[Mark], rest_index: SurfaceIndex) -> "Borders":
        rest = rest_index.mesh
        points = rest_index.find_closest_points(np.vstack([mark.border_points for mark in marks]))[0]
        directions = np.vstack([mark.border_directions for mark in marks])
        tangents = cross(rest.face_normals[points.face_indices], directions)
        ends = rest_index.find_closest_points(points.interpolate_positions(rest) + _TANGENT_STEP * tangents)[0]
        point_matrix = points.build_interpolation_matrix(rest)
        mark_indices = np.repeat(np.arange(len(marks)), [len(mark.border_points) for mark in marks])
        return cls(mark_indices, point_matrix, ends.build_interpolation_matrix(rest) - point_matrix)

    def evaluate_on(self, vertices: Array, vertex_normals: Array) -> "BorderPoints":
        """Return the borders for (v, 3) `vertices`."""
        points = self.point_matrix @ vertices
        normals = normalise_vectors(self.point_matrix @ vertex_normals)
        directions = normalise_vectors(cross(self.tangent_matrix @ vertices, normals))
        counts = np.bincount(self.mark_indices)
        centres = segment_sum(self.mark_indices, points, len(counts)) / counts[:, None]
        centred = points - centres[self.mark_indices]
        radii = np.sqrt(np.bincount(self.mark_indices, dot(centred, centred)) / counts)[self.mark_indices] + 1e-6
        embedding = np.c_[
            centred / radii[:, None], BORDERS.direction_scale * directions, _MARK_SEPARATION * self.mark_indices
        ]
        return BorderPoints(points, normals, directions, radii, embedding)


@dataclass(frozen=True, eq=False)
class BorderPoints:
    """B points of `Borders` on one shape.

    Attributes:
        points, normals, directions: (B, 3) positions, surface normals, and unit tangents that point out of the marks.
        radii: (B,) the RMS radius of each point's mark.
        embedding: (B, 7) coordinates in which corresponding points are near, wherever their marks lie.
    """

    points: Array
    normals: Array
    directions: Array
    radii: Array
    embedding: Array


def compute_border_offsets(source: BorderPoints, target: BorderPoints) -> tuple[Array, Array]:
    """Return (B, 3) tangential offsets from the points of `source` to the borders of `target`, and (B,) weights."""
    forward_distances, forward_indices = build_kdtree(target.embedding).query(source.embedding)
    backward_distances, backward_indices = build_kdtree(source.embedding).query(target.embedding)
    source_indices = np.r_[np.arange(len(forward_indices)), backward_indices]
    target_indices = np.r_[forward_indices, np.arange(len(backward_indices))]
    weights = (1 + (np.r_[forward_distances, backward_distances] / BORDERS.robust_scale) ** 2) ** -2
    chords = target.points[target_indices] - source.points[source_indices]
    tangents = normalise_vectors(project_to_tangent_plane(chords, source.normals[source_indices]))
    offsets = compute_norms(chords)[:, None] * tangents
    offset_sums = segment_sum(source_indices, weights[:, None] * offsets, len(forward_indices))
    weight_sums = np.bincount(source_indices, weights)

    # Smooth along each border. The direction separates the opposite sides of a thin mark.
    coordinates = np.c_[source.points / BORDERS.smoothing_width, 1.5 * source.directions, source.embedding[:, -1]]
    ranks = range(1, 1 + min(BORDERS.smoothing_count, len(coordinates)))
    distances, neighbours = build_kdtree(coordinates).query(coordinates, ranks)
    kernel = np.exp(-(distances**2))
    kernel /= dot(kernel, weight_sums[neighbours])[:, None]
    return np.einsum("bk,bkd->bd", kernel, offset_sums[neighbours]), np.minimum(weight_sums, 2)
