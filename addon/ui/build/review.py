"""The review of the registration quality of each example."""

from typing import Any

import bpy

from ....core.errors import MorphwrightError
from ...scene.hierarchy import move_objects_beside
from ...scene.sliders import SliderRecord, find_keys, get_model_summary, is_model
from ..common.base import Operator, define_properties
from ..common.registration import Registration
from ..common.text import draw_paragraph
from ..common.viewport import frame_objects, get_solid_shadings, show_colours
from ..model.sliders import (
    EXAMPLE_PROPERTY,
    ModelOperator,
    ShapeKeyList,
    draw_model_error,
    get_example_index,
    get_reviewed_key_name,
    map_key_names_to_sliders,
)

# The custom property that marks a temporary review object.
_REVIEW_OBJECT_PROPERTY = "morphwright_review"
# The scene property that exists during a review, and holds the Solid view colour type to restore.
_SAVED_COLOUR_TYPE_PROPERTY = "morphwright_solid_colour"
_FIT_METRICS_TEMPLATE = "Distance {distance:.3%}, coverage {coverage:.0%}, folds {folds:.1%}, stretch {stretch:.2f}"
_LEGENDS = {
    "DISTANCE": "Blue: on the example. Red: away from it. Magenta: the region in doubt.",
    "STRETCH": "Blue: as the base. Red: half or double.",
    "CHECKER": "Equal squares correspond.",
}


def is_review_object(obj: Any) -> bool:
    return _REVIEW_OBJECT_PROPERTY in obj


def is_review_active(scene: Any) -> bool:
    return _SAVED_COLOUR_TYPE_PROPERTY in scene


def sort_examples_by_fit_error(obj: Any) -> tuple[SliderRecord, ...]:
    """Return the examples of the model `obj`, in descending order of fault count and then of distance."""
    examples = get_model_summary(obj).examples
    return tuple(sorted(examples, key=lambda slider: (-len(slider.failed_checks), -(slider.fit or {})["distance"])))


def highlight_example(obj: Any, slider: SliderRecord) -> None:
    """Make the example of `slider` the active row of the Review list."""
    if key := find_keys(obj, [slider])[0]:
        obj.morphwright.reviewed = obj.data.shape_keys.key_blocks.find(key.name)


def show_review(context: Any, index: int) -> None:
    """Show example `index` beside the active model, coloured according to `scene.morphwright.view`."""

    from ....core.models.error_maps import make_checker_pair, make_distance_map, make_stretch_map
    from ....core.models.example import get_example_label
    from ...scene.models import compute_model_to_world, object_to_model
    from ...scene.write import mesh_to_object, set_mesh_to_world

    obj = context.active_object
    view = context.scene.morphwright.view
    model = object_to_model(obj)
    make_error_map = make_distance_map if view == "DISTANCE" else make_stretch_map
    meshes = make_checker_pair(model, index) if view == "CHECKER" else [make_error_map(model, index)]
    previous_count = sum(map(is_review_object, context.scene.objects))
    _remove_review_objects(context.scene)
    displayed_objects = [obj]
    for mesh in meshes:
        review_object = mesh_to_object(mesh, f"{get_example_label(mesh.name)}: {view.lower()}", recolour=True)
        set_mesh_to_world(review_object, compute_model_to_world(obj, model))
        review_object[_REVIEW_OBJECT_PROPERTY] = True
        review_object.hide_select = True
        review_object.hide_render = True
        review_object.show_name = True
        move_objects_beside([review_object], displayed_objects, 0, 1)
        displayed_objects.append(review_object)
    if len(meshes) > previous_count:
        frame_objects(context, displayed_objects)
    if not is_review_active(context.scene):
        colour_types = (shading.color_type for shading in get_solid_shadings(context))
        context.scene[_SAVED_COLOUR_TYPE_PROPERTY] = next(colour_types, "MATERIAL")
    show_colours(context)


def refresh_review(context: Any) -> None:
    """If a review is displayed, update it to the highlighted example."""
    if is_review_active(context.scene) and is_model(context.active_object):
        try:
            show_review(context, get_example_index(context.active_object, ""))
        except MorphwrightError:
            _remove_review_objects(context.scene)


def _remove_review_objects(scene: Any) -> None:
    review_objects = list(filter(is_review_object, scene.objects))
    materials = {material for obj in review_objects for material in obj.data.materials if material}
    bpy.data.batch_remove([*review_objects, *(obj.data for obj in review_objects), *materials])


