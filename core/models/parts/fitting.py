"""Pairs parts, and fits one to another so that it stays round or keeps its flat faces."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from ...arrays import Array
from ...geometry.closest import SurfaceIndex
from ...geometry.mesh import Mesh
from ...geometry.parts import (
    RevolutionAxis,
    compute_area_weights,
    compute_covariance,
    compute_minimal_rotation,
    find_revolution_axis,
)
from ...geometry.similarity import fit_similarity
from ...geometry.surface_points import sample_surface
from .parameters import MATCHING

# A shape is a ball, whose axis is arbitrary, if its least and greatest extents have a larger ratio.
_BALL_EXTENT_RATIO = 0.9
# The weight of the previous iterate in affine ICP. It determines the map normal to a flat part.
_AFFINE_DAMPING = 1e-4
_MIN_EXTENT = 1e-3


@dataclass(frozen=True, eq=False)
class PartFit:
    """The (P, 3) `vertices` of a part on its counterpart, and their RMS distance over the counterpart's diagonal."""

    vertices: Array
    residual: float
    is_round: bool = False


def pair_parts(
    shapes: Sequence[Mesh], centres: Sequence[Array], targets: Sequence[Mesh], diagonal: float
) -> dict[int, int]:
    """Return the index in `targets` for each of `shapes` that has one. `centres` are their (3,) expected centroids."""
    if not shapes or not targets:
        return {}
    extents, target_extents = (np.array([_compute_extents(mesh) for mesh in meshes]) for meshes in (shapes, targets))
    radii, target_radii = (np.linalg.norm(values, axis=1, keepdims=True) for values in (extents, target_extents))
    distances = cdist(centres, [compute_centroid(target) for target in targets])
    costs = distances / (radii + target_radii.T + MATCHING.position_tolerance * diagonal)
    costs += 0.6 * np.abs(np.log(radii / target_radii.T)) + cdist(extents / radii, target_extents / target_radii)
    rows, columns = linear_sum_assignment(np.minimum(costs, MATCHING.max_match_cost))
    is_matched = costs[rows, columns] < MATCHING.max_match_cost
    return dict(zip(rows[is_matched].tolist(), columns[is_matched].tolist(), strict=True))


def compute_centroid(mesh: Mesh, vertices: Array | None = None) -> Array:
    """Return the (3,) centroid of the surface of `mesh`, or where other (V, 3) `vertices` take that point."""
    return compute_area_weights(mesh) @ (mesh.vertices if vertices is None else vertices)


def _compute_extents(mesh: Mesh) -> Array:
    """Return the (3,) standard deviations along the principal axes, in increasing order. None is 0."""
    variances = np.linalg.eigvalsh(compute_covariance(mesh))
    return np.sqrt(np.maximum(variances, _MIN_EXTENT**2 * variances[2] + np.finfo(float).tiny))


def fit_part(source: Mesh, target: Mesh, estimate: Array | None = None) -> PartFit:
    """Map `source` onto `target`, which has about the same orientation, or else that of the (P, 3) `estimate`.

    Between round parts, the map scales along and about the axis. Between others it is affine.
    """
    rotations = [np.eye(3)]
    if estimate is not None:
        rotations.append(fit_similarity(source.vertices, estimate, compute_area_weights(source)).rotation)
    source_axis = find_revolution_axis(source)
    if source_axis and (target_axis := find_revolution_axis(target)):
        vertices = _map_round_part(source, source_axis, target, target_axis)
        return PartFit(vertices, _AffineIcp(source, target).compute_residual(vertices), is_round=True)
    icp = _AffineIcp(source, target)
    best = None
    for rotation in rotations:
        fit = icp.fit_from(_match_moments(source.with_vertices(source.vertices @ rotation.T), target))
        best = fit if not best or fit.residual < 0.7 * best.residual else best
        if best.residual <= MATCHING.rigid_residual:
            break
    assert best
    return best


