"""The object of a shot: one mesh with an animated shape key for each stop and for each in-between."""

from typing import Any

import numpy as np

from ...core.geometry.precision import compute_local_origin
from ...core.models.example import get_example_label
from ...core.rendering.in_betweens import compute_key_weights
from ...core.rendering.sequence import Timeline
from ...core.rendering.shot import Shot
from ..scene.drivers import add_linear_array, get_key_source
from ..scene.materials import Materials
from ..scene.shape_keys import add_shape_key
from ..scene.write import create_untextured_object
from .keyframes import animate_frame_values
from .shot_appearance import write_shot_appearance

_PROGRESS_PROPERTY = "morphwright_shot_progress"


def create_shot_object(shot: Shot, timeline: Timeline, materials: Materials, scene: Any) -> Any:
    """Return a new object that plays `shot` on `timeline`, and set the frame range of `scene` to that.

    `materials` are those of the base, and are not modified.
    """
    model = shot.model
    mesh = model.example(shot.stops[0]).with_vertices(shot.shapes[0])
    obj = create_untextured_object(mesh, "Shot", materials, recolour=model.colour_modes is not None)
    origin = compute_local_origin(mesh.vertices)
    weights = compute_key_weights(shot.knots, timeline.compute_frame_values()[:, 0])
    keys = []
    for knot, shape, values in zip(shot.knots[1:], shot.shapes[1:], weights[1:], strict=True):
        keys.append(add_shape_key(obj, _format_key_name(shot, knot), shape - origin))
        animate_frame_values(keys[-1], "value", values)
    # The weights interpolate the knots as they do the shapes, so the keys alone determine the progress.
    (progress,) = add_linear_array(obj, _PROGRESS_PROPERTY, list(map(get_key_source, keys)), [shot.knots[1:]], [0])
    write_shot_appearance(obj, shot, progress)
    scene.frame_start = 1
    scene.frame_end = timeline.frame_count
    scene.frame_set(1)
    return obj


def _format_key_name(shot: Shot, knot: float) -> str:
    """Return the label of the next stop, after the percentage of the transition for an in-between."""
    label = get_example_label(shot.model.examples[shot.stops[int(np.ceil(knot))]].name)
    return f"{knot % 1:.0%} {label}" if knot % 1 else label
