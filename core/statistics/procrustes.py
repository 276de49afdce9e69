"""Weighted generalised Procrustes analysis."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array, freeze_array
from ..geometry.similarity import solve_orthogonal_procrustes

_TOLERANCE = 1e-10
_MAX_ITERATIONS = 100


@dataclass(frozen=True, eq=False)
class ProcrustesAlignment:
    """N shapes of P points in D dimensions, in a common frame.

    Input shape i equals `aligned_shapes[i] @ rotations[i] * scales[i] + centres[i]`.

    Attributes:
        aligned_shapes: (N, P, D), read-only, centred, and of unit centroid size if scaling was allowed.
        mean: (P, D) their mean.
        centroid_sizes: (N,) the root of each input's weighted sum of squared distances from its centroid.
    """

    aligned_shapes: Array
    mean: Array
    centroid_sizes: Array
    rotations: Array
    scales: Array
    centres: Array


def solve_generalised_procrustes(
    shapes: Array, weights: Array | None = None, *, allow_scaling: bool = True, allow_reflection: bool = False
) -> ProcrustesAlignment:
    """Align (N, P, D) `shapes`, with (P,) `weights`, to their mean, which takes their average orientation.

    The result does not depend on the order of the shapes.
    """
    shape_count, point_count, dimension = shapes.shape
    weights = np.ones(point_count) if weights is None else weights
    centres = (weights / weights.sum()) @ shapes
    # In an (N, D, P) layout, one matrix product gives every shape's covariance with the mean.
    coordinates = np.subtract(shapes.transpose(0, 2, 1), centres[:, :, None], order="C")
    centroid_sizes = np.sqrt(np.einsum("ndp,ndp,p->n", coordinates, coordinates, weights))
    scales = centroid_sizes if allow_scaling else np.ones(shape_count)
    coordinates /= scales[:, None, None]
    # Start from the shape whose squared radii, which are rotation-invariant, are closest to the average.
    deviations = np.einsum("ndp,ndp->np", coordinates, coordinates)
    deviations -= deviations.mean(axis=0)
    mean = coordinates[np.einsum("np,np,p->n", deviations, deviations, weights).argmin()]
    rows = coordinates.reshape(-1, point_count)
    for _ in range(_MAX_ITERATIONS):
        covariances = (rows @ (mean * weights).T).reshape(shape_count, dimension, dimension).transpose(0, 2, 1)
        rotations = solve_orthogonal_procrustes(covariances, allow_reflection=allow_reflection)
        previous_mean = mean
        mean = rotations.transpose(1, 0, 2).reshape(dimension, -1) @ rows / shape_count
        if np.linalg.norm(mean - previous_mean) <= _TOLERANCE * np.linalg.norm(mean):
            break
    if allow_reflection and np.linalg.det(rotations).sum() < -0.5:
        # Take the handedness of the majority.
        mean[0] = -mean[0]
        rotations[:, 0] = -rotations[:, 0]
    mean_rotation = solve_orthogonal_procrustes(coordinates.sum(axis=0) @ (mean * weights).T)
    mean = mean_rotation @ mean
    rotations = mean_rotation @ rotations
    aligned_shapes = freeze_array(coordinates.transpose(0, 2, 1) @ rotations.transpose(0, 2, 1), copy=False)
    return ProcrustesAlignment(aligned_shapes, mean.T.copy(), centroid_sizes, rotations, scales, centres)
