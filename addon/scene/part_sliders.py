"""Makes the part objects of a model follow its sliders without the add-on.

A part's pivot and, if it is optional, its scale are linear in the sliders, and drive its delta transform. Its shape
keys hold only the rest of each slider's motion, so that it turns about its own axis in every blend.
"""

from typing import Any

import numpy as np
from mathutils import Matrix
from scipy.linalg import qr

from ...core.arrays import Array
from ...core.geometry.part_frames import PartFrame
from ...core.geometry.parts import COLLAPSED_SCALE
from ...core.geometry.similarity import solve_orthogonal_procrustes
from ...core.models.model import MorphableModel
from .drivers import add_driver, add_linear_array, get_key_source, get_property_path, remove_driven_properties
from .key_drivers import list_driven_keys
from .part_objects import get_part_rotation, list_intact_members, set_part_frame
from .parts import PART_PROPERTY, SWITCH_PROPERTY, get_part_objects
from .shape_keys import (
    add_key_driver,
    add_shape_key,
    offset_vertices,
    read_key_offsets,
    read_rest_positions,
    rename_keys,
)
from .sliders import find_keys, get_model_summary, get_shape_keys

_FRAME_PROPERTY = "morphwright_frame"
_MATRIX_PROPERTY = "morphwright_model_to_local"
_MATRIX_TOLERANCE = 0.01
# The pivot of the mean, and then its offset by each slider.
_PIVOTS_PROPERTY = f"{_FRAME_PROPERTY}_pivots"
# The scale, from the weight a of the examples that have the part, and from its switch b.
_SCALE_EXPRESSION = f"max(max(a,0)*(1-abs(b))+max(b,0),{COLLAPSED_SCALE})"
# Blender's limit on a shape key's value.
_MAX_KEY_VALUE = 10
_MIN_SPAN_RATIO = 0.01


def write_part_sliders(obj: Any, model: MorphableModel, model_to_local: Array, *, is_live: bool = True) -> None:
    """Write the shape keys and the drivers of the part objects of `obj`, whose own keys are those of `model`.

    Unless they are live, the pivots stay at those of the mean, and the keys hold the whole motion, as exports need.
    """
    parts = get_part_objects(obj)
    if not parts:
        return
    keys = find_keys(obj, get_model_summary(obj).sliders)
    linear = model_to_local[:3, :3].T
    frames = {frame.label: frame for frame in model.part_frames}
    intact_parts = list_intact_members(obj, model.mean)
    for part in (part for part in parts if part[PART_PROPERTY] in frames):
        frame = frames[part[PART_PROPERTY]]
        pivots, offsets, scales = _decompose_sliders(model, frame)
        if not is_live:
            offsets[1:] += pivots[1:, None]
        elif frame.part.is_optional:
            offsets += (np.eye(1, len(scales))[0] - scales)[:, None, None] * frame.full_shape
        pivots = pivots @ linear
        pivots[0] += model_to_local[:3, 3]
        rotation = solve_orthogonal_procrustes(linear.T @ frame.rotation)
        _remove_frame_drivers(part)
        _reset_applied_transform(part, model_to_local, model.mean.diagonal)
        set_part_frame(part, pivots[0], rotation)
        if is_live:
            part[_PIVOTS_PROPERTY] = pivots.ravel().tolist()
            _add_frame_drivers(obj, part, keys, pivots, scales if frame.part.is_optional else None)
        if part in intact_parts:
            _write_slider_keys(obj, part, keys, offsets @ (linear @ rotation))


def _decompose_sliders(model: MorphableModel, frame: PartFrame) -> tuple[Array, Array, Array]:
    """Return the (1 + S, 3) pivots, (1 + S, P, 3) offsets and (1 + S,) scales of the mean and then of each slider."""
    rows = [frame.decompose_vertices(model.mean.vertices)]
    rows += map(frame.decompose_vertices, (*model.modes, *(slider.offsets for slider in model.sliders)))
    rows += (frame.decompose_vertices(example.vertices) for example in model.examples)
    pivots, offsets, scales = (np.array(values, float) for values in zip(*rows, strict=True))
    for values in (pivots, offsets, scales):
        values[len(rows) - len(model.examples) :] -= values[0]
    return pivots, offsets, scales


def _remove_frame_drivers(part: Any) -> None:
    part.driver_remove("delta_location")
    part.driver_remove("delta_scale")
    remove_driven_properties(part, _FRAME_PROPERTY)
    part.delta_scale = 1, 1, 1


def _reset_applied_transform(part: Any, model_to_local: Array, size: float) -> None:
    """Clear what Blender gave `part` to compensate, if a transform was applied to its body of this `size`."""
    previous = np.reshape(part.get(_MATRIX_PROPERTY, model_to_local), (4, 4))
    differences = np.abs(model_to_local - previous)[:3] / [1, 1, 1, size]
    if differences.max() > _MATRIX_TOLERANCE * np.abs(previous[:3, :3]).max():
        part.matrix_parent_inverse = Matrix()
        part.location = 0, 0, 0
        part.rotation_euler = 0, 0, 0
        part.scale = 1, 1, 1
    part[_MATRIX_PROPERTY] = model_to_local.ravel().tolist()


