"""The rotation and scale of a deformation around each vertex."""

import numpy as np
from scipy import sparse

from ..arrays import Array, dot
from ..geometry.laplacian import factorise_screened_poisson
from ..geometry.similarity import solve_orthogonal_procrustes


class LocalSimilarities:
    """Fits a similarity to the edges around each of the (v, 3) `rest` vertices, for the (v, v) edge `weights`.

    The edges are pooled over about `1 / sqrt(smoothing_weight)` rings, so that noise does not affect the result.
    """

    def __init__(self, rest: Array, weights: sparse.csr_array, smoothing_weight: float) -> None:
        edges = weights.tocoo()
        self._starts, self._ends = edges.coords
        self._rest_edges = rest[self._starts] - rest[self._ends]
        shape = len(rest), edges.nnz
        self._edge_sum = sparse.csr_array((edges.data, (self._starts, np.arange(edges.nnz))), shape)
        # Each vertex counts equally, whatever the length of its edges.
        self._rest_norms = self._edge_sum @ dot(self._rest_edges, self._rest_edges) + 1e-30
        self._smoother = factorise_screened_poisson(weights, np.full(len(rest), smoothing_weight), 1)
        self._smoothing_weight = smoothing_weight

    def fit_matrices(self, vertices: Array) -> Array:
        """Return the (v, 3, 3) scaled rotations from the rest shape to (v, 3) `vertices`."""
        edges = vertices[self._starts] - vertices[self._ends]
        products = np.einsum("ea,eb->eab", edges, self._rest_edges).reshape(-1, 9)
        covariances = self._edge_sum @ products / self._rest_norms[:, None]
        scales = np.sqrt(self._edge_sum @ dot(edges, edges) / self._rest_norms)
        smoothed = self._smoother.solve(self._smoothing_weight * np.column_stack([covariances, scales]))
        return solve_orthogonal_procrustes(smoothed[:, :9].reshape(-1, 3, 3)) * smoothed[:, 9, None, None]

    def compute_laplacian_coordinates(self, matrices: Array) -> Array:
        """Return the (v, 3) weighted sums of the rest edges, each transformed by the mean of its ends' `matrices`."""
        edge_matrices = matrices[self._starts] + matrices[self._ends]
        return self._edge_sum @ np.einsum("eab,eb->ea", edge_matrices, self._rest_edges) / 2
