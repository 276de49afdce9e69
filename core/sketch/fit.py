"""Fitting of a model and orthographic cameras to line drawings, by contour ICP."""

from dataclasses import dataclass, replace

import numpy as np

from ..arguments import validate_arguments, validate_up_axis
from ..arrays import Array
from ..errors import InputError
from ..geometry.camera import VIEW_DIRECTIONS, Camera, compute_view_rotation
from ..geometry.mesh import Mesh
from ..models.model import MorphableModel
from ..notices import report_notice
from ..progress import ProgressCallback, Status, ignore_progress
from .contours import ContourTracer
from .correspondences import FIGURE_SIZE_PIXELS, IMAGE_SHAPE, DrawingTarget
from .drawing import Drawing
from .figures import select_figure
from .rbf_warp import fit_contour_warp
from .solver import CAMERA_PARAMETER_COUNT, GaussNewtonSolver, decimate_model

# Correspondence search radius of each iteration, for a figure of FIGURE_SIZE_PIXELS.
_SEARCH_RADII_PIXELS = (20, 14, 14, 12, 10, 8, 7, 6, 5, 4, 4, 3.5, 3, 3)
# Number of initial iterations that optimise only the cameras.
_CAMERA_ONLY_ITERATIONS = 2
_ITERATIONS_PER_TRACE = 2
# Prior standard deviation of the rotation that all views have in common, relative to the model's pose.
_SHARED_ROTATION_STD = np.radians(4)
# Prior standard deviation of the independent rotation of each view.
_VIEW_ROTATION_STD = np.radians(1.5)
# Chamfer distance, as a fraction of the figure size, above which a view is reported as POOR FIT.
_MAX_GOOD_FIT_DISTANCE = 0.012
_OPPOSITE_PROFILES = {"side": "left", "left": "side"}
# The opposite profile view is selected if it reduces the Chamfer distance below this ratio.
_MAX_OPPOSITE_DISTANCE_RATIO = 0.45


@dataclass(frozen=True, eq=False)
class SketchFit:
    """The result of `fit_drawings`.

    Attributes:
        mesh: the fitted mesh, in the model's frame.
        coefficients: (K,) its model coefficients.
        cameras: by view, the camera that projects `mesh` into the coordinates of the drawing.
        distances: by view, the Chamfer distance between silhouette and drawing, as a fraction of the drawing's size.
    """

    mesh: Mesh
    coefficients: Array
    cameras: dict[str, Camera]
    distances: dict[str, float]

    @property
    def poorly_fitted_views(self) -> list[str]:
        """The views whose distance exceeds the POOR FIT threshold."""
        return [view for view, distance in self.distances.items() if distance > _MAX_GOOD_FIT_DISTANCE]

    def __str__(self) -> str:
        distances = ", ".join(f"{view} {distance:.2%}" for view, distance in self.distances.items())
        summary = f"distance to the lines: {distances}"
        if not self.poorly_fitted_views:
            return summary
        views = " and ".join(self.poorly_fitted_views)
        return f"{summary}; POOR FIT in the {views} view: is the figure alone, upright and facing that way?"


@validate_arguments(up=validate_up_axis)
def fit_drawings(
    model: MorphableModel,
    drawings: dict[str, Drawing],
    *,
    up: str | None = None,
    bend: bool = False,
    progress: ProgressCallback = ignore_progress,
) -> SketchFit:
    """Return the model instance whose contours best match `drawings`, which are keyed as `VIEW_DIRECTIONS` is.

    Each drawing has an independent position and scale. `up` overrides `model.up`. With `bend`, an RBF warp then deforms
    the instance towards the lines, beyond the span of the modes. A single profile drawing that matches the opposite
    view much better is treated as that view, and is keyed by it in the result. Of a drawing with a frame or several
    figures, the figure that best matches the view is used.
    """
    up = up or model.up
    if not drawings or not set(drawings) <= set(VIEW_DIRECTIONS):
        raise InputError(
            f"drawings: expected at least one of the views {', '.join(VIEW_DIRECTIONS)}, got {list(drawings)}"
        )
    coarse_model = decimate_model(model)
    tracer = ContourTracer(coarse_model.mean)
    drawings = {
        view: _select_view_figure(coarse_model.mean, tracer, view, up, drawing) for view, drawing in drawings.items()
    }
    targets = [DrawingTarget(_normalise_drawing(drawing)) for drawing in drawings.values()]
    views = []
    initial_cameras = []
    for view, target in zip(drawings, targets, strict=True):
        if view in _OPPOSITE_PROFILES and _OPPOSITE_PROFILES[view] not in drawings:
            view = _select_profile_view(coarse_model.mean, tracer, view, up, target)
        views.append(view)
        initial_cameras.append(_create_initial_camera(coarse_model.mean, view, up, target))
    solver = GaussNewtonSolver(coarse_model, initial_cameras, _build_camera_prior_factor(len(views)))
    _run_contour_icp(solver, tracer, targets, progress)

    mesh = model.instance(solver.coefficients)
    coarse_mesh = coarse_model.instance(solver.coefficients)
    if bend:
        warp = fit_contour_warp(coarse_mesh, tracer, solver.cameras, targets)
        mesh = mesh.with_vertices(warp(mesh.vertices))
        coarse_mesh = coarse_mesh.with_vertices(warp(coarse_mesh.vertices))
    cameras = {}
    distances = {}
    for view, drawing, target, camera in zip(views, drawings.values(), targets, solver.cameras, strict=True):
        cameras[view] = _denormalise_camera(camera, drawing)
        contours = tracer.trace_contours(coarse_mesh, camera)
        distances[view] = target.compute_chamfer_distance(contours) / FIGURE_SIZE_PIXELS
    return SketchFit(mesh, solver.coefficients, cameras, distances)


