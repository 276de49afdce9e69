"""Shading, framing, overlays and mouse input for the 3D view."""

from typing import Any

import blf
import bpy
from bpy_extras import view3d_utils
from mathutils import Vector

from ...scene.hierarchy import compute_bounds_centre, compute_world_bounds
from ...scene.sliders import COLOUR_MODIFIER

_DEFAULT_FONT_ID = 0


def is_in_3d_view(context: Any) -> bool:
    return bool(context.area and context.area.type == "VIEW_3D")


def redraw_viewports(region_type: str = "") -> None:
    """Tag every 3D view for redraw: all its regions, or only those of `region_type`."""
    for window in (window for manager in bpy.data.window_managers for window in manager.windows):
        for region in (region for area in window.screen.areas if area.type == "VIEW_3D" for region in area.regions):
            if region_type in ("", region.type):
                region.tag_redraw()


def get_solid_shadings(context: Any) -> list[Any]:
    """Return the shading settings of the 3D views that are in Solid mode."""
    areas = context.screen.areas if context.screen else ()
    shadings = (area.spaces.active.shading for area in areas if area.type == "VIEW_3D")
    return [shading for shading in shadings if shading.type == "SOLID"]


def show_colours(context: Any, colour_type: str = "VERTEX") -> None:
    """Set the colour source of the Solid views. The default `colour_type` shows colour attributes."""
    for shading in get_solid_shadings(context):
        shading.color_type = colour_type


def show_model_colours(context: Any, obj: Any) -> None:
    """Have the Solid views show the colours of `obj`, if they follow its sliders."""
    if COLOUR_MODIFIER in obj.modifiers:
        show_colours(context)


def frame_objects(context: Any, objects: list[Any]) -> None:
    """Frame `objects` in the current 3D view, unless it is a camera view or already shows the centre of each."""
    if bpy.app.background or not is_in_3d_view(context):
        return
    view = context.area.spaces.active.region_3d
    if view.view_perspective == "CAMERA":
        return
    regions = {region.type: region for region in context.area.regions}
    main_region = regions["WINDOW"]
    visible_width = main_region.width - regions["UI"].width
    pixels = (view3d_utils.location_3d_to_region_2d(main_region, view, compute_bounds_centre([obj])) for obj in objects)
    if all(pixel and 0 < pixel.x < visible_width and 0 < pixel.y < main_region.height for pixel in pixels):
        return
    bounds_min, bounds_max = compute_world_bounds(objects)
    view.view_distance = 1.7 * (bounds_max - bounds_min).length
    sidebar_offset = 0.7 * view.view_distance * (1 - visible_width / main_region.width)
    view.view_location = (bounds_min + bounds_max) / 2 + view.view_rotation @ Vector((sidebar_offset, 0, 0))


def draw_markers(markers: list[tuple[Vector, str, Any]]) -> None:
    """Draw a labelled dot for each (world position, label, RGBA colour). Call from a POST_PIXEL draw handler."""
    if not markers:
        return
    context: Any = bpy.context
    font_size = 15 * context.preferences.system.ui_scale
    blf.size(_DEFAULT_FONT_ID, font_size)
    blf.enable(_DEFAULT_FONT_ID, blf.SHADOW)
    blf.shadow(_DEFAULT_FONT_ID, 6, 0, 0, 0, 1)
    for position, label, colour in markers:
        if pixel := view3d_utils.location_3d_to_region_2d(context.region, context.region_data, position):
            blf.color(_DEFAULT_FONT_ID, *colour)
            blf.position(_DEFAULT_FONT_ID, pixel.x - 0.45 * font_size, pixel.y - 0.35 * font_size, 0)
            blf.draw(_DEFAULT_FONT_ID, f"\N{BLACK CIRCLE} {label}")
    blf.disable(_DEFAULT_FONT_ID, blf.SHADOW)


def get_mouse_ray(context: Any, event: Any) -> tuple[Any, Any] | None:
    """Return the world-space origin and direction of the mouse ray, or None over a panel or another editor."""
    hovered_regions = [
        region
        for region in context.area.regions
        if 0 <= event.mouse_x - region.x < region.width and 0 <= event.mouse_y - region.y < region.height
    ]
    if [region.type for region in hovered_regions] != ["WINDOW"]:
        return None
    region = hovered_regions[0]
    pixel = (event.mouse_x - region.x, event.mouse_y - region.y)
    origin = view3d_utils.region_2d_to_origin_3d(region, region.data, pixel)
    direction = view3d_utils.region_2d_to_vector_3d(region, region.data, pixel)
    return origin, direction


def cast_mouse_ray(context: Any, event: Any) -> tuple[Any, Vector] | None:
    """Return the object under the mouse and the world position on it, or None."""
    if not (ray := get_mouse_ray(context, event)):
        return None
    is_hit, position, _, _, obj, _ = context.scene.ray_cast(context.evaluated_depsgraph_get(), *ray)
    return (obj, position) if is_hit else None


def is_click(event: Any) -> bool:
    """Return whether `event` is a left click without Alt, which orbits the view on a two-button mouse."""
    return event.type == "LEFTMOUSE" and event.value == "PRESS" and not event.alt


def is_exit_event(event: Any) -> bool:
    return event.type in ("ESC", "RIGHTMOUSE", "RET") and event.value == "PRESS"


def begin_modal_tool(operator: Any, context: Any, cursor: str = "CROSSHAIR") -> None:
    """Route events to `operator.modal`, and show `cursor` until `end_modal_tool`."""
    context.window.cursor_modal_set(cursor)
    context.window_manager.modal_handler_add(operator)


def end_modal_tool(context: Any) -> None:
    """Restore the header text and the cursor."""
    if context.area:
        context.area.header_text_set(None)
    context.window.cursor_modal_restore()
    redraw_viewports()
