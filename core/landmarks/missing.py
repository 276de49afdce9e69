"""Imputation of missing landmarks."""

import numpy as np

from ..arguments import validate_arguments
from ..arrays import Array
from ..errors import InputError
from ..geometry.similarity import fit_similarity
from ..progress import ProgressCallback, Status, ignore_progress
from ..statistics.procrustes import solve_generalised_procrustes
from .specimens import Landmarks
from .spline import compute_affine_rank, fit_spline

_MAX_ITERATIONS = 100
_CONVERGENCE_TOLERANCE = 1e-7


@validate_arguments()
def estimate_missing(
    landmarks: Landmarks, *, reflect: bool = False, progress: ProgressCallback = ignore_progress
) -> Array:
    """Return (N, P, D) points with the missing landmarks imputed, each specimen in its original frame.

    A missing landmark is that of the mean shape, mapped by the thin-plate spline through the observed landmarks.
    """
    points = landmarks.points
    dimensions = points.shape[2]
    observed_mask = ~np.isnan(points[..., 0])
    incomplete_indices = np.flatnonzero(~observed_mask.all(axis=1))
    coincident_indices = np.flatnonzero((points == points[:, :1]).all(axis=(1, 2)))
    for index in np.union1d(incomplete_indices, coincident_indices).tolist():
        if compute_affine_rank(points[index, observed_mask[index]]) < dimensions - 1:
            raise InputError(
                f"{landmarks.describe_specimen(index)} has too few distinct landmarks to be aligned in {dimensions}D"
            )
    if not len(incomplete_indices):
        return points
    is_ever_observed = observed_mask.any(axis=0)
    if not is_ever_observed.all():
        landmark_name = landmarks.landmark_names[is_ever_observed.argmin()]
        raise InputError(f"{landmarks.source}: no specimen has landmark {landmark_name}")
    imputed = points.copy()
    mean = _estimate_initial_mean(landmarks, observed_mask, reflect)
    # Until the mean converges, missing landmarks are copied from the aligned mean, so that they do not bias it.
    for iteration in range(_MAX_ITERATIONS):
        progress(Status(0.5 * iteration / _MAX_ITERATIONS, "Estimating missing landmarks"))
        for index in incomplete_indices.tolist():
            is_observed = observed_mask[index]
            transform = fit_similarity(mean[is_observed], points[index, is_observed], allow_reflection=reflect)
            imputed[index, ~is_observed] = transform(mean[~is_observed])
        previous_mean = mean
        alignment = solve_generalised_procrustes(imputed, allow_reflection=reflect)
        mean = compute_observed_mean(alignment.aligned_shapes, observed_mask)
        transform = fit_similarity(previous_mean, mean, allow_reflection=reflect)
        if np.abs(transform(previous_mean) - mean).max() < _CONVERGENCE_TOLERANCE:
            break
    for completed_count, index in enumerate(incomplete_indices.tolist()):
        progress(Status(0.5 + 0.5 * completed_count / len(incomplete_indices), "Estimating missing landmarks"))
        imputed[index] = impute_landmarks(points[index], mean, landmarks.describe_specimen(index))
    return imputed


def impute_landmarks(points: Array, mean: Array, name: str) -> Array:
    """Return (P, D) `points` with each NaN landmark replaced by that of `mean`, mapped by a thin-plate spline."""
    missing_mask = np.isnan(points).any(axis=1, keepdims=True)
    if not missing_mask.any():
        return points
    return np.where(missing_mask, fit_spline(mean, points, name=name)(mean), points)


def compute_observed_mean(shapes: Array, observed_mask: Array) -> Array:
    """Return the (P, D) mean of aligned (N, P, D) `shapes` over the entries in the (N, P) `observed_mask`.

    A landmark that is never observed is averaged over all shapes.
    """
    if observed_mask.all():
        return shapes.mean(axis=0)
    weights = observed_mask | ~observed_mask.any(axis=0)
    return np.einsum("np,npd->pd", weights / weights.sum(axis=0), shapes)


def _estimate_initial_mean(landmarks: Landmarks, observed_mask: Array, reflect: bool) -> Array:
    """Return the mean of the complete specimens, or if there are none a shape merged from overlapping specimens."""
    points = landmarks.points
    is_complete = observed_mask.all(axis=1)
    if is_complete.any():
        return solve_generalised_procrustes(points[is_complete], allow_reflection=reflect).mean
    shape = points[observed_mask.sum(axis=1).argmax()].copy()
    while np.isnan(shape[:, 0]).any():
        merged_mask = ~np.isnan(shape[:, 0])
        overlap_counts = (observed_mask & merged_mask).sum(axis=1)
        adds_landmarks = (observed_mask & ~merged_mask).any(axis=1)
        best_index = (overlap_counts * adds_landmarks).argmax()
        common_mask = observed_mask[best_index] & merged_mask
        new_mask = observed_mask[best_index] & ~merged_mask
        if not new_mask.any() or compute_affine_rank(shape[common_mask]) < shape.shape[1] - 1:
            raise InputError(
                f"{landmarks.source}: the specimens with landmark {landmarks.landmark_names[merged_mask.argmin()]} "
                "have too few landmarks in common with the others"
            )
        transform = fit_similarity(points[best_index, common_mask], shape[common_mask], allow_reflection=reflect)
        shape[new_mask] = transform(points[best_index, new_mask])
    return shape
