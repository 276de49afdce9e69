"""The Landmarks panel, for placing named landmarks on meshes, models and photos."""

from typing import Any

import bpy
from bpy.props import EnumProperty, FloatVectorProperty

from ....core.errors import InputError
from ...scene.hierarchy import is_reference_image
from ..build.pins import find_surface_points, get_pin_position
from ..common.base import ItemList, LabPanel, Operator, define_properties, remove_items
from ..common.registration import Registration
from ..common.viewport import (
    begin_modal_tool,
    draw_markers,
    end_modal_tool,
    get_mouse_ray,
    is_exit_event,
    is_in_3d_view,
    redraw_viewports,
)
from .state import (
    add_landmark,
    find_marker,
    get_landmark_poll_error,
    get_landmark_state,
    has_landmarks,
    remove_marker,
    set_marker,
)

_MARKER_COLOUR = (0.55, 1.0, 0.35, 1.0)
_ACTIVE_MARKER_COLOUR = (1.0, 0.45, 0.8, 1.0)


def _place_active_landmark(obj: Any, position: Any) -> None:
    """Set the active landmark on `obj` at the world `position`, and activate the next one.

    If the active index is outside the list, append a landmark first.
    """
    state = get_landmark_state()
    surface_point = (position,) if is_reference_image(obj) else find_surface_points(obj, position, "OFF")[0]
    if not 0 <= state.index < len(state.points):
        add_landmark()
        state.index = len(state.points) - 1
    set_marker(state.points[state.index], obj, *surface_point)
    state.index += 1


@define_properties(place=FloatVectorProperty(name="Position", description="In world space", options={"SKIP_SAVE"}))
class MORPHWRIGHT_OT_place_landmarks(Operator):
    """Click the landmarks on the active object in list order. Further clicks append to the list.
    Space skips a landmark, Backspace removes the previous one, Esc exits"""

    bl_idname = "morphwright.place_landmarks"
    bl_label = "Place Landmarks"
    bl_options = {"UNDO"}
    place: Any

    @classmethod
    def get_poll_error(cls, context: Any) -> str:
        return get_landmark_poll_error(context)

    def run_operation(self, context: Any) -> None:
        if not self.properties.is_property_set("place"):
            raise InputError("place: is not set; outside a 3D view, pass a position in world space")
        _place_active_landmark(context.active_object, self.place)

    def invoke(self, context: Any, event: Any) -> set[Any]:
        if not is_in_3d_view(context):
            return self.execute(context)
        state = get_landmark_state()
        state.show = True
        if not has_landmarks(context.active_object):
            state.index = 0
        begin_modal_tool(self, context)
        return self._update_prompt(context)

    def modal(self, context: Any, event: Any) -> set[Any]:
        pressed_key = event.type if event.value == "PRESS" and not event.alt else ""
        if not context.area or self.get_poll_error(context) or is_exit_event(event):
            self.cancel(context)
            return {"FINISHED"}
        state = get_landmark_state()
        obj = context.active_object
        ray = get_mouse_ray(context, event)
        if not ray or pressed_key not in ("LEFTMOUSE", "SPACE", "BACK_SPACE"):
            return {"PASS_THROUGH"}
        if pressed_key == "SPACE":
            state.index = min(state.index + 1, len(state.points))
        elif pressed_key == "BACK_SPACE" and state.points:
            state.index = max(min(state.index, len(state.points)) - 1, 0)
            remove_marker(state.points[state.index], obj)
        elif pressed_key == "LEFTMOUSE" and (position := _cast_ray(context, obj, *ray)) is not None:
            _place_active_landmark(obj, position)
        return self._update_prompt(context)

    def cancel(self, context: Any) -> None:
        end_modal_tool(context)

    def _update_prompt(self, context: Any) -> set[Any]:
        state = get_landmark_state()
        name = state.points[state.index].name if 0 <= state.index < len(state.points) else "a new landmark"
        key_hints = "Space: skip.   Backspace: remove previous.   Esc or right-click: done"
        context.area.header_text_set(f"Click {name} on {context.active_object.name}.   {key_hints}")
        redraw_viewports()
        return {"RUNNING_MODAL"}


def _cast_ray(context: Any, obj: Any, origin: Any, direction: Any) -> Any:
    """Return the world position at which a ray hits `obj` or one of its descendants, or None."""
    if is_reference_image(obj):
        from ...scene.reference_images import pick_pixel, transform_pixels_to_world

        pixel = pick_pixel(obj, origin, direction)
        return None if pixel is None else transform_pixels_to_world(obj, pixel)
    is_hit, position, _, _, hit_object, _ = context.scene.ray_cast(context.evaluated_depsgraph_get(), origin, direction)
    return position if is_hit and (hit_object == obj or hit_object in obj.children_recursive) else None


