"""Gaussian mixtures over PCA coefficients, for training sets that have clusters."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..arrays import Array, dot, freeze_fields

_MAX_CLUSTERS = 8
_MAX_DIMENSIONS = 8
_MIN_CLUSTER_SIZE = 3
_RESTART_COUNT = 6
_MAX_ITERATIONS = 100
# Added to the diagonal of each covariance, so that no cluster collapses onto a few examples.
_COVARIANCE_REGULARISATION = 1e-3
# The decrease in the Bayesian information criterion (BIC) that counts as very strong evidence.
_MIN_BIC_IMPROVEMENT = 10


@dataclass(frozen=True, eq=False)
class Mixture:
    """G Gaussians over the first D coefficients. The other coefficients are standard normal in every cluster.

    Attributes:
        weights: (G,) in descending order, with sum 1.
        means: (G, D).
        covariances: (G, D, D).
    """

    weights: Array
    means: Array
    covariances: Array

    def __post_init__(self) -> None:
        freeze_fields(self, "weights", "means", "covariances")

    @classmethod
    def create_standard_normal(cls) -> Self:
        """Return a single cluster in which every coefficient is standard normal."""
        return cls(np.ones(1), np.zeros((1, 0)), np.zeros((1, 0, 0)))

    def compute_log_joint(self, coefficients: Array) -> Array:
        """Return (..., G) the log of each cluster's weight times its density at (..., K) `coefficients`."""
        dimension = self.means.shape[1]
        cholesky_factors = np.linalg.cholesky(self.covariances)
        offsets = coefficients[..., None, :dimension] - self.means
        whitened = np.einsum("gde,...ge->...gd", np.linalg.inv(cholesky_factors), offsets)
        trailing = coefficients[..., None, dimension:]
        exponents = dot(whitened, whitened) + dot(trailing, trailing) + coefficients.shape[-1] * np.log(2 * np.pi)
        log_determinants = np.log(np.diagonal(cholesky_factors, axis1=1, axis2=2)).sum(axis=1)
        return np.log(self.weights) - log_determinants - exponents / 2

    def compute_log_density(self, coefficients: Array) -> Array:
        """Return the (...) log density at (..., K) `coefficients`."""
        return np.logaddexp.reduce(self.compute_log_joint(coefficients), axis=-1)

    def assign_clusters(self, coefficients: Array) -> Array:
        """Return the (...) index of the most probable cluster for (..., K) `coefficients`."""
        return self.compute_log_joint(coefficients).argmax(axis=-1)

    def sample_coefficients(self, sample_count: int, mode_count: int, seed: int | None = None) -> Array:
        """Return (sample_count, mode_count) random coefficients."""
        rng = np.random.default_rng(seed)
        dimension = self.means.shape[1]
        samples = rng.standard_normal((sample_count, mode_count))
        labels = rng.choice(len(self.weights), sample_count, p=self.weights)
        cholesky_factors = np.linalg.cholesky(self.covariances)[labels]
        samples[:, :dimension] = self.means[labels] + np.einsum("nde,ne->nd", cholesky_factors, samples[:, :dimension])
        return samples


