"""GUI scenario: render a video from the panel, cancel it, and resume it. Needs model.npz."""

import sys
from pathlib import Path

import bpy
from mathutils import Vector

sys.path.append(str(Path(__file__).parent))
from input_driver import (
    active_jobs,
    get_region,
    get_viewport_area,
    override_context,
    press_key,
    project_to_window,
    run_scenario,
    set_view,
    wait_for_job,
    wait_ticks,
    wait_until,
)


def get_frame_timestamps():
    return {path.name: path.stat().st_mtime_ns for path in Path("a.mp4.frames").glob("*.png")}


def start_render(existing_frame_count):
    """Start the render job, and wait until it writes a new frame or ends."""
    with override_context():
        bpy.ops.morphwright.render("INVOKE_DEFAULT")
    yield from wait_until(lambda: len(get_frame_timestamps()) > existing_frame_count or not active_jobs, "a new frame")


def iterate_steps():
    bpy.data.batch_remove(bpy.data.objects)
    get_viewport_area().spaces.active.show_region_ui = True
    yield from set_view(Vector(), 9)
    get_region().active_panel_category = "Morphwright"
    with override_context():
        bpy.ops.morphwright.import_model(filepath="model.npz")
    state = bpy.context.scene.morphwright_render
    state.output = str(Path("a.mp4").absolute())
    state.from_viewport = True
    state.picture.use_width = True
    state.picture.width = 160
    state.picture.use_samples = True
    state.picture.samples = 2
    yield from wait_ticks()

    yield from start_render(existing_frame_count=0)
    yield from press_key("ESC", project_to_window(Vector()))
    yield from wait_for_job("cancelled render")
    is_cancelled = not Path("a.mp4").exists()
    timestamps_at_cancel = get_frame_timestamps()

    yield from start_render(existing_frame_count=len(timestamps_at_cancel))
    is_resumed = get_frame_timestamps().items() > timestamps_at_cancel.items()
    yield from wait_for_job("resumed render")
    return {
        "is_cancelled": is_cancelled,
        "is_resumed": is_resumed,
        "frame_count": bpy.data.movieclips.load(state.output).frame_duration,
        "objects": bpy.data.objects.keys(),
    }


run_scenario(iterate_steps())
