"""Global matching: transport plans from many starts, a deformation for each, and the refinement of the best."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.distance import cdist

from ...arrays import Array, compute_norms
from ...geometry.point_cloud import OrientedPointCloud
from ...geometry.symmetry import MirrorPlane
from ..symmetry import TemplateSymmetry
from .arap_deformation import GraphDeformation, GraphDeformer, NodeConstraints
from .candidates import compute_distortion, compute_proximity_plan, compute_rotation_penalty, find_deciding_pin
from .extremity_matching import compute_shrink_factors, compute_unpaired_fraction, pair_extremities
from .fixed_costs import compute_colour_costs, compute_landmark_costs
from .gromov_wasserstein import TransportLevel, TransportProblem, generate_start_rotations, search_plans
from .parameters import CANDIDATES, DEFORMATION, EXTREMITIES, GRAPH, TRANSPORT
from .surface_graph import SurfaceGraph


@dataclass(frozen=True, eq=False)
class GlobalMatch:
    """A source surface's v vertices, deformed onto a target.

    Attributes:
        vertices: (v, 3) in the target's frame.
        tip_points: (K, 3) the tips of the target's protrusions.
        tip_vertices: (K,) the vertex that is paired with each, or -1.
        distortion: how unlike the matched parts are. It is comparable between all matches.
        ambiguity: from 0 to 1, its cost over that of the best clearly different candidate.
        plan_cost: the intrinsic cost of its transport plan, which no pose changes.
        alternative_pin: (2, 3) a source point and a target point, which that candidate matches and this one does not.
    """

    vertices: Array
    tip_points: Array
    tip_vertices: Array
    distortion: float
    ambiguity: float = 0.0
    plan_cost: float = 0.0
    alternative_pin: Array | None = None


@dataclass(frozen=True, eq=False)
class MatchTarget:
    """A target's graph and samples, and (L, 3) landmarks on the source and on it, each in its surface's own frame."""

    graph: SurfaceGraph
    cloud: OrientedPointCloud
    source_landmarks: Array
    target_landmarks: Array


class GlobalMatcher:
    """Matches one source `graph` to targets in any pose and proportions, and moves (v, 3) `vertices` with it."""

    def __init__(
        self,
        graph: SurfaceGraph,
        vertices: Array,
        vertex_nodes: Array,
        *,
        search_rotations: bool,
        colour_weight: float,
        node_weights: Array | float = 1.0,
        symmetry: TemplateSymmetry | None = None,
    ) -> None:
        """`vertex_nodes` (v,) is the cell of each vertex, and `node_weights` (N,) is 0 under a mask."""
        self.has_limbs = graph.has_limbs
        # Without limbs, as on a car, the thickness shows only how the panels were modelled.
        graph = graph if self.has_limbs else graph.with_uniform_metric()
        self._graph = graph
        self._vertices = graph.normalisation(vertices)
        self._vertex_nodes = vertex_nodes
        self._search_rotations = search_rotations
        self._colour_weight = colour_weight
        self._symmetry = symmetry
        weights = np.maximum(node_weights, np.full(len(graph.points), 1e-3))
        self._deformer = GraphDeformer(graph, weights)
        self._levels = _build_levels(graph, weights)

    def match_target(self, target: MatchTarget, check_cancelled: Callable[[], None]) -> GlobalMatch:
        """`check_cancelled` is called between the steps."""
        if not self.has_limbs:
            target = replace(target, graph=target.graph.with_uniform_metric())
        source = self._graph
        graph = target.graph
        landmarks = graph.normalisation(target.target_landmarks)
        source_nodes = source.find_nearest_nodes(source.normalisation(target.source_landmarks))
        landmark_costs = compute_landmark_costs(source, source_nodes, graph, graph.find_nearest_nodes(landmarks))
        fixed_costs = landmark_costs + self._colour_weight * compute_colour_costs(source, graph)
        coarse, fine = (
            TransportProblem(source_level, target_level, fixed_costs)
            for source_level, target_level in zip(self._levels, _build_levels(graph), strict=True)
        )
        rotations = generate_start_rotations(source, graph) if self._search_rotations else np.eye(3)[None]
        pins = NodeConstraints(source_nodes, landmarks)
        candidates = []
        distortions = []
        costs = []
        plans, plan_costs = search_plans(coarse, fine, rotations)
        for plan, plan_cost in zip(plans, plan_costs, strict=True):
            check_cancelled()
            stiffnesses = DEFORMATION.candidate_stiffnesses
            candidate = self._deformer.fit_to_plan(graph, plan, stiffnesses[0], pins)
            candidate = self._deformer.fit_to_surface(graph, candidate, stiffnesses[1:], 2, pins)
            distortion = compute_distortion(self._deformer, candidate, graph, fine, plan_cost)
            candidates.append(candidate)
            distortions.append(distortion)
            tip_penalty = compute_unpaired_fraction(source, candidate, graph) ** (1 / CANDIDATES.factor_count)
            costs.append(distortion * tip_penalty * compute_rotation_penalty(source, candidate))

        best_index, *other_indices = np.argsort(costs, kind="stable").tolist()
        best = candidates[best_index]
        vertices, tip_vertices = self._refine_deformation(best, target, fine, pins)
        tip_points = graph.normalisation.inverse()(graph.points[graph.extremities.indices])
        match = GlobalMatch(
            vertices, tip_points, tip_vertices, distortions[best_index], plan_cost=float(plan_costs[best_index])
        )
        for index in other_indices:
            other = candidates[index]
            if source.masses @ compute_norms(other.points - best.points) > CANDIDATES.min_alternative_distance:
                ambiguity = (costs[best_index] / costs[index]) ** CANDIDATES.factor_count
                return replace(
                    match, ambiguity=ambiguity, alternative_pin=find_deciding_pin(source, graph, best, other)
                )
        return match

    def _refine_deformation(
        self,
        deformation: GraphDeformation,
        target: MatchTarget,
        problem: TransportProblem,
        pins: NodeConstraints,
    ) -> tuple[Array, Array]:
        """Match and deform again, with the tips as landmarks. Return `vertices` and `tip_vertices` of the match."""
        source = self._graph
        graph = target.graph
        is_free = not len(pins.nodes) or (self._symmetry and self._symmetry.is_required)
        symmetry = self._symmetry if is_free else None
        plane = symmetry and symmetry.find_target_plane(self._skin_vertices(deformation, graph), target.cloud)
        is_allowed = np.ones((len(source.extremities.indices), len(graph.extremities.indices)), bool)
        if symmetry and plane:
            is_allowed = _find_tip_sides(source, symmetry.plane)[:, None] == _find_tip_sides(graph, plane)
        # The user's landmarks and mask take precedence over the tips near them.
        is_masked = self._deformer.data_weights < 0.5
        is_pinned = source.extremity_distances[:, pins.nodes] < EXTREMITIES.pin_radius
        is_allowed[is_pinned.any(axis=1) | is_masked[source.extremities.indices]] = False
        scale_factors = compute_shrink_factors(source, deformation, graph)
        scale_factors[is_masked] = 1

        for step_count in DEFORMATION.final_step_counts:
            plans = compute_proximity_plan(deformation, graph, problem)
            (plan,), (intrinsic_cost,) = problem.refine_plans(plans, 0, TRANSPORT.fine_step_count)
            similarity = (DEFORMATION.isometric_cost / max(intrinsic_cost, 1e-6)) ** 2
            factor = float(np.clip(similarity, 1, DEFORMATION.max_stiffness_factor))
            stiffnesses = [factor * stiffness for stiffness in DEFORMATION.final_stiffnesses]
            source_tips, target_tips = pair_extremities(source, deformation, graph, is_allowed)
            nodes = np.r_[pins.nodes, source_tips]
            constraints = NodeConstraints(nodes, np.r_[pins.points, graph.points[target_tips]], scale_factors)
            deformation = self._deformer.fit_to_plan(graph, plan, stiffnesses[0], constraints)
            deformation = self._deformer.fit_to_surface(graph, deformation, stiffnesses, step_count, constraints)
        vertices = self._skin_vertices(deformation, graph)
        if symmetry and plane:
            vertices = symmetry.symmetrise_vertices(vertices, plane, target.cloud)
        node_vertices = np.full(len(graph.points), -1)
        node_vertices[target_tips] = cdist(source.points[source_tips], self._vertices).argmin(axis=1)
        return vertices, node_vertices[graph.extremities.indices]

    def _skin_vertices(self, deformation: GraphDeformation, target: SurfaceGraph) -> Array:
        vertices = self._deformer.skin_vertices(deformation, self._vertices, self._vertex_nodes)
        return target.normalisation.inverse()(vertices)


def _find_tip_sides(graph: SurfaceGraph, plane: MirrorPlane) -> Array:
    """Return (K,) -1 or 1 for the side of `plane` that each tip is on, and 0 for a tip on the midline."""
    tips = graph.normalisation.inverse()(graph.points[graph.extremities.indices])
    distances = plane.compute_signed_distances(tips) * graph.normalisation.scale / graph.spacing
    return np.sign(distances) * (np.abs(distances) > EXTREMITIES.max_midline_distance)


def _build_levels(graph: SurfaceGraph, node_weights: Array | float = 1.0) -> list[TransportLevel]:
    point_counts = TRANSPORT.coarse_point_count, GRAPH.source_count
    return [TransportLevel.from_graph(graph, point_count, node_weights) for point_count in point_counts]
