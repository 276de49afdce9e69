"""Conversion of a `Timeline` to Blender keyframes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.rendering.sequence import MAX_SLIDER_VALUE, Timeline
from ..scene.arrays import set_array

_INTERPOLATION_LINEAR = 1
_INTERPOLATION_BEZIER = 2
_HANDLE_TYPE_ALIGNED = 3


def add_keyframes(keys: Sequence[Any], timeline: Timeline) -> None:
    """Replace the keyframes of each shape key in `keys` with its column of `timeline`. Skip None entries."""
    for column, key in enumerate(keys):
        if key is None:
            continue
        values = timeline.keyframe_values[:, column]
        tangents = None
        max_overshoot = 0
        if timeline.tangents is not None:
            tangents = timeline.tangents[:, column]
            max_overshoot = np.abs(tangents).max() * np.diff(timeline.keyframe_numbers).max(initial=0) / 4
        # Blender clamps a value to the slider range, and a cubic curve may overshoot its keyframes.
        key.slider_min = max(min(key.slider_min, values.min() - max_overshoot), -MAX_SLIDER_VALUE)
        key.slider_max = min(max(key.slider_max, values.max() + max_overshoot), MAX_SLIDER_VALUE)
        animate_property(key, "value", timeline.keyframe_numbers, values, tangents)


def add_turntable_keyframes(obj: Any, first_frame: int, last_frame: int, loop: bool) -> None:
    """Rotate `obj` by 360 degrees about Z. The rotation ends at `last_frame`, or one frame later if `loop` is set."""
    frames = np.array([first_frame, max(last_frame + loop, first_frame + 1)])
    animate_property(obj, "rotation_euler", frames, np.array([0, 2 * np.pi]), None, index=2)


def animate_frame_values(owner: Any, property_name: str, values: Array) -> None:
    """Replace the F-curve of a property with one that has (F,) `values` at the frames 1 to F."""
    animate_property(owner, property_name, np.arange(1, len(values) + 1), values, None)


def remove_fcurve(owner: Any, property_name: str) -> None:
    """Remove the F-curve of a scalar property, if it has one."""
    animate_frame_values(owner, property_name, np.array([getattr(owner, property_name)]))


def animate_property(
    owner: Any, property_name: str, frames: Array, values: Array, tangents: Array | None, index: int = -1
) -> None:
    """Replace the F-curve of a property with one through (P,) `values` at (P,) `frames`.

    The curve is a cubic Hermite spline with (P,) `tangents` in values per frame, or piecewise linear if they are None.
    `index` selects a component of a vector property. A constant property is set, and gets no F-curve.
    """
    owner.keyframe_insert(property_name, index=index, frame=frames[0])
    curves = _get_fcurves(owner.id_data)
    data_path = property_name if owner == owner.id_data else owner.path_from_id(property_name)
    curve = curves.find(data_path, index=max(index, 0))
    segment_changes = np.diff(values) != 0
    # A keyframe between two constant segments is redundant.
    is_required = np.append(segment_changes, False) | np.append(False, segment_changes)
    if not is_required.any():
        curves.remove(curve)
        if index < 0:
            setattr(owner, property_name, values[0])
        else:
            getattr(owner, property_name)[index] = values[0]
        return
    control_points = np.column_stack([frames, values])[is_required]
    point_count = len(control_points)
    slopes = np.zeros(point_count) if tangents is None else tangents[is_required]
    handle_directions = np.column_stack([np.ones(point_count), slopes])
    # Handles at one third of each segment make the Bézier curve equal to the cubic Hermite spline.
    handle_lengths = np.diff(frames[is_required]) / 3
    left_lengths = np.append(handle_lengths[0], handle_lengths)
    right_lengths = np.append(handle_lengths, handle_lengths[-1])
    interpolation = _INTERPOLATION_LINEAR if tangents is None else _INTERPOLATION_BEZIER
    keyframe_points = curve.keyframe_points
    keyframe_points.clear()
    keyframe_points.add(point_count)
    # `foreach_set` takes the integer values of Blender's enums.
    set_array(keyframe_points, "interpolation", np.full(point_count, interpolation), np.int32)
    for attribute in ("handle_left_type", "handle_right_type"):
        set_array(keyframe_points, attribute, np.full(point_count, _HANDLE_TYPE_ALIGNED), np.int32)
    set_array(keyframe_points, "co", control_points)
    set_array(keyframe_points, "handle_left", control_points - handle_directions * left_lengths[:, None])
    set_array(keyframe_points, "handle_right", control_points + handle_directions * right_lengths[:, None])
    curve.update()


def _get_fcurves(datablock: Any) -> Any:
    """Return the F-curves in the action slot of `datablock`, which must have a keyframe."""
    animation = datablock.animation_data
    return animation.action.layers[0].strips[0].channelbag(animation.action_slot).fcurves
