"""The operators that make attached objects and the armature follow a model's sliders."""

from typing import Any

from ....core.errors import InputError
from ...scene.hierarchy import find_armature
from ..common.base import get_model_poll_error
from ..common.example_sources import get_example_objects, get_example_source
from ..common.registration import Registration
from .sliders import ModelOperator


def _get_selected_attachments(context: Any) -> list[Any]:
    return [obj for obj in context.selected_objects if obj != context.active_object and obj.type == "MESH"]


class MORPHWRIGHT_OT_attach(ModelOperator):
    """Make the other selected objects, such as brows or clothes, follow the active model's sliders.
    An object on the base is copied to the model; an object on the model is attached directly"""

    bl_idname = "morphwright.attach"
    bl_label = "Attach Selected"

    @classmethod
    def get_poll_error(cls, context: Any) -> str:
        if poll_error := get_model_poll_error(context):
            return poll_error
        return "" if _get_selected_attachments(context) else "Select the objects, then Shift-click the model"

    def run_operation(self, context: Any) -> None:
        from ...scene.models import object_to_model
        from ...workflows.data_transfer import attach_object_or_copy

        obj = context.active_object
        attachments = _get_selected_attachments(context)
        model = object_to_model(obj)
        base_item = model.examples and context.scene.morphwright.examples.get(model.examples[model.base].name)
        base_source = get_example_source(base_item) if base_item and get_example_objects(base_item) else None
        for attachment in attachments:
            if not attachment.data.vertices or obj in attachment.children_recursive:
                raise InputError(f"{attachment.name}: has no vertices, or is the model's parent")
        for attachment in attachments:
            attach_object_or_copy(obj, model, attachment, base_source)


class MORPHWRIGHT_OT_refit_bones(ModelOperator):
    """Make the model's armature follow its sliders again, after you have edited its bones or given it your own"""

    bl_idname = "morphwright.refit_bones"
    bl_label = "Refit Bones"

    @classmethod
    def get_poll_error(cls, context: Any) -> str:
        if poll_error := get_model_poll_error(context):
            return poll_error
        return "" if find_armature(context.active_object) else "The model has no armature"

    def run_operation(self, context: Any) -> None:
        from ...scene.rig import refit_bones

        refit_bones(context.active_object)


REGISTRATION = Registration(classes=(MORPHWRIGHT_OT_attach, MORPHWRIGHT_OT_refit_bones))
