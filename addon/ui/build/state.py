"""Panel state that is stored in the .blend file: `Scene.morphwright` and `Object.morphwright`."""

from typing import Any

import bpy
from bpy.props import (
    BoolProperty,
    CollectionProperty,
    EnumProperty,
    FloatVectorProperty,
    IntProperty,
    IntVectorProperty,
    PointerProperty,
    StringProperty,
)

from ....core.settings import BuildSettings, WarpSettings
from ..common.base import define_properties
from ..common.registration import Registration
from ..common.settings_groups import create_settings_group

_REVIEW_VIEWS = (
    ("DISTANCE", "Distance", "Show the distance from the registered mesh to the example's surface"),
    ("STRETCH", "Stretch", "Show where the base was stretched or compressed"),
    ("CHECKER", "Checker", "Show one checker pattern on the base and on the example, to inspect the correspondence"),
)

WarpSettingsGroup = create_settings_group(WarpSettings, {"cut_level": 0.01})
BuildSettingsGroup = create_settings_group(
    BuildSettings, {"modes": 10, "variance": 0.95, "fraction": 0.95, "texture_size": 2048}
)


def _enforce_single_base(item: Any, context: Any) -> None:
    if item.is_base:
        item.use = True
        for other_item in item.id_data.morphwright.examples:
            if other_item != item and other_item.is_base:
                other_item.is_base = False


def _update_review(state: Any, context: Any) -> None:
    from .review import refresh_review

    refresh_review(context)


@define_properties(
    use=BoolProperty(name="Use", description="Include this example in the model", default=True, options=set()),
    is_base=BoolProperty(
        name="Base",
        description="Give the model this example's topology, UVs, materials and rig. "
        "If no example is marked, Build selects the one that fits the others best",
        update=_enforce_single_base,
        options=set(),
    ),
    object=PointerProperty(type=bpy.types.Object),
    collection=PointerProperty(type=bpy.types.Collection),
    path=StringProperty(),
)
class MorphwrightExample(bpy.types.PropertyGroup):
    """An object with its children, a collection, or a file. An imported file has both `path` and `object`."""


@define_properties(
    object=PointerProperty(type=bpy.types.Object),
    place=FloatVectorProperty(size=3),
    vertices=IntVectorProperty(size=3),
    weights=FloatVectorProperty(size=3),
)
class MorphwrightPinEnd(bpy.types.PropertyGroup):
    """A pin endpoint: `place` in object space or, on a model, which deforms, barycentric `weights` of `vertices`."""


@define_properties(first=PointerProperty(type=MorphwrightPinEnd), second=PointerProperty(type=MorphwrightPinEnd))
class MorphwrightPin(bpy.types.PropertyGroup):
    """A pair of corresponding points."""


@define_properties(
    examples=CollectionProperty(type=MorphwrightExample),
    example_index=IntProperty(name="Example", options=set()),
    warp=PointerProperty(type=WarpSettingsGroup),
    build=PointerProperty(type=BuildSettingsGroup),
    jobs=IntProperty(
        name="Processes",
        description="Number of examples to register in parallel. 0 uses every core, within the available memory",
        min=0,
        max=256,
        options=set(),
    ),
    pins=CollectionProperty(type=MorphwrightPin),
    pin_index=IntProperty(name="Pin", options=set()),
    mirror_pins=EnumProperty(
        name="Mirror",
        description="Also add the pin that is mirrored along this local axis of each shape",
        items=[(axis, axis.title(), "") for axis in ("OFF", "X", "Y", "Z")],
        options=set(),
    ),
    show_pins=BoolProperty(name="Show Pins", description="Draw the pins in the 3D view", default=True, options=set()),
    view=EnumProperty(name="View", items=_REVIEW_VIEWS, update=_update_review, options=set()),
    texture_size=IntProperty(
        name="Wrap Texture Size",
        description="Width and height of the textures that Wrap bakes, in pixels",
        default=1024,
        min=16,
        max=8192,
        options=set(),
    ),
)
class MorphwrightScene(bpy.types.PropertyGroup):
    """The examples, the settings and the pins."""


@define_properties(
    mask=StringProperty(
        name="Mask", description="Vertex group to exclude from registration: it keeps its shape and follows the rest"
    ),
    stiffness=StringProperty(name="Stiffness", description="Vertex group that resists deformation more strongly"),
    reviewed=IntProperty(name="Example", update=_update_review, options=set()),
)
class MorphwrightObject(bpy.types.PropertyGroup):
    """A template's control vertex groups and, on a model, the shape key index of the example under review."""


REGISTRATION = Registration(
    classes=(
        WarpSettingsGroup,
        BuildSettingsGroup,
        MorphwrightExample,
        MorphwrightPinEnd,
        MorphwrightPin,
        MorphwrightScene,
        MorphwrightObject,
    ),
    pointer_properties=(
        (bpy.types.Scene, "morphwright", MorphwrightScene),
        (bpy.types.Object, "morphwright", MorphwrightObject),
    ),
)
