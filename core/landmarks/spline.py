"""Thin-plate splines, with the kernel r^2 log r in 2D and -r in 3D.

Bending energy is trace(W.T K W), as in Dryden and Mardia: the integral of the squared second derivatives over 8 pi.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist

from ..arguments import validate_arguments, validate_points
from ..arrays import Array, iterate_batches
from ..errors import InputError
from ..geometry.mesh import Mesh
from ..geometry.similarity import Similarity, compute_centroid_and_radius, compute_normalisation, fit_similarity
from ..progress import ProgressCallback, Status, ignore_progress

MAX_LANDMARKS = 5000
# Below this ratio of singular values, landmarks are collinear or coplanar up to the rounding of their coordinates.
RANK_TOLERANCE = 1e-5
# Kernel eigenvalues below this times the landmark count come from coincident landmarks, and are dropped.
_EIGENVALUE_TOLERANCE = 1e-13
_KERNEL_ELEMENTS_PER_BATCH = 60_000


@dataclass(frozen=True, eq=False)
class ThinPlateSpline:
    """A smooth map of D-dimensional space, fitted to P landmarks.

    Attributes:
        normalisation: maps input points to the frame of `centres`, which have an RMS radius of 1.
        centres: (P, D) the kernel centres.
        weights: (P, D) the kernel weights.
        affine: (1 + D, D) the translation, followed by the linear part.
        bending_energy: in the units of the landmarks. 0 for an affine map.
    """

    normalisation: Similarity
    centres: Array
    weights: Array
    affine: Array
    bending_energy: float

    def __call__(self, points: ArrayLike, progress: ProgressCallback = ignore_progress) -> Array:
        """Evaluate the spline at (..., D) `points`."""
        inputs = np.asarray(points, float)
        dimensions = self.centres.shape[1]
        if inputs.shape[-1:] != (dimensions,):
            raise InputError(
                f"points: expected shape (..., {dimensions}) for a {dimensions}D spline, got {inputs.shape}"
            )
        normalised = self.normalisation(inputs.reshape(-1, dimensions))
        warped = normalised @ self.affine[1:] + self.affine[0]
        batch_size = max(_KERNEL_ELEMENTS_PER_BATCH // len(self.centres), 1)
        for batch in iterate_batches(len(normalised), batch_size):
            progress(Status(batch.start / len(normalised), "Warping"))
            warped[batch] += compute_kernel_matrix(normalised[batch], self.centres) @ self.weights
        return warped.reshape(inputs.shape)


@validate_arguments()
def warp_mesh(spline: ThinPlateSpline, mesh: Mesh, progress: ProgressCallback = ignore_progress) -> Mesh:
    """Return `mesh` with its vertices mapped by `spline`. A 2D spline leaves z unchanged."""
    vertices = mesh.vertices.astype(float)
    dimensions = spline.centres.shape[1]
    vertices[:, :dimensions] = spline(vertices[:, :dimensions], progress)
    return mesh.with_vertices(vertices)


@validate_arguments(source=validate_points, target=validate_points)
def fit_spline(
    source: ArrayLike, target: ArrayLike, smoothing: float = 0.0, name: str = "landmarks"
) -> ThinPlateSpline:
    """Fit the spline that maps (P, D) `source` to `target`, ignoring pairs in which either landmark is missing.

    `smoothing` is dimensionless: 0 interpolates, and large values tend to the least-squares affine map. Coincident
    landmarks map to the mean of their targets. If `source` is collinear in 2D or coplanar in 3D, the perpendicular
    direction follows the least-squares similarity.
    """
    source = np.asarray(source, float)
    target = np.asarray(target, float)
    if source.shape != target.shape or source.ndim != 2 or source.shape[1] not in (2, 3):
        raise InputError(
            f"{name}: expected source and target of equal shape (P, 2 or 3), got {source.shape} and {target.shape}"
        )
    if not 0 <= smoothing < np.inf:
        raise InputError(f"smoothing: expected a finite value of at least 0, got {smoothing}")
    dimensions = source.shape[1]
    observed_mask = np.isfinite(source + target).all(axis=1)
    source = source[observed_mask]
    target = target[observed_mask]
    rank = compute_affine_rank(source)
    if rank < dimensions - 1:
        cause = "are collinear" if rank else "coincide" if len(source) > 1 else "are too few"
        raise InputError(f"{name}: the landmarks {cause}, so a {dimensions}D spline is underdetermined")
    _check_landmark_count(source, name)
    normalisation = compute_normalisation(source)
    centres = normalisation(source)
    kernel = compute_kernel_matrix(centres, centres)
    weights = _invert_kernel(centres, kernel, smoothing) @ (target - target.mean(axis=0))
    non_affine_part = kernel @ weights
    # The similarity determines only the directions that the landmarks leave unconstrained.
    similarity = fit_similarity(centres, target)
    residuals = target - non_affine_part - similarity(centres)
    correction = np.linalg.lstsq(_build_affine_basis(centres), residuals, rcond=RANK_TOLERANCE)[0]
    affine = np.vstack([similarity.offset, similarity.scale * similarity.rotation.T]) + correction
    energy = max(float(np.vdot(weights, non_affine_part)), 0.0) * normalisation.scale ** (4 - dimensions)
    return ThinPlateSpline(normalisation, centres, weights, affine, energy)


@validate_arguments(source=validate_points)
def bending_matrix(source: Array, name: str = "landmarks") -> Array:
    """Return the (P, P) matrix B for which the interpolating spline from `source` to Y has energy trace(Y.T B Y)."""
    _check_landmark_count(source, name)
    normalisation = compute_normalisation(source)
    centres = normalisation(source)
    inverse = _invert_kernel(centres, compute_kernel_matrix(centres, centres), 0)
    return inverse * normalisation.scale ** (4 - source.shape[1])


def compute_kernel_matrix(points: Array, centres: Array) -> Array:
    """Return the (N, P) kernel values between (N, D) `points` and (P, D) `centres`."""
    if centres.shape[1] == 3:
        return -cdist(points, centres)
    squared_distances = cdist(points, centres, "sqeuclidean")
    values = np.log(squared_distances + 1e-300)
    values *= squared_distances
    values *= 0.5
    return values


def compute_affine_rank(points: Array) -> int:
    """Return the dimension of the affine hull of (P, D) `points`: 0 if coincident, 1 if collinear, 2 if coplanar."""
    if len(points) < 2:
        return 0
    centre, radius = compute_centroid_and_radius(points)
    if radius <= 1e-13 * np.abs(centre).max():
        return 0
    singular_values = np.linalg.svd(points - centre, compute_uv=False)
    return int((singular_values > RANK_TOLERANCE * singular_values[0]).sum())


def _check_landmark_count(points: Array, name: str) -> None:
    if len(points) > MAX_LANDMARKS:
        raise InputError(f"{name}: has {len(points)} landmarks, and the limit for a spline is {MAX_LANDMARKS}")


def _build_affine_basis(centres: Array) -> Array:
    return np.hstack([np.ones((len(centres), 1)), centres])


def _invert_kernel(centres: Array, kernel: Array, smoothing: float) -> Array:
    """Return the (P, P) map from targets to weights: the regularised inverse of `kernel` on the non-affine subspace."""
    basis, singular_values, _ = np.linalg.svd(_build_affine_basis(centres))
    rank = (singular_values > RANK_TOLERANCE * singular_values[0]).sum()
    non_affine_basis = basis[:, rank:]
    eigenvalues, eigenvectors = np.linalg.eigh(non_affine_basis.T @ kernel @ non_affine_basis)
    is_nonzero = eigenvalues > _EIGENVALUE_TOLERANCE * len(centres)
    principal_warps = non_affine_basis @ eigenvectors[:, is_nonzero]
    return principal_warps / (eigenvalues[is_nonzero] + smoothing) @ principal_warps.T
