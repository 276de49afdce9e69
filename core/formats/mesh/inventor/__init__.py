"""Open Inventor and VRML 1 and 2, in text: the visible surfaces of a scene, with their transforms and colours."""

import os
import zlib
from pathlib import Path

import numpy as np

from ....geometry.join import DEFAULT_GREY
from ....geometry.mesh import Mesh
from ...errors import ParseError, open_for_parsing
from ...text import MAX_TEXT_BYTES, decode_text
from ..polygons import build_polygon_mesh
from .nodes import parse_scene
from .scene import collect_visible_shapes
from .shapes import Shape

INVENTOR_SUFFIXES = (".iv", ".wrl", ".vrml", ".wrz")
_GZIP_MAGIC = b"\x1f\x8b"


def read_inventor(path: str | os.PathLike[str]) -> Mesh:
    """Read the visible shapes of a scene as one mesh."""
    path = Path(path)
    with open_for_parsing(path) as data:
        # VRML allows gzip compression with any suffix.
        text = decode_text(_decompress_gzip(data) if data.startswith(_GZIP_MAGIC) else data).lstrip()
        header = text[:40].lower().split()
        if not header or header[0] not in ("#inventor", "#vrml"):
            raise ParseError("is not an Open Inventor or VRML file")
        if "binary" in header[2:3]:
            raise ParseError("is binary Open Inventor; convert it to text with ivcat")
        with np.errstate(all="ignore"):
            shapes = collect_visible_shapes(parse_scene(text), is_vrml2=header[:2] == ["#vrml", "v2.0"])
            return _merge_shapes(path, shapes)


def _decompress_gzip(data: bytes) -> bytes:
    decompressor = zlib.decompressobj(wbits=31)
    try:
        text = decompressor.decompress(data, MAX_TEXT_BYTES)
    except zlib.error as error:
        raise ParseError("has corrupt gzip data") from error
    if not decompressor.eof:
        raise ParseError(f"is truncated, or decompresses to more than {MAX_TEXT_BYTES >> 20} MB")
    return text


def _merge_shapes(path: Path, shapes: list[Shape]) -> Mesh:
    """Concatenate `shapes` into one mesh. Point sets are used only if no shape has polygons."""
    shapes = [shape for shape in shapes if len(shape.sizes)] or shapes
    if not shapes:
        raise ParseError("has no visible surface")
    index_offsets = np.cumsum([0, *(len(shape.points) for shape in shapes[:-1])]).tolist()
    points = np.concatenate([shape.points for shape in shapes])
    sizes = np.concatenate([shape.sizes for shape in shapes])
    corners = np.concatenate([shape.corners + offset for shape, offset in zip(shapes, index_offsets, strict=True)])
    polygon_corners = corners[: sizes.sum()]
    if all(shape.colours is None for shape in shapes):
        return build_polygon_mesh(path, points, sizes, polygon_corners)
    corner_colours = np.concatenate(
        [np.full((len(shape.corners), 3), DEFAULT_GREY) if shape.colours is None else shape.colours for shape in shapes]
    )
    vertex_colours = np.full(points.shape, DEFAULT_GREY)
    vertex_colours[corners] = corner_colours
    colours = vertex_colours if np.array_equal(vertex_colours[corners], corner_colours) else None
    return build_polygon_mesh(path, points, sizes, polygon_corners, colours=colours, corner_colours=corner_colours)
