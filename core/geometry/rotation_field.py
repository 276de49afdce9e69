"""The local rotations from one shape of a mesh to another, unwrapped so that neighbours rotate the same way."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.transform import Rotation

from ..arrays import Array, compute_norms, dot, normalise_vectors
from .edge_graph import EdgeGraph
from .laplacian import factorise_symmetric
from .similarity import solve_orthogonal_procrustes
from .topology import compute_consistent_signs, label_components

# The distance over which rotations are smoothed, on a surface of unit area. It hides the noise of a registration.
_SMOOTHING_WIDTH = 0.01
# A region rotates by over 180 degrees only if the mean dot product of the quaternions across its border exceeds this.
_MIN_BORDER_CONTINUITY = 0.5


@dataclass(frozen=True, eq=False)
class RotationField:
    """A rotation for each of N nodes: its local rotation, followed by the mean rotation.

    Attributes:
        mean_vector: (3,) rotation vector, in radians.
        local_vectors: (N, 3) rotation vectors, of up to 360 degrees.
    """

    mean_vector: Array
    local_vectors: Array

    @classmethod
    def from_graph(cls, graph: EdgeGraph) -> Self:
        """Return the rotations from the first shape of `graph` to the second."""
        quaternions = _unwrap_quaternions(graph, Rotation.from_matrix(_fit_rotations(graph)).as_quat())
        mean = normalise_vectors(graph.areas @ quaternions)
        relative = (Rotation.from_quat(mean).inv() * Rotation.from_quat(quaternions)).as_quat(canonical=True)
        relative[_confirm_reflex_regions(graph, quaternions, quaternions @ mean < 0)] *= -1
        angles = 2 * np.arctan2(compute_norms(relative[:, :3]), relative[:, 3])
        return cls(Rotation.from_quat(mean).as_rotvec(), angles[:, None] * normalise_vectors(relative[:, :3]))

    def compute_matrices(self, fractions: Array) -> Array:
        """Return the (N, 3, 3) rotations at (N,) `fractions` of their angles."""
        mean = Rotation.from_rotvec(fractions[:, None] * self.mean_vector)
        return (mean * Rotation.from_rotvec(fractions[:, None] * self.local_vectors)).as_matrix()


def _fit_rotations(graph: EdgeGraph) -> Array:
    """Return (N, 3, 3) rotations that best align the edges near each node. A collapsed region takes its neighbours'."""
    start_edges, end_edges = (graph.incidence @ shape for shape in graph.shapes)
    edge_masses = graph.weights * compute_norms(start_edges) * compute_norms(end_edges)
    covariances = np.einsum("e,ea,eb->eab", graph.weights, end_edges, start_edges).reshape(-1, 9)
    sum_at_nodes = abs(graph.incidence).T / (2 * edge_masses.sum() or 1)
    masses = sum_at_nodes @ edge_masses + 1e-9 * graph.areas
    solver = factorise_symmetric(sparse.diags_array(masses) + _SMOOTHING_WIDTH**2 * graph.laplacian)
    smoothed = solver.solve(sum_at_nodes @ covariances).reshape(-1, 3, 3)
    # The identity decides the rotation about an axis that the edges leave undetermined.
    return solve_orthogonal_procrustes(smoothed + 1e-9 * np.eye(3))


def _unwrap_quaternions(graph: EdgeGraph, quaternions: Array) -> Array:
    """Return the (N, 4) `quaternions` with signs that agree along the spanning tree on which they change least."""
    starts, ends = graph.edges.T
    costs = 2 - np.abs(dot(quaternions[starts], quaternions[ends]))
    tree = minimum_spanning_tree(sparse.csr_array((costs, (starts, ends)), (len(quaternions),) * 2)).tocoo()
    is_opposite = dot(quaternions[tree.row], quaternions[tree.col]) < 0
    signs = compute_consistent_signs(np.column_stack(tree.coords), is_opposite, len(quaternions))[1]
    return signs[:, None] * quaternions


def _confirm_reflex_regions(graph: EdgeGraph, quaternions: Array, is_reflex: Array) -> Array:
    """Return the (N,) mask `is_reflex` of angles over 180 degrees, less the regions whose border is discontinuous.

    The spanning tree may enter a limb through a fold, where the rotations are arbitrary.
    """
    is_reflex_end = is_reflex[graph.edges]
    labels = label_components(graph.edges[is_reflex_end.all(axis=1)], len(is_reflex))
    is_border = is_reflex_end[:, 0] != is_reflex_end[:, 1]
    border_edges = graph.edges[is_border]
    border_labels = labels[border_edges[is_reflex_end[is_border]]]
    continuity = dot(quaternions[border_edges[:, 0]], quaternions[border_edges[:, 1]]) - _MIN_BORDER_CONTINUITY
    scores = np.bincount(border_labels, graph.weights[is_border] * continuity, len(is_reflex))
    return is_reflex & (scores[labels] > 0)
