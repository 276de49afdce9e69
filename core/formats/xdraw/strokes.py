"""`.dat`: pen tablet strokes, read as thin ribbons."""

import os
import re
from pathlib import Path

import numpy as np

from ...geometry.mesh import Mesh
from ..errors import ParseError, wrap_read_errors
from ..mesh.polygons import build_polygon_mesh
from ..mesh.records import parse_numeric_lines
from ..text import read_text

_RIBBON_HEIGHT = 0.001
_RIBBON_GREY = 0.9


def read_strokes(path: str | os.PathLike[str]) -> Mesh:
    """Return the strokes extruded along +Z from the plane z = 0, scaled to fit [-0.5, 0.5], with Y up."""
    path = Path(path)
    with wrap_read_errors(path):
        preamble, *strokes = re.split(r"^[ \t]*[Ss].*", read_text(path), flags=re.MULTILINE)
        if preamble.strip():
            raise ParseError("is not a pen stroke file: its first line does not start with S")
        # A sentinel row separates the strokes, so that all are parsed in one call.
        values, line_starts = parse_numeric_lines("\ninf inf inf\n".join(strokes).encode())
        if (np.diff(line_starts) != 3).any():
            raise ParseError("has a line that is neither a stroke marker (S) nor 3 numbers")
        samples = values.reshape(-1, 3)[:, :2]
        is_sample = np.isfinite(samples).all(axis=1)
        points, inverse_indices = np.unique(samples[is_sample], axis=0, return_inverse=True)
        point_indices = np.full(len(samples), -1)
        point_indices[is_sample] = inverse_indices.ravel()
        is_segment = is_sample[:-1] & is_sample[1:] & (point_indices[:-1] != point_indices[1:])
        if not is_segment.any():
            raise ParseError("has no stroke with two or more distinct samples")
        minimum = points.min(axis=0)
        maximum = points.max(axis=0)
        points = (points - (minimum + maximum) / 2) * [1, -1] / (maximum - minimum).max()
        # Point i has the lower vertex 2i and the upper vertex 2i + 1.
        vertices = np.column_stack([np.repeat(points, 2, axis=0), np.tile([0, _RIBBON_HEIGHT], len(points))])
        starts = 2 * point_indices[:-1][is_segment]
        ends = 2 * point_indices[1:][is_segment]
        corners = np.stack([starts + 1, starts, ends, ends + 1, starts + 1, ends], axis=1).ravel()
        colours = np.full(vertices.shape, _RIBBON_GREY)
        return build_polygon_mesh(path, vertices, np.full(2 * len(starts), 3), corners, colours=colours)
