"""Mesh repair: vertex welding, consistent winding, and removal of invalid elements and outlier components."""

from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Array, compute_norms, dot, freeze_array, segment_sum
from ..errors import InputError
from .closest import build_kdtree
from .mesh import Mesh
from .topology import Edges, compute_consistent_signs, find_edges, label_components

# An outlier component lies further from the median point than this multiple of the surface's 80th percentile.
_OUTLIER_DISTANCE_RATIO = 3
# The distance within which boundary vertices are welded, as a fraction of the median boundary edge length.
_WELD_TOLERANCE = 1e-3


@dataclass(frozen=True, eq=False)
class CleanedMesh:
    """A welded, consistently wound mesh of V vertices, with index maps to and from its source.

    Attributes:
        component_labels: (V,) the connected component of each vertex.
        source_to_welded: the index in `mesh` of each source vertex, or -1 if it was removed.
        welded_to_source: (V,) the source index of each vertex.
        notes: a message for each repair, except welding, which nearly every mesh needs.
    """

    mesh: Mesh
    edges: Edges
    component_labels: Array
    source_to_welded: Array
    welded_to_source: Array
    notes: tuple[str, ...]


def clean_mesh(mesh: Mesh) -> CleanedMesh:
    """Remove non-finite vertices, duplicate faces and outlier components, weld seams, and orient faces outward.

    A mesh without faces stays a point cloud.
    """
    vertex_count = len(mesh.vertices)
    is_finite = np.isfinite(mesh.vertices).all(axis=1)
    notes = [] if is_finite.all() else [f"ignored {(~is_finite).sum()} invalid vertices"]
    vertices = freeze_array(np.where(is_finite[:, None], mesh.vertices, 0.0), copy=False)
    face_indices = np.flatnonzero(is_finite[mesh.faces].all(axis=1))
    representatives, is_distinct, edges = weld_vertices(vertices, mesh.faces[face_indices])
    face_indices = face_indices[is_distinct]
    surface = Mesh(vertices, representatives[mesh.faces[face_indices]])
    areas = surface.vertex_areas if len(mesh.faces) else is_finite.astype(float)
    if (len(mesh.faces) and not surface.face_areas.any()) or np.count_nonzero(areas) < 3:
        raise InputError(f"{mesh.name}: has no surface" if vertex_count else f"{mesh.name}: is empty")

    component_labels = label_components(edges.vertices, vertex_count)
    is_inlier = ~_find_outlier_vertices(vertices, areas, component_labels)
    if areas[~is_inlier].any():
        notes.append("ignored distant outlier components")
        is_inlier_face = is_inlier[surface.faces[:, 0]]
        face_indices = face_indices[is_inlier_face]
        surface = Mesh(vertices, surface.faces[is_inlier_face])
        edges = find_edges(surface.faces)
    is_flipped = _find_flipped_faces(surface, edges) if len(face_indices) else np.zeros(0, bool)
    if is_flipped.any():
        notes.append("flipped all faces outward" if is_flipped.all() else f"flipped {is_flipped.sum()} faces outward")

    is_used = is_finite & is_inlier
    if len(face_indices):
        is_used = np.bincount(surface.faces.ravel(), minlength=vertex_count) > 0
    compact_indices = np.where(is_used, np.cumsum(is_used) - 1, -1)
    source_to_welded = compact_indices[representatives]
    oriented_faces: Array = np.where(is_flipped[:, None], surface.faces[:, ::-1], surface.faces)
    faces = compact_indices[oriented_faces]
    colours = mesh.colours
    layout = None
    if mesh.has_corner_colours:
        triangles = mesh.polygons.triangles[face_indices]
        triangles = np.where(is_flipped[:, None], triangles[:, ::-1], triangles)
        corner_vertices = np.maximum(source_to_welded[mesh.polygons.corner_vertices], 0)
        layout = replace(mesh.polygons, corner_vertices=corner_vertices, triangles=triangles)
    elif colours is not None:
        colours = colours[is_used]
    face_edge_indices = np.where(is_flipped[:, None], edges.face_edge_indices[:, [1, 0, 2]], edges.face_edge_indices)
    return CleanedMesh(
        mesh=Mesh(vertices[is_used], faces, colours, mesh.name, layout, mesh.pins),
        edges=Edges(compact_indices[edges.vertices], face_edge_indices, edges.face_counts),
        component_labels=np.unique(component_labels[is_used], return_inverse=True)[1],
        source_to_welded=source_to_welded,
        welded_to_source=np.flatnonzero(is_used),
        notes=tuple(notes),
    )


