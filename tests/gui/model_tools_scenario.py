"""GUI scenario: drag vertices, fit a scan and write a report. Needs model.npz, scan.ply and attributes.csv."""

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
    wait_for_job,
    wait_ticks,
)

operators = bpy.ops.morphwright


def project_vertex(vertex_index):
    """Return the window position of a vertex of the evaluated model."""
    model = bpy.data.objects["model"].evaluated_get(bpy.context.evaluated_depsgraph_get())
    return project_to_window(model.matrix_world @ model.data.vertices[vertex_index].co)


def find_nearest_vertex(point):
    vertices = bpy.data.objects["model"].data.vertices
    return min(vertices, key=lambda vertex: (vertex.co - Vector(point)).length).index


def drag_vertex(result):
    fixed_index = find_nearest_vertex((-0.7, -1, 0))
    dragged_index = find_nearest_vertex((1, -0.8, 0.1))
    fixed_position = project_vertex(fixed_index)
    target_position = project_vertex(dragged_index) + Vector((7, 3))
    with override_context():
        operators.drag("INVOKE_DEFAULT")
    yield from press_key("LEFTMOUSE", fixed_position)
    start_position = project_vertex(dragged_index)
    yield from drag_mouse(start_position, target_position)
    result["pixel_errors"] = [
        (project_vertex(dragged_index) - target_position).length,
        (project_vertex(fixed_index) - fixed_position).length,
    ]
    yield from press_key("Z", start_position, ctrl=True)
    result["pixel_errors"].append((project_vertex(dragged_index) - start_position).length)
    yield from drag_mouse(start_position, target_position)
    yield from save_screenshot("drag")
    yield from press_key("LEFTMOUSE", fixed_position, ctrl=True)
    yield from press_key("ESC", fixed_position)
    handles = bpy.data.objects["model"].morphwright_use.handles
    result["handle_is_on_dragged_vertex"] = [handle.vertex == dragged_index for handle in handles]


def match_scan_and_write_report(result):
    model = bpy.data.objects["model"]
    with override_context():
        bpy.ops.wm.ply_import(filepath="scan.ply")
        bpy.context.active_object.location.z = -2
        model.select_set(True)
        bpy.context.view_layer.objects.active = model
        operators.match("INVOKE_DEFAULT")
    yield from wait_for_job("match")
    result["objects"] = sorted(bpy.data.objects.keys())
    with override_context():
        model.morphwright_use.table = str(Path("attributes.csv").absolute())
        operators.add_measure(kind="volume")
        operators.make_sliders()
        operators.report(filepath=str(Path("report.html").absolute()), show=False)
    yield from wait_for_job("report")
    yield from save_screenshot("match")
    get_region().active_panel_category = "Morphwright Lab"
    yield from save_screenshot("lab")


def iterate_steps():
    result = {}
    bpy.data.batch_remove(bpy.data.objects)
    get_viewport_area().spaces.active.show_region_ui = True
    yield from set_view(Vector((0.6, 0, -0.5)), 9, (1.57, 0, 0))
    get_region().active_panel_category = "Morphwright"
    with override_context():
        operators.import_model(filepath="model.npz")
    yield from wait_ticks()
    yield from drag_vertex(result)
    yield from match_scan_and_write_report(result)
    return result


run_scenario(iterate_steps())
