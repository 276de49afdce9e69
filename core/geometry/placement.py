"""Placement of a model's shapes on a ground plane, from which Procrustes alignment has lifted and tilted them."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from ..arrays import Array, compute_norms, normalise_vectors
from .camera import UP_AXIS_ROTATIONS
from .mesh import Mesh
from .similarity import Similarity

# The mean tilt may exceed the standard deviation of the tilts by this angle and still count as alignment error.
_TILT_TOLERANCE = np.radians(1)
# A steeper hull facet is not a support facet.
_MAX_TILT = np.radians(20)
# The minimum area of a support facet, as a fraction of the XY bounding rectangle. A rounded underside has less.
_MIN_SUPPORT_AREA_FRACTION = 0.04
# The minimum side of a grid cell over its height, for standing shapes, whose limbs need room to move.
_MIN_CELL_HEIGHT_RATIO = 0.65


def find_extreme_points(points: Array) -> Array:
    """Return the support points of (N, 3) `points` in a few hundred directions. They approximate the convex hull."""
    directions = normalise_vectors(np.array([index for index in np.ndindex(7, 7, 7) if {0, 6} & set(index)]) - 3.0)
    normalised_points = (points - points.mean(axis=0)) / np.maximum(np.ptp(points, axis=0), 1e-30)
    coordinates = np.ascontiguousarray(normalised_points.T, np.float32)
    return points[np.unique([(direction @ coordinates).argmax() for direction in directions.astype(np.float32)])]


def compute_ground_transforms(shapes: Sequence[Array], *, is_upright: bool = False) -> list[Similarity]:
    """Return the transforms that rest each (N, 3) shape on the plane z = 0. Its `find_extreme_points` suffice.

    If the shapes stand on feet or wheels, they are also rotated about the origin so that all of those touch the plane,
    unless `is_upright`.
    """
    if is_upright:
        return [Similarity(offset=np.array([0, 0, -points[:, 2].min()])) for points in shapes]
    tilts = np.array([_compute_support_tilt(points) for points in shapes])
    has_support = np.isfinite(tilts[:, 0])
    valid_tilts = tilts[has_support]
    # Alignment tilts shapes in random directions. A common tilt, such as that of the cut under a bust, is preserved.
    needs_levelling = (
        has_support.mean() > 0.7
        and compute_norms(valid_tilts.mean(axis=0)) < compute_norms(valid_tilts.std(axis=0)) + _TILT_TOLERANCE
    )
    rotations = Rotation.from_rotvec(np.where(needs_levelling & has_support[:, None], tilts, 0)).as_matrix()
    return [
        Similarity(rotation, 1, np.array([0, 0, -(points @ rotation[2]).min()]))
        for points, rotation in zip(shapes, rotations, strict=True)
    ]


def compute_grid_transforms(
    shapes: Sequence[Array], up_axis: str = "Z", spacing: float = 1.1, *, is_upright: bool = False
) -> list[Similarity]:
    """Return the transforms that arrange `shapes` on the ground plane through the origin, left to right, back to front.

    `spacing` is the grid pitch as a multiple of the shapes' common bounding box.
    """
    to_z_up = Similarity(UP_AXIS_ROTATIONS[up_axis])
    shapes = [to_z_up(points) for points in shapes]
    transforms = compute_ground_transforms(shapes, is_upright=is_upright)
    grounded_points = np.concatenate([transform(points) for transform, points in zip(transforms, shapes, strict=True)])
    rows, columns = np.divmod(np.arange(len(shapes)), math.ceil(math.sqrt(len(shapes))))
    extents = np.ptp(grounded_points, axis=0)
    cell_size = np.maximum(extents, _MIN_CELL_HEIGHT_RATIO * extents[2]) if is_upright else extents
    offsets = spacing * cell_size * np.column_stack([columns, -rows, np.zeros_like(rows)])
    return [
        to_z_up.compose(transform).compose(Similarity(offset=offset)).compose(to_z_up.inverse())
        for transform, offset in zip(transforms, offsets, strict=True)
    ]


def _compute_support_tilt(points: Array) -> Array:
    """Return the rotation vector that levels the hull facet below the centroid, or NaN if that is not a support."""
    if len(points) > 3 and np.ptp(points, axis=0).all():
        hull = ConvexHull(points, qhull_options="QJ")
        areas = Mesh(points, hull.simplices).face_areas
        centroid = areas @ points[hull.simplices].mean(axis=1) / areas.sum()
        normals = hull.equations[:, :3]
        vertical_distances = -(normals @ centroid + hull.equations[:, 3]) / np.maximum(-normals[:, 2], 1e-9)
        facet_index = np.argmin(vertical_distances)
        angle = np.arccos(min(-normals[facet_index, 2], 1))
        min_area = _MIN_SUPPORT_AREA_FRACTION * np.ptp(points[:, :2], axis=0).prod()
        if angle < _MAX_TILT and areas[facet_index] > min_area:
            return angle * normalise_vectors(np.cross(normals[facet_index], [0.0, 0, -1]))
    return np.full(3, np.nan)
