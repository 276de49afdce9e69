"""Corrective shape keys that make a model's tour interpolate rotations between its examples."""

from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.errors import InputError
from ...core.rendering.in_betweens import compute_key_weights, sample_in_betweens
from ...core.rendering.interpolation import create_example_interpolator
from ...core.rendering.sequence import Timeline
from ..scene.models import compute_model_to_local, object_to_model
from ..scene.part_objects import list_intact_members, select_member_offsets
from ..scene.parts import get_model_objects
from ..scene.shape_keys import add_shape_key, read_rest_positions
from ..scene.sliders import get_model_summary, get_shape_keys, is_model
from .keyframes import animate_frame_values, remove_fcurve

# Renaming a key makes it the user's.
_KEY_PREFIX = "Morphwright in-between "


def replace_tour_keys(obj: Any, timeline: Timeline) -> None:
    """Replace the in-between keys of `obj` and its parts, if it is a model, with those for `timeline`.

    Only a transition from one example to another has any, and only if the model's topology was not edited.
    """
    if not is_model(obj):
        return
    for member in get_model_objects(obj):
        for key in [key for key in get_shape_keys(member) if key.name.startswith(_KEY_PREFIX)]:
            remove_fcurve(key, "value")
            member.shape_key_remove(key)
    first_column = timeline.keyframe_values.shape[1] - len(get_model_summary(obj).examples)
    transitions = timeline.find_transitions(first_column)
    if not transitions:
        return
    try:
        model = object_to_model(obj)
    except InputError:
        return
    model_to_local = compute_model_to_local(obj, model)[:3, :3]
    members = list_intact_members(obj, model.mean)
    frame_values = timeline.compute_frame_values()
    for (start, end), is_active in transitions.items():
        interpolator = create_example_interpolator(model, start - first_column, end - first_column)
        shapes = sample_in_betweens(interpolator.compute_vertices)
        weights = compute_key_weights(np.array([0, *shapes, 1]), frame_values[:, end] * is_active)
        for (fraction, shape), values in zip(shapes.items(), weights[1:-1], strict=True):
            offsets = (shape - interpolator.blend_linearly(fraction)) @ model_to_local.T
            name = f"{_KEY_PREFIX}{start - first_column + 1}-{end - first_column + 1} {fraction:.0%}"
            _add_animated_keys(members, name, offsets, values)


def _add_animated_keys(members: list[Any], name: str, offsets: Array, values: Array) -> None:
    """Give each object a key with its rows of the model's (V, 3) `offsets`, and with (F,) `values` from frame 1."""
    for member in members if values.any() else ():
        key = add_shape_key(member, name, read_rest_positions(member) + select_member_offsets(member, offsets))
        animate_frame_values(key, "value", values)
