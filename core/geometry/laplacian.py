"""Cotangent Laplacian weights of a mesh, and the screened Poisson system that smooths with them."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import SuperLU, splu

from ..arrays import Array, dot
from .closest import build_kdtree
from .mesh import Mesh

_MIN_WEIGHT = 0.02
_MAX_WEIGHT = 20
# Components further apart than this, on a mesh of unit RMS radius, are not linked.
_MAX_LINK_DISTANCE = 0.08
_LINK_WEIGHT = 0.05


def compute_cotangent_weights(mesh: Mesh, component_labels: Array, link_count: int) -> sparse.csr_array:
    """Return (V, V) clamped cotangent weights, plus up to `link_count` links from each vertex to other components."""
    corners = mesh.vertices[mesh.faces]
    cotangents = dot(np.roll(corners, -1, axis=1) - corners, np.roll(corners, 1, axis=1) - corners)
    cotangents /= np.maximum(4 * mesh.face_areas, 1e-20)[:, None]
    opposite_edges = mesh.faces[:, [1, 2, 0]].ravel(), mesh.faces[:, [2, 0, 1]].ravel()
    values = np.clip(cotangents, -_MAX_WEIGHT, _MAX_WEIGHT).ravel() + 1e-9
    weights = sparse.csr_array((values, opposite_edges), (len(component_labels),) * 2)
    weights = weights + weights.T
    weights.data = np.clip(weights.data, _MIN_WEIGHT, _MAX_WEIGHT)
    if link_count and component_labels.any():
        links = _link_components(mesh, component_labels, link_count)
        weights = weights + links + links.T
    return weights


def iterate_bipartitions(labels: Array) -> Iterator[tuple[Array, Array]]:
    """Yield O(log N) pairs of source and target indices, which together pair all items whose (N,) `labels` differ."""
    # Any two labels differ in some bit.
    for bit in range(int(labels.max()).bit_length()):
        first, second = (np.flatnonzero((labels >> bit) & 1 == value) for value in (0, 1))
        yield first, second
        yield second, first


def _link_components(mesh: Mesh, labels: Array, link_count: int) -> sparse.csr_array:
    candidates = []
    for sources, targets in iterate_bipartitions(labels):
        distances, neighbours = build_kdtree(mesh.vertices[targets]).query(
            mesh.vertices[sources], range(1, link_count + 1), distance_upper_bound=_MAX_LINK_DISTANCE
        )
        rows, columns = np.nonzero(np.isfinite(distances))
        candidates.append(
            np.stack([sources[rows], targets[neighbours[rows, columns]], distances[rows, columns]], axis=1)
        )
    links = np.unique(np.concatenate(candidates), axis=0)
    links = links[np.lexsort((links[:, 2], links[:, 0]))]
    link_sources = links[:, 0]
    group_starts = np.searchsorted(link_sources, link_sources)
    ranks = np.arange(len(links)) - group_starts
    links = links[ranks < link_count]
    starts, ends = links[:, :2].astype(int).T
    areas = np.minimum(mesh.vertex_areas[starts], mesh.vertex_areas[ends])
    values = _LINK_WEIGHT * areas / (links[:, 2] ** 2 + areas + 1e-12)
    return sparse.csr_array((values, (starts, ends)), (len(labels),) * 2)


def factorise_screened_poisson(weights: sparse.csr_array, masses: Array, width: float) -> SuperLU:
    """Factorise `diag(masses) + width**2 * L`, for the Laplacian L of (V, V) `weights`. It smooths over `width`."""
    system = sparse.diags_array(masses + 1e-12 + width**2 * weights.sum(axis=1)) - width**2 * weights
    return factorise_symmetric(system)


def factorise_symmetric(matrix: sparse.sparray) -> SuperLU:
    """Return the sparse LU factorisation of a symmetric positive definite `matrix`, without pivoting."""
    return splu(matrix.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
