"""Images as coloured grid meshes, so that they can be registered by colour and morphed."""

import numpy as np

from ..arrays import Array
from ..errors import InputError
from .colour import to_linear
from .mesh import Mesh
from .primitives import create_grid_mesh

MAX_PIXELS = 4096**2


def validate_image_size(width: int, height: int, name: str) -> None:
    """Raise `InputError` if an image of this size cannot be a mesh."""
    if min(height, width) < 2 or height * width > MAX_PIXELS:
        raise InputError(f"{name}: expected from 2 by 2 to {MAX_PIXELS:,} pixels in total, got {width} by {height}")


def create_image_mesh(pixels: Array, name: str) -> Mesh:
    """Return a planar grid, centred on the origin and facing +Z, for (H, W, 3 or 4) sRGB `pixels`, top row first.

    Pixel (row, column) is vertex `column * H + row`, and pixels are one unit apart. Alpha is composited over white.
    """
    height, width = pixels.shape[:2]
    validate_image_size(width, height, name)
    grid = create_grid_mesh(width, height)
    colours = to_linear(pixels[..., :3].astype(float))
    if pixels.shape[2] == 4:
        transparency = 1 - pixels[..., 3:]
        colours += (1 - colours) * transparency
    vertices = grid.vertices * [1, -1, 1] + [-(width // 2), height // 2, 0]
    return Mesh(vertices, grid.faces[:, [0, 2, 1]].astype(np.int32), colours.swapaxes(0, 1).reshape(-1, 3), name)


def detect_image_grid(mesh: Mesh) -> tuple[int, int] | None:
    """Return the column and row counts of a planar, coloured mesh with the topology of an image mesh, else None."""
    if mesh.colours is None or not len(mesh.faces):
        return None
    max_index = int(mesh.faces[0].max())
    for row_count in (max_index, max_index - 1):
        column_count, remainder = divmod(len(mesh.vertices), max(row_count, 2))
        if not remainder and len(mesh.faces) == 2 * (column_count - 1) * (row_count - 1):
            is_grid = np.ptp(np.divmod(mesh.faces, row_count), axis=2).max() == 1
            is_planar = np.linalg.norm(mesh.area_vectors.sum(axis=0)) > 0.999 * mesh.face_areas.sum()
            return (int(column_count), int(row_count)) if is_grid and is_planar else None
    return None
