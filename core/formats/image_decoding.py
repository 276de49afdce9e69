"""Decoding of image files and of their orientation tag, with Pillow."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from ..arrays import Array
from ..errors import InputError

if TYPE_CHECKING:
    from PIL.ImageFile import ImageFile

MAX_IMAGE_PIXELS = 16384**2
"""Photogrammetry programs write textures of up to this size."""
# The content selects the decoder, so Pillow is restricted to these formats.
_FORMAT_NAMES = ("PNG", "JPEG", "WEBP", "BMP", "TIFF", "PPM", "TGA")
_ORIENTATION_TAG = 0x0112


@contextmanager
def open_image(path: Path, stream: BinaryIO | None = None) -> Iterator["ImageFile"]:
    """Open `path`, or its content in `stream`, and convert the decoding errors in the block to `InputError`."""
    from PIL import Image

    default_limit = Image.MAX_IMAGE_PIXELS
    Image.MAX_IMAGE_PIXELS = MAX_IMAGE_PIXELS // 2  # Pillow raises an error at twice this value.
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(stream or path, formats=_FORMAT_NAMES) as image:
            yield image
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        raise InputError(f"{path}: has more pixels than the limit of {MAX_IMAGE_PIXELS:,}") from error
    except (OSError, SyntaxError, ValueError, IndexError) as error:
        raise InputError(f"{path}: is truncated, corrupt or not an image") from error
    finally:
        Image.MAX_IMAGE_PIXELS = default_limit


def get_orientation(image: "ImageFile") -> int:
    """Return the EXIF orientation, from 1 to 8. It is 1 if the pixels are stored upright."""
    orientation = image.getexif().get(_ORIENTATION_TAG)
    return orientation if isinstance(orientation, int) and 1 <= orientation <= 8 else 1


def apply_orientation(pixels: Array, orientation: int) -> Array:
    """Return a view of (H, W, C) `pixels`, top row first, that is upright according to the EXIF `orientation`."""
    column_step, row_step = _get_axis_steps(orientation)
    flipped_pixels = pixels[::row_step, ::column_step]
    return flipped_pixels.swapaxes(0, 1) if orientation > 4 else flipped_pixels


def compute_upright_to_stored(orientation: int, stored_size: Array) -> Array:
    """Return the (4, 4) matrix from upright to stored pixel coordinates. `stored_size` is (width, height)."""
    steps = np.array(_get_axis_steps(orientation))
    matrix = np.diag([*steps, 1.0, 1.0])
    matrix[:2, 3] = np.where(steps < 0, stored_size - 1, 0)
    return matrix[:, [1, 0, 2, 3]] if orientation > 4 else matrix


def _get_axis_steps(orientation: int) -> tuple[int, int]:
    """Return the direction, 1 or -1, in which the stored columns and the stored rows are traversed."""
    return -1 if orientation in (2, 3, 7, 8) else 1, -1 if orientation in (3, 4, 6, 7) else 1
