"""Weighted principal component analysis."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array, iterate_batches

# An eigenvalue below this fraction of the largest is rounding error from forming the Gram or scatter matrix.
_MIN_VARIANCE_RATIO = 1e-11
_COLUMNS_PER_BATCH = 4096


@dataclass(frozen=True, eq=False)
class PrincipalComponents:
    """K components of (N, D) data: `rows = mean + scores @ modes`.

    Attributes:
        mean: (D,).
        modes: (K, D) offsets at one standard deviation, in order of decreasing variance.
        variances: (K,) in the weighted metric.
        scores: (N, K) in standard deviations.
    """

    mean: Array
    modes: Array
    variances: Array
    scores: Array


def compute_principal_components(
    rows: Array, weights: Array | None = None, noise_std: float = 0.0
) -> PrincipalComponents:
    """Return the components of (N, D) `rows` whose standard deviation exceeds `noise_std`.

    The norm of a row is `sqrt(sum(weights * row**2))`. Columns of weight 0 are regressed on the scores.
    """
    row_count, column_count = rows.shape
    degrees_of_freedom = max(row_count - 1, 1)
    mean = rows.mean(axis=0, dtype=np.float64)
    weights = np.ones(column_count) if weights is None else weights
    if row_count <= column_count:
        eigenvalues, left_vectors = np.linalg.eigh(compute_weighted_gram(rows, weights, mean))
    else:
        weighted_rows = (rows - mean) * np.sqrt(weights)
        eigenvalues, right_vectors = np.linalg.eigh(weighted_rows.T @ weighted_rows)
        left_vectors = weighted_rows @ right_vectors
    variances = eigenvalues[::-1] / degrees_of_freedom
    min_variance = max(noise_std**2, _MIN_VARIANCE_RATIO * variances[0])
    mode_count = min(int((variances > min_variance).sum()), row_count - 1)
    scores = left_vectors[:, ::-1][:, :mode_count]
    scores = scores * np.sqrt(row_count - 1) / np.linalg.norm(scores, axis=0)
    # Make each mode's score of largest magnitude positive, so that signs do not depend on the row order.
    scores = scores * np.sign(scores[np.abs(scores).argmax(axis=0), np.arange(mode_count)])
    modes = np.empty((mode_count, column_count), np.result_type(rows, np.float32))
    for batch in iterate_batches(column_count, _COLUMNS_PER_BATCH):
        modes[:, batch] = scores.T @ (rows[:, batch] - mean[batch]) / degrees_of_freedom
    return PrincipalComponents(mean, modes, variances[:mode_count], scores)


def compute_weighted_gram(rows: Array, weights: Array, origin: Array | None = None) -> Array:
    """Return the (N, N) Gram matrix of N `rows` of D values, minus a (D,) `origin`, under (D,) `weights`.

    It is accumulated in double precision, in batches, so that `rows` is never copied in full.
    """
    rows = rows.reshape(len(rows), weights.size)
    gram = np.zeros((len(rows), len(rows)))
    for batch in iterate_batches(weights.size, _COLUMNS_PER_BATCH):
        deviations = rows[:, batch] if origin is None else rows[:, batch] - origin[batch]
        block = deviations * np.sqrt(weights[batch])
        gram += block @ block.T
    return gram


def compute_principal_axes(gram: Array) -> tuple[Array, Array]:
    """Return the (J,) descending eigenvalues of a (K, K) `gram` above rounding error, and their (K, J) eigenvectors."""
    eigenvalues, eigenvectors = np.linalg.eigh(gram)
    indices = np.flatnonzero(eigenvalues > 1e-12 * eigenvalues.max(initial=0))[::-1]
    # Make each vector's entry of largest magnitude positive, so that signs do not depend on the machine.
    signs = [np.sign(vector[np.abs(vector).argmax()]) for vector in eigenvectors.T[indices]]
    return eigenvalues[indices], eigenvectors[:, indices] * signs
