"""Selection of many simultaneous edge collapses, and rejection of those that would make the mesh invalid.

Arrays have the coordinate axis first, as in `costs`.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from ...arrays import Array, iterate_batches
from .costs import BATCH_SIZE, Quadrics, compute_edge_vectors, cross_columns, dot_columns

_MATCHING_ROUNDS = 4
# The cosine of the largest angle by which a face normal may rotate in one pass.
_MIN_NORMAL_COSINE = 0.3
# A sliver has a lower ratio of twice its area to its sum of squared edge lengths. An equilateral triangle has 0.29.
_MIN_TRIANGLE_QUALITY = 0.01


def sum_pair_weights(a: Array, b: Array, weights: Array, vertex_count: int) -> tuple[Array, Array]:
    """Return the sorted (2, E) unique unordered pairs of vertices `a` and `b`, and their (E,) summed `weights`."""
    matrix = sparse.csr_array((weights, (np.minimum(a, b), np.maximum(a, b))), (vertex_count, vertex_count))
    row_indices = np.repeat(np.arange(vertex_count, dtype=np.intp), np.diff(matrix.indptr))
    return np.array([row_indices, matrix.indices]), matrix.data


def count_edge_faces(faces: Array, vertex_count: int) -> tuple[Array, Array]:
    """Return the sorted (2, E) edges, and the (E,) number of faces incident to each."""
    return sum_pair_weights(faces.ravel(), faces[[1, 2, 0]].ravel(), np.ones(faces.size, np.int32), vertex_count)


def select_disjoint_edges(edges: Array, vertex_count: int) -> Array:
    """Return the sorted indices of a greedy matching among the (2, E) `edges`. Earlier edges have priority."""
    candidates = np.arange(edges.shape[1])[::-1]
    first_edges = np.empty(vertex_count, np.intp)
    is_matched = np.zeros(vertex_count, bool)
    selected_indices = []
    for _ in range(_MATCHING_ROUNDS):
        candidate_edges = edges.take(candidates, axis=1)
        a, b = candidate_edges
        first_edges[candidate_edges.T.ravel()] = np.repeat(candidates, 2)  # The last assignment wins.
        is_selected = (first_edges[a] == candidates) & (first_edges[b] == candidates)
        selected_indices.append(candidates[is_selected])
        is_matched[a[is_selected]] = True
        is_matched[b[is_selected]] = True
        candidates = candidates[~(is_matched[a] | is_matched[b])]
    return np.sort(np.concatenate(selected_indices))


def collapse_edges(quadrics: Quadrics, faces: Array, edges: Array, pairs: Array) -> tuple[Array, Array, Array]:
    """Collapse those of the disjoint (2, N) `pairs`, in order of increasing cost, that keep the mesh valid.

    Return the (D, V) points, the (V,) index that each vertex is merged into, and an (N,) mask of the rejected pairs.
    """
    pair_count = pairs.shape[1]
    pair_indices, vertex_map = _index_pairs(pairs, quadrics.points.shape[1])
    mapped_faces = vertex_map[faces]
    removed_faces = np.flatnonzero(~has_distinct_vertices(mapped_faces))
    removing_pairs = pair_indices[_find_repeated_vertices(mapped_faces[:, removed_faces])]
    removed_area_vectors = np.array(
        [np.bincount(removing_pairs, coordinates[removed_faces], pair_count) for coordinates in quadrics.face_normals]
    )
    points = quadrics.points.copy()
    points[:, pairs[0]] = quadrics.compute_collapse_positions(pairs, removed_area_vectors)
    return points, *reject_invalid_collapses([(quadrics, points)], faces, edges, pairs)


def _index_pairs(pairs: Array, vertex_count: int) -> tuple[Array, Array]:
    """Return (V,) the pair of each vertex or -1, and (V,) the index that each vertex is merged into."""
    pair_indices = np.full(vertex_count, -1)
    pair_indices[pairs] = np.arange(pairs.shape[1])
    vertex_map = np.arange(vertex_count)
    vertex_map[pairs[1]] = pairs[0]
    return pair_indices, vertex_map


def reject_invalid_collapses(
    shapes: Sequence[tuple[Quadrics, Array]], faces: Array, edges: Array, pairs: Array
) -> tuple[Array, Array]:
    """Return the (V,) index that each vertex is merged into, and an (N,) mask of the rejected `pairs`.

    Each of `shapes` has the quadrics before the collapses, and the (D, V) points after them. The points of a rejected
    pair are restored in place.
    """
    vertex_count = shapes[0][1].shape[1]
    pair_indices, vertex_map = _index_pairs(pairs, vertex_count)
    face_counts = np.bincount(faces.ravel(), minlength=vertex_count)
    is_on_boundary = np.bincount(edges.ravel(), minlength=vertex_count) > face_counts
    min_face_counts = np.minimum(face_counts, np.where(is_on_boundary, 1, 3))
    is_rejected = np.zeros(pairs.shape[1], bool)
    is_changed = pair_indices >= 0
    while is_changed.any():
        face_indices = np.flatnonzero(is_changed[faces[0]] | is_changed[faces[1]] | is_changed[faces[2]])
        old_faces = faces.take(face_indices, axis=1)
        new_faces = vertex_map[old_faces]
        is_kept = has_distinct_vertices(new_faces)
        kept_faces = new_faces.compress(is_kept, axis=1)
        changed_faces = face_indices[is_kept], old_faces.compress(is_kept, axis=1), kept_faces
        is_distorted = np.logical_or.reduce([_find_distorted_faces(*shape, *changed_faces) for shape in shapes])
        new_edges = vertex_map[edges.compress(is_changed[edges[0]] | is_changed[edges[1]], axis=1)]
        non_manifold_edges = _find_non_manifold_edges(new_edges, new_faces.compress(~is_kept, axis=1), vertex_count)
        # Of the collapses at an invalid face or edge, reject the most expensive.
        rejected_pairs = np.concatenate(
            [pair_indices[kept_faces[:, is_distorted]].max(axis=0), pair_indices[non_manifold_edges].max(axis=0)]
        )
        if not len(rejected_pairs):
            rejected_pairs = _find_low_valence_pairs(faces, vertex_map, pair_indices, min_face_counts)
        rejected_pairs = rejected_pairs[rejected_pairs >= 0]
        is_rejected[rejected_pairs] = True
        restored_vertices = pairs[:, rejected_pairs].ravel()
        pair_indices[restored_vertices] = -1
        vertex_map[restored_vertices] = restored_vertices
        for quadrics, points in shapes:
            points[:, restored_vertices] = quadrics.points[:, restored_vertices]
        is_changed = np.zeros(vertex_count, bool)
        is_changed[restored_vertices] = True
    return vertex_map, is_rejected


def has_distinct_vertices(faces: Array) -> Array:
    """Return (F,) whether each triangle has three different vertex indices."""
    return (faces[0] != faces[1]) & (faces[1] != faces[2]) & (faces[2] != faces[0])


def _find_distorted_faces(
    quadrics: Quadrics, points: Array, face_indices: Array, old_faces: Array, new_faces: Array
) -> Array:
    """Return a mask of the `face_indices` that would rotate too far, fold over their neighbours or become slivers."""
    is_distorted = np.empty(len(face_indices), bool)
    for batch in iterate_batches(len(face_indices), BATCH_SIZE):
        first_edges, second_edges = compute_edge_vectors(points[:3], new_faces[:, batch])
        old_normals = quadrics.face_normals.take(face_indices[batch], axis=1)
        new_normals = cross_columns(first_edges, second_edges)
        old_squared_norms = dot_columns(old_normals, old_normals)
        new_squared_norms = dot_columns(new_normals, new_normals)
        norm_products = np.sqrt(old_squared_norms * new_squared_norms)
        is_invalid = dot_columns(old_normals, new_normals) < _MIN_NORMAL_COSINE * norm_products

        a, b, c = (quadrics.normals.take(vertex_indices, axis=1) for vertex_indices in old_faces[:, batch])
        smooth_normals = a + b + c
        is_invalid |= (dot_columns(smooth_normals, new_normals) <= 0) & (dot_columns(smooth_normals, old_normals) > 0)

        # A sliver is invalid only if its squared quality falls by more than half.
        new_length_sums = _sum_squared_edge_lengths(first_edges, second_edges)
        slivers = np.flatnonzero(new_squared_norms <= (_MIN_TRIANGLE_QUALITY * new_length_sums) ** 2)
        old_edges = compute_edge_vectors(quadrics.points[:3], old_faces[:, batch][:, slivers])
        is_invalid[slivers] |= (
            new_squared_norms[slivers] * _sum_squared_edge_lengths(*old_edges) ** 2
            < 0.5 * old_squared_norms[slivers] * new_length_sums[slivers] ** 2
        )
        is_distorted[batch] = is_invalid
    return is_distorted


def _sum_squared_edge_lengths(first_edges: Array, second_edges: Array) -> Array:
    """Return the sum over all three edges of triangles that are given by `compute_edge_vectors`."""
    return 2 * (dot_columns(first_edges, first_edges - second_edges) + dot_columns(second_edges, second_edges))


def _find_non_manifold_edges(edges: Array, removed_faces: Array, vertex_count: int) -> Array:
    """Return the (2, N) remapped `edges` that merged with no removed face between them, breaking the link condition."""
    removed_edges = [removed_faces.min(axis=0), removed_faces.max(axis=0)]
    a, b = np.hstack([edges.compress(edges[0] != edges[1], axis=1), removed_edges])
    weights = np.ones(len(a), np.int32)
    weights[len(a) - removed_faces.shape[1] :] = -1
    unique_edges, multiplicities = sum_pair_weights(a, b, weights, vertex_count)
    return unique_edges[:, multiplicities > 1]


def _find_low_valence_pairs(faces: Array, vertex_map: Array, pair_indices: Array, min_face_counts: Array) -> Array:
    """Return the pairs that leave a vertex below `min_face_counts`, so that a component would flatten or vanish."""
    mapped_faces = vertex_map[faces]
    is_kept = has_distinct_vertices(mapped_faces)
    face_counts = np.bincount(mapped_faces.compress(is_kept, axis=1).ravel(), minlength=len(vertex_map))
    removed_faces = mapped_faces.compress(~is_kept, axis=1)
    has_low_valence = (face_counts < min_face_counts)[removed_faces].any(axis=0)
    return pair_indices[_find_repeated_vertices(removed_faces[:, has_low_valence])]


def _find_repeated_vertices(degenerate_faces: Array) -> Array:
    return np.where(degenerate_faces[0] == degenerate_faces[1], degenerate_faces[0], degenerate_faces[2])
