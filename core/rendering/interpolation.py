"""Interpolation between two examples of a model."""

from collections.abc import Iterator

import numpy as np

from ..geometry.mesh import Mesh
from ..geometry.shape_interpolation import ShapeInterpolator
from ..models.model import MorphableModel


def create_example_interpolator(model: MorphableModel, first_index: int, second_index: int) -> ShapeInterpolator:
    """Return the path between two examples, in the model's frame and on its floor."""
    up = model.floor.normal if model.floor else None
    return ShapeInterpolator(model.example(first_index), model.example(second_index).vertices, up)


def interpolate_examples(model: MorphableModel, first_index: int, second_index: int, step_count: int) -> Iterator[Mesh]:
    """Yield `step_count` equally spaced blends of two examples, endpoints included. A single blend is the midpoint."""
    first = model.example(first_index)
    second = model.example(second_index)
    interpolator = create_example_interpolator(model, first_index, second_index)
    for fraction in np.linspace(0, 1, step_count) if step_count > 1 else [0.5]:
        vertices = interpolator.compute_vertices(fraction)
        colours = None
        if first.colours is not None and second.colours is not None:
            colours = first.colours + fraction * (second.colours - first.colours)
        blend = first.texture_blend
        if blend and second.texture_blend:
            blend = blend.with_weights(
                (1 - fraction) * blend.shape_weights + fraction * second.texture_blend.shape_weights
            )
        yield first.with_vertices(vertices).with_textured_colours(colours, blend)
