"""Finds welded protrusions, such as a sign that was extruded from a roof: regions that concave creases enclose."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ...arrays import Array, compute_norms, dot, segment_sum
from ...geometry.clean import CleanedMesh
from ...geometry.laplacian import factorise_symmetric
from ...geometry.mesh import Mesh
from ...geometry.topology import label_components
from .parameters import DETECTION

# The largest distance of a footprint's border from its plane, relative to its radius.
_MAX_BORDER_SLOPE = 0.28
# The least mean cosine between the normal of a footprint on a panel and those of the faces around it.
_MIN_PANEL_COSINE = 0.96


@dataclass(frozen=True, eq=False)
class Protrusion:
    """A region of a cleaned mesh, and the footprint that remains without it.

    Attributes:
        is_member_face: (F,) mask of its faces.
        interior_indices: (I,) the vertices that no other face has.
        flattened_positions: (I, 3) those vertices on the footprint.
        is_on_panel: whether the faces around it lie in the plane of its footprint, unlike those around an ear.
        has_flat_footprint: whether its border is nearly planar.
    """

    is_member_face: Array
    interior_indices: Array
    flattened_positions: Array
    is_on_panel: bool
    has_flat_footprint: bool


def find_protrusions(cleaned: CleanedMesh, is_body: Array) -> list[Protrusion]:
    """Return the protrusions of the vertices of `cleaned.mesh` in the (V,) mask `is_body`."""
    mesh = cleaned.mesh
    if not len(mesh.faces):
        return []
    half_edge_pairs = cleaned.edges.find_half_edge_pairs()
    face_pairs = half_edge_pairs // 3
    first_normals, second_normals = mesh.face_normals[face_pairs.T]
    is_crease = dot(first_normals, second_normals) < np.cos(np.radians(DETECTION.min_crease_angle))
    first_centres, second_centres = mesh.vertices[mesh.faces[face_pairs.T]].mean(axis=2)
    is_crease &= dot(first_normals - second_normals, second_centres - first_centres) > 0
    if not is_crease.any():
        return []
    min_area, max_area = np.multiply(DETECTION.protrusion_areas, mesh.face_areas.sum())
    patches = label_components(face_pairs[~is_crease], len(mesh.faces))
    is_small = (np.bincount(patches, mesh.face_areas) <= max_area)[patches] & is_body[mesh.faces[:, 0]]
    # A protrusion may have concave creases of its own.
    regions = label_components(face_pairs[is_small[face_pairs].all(axis=1)], len(mesh.faces))
    areas = np.bincount(regions, mesh.face_areas * is_small)
    vector_areas = compute_norms(segment_sum(regions, mesh.area_vectors, len(areas)))
    is_candidate = (areas >= min_area) & (areas <= max_area)
    is_candidate &= areas >= DETECTION.min_protrusion_area_ratio * vector_areas
    protrusions = (flatten_region(mesh, regions == label) for label in np.flatnonzero(is_candidate))
    return [protrusion for protrusion in protrusions if protrusion and protrusion.has_flat_footprint]


def flatten_region(mesh: Mesh, is_member_face: Array) -> Protrusion | None:
    """Interpolate the region's border harmonically. Return None unless the region rises above that footprint."""
    vertex_count = len(mesh.vertices)
    faces = mesh.faces[is_member_face]
    is_member = np.bincount(faces.ravel(), minlength=vertex_count) > 0
    is_border = is_member & (np.bincount(mesh.faces[~is_member_face].ravel(), minlength=vertex_count) > 0)
    interior = np.flatnonzero(is_member & ~is_border)
    if is_border.sum() < 3 or not len(interior):
        return None
    starts = faces.ravel()
    ends = np.roll(faces, 1, axis=1).ravel()
    adjacency = sparse.csr_array((np.ones(len(starts)), (starts, ends)), (vertex_count, vertex_count))
    adjacency = (adjacency + adjacency.T)[interior]
    laplacian = sparse.diags_array(adjacency.sum(axis=1)) - adjacency[:, interior]
    vertices = mesh.vertices.astype(float)
    vertices[interior] = factorise_symmetric(laplacian).solve(adjacency @ (vertices * is_border[:, None]))
    area_vector = Mesh(vertices, faces).area_vectors.sum(axis=0)
    normal = area_vector / max(float(np.linalg.norm(area_vector)), np.finfo(float).tiny)
    heights = (mesh.vertices[interior] - vertices[interior]) @ normal
    border_offsets = vertices[is_border] - vertices[is_border].mean(axis=0)
    border_slope = np.abs(border_offsets @ normal).max() / compute_norms(border_offsets).max()
    is_raised = heights.max() >= max(DETECTION.min_protrusion_height * mesh.diagonal, -3 * heights.min())
    if not is_raised:
        return None
    is_neighbour = ~is_member_face & (is_border[mesh.faces].sum(axis=1) >= 2)
    is_on_panel = np.mean(mesh.face_normals[is_neighbour] @ normal) >= _MIN_PANEL_COSINE
    return Protrusion(
        is_member_face, interior, vertices[interior], bool(is_on_panel), border_slope <= _MAX_BORDER_SLOPE
    )
