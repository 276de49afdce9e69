"""PNG encoding."""

import io

from .arrays import Array
from .geometry.colour import to_uint8

# The signature and the IHDR chunk.
_HEADER_BYTES = 33


def encode_png(pixels: Array, compress_level: int = 6) -> bytes:
    """Return a PNG file for (H, W, k) `pixels`, top row first: uint8 or uint16 levels, or floats in [0, 1]."""
    from PIL import Image

    levels = to_uint8(pixels) if pixels.dtype.kind == "f" else pixels
    stream = io.BytesIO()
    Image.fromarray(levels[..., 0] if levels.shape[2] == 1 else levels).save(
        stream, "PNG", compress_level=compress_level
    )
    return stream.getvalue()


def insert_png_comment(png: bytes, comment: bytes) -> bytes:
    """Return the file `png` with a tEXt chunk directly after its header. The pixels are not re-encoded."""
    from PIL import PngImagePlugin

    chunk = io.BytesIO()
    PngImagePlugin.putchunk(chunk, b"tEXt", b"Comment\0" + comment)
    return png[:_HEADER_BYTES] + chunk.getvalue() + png[_HEADER_BYTES:]
