"""Base classes and poll checks for all operators and panels."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import bpy

from ....core.errors import USER_ERRORS, InputError, format_error
from ....core.notices import collect_notices
from ...scene.context import get_current_scene
from ...scene.sliders import get_model_summary, is_model

SIDEBAR_TAB = "Morphwright"
LAB_TAB = "Morphwright Lab"
"""The sidebar tab for statistics, landmarks and sketches."""


def define_properties[T: type](**definitions: Any) -> Callable[[T], T]:
    """Return a class decorator that adds `bpy.props` definitions, so that the class body can annotate value types."""

    def add_annotations(cls: T) -> T:
        cls.__annotations__ = {**cls.__annotations__, **definitions}
        return cls

    return add_annotations


class Panel(bpy.types.Panel):
    """A section of the sidebar, sorted by `bl_order`."""

    bl_space_type = "VIEW_3D"
    bl_region_type = "UI"
    bl_category = SIDEBAR_TAB
    bl_order = 50

    @property
    def ui(self) -> Any:
        """The layout, which is never None while the panel draws."""
        return self.layout


class ModelPanel(Panel):
    """A section that is visible while the active object is a model."""

    @classmethod
    def poll(cls, context: Any) -> bool:
        return is_model(context.active_object)


class LabPanel(Panel):
    bl_category = LAB_TAB


class ItemList(bpy.types.UIList):
    """A list whose subclasses implement `draw_row`."""

    def draw_row(self, context: Any, layout: Any, item: Any, index: int) -> None:
        raise NotImplementedError

    # Blender validates the parameter count, so `*args` is not accepted.
    def draw_item(
        self,
        context: Any,
        layout: Any,
        data: Any,
        item: Any,
        icon: Any,
        active_data: Any,
        active_property: Any,
        index: Any = 0,
        filter_flags: Any = 0,
    ) -> None:
        self.draw_row(context, layout, item, index)


class Operator(bpy.types.Operator):
    """An undoable operator that sets a poll message when disabled, and reports `USER_ERRORS` without a traceback."""

    bl_options = {"REGISTER", "UNDO"}

    @classmethod
    def get_poll_error(cls, context: Any) -> str:
        """Return why the operator is disabled, or "". Runs on every redraw, so it must not process mesh data."""
        return ""

    def validate_input(self, context: Any) -> None:
        """Run the checks that are too expensive for `get_poll_error`, and raise if one fails."""

    def run_operation(self, context: Any) -> None:
        """Perform the operation. Raise any error before modifying the scene."""
        raise NotImplementedError

    @contextmanager
    def report_notices(self) -> Iterator[None]:
        """Report the notices of the block as warnings, unless it raises."""
        with collect_notices() as notices:
            yield
        for notice in notices:
            self.report({"WARNING"}, notice)

    @classmethod
    def poll(cls, context: Any) -> bool:
        if poll_error := cls.get_poll_error(context):
            cls.poll_message_set(poll_error)
        return not poll_error

    def execute(self, context: Any) -> set[Any]:
        try:
            with self.report_notices():
                self.validate_input(context)
                self.run_operation(context)
        except USER_ERRORS as error:
            self.report({"ERROR"}, format_error(error))
            return {"CANCELLED"}
        return {"FINISHED"}


def get_model_poll_error(context: Any) -> str:
    """Return the poll error of an operator on the active model, or ""."""
    obj = context.active_object
    if not is_model(obj):
        return "Select a model: an object created by Build"
    if len(obj.data.vertices) != get_model_summary(obj).vertex_count:
        return "The model's topology was edited; undo the edit or rebuild the model"
    return get_mode_poll_error(context)


def get_mesh_poll_error(context: Any) -> str:
    obj = context.active_object
    return get_mode_poll_error(context) if obj and obj.type == "MESH" else "Select a model or a mesh"


def get_mode_poll_error(context: Any) -> str:
    return "" if context.mode == "OBJECT" else "Switch to Object Mode"


class ObjectReference:
    """A reference to an object by `session_uid`. An undo or a deletion invalidates a direct Python reference."""

    def __init__(self, obj: Any) -> None:
        self._name = obj.name
        self._session_uid = obj.session_uid

    def get_object(self) -> Any:
        for obj in get_current_scene().objects:
            if obj.session_uid == self._session_uid:
                return obj
        raise InputError(f"{self._name}: was deleted, or is not in this scene; nothing was changed")


def remove_items(owner: Any, collection_property: str, index_property: str, remove_all: bool) -> None:
    """Remove the active item, or all items, of a collection property of `owner`, and clamp the active index."""
    items = getattr(owner, collection_property)
    active_index = getattr(owner, index_property)
    if remove_all:
        items.clear()
    else:
        items.remove(active_index)
    setattr(owner, index_property, max(min(active_index, len(items) - 1), 0))
