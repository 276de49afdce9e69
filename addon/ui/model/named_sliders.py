"""The Named Sliders panel: sliders for attributes, measurements and regions."""

import textwrap
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from bpy.props import EnumProperty, IntProperty, StringProperty

from ....core.errors import InputError
from ...scene.parts import convert_to_model_indices
from ...scene.sliders import find_keys, get_model_summary
from ..common.base import LAB_TAB, ModelPanel, define_properties
from ..common.browser import resolve_user_path
from ..common.registration import Registration
from .drag import get_handle_vertices
from .sliders import ModelOperator
from .state import MAX_VALUE_FIELDS

if TYPE_CHECKING:
    from ....core.arrays import Array
    from ....core.models.model import MorphableModel

_MEASURES = [
    *((axis.lower(), f"Size in {axis}", f"The extent along the model's local {axis} axis") for axis in "XYZ"),
    ("area", "Area", "The area of the surface"),
    ("volume", "Volume", "The volume that the surface encloses"),
    ("handles", "Length", "The length of the polyline through the handles, in the order in which they were added"),
]
_SUMMARY_LINE_LENGTH = 42


def read_table_attributes(obj: Any, model: "MorphableModel", formula: str | None = None) -> "dict[str, Array]":
    """Return the attributes of the model's examples from the table of `obj`, or {} if it has no table.

    A `formula` selects the columns in place of the Columns field.
    """
    from ....core.formats.tables.attribute_table import read_attributes

    state = obj.morphwright_use
    if not state.table:
        return {}
    example_names = [example.name for example in model.examples]
    columns = [] if formula else _split_column_names(state.columns)
    class_columns = _split_column_names(state.classes)
    return read_attributes(resolve_user_path(state.table), example_names, columns, class_columns, formula)


def _split_column_names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


@define_properties(kind=EnumProperty(name="Measurement", items=_MEASURES))
class MORPHWRIGHT_OT_add_measure(ModelOperator):
    """Add a measurement to those that Make Sliders uses"""

    bl_idname = "morphwright.add_measure"
    bl_label = "Add Measurement"
    bl_options = {"UNDO"}
    kind: str

    def run_operation(self, context: Any) -> None:
        obj = context.active_object
        definition = self.kind
        if self.kind == "handles":
            vertices = get_handle_vertices(obj)
            if len(vertices) < 2:
                raise InputError(
                    f"{obj.name}: a length needs at least 2 handles, got {len(vertices)}; add them with Drag"
                )
            definition = ",".join(map(str, convert_to_model_indices(obj, vertices)))
        measure = obj.morphwright_use.measures.add()
        measure.name = next(label for identifier, label, _ in _MEASURES if identifier == self.kind)
        measure.what = definition


@define_properties(index=IntProperty(min=0))
class MORPHWRIGHT_OT_remove_measure(ModelOperator):
    """Remove this measurement from the list"""

    bl_idname = "morphwright.remove_measure"
    bl_label = "Remove Measurement"
    bl_options = {"UNDO", "INTERNAL"}
    index: int

    def run_operation(self, context: Any) -> None:
        context.active_object.morphwright_use.measures.remove(self.index)


class SliderOperator(ModelOperator):
    """An operator that changes the named sliders of the active model."""

    bl_options = {"UNDO"}

    def update_model(self, obj: Any, model: "MorphableModel") -> "MorphableModel":
        raise NotImplementedError

    def run_operation(self, context: Any) -> None:
        from ...scene.models import object_to_model, replace_model

        obj = context.active_object
        replace_model(obj, self.update_model(obj, object_to_model(obj)))


class MORPHWRIGHT_OT_make_sliders(SliderOperator):
    """Create a slider for each table column and each measurement. Each slider keeps the other values constant"""

    bl_idname = "morphwright.make_sliders"
    bl_label = "Make Sliders"

    @classmethod
    def get_poll_error(cls, context: Any) -> str:
        if poll_error := super().get_poll_error(context):
            return poll_error
        state = context.active_object.morphwright_use
        return "" if state.table or state.measures else "Choose a table, or add a measurement"

    def update_model(self, obj: Any, model: "MorphableModel") -> "MorphableModel":
        from ....core.sliders.attributes import attribute_sliders
        from ....core.sliders.measures import parse_measures

        measures = parse_measures([(item.name, item.what) for item in obj.morphwright_use.measures], model.mean)
        return model.with_sliders(attribute_sliders(model, read_table_attributes(obj, model), measures))


