"""Pins: pairs of corresponding points on two objects, which constrain registration."""

from typing import Any

import bpy
from bpy.props import BoolProperty, FloatVectorProperty, StringProperty
from mathutils import Vector

from ....core.errors import InputError
from ....core.notices import report_notice
from ...scene.context import get_current_scene, get_view_layer
from ...scene.hierarchy import SURFACE_TYPES, compute_world_bounds, get_surface_hierarchy
from ...scene.parts import PART_PROPERTY
from ...scene.sliders import get_model_summary, is_model
from ..common.base import ItemList, ObjectReference, Operator, define_properties, get_mode_poll_error, remove_items
from ..common.example_sources import find_example_item, get_example_objects
from ..common.jobs import active_jobs
from ..common.registration import Registration
from ..common.viewport import cast_mouse_ray, draw_markers, is_click, is_in_3d_view, redraw_viewports
from .match_tool import MatchTool, find_example_index
from .review import is_review_object

_PIN_COLOUR = (0.2, 0.9, 1.0, 1.0)
_ACTIVE_PIN_COLOUR = (1.0, 0.75, 0.1, 1.0)
# Distances from a point to its reflection, as fractions of the diagonal. Below the first, they are one feature. Below
# the second they are too, if the point between them is within `_MAX_MIRROR_SAGITTA` of their distance from the surface.
_MIRROR_DISTANCE_RANGE = (0.02, 0.08)
_MAX_MIRROR_SAGITTA = 0.15
# The ends of each world axis, as Blender names its views, and the fraction of the extent that separates the middle.
_SIDE_NAMES = {2: ("bottom", "top"), 1: ("front", "back"), 0: ("left", "right")}
_MIN_SIDE_OFFSET = 0.15

_pending_positions: list[Vector] = []
"""The world position of a pin's first click, until its second click: at most one element."""


def get_pin_position(endpoint: Any) -> Vector:
    """Return the world position of a pin endpoint or a landmark marker."""
    obj = endpoint.object
    local_position = Vector(endpoint.place)
    if is_model(obj):
        vertices = obj.evaluated_get(get_view_layer().depsgraph).data.vertices
        if max(endpoint.vertices) < len(vertices):
            corners = zip(endpoint.vertices, endpoint.weights, strict=True)
            local_position = sum((weight * vertices[index].co for index, weight in corners), Vector())
    return obj.matrix_world @ local_position


def add_pin(first_object: Any, first_position: Any, second_object: Any, second_position: Any) -> None:
    """Pin the surface points that are closest to two world positions, and their reflections if `mirror_pins` is set."""
    state = get_current_scene().morphwright
    if second_object in _get_shape_objects(first_object):
        raise InputError(f"{second_object.name}: the two endpoints of a pin must be on different shapes")
    first_points = find_surface_points(first_object, first_position, state.mirror_pins)
    second_points = find_surface_points(second_object, second_position, state.mirror_pins)
    for first_point, second_point in zip(first_points, second_points, strict=False):
        pin = state.pins.add()
        set_pin_endpoint(pin.first, first_object, *first_point)
        set_pin_endpoint(pin.second, second_object, *second_point)
        pin.name = _describe_endpoint(pin.first if is_model(second_object) else pin.second)
    state.pin_index = len(state.pins) - 1


def _describe_endpoint(endpoint: Any) -> str:
    """Return a name such as "Llama: top front", from the shape of `endpoint` and the sides of it that it is near."""
    from ....core.models.example import get_example_label

    label = get_example_label((find_example_item(endpoint.object) or endpoint.object).name)
    lower, upper = compute_world_bounds(_get_shape_objects(endpoint.object))
    position = get_pin_position(endpoint)
    sides = []
    for axis, names in _SIDE_NAMES.items():
        offset = position[axis] - (lower[axis] + upper[axis]) / 2
        if abs(offset) > _MIN_SIDE_OFFSET * (upper[axis] - lower[axis]):
            sides.append(names[offset > 0])
    return f"{label}: {' '.join(sides) or 'middle'}"


def set_pin_endpoint(
    endpoint: Any, obj: Any, position: Any, vertices: Any = (0, 0, 0), weights: Any = (1, 0, 0)
) -> None:
    """Set `endpoint` to the world `position` on `obj`. On a model, it follows `vertices` with `weights`."""
    endpoint.object = obj
    endpoint.vertices = list(map(int, vertices))
    endpoint.weights = list(map(float, weights))
    endpoint.place = obj.matrix_world.inverted_safe() @ Vector(position)


