"""A texture that reproduces a mesh's vertex colours, for formats that cannot combine those with other textures."""

import math

import numpy as np

from ..arrays import Array, concatenate_ranges
from .colour import to_srgb
from .mesh import PolygonData

# The (x, y) texels of a cell that hold the first four corners of its polygon.
_CORNER_TEXELS = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])


def build_colour_atlas(polygons: PolygonData, corner_colours: Array) -> tuple[Array, Array]:
    """Return a square sRGB image with a cell of 2 x 2 texels for each polygon, and the (C, 2) UVs of the corners.

    Bilinear filtering interpolates the (C, 3) linear `corner_colours`. An n-gon's corners share four texels.
    """
    corner_counts = polygons.corner_counts
    cells_per_row = math.isqrt(len(corner_counts)) + 1
    cell_origins = 2 * np.stack(np.divmod(np.arange(len(corner_counts)), cells_per_row)[::-1], axis=1)
    polygon_indices = polygons.corner_polygon_indices
    corner_numbers = concatenate_ranges(np.zeros_like(corner_counts), corner_counts)
    texel_numbers = 4 * corner_numbers // corner_counts[polygon_indices]
    texels = cell_origins[polygon_indices] + _CORNER_TEXELS[texel_numbers]
    image = np.zeros((2 * cells_per_row, 2 * cells_per_row, 3), np.float32)
    image[texels[:, 1], texels[:, 0]] = to_srgb(corner_colours)
    # The fourth texel of a triangle continues the linear gradient of the other three.
    x, y = cell_origins[corner_counts == 3].T
    image[y + 1, x] = np.clip(image[y, x] + image[y + 1, x + 1] - image[y, x + 1], 0, 1)
    uvs = (texels + 0.5) / len(image)
    uvs[:, 1] = 1 - uvs[:, 1]
    return image, uvs
