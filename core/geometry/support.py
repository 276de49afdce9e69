"""Detection of the coordinate plane on which a mesh stands, and of the feet or wheels that touch it."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import ConvexHull

from ..arrays import Array
from .camera import UP_AXIS_ROTATIONS
from .clean import find_first_equal_rows
from .mesh import Mesh
from .topology import label_components

# These are fractions of the mesh's height. A foot is a connected component of the surface below `_FOOT_HEIGHT`.
_CONTACT_HEIGHT = 0.015
_FOOT_HEIGHT = 0.045
_MAX_OVERHANG = 0.08
_MAX_ORIGIN_HEIGHT = 0.02
# The ratio of the contact area to the feet's footprint is 1/9 for cones, 1/3 for spheres and 1 for flat soles.
_MIN_FLAT_RATIO = 0.55
# Contacts whose faces cover less of their area are open rims, such as the neck of a head or the cut shaft of a bone.
_MIN_CLOSED_RATIO = 0.4
_MIN_WHEEL_COUNT = 4


@dataclass(frozen=True, eq=False)
class Support:
    """The evidence that a mesh rests level on a plane that is perpendicular to a coordinate axis.

    Attributes:
        normal: (3,) that axis, pointing up.
        has_legs: whether it rests on four contacts or more, or on two flat soles or more.
        is_at_origin: whether the plane contains the origin.
        is_declared: whether `normal` is the up axis of the mesh's `frame`.
    """

    normal: Array
    has_legs: bool
    is_at_origin: bool
    is_declared: bool

    @property
    def score(self) -> int:
        return 3 * self.has_legs + 2 * self.is_at_origin + self.is_declared


def find_support(mesh: Mesh) -> Support | None:
    """Return the best support along the six coordinate directions, or None if `mesh` stands on none.

    It needs legs, or else both the origin and the declared axis.
    """
    supports = []
    for axis in np.eye(3):
        pair = [support for normal in (axis, 0 - axis) if (support := _measure_support(mesh, normal))]
        # Equal evidence on both sides is that of a symmetric mesh on its side, such as a car on its hubs.
        if len({support.score for support in pair}) == len(pair):
            supports += [support for support in pair if support.score >= 3]
    return max(supports, key=lambda support: support.score, default=None)


def get_axis_vector(axis_name: str) -> Array:
    """Return the (3,) unit vector of the axis "X", "Y" or "Z"."""
    return UP_AXIS_ROTATIONS[axis_name][2]


def compute_relative_heights(points: Array, normal: Array) -> Array:
    """Return (N,) the heights of (N, 3) `points` along `normal`: 0 for the lowest, and 1 for the highest."""
    heights = points @ normal
    return (heights - heights.min()) / (np.ptp(heights) or 1)


def find_soles(mesh: Mesh, normal: Array) -> list[Array]:
    """Return, for each foot or wheel, the indices of the vertices that touch the lowest plane along `normal`."""
    is_contact = compute_relative_heights(mesh.vertices, normal) < _CONTACT_HEIGHT
    return [foot[is_contact[foot]] for foot in _find_feet(mesh, normal)]


def _find_feet(mesh: Mesh, normal: Array) -> list[Array]:
    """Return the vertex indices of each foot that touches the lowest plane of `mesh` along `normal`."""
    heights = compute_relative_heights(mesh.vertices, normal)
    indices = np.flatnonzero((heights < _FOOT_HEIGHT) & (mesh.vertex_areas > 0))
    edges = mesh.faces[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)
    edges = edges[(heights[edges] < _FOOT_HEIGHT).all(axis=1)]
    duplicates = np.column_stack([indices, indices[find_first_equal_rows(mesh.vertices[indices])]])
    labels = label_components(np.vstack([edges, duplicates]), len(heights))[indices]
    return [indices[labels == label] for label in np.unique(labels[heights[indices] < _CONTACT_HEIGHT])]


def _measure_support(mesh: Mesh, normal: Array) -> Support | None:
    """Return the evidence along the coordinate direction `normal`, or None if `mesh` would not rest level there."""
    height = np.ptp(mesh.vertices @ normal)
    is_contact = compute_relative_heights(mesh.vertices, normal) < _CONTACT_HEIGHT
    centroid = np.average(mesh.vertices, axis=0, weights=mesh.vertex_areas)
    points = (mesh.vertices - centroid)[:, normal == 0]
    hull = _compute_hull(points[is_contact])
    if height < 1e-3 * mesh.diagonal or not hull or hull.equations[:, 2].max() > _MAX_OVERHANG * height:
        return None
    feet = _find_feet(mesh, normal)
    contact_area = sum(_compute_hull_area(points[foot[is_contact[foot]]]) for foot in feet)
    is_flat = contact_area > _MIN_FLAT_RATIO * sum(_compute_hull_area(points[foot]) for foot in feet)
    sole_area = np.abs(mesh.area_vectors[is_contact[mesh.faces].all(axis=1)] @ normal).sum()
    has_soles = is_flat and sole_area > _MIN_CLOSED_RATIO * contact_area
    if len(feet) < 3 and not has_soles:
        return None
    return Support(
        normal,
        has_legs=len(feet) >= (2 if has_soles else _MIN_WHEEL_COUNT),
        is_at_origin=bool(abs((mesh.vertices @ normal).min()) < _MAX_ORIGIN_HEIGHT * height),
        is_declared=bool(mesh.frame.up and get_axis_vector(mesh.frame.up) @ normal > 0),
    )


def _compute_hull(points: Array) -> ConvexHull | None:
    """Return the convex hull of (N, 2) `points`, or None if they are too few."""
    return ConvexHull(points, qhull_options="QJ") if len(points) > 2 and np.ptp(points, axis=0).all() else None


def _compute_hull_area(points: Array) -> float:
    hull = _compute_hull(points)
    return float(hull.volume) if hull else 0.0
