"""Rigid fits for small closed components: wheels stay round, and unobserved teeth keep their shape."""

import numpy as np

from ...arrays import Array, compute_norms, dot, segment_sum
from ...geometry.clean import CleanedMesh
from ...geometry.similarity import fit_similarity
from .parameters import COMPONENTS


def rigidify_small_components(welded: CleanedMesh, source_vertices: Array, unobserved: Array) -> Array:
    """Return the (V, 3) deformed `source_vertices`, with the rest shape of small closed components restored.

    A component is restored if it is rotationally symmetric or mostly (V,) `unobserved`.
    """
    mesh = welded.mesh
    labels = welded.component_labels
    if not labels.any():
        return source_vertices
    vertices = source_vertices[welded.welded_to_source]
    areas = np.bincount(labels, mesh.vertex_areas)
    is_unobserved = np.bincount(labels, mesh.vertex_areas * unobserved[welded.welded_to_source]) > 0.5 * areas
    component_vertices = np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])
    for label in np.flatnonzero(find_small_closed_components(welded)):
        indices = component_vertices[label]
        rest = mesh.vertices[indices]
        weights = mesh.vertex_areas[indices] / areas[label]
        centred = rest - weights @ rest
        moments, axes = np.linalg.eigh(centred.T @ (centred * weights[:, None]))
        are_equal = np.diff(moments) < 2 * COMPONENTS.radius_tolerance * moments[1:]
        if is_unobserved[label] or are_equal.all():
            vertices[indices] = fit_similarity(rest, vertices[indices], weights)(rest)
        elif are_equal.any():
            axis = axes[:, 2 if are_equal[0] else 0]
            vertices[indices] = _fit_axisymmetric_scaling(centred, vertices[indices], weights, axis)
    return np.where(welded.source_to_welded[:, None] < 0, source_vertices, vertices[welded.source_to_welded])


def find_small_closed_components(welded: CleanedMesh) -> Array:
    """Return whether each connected component is a small solid, such as a wheel."""
    mesh = welded.mesh
    labels = welded.component_labels
    areas = np.bincount(labels, mesh.vertex_areas)
    normal_lengths = compute_norms(segment_sum(labels[mesh.faces[:, 0]], mesh.area_vectors, len(areas)))
    is_small = areas < COMPONENTS.max_area_fraction * areas.sum()
    return is_small & (normal_lengths < COMPONENTS.max_mean_normal_length * areas)


def _fit_axisymmetric_scaling(rest: Array, deformed: Array, weights: Array, axis: Array) -> Array:
    """Fit centred (N, 3) `rest` points to `deformed` by a rigid motion, an axial scale and a radial scale."""
    motion = fit_similarity(rest, deformed, weights, allow_scaling=False)
    local = motion.inverse()(deformed)

    def scale_component(component: Array) -> Array:
        return component * (weights @ dot(component, local)) / (weights @ dot(component, component) + 1e-18)

    axial = np.outer(rest @ axis, axis)
    return motion(scale_component(axial) + scale_component(rest - axial))
