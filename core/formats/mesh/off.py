"""Geomview's OFF, with its variants for colours, normals and texture coordinates."""

import os
import re
from pathlib import Path

import numpy as np

from ...arrays import Array
from ...geometry.join import DEFAULT_GREY
from ...geometry.mesh import Mesh
from ..errors import ParseError, wrap_read_errors
from ..text import read_text
from .polygons import build_polygon_mesh, normalise_colours
from .records import NUMBER_DTYPE, RecordField, check_vertex_count, parse_numeric_lines, read_rows_at, to_indices

# The keyword is optional, and ModelNet's files have no whitespace after it.
_KEYWORD_PATTERN = re.compile(r"\s*(?:(?P<uvs>ST)?(?P<colours>C)?(?P<normals>N)?OFF|(?=\d))", re.IGNORECASE)
_COUNT_PATTERN = re.compile(r"\s*\d{1,15}", re.ASCII)


def read_off(path: str | os.PathLike[str]) -> Mesh:
    """Read a text OFF file, with vertex or face colours."""
    path = Path(path)
    with wrap_read_errors(path):
        text = re.sub(r"#.*", "", read_text(path))
        keyword = _KEYWORD_PATTERN.match(text)
        if not keyword or text[keyword.end() :].lstrip()[:6].upper() == "BINARY":
            raise ParseError("is not a text OFF file with 3D vertices")
        if declared_count := _COUNT_PATTERN.match(text, keyword.end()):
            check_vertex_count(int(declared_count[0]))
        values, line_starts = parse_numeric_lines(text[keyword.end() :].encode())
        if len(line_starts) < 2 or line_starts[1] < 2:
            raise ParseError("has no vertex count and face count")
        vertex_count, face_count = to_indices(values[:2], "the vertex or face count").tolist()
        if len(line_starts) - 2 < vertex_count + face_count:
            raise ParseError(
                f"is truncated: expected lines for {vertex_count:,} vertices and {face_count:,} faces, "
                f"got {len(line_starts) - 2:,}"
            )

        vertex_starts = line_starts[1 : vertex_count + 1]
        column_counts = np.diff(line_starts[1 : vertex_count + 2])
        if (column_counts < 3).any():
            raise ParseError(f"expected 3 coordinates per vertex, got {column_counts.min()}")
        colour_column = 6 if keyword["normals"] else 3
        colours = None
        if keyword["colours"] and (column_counts >= colour_column + 3 + 2 * bool(keyword["uvs"])).all():
            colours = normalise_colours(_gather_triples(values, vertex_starts + colour_column))

        face_starts = line_starts[vertex_count + 1 : vertex_count + face_count + 2]
        faces, end_offsets = read_rows_at(
            values.tobytes(), face_starts * NUMBER_DTYPE.itemsize, [RecordField("corners", count_dtype=NUMBER_DTYPE)]
        )
        sizes = faces.list_sizes["corners"]
        colour_starts = end_offsets // NUMBER_DTYPE.itemsize
        has_face_colour = face_starts[1:] - colour_starts >= 3
        corner_colours = None
        if has_face_colour.any():
            face_colours = np.full((face_count, 3), DEFAULT_GREY)
            face_colours[has_face_colour] = normalise_colours(_gather_triples(values, colour_starts[has_face_colour]))
            corner_colours = np.repeat(face_colours, sizes, axis=0)
        vertices = _gather_triples(values, vertex_starts)
        return build_polygon_mesh(
            path, vertices, sizes, faces.values["corners"], colours=colours, corner_colours=corner_colours
        )


def _gather_triples(values: Array, start_indices: Array) -> Array:
    """Return the (N, 3) consecutive `values` that begin at (N,) `start_indices`."""
    return values[start_indices[:, None] + np.arange(3)]
