"""Detection of fold-overs, and their removal by local Laplacian smoothing of the displacement."""

import numpy as np

from ...arrays import Array, compute_norms, dot
from ...geometry.mesh import Mesh
from ..template import Template
from .parameters import FOLDOVERS


def find_folded_edges(template: Template, vertices: Array) -> Array:
    """Return (E,) whether each of the template's `smooth_face_pairs` is folded at (v, 3) `vertices`."""
    normals = template.surface.mesh.with_vertices(vertices).face_normals
    return _compute_cosines(normals, template.refinement_operators.smooth_face_pairs) < FOLDOVERS.folded_cosine


def remove_foldovers(template: Template, projected: Array, rest_vertices: Array) -> Array | None:
    """Return the (v, 3) `projected` vertices, smoothed over a growing neighbourhood of each fold until it opens.

    What is smoothed is the displacement from the (v, 3) `rest_vertices`. Return None if the folds are so widespread
    that this would lift the surface off the target.
    """
    rest = template.surface.mesh
    face_pairs = template.refinement_operators.smooth_face_pairs
    weights = template.refinement_operators.cotangent_weights
    vertices = projected.copy()
    normals = rest.with_vertices(projected).face_normals.copy()
    for pass_index in range(FOLDOVERS.max_pass_count):
        nearly_folded = face_pairs[_compute_cosines(normals, face_pairs) < FOLDOVERS.nearly_folded_cosine]
        corners = rest.vertices[rest.faces[nearly_folded]]
        longest_edges = compute_norms(corners - np.roll(corners, 1, axis=2)).max(axis=2)
        is_well_shaped = 2 * rest.face_areas[nearly_folded] > FOLDOVERS.min_aspect_ratio * longest_edges**2
        free = np.unique(rest.faces[nearly_folded[is_well_shaped.all(axis=1)]])
        if not len(free):
            break
        for _ in range(1 + pass_index // 5):
            free = np.union1d(free, weights[free].indices)
        free_weights = weights[free]
        weight_sums = free_weights.sum(axis=1)[:, None]
        displacements = vertices - rest_vertices
        for _ in range(3 + pass_index):
            displacements[free] = (displacements[free] + 2 * (free_weights @ displacements) / weight_sums) / 3
        offsets = rest_vertices[free] + displacements[free] - projected[free]
        clamping = FOLDOVERS.max_displacement / np.maximum(compute_norms(offsets), FOLDOVERS.max_displacement)
        vertices[free] = projected[free] + offsets * clamping[:, None]
        is_lifted = compute_norms(vertices - projected) > FOLDOVERS.lift_distance
        if np.average(is_lifted, weights=rest.vertex_areas) > FOLDOVERS.max_lifted_fraction:
            return None
        changed_faces = np.flatnonzero(np.isin(rest.faces, free)) // 3
        normals[changed_faces] = Mesh(vertices, rest.faces[changed_faces]).face_normals
    return vertices


def _compute_cosines(normals: Array, face_pairs: Array) -> Array:
    return dot(normals.take(face_pairs[:, 0], axis=0), normals.take(face_pairs[:, 1], axis=0))
