"""Interpolation between two shapes of a mesh, in which whatever rotates keeps its size.

Each edge rotates with the surface around it while the rest of its change is linear, and a Poisson solve joins the
edges (after Alexa et al. 2000 and Xu et al. 2006). No deformation gradient is inverted, so faces may be degenerate.
"""

import numpy as np

from ..arrays import Array, compute_norms, dot
from .edge_graph import EdgeGraph
from .floor_contact import FloorContact
from .mesh import Mesh
from .rotation_field import RotationField

# Nodes that travel less than this fraction of the diagonal determine the translation.
_ANCHOR_DISTANCE = 0.02
# A point is on the floor within this fraction of the diagonal.
_FLOOR_TOLERANCE = 0.01
# A surface of unit area that encloses less is a sheet.
_MIN_VOLUME = 0.003
# The limit on the logarithm of the scale factor that trades the error of the area against that of the volume.
_MAX_VOLUME_CORRECTION = 0.04


class ShapeInterpolator:
    """The path from the mesh `start` to the same mesh with (V, 3) `end_vertices`.

    With the (3,) unit vector `up`, shapes that stand on one floor stay on it. Without area, the path is linear.
    """

    def __init__(self, start: Mesh, end_vertices: Array, up: Array | None = None) -> None:
        self.start = start
        self.end = start.with_vertices(end_vertices)
        self._graph = None
        if not all(0 < mesh.face_areas.sum() < np.inf and np.isfinite(mesh.vertices).all() for mesh in self._ends):
            return
        graph = EdgeGraph.from_shapes(start.faces, start.vertices, end_vertices)
        self._graph = graph
        self._rotations = RotationField.from_graph(graph)
        self._inverse_rotations = self._rotations.compute_matrices(np.ones(len(graph.areas))).mT
        self._edge_vectors = np.hstack([graph.incidence @ shape for shape in graph.shapes])
        distances = compute_norms(graph.shapes[1] - graph.shapes[0]) / (_ANCHOR_DISTANCE * start.diagonal)
        self._anchor_weights = graph.areas / (1 + distances**2) ** 2
        self._floor = None if up is None else FloorContact.from_graph(graph, up, _FLOOR_TOLERANCE * start.diagonal)

    @property
    def _ends(self) -> tuple[Mesh, Mesh]:
        return self.start, self.end

    def blend_linearly(self, fraction: float | Array) -> Array:
        """Return the (V, 3) vertices of a straight shape key, at a scalar or a (V,) `fraction`."""
        weights = np.reshape(fraction, (-1, 1))
        return (1 - weights) * self.start.vertices + weights * self.end.vertices

    def compute_vertices(self, fraction: float | Array) -> Array:
        """Return the (V, 3) vertices at `fraction` of the path, from 0 to 1. A (V,) array gives each vertex's own."""
        graph = self._graph
        vertices = self.blend_linearly(fraction)
        if graph is None or np.max(fraction) == 0 or np.min(fraction) == 1:
            return vertices
        fractions = np.broadcast_to(fraction, len(vertices))[graph.node_vertices]
        linear_positions = vertices[graph.node_vertices]
        positions = graph.integrate_edges(self._interpolate_edges(graph, fractions))
        if np.ndim(fraction) == 0:
            positions *= self._compute_scale(self.start.with_vertices(positions[graph.vertex_nodes]), float(fraction))
        positions += np.average(linear_positions - positions, axis=0, weights=self._anchor_weights)
        if self._floor:
            positions = self._floor.apply_constraint(positions, linear_positions, fractions.mean())
        return positions[graph.vertex_nodes]

    def _interpolate_edges(self, graph: EdgeGraph, fractions: Array) -> Array:
        """Return (E, 3) edge vectors at the nodes' (N,) `fractions`."""
        rotations = self._rotations.compute_matrices(fractions)
        weights = fractions[:, None, None]
        matrices = np.concatenate([(1 - weights) * rotations, weights * rotations @ self._inverse_rotations], axis=2)
        first, second = (np.einsum("eab,eb->ea", matrices[nodes], self._edge_vectors) for nodes in graph.edges.T)
        return (first + second) / 2

    def _compute_scale(self, mesh: Mesh, fraction: float) -> float:
        """Return the factor that brings the area and the volume of `mesh` nearest to the blends of those of the ends.

        Only faces that have area at both ends count, so that a part that grows from nothing does not inflate the rest.
        """
        start_areas, end_areas = (end.face_areas for end in self._ends)
        expected_areas = (1 - fraction) * start_areas + fraction * end_areas
        weights = np.minimum(start_areas / start_areas.sum(), end_areas / end_areas.sum())
        is_common = weights > 0
        if not is_common.any():
            return 1
        area_ratio = np.average(mesh.face_areas[is_common] / expected_areas[is_common], weights=weights[is_common])
        log_scale = -np.log(area_ratio) / 2
        meshes = (*self._ends, mesh)
        volumes = np.array([compute_volume(member) for member in meshes])
        areas = np.array([member.face_areas.sum() for member in meshes])
        if (volumes * np.sign(volumes[0]) > _MIN_VOLUME * areas**1.5).all():
            volume_error = np.log(volumes[2] / np.interp(fraction, (0, 1), volumes[:2])) + 3 * log_scale
            # This makes the two errors equal and opposite: scaling changes area by its square, and volume by its cube.
            log_scale -= np.clip(volume_error / 5, -_MAX_VOLUME_CORRECTION, _MAX_VOLUME_CORRECTION)
        return float(np.exp(log_scale))


def compute_volume(mesh: Mesh) -> float:
    """Return the signed volume of `mesh`. Its holes are closed by cones to its centroid."""
    centroid = np.average(mesh.vertices, axis=0, weights=mesh.vertex_areas)
    return float(dot(mesh.vertices[mesh.faces[:, 0]] - centroid, mesh.area_vectors).sum() / 3)
