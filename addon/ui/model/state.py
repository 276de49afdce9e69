"""The state of the model tools: `Object.morphwright_use`."""

from typing import Any

import bpy
from bpy.props import (
    BoolProperty,
    CollectionProperty,
    EnumProperty,
    FloatProperty,
    FloatVectorProperty,
    IntProperty,
    StringProperty,
)

from ...scene.sliders import find_keys, get_model_summary, is_model
from ..common.base import define_properties
from ..common.registration import Registration

# Blender's maximum size of a vector property.
MAX_VALUE_FIELDS = 32
# The `warp` argument of `fit_model` for each item of the `warp` property.
WARP_MODES = {"AUTO": None, "ALWAYS": True, "NEVER": False}


def _get_named_sliders(state: Any) -> list[tuple[Any, Any]]:
    """Return (shape key, slider record) for each named slider that has an element in `state.values`."""
    sliders = get_model_summary(state.id_data).named[:MAX_VALUE_FIELDS] if is_model(state.id_data) else ()
    return list(zip(find_keys(state.id_data, sliders), sliders, strict=True)) if sliders else []


def _get_values(state: Any) -> list[float]:
    """Return the values of the named sliders in their attributes' units, padded with zeros."""
    values = [slider.mean + slider.std * key.value if key else 0 for key, slider in _get_named_sliders(state)]
    return values + [0] * (MAX_VALUE_FIELDS - len(values))


def _set_values(state: Any, values: Any) -> None:
    for (key, slider), value, current_value in zip(_get_named_sliders(state), values, state.values[:], strict=False):
        if key and value != current_value:
            key.value = (value - slider.mean) / slider.std


class MorphwrightPadExample(bpy.types.PropertyGroup):
    """An example at a corner of the blend pad, by `name`."""


@define_properties(vertex=IntProperty(min=0))
class MorphwrightHandle(bpy.types.PropertyGroup):
    """A vertex that stays fixed while another is dragged."""


@define_properties(
    what=StringProperty(name="Definition", description="x, y, z, area, volume, or vertex indices such as 12,840")
)
class MorphwrightMeasure(bpy.types.PropertyGroup):
    """A measurement for which Make Sliders creates a slider."""


@define_properties(
    warp=EnumProperty(
        name="Warp",
        items=[
            ("AUTO", "Warp If Partial", "Warp the copy onto a partial scan, so that the completed region joins it"),
            ("ALWAYS", "Always Warp", "Warp the copy onto the scan exactly, beyond the model's shape space"),
            ("NEVER", "Sliders Only", "Restrict the copy to the model's shape space"),
        ],
        options=set(),
    ),
    align=BoolProperty(
        name="Find Pose",
        description="Estimate the pose of the scan. Disable this if you have aligned the model with the scan manually",
        default=True,
        options=set(),
    ),
    show_pad=BoolProperty(
        name="Blend Pad",
        description="Show a pad in the 3D view, on which you drag to mix the examples",
        default=True,
        options=set(),
    ),
    pad_examples=CollectionProperty(type=MorphwrightPadExample),
    handles=CollectionProperty(type=MorphwrightHandle),
    table=StringProperty(
        name="Table", description="A CSV file: each example's name, then its values", subtype="FILE_PATH"
    ),
    columns=StringProperty(
        name="Columns", description="Comma-separated names of the columns to use. Leave empty to use all"
    ),
    classes=StringProperty(
        name="Classes", description="Comma-separated names of numeric columns to treat as class labels"
    ),
    formula=StringProperty(
        name="Formula",
        description="The report's ANOVA on the table's columns, such as log(size) + species * site. Empty tests all",
    ),
    measures=CollectionProperty(type=MorphwrightMeasure),
    values=FloatVectorProperty(
        name="Value", size=MAX_VALUE_FIELDS, get=_get_values, set=_set_values, precision=3, options=set()
    ),
    region=StringProperty(name="Region", description="The vertex group for which to create sliders"),
    region_count=IntProperty(name="Sliders", default=3, min=1, max=20, options=set()),
    border=FloatProperty(
        name="Border",
        description="Falloff width of the region, as a percentage of the model's diagonal. 0 is automatic",
        subtype="PERCENTAGE",
        min=0,
        max=100,
        options=set(),
    ),
)
class MorphwrightUse(bpy.types.PropertyGroup):
    """The settings of Match and of the blend pad, the handles, and the inputs of the named sliders and the report."""


REGISTRATION = Registration(
    classes=(MorphwrightPadExample, MorphwrightHandle, MorphwrightMeasure, MorphwrightUse),
    pointer_properties=((bpy.types.Object, "morphwright_use", MorphwrightUse),),
)
