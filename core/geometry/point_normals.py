"""Estimation of the normals, areas and boundary of a point cloud."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import minimum_spanning_tree

from ..arrays import Array, compute_norms, dot, normalise_vectors, project_to_tangent_plane
from .clean import compute_orientation_score
from .closest import build_kdtree
from .topology import compute_consistent_signs

_NEIGHBOUR_COUNT = 16


def estimate_point_normals(points: Array) -> tuple[Array, Array, Array]:
    """Return (N, 3) outward normals by local PCA, (N,) areas and (N, 3) conormals for (N, 3) `points` on a surface.

    A conormal is the outward unit tangent at a boundary point, and zero elsewhere.
    """
    distances, neighbour_indices = build_kdtree(points).query(points, min(2 * _NEIGHBOUR_COUNT, len(points)))
    offsets = points[neighbour_indices] - points[:, None]
    centred_offsets = offsets[:, :_NEIGHBOUR_COUNT] - offsets[:, :_NEIGHBOUR_COUNT].mean(axis=1, keepdims=True)
    normals = np.linalg.eigh(centred_offsets.transpose(0, 2, 1) @ centred_offsets)[1][:, :, 0]
    radii = distances[:, -1]
    areas = np.pi * radii**2 / neighbour_indices.shape[1]
    # An outlier has a large neighbourhood radius, but represents no more area than its neighbours.
    areas = np.minimum(areas, 4 * np.median(areas))
    graph_neighbours = neighbour_indices[:, 1 : _NEIGHBOUR_COUNT // 2 + 1]
    normals *= _compute_outward_signs(points, normals, areas, graph_neighbours)[:, None]

    # At a boundary the neighbours fill a half disc, whose centroid is 0.42 of the radius from the point.
    conormals = project_to_tangent_plane(-offsets.mean(axis=1), normals)
    is_on_boundary = compute_norms(conormals) > 0.33 * radii
    return normals, areas, normalise_vectors(conormals) * is_on_boundary[:, None]


def _compute_outward_signs(points: Array, normals: Array, areas: Array, neighbour_indices: Array) -> Array:
    """Return (N,) signs that orient `normals`, propagated along a minimum spanning tree that crosses creases last."""
    point_count = len(points)

    def compute_agreement(a: Array, b: Array) -> Array:
        # Where a circle fits both points, reflection in their bisector plane maps one normal to the other.
        directions = normalise_vectors(points[a] - points[b])
        return dot(normals[a], normals[b]) - 2 * dot(normals[a], directions) * dot(normals[b], directions)

    a = np.repeat(np.arange(point_count), neighbour_indices.shape[1])
    b = neighbour_indices.ravel()
    directions = normalise_vectors(points[a] - points[b])
    costs = 1.001 - np.abs(compute_agreement(a, b))
    costs = costs + np.abs(dot(normals[a], directions)) + np.abs(dot(normals[b], directions))
    tree = minimum_spanning_tree(sparse.csr_array((costs, (a, b)), (point_count, point_count))).tocoo()
    is_opposite = compute_agreement(tree.row, tree.col) < 0
    patch_labels, signs = compute_consistent_signs(np.stack([tree.row, tree.col], axis=1), is_opposite, point_count)
    signed_areas = signs * areas
    scores = compute_orientation_score(points, normals * signed_areas[:, None], patch_labels)
    return signs * np.where(scores < 0, -1, 1)[patch_labels]
