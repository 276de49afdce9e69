"""The parts of a mesh: their vertices, their axes of revolution and their pivots."""

from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Array, compute_norms
from .closest import SurfaceIndex
from .mesh import Mesh, Part
from .submesh import select_vertices

PART_INDEX = "part_index"
"""The attribute in `PolygonData.face_data` that is 0 for the body, and k for `parts[k - 1]`."""
COLLAPSED_SCALE = 1e-3
"""The size of an absent part, relative to its full size. It is not 0, so that its faces keep their normals."""
# The least ratio of the smallest to the largest radius about an axis of revolution. That of a hexagon is 0.87.
_MIN_RADIUS_RATIO = 0.85
_RADIUS_SAMPLE_COUNT = 24
# A vertex touches the body within this fraction of its part's diagonal, beyond the distance of the nearest vertex.
_CONTACT_TOLERANCE = 0.04


@dataclass(frozen=True, eq=False)
class RevolutionAxis:
    """The (3,) `centre` and unit `direction` of a round shape's axis, and the shape's outer `radius`."""

    centre: Array
    direction: Array
    radius: float

    def compute_coordinates(self, points: Array) -> tuple[Array, Array]:
        """Return the (N,) axial coordinates of (N, 3) `points`, and their (N, 3) radial offsets."""
        offsets = points - self.centre
        heights = offsets @ self.direction
        return heights, offsets - np.outer(heights, self.direction)


def get_parts(mesh: Mesh) -> tuple[Part, ...]:
    return mesh.layout.parts if mesh.layout and PART_INDEX in mesh.layout.face_data else ()


def label_part_vertices(mesh: Mesh) -> Array:
    """Return the (V,) `PART_INDEX` of each vertex. A vertex without faces belongs to the body."""
    labels = np.zeros(len(mesh.vertices), np.int32)
    if get_parts(mesh):
        layout = mesh.polygons
        labels[layout.corner_vertices] = np.repeat(layout.face_data[PART_INDEX], layout.corner_counts)
    return labels


def assign_parts(mesh: Mesh, labels: Array, parts: tuple[Part, ...]) -> Mesh:
    """Return `mesh` with `parts`, whose (V,) `labels` are as in `label_part_vertices`."""
    layout = mesh.polygons
    face_data = {name: values for name, values in layout.face_data.items() if name != PART_INDEX}
    if parts:
        first_corners = np.cumsum(layout.corner_counts) - layout.corner_counts
        face_data[PART_INDEX] = labels[layout.corner_vertices[first_corners]].astype(np.int32)
    return replace(mesh, layout=replace(layout, face_data=face_data, parts=parts))


def remove_added_parts(mesh: Mesh) -> Mesh:
    """Return a shape of a model without the parts that its base lacks, whose vertices are the last."""
    parts = tuple(part for part in get_parts(mesh) if not part.is_added)
    if len(parts) == len(get_parts(mesh)):
        return mesh
    labels = label_part_vertices(mesh)
    is_kept = labels <= len(parts)
    return assign_parts(select_vertices(mesh, is_kept), labels[is_kept], parts)


def select_surface(mesh: Mesh, is_kept: Array) -> Mesh:
    """As `select_vertices`, for only the vertices and the triangles."""
    faces = mesh.faces[is_kept[mesh.faces].all(axis=1)]
    return Mesh(mesh.vertices[is_kept], (np.cumsum(is_kept) - 1)[faces], name=mesh.name)


def compute_area_weights(mesh: Mesh) -> Array:
    """Return (V,) weights, with a sum of 1, that give the centroid of the surface."""
    areas = mesh.vertex_areas + np.finfo(float).tiny
    return areas / areas.sum()


def compute_covariance(mesh: Mesh) -> Array:
    """Return the (3, 3) covariance of the surface. It is exact, and so independent of the tessellation."""
    corners = (mesh.vertices - compute_area_weights(mesh) @ mesh.vertices)[mesh.faces]
    points = np.concatenate([corners, corners.sum(axis=1, keepdims=True)], axis=1)
    weights = mesh.face_areas / max(12 * mesh.face_areas.sum(), np.finfo(float).tiny)
    return np.einsum("fci,fcj->ij", points * weights[:, None, None], points)


def find_revolution_axis(mesh: Mesh) -> RevolutionAxis | None:
    """Return the axis about which the outline of `mesh` is a circle or a regular polygon, or None."""
    centre = compute_area_weights(mesh) @ mesh.vertices
    offsets = mesh.vertices - centre
    normal_covariance = mesh.area_vectors.T @ mesh.face_normals
    # Of two equal eigenvalues, the third eigenvector is the axis. A short cylinder may have three in one matrix.
    candidates = []
    for covariance in (compute_covariance(mesh), normal_covariance):
        values, vectors = np.linalg.eigh(covariance)
        lower_gap, upper_gap = np.diff(values) / max(values[2], np.finfo(float).tiny)
        candidates.append((abs(upper_gap - lower_gap), np.roll(vectors.T, 0 if lower_gap > upper_gap else 1, axis=0)))
    axes = max(candidates, key=lambda candidate: candidate[0] > 0.05)[1]
    angles = np.linspace(0, 2 * np.pi, _RADIUS_SAMPLE_COUNT, endpoint=False)
    radial_offsets = offsets @ axes[1:].T
    support = (radial_offsets @ [np.cos(angles), np.sin(angles)]).max(axis=0)
    if support.min() <= _MIN_RADIUS_RATIO * support.max():
        return None
    return RevolutionAxis(centre, axes[0], float(compute_norms(radial_offsets).max()))


def compute_contact_weights(part: Mesh, body_index: SurfaceIndex) -> Array:
    """Return (V,) weights, with a sum of 1, that give the point at which `part` touches a body.

    For a round part, that point lies on its axis.
    """
    distances = body_index.find_closest_points(part.vertices)[1]
    is_in_contact = distances <= distances.min() + _CONTACT_TOLERANCE * part.diagonal
    weights = is_in_contact / is_in_contact.sum()
    if not (axis := find_revolution_axis(part)):
        return weights
    heights = axis.compute_coordinates(part.vertices)[0]
    area_weights = compute_area_weights(part)
    variance = area_weights @ heights**2 + 1e-12 * axis.radius**2
    return area_weights * (1 + heights * (weights @ heights) / variance)


def compute_minimal_rotation(source: Array, target: Array) -> Array:
    """Return the (3, 3) least rotation from the unit vector `source` to `target`, which is not its opposite."""
    skew = np.outer(target, source) - np.outer(source, target)
    return np.eye(3) + skew + skew @ skew / (1 + source @ target)
