"""Fitting of a model and a perspective camera to the landmarks, silhouette and colours of a photo."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from ..arrays import Array, compute_norms
from ..errors import InputError
from ..geometry.camera import Camera, compute_view_rotation
from ..geometry.closest import SurfaceIndex
from ..geometry.colour import to_linear
from ..geometry.mesh import Mesh
from ..geometry.primitives import sphere
from ..geometry.raster import downsample_image, rasterise_mesh
from ..geometry.surface_points import SurfacePoints
from ..models.model import MorphableModel
from ..progress import ProgressCallback, Status, ignore_progress
from .colour_projection import find_mirror_indices, project_photo_colours, sample_image
from .contours import ContourTracer
from .correspondences import FIGURE_SIZE_PIXELS, ContourConstraints, DrawingTarget
from .drawing import Drawing
from .illumination import Illumination, estimate_illumination
from .ink import find_drawing
from .segmentation import extract_foreground_outline, segment_foreground
from .solver import GaussNewtonSolver, decimate_model

MIN_CLICK_COUNT = 4
# Number of initial iterations that use only the clicks.
_CLICK_ONLY_ITERATIONS = 8
# Number of those that optimise only the camera.
_CAMERA_ONLY_ITERATIONS = 4
# Silhouette search radius of each main iteration, for a figure of about FIGURE_SIZE_PIXELS.
_SEARCH_RADII_PIXELS = (20, 16, 12, 10, 8, 6, 5, 4, 4, 3, 3, 3, 3, 3)
# Standard deviation of a click, for a figure of about FIGURE_SIZE_PIXELS.
_CLICK_STD_PIXELS = 1.5
# The main iterations that update the foreground mask.
_SEGMENTATION_ITERATIONS = (0, 2, 4, 6)
# The first main iteration with a photometric term.
_FIRST_COLOUR_ITERATION = 3
_MAX_WORKING_SIZE_PIXELS = 1200
_MAX_COLOUR_SAMPLES = 2000
# Ratio of the assumed colour noise to the RMS colour residual.
_COLOUR_NOISE_TO_RESIDUAL_RATIO = 8.0
# A weak prior on rotation, translation and scale. The distance has a standard deviation of a factor of two.
_CAMERA_PRIOR_FACTOR = np.diag([0.5, 0.5, 0.5, 0.5, 0.5, 0.5, 0.7])
# Prior mean of the camera distance, in bounding box diagonals.
_INITIAL_CAMERA_DISTANCE = 3.0
_CANDIDATE_VIEW_COUNT = 300
_SENSOR_SIZE_MM = 36


@dataclass(frozen=True, eq=False)
class PhotoFit:
    """The result of `fit_photo`.

    Attributes:
        mesh: the fitted mesh, in the model's frame. `vertex_data["seen"]` is the weight of the photo in its colours.
        coefficients: (K,) its model coefficients.
        camera: projects from the model's frame to the photo's pixels.
        texture: (H, W, 3) sRGB albedo: the photo with the shading divided out.
        illumination: for normals in the model's frame.
        reprojection_error: the mean distance in pixels between the clicks and their projected points.
    """

    mesh: Mesh
    coefficients: Array
    camera: Camera
    texture: Array
    illumination: Illumination
    reprojection_error: float

    @property
    def focal_length_mm(self) -> float:
        """The focal length for a sensor whose longer side is 36 mm."""
        return _SENSOR_SIZE_MM * self.camera.scale * self.camera.distance / max(self.camera.image_shape)

    def __str__(self) -> str:
        return (
            f"lens {self.focal_length_mm:.0f} mm; the points miss their clicks by {self.reprojection_error:.1f} pixels"
        )


def fit_photo(
    model: MorphableModel,
    photo: Array,
    points: Array,
    clicks: Array,
    outline: Drawing | None = None,
    name: str = "photo",
    progress: ProgressCallback = ignore_progress,
) -> PhotoFit:
    """Fit `model` to an (H, W, 3 or 4) sRGB `photo` in which (N, 3) `points` of its mean appear at (N, 2) `clicks`.

    `clicks` and `outline` are in the photo's pixels. If `outline` is None, the silhouette comes from the alpha channel,
    or else from a colour segmentation.
    """
    _validate_clicks(photo, points, clicks, name)
    coarse_model = decimate_model(model)
    tracer = ContourTracer(coarse_model.mean)
    landmarks = SurfaceIndex(coarse_model.mean).find_closest_points(points)[0]
    camera = _estimate_initial_camera(coarse_model.mean, landmarks, clicks, photo.shape[:2])
    downsampling_factor = _select_downsampling_factor(coarse_model.mean, camera)
    image = downsample_image(photo, downsampling_factor)
    scaled_clicks = clicks / downsampling_factor
    camera = replace(camera, scale=camera.scale / downsampling_factor, image_shape=(len(image), image.shape[1]))
    solver = GaussNewtonSolver(coarse_model, [camera], _CAMERA_PRIOR_FACTOR)
    has_alpha_mask = image.shape[2] == 4 and image[..., 3].min() < 0.5
    linear_image = ndimage.gaussian_filter(to_linear(image[..., :3]), (1, 1, 0))
    colours_and_gradients = np.dstack([linear_image, *np.gradient(linear_image, axis=(1, 0))])

    for iteration in range(_CLICK_ONLY_ITERATIONS):
        mesh = coarse_model.instance(solver.coefficients)
        equations = [_build_click_equations(solver, mesh, landmarks, scaled_clicks)]
        solver.solve_step(equations, optimise_coefficients=iteration >= _CAMERA_ONLY_ITERATIONS)
    for iteration, search_radius in enumerate(_SEARCH_RADII_PIXELS):
        progress(Status(iteration / len(_SEARCH_RADII_PIXELS), "Fitting the photo"))
        mesh = coarse_model.instance(solver.coefficients)
        camera = solver.cameras[0]
        if iteration in _SEGMENTATION_ITERATIONS:
            if has_alpha_mask:
                foreground_mask = image[..., 3] > 0.5
            else:
                foreground_mask = segment_foreground(image[..., :3], rasterise_mesh(mesh, camera).mask, search_radius)
            if outline:
                silhouette = replace(outline, points=outline.points / downsampling_factor)
            else:
                silhouette = extract_foreground_outline(foreground_mask)
            target = DrawingTarget(silhouette) if len(silhouette.points) else None
        equations = [_build_click_equations(solver, mesh, landmarks, scaled_clicks)]
        if target:
            constraints = target.compute_constraints(tracer.trace_contours(mesh, camera), search_radius)
            equations.append(solver.build_equations(0, mesh, constraints, constraints.noise_std))
        if mesh.colours is not None and iteration >= _FIRST_COLOUR_ITERATION:
            equations += _build_colour_equations(solver, mesh, colours_and_gradients, foreground_mask)
        solver.solve_step(equations)

    mesh = coarse_model.instance(solver.coefficients)
    if not rasterise_mesh(mesh, solver.cameras[0]).mask.any():
        raise InputError(f"{name}: the fitted model is outside the image; check that each click matches its point")
    fit = _build_result(model, solver, photo[..., :3], downsampling_factor, foreground_mask)
    projected_landmarks = fit.camera.project_points(landmarks.interpolate_positions(mesh))[:, :2]
    return replace(fit, reprojection_error=float(compute_norms(projected_landmarks - clicks).mean()))


def extract_outline(outline_image: Array, photo: Array, name: str = "outline") -> Drawing:
    """Return the `outline` argument of `fit_photo`, from a mask or tracing of the same size as `photo`."""
    if outline_image.shape[:2] != photo.shape[:2]:
        raise InputError(
            f"{name}: expected the photo's size of {photo.shape[1]} x {photo.shape[0]} pixels, "
            f"got {outline_image.shape[1]} x {outline_image.shape[0]}"
        )
    return find_drawing(outline_image, name)


def _validate_clicks(photo: Array, points: Array, clicks: Array, name: str) -> None:
    if len(points) != len(clicks) or len(points) < MIN_CLICK_COUNT:
        raise InputError(
            f"{name}: expected at least {MIN_CLICK_COUNT} model points with one click each, "
            f"got {len(points)} points and {len(clicks)} clicks"
        )
    if not np.isfinite(np.hstack([points, clicks])).all():
        raise InputError(f"{name}: the points or clicks have non-finite coordinates")
    outside_indices = np.flatnonzero(((clicks < 0) | (clicks > photo.shape[1::-1])).any(axis=1))
    if len(outside_indices):
        raise InputError(
            f"{name}: point {outside_indices[0] + 1} is outside the image of {photo.shape[1]} x {photo.shape[0]} pixels"
        )
    point_singular_values = np.linalg.svdvals(points - points.mean(axis=0))
    click_singular_values = np.linalg.svdvals(clicks - clicks.mean(axis=0))
    is_collinear = any(values[1] <= 0.02 * values[0] for values in (point_singular_values, click_singular_values))
    if is_collinear or click_singular_values[0] < 8:
        raise InputError(
            f"{name}: the points are collinear or coincident; expected pixel coordinates spread over the subject"
        )


def _estimate_initial_camera(
    mesh: Mesh, landmarks: SurfacePoints, clicks: Array, image_shape: tuple[int, ...]
) -> Camera:
    """Search view directions for the best weak-perspective fit to `clicks`, penalising back-facing `landmarks`."""
    points = landmarks.interpolate_positions(mesh)
    normals = mesh.face_normals[landmarks.face_indices]
    rotations = np.stack([compute_view_rotation(direction) for direction in sphere(_CANDIDATE_VIEW_COUNT).vertices])
    # With 2D points as complex numbers and y up, an in-plane rotation and scaling is one complex factor.
    image_axes = rotations[:, 0] + 1j * rotations[:, 1]
    projections = (points - points.mean(axis=0)) @ image_axes.T
    centred_clicks = (clicks - clicks.mean(axis=0)) @ [1, -1j]
    factors = centred_clicks @ projections.conj() / (np.abs(projections) ** 2).sum(axis=0)
    errors = np.linalg.norm(projections * factors - centred_clicks[:, None], axis=0) / np.linalg.norm(centred_clicks)
    # The sign of the enclosed volume is -1 if the normals point inwards.
    orientation = np.sign(np.vdot(mesh.area_vectors, mesh.vertices[mesh.faces[:, 0]] - mesh.vertices.mean(axis=0))) or 1
    back_facing_penalties = np.maximum(0.1 - orientation * normals @ rotations[:, 2].T, 0).mean(axis=0)
    best_index = (errors + back_facing_penalties).argmin()

    scale = abs(factors[best_index])
    rolled_axes = np.exp(1j * np.angle(factors[best_index])) * image_axes[best_index]
    rotation = np.stack([rolled_axes.real, rolled_axes.imag, rotations[best_index, 2]])
    height, width = image_shape
    offset = ([width / 2, height / 2] - clicks.mean(axis=0)) * [1, -1] / scale
    target = points.mean(axis=0) + offset @ rotation[:2]
    return Camera(rotation, target, scale, (height, width), _INITIAL_CAMERA_DISTANCE * mesh.diagonal)


def _select_downsampling_factor(mesh: Mesh, camera: Camera) -> int:
    """Return the factor that reduces `mesh` to about FIGURE_SIZE_PIXELS, and the image to the working size or less."""
    image_size = max(camera.image_shape)
    figure_size = min(float(np.ptp(camera.project_points(mesh.vertices)[:, :2], axis=0).max()), image_size)
    return max(round(figure_size / FIGURE_SIZE_PIXELS), -(-image_size // _MAX_WORKING_SIZE_PIXELS))


def _build_click_equations(solver: GaussNewtonSolver, mesh: Mesh, landmarks: SurfacePoints, clicks: Array) -> Array:
    """Return the linearised reprojection equations: one in x and one in y for each click."""
    residuals = clicks - solver.cameras[0].project_points(landmarks.interpolate_positions(mesh))[:, :2]
    distances = compute_norms(residuals)
    # Cauchy weights limit the influence of a misplaced click.
    weights = 1 / (1 + (distances / (3 * np.maximum(np.median(distances), _CLICK_STD_PIXELS))) ** 2)
    repeated_landmarks = landmarks.select_points(np.arange(len(clicks)).repeat(2))
    directions = np.tile(np.eye(2), (len(clicks), 1))
    constraints = ContourConstraints(repeated_landmarks, directions, residuals.ravel(), weights.repeat(2))
    return solver.build_equations(0, mesh, constraints, _CLICK_STD_PIXELS)


def _build_colour_equations(
    solver: GaussNewtonSolver, mesh: Mesh, colours_and_gradients: Array, foreground_mask: Array
) -> list[Array]:
    """Return the linearised photometric equations of each colour channel.

    `colours_and_gradients` (H, W, 9) holds the photo's linear RGB values and their derivatives in x and in y.
    """
    raster = rasterise_mesh(mesh, solver.cameras[0])
    interior_indices = np.flatnonzero(ndimage.minimum_filter(raster.mask & foreground_mask, 7)[raster.mask])
    if not len(interior_indices):
        return []
    sample_indices = interior_indices[:: 1 + len(interior_indices) // _MAX_COLOUR_SAMPLES]
    samples = raster.compute_surface_points().select_points(sample_indices)
    pixels = raster.camera.project_points(samples.interpolate_positions(mesh))
    observed_colours, x_gradients, y_gradients = np.split(sample_image(colours_and_gradients, pixels), 3, axis=1)
    normals = raster.compute_normals(samples)
    albedo = np.asarray(samples.interpolate_colours(mesh))
    shading = estimate_illumination(normals, albedo, observed_colours)(normals)
    residuals = observed_colours - albedo * shading
    errors = compute_norms(residuals)
    weights = (1 + (errors / (3 * np.median(errors) + 1e-4)) ** 2) ** -2
    colour_modes = solver.model.colour_modes
    equations = []
    for channel in range(3):
        directions = -np.stack([x_gradients[:, channel], y_gradients[:, channel]], axis=1)
        constraints = ContourConstraints(samples, directions, residuals[:, channel], weights)
        albedo_jacobian: Array | float = 0.0
        if colour_modes is not None:
            albedo_jacobian = samples.interpolate_values(mesh.face_colour_indices, colour_modes[..., channel].T)
        noise_std = _COLOUR_NOISE_TO_RESIDUAL_RATIO * max(constraints.rms_residual, 0.005)
        appearance_jacobian = albedo_jacobian * shading[:, channel, None]
        equations.append(solver.build_equations(0, mesh, constraints, noise_std, appearance_jacobian))
    return equations


def _build_result(
    model: MorphableModel, solver: GaussNewtonSolver, photo: Array, downsampling_factor: int, foreground_mask: Array
) -> PhotoFit:
    """Return the fit at the resolution of `photo`, with a `reprojection_error` of 0 for the caller to replace."""
    camera = solver.cameras[0]
    height, width = photo.shape[:2]
    cropped_photo = photo[: camera.image_shape[0] * downsampling_factor, : camera.image_shape[1] * downsampling_factor]
    mesh, texture, illumination = project_photo_colours(
        model.instance(solver.coefficients), camera, cropped_photo, foreground_mask, find_mirror_indices(model.mean)
    )
    # Downsampling drops the remainder rows and columns, which shifts the image centre.
    target = camera.unproject_pixels(np.array([[width, height, 0]]) / (2 * downsampling_factor))[0]
    camera = replace(camera, target=target, scale=camera.scale * downsampling_factor, image_shape=(height, width))
    texture = np.pad(texture, [(0, height % downsampling_factor), (0, width % downsampling_factor), (0, 0)], "edge")
    return PhotoFit(mesh, solver.coefficients, camera, texture, illumination, 0.0)
