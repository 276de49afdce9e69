"""The Gaussian-process prior on displacements (Lüthi et al.). Lengths are in RMS radii of the template."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg
from scipy.spatial.distance import cdist

from ...arrays import Array, cross
from .parameters import FIELD, PRIOR


@dataclass(frozen=True, eq=False)
class LearnedPrior:
    """Prior parameters that were learned from a family's first registrations.

    Attributes:
        feature_ambiguity: from 0, where features determine the correspondence, to 1, where only smoothness does.
        normal_displacement_modes: (N, K) of N points, at one standard deviation of each of K modes.
    """

    feature_ambiguity: float
    normal_displacement_modes: Array

    @property
    def length_scale(self) -> float:
        shortest, longest = PRIOR.learned_length_scale_range
        return shortest * (longest / shortest) ** self.feature_ambiguity

    def select_points(self, indices: Array) -> "LearnedPrior":
        return replace(self, normal_displacement_modes=self.normal_displacement_modes[indices])


def compute_prior_precision(
    nodes: Array, normals: Array, mirror_axis: int | None = None, learned_prior: LearnedPrior | None = None
) -> Array:
    """Return the (3 n, 3 n) float32 inverse covariance of the displacements of (n, 3) `nodes`."""
    length_scale = learned_prior.length_scale if learned_prior else PRIOR.length_scale
    generic_fraction = PRIOR.generic_prior_fraction if learned_prior else 1
    covariance = _compute_kernel_matrix(nodes, normals, np.ones(3), length_scale, generic_fraction)
    if mirror_axis is not None:
        signs = 1.0 - 2 * np.eye(3)[mirror_axis]
        mirrored = _compute_kernel_matrix(nodes, normals, signs, length_scale, generic_fraction)
        covariance += (1 - PRIOR.asymmetric_fraction) * mirrored
        covariance /= 2
    translations = np.broadcast_to(np.eye(3)[:, None], (3, *nodes.shape))
    similarity_basis = np.concatenate([cross(translations, nodes), nodes[None], translations])
    similarity_basis = similarity_basis * np.sqrt(PRIOR.similarity_variance)
    affine_basis = translations[:, None] * nodes.T[:, :, None] * np.sqrt(PRIOR.affine_variance)
    basis = np.concatenate([similarity_basis.reshape(7, -1), affine_basis.reshape(9, -1)])
    covariance += basis.T @ basis
    if learned_prior:
        embedding = np.hstack([nodes, FIELD.normal_scale * normals])
        taper = np.exp(-((cdist(embedding, embedding) / PRIOR.taper_length_scale) ** 2))
        normal_covariance = learned_prior.normal_displacement_modes @ learned_prior.normal_displacement_modes.T * taper
        covariance += np.kron(normal_covariance, np.ones((3, 3))) * np.outer(normals, normals)
    covariance[np.diag_indices_from(covariance)] += 1e-4
    factor = linalg.cholesky(covariance.T, lower=True, overwrite_a=True, check_finite=False)
    lower_triangle = linalg.lapack.dpotri(factor, lower=1, overwrite_c=1)[0].astype(np.float32)
    return np.ascontiguousarray(lower_triangle + np.tril(lower_triangle, -1).T)


def _compute_kernel_matrix(
    nodes: Array, normals: Array, signs: Array, length_scale: float, generic_fraction: float
) -> Array:
    """Return (3 n, 3 n) Matérn covariances between the nodes and their reflections by the (3,) axis `signs`."""
    embedding = np.hstack([nodes, FIELD.normal_scale * normals])
    distances = cdist(embedding, embedding * np.tile(signs, 2)) / length_scale
    isotropic = (1 + distances) * np.exp(-distances)
    distances *= length_scale / PRIOR.fine_normal_length_scale
    fine_normal_kernel = generic_fraction * PRIOR.fine_normal_variance * (1 + distances) * np.exp(-distances)
    normal_kernel = PRIOR.normal_variance * isotropic + fine_normal_kernel
    blocks = (normal_kernel[:, None, :, None] * normals) * normals[:, :, None, None]
    for axis, sign in enumerate(signs):
        blocks[:, axis, :, axis] += sign * isotropic
    return blocks.reshape(nodes.size, -1)
