"""A deformation field, parameterised by the displacements of a few hundred control nodes.

The field is defined in space and not on the mesh, so seams stay closed and separate components follow the surface.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from ...arrays import Array, cross, normalise_vectors
from ...geometry.closest import build_kdtree, sample_farthest_points
from ...geometry.point_cloud import OrientedPointCloud
from ..parameters import PYRAMID
from .parameters import FIELD
from .prior import LearnedPrior, compute_prior_precision


@dataclass(frozen=True, eq=False)
class FieldInterpolator:
    """Evaluates a field of n nodes at N points.

    Attributes:
        points, normals: (N, 3) at rest.
        weights: (N, n) a partition of unity.
        matrix: (N, n) from node displacements to point displacements, with first-order accuracy.
    """

    points: Array
    normals: Array
    weights: sparse.csr_array
    matrix: sparse.csr_array

    @cached_property
    def transposed_matrix(self) -> sparse.csr_array:
        return self.matrix.T.tocsr()

    def deform_points(self, displacements: Array) -> Array:
        """Return (N, 3) positions for (n, 3) node `displacements`."""
        return self.points + self.matrix @ displacements

    def deform_normals(self, normal_matrices: Array) -> Array:
        """Return (N, 3) unit normals for the result of `DeformationField.compute_normal_matrices`."""
        matrices = (self.weights @ normal_matrices).reshape(-1, 3, 3)
        return normalise_vectors(np.einsum("na,nab->nb", self.normals, matrices))


@dataclass(frozen=True, eq=False)
class DeformationField:
    """n control nodes with a Gaussian-process prior.

    Attributes:
        nodes: (n, 3) rest positions, in farthest-point order.
        tree: of the nodes' positions and scaled normals.
        gradient: (3 n, n) from node values to their derivatives along x, then y, then z.
        precision: (3 n, 3 n) the prior's inverse covariance.
    """

    nodes: Array
    tree: KDTree
    gradient: sparse.csr_array
    precision: Array

    @classmethod
    def from_cloud(
        cls, cloud: OrientedPointCloud, mirror_axis: int | None = None, learned_prior: LearnedPrior | None = None
    ) -> "DeformationField":
        """Choose nodes among the points of `cloud`, at which `learned_prior` is given."""
        embedding = cloud.embed_with_normals(FIELD.normal_scale)
        node_count = min(1 + len(embedding) // PYRAMID.sampling_ratio, FIELD.max_node_count)
        indices = sample_farthest_points(embedding, node_count)
        nodes = cloud.points[indices]
        tree = build_kdtree(embedding[indices])
        learned_prior = learned_prior and learned_prior.select_points(indices)
        precision = compute_prior_precision(nodes, cloud.normals[indices], mirror_axis, learned_prior)
        return cls(nodes, tree, _build_gradient_operator(nodes, tree), precision)

    def build_interpolator(self, points: Array, normals: Array) -> FieldInterpolator:
        """Return the modified Shepard interpolation to (N, 3) `points`."""
        node_count = len(self.nodes)
        embedding = np.hstack([points, FIELD.normal_scale * normals])
        distances, neighbours = self.tree.query(embedding, min(FIELD.interpolation_node_count + 1, node_count))
        # The weights reach 0 at the first excluded node, so the field is continuous.
        radii = distances[:, -1:]
        neighbours = neighbours[:, :-1]
        weights = ((radii - distances[:, :-1] + 1e-9) / (distances[:, :-1] + 0.2 * radii)) ** 2
        weights /= weights.sum(axis=1, keepdims=True)
        offsets = FIELD.gradient_weight * weights[:, :, None] * (points[:, None] - self.nodes[neighbours])
        weight_matrix = _build_row_matrix(weights, neighbours, node_count)
        offset_matrix = _build_row_matrix(offsets, neighbours[:, :, None] + node_count * np.arange(3), 3 * node_count)
        return FieldInterpolator(points, normals, weight_matrix, weight_matrix + offset_matrix @ self.gradient)

    def compute_normal_matrices(self, displacements: Array) -> Array:
        """Return the (n, 9) cofactor matrices of the deformation gradients, which transform normals."""
        jacobians = (self.gradient @ displacements).reshape(3, -1, 3).transpose(1, 0, 2) + np.eye(3)
        return cross(jacobians[:, [1, 2, 0]], jacobians[:, [2, 0, 1]]).reshape(-1, 9)


def _build_row_matrix(values: Array, columns: Array, column_count: int) -> sparse.csr_array:
    """Return the sparse matrix whose row i has `values[i]` in `columns[i]`."""
    row_starts = np.arange(len(values) + 1) * int(np.prod(values.shape[1:]))
    return sparse.csr_array((values.ravel(), columns.ravel(), row_starts), (len(values), column_count))


def _build_gradient_operator(nodes: Array, tree: KDTree) -> sparse.csr_array:
    """Return `DeformationField.gradient`, by weighted least squares."""
    distances, neighbours = tree.query(tree.data, min(FIELD.gradient_node_count, len(nodes)))
    offsets = nodes[neighbours] - nodes[:, None]
    weights = np.exp(-2 * (distances / (0.8 * distances[:, -1:])) ** 2)
    weighted_offsets = (offsets * weights[:, :, None]).mT
    moments = weighted_offsets @ offsets
    # On a plane the normal derivative is undetermined.
    moments += (0.01 * np.trace(moments, axis1=1, axis2=2)[:, None, None] + 1e-12) * np.eye(3)
    coefficients = np.linalg.solve(moments, weighted_offsets)
    coefficients[:, :, 0] -= coefficients.sum(axis=2)
    return _build_row_matrix(np.concatenate(coefficients.transpose(1, 0, 2)), np.tile(neighbours, (3, 1)), len(nodes))
