"""GUI scenario: follow the tutorial with simulated input. test_extension.py checks the result."""

import os
import sys
import time
from pathlib import Path

import bpy
from mathutils import Vector

sys.path.append(str(Path(__file__).parent))
from input_driver import (
    PANEL_ANIMATION_SECONDS,
    UI_PACKAGE,
    active_jobs,
    click_widget,
    drag_mouse,
    find_widget,
    get_region,
    get_viewport_area,
    get_window,
    move_mouse,
    override_context,
    press_key,
    project_to_window,
    run_scenario,
    save_screenshot,
    send_event,
    set_view,
    toggle_header,
    wait_for_job,
    wait_seconds,
    wait_ticks,
    wait_until,
)

SHADER_COMPILATION_SECONDS = 15


def list_datablock_names():
    return {name: sorted(getattr(bpy.data, name).keys()) for name in ("objects", "meshes", "materials", "texts")}


def get_model_object():
    return bpy.data.objects["Model"]


def get_shape_keys():
    return get_model_object().data.shape_keys.key_blocks


def open_sidebar_tab():
    space = get_viewport_area().spaces.active
    space.show_region_ui = True
    space.show_region_toolbar = False
    space.show_gizmo_navigate = False
    space.overlay.show_cursor = False
    yield from wait_ticks()
    get_region().active_panel_category = "Morphwright"
    yield from wait_ticks()


def start_job(button_position):
    """Click the button, and wait until the job reports its first registration preview."""
    yield from press_key("LEFTMOUSE", button_position)
    yield from wait_until(
        lambda: active_jobs and active_jobs[0].status.preview_vertices is not None, "the registration preview"
    )


def has_time_estimate():
    status_text = active_jobs[0].status_text
    return "Matching" in status_text and "left" in status_text


def build_model(result):
    bpy.data.batch_remove([bpy.data.objects[name] for name in ("Cube", "Light", "Camera")])
    yield from click_widget("add_demo")
    yield from wait_for_job("add_demo")
    bpy.context.scene.morphwright.build.rounds = 0  # As in `morphwright demo`, to save time.
    bpy.ops.ed.undo_push()
    centre = bpy.data.objects["Pig"].location
    yield from set_view(centre + Vector((2.4, 0, 1)), 17, (1.25, 0, 0.45))
    yield from save_screenshot("examples")

    initial_names = list_datablock_names()
    button_position = yield from find_widget("morphwright.build")
    yield from start_job(button_position)
    yield from wait_ticks()  # The first draw of the preview compiles a shader.
    start_time = time.monotonic()
    get_window().event_simulate("ESC", "PRESS", x=round(button_position[0]), y=round(button_position[1]))
    yield from wait_for_job("cancelled build")
    result["cancel_latency_seconds"] = time.monotonic() - start_time
    result["is_unchanged_after_cancel"] = list_datablock_names() == initial_names
    yield from send_event("ESC", "RELEASE", button_position)

    yield from wait_seconds(PANEL_ANIMATION_SECONDS)
    yield from start_job(button_position)
    yield from wait_until(has_time_estimate, "the remaining-time estimate")
    yield from save_screenshot("building")
    yield from wait_for_job("build")
    result["shape_key_names"] = get_shape_keys().keys()
    yield from press_key("Z", project_to_window(centre), ctrl=True)
    result["is_unchanged_after_undo"] = list_datablock_names() == initial_names
    yield from press_key("Z", project_to_window(centre), ctrl=True, shift=True)


def get_example_weights():
    return {item.name: get_shape_keys()[item.name].value for item in bpy.context.scene.morphwright.examples}


def set_examples_hidden(is_hidden):
    for item in bpy.context.scene.morphwright.examples:
        for obj in (item.object, *item.object.children):
            obj.hide_set(is_hidden)


def get_model_position():
    return get_model_object().matrix_world.translation


def drag_blend_pad(result):
    set_examples_hidden(True)
    bpy.ops.ed.undo_push()
    yield from set_view(get_model_position() + Vector((0.5, 1.1, 0.7)), 7.8, (1.3, 0, 1.0))
    region = get_region("WINDOW")
    with override_context("WINDOW"):
        geometry = sys.modules[f"{UI_PACKAGE}.model.blend_pad"].PadGeometry.from_context(bpy.context)
    centre = Vector((region.x + geometry.centre.real, region.y + geometry.centre.imag))
    yield from move_mouse(centre + Vector((2, 2)))
    yield from drag_mouse(centre, centre + Vector((0, 100)))
    result["weights_at_corner"] = get_example_weights()
    yield from press_key("Z", centre, ctrl=True)
    result["weights_after_undo"] = get_example_weights()
    yield from move_mouse(centre + Vector((2, 2)))
    yield from send_event("LEFTMOUSE", "PRESS", centre)
    yield from press_key("ESC", centre + Vector((20, 0)))
    yield from send_event("LEFTMOUSE", "RELEASE", centre)
    result["weights_after_cancel"] = get_example_weights()
    yield from move_mouse(centre + Vector((2, 2)))
    yield from drag_mouse(centre, centre + Vector((40, 33)))
    result["weights_inside"] = get_example_weights()
    # Material Preview takes a minute to start without a GPU.
    if "MORPHWRIGHT_SCREENSHOTS" in os.environ:
        yield from click_widget("type")
        yield from wait_seconds(SHADER_COMPILATION_SECONDS)
        yield from save_screenshot("sliders")
        get_viewport_area().spaces.active.shading.type = "SOLID"