def weld_vertices(vertices: Array, faces: Array) -> tuple[Array, Array, Edges]:
    """Merge the coincident vertices of boundary and non-manifold edges.

    Return the (V,) index of each vertex's representative, an (F,) mask of the `faces` that neither repeat a vertex nor
    duplicate an earlier face, and the edges of those faces.
    """
    representatives = np.arange(len(vertices))
    is_distinct = np.ones(len(faces), bool)
    is_triangle_soup = len(faces) and np.bincount(faces.ravel()).max() == 1
    edges = None if is_triangle_soup else find_edges(faces)
    is_on_seam = np.ones(len(vertices), bool)
    if edges is not None:
        is_on_seam = np.bincount(edges.vertices[edges.face_counts != 2].ravel(), minlength=len(vertices)) > 0
    seam_vertices = np.flatnonzero(is_on_seam)
    representatives[seam_vertices] = seam_vertices[find_first_equal_rows(vertices[seam_vertices])]
    seam_faces = np.flatnonzero(is_on_seam[faces].any(axis=1))

    def update_topology() -> Edges:
        """Update `is_distinct` from `representatives`, and return the edges of the distinct faces."""
        welded_faces = representatives[faces]
        sorted_faces = np.sort(welded_faces[seam_faces], axis=1)
        is_first = find_first_equal_rows(sorted_faces) == np.arange(len(seam_faces))
        is_distinct[seam_faces] = is_first & np.diff(sorted_faces).all(axis=1)
        if edges is not None and is_distinct.all() and (representatives[seam_vertices] == seam_vertices).all():
            return edges
        return find_edges(welded_faces[is_distinct])

    welded_edges = update_topology()
    pairs = _find_nearly_coincident_pairs(vertices, welded_edges.boundary_edges)
    if len(pairs):
        labels = label_components(pairs, len(vertices))
        representatives[:] = np.unique(labels, return_index=True)[1][labels[representatives]]
        welded_edges = update_topology()
    return representatives, is_distinct, welded_edges


def _find_nearly_coincident_pairs(vertices: Array, boundary_edges: Array) -> Array:
    """Return (N, 2) pairs of vertices of the (B, 2) `boundary_edges` that differ only by rounding error.

    Exporters leave such seams between materials.
    """
    boundary_edges = boundary_edges[np.isfinite(vertices[boundary_edges]).all(axis=(1, 2))]
    if not len(boundary_edges):
        return boundary_edges
    boundary_vertices = np.unique(boundary_edges)
    starts, ends = vertices[boundary_edges.T]
    tolerance = _WELD_TOLERANCE * np.median(compute_norms(starts - ends))
    return boundary_vertices[build_kdtree(vertices[boundary_vertices]).query_pairs(tolerance, output_type="ndarray")]


def find_first_equal_rows(rows: Array) -> Array:
    """Return, for each of the (N, D) `rows`, the index of the first row that equals it."""
    order = np.lexsort(rows.T)
    is_group_start = np.ones(len(rows), bool)
    is_group_start[1:] = np.diff(rows.take(order, axis=0), axis=0).any(axis=1)
    first_indices = np.empty_like(order)
    first_indices[order] = order[is_group_start][np.cumsum(is_group_start) - 1]
    return first_indices


def _find_outlier_vertices(vertices: Array, areas: Array, component_labels: Array) -> Array:
    """Return a (V,) mask of the components that lie entirely beyond `_OUTLIER_DISTANCE_RATIO`."""
    cumulative_areas = np.cumsum(areas)
    samples = vertices[np.searchsorted(cumulative_areas, (np.arange(1000) + 0.5) / 1000 * cumulative_areas[-1])]
    centre = np.median(samples, axis=0)
    max_distance = _OUTLIER_DISTANCE_RATIO * np.quantile(compute_norms(samples - centre), 0.8)
    is_in_range = compute_norms(vertices - centre) <= max_distance
    return (np.bincount(component_labels, is_in_range) == 0)[component_labels]


def _find_flipped_faces(mesh: Mesh, edges: Edges) -> Array:
    """Return an (F,) mask of the faces to reverse, so that the winding is consistent and normals point outward.

    A patch with a clear majority winding keeps it, because the inner wall of a shell correctly faces inward.
    """
    face_count = len(mesh.faces)
    half_edge_pairs = edges.find_half_edge_pairs()
    is_inconsistent = np.equal(*mesh.faces.ravel()[half_edge_pairs].T)
    centres = mesh.vertices.take(mesh.faces.T, axis=0).mean(axis=0)
    signs = np.ones(face_count)
    if is_inconsistent.any():
        patch_labels, signs = compute_consistent_signs(half_edge_pairs // 3, is_inconsistent, face_count)
        signed_areas = np.bincount(patch_labels, signs * mesh.face_areas)
        has_mixed_winding = np.abs(signed_areas) < 0.6 * np.bincount(patch_labels, mesh.face_areas)
        scores = compute_orientation_score(centres, signs[:, None] * mesh.area_vectors, patch_labels)
        signs *= np.where(np.where(has_mixed_winding, scores, signed_areas) < 0, -1, 1)[patch_labels]
    mesh_score = compute_orientation_score(centres, signs[:, None] * mesh.area_vectors, np.zeros(face_count, int))[0]
    is_inside_out = mesh_score < -0.05
    return (signs < 0) != is_inside_out


def compute_orientation_score(points: Array, area_vectors: Array, patch_labels: Array) -> Array:
    """Return the normalised signed volume of each patch about its centroid: from -1 (inward) to 1 (outward).

    `points` and `area_vectors` are (N, 3) surface elements.
    """
    tiny = np.finfo(float).tiny
    areas = compute_norms(area_vectors)
    patch_count = int(patch_labels.max()) + 1
    patch_areas = np.maximum(np.bincount(patch_labels, areas), tiny)
    centroids = segment_sum(patch_labels, points * areas[:, None], patch_count) / patch_areas[:, None]
    offsets = points - centroids[patch_labels]
    normalisers = np.maximum(np.bincount(patch_labels, areas * compute_norms(offsets)), tiny)
    return np.bincount(patch_labels, dot(offsets, area_vectors)) / normalisers
