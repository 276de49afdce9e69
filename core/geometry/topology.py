"""Mesh connectivity: edges, connected components and polygon corner order."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ..arrays import Array, concatenate_ranges

SEAM_SHARP_ANGLE = np.radians(30)
"""The angle between face normals above which an edge with split vertices, as at glTF's UV seams, is shaded sharp."""


@dataclass(frozen=True, eq=False)
class Edges:
    """The E undirected edges of F triangles.

    Attributes:
        vertices: (E, 2) vertex indices, the lower first.
        face_edge_indices: (F, 3) the edge from each corner to the next.
        face_counts: (E,) the number of faces incident to each edge.
    """

    vertices: Array
    face_edge_indices: Array
    face_counts: Array

    @property
    def boundary_edges(self) -> Array:
        """(B, 2) vertex indices of the edges with one incident face."""
        return self.vertices[self.face_counts == 1]

    def find_half_edge_pairs(self) -> Array:
        """Return the (N, 2) half-edges, as `3 * face + corner`, of the edges with exactly two incident faces."""
        order = np.argsort(self.face_edge_indices.ravel(), kind="stable")
        starts = (np.cumsum(self.face_counts) - self.face_counts)[self.face_counts == 2]
        return np.stack([order[starts], order[starts + 1]], axis=1)


def compute_edge_keys(a: Array, b: Array, vertex_count: int) -> Array:
    """Return a unique int64 key for each undirected edge between vertex indices `a` and `b` below `vertex_count`."""
    return np.minimum(a, b).astype(np.int64) * vertex_count + np.maximum(a, b)


def find_edges(faces: Array) -> Edges:
    """Return the edges of (F, 3) `faces`."""
    vertex_count = int(faces.max(initial=0)) + 1
    keys = compute_edge_keys(faces, np.roll(faces, -1, axis=1), vertex_count)
    unique_keys, edge_indices, face_counts = np.unique(keys.ravel(), return_inverse=True, return_counts=True)
    return Edges(np.stack(np.divmod(unique_keys, vertex_count), axis=1), edge_indices.reshape(-1, 3), face_counts)


def label_components(pairs: Array, node_count: int) -> Array:
    """Return (node_count,) connected component labels, from 0, of the graph with the (N, 2) edges `pairs`."""
    graph = sparse.coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), (node_count, node_count))
    return connected_components(graph, directed=False)[1]


def compute_consistent_signs(pairs: Array, is_opposite: Array, node_count: int) -> tuple[Array, Array]:
    """Return a patch label and a sign per node. Signs differ across exactly the (N, 2) `pairs` in `is_opposite`."""
    # Label the signed double cover: each node has a positive and a negative copy, joined to the consistent neighbours.
    a, b = pairs.T
    starts = np.concatenate([a, a + node_count])
    ends = np.concatenate([b + node_count * is_opposite, b + node_count * ~is_opposite])
    positive_labels, negative_labels = label_components(np.stack([starts, ends]).T, 2 * node_count).reshape(2, -1)
    return np.minimum(positive_labels, negative_labels), np.where(positive_labels <= negative_labels, 1.0, -1.0)


def roll_corner_indices(corner_counts: Array, step: int) -> Array:
    """Return (C,) the index of the corner `step` after each corner, cyclically in polygons of (P,) `corner_counts`."""
    polygon_starts = np.repeat(np.cumsum(corner_counts) - corner_counts, corner_counts)
    local_indices = concatenate_ranges(np.full(len(corner_counts), step), corner_counts)
    return polygon_starts + local_indices % np.repeat(corner_counts, corner_counts)


def reverse_corner_indices(corner_counts: Array) -> Array:
    """Return the (C,) corner permutation that reverses the winding of polygons of (P,) `corner_counts`."""
    return concatenate_ranges(np.cumsum(corner_counts) - 1, corner_counts, -1)
