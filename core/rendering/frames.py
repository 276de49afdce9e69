"""Decoding and encoding of rendered frames."""

import io

import numpy as np
from PIL import Image
from PIL.TgaImagePlugin import TgaImageFile

from ..arrays import Array
from ..formats.image.netpbm import encode_ppm
from ..png import encode_png


def decode_targa(data: bytes) -> Array:
    """Decode an uncompressed Targa file from Blender to (H, W, 4) RGBA in [0, 1], top row first."""
    return np.divide(np.asarray(open_targa(data).convert("RGBA")), 255, dtype=np.float32)


def open_targa(data: bytes) -> Image.Image:
    # `Image.open` would apply Pillow's pixel limit, which is below the maximum render size.
    return TgaImageFile(io.BytesIO(data))


def encode_image(pixels: Array, suffix: str) -> bytes:
    """Encode (H, W, 4) `pixels` as PPM if `suffix` is ".ppm", and otherwise as PNG."""
    return encode_ppm(pixels) if suffix == ".ppm" else encode_png(pixels)
