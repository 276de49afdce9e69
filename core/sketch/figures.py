"""The separate figures of a drawing that has a frame, or several views on one page."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np
from scipy.spatial import ConvexHull

from ..arrays import Array
from .drawing import Drawing

# These are fractions of the longer side of the drawing.
_MIN_SEPARATION = 0.02
_FRAME_WIDTH = 0.025
_MIN_FRAMED_FIGURE_SIZE = 0.15
# A frame is a rectangle: its convex hull fills this fraction of its bounding box, despite a tilt of a few degrees.
_MIN_FRAME_FILL = 0.88
# Its lines pass through this fraction of equal sectors around the centre.
_MIN_FRAME_COVERAGE = 0.9
_SECTOR_COUNT = 48
# A part that is smaller than this fraction of the largest is a caption, and not a figure.
_MIN_RELATIVE_FIGURE_SIZE = 0.35
_MIN_POINT_COUNT = 24
_MAX_DEPTH = 4
_MAX_DISTANCE_RATIO = 0.7


def split_drawing(drawing: Drawing, min_separation: float = _MIN_SEPARATION) -> list[Drawing]:
    """Return the large parts of `drawing` that blank bands separate, or else what its frame encloses, or else none.

    The parts keep their coordinates. `min_separation` is the width of a band, as a fraction of the drawing's size.
    """
    if len(drawing.points) < _MIN_POINT_COUNT:
        return []
    return _split_at_blank_bands(drawing, min_separation) or _remove_frame(drawing)


def select_figure(drawing: Drawing, compute_distance: Callable[[Drawing], float]) -> Drawing:
    """Return `drawing`, or a part of it, recursively, whose `compute_distance` from the expected figure is much lower.

    The layout alone does not decide, because a subject can itself be rectangular or have separate parts.
    """
    get_distance = cache(compute_distance)

    def select_recursively(parent: Drawing, depth: int) -> Drawing:
        parts = split_drawing(parent) if depth < _MAX_DEPTH else []
        if not parts:
            return parent
        best_part = min((select_recursively(part, depth + 1) for part in parts), key=get_distance)
        return best_part if get_distance(best_part) < _MAX_DISTANCE_RATIO * get_distance(parent) else parent

    return select_recursively(drawing, 0)


def _split_at_blank_bands(drawing: Drawing, min_separation: float) -> list[Drawing]:
    """Return the large parts between the blank columns of `drawing`, or else between its blank rows."""
    for coordinates in drawing.points.T:
        order = np.argsort(coordinates)
        starts = np.flatnonzero(np.diff(coordinates[order]) > min_separation * drawing.extent.max()) + 1
        if len(starts):
            parts = [_select_points(drawing, np.sort(indices)) for indices in np.split(order, starts)]
            min_size = _MIN_RELATIVE_FIGURE_SIZE * max(part.extent.max() for part in parts)
            return [part for part in parts if part.extent.max() >= min_size and len(part.points) >= _MIN_POINT_COUNT]
    return []


def _remove_frame(drawing: Drawing) -> list[Drawing]:
    """Return the content of `drawing` as one part if its outermost line is a rectangle, or else no part."""
    size = drawing.extent.max()
    if drawing.extent.min() < _MIN_FRAMED_FIGURE_SIZE * size:
        return []
    points = (drawing.points - drawing.centre) / size
    hull = ConvexHull(points, qhull_options="QJ")
    if hull.volume < _MIN_FRAME_FILL * np.prod(drawing.extent / size):
        return []
    depths = -(points @ hull.equations[:, :2].T + hull.equations[:, 2]).max(axis=1)
    is_frame = depths < _FRAME_WIDTH
    x, y = (points[is_frame] / drawing.extent).T
    sector_counts = np.histogram(np.arctan2(y, x), _SECTOR_COUNT, (-np.pi, np.pi))[0]
    if np.mean(sector_counts > 0) < _MIN_FRAME_COVERAGE or (~is_frame).sum() < _MIN_POINT_COUNT:
        return []
    content = _select_points(drawing, ~is_frame)
    return [content] if content.extent.max() >= _MIN_FRAMED_FIGURE_SIZE * size else []


def _select_points(drawing: Drawing, selection: Array) -> Drawing:
    return replace(drawing, points=drawing.points[selection], normals=drawing.normals[selection])
