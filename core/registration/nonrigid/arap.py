"""The as-rigid-as-possible component of a deformation (Sorkine and Alexa), which the prior does not penalise."""

import numpy as np
from scipy import linalg, sparse
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation
from scipy.special import softmax

from ...arrays import Array, compute_norms
from ...geometry.similarity import solve_orthogonal_procrustes
from .parameters import ARAP


class ArticulationEstimator:
    """Extracts the articulation from the displacements of n nodes."""

    def __init__(self, nodes: Array, embedding: Array) -> None:
        """`nodes` (n, 3) are in farthest-point order, and `embedding` (n, 6) adds their scaled normals."""
        self._nodes = nodes
        # The first quarter of the nodes are the centres of the regions whose rotations are estimated.
        squared_distances = cdist(nodes[: 1 + len(nodes) // 4], nodes, "sqeuclidean")
        self._region_weights = softmax(-squared_distances / ARAP.region_radius**2, axis=1)
        self._region_to_node = softmax(-squared_distances.T / (ARAP.region_radius / 2) ** 2, axis=1)
        distances = cdist(embedding, embedding)
        radius = np.median(np.sort(distances, axis=1)[:, min(ARAP.neighbour_count, len(nodes) - 1)])
        edge_weights = np.where(distances < 2 * radius, np.exp(-3 * (distances / radius) ** 2), 0)
        laplacian = np.diag(edge_weights.sum(axis=1)) - edge_weights
        self._edge_weights = sparse.csr_array(edge_weights)
        self._laplacian_coordinates = laplacian @ nodes
        self._inverse_laplacian = linalg.inv(laplacian + ARAP.regularisation * np.eye(len(nodes)), check_finite=False)

    def compute_articulation(self, displacements: Array) -> Array:
        """Return (n, 3) displacements that rotate each region as `displacements` do, without stretching it."""
        nodes = self._nodes
        weights = self._region_weights
        deformed = nodes + displacements
        covariances = (weights @ (deformed[:, :, None] * nodes[:, None]).reshape(-1, 9)).reshape(-1, 3, 3)
        covariances -= (weights @ deformed)[:, :, None] * (weights @ nodes)[:, None]
        region_rotations = Rotation.from_matrix(solve_orthogonal_procrustes(covariances))
        rotation_vectors = self._region_to_node @ region_rotations.as_rotvec()
        rotation_vectors -= np.median(rotation_vectors, axis=0)
        degrees = np.degrees(compute_norms(rotation_vectors))
        rotation_vectors *= np.interp(degrees, ARAP.articulation_degrees, (0, 1))[:, None]
        if not rotation_vectors.any():
            return np.zeros_like(nodes)
        increments = Rotation.from_rotvec(rotation_vectors).as_matrix() - np.eye(3)
        centre_terms = np.einsum("nab,nb->na", increments, self._laplacian_coordinates)
        neighbour_increments = (self._edge_weights @ increments.reshape(-1, 9)).reshape(-1, 3, 3)
        neighbour_terms = np.einsum("nab,nb->na", neighbour_increments, nodes)
        neighbour_terms -= self._edge_weights @ np.einsum("nab,nb->na", increments, nodes)
        return self._inverse_laplacian @ ((centre_terms + neighbour_terms) / 2)
