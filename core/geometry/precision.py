"""Coordinates that single precision cannot hold, such as those of a georeferenced survey."""

import numpy as np

from ..arrays import Array

# The float32 rounding error of a mesh near the origin is below this fraction of its bounding-box diagonal.
_MAX_ROUNDING_ERROR = 2e-7
# A mesh that is more diagonals than this from the origin would lose two decimal digits in float32.
_MAX_ORIGIN_DISTANCE = 100


def fits_float32(points: Array) -> bool:
    """Return whether float32 holds the (N, 3) `points` as precisely as it holds a shape at the origin."""
    finite_points = points[np.isfinite(points).all(axis=1)]
    with np.errstate(over="ignore"):
        error = np.abs(finite_points.astype("f4") - finite_points).max(initial=0)
    return bool(error == 0 or error <= _MAX_ROUNDING_ERROR * np.linalg.norm(np.ptp(finite_points, axis=0)))


def compute_local_origin(points: Array) -> Array:
    """Return a (3,) origin near the (N, 3) `points` that float32 holds exactly, or zeros if they need none."""
    finite_points = points[np.isfinite(points).all(axis=1)]
    if not len(finite_points):
        return np.zeros(3)
    lower = finite_points.min(axis=0)
    upper = finite_points.max(axis=0)
    centre = (lower + upper) / 2
    if not 0 < _MAX_ORIGIN_DISTANCE * np.linalg.norm(upper - lower) < np.linalg.norm(centre):
        return np.zeros(3)
    return centre.astype(np.float32).astype(float)
