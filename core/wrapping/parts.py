"""The parts of a template: the skin that a scan shows, rigid parts under it, and sheets that follow it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from ..arrays import Array, compute_norms, dot, segment_sum
from ..geometry.clean import CleanedMesh, clean_mesh, find_first_equal_rows
from ..geometry.closest import build_kdtree
from ..geometry.laplacian import compute_cotangent_weights
from ..geometry.mesh import Mesh
from ..geometry.sampled_surface import sample_mesh
from ..geometry.similarity import Similarity, compute_centroid_and_radius, fit_similarity
from ..geometry.topology import find_edges, label_components
from ..geometry.visibility import find_occluded_vertices
from .parameters import PARTS

_LINK_CANDIDATE_COUNT = 24


@dataclass(frozen=True, eq=False)
class RigidPart:
    """Occluded solids that move as one, such as an eyeball with its iris, or the teeth with the gums.

    Attributes:
        vertex_indices: in the welded mesh of v vertices.
        centre, radius: the (3,) centroid and the RMS radius.
        distances: (v,) from each skin vertex to the part, in radii. Infinite for other vertices.
    """

    vertex_indices: Array
    centre: Array
    radius: float
    distances: Array
    is_eyeball: bool

    @cached_property
    def contact_weights(self) -> Array:
        """(v,) from 1 for skin that touches the part to 0 for skin that is free of it."""
        distance_range = PARTS.eyelid_distance_range if self.is_eyeball else PARTS.contact_distance_range
        return np.interp(self.distances, distance_range, (1, 0)) ** 2

    def fit_transform(self, rest: Mesh, vertices: Array, is_observed: Array) -> Similarity:
        """Return the similarity that best follows the surrounding skin from `rest` to (v, 3) `vertices`."""
        distances = np.where(is_observed, self.distances, np.inf)
        weights = rest.vertex_areas * np.exp(-(((distances - distances.min()) / PARTS.support_width) ** 2))
        return fit_similarity(rest.vertices, vertices, weights)


@dataclass(frozen=True, eq=False)
class TemplateParts:
    """A template whose welded mesh has v vertices.

    Attributes:
        nearest_welded_indices: (V,) the welded vertex of each source vertex, or the nearest if it has none.
        is_skin: (v,) true in the components that a scan shows.
        is_visible: (v,) true on the skin, except in cavities such as the mouth and the eye sockets.
    """

    welded: CleanedMesh
    nearest_welded_indices: Array
    is_skin: Array
    is_visible: Array
    rigid_parts: tuple[RigidPart, ...]

    @classmethod
    def from_mesh(cls, mesh: Mesh) -> Self:
        welded = _weld_seams(mesh)
        labels = welded.component_labels
        is_visible = ~find_occluded_vertices(welded, sample_mesh(welded, PARTS.visibility_sample_count).cloud)
        is_visible |= not is_visible.any()
        is_skin = (np.bincount(labels, is_visible) > 0)[labels]
        rigid_parts = tuple(_create_rigid_part(welded.mesh, is_skin, group) for group in _group_solids(welded, is_skin))
        nearest_indices = welded.source_to_welded.copy()
        is_removed = nearest_indices < 0
        nearest_indices[is_removed] = build_kdtree(welded.mesh.vertices).query(mesh.vertices[is_removed])[1]
        return cls(welded, nearest_indices, is_skin, is_visible, rigid_parts)

    @property
    def mesh(self) -> Mesh:
        return self.welded.mesh

    @cached_property
    def skin(self) -> Mesh:
        """`mesh` with only the faces of the skin."""
        return Mesh(self.mesh.vertices, self.mesh.faces[self.is_skin[self.mesh.faces[:, 0]]])

    def with_vertices(self, vertices: Array) -> Self:
        """Return these parts with (v, 3) `vertices` as their rest shape."""
        return replace(self, welded=replace(self.welded, mesh=self.mesh.with_vertices(vertices)))

    @cached_property
    def is_rigid(self) -> Array:
        """(v,) true in the rigid parts."""
        is_rigid = np.zeros(len(self.is_skin), bool)
        for part in self.rigid_parts:
            is_rigid[part.vertex_indices] = True
        return is_rigid

    @cached_property
    def edge_lengths(self) -> Array:
        """(v,) the mean length of the edges at each vertex."""
        edges = self.welded.edges.vertices
        lengths = compute_norms(np.subtract(*self.mesh.vertices[edges.T]))
        sums = np.bincount(edges.ravel(), np.repeat(lengths, 2), len(self.is_skin))
        return sums / np.maximum(np.bincount(edges.ravel(), minlength=len(sums)), 1)

    @cached_property
    def surface_weights(self) -> sparse.csr_array:
        """(v, v) cotangent weights."""
        return compute_cotangent_weights(self.mesh, self.welded.component_labels, 0)

    @cached_property
    def skin_weights(self) -> sparse.csr_array:
        """(v, v) `surface_weights`, plus links across narrow gaps of the skin, which keep its sides from crossing."""
        indices = np.flatnonzero(self.is_skin)
        points = self.mesh.vertices[indices]
        normals = self.mesh.vertex_normals[indices]
        labels = self.welded.component_labels[indices]
        ranks = range(1, min(_LINK_CANDIDATE_COUNT, len(indices)) + 1)
        distances, neighbours = build_kdtree(points).query(points, ranks)
        is_opposite = dot(normals[:, None], normals[neighbours]) < -0.5
        is_near = distances < PARTS.link_distance * self.edge_lengths[indices, None]
        is_candidate = is_near & (is_opposite | (labels[:, None] != labels[neighbours]))
        rows = np.flatnonzero(is_candidate.any(axis=1))
        ends = indices[neighbours[rows, is_candidate[rows].argmax(axis=1)]]
        links = sparse.csr_array(
            (np.full(len(rows), PARTS.link_weight), (indices[rows], ends)), self.surface_weights.shape
        )
        return self.surface_weights + links + links.T


def _weld_seams(mesh: Mesh) -> CleanedMesh:
    """As `clean_mesh`, but keep apart the surfaces that only touch, such as a tear line that lies on an eyelid.

    Formats such as glTF split vertices at seams and sharp edges, so that such contacts look like seams.
    """
    layout = mesh.polygons
    position_indices = find_first_equal_rows(mesh.vertices)
    edges = find_edges(position_indices[mesh.faces])
    slots = layout.face_data.get("material_index", np.zeros(len(layout.corner_counts), int))
    half_edge_slots = np.repeat(slots[layout.corner_polygon_indices[layout.triangles[:, 0]]], 3)
    edge_indices = edges.face_edge_indices.ravel()
    # A surface continues across an edge of two faces. Across one of more, it continues only in its own material.
    keys = edge_indices * (slots.max() + 2) + (half_edge_slots + 1) * (edges.face_counts[edge_indices] > 2)
    order = np.argsort(keys, kind="stable")
    starts = mesh.faces.ravel()[order]
    seam_pairs = np.c_[starts[:-1], starts[1:]][np.diff(keys[order]) == 0]
    labels = label_components(np.r_[seam_pairs, mesh.faces[:, :2], mesh.faces[:, 1:]], len(mesh.vertices))
    touching_labels = np.unique(np.c_[labels, labels[position_indices]][labels != labels[position_indices]])
    # A small translation of each such surface keeps it from being welded to the others.
    step = 0.02 * np.median(compute_norms(np.subtract(*mesh.vertices[edges.vertices.T])))
    translations = np.zeros((labels.max() + 1, 3))
    translations[touching_labels] = step * np.random.default_rng(0).normal(size=(len(touching_labels), 3))
    welded = clean_mesh(Mesh(mesh.vertices + translations[labels], mesh.faces, name=mesh.name))
    return replace(welded, mesh=welded.mesh.with_vertices(mesh.vertices[welded.welded_to_source]))


def _group_solids(welded: CleanedMesh, is_skin: Array) -> list[Array]:
    """Return the vertex indices of each group of occluded solids that touch."""
    mesh = welded.mesh
    labels = welded.component_labels
    areas = np.bincount(labels, mesh.vertex_areas)
    normal_lengths = compute_norms(segment_sum(labels[mesh.faces[:, 0]], mesh.area_vectors, len(areas)))
    is_solid = normal_lengths < PARTS.max_solid_mean_normal_length * areas
    boundary = welded.edges.boundary_edges
    boundary_lengths = compute_norms(np.subtract(*mesh.vertices[boundary.T]))
    perimeters = np.bincount(labels[boundary[:, 0]], boundary_lengths, len(areas))
    is_solid &= perimeters**2 < PARTS.max_solid_squared_perimeter_over_area * areas
    indices = np.flatnonzero(is_solid[labels] & ~is_skin)
    if not len(indices):
        return []
    radii = np.sqrt(areas / (4 * np.pi))[labels[indices]]
    points = mesh.vertices[indices]
    distances, neighbours = build_kdtree(points).query(points, range(1, min(_LINK_CANDIDATE_COUNT, len(points)) + 1))
    rows, columns = np.nonzero(distances < PARTS.max_gap * np.maximum(radii[:, None], radii[neighbours]))
    pairs = labels[indices][np.stack([rows, neighbours[rows, columns]], axis=1)]
    group_labels = label_components(pairs, len(areas))[labels[indices]]
    return [indices[group_labels == label] for label in np.unique(group_labels)]


def _create_rigid_part(mesh: Mesh, is_skin: Array, indices: Array) -> RigidPart:
    points = mesh.vertices[indices]
    weights = mesh.vertex_areas[indices]
    centre, radius = compute_centroid_and_radius(points, weights)
    offsets = points - centre
    sphere_centre = np.linalg.lstsq(np.c_[2 * offsets, np.ones(len(points))], dot(offsets, offsets))[0][:3]
    is_eyeball = bool(compute_norms(offsets - sphere_centre).std() < PARTS.max_eyeball_residual * radius)
    distances = np.full(len(mesh.vertices), np.inf)
    distances[is_skin] = build_kdtree(points).query(mesh.vertices[is_skin], eps=0.1)[0] / radius
    return RigidPart(indices, centre, radius, distances, is_eyeball)