@define_properties(example=EXAMPLE_PROPERTY)
class MORPHWRIGHT_OT_review(ModelOperator):
    bl_idname = "morphwright.review"
    bl_label = "Show Beside the Model"
    bl_options = {"UNDO"}
    example: str

    @classmethod
    def description(cls, context: Any, properties: Any) -> str:
        obj = context.active_object
        examples = get_model_summary(obj).examples if is_model(obj) else ()
        fit = next((slider.fit for slider in examples if slider.source == properties.example), None)
        text = "Show the match of the example beside the model"
        return f"{text}.\n{_FIT_METRICS_TEMPLATE.format(**fit)}" if fit else text

    def run_operation(self, context: Any) -> None:
        obj = context.active_object
        index = get_example_index(obj, self.example)
        highlight_example(obj, get_model_summary(obj).examples[index])
        show_review(context, index)


class MORPHWRIGHT_OT_end_review(Operator):
    """Remove the temporary objects of the review"""

    bl_idname = "morphwright.end_review"
    bl_label = "Hide"

    def run_operation(self, context: Any) -> None:
        _remove_review_objects(context.scene)
        show_colours(context, context.scene.pop(_SAVED_COLOUR_TYPE_PROPERTY, "MATERIAL"))


class MORPHWRIGHT_UL_fits(ShapeKeyList):
    def get_sliders(self, obj: Any) -> tuple[SliderRecord, ...]:
        return sort_examples_by_fit_error(obj)

    def draw_slider(self, layout: Any, obj: Any, key: Any, slider: SliderRecord) -> None:
        checkbox_icon = "CHECKBOX_HLT" if slider.included else "CHECKBOX_DEHLT"
        button = layout.operator("morphwright.include_example", text="", icon=checkbox_icon, emboss=False)
        button.example = slider.source
        button.include = not slider.included
        summary = get_model_summary(obj)
        is_base = slider == summary.examples[summary.base_index]
        layout.label(text=key.name, icon="ERROR" if slider.failed_checks else "SOLO_ON" if is_base else "BLANK1")
        row = layout.row()
        row.alignment = "RIGHT"
        row.label(text="base" if is_base else "poor" if slider.failed_checks else "good")
        row.operator("morphwright.review", text="", icon="HIDE_OFF", emboss=False).example = slider.source


def draw_review(layout: Any, context: Any) -> None:
    """Draw the active model's examples with their fits, and the views of the highlighted one."""
    obj = context.active_object
    state = context.scene.morphwright
    if not draw_model_error(layout, context):
        layout.label(text="Worst match first:")
        example_count = len(get_model_summary(obj).examples)
        MORPHWRIGHT_UL_fits.draw_list(layout, obj, example_count, obj.morphwright, "reviewed")
        _draw_fit_notes(layout.column(align=True), context, get_highlighted_example(obj))
        layout.row().prop(state, "view", expand=True)
    if is_review_active(context.scene):
        draw_paragraph(layout, context, _LEGENDS[state.view])
        layout.operator("morphwright.end_review", icon="HIDE_ON")
    elif is_model(obj):
        layout.operator("morphwright.review", icon="HIDE_OFF")


def get_highlighted_example(obj: Any) -> SliderRecord | None:
    """Return the example in the active row of the Review list, or None."""
    return map_key_names_to_sliders(obj, get_model_summary(obj).examples).get(get_reviewed_key_name(obj))


def _draw_fit_notes(layout: Any, context: Any, slider: SliderRecord | None) -> None:
    if slider and slider.fit:
        for icon, notes in (("ERROR", slider.failed_checks), ("INFO", slider.fit["corrections"])):
            for note in notes:
                draw_paragraph(layout, context, note[:1].upper() + note[1:], icon)
        if region := slider.fit.get("doubtful_region"):
            draw_paragraph(layout, context, f"In doubt: {region}", "BLANK1")
        if slider.fit.get("alternative_pin"):
            layout.operator("morphwright.use_other_match", icon="ARROW_LEFTRIGHT").example = slider.source


REGISTRATION = Registration(classes=(MORPHWRIGHT_OT_review, MORPHWRIGHT_OT_end_review, MORPHWRIGHT_UL_fits))
