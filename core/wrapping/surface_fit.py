"""As-similar-as-possible fitting of a template's skin to a scan, which preserves the shape of its edge loops."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from ..arrays import Array, dot, project_to_tangent_plane, segment_sum
from ..geometry.closest import build_kdtree
from ..geometry.laplacian import factorise_symmetric
from ..geometry.point_cloud import OrientedPointCloud
from ..geometry.sampled_surface import SampledSurface
from .local_similarity import LocalSimilarities
from .parameters import SURFACE_FIT
from .parts import TemplateParts
from .pin_constraints import PinConstraints


@dataclass(frozen=True, eq=False)
class SurfaceFit:
    """Fits the skin of `parts`, which have v welded vertices, to `scan`, which is in the same frame.

    Attributes:
        control_weights: (v,) factors on the correspondences.
        keeps_contact: whether skin that touches a rigid part moves with it, as eyelids do with an eyeball.
    """

    parts: TemplateParts
    scan: SampledSurface
    control_weights: Array
    pins: PinConstraints
    keeps_contact: bool

    def fit_skin(self, initial_vertices: Array) -> Array:
        """Return the (v, 3) `initial_vertices` with the skin on the scan, and locally similar to its rest shape."""
        vertices = initial_vertices
        for data_weight in SURFACE_FIT.data_weights:
            vertices = self._run_stage(vertices, data_weight, initial_vertices)
        for data_weight in SURFACE_FIT.projection_weights:
            vertices = self._run_stage(vertices, data_weight, None)
        return vertices

    @cached_property
    def _data_weights(self) -> Array:
        return self.control_weights * self.parts.is_visible

    @cached_property
    def _weights(self) -> sparse.csr_array:
        return self.parts.skin_weights[self.parts.is_skin][:, self.parts.is_skin]

    @cached_property
    def _similarities(self) -> LocalSimilarities:
        rest = self.parts.mesh.vertices[self.parts.is_skin]
        return LocalSimilarities(rest, self._weights, SURFACE_FIT.similarity_weight)

    @cached_property
    def _edge_length(self) -> float:
        return float(np.median(self.parts.edge_lengths[self.parts.is_visible]))

    @property
    def _normal_scale(self) -> float:
        return SURFACE_FIT.normal_scale * self._edge_length

    @cached_property
    def _scan_tree(self) -> KDTree:
        return build_kdtree(self.scan.cloud.embed_with_normals(self._normal_scale))

    @cached_property
    def _backward_samples(self) -> OrientedPointCloud:
        return self.scan.cloud.voxel_downsample(self.scan.cloud.estimate_spacing(len(self.scan.cloud.points) // 4))

    @cached_property
    def _is_interior(self) -> Array:
        """(v,) false on the boundary, which a scan that extends past it must not attract."""
        return ~np.isin(np.arange(len(self.control_weights)), self.parts.welded.edges.boundary_edges)

    def _run_stage(self, vertices: Array, data_weight: float, anchors: Array | None) -> Array:
        """Iterate with one `data_weight`. Without (v, 3) `anchors`, the rest shape is the current one."""
        parts = self.parts
        skin = np.flatnonzero(parts.is_skin)
        contact_parts = parts.rigid_parts if self.keeps_contact else ()
        vertices = vertices.copy()
        # The floor determines the position of a component without correspondences.
        weights = data_weight * self._data_weights + 1e-6
        anchor_weights = SURFACE_FIT.anchor_weight * self._data_weights * (anchors is not None)
        contact_weights = [SURFACE_FIT.contact_weight * part.contact_weights for part in contact_parts]
        pin_matrix = self.pins.matrix[:, skin]
        pin_weight = SURFACE_FIT.pin_weight * self.pins.strength
        laplacian = sparse.diags_array(self._weights.sum(axis=1)) - self._weights
        masses = sparse.diags_array(sum(contact_weights, weights + anchor_weights)[skin])
        factorisation = factorise_symmetric(laplacian + masses + pin_weight * pin_matrix.T @ pin_matrix)
        for _ in range(SURFACE_FIT.iteration_count):
            tangential_factor = 0 if anchors is None else SURFACE_FIT.tangential_factor
            matched = vertices + self._compute_offsets(vertices, tangential_factor)
            goals = weights[:, None] * matched
            for part, part_weights in zip(contact_parts, contact_weights, strict=True):
                transform = part.fit_transform(parts.mesh, matched, parts.is_visible)
                goals += part_weights[:, None] * transform(parts.mesh.vertices)
            if anchors is None:
                coordinates = laplacian @ vertices[skin]
            else:
                goals += anchor_weights[:, None] * anchors
                matrices = self._similarities.fit_matrices(vertices[skin])
                coordinates = self._similarities.compute_laplacian_coordinates(matrices)
            pin_goals = pin_weight * (pin_matrix.T @ self.pins.positions)
            vertices[skin] = factorisation.solve(goals[skin] + coordinates + pin_goals)
        return vertices

    def _compute_offsets(self, vertices: Array, tangential_factor: float) -> Array:
        """Return (v, 3) offsets toward the scan, from the closest pairs in position and normal in both directions."""
        indices = np.flatnonzero(self.parts.is_visible)
        mesh = self.parts.mesh.with_vertices(vertices)
        points = vertices[indices]
        source = OrientedPointCloud(points, mesh.vertex_normals[indices], mesh.vertex_areas[indices], points[:, :0])
        embedding = source.embed_with_normals(self._normal_scale)
        falloffs = SURFACE_FIT.falloff * np.maximum(self.parts.edge_lengths[indices], self._edge_length)

        distances, nearest = self._scan_tree.query(embedding, eps=0.5)
        closest = self.scan.cloud.select(nearest)
        is_beyond = self.scan.boundary.is_beyond(points, closest.points, 2 * np.sqrt(closest.areas.mean()))
        sums = _compute_weighted_offsets(source, closest, distances / falloffs, tangential_factor) * ~is_beyond[:, None]

        samples = self._backward_samples
        distances, nearest = build_kdtree(embedding).query(
            samples.embed_with_normals(self._normal_scale), eps=1, distance_upper_bound=2 * np.median(falloffs)
        )
        is_matched = np.append(self._is_interior[indices], False)[nearest]
        nearest = nearest[is_matched]
        samples = samples.select(is_matched)
        pairs = _compute_weighted_offsets(
            source.select(nearest), samples, distances[is_matched] / falloffs[nearest], tangential_factor
        )
        # On a surface that already fits, the samples of a vertex have about its area.
        area_ratios = samples.areas / np.maximum(source.areas[nearest], samples.areas)
        sums += SURFACE_FIT.backward_weight * segment_sum(nearest, pairs * area_ratios[:, None], len(indices))

        offsets = np.zeros_like(vertices)
        total_weights: Array = np.maximum(sums[:, 3:], 1)
        mean_offsets: Array = sums[:, :3] / total_weights
        offsets[indices] = mean_offsets
        return offsets


def _compute_weighted_offsets(
    source: OrientedPointCloud, target: OrientedPointCloud, distances: Array, tangential_factor: float
) -> Array:
    """Return (N, 4): the weighted offsets of N pairs, and their weights, which fall with the relative `distances`."""
    weights = np.exp(-(distances**2)) * np.clip(2 * dot(source.normals, target.normals), 0, 1)
    offsets = target.points - source.points
    offsets -= (1 - tangential_factor) * project_to_tangent_plane(offsets, target.normals)
    return np.c_[offsets * weights[:, None], weights]
