"""The blend pad as a gizmo in the 3D view, because a sidebar has no two-dimensional widget."""

from typing import Any

import bpy

from ....core.geometry.polygon_coordinates import compute_polygon_corners
from ..common.base import SIDEBAR_TAB, get_model_poll_error
from ..common.registration import Registration
from .blend_pad import MORPHWRIGHT_OT_blend, PadGeometry, has_blend_pad, list_pad_examples, read_pad_position
from .thumbnails import get_thumbnail

_BACKGROUND_COLOUR = (0.1, 0.1, 0.1, 0.8)
_POLYGON_COLOUR = (0.3, 0.3, 0.3, 0.9)
_CORNER_COLOUR = (0.6, 0.6, 0.6, 1)
_HANDLE_COLOUR = (1, 0.63, 0.16, 1)
_HIGHLIGHT_COLOUR = (1, 1, 1, 1)
_CIRCLE_CORNERS = compute_polygon_corners(48)
# Fractions of the polygon's radius.
_HANDLE_RADIUS = 0.11
_CORNER_RADIUS = 0.04


def _fill_polygon(corners: list[complex], centre: complex, radius: float, colour: tuple[float, ...]) -> None:
    """Fill the convex polygon with `corners` on the unit circle, scaled to `radius`. Two corners give a line."""
    import gpu
    from gpu_extras.batch import batch_for_shader

    points = [centre + radius * corner for corner in corners]
    positions: Any = {"pos": [(point.real, point.imag) for point in points]}
    triangles = [(0, index - 1, index) for index in range(2, len(points))]
    shader = gpu.shader.from_builtin("UNIFORM_COLOR")
    batch = batch_for_shader(shader, "TRIS" if triangles else "LINES", positions, indices=triangles or None)
    shader.uniform_float("color", colour)
    batch.draw(shader)


class MORPHWRIGHT_GT_blend_pad(bpy.types.Gizmo):
    def draw(self, context: Any) -> None:
        import gpu
        from gpu_extras.presets import draw_texture_2d

        obj = context.active_object
        geometry = PadGeometry.from_context(context)
        radius = geometry.polygon_radius
        size = geometry.thumbnail_size
        examples = list_pad_examples(obj)
        corners = compute_polygon_corners(len(examples))
        gpu.state.blend_set("ALPHA")
        _fill_polygon(_CIRCLE_CORNERS, geometry.centre, geometry.outer_radius + size / 8, _BACKGROUND_COLOUR)
        _fill_polygon(corners, geometry.centre, radius, _POLYGON_COLOUR)
        for corner in corners:
            _fill_polygon(_CIRCLE_CORNERS, geometry.centre + radius * corner, _CORNER_RADIUS * radius, _CORNER_COLOUR)
        gpu.state.blend_set("ALPHA_PREMULT")
        for slider, corner in zip(examples, corners, strict=True):
            if thumbnail := get_thumbnail(obj, slider.source):
                origin = geometry.centre + (radius + 0.55 * size) * corner - complex(size, size) / 2
                draw_texture_2d(thumbnail.texture, (origin.real, origin.imag), size, size)
        handle_centre = geometry.centre + radius * read_pad_position(obj)
        handle_colour = _HIGHLIGHT_COLOUR if self.is_highlight else _HANDLE_COLOUR
        _fill_polygon(_CIRCLE_CORNERS, handle_centre, _HANDLE_RADIUS * radius, handle_colour)
        gpu.state.blend_set("NONE")

    def test_select(self, context: Any, location: Any) -> int:
        geometry = PadGeometry.from_context(context)
        return 0 if abs(complex(*location) - geometry.centre) <= geometry.outer_radius else -1


class MORPHWRIGHT_GGT_blend_pad(bpy.types.GizmoGroup):
    bl_label = "Blend Pad"
    bl_space_type = "VIEW_3D"
    bl_region_type = "WINDOW"
    bl_options = {"PERSISTENT", "SCALE"}

    @classmethod
    def poll(cls, context: Any) -> bool:
        obj = context.active_object
        if get_model_poll_error(context) or not obj.morphwright_use.show_pad or not context.space_data.show_region_ui:
            return False
        tabs = (region.active_panel_category for region in context.area.regions if region.type == "UI")
        return SIDEBAR_TAB in tabs and obj.visible_get() and has_blend_pad(obj)

    def setup(self, context: Any) -> None:
        gizmo: Any = self.gizmos.new(MORPHWRIGHT_GT_blend_pad.__name__)
        gizmo.use_draw_modal = True
        gizmo.target_set_operator(MORPHWRIGHT_OT_blend.bl_idname)


REGISTRATION = Registration(classes=(MORPHWRIGHT_GT_blend_pad, MORPHWRIGHT_GGT_blend_pad))
