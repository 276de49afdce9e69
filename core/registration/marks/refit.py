"""Returns slid vertices to the target's planes and creases, without the smoothing that would move the marks again."""

from collections.abc import Callable

import numpy as np

from ...arrays import Array, compute_outer_products, dot, segment_sum
from ...geometry.closest import SurfaceIndex
from ...geometry.mesh import Mesh
from ..refinement.foldovers import find_folded_edges
from ..template import Template
from .parameters import REFIT, RefitParameters


def refit_vertices(
    template: Template,
    start: Array,
    slid: Array,
    has_slid: Array,
    target: SurfaceIndex,
    parameters: RefitParameters = REFIT,
) -> Array:
    """Return the (v, 3) `slid` vertices on `target`, without folds that `start` lacks. Only `has_slid` ones move."""
    faces = template.surface.mesh.faces
    operators = template.refinement_operators
    was_folded = find_folded_edges(template, start)

    def repair_folds(vertices: Array, compute_replacements: Callable[[Array], Array]) -> Array:
        for _ in range(parameters.max_unfolding_pass_count):
            indices = faces[operators.smooth_face_pairs[find_folded_edges(template, vertices) & ~was_folded]].ravel()
            indices = indices[has_slid[indices]]
            if not len(indices):
                break
            vertices[indices] = compute_replacements(vertices)[indices]
        return vertices

    weights = operators.cotangent_weights
    weight_sums = weights.sum(axis=1)[:, None]
    unfolded = repair_folds(slid.copy(), lambda vertices: start + weights @ (vertices - start) / weight_sums)
    return repair_folds(_fit_planes(Mesh(unfolded, faces), has_slid, target, parameters), lambda _: unfolded)


def _fit_planes(mesh: Mesh, vertex_mask: Array, target: SurfaceIndex, parameters: RefitParameters) -> Array:
    """Return the (v, 3) vertices of `mesh`, with those in `vertex_mask` at the minimum of their faces' quadrics.

    Each face takes the plane of the closest face of `target`.
    """
    faces = mesh.faces[vertex_mask[mesh.faces].any(axis=1)]
    vertices = mesh.vertices.copy()

    def sum_at_vertices(face_values: Array) -> Array:
        return segment_sum(faces.ravel(), np.repeat(face_values, 3, axis=0), len(vertices))[vertex_mask]

    for _ in range(parameters.iteration_count):
        patch = Mesh(vertices, faces)
        points, distances = target.find_closest_points(vertices[faces].mean(axis=1), 3)
        normals = target.mesh.face_normals[points.face_indices]
        plane_offsets = dot(normals, points.interpolate_positions(target.mesh))
        sizes = np.sqrt(patch.face_areas)
        weights = sizes * np.interp(np.abs(dot(normals, patch.face_normals)), parameters.cosine_range, (0, 1))
        weights *= np.exp(-((distances / parameters.falloff_distance) ** 2))
        damping = parameters.damping_weight * sum_at_vertices(sizes[:, None]) + 1e-12
        quadrics = sum_at_vertices(weights[:, None] * compute_outer_products(normals).reshape(-1, 9))
        hessians = quadrics.reshape(-1, 3, 3) + damping[:, None] * np.eye(3)
        rhs = sum_at_vertices(normals * (weights * plane_offsets)[:, None]) + damping * vertices[vertex_mask]
        vertices[vertex_mask] = np.linalg.solve(hessians, rhs[..., None])[..., 0]
    return vertices
