"""Draws the template out to the tips of the target's protrusions, which are too small for the deformation field."""

import numpy as np
from scipy.spatial.distance import cdist

from ...arrays import Array, compute_norms
from .parameters import TIPS
from .smoother import LaplacianSmoother


def move_to_tips(
    smoother: LaplacianSmoother, vertices: Array, tip_points: Array, tip_vertices: Array, data_weights: Array
) -> Array:
    """Return the (v, 3) `vertices`, with the neighbourhood of one vertex moved to each of the (K, 3) `tip_points`.

    `tip_vertices` (K,) are the template's own tips, or -1 to take the nearest vertex. Vertices move in proportion
    to their (v,) `data_weights`, and a masked one goes to no tip.
    """
    indices = np.where(tip_vertices < 0, cdist(tip_points, vertices).argmin(axis=1), tip_vertices)
    is_near = compute_norms(tip_points - vertices[indices]) < TIPS.max_distance
    is_near &= data_weights[indices] > 0.5
    indices, rows = np.unique(indices[is_near], return_index=True)
    if not len(indices):
        return vertices
    impulses = np.zeros((len(vertices), len(indices)))
    impulses[indices, np.arange(len(indices))] = 1
    responses = smoother.solve_system(impulses)
    # The response has a cusp at its vertex. Saturated, it moves the whole end of a protrusion.
    basis = np.tanh(responses / (TIPS.saturation * responses.max(axis=0)))
    basis *= data_weights[:, None]
    offsets = tip_points[is_near][rows] - vertices[indices]
    return vertices + basis @ np.linalg.solve(basis[indices] + 0.02 * np.eye(len(indices)), offsets)
