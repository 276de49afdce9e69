"""Netpbm images (PBM, PGM and PPM), which Blender neither reads nor writes."""

import codecs
import io
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ...arrays import Array
from ...errors import InputError
from ...filesystem import atomic_path
from ...geometry.colour import to_uint8
from ...geometry.image_mesh import create_image_mesh, validate_image_size
from ...geometry.mesh import Mesh
from ..errors import ParseError, open_for_parsing
from ..mesh.records import parse_numbers, to_indices

if TYPE_CHECKING:
    from PIL.ImageFile import ImageFile

NETPBM_SUFFIXES = (".ppm", ".pgm", ".pbm", ".pnm")
_MAGIC_NUMBERS = (b"P1", b"P2", b"P3", b"P4", b"P5", b"P6")
_COMMENT_PATTERN = re.compile(rb"#[^\r\n]*")


def read_netpbm(path: Path, *, is_surface: bool = False) -> Array:
    """Return (H, W, 3) float32 pixels in [0, 1], top row first. With `is_surface`, the size limit of a mesh applies."""
    # `Image.open` would apply Pillow's pixel limit. The format is uncompressed, so the file size is the bound.
    from PIL.PpmImagePlugin import PpmImageFile

    with open_for_parsing(path) as data:
        data = data.removeprefix(codecs.BOM_UTF8).lstrip()
        if not data.startswith(_MAGIC_NUMBERS):
            raise ParseError("is not a PPM, PGM or PBM image")
        try:
            image = PpmImageFile(io.BytesIO(data))
            if is_surface:
                validate_image_size(image.width, image.height, str(path))
            samples, max_value = _decode_samples(image, data)
        except InputError:
            raise
        except (OSError, SyntaxError, ValueError) as error:
            raise ParseError(f"is truncated or corrupt: {error}") from error
        if samples.max() > max_value:
            raise ParseError(f"expected pixel values of at most {max_value}, got {samples.max()}")
        pixels = np.divide(samples, max_value, dtype=np.float32)
        return np.broadcast_to(pixels, (*pixels.shape[:2], 3)).copy()


def _decode_samples(image: "ImageFile", data: bytes) -> tuple[Array, int]:
    """Return the unscaled (H, W, 1 or 3) samples of `image`, whose file is `data`, and the sample value of white."""
    from PIL.PpmImagePlugin import PpmImageFile

    width, height = image.size
    if width * height > 8 * len(data):
        raise ParseError(f"is truncated: {len(data):,} bytes cannot hold {width:,} by {height:,} pixels")
    decoder_name, _, offset, decoder_arguments = image.tile[0]
    if isinstance(decoder_arguments, tuple):
        max_value = decoder_arguments[-1]
    else:
        max_value = {"1": 1, "I": 65535}.get(image.mode, 255)
    row_length = width * len(image.getbands())
    if decoder_name == "ppm_plain":
        samples = _parse_text_samples(data[offset:], height * row_length, is_bitmap=image.mode == "1")
        return samples.reshape(height, width, -1), max_value
    sample_bytes = 1 if max_value < 256 else 2
    row_bytes = (width + 7) // 8 if image.mode == "1" else row_length * sample_bytes
    # A header that was written in text mode on Windows ends in CR LF, of which Pillow skips only the CR.
    if data[offset - 1 : offset + 1] == b"\r\n" and len(data) == offset + 1 + height * row_bytes:
        offset += 1
    # Pillow rescales samples to the full range, and reduces colour to 8 bits. Decoding them as a full-range
    # greyscale image avoids both.
    if image.mode == "1":
        header = b"P4 %d %d\n" % (width, height)
    else:
        header = b"P5 %d %d %d\n" % (row_length, height, 256**sample_bytes - 1)
    samples = np.asarray(PpmImageFile(io.BytesIO(header + data[offset:])))
    return samples.reshape(height, width, -1), max_value


def _parse_text_samples(text: bytes, sample_count: int, *, is_bitmap: bool) -> Array:
    """Return the first (`sample_count`,) samples of a P1, P2 or P3 raster. Pillow's decoder is a slow Python loop."""
    text = _COMMENT_PATTERN.sub(b"", text)
    if is_bitmap:  # The digits need no separator.
        text = text.replace(b"0", b"0 ").replace(b"1", b"1 ")
    values = parse_numbers(text)
    if len(values) < sample_count:
        raise ParseError(f"is truncated: expected {sample_count:,} pixel values, got {len(values):,}")
    if is_bitmap:  # 1 is black.
        return 1 - to_indices(values[:sample_count], "a pixel value", 2)
    return to_indices(values[:sample_count], "a pixel value")


def read_netpbm_surface(path: str | os.PathLike[str]) -> Mesh:
    """Read an image as a planar mesh with one vertex per pixel."""
    path = Path(path)
    return create_image_mesh(read_netpbm(path, is_surface=True), str(path))


def encode_ppm(pixels: Array) -> bytes:
    """Return an 8-bit binary PPM file for the first three channels of (H, W, C) `pixels` in [0, 1]."""
    from PIL import Image

    stream = io.BytesIO()
    Image.fromarray(to_uint8(pixels[..., :3])).save(stream, "PPM")
    return stream.getvalue()


def write_ppm(path: Path, pixels: Array) -> None:
    """Write `encode_ppm(pixels)`, atomically."""
    with atomic_path(path) as staging_path:
        staging_path.write_bytes(encode_ppm(pixels))
