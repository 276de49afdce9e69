"""Finds the appendages that the rest pose would push through the floor, such as a cat's tail carried as a horse's."""

import numpy as np
from scipy.sparse.csgraph import dijkstra

from ..arrays import Array
from ..geometry.similarity import fit_similarity
from .parameters import APPENDAGES
from .rest_shape import RestShape


def find_penetrating_appendages(rest: RestShape, unposed: Array) -> Array:
    """Return an (N,) mask of the protrusions without a sole that reach below the soles of (V, 3) `unposed`."""
    graph = rest.graph
    is_appendage = np.zeros(len(graph.areas), bool)
    if not rest.stance:
        return is_appendage
    normal, soles = rest.stance
    positions = unposed[graph.node_vertices]
    heights = fit_similarity(positions, rest.mesh.vertices, graph.areas)(positions) @ normal
    floor_height = min(heights[sole].min() for sole in soles)
    sole_distances = dijkstra(rest.length_matrix, False, np.concatenate(soles), min_only=True)
    is_below = (heights < floor_height) & (sole_distances > APPENDAGES.min_sole_distance)
    while is_below.any():
        tip = np.flatnonzero(is_below)[heights[is_below].argmin()]
        ring_indices = (dijkstra(rest.length_matrix, False, tip) / APPENDAGES.ring_width).astype(int)
        is_inside = ring_indices < _find_root_ring(np.bincount(ring_indices, graph.areas))
        is_below &= ~is_inside
        if sole_distances[is_inside].min() > APPENDAGES.min_sole_distance:
            is_appendage |= is_inside
    return is_appendage


def _find_root_ring(ring_areas: Array) -> int:
    """Return the index of the first geodesic ring around a tip that is far larger than the mean of those before it."""
    mean_areas = np.cumsum(ring_areas) / np.arange(1, len(ring_areas) + 1)
    is_root = ring_areas[1:] > APPENDAGES.root_area_ratio * mean_areas[:-1]
    is_root[: APPENDAGES.min_ring_count] = False
    return 1 + int(np.r_[is_root, True].argmax())
