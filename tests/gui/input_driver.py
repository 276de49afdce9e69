"""Simulated mouse and keyboard input, for a Blender that was started with --enable-event-simulate.

Actions are generators: each `yield` returns to Blender's event loop for one timer tick. Positions are in window pixels,
with the origin at the bottom left.
"""

import json
import os
import shutil
import sys
import time
import traceback
from pathlib import Path

import bpy
from bpy_extras.view3d_utils import location_3d_to_region_2d
from mathutils import Euler, Vector

TIMEOUT_SECONDS = 600
TICK_SECONDS = 0.02
PANEL_ANIMATION_SECONDS = 0.6
PANEL_HEADER_HEIGHT = 24
FIRST_HEADER_OFFSET = 17
FRAMEBUFFER_PATH = "Xvfb_screen0"
UI_PACKAGE = "bl_ext.user_default.morphwright.addon.ui"

active_jobs = sys.modules[f"{UI_PACKAGE}.common.jobs"].active_jobs


def get_window():
    return bpy.context.window_manager.windows[0]


def get_viewport_area():
    return next(area for area in get_window().screen.areas if area.type == "VIEW_3D")


def get_region(region_type="UI"):
    """Return a region of the 3D viewport: "UI" is the sidebar, and "WINDOW" the main region."""
    return next(region for region in get_viewport_area().regions if region.type == region_type)


def override_context(region_type="UI"):
    return bpy.context.temp_override(window=get_window(), area=get_viewport_area(), region=get_region(region_type))


def wait_ticks(tick_count=3):
    for _ in range(tick_count):
        yield


def wait_seconds(duration):
    deadline = time.monotonic() + duration
    while time.monotonic() <= deadline:
        yield


def wait_until(condition, description):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline, f"timed out after {TIMEOUT_SECONDS} s waiting for {description}"
        yield


def wait_for_job(job_name):
    yield from wait_until(lambda: not active_jobs, f"the {job_name} job to end")


def send_event(event_type, value, position, **modifiers):
    get_window().event_simulate(event_type, value, x=round(position[0]), y=round(position[1]), **modifiers)
    yield from wait_ticks(2)


def move_mouse(position):
    yield from send_event("MOUSEMOVE", "NOTHING", position)


def press_key(key, position, **modifiers):
    """Move the mouse to `position`, then press and release a key or mouse button."""
    yield from move_mouse(position)
    yield from send_event(key, "PRESS", position, **modifiers)
    yield from send_event(key, "RELEASE", position)


def get_hovered_widget_text():
    """Return the Python command or the property data path of the widget under the mouse, or ""."""
    with override_context():
        for copy_operator in (bpy.ops.ui.copy_python_command_button, bpy.ops.ui.copy_data_path_button):
            if copy_operator.poll():
                copy_operator()
                return bpy.context.window_manager.clipboard
    return ""


def find_widget(text, x_fraction=0.5):
    """Return the position of the first widget whose command or data path contains `text`.

    The mouse scans the sidebar from top to bottom, at `x_fraction` of its width.
    """
    sidebar = get_region()
    x = sidebar.x + x_fraction * (sidebar.width - 25)
    for y in range(sidebar.y + sidebar.height - 30, sidebar.y, -19):
        yield from move_mouse((x, y))
        if text in get_hovered_widget_text():
            return x, y
    raise AssertionError(f"sidebar: no widget matches {text!r} at x_fraction={x_fraction}")


def click_widget(text, x_fraction=0.5):
    position = yield from find_widget(text, x_fraction)
    yield from press_key("LEFTMOUSE", position)


def drag_mouse(start_position, end_position):
    yield from move_mouse(start_position)
    yield from send_event("LEFTMOUSE", "PRESS", start_position)
    for fraction in (0.25, 0.5, 0.75, 1):
        yield from move_mouse(Vector(start_position).lerp(end_position, fraction))
    yield from send_event("LEFTMOUSE", "RELEASE", end_position)


def project_to_window(world_point):
    region = get_region("WINDOW")
    return location_3d_to_region_2d(region, region.data, world_point) + Vector((region.x, region.y))


def set_view(centre, distance, euler_angles=(1.2, 0, 0.5)):
    view = get_viewport_area().spaces.active.region_3d
    view.view_location = centre
    view.view_distance = distance
    view.view_rotation = Euler(euler_angles).to_quaternion()
    yield from wait_ticks()


def toggle_header(row_index):
    """Click the header in row `row_index` of the sidebar. The rows above it must be headers too."""
    sidebar = get_region()
    y = sidebar.y + sidebar.height - FIRST_HEADER_OFFSET - PANEL_HEADER_HEIGHT * row_index
    yield from press_key("LEFTMOUSE", (sidebar.x + 120, y))
    yield from wait_seconds(PANEL_ANIMATION_SECONDS)


def save_screenshot(name):
    """Copy Xvfb's framebuffer. Blender's screenshot operator gives a black image without a GPU."""
    sidebar = get_region()
    yield from move_mouse((sidebar.x - 30, sidebar.y + 10))
    get_viewport_area().tag_redraw()
    yield from wait_ticks(6)
    shutil.copy(FRAMEBUFFER_PATH, f"{name}.xwd")


def run_scenario(steps):
    """Advance the generator `steps` from a timer, write its return value or traceback to result.json, and exit."""

    def advance_scenario():
        try:
            next(steps)
            return TICK_SECONDS
        except StopIteration as stop:
            result = stop.value
        except Exception:
            result = {"error": traceback.format_exc()}
            shutil.copy(FRAMEBUFFER_PATH, "error.xwd")
        Path("result.json").write_text(json.dumps(result))
        os._exit(0)

    bpy.context.preferences.view.show_splash = False
    bpy.context.preferences.view.show_tooltips = False
    bpy.context.preferences.view.smooth_view = 0
    bpy.context.preferences.system.viewport_aa = "FXAA"
    bpy.app.timers.register(advance_scenario, first_interval=1, persistent=True)
