"""Joint MAP estimation of model coefficients and camera parameters by Gauss-Newton steps."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..arrays import Array, dot
from ..errors import InputError
from ..geometry.camera import Camera
from ..geometry.closest import SurfaceIndex
from ..geometry.mesh import Mesh
from ..geometry.simplify import simplify
from ..models.model import MorphableModel
from ..models.posterior import condition_standard_normal, evaluate_at_handles
from .correspondences import ContourConstraints

# Rotation about the model's axes (3), in-plane translation in diagonals (2), log scale (1), log inverse distance (1).
CAMERA_PARAMETER_COUNT = 7
_MAX_FACE_COUNT = 40_000
_FINITE_DIFFERENCE_STEP = 1e-6


def decimate_model(model: MorphableModel) -> MorphableModel:
    """Return a model with the same coefficients, on no more faces than the resolution of a drawing needs."""
    if not len(model.mean.faces):
        raise InputError(f"{model.mean.name}: the model has no faces, so it has no silhouette to fit")
    if len(model.mean.faces) <= _MAX_FACE_COUNT:
        return model
    coarse_mesh = simplify(Mesh(model.mean.vertices, model.mean.faces), _MAX_FACE_COUNT // 2)
    surface_points = SurfaceIndex(model.mean).find_closest_points(coarse_mesh.vertices)[0]
    vertices, modes = evaluate_at_handles(model, surface_points)
    colour_modes = model.colour_modes
    if colour_modes is not None:
        colour_indices = model.mean.face_colour_indices
        colour_modes = np.stack([surface_points.interpolate_values(colour_indices, mode) for mode in colour_modes])
    mean = Mesh(vertices, coarse_mesh.faces, surface_points.interpolate_colours(model.mean), model.mean.name)
    return MorphableModel(mean, modes, model.variances, model.total_variance, colour_modes, up=model.up)


def compute_projection_jacobian(camera: Camera, points: Array, directions: Array) -> Array:
    """Return the (N, 3) gradients, with respect to (N, 3) `points`, of their projections along (N, 2) `directions`."""
    step = 1e-3 / camera.scale
    pixels = camera.project_points(points)[:, :2]
    differences = [dot(camera.project_points(points + delta)[:, :2] - pixels, directions) for delta in step * np.eye(3)]
    return np.stack(differences, axis=1) / step


class GaussNewtonSolver:
    """Estimates the coefficients of `model` and the parameters of C cameras, relative to the initial `cameras`.

    The camera parameters are the product of `camera_prior_factor` (7 C, J) and J standard normal latent variables.
    """

    def __init__(self, model: MorphableModel, cameras: Sequence[Camera], camera_prior_factor: Array) -> None:
        self.model = model
        self.coefficients = np.zeros(len(model.modes))
        self._camera_latents = np.zeros(camera_prior_factor.shape[1])
        self._camera_prior_factors = camera_prior_factor.reshape(len(cameras), CAMERA_PARAMETER_COUNT, -1)
        self._initial_cameras = cameras
        self._diagonal = model.mean.diagonal
        # Rotations are about the model's centroid, however far that is from the image centre.
        self._centroid = np.average(model.mean.vertices, axis=0, weights=model.mean.vertex_areas)
        self._vertex_modes = np.ascontiguousarray(model.modes.transpose(1, 2, 0))

    @property
    def cameras(self) -> list[Camera]:
        """The current estimate of each camera."""
        return [
            self._create_camera(view_index, prior_factor @ self._camera_latents)
            for view_index, prior_factor in enumerate(self._camera_prior_factors)
        ]

    def _create_camera(self, view_index: int, parameters: Array) -> Camera:
        initial = self._initial_cameras[view_index]
        x, y, z = parameters[:3] / 2
        # The Cayley transform.
        rotation = initial.rotation @ (2 * np.linalg.inv([[1, z, -y], [-z, 1, x], [y, -x, 1]]) - np.eye(3))
        offset = initial.rotation @ (initial.target - self._centroid) + self._diagonal * np.append(parameters[3:5], 0)
        target = self._centroid + offset @ rotation
        scale = initial.scale * math.exp(parameters[5])
        distance = max(initial.distance * math.exp(-parameters[6]), 0.6 * self._diagonal)
        return replace(initial, rotation=rotation, target=target, scale=scale, distance=distance)

    def build_equations(
        self,
        view_index: int,
        mesh: Mesh,
        constraints: ContourConstraints,
        noise_std: float,
        appearance_jacobian: Array | float = 0.0,
    ) -> Array:
        """Linearise N `constraints` on `mesh` for `solve_step`: (N, K + J + 1) whitened Jacobians and residuals.

        `appearance_jacobian` (N, K) is the effect of the coefficients on the residuals other than through geometry.
        """
        surface_points = constraints.surface_points
        points = surface_points.interpolate_positions(mesh)
        prior_factor = self._camera_prior_factors[view_index]
        parameters = prior_factor @ self._camera_latents
        # Forward differences: one camera per perturbed parameter, then the unperturbed camera.
        deltas = _FINITE_DIFFERENCE_STEP * np.eye(CAMERA_PARAMETER_COUNT + 1, CAMERA_PARAMETER_COUNT)
        cameras = [self._create_camera(view_index, parameters + delta) for delta in deltas]
        projections = np.stack(
            [dot(camera.project_points(points)[:, :2], constraints.directions) for camera in cameras], axis=1
        )
        camera_jacobian = (projections[:, :-1] - projections[:, -1:]) / _FINITE_DIFFERENCE_STEP @ prior_factor

        point_jacobian = compute_projection_jacobian(cameras[-1], points, constraints.directions)
        corner_jacobian = surface_points.weights[:, :, None] * point_jacobian[:, None]
        corner_modes = self._vertex_modes.take(mesh.faces[surface_points.face_indices], axis=0)
        shape_jacobian = np.einsum("ncd,ncdk->nk", corner_jacobian.astype(corner_modes.dtype), corner_modes)
        equations = np.column_stack([shape_jacobian + appearance_jacobian, camera_jacobian, constraints.residuals])
        return equations * (np.sqrt(constraints.weights) / noise_std)[:, None]

    def solve_step(self, equations: Sequence[Array], *, optimise_coefficients: bool = True) -> None:
        """Move to the MAP solution of `equations`. If `optimise_coefficients` is false, the coefficients stay at 0."""
        stacked_equations = np.concatenate(equations)
        jacobian = stacked_equations[:, :-1]
        residuals = stacked_equations[:, -1]
        mode_count = len(self.coefficients)
        jacobian[:, :mode_count] *= optimise_coefficients
        current_estimate = np.concatenate([self.coefficients, self._camera_latents])
        solution = condition_standard_normal(jacobian, residuals + jacobian @ current_estimate)[0]
        self.coefficients = solution[:mode_count]
        self._camera_latents = solution[mode_count:]
