"""Joint positions as a linear function of a mesh's vertices."""

import numpy as np
from scipy import sparse

from ..arrays import Array, dot
from .closest import SurfaceIndex
from .mesh import Mesh
from .surface_points import sample_surface

_SAMPLE_COUNT = 8000
# The samples of highest weight that each joint keeps.
_SUPPORT_SIZE = 1000
# A sample's weight falls with this power of its distance, so that a joint follows its own limb and not the next.
_FALLOFF_EXPONENT = 6
# The radius within which the weight is about constant, as a fraction of the diagonal.
_MIN_RADIUS = 0.001
# The ridge on the local affine map, relative to the samples' variance. It acts where they are coplanar.
_RIDGE = 1e-6


def fit_joint_regressor(mesh: Mesh, points: Array) -> sparse.csr_array:
    """Return the (N, V) matrix from displacements of the vertices of `mesh` to those of (N, 3) `points`.

    Each row is a moving least squares fit to the surface around its point, and so is exact for affine maps.
    """
    samples = sample_surface(mesh, _SAMPLE_COUNT)
    # With its closest point among the samples, a point on the surface stays on it.
    closest_points = SurfaceIndex(mesh).find_closest_points(points)[0]
    matrices = [item.build_interpolation_matrix(mesh) for item in (samples, closest_points)]
    interpolation = sparse.vstack(matrices, format="csr")
    positions = interpolation @ mesh.vertices
    rows = np.zeros((len(points), len(positions)))
    for row, point in zip(rows, points, strict=True):
        offsets = (positions - point) / mesh.diagonal
        squared_distances = dot(offsets, offsets) + _MIN_RADIUS**2
        support = np.argpartition(squared_distances, _SUPPORT_SIZE)[:_SUPPORT_SIZE]
        weights = squared_distances[support] ** (-_FALLOFF_EXPONENT / 2)
        row[support] = _fit_affine_weights(offsets[support], weights / weights.sum())
    return sparse.csr_array(rows) @ interpolation


def _fit_affine_weights(offsets: Array, weights: Array) -> Array:
    """Return (S,) coefficients that evaluate, at the origin, the affine fit to values at (S, 3) `offsets`."""
    centroid = weights @ offsets
    centred = offsets - centroid
    covariance = centred.T @ (weights[:, None] * centred)
    gradient = np.linalg.solve(covariance + _RIDGE * np.trace(covariance) * np.eye(3), centroid)
    return weights * (1 - centred @ gradient)