def _get_shape_objects(obj: Any) -> list[Any]:
    """Return the objects that form one shape with `obj`: those of its example, or else its hierarchy."""
    if is_model(obj):
        return [obj]
    item = find_example_item(obj)
    return get_example_objects(item) if item else get_surface_hierarchy(obj)


def find_surface_points(obj: Any, position: Any, mirror_axis: str) -> list[tuple[Any, Any, Any]]:
    """Return (world position, vertex indices, barycentric weights) of the surface point closest to `position`.

    A second element is for the reflection of `position` along the local `mirror_axis`, unless that is "OFF" or
    `position` is near the centre line.
    """
    import numpy as np

    from ....core.geometry.closest import SurfaceIndex
    from ...scene.arrays import transform_points
    from ...scene.read import read_unmodified_surface, read_world_surface
    from ...scene.shape_keys import compute_mixed_positions

    shape_objects = _get_shape_objects(obj)
    query_points = np.array([position], float)
    mesh = read_world_surface(shape_objects)
    if is_model(obj) and len(mesh.vertices) != len(obj.data.vertices):
        mesh = read_unmodified_surface(obj, transform_points(obj.matrix_world, compute_mixed_positions(obj)))
    if not len(mesh.faces):
        raise InputError(f"{obj.name}: has no faces to pin")
    surface_index = SurfaceIndex(mesh)
    if mirror_axis != "OFF":
        plane_normal = np.array(shape_objects[0].matrix_world.col["XYZ".index(mirror_axis)].xyz.normalized())
        axis_coordinates = mesh.vertices @ plane_normal
        mirror_offset = axis_coordinates.min() + axis_coordinates.max() - 2 * query_points[0] @ plane_normal
        sagitta = surface_index.find_closest_points(query_points + mirror_offset / 2 * plane_normal)[1][0]
        is_across_gap = sagitta > _MAX_MIRROR_SAGITTA * abs(mirror_offset)
        if abs(mirror_offset) > _MIRROR_DISTANCE_RANGE[0 if is_across_gap else 1] * mesh.diagonal:
            query_points = np.vstack([query_points, query_points + mirror_offset * plane_normal])
    surface_points = surface_index.find_closest_points(query_points)[0]
    positions = surface_points.interpolate_positions(mesh)
    return list(zip(positions, mesh.faces[surface_points.face_indices], surface_points.weights, strict=True))


@define_properties(
    first=StringProperty(name="First Object", options={"SKIP_SAVE"}),
    first_place=FloatVectorProperty(name="First Position", description="In world space"),
    second=StringProperty(name="Second Object", options={"SKIP_SAVE"}),
    second_place=FloatVectorProperty(name="Second Position", description="In world space"),
)
class MORPHWRIGHT_OT_place_pins(MatchTool):
    """Click a point on one shape, then the corresponding point on the other, and repeat. Esc exits.
    A pin between a model and one of its examples corrects that match.
    Pins also constrain Build, Redo, Morph To, Wrap and Match"""

    bl_idname = "morphwright.place_pins"
    bl_label = "Place Pins"
    first: str
    first_place: Any
    second: str
    second_place: Any

    @classmethod
    def get_poll_error(cls, context: Any) -> str:
        return get_mode_poll_error(context)

    def run_operation(self, context: Any) -> None:
        objects = context.scene.objects
        for name in (self.first, self.second):
            if name not in objects or objects[name].type not in SURFACE_TYPES:
                raise InputError(f"{name or 'first and second'}: expected the name of a surface object in this scene")
        add_pin(objects[self.first], self.first_place, objects[self.second], self.second_place)
        self._update_match(context, objects[self.first], objects[self.second])
        self.store_edits()

    def invoke(self, context: Any, event: Any) -> set[Any]:
        if self.first or not is_in_3d_view(context):
            return self.execute(context)
        self._first_reference: ObjectReference | None = None
        context.scene.morphwright.show_pins = True
        return self.begin_tool(context)

    def get_prompt(self) -> str:
        return (
            "Click the corresponding point on the other shape." if _pending_positions else "Click a point on one shape."
        )

    def handle_event(self, context: Any, event: Any) -> bool:
        if not (hit := is_click(event) and cast_mouse_ray(context, event)):
            return False
        obj, position = hit
        if is_review_object(obj):
            raise InputError(f"{obj.name}: is a temporary review object; pin the model and the example itself")
        first_object = self._first_reference.get_object() if self._first_reference and _pending_positions else None
        if first_object and obj not in _get_shape_objects(first_object):
            self.push_undo_step(context)
            add_pin(first_object, _pending_positions.pop(), obj, position)
            self._update_match(context, first_object, obj)
        else:
            self._first_reference = ObjectReference(obj)
            _pending_positions[:] = [position]
        return True

    def cancel(self, context: Any) -> None:
        _pending_positions.clear()
        super().cancel(context)

    def _update_match(self, context: Any, first_object: Any, second_object: Any) -> None:
        """If the two objects are a model or its base, and one of its other examples, apply that example's pins."""
        for obj, example_object in ((first_object, second_object), (second_object, first_object)):
            owner = obj.parent if PART_PROPERTY in obj else obj
            model_object = owner if is_model(owner) else context.active_object
            if active_jobs or not is_model(model_object):
                continue
            base_index = get_model_summary(model_object).base_index
            index = find_example_index(model_object, example_object)
            is_template = owner == model_object or find_example_index(model_object, obj) == base_index
            if is_template and index is not None and index != base_index:
                try:
                    self.select_example(model_object, index).apply_pins()
                except InputError as error:  # The pin is kept for Redo.
                    report_notice(str(error))


