"""Linear discriminant analysis with a shrinkage estimate of the pooled covariance and uniform class priors.

The shrinkage coefficient is the oracle approximating shrinkage, as computed by scikit-learn's `oas`.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..arrays import Array, segment_sum
from ..progress import ProgressCallback, Status, ignore_progress

_MIN_SHRINKAGE = 1e-6
# The weight, in specimens, with which the mean variance of all features is blended into each feature's variance.
_VARIANCE_PRIOR_COUNT = 2


@dataclass(frozen=True, eq=False)
class LinearDiscriminant:
    """A discriminant for C classes, trained on (N, F) `features` with (N,) zero-based `class_indices`.

    The shrinkage target is the diagonal of the covariance if `standardise`, and otherwise a multiple of the identity.
    """

    features: Array
    class_indices: Array
    standardise: bool

    @cached_property
    def class_counts(self) -> Array:
        """(C,) the number of samples in each class."""
        return np.bincount(self.class_indices)

    @cached_property
    def class_means(self) -> Array:
        """(C, F) the mean features of each class."""
        return segment_sum(self.class_indices, self.features, len(self.class_counts)) / self.class_counts[:, None]

    @cached_property
    def _residuals(self) -> Array:
        return self.features - self.class_means[self.class_indices]

    @cached_property
    def _scatter(self) -> Array:
        """The (F, F) within-class scatter matrix if N > F, and otherwise its factor, the (N, F) residuals."""
        return self._residuals.T @ self._residuals if self._has_more_samples_than_features else self._residuals

    @property
    def _has_more_samples_than_features(self) -> bool:
        return len(self.features) > self.features.shape[1]

    def compute_squared_distances(self, features: Array) -> Array:
        """Return (M, C) squared Mahalanobis distances from (M, F) `features` to the class means."""
        dof_count = len(self.features) - len(self.class_means)
        distances = [
            self._compute_squared_norms(features - mean, self._scatter, dof_count) for mean in self.class_means
        ]
        return np.stack(distances, axis=1)

    def compute_leave_one_out_distances(self, progress: ProgressCallback = ignore_progress) -> Array:
        """Return (N, C) squared Mahalanobis distances of each training sample, under the discriminant of the others."""
        sample_count = len(self.features)
        class_count = len(self.class_means)
        distances = np.empty((sample_count, class_count))
        for index, (class_index, residual) in enumerate(zip(self.class_indices, self._residuals, strict=True)):
            progress(Status(index / sample_count, "Leaving one out"))
            remaining_count = self.class_counts[class_index] - 1
            mean_shift = residual / max(remaining_count, 1)
            if self._has_more_samples_than_features:
                scatter = self._scatter - np.outer(residual, residual + mean_shift)
            else:
                residuals = self._residuals + np.outer(self.class_indices == class_index, mean_shift)
                scatter = np.delete(residuals, index, axis=0)
            offsets = self.features[index] - self.class_means
            offsets[class_index] += mean_shift
            dof_count = sample_count - class_count - (remaining_count > 0)
            distances[index] = self._compute_squared_norms(offsets, scatter, dof_count)
            if not remaining_count:
                distances[index, class_index] = np.inf
        return distances

    def _compute_squared_norms(self, offsets: Array, scatter: Array, dof_count: int) -> Array:
        """Return (M,) squared Mahalanobis norms of (M, F) `offsets`.

        `scatter` has the same form as `_scatter`, and `dof_count` degrees of freedom.
        """
        is_primal = self._has_more_samples_than_features
        sums_of_squares = np.diag(scatter) if is_primal else (scatter**2).sum(axis=0)
        if dof_count < 1 or sums_of_squares.sum() <= 1e-12 * (self.class_means**2).sum():
            return (offsets**2).sum(axis=1)
        feature_scales = np.ones(1)
        if self.standardise:
            feature_scales = np.sqrt(sums_of_squares + _VARIANCE_PRIOR_COUNT / dof_count * sums_of_squares.mean())
        offsets = offsets / feature_scales
        scatter = scatter / feature_scales
        feature_count = offsets.shape[1]
        gram = scatter / feature_scales[:, None] if is_primal else scatter @ scatter.T
        trace = np.trace(gram)
        moment_ratio = (gram**2).sum() / trace**2
        shrinkage = (moment_ratio + 1) / ((dof_count + 1) * max(moment_ratio - 1 / feature_count, 1e-12))
        shrinkage = np.clip(shrinkage, _MIN_SHRINKAGE, 1)
        scatter_weight = (1 - shrinkage) / dof_count
        isotropic_variance = shrinkage * trace / (dof_count * feature_count)
        system = scatter_weight * gram + isotropic_variance * np.eye(len(gram))
        if is_primal:
            return (offsets.T * np.linalg.solve(system, offsets.T)).sum(axis=0)
        # The Woodbury identity reduces the system from F x F to N x N.
        projections = scatter @ offsets.T
        correction = (projections * np.linalg.solve(system, projections)).sum(axis=0)
        return ((offsets**2).sum(axis=1) - scatter_weight * correction) / isotropic_variance
