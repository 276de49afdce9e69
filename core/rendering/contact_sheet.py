"""Contact sheets: a grid of meshes at a common scale."""

from collections.abc import Sequence

import numpy as np

from ..arrays import Array
from ..geometry.camera import Camera, compute_view_rotation
from ..geometry.mesh import Mesh
from ..geometry.raster import render_shaded_image
from ..models.model import MorphableModel

_VIEW_DIRECTION = (1, -0.8, 0.35)


def render_contact_sheet(rows: Sequence[Sequence[Mesh]], up: str = "Z", cell_size: int = 240) -> Array:
    """Return an (H, W, 4) sRGB image on a transparent background, with a square of `cell_size` pixels per mesh."""
    points = np.concatenate([mesh.vertices for row in rows for mesh in row])
    rotation = compute_view_rotation(_VIEW_DIRECTION, up)
    camera = Camera.from_points(points, rotation, (cell_size, cell_size), fill_fraction=0.98)
    return np.vstack([np.hstack([render_shaded_image(mesh, camera) for mesh in row]) for row in rows])


def build_mode_rows(
    model: MorphableModel, mode_count: int = 3, coefficients: Sequence[float] = (-2, -1, 0, 1, 2)
) -> list[list[Mesh]]:
    """Return a row of instances for each of the first `mode_count` modes, at `coefficients` standard deviations."""
    return [[model.instance(value * axis) for value in coefficients] for axis in np.eye(len(model.modes))[:mode_count]]
