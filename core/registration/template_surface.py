"""The geometry of a template in the working frame: centred, with an RMS radius of 1."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from ..arrays import Array, segment_sum
from ..geometry.clean import CleanedMesh, clean_mesh
from ..geometry.closest import build_kdtree
from ..geometry.displacement_transfer import transfer_displacements
from ..geometry.mesh import Mesh
from ..geometry.sampled_surface import SampledSurface, sample_mesh
from ..geometry.similarity import Similarity, compute_normalisation
from ..geometry.topology import Edges
from .parameters import PYRAMID


@dataclass(frozen=True, eq=False)
class TemplateSurface:
    """A source mesh of V vertices, and the v *active* vertices that are registered.

    Attributes:
        normalisation: from the source's frame to the working frame.
        source_vertices: (V, 3) in the working frame. A non-finite vertex is replaced by the mean of its neighbours.
        welded: the cleaned source.
        active: `welded` without its passive vertices, which are interpolated and not registered.
    """

    normalisation: Similarity
    source_vertices: Array
    welded: CleanedMesh
    active: CleanedMesh

    @classmethod
    def from_mesh(
        cls, source: Mesh, normalisation: Similarity | None = None, passive_vertex_mask: Array | None = None
    ) -> "TemplateSurface":
        cleaned = clean_mesh(source)
        normalisation = normalisation or compute_normalisation(cleaned.mesh.vertices, cleaned.mesh.vertex_areas)
        welded = replace(cleaned, mesh=cleaned.mesh.with_vertices(normalisation(cleaned.mesh.vertices)))
        vertices = _fill_invalid_vertices(normalisation(source.vertices), source.faces)
        if passive_vertex_mask is None:
            return cls(normalisation, vertices, welded, welded)
        active = clean_mesh(source.with_vertices(np.where(passive_vertex_mask[:, None], np.nan, vertices)))
        return cls(normalisation, vertices, welded, active)

    @property
    def mesh(self) -> Mesh:
        """The active mesh at rest."""
        return self.active.mesh

    @cached_property
    def edges(self) -> Edges:
        """The active mesh's edges. Those exposed by removing passive vertices do not count as boundary."""
        edges = self.active.edges
        welded_indices = self.welded.source_to_welded[self.active.welded_to_source]
        on_boundary = np.isin(welded_indices, self.welded.edges.boundary_edges)
        return replace(edges, face_counts=np.where(on_boundary[edges.vertices].all(axis=1), edges.face_counts, 2))

    @cached_property
    def point_count(self) -> int:
        """The number of points that resolve the surface: more for a convoluted one, and fewer for a coarse mesh."""
        mesh = self.welded.mesh
        area_count = int(np.clip(1.5 * mesh.face_areas.sum() / PYRAMID.max_spacing**2, *PYRAMID.point_count_range))
        return min(area_count, max(len(mesh.vertices), PYRAMID.min_point_count))

    @property
    def sample_count(self) -> int:
        return PYRAMID.sampling_ratio * self.point_count

    @cached_property
    def samples(self) -> SampledSurface:
        return sample_mesh(replace(self.active, edges=self.edges), self.sample_count)

    @cached_property
    def _vertex_tree(self) -> KDTree:
        return build_kdtree(self.mesh.vertices)

    @cached_property
    def source_to_nearest_active(self) -> Array:
        """(V,) the active vertex of each source vertex, or the nearest one if it has none."""
        indices = self.active.source_to_welded.copy()
        if (is_passive := indices < 0).any():
            indices[is_passive] = self.find_nearest_vertices(self.source_vertices[is_passive])
        return indices

    def find_nearest_vertices(self, points: Array) -> Array:
        """Return (N,) indices of the active vertices that are nearest to (N, 3) `points`."""
        return self._vertex_tree.query(points)[1]

    def restrict_to_active(self, source_values: Array) -> Array:
        """Return the (v, ...) rows of (V, ...) `source_values` that belong to the active vertices."""
        return source_values[self.active.welded_to_source]

    def extend_to_source(self, vertices: Array, *, approximate: bool = False) -> Array:
        """Return (V, 3) source positions for (v, 3) active `vertices`.

        Passive vertices take interpolated displacements, or with `approximate` that of the nearest active vertex.
        """
        result = vertices[self.active.source_to_welded]
        is_passive = self.active.source_to_welded < 0
        if is_passive.any():
            rest = self.source_vertices[is_passive]
            displacements = vertices - self.mesh.vertices
            if approximate:
                nearest_indices = self.source_to_nearest_active[is_passive]
                result[is_passive] = rest + displacements[nearest_indices]
            else:
                result[is_passive] = rest + transfer_displacements(self.mesh, displacements[None], rest)[0]
        return result


def _fill_invalid_vertices(vertices: Array, faces: Array) -> Array:
    is_valid = np.isfinite(vertices).all(axis=1)
    if is_valid.all():
        return vertices
    homogeneous = np.where(is_valid[:, None], np.c_[vertices, is_valid], 0)
    sums = segment_sum(faces.ravel(), np.repeat(homogeneous[faces].sum(axis=1), 3, axis=0), len(vertices))
    counts = np.maximum(sums[:, 3:], 1)
    means = sums[:, :3] / counts
    return np.where(is_valid[:, None], vertices, means)
