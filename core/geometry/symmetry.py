"""Mirror planes of a sampled surface."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array, compute_norms, dot, normalise_vectors
from .point_cloud import OrientedPointCloud
from .similarity import compute_centroid_and_radius

_QUERY_COUNT = 600
_ITERATION_COUNT = 5
# A surface is symmetric if this fraction of its mirror image lies within this many RMS radii of it, and has an sRGB
# colour within this distance.
_MIN_INLIER_FRACTION = 0.9
_MAX_DISTANCE = 0.004
_MAX_COLOUR_DISTANCE = 0.15


@dataclass(frozen=True, eq=False)
class MirrorPlane:
    """The points x with `x @ normal == offset`, for a (3,) unit `normal`."""

    normal: Array
    offset: float

    @classmethod
    def from_point_pairs(cls, points: Array, images: Array) -> "MirrorPlane":
        """Return the plane that best reflects (N, 3) `points` to their (N, 3) `images`."""
        centroid = (points + images).mean(axis=0) / 2
        covariance = (points - centroid).T @ (images - centroid)
        normal = np.linalg.eigh(covariance + covariance.T)[1][:, 0]
        return cls(normal, float(centroid @ normal))

    def compute_signed_distances(self, points: Array) -> Array:
        return points @ self.normal - self.offset

    def reflect_points(self, points: Array) -> Array:
        return points - 2 * np.outer(self.compute_signed_distances(points), self.normal)


def find_mirror_plane(cloud: OrientedPointCloud) -> MirrorPlane | None:
    """Return the mirror plane of `cloud` across X, or else the best one across a principal axis, if any."""
    centroid = compute_centroid_and_radius(cloud.points, cloud.areas)[0]
    if plane := refine_mirror_plane(cloud, MirrorPlane(np.array([1.0, 0, 0]), float(centroid[0]))):
        return plane
    plane, inlier_fraction = fit_principal_mirror_plane(cloud)
    return plane if inlier_fraction > _MIN_INLIER_FRACTION else None


def fit_principal_mirror_plane(cloud: OrientedPointCloud) -> tuple[MirrorPlane, float]:
    """Return the best mirror plane of `cloud` across a principal axis, and the fraction that is symmetric in it."""
    centroid = compute_centroid_and_radius(cloud.points, cloud.areas)[0]
    offsets = cloud.points - centroid
    axes = np.linalg.eigh(offsets.T @ (offsets * cloud.areas[:, None]))[1]
    # A slender figure is nearly symmetric from front to back too, so the first acceptable plane may be the wrong one.
    fits = [_fit_mirror_plane(cloud, MirrorPlane(normal, float(centroid @ normal))) for normal in axes.T]
    return max(fits, key=lambda fit: fit[1])


def refine_mirror_plane(cloud: OrientedPointCloud, plane: MirrorPlane) -> MirrorPlane | None:
    """Return the plane near `plane` in which the shape and colours of `cloud` are symmetric, if there is one."""
    plane, inlier_fraction = _fit_mirror_plane(cloud, plane)
    return plane if inlier_fraction > _MIN_INLIER_FRACTION else None


def _fit_mirror_plane(cloud: OrientedPointCloud, plane: MirrorPlane) -> tuple[MirrorPlane, float]:
    """Return `plane` after point-to-plane ICP, and the fraction of `cloud` that is symmetric in it."""
    queries = cloud.subsample(_QUERY_COUNT)
    radius = compute_centroid_and_radius(queries.points, queries.areas)[1]
    sample_spacing = np.sqrt(cloud.areas.mean())
    for _ in range(_ITERATION_COUNT):
        images = plane.reflect_points(queries.points)
        # Of several neighbours, the one on the same side of a crease or a thin sheet has the nearest plane.
        distances, neighbours = cloud.tree.query(images, 3, eps=0.5)
        residuals = dot(cloud.points[neighbours] - images[:, None], cloud.normals[neighbours])
        rows = np.arange(len(images)), np.abs(residuals).argmin(axis=1)
        closest = cloud.select(neighbours[rows])
        residuals = residuals[rows]
        weights = 1 / np.hypot(residuals, np.median(np.abs(residuals)) + 1e-4 * radius)
        plane = _update_plane(plane, queries.points, closest.normals, residuals, weights)
    is_inlier = (np.abs(residuals) < _MAX_DISTANCE * radius) & (distances[:, 0] < 3 * sample_spacing)
    colour_distances = np.linalg.norm(cloud.colours[neighbours] - queries.colours[:, None], axis=2)
    is_inlier &= colour_distances.min(axis=1) < _MAX_COLOUR_DISTANCE
    return plane, float(is_inlier.mean())


def _update_plane(plane: MirrorPlane, points: Array, normals: Array, residuals: Array, weights: Array) -> MirrorPlane:
    """Take one Gauss-Newton step that moves the images of (N, 3) `points` by (N,) `residuals` along `normals`."""
    tangents = np.linalg.svd(plane.normal[None])[2][1:]
    cosines = (normals @ plane.normal)[:, None]
    heights = plane.compute_signed_distances(points)[:, None]
    # The plane tilts about the centroid, per RMS radius, so that `rcond` is independent of the origin and the units.
    centroid, radius = compute_centroid_and_radius(points)
    tilts = (cosines * ((points - centroid) @ tangents.T) + heights * (normals @ tangents.T)) / radius
    jacobian = 2 * np.hstack([-tilts, cosines])
    step = np.linalg.lstsq(jacobian * weights[:, None], residuals * weights, rcond=1e-3)[0]
    tilt = step[:2] @ tangents / radius
    normal = plane.normal + tilt
    offset = plane.offset + step[2] + centroid @ tilt
    return MirrorPlane(normalise_vectors(normal), float(offset / compute_norms(normal)))
