"""Selection of a part of a mesh, with its attributes."""

from dataclasses import replace

import numpy as np

from ..arrays import Array
from .mesh import Mesh


def select_vertices(mesh: Mesh, is_kept: Array) -> Mesh:
    """Return the vertices of the (V,) mask `is_kept`, in order, with the polygons and edges that use no others."""
    if is_kept.all():
        return mesh
    vertex_indices = np.cumsum(is_kept) - 1
    layout = mesh.polygons
    polygon_indices = layout.corner_polygon_indices
    is_polygon_kept = np.bincount(polygon_indices, ~is_kept[layout.corner_vertices], len(layout.corner_counts)) == 0
    is_corner_kept = is_polygon_kept[polygon_indices]
    is_edge_kept = is_kept[layout.edges].all(axis=1)
    layout = replace(
        layout,
        corner_counts=layout.corner_counts[is_polygon_kept],
        corner_vertices=vertex_indices[layout.corner_vertices[is_corner_kept]],
        triangles=(np.cumsum(is_corner_kept) - 1)[layout.triangles[is_corner_kept[layout.triangles[:, 0]]]],
        edges=vertex_indices[layout.edges[is_edge_kept]],
        corner_data=_select_rows(layout.corner_data, is_corner_kept),
        face_data=_select_rows(layout.face_data, is_polygon_kept),
        edge_data=_select_rows(layout.edge_data, is_edge_kept),
    )
    colours = mesh.colours
    if colours is not None:
        # With equal corner and vertex counts, `Mesh` interprets the colours as per vertex.
        is_per_corner = mesh.has_corner_colours and is_corner_kept.sum() != is_kept.sum()
        colours = colours[is_corner_kept] if is_per_corner else np.asarray(mesh.vertex_colours)[is_kept]
    return replace(
        mesh,
        vertices=mesh.vertices[is_kept],
        faces=layout.faces,
        colours=colours,
        layout=mesh.layout and layout,
        vertex_data=_select_rows(mesh.vertex_data, is_kept),
        skeleton=mesh.skeleton and mesh.skeleton.select_vertices(is_kept),
    )


def _select_rows(attributes: dict[str, Array], mask: Array) -> dict[str, Array]:
    return {name: values[mask] for name, values in attributes.items()}
