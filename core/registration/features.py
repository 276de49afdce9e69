"""A pyramid of point sets with per-point features: normal, principal curvatures at two scales, and colour."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..arrays import Array, compute_norms, cross, normalise_vectors
from ..geometry.closest import build_kdtree
from ..geometry.point_cloud import OrientedPointCloud
from .parameters import PYRAMID

NORMAL_COLUMNS = slice(0, 3)
CURVATURE_COLUMNS = slice(3, 3 + 2 * len(PYRAMID.curvature_scales))
COLOUR_COLUMNS = slice(CURVATURE_COLUMNS.stop, None)


@dataclass(frozen=True, eq=False)
class PyramidLevel:
    """A surface at one `spacing`, as N points with (N, D) `features`."""

    cloud: OrientedPointCloud
    spacing: float
    features: Array

    @cached_property
    def tangents(self) -> Array:
        """(N, 2, 3) orthonormal tangent bases."""
        return build_orthonormal_frames(self.cloud.normals)[:, :2]

    @cached_property
    def feature_gradients(self) -> Array:
        """(N, 2, D) weighted least-squares derivatives of the features along `tangents`."""
        points = self.cloud.points
        width = PYRAMID.gradient_width * self.spacing
        neighbours, weights = _find_neighbours(self.cloud, self.cloud, width, PYRAMID.neighbour_count)
        offsets = self.tangents @ (points[neighbours] - points[:, None]).mT
        weighted_offsets = offsets * weights[:, None]
        moments = weighted_offsets @ offsets.mT + 0.02 * self.spacing**2 * np.eye(2)
        return invert_2x2(moments) @ (weighted_offsets @ (self.features[neighbours] - self.features[:, None]))


def build_feature_pyramid(finest: OrientedPointCloud, spacings: tuple[float, ...]) -> tuple[PyramidLevel, ...]:
    """Return the levels, coarse to fine, of a cloud that is already downsampled to the last of `spacings`."""
    curvatures = [_estimate_principal_curvatures(finest, scale * spacings[1]) for scale in PYRAMID.curvature_scales]
    # As extra colour channels, the curvatures are averaged into the coarser levels.
    finest = replace(finest, colours=np.column_stack([*curvatures, finest.colours]))
    levels = []
    for spacing in spacings:
        cloud = finest if spacing == spacings[-1] else finest.voxel_downsample(spacing)
        features = np.hstack([cloud.normals, cloud.colours])
        levels.append(PyramidLevel(replace(cloud, colours=features[:, COLOUR_COLUMNS]), spacing, features))
    return tuple(levels)


def _find_neighbours(
    queries: OrientedPointCloud, cloud: OrientedPointCloud, width: float, neighbour_count: int
) -> tuple[Array, Array]:
    """Return (N, k) indices of each query's neighbours on its own side of the surface, and their Gaussian weights."""
    normal_scale = 0.7 * width
    ranks = range(1, 1 + min(neighbour_count, len(cloud.points)))
    tree = build_kdtree(cloud.embed_with_normals(normal_scale))
    distances, neighbours = tree.query(queries.embed_with_normals(normal_scale), ranks, eps=1)
    weights = np.exp((distances[:, :1] ** 2 - distances**2) / width**2) * cloud.areas[neighbours]
    return neighbours, weights / weights.sum(axis=1, keepdims=True)


def _estimate_principal_curvatures(cloud: OrientedPointCloud, width: float) -> Array:
    """Return (N, 2) principal curvatures times `width`, mapped by tanh to between -1 and 1.

    They are the eigenvalues of the shape operator, which is fitted to the neighbours' normals by least squares.
    """
    coarse = cloud.voxel_downsample(0.9 * width)
    neighbours, weights = _find_neighbours(cloud, coarse, width, PYRAMID.neighbour_count)
    samples = np.hstack([coarse.points / width, coarse.normals]).astype(np.float32).take(neighbours, axis=0)
    weights = weights[:, None].astype(np.float32)
    means = weights @ samples
    samples -= means
    covariances = (samples[:, :, :3].mT * weights) @ samples
    tangents = build_orthonormal_frames(normalise_vectors(means[:, 0, 3:]))[:, :2]
    moments = tangents @ covariances
    point_moments = moments[:, :, :3] @ tangents.mT + 0.025 * np.eye(2)
    operators = invert_2x2(point_moments) @ (moments[:, :, 3:] @ tangents.mT)
    a, b, c, d = operators.reshape(-1, 4).T
    deviations = np.hypot(a - d, b + c)
    return np.tanh(PYRAMID.curvature_gain / 2 * np.c_[a + d + deviations, a + d - deviations])


def build_orthonormal_frames(directions: Array) -> Array:
    """Return (N, 3, 3) right-handed frames, as rows, whose last axes are the (N, 3) unit `directions`."""
    tangents = cross(directions, np.array([0.31, 0.57, 0.76]))
    tangents = normalise_vectors(np.where(compute_norms(tangents)[:, None] > 1e-6, tangents, [0.57, -0.31, 0]))
    return np.stack([tangents, cross(directions, tangents), directions], axis=1)


def invert_2x2(matrices: Array) -> Array:
    """Invert (N, 2, 2) symmetric matrices in closed form, which is far faster than batched LAPACK."""
    determinants = matrices[:, 0, 0] * matrices[:, 1, 1] - matrices[:, 0, 1] ** 2
    return matrices[:, ::-1, ::-1] * [[1, -1], [-1, 1]] / determinants[:, None, None]
