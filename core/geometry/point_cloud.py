"""Oriented, area-weighted point clouds: a surface representation that is independent of its meshing."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from ..arrays import Array, dot, normalise_vectors, segment_sum
from .closest import build_kdtree
from .colour import to_srgb
from .mesh import Mesh
from .similarity import Similarity
from .surface_points import SurfacePoints

# The voxel grid is rotated so that axis-aligned faces do not lie on its cell boundaries.
_GRID_ROTATION = np.linalg.qr([[0.8, -0.3, 0.5], [0.4, 0.9, -0.2], [-0.3, 0.5, 0.7]])[0]


@dataclass(frozen=True, eq=False)
class OrientedPointCloud:
    """N samples of a surface.

    Attributes:
        points: (N, 3) positions.
        normals: (N, 3) unit vectors.
        areas: (N,) the surface area that each sample represents.
        colours: (N, 3) sRGB, or (N, 0) without colour.
    """

    points: Array
    normals: Array
    areas: Array
    colours: Array

    @classmethod
    def from_samples(cls, mesh: Mesh, samples: SurfacePoints) -> "OrientedPointCloud":
        """Evaluate `samples`, which are distributed uniformly by area over `mesh`."""
        points = samples.interpolate_positions(mesh)
        colours = samples.interpolate_colours(mesh)
        areas = np.full(len(points), mesh.face_areas.sum() / len(points))
        normals = mesh.face_normals[samples.face_indices]
        return cls(points, normals, areas, points[:, :0] if colours is None else to_srgb(colours))

    @cached_property
    def tree(self) -> KDTree:
        return build_kdtree(self.points)

    def transform(self, similarity: Similarity) -> "OrientedPointCloud":
        normals = self.normals @ similarity.rotation.T
        return OrientedPointCloud(similarity(self.points), normals, self.areas * similarity.scale**2, self.colours)

    def embed_with_normals(self, normal_scale: float) -> Array:
        """Return (N, 6) positions and scaled normals, an embedding that separates the two sides of a thin sheet."""
        return np.hstack([self.points, normal_scale * self.normals])

    def select(self, indices: Array | slice) -> "OrientedPointCloud":
        return OrientedPointCloud(
            self.points[indices], self.normals[indices], self.areas[indices], self.colours[indices]
        )

    def subsample(self, max_count: int) -> "OrientedPointCloud":
        """Return a strided subset of at most `max_count` points. Their areas are not rescaled."""
        return self.select(slice(None, None, 1 + len(self.points) // max_count))

    def estimate_spacing(self, point_count: int) -> float:
        """Return the spacing at which `voxel_downsample` gives about `point_count` points."""
        return float(np.sqrt(1.5 * self.areas.sum() / point_count))

    def voxel_downsample(self, spacing: float) -> "OrientedPointCloud":
        """Average over voxels `spacing` wide, split by normal so that thin sheets and sharp edges are preserved."""
        if not len(self.points):
            return self
        voxels = np.floor(self.points @ (_GRID_ROTATION / spacing)).astype(np.int64)
        labels = np.unique(voxels @ [1 << 40, 1 << 20, 1], return_inverse=True)[1]
        mean_normals = normalise_vectors(segment_sum(labels, self.normals * self.areas[:, None], labels.max() + 1))
        deviating = np.flatnonzero(dot(mean_normals[labels], self.normals) < 0.5)
        dominant_axes = np.hstack([self.normals[deviating], -self.normals[deviating]]).argmax(axis=1)
        labels[deviating] = len(mean_normals) + 6 * labels[deviating] + dominant_axes
        labels = (np.cumsum(np.bincount(labels) > 0) - 1)[labels]
        areas = np.bincount(labels, self.areas)
        averaging = sparse.csc_array((self.areas / areas[labels], labels, np.arange(len(labels) + 1)))
        normals = normalise_vectors(averaging @ self.normals)
        return OrientedPointCloud(averaging @ self.points, normals, areas, averaging @ self.colours)
