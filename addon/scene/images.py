"""Conversion between Blender's images and (H, W, 4) arrays of sRGB and alpha from 0 to 1, top row first.

Importing this module does not import bpy.
"""

import io
from pathlib import Path
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.errors import InputError
from ...core.formats.image_decoding import apply_orientation, get_orientation, open_image
from ...core.geometry.colour import to_srgb


def read_image_pixels(image: Any) -> Array:
    """Return the (H, W, channels) values of `image` as Blender stores them, bottom row first."""
    pixels = np.empty(len(image.pixels), np.float32)
    image.pixels.foreach_get(pixels)
    return pixels.reshape(image.size[1], image.size[0], image.channels)


def convert_image_to_array(image: Any, name: str | None = None) -> Array:
    """Return the (H, W, 4) float32 pixels of `image`. `name` replaces the image's name in error messages."""
    if not all(image.size):
        raise InputError(f"{name or image.name}: is truncated, corrupt or not an image")
    pixels = convert_to_rgba(read_image_pixels(image)[::-1])
    if image.is_float and not image.colorspace_settings.is_data:
        pixels[..., :3] = to_srgb(pixels[..., :3])
    return pixels


def read_image_orientation(image: Any) -> int:
    """Return the EXIF orientation of the file of `image`, which Blender ignores, or 1."""
    # Blender sets the format when it loads the pixels, which reading the size causes.
    if image.source != "FILE" or not all(image.size) or image.file_format not in ("JPEG", "PNG", "WEBP", "TIFF"):
        return 1
    path = Path(image.filepath_from_user())
    stream = io.BytesIO(image.packed_file.data) if image.packed_file else None
    if not stream and not path.is_file():
        return 1
    with open_image(path, stream) as file:
        return get_orientation(file)


def read_upright_pixels(image: Any) -> Array:
    """Return `convert_image_to_array(image)` with the EXIF orientation applied."""
    return apply_orientation(convert_image_to_array(image), read_image_orientation(image))


def read_upright_size(image: Any) -> tuple[int, int]:
    """Return the width and height of `read_upright_pixels(image)`."""
    width, height = image.size
    return (height, width) if read_image_orientation(image) > 4 else (width, height)


def create_image(pixels: Array, name: str) -> Any:
    """Return a new 8-bit image datablock with (H, W), (H, W, 3) or (H, W, 4) `pixels`."""
    import bpy

    pixels = np.clip(convert_to_rgba(pixels), 0, 1)
    has_alpha = bool(pixels[..., 3].min() < 1)
    image: Any = bpy.data.images.new(name, pixels.shape[1], pixels.shape[0], alpha=has_alpha)
    image.pixels.foreach_set(pixels[::-1].ravel())
    return image


def convert_to_rgba(pixels: Array) -> Array:
    """Return (H, W, 4) float32 for (H, W), (H, W, 3) or (H, W, 4) `pixels`. Alpha defaults to 1."""
    pixels = np.atleast_3d(pixels)
    rgba = np.ones((*pixels.shape[:2], 4), np.float32)
    rgba[..., : max(pixels.shape[2], 3)] = pixels
    return rgba
