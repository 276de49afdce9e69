"""The Relax brush, which evens out a match by sliding it along its example."""

from typing import Any

import bpy
from bpy.props import FloatProperty, FloatVectorProperty, IntProperty
from bpy_extras import view3d_utils
from mathutils import Vector

from ....core.errors import InputError
from ..common.base import ObjectReference, define_properties, get_model_poll_error
from ..common.jobs import active_jobs
from ..common.registration import Registration
from ..common.viewport import cast_mouse_ray, is_click, is_in_3d_view, redraw_viewports
from ..model.sliders import EXAMPLE_PROPERTY, get_example_index
from .match_tool import MatchTool, find_example_index

_RADIUS_FACTORS = {"LEFT_BRACKET": 0.8, "RIGHT_BRACKET": 1.25}

_cursors: list[tuple[Any, Vector, int]] = []
"""The area, the window position and the radius in pixels of the brush while it runs: at most one element."""


@define_properties(
    example=EXAMPLE_PROPERTY,
    position=FloatVectorProperty(name="Position", description="On the example, in world space", options={"SKIP_SAVE"}),
    radius=FloatProperty(name="Radius", description="In world space", default=1, min=1e-6),
    step_count=IntProperty(name="Steps", default=8, min=1, max=100),
    size=IntProperty(name="Size", description="The radius of the brush, in pixels", default=60, min=8, max=500),
)
class MORPHWRIGHT_OT_relax(MatchTool):
    """Drag over an example to even out its match. The mesh slides along the example, and pins stay. Esc exits"""

    bl_idname = "morphwright.relax"
    bl_label = "Relax"
    example: str
    position: Any
    radius: float
    step_count: int
    size: int

    @classmethod
    def get_poll_error(cls, context: Any) -> str:
        return f"Wait for {active_jobs[0].title}" if active_jobs else get_model_poll_error(context)

    def run_operation(self, context: Any) -> None:
        obj = context.active_object
        session = self.select_example(obj, get_example_index(obj, self.example))
        for _ in range(self.step_count):
            session.relax_region(self.position, self.radius)
        self.store_edits()

    def invoke(self, context: Any, event: Any) -> set[Any]:
        if self.example or not is_in_3d_view(context):
            return self.execute(context)
        self._model_reference = ObjectReference(context.active_object)
        self._is_dragging = False
        return self.begin_tool(context, "PAINT_CROSS")

    def get_prompt(self) -> str:
        return "Drag over the example.   [ and ]: size"

    def handle_event(self, context: Any, event: Any) -> bool:
        is_resize = event.type in _RADIUS_FACTORS and event.value == "PRESS"
        if is_resize:
            self.size = round(self.size * _RADIUS_FACTORS[event.type])
        if is_resize or event.type == "MOUSEMOVE":
            _cursors[:] = [(context.area, Vector((event.mouse_x, event.mouse_y)), self.size)]
            redraw_viewports("WINDOW")
        if event.type == "LEFTMOUSE" and event.value == "RELEASE":
            self._is_dragging = False
        if is_click(event) or (self._is_dragging and event.type == "MOUSEMOVE"):
            return self._apply_brush(context, event)
        return is_resize

    def cancel(self, context: Any) -> None:
        _cursors.clear()
        super().cancel(context)

    def _apply_brush(self, context: Any, event: Any) -> bool:
        if not (hit := cast_mouse_ray(context, event)):
            return self._is_dragging
        obj, position = hit
        model_object = self._model_reference.get_object()
        index = find_example_index(model_object, obj)
        if index is None:
            if self._is_dragging:
                return True
            raise InputError(
                f"{obj.name}: is not one of the model's examples; drag over the example that it was matched to"
            )
        session = self.select_example(model_object, index)
        if not self._is_dragging:
            self.push_undo_step(context)
            self._is_dragging = True
        region = next(region for region in context.area.regions if region.type == "WINDOW")
        centre, circle_point = (
            view3d_utils.region_2d_to_location_3d(region, region.data, (x, 0), position) for x in (0, self.size)
        )
        session.relax_region(position, (circle_point - centre).length)
        return True


def _draw_cursor() -> None:
    context: Any = bpy.context
    for area, position, radius in _cursors:
        if area == context.area:
            from gpu_extras.presets import draw_circle_2d

            centre = position - Vector((context.region.x, context.region.y))
            draw_circle_2d(centre[:], (1, 1, 1, 1), radius)


REGISTRATION = Registration(classes=(MORPHWRIGHT_OT_relax,), overlays=(_draw_cursor,))
