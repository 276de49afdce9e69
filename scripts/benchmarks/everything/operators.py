"""Timing of each operator as called from a script, including the dependency graph update."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import morphwright
from morphwright.addon.files.meshes import read_mesh
from morphwright.addon.session import reset_session, start_blender, suppress_output
from morphwright.core import MorphableModel
from morphwright.core.formats.landmarks import read_landmarks

from .timing import INSTANT_BUDGET, JOB_BUDGET, STEP_BUDGET, TimingRecorder, get_entry_point

start_blender()
import bpy as _bpy  # noqa: E402

from morphwright.addon.scene.models import model_to_object  # noqa: E402
from morphwright.addon.scene.write import mesh_to_object, select_single_object  # noqa: E402

bpy: Any = _bpy
type TimeOperator = Callable[..., None]

# Modal operators that need mouse events, and so a window.
INTERACTIVE_OPERATORS = {"click_photo"}


def list_entry_points() -> set[str]:
    morphwright.register()
    names = set(dir(bpy.ops.morphwright))
    morphwright.unregister()
    return names - INTERACTIVE_OPERATORS


def time_entry_points(recorder: TimingRecorder) -> None:
    def time_operator(label: str, budget: float, /, **properties: Any) -> None:
        def run_operator() -> None:
            getattr(bpy.ops.morphwright, get_entry_point(label))(**properties)
            bpy.context.view_layer.update()

        bpy.context.view_layer.update()
        recorder.time_call(label, budget, run_operator)

    morphwright.register()
    try:
        for time_group in (
            _time_build,
            _time_mesh_tools,
            _time_sliders,
            _time_rig_tools,
            _time_model_tools,
            _time_import_export,
            _time_rendering,
            _time_landmarks,
            _time_image_tools,
        ):
            reset_session()
            with suppress_output():
                time_group(time_operator)
    finally:
        reset_session()
        morphwright.unregister()


def _select_objects(*objects: Any) -> Any:
    """Select `objects`, and make the last one active. Return it."""
    select_single_object(objects[-1])
    for obj in objects:
        obj.select_set(True)
    return objects[-1]


def _add_model_object() -> Any:
    return _select_objects(model_to_object(MorphableModel.load("model.npz")))


def _add_scan_objects() -> list[Any]:
    return [mesh_to_object(read_mesh(path), f"scan{path.stem}") for path in sorted(Path("scans").iterdir())]


def _get_absolute_path(name: str) -> str:
    return str(Path(name).absolute())


def _time_build(time_operator: TimeOperator) -> None:
    bpy.context.scene.morphwright.jobs = 1
    time_operator("use_preset", INSTANT_BUDGET, preset="Default")
    time_operator("save_preset", INSTANT_BUDGET, name="Timed")
    scans = _add_scan_objects()
    _select_objects(*scans)
    time_operator("add_selected", INSTANT_BUDGET)
    time_operator("add_collection", INSTANT_BUDGET)
    pin_positions = {"first_place": scans[0].data.vertices[0].co, "second_place": scans[1].data.vertices[0].co}
    time_operator("place_pins", INSTANT_BUDGET, first="scan0", second="scan1", **pin_positions)
    time_operator("remove_pin", INSTANT_BUDGET)
    time_operator("unlist_example", INSTANT_BUDGET, everything=True)
    time_operator("add_files", INSTANT_BUDGET, directory=_get_absolute_path("scans"))
    examples = bpy.context.scene.morphwright.examples
    examples[0].is_base = True
    time_operator("build", JOB_BUDGET)
    time_operator("review", STEP_BUDGET, example="1")
    time_operator("end_review", INSTANT_BUDGET)
    time_operator("bring_in", STEP_BUDGET, example="1")
    time_operator("relax", JOB_BUDGET, example="1", position=examples["1"].object.location)
    time_operator("redo_example", JOB_BUDGET, example="1")
    time_operator("include_example", STEP_BUDGET, example="1", include=False)
    time_operator("remove_example", STEP_BUDGET, example="1")
    examples["1"].use = True
    time_operator("grow_model", JOB_BUDGET)
    time_operator("add_demo", JOB_BUDGET)


def _time_mesh_tools(time_operator: TimeOperator) -> None:
    template, target, _ = _add_scan_objects()
    corner_vertices = np.empty(len(template.data.loops), np.int32)
    template.data.loops.foreach_get("vertex_index", corner_vertices)
    x, y, z = read_mesh("scans/0.ply").vertices[corner_vertices].T
    # The upper and lower halves of the mesh map to separate UV islands.
    is_upper = np.repeat(z.reshape(-1, 3).mean(axis=1) > 0, 3)
    uv_coordinates = np.c_[0.25 + x / 10 + is_upper / 2, 0.5 + y / 4]
    template.data.uv_layers.new().uv.foreach_set("vector", uv_coordinates.ravel())
    for name in ("warp", "wrap", "morph_to", "morph_shot", "transfer_shape_keys"):
        _select_objects(target, template)
        time_operator(name, JOB_BUDGET)
    _select_objects(target)
    time_operator("detail_levels", JOB_BUDGET)


def _time_sliders(time_operator: TimeOperator) -> None:
    _add_model_object()
    for name in ("randomise", "keyframe", "reset", "set_range", "show_colours", "keyframe_sequence"):
        time_operator(name, INSTANT_BUDGET)
    time_operator("jump", INSTANT_BUDGET, example="shape1")
    time_operator("blend", INSTANT_BUDGET, position=(0.3, 0.2))
    time_operator("toggle_pad_example", INSTANT_BUDGET, example="shape1")
    time_operator("set_coat", INSTANT_BUDGET)
    time_operator("scatter, 9 copies", STEP_BUDGET)
    time_operator("plain_copy", STEP_BUDGET)


def _time_rig_tools(time_operator: TimeOperator) -> None:
    bpy.ops.object.armature_add()
    rig = bpy.context.active_object
    clothes = _add_scan_objects()[0]
    model = _add_model_object()
    model.parent = rig
    model.modifiers.new("", "ARMATURE").object = rig
    model.vertex_groups.new(name="Bone").add(range(len(model.data.vertices)), 1, "REPLACE")
    bpy.ops.morphwright.randomise()
    time_operator("refit_bones", STEP_BUDGET)
    _select_objects(clothes, model)
    time_operator("attach", STEP_BUDGET)
    _select_objects(model)
    time_operator("scatter, 500 rigged copies", JOB_BUDGET, count=500)


def _time_model_tools(time_operator: TimeOperator) -> None:
    scan = _add_scan_objects()[0]
    model = _add_model_object()
    bpy.ops.morphwright.drag(vertex=0)
    time_operator("drag", INSTANT_BUDGET, vertex=2000, offset=(0.02, 0, 0))
    time_operator("add_measure", INSTANT_BUDGET, kind="volume")
    model.morphwright_use.table = _get_absolute_path("attributes.csv")
    time_operator("make_sliders", STEP_BUDGET)
    time_operator("remove_measure", INSTANT_BUDGET)
    time_operator("remove_slider", STEP_BUDGET, slider="weight")
    model.vertex_groups.new(name="Top").add(range(len(model.data.vertices) // 10), 1, "REPLACE")
    model.morphwright_use.region = "Top"
    time_operator("region_sliders", STEP_BUDGET)
    time_operator("posterior", STEP_BUDGET)
    _select_objects(scan, model)
    time_operator("clear_handles", INSTANT_BUDGET)
    time_operator("match", JOB_BUDGET)


def _time_import_export(time_operator: TimeOperator) -> None:
    time_operator("import_model", STEP_BUDGET, filepath=_get_absolute_path("model.npz"))
    time_operator("report", JOB_BUDGET, filepath=_get_absolute_path("saved/report.html"), show=False)
    time_operator("export_crowd", JOB_BUDGET, filepath=_get_absolute_path("saved/crowd.glb"))
    time_operator("export_model, glTF", JOB_BUDGET, filepath=_get_absolute_path("saved/model.glb"))
    time_operator("export_examples", STEP_BUDGET, directory=_get_absolute_path("saved/examples"))
    time_operator("export_xdraw, a model", JOB_BUDGET, filepath=_get_absolute_path("saved/model.mm"))
    time_operator("import_surface, a model", JOB_BUDGET, filepath=_get_absolute_path("saved/model.mm"))


def _time_rendering(time_operator: TimeOperator) -> None:
    _add_model_object()
    settings = bpy.context.scene.morphwright_render
    settings.output = _get_absolute_path("saved/still.png")
    settings.sequence.sequence = "still"
    settings.picture.width = 160
    settings.picture.use_width = True
    time_operator("render, 160 pixels", JOB_BUDGET)
    time_operator("cancel", INSTANT_BUDGET)
    viewport = next(area for area in bpy.context.screen.areas if area.type == "VIEW_3D")
    with bpy.context.temp_override(area=viewport):
        time_operator("save_view", INSTANT_BUDGET, filepath=_get_absolute_path("saved/view.json"))
        time_operator("load_view", INSTANT_BUDGET, filepath=_get_absolute_path("saved/view.json"))
        time_operator("save_drawing", STEP_BUDGET, filepath=_get_absolute_path("saved/drawing.svg"))


def _time_landmarks(time_operator: TimeOperator) -> None:
    settings = bpy.context.scene.morphwright_landmarks
    model = _add_model_object()
    for position in read_landmarks("base.csv").points[0]:
        bpy.ops.morphwright.place_landmarks(place=position)
    time_operator("carry_landmarks", STEP_BUDGET, filepath=_get_absolute_path("saved/transferred.tps"))
    time_operator("export_landmarks", STEP_BUDGET, filepath=_get_absolute_path("saved/landmarks.csv"))
    instance = _select_objects(mesh_to_object(MorphableModel.load("model.npz").instance([0.2])))
    time_operator("import_landmarks", STEP_BUDGET, filepath=_get_absolute_path("saved/landmarks.csv"))
    settings.index = 0
    time_operator("place_landmarks", INSTANT_BUDGET, place=instance.data.vertices[9].co)
    time_operator("edit_landmarks", INSTANT_BUDGET, edit="UP")
    _select_objects(model, instance)
    time_operator("landmark_grid", STEP_BUDGET)
    _select_objects(model, instance)
    time_operator("warp_by_landmarks, a mesh", STEP_BUDGET)
    settings.file = _get_absolute_path("leaves.tps")
    settings.labels = _get_absolute_path("labels.csv")
    time_operator("landmark_model", STEP_BUDGET)
    time_operator("classify_landmarks", JOB_BUDGET, leave_one_out=True)


def _time_image_tools(time_operator: TimeOperator) -> None:
    scene = bpy.context.scene
    photos = []
    for name in "ab":
        photo = bpy.data.objects.new(name, None)
        photos.append(photo)
        photo.empty_display_type = "IMAGE"
        photo.data = bpy.data.images.load(_get_absolute_path("photo.png"))
        scene.collection.objects.link(photo)
        _select_objects(photo)
        bpy.ops.morphwright.import_landmarks(filepath=_get_absolute_path(f"{name}.tps"))
    _select_objects(*photos)
    scene.morphwright_landmarks.frames = 3
    time_operator("morph_photos, 3 frames", JOB_BUDGET, directory=_get_absolute_path("saved"))
    time_operator("warp_by_landmarks, a photo", JOB_BUDGET)

    model = _add_model_object()
    sketch = scene.morphwright_sketch
    sketch.front = bpy.data.images.load(_get_absolute_path("front.png"))
    sketch.side = bpy.data.images.load(_get_absolute_path("side.png"))
    sketch.weights = _get_absolute_path("net.safetensors")
    time_operator("fit_sketch", JOB_BUDGET)
    time_operator("predict_sketch", JOB_BUDGET)
    _select_objects(model)
    scene.morphwright_photo.reference = photos[0]
    for vertex, *pixel in np.loadtxt("clicks.csv", delimiter=",", skiprows=1, encoding="utf-8-sig"):
        click = scene.morphwright_photo.clicks.add()
        click.vertex = int(vertex)
        click.pixel = pixel
    time_operator("remove_click", INSTANT_BUDGET)
    time_operator("fit_photo", JOB_BUDGET)
