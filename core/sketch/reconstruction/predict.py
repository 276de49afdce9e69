"""Prediction of a mesh of any topology from drawings. Importing this module does not import PyTorch."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...arrays import Array
from ...geometry.camera import UP_AXIS_ROTATIONS, VIEW_DIRECTIONS, Camera, compute_view_rotation
from ...geometry.mesh import Mesh
from ...geometry.similarity import compute_normalisation
from ...models.model import MorphableModel
from ...notices import report_notice
from ...progress import ProgressCallback, Status, ignore_progress
from ..contours import ContourTracer
from ..correspondences import FIGURE_SIZE_PIXELS, IMAGE_SHAPE, DrawingTarget
from ..drawing import Drawing
from ..figures import split_drawing
from ..rbf_warp import fit_contour_warp
from .fusion import fuse_maps, reconstruct_surface
from .maps import normalise_drawings
from .presets import require_network_dependencies

# A blank band of this fraction of a drawing's size is wider than the gaps in its strokes.
_MIN_FIGURE_SEPARATION = 0.06


def predict_mesh(
    weights_path: str | os.PathLike[str],
    drawings: dict[str, Drawing],
    *,
    up: str = "Z",
    refine: bool = True,
    progress: ProgressCallback = ignore_progress,
) -> Mesh:
    """Predict a mesh from `drawings` by view. It is centred within the unit ball, with `up` as its up axis."""
    require_network_dependencies()
    from .network.predict import load_network, predict_maps

    for drawing in drawings.values():
        if split_drawing(drawing, _MIN_FIGURE_SEPARATION):
            report_notice(f"{drawing.name}: may have a frame or several figures, which are all taken as one; crop it")
    progress(Status(0, "Predicting"))
    maps = predict_maps(load_network(Path(weights_path)), drawings)
    progress(Status(0.3, "Fusing the maps"))
    mesh = reconstruct_surface(fuse_maps(maps))
    if refine:
        progress(Status(0.6, "Refining"))
        mesh = refine_mesh(mesh, drawings)
    return mesh.with_vertices(mesh.vertices @ UP_AXIS_ROTATIONS[up])


def fit_model_to_prediction(model: MorphableModel, mesh: Mesh) -> Array:
    """Return (K,) coefficients for a predicted `mesh`. Drawings have no scale, so it takes that of `model.mean`."""
    mesh_normalisation = compute_normalisation(mesh.vertices, mesh.vertex_areas)
    model_normalisation = compute_normalisation(model.mean.vertices, model.mean.vertex_areas)
    mesh_to_model = mesh_normalisation.compose(model_normalisation.inverse())
    return model.match(mesh.with_vertices(mesh_to_model(mesh.vertices))).coefficients


def refine_mesh(mesh: Mesh, drawings: dict[str, Drawing]) -> Mesh:
    """Warp `mesh`, which is in the network's frame, so that its contours match `drawings`."""
    drawings = normalise_drawings(drawings)
    scale = FIGURE_SIZE_PIXELS / max(drawing.extent.max() for drawing in drawings.values())
    cameras = []
    targets = []
    for view, drawing in drawings.items():
        cameras.append(Camera(compute_view_rotation(VIEW_DIRECTIONS[view]), np.zeros(3), scale, IMAGE_SHAPE))
        targets.append(DrawingTarget(replace(drawing, points=drawing.points * scale + IMAGE_SHAPE[0] / 2)))
    warp = fit_contour_warp(mesh, ContourTracer(mesh), cameras, targets)
    return mesh.with_vertices(warp(mesh.vertices))
