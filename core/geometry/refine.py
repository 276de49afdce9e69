"""Refinement to a uniform edge length: loop cuts through quads, edge splits and Delaunay flips among triangles."""

import numpy as np
from scipy import sparse

from ..arrays import Array, compute_norms, cross, dot, normalise_vectors, segment_sum
from .clean import weld_vertices
from .mesh import Mesh
from .subdivide import find_concave_polygons, remap_corners, split_polygon_edges, triangulate_selected_polygons
from .topology import compute_edge_keys, find_edges, label_components, roll_corner_indices

# Each pass splits the edges whose priority is within this factor of the highest, so long edges are split first.
_PRIORITY_RATIO = 1.3
# This factor splits creases and seams one pass early. Otherwise splits of adjacent diagonals would converge on them.
_CREASE_PRIORITY_FACTOR = 1.4
_MAX_FLIP_PASSES = 12
# Two faces are coplanar if their unit normals differ by less.
_COPLANAR_TOLERANCE = 2e-3
# A flip must change interpolated UVs and colours by less.
_ATTRIBUTE_TOLERANCE = 2e-3


def refine_to_edge_length(mesh: Mesh, max_edge_length: float, max_vertex_count: int) -> tuple[Mesh, sparse.csr_array]:
    """Split edges until they are about `max_edge_length` or shorter, or another pass would exceed `max_vertex_count`.

    An edge ring of quads is split as a unit, as are both sides of a seam. UVs, materials and edge data are preserved.
    Return the mesh, with the original vertices first, and the (V', V) prolongation matrix.
    """
    mesh = triangulate_selected_polygons(mesh, find_concave_polygons(mesh) | (mesh.polygons.corner_counts > 4))
    prolongation = sparse.eye_array(len(mesh.vertices), format="csr")
    while True:
        mesh = _flip_to_delaunay(mesh)
        lengths, priorities = _compute_ring_lengths_and_priorities(mesh)
        priorities *= lengths > max_edge_length
        if not priorities.any():
            return mesh, prolongation
        refined_mesh, pass_prolongation = split_polygon_edges(mesh, priorities > priorities.max() / _PRIORITY_RATIO)
        if len(refined_mesh.vertices) > max_vertex_count:
            return mesh, prolongation
        mesh = refined_mesh
        prolongation = pass_prolongation @ prolongation


def _compute_ring_lengths_and_priorities(mesh: Mesh) -> Array:
    """Return (2, C) the mean length and split priority over each half-edge's edge ring, weighted by squared length."""
    layout = mesh.polygons
    vertex_count = len(mesh.vertices)
    next_corners = roll_corner_indices(layout.corner_counts, 1)
    polygon_starts = np.cumsum(layout.corner_counts) - layout.corner_counts
    start_vertices = layout.corner_vertices
    end_vertices = start_vertices[next_corners]

    representatives = weld_vertices(mesh.vertices, mesh.faces)[0]
    welded_keys = compute_edge_keys(representatives[start_vertices], representatives[end_vertices], vertex_count)
    unique_keys, welded_edge_indices = np.unique(welded_keys, return_inverse=True)
    quad_edges = welded_edge_indices[polygon_starts[layout.corner_counts == 4, None] + np.arange(4)]
    opposite_edge_pairs = np.r_[quad_edges[:, ::2], quad_edges[:, 1::2]]
    ring_labels = label_components(opposite_edge_pairs, len(unique_keys))[welded_edge_indices]

    # The polygon normals at an unwelded edge sum to length 2 unless it is a crease or a seam.
    face_polygons = layout.corner_polygon_indices[layout.triangles[:, 0]]
    polygon_normals = normalise_vectors(segment_sum(face_polygons, mesh.area_vectors, len(polygon_starts)))
    edge_indices = np.unique(compute_edge_keys(start_vertices, end_vertices, vertex_count), return_inverse=True)[1]
    normal_sums = segment_sum(edge_indices, polygon_normals[layout.corner_polygon_indices], len(edge_indices))
    is_flat = compute_norms(normal_sums)[edge_indices] > 2 - _COPLANAR_TOLERANCE**2

    lengths = np.nan_to_num(compute_norms(mesh.vertices[start_vertices] - mesh.vertices[end_vertices]))
    priorities = lengths * np.where(is_flat, 1, _CREASE_PRIORITY_FACTOR)
    weights = lengths**2 / np.maximum(np.bincount(ring_labels, lengths**2), np.finfo(float).tiny)[ring_labels]
    return segment_sum(ring_labels, weights[:, None] * np.c_[lengths, priorities], len(unique_keys))[ring_labels].T