def fit_mixture(scores: Array, variances: Array) -> Mixture:
    """Return the mixture that the BIC selects for (N, K) `scores` on modes of (K,) `variances`."""
    example_count = len(scores)
    # Clusters appear in the leading modes, and a small sample supports only a few dimensions.
    dimension = min(scores.shape[1], _MAX_DIMENSIONS, int(np.sqrt(example_count / 2)))
    if example_count < 2 * _MIN_CLUSTER_SIZE or not dimension:
        return Mixture.create_standard_normal()
    rng = np.random.default_rng(0)
    points = scores[:, :dimension]
    unwhitened_points = points * np.sqrt(variances[:dimension])

    best_mixture = Mixture.create_standard_normal()
    single_gaussian = _estimate_parameters(points, np.ones((example_count, 1)), is_tied=True)
    best_bic = _compute_bic(single_gaussian, points, is_tied=True) - _MIN_BIC_IMPROVEMENT
    for cluster_count in range(2, min(_MAX_CLUSTERS, example_count // _MIN_CLUSTER_SIZE) + 1):
        if cluster_count > len(best_mixture.weights) + 3:
            break
        labellings = [tuple(_initialise_labels(unwhitened_points, cluster_count, rng)) for _ in range(_RESTART_COUNT)]
        for labels in dict.fromkeys(labellings):
            for is_tied in (True, False):
                mixture = _run_expectation_maximisation(points, np.eye(cluster_count)[list(labels)], is_tied)
                if mixture is None:
                    continue
                bic = _compute_bic(mixture, points, is_tied)
                # More clusters than the best mixture has need very strong evidence too.
                margin = _MIN_BIC_IMPROVEMENT if 1 < len(best_mixture.weights) < cluster_count else 0
                if bic < best_bic - margin:
                    best_mixture = mixture
                    best_bic = bic
    order = np.argsort(-best_mixture.weights, kind="stable")
    return Mixture(best_mixture.weights[order], best_mixture.means[order], best_mixture.covariances[order])


def _compute_bic(mixture: Mixture, points: Array, is_tied: bool) -> float:
    """Return the BIC of `mixture` on (N, D) `points`. If `is_tied`, the clusters share one covariance."""
    cluster_count, dimension = mixture.means.shape
    covariance_count = 1 if is_tied else cluster_count
    parameter_count = cluster_count * (dimension + 1) + covariance_count * dimension * (dimension + 1) / 2
    return float(parameter_count * np.log(len(points)) - 2 * mixture.compute_log_density(points).sum())


def _initialise_labels(points: Array, cluster_count: int, rng: np.random.Generator) -> Array:
    """Return (N,) the index of each point's nearest k-means++ seed."""
    squared_distances = [((points - rng.choice(points)) ** 2).sum(axis=1)]
    for _ in range(cluster_count - 1):
        weights = np.min(squared_distances, axis=0) + np.finfo(float).tiny
        squared_distances.append(((points - rng.choice(points, p=weights / weights.sum())) ** 2).sum(axis=1))
    return np.argmin(squared_distances, axis=0)


def _run_expectation_maximisation(points: Array, responsibilities: Array, is_tied: bool) -> Mixture | None:
    """Return the mixture that EM reaches from (N, G) `responsibilities`, or None if a cluster becomes too small."""
    min_cluster_size = _MIN_CLUSTER_SIZE if is_tied else 3 * (points.shape[1] + 1)
    previous_log_likelihood = -np.inf
    for _ in range(_MAX_ITERATIONS):
        if responsibilities.sum(axis=0).min() < min_cluster_size - 0.5:
            return None
        mixture = _estimate_parameters(points, responsibilities, is_tied)
        log_joint = mixture.compute_log_joint(points)
        log_densities = np.logaddexp.reduce(log_joint, axis=1, keepdims=True)
        if log_densities.mean() - previous_log_likelihood < 1e-4:
            break
        responsibilities = np.exp(log_joint - log_densities)
        previous_log_likelihood = log_densities.mean()
    return mixture


def _estimate_parameters(points: Array, responsibilities: Array, is_tied: bool) -> Mixture:
    """Perform the M step for (N, D) `points` and (N, G) `responsibilities`."""
    cluster_sizes = responsibilities.sum(axis=0)
    means = responsibilities.T @ points / cluster_sizes[:, None]
    offsets = points - means[:, None]
    scatters = (offsets * responsibilities.T[..., None]).transpose(0, 2, 1) @ offsets
    if is_tied:
        covariances = np.broadcast_to(scatters.sum(axis=0) / len(points), scatters.shape)
    else:
        covariances = scatters / cluster_sizes[:, None, None]
    regularisation = _COVARIANCE_REGULARISATION * np.eye(points.shape[1])
    return Mixture(cluster_sizes / len(points), means, covariances + regularisation)
