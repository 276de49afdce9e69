"""Fits the template to a target of large planar facets.

Smoothed projection rounds off the target's creases and leaves the template's own as wrinkles, which show on a flat
panel. Here each triangle is assigned the plane of one facet, and each vertex moves to the minimum of its planes'
quadric: onto a facet, a crease or a corner. Laplacian smoothing determines the remaining directions.
"""

import numpy as np
from scipy import sparse

from ...arrays import (
    Array,
    compute_norms,
    compute_outer_products,
    cross,
    dot,
    normalise_vectors,
    project_to_tangent_plane,
    segment_sum,
)
from ...geometry.closest import build_kdtree
from ...geometry.point_cloud import OrientedPointCloud
from ...geometry.topology import label_components
from ..target import PreparedTarget
from ..template import Template
from .foldovers import find_folded_edges
from .parameters import PLANAR_FIT


def has_large_facets(template: Template, target: PreparedTarget) -> bool:
    """Return whether the target consists of planar facets that the template is fine enough to reproduce."""
    normals = target.samples.cloud.normals
    areas = template.surface.mesh.face_areas
    # Samples are ordered by face, so a run of equal normals is a facet.
    labels = np.r_[0, np.cumsum(dot(normals[1:], normals[:-1]) < 1 - 1e-7)]
    facet_fraction = np.median(np.bincount(labels)[labels]) / len(labels)
    resolvable_fraction = PLANAR_FIT.min_facet_triangle_count * (areas @ areas) / areas.sum() ** 2
    return bool(facet_fraction > max(PLANAR_FIT.min_facet_fraction, resolvable_fraction))


