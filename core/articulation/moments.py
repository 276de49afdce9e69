"""The second moments of regions of a surface in two shapes, and the linear maps that they determine."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from ..arrays import Array, compute_norms
from ..geometry.mesh import Mesh
from ..geometry.similarity import solve_orthogonal_procrustes
from .rest_shape import RestShape

# The weight of the normals, per variance across a region. They decide the twist of a thin limb.
_NORMAL_WEIGHT = 0.2
# The fraction of a region's variance that regularises its stretch toward a uniform scale.
_STRETCH_REGULARISATION = 0.03
# It is added to edge lengths, so that degenerate edges have a finite stretch.
_MIN_EDGE_LENGTH = 1e-4

# The components of a node's feature vector.
_ONE = 0
_REST = slice(1, 4)
_POSED = slice(4, 7)
_REST_NORMAL = slice(7, 10)
_POSED_NORMAL = slice(10, 13)
_STRETCH = 13


@dataclass(frozen=True, eq=False)
class RegionMoments:
    """For R regions, the (R, 14, 14) area-weighted `sums` of the outer products of their nodes' feature vectors."""

    sums: Array

    @classmethod
    def from_shape(cls, rest: RestShape, posed: Mesh, memberships: sparse.csr_array) -> Self:
        """`posed` is a result of `rest.weld_shape`. `memberships` (R, N) weights the nodes of each region."""
        normals = (rest.mesh.vertex_normals, posed.vertex_normals)
        ones = np.ones(len(posed.vertices))
        features = np.column_stack([ones, rest.mesh.vertices, posed.vertices, *normals, _measure_stretch(rest, posed)])
        weights = memberships @ sparse.diags_array(rest.graph.areas)
        return cls(np.stack([weights @ (features * column[:, None]) for column in features.T], axis=1))

    def combine_regions(self, weights: Array) -> "RegionMoments":
        """Return the moments of S unions of the regions, with (S, R) `weights`."""
        return RegionMoments(np.tensordot(weights, self.sums, 1))

    @property
    def areas(self) -> Array:
        """(R,) in the rest shape."""
        return self.sums[:, _ONE, _ONE]

    @cached_property
    def _means(self) -> Array:
        return self.sums / self.areas[:, None, None]

    @cached_property
    def _covariances(self) -> Array:
        return self._means - self._means[:, :, _ONE, None] * self._means[:, None, _ONE]

    @property
    def rest_centroids(self) -> Array:
        """(R, 3)."""
        return self._means[:, _ONE, _REST]

    @property
    def rest_covariances(self) -> Array:
        """(R, 3, 3)."""
        return self._covariances[:, _REST, _REST] + 1e-12 * np.eye(3)

    @property
    def log_stretches(self) -> Array:
        """(R,) the RMS logarithm of the ratio of the edge lengths."""
        return np.sqrt(self._means[:, _STRETCH, _STRETCH])

    @cached_property
    def rotations(self) -> Array:
        """(R, 3, 3) from the rest shape to the posed one."""
        normal_weights = _NORMAL_WEIGHT * np.linalg.eigvalsh(self.rest_covariances)[:, 1, None, None]
        normal_products = self._means[:, _POSED_NORMAL, _REST_NORMAL]
        return solve_orthogonal_procrustes(self._covariances[:, _POSED, _REST] + normal_weights * normal_products)

    def fit_stretches(self) -> Array:
        """Return the (R, 3, 3) symmetric maps that precede `rotations` in the regions' affine maps."""
        rest_variances = np.einsum("rii->r", self.rest_covariances)
        posed_variances = np.einsum("rii->r", self._covariances[:, _POSED, _POSED]).clip(0)
        ridges = _STRETCH_REGULARISATION * rest_variances[:, None, None] * np.eye(3)
        scales = np.sqrt(posed_variances / rest_variances)[:, None, None]
        products = self.rotations.mT @ self._covariances[:, _POSED, _REST] + scales * ridges
        stretches = products @ np.linalg.inv(self.rest_covariances + ridges)
        return (stretches + stretches.mT) / 2


def _measure_stretch(rest: RestShape, posed: Mesh) -> Array:
    """Return (N,) the RMS logarithm of the ratio of the lengths of each node's edges."""
    incidence = rest.graph.incidence
    ratios = (compute_norms(incidence @ posed.vertices) + _MIN_EDGE_LENGTH) / (rest.edge_lengths + _MIN_EDGE_LENGTH)
    sum_at_nodes = abs(incidence).T
    return np.sqrt(sum_at_nodes @ np.log(ratios) ** 2 / sum_at_nodes.sum(axis=1))
