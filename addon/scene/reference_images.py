"""Conversion between the world frame and the pixel coordinates of a reference image.

The centre of the top left pixel is (0, 0). Blender shows the pixels as they are stored; with `is_upright`, coordinates
refer to the image after its EXIF orientation is applied, as they do in landmark files.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...core.arrays import Array
from ...core.errors import InputError
from ...core.formats.image_decoding import compute_upright_to_stored
from ...core.landmarks.specimens import pad_to_3d
from .arrays import transform_points
from .images import read_image_orientation


def transform_pixels_to_world(empty: Any, pixels: ArrayLike, *, is_upright: bool = False) -> Array:
    """Return (P, 3) world positions for (P, 2) `pixels`."""
    return transform_points(_compute_pixel_to_world(empty, is_upright), pad_to_3d(np.asarray(pixels, float)))


def transform_world_to_pixels(empty: Any, points: Array, *, is_upright: bool = False) -> Array:
    """Return (P, 2) pixel coordinates for (P, 3) `points` in the world frame."""
    return transform_points(np.linalg.pinv(_compute_pixel_to_world(empty, is_upright)), points)[:, :2]


def pick_pixel(empty: Any, origin: Any, direction: Any) -> Array | None:
    """Return the (2,) pixel coordinates where a ray in the world frame intersects the image, or None."""
    if not all(empty.data.size):
        return None
    world_to_pixel = np.linalg.pinv(_compute_pixel_to_world(empty))
    local_origin = transform_points(world_to_pixel, np.array(origin))
    local_direction = world_to_pixel[:3, :3] @ direction[:]
    if not local_direction[2]:
        return None
    pixel = (local_origin - local_direction * local_origin[2] / local_direction[2])[:2]
    return pixel if (pixel >= -0.5).all() and (pixel + 0.5 <= empty.data.size[:]).all() else None


def _compute_pixel_to_world(empty: Any, is_upright: bool = False) -> Array:
    image_size = np.array(empty.data.size, float)
    if not image_size.all():
        raise InputError(f"{empty.name}: its image cannot be read")
    pixel_size = empty.empty_display_size / image_size.max()
    pixel_to_local = np.diag([pixel_size, -pixel_size, pixel_size, 1])
    pixel_to_local[:2, 3] = pixel_size * (image_size * empty.empty_image_offset[:] + [0.5, image_size[1] - 0.5])
    if is_upright:
        pixel_to_local = pixel_to_local @ compute_upright_to_stored(read_image_orientation(empty.data), image_size)
    return np.array(empty.matrix_world) @ pixel_to_local
