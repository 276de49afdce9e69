"""Transfer of per-vertex displacements and values to points on, near and inside a surface."""

import numpy as np
from scipy import sparse

from ..arrays import Array
from .closest import SurfaceIndex
from .mesh import Mesh
from .surface_points import sample_surface

_KNOT_COUNT = 600
# The distance over which the spline's residual decays, as a fraction of the diagonal.
_RESIDUAL_LENGTH_SCALE = 0.02


def transfer_displacements(surface: Mesh, displacements: Array, points: Array) -> Array:
    """Return (K, N, 3) displacements of (N, 3) `points`, given (K, V, 3) `displacements` of the surface's vertices.

    A point on the surface stays on it. With distance, the result tends to an RBF spline, which is exact for affine
    maps. It is linear in `displacements`, so it also holds for their linear combinations.
    """
    from scipy.interpolate import RBFInterpolator  # A top-level import would add 25% to every worker's start-up time.

    values = displacements.transpose(1, 0, 2).reshape(len(surface.vertices), -1)
    knots = sample_surface(surface, _KNOT_COUNT)
    # Alternating normal offsets keep the system non-singular for a planar surface.
    offsets = np.resize([1e-6, -1e-6], (_KNOT_COUNT, 1)) * surface.diagonal * surface.face_normals[knots.face_indices]
    spline = RBFInterpolator(
        knots.interpolate_positions(surface) + offsets,
        knots.build_interpolation_matrix(surface) @ values,
        smoothing=1e-3 * surface.diagonal,
        kernel="linear",
        degree=1,
    )
    closest_points, distances = SurfaceIndex(surface).find_closest_points(points)
    surface_values = closest_points.build_interpolation_matrix(surface) @ values
    residuals = surface_values - spline(closest_points.interpolate_positions(surface))
    residual_weights = np.exp(-((distances / (_RESIDUAL_LENGTH_SCALE * surface.diagonal)) ** 2))
    point_values = spline(points) + residual_weights[:, None] * residuals
    return point_values.reshape(len(points), -1, 3).transpose(1, 0, 2)


def compute_prolongation_matrix(base: Mesh, vertices: Array) -> sparse.csr_array:
    """Return the (N, V) matrix that interpolates values from the V vertices of `base` to (N, 3) `vertices` on it.

    The first V of `vertices` must be those of `base`.
    """
    identity = sparse.eye_array(len(base.vertices), format="csr")
    added_vertices = vertices[len(base.vertices) :]
    if not len(added_vertices):
        return identity
    closest_points = SurfaceIndex(base).find_closest_points(added_vertices)[0]
    return sparse.vstack([identity, closest_points.build_interpolation_matrix(base)], format="csr")
