"""Decimation passes, each of which collapses many edges. Arrays have the coordinate axis first, as in `costs`."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Protocol, Self

import numpy as np

from ...arrays import Array
from ...errors import InputError
from ..clean import weld_vertices
from ..colour import to_linear, to_srgb
from ..mesh import Mesh
from ..topology import label_components
from .collapses import collapse_edges, count_edge_faces, has_distinct_vertices, select_disjoint_edges
from .costs import compute_edge_vectors, compute_quadrics, cross_columns, dot_columns

# The length that is equivalent to a colour channel's full range, in square roots of the surface area.
_COLOUR_SCALE = 0.02
# The fraction of edges that are candidates in a pass near the target face count.
_MIN_CANDIDATE_FRACTION = 0.15
# The fraction of edges that are candidates in a pass at 16 times the target face count or more.
_MAX_CANDIDATE_FRACTION = 0.7
# Random jitter of the log2 cost order. Without it, the matching on a smooth surface has few edges per pass.
_COST_JITTER_OCTAVES = 2
_MAX_PASSES = 150


class Decimation(Protocol):
    """The state that `run_passes` advances."""

    @property
    def faces(self) -> Array: ...

    def unblock_edges(self) -> Self: ...

    def run_collapse_pass(self, target_face_count: int, evenness: float) -> Self | None: ...


@dataclass(frozen=True, eq=False)
class DecimationState:
    """A welded mesh, normalised to unit area near the origin.

    Attributes:
        source: the original mesh, in whose frame the vertices are `centre + scale * points[:3]`.
        points: (3, V) positions, or (6, V) positions and colours if the colours vary.
        faces: (3, F).
        component_costs: (V,) the cost of removing each vertex's entire connected component.
        blocked_edges: (2, N) edges whose collapse was rejected, and whose vertices have not moved since.
    """

    source: Mesh
    centre: Array
    scale: float
    points: Array
    faces: Array
    component_costs: Array
    blocked_edges: Array = field(default_factory=lambda: np.zeros((2, 0), np.intp))

    @classmethod
    def from_mesh(cls, mesh: Mesh) -> Self:
        points = np.ascontiguousarray(mesh.vertices.T, float)
        faces = np.ascontiguousarray(mesh.faces.T, np.intp)
        is_finite_face = np.isfinite(points).all(axis=0)[faces].all(axis=0)
        faces = _weld_faces(mesh.vertices, faces.compress(is_finite_face, axis=1))
        normals = cross_columns(*compute_edge_vectors(points, faces))
        areas = np.sqrt(dot_columns(normals, normals)) / 2
        scale = math.sqrt(areas.sum())
        if not 0 < scale < math.inf:
            raise InputError(f"{mesh.name}: has no surface to simplify")
        is_used = np.bincount(faces.ravel(), minlength=len(mesh.vertices)) > 0
        points = points.compress(is_used, axis=1)
        faces = (np.cumsum(is_used) - 1)[faces]
        centre = points[:, faces[0, areas.argmax()]]
        points = (points - centre[:, None]) / scale
        component_costs = compute_component_costs(points, faces, areas / scale**2)
        if mesh.vertex_colours is not None and np.ptp(mesh.vertex_colours, axis=0).any():
            points = np.vstack([points, _COLOUR_SCALE * to_srgb(mesh.vertex_colours[is_used]).T])
        return cls(mesh, centre, scale, points, faces, component_costs)

    def to_mesh(self) -> Mesh:
        colours = self.source.colours
        if len(self.points) > 3:
            colours = to_linear(np.ascontiguousarray(self.points[3:].T) / _COLOUR_SCALE)
        elif colours is not None:
            colours = np.tile(colours[0], (self.points.shape[1], 1))
        vertices = np.ascontiguousarray(self.points[:3].T) * self.scale + self.centre
        faces = np.ascontiguousarray(self.faces.T, np.int32)
        return Mesh(vertices, faces, colours, self.source.name, pins=self.source.pins).with_provenance(self.source)

    def unblock_edges(self) -> Self:
        return replace(self, blocked_edges=self.blocked_edges[:, :0])

    def run_collapse_pass(self, target_face_count: int, evenness: float) -> Self | None:
        """Return the state after one pass toward `target_face_count`, or None if every edge is blocked."""
        vertex_count = self.points.shape[1]
        face_count = self.faces.shape[1]
        edges, edge_face_counts = count_edge_faces(self.faces, vertex_count)
        boundary_edges = edges.compress(edge_face_counts != 2, axis=1)
        quadrics = compute_quadrics(self.points, self.faces, boundary_edges, evenness)
        costs = quadrics.compute_collapse_costs(edges)
        costs[find_pinching_edges(edges, edge_face_counts, vertex_count)] = np.inf
        blocked_keys = self.blocked_edges[0] * vertex_count + self.blocked_edges[1]
        costs[np.searchsorted(edges[0] * vertex_count + edges[1], blocked_keys)] = np.inf
        if not np.isfinite(costs).any():
            return None
        max_cost = compute_max_cost(costs, face_count / target_face_count)
        excess_face_count = face_count - target_face_count
        matching = select_collapses(edges, edge_face_counts, costs, max_cost, vertex_count, excess_face_count)
        pairs = edges.take(matching, axis=1)
        points, vertex_map, is_rejected = collapse_edges(quadrics, self.faces, edges, pairs)

        # Collapses cannot remove a component, so a tiny one is deleted once that costs less than a collapse.
        is_kept = vertex_map == np.arange(vertex_count)
        is_kept &= self.component_costs >= min(max_cost, self.component_costs.max())
        is_unmoved = is_kept.copy()
        is_unmoved[pairs[:, ~is_rejected]] = False
        blocked_edges = np.hstack([self.blocked_edges, pairs[:, is_rejected]])
        compact_indices = np.cumsum(is_kept, dtype=np.intp) - 1
        faces = vertex_map[self.faces]
        return replace(
            self,
            points=points.compress(is_kept, axis=1),
            faces=compact_indices[faces.compress(has_distinct_vertices(faces) & is_kept[faces[0]], axis=1)],
            component_costs=self.component_costs[is_kept],
            blocked_edges=compact_indices[blocked_edges[:, is_unmoved[blocked_edges].all(axis=0)]],
        )


def run_passes[State: Decimation](
    state: State, target_face_count: int, evenness: float, report_face_count: Callable[[int], object]
) -> State:
    """Return `state` with at most `target_face_count` faces, or with the fewest that valid collapses reach."""
    stalled_face_count = math.inf
    for _ in range(_MAX_PASSES):
        face_count = state.faces.shape[1]
        if face_count <= target_face_count:
            break
        report_face_count(face_count)
        next_state = state.run_collapse_pass(target_face_count, max(evenness, 1e-9))
        if next_state is not None:
            state = next_state
        elif face_count < 0.99 * stalled_face_count:
            # Retry the blocked edges: the neighbours that blocked them may have moved since.
            state = state.unblock_edges()
            stalled_face_count = face_count
        else:
            break
    return state


def find_pinching_edges(edges: Array, edge_face_counts: Array, vertex_count: int) -> Array:
    """Return an (E,) mask of the interior `edges` between two boundary vertices."""
    is_on_boundary = np.bincount(edges.compress(edge_face_counts != 2, axis=1).ravel(), minlength=vertex_count) > 0
    return is_on_boundary[edges[0]] & is_on_boundary[edges[1]] & (edge_face_counts == 2)


def compute_max_cost(costs: Array, face_ratio: float) -> float:
    """Return the highest of the finite `costs` that a pass accepts, at `face_ratio` times the target face count."""
    finite_costs = costs[np.isfinite(costs)]
    candidate_fraction = np.interp(math.log2(face_ratio), [0, 4], [_MIN_CANDIDATE_FRACTION, _MAX_CANDIDATE_FRACTION])
    return float(np.quantile(finite_costs[:: 1 + len(finite_costs) // 5000], candidate_fraction))


def select_collapses(
    edges: Array, edge_face_counts: Array, costs: Array, max_cost: float, vertex_count: int, excess_face_count: int
) -> Array:
    """Return the indices of disjoint `edges` within `max_cost`, cheapest first, and no more than remove the excess."""
    candidates = np.flatnonzero(costs <= max_cost)
    jitter = np.random.default_rng([vertex_count, len(candidates)]).random(len(candidates))
    positive_costs = np.maximum(costs[candidates], 1e-200)
    log_costs = np.log2(positive_costs) + _COST_JITTER_OCTAVES * jitter
    # numpy radix-sorts 16-bit keys, in linear time.
    candidates = candidates[np.argsort((16 * log_costs).astype(np.int16), kind="stable")]
    matching = candidates[select_disjoint_edges(edges.take(candidates, axis=1), vertex_count)]
    return matching[: np.searchsorted(np.cumsum(edge_face_counts[matching]), excess_face_count) + 1]


def _weld_faces(vertices: Array, faces: Array) -> Array:
    """Return the welded, distinct `faces`. Only those at seams, which are few in a scan, go through `weld_vertices`."""
    edges, edge_face_counts = count_edge_faces(faces, len(vertices))
    is_on_seam = np.bincount(edges.compress(edge_face_counts != 2, axis=1).ravel(), minlength=len(vertices)) > 0
    seam_faces = np.flatnonzero(is_on_seam[faces].any(axis=0))
    is_distinct = np.ones(faces.shape[1], bool)
    representatives, is_distinct[seam_faces], _ = weld_vertices(vertices, faces[:, seam_faces].T)
    welded_faces = representatives[faces]
    return welded_faces.compress(is_distinct & has_distinct_vertices(welded_faces), axis=1)


def compute_component_costs(points: Array, faces: Array, areas: Array) -> Array:
    """Return (V,) the area of each vertex's connected component times its mean squared radius."""
    labels = label_components(np.hstack([faces[:2], faces[1:]]).T, points.shape[1])
    vertex_counts = np.bincount(labels)
    centroids = np.array([np.bincount(labels, coordinates) / vertex_counts for coordinates in points])
    offsets = points - centroids[:, labels]
    face_labels = labels[faces[0]]
    component_areas = np.bincount(face_labels, areas, len(vertex_counts))
    return (component_areas * np.bincount(labels, dot_columns(offsets, offsets)) / vertex_counts)[labels]
