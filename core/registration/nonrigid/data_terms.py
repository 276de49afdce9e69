"""The data terms of non-rigid ICP: surface, boundary and landmarks."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from ...arrays import Array, compute_norms, compute_outer_products, dot, normalise_vectors
from ...geometry.boundary import BoundarySamples
from ...geometry.closest import build_kdtree
from ...geometry.point_cloud import OrientedPointCloud
from ..features import COLOUR_COLUMNS, CURVATURE_COLUMNS, PyramidLevel, invert_2x2
from .correspondences import find_correspondences
from .parameters import DATA_TERMS
from .schedule import ResidualStatistics

_DAMPING = DATA_TERMS.damping * np.eye(3, dtype=np.float32)


@dataclass(frozen=True, eq=False)
class QuadraticTerm:
    """A quadratic energy for each of N points: (N, 3, 3) `hessian` blocks and the (N, 3) `negative_gradient`."""

    hessian: Array
    negative_gradient: Array

    def accumulate_at(self, point_indices: Array, weights: Array, point_count: int) -> "QuadraticTerm":
        """Return the sums of the terms, times (N,) `weights`, at their (N,) `point_indices`."""
        entries = weights.astype(self.negative_gradient.dtype), point_indices, np.arange(len(point_indices) + 1)
        summation = sparse.csc_array(entries, (point_count, len(point_indices)))
        hessian = (summation @ self.hessian.reshape(-1, 9)).reshape(-1, 3, 3)
        return QuadraticTerm(hessian, summation @ self.negative_gradient)

    def downweight_outliers(self, outlier_ratio: float) -> "QuadraticTerm":
        """Apply Cauchy weights, which are 0.5 where the squared gradient is `outlier_ratio` times its median."""
        squares = dot(self.negative_gradient, self.negative_gradient)
        weights = 1 / (1 + squares / (outlier_ratio * np.median(squares) + 1e-18))
        return QuadraticTerm(self.hessian * weights[:, None, None], self.negative_gradient * weights[:, None])

    def __add__(self, other: "QuadraticTerm") -> "QuadraticTerm":
        return QuadraticTerm(self.hessian + other.hessian, self.negative_gradient + other.negative_gradient)


class _TangentialFeatureTerm:
    """Moves points along the target, by its feature gradients, toward where the features equal their own."""

    def __init__(self, level: PyramidLevel, columns: slice, scales: Array, weights: Array) -> None:
        gradients = level.feature_gradients[:, :, columns] * scales[columns]
        inverse_metric = invert_2x2(np.eye(2) + gradients @ gradients.mT)
        basis = level.tangents.mT * weights[:, None, None]
        self._columns = columns
        self._hessians = (basis @ (np.eye(2) - inverse_metric) @ level.tangents).astype(np.float32)
        self._feature_to_offset = (basis @ inverse_metric @ gradients * scales[columns]).astype(np.float32)

    def evaluate_at(self, target_indices: Array, residuals: Array, feature_residuals: Array) -> QuadraticTerm:
        """Return the term for N correspondences with (N, 3) `residuals` and (N, D) `feature_residuals`."""
        hessians = self._hessians.take(target_indices, axis=0)
        feature_to_offset = self._feature_to_offset.take(target_indices, axis=0)
        offsets = np.einsum("nab,nb->na", hessians, residuals)
        offsets -= np.einsum("naf,nf->na", feature_to_offset, feature_residuals[:, self._columns])
        return QuadraticTerm(hessians, offsets)


class SurfaceTerm:
    """The symmetric point-to-plane distance to one level of a target, in the joint space of position and features.

    Points slide freely wherever the features are constant.
    """

    def __init__(
        self,
        level: PyramidLevel,
        boundary: BoundarySamples,
        feature_scales: Array,
        curvature_weight: float,
        fine_spacing: float,
    ) -> None:
        """`feature_scales` (D,) convert features to lengths. Curvature was estimated at `fine_spacing`."""
        self._level = level
        self._boundary = boundary
        self._feature_scales = feature_scales
        self._features = level.features[:, : len(feature_scales)].astype(np.float32)
        self._tree = build_kdtree(np.hstack([level.cloud.points, self._features * feature_scales]))
        # Curvature that changes gently, as on a cranium, differs between individuals, and does not locate a point.
        sharpness = ((level.feature_gradients[:, :, CURVATURE_COLUMNS] * fine_spacing) ** 2).sum(axis=(1, 2))
        weights = curvature_weight * sharpness / (sharpness + DATA_TERMS.half_weight_gradient**2)
        self._curvature_term = _TangentialFeatureTerm(level, CURVATURE_COLUMNS, feature_scales, weights)
        self._colour_term = None
        if len(feature_scales) > COLOUR_COLUMNS.start:
            self._colour_term = _TangentialFeatureTerm(level, COLOUR_COLUMNS, feature_scales, np.ones(1))

    def linearise_at(
        self,
        source: OrientedPointCloud,
        source_features: Array,
        source_boundary: BoundarySamples,
        reciprocity_tolerance: float,
        data_weights: Array,
        overlap_indices: Array,
    ) -> tuple[QuadraticTerm, ResidualStatistics]:
        """Return the term at the A points of the deformed `source`, which have (A,) `data_weights`.

        Only the points at `overlap_indices` get correspondences.
        """
        target = self._level.cloud
        spacing = self._level.spacing
        forward_count = len(overlap_indices)
        embedding = np.hstack([source.points, source_features * self._feature_scales])
        pairs = find_correspondences(embedding[overlap_indices], self._tree, reciprocity_tolerance)
        pairs = replace(pairs, source_indices=overlap_indices[pairs.source_indices])
        source_points = source.points.take(pairs.source_indices, axis=0)
        target_points = target.points.take(pairs.target_indices, axis=0)
        is_rejected = np.concatenate(
            [
                self._boundary.is_beyond(source_points[:forward_count], target_points[:forward_count], spacing),
                source_boundary.is_beyond(target.points, source_points[forward_count:], spacing),
            ]
        )
        weights = np.concatenate([source.areas[overlap_indices], target.areas]) * pairs.robust_weights * ~is_rejected
        weights = weights * data_weights[pairs.source_indices] / source.areas.sum()

        residuals = (target_points - source_points).astype(np.float32)
        target_features = self._features.take(pairs.target_indices, axis=0)
        feature_residuals = target_features - source_features.astype(np.float32).take(pairs.source_indices, axis=0)
        # The mean of the two normals makes the distance exact to second order (Rusinkiewicz).
        normals = source.normals.take(pairs.source_indices, axis=0) + target.normals.take(pairs.target_indices, axis=0)
        normals = normalise_vectors(normals.astype(np.float32))
        plane_distances = dot(normals, residuals)
        term = QuadraticTerm(compute_outer_products(normals) + _DAMPING, normals * plane_distances[:, None])
        term += self._curvature_term.evaluate_at(pairs.target_indices, residuals, feature_residuals)
        if self._colour_term:
            colour_term = self._colour_term.evaluate_at(pairs.target_indices, residuals, feature_residuals)
            term += colour_term.downweight_outliers(DATA_TERMS.colour_outlier_ratio)
        return (
            term.accumulate_at(pairs.source_indices, weights, len(embedding)),
            _compute_statistics(weights, plane_distances, target_features, feature_residuals),
        )


def _compute_statistics(
    weights: Array, plane_distances: Array, features: Array, feature_residuals: Array
) -> ResidualStatistics:
    weights = weights / (weights.sum() + 1e-12)
    coarsest_columns = slice(CURVATURE_COLUMNS.stop - 2, CURVATURE_COLUMNS.stop)
    curvatures = features[:, coarsest_columns].mean(axis=1)
    variance = weights @ (curvatures - weights @ curvatures) ** 2
    snr = variance / (weights @ feature_residuals[:, coarsest_columns].mean(axis=1) ** 2 + 0.02 * variance + 1e-4)
    return ResidualStatistics(weights @ np.abs(plane_distances), snr)


def compute_boundary_term(
    source: BoundarySamples, target: BoundarySamples, search_radius: float, data_weights: Array
) -> QuadraticTerm:
    """Return the point-to-line term between boundaries that are parallel within `search_radius`. Holes find none."""
    source_embedding, target_embedding = (
        np.hstack([boundary.points, 2 * search_radius * boundary.conormals]) for boundary in (source, target)
    )
    pairs = find_correspondences(source_embedding, build_kdtree(target_embedding), search_radius)
    sources = pairs.source_indices
    targets = pairs.target_indices
    distances = compute_norms(target_embedding[targets] - source_embedding[sources]) / (2 * search_radius)
    lengths = np.concatenate([source.lengths, target.lengths])
    weights = lengths * pairs.robust_weights * np.exp(-(distances**2)) * data_weights[sources]
    conormals = normalise_vectors(source.conormals[sources] + target.conormals[targets])
    offsets = conormals * dot(conormals, target.points[targets] - source.points[sources])[:, None]
    return QuadraticTerm(compute_outer_products(conormals), offsets).accumulate_at(sources, weights, len(source))


def compute_landmark_term(sources: Array, targets: Array) -> QuadraticTerm:
    """Return the point-to-point term between (L, 3) landmarks. Rows that are NaN in `targets` are free."""
    is_present = np.isfinite(targets).all(axis=1)
    return QuadraticTerm(is_present[:, None, None] * np.eye(3), np.where(is_present[:, None], targets - sources, 0))
