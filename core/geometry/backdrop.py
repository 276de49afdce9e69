"""Detection of the floor, walls or backdrop that a mesh contains besides its subject.

A backdrop is a separate component that is geometrically simple and much wider than the rest, which stands on one side
of it; or the ground of `find_ground_vertices`.
The tests do not depend on the units or on the up axis. A doubtful component stays part of the subject.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.spatial import ConvexHull

from ..arrays import Array, compute_norms, dot
from ..notices import report_notice
from .clean import weld_vertices
from .closest import SurfaceIndex
from .ground import find_ground_vertices
from .mesh import Mesh
from .submesh import select_vertices
from .topology import find_edges, label_components

_MAX_BACKDROP_COMPONENTS = 7
# A mesh is examined only if this fraction of its area has one normal, to within the angle of `_PLANAR_COSINE`.
_MIN_PLANAR_FRACTION = 0.1
_PLANAR_COSINE = np.cos(np.radians(10))
# The remainder is debris or a decal, not a subject, below these ratios.
_MIN_SUBJECT_SIZE_RATIO = 0.02
_MIN_SUBJECT_HEIGHT_RATIO = 0.01
_MIN_SUBJECT_FACE_COUNT = 4
# How far the subject may sink into the backdrop, as a fraction of its height.
_MAX_PENETRATION = 0.15
# The area of a sheet that faces the subject, as a multiple of the subject's footprint. A hat's brim has less.
_MIN_FOOTPRINT_RATIO = 4
# Otherwise, its width as a multiple of the subject's size. The top of a pedestal table has less.
_MIN_WIDTH_RATIO = 3
# A floor has a convex outline and no holes.
_MIN_HULL_FILL = 0.85
# A solid floor is a thin, squarish box. A door with a handle, and a round lid with a knob, are not.
_MAX_SLAB_THICKNESS_RATIO = 0.5
_MAX_SLAB_ASPECT_RATIO = 2
# A curved backdrop is an open sheet: its vector area is at least this fraction of its area.
_MIN_OPENNESS = 0.3


def remove_backdrop(mesh: Mesh) -> Mesh:
    """Return `mesh` without its floor or backdrop, and report one if there is any."""
    return _select_subject(mesh, find_subject_vertices(mesh))


def _select_subject(mesh: Mesh, is_subject: Array) -> Mesh:
    """As `remove_backdrop`, given the (V,) result of `find_subject_vertices`."""
    if not is_subject.all():
        report_notice(f"{mesh.name}: set aside a floor or backdrop of {np.count_nonzero(~is_subject)} vertices")
    return select_vertices(mesh, is_subject)


def get_subject(mesh: Mesh) -> Mesh:
    """As `remove_backdrop`, without a notice."""
    return select_vertices(mesh, find_subject_vertices(mesh))


class SubjectSequence(Sequence[Mesh]):
    """A lazy view of `meshes` that applies `remove_backdrop`, and examines each mesh only once."""

    def __init__(self, meshes: Sequence[Mesh], *, is_reported: bool = True) -> None:
        self._is_reported = is_reported
        self._meshes = meshes
        self._backdrop_vertices: dict[int, Array] = {}

    def __len__(self) -> int:
        return len(self._meshes)

    def __getitem__(self, index: Any) -> Any:
        mesh = self._meshes[index]
        if index in self._backdrop_vertices:
            is_subject = np.ones(len(mesh.vertices), bool)
            is_subject[self._backdrop_vertices[index]] = False
            return select_vertices(mesh, is_subject)
        is_subject = find_subject_vertices(mesh)
        self._backdrop_vertices[index] = np.flatnonzero(~is_subject)
        return (_select_subject if self._is_reported else select_vertices)(mesh, is_subject)


def find_subject_vertices(mesh: Mesh) -> Array:
    """Return a (V,) mask that is false on a floor or backdrop."""
    is_subject = np.ones(len(mesh.vertices), bool)
    is_finite = np.isfinite(mesh.vertices).all(axis=1)
    vertices = np.where(is_finite[:, None], mesh.vertices, 0).astype(float, copy=False)
    faces = mesh.faces if is_finite.all() else mesh.faces[is_finite[mesh.faces].all(axis=1)]
    if not len(mesh.faces):
        if (is_ground := find_ground_vertices(Mesh(vertices[is_finite]))) is not None:
            is_subject[is_finite] = ~is_ground
        return is_subject
    surface = Mesh(vertices, faces)
    if not _has_large_plane(surface):
        return is_subject
    representatives, is_distinct, edges = weld_vertices(vertices, faces)
    labels = label_components(edges.vertices, len(vertices))[representatives]
    faces = representatives[faces[is_distinct]]
    face_labels = labels[faces[:, 0]]
    # The points of a point cloud can be the subject too.
    is_loose = is_finite & ~np.isin(labels, face_labels)
    candidates = _sort_by_size(vertices, labels, np.unique(face_labels))[:_MAX_BACKDROP_COMPONENTS]
    parts = [_compact_mesh(vertices, faces[face_labels == label]) for label in candidates]
    for count in range(len(candidates), 0, -1):
        subject_faces = faces[~np.isin(face_labels, candidates[:count])]
        points = vertices[is_loose]
        if len(subject_faces):
            points = vertices[np.bincount(subject_faces.ravel(), minlength=len(vertices)) > 0]
        is_large_enough = (len(subject_faces) or len(points) // 100) >= _MIN_SUBJECT_FACE_COUNT
        if is_large_enough and all(_is_backdrop(part, points) for part in reversed(parts[:count])):
            return ~np.isin(labels, candidates[:count])
    is_ground = find_ground_vertices(surface) if is_finite.all() and parts and _is_open(parts[0]) else None
    # What remains must be fused to the ground, since a separate component has failed the tests above.
    return ~is_ground if is_ground is not None and (labels[~is_ground] == candidates[0]).mean() > 0.5 else is_subject


def _is_open(part: Mesh) -> bool:
    return bool(np.linalg.norm(part.area_vectors.sum(axis=0)) > _MIN_OPENNESS * part.face_areas.sum())


def _has_large_plane(mesh: Mesh) -> bool:
    """Return whether a large fraction of the area has one normal. This spares most scans the remaining tests."""
    cumulative_areas = np.cumsum(mesh.face_areas)
    if not len(mesh.faces) or not cumulative_areas[-1] > 0:
        return False
    samples = np.searchsorted(cumulative_areas, (np.arange(300) + 0.5) / 300 * cumulative_areas[-1])
    normals = mesh.area_vectors[samples] / mesh.face_areas[samples, None]
    is_parallel = np.abs(normals @ normals.T) > _PLANAR_COSINE
    return bool(is_parallel.mean(axis=1).max() > _MIN_PLANAR_FRACTION)


def _sort_by_size(vertices: Array, labels: Array, components: Array) -> Array:
    """Return the labels `components` by decreasing diagonal of their bounding boxes."""
    order = np.argsort(labels, kind="stable")
    present_labels, starts = np.unique(labels[order], return_index=True)
    extents = np.maximum.reduceat(vertices[order], starts) - np.minimum.reduceat(vertices[order], starts)
    diagonals = compute_norms(extents)[np.searchsorted(present_labels, components)]
    return components[np.argsort(-diagonals, kind="stable")]


def _compact_mesh(vertices: Array, faces: Array) -> Mesh:
    is_used = np.bincount(faces.ravel(), minlength=len(vertices)) > 0
    return Mesh(vertices[is_used], (np.cumsum(is_used) - 1)[faces])


def _is_backdrop(part: Mesh, points: Array) -> bool:
    """Return whether the component `part` is a backdrop to the subject, whose vertices are (N, 3) `points`."""
    area = part.face_areas.sum()
    if not area > 0 or part.diagonal < 0.5 * np.ptp(points, axis=0).max():
        return False
    centre = points.mean(axis=0)
    points = points - centre
    part = replace(part, vertices=part.vertices - centre)
    size = _measure_extents(points).max()
    # A flat subject with a speck beside it has more vertices than the speck. So has a subdivided floor.
    is_speck = size < _MIN_SUBJECT_SIZE_RATIO * part.diagonal and len(points) < 2 * len(part.vertices)
    if is_speck or size > part.diagonal:
        return False
    normal_variances, axes = np.linalg.eigh(part.area_vectors.T @ part.face_normals / area)
    if normal_variances[2] > 0.85 and _is_floor(part, points, axes[:, 2], size):
        return True
    is_developable = normal_variances[0] < 1e-3
    is_open = _is_open(part)
    is_curved = normal_variances[1] > 0.01
    if not is_curved or not ((is_developable and is_open) or _is_box_aligned(part)):
        return False
    return _is_enclosure(part, points, size, is_open=is_open)


def _measure_extents(points: Array) -> Array:
    """Return the extents of (N, D) `points` along their principal axes, in increasing order."""
    centred = points - points.mean(axis=0)
    return np.sort(np.ptp(centred @ np.linalg.eigh(centred.T @ centred)[1], axis=0))


def _is_box_aligned(part: Mesh) -> bool:
    """Return whether the normals of `part`, ignoring their signs, have at most three directions."""
    areas = part.face_areas
    for _ in range(3):
        cosines = np.abs(part.face_normals @ part.face_normals[areas.argmax()])
        areas = np.where(cosines > 0.999, 0, areas)
    return bool(areas.sum() < 1e-3 * part.face_areas.sum())


def _is_floor(part: Mesh, points: Array, normal: Array, size: float) -> bool:
    """Test a flat `part`. The centred `points` of the subject have the largest extent `size`."""
    normal = normal if np.mean(part.vertices @ normal) < 0 else -normal
    heights = points @ normal
    height = np.ptp(heights)
    levels = part.vertices @ normal
    if height < _MIN_SUBJECT_HEIGHT_RATIO * size or np.ptp(levels) > _MAX_SLAB_THICKNESS_RATIO * height:
        return False
    if heights.min() < np.median(levels) - _MAX_PENETRATION * height:
        return False
    tangents = np.linalg.svd(normal[None])[2][1:].T
    hull = ConvexHull(part.vertices @ tangents, qhull_options="QJ")
    footprint = points @ tangents
    sparse_footprint = footprint[:: 1 + len(footprint) // 2000]
    if (sparse_footprint @ hull.equations[:, :2].T + hull.equations[:, 2]).max() > 0:
        return False
    projected_areas = part.area_vectors @ normal
    is_solid = np.ptp(levels) > 1e-3 * height and not len(find_edges(part.faces).boundary_edges)
    if np.abs(projected_areas).sum() < _MIN_HULL_FILL * hull.volume * (2 if is_solid else 1):
        return False
    # The sides of the rectangle that has the area and the perimeter of the outline.
    half_perimeter = hull.area / 2
    difference = np.sqrt(max(half_perimeter**2 - 4 * hull.volume, 0))
    width = (half_perimeter - difference) / 2
    is_wide = width > _MIN_WIDTH_RATIO * size
    if is_solid:
        return bool(is_wide and width + difference < _MAX_SLAB_ASPECT_RATIO * width and _is_box_aligned(part))
    faces_subject = projected_areas.sum() > 0
    return bool(is_wide or (faces_subject and hull.volume > _MIN_FOOTPRINT_RATIO * _measure_extents(footprint).prod()))


def _is_enclosure(part: Mesh, points: Array, size: float, *, is_open: bool) -> bool:
    """Test a `part` that is a sweep from floor to wall, a corner or a room. A closed one must face inward."""
    nearest = SurfaceIndex(part).find_closest_points(np.zeros((1, 3)))[0]
    face_index = nearest.face_indices[0]
    normal = part.face_normals[face_index]
    level = dot(part.vertices[part.faces[face_index, 0]], normal)
    faces_subject = level < 0
    heights = (points @ normal - level) * (1 if faces_subject else -1)
    if not (faces_subject or is_open) or heights.min() < -_MAX_PENETRATION * np.ptp(heights):
        return False
    is_inside = ConvexHull(part.vertices, qhull_options="QJ").equations[:, 3].max() < 0
    min_width = _MIN_WIDTH_RATIO * size / (2 if faces_subject and is_open else 1)
    return bool(is_inside and _measure_extents(part.vertices)[1] > min_width)
