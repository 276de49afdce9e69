"""Midpoint subdivision, which adds vertices without changing the surface."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from ..arrays import Array, cross, dot, freeze_array, segment_sum
from .mesh import Mesh, PolygonData
from .topology import compute_edge_keys, roll_corner_indices

# The child polygons for each pattern of split edges. Index 2 i is corner i, and 2 i + 1 the midpoint of its edge.
_SPLIT_TEMPLATES = {
    (1, 0, 0): [[0, 1, 4], [1, 2, 4]],
    (1, 1, 0): [[1, 2, 3], [0, 1, 3], [0, 3, 4]],
    (1, 1, 1): [[0, 1, 5], [2, 3, 1], [4, 5, 3], [1, 3, 5]],
    (1, 0, 1, 0): [[0, 1, 5, 6], [1, 2, 4, 5]],
}


def subdivide_mesh(mesh: Mesh) -> tuple[Mesh, sparse.csr_array]:
    """Split each triangle into four and every other polygon into quads, preserving UVs, materials and edge data.

    Return the mesh, with the original vertices first, and the (V', V) prolongation matrix.
    """
    mesh = triangulate_selected_polygons(mesh, find_concave_polygons(mesh))
    return split_polygon_edges(mesh, np.ones(len(mesh.polygons.corner_vertices), bool))


def split_polygon_edges(mesh: Mesh, split_mask: Array) -> tuple[Mesh, sparse.csr_array]:
    """Subdivide as `subdivide_mesh` does, but only the half-edges (corner to next corner) in the (C,) `split_mask`.

    The mask may select any edges of a triangle, two opposite edges of a quad, or all edges of a polygon that
    `find_concave_polygons` does not report.
    """
    layout = mesh.polygons
    vertex_count = len(mesh.vertices)
    corner_count = len(split_mask)
    corner_counts = layout.corner_counts
    corner_indices = np.arange(corner_count)
    corner_polygons = layout.corner_polygon_indices
    next_corners = roll_corner_indices(corner_counts, 1)
    split_counts = np.bincount(corner_polygons, split_mask, len(corner_counts))
    is_unsplit = split_counts == 0
    has_centre = (split_counts == corner_counts) & (corner_counts > 3)
    edge_keys = compute_edge_keys(layout.corner_vertices, layout.corner_vertices[next_corners], vertex_count)
    split_keys = np.unique(edge_keys[split_mask])

    # A node is a convex combination of the original corners: C corners, then C edge midpoints, then P polygon centres.
    identity = sparse.eye_array(corner_count, format="csr")
    centre_weights = sparse.csr_array((1 / corner_counts[corner_polygons], (corner_polygons, corner_indices)))
    node_weights = sparse.vstack([identity, (identity + identity[next_corners]) / 2, centre_weights], format="csr")
    midpoint_vertices = vertex_count + np.searchsorted(split_keys, edge_keys)
    centre_vertices = vertex_count + len(split_keys) + has_centre.cumsum() - 1
    node_vertices = np.r_[layout.corner_vertices, midpoint_vertices, centre_vertices]

    child_blocks = _build_child_polygons(layout, split_mask, has_centre, ~is_unsplit & ~has_centre)
    child_corner_counts = np.concatenate([np.full(len(block), block.shape[1]) for block in child_blocks])
    is_unsplit_corner = is_unsplit[corner_polygons]
    corner_nodes = np.concatenate([corner_indices[is_unsplit_corner], *(block.ravel() for block in child_blocks)])
    new_corner_counts = np.r_[corner_counts[is_unsplit], child_corner_counts]
    new_layout = PolygonData.from_polygons(new_corner_counts, node_vertices[corner_nodes].astype(np.int32))
    unsplit_triangles = layout.triangles[is_unsplit_corner[layout.triangles[:, 0]]]
    triangles = new_layout.triangles.copy()
    triangles[: len(unsplit_triangles)] = (is_unsplit_corner.cumsum() - 1)[unsplit_triangles]
    new_layout = replace(new_layout, triangles=freeze_array(triangles, copy=False))
    parent_polygons = corner_polygons[corner_nodes[np.cumsum(new_corner_counts) - new_corner_counts] % corner_count]

    corner_prolongation = node_weights[corner_nodes]
    vertex_indices, first_corners = np.unique(new_layout.corner_vertices, return_index=True)
    vertices_to_corners = sparse.eye_array(vertex_count, format="csr")[layout.corner_vertices]
    added_rows = corner_prolongation[first_corners[vertex_indices >= vertex_count]] @ vertices_to_corners
    prolongation = sparse.vstack([sparse.eye_array(vertex_count), added_rows], format="csr")
    edges, parent_edges = _split_edges(layout.edges, split_keys, vertex_count)
    edge_data = {name: values[parent_edges] for name, values in layout.edge_data.items()}
    new_layout = replace(new_layout, edges=edges, edge_data=edge_data)
    return _transfer_attributes(mesh, new_layout, parent_polygons, corner_prolongation, prolongation), prolongation


def _build_child_polygons(
    layout: PolygonData, split_mask: Array, has_centre: Array, uses_template: Array
) -> list[Array]:
    """Return (N, k) blocks of k-gons, as node indices of `split_polygon_edges`.

    The (P,) masks select the polygons that become quads around their centre, and those that use `_SPLIT_TEMPLATES`.
    """
    corner_count = len(split_mask)
    corner_counts = layout.corner_counts
    corner_polygons = layout.corner_polygon_indices
    polygon_starts = np.cumsum(corner_counts) - corner_counts
    corner_nodes = np.arange(corner_count)
    midpoint_nodes = corner_count + corner_nodes
    centre_nodes = 2 * corner_count + corner_polygons
    previous_midpoint_nodes = midpoint_nodes[roll_corner_indices(corner_counts, -1)]
    quads = np.stack([corner_nodes, midpoint_nodes, centre_nodes, previous_midpoint_nodes], axis=1)
    blocks = [quads[has_centre[corner_polygons]]]
    is_pending = uses_template.copy()
    for pattern, template in _SPLIT_TEMPLATES.items():
        local_corners, is_midpoint = np.divmod(np.array(template), 2)
        for shift in range(len(pattern)):
            starts = polygon_starts[is_pending & (corner_counts == len(pattern)), None]
            corners = starts + np.roll(np.arange(len(pattern)), -shift)
            corners = corners[(split_mask[corners] == pattern).all(axis=1)]
            is_pending[corner_polygons[corners[:, 0]]] = False
            blocks.append(
                np.concatenate(corners[:, local_corners].swapaxes(0, 1) + is_midpoint[:, None] * corner_count)
            )
    return blocks


def find_concave_polygons(mesh: Mesh) -> Array:
    """Return a (P,) mask of the polygons that are not star-shaped about their centre, or have under three corners."""
    layout = mesh.polygons
    corner_polygons = layout.corner_polygon_indices
    polygon_count = len(layout.corner_counts)
    offsets = mesh.vertices[layout.corner_vertices] - mesh.polygon_centres[corner_polygons]
    sector_normals = cross(offsets, offsets[roll_corner_indices(layout.corner_counts, 1)])
    polygon_normals = segment_sum(corner_polygons, sector_normals, polygon_count)
    is_inverted = dot(sector_normals, polygon_normals[corner_polygons]) < 0
    return (np.bincount(corner_polygons, is_inverted, polygon_count) > 0) | (layout.corner_counts < 3)


def triangulate_selected_polygons(mesh: Mesh, polygon_mask: Array) -> Mesh:
    """Return `mesh` with the polygons in the (P,) `polygon_mask` replaced by their triangles."""
    layout = mesh.polygons
    if not (polygon_mask & (layout.corner_counts != 3)).any():
        return mesh
    face_polygons = layout.corner_polygon_indices[layout.triangles[:, 0]]
    face_mask = polygon_mask[face_polygons]
    is_kept_corner = ~polygon_mask[layout.corner_polygon_indices]
    selected_triangles = layout.triangles[face_mask]
    corner_indices = np.r_[np.flatnonzero(is_kept_corner), selected_triangles.ravel()]
    kept_triangles = (is_kept_corner.cumsum() - 1)[layout.triangles[~face_mask]]
    added_triangles = is_kept_corner.sum() + np.arange(selected_triangles.size).reshape(-1, 3)
    corner_counts = np.r_[layout.corner_counts[~polygon_mask], np.full(len(selected_triangles), 3)]
    new_layout = replace(layout, corner_counts=corner_counts, triangles=np.r_[kept_triangles, added_triangles])
    parent_polygons = np.r_[np.flatnonzero(~polygon_mask), face_polygons[face_mask]]
    return remap_corners(mesh, corner_indices, new_layout, parent_polygons)


def remap_corners(mesh: Mesh, corner_indices: Array, layout: PolygonData, parent_polygons: Array) -> Mesh:
    """Return `mesh` with the polygons of `layout`.

    Their corners copy the mesh's (C',) `corner_indices`, and their face data its (P',) `parent_polygons`.
    """
    corner_matrix = sparse.eye_array(len(mesh.polygons.corner_vertices), format="csr")[corner_indices]
    vertex_matrix = sparse.eye_array(len(mesh.vertices), format="csr")
    layout = replace(layout, corner_vertices=mesh.polygons.corner_vertices[corner_indices])
    return _transfer_attributes(mesh, layout, parent_polygons, corner_matrix, vertex_matrix)


def _transfer_attributes(
    mesh: Mesh,
    layout: PolygonData,
    parent_polygons: Array,
    corner_matrix: sparse.csr_array,
    vertex_matrix: sparse.csr_array,
) -> Mesh:
    """Return a mesh of `layout`, interpolated from `mesh` by (C', C) `corner_matrix` and (V', V) `vertex_matrix`."""
    source = mesh.polygons
    layout = replace(
        layout,
        corner_data={name: (corner_matrix @ data).astype(data.dtype) for name, data in source.corner_data.items()},
        face_data={name: data[parent_polygons] for name, data in source.face_data.items()},
        materials=source.materials,
    )
    colour_matrix = corner_matrix if mesh.has_corner_colours else vertex_matrix
    colours = None if mesh.colours is None else colour_matrix @ mesh.colours
    vertices = vertex_matrix @ mesh.vertices
    return replace(mesh, vertices=vertices, faces=layout.faces, colours=colours, layout=layout, vertex_data={})


def _split_edges(edges: Array, split_keys: Array, vertex_count: int) -> tuple[Array, Array]:
    """Return the (E, 2) `edges` with those in `split_keys` halved, and the parent index of each resulting edge."""
    edge_keys = compute_edge_keys(edges[:, 0], edges[:, 1], vertex_count)
    is_split = np.isin(edge_keys, split_keys)
    midpoint_vertices = vertex_count + np.searchsorted(split_keys, edge_keys[is_split])
    halves = [np.stack([edges[is_split, end], midpoint_vertices], axis=1) for end in (0, 1)]
    parent_edges = np.concatenate([np.flatnonzero(mask) for mask in (~is_split, is_split, is_split)])
    return np.concatenate([edges[~is_split], *halves]).astype(np.int32), parent_edges
