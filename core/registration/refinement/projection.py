"""Laplacian-smoothed, symmetric point-to-plane projection: fits detail that is too fine for the deformation field."""

import numpy as np

from ...arrays import Array, dot, normalise_vectors
from ...geometry.boundary import sample_boundary
from ...geometry.closest import build_kdtree
from ...geometry.point_cloud import OrientedPointCloud
from ..target import PreparedTarget
from ..template import Template
from .parameters import PROJECTION
from .smoother import LaplacianSmoother


def project_to_surface(
    template: Template, target: PreparedTarget, smoother: LaplacianSmoother, vertices: Array
) -> Array:
    """Return the (v, 3) active `vertices`, moved along the normals toward the target."""
    rest = template.surface.mesh
    spacing = target.spacing
    falloff = PROJECTION.falloff_spacings * spacing
    target_cloud = target.downsampled_cloud
    target_embedding = target_cloud.embed_with_normals(target.normal_scale)
    mesh = rest.with_vertices(vertices)
    boundary = sample_boundary(mesh, template.surface.edges, spacing / 2)
    areas = np.full(len(smoother.data_weights), rest.face_areas.sum() / len(smoother.data_weights))
    uncovered_fraction = np.inf
    for iteration_number in range(1, PROJECTION.max_iteration_count + 1):
        normals = mesh.face_normals.take(smoother.samples.face_indices, axis=0)
        source = OrientedPointCloud(smoother.sample_matrix @ vertices, normals, areas, normals[:, :0])
        source_tree = build_kdtree(source.embed_with_normals(target.normal_scale))

        forward_distances, forward_indices = target.oriented_tree.query(source_tree.data, eps=2)
        closest = target.samples.cloud.select(forward_indices)
        weights = np.exp(-((forward_distances / falloff) ** 2))
        weights *= ~target.boundary.is_beyond(source.points, closest.points, spacing / 2)
        offsets = _compute_plane_offsets(source, closest, areas * weights)

        # Uncovered target points attract the template, so that it fills protrusions and cavities.
        backward_distances, backward_indices = source_tree.query(target_embedding, eps=4)
        is_uncovered = backward_distances > spacing / 2
        uncovered = target_cloud.select(is_uncovered)
        distances = backward_distances[is_uncovered]
        source_indices = backward_indices[is_uncovered]
        closest = source.select(source_indices)
        is_beyond = boundary.is_beyond(uncovered.points, closest.points, spacing / 2)
        weights = np.exp(-((distances / falloff) ** 2))
        weights *= np.minimum(2 * distances / spacing - 1, 1) * ~is_beyond
        np.add.at(offsets, source_indices, _compute_plane_offsets(closest, uncovered, uncovered.areas * weights))

        # Normalised convolution: the smoothed offsets over the smoothed weights.
        rhs = smoother.sample_matrix.T @ (offsets * smoother.data_weights[:, None])
        smoothed = smoother.solve_system(rhs + _compute_landmark_offsets(template, target, smoother.width, vertices))
        total_weights = np.maximum(smoothed[:, 3:], PROJECTION.min_weight)
        vertices = vertices + smoothed[:, :3] / total_weights
        mesh = mesh.with_vertices(vertices)

        previous_fraction = uncovered_fraction
        uncovered_fraction = np.average(backward_distances > spacing, weights=target_cloud.areas)
        has_converged = min(previous_fraction - uncovered_fraction, uncovered_fraction) < PROJECTION.coverage_tolerance
        if has_converged and iteration_number >= PROJECTION.min_iteration_count:
            break
    return vertices


def _compute_plane_offsets(source: OrientedPointCloud, target: OrientedPointCloud, weights: Array) -> Array:
    """Return (N, 4): the weighted offsets from each source point to its target's plane, and the weights."""
    normals = normalise_vectors(source.normals + target.normals)
    weights = weights * np.clip(1 + 2 * dot(source.normals, target.normals), 0, 1)
    weighted_distances = weights * dot(normals, target.points - source.points)
    return np.c_[normals * weighted_distances[:, None], weights]


def _compute_landmark_offsets(
    template: Template, target: PreparedTarget, width: float, vertices: Array
) -> Array | float:
    """Return (v, 4): the weighted offsets of the landmarks and their weights, distributed to the vertices."""
    landmarks = template.landmarks
    if not landmarks or target.samples.pins is None:
        return 0.0
    residuals = target.samples.pins[landmarks.pin_indices] - landmarks.interpolation_matrix @ vertices
    is_present = np.isfinite(residuals).all(axis=1, keepdims=True)
    weight = PROJECTION.landmark_weight * landmarks.strength * width**2
    return landmarks.interpolation_matrix.T @ (weight * np.where(is_present, np.c_[residuals, is_present], 0))
