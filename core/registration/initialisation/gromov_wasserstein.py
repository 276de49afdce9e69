"""Oriented, entropic Gromov-Wasserstein matching of two surface graphs, for a batch of B starts at once.

A *plan* is a (B, n, m) soft correspondence between n source and m target points, with a total mass of 1. The cost of a
pair compares its geodesic distances to all other pairs, which no pose changes, and the local shape around it, up to a
rotation about the normal. A mirrored match keeps the first term but cannot lower the second.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from ...arrays import Array, compute_norms, dot
from ...geometry.similarity import solve_orthogonal_procrustes
from ..features import build_orthonormal_frames
from .parameters import TRANSPORT
from .surface_graph import SurfaceGraph


@dataclass(frozen=True, eq=False)
class TransportLevel:
    """The first n sources of a graph, in float32.

    Attributes:
        node_cells: (N,) the nearest of the n points to each node of the graph.
        squared_kernel: (n, n) the squares of the saturated geodesic distances.
        scalar_relations: (n, 3, n) from each point to the others: distance, height, and the normal's height.
        planar_relations: (n, 4, n) their offset and normal in its tangent plane: two real, then two imaginary parts.
    """

    points: Array
    normals: Array
    masses: Array
    node_cells: Array
    squared_kernel: Array
    scalar_relations: Array
    planar_relations: Array

    @classmethod
    def from_graph(cls, graph: SurfaceGraph, point_count: int, node_weights: Array | float = 1.0) -> "TransportLevel":
        """`node_weights` (N,) scale the masses."""
        point_count = min(point_count, len(graph.distances))
        node_cells = graph.distances[:point_count].argmin(axis=0)
        areas = np.bincount(node_cells, graph.areas, point_count) + 1e-9
        masses = np.bincount(node_cells, graph.masses * node_weights, point_count) + 1e-9
        masses *= areas ** (TRANSPORT.area_exponent - 1)
        masses = (masses / masses.sum()).astype(np.float32)
        distances = graph.distances[:point_count, :point_count]
        distances = distances / (masses @ distances @ masses)
        kernel = saturate_distances(distances)
        kernel /= masses @ kernel @ masses

        points = graph.points[:point_count].astype(np.float32)
        normals = graph.normals[:point_count].astype(np.float32)
        frames = build_orthonormal_frames(normals).astype(np.float32)
        window = np.exp(-((distances / TRANSPORT.local_shape_radius) ** 2))
        window[window < 1e-4] = 0  # Denormal numbers are several times slower.
        offsets = (frames @ points.T - frames @ points[:, :, None]) * window[:, None]
        local_normals = frames @ normals.T * window[:, None]
        for relations, weight in ((offsets, 1), (local_normals, TRANSPORT.local_normal_weight)):
            energies = (relations**2).sum(axis=1) @ masses + 1e-12
            relations *= np.sqrt(TRANSPORT.local_shape_weight * weight / energies)[:, None, None]
        return cls(
            points,
            normals,
            masses,
            node_cells,
            kernel**2,
            np.stack([kernel * 2**0.5, offsets[:, 2], local_normals[:, 2]], axis=1),
            np.stack([offsets[:, 0], local_normals[:, 0], offsets[:, 1], local_normals[:, 1]], axis=1),
        )


class TransportProblem:
    """The matching of a `source` level to a `target` level. `fixed_costs` (n, m) do not depend on the plan."""

    def __init__(self, source: TransportLevel, target: TransportLevel, fixed_costs: Array) -> None:
        self.source = source
        self.target = target
        self._fixed_costs = fixed_costs[: len(source.points), : len(target.points)].astype(np.float32)
        planar = target.planar_relations
        quarter_turned = np.concatenate([-planar[:, 2:], planar[:, :2]], axis=1)
        self._target_planar = np.concatenate([planar, quarter_turned]).reshape(2 * len(planar), -1)

    def compute_intrinsic_costs(self, plans: Array) -> Array:
        """Return the (B, n, m) geodesic, local shape and fixed cost of each pair, given `plans`."""
        source = self.source
        target = self.target
        _, source_count, target_count = plans.shape

        def correlate_relations(source_relations: Array, target_rows: Array) -> Array:
            transported = source_relations.reshape(-1, source_count) @ plans
            return transported.reshape(len(plans) * source_count, -1) @ target_rows.T

        agreement = correlate_relations(source.scalar_relations, target.scalar_relations.reshape(target_count, -1))
        # The modulus of the complex correlation is its maximum over all rotations about the normal.
        squares: Array = correlate_relations(source.planar_relations, self._target_planar) ** 2
        squared_moduli: Array = squares[:, :target_count] + squares[:, target_count:]
        moduli: Array = np.sqrt(squared_moduli)
        agreement += moduli
        source_terms = plans.sum(axis=2) @ source.squared_kernel
        target_terms = plans.sum(axis=1) @ target.squared_kernel
        target_terms += TRANSPORT.local_shape_weight * (1 + TRANSPORT.local_normal_weight)
        return source_terms[:, :, None] + target_terms[:, None] - agreement.reshape(plans.shape) + self._fixed_costs

    def compute_position_costs(self, rotations: Array) -> Array:
        """Return the (B, n, m) robust distances in position and normal, after (B, 3, 3) `rotations` of the source."""
        source = self.source
        target = self.target
        transposed = rotations.astype(np.float32).mT
        squares = dot(source.points, source.points)[:, None] + dot(target.points, target.points)
        squares = np.maximum(squares - 2 * source.points @ transposed @ target.points.T, 0)
        cosines = source.normals @ transposed @ target.normals.T
        return 0.25 * np.log(1 + 4 * squares) + TRANSPORT.position_normal_weight * (1 - cosines)

    def solve_sinkhorn(self, costs: Array, epsilon: float) -> Array:
        """Return the unbalanced entropic plans for (B, n, m) `costs`."""
        costs = costs - costs.min(axis=2, keepdims=True)
        costs -= costs.min(axis=1, keepdims=True)
        plans = np.exp(np.maximum(costs * np.float32(-1 / epsilon), -30))
        column_scales = np.ones(plans.shape[::2], np.float32)
        for _ in range(TRANSPORT.sinkhorn_iteration_count):
            row_scales = (self.source.masses / np.matvec(plans, column_scales)) ** TRANSPORT.marginal_exponent
            column_scales = (self.target.masses / np.vecmat(row_scales, plans)) ** TRANSPORT.marginal_exponent
        plans *= row_scales[:, :, None]
        plans *= column_scales[:, None]
        plans /= plans.sum(axis=(1, 2), keepdims=True)
        plans[plans < 1e-12] = 0
        return plans

    def estimate_rotations(self, plans: Array) -> Array:
        """Return the (B, 3, 3) rotations that best map the source to the target under `plans`."""
        covariances = self.target.points.T @ (plans.mT @ self.source.points)
        covariances += 0.3 * self.target.normals.T @ (plans.mT @ self.source.normals)
        return solve_orthogonal_procrustes(covariances.astype(float))

    def improve_plans(self, plans: Array, epsilons: Array, position_weight: float) -> tuple[Array, Array]:
        """Take one linearised step for each of `epsilons`. Return the plans and their (B,) costs."""
        for epsilon in epsilons:
            costs = self.compute_intrinsic_costs(plans)
            if position_weight:
                costs += position_weight * self.compute_position_costs(self.estimate_rotations(plans))
            plans = self.solve_sinkhorn(costs, epsilon)
        return plans, (costs * plans).sum(axis=(1, 2))

    def refine_plans(self, plans: Array, position_weight: float, step_count: int) -> tuple[Array, Array]:
        """Take steps of the fine level, as `improve_plans` does."""
        epsilons = np.full(step_count, TRANSPORT.epsilon_range[1])
        return self.improve_plans(plans, epsilons, position_weight)

    def select_distinct_plans(self, plans: Array, costs: Array, max_count: int) -> list[int]:
        """Return the indices of the first plan and of up to `max_count` cheapest others that all differ."""
        barycentres = plans @ self.target.points / (plans.sum(axis=2, keepdims=True) + 1e-12)
        selected = [0]
        for index in np.argsort(costs, kind="stable").tolist():
            distances = compute_norms(barycentres[selected] - barycentres[index]) @ self.source.masses
            if len(selected) <= max_count and distances.min() > TRANSPORT.min_plan_distance:
                selected.append(index)
        return selected


def saturate_distances(distances: Array, length: float = TRANSPORT.saturation_length) -> Array:
    return 1 - np.exp(-distances / length)


def generate_start_rotations(source: SurfaceGraph, target: SurfaceGraph) -> Array:
    """Return (25, 3, 3) rotations: the identity, then the 24 between the two sets of principal axes."""

    def compute_principal_frame(graph: SurfaceGraph) -> Array:
        axes = np.linalg.eigh(graph.points.T @ (graph.points * graph.areas[:, None]))[1]
        return axes * np.sign(np.linalg.det(axes))

    rotations = compute_principal_frame(target) @ Rotation.create_group("O").as_matrix()
    return np.concatenate([np.eye(3)[None], rotations @ compute_principal_frame(source).T])


def search_plans(coarse: TransportProblem, fine: TransportProblem, rotations: Array) -> tuple[Array, Array]:
    """Return a few distinct plans for `fine`, and their intrinsic costs."""
    plans = coarse.solve_sinkhorn(coarse.compute_position_costs(rotations), TRANSPORT.initial_epsilon)
    epsilons = np.geomspace(*TRANSPORT.epsilon_range, TRANSPORT.search_step_count + TRANSPORT.survivor_step_count)
    phases = np.split(epsilons, [TRANSPORT.search_step_count])
    for phase, max_count in zip(phases, (TRANSPORT.survivor_count, TRANSPORT.candidate_count), strict=True):
        plans, costs = coarse.improve_plans(plans, phase, TRANSPORT.coarse_position_weight)
        plans = plans[coarse.select_distinct_plans(plans, costs, max_count)]
    plans = _build_lifting(coarse.source, fine.source) @ plans @ _build_lifting(coarse.target, fine.target).T
    plans, costs = fine.refine_plans(plans, TRANSPORT.fine_position_weight, 1)
    plans = plans[costs <= TRANSPORT.max_cost_ratio * costs.min()]
    plans = fine.refine_plans(plans, TRANSPORT.fine_position_weight, TRANSPORT.fine_step_count - 1)[0]
    return plans, (fine.compute_intrinsic_costs(plans) * plans).sum(axis=(1, 2))


def _build_lifting(coarse: TransportLevel, fine: TransportLevel) -> Array:
    """Return the matrix that divides each coarse point's mass among the fine points in its cell."""
    is_member = coarse.node_cells[: len(fine.points), None] == np.arange(len(coarse.points))
    lifting = is_member * fine.masses[:, None]
    return lifting / (lifting.sum(axis=0) + 1e-12)
