"""GUI scenario: pin and relax the listed example of scene.blend. test_match_tools_gui.py checks the result."""

import sys
from pathlib import Path

import bpy
from mathutils import Vector

sys.path.append(str(Path(__file__).parent))
from input_driver import (
    drag_mouse,
    get_region,
    get_viewport_area,
    override_context,
    press_key,
    project_to_window,
    run_scenario,
    save_screenshot,
    set_view,
    wait_ticks,
)


def get_centre(obj):
    return obj.matrix_world @ (sum(map(Vector, obj.bound_box), Vector()) / 8)


def read_key_positions():
    keys = bpy.context.view_layer.objects.active.data.shape_keys.key_blocks
    return [point.co[:] for key in keys for point in key.data]


def start_tool(operator):
    with override_context():
        assert operator("INVOKE_DEFAULT", True) == {"RUNNING_MODAL"}
    yield from wait_ticks()


def iterate_steps():
    result = {}
    bpy.ops.wm.open_mainfile(filepath="scene.blend", load_ui=False)
    yield from wait_ticks()
    get_viewport_area().spaces.active.show_region_ui = True
    model_object = bpy.context.view_layer.objects.active
    example = bpy.context.scene.morphwright.examples[0].object
    centres = [get_centre(obj) for obj in (model_object, example)]
    yield from set_view((centres[0] + centres[1]) / 2, 2.2 * model_object.dimensions.length, (1.4, 0, 0.6))
    get_region().active_panel_category = "Morphwright"
    model_pixel, example_pixel = map(project_to_window, centres)
    with override_context():
        bpy.ops.ed.undo_push()
    initial_positions = read_key_positions()

    yield from start_tool(bpy.ops.morphwright.place_pins)
    for offset in (0, 12):
        yield from press_key("LEFTMOUSE", model_pixel - Vector((0, offset)))
        yield from press_key("LEFTMOUSE", example_pixel - Vector((0, offset)))
    yield from press_key("Z", example_pixel, ctrl=True)
    yield from save_screenshot("pin")
    yield from press_key("ESC", example_pixel)
    result["pin_count"] = len(bpy.context.scene.morphwright.pins)
    pinned_positions = read_key_positions()
    result["is_changed_by_pin"] = pinned_positions != initial_positions

    yield from start_tool(bpy.ops.morphwright.relax)
    yield from drag_mouse(example_pixel, example_pixel + Vector((15, 0)))
    yield from save_screenshot("relax")
    yield from press_key("ESC", example_pixel)
    result["is_changed_by_relax"] = read_key_positions() != pinned_positions
    yield from press_key("Z", example_pixel, ctrl=True)
    result["is_relax_undone"] = read_key_positions() == pinned_positions
    yield from press_key("Z", example_pixel, ctrl=True)
    result["is_pin_undone"] = read_key_positions() == initial_positions and not bpy.context.scene.morphwright.pins
    return result


run_scenario(iterate_steps())
