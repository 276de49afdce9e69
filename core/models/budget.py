"""Decimation of a model to a polygon budget."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle
from typing import Any

import numpy as np

from ..arrays import Array
from ..baking.sampling import encode_texture
from ..baking.texture_set import list_varying_channels
from ..geometry.closest import SurfaceIndex
from ..geometry.colour import to_srgb
from ..geometry.flat_shading import is_flat_shaded
from ..geometry.simplify.family import decimate_family
from ..geometry.simplify.subset import MeshSubset
from ..geometry.surface_points import sample_surface
from ..notices import report_notice
from .example import Example, get_example_label
from .model import MorphableModel

# The lengths that are equivalent to the full range of a skin weight and of a colour, in square roots of the area.
_WEIGHT_SCALE = 0.05
_COLOUR_SCALE = 0.05
# The value, in standard deviations, at which a slider's shape is measured.
_SLIDER_VALUE = 2
_DISTANCE_SAMPLE_COUNT = 1000


def decimate_model(
    model: MorphableModel, max_faces: int, key_offsets: Sequence[Array] = (), weights: Sequence[Array] = ()
) -> tuple[MorphableModel, MeshSubset]:
    """Return `model` on a subset of its vertices with at most `max_faces` triangles, and that subset.

    The error is measured over every example, named slider and (V, 3) `key_offsets`, or over the modes if there are no
    examples. The (V,) skin `weights` and the colours count too. Every instance keeps the positions of those vertices.
    """
    mean = model.mean
    shapes = [example.vertices for example in model.examples]
    shapes = shapes or [mean.vertices, *(mean.vertices + _SLIDER_VALUE * mode for mode in model.modes)]
    # Adding the offsets to each shape in turn keeps many of them from outweighing the examples.
    offsets = [*key_offsets, *(_SLIDER_VALUE * slider.offsets for slider in model.sliders)]
    shapes += [shape + offset for shape, offset in zip(cycle(shapes.copy()), offsets)]
    attributes = np.column_stack([np.zeros(len(mean.vertices)), *weights]) * _WEIGHT_SCALE
    attributes = np.hstack([attributes, *_list_colour_attributes(model)])
    subset = decimate_family(mean, shapes, max_faces, attributes)
    indices = subset.vertex_indices
    decimated = replace(
        model,
        mean=subset.to_mesh(),
        modes=model.modes[:, indices],
        colour_modes=subset.select_colours(model.colour_modes),
        examples=tuple(_select_example_rows(example, subset) for example in model.examples),
        sliders=tuple(
            replace(slider, offsets=slider.offsets[indices], colours=subset.select_colours(slider.colours))
            for slider in model.sliders
        ),
    )
    report_notice(_describe_decimation(model, decimated))
    return _remove_facet_normal_maps(decimated), subset


def _remove_facet_normal_maps(model: MorphableModel) -> MorphableModel:
    """Return a flat-shaded `model` without its examples' normal maps, which are relative to facets that are gone."""
    # The polygons are triangles.
    areas = model.mean.face_areas
    is_flat = is_flat_shaded(areas, model.mean.polygons.face_data.get("sharp_face", np.zeros(len(areas))) != 0)
    sources = [example.textures for example in model.examples if example.textures]
    if not (is_flat and sources and "normal" in list_varying_channels(sources)):
        return model
    report_notice("max faces: the normal maps do not fit the new facets of a flat-shaded model, and are left out")
    flat_map = {"normal": encode_texture(np.array([[[128, 128, 255]]], np.uint8))}
    examples = (replace(item, textures=item.textures and item.textures | flat_map) for item in model.examples)
    return replace(model, examples=tuple(examples))


def _describe_decimation(model: MorphableModel, decimated: MorphableModel) -> str:
    """Return the triangle counts, and the distances from the shapes of `model` to those of `decimated`."""
    pairs = ((model.example(index), decimated.example(index)) for index in range(len(model.examples)))
    distances = {}
    for original, result in pairs if model.examples else [(model.mean, decimated.mean)]:
        points = sample_surface(original, _DISTANCE_SAMPLE_COUNT).interpolate_positions(original)
        distances[original.name] = SurfaceIndex(result).find_closest_points(points)[1].mean() / original.diagonal
    worst_name = max(distances, key=distances.__getitem__)
    return (
        f"max faces: reduced from {len(model.mean.faces)} to {len(decimated.mean.faces)} triangles; the mean "
        f"distance is at most {distances[worst_name]:.3%} of the diagonal, for {get_example_label(worst_name)}"
    )


def _list_colour_attributes(model: MorphableModel) -> list[Array]:
    """Return the scaled (V, 3) colours of each example, unless the model shows textures instead."""
    if model.mean.colours is None or model.texture_blend:
        return []
    indices = range(len(model.examples) if model.colour_modes is not None else 0)
    meshes = [model.example(index) for index in indices] or [model.mean]
    return [to_srgb(np.asarray(mesh.vertex_colours)) * _COLOUR_SCALE / len(meshes) ** 0.5 for mesh in meshes]


def _select_example_rows(example: Example, subset: MeshSubset) -> Example:
    arrays = {name: getattr(example, name) for name in ("vertices", "distances", "guessed", "posed_match", "doubtful")}
    rows: dict[str, Any] = subset.select_vertex_data(
        {name: values for name, values in arrays.items() if values is not None}
    )
    return replace(example, colours=subset.select_colours(example.colours), **rows)
