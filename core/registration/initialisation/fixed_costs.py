"""The (S, S') costs of matching two graphs' sources that do not depend on the transport plan."""

import numpy as np
from scipy.spatial.distance import cdist

from ...arrays import Array
from .gromov_wasserstein import saturate_distances
from .parameters import TRANSPORT
from .surface_graph import SurfaceGraph


def compute_landmark_costs(
    source: SurfaceGraph, source_nodes: Array, target: SurfaceGraph, target_nodes: Array
) -> Array:
    """Compare the geodesic distances to the landmarks at the (L,) `source_nodes` and `target_nodes`."""
    source_distances = saturate_distances(source.distances[:, source_nodes], TRANSPORT.landmark_saturation_length)
    target_distances = saturate_distances(target.distances[:, target_nodes], TRANSPORT.landmark_saturation_length)
    weight = TRANSPORT.landmark_weight / max(len(source_nodes) / TRANSPORT.full_weight_landmark_count, 1)
    return weight * cdist(source_distances, target_distances, "sqeuclidean")


def compute_colour_costs(source: SurfaceGraph, target: SurfaceGraph) -> Array | float:
    """Compare colours, as far as the two surfaces have the same colours in the same proportions."""
    if not source.colours.size or not target.colours.size:
        return 0.0
    source_colours = source.colours[: len(source.distances)]
    target_colours = target.colours[: len(target.distances)]

    def compute_kernel(first: Array, second: Array) -> Array:
        return np.exp(-cdist(first, second, "sqeuclidean") / (2 * TRANSPORT.colour_std**2))

    kernel = compute_kernel(source_colours, target_colours)
    source_densities = compute_kernel(source_colours, source_colours).mean(axis=1)
    target_densities = compute_kernel(target_colours, target_colours).mean(axis=1)
    source_overlap = np.minimum(kernel.mean(axis=1) / source_densities, 1).mean()
    target_overlap = np.minimum(kernel.mean(axis=0) / target_densities, 1).mean()
    confidence = np.interp(min(source_overlap, target_overlap), TRANSPORT.palette_overlap_range, (0, 1))
    return TRANSPORT.colour_weight * confidence * (1 - kernel)
