"""Conversion of Grease Pencil strokes to drawings."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.errors import InputError
from ...core.geometry.camera import VIEW_DIRECTIONS, compute_view_rotation
from ...core.sketch.drawing import Drawing
from .arrays import get_array, get_attribute, transform_points

# The views that look along X, Y and Z.
_VIEWS_BY_AXIS = ("side", "front", "top")


def extract_stroke_drawings(obj: Any) -> dict[str, Drawing]:
    """Return the visible strokes of a Grease Pencil object at the current frame, as a drawing for each view.

    A stroke belongs to the view that its layer's name starts with, or else to the view whose image plane it lies in.
    """
    strokes_by_view = defaultdict[str, list[Array]](list)
    unassigned_strokes: list[Array] = []
    for layer in (layer for layer in obj.data.layers if not layer.hide):
        layer_view = next((view for view in VIEW_DIRECTIONS if layer.name.casefold().startswith(view)), None)
        strokes = _read_layer_strokes(layer, np.array(obj.matrix_world @ layer.matrix_local))
        (strokes_by_view[layer_view] if layer_view else unassigned_strokes).extend(strokes)
    for stroke, view in zip(unassigned_strokes, _infer_stroke_views(unassigned_strokes), strict=True):
        strokes_by_view[view].append(stroke)
    drawings = {}
    for view, direction in VIEW_DIRECTIONS.items():
        if strokes_by_view[view]:
            projection = compute_view_rotation(direction)[:2].T
            polylines = [stroke @ projection * [1, -1] for stroke in strokes_by_view[view]]
            drawings[view] = Drawing.of_strokes(polylines, f"{obj.name}, {view} view")
    if not drawings:
        raise InputError(f"{obj.name}: has no strokes that were drawn in the front, side or top view")
    return drawings


def _read_layer_strokes(layer: Any, matrix: Array) -> Sequence[Array]:
    """Return the (P, 3) points of each stroke, transformed by `matrix`. A cyclic stroke repeats its first point."""
    frame = layer.current_frame()
    if not frame or not frame.drawing or not len(frame.drawing.strokes):
        return []
    drawing = frame.drawing
    points = transform_points(matrix, get_attribute(drawing.attributes["position"]))
    strokes = np.split(points, get_array(drawing.curve_offsets, "value", np.int32)[1:-1])
    cyclic_attribute = drawing.attributes.get("cyclic")
    cyclic_flags = get_attribute(cyclic_attribute) if cyclic_attribute else np.zeros(len(strokes), bool)
    return [np.vstack([stroke, stroke[: int(flag)]]) for stroke, flag in zip(strokes, cyclic_flags, strict=True)]


def _infer_stroke_views(strokes: Sequence[Array]) -> list[str]:
    """Return the view along whose axis each stroke is flat, or "" for a single point or a stroke that is not flat."""
    extents = np.array([np.ptp(stroke, axis=0) for stroke in strokes]).reshape(-1, 3)
    starts = np.array([stroke[0] for stroke in strokes]).reshape(-1, 3)
    is_flat = extents < 0.01 * extents.max(axis=1, keepdims=True)
    # An axis-aligned line is flat along two axes. Assign it to the nearest plane of the unambiguous strokes.
    is_unambiguous = is_flat & (is_flat.sum(axis=1, keepdims=True) == 1)
    plane_offsets = [
        np.median(starts[is_unambiguous[:, axis], axis]) if is_unambiguous[:, axis].any() else 1e30 for axis in range(3)
    ]
    plane_distances = np.abs(starts - plane_offsets) * [1, 0.99, 1]  # The front view wins ties.
    axes = np.where(is_flat, plane_distances, np.inf).argmin(axis=1)
    return [_VIEWS_BY_AXIS[axis] if has_view else "" for axis, has_view in zip(axes, is_flat.any(axis=1), strict=True)]
