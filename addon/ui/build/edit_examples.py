"""The operators that register again, add, exclude and remove the examples of a model."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from bpy.props import BoolProperty

from ....core.errors import InputError
from ....core.settings import WarpSettings
from ...scene.sliders import get_model_summary, is_model
from ..common.base import ObjectReference, define_properties, get_model_poll_error
from ..common.example_sources import get_example_objects, get_example_source
from ..common.jobs import JobOperator, JobSteps, Task
from ..common.preview import show_registration_preview
from ..common.registration import Registration
from ..common.settings_groups import read_settings
from ..common.viewport import frame_objects
from ..model.sliders import EXAMPLE_PROPERTY, ModelOperator, get_example_index
from .constraints import attach_scene_pins, get_base_source, read_model_controls, read_model_pins
from .examples import add_example_object, ensure_example_item, get_selected_examples
from .pins import draw_pin_tools
from .review import get_highlighted_example, highlight_example

if TYPE_CHECKING:
    from ....core.models.model import MorphableModel

type _UpdateSteps = JobSteps[tuple[MorphableModel, int]]


class ModelJobOperator(JobOperator):
    """A job that replaces the model of the active object."""

    @classmethod
    def get_poll_error(cls, context: Any) -> str:
        if poll_error := get_model_poll_error(context):
            return poll_error
        return "" if get_model_summary(context.active_object).examples else "This model does not store its examples"

    def update_model(self, context: Any, model_reference: ObjectReference, model: "MorphableModel") -> _UpdateSteps:
        """Yield the steps of the update. Return the new model and the index of the example to highlight."""
        raise NotImplementedError

    def iterate_steps(self, context: Any) -> JobSteps:
        from ...scene.models import object_to_model, replace_model

        model_reference = ObjectReference(context.active_object)
        model = object_to_model(model_reference.get_object())
        model, index = yield from self.update_model(context, model_reference, model)
        obj = model_reference.get_object()
        replace_model(obj, model)
        highlight_example(obj, get_model_summary(obj).examples[index])
        self.report({"INFO"}, f"{model.examples[index].name}: {model.examples[index].fit}")


def _register_example(
    context: Any,
    model_reference: ObjectReference,
    model: "MorphableModel",
    name: str,
    index: int | None,
    *,
    use_alternative: bool = False,
) -> JobSteps["MorphableModel"]:
    """Register the listed example `name`, and return `model` with it stored at `index`, or appended if that is None."""
    from ....core.models.update import put_alternative_match, put_example
    from ...scene.read_shaders import read_shaders

    obj = model_reference.get_object()
    state = context.scene.morphwright
    source = get_example_source(ensure_example_item(name))
    base_source = get_base_source(model.examples[model.base].name)
    base_objects = base_source.objects if base_source else ()
    mesh = attach_scene_pins(source.load_mesh(), source, [obj, *base_objects])
    mesh = replace(mesh, name=name if index is None else model.examples[index].name)
    base_vertices = model.examples[model.base].registered
    if not model.texture_layout:
        model = replace(model, mean=replace(model.mean, shaders=read_shaders(obj.data, {})[0]))
    arguments = {
        "model": model,
        "mesh": mesh,
        "index": index,
        "pins": None if mesh.pins is None else read_model_pins(obj, base_vertices, base_source),
        "settings": read_settings(state.warp, WarpSettings),
        "controls": read_model_controls(obj),
    }
    preview_matrices = {mesh.name: source.local_to_world} if source.objects else {}
    with show_registration_preview(model.mean, preview_matrices) as on_status:
        return (yield Task(put_alternative_match if use_alternative else put_example, arguments, on_status))


class _RedoOperator(ModelJobOperator):
    """A job that registers `example` again. `use_alternative` selects its other match."""

    use_alternative = False
    example: str

    def update_model(self, context: Any, model_reference: ObjectReference, model: "MorphableModel") -> _UpdateSteps:
        index = get_example_index(model_reference.get_object(), self.example)
        name = model.examples[index].name
        updated_model = yield from _register_example(
            context, model_reference, model, name, index, use_alternative=self.use_alternative
        )
        return updated_model, index


@define_properties(example=EXAMPLE_PROPERTY)
class MORPHWRIGHT_OT_redo_example(_RedoOperator):
    """Register the highlighted example again, with the current pins, mask, stiffness and settings"""

    bl_idname = "morphwright.redo_example"
    bl_label = "Redo Example"


@define_properties(example=EXAMPLE_PROPERTY)
class MORPHWRIGHT_OT_use_other_match(_RedoOperator):
    """Register the highlighted example again, to the other match that is about as good"""

    bl_idname = "morphwright.use_other_match"
    bl_label = "Use the Other Match"
    use_alternative = True


class MORPHWRIGHT_OT_grow_model(ModelJobOperator):
    """Add the other selected objects to the active model or, if there are none, the enabled examples that it lacks"""

    bl_idname = "morphwright.grow_model"
    bl_label = "Add to Model"

    @classmethod
    def get_poll_error(cls, context: Any) -> str:
        if poll_error := super().get_poll_error(context):
            return poll_error
        if len(context.selected_objects) > 1 or _list_missing_examples(context, enabled_only=True):
            return ""
        return "Select the new examples and Shift-click the model, or add them to the list"

    def update_model(self, context: Any, model_reference: ObjectReference, model: "MorphableModel") -> _UpdateSteps:
        selected_names = [add_example_object(obj).name for obj in get_selected_examples(context)]
        names = _list_missing_examples(context, enabled_only=not selected_names)
        if selected_names:
            names = [name for name in names if name in selected_names]
        if not names:
            model_name = model_reference.get_object().name
            raise InputError(f"{model_name}: already contains these examples; use Redo to register one again")
        for name in names:
            model = yield from _register_example(context, model_reference, model, name, None)
        return model, -1


def _list_missing_examples(context: Any, *, enabled_only: bool) -> list[str]:
    """Return the names of the listed examples that the active model does not contain."""
    existing_names = {slider.source for slider in get_model_summary(context.active_object).examples}
    items = context.scene.morphwright.examples
    return [item.name for item in items if item.name not in existing_names and (item.use or not enabled_only)]


@define_properties(example=EXAMPLE_PROPERTY)
class MORPHWRIGHT_OT_remove_example(ModelJobOperator):
    """Remove the highlighted example from the model, without registering the others again"""

    bl_idname = "morphwright.remove_example"
    bl_label = "Remove from Model"
    example: str

    def update_model(self, context: Any, model_reference: ObjectReference, model: "MorphableModel") -> _UpdateSteps:
        from ....core.models.update import remove_example

        index = get_example_index(model_reference.get_object(), self.example)
        updated_model = yield Task(remove_example, {"model": model, "index": index})
        if item := context.scene.morphwright.examples.get(model.examples[index].name):
            item.use = False
        return updated_model, 0


@define_properties(example=EXAMPLE_PROPERTY, include=BoolProperty(name="Include", default=True))
class MORPHWRIGHT_OT_include_example(ModelJobOperator):
    """Recompute the modes with or without this example. The example keeps its slider"""

    bl_idname = "morphwright.include_example"
    bl_label = "Include Example"
    example: str
    include: bool

    def update_model(self, context: Any, model_reference: ObjectReference, model: "MorphableModel") -> _UpdateSteps:
        from ....core.models.update import include_example

        index = get_example_index(model_reference.get_object(), self.example)
        updated_model = yield Task(include_example, {"model": model, "index": index, "included": self.include})
        return updated_model, index


@define_properties(example=EXAMPLE_PROPERTY)
class MORPHWRIGHT_OT_bring_in(ModelOperator):
    """Import the highlighted example's file beside the model, so that it can be pinned"""

    bl_idname = "morphwright.bring_in"
    bl_label = "Bring In to Pin"
    example: str

    def run_operation(self, context: Any) -> None:
        from ....core.models.example import get_example_label
        from ...scene.hierarchy import compute_bounds_centre, move_objects_beside
        from ...scene.write import mesh_to_object, rotate_to_z_up

        model_object = context.active_object
        index = get_example_index(model_object, self.example)
        item = ensure_example_item(get_model_summary(model_object).examples[index].source)
        if get_example_objects(item):
            raise InputError(f"{item.name}: is already in the scene")
        source = get_example_source(item)
        obj = mesh_to_object(source.load_mesh(), get_example_label(item.name), source.load_materials())
        item.object = obj
        rotate_to_z_up(obj, source.up_axis)
        obj.location += compute_bounds_centre([model_object]) - compute_bounds_centre([obj])
        move_objects_beside([obj], [model_object], 0, -1)
        frame_objects(context, [obj, model_object])


