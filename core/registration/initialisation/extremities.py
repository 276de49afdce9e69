"""The tips of a surface's protrusions, such as a muzzle, ears, a tail and fingers."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from ...arrays import Array, compute_norms, dot, normalise_vectors
from ...geometry.point_cloud import OrientedPointCloud
from .parameters import EXTREMITIES


@dataclass(frozen=True, eq=False)
class Extremities:
    """K tips, the longest protrusion first.

    Attributes:
        indices: (K,) of their points.
        directions: (K, 3) unit vectors along the protrusions.
        lengths: (K,) of the protrusions, in node spacings.
        sharpnesses: (K,) from 0 on a plane to 1 at a needle or a thin blade.
    """

    indices: Array
    directions: Array
    lengths: Array
    sharpnesses: Array

    def select_tips(self, rows: Array) -> "Extremities":
        return Extremities(self.indices[rows], self.directions[rows], self.lengths[rows], self.sharpnesses[rows])


def find_geodesic_maxima(graph: sparse.csr_array, centre: int) -> tuple[Array, Array]:
    """Return the persistent local maxima of the distance from vertex `centre`, and their heights above their saddles.

    The undirected `graph` has lengths in node spacings. These maxima are the ends of limbs and of thin protrusions.
    """
    heights = np.nan_to_num(dijkstra(graph, False, centre), posinf=0)
    starts, ends = (graph + graph.T).nonzero()
    order = np.argsort(heights, kind="stable")
    ranks = np.argsort(order)
    highest_ranks = ranks.copy()
    np.maximum.at(highest_ranks, starts, ranks[ends])
    peaks = order[highest_ranks]
    while not np.array_equal(peaks[peaks], peaks):
        peaks = peaks[peaks]

    # The basins of steepest ascent merge at their saddles, from the highest down.
    is_crossing = peaks[starts] < peaks[ends]
    saddles = np.minimum(heights[starts], heights[ends])[is_crossing]
    pairs = np.c_[peaks[starts], peaks[ends]][is_crossing]
    descending = np.argsort(-saddles, kind="stable")
    first_rows = np.unique(pairs[descending] @ [len(heights), 1], return_index=True)[1]
    rows = descending[np.sort(first_rows)]
    parents: dict[int, int] = {}
    persistences = {int(order[-1]): float(heights.max())}

    def find_root(vertex: int) -> int:
        while vertex in parents:
            vertex = parents[vertex]
        return vertex

    for pair, saddle in zip(pairs[rows].tolist(), saddles[rows].tolist(), strict=True):
        lower, higher = sorted(map(find_root, pair), key=ranks.__getitem__)
        if lower != higher:
            parents[lower] = higher
            persistences[lower] = heights[lower] - saddle
    return _select_longest(np.array(list(persistences)), np.array(list(persistences.values())))


def find_convexity_maxima(points: Array, normals: Array, ring_average: sparse.csr_array) -> tuple[Array, Array]:
    """Return the nodes that stand out most from the smoothed surface, and their heights above it.

    The (N, 3) `points` are in node spacings. These maxima include a blunt muzzle, and a short ear on a large head.
    """
    smoothed = points
    for _ in range(EXTREMITIES.smoothing_pass_count):
        smoothed = ring_average @ smoothed
    heights = dot(points - smoothed, ring_average @ normals)
    highest_neighbours = np.maximum.reduceat(heights[ring_average.indices], ring_average.indptr[:-1])
    nodes = np.flatnonzero(heights == highest_neighbours)
    return _select_longest(nodes, heights[nodes])


def locate_tips(
    graph: sparse.csr_array, maxima: Array, lengths: Array, samples: OrientedPointCloud, sample_indices: Array
) -> Extremities:
    """Return the distinct, convex tips among the `samples` near the vertices `maxima`. Earlier maxima take precedence.

    The samples lie at the vertices `sample_indices` of `graph`, and the result indexes them.
    """
    radii = np.clip(lengths, *EXTREMITIES.radius_range)
    distances = dijkstra(graph, False, maxima, limit=EXTREMITIES.radius_range[1])[:, sample_indices]
    in_ball = distances < radii[:, None]
    counts = in_ball.sum(axis=1)
    weights = in_ball / np.maximum(counts, 1)[:, None]
    centroids = weights @ samples.points
    # The maximum of a geodesic distance lies behind the tip, on the side that faces away from the centre.
    tips = distances.argmin(axis=1)
    for _ in range(2):
        directions = samples.points[tips] - centroids
        tips = np.where(in_ball, directions @ samples.points.T, -np.inf).argmax(axis=1)
    directions = normalise_vectors(samples.points[tips] - centroids)
    mean_normals = weights @ samples.normals
    # The mean height of the tangent planes above the centroid is negative in a cavity, and near 0 on a thin ear.
    heights = weights @ dot(samples.points, samples.normals) - dot(centroids, mean_normals)
    is_convex = heights > -EXTREMITIES.max_concavity * compute_norms(samples.points[tips] - centroids)
    sharpnesses = 1 - compute_norms(mean_normals)
    is_tip = (sharpnesses > EXTREMITIES.min_sharpness) & is_convex & (counts > 2)
    is_near = distances[:, tips] < EXTREMITIES.min_tip_distance
    is_repeated = np.triu(is_near & is_tip[:, None], 1).any(axis=0)
    return Extremities(tips, directions, lengths, sharpnesses).select_tips(is_tip & ~is_repeated)


def _select_longest(indices: Array, lengths: Array) -> tuple[Array, Array]:
    rows = np.argsort(-lengths, kind="stable")[: EXTREMITIES.max_count]
    rows = rows[lengths[rows] > EXTREMITIES.min_length]
    return indices[rows], lengths[rows]
