"""One preconditioned Gauss-Newton step for the n nodes of a deformation field."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from ...arrays import Array
from .data_terms import QuadraticTerm
from .field import FieldInterpolator


@dataclass(frozen=True, eq=False)
class WeightedTerm:
    """A data term at the points of `interpolator`, and its weight relative to the prior."""

    interpolator: FieldInterpolator
    weight: float
    quadratic: QuadraticTerm


def factorise_hessian(precision: Array, terms: list[WeightedTerm]) -> Array:
    """Return the Cholesky factor of the Hessian, with each point's block lumped onto its nodes."""
    lumped = sum(term.weight * (term.interpolator.weights.T @ term.quadratic.hessian.reshape(-1, 9)) for term in terms)
    hessian = precision.copy()
    nodes = np.arange(len(precision) // 3)
    hessian.reshape(len(nodes), 3, len(nodes), 3)[nodes, :, nodes, :] += np.reshape(lumped, (-1, 3, 3))
    return linalg.cho_factor(hessian.T, lower=True, overwrite_a=True, check_finite=False)[0]


def solve_step(precision: Array, factor: Array, terms: list[WeightedTerm], prior_residual: Array) -> Array:
    """Return the (n, 3) step, with an exact line search. `prior_residual` is the displacement less the prior's mean."""
    data_rhs = sum(
        term.weight * (term.interpolator.transposed_matrix @ term.quadratic.negative_gradient) for term in terms
    )
    rhs = np.ravel(data_rhs).astype(np.float32) - _multiply_symmetric(precision, prior_residual.ravel())
    direction = linalg.blas.strsv(factor, linalg.blas.strsv(factor, rhs, lower=1), lower=1, trans=1)
    curvature = float(direction @ _multiply_symmetric(precision, direction))
    step = direction.reshape(-1, 3).astype(float)
    for term in terms:
        point_steps = term.interpolator.matrix @ step
        curvature += term.weight * np.vdot(point_steps, np.einsum("nab,nb->na", term.quadratic.hessian, point_steps))
    return step * (float(rhs @ direction) / curvature if curvature > 0 else 0)


def _multiply_symmetric(matrix: Array, vector: Array) -> Array:
    return linalg.blas.ssymv(1, matrix.T, vector)
