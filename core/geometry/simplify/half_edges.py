"""Passes of half-edge collapses, which decimate several shapes of one topology alike and keep its seams.

A wedge is the set of a vertex's corners that have the same UVs and material. A collapse keeps the seams if each wedge
of the removed vertex has an edge to exactly one wedge of the remaining vertex. Arrays have the coordinate axis first.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Self

import numpy as np

from ...arrays import Array
from ..topology import compute_edge_keys
from .collapses import count_edge_faces, has_distinct_vertices, reject_invalid_collapses
from .costs import AccumulatedQuadrics, compute_quadrics, dot_columns
from .passes import compute_max_cost, find_pinching_edges, select_collapses

# The cost of moving a wedge off its seam, relative to that of moving the surface as far along its normal.
_SEAM_WEIGHT = 2
# Above this fraction of rejected collapses only the first shape is checked, as costly collapses would replace them.
_MAX_REJECTED_FRACTION = 0.5
# The fraction of edges that must be able to keep the seams, for them alone to set a pass's maximum cost.
_MIN_REGULAR_FRACTION = 0.05


@dataclass(frozen=True, eq=False)
class HalfEdgeState:
    """A mesh of V vertices and W wedges. Indices are never compacted, and a pass updates the quadrics in place.

    Attributes:
        shapes: the quadrics of the vertices in each shape. Their mean is the geometric error.
        checked_shapes: the (3, V) positions in which no face may flip.
        attributes: the quadrics of the wedges, over position and attributes.
        wedge_vertices: (W,) the current vertex of each wedge.
        wedge_faces: (3, F) wedge indices.
        face_indices: (F,) the original index of each face.
        component_costs: (V,) the cost of removing each vertex's entire connected component.
        blocked_edges: (2, N) half-edges whose collapse was rejected.
    """

    shapes: Sequence[AccumulatedQuadrics]
    checked_shapes: Sequence[Array]
    attributes: AccumulatedQuadrics
    wedge_vertices: Array
    wedge_faces: Array
    face_indices: Array
    component_costs: Array
    blocked_edges: Array = field(default_factory=lambda: np.zeros((2, 0), np.intp))

    @cached_property
    def faces(self) -> Array:
        """(3, F) vertex indices."""
        return self.wedge_vertices[self.wedge_faces]

    def unblock_edges(self) -> Self:
        return replace(self, blocked_edges=self.blocked_edges[:, :0])

    def run_collapse_pass(self, target_face_count: int, evenness: float) -> Self | None:
        """Return the state after one pass toward `target_face_count`, or None if every edge is blocked."""
        vertex_count = len(self.component_costs)
        face_count = self.faces.shape[1]
        edges, edge_face_counts = count_edge_faces(self.faces, vertex_count)
        half_edges = np.hstack([edges, edges[::-1]])
        wedge_pairs, pair_half_edges = self._pair_wedges(edges)
        costs: Array = reduce(np.add, (shape.compute_costs(half_edges) for shape in self.shapes)) / len(self.shapes)
        costs += np.bincount(pair_half_edges, self.attributes.compute_costs(wedge_pairs), len(costs))
        costs[self._find_half_edges(edges, self.blocked_edges)] = np.inf
        costs[np.tile(find_pinching_edges(edges, edge_face_counts, vertex_count), 2)] = np.inf
        if not np.isfinite(costs).any():
            return None
        seam_costs = self._compute_seam_costs(half_edges, wedge_pairs[0], pair_half_edges, evenness)
        costs += seam_costs
        # The threshold ignores the collapses that break a seam, which are the majority on a fragmented UV map.
        regular_costs = np.where(seam_costs > 0, np.inf, costs).reshape(2, -1).min(axis=0)
        directions = costs.reshape(2, -1).argmin(axis=0)
        costs = costs.reshape(2, -1).min(axis=0)
        is_regular = np.isfinite(regular_costs).sum() > _MIN_REGULAR_FRACTION * np.isfinite(costs).sum()
        max_cost = compute_max_cost(regular_costs if is_regular else costs, face_count / target_face_count)
        excess_face_count = face_count - target_face_count
        matching = select_collapses(edges, edge_face_counts, costs, max_cost, vertex_count, excess_face_count)
        selected = matching + edges.shape[1] * directions[matching]

        checked = [(compute_quadrics(points, self.faces, edges[:, :0], 0), points) for points in self.checked_shapes]
        vertex_map, is_rejected = reject_invalid_collapses(checked, self.faces, edges, half_edges[::-1, selected])
        accepted = selected[~is_rejected]
        for shape in self.shapes:
            shape.merge_vertices(half_edges[:, accepted])
        merged_wedges = wedge_pairs[:, np.isin(pair_half_edges, accepted)]
        self.attributes.merge_vertices(merged_wedges)
        wedge_map = np.arange(len(self.wedge_vertices))
        wedge_map[merged_wedges[0]] = merged_wedges[1]

        is_kept = has_distinct_vertices(vertex_map[self.faces])
        is_kept &= self.component_costs[self.faces[0]] >= costs[matching].max()
        is_unchanged = np.bincount(half_edges[:, accepted].ravel(), minlength=vertex_count) == 0
        is_unchanged &= np.bincount(self.faces[:, is_kept].ravel(), minlength=vertex_count) > 0
        blocked_edges = np.hstack([self.blocked_edges, half_edges[:, selected[is_rejected]]])
        return replace(
            self,
            checked_shapes=self.checked_shapes[: 1 if is_rejected.mean() > _MAX_REJECTED_FRACTION else None],
            wedge_vertices=vertex_map[self.wedge_vertices],
            wedge_faces=wedge_map[self.wedge_faces[:, is_kept]],
            face_indices=self.face_indices[is_kept],
            blocked_edges=blocked_edges[:, is_unchanged[blocked_edges].all(axis=0)],
        )

    def _find_half_edges(self, edges: Array, half_edges: Array) -> Array:
        """Return the indices of (2, N) `half_edges` among the sorted (2, E) `edges` followed by their reverses."""
        vertex_count = len(self.component_costs)
        a, b = half_edges
        keys = compute_edge_keys(edges[0], edges[1], vertex_count)
        return np.searchsorted(keys, compute_edge_keys(a, b, vertex_count)) + len(keys) * (a > b)

    def _pair_wedges(self, edges: Array) -> tuple[Array, Array]:
        """Return the (2, N) wedge half-edges that are their wedge's only one along a half-edge, and its (N,) index."""
        wedge_count = len(self.wedge_vertices)
        wedge_edges = count_edge_faces(self.wedge_faces, wedge_count)[0]
        pairs = np.hstack([wedge_edges, wedge_edges[::-1]])
        half_edge_indices = self._find_half_edges(edges, self.wedge_vertices[pairs])
        _, indices, counts = np.unique(
            half_edge_indices * wedge_count + pairs[0], return_index=True, return_counts=True
        )
        return pairs[:, indices[counts == 1]], half_edge_indices[indices[counts == 1]]

    def _compute_seam_costs(
        self, half_edges: Array, paired_wedges: Array, pair_half_edges: Array, evenness: float
    ) -> Array:
        """Return the cost of the wedges that each of `half_edges` would move with their UVs, as they have no pair."""
        points = self.checked_shapes[0]
        wedge_points = points.take(self.wedge_vertices, axis=1)
        wedge_areas = compute_quadrics(wedge_points, self.wedge_faces, half_edges[:, :0], evenness).areas
        vertex_areas = np.bincount(self.wedge_vertices, wedge_areas, points.shape[1])[half_edges[0]]
        areas = vertex_areas - np.bincount(pair_half_edges, wedge_areas[paired_wedges], half_edges.shape[1])
        edge_vectors = points.take(half_edges[1], axis=1) - points.take(half_edges[0], axis=1)
        return _SEAM_WEIGHT * (areas > 1e-9 * vertex_areas) * areas * dot_columns(edge_vectors, edge_vectors)