def draw_control_groups(layout: Any, context: Any) -> None:
    """Draw the mask and stiffness vertex groups of the active object."""
    obj = context.active_object
    if obj and obj.type == "MESH":
        column = layout.column(align=True)
        for property_name in ("mask", "stiffness"):
            split = column.split(factor=0.3)
            split.label(text=property_name.title())
            split.prop_search(obj.morphwright, property_name, obj, "vertex_groups", text="")


def draw_match_tools(layout: Any, context: Any) -> None:
    """Draw the tools that correct, add and remove the active model's examples."""
    state = context.scene.morphwright
    obj = context.active_object
    example = get_highlighted_example(obj) if is_model(obj) else None
    if example:
        item = state.examples.get(example.source)
        if not (item and (item.object or item.collection)):
            layout.operator("morphwright.bring_in", icon="IMPORT")
    draw_pin_tools(layout, context)
    draw_control_groups(layout, context)
    redo_label = f"Redo {example.name}" if example else "Redo Example"
    remove_label = f"Remove {example.name}" if example else "Remove"
    layout.operator("morphwright.redo_example", text=redo_label, icon="FILE_REFRESH")
    row = layout.row(align=True)
    row.operator("morphwright.grow_model", icon="ADD")
    row.operator("morphwright.remove_example", text=remove_label, icon="REMOVE")


REGISTRATION = Registration(
    classes=(
        MORPHWRIGHT_OT_redo_example,
        MORPHWRIGHT_OT_use_other_match,
        MORPHWRIGHT_OT_grow_model,
        MORPHWRIGHT_OT_remove_example,
        MORPHWRIGHT_OT_include_example,
        MORPHWRIGHT_OT_bring_in,
    )
)
