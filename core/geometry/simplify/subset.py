"""The mesh that half-edge collapses leave, and the rows of the original that it keeps."""

from dataclasses import dataclass, replace

import numpy as np

from ...arrays import Array, concatenate_ranges, dot, normalise_vectors
from ..mesh import Mesh, PolygonData
from ..topology import SEAM_SHARP_ANGLE, compute_edge_keys, find_edges
from .half_edges import HalfEdgeState


@dataclass(frozen=True, eq=False)
class MeshSubset:
    """The triangles of a decimated mesh, and the rows of the `original` that its V' vertices and C' corners keep."""

    original: Mesh
    layout: PolygonData
    vertex_indices: Array
    corner_indices: Array

    def select_colours(self, colours: Array | None) -> Array | None:
        """Return the kept rows of (..., V or C, 3) `colours`, which are per vertex or per corner as the original's."""
        indices = self.corner_indices if self.original.has_corner_colours else self.vertex_indices
        return None if colours is None else colours.take(indices, axis=-2)

    def select_vertex_data(self, vertex_data: dict[str, Array]) -> dict[str, Array]:
        return {name: values[self.vertex_indices] for name, values in vertex_data.items()}

    def to_mesh(self) -> Mesh:
        mesh = replace(
            self.original,
            vertices=self.original.vertices[self.vertex_indices],
            faces=self.layout.faces,
            layout=self.layout,
            colours=None,
            vertex_data=self.select_vertex_data(self.original.vertex_data),
        )
        return mesh.with_textured_colours(self.select_colours(self.original.colours), self.original.get_texture_blend())


def create_subset(mesh: Mesh, state: HalfEdgeState, corner_wedges: Array, representatives: Array) -> MeshSubset:
    source = mesh.polygons
    vertex_indices, corner_vertices = np.unique(state.faces.T.ravel(), return_inverse=True)
    corner_indices = _select_corners(mesh, state, corner_wedges)
    polygon_indices = source.corner_polygon_indices[source.triangles[state.face_indices, 0]]
    layout = replace(
        source,
        corner_counts=np.full(len(polygon_indices), 3),
        corner_vertices=corner_vertices,
        triangles=np.arange(len(corner_vertices)).reshape(-1, 3),
        corner_data={name: values[corner_indices] for name, values in source.corner_data.items()},
        face_data={name: values[polygon_indices] for name, values in source.face_data.items()},
    )
    # The vertex that each original one was merged into.
    vertex_map = np.zeros(len(representatives), np.intp)
    vertex_map[source.corner_vertices] = state.wedge_vertices[corner_wedges]
    source_edges, edge_data = _list_marked_edges(mesh, representatives)
    source_keys = compute_edge_keys(vertex_map[source_edges[:, 0]], vertex_map[source_edges[:, 1]], len(vertex_map))
    edges = find_edges(layout.faces).vertices
    keys = compute_edge_keys(vertex_indices[edges[:, 0]], vertex_indices[edges[:, 1]], len(vertex_map))
    _, kept_edges, rows = np.intersect1d(keys, source_keys, return_indices=True)
    edge_data = {name: values[rows] for name, values in edge_data.items()}
    return MeshSubset(
        mesh, replace(layout, edges=edges[kept_edges], edge_data=edge_data), vertex_indices, corner_indices
    )


def _list_marked_edges(mesh: Mesh, representatives: Array) -> tuple[Array, dict[str, Array]]:
    """Return the (E, 2) edges that have data, and that data. A crease at which the vertices were split is sharp."""
    layout = mesh.polygons
    first, second = find_edges(representatives[mesh.faces]).find_half_edge_pairs().T
    half_edges = np.column_stack([mesh.faces.ravel(), np.roll(mesh.faces, -1, axis=1).ravel()])
    is_split = (half_edges[first] != half_edges[second, ::-1]).any(axis=1)
    is_crease = dot(mesh.face_normals[first // 3], mesh.face_normals[second // 3]) < np.cos(SEAM_SHARP_ANGLE)
    creases = half_edges[first[is_split & is_crease]]
    if not len(creases):
        return layout.edges, layout.edge_data
    edge_data = {"sharp_edge": np.zeros(len(layout.edges), bool), **layout.edge_data}
    return np.vstack([creases, layout.edges]), {
        name: np.concatenate([np.full(len(creases), name == "sharp_edge", values.dtype), values])
        for name, values in edge_data.items()
    }


def _select_corners(mesh: Mesh, state: HalfEdgeState, corner_wedges: Array) -> Array:
    """Return (3 F,) for each corner of `state`, the original corner of its wedge with the most similar direction."""
    layout = mesh.polygons
    source_directions = mesh.polygon_centres[layout.corner_polygon_indices] - mesh.vertices[layout.corner_vertices]
    positions = mesh.vertices[state.faces.T]
    directions = (positions.mean(axis=1, keepdims=True) - positions).reshape(-1, 3)
    order = np.argsort(corner_wedges, kind="stable")
    wedges = state.wedge_faces.T.ravel()
    starts = np.searchsorted(corner_wedges[order], wedges)
    counts = np.bincount(corner_wedges)[wedges]
    candidates = order[concatenate_ranges(starts, counts)]
    corners = np.repeat(np.arange(len(wedges)), counts)
    scores = dot(directions[corners], normalise_vectors(source_directions)[candidates])
    # A corner that is still in its original polygon keeps its own values.
    own_polygons = layout.corner_polygon_indices[layout.triangles[state.face_indices, 0]]
    scores[layout.corner_polygon_indices[candidates] == own_polygons[corners // 3]] = np.inf
    return candidates[np.lexsort([scores, corners])[np.cumsum(counts) - 1]]
