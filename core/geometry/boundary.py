"""Samples on the open boundary of a surface, and boundary rejection of correspondences."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from ..arrays import Array, compute_norms, dot, expand_ranges, normalise_vectors
from .closest import build_kdtree
from .mesh import Mesh
from .point_cloud import OrientedPointCloud
from .similarity import Similarity
from .topology import Edges


@dataclass(frozen=True, eq=False)
class BoundarySamples:
    """N samples of a surface's boundary curves.

    Attributes:
        points: (N, 3) positions.
        conormals: (N, 3) unit tangent vectors of the surface that point out across the boundary.
        lengths: (N,) the arc length that each sample represents.
    """

    points: Array
    conormals: Array
    lengths: Array

    def __len__(self) -> int:
        return len(self.points)

    @cached_property
    def tree(self) -> KDTree:
        return build_kdtree(self.points)

    def transform(self, similarity: Similarity) -> "BoundarySamples":
        conormals = self.conormals @ similarity.rotation.T
        return BoundarySamples(similarity(self.points), conormals, self.lengths * similarity.scale)

    def voxel_downsample(self, spacing: float) -> "BoundarySamples":
        """Average over voxels `spacing` wide, split by conormal."""
        cloud = OrientedPointCloud(self.points, self.conormals, self.lengths, self.points[:, :0])
        cloud = cloud.voxel_downsample(spacing)
        return BoundarySamples(cloud.points, cloud.normals, cloud.areas)

    def is_beyond(self, points: Array, closest_points: Array, spacing: float) -> Array:
        """Return (N,) whether `points` lie past this boundary, given their `closest_points` on its surface.

        `spacing` is the sample spacing of that surface, and sets the tolerances.
        """
        result = np.zeros(len(points), bool)
        if len(self):
            candidates = np.flatnonzero(compute_norms(points - closest_points) > 0.7 * spacing)
            distances, nearest = self.tree.query(closest_points[candidates], distance_upper_bound=1.5 * spacing)
            candidates = candidates[np.isfinite(distances)]
            nearest = nearest[np.isfinite(distances)]
            offsets = points[candidates] - self.points[nearest]
            result[candidates] = dot(offsets, self.conormals[nearest]) > 0.3 * spacing
        return result


def sample_boundary(mesh: Mesh, edges: Edges, spacing: float) -> BoundarySamples:
    """Sample the edges that have one incident face, at most `spacing` apart."""
    is_boundary = (edges.face_counts == 1)[edges.face_edge_indices] & (mesh.face_areas > 0)[:, None]
    face_indices, corners = np.nonzero(is_boundary)
    starts = mesh.vertices[mesh.faces[face_indices, corners]]
    edge_vectors = mesh.vertices[mesh.faces[face_indices, (corners + 1) % 3]] - starts
    edge_lengths = compute_norms(edge_vectors)
    segment_counts = np.ceil(edge_lengths / spacing).astype(int)
    edge_indices, segment_indices = expand_ranges(np.zeros_like(segment_counts), segment_counts - 1)
    fractions = (segment_indices + 0.5) / segment_counts[edge_indices]
    points = starts[edge_indices] + fractions[:, None] * edge_vectors[edge_indices]
    conormals = normalise_vectors(np.cross(edge_vectors, mesh.face_normals[face_indices]))
    return BoundarySamples(points, conormals[edge_indices], (edge_lengths / segment_counts)[edge_indices])