def _flip_to_delaunay(mesh: Mesh) -> Mesh:
    """Flip non-Delaunay edges between triangular polygons, where that preserves the surface and its attributes."""
    layout = mesh.polygons
    corner_vertices = layout.corner_vertices
    vertex_count = len(mesh.vertices)
    positions = mesh.vertices[corner_vertices]
    triangle_polygons = np.flatnonzero(layout.corner_counts == 3)
    polygon_starts = np.cumsum(layout.corner_counts) - layout.corner_counts
    initial_triangles = polygon_starts[triangle_polygons, None] + np.arange(3)
    corner_columns = [np.zeros(len(corner_vertices)), *layout.corner_data.values()]
    if mesh.colours is not None:
        corner_columns.append(mesh.colours if mesh.has_corner_colours else mesh.colours[corner_vertices])
    corner_values = np.column_stack(corner_columns)
    face_values = np.column_stack([np.zeros_like(layout.corner_counts), *layout.face_data.values()])[triangle_polygons]
    marked_edge_keys = compute_edge_keys(layout.edges[:, 0], layout.edges[:, 1], vertex_count)

    triangles = initial_triangles.copy()
    is_active = np.ones(len(triangles), bool)
    for _ in range(_MAX_FLIP_PASSES):
        half_edge_pairs = find_edges(corner_vertices[triangles]).find_half_edge_pairs()
        face_pairs, local_corners = np.divmod(half_edge_pairs[is_active[half_edge_pairs // 3].any(axis=1)].T, 3)
        # The triangles (a, b, c) and (d, e, f), where e is at a and d is at b, become (c, a, f) and (f, b, c).
        (a, d), (b, e), (c, f) = (triangles[face_pairs, (local_corners + step) % 3] for step in range(3))
        # The sum is negative if the angles opposite the edge total more than 180 degrees.
        cosine_sums = _compute_cosines(positions, c, a, b) + _compute_cosines(positions, f, a, b)
        candidates = np.flatnonzero((cosine_sums < -1e-3) & (corner_vertices[a] == corner_vertices[e]))
        candidates = candidates[np.argsort(cosine_sums[candidates], kind="stable")]
        face_pairs = face_pairs[:, candidates]
        a, b, c, d, e, f = (corners[candidates] for corners in (a, b, c, d, e, f))

        is_allowed = _is_flip_invisible(positions, corner_values, (a, b, c), (d, e, f))
        is_allowed &= (face_values[face_pairs[0]] == face_values[face_pairs[1]]).all(axis=1)
        edge_keys = compute_edge_keys(corner_vertices[a], corner_vertices[b], vertex_count)
        is_allowed &= ~np.isin(edge_keys, marked_edge_keys)
        if not is_allowed.any():
            break

        # Each triangle takes part in at most one flip per pass: that with the lowest cosine sum.
        face_pairs = face_pairs[:, is_allowed]
        flipped_triangles = np.array([[c, a, f], [f, b, c]])[:, :, is_allowed]
        flip_count = face_pairs.shape[1]
        first_flips = np.full(len(triangles), flip_count)
        np.minimum.at(first_flips, face_pairs.ravel(), np.tile(np.arange(flip_count), 2))
        is_selected = (first_flips[face_pairs] == np.arange(flip_count)).all(axis=0)
        triangles[face_pairs[:, is_selected]] = flipped_triangles[:, :, is_selected].transpose(0, 2, 1)
        is_active = first_flips < flip_count
    corner_indices = np.arange(len(corner_vertices))
    corner_indices[initial_triangles] = triangles
    return remap_corners(mesh, corner_indices, layout, np.arange(len(layout.corner_counts)))


def _compute_cosines(positions: Array, apex: Array, a: Array, b: Array) -> Array:
    """Return the (N,) cosines of the angles (a, apex, b), whose corners index `positions`."""
    return dot(normalise_vectors(positions[a] - positions[apex]), normalise_vectors(positions[b] - positions[apex]))


def _is_flip_invisible(
    positions: Array, values: Array, first_corners: tuple[Array, ...], second_corners: tuple[Array, ...]
) -> Array:
    """Return (N,) whether each triangle pair is coplanar, and a flip preserves its interpolated corner `values`."""
    a, b, c = first_corners
    d, e, f = second_corners

    def compute_normals(p: Array, q: Array, r: Array) -> Array:
        return cross(positions[q] - positions[p], positions[r] - positions[p])

    def compute_area_fractions(normals: Array, other_normals: Array) -> Array:
        areas = compute_norms(normals)
        return (areas / np.maximum(compute_norms(other_normals) + areas, 1e-300))[:, None]

    first_normals = compute_normals(a, b, c)
    second_normals = compute_normals(b, a, f)
    normal_differences = compute_norms(normalise_vectors(first_normals) - normalise_vectors(second_normals))
    # The diagonals intersect at parameter s from b to a, and t from f to c. Both must interpolate the same value there.
    s = compute_area_fractions(compute_normals(f, b, c), compute_normals(c, a, f))
    t = compute_area_fractions(second_normals, first_normals)
    old_edge_values = s * (values[a] - values[b]) + values[b]
    new_edge_offsets = t * (values[c] - values[f])
    intersection_errors = old_edge_values - new_edge_offsets - values[f]
    value_errors = np.abs(np.c_[intersection_errors, values[a] - values[e], values[b] - values[d]]).max(axis=1)
    return (normal_differences < _COPLANAR_TOLERANCE) & (value_errors < _ATTRIBUTE_TOLERANCE)
