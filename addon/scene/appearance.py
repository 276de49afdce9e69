"""Makes the colours and the textures of a model object follow its sliders and its coats."""

from collections.abc import Sequence
from typing import Any

import bpy
import numpy as np

from ...core.arrays import Array
from ...core.baking.texture_set import MAX_TILE_COUNT, append_mean_tile, select_texture_basis
from ...core.models.model import MorphableModel
from ...core.notices import report_notice
from .coats import add_coat_sliders, get_coat_names, remove_coat_sliders
from .colour_sliders import add_colour_sliders, remove_colour_sliders
from .drivers import DriverSource, add_driven_array, get_key_source, get_property_path
from .part_objects import list_intact_members, mask_member_colours
from .parts import get_model_objects, get_part_objects
from .sliders import SliderRecord, is_model
from .texture_sliders import add_weight_drivers, assign_blend_materials, read_weight_properties, remove_weight_drivers
from .texture_tiles import preserve_painted_tiles


def write_appearance(
    obj: Any,
    model: MorphableModel,
    keys: Sequence[Any],
    colour_offsets: Sequence[Array | None],
    examples: Sequence[SliderRecord],
) -> None:
    """Write the colour modifier, the blending materials and their drivers, for each object with the mesh of `obj`.

    `keys` are the shape keys of the modes, the named sliders and the `examples`. `colour_offsets` has
    (C, 3) values or None for each.
    """
    has_colour_sliders = any(offsets is not None for offsets in colour_offsets)
    if blend := model.texture_blend:
        sources = preserve_painted_tiles(obj, model) if is_model(obj) else blend.sources
        basis, example_weights = select_texture_basis(blend.sources, MAX_TILE_COUNT)
        mean_weights = blend.shape_weights @ example_weights
        assign_blend_materials(obj, blend.uv_name, append_mean_tile([sources[index] for index in basis], mean_weights))
        # Inherited textures have no example sliders and no coats.
        coat_weights = example_weights[: len(examples)]
        slider_weights = np.vstack([model.texture_modes @ example_weights, coat_weights - mean_weights])
        if (omitted_count := sum(map(bool, blend.sources)) - len(basis)) > 0:
            report_notice(
                f"{obj.name}: its material holds the textures of {len(basis)} examples, "
                f"and approximates those of the other {omitted_count} by blends of them"
            )
    for mesh_user in [other for other in bpy.data.objects if other.data == obj.data]:
        for member in get_model_objects(mesh_user):
            remove_colour_sliders(member)
            remove_weight_drivers(member)
        key_coats: list[Any] = [None] * len(keys)
        coats: list[DriverSource] = []
        coat_total = None
        if examples and (blend or has_colour_sliders):
            coats, coat_total = add_coat_sliders(mesh_user, get_coat_names(examples))
            key_coats[-len(coats) :] = coats
        else:
            remove_coat_sliders(mesh_user)
        if blend:
            sliders = [get_key_source(key) for key in keys], slider_weights
            add_weight_drivers(mesh_user, mean_weights, sliders, (coats, coat_weights))
            _share_weights(mesh_user)
        for member in list_intact_members(mesh_user, model.mean) if has_colour_sliders else ():
            mask = mask_member_colours(member, model.mean)
            rows = zip(keys, colour_offsets, key_coats, strict=True)
            coloured_rows = [(key, offsets[mask], coat) for key, offsets, coat in rows if offsets is not None]
            add_colour_sliders(member, coloured_rows, coat_total)


def _share_weights(obj: Any) -> None:
    """Give the part objects of `obj` its texture weights, as a material reads those of its own object."""
    parts = get_part_objects(obj)
    for name, values in read_weight_properties(obj).items() if parts else ():
        rows = [("a", [(obj, get_property_path(name, index))]) for index in range(len(values))]
        for part in parts:
            add_driven_array(part, name, rows)
