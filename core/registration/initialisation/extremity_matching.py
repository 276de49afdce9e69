"""What becomes of each protrusion of a deformed source graph: it meets one of the target's, or it shrinks."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from ...arrays import Array
from .arap_deformation import GraphDeformation
from .parameters import CANDIDATES, EXTREMITIES
from .surface_graph import SurfaceGraph


def pair_extremities(
    source: SurfaceGraph, deformation: GraphDeformation, target: SurfaceGraph, is_allowed: Array | bool = True
) -> tuple[Array, Array]:
    """Return the source nodes and the target nodes of the tips that `deformation` brings near each other.

    `is_allowed` (K, K') is false for the pairs of tips that are ruled out.
    """
    source_tips = source.extremities
    target_tips = target.extremities
    images = target.find_nearest_nodes(deformation.points[source_tips.indices])
    directions = np.matvec(deformation.rotations[source_tips.indices], source_tips.directions)
    distances = target.extremity_distances[:, images].T
    distances = distances + EXTREMITIES.direction_scale * cdist(directions, target_tips.directions)
    # The end of a long limb is displaced further by a small error in its direction.
    lengths = np.minimum.outer(source_tips.lengths, target_tips.lengths).clip(max=EXTREMITIES.max_length)
    # Two sharp tips are paired from further apart, and before blunt ones.
    sharpnesses = np.minimum.outer(source_tips.sharpnesses, target_tips.sharpnesses)
    limits = EXTREMITIES.match_distance * sharpnesses + EXTREMITIES.match_length_fraction * lengths
    costs = np.minimum(distances - limits, 0) * sharpnesses * is_allowed
    rows, columns = linear_sum_assignment(costs)
    is_paired = costs[rows, columns] < 0
    return source_tips.indices[rows[is_paired]], target_tips.indices[columns[is_paired]]


def compute_unpaired_fraction(source: SurfaceGraph, deformation: GraphDeformation, target: SurfaceGraph) -> float:
    """Return the fraction of both graphs' tips that find no partner, weighted by their length and sharpness.

    It is near 1 for any `deformation` of shapes without distinct tips.
    """
    total = EXTREMITIES.max_length
    paired = 0.0
    for graph, nodes in zip((source, target), pair_extremities(source, deformation, target), strict=True):
        tips = graph.extremities
        weights = np.minimum(tips.lengths, EXTREMITIES.match_distance) * tips.sharpnesses
        total += weights.sum()
        paired += weights @ np.isin(tips.indices, nodes)
    return float(1 - paired / total)


def compute_shrink_factors(source: SurfaceGraph, deformation: GraphDeformation, target: SurfaceGraph) -> Array:
    """Return (N,) scales, which are below 1 on each long protrusion without which `target` is covered about as well."""
    factors = np.ones(len(source.points))
    distances = cdist(
        deformation.embed_with_normals(CANDIDATES.normal_scale), target.embed_with_normals(CANDIDATES.normal_scale)
    )
    is_near = distances < EXTREMITIES.coverage_distance * target.spacing
    for tip_distances in source.extremity_distances:
        length = _measure_protrusion(tip_distances, source.areas)
        if length < EXTREMITIES.min_shrink_length:
            continue
        is_inside = tip_distances < length
        is_exclusive = is_near[is_inside].any(axis=0) & ~is_near[~is_inside].any(axis=0)
        fraction = target.areas @ is_exclusive / source.areas[is_inside].sum()
        if fraction < EXTREMITIES.max_redundant_fraction:
            factors[is_inside] = max(np.sqrt(fraction), EXTREMITIES.min_scale)
    return factors


def _measure_protrusion(tip_distances: Array, areas: Array) -> int:
    """Return the distance from a tip, in node spacings, at which the girth first rises abruptly, or 0."""
    girths = np.bincount(tip_distances.astype(int), areas)
    mean_girths = np.cumsum(girths) / np.arange(1, len(girths) + 1)
    bases = 2 + np.flatnonzero(girths[2:] > EXTREMITIES.base_girth_ratio * mean_girths[1:-1])
    return int(bases[0]) if len(bases) else 0
