"""Conditioning a model on known point positions: posterior models, and interactive dragging."""

import numpy as np
from numpy.typing import ArrayLike

from ..arguments import convert_array, require_shape, validate_arguments
from ..arrays import Array, normalise_vectors
from ..errors import InputError
from ..geometry.surface_points import SurfacePoints
from .model import MorphableModel

# Observation noise of a fixed handle, as a fraction of the diagonal.
_FIXED_HANDLE_STD = 1e-5
# That of a dragged handle, which keeps it from extrapolating along a direction that barely varies.
_DRAG_HANDLE_STD = 3e-4


def evaluate_at_handles(model: MorphableModel, handles: ArrayLike | SurfacePoints) -> tuple[Array, Array]:
    """Return the (H, 3) mean and (K, H, 3) modes at H vertex indices or surface points."""
    if isinstance(handles, SurfacePoints):
        corner_modes = model.modes.take(model.mean.faces[handles.face_indices], axis=1)
        modes = np.einsum("hc,khcd->khd", handles.weights, corner_modes, optimize=True)
        return handles.interpolate_positions(model.mean), modes
    indices = convert_array("handles", handles).ravel()
    vertex_count = len(model.mean.vertices)
    if len(invalid := indices[(indices < 0) | (indices >= vertex_count) | (indices != np.floor(indices))]):
        raise InputError(f"vertex {invalid[0]}: the model's vertices run from 0 to {vertex_count - 1}")
    indices = indices.astype(int)
    return model.mean.vertices[indices], model.modes[:, indices].astype(float)


def condition_standard_normal(design: Array, observations: Array) -> tuple[Array, Array]:
    """Condition a standard normal x (K,) on (M,) `observations` of (M, K) `design @ x`, with unit noise.

    Return the (K,) posterior mean, and a (K, K) factor F whose `F @ F.T` is the posterior covariance.
    """
    eigenvalues, eigenvectors = np.linalg.eigh(design.T @ design)
    factor = eigenvectors / np.sqrt(1 + np.maximum(eigenvalues, 0))
    return factor @ (factor.T @ (design.T @ observations)), factor


def compute_posterior(
    model: MorphableModel, handles: ArrayLike | SurfacePoints, positions: ArrayLike, noise: float | None = None
) -> MorphableModel:
    """See `MorphableModel.posterior`. A coordinate that is NaN is unconstrained."""
    mean, modes = evaluate_at_handles(model, handles)
    coordinates = np.asarray(positions, float).ravel()
    noise = _FIXED_HANDLE_STD * model.mean.diagonal if noise is None else noise
    if coordinates.size != mean.size or np.isinf(coordinates).any():
        raise InputError(f"positions: expected three finite coordinates for each of {len(mean)} handles")
    if not 0 < noise < np.inf:
        raise InputError(f"noise: expected a finite length above 0, got {noise}")
    is_observed = ~np.isnan(coordinates)
    design = modes.reshape(len(modes), mean.size).T[is_observed]
    observations = (coordinates - mean.ravel())[is_observed]
    return model.reparameterise(*condition_standard_normal(design / noise, observations / noise))


class Drag:
    """A drag of one handle while the others stay fixed. Construct it at the press, and call `to` at each move.

    Its cost depends on the number of handles, and not on the number of vertices.

    Attributes:
        grabbed: (3,) the start position of the dragged handle.
    """

    @validate_arguments()
    def __init__(
        self,
        model: MorphableModel,
        handles: ArrayLike | SurfacePoints,
        start: ArrayLike = (),
        limit: ArrayLike = 3.0,
    ) -> None:
        """The last of `handles` is dragged, from the shape with the coefficients `start`.

        It stops following where a coefficient would exceed `limit` standard deviations: a scalar, or (K,).
        """
        mean, modes = evaluate_at_handles(model, handles)
        coefficients = np.asarray(start, float)
        if not len(mean):
            raise InputError("handles: expected at least one handle, got none")
        if coefficients.ndim != 1 or len(coefficients) > len(modes) or not np.isfinite(coefficients).all():
            raise InputError(f"start: expected up to {len(modes)} finite coefficients")
        if np.shape(limit) not in ((), (len(modes),)) or not (np.asarray(limit) >= 0).all():
            raise InputError(f"limit: expected one value of at least 0, or {len(modes)}")
        self._start = np.pad(coefficients, (0, len(modes) - len(coefficients)))
        self._limits = np.maximum(limit, np.abs(self._start))
        self._min_noise_std = _DRAG_HANDLE_STD * model.mean.diagonal
        fixed_design = modes[:, :-1].reshape(len(modes), mean.size - 3).T / (_FIXED_HANDLE_STD * model.mean.diagonal)
        self._factor = condition_standard_normal(fixed_design, np.zeros(len(fixed_design)))[1]
        self._design = modes[:, -1].T @ self._factor
        self.grabbed: Array = mean[-1] + self._start @ modes[:, -1]

    @validate_arguments(position=require_shape((3,)), free=require_shape((3,)))
    def to(self, position: ArrayLike, free: ArrayLike | None = None) -> Array:
        """Return the (K,) coefficients that move the handle to `position` with the most probable change of shape.

        The handle is unconstrained along the direction `free`, such as a line of sight.
        """
        direction = np.zeros(3) if free is None else normalise_vectors(np.asarray(free, float))
        projector = np.eye(3) - np.outer(direction, direction)
        u, singular_values, vt = np.linalg.svd(projector @ self._design, full_matrices=False)
        offset = u.T @ projector @ (np.asarray(position, float) - self.grabbed)
        # Use the smallest noise that keeps every coefficient within its limit.
        noise_stds = self._min_noise_std * 1.02 ** np.arange(1000)[:, None]
        steps = offset * singular_values / (singular_values**2 + noise_stds**2)
        candidates = self._start + steps @ (vt @ self._factor.T)
        is_allowed = (np.abs(candidates) <= self._limits + 1e-6).all(axis=1)
        return candidates[is_allowed.argmax()] if is_allowed.any() else self._start
