"""Initial poses for a partial target, from the patches of the reference that have a similar shape."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from ...arrays import Array, compute_norms, compute_outer_products, normalise_vectors
from ...geometry.closest import sample_farthest_points
from ...geometry.point_cloud import OrientedPointCloud
from ...geometry.primitives import sphere
from ..features import build_orthonormal_frames
from .parameters import PATCHES


@dataclass(frozen=True, eq=False)
class Patches:
    """P subsets of a surface.

    Attributes:
        centroids: (P, 3).
        radii: (P,) RMS distances from the centroids.
        frames: (P, 3, 3) orthonormal rows, of which the last is along the mean normal.
        descriptors: (P, 4) the mean normal's length and the relative principal radii, which no similarity changes.
    """

    centroids: Array
    radii: Array
    frames: Array
    descriptors: Array

    @classmethod
    def from_masks(cls, cloud: OrientedPointCloud, masks: Array) -> "Patches":
        """(P, N) `masks` select each patch's points."""
        weights = masks * cloud.areas
        weights /= weights.sum(axis=1, keepdims=True)
        centroids = weights @ cloud.points
        moments = np.tensordot(weights, compute_outer_products(cloud.points), 1)
        variances = np.maximum(np.linalg.eigvalsh(moments - compute_outer_products(centroids)), 1e-6)
        radii = np.sqrt(variances.sum(axis=1))
        mean_normals = weights @ cloud.normals
        descriptors = np.column_stack([compute_norms(mean_normals), np.sqrt(variances) / radii[:, None]])
        return cls(centroids, radii, build_orthonormal_frames(normalise_vectors(mean_normals + 1e-9)), descriptors)

    @classmethod
    def from_cloud(cls, cloud: OrientedPointCloud) -> "Patches":
        """Return the patches inside balls that cover `cloud`, and those that planes cut off, in several sizes."""
        centre_indices = sample_farthest_points(cloud.points, min(PATCHES.centre_count, len(cloud.points)))
        distances = cdist(cloud.points[centre_indices], cloud.points)
        distances = np.concatenate([distances, sphere(PATCHES.direction_count).vertices @ cloud.points.T])
        thresholds = np.quantile(distances, PATCHES.area_fractions, axis=1, keepdims=True)
        return cls.from_masks(cloud, np.concatenate(distances <= thresholds))

    def generate_starts(self, target: OrientedPointCloud) -> tuple[Array, Array]:
        """Return (S, 3, 3) linear maps and (S, 3) translations of a normalised `target` onto similar patches."""
        target_patch = Patches.from_masks(target, np.ones((1, len(target.points))))
        indices = np.argsort(cdist(target_patch.descriptors, self.descriptors)[0])[: PATCHES.selected_count]
        rotations = Rotation.create_group(f"C{PATCHES.rotation_count}").as_matrix()
        in_plane = np.concatenate([rotations, rotations * [-1, 1, 1]]) @ target_patch.frames
        frames = self.radii[indices, None, None] * self.frames[indices].mT
        return np.concatenate(frames[:, None] @ in_plane), self.centroids[indices].repeat(len(in_plane), axis=0)
