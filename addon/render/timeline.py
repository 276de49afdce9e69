"""The sliders and the timeline of the object to render."""

from typing import Any

from ...core.arrays import Array
from ...core.errors import InputError
from ...core.rendering.sequence import SliderSet, Timeline, make_timeline
from ...core.rendering.settings import SequenceSettings
from ..scene.sliders import find_keys, get_model_summary, is_model


def collect_sliders(obj: Any) -> tuple[SliderSet, list[Any]]:
    """Return the sliders of `obj`, and the shape key of each, or None where it was deleted. Only a model has any."""
    if not is_model(obj):
        return SliderSet((), (), ()), []
    summary = get_model_summary(obj)
    shape_keys = find_keys(obj, summary.sliders)
    names = tuple(key.name if key else slider.name for key, slider in zip(shape_keys, summary.sliders, strict=True))
    first_example_index = len(summary.modes) + len(summary.named)
    example_slider_indices = tuple(
        index
        for index, example in enumerate(summary.examples, first_example_index)
        if example.included and shape_keys[index]
    )
    return SliderSet(names, tuple(mode.variance_ratio for mode in summary.modes), example_slider_indices), shape_keys


def build_object_timeline(
    obj: Any, settings: SequenceSettings, rows: Array | None
) -> tuple[Timeline | None, list[Any]]:
    """Return the timeline through (P, S) `rows`, or else that of `settings`, and the shape key of each slider.

    The timeline is None if `settings` select the existing keyframes of `obj`.
    """
    sliders, shape_keys = collect_sliders(obj)
    if rows is None and settings.sequence == "keyed":
        return None, shape_keys
    current_values = [key.value if key else 0 for key in shape_keys]
    timeline = make_timeline(sliders, settings, rows, current_values)
    for name, key, values in zip(sliders.names, shape_keys, timeline.keyframe_values.T, strict=True):
        if not key and values.any():
            raise InputError(f"{obj.name}: its shape key {name} was deleted")
    return timeline, shape_keys
