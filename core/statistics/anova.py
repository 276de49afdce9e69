"""Multivariate analysis of variance with sequential sums of squares and residual randomisation.

The definitions are those of RRPP (Collyer and Adams 2018), which geomorph's `procD.lm` uses.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import boxcox

from ..arrays import Array, iterate_batches
from ..progress import ProgressCallback, Status, ignore_progress

PERMUTATION_COUNT = 999
# A unit column whose residual on the preceding terms is shorter than this is aliased, as in R's `lm`.
_ALIASING_TOLERANCE = 1e-7
# A sum of squares below this fraction of the total is rounding error.
_MIN_RELATIVE_SUM_OF_SQUARES = 1e-12
_BOX_COX_EXPONENT_BOUNDS = (-2, 2)
_VALUES_PER_BATCH = 2_000_000


@dataclass(frozen=True)
class AnovaRow:
    """A row of an ANOVA table. A statistic that does not apply to the row is NaN.

    Attributes:
        df: the degrees of freedom. They are 0 for a term that is aliased with the preceding terms.
        ss: the sum of squares that the term adds to the preceding terms.
        ms: the mean square, `ss / df`.
        r_squared: `ss` as a fraction of the total.
        f: `ms` divided by the residual mean square of the full model.
        z: the effect size: the standard score of `f` in its Box-Cox-transformed permutation distribution.
        p: the fraction of the permutations, including the identity, that reach `f`.
    """

    term: str
    df: int
    ss: float
    ms: float = math.nan
    r_squared: float = math.nan
    f: float = math.nan
    z: float = math.nan
    p: float = math.nan


def compute_term_bases(terms: Iterable[Sequence[Array]]) -> list[Array]:
    """Return for each term an (N, df) orthonormal basis of what it adds to the intercept and the preceding terms.

    A term is the interaction of its (N,) variables: floats for a covariate, or strings for a factor.
    """
    bases: list[Array] = []
    for variables in terms:
        columns = _build_design_columns(variables)
        # The second pass restores the orthogonality that the first loses to cancellation.
        for _ in range(2):
            columns -= columns.mean(axis=0)
            for basis in bases:
                columns -= basis @ (basis.T @ columns)
        left_vectors, singular_values, _ = np.linalg.svd(columns, full_matrices=False)
        bases.append(left_vectors[:, singular_values > _ALIASING_TOLERANCE])
    return bases


def count_residual_df(bases: Sequence[Array]) -> int:
    """Return the residual degrees of freedom of the model with an intercept and at least one of `bases`."""
    return len(bases[0]) - 1 - sum(basis.shape[1] for basis in bases)


def compute_term_row(
    label: str, responses: Array, bases: Sequence[Array], term_index: int, progress: ProgressCallback = ignore_progress
) -> AnovaRow:
    """Test term `term_index` of `bases` on (N, J) `responses`, by permuting the residuals of the preceding terms."""
    df = bases[term_index].shape[1]
    if not df:
        return AnovaRow(label, 0, 0.0)
    full_basis = np.hstack(bases)
    first_column = sum(basis.shape[1] for basis in bases[:term_index])
    total_ss = _compute_residual_ss(responses, full_basis[:, :0])
    residuals = _compute_residuals(responses, full_basis[:, :first_column])
    column_ss = _compute_permuted_column_ss(residuals, full_basis, progress)
    min_ss = _MIN_RELATIVE_SUM_OF_SQUARES * total_ss
    term_ss = np.maximum(column_ss[first_column : first_column + df].sum(axis=0), min_ss)
    residual_ss = np.maximum((residuals**2).sum() - column_ss.sum(axis=0), min_ss)
    f_values = term_ss / residual_ss * (count_residual_df(bases) / df)
    p_value = float(np.mean(f_values >= f_values[0] * (1 - 1e-9)))
    ss = float(term_ss[0])
    return AnovaRow(label, df, ss, ss / df, ss / total_ss, float(f_values[0]), compute_effect_size(f_values), p_value)


def compute_summary_rows(responses: Array, bases: Sequence[Array]) -> tuple[AnovaRow, AnovaRow]:
    """Return the rows "Residuals" and "Total" for (N, J) `responses`."""
    full_basis = np.hstack(bases)
    total_ss = _compute_residual_ss(responses, full_basis[:, :0])
    residual_ss = _compute_residual_ss(responses, full_basis)
    residual_df = count_residual_df(bases)
    return (
        AnovaRow("Residuals", residual_df, residual_ss, residual_ss / residual_df, residual_ss / total_ss),
        AnovaRow("Total", len(responses) - 1, total_ss),
    )


def compute_effect_size(statistics: Array) -> float:
    """Return the standard score of the first of the positive `statistics`, after a Box-Cox transform of all.

    The exponent has maximum likelihood for the other values, so that a large effect does not influence it.
    """
    # At a geometric mean of 1, the likelihood depends on the exponent only through the variance.
    values = statistics / np.exp(np.log(statistics[1:]).mean())
    if np.ptp(values) < 1e-6:
        return 0.0
    result = minimize_scalar(lambda exponent: boxcox(values[1:], exponent).var(), bounds=_BOX_COX_EXPONENT_BOUNDS)
    transformed = boxcox(values, result.x)
    return float((transformed[0] - transformed.mean()) / transformed.std())


def _build_design_columns(variables: Sequence[Array]) -> Array:
    """Return (N, C) unit columns: the product of the covariates within each observed combination of factor levels."""
    row_count = len(variables[0])
    cell_indices = np.zeros(row_count, int)
    product = np.ones(row_count)
    for values in variables:
        if values.dtype.kind == "U":
            level_indices = np.unique(values, return_inverse=True)[1]
            cell_indices = np.unique(cell_indices * row_count + level_indices, return_inverse=True)[1]
        else:
            product *= values / (np.abs(values).max() or 1)
    columns = np.zeros((row_count, cell_indices.max() + 1))
    columns[np.arange(row_count), cell_indices] = product
    norms = np.linalg.norm(columns, axis=0)
    return columns / np.where(norms > 0, norms, 1)


def _compute_residuals(responses: Array, basis: Array) -> Array:
    centred = responses - responses.mean(axis=0)
    return centred - basis @ (basis.T @ centred)


def _compute_residual_ss(responses: Array, basis: Array) -> float:
    return float((_compute_residuals(responses, basis) ** 2).sum())


def _compute_permuted_column_ss(residuals: Array, basis: Array, progress: ProgressCallback) -> Array:
    """Return the (C, PERMUTATION_COUNT + 1) sums of squares of permuted `residuals` along the columns of `basis`.

    The first permutation is the identity. The others are seeded, so that results are reproducible.
    """
    row_count, column_count = basis.shape
    identity = np.arange(row_count)
    permutations = np.random.default_rng(0).permuted(np.tile(identity, (PERMUTATION_COUNT + 1, 1)), axis=1)
    permutations[0] = identity
    column_ss = np.empty((column_count, len(permutations)))
    for batch in iterate_batches(len(permutations), max(1, _VALUES_PER_BATCH // basis.size)):
        progress(Status(batch.start / len(permutations)))
        # Permuting the rows of the design is equivalent to the inverse permutation of the residuals.
        permuted_columns = basis.T[:, permutations[batch]].reshape(-1, row_count)
        projections = permuted_columns @ residuals
        column_ss[:, batch] = (projections**2).sum(axis=1).reshape(column_count, -1)
    return column_ss