def _map_round_part(source: Mesh, axis: RevolutionAxis, target: Mesh, target_axis: RevolutionAxis) -> Array:
    """Return the vertices of `source`, turned no more than its axis needs, with the radius and width of `target`."""
    target_extents = _compute_extents(target)
    cosine = float(axis.direction @ target_axis.direction)
    direction = np.copysign(1, cosine) * target_axis.direction
    is_ball = any(
        extents[0] > _BALL_EXTENT_RATIO * extents[2] for extents in (_compute_extents(source), target_extents)
    )
    # Parallel axles stay exactly parallel, so that the wheel of every blend spins true.
    if abs(cosine) > np.cos(np.radians(MATCHING.max_snap_angle)) or (is_ball and abs(cosine) < 0.9):
        target_heights = (target.vertices - target_axis.centre) @ (direction if abs(cosine) > 0.9 else axis.direction)
        direction = axis.direction
    else:
        target_heights = (target.vertices - target_axis.centre) @ direction
    heights, radial_offsets = axis.compute_coordinates(source.vertices)
    heights = target_heights.min() + np.ptp(target_heights) * (heights - heights.min()) / max(np.ptp(heights), 1e-300)
    radial_offsets = radial_offsets @ compute_minimal_rotation(axis.direction, direction).T
    return target_axis.centre + np.outer(heights, direction) + radial_offsets * (target_axis.radius / axis.radius)


def _match_moments(source: Mesh, target: Mesh) -> Array:
    """Return the vertices of `source` under the least affine map that gives it the moments of `target`."""

    def raise_matrix(matrix: Array, exponent: float) -> Array:
        values, vectors = np.linalg.eigh(matrix)
        return (vectors * np.maximum(values, _MIN_EXTENT**4 * values[2]) ** exponent) @ vectors.T

    # The optimal transport map between two Gaussians. A floor under the variances keeps a flat part flat.
    covariance, target_covariance = (
        matrix + _MIN_EXTENT * np.trace(matrix) * np.eye(3) for matrix in map(compute_covariance, (source, target))
    )
    root = raise_matrix(covariance, 0.5)
    inverse_root = raise_matrix(covariance, -0.5)
    linear = inverse_root @ raise_matrix(root @ target_covariance @ root, 0.5) @ inverse_root
    return (source.vertices - compute_centroid(source)) @ linear + compute_centroid(target)


class _AffineIcp:
    """Symmetric iterative closest points between a part and its counterpart."""

    def __init__(self, source: Mesh, target: Mesh) -> None:
        self._source = source
        self._samples = sample_surface(source, MATCHING.fit_sample_count)
        self._target_index = SurfaceIndex(target)
        self._target_points = sample_surface(target, MATCHING.fit_sample_count).interpolate_positions(target)

    def _find_pairs(self, vertices: Array) -> tuple[Array, Array]:
        """Return (N, 3) points on the source with these `vertices`, and their partners on the target."""
        mesh = Mesh(vertices, self._source.faces)
        points = self._samples.interpolate_positions(mesh)
        partners = self._target_index.find_closest_points(points)[0].interpolate_positions(self._target_index.mesh)
        reverse_points = SurfaceIndex(mesh).find_closest_points(self._target_points)[0].interpolate_positions(mesh)
        return np.vstack([points, reverse_points]), np.vstack([partners, self._target_points])

    def _measure_pairs(self, points: Array, partners: Array) -> float:
        return float(np.sqrt(3 * np.mean((points - partners) ** 2))) / self._target_index.mesh.diagonal

    def compute_residual(self, vertices: Array) -> float:
        return self._measure_pairs(*self._find_pairs(vertices))

    def fit_from(self, vertices: Array) -> PartFit:
        """Return the affine image of the (P, 3) `vertices` that fits best, until an iteration gains little."""
        best = PartFit(vertices, np.inf)
        for _ in range(MATCHING.fit_iteration_count):
            points, partners = self._find_pairs(vertices)
            residual = self._measure_pairs(points, partners)
            if residual > 0.95 * best.residual:
                break
            best = PartFit(vertices, residual)
            centre = points.mean(axis=0)
            offsets = points - centre
            gram = offsets.T @ offsets
            errors = partners - points
            step = np.linalg.solve(gram + _AFFINE_DAMPING * np.trace(gram) * np.eye(3), offsets.T @ errors)
            vertices = vertices + (vertices - centre) @ step + errors.mean(axis=0)
        return best