def _run_contour_icp(
    solver: GaussNewtonSolver, tracer: ContourTracer, targets: list[DrawingTarget], progress: ProgressCallback
) -> None:
    """Update `solver` by alternating correspondence search and Gauss-Newton steps, with a shrinking search radius."""
    for iteration, search_radius in enumerate(_SEARCH_RADII_PIXELS):
        progress(Status(iteration / len(_SEARCH_RADII_PIXELS), "Fitting the drawings"))
        mesh = solver.model.instance(solver.coefficients)
        if iteration % _ITERATIONS_PER_TRACE == 0:
            view_contours = [tracer.trace_contours(mesh, camera) for camera in solver.cameras]
        equations = []
        for view_index, camera in enumerate(solver.cameras):
            contours = view_contours[view_index].reproject_points(mesh, camera)
            constraints = targets[view_index].compute_constraints(contours, search_radius)
            equations.append(solver.build_equations(view_index, mesh, constraints, constraints.noise_std))
        solver.solve_step(equations, optimise_coefficients=iteration >= _CAMERA_ONLY_ITERATIONS)


def _normalise_drawing(drawing: Drawing) -> Drawing:
    """Scale `drawing` to FIGURE_SIZE_PIXELS and centre it in an image of IMAGE_SHAPE."""
    centred_points = drawing.points - drawing.centre
    return replace(drawing, points=centred_points * FIGURE_SIZE_PIXELS / drawing.extent.max() + IMAGE_SHAPE[0] / 2)


def _denormalise_camera(camera: Camera, drawing: Drawing) -> Camera:
    """Convert `camera` to the coordinates of `drawing`. The new image starts at (0, 0) and contains the drawing."""
    upper_bound = drawing.points.max(axis=0) + drawing.extent / 10
    image_extent = np.maximum(np.ceil(upper_bound), 1)
    width, height = image_extent.astype(int).tolist()
    scale = camera.scale * drawing.extent.max() / FIGURE_SIZE_PIXELS
    offset = ([width / 2, height / 2] - drawing.centre) * [1, -1] / scale
    return Camera(camera.rotation, camera.target + offset @ camera.rotation[:2], scale, (height, width))


def _create_initial_camera(mesh: Mesh, view: str, up: str, target: DrawingTarget) -> Camera:
    """Return the camera of `view` that fits the projected bounding box of `mesh` to that of `target`."""
    points = mesh.vertices[np.unique(mesh.faces)]
    rotation = compute_view_rotation(VIEW_DIRECTIONS[view], up)
    extent = np.ptp(points @ rotation[:2].T, axis=0)
    scale = float(extent @ target.drawing.extent / (extent @ extent))
    return replace(Camera.from_points(points, rotation, IMAGE_SHAPE), scale=scale)


def _compute_initial_distance(mesh: Mesh, tracer: ContourTracer, view: str, up: str, target: DrawingTarget) -> float:
    """Return the Chamfer distance in pixels between `target` and `mesh` under the initial camera of `view`."""
    camera = _create_initial_camera(mesh, view, up, target)
    return target.compute_chamfer_distance(tracer.trace_contours(mesh, camera))


def _select_view_figure(mesh: Mesh, tracer: ContourTracer, view: str, up: str, drawing: Drawing) -> Drawing:
    """Return the figure in `drawing` that `mesh` matches best from `view`, or from the opposite profile."""

    def compute_distance(candidate: Drawing) -> float:
        target = DrawingTarget(_normalise_drawing(candidate))
        views = {view, _OPPOSITE_PROFILES.get(view, view)}
        return min(_compute_initial_distance(mesh, tracer, candidate_view, up, target) for candidate_view in views)

    figure = select_figure(drawing, compute_distance)
    if figure is not drawing:
        x, y = figure.centre
        report_notice(f"{drawing.name}: the {view} view is the figure at ({x:.4g}, {y:.4g}); other lines are ignored")
    return figure


def _select_profile_view(mesh: Mesh, tracer: ContourTracer, view: str, up: str, target: DrawingTarget) -> str:
    """Return `view`, or the opposite profile view if `mesh` matches `target` much better from there."""
    opposite_view = _OPPOSITE_PROFILES[view]
    max_distance = _MAX_OPPOSITE_DISTANCE_RATIO * _compute_initial_distance(mesh, tracer, view, up, target)
    return opposite_view if _compute_initial_distance(mesh, tracer, opposite_view, up, target) < max_distance else view


def _build_camera_prior_factor(view_count: int) -> Array:
    """Return the `camera_prior_factor` of orthographic views: independent parameters, and one shared rotation."""
    view_factor = np.diag([*[_VIEW_ROTATION_STD] * 3, 0.3, 0.3, 0.3, 0])
    shared_factor = _SHARED_ROTATION_STD * np.eye(CAMERA_PARAMETER_COUNT, 3)
    return np.hstack([np.kron(np.eye(view_count), view_factor), np.tile(shared_factor, (view_count, 1))])
