"""The public API for landmarks: files, Procrustes analysis, thin-plate splines and classification."""

from typing import TYPE_CHECKING

from .core.lazy_exports import create_lazy_hooks

if TYPE_CHECKING:
    from .core.formats.landmarks import pin_meshes, read_landmarks, write_landmarks
    from .core.landmarks.carry import carry_landmarks
    from .core.landmarks.classify import Ranking, train, train_on_model
    from .core.landmarks.distribution import point_model
    from .core.landmarks.grids import deformation_grid, grid_picture
    from .core.landmarks.images import morph_images, warp_image
    from .core.landmarks.missing import estimate_missing
    from .core.landmarks.outlines import add_outline_points, points_between
    from .core.landmarks.sliding import Sliding
    from .core.landmarks.specimens import Landmarks
    from .core.landmarks.spline import bending_matrix, fit_spline, warp_mesh
    from .core.landmarks.superimpose import (
        centroid_size,
        distance_matrix,
        ordinary_procrustes,
        procrustes_distance,
        superimpose,
    )
else:
    __getattr__, __dir__ = create_lazy_hooks(__name__)

__all__ = [
    "Landmarks",
    "Ranking",
    "Sliding",
    "add_outline_points",
    "bending_matrix",
    "carry_landmarks",
    "centroid_size",
    "deformation_grid",
    "distance_matrix",
    "estimate_missing",
    "fit_spline",
    "grid_picture",
    "morph_images",
    "ordinary_procrustes",
    "pin_meshes",
    "point_model",
    "points_between",
    "procrustes_distance",
    "read_landmarks",
    "superimpose",
    "train",
    "train_on_model",
    "warp_image",
    "warp_mesh",
    "write_landmarks",
]
