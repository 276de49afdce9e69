"""Brings a segmented shape into the rest pose, by turning its edges back and integrating them."""

import numpy as np
from scipy import sparse

from ..arrays import Array, dot
from ..geometry.edge_graph import EdgeGraph
from ..geometry.mesh import Mesh
from ..geometry.similarity import fit_similarity, solve_orthogonal_procrustes
from .appendages import find_penetrating_appendages
from .moments import RegionMoments
from .parameters import UNPOSING
from .rest_shape import RestShape, build_membership_matrix


def unpose_shape(rest: RestShape, vertices: Array, segment_labels: Array) -> Array:
    """Return the (V, 3) `vertices` in the pose of `rest`, given the (N,) result of `segment_shape`.

    The largest segment stays where it was. An appendage that would pass through the floor turns with its root instead.
    """
    unposed = _rotate_segments(rest, vertices, segment_labels, np.ones(len(segment_labels), bool))
    is_driving = ~find_penetrating_appendages(rest, unposed)
    if is_driving.all():
        return unposed
    labels = segment_labels[rest.find_nearest_seeds(np.flatnonzero(is_driving))]
    return _rotate_segments(rest, vertices, np.unique(labels, return_inverse=True)[1], is_driving)


def _rotate_segments(rest: RestShape, vertices: Array, segment_labels: Array, is_driving: Array) -> Array:
    """Return `vertices` without each segment's rotation, which is fitted to its nodes in the (N,) mask `is_driving`.

    A segment keeps its shape. A bent joint has creased and stretched the skin, which therefore takes the surface of
    the rest shape there, scaled as the adjacent segments are.
    """
    nodes = rest.graph.vertex_nodes
    weights = rest.smooth_values(build_membership_matrix(segment_labels).T.toarray(), UNPOSING.joint_width) ** 2
    weights /= weights.sum(axis=1, keepdims=True)
    moments = RegionMoments.from_shape(rest, rest.weld_shape(vertices), sparse.csr_array(is_driving * weights.T**2))
    blended_rotations = weights @ moments.rotations.reshape(-1, 9)
    variances = 1 - dot(blended_rotations, blended_rotations) / 3
    replacements = (variances / UNPOSING.full_replacement_variance).clip(0, 1)[nodes] * rest.is_skin
    rotations = solve_orthogonal_procrustes(blended_rotations.reshape(-1, 3, 3))
    stretches = np.tensordot(weights, moments.fit_stretches(), 1)

    scale = np.sqrt(Mesh(vertices, rest.faces).face_areas.sum())
    graph = EdgeGraph.from_shapes(rest.faces, scale * rest.mesh.vertices[nodes], vertices)
    edge_vertices = graph.node_vertices[graph.edges]
    rest_edges, posed_edges = (graph.incidence @ shape for shape in graph.shapes)
    rotated_edges = np.vecmat(posed_edges, rotations[nodes[edge_vertices]].mean(axis=1))
    stretched_edges = np.matvec(stretches[nodes[edge_vertices]].mean(axis=1), rest_edges)
    fractions = replacements[edge_vertices].min(axis=1, keepdims=True)
    unposed = graph.integrate_edges(rotated_edges + fractions * (stretched_edges - rotated_edges))[graph.vertex_nodes]
    unposed -= _find_broad_asymmetry(rest, unposed)
    anchor_weights = rest.graph.areas * weights[:, moments.areas.argmax()]
    node_vertices = rest.graph.node_vertices
    return fit_similarity(unposed[node_vertices], vertices[node_vertices], anchor_weights, allow_scaling=False)(unposed)


def _find_broad_asymmetry(rest: RestShape, vertices: Array) -> Array:
    """Return the (V, 3) smooth part of the asymmetry that a shape has beyond that of `rest`, such as a shorter leg."""
    if not rest.mirror:
        return np.zeros_like(vertices)
    graph = rest.graph
    positions = vertices[graph.node_vertices]
    alignment = fit_similarity(positions, rest.mesh.vertices, graph.areas)
    asymmetry, rest_asymmetry = (
        shape - rest.mirror.reflect_shape(shape) for shape in (alignment(positions), rest.mesh.vertices)
    )
    offsets = (asymmetry - rest_asymmetry) * rest.is_skin[graph.node_vertices, None] / 2
    offsets = rest.smooth_values(offsets, UNPOSING.symmetry_width) @ alignment.rotation / alignment.scale
    return offsets[graph.vertex_nodes]