def move_sliders(result):
    yield from click_widget("morphwright.reset", 0.5)
    result["weights_after_reset"] = get_example_weights()
    x, y = yield from find_widget('key_blocks["Fox"].value', 0.5)
    yield from drag_mouse((x, y), (x + 40, y))
    result["slider_after_drag"] = get_shape_keys()["Fox"].value
    yield from click_widget("morphwright.reset", 0.5)
    # The last section's button must be on the screen without scrolling.
    yield from find_widget("export_crowd", 0.75)


def find_foot_point(obj):
    """Return the world-space position of a vertex on the outside of a creature's front foot, on the +X side."""
    positions = (vertex.co for vertex in obj.data.vertices)
    return obj.matrix_world @ max(positions, key=lambda point: 3 * point.x - point.y - 20 * abs(point.z - 0.2))


def review_and_redo_example(result):
    example_name = "Pig"
    example = bpy.data.objects[example_name]
    get_model_object().morphwright.reviewed = get_shape_keys().find(example_name)
    get_model_object().morphwright_use.show_pad = False
    yield from toggle_header(2)
    bpy.context.scene.morphwright.view = "CHECKER"
    yield from click_widget("morphwright.review(")
    yield from set_view(get_model_position() + Vector((3.6, 0.5, 1)), 10.5, (1.25, 0, 0.25))
    yield from save_screenshot("review")
    yield from click_widget("morphwright.end_review")

    example.hide_set(False)
    example.location = get_model_position() + Vector((0, 3.6, 0))
    bpy.context.scene.morphwright.mirror_pins = "X"
    yield from set_view(get_model_position() + Vector((0, 3.2, 1)), 11.5, (1.35, 0, 1.1))
    yield from click_widget("place_pins", 0.3)
    for obj in (get_model_object(), example):
        yield from press_key("LEFTMOUSE", project_to_window(find_foot_point(obj)))
    yield from save_screenshot("pins")
    yield from press_key("ESC", project_to_window(example.location))
    yield from wait_for_job("place_pins")
    result["pin_count"] = len(bpy.context.scene.morphwright.pins)

    initial_positions = [point.co.copy() for point in get_shape_keys()[example_name].data]
    button_position = yield from find_widget("redo_example")
    yield from start_job(button_position)
    yield from wait_for_job("redo_example")
    result["is_example_changed"] = initial_positions != [point.co for point in get_shape_keys()[example_name].data]


def select_two_meshes():
    set_examples_hidden(False)
    bpy.context.scene.morphwright.pins.clear()
    bpy.data.objects["Pig"].location = bpy.data.objects["Tiger"].location - Vector((2.6, 0, 0))
    get_model_object().parent.hide_set(True)
    get_model_object().hide_set(True)
    get_viewport_area().spaces.active.shading.color_type = "TEXTURE"
    for obj in bpy.context.view_layer.objects:
        obj.select_set(obj.name in ("Tiger", "Pig"))
    bpy.context.view_layer.objects.active = bpy.data.objects["Pig"]
    yield from set_view(bpy.data.objects["Tiger"].location + Vector((0, 0, 1)), 12, (1.25, 0, 0.45))
    yield from save_screenshot("two_meshes")
    # The lower section's main button must be on the screen without scrolling.
    yield from find_widget("morphwright.wrap(")
    get_model_object().hide_set(False)
    get_model_object().select_set(True)
    bpy.context.view_layer.objects.active = get_model_object()


def draw_all_panels():
    """Show each panel in a popover, with its subsections open, because collapsed ones are not drawn."""
    for module_name, module in sys.modules.items():
        if module_name.startswith(UI_PACKAGE) and hasattr(module, "open_subsection"):
            module.open_subsection = lambda layout, *_, **__: layout
    panel_names = [name for name in dir(bpy.types) if name.startswith("MORPHWRIGHT_PT_")]
    for name in panel_names:
        with override_context("WINDOW"):
            bpy.ops.wm.call_panel(name=name, keep_open=True)
        yield from wait_ticks()
        yield from press_key("ESC", (300, 300))


def load_empty_file_during_job(result):
    with override_context():
        assert bpy.ops.morphwright.redo_example("INVOKE_DEFAULT") == {"RUNNING_MODAL"}
    with override_context():
        bpy.ops.wm.read_homefile(use_empty=True, load_ui=False)
    yield from wait_ticks(20)
    result["jobs_and_objects_after_load"] = [*map(str, active_jobs), *bpy.data.objects.keys()]


def iterate_steps():
    result = {}
    yield from open_sidebar_tab()
    yield from build_model(result)
    yield from drag_blend_pad(result)
    yield from move_sliders(result)
    yield from review_and_redo_example(result)
    yield from select_two_meshes()
    yield from draw_all_panels()
    yield from load_empty_file_during_job(result)
    return result


run_scenario(iterate_steps())
