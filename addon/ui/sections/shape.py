"""The Shape section: the active model's sliders, the examples first."""

from typing import Any

from ...scene.coats import get_coat_names, has_coats
from ...scene.drivers import get_property_path
from ...scene.hierarchy import find_armature
from ...scene.parts import SWITCH_PROPERTY, get_part_objects
from ...scene.sliders import COLOUR_MODIFIER, SliderRecord, get_model_summary, has_blended_textures
from ..common.base import ModelPanel
from ..common.layout import open_subsection
from ..common.registration import Registration
from ..common.viewport import get_solid_shadings
from ..model.blend_pad import has_blend_pad, list_pad_examples
from ..model.sliders import ShapeKeyList, draw_model_error
from ..model.thumbnails import get_thumbnail

_THUMBNAIL_SCALE = 1.6


def _draw_shape_key(layout: Any, key: Any) -> Any:
    """Draw the name and the slider of a shape key, and return the row that holds the slider."""
    split = layout.split(factor=0.36, align=True)
    split.prop(key, "name", text="", emboss=False)
    row = split.row(align=True)
    row.prop(key, "value", text="", slider=True)
    return row


def _draw_thumbnail(layout: Any, obj: Any, slider: SliderRecord) -> Any:
    """Draw the thumbnail of the example `slider`, and return a row of the same height beside it."""
    thumbnail = get_thumbnail(obj, slider.source)
    layout.template_icon(thumbnail.icon_id if thumbnail else 0, scale=_THUMBNAIL_SCALE)
    row = layout.row(align=True)
    row.scale_y = _THUMBNAIL_SCALE
    return row


class MORPHWRIGHT_UL_modes(ShapeKeyList):
    def get_sliders(self, obj: Any) -> tuple[SliderRecord, ...]:
        return get_model_summary(obj).modes + get_model_summary(obj).named

    def draw_slider(self, layout: Any, obj: Any, key: Any, slider: SliderRecord) -> None:
        button = _draw_shape_key(layout, key).operator("morphwright.reset", text="", icon="LOOP_BACK", emboss=False)
        button.slider = key.name


class MORPHWRIGHT_UL_blends(ShapeKeyList):
    def get_sliders(self, obj: Any) -> tuple[SliderRecord, ...]:
        return get_model_summary(obj).examples

    def draw_slider(self, layout: Any, obj: Any, key: Any, slider: SliderRecord) -> None:
        row = _draw_thumbnail(layout, obj, slider)
        row.prop(key, "value", text=key.name, translate=False, slider=True)
        row.operator("morphwright.jump", text="", icon="FORWARD").example = slider.source
        if obj.morphwright_use.show_pad and len(self.sliders_by_key_name) > 2:
            icon = "RADIOBUT_ON" if slider in list_pad_examples(obj) else "RADIOBUT_OFF"
            row.operator("morphwright.toggle_pad_example", text="", icon=icon, emboss=False).example = slider.source


class MORPHWRIGHT_UL_coats(ShapeKeyList):
    def get_sliders(self, obj: Any) -> tuple[SliderRecord, ...]:
        return get_model_summary(obj).examples

    def draw_slider(self, layout: Any, obj: Any, key: Any, slider: SliderRecord) -> None:
        examples = self.get_sliders(obj)
        name = get_coat_names(examples)[examples.index(slider)]
        row = _draw_thumbnail(layout, obj, slider)
        if name in obj:
            row.prop(obj, get_property_path(name), text=key.name, translate=False, slider=True)
            row.operator("morphwright.set_coat", text="", icon="FORWARD").example = slider.source


def _draw_main_controls(layout: Any, context: Any) -> None:
    obj = context.active_object
    uses_material_colours = any(shading.color_type == "MATERIAL" for shading in get_solid_shadings(context))
    if COLOUR_MODIFIER in obj.modifiers and uses_material_colours:
        layout.operator("morphwright.show_colours", icon="COLOR")
    shading = context.space_data.shading
    if shading.type == "SOLID" and has_blended_textures(obj):
        layout.prop_enum(shading, "type", "MATERIAL", text="Show Its Textures")
    if examples := get_model_summary(obj).examples:
        MORPHWRIGHT_UL_blends.draw_list(layout, obj, len(examples))
    column = layout.column(align=True)
    row = column.row(align=True)
    row.operator("morphwright.randomise")
    row.operator("morphwright.reset")
    row.operator("morphwright.keyframe")
    row = column.row(align=True)
    if has_blend_pad(obj):
        row.prop(obj.morphwright_use, "show_pad", toggle=True)
    row.operator("morphwright.plain_copy")
    row.operator("morphwright.scatter")


def _draw_variations(layout: Any, obj: Any) -> None:
    summary = get_model_summary(obj)
    MORPHWRIGHT_UL_modes.draw_list(layout, obj, len(summary.modes + summary.named))
    row = layout.row(align=True)
    row.operator("morphwright.drag", icon="VIEW_PAN")
    row.operator("morphwright.set_range")
    if obj.morphwright_use.handles:
        column = layout.column(align=True)
        column.operator("morphwright.clear_handles")
        column.operator("morphwright.posterior")


class MORPHWRIGHT_PT_shape(ModelPanel):
    bl_label = "Shape"
    bl_order = 2

    def draw(self, context: Any) -> None:
        layout = self.ui
        obj = context.active_object
        if draw_model_error(layout, context):
            return
        examples = get_model_summary(obj).examples
        _draw_main_controls(layout, context)
        if body := open_subsection(layout, "Variations", is_open=not examples, variant="" if examples else "only"):
            _draw_variations(body, obj)
        if has_coats(obj) and (body := open_subsection(layout, "Coats")):
            MORPHWRIGHT_UL_coats.draw_list(body, obj, len(examples))
            body.operator("morphwright.set_coat", text="Follow the Shape").example = ""
        optional_parts = [part for part in get_part_objects(obj) if SWITCH_PROPERTY in part]
        if optional_parts and (body := open_subsection(layout, "Optional Parts")):
            for part in optional_parts:
                body.prop(part, get_property_path(SWITCH_PROPERTY), text=part.name, translate=False, slider=True)
        if body := open_subsection(layout, "Clothes and Rig"):
            body.operator("morphwright.attach", icon="MOD_CLOTH")
            if find_armature(obj):
                body.operator("morphwright.refit_bones", icon="ARMATURE_DATA")


REGISTRATION = Registration(
    classes=(MORPHWRIGHT_UL_modes, MORPHWRIGHT_UL_blends, MORPHWRIGHT_UL_coats, MORPHWRIGHT_PT_shape)
)
