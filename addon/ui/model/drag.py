"""Dragging a model's vertices, with handles as fixed constraints."""

from typing import TYPE_CHECKING, Any

import bpy
from bpy.props import FloatVectorProperty, IntProperty
from bpy_extras.view3d_utils import location_3d_to_region_2d
from mathutils import Vector

from ....core.errors import InputError
from ...scene.parts import convert_to_model_indices
from ...scene.sliders import get_shape_keys, get_slider_values, is_model
from ..common.base import ObjectReference, define_properties, get_model_poll_error
from ..common.registration import Registration
from ..common.viewport import (
    begin_modal_tool,
    draw_markers,
    end_modal_tool,
    get_mouse_ray,
    is_click,
    is_exit_event,
    is_in_3d_view,
    redraw_viewports,
)
from .sliders import ModelOperator

if TYPE_CHECKING:
    from ...scene.drag import VertexDrag

_HANDLE_COLOUR = (0.4, 1.0, 0.4, 1.0)
_PICK_RADIUS_PIXELS = 14
_HEADER_TEXT = "Drag a point of the model.   Click: add a handle.   Ctrl-click: remove it.   Esc or right-click: done"


def get_handle_vertices(obj: Any) -> list[int]:
    return [handle.vertex for handle in obj.morphwright_use.handles if handle.vertex < len(obj.data.vertices)]


def _add_handle(obj: Any, vertex: int) -> None:
    if vertex not in get_handle_vertices(obj):
        obj.morphwright_use.handles.add().vertex = vertex


def _remove_handle(obj: Any, vertex: int) -> None:
    handles = obj.morphwright_use.handles
    handles.remove([handle.vertex for handle in handles].index(vertex))


def _compute_world_position(obj: Any, vertex: int) -> Vector:
    """Return the world position of `vertex` with shape keys applied, and without modifiers."""
    keys = (key for key in get_shape_keys(obj) if not key.mute)
    offsets = (key.value * (key.points[vertex].co - key.relative_key.points[vertex].co) for key in keys)
    return obj.matrix_world @ sum(offsets, obj.data.vertices[vertex].co.copy())


@define_properties(
    vertex=IntProperty(name="Vertex", default=-1, options={"SKIP_SAVE"}),
    offset=FloatVectorProperty(name="Offset", description="In world space", options={"SKIP_SAVE"}),
)
class MORPHWRIGHT_OT_drag(ModelOperator):
    """Drag points of the model with the mouse. The model takes the most probable shape that keeps the handles fixed"""

    bl_idname = "morphwright.drag"
    bl_label = "Drag"
    bl_options = {"UNDO"}
    vertex: int
    offset: Any

    def run_operation(self, context: Any) -> None:
        from ...scene.drag import VertexDrag

        obj = context.active_object
        VertexDrag(obj, self.vertex, get_handle_vertices(obj)).move_by(self.offset)
        _add_handle(obj, self.vertex)

    def invoke(self, context: Any, event: Any) -> set[Any]:
        if self.vertex >= 0 or not is_in_3d_view(context):
            return self.execute(context)
        self._model_reference = ObjectReference(context.active_object)
        self._drag: VertexDrag | None = None
        context.area.header_text_set(_HEADER_TEXT)
        begin_modal_tool(self, context, "HAND")
        return {"RUNNING_MODAL"}

    def modal(self, context: Any, event: Any) -> set[Any]:
        if self._drag and context.area:
            self._update_drag(context, event, self._drag)
            return {"RUNNING_MODAL"}
        try:
            if context.area and not is_exit_event(event) and not get_model_poll_error(context):
                is_handled = is_click(event) and self._handle_click(context, event)
                return {"RUNNING_MODAL"} if is_handled else {"PASS_THROUGH"}
        except InputError as error:
            self.report({"ERROR"}, str(error))
        self.cancel(context)
        return {"FINISHED"}

    def cancel(self, context: Any) -> None:
        end_modal_tool(context)

    def _handle_click(self, context: Any, event: Any) -> bool:
        """Start dragging the handle or else the vertex under the mouse, or with Ctrl remove the handle.

        Return False if the click was outside the 3D view.
        """
        from ...scene.models import pick_vertex

        ray = get_mouse_ray(context, event)
        if not ray:
            return False
        obj = self._model_reference.get_object()
        handle_vertex = _pick_handle(context, event, obj)
        if event.ctrl:
            if handle_vertex is not None:
                _remove_handle(obj, handle_vertex)
        else:
            vertex = pick_vertex(obj, *ray) if handle_vertex is None else handle_vertex
            if vertex is not None:
                self._start_drag(obj, vertex, *ray)
        redraw_viewports()
        return True

    def _start_drag(self, obj: Any, vertex: int, origin: Vector, direction: Vector) -> None:
        from ...scene.drag import VertexDrag

        self._drag = VertexDrag(obj, vertex, get_handle_vertices(obj))
        self._plane_normal = direction
        self._plane_offset = _compute_world_position(obj, vertex).dot(direction)
        self._start_position = self._intersect_drag_plane(origin, direction)
        _add_handle(obj, vertex)

    def _intersect_drag_plane(self, origin: Vector, direction: Vector) -> Vector:
        """Return the intersection of a ray with the view-facing plane through the start position of the vertex."""
        normal = self._plane_normal
        return origin + direction * (self._plane_offset - origin.dot(normal)) / direction.dot(normal)

    def _update_drag(self, context: Any, event: Any, drag: "VertexDrag") -> None:
        is_cancelled = is_exit_event(event)
        if is_cancelled:
            drag.restore_sliders()
        elif event.type == "MOUSEMOVE" and (ray := get_mouse_ray(context, event)):
            origin, direction = ray
            offset = self._intersect_drag_plane(origin, direction) - self._start_position
            drag.move_by(offset[:], direction)
        if is_cancelled or (event.type == "LEFTMOUSE" and event.value == "RELEASE"):
            self._drag = None
            bpy.ops.ed.undo_push(message=self.bl_label)


