"""Similarity transforms in any dimension, and their least-squares fit."""

from dataclasses import dataclass, field

import numpy as np

from ..arrays import Array


@dataclass(frozen=True, eq=False)
class Similarity:
    """The transform `points @ rotation.T * scale + offset`. The (D, D) `rotation` may include a reflection."""

    rotation: Array = field(default_factory=lambda: np.eye(3))
    scale: float = 1.0
    offset: Array = field(default_factory=lambda: np.zeros(3))

    def __call__(self, points: Array) -> Array:
        return points @ (self.scale * self.rotation.T) + self.offset

    def inverse(self) -> "Similarity":
        return Similarity(self.rotation.T, 1 / self.scale, -self.offset @ self.rotation / self.scale)

    def compose(self, other: "Similarity") -> "Similarity":
        """Return the transform that applies this one, then `other`."""
        return Similarity(other.rotation @ self.rotation, other.scale * self.scale, other(self.offset))

    @property
    def matrix(self) -> Array:
        """The (D + 1, D + 1) homogeneous matrix, for column vectors."""
        return np.block([[self.scale * self.rotation, self.offset[:, None]], [np.eye(len(self.offset) + 1)[-1:]]])

    @property
    def is_reflection(self) -> bool:
        return bool(np.linalg.det(self.rotation) < 0)


def solve_orthogonal_procrustes(covariance: Array, *, allow_reflection: bool = False) -> Array:
    """Return the (..., D, D) rotations from source to target (Kabsch), for `covariance = target.T @ source`."""
    if covariance.shape[-1] == 2 and not allow_reflection:
        angle = np.arctan2(covariance[..., 1, 0] - covariance[..., 0, 1], covariance[..., 0, 0] + covariance[..., 1, 1])
        cosine = np.cos(angle)
        sine = np.sin(angle)
        return np.stack([cosine, -sine, sine, cosine], axis=-1).reshape(covariance.shape)
    u, _, vt = np.linalg.svd(covariance)
    if not allow_reflection:
        u[..., -1] *= np.sign(np.linalg.det(u @ vt))[..., None]
    return u @ vt


def compute_centroid_and_radius(points: Array, weights: Array | None = None) -> tuple[Array, float]:
    """Return the (D,) centroid of (N, D) `points`, and their RMS distance from it."""
    weights = _normalise_weights(weights, len(points))
    centroid = weights @ points
    return centroid, float(np.sqrt((weights @ (points - centroid) ** 2).sum()))


def compute_normalisation(points: Array, weights: Array | None = None) -> Similarity:
    """Return the transform that gives (N, D) `points` zero mean and unit RMS radius."""
    centroid, radius = compute_centroid_and_radius(points, weights)
    return Similarity(np.eye(len(centroid)), 1 / radius, -centroid / radius)


def fit_similarity(
    source: Array,
    target: Array,
    weights: Array | None = None,
    *,
    allow_scaling: bool = True,
    allow_reflection: bool = False,
) -> Similarity:
    """Return the least-squares transform from (N, D) `source` to (N, D) `target` (ordinary Procrustes analysis)."""
    weights = _normalise_weights(weights, len(source))
    source_centroid = weights @ source
    target_centroid = weights @ target
    centred_source = source - source_centroid
    weighted_source = centred_source * weights[:, None]
    covariance = target.T @ weighted_source
    rotation = solve_orthogonal_procrustes(covariance, allow_reflection=allow_reflection)
    scale = float(np.vdot(rotation, covariance) / np.vdot(weighted_source, centred_source)) if allow_scaling else 1.0
    return Similarity(rotation, scale, target_centroid - scale * rotation @ source_centroid)


def _normalise_weights(weights: Array | None, point_count: int) -> Array:
    return np.full(point_count, 1 / point_count) if weights is None else weights / weights.sum()