class MORPHWRIGHT_OT_region_sliders(SliderOperator):
    """Create sliders that move only the vertices of this group, with a falloff at its boundary"""

    bl_idname = "morphwright.region_sliders"
    bl_label = "Make Region Sliders"

    @classmethod
    def get_poll_error(cls, context: Any) -> str:
        if poll_error := super().get_poll_error(context):
            return poll_error
        obj = context.active_object
        return "" if obj.morphwright_use.region in obj.vertex_groups else "Choose a vertex group"

    def update_model(self, obj: Any, model: "MorphableModel") -> "MorphableModel":
        from ....core.sliders.regions import region_sliders, region_weights
        from ...scene.part_data import read_model_group_weights

        state = obj.morphwright_use
        group_weights = read_model_group_weights(obj, (state.region,))[state.region]
        if not group_weights.any():
            raise InputError(f"{obj.name}: its vertex group {state.region} is empty")
        falloff_width = state.border / 100 * model.mean.diagonal or None
        region_vertices = (group_weights >= group_weights.max() / 2).nonzero()[0]
        weights = region_weights(model.mean, region_vertices, border=falloff_width)
        return model.with_sliders(region_sliders(model, state.region, weights, state.region_count))


@define_properties(slider=StringProperty(name="Slider"))
class MORPHWRIGHT_OT_remove_slider(SliderOperator):
    """Remove this named slider"""

    bl_idname = "morphwright.remove_slider"
    bl_label = "Remove Slider"
    slider: str

    def update_model(self, obj: Any, model: "MorphableModel") -> "MorphableModel":
        removed_slider = model.get_slider(self.slider)
        return replace(model, sliders=tuple(slider for slider in model.sliders if slider is not removed_slider))


def _draw_sliders(layout: Any, obj: Any) -> None:
    sliders = get_model_summary(obj).named
    for index, (key, slider) in enumerate(zip(find_keys(obj, sliders), sliders, strict=True)):
        row = layout.row(align=True)
        if key:
            row.prop(key, "value", text=key.name, slider=True, translate=False)
        else:
            row.label(text=f"{slider.name} (key deleted)", translate=False)
        if key and slider.validation_summary and index < MAX_VALUE_FIELDS:
            value_row = row.row(align=True)
            value_row.ui_units_x = 4
            value_row.prop(obj.morphwright_use, "values", index=index, text="")
        row.operator("morphwright.remove_slider", text="", icon="X").slider = slider.source
        for line in textwrap.wrap(slider.validation_summary, _SUMMARY_LINE_LENGTH):
            summary_row = layout.row()
            summary_row.active = False
            summary_row.scale_y = 0.7
            summary_row.label(text=line, translate=False)


class MORPHWRIGHT_PT_named(ModelPanel):
    bl_label = "Named Sliders"
    bl_category = LAB_TAB
    bl_options = {"DEFAULT_CLOSED"}
    bl_order = 23

    def draw(self, context: Any) -> None:
        layout = self.ui
        obj = context.active_object
        state = obj.morphwright_use
        _draw_sliders(layout.column(), obj)
        box = layout.box().column()
        for name in ("table", "columns", "classes") if state.table else ("table",):
            box.prop(state, name)
        for index, measure in enumerate(state.measures):
            row = box.row(align=True)
            row.prop(measure, "name", text="")
            row.prop(measure, "what", text="")
            row.operator("morphwright.remove_measure", text="", icon="X").index = index
        row = box.row(align=True)
        row.operator_menu_enum("morphwright.add_measure", "kind", text="Measure")
        row.operator("morphwright.make_sliders")
        box = layout.box().column()
        box.prop_search(state, "region", obj, "vertex_groups")
        row = box.row(align=True)
        row.prop(state, "region_count")
        row.prop(state, "border")
        box.operator("morphwright.region_sliders")


REGISTRATION = Registration(
    classes=(
        MORPHWRIGHT_OT_add_measure,
        MORPHWRIGHT_OT_remove_measure,
        MORPHWRIGHT_OT_make_sliders,
        MORPHWRIGHT_OT_region_sliders,
        MORPHWRIGHT_OT_remove_slider,
        MORPHWRIGHT_PT_named,
    )
)