def _add_frame_drivers(obj: Any, part: Any, keys: list[Any], pivots: Array, scales: Array | None) -> None:
    """Drive the delta transform of `part` by `keys`. The first of `pivots` and of `scales` is that of the mean.

    The pivot moves along three spans of the body `obj`, which the drivers read from its rest shape. They therefore
    stay right if the user applies a transform to the body. What a flat body cannot span is added as it is.
    """
    positions = read_rest_positions(obj).astype(float)
    indices = [0, *qr((positions - positions[0]).T, mode="r", pivoting=True)[1][:3].tolist()]
    spans = positions[indices[1:]] - positions[0]
    span_weights = pivots @ np.linalg.pinv(spans, _MIN_SPAN_RATIO)
    # The coefficients are written with a fixed number of decimals, so they must not depend on the units.
    unit = float(np.abs(spans).max())
    remainders = (pivots - span_weights @ spans) / unit
    columns = np.column_stack([span_weights, remainders, np.zeros(len(pivots)) if scales is None else scales])
    constants = np.r_[np.zeros(6), columns[0, 6]]
    sources = add_linear_array(part, _FRAME_PROPERTY, [get_key_source(key) for key in keys], columns[1:].T, constants)
    for axis in range(3):
        coordinates = [(obj.data.shape_keys, f"key_blocks[0].points[{index}].co[{axis}]") for index in indices]
        expression = f"{pivots[0, axis]:.9g}+a*(f-e)+b*(g-e)+c*(h-e)+{unit:.9g}*d"
        add_driver(part, "delta_location", expression, [*sources[:3], sources[3 + axis], *coordinates], axis)
    if scales is None:
        return
    part[SWITCH_PROPERTY] = float(part.get(SWITCH_PROPERTY, 0))
    description = "1 shows the part on any shape, -1 hides it, and 0 follows the examples that have it"
    part.id_properties_ui(SWITCH_PROPERTY).update(min=-1, max=1, soft_min=-1, soft_max=1, description=description)
    for axis in range(3):
        add_driver(
            part, "delta_scale", _SCALE_EXPRESSION, [sources[6], (part, get_property_path(SWITCH_PROPERTY))], axis
        )


def _write_slider_keys(obj: Any, part: Any, keys: list[Any], shapes: Array) -> None:
    """Give `part` the rest shape `shapes[0]`, and the other `shapes` as the offsets of keys that `keys` drive."""
    kept_keys = [key for source, key in list_driven_part_keys(obj, part) if source and source not in keys]
    for _, key in list_driven_part_keys(obj, part):
        if key not in kept_keys:
            key.driver_remove("value")
            part.shape_key_remove(key)
    offset_vertices(part, shapes[0] - read_rest_positions(part))
    for key, offsets in zip(keys, shapes[1:], strict=True):
        add_driven_part_key(part, key, offsets)


def add_driven_part_key(part: Any, source_key: Any, offsets: Array) -> None:
    """Give `part` a shape key with (P, 3) `offsets`, and the name and the value of `source_key` of its body."""
    positions = read_rest_positions(part) + offsets
    add_key_driver(
        add_shape_key(part, source_key.name, positions, -_MAX_KEY_VALUE, _MAX_KEY_VALUE), "value", source_key
    )


def list_driven_part_keys(obj: Any, part: Any) -> list[tuple[Any, Any]]:
    """Return each shape key of `part` that one of `obj` drives, after that key, which is None if it was deleted."""
    sources = {key.path_from_id("value"): key for key in get_shape_keys(obj)}
    targets = (
        (key, variable.targets[0]) for key, curve in list_driven_keys(part) for variable in curve.driver.variables[:1]
    )
    return [(sources.get(target.data_path), key) for key, target in targets if target.id == obj.data.shape_keys]


def read_part_shapes(obj: Any, part: Any, keys: list[Any]) -> Array:
    """Return (1 + K, P, 3) the rest shape of `part`, and its offsets by K slider `keys`, in the frame of `obj`."""
    driven_keys = dict(list_driven_part_keys(obj, part)) if keys else {}
    positions = read_rest_positions(part)
    offsets = (read_key_offsets(driven_keys[key]) if key in driven_keys else 0 * positions for key in keys)
    shapes = np.stack([positions, *offsets]) @ get_part_rotation(part).T
    if _PIVOTS_PROPERTY not in part:
        shapes[0] += part.delta_location
        return shapes
    slider_keys = find_keys(obj, get_model_summary(obj).sliders)
    rows = [0, *(1 + slider_keys.index(key) for key in keys)]
    return shapes + np.reshape(part[_PIVOTS_PROPERTY], (-1, 1, 3))[rows]


def copy_key_names(obj: Any) -> None:
    """Give the driven shape keys of the part objects of `obj` the names of the keys that drive them."""
    for part in get_part_objects(obj):
        pairs = list_driven_part_keys(obj, part)
        rename_keys([key for _, key in pairs], [source and source.name for source, _ in pairs])
