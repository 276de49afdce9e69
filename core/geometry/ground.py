"""Detection of ground that is not a separate component: in a point cloud, or fused to the subject of a scan."""

import numpy as np

from ..arrays import Array, cross, normalise_vectors
from .mesh import Mesh

_SAMPLE_COUNT = 2000
_TRIAL_COUNT = 200
# The plane minimises this quantile of the distances, which is `_QUANTILE_SIGMAS` for Gaussian noise.
_PLANE_QUANTILE = 0.3
_QUANTILE_SIGMAS = 0.385
# Above this noise, as a fraction of the diagonal, the scan has no plane.
_MAX_NOISE = 0.005
# The ground is squarish, and this many times as wide as the subject is large.
_MIN_WIDTH_RATIO = 3
_MAX_WIDTH_RATIO = 40
_MAX_ASPECT_RATIO = 2
# A relief is lower than this fraction of its width, and a bump narrows upward by more than this ratio.
_MIN_HEIGHT_RATIO = 0.25
_MIN_TAPER_RATIO = 0.9


def find_ground_vertices(mesh: Mesh) -> Array | None:
    """Return a (V,) mask of a wide, single-layered plane on which the rest of `mesh` stands, or None.

    `mesh` has finite vertices, and may be a point cloud.
    """
    plane = _fit_plane(mesh) if len(mesh.vertices) >= 100 else None
    if plane is None:
        return None
    origin, axes, tolerance = plane
    points = (mesh.vertices - origin) @ axes
    # Stray points of a scan must not decide the subject's side or height.
    lowest, highest = np.quantile(points[:, 0], [0.001, 0.999])
    height = max(highest, -lowest)
    heights = points[:, 0] * (1 if highest > -lowest else -1)
    if height < 5 * tolerance or np.average(heights < -tolerance, weights=mesh.vertex_areas) > 0.01:
        return None
    is_near_plane = heights <= tolerance
    is_upper = heights > 0.3 * height
    lower, upper = np.quantile(points[is_upper, 1:], [0.002, 0.998], axis=0)
    size = max(height, *(upper - lower))
    is_within_reach = (np.abs(points[:, 1:] - (lower + upper) / 2) < size).all(axis=1)
    is_subject = is_within_reach & ~is_near_plane
    ground_extents = np.ptp(points[is_near_plane, 1:], axis=0)
    width = ground_extents.min()
    if (
        not _MIN_WIDTH_RATIO * size < width < _MAX_WIDTH_RATIO * size
        or ground_extents.max() > _MAX_ASPECT_RATIO * width
    ):
        return None
    subject_extents = np.ptp(points[is_subject, 1:], axis=0)
    upper_extents = np.ptp(points[is_subject & is_upper, 1:], axis=0)
    if height < _MIN_HEIGHT_RATIO * size or (upper_extents < _MIN_TAPER_RATIO * subject_extents).all():
        return None
    if (heights[~is_subject] > 0.3 * height).sum() > 0.01 * is_subject.sum():
        return None
    return ~is_subject


def _fit_plane(mesh: Mesh) -> tuple[Array, Array, float] | None:
    """Return a point on the dominant plane, its (3, 3) axes as columns, normal first, and its half thickness."""
    rng = np.random.default_rng(0)
    areas = mesh.vertex_areas
    samples = mesh.vertices[rng.choice(len(areas), _SAMPLE_COUNT, p=areas / areas.sum())]
    a, b, c = samples[: 3 * _TRIAL_COUNT].reshape(3, -1, 3)
    normals = normalise_vectors(cross(b - a, c - a))
    distances = np.abs(samples @ normals.T - (a * normals).sum(axis=1))
    spreads = np.where(normals.any(axis=1), np.quantile(distances, _PLANE_QUANTILE, axis=0), np.inf)
    sigma = spreads.min() / _QUANTILE_SIGMAS
    if not sigma < _MAX_NOISE * mesh.diagonal:
        return None
    tolerance = max(4 * sigma, 1e-5 * mesh.diagonal)
    inliers = samples[distances[:, spreads.argmin()] <= tolerance]
    origin = inliers.mean(axis=0)
    return origin, np.linalg.eigh((inliers - origin).T @ (inliers - origin))[1], float(tolerance)
