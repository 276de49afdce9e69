"""Snapping of a fine mesh's edges to the colour borders of another surface, so that the borders stay sharp."""

import numpy as np

from ..arrays import Array, compute_norms, compute_outer_products, dot, expand_ranges, normalise_vectors, segment_sum
from .clean import CleanedMesh, clean_mesh, find_first_equal_rows
from .closest import build_kdtree
from .colour_sampling import ColourSampler, is_colour_border
from .mesh import Mesh

# Snapping needs a mesh with at least this many times the faces of the source.
_MIN_FACE_COUNT_RATIO = 4
# The search radius for a border, in square roots of the area-weighted mean face area.
_SEARCH_RADIUS_FACTOR = 2.5
# The weight of a vertex's distance from the planes of its faces, relative to its distance from the border.
_PLANE_WEIGHT = 10
# The weight of a vertex's displacement, relative to its distance from the border.
_DAMPING_WEIGHT = 0.02
# A vertex that covers less of its distance to the border is not moved, and the border is blurred there.
_MIN_SNAP_FRACTION = 0.7
# The fraction of its area that a polygon must keep.
_MIN_AREA_FRACTION = 0.08


def snap_to_colour_borders(mesh: Mesh, source: Mesh) -> Array:
    """Return the (V, 3) vertices of `mesh`, which lies on `source`, with those next to a colour border moved onto it.

    No vertex leaves its facet or crease, or flips a polygon. None moves unless both meshes have corner colours.
    """
    is_fine_enough = len(mesh.faces) >= _MIN_FACE_COUNT_RATIO * len(source.faces)
    if not (mesh.has_corner_colours and source.has_corner_colours and is_fine_enough):
        return mesh.vertices
    cleaned_source = clean_mesh(source)
    layout = mesh.polygons
    corner_polygons = layout.corner_polygon_indices
    vertex_count = len(mesh.vertices)
    representatives = find_first_equal_rows(mesh.vertices)
    corner_vertices = representatives[layout.corner_vertices]
    welded_mesh = Mesh(mesh.vertices, representatives[mesh.faces])

    areas = mesh.face_areas
    search_radius = _SEARCH_RADIUS_FACTOR * np.sqrt(areas @ areas / areas.sum())
    border_points = _sample_colour_borders(cleaned_source, search_radius / 40)
    distances, nearest_indices = build_kdtree(border_points).query(mesh.vertices, distance_upper_bound=search_radius)
    is_near_border = np.isfinite(distances)

    # Each polygon takes the colour at its centre. A vertex whose polygons differ in colour belongs on the border.
    is_near_polygon = np.bincount(corner_polygons, is_near_border[corner_vertices]) > 0
    polygon_colours = np.zeros((len(is_near_polygon), 3))
    sampler = ColourSampler(cleaned_source.mesh)
    polygon_colours[is_near_polygon] = sampler.sample_colours(mesh.polygon_centres[is_near_polygon])[0]
    corner_colours = polygon_colours[corner_polygons]
    reference_colours = np.zeros((vertex_count, 3))
    reference_colours[corner_vertices] = corner_colours
    is_different = is_colour_border(reference_colours[corner_vertices], corner_colours)
    is_border_vertex = (np.bincount(corner_vertices, is_different, vertex_count) > 0) & is_near_border

    offsets = border_points[nearest_indices[is_border_vertex]] - mesh.vertices[is_border_vertex]
    hessians = (
        _PLANE_WEIGHT * _compute_plane_quadrics(welded_mesh, is_border_vertex)
        + compute_outer_products(normalise_vectors(offsets))
        + _DAMPING_WEIGHT * np.eye(3)
    )
    steps = np.linalg.solve(hessians, (1 + _DAMPING_WEIGHT) * offsets[..., None])[..., 0]
    reaches_border = dot(steps, offsets) > _MIN_SNAP_FRACTION * dot(offsets, offsets)
    displacements = np.zeros((vertex_count, 3))
    displacements[is_border_vertex] = steps * reaches_border[:, None]
    displacements = _reject_collapsing_displacements(
        welded_mesh, corner_polygons[layout.triangles[:, 0]], displacements
    )
    return mesh.vertices + displacements[representatives]


def _sample_colour_borders(source: CleanedMesh, spacing: float) -> Array:
    """Return (N, 3) points, at most `spacing` apart, on the edges whose two faces differ in colour."""
    mesh = source.mesh
    half_edges, opposite_half_edges = source.edges.find_half_edge_pairs().T
    face_colours = np.asarray(mesh.colours)[mesh.face_colour_indices]
    start_colours = face_colours.reshape(-1, 3)
    end_colours = np.roll(face_colours, -1, axis=1).reshape(-1, 3)
    border_half_edges = half_edges[is_colour_border(start_colours[half_edges], end_colours[opposite_half_edges])]
    border_edges = source.edges.vertices[source.edges.face_edge_indices.ravel()[border_half_edges]]
    starts, ends = mesh.vertices[border_edges.T]
    segment_counts = np.maximum(np.ceil(compute_norms(ends - starts) / spacing), 1)
    edge_indices, steps = expand_ranges(np.zeros_like(segment_counts), segment_counts)
    return starts[edge_indices] + (ends - starts)[edge_indices] * (steps / segment_counts[edge_indices])[:, None]


def _compute_plane_quadrics(mesh: Mesh, vertex_mask: Array) -> Array:
    """Return (N, 3, 3) quadrics of the mean squared distance from the face planes at the (V,) `vertex_mask`."""
    face_indices, corner_indices = vertex_mask[mesh.faces].nonzero()
    vertex_indices = mesh.faces[face_indices, corner_indices]
    vertex_areas = mesh.vertex_areas[vertex_indices]
    one_ring_areas = np.maximum(3 * vertex_areas, np.finfo(float).tiny)
    weights = mesh.face_areas[face_indices] / one_ring_areas
    quadrics = weights[:, None] * compute_outer_products(mesh.face_normals[face_indices]).reshape(-1, 9)
    return segment_sum(vertex_indices, quadrics, len(vertex_mask))[vertex_mask].reshape(-1, 3, 3)


def _reject_collapsing_displacements(mesh: Mesh, face_polygons: Array, displacements: Array) -> Array:
    """Return the (V, 3) `displacements` with the longest in each collapsing polygon zeroed, until none collapses.

    `face_polygons` (F,) is the polygon index of each face.
    """
    is_displaced_face = displacements.any(axis=1)[mesh.faces].any(axis=1)
    is_affected = (np.bincount(face_polygons, is_displaced_face) > 0)[face_polygons]
    mesh = Mesh(mesh.vertices, mesh.faces[is_affected])
    face_polygons = face_polygons[is_affected]
    displacements = displacements.copy()
    min_areas = _MIN_AREA_FRACTION * np.bincount(face_polygons, mesh.face_areas)[face_polygons]
    while True:
        signed_areas = dot(mesh.with_vertices(mesh.vertices + displacements).area_vectors, mesh.face_normals)
        polygon_areas = np.bincount(face_polygons, signed_areas)[face_polygons]
        faces = mesh.faces[(polygon_areas < min_areas) | (signed_areas < -min_areas)]
        rejected_vertices = faces[np.arange(len(faces)), compute_norms(displacements[faces]).argmax(axis=1)]
        if not displacements[rejected_vertices].any():
            return displacements
        displacements[rejected_vertices] = 0
