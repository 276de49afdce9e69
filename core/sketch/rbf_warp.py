"""Deformation of a mesh towards drawn lines by a Gaussian RBF warp of space."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from ..arrays import Array, normalise_vectors, segment_sum
from ..geometry.camera import Camera
from ..geometry.mesh import Mesh
from .contours import ContourTracer
from .correspondences import DrawingTarget
from .solver import compute_projection_jacobian

# The kernel length scale and the search radius of each stage, for a figure of FIGURE_SIZE_PIXELS.
_SCHEDULE_PIXELS = ((50, 14), (35, 10), (25, 7), (18, 5), (12, 4))
# Noise of one constraint, relative to the prior standard deviation of the displacement.
_RELATIVE_NOISE_STD = 2.0
_POINTS_PER_BATCH = 2000


@dataclass(frozen=True, eq=False)
class _GaussianRbfStage:
    """A displacement field: Gaussian kernels of one `length_scale` at (M, 3) `centres`, with (M, 3) `weights`."""

    centres: Array
    weights: Array
    length_scale: float

    def deform_points(self, points: Array) -> Array:
        batches = np.array_split(points, 1 + len(points) // _POINTS_PER_BATCH)
        weights = self.weights.astype(np.float32)
        displacements = [_compute_kernel_matrix(batch, self.centres, self.length_scale) @ weights for batch in batches]
        return points + np.concatenate(displacements)


@dataclass(frozen=True, eq=False)
class RbfWarp:
    """A composition of RBF displacement fields. Calling it deforms (N, 3) points."""

    stages: tuple[_GaussianRbfStage, ...]

    def __call__(self, points: Array) -> Array:
        for stage in self.stages:
            points = stage.deform_points(points)
        return points


def fit_contour_warp(
    mesh: Mesh, tracer: ContourTracer, cameras: Sequence[Camera], targets: Sequence[DrawingTarget]
) -> RbfWarp:
    """Fit a warp that moves the contours of `mesh` to `targets`, by coarse-to-fine Gaussian process regression."""
    stages = []
    pixel_size = 1 / float(np.mean([camera.scale for camera in cameras]))
    for length_scale_pixels, search_radius in _SCHEDULE_PIXELS:
        length_scale = length_scale_pixels * pixel_size
        view_constraints = []
        for camera, target in zip(cameras, targets, strict=True):
            constraints = target.compute_constraints(tracer.trace_contours(mesh, camera), search_radius)
            points = constraints.surface_points.interpolate_positions(mesh)
            directions = normalise_vectors(compute_projection_jacobian(camera, points, constraints.directions))
            residuals = constraints.residuals / camera.scale
            merged = _merge_constraints(points, directions, residuals, constraints.weights, length_scale / 2)
            view_constraints.append(merged)
        points, directions, residuals, weights = map(np.concatenate, zip(*view_constraints, strict=True))
        if not len(points):
            break
        prior_covariance = _compute_kernel_matrix(points, points, length_scale) * (directions @ directions.T)
        noise_covariance = np.diag(0.01 + _RELATIVE_NOISE_STD**2 / weights)
        magnitudes = linalg.solve(prior_covariance + noise_covariance, residuals, assume_a="pos")
        stage = _GaussianRbfStage(points, directions * magnitudes[:, None], length_scale)
        stages.append(stage)
        mesh = mesh.with_vertices(stage.deform_points(mesh.vertices))
    return RbfWarp(tuple(stages))


def _merge_constraints(
    points: Array, directions: Array, residuals: Array, weights: Array, cell_size: float
) -> tuple[Array, Array, Array, Array]:
    """Merge constraints by voxel and quantised direction. Return mean points, directions, residuals; summed weights."""
    signs = np.sign(directions[np.arange(len(directions)), np.abs(directions).argmax(axis=1)])
    directions = directions * signs[:, None]
    residuals = residuals * signs
    keys = np.floor(np.hstack([points / cell_size, 1.5 * directions + 0.5])).astype(int)
    unique_keys, group_indices = np.unique(keys, axis=0, return_inverse=True)
    weighted_values = np.column_stack([points, directions, residuals, np.ones_like(residuals)]) * weights[:, None]
    sums = segment_sum(group_indices.ravel(), weighted_values, len(unique_keys))
    means = sums / sums[:, 7:]
    return means[:, :3], means[:, 3:6], means[:, 6], sums[:, 7]


def _compute_kernel_matrix(points: Array, centres: Array, length_scale: float) -> Array:
    """Return the (N, M) float32 Gaussian kernel between (N, 3) `points` and (M, 3) `centres`."""
    a = ((points - centres[0]) / length_scale).astype(np.float32)
    b = ((centres - centres[0]) / length_scale).astype(np.float32)
    exponents = a @ b.T - (a * a).sum(axis=1)[:, None] / 2 - (b * b).sum(axis=1) / 2
    return np.exp(np.maximum(exponents, -30))
