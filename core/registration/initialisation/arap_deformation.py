"""As-rigid-as-possible deformation of a surface graph (Sorkine and Alexa), with a smooth local scale."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.spatial.transform import Rotation

from ...arrays import Array, dot, segment_sum
from ...geometry.closest import build_kdtree
from ...geometry.laplacian import factorise_symmetric
from ...geometry.similarity import solve_orthogonal_procrustes
from ...geometry.topology import label_components
from .parameters import DEFORMATION
from .surface_graph import SurfaceGraph, build_ring_average


@dataclass(frozen=True, eq=False)
class GraphDeformation:
    """A source graph of N nodes in a target graph's frame: (N, 3) `points`, (N, 3, 3) `rotations`, (N,) `scales`."""

    points: Array
    normals: Array
    rotations: Array
    scales: Array

    def embed_with_normals(self, normal_scale: float) -> Array:
        return np.hstack([self.points, normal_scale * self.normals])


@dataclass(frozen=True, eq=False)
class NodeConstraints:
    """(L,) `nodes` that are held at (L, 3) `points`, and (N,) factors on the rest scale. Scaled nodes ignore a plan."""

    nodes: Array
    points: Array
    scale_factors: Array | float = 1.0


class GraphDeformer:
    """Deforms one source `graph`, whose nodes have (N,) `data_weights`."""

    def __init__(self, graph: SurfaceGraph, data_weights: Array) -> None:
        self.graph = graph
        self.data_weights = data_weights
        self._starts, self._ends = graph.adjacency.nonzero()
        self._edges = graph.points[self._starts] - graph.points[self._ends]
        weights = 1 / (dot(self._edges, self._edges) / graph.spacing**2 + 0.3)
        node_count = len(graph.points)
        weight_matrix = sparse.csr_array((weights, (self._starts, self._ends)), (node_count,) * 2)
        self._laplacian = sparse.diags_array(weight_matrix.sum(axis=1)) - weight_matrix
        self._edge_sum = sparse.csr_array(
            (weights, (self._starts, np.arange(len(weights)))), (node_count, len(weights))
        )
        # (N, 3 N) from the stacked transposes of the local maps to the weighted sums of the mapped edges, and back.
        rows = np.arange(len(weights)).repeat(3)
        start_maps, end_maps = (
            sparse.csr_array(
                (self._edges.ravel(), (rows, (3 * nodes[:, None] + np.arange(3)).ravel())),
                (len(weights), 3 * node_count),
            )
            for nodes in (self._starts, self._ends)
        )
        self._map_edges = self._edge_sum @ (start_maps + end_maps) / 2
        differences = (
            sparse.eye_array(node_count, format="csr")[self._starts]
            - sparse.eye_array(node_count, format="csr")[self._ends]
        )
        self._covariance_matrix = (start_maps.T @ sparse.diags_array(weights) @ differences).tocsr()
        self._ring_average = build_ring_average(graph.adjacency)
        cells = graph.distances.argmin(axis=0)
        self._source_pairs = np.unique(np.sort(np.c_[cells[self._starts], cells[self._ends]]), axis=0)
        self._rest_energies = self._edge_sum @ dot(self._edges, self._edges)
        self._rotation_window = np.exp(-((graph.distances.T.astype(float) / DEFORMATION.rotation_radius) ** 2))

    def fit_to_plan(
        self, target: SurfaceGraph, plan: Array, stiffness: float, constraints: NodeConstraints
    ) -> GraphDeformation:
        """Deform toward the barycentres of the (S, S') `plan`."""
        rotations, weights, barycentres = self._analyse_plan(target, plan.astype(float))
        weights *= constraints.scale_factors == 1
        scales = np.full(len(weights), constraints.scale_factors * target.spacing / self.graph.spacing)
        deformation = GraphDeformation(self.graph.points, self.graph.normals, rotations, scales)
        take_step = self._prepare_step(target, stiffness, weights, constraints)
        for _ in range(DEFORMATION.plan_iteration_count):
            deformation = take_step(deformation, barycentres)
        return deformation

    def fit_to_surface(
        self,
        target: SurfaceGraph,
        deformation: GraphDeformation,
        stiffnesses: Iterable[float],
        step_count: int,
        constraints: NodeConstraints,
    ) -> GraphDeformation:
        """Take `step_count` steps toward the closest points, both ways, for each of the `stiffnesses`."""
        node_count = len(self.graph.points)
        target_embedding = target.embed_with_normals(DEFORMATION.normal_scale)
        target_tree = build_kdtree(target_embedding)
        for stiffness in stiffnesses:
            for step_index in range(step_count):
                embedding = deformation.embed_with_normals(DEFORMATION.normal_scale)
                forward_indices = target_tree.query(embedding, eps=0.5)[1]
                backward_indices = build_kdtree(embedding).query(target_embedding, eps=0.5)[1]
                counts = 1 + np.bincount(backward_indices, minlength=node_count)
                sums = target.points[forward_indices] + segment_sum(backward_indices, target.points, node_count)
                if step_index == 0:
                    weights = DEFORMATION.closest_point_weight * counts
                    take_step = self._prepare_step(target, stiffness, weights, constraints)
                deformation = take_step(deformation, sums / counts[:, None])
        return deformation

    def _prepare_step(
        self, target: SurfaceGraph, stiffness: float, weights: Array, constraints: NodeConstraints
    ) -> Callable[[GraphDeformation, Array], GraphDeformation]:
        """Return one global and local step toward (N, 3) goal positions that have (N,) `weights`."""
        node_count = len(weights)
        weights = self.data_weights * weights
        landmark_weights = DEFORMATION.landmark_weight * np.bincount(constraints.nodes, minlength=node_count)
        landmark_rhs = DEFORMATION.landmark_weight * segment_sum(constraints.nodes, constraints.points, node_count)
        diagonal = sparse.diags_array(weights + landmark_weights + 1e-9)
        factorisation = factorise_symmetric(stiffness * self._laplacian + diagonal)
        rest_scales = constraints.scale_factors * target.spacing / self.graph.spacing

        def take_step(deformation: GraphDeformation, goals: Array) -> GraphDeformation:
            maps = deformation.rotations * deformation.scales[:, None, None]
            edge_sums = self._map_edges @ maps.mT.reshape(-1, 3)
            points = factorisation.solve(stiffness * edge_sums + weights[:, None] * goals + landmark_rhs)
            rotations, scales = self._fit_local_maps(points, deformation, rest_scales)
            return GraphDeformation(points, np.matvec(rotations, self.graph.normals), rotations, scales)

        return take_step

    def compute_bending_energy(self, deformation: GraphDeformation) -> float:
        """Return the squared mean difference between neighbouring rotations, to which a few joints add little."""
        differences = deformation.rotations[self._starts] - deformation.rotations[self._ends]
        return float(np.linalg.norm(differences, axis=(1, 2)).mean() / 3) ** 2

    def skin_vertices(self, deformation: GraphDeformation, vertices: Array, vertex_nodes: Array) -> Array:
        """Apply `deformation` to (V, 3) `vertices` in the cells of (V,) `vertex_nodes`, by linear blend skinning."""
        graph = self.graph
        rings = self._ring_average.tocsr()[vertex_nodes]
        rows = np.arange(len(vertices)).repeat(np.diff(rings.indptr))
        offsets = vertices[rows] - graph.points[rings.indices]
        squares = dot(offsets, offsets)
        squares -= np.minimum.reduceat(squares, rings.indptr[:-1])[rows]
        weights = np.exp(-squares / (0.8 * graph.spacing) ** 2)
        rings.data = weights / np.bincount(rows, weights)[rows]
        maps = deformation.rotations * deformation.scales[:, None, None]
        translations = deformation.points - np.einsum("nab,nb->na", maps, graph.points)
        blended_maps = (rings @ maps.reshape(-1, 9)).reshape(-1, 3, 3)
        return np.einsum("nab,nb->na", blended_maps, vertices) + rings @ translations

    def _analyse_plan(self, target: SurfaceGraph, plan: Array) -> tuple[Array, Array, Array]:
        """Return each node's local Procrustes rotation, its (N,) confidence and its (N, 3) barycentre."""
        graph = self.graph
        source_count, target_count = plan.shape
        masses = plan.sum(axis=1) + 1e-12
        conditional = plan / masses[:, None]
        sources = graph.points[:source_count]
        targets = target.points[:target_count]
        barycentres = conditional @ targets
        variances = conditional @ dot(targets, targets) - dot(barycentres, barycentres)

        is_continuous = self._find_continuous_part(target, conditional)
        window = self._rotation_window * (masses * is_continuous) + 1e-200
        window /= window.sum(axis=1, keepdims=True)
        products = barycentres[:, :, None] * sources[:, None]
        products += (
            0.01 * (conditional @ target.normals[:target_count])[:, :, None] * graph.normals[:source_count, None]
        )
        covariances = (window @ products.reshape(-1, 9)).reshape(-1, 3, 3)
        covariances -= (window @ barycentres)[:, :, None] * (window @ sources)[:, None]
        padding = (0, len(graph.points) - source_count)
        confidences = 1 / (1 + variances / (3 * graph.spacing) ** 2) * np.minimum(4 * masses / masses.mean(), 1)
        confidences *= is_continuous
        return (
            solve_orthogonal_procrustes(covariances),
            np.pad(confidences, padding),
            np.pad(barycentres, (padding, (0, 0))),
        )

    def _find_continuous_part(self, target: SurfaceGraph, conditional: Array) -> Array:
        """Return (S,) whether each source is in the largest piece that the (S, S') `conditional` plan keeps whole.

        Transport sends a part that the target lacks to any part that the source lacks, such as a tail to antlers.
        """
        pairs = self._source_pairs
        expected = conditional @ target.distances[:, : conditional.shape[1]]
        lengths = dot(expected[pairs[:, 0]], conditional[pairs[:, 1]])
        labels = label_components(pairs[lengths < DEFORMATION.max_neighbour_distance], len(conditional))
        return labels == np.bincount(labels, self.graph.masses[: len(labels)]).argmax()

    def _fit_local_maps(
        self, points: Array, previous: GraphDeformation, mean_scale: Array | float
    ) -> tuple[Array, Array]:
        """Return the smoothed (N, 3, 3) rotations and (N,) scales of the deformed `points`."""
        normals = self.graph.normals
        average = self._ring_average
        edges = points[self._starts] - points[self._ends]
        covariances = (self._covariance_matrix @ points).reshape(-1, 3, 3).mT.reshape(-1, 9)
        # The previous normal determines the rotation where a neighbourhood has collapsed.
        previous_normals = (0.1 * self._rest_energies * previous.scales)[:, None] * np.matvec(
            previous.rotations, normals
        )
        covariances += (previous_normals[:, :, None] * normals[:, None]).reshape(-1, 9)
        rotations = _update_rotations(previous.rotations, (average @ covariances).reshape(-1, 3, 3))
        energies = average @ (average @ np.c_[self._edge_sum @ dot(edges, edges), self._rest_energies])
        measured_scales = np.sqrt(energies[:, 0] / energies[:, 1])
        return rotations, mean_scale * (measured_scales / mean_scale) ** DEFORMATION.scale_exponent


def _update_rotations(rotations: Array, covariances: Array) -> Array:
    """Move (N, 3, 3) `rotations` toward the Procrustes solutions for `covariances`. It is far cheaper than an SVD."""
    for _ in range(2):
        products = covariances @ rotations.mT
        torques = products[:, [2, 0, 1], [1, 2, 0]] - products[:, [1, 2, 0], [2, 0, 1]]
        # With the trace as the scalar part, a step never overshoots (Müller and others, 2016).
        scalars = 1.5 * np.abs(np.trace(products, axis1=1, axis2=2)) + 1e-30
        rotations = Rotation.from_quat(np.c_[torques, scalars]).as_matrix() @ rotations
    return rotations
