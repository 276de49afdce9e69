"""Nearest-neighbour and closest-point queries."""

from typing import Any

import numpy as np
from scipy.spatial import KDTree

from ..arrays import Array, compute_norms, dot
from ..threads import get_thread_count
from .mesh import Mesh
from .surface_points import SurfacePoints, sample_surface

# Point-triangle pairs that are evaluated at once.
_PAIRS_PER_BATCH = 50_000
# The nominal number of samples that are indexed in addition to the face centroids.
_EXTRA_SAMPLE_COUNT = 20_000
# The limit, in a uniform mesh, on the area-weighted mean of the squared longest edge over the median face area.
_MAX_UNIFORM_SIZE_RATIO = 12
# A mesh with fewer faces is treated as non-uniform.
_MIN_UNIFORM_FACE_COUNT = 200
# The candidate count of the second search in a non-uniform mesh.
_RETRY_CANDIDATE_COUNT = 16
# Fewer queries do not repay the start of a thread.
_MIN_QUERIES_PER_THREAD = 1000


class _ThreadedKDTree(KDTree):
    def query(self, x: Any, *arguments: Any, **options: Any) -> Any:
        thread_count = min(get_thread_count(), np.size(x) // (self.m * _MIN_QUERIES_PER_THREAD))
        return super().query(x, *arguments, **{"workers": max(thread_count, 1), **options})


def build_kdtree(points: Array) -> KDTree:
    """Return a k-d tree of (N, D) `points`, with the options that are fastest to build and to query near a surface."""
    return _ThreadedKDTree(points, leafsize=16, balanced_tree=False, compact_nodes=False)


def sample_farthest_points(points: Array, sample_count: int) -> Array:
    """Return the indices of `sample_count` of the (N, D) `points`, by farthest-point sampling from index 0."""
    offsets = points - points[0]
    squared_norms = dot(offsets, offsets)
    min_squared_distances = np.full(len(points), np.inf)
    indices = [0]
    while len(indices) < sample_count:
        squared_distances = squared_norms + squared_norms[indices[-1]] - offsets @ (2 * offsets[indices[-1]])
        np.minimum(min_squared_distances, squared_distances, out=min_squared_distances)
        indices.append(int(min_squared_distances.argmax()))
    return np.array(indices)


def compute_closest_barycentrics(points: Array, a: Array, b: Array, c: Array) -> Array:
    """Return (..., 3) barycentric coordinates of the closest point to each of `points` on its triangle (a, b, c)."""
    ab = b - a
    ac = c - a
    ap = points - a
    # Dot products of those vectors, named by their end points.
    bb = dot(ab, ab)
    bc = dot(ab, ac)
    cc = dot(ac, ac)
    pb = dot(ap, ab)
    pc = dot(ap, ac)
    tiny = np.finfo(bb.dtype).tiny
    with np.errstate(all="ignore"):
        determinant: Array = bb * cc - bc * bc
        u = (cc * pb - bc * pc) / determinant
        v = (bb * pc - bc * pb) / determinant
        is_inside = (u >= 0) & (v >= 0) & (u + v <= 1) & (determinant > 1e-12 * bb * cc)
        # The parameter of the closest point on each edge.
        t_ab = np.clip(pb / (bb + tiny), 0, 1)
        t_ac = np.clip(pc / (cc + tiny), 0, 1)
        t_bc = np.clip((pc - pb - bc + bb) / np.maximum(bb - 2 * bc + cc, tiny), 0, 1)
    t_cb = 1 - t_bc
    # The squared distance to each edge, minus the common term |ap|^2.
    cost_ab = t_ab * (t_ab * bb - 2 * pb)
    cost_ac = t_ac * (t_ac * cc - 2 * pc)
    cost_bc = t_cb * (t_cb * bb - 2 * pb) + t_bc * (t_bc * cc - 2 * pc) + 2 * t_cb * t_bc * bc
    conditions = [is_inside, cost_ab <= np.minimum(cost_ac, cost_bc), cost_ac <= cost_bc]
    u = np.select(conditions, [u, t_ab, 0], t_cb)
    v = np.select(conditions, [v, 0, t_ac], t_bc)
    return np.stack([1 - u - v, u, v], axis=-1)


class SurfaceIndex:
    """Closest-point queries on a mesh. The candidates are the faces of the nearest samples in a k-d tree.

    The result is exact on uniform meshes. On others, a point that projects onto an edge is retried with more
    candidates.
    """

    def __init__(self, mesh: Mesh) -> None:
        self.mesh = mesh
        a, b, c = mesh.vertices.take(mesh.faces.T, axis=0)
        areas = mesh.face_areas
        squared_diameters = np.maximum.reduce([compute_norms(a - b), compute_norms(b - c), compute_norms(c - a)]) ** 2
        self._is_non_uniform = (
            len(areas) < _MIN_UNIFORM_FACE_COUNT
            or squared_diameters @ areas > _MAX_UNIFORM_SIZE_RATIO * np.median(areas) * areas.sum()
        )
        # The centroid represents a large or elongated triangle poorly, so those get extra samples.
        squared_spacing = min(
            4 * np.median(squared_diameters),
            (1 if self._is_non_uniform else 8) * squared_diameters.sum() / _EXTRA_SAMPLE_COUNT,
        )
        extra_counts = np.maximum(squared_diameters / squared_spacing - 1, 0)
        extra_counts = np.where(areas > 0, np.nan_to_num(extra_counts), 0)
        total_extra_count = int(min(extra_counts.sum(), _EXTRA_SAMPLE_COUNT + len(areas)))
        samples = (a + b + c) / 3
        self._sample_faces = np.arange(len(areas))
        if total_extra_count:
            extra_samples = sample_surface(mesh, total_extra_count, extra_counts / np.where(extra_counts > 0, areas, 1))
            samples = np.concatenate([samples, extra_samples.interpolate_positions(mesh)])
            self._sample_faces = np.concatenate([self._sample_faces, extra_samples.face_indices])
        self._tree = build_kdtree(samples)

    def find_closest_points(self, points: Array, candidate_count: int = 8) -> tuple[SurfacePoints, Array]:
        """Return the closest surface points to the (N, 3) finite `points`, and the (N,) distances to them."""
        face_indices, weights, distances = self._query_in_batches(points, candidate_count)
        if self._is_non_uniform:
            retry_indices = np.flatnonzero(weights.min(axis=1) < 1e-9)
            retried = self._query_in_batches(points[retry_indices], max(candidate_count, _RETRY_CANDIDATE_COUNT))
            face_indices[retry_indices], weights[retry_indices], distances[retry_indices] = retried
        return SurfacePoints(face_indices, weights), distances

    def _query_in_batches(self, points: Array, candidate_count: int) -> tuple[Array, ...]:
        candidate_count = min(candidate_count, len(self._sample_faces))
        batches = np.array_split(points, 1 + len(points) * candidate_count // _PAIRS_PER_BATCH)
        results = [self._query_batch(batch, candidate_count) for batch in batches]
        return tuple(map(np.concatenate, zip(*results, strict=True)))

    def _query_batch(self, points: Array, candidate_count: int) -> tuple[Array, Array, Array]:
        """Return the face index, barycentric coordinates and distance of each point's closest candidate."""
        sample_indices = self._tree.query(points, candidate_count)[1].reshape(-1, candidate_count)
        face_indices = self._sample_faces[sample_indices]
        a, b, c = self.mesh.vertices.take(np.moveaxis(self.mesh.faces.take(face_indices, axis=0), -1, 0), axis=0)
        weights = compute_closest_barycentrics(points[:, None], a, b, c)
        distances = compute_norms(weights[..., :1] * a + weights[..., 1:2] * b + weights[..., 2:] * c - points[:, None])
        closest = np.arange(len(points)), distances.argmin(axis=1)
        return face_indices[closest], weights[closest], distances[closest]


def compute_surface_distance(a: Mesh, b: Mesh, sample_count: int = 10_000) -> float:
    """Return the symmetric mean distance between two surfaces, in their units."""
    total = 0.0
    for source, target in ((a, b), (b, a)):
        samples = sample_surface(source, sample_count).interpolate_positions(source)
        total += float(SurfaceIndex(target).find_closest_points(samples)[1].mean())
    return total / 2