@define_properties(everything=BoolProperty(name="All", options={"SKIP_SAVE"}))
class MORPHWRIGHT_OT_remove_pin(Operator):
    bl_idname = "morphwright.remove_pin"
    bl_label = "Remove Pin"
    bl_options = {"UNDO"}
    everything: bool

    @classmethod
    def description(cls, context: Any, properties: Any) -> str:
        return "Remove all pins" if properties.everything else "Remove the highlighted pin"

    @classmethod
    def get_poll_error(cls, context: Any) -> str:
        return "" if context.scene.morphwright.pins else "There are no pins"

    def run_operation(self, context: Any) -> None:
        remove_items(context.scene.morphwright, "pins", "pin_index", self.everything)
        redraw_viewports()


class MORPHWRIGHT_UL_pins(ItemList):
    def draw_row(self, context: Any, layout: Any, pin: Any, index: int) -> None:
        split = layout.split(factor=0.12)
        split.label(text=str(index + 1))
        if pin.first.object and pin.second.object:
            split.prop(pin, "name", text="", emboss=False, placeholder=pin.second.object.name)
        else:
            split.label(text="Its object was deleted", icon="ERROR")


def draw_pin_tools(layout: Any, context: Any) -> None:
    """Draw the buttons that place and remove pins, and the list of pins."""
    state = context.scene.morphwright
    row = layout.row(align=True)
    row.operator("morphwright.place_pins", icon="PINNED")
    row.operator("morphwright.relax", icon="MOD_SMOOTH")
    row.prop(state, "show_pins", text="", icon="HIDE_OFF" if state.show_pins else "HIDE_ON")
    split = layout.split(factor=0.3)
    split.label(text="Mirror")
    split.row().prop(state, "mirror_pins", expand=True)
    if state.pins:
        row = layout.row()
        row.template_list("MORPHWRIGHT_UL_pins", "", state, "pins", state, "pin_index", rows=2)
        column = row.column(align=True)
        column.operator("morphwright.remove_pin", text="", icon="REMOVE")
        column.operator("morphwright.remove_pin", text="", icon="TRASH").everything = True


def _draw_pins() -> None:
    context: Any = bpy.context
    state = context.scene.morphwright
    markers = [(position, "", _ACTIVE_PIN_COLOUR) for position in _pending_positions]
    if state.show_pins and context.space_data.overlay.show_overlays:
        for index, pin in enumerate(state.pins):
            colour = _ACTIVE_PIN_COLOUR if index == state.pin_index else _PIN_COLOUR
            for endpoint in (pin.first, pin.second):
                if endpoint.object and endpoint.object.visible_get():
                    markers.append((get_pin_position(endpoint), str(index + 1), colour))
    draw_markers(markers)


REGISTRATION = Registration(
    classes=(MORPHWRIGHT_OT_place_pins, MORPHWRIGHT_OT_remove_pin, MORPHWRIGHT_UL_pins), overlays=(_draw_pins,)
)