def fit_planar_facets(template: Template, target: PreparedTarget, projected: Array) -> Array:
    """Return the (v, 3) `projected` vertices, moved onto the target's facets and creases."""
    rest = template.surface.mesh
    cloud = target.samples.cloud
    normal_scale = PLANAR_FIT.normal_scale * template.settings.normal_weight
    tree = build_kdtree(cloud.embed_with_normals(normal_scale))
    incidence = sparse.csr_array((np.ones(rest.faces.size), rest.faces.ravel(), np.arange(0, rest.faces.size + 1, 3)))
    vertex_to_face = incidence / 3
    face_to_vertex = _normalise_rows(incidence.T @ sparse.diags_array(rest.face_areas + 1e-12))
    data_weights = template.controls.compute_data_weights(template.surface, rest.vertices)
    data_weights = (data_weights * ~_find_unmatched_vertices(template, target, projected))[:, None]
    smoothing = _build_smoothing_matrix(template)
    laplacian_coordinates = rest.vertices - smoothing @ rest.vertices
    # Protrusions attract only tips and ridges, at rest or as projected. A flat panel would form spikes.
    normal_lengths = np.ones(len(projected))
    for normals in (rest.face_normals, rest.with_vertices(projected).face_normals):
        mean_normals = face_to_vertex @ (vertex_to_face @ (face_to_vertex @ normals))
        normal_lengths = np.minimum(normal_lengths, compute_norms(mean_normals))
    tip_weights = np.interp(normal_lengths, PLANAR_FIT.tip_normal_length_range, (1, 0))[:, None]

    vertices = projected
    for smoothing_weight in PLANAR_FIT.smoothing_weights:
        # Faces are matched from their neighbourhood's centroid, so that one on a crease follows its neighbours.
        centroids = vertex_to_face @ (face_to_vertex @ (vertex_to_face @ vertices))
        vertex_normals = normalise_vectors(incidence.T @ rest.with_vertices(vertices).area_vectors)
        face_normals = normalise_vectors(vertex_to_face @ vertex_normals)
        planes = cloud.select(tree.query(np.hstack([centroids, normal_scale * face_normals]), eps=1)[1])
        corrections = _compute_tangential_corrections(centroids, planes, cloud.areas.mean())
        vertices = vertices + data_weights * (face_to_vertex @ corrections)

        # Where the facets face as the template does, its detail is kept. Otherwise ears and spokes would shrink.
        cosines = face_to_vertex @ dot(rest.face_normals, planes.normals)
        detail = laplacian_coordinates * np.interp(cosines, PLANAR_FIT.detail_cosine_range, (0, 1))[:, None]
        protrusion_weights = tip_weights * min(PLANAR_FIT.max_protrusion_ratio * smoothing_weight, 1)
        protrusions = protrusion_weights * _compute_protrusion_targets(vertices, vertex_normals, cloud)
        quadrics = (face_to_vertex @ compute_outer_products(planes.normals).reshape(-1, 9)).reshape(-1, 3, 3)
        quadrics = quadrics + protrusions[:, 3:, None] * np.eye(3)
        rhs = face_to_vertex @ (planes.normals * dot(planes.normals, planes.points)[:, None]) + protrusions[:, :3]
        inverses = data_weights[:, :, None] * _invert_symmetric_3x3(quadrics + smoothing_weight * np.eye(3))
        constant = _apply_matrices(inverses, rhs + smoothing_weight * detail) + (1 - data_weights) * projected
        for _ in range(PLANAR_FIT.jacobi_iteration_count):
            vertices = constant + smoothing_weight * _apply_matrices(inverses, smoothing @ vertices)

    # The vertices of triangles that folded between two planes are solved again with the strongest smoothing.
    smoothing_weight = PLANAR_FIT.smoothing_weights[0]
    for _ in range(PLANAR_FIT.fold_repair_pass_count):
        folded_faces = template.refinement_operators.smooth_face_pairs[find_folded_edges(template, vertices)]
        free = np.unique(rest.faces[folded_faces])
        free = free[data_weights[free, 0] == 1]
        inverses = _invert_symmetric_3x3(quadrics[free] + smoothing_weight * np.eye(3))
        free_smoothing = smoothing_weight * smoothing[free]
        for _ in range(PLANAR_FIT.jacobi_iteration_count // 2):
            vertices[free] = _apply_matrices(inverses, rhs[free] + free_smoothing @ vertices)
    return vertices


def _compute_protrusion_targets(vertices: Array, normals: Array, cloud: OrientedPointCloud) -> Array:
    """Return (v, 4) homogeneous means of the target points that lie outside the template, at their nearest vertices."""
    points = cloud.subsample(PLANAR_FIT.protrusion_sample_count).points
    distances, nearest = build_kdtree(vertices).query(points, eps=0.5)
    is_outside = dot(points - vertices[nearest], normals[nearest]) > np.sqrt(cloud.areas.mean())
    is_outside &= distances < PLANAR_FIT.max_protrusion_distance
    sums = segment_sum(nearest[is_outside], np.c_[points[is_outside], np.ones(is_outside.sum())], len(vertices))
    counts = np.maximum(sums[:, 3:], 1)
    return sums / counts


def _compute_tangential_corrections(centroids: Array, planes: OrientedPointCloud, sample_area: float) -> Array:
    """Return (F, 3) in-plane offsets that bring each face within two sample spacings of its assigned facet."""
    offsets = project_to_tangent_plane(planes.points - centroids, planes.normals)
    return offsets * np.maximum(1 - 2 * np.sqrt(sample_area) / (compute_norms(offsets) + 1e-12), 0)[:, None]


def _find_unmatched_vertices(template: Template, target: PreparedTarget, vertices: Array) -> Array:
    """Return (v,) whether each vertex is beyond the boundary, or in a large region that is far from the target."""
    active = template.surface.active
    cloud = target.samples.cloud
    distances, nearest = cloud.tree.query(vertices, eps=1)
    is_beyond = target.boundary.is_beyond(vertices, cloud.points[nearest], target.spacing / 2)
    is_distant = distances > PLANAR_FIT.max_distance
    edges = active.edges.vertices
    regions = label_components(edges[is_distant[edges].all(axis=1)], len(vertices))
    areas = active.mesh.vertex_areas
    component_areas = np.bincount(active.component_labels, areas)[active.component_labels]
    max_areas = np.minimum(PLANAR_FIT.max_distant_fraction * areas.sum(), component_areas / 2)
    return is_beyond | (is_distant & (np.bincount(regions, areas)[regions] > max_areas))


def _build_smoothing_matrix(template: Template) -> sparse.csr_array:
    """Return the (v, v) damped neighbourhood average. Boundary and landmark vertices are fixed."""
    relaxation = np.full(len(template.surface.mesh.vertices), PLANAR_FIT.relaxation)
    relaxation[template.surface.edges.boundary_edges] = 0
    if template.landmarks:
        relaxation[template.landmarks.interpolation_matrix.indices] = 0
    averaging = _normalise_rows(template.refinement_operators.cotangent_weights)
    return (sparse.diags_array(1 - relaxation) + sparse.diags_array(relaxation) @ averaging).tocsr()


def _normalise_rows(weights: sparse.sparray) -> sparse.csr_array:
    return (sparse.diags_array(1 / weights.sum(axis=1)) @ weights).tocsr()


def _apply_matrices(matrices: Array, vectors: Array) -> Array:
    return np.einsum("nab,nb->na", matrices, vectors)


def _invert_symmetric_3x3(matrices: Array) -> Array:
    """Invert (N, 3, 3) symmetric matrices by cofactors, which is several times faster than batched LAPACK."""
    cofactors = cross(matrices[:, [1, 2, 0]], matrices[:, [2, 0, 1]])
    return cofactors / dot(cofactors[:, 0], matrices[:, 0])[:, None, None]
