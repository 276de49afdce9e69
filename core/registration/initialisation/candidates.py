"""Compares the deformed candidates of a global match."""

import numpy as np
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from ...arrays import Array, compute_norms
from ...geometry.closest import build_kdtree
from ...geometry.similarity import solve_orthogonal_procrustes
from .arap_deformation import GraphDeformation, GraphDeformer
from .gromov_wasserstein import TransportProblem
from .parameters import CANDIDATES
from .surface_graph import SurfaceGraph


def compute_distortion(
    deformer: GraphDeformer,
    deformation: GraphDeformation,
    target: SurfaceGraph,
    problem: TransportProblem,
    plan_cost: float,
) -> float:
    """Return a geometric mean of the intrinsic costs, the distance and the bending. None alone chooses as reliably.

    `plan_cost` is that of the plan that `deformation` was fitted to.
    """
    plan = compute_proximity_plan(deformation, target, problem)
    intrinsic_cost = float((problem.compute_intrinsic_costs(plan) * plan).sum())
    source_embedding = deformation.embed_with_normals(CANDIDATES.normal_scale)
    target_embedding = target.embed_with_normals(CANDIDATES.normal_scale)
    forward_squares = build_kdtree(target_embedding).query(source_embedding)[0] ** 2
    backward_squares = build_kdtree(source_embedding).query(target_embedding)[0] ** 2
    forward_mean = np.average(forward_squares, weights=deformer.graph.masses * deformer.data_weights)
    squared_distance = float(forward_mean + target.masses @ backward_squares)
    product = (intrinsic_cost * plan_cost * squared_distance) ** 2 * deformer.compute_bending_energy(deformation)
    return float(max(product, 1e-300) ** (1 / CANDIDATES.factor_count))


def compute_rotation_penalty(source: SurfaceGraph, deformation: GraphDeformation) -> float:
    """Return the factor on the cost of `deformation`, which is 1 if it keeps the input's orientation."""
    mean_rotation = solve_orthogonal_procrustes(np.tensordot(source.masses, deformation.rotations, 1))
    degrees = np.degrees(Rotation.from_matrix(mean_rotation).magnitude())
    return float(np.interp(degrees, CANDIDATES.rotation_degrees, (1, CANDIDATES.rotation_penalty)))


def find_deciding_pin(
    source: SurfaceGraph, target: SurfaceGraph, best: GraphDeformation, alternative: GraphDeformation
) -> Array:
    """Return (2, 3) a point on each surface, in its own frame, that `alternative` matches and `best` is far from."""
    node = compute_norms(alternative.points - best.points).argmax()
    (target_node,) = target.find_nearest_nodes(alternative.points[[node]])
    source_point = source.normalisation.inverse()(source.points[node])
    return np.stack([source_point, target.normalisation.inverse()(target.points[target_node])])


def compute_proximity_plan(deformation: GraphDeformation, target: SurfaceGraph, problem: TransportProblem) -> Array:
    """Return the (1, n, m) plan that matches each point softly to its nearest ones after `deformation`, both ways."""
    sources = deformation.embed_with_normals(CANDIDATES.normal_scale)[: len(problem.source.points)]
    targets = target.embed_with_normals(CANDIDATES.normal_scale)[: len(problem.target.points)]
    squares = (cdist(sources, targets, "sqeuclidean") / (1.3 * target.spacing) ** 2).astype(np.float32)
    plan = np.zeros_like(squares)
    for axis, masses in ((1, problem.source.masses[:, None]), (0, problem.target.masses)):
        kernel = np.exp(np.maximum(squares.min(axis=axis, keepdims=True) - squares, -20))
        plan += kernel * (masses / (2 * kernel.sum(axis=axis, keepdims=True)))
    plan[plan < 1e-10] = 0
    return plan[None]