def _pick_handle(context: Any, event: Any, obj: Any) -> int | None:
    """Return the vertex of the handle that is nearest to the mouse and within `_PICK_RADIUS_PIXELS`, or None."""
    region = next(region for region in context.area.regions if region.type == "WINDOW")
    mouse_pixel = Vector((event.mouse_x - region.x, event.mouse_y - region.y))
    candidates = []
    for vertex in get_handle_vertices(obj):
        if pixel := location_3d_to_region_2d(region, region.data, _compute_world_position(obj, vertex)):
            candidates.append(((pixel - mouse_pixel).length, vertex))
    if not candidates:
        return None
    distance, nearest_vertex = min(candidates)
    return nearest_vertex if distance < _PICK_RADIUS_PIXELS * context.preferences.system.ui_scale else None


class HandleOperator(ModelOperator):
    """An operator that requires at least one handle on the active model."""

    @classmethod
    def get_poll_error(cls, context: Any) -> str:
        if poll_error := super().get_poll_error(context):
            return poll_error
        return "" if get_handle_vertices(context.active_object) else "Add handles with Drag first"


class MORPHWRIGHT_OT_clear_handles(HandleOperator):
    """Remove all handles, without changing the shape"""

    bl_idname = "morphwright.clear_handles"
    bl_label = "Clear Handles"

    def run_operation(self, context: Any) -> None:
        context.active_object.morphwright_use.handles.clear()
        redraw_viewports()


class MORPHWRIGHT_OT_posterior(HandleOperator):
    """Create the posterior model, whose sliders keep the handles at their current positions"""

    bl_idname = "morphwright.posterior"
    bl_label = "Model from Handles"

    def run_operation(self, context: Any) -> None:
        from ...scene.hierarchy import move_objects_beside
        from ...scene.materials import collect_materials
        from ...scene.models import compute_model_to_world, model_to_object, object_to_model
        from ...scene.write import select_single_object, set_mesh_to_world

        obj = context.active_object
        model = object_to_model(obj)
        handle_vertices = get_handle_vertices(obj)
        model_vertices = convert_to_model_indices(obj, handle_vertices)
        handle_positions = model.instance(get_slider_values(obj)).vertices[model_vertices]
        posterior_model = model.posterior(model_vertices, handle_positions)
        posterior_object = model_to_object(posterior_model, f"{obj.name} Held", collect_materials([obj]))
        set_mesh_to_world(posterior_object, compute_model_to_world(obj, model))
        for vertex in handle_vertices:
            _add_handle(posterior_object, vertex)
        move_objects_beside([posterior_object], [obj], 0, 1)
        select_single_object(posterior_object)


def _draw_handles() -> None:
    context: Any = bpy.context
    obj = context.active_object
    if is_model(obj) and obj.mode == "OBJECT" and obj.visible_get() and context.space_data.overlay.show_overlays:
        draw_markers(
            [(_compute_world_position(obj, vertex), "", _HANDLE_COLOUR) for vertex in get_handle_vertices(obj)]
        )


REGISTRATION = Registration(
    classes=(MORPHWRIGHT_OT_drag, MORPHWRIGHT_OT_clear_handles, MORPHWRIGHT_OT_posterior),
    overlays=(_draw_handles,),
)
