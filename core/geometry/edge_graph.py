"""The connected, weighted graph of a mesh in two shapes, and the Poisson solve that integrates vectors on its edges."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import SuperLU

from ..arrays import Array
from .clean import find_first_equal_rows
from .closest import build_kdtree
from .laplacian import compute_cotangent_weights, factorise_symmetric, iterate_bipartitions
from .mesh import Mesh
from .topology import label_components

# The distance over which loose components are coupled, on a surface of unit area.
_LINK_WIDTH = 0.02
# Lower bounds that keep the system well conditioned for distant components and for vertices without area.
_MIN_LINK_FALLOFF = 1e-6
_MIN_AREA_FRACTION = 1e-3


@dataclass(frozen=True, eq=False)
class EdgeGraph:
    """A connected graph of N nodes and E edges. A node is a group of the V vertices that coincide in both shapes.

    Attributes:
        vertex_nodes: (V,) the node of each vertex.
        node_vertices: (N,) a vertex of each node.
        edges: (E, 2) nodes: the edges of the faces, then the links between loose components.
        weights: (E,) positive cotangent weights, or those of the links.
        areas: (N,) the positive fraction of the surface at each node, averaged over the shapes.
        shapes: (2, N, 3) the positions of the nodes.
    """

    vertex_nodes: Array
    node_vertices: Array
    edges: Array
    weights: Array
    areas: Array
    shapes: Array

    @classmethod
    def from_shapes(cls, faces: Array, start: Array, end: Array) -> Self:
        """Return the graph of (F, 3) `faces` on the finite (V, 3) vertices `start` and `end`. Both have some area."""
        node_vertices, vertex_nodes = np.unique(find_first_equal_rows(np.hstack([start, end])), return_inverse=True)
        node_count = len(node_vertices)
        shapes = np.stack([start[node_vertices], end[node_vertices]]).astype(float)
        meshes = [_scale_to_unit_area(Mesh(shape, vertex_nodes[faces])) for shape in shapes]
        first_weights, second_weights = (
            compute_cotangent_weights(mesh, np.zeros(node_count, int), 0) for mesh in meshes
        )
        surface = sparse.triu((first_weights + second_weights) / 2, 1).tocoo()
        edges = np.column_stack(surface.coords).astype(np.intp)
        areas = np.maximum((meshes[0].vertex_areas + meshes[1].vertex_areas) / 2, _MIN_AREA_FRACTION / node_count)
        links, distances = _link_components(edges, np.hstack([mesh.vertices for mesh in meshes]))
        falloff = np.maximum((1 + (distances / _LINK_WIDTH) ** 2) ** -3, _MIN_LINK_FALLOFF)
        weights = np.concatenate([surface.data, falloff * areas[links[:, 0]] / _LINK_WIDTH**2])
        return cls(vertex_nodes, node_vertices, np.concatenate([edges, links]), weights, areas, shapes)

    @cached_property
    def incidence(self) -> sparse.csr_array:
        """(E, N) the matrix that maps node positions to edge vectors."""
        rows = np.arange(len(self.edges)).repeat(2)
        signs = np.tile([-1.0, 1.0], len(self.edges))
        return sparse.csr_array((signs, (rows, self.edges.ravel())), (len(self.edges), len(self.areas)))

    @cached_property
    def laplacian(self) -> sparse.csr_array:
        """(N, N) positive semi-definite."""
        return self.incidence.T @ sparse.diags_array(self.weights) @ self.incidence

    @cached_property
    def _solver(self) -> SuperLU:
        is_pinned = np.arange(len(self.areas)) == self.areas.argmax()
        return factorise_symmetric(self.laplacian + sparse.diags_array(is_pinned.astype(float)))

    def integrate_edges(self, edge_vectors: Array) -> Array:
        """Return the (N, 3) positions whose edges best match (E, 3) `edge_vectors`. Their translation is arbitrary."""
        return self._solver.solve(self.incidence.T @ (self.weights[:, None] * edge_vectors))


def _scale_to_unit_area(mesh: Mesh) -> Mesh:
    return mesh.with_vertices(mesh.vertices / np.sqrt(mesh.face_areas.sum()))


def _link_components(edges: Array, points: Array) -> tuple[Array, Array]:
    """Return (L, 2) links that connect the graph of `edges`, and their (L,) lengths between the (N, D) `points`.

    As in Borůvka's algorithm, each round links every component but the largest to its neighbours, from all its nodes.
    """
    links = np.zeros((0, 2), np.intp)
    while (labels := label_components(np.concatenate([edges, links]), len(points))).any():
        is_source = labels != np.bincount(labels).argmax()
        nearest = np.zeros(len(points), np.intp)
        min_distances = np.full(len(points), np.inf)
        for candidates, targets in iterate_bipartitions(labels):
            sources = candidates[is_source[candidates]]
            distances, neighbours = build_kdtree(points[targets]).query(points[sources])
            is_nearer = distances < min_distances[sources]
            min_distances[sources[is_nearer]] = distances[is_nearer]
            nearest[sources[is_nearer]] = targets[neighbours[is_nearer]]
        links = np.concatenate([links, np.column_stack([np.flatnonzero(is_source), nearest[is_source]])])
    return links, np.linalg.norm(points[links[:, 0]] - points[links[:, 1]], axis=1)
