"""The shape that defines the rest pose, prepared once for all the shapes that are compared with it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra
from scipy.sparse.linalg import SuperLU

from ..arrays import Array, compute_norms
from ..geometry.closest import SurfaceIndex, sample_farthest_points
from ..geometry.edge_graph import EdgeGraph
from ..geometry.laplacian import factorise_symmetric
from ..geometry.mesh import Mesh
from ..geometry.parts import label_part_vertices
from ..geometry.point_cloud import OrientedPointCloud
from ..geometry.support import find_soles, find_support
from ..geometry.surface_points import sample_surface
from ..geometry.symmetry import MirrorPlane, fit_principal_mirror_plane
from .parameters import REST_SHAPE


@dataclass(frozen=True, eq=False)
class Mirror:
    """A mirror `plane`, and the (N, N) `matrix` that interpolates at the mirror image of each node."""

    plane: MirrorPlane
    matrix: sparse.csr_array

    def reflect_shape(self, positions: Array) -> Array:
        """Return the mirror image of the shape with (N, 3) `positions`, with left and right nodes exchanged."""
        return self.plane.reflect_points(self.matrix @ positions)


class RestShape:
    """A mesh of V vertices in the rest pose, welded to N nodes.

    Attributes:
        graph: its connected graph of E edges.
        mesh: its nodes and faces, scaled to unit area.
        edge_lengths: (E,) in `mesh`.
        is_skin: (V,) true on the body, and false on its parts.
    """

    def __init__(self, mesh: Mesh) -> None:
        self._source = mesh
        self.faces = mesh.faces
        self.graph = EdgeGraph.from_shapes(mesh.faces, mesh.vertices, mesh.vertices)
        self.mesh = self.weld_shape(mesh.vertices)
        self.edge_lengths = compute_norms(self.graph.incidence @ self.mesh.vertices)
        self.length_matrix = self.build_edge_matrix(self.edge_lengths + 1e-12)
        self.is_skin = label_part_vertices(mesh) == 0
        self._smoothers: dict[float, SuperLU] = {}

    def weld_shape(self, vertices: Array) -> Mesh:
        """Return the mesh of the nodes of a shape with (V, 3) `vertices`, centred and scaled to unit area."""
        positions = vertices[self.graph.node_vertices].astype(float)
        mesh = Mesh(positions - positions.mean(axis=0), self.graph.vertex_nodes[self.faces])
        return mesh.with_vertices(mesh.vertices / np.sqrt(mesh.face_areas.sum()))

    def build_edge_matrix(self, values: Array) -> sparse.csr_array:
        """Return the symmetric (N, N) matrix with the (E,) `values`."""
        matrix = sparse.csr_array((values, self.graph.edges.T), (len(self.graph.areas),) * 2)
        return matrix + matrix.T

    def find_nearest_seeds(self, seeds: Array) -> Array:
        """Return (N,) the geodesically nearest of the nodes `seeds`."""
        return dijkstra(self.length_matrix, False, seeds, True, min_only=True)[2]

    def smooth_values(self, values: Array, width: float) -> Array:
        """Return (N, D) `values`, diffused over a geodesic distance of `width`."""
        areas = self.graph.areas
        if width not in self._smoothers:
            self._smoothers[width] = factorise_symmetric(sparse.diags_array(areas) + width**2 * self.graph.laplacian)
        return self._smoothers[width].solve(areas[:, None] * values)

    @cached_property
    def patch_labels(self) -> Array:
        """(N,) a partition into geodesic Voronoi cells of similar size."""
        mesh = self.mesh
        count = min(REST_SHAPE.patch_count, 1 + len(mesh.vertices) // REST_SHAPE.min_patch_node_count)
        seeds = sample_farthest_points(np.hstack([mesh.vertices, 0.3 * mesh.vertex_normals / np.sqrt(count)]), count)
        return np.unique(self.find_nearest_seeds(seeds), return_inverse=True)[1]

    @cached_property
    def bone_labels(self) -> Array | None:
        """(N,) a partition by the bone with the largest weight, if the mesh has a rig."""
        skeleton = self._source.skeleton
        if not skeleton or not skeleton.weights.any():
            return None
        weights = skeleton.weight_matrix[self.graph.node_vertices]
        nearest_skinned = self.find_nearest_seeds(np.flatnonzero(weights.sum(axis=1)))
        return np.unique(weights.argmax(axis=1)[nearest_skinned], return_inverse=True)[1]

    @cached_property
    def stance(self) -> tuple[Array, list[Array]] | None:
        """The (3,) up direction and the nodes of each sole, if the mesh stands on legs."""
        support = find_support(self._source)
        if not support or not support.has_legs:
            return None
        return support.normal, find_soles(self.mesh, support.normal)

    @cached_property
    def mirror(self) -> Mirror | None:
        """That of `mesh`, if it is bilateral."""
        samples = sample_surface(self.mesh, REST_SHAPE.mirror_sample_count)
        plane, symmetric_fraction = fit_principal_mirror_plane(OrientedPointCloud.from_samples(self.mesh, samples))
        if symmetric_fraction < REST_SHAPE.min_symmetric_fraction:
            return None
        images = SurfaceIndex(self.mesh).find_closest_points(plane.reflect_points(self.mesh.vertices))[0]
        return Mirror(plane, images.build_interpolation_matrix(self.mesh))


def build_membership_matrix(labels: Array) -> sparse.csr_array:
    """Return the (R, N) indicator matrix of R regions, for (N,) `labels`."""
    return sparse.csr_array((np.ones(len(labels)), (labels, np.arange(len(labels)))))
