"""The predictive standard deviation of a fitted surface.

The posterior alone is overconfident where the family varies most, since an unseen shape varies in ways that no example
did. The leave-one-out error measures that, and has a closed form for a Gaussian model.
"""

import numpy as np
from scipy import linalg

from ...arrays import Array
from .shape_space import ShapeSpace
from .solver import POSE_SIZE, Estimate, compute_cauchy_weights, compute_pose_jacobian

_DRAW_COUNT = 48
_CALIBRATION_VERTEX_COUNT = 1000


def compute_normal_std(space: ShapeSpace, estimate: Estimate, is_observed: Array) -> Array:
    """Return (v,) standard deviations along the normals, in the scan's frame, given (v,) `is_observed`."""
    rng = np.random.default_rng(0)
    shape = space.evaluate_shape(estimate.parameters)
    normals = shape.vertex_normals.astype(np.float32)
    pose_jacobian = compute_pose_jacobian(shape.vertices, normals).astype(np.float32)

    def compute_normal_offsets(steps: Array) -> Array:
        shape_offsets = normals[:, None] @ space.compute_offsets(steps[POSE_SIZE:])
        return pose_jacobian @ steps[:POSE_SIZE].astype(np.float32) + shape_offsets[:, 0]

    noise = rng.standard_normal((POSE_SIZE + len(estimate.parameters), _DRAW_COUNT))
    variances = np.mean(compute_normal_offsets(linalg.solve_triangular(estimate.precision_factor, noise)) ** 2, axis=1)
    if space.mode_count and is_observed.any():
        errors = compute_normal_offsets(_sample_leave_one_out_errors(estimate, space.mode_count, rng))
        # Scale them down for a scan that fits better than a left-out example. One that fits worse may only be noisy.
        indices = np.flatnonzero(is_observed)[:: 1 + is_observed.sum() // _CALIBRATION_VERTEX_COUNT]
        residuals = np.abs(errors[indices])
        weights = shape.vertex_areas[indices, None] * compute_cauchy_weights(residuals) + 1e-20
        ratio = min(estimate.rms_residual**2 / (np.average(residuals**2, weights=weights) + 1e-20), 1)
        variances = np.maximum(variances, ratio * np.mean(errors**2, axis=1))
    return np.hypot(estimate.pose.scale * np.sqrt(variances), estimate.rms_residual)


def _sample_leave_one_out_errors(estimate: Estimate, mode_count: int, rng: np.random.Generator) -> Array:
    """Return columns of pose and parameter errors, for examples that are scanned alike and fitted by the others.

    An example's coefficients lie in a random direction d, at a length of about sqrt(K + 1), and the other examples span
    its complement. With the posterior covariance C, a fit that cannot move along d errs by that length times
    C d / (d' C d).
    """
    directions = np.zeros((POSE_SIZE + len(estimate.parameters), _DRAW_COUNT))
    directions[POSE_SIZE : POSE_SIZE + mode_count] = rng.standard_normal((mode_count, _DRAW_COUNT))
    directions /= np.linalg.norm(directions, axis=0)
    errors = linalg.cho_solve((estimate.precision_factor, False), directions)
    return np.sqrt(mode_count + 1) * errors / (directions * errors).sum(axis=0)
