"""Image files as (H, W, 4) arrays of sRGB and alpha from 0 to 1, top row first.

Pillow is used where it gives the same pixels as Blender, so that Blender need not start.
"""

import os
from pathlib import Path
from typing import Any

import numpy as np

from ...core.arguments import validate_arguments, validate_image
from ...core.arrays import Array
from ...core.errors import InputError
from ...core.filesystem import atomic_path
from ...core.formats.image import netpbm
from ...core.formats.image_decoding import apply_orientation, get_orientation, open_image
from ...core.geometry.image_mesh import create_image_mesh, validate_image_size
from ...core.geometry.mesh import Mesh
from ..scene.images import convert_image_to_array, convert_to_rgba, create_image
from ..session import use_temporary_scene
from .integrity import PILLOW_SUFFIXES, check_not_truncated, detect_write_errors
from .suffixes import validate_suffix

_FORMAT_NAMES = {
    ".png": "PNG",
    ".jpg": "JPEG",
    ".jpeg": "JPEG",
    ".bmp": "BMP",
    ".tif": "TIFF",
    ".tiff": "TIFF",
    ".webp": "WEBP",
}
WRITE_IMAGE_SUFFIXES = (*_FORMAT_NAMES, ".ppm")
_HDR_SUFFIXES = (".exr", ".hdr")
READ_IMAGE_SUFFIXES = (*_FORMAT_NAMES, *_HDR_SUFFIXES, *netpbm.NETPBM_SUFFIXES)
_QUALITY = 95
_PILLOW_SAVE_OPTIONS: dict[str, dict[str, Any]] = {".png": {"compress_level": 1}, ".webp": {"quality": _QUALITY}}


@validate_arguments()
def read_image(path: str | os.PathLike[str]) -> Array:
    """Return the (H, W, 4) float32 pixels of an image file, upright according to its EXIF orientation."""
    path = Path(path)
    suffix = validate_suffix(path, READ_IMAGE_SUFFIXES)
    if suffix in netpbm.NETPBM_SUFFIXES:
        return convert_to_rgba(netpbm.read_netpbm(path))
    check_not_truncated(path)
    if suffix in _HDR_SUFFIXES:
        return _read_with_blender(path)
    with open_image(path) as image:
        # Pillow would reduce a 16-bit PNG to 8 bits.
        is_pillow_exact = suffix in PILLOW_SUFFIXES and (image.format != "PNG" or ";16" not in str(image.tile[0].args))
        orientation = get_orientation(image)
        if is_pillow_exact:
            levels = apply_orientation(np.asarray(image.convert("RGBA")), orientation)
            return np.multiply(levels, np.float32(1 / 255), order="C")
    return apply_orientation(_read_with_blender(path), orientation)


def read_image_surface(path: Path) -> Mesh:
    """Read an image as a planar mesh with one vertex per pixel."""
    if path.suffix.lower() in _FORMAT_NAMES and path.is_file():
        with open_image(path) as image:
            validate_image_size(image.width, image.height, str(path))
    return create_image_mesh(read_image(path), str(path))


def _read_with_blender(path: Path) -> Array:
    with use_temporary_scene():
        import bpy

        try:
            image = bpy.data.images.load(str(path.absolute()))
        except RuntimeError as error:
            raise InputError(f"{path}: is truncated, corrupt or not an image") from error
        return convert_image_to_array(image, str(path))


@validate_arguments(pixels=validate_image)
def write_image(path: str | os.PathLike[str], pixels: Array) -> None:
    """Write (H, W), (H, W, 3) or (H, W, 4) `pixels` atomically, with 8 bits per channel."""
    path = Path(path)
    suffix = validate_suffix(path, WRITE_IMAGE_SUFFIXES)
    if suffix == ".ppm":
        netpbm.write_ppm(path, convert_to_rgba(pixels)[..., :3])
        return
    with atomic_path(path) as temporary_path:
        if suffix in _PILLOW_SAVE_OPTIONS:
            _write_with_pillow(temporary_path, pixels, _PILLOW_SAVE_OPTIONS[suffix])
        else:
            _write_with_blender(temporary_path, pixels, _FORMAT_NAMES[suffix])


def _write_with_pillow(path: Path, pixels: Array, options: dict[str, Any]) -> None:
    from PIL import Image

    pixels = np.clip(convert_to_rgba(pixels), 0, 1)
    channel_count = 4 if pixels[..., 3].min() < 1 else 3
    # Round halves up, as Blender does.
    levels = (pixels[..., :channel_count] * 255 + 0.5).astype(np.uint8)
    Image.fromarray(levels).save(path, **options)


def _write_with_blender(path: Path, pixels: Array, format_name: str) -> None:
    with use_temporary_scene():
        image = create_image(pixels, path.stem)
        image.file_format = format_name
        with detect_write_errors(path):
            image.save(filepath=str(path.absolute()), quality=_QUALITY)