# Action: (icon, tooltip).
_EDIT_ACTIONS = {
    "ADD": ("ADD", "Add a landmark to the list"),
    "REMOVE": ("REMOVE", "Remove the highlighted landmark from the list, and from every object"),
    "UP": ("TRIA_UP", "Move the highlighted landmark up the list"),
    "DOWN": ("TRIA_DOWN", "Move the highlighted landmark down the list"),
    "UNPLACE": ("X", "Mark the highlighted landmark as missing on the active object"),
    "CLEAR": ("TRASH", "Remove all landmarks"),
}


@define_properties(
    edit=EnumProperty(items=[(action, action.title(), tooltip) for action, (_, tooltip) in _EDIT_ACTIONS.items()])
)
class MORPHWRIGHT_OT_edit_landmarks(Operator):
    bl_idname = "morphwright.edit_landmarks"
    bl_label = "Edit Landmarks"
    bl_options = {"UNDO"}
    edit: str

    @classmethod
    def description(cls, context: Any, properties: Any) -> str:
        return _EDIT_ACTIONS[properties.edit][1]

    def run_operation(self, context: Any) -> None:
        state = get_landmark_state()
        if self.edit == "ADD":
            add_landmark()
            state.index = len(state.points) - 1
        elif self.edit != "CLEAR" and not 0 <= state.index < len(state.points):
            raise InputError("Landmarks: no landmark is highlighted; click one in the list")
        elif self.edit in ("REMOVE", "CLEAR"):
            remove_items(state, "points", "index", self.edit == "CLEAR")
        elif self.edit == "UNPLACE":
            remove_marker(state.points[state.index], context.active_object)
        else:
            new_index = state.index + (1 if self.edit == "DOWN" else -1)
            if 0 <= new_index < len(state.points):
                state.points.move(state.index, new_index)
                state.index = new_index
        redraw_viewports()


class MORPHWRIGHT_UL_landmarks(ItemList):
    def draw_row(self, context: Any, layout: Any, landmark: Any, index: int) -> None:
        marker = context.active_object and find_marker(landmark, context.active_object)
        layout.prop(landmark, "name", text="", emboss=False, icon="RADIOBUT_ON" if marker else "RADIOBUT_OFF")


class MORPHWRIGHT_PT_landmarks(LabPanel):
    bl_label = "Landmarks"
    bl_order = 40

    def draw(self, context: Any) -> None:
        state = get_landmark_state()
        row = self.ui.row(align=True)
        row.operator(MORPHWRIGHT_OT_place_landmarks.bl_idname, icon="EYEDROPPER")
        row.prop(state, "show", text="", icon="HIDE_OFF" if state.show else "HIDE_ON")
        row = self.ui.row()
        row.template_list(MORPHWRIGHT_UL_landmarks.__name__, "", state, "points", state, "index", rows=5)
        buttons = row.column(align=True)
        for action, (icon, _) in _EDIT_ACTIONS.items():
            buttons.operator(MORPHWRIGHT_OT_edit_landmarks.bl_idname, text="", icon=icon).edit = action
        row = self.ui.row(align=True)
        row.operator("morphwright.import_landmarks", text="Import", icon="IMPORT")
        row.operator("morphwright.export_landmarks", text="Export", icon="EXPORT")
        self.ui.operator("morphwright.carry_landmarks", icon="COMMUNITY")


def _draw_landmarks() -> None:
    context: Any = bpy.context
    state = get_landmark_state()
    if state.show and context.space_data.overlay.show_overlays:
        visible_objects = {
            obj for obj in (*context.selected_objects, context.active_object) if obj and obj.visible_get()
        }
        markers = []
        for index, landmark in enumerate(state.points):
            colour = _ACTIVE_MARKER_COLOUR if index == state.index else _MARKER_COLOUR
            for marker in landmark.marks:
                if marker.object in visible_objects:
                    markers.append((get_pin_position(marker), landmark.name, colour))
        draw_markers(markers)


REGISTRATION = Registration(
    classes=(
        MORPHWRIGHT_OT_place_landmarks,
        MORPHWRIGHT_OT_edit_landmarks,
        MORPHWRIGHT_UL_landmarks,
        MORPHWRIGHT_PT_landmarks,
    ),
    overlays=(_draw_landmarks,),
)
