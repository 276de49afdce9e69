"""Sharp shading for the creases that other shapes of a hard-surface mesh have on its flat panels."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ..arrays import Array, dot
from .mesh import Mesh
from .topology import compute_edge_keys, find_edges

_MIN_CREASE_ANGLE = np.radians(35)
# An edge with a larger dihedral angle that the artist left smooth stays so.
_MAX_FLAT_ANGLE = np.radians(10)


def mark_sharp_creases(mesh: Mesh, rest_vertices: Array, shapes: Iterable[Array]) -> Mesh:
    """Return `mesh` with `sharp_edge` set where it is flat at `rest_vertices` and creased in any of `shapes`.

    All are (V, 3). A mesh whose own creases are mostly shaded smooth, such as an organic one, is unchanged.
    """
    layout = mesh.polygons
    is_flat_polygon = layout.face_data.get("sharp_face", np.zeros(len(layout.corner_counts))) != 0
    is_marked = layout.edge_data.get("sharp_edge", np.zeros(len(layout.edges))) != 0
    if is_flat_polygon.all() or not (is_flat_polygon.any() or is_marked.any()):
        return mesh
    edges = find_edges(mesh.faces)
    face_pairs = edges.find_half_edge_pairs() // 3
    vertex_pairs = edges.vertices[edges.face_counts == 2]
    polygon_pairs = layout.corner_polygon_indices[layout.triangles[face_pairs, 0]]

    def compute_cosines(vertices: Array) -> Array:
        return dot(*Mesh(vertices, mesh.faces).face_normals[face_pairs.T])

    keys, listed_keys = (
        compute_edge_keys(pairs[:, 0], pairs[:, 1], len(mesh.vertices)) for pairs in (vertex_pairs, layout.edges)
    )
    is_sharp = is_flat_polygon[polygon_pairs].any(axis=1) | np.isin(keys, listed_keys[is_marked])
    rest_cosines = compute_cosines(rest_vertices)
    is_rest_crease = rest_cosines < np.cos(_MIN_CREASE_ANGLE)
    if 2 * is_sharp[is_rest_crease].sum() < is_rest_crease.sum():
        return mesh
    is_new = np.any([compute_cosines(vertices) < np.cos(_MIN_CREASE_ANGLE) for vertices in shapes], axis=0)
    is_new &= ~is_sharp & (rest_cosines > np.cos(_MAX_FLAT_ANGLE)) & (polygon_pairs[:, 0] != polygon_pairs[:, 1])
    added_edges = vertex_pairs[is_new & ~np.isin(keys, listed_keys)].astype(layout.edges.dtype)
    edge_data = {name: np.pad(values, (0, len(added_edges))) for name, values in layout.edge_data.items()}
    edge_data["sharp_edge"] = np.r_[is_marked | np.isin(listed_keys, keys[is_new]), np.ones(len(added_edges), bool)]
    return replace(mesh, layout=replace(layout, edges=np.vstack([layout.edges, added_edges]), edge_data=edge_data))
