"""Procrustes analysis of landmarks: centroid sizes, distances, the mean shape and the tangent space."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ..arguments import validate_arguments, validate_points
from ..arrays import Array, compute_norms, dot, freeze_array, freeze_fields
from ..errors import InputError
from ..geometry.similarity import Similarity, fit_similarity, solve_orthogonal_procrustes
from ..progress import ProgressCallback, Status, ignore_progress, make_subprogress
from ..statistics.procrustes import ProcrustesAlignment, solve_generalised_procrustes
from .handedness import check_handedness
from .missing import compute_observed_mean, estimate_missing
from .sliding import Sliding, slide_semilandmarks
from .specimens import Landmarks
from .spline import compute_affine_rank

_MAX_DISTANCE_MATRIX_SPECIMENS = 5000


@dataclass(frozen=True, eq=False)
class Superimposition:
    """N specimens of P landmarks in a common frame.

    Attributes:
        landmarks: the unaligned input.
        alignment: the aligned shapes, with missing landmarks imputed, and their transforms to the input frames.
        imputed_mask: (N, P) true for the landmarks that were missing.
        is_scale_normalised: whether size was removed.
    """

    landmarks: Landmarks
    alignment: ProcrustesAlignment
    imputed_mask: Array
    is_scale_normalised: bool

    def __post_init__(self) -> None:
        freeze_fields(self, "imputed_mask")

    @property
    def aligned_shapes(self) -> Array:
        """(N, P, D) centred shapes, of centroid size 1 if `is_scale_normalised`."""
        return self.alignment.aligned_shapes

    @property
    def sizes(self) -> Array:
        """(N,) centroid sizes, in the input units."""
        return self.alignment.centroid_sizes

    @cached_property
    def mean(self) -> Array:
        """(P, D) the centred mean of the observed landmarks, of centroid size 1 if `is_scale_normalised`."""
        mean = compute_observed_mean(self.aligned_shapes, ~self.imputed_mask)
        mean = normalise_shapes(mean) if self.is_scale_normalised else mean - mean.mean(axis=0)
        return freeze_array(mean, copy=False)

    @property
    def distances_to_mean(self) -> Array:
        """(N,) the Frobenius distance from each aligned shape to `mean`."""
        return compute_norms((self.aligned_shapes - self.mean).reshape(len(self.aligned_shapes), -1))

    @property
    def tangent(self) -> Array:
        """(N, P * D) coordinates in the tangent space at `mean`."""
        if self.is_scale_normalised:
            return project_to_tangent_space(self.aligned_shapes, self.mean)
        return (self.aligned_shapes - self.mean).reshape(len(self.aligned_shapes), -1)


@validate_arguments()
def superimpose(
    landmarks: Landmarks,
    *,
    scale: bool = True,
    reflect: bool = False,
    keep_mirrored: bool = False,
    sliding: Sliding | None = None,
    progress: ProgressCallback = ignore_progress,
) -> Superimposition:
    """Run generalised Procrustes analysis, after imputing missing landmarks and sliding any semi-landmarks.

    A specimen that is a mirror image of the others raises `InputError`, unless `reflect` or `keep_mirrored` is set.
    """
    landmark_count = len(landmarks.landmark_names)
    if landmark_count < 2:
        raise InputError(f"{landmarks.source}: expected at least 2 landmarks per specimen, got {landmark_count}")
    if not scale and landmarks.unscaled_specimen_names:
        raise InputError(
            f"{landmarks.source}: specimen {landmarks.unscaled_specimen_names[0]} has no SCALE while others have one, "
            "so size cannot be kept"
        )
    points = estimate_missing(landmarks, reflect=reflect, progress=make_subprogress(progress, 0, 0.3))
    if sliding is not None:
        points = slide_semilandmarks(
            points, sliding, reflect=reflect, name=landmarks.source, progress=make_subprogress(progress, 0.3, 1)
        )
    alignment = solve_generalised_procrustes(points, allow_scaling=scale, allow_reflection=reflect)
    if not reflect and not keep_mirrored:
        check_handedness(landmarks, alignment.aligned_shapes, alignment.mean)
    return Superimposition(landmarks, alignment, np.isnan(landmarks.points[..., 0]), scale)


@validate_arguments()
def distance_matrix(
    superimposition: Superimposition, *, reflect: bool = False, progress: ProgressCallback = ignore_progress
) -> Array:
    """Return (N, N) Frobenius distances between the shapes, with each pair optimally rotated.

    This is the partial Procrustes distance if size was removed. A pair is compared on the landmarks observed in both.
    """
    specimen_count = len(superimposition.aligned_shapes)
    if specimen_count > _MAX_DISTANCE_MATRIX_SPECIMENS:
        raise InputError(
            f"{superimposition.landmarks.source}: has {specimen_count} specimens, and the limit for a "
            f"distance matrix is {_MAX_DISTANCE_MATRIX_SPECIMENS}"
        )
    distances = np.zeros((specimen_count, specimen_count))
    weights = (~superimposition.imputed_mask).astype(float)
    # (N, D, P). Missing landmarks are 0, so each sum below covers only the landmarks that a pair has in common.
    transposed_shapes = superimposition.aligned_shapes.transpose(0, 2, 1)
    masked_shapes = transposed_shapes * weights[:, None]
    coordinates = np.ascontiguousarray(masked_shapes)
    squared_norms = (coordinates**2).sum(axis=1)
    for index in range(1, specimen_count):
        progress(Status((index / specimen_count) ** 2, "Measuring distances"))
        # The source is shape `index`, and the targets are all shapes before it.
        source = coordinates[index].T
        source_weights = weights[index]
        targets = coordinates[:index]
        target_weights = weights[:index]
        common_counts = target_weights @ source_weights
        common_counts[common_counts < 2] = np.nan
        source_sums = target_weights @ source
        target_sums = targets @ source_weights
        source_squared_sizes = target_weights @ squared_norms[index] - dot(source_sums, source_sums) / common_counts
        target_squared_sizes = squared_norms[:index] @ source_weights - dot(target_sums, target_sums) / common_counts
        source_centroids = source_sums / common_counts[:, None]
        covariances = np.nan_to_num(targets @ source - target_sums[:, :, None] * source_centroids[:, None])
        rotations = solve_orthogonal_procrustes(covariances, allow_reflection=reflect)
        inner_products = (rotations * covariances).sum(axis=(1, 2))
        if superimposition.is_scale_normalised:
            squared_distances = 2 - 2 * (inner_products / np.sqrt(target_squared_sizes * source_squared_sizes))
        else:
            squared_distances = target_squared_sizes + source_squared_sizes - 2 * inner_products
        distances[index, :index] = np.sqrt(np.maximum(squared_distances, 0))
    return distances + distances.T


@validate_arguments()
def centroid_size(points: ArrayLike) -> Array:
    """Return the (...) centroid sizes of (..., P, D) `points`: the root sum of squared distances from the centroid."""
    if np.ndim(points) < 2:
        raise InputError(f"points: has shape {np.shape(points)}; expected (..., P, D)")
    shapes = np.asarray(points, float)
    return np.linalg.norm(shapes - shapes.mean(axis=-2, keepdims=True), axis=(-2, -1))


def normalise_shapes(shapes: Array) -> Array:
    """Return (..., P, D) `shapes`, centred and scaled to centroid size 1."""
    return (shapes - shapes.mean(axis=-2, keepdims=True)) / centroid_size(shapes)[..., None, None]


def project_to_tangent_space(aligned_shapes: Array, mean: Array) -> Array:
    """Return the (N, P * D) components of (N, P, D) `aligned_shapes` orthogonal to `mean`. All have centroid size 1."""
    vectors = aligned_shapes.reshape(len(aligned_shapes), -1)
    pole = mean.ravel()
    return vectors - np.outer(vectors @ pole, pole)


@validate_arguments(source=validate_points, target=validate_points)
def ordinary_procrustes(
    source: ArrayLike, target: ArrayLike, *, scale: bool = True, reflect: bool = False, name: str = "landmarks"
) -> Similarity:
    """Return the least-squares similarity from (P, D) `source` to `target`, on the landmarks observed in both."""
    source, target = _select_common_landmarks(source, target, name)
    return fit_similarity(source, target, allow_scaling=scale, allow_reflection=reflect)


@validate_arguments(a=validate_points, b=validate_points)
def procrustes_distance(
    a: ArrayLike, b: ArrayLike, kind: str = "partial", *, reflect: bool = False, name: str = "landmarks"
) -> float:
    """Return the Procrustes distance between the (P, D) shapes `a` and `b`, on the landmarks observed in both.

    For Kendall's angle rho between them, `kind` "riemannian" is rho, "full" sin(rho) and "partial" 2 sin(rho / 2).
    """
    first, second = map(normalise_shapes, _select_common_landmarks(a, b, name))
    transform = fit_similarity(first, second, allow_scaling=False, allow_reflection=reflect)
    chord = float(np.linalg.norm(transform(first) - second))
    angle = 2 * float(np.arcsin(chord / 2))
    distances = {"partial": chord, "full": float(np.sin(angle)), "riemannian": angle}
    if kind not in distances:
        raise InputError(f"kind: {kind!r} is not one of {', '.join(distances)}")
    return distances[kind]


def _select_common_landmarks(a: ArrayLike, b: ArrayLike, name: str) -> tuple[Array, Array]:
    first = np.asarray(a, float)
    second = np.asarray(b, float)
    if first.shape != second.shape or first.ndim != 2:
        raise InputError(f"{name}: expected two arrays of equal shape (P, D), got {first.shape} and {second.shape}")
    common_mask = np.isfinite(first + second).all(axis=1)
    if not (compute_affine_rank(first[common_mask]) and compute_affine_rank(second[common_mask])):
        raise InputError(f"{name}: has too few distinct landmarks to be aligned")
    return first[common_mask], second[common_mask]
