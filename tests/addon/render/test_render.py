"""Rendering with real Blender. The images are small, so Blender's start-up dominates the run time."""

import ctypes.util
import runpy
import sys
from dataclasses import replace
from pathlib import Path

import mesh_files
import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from scipy.interpolate import CubicHermiteSpline
from shapes import create_blob, create_blob_model

from morphwright.core.errors import Cancelled, InputError
from morphwright.core.formats.mesh.ply import write_ply
from morphwright.core.geometry.raster import rasterise_mesh
from morphwright.core.models.example import Example
from morphwright.core.models.pca_model import compute_pca_model
from morphwright.core.rendering.frames import encode_image
from morphwright.core.rendering.sequence import make_timeline
from morphwright.core.rendering.settings import PictureSettings, SequenceSettings
from morphwright.core.rendering.view_file import read_view

SMALL_IMAGE = PictureSettings(width=48, samples=2)
SHORT_SEQUENCE = SequenceSettings(seconds=0.5, hold=0.25, fps=4)


@pytest.fixture(scope="module")
def model_path(tmp_path_factory):
    """A model of a red and a blue blob, far from the origin and with Y up."""
    meshes = [create_blob(seed, 200) for seed in range(2)]
    colours = [np.tile(colour, (200, 1)) for colour in ([0.8, 0.02, 0.02], [0.02, 0.02, 0.8])]
    examples = [
        Example(mesh.name, 50 * mesh.vertices + 900, vertex_colours)
        for mesh, vertex_colours in zip(meshes, colours, strict=True)
    ]
    path = tmp_path_factory.mktemp("model") / "blobs.npz"
    replace(compute_pca_model(meshes[0], examples), up="Y").save(path)
    return path


@pytest.fixture
def render_model(blender, model_path):
    """`render_file` for `model_path`, with a short sequence and a small image as defaults."""
    from morphwright.addon.render.files import render_file

    def render_with_defaults(output, sequence=SHORT_SEQUENCE, image_settings=SMALL_IMAGE, **keywords):
        return render_file(model_path, output, sequence, image_settings, **keywords)

    return render_with_defaults


def read_pixels(path, mode="RGB"):
    return np.array(Image.open(path).convert(mode)).astype(int)


def matches_silhouette(path, mask):
    """Return whether the opaque region of the image at `path` equals `mask`, to within one pixel."""
    is_opaque = read_pixels(path, "RGBA")[..., 3] > 127
    return is_opaque[ndimage.binary_erosion(mask)].all() and not is_opaque[~ndimage.binary_dilation(mask)].any()


def find_saturated_pixels(path):
    return np.ptp(read_pixels(path), axis=2) > 60


@pytest.mark.parametrize("sequence", ["tour", "modes", "walk"])
@pytest.mark.parametrize("easing", ["smooth", "linear"])
def test_keyframes_reproduce_the_timeline(addon, sequence, easing):
    from morphwright.addon.render.timeline import collect_sliders
    from morphwright.addon.scene.models import model_to_object
    from morphwright.addon.scene.write import select_single_object

    obj = model_to_object(create_blob_model(3, 50))
    select_single_object(obj)
    scene = addon.context.scene
    sliders, shape_keys = collect_sliders(obj)
    shape_keys[0].keyframe_insert("value", frame=5)
    properties = scene.morphwright_render.sequence
    properties.sequence = sequence
    properties.easing = easing
    properties.deviations = 4
    addon.ops.morphwright.keyframe_sequence()
    timeline = make_timeline(sliders, SequenceSettings(sequence=sequence, easing=easing, deviations=4))
    assert scene.frame_end == timeline.frame_count
    for frame in range(1, timeline.frame_count + 2, 4):
        scene.frame_set(frame)
        expected = [np.interp(frame, timeline.keyframe_numbers, column) for column in timeline.keyframe_values.T]
        if easing == "smooth":
            expected = CubicHermiteSpline(timeline.keyframe_numbers, timeline.keyframe_values, timeline.tangents)(frame)
        assert [key.value for key in shape_keys] == pytest.approx(expected, abs=1e-3)


def test_frame_ranges_resume_and_never_mix_settings(render_model, tmp_path):
    def get_modification_times():
        return {path.name: path.stat().st_mtime_ns for path in tmp_path.glob("*.ppm")}

    output_path = tmp_path / "a.ppm"
    first_paths = render_model(output_path, frames=(None, 3))
    times_before = get_modification_times()
    assert sorted(times_before) == [path.name for path in first_paths] == [f"a_000{frame}.ppm" for frame in (1, 2, 3)]
    with pytest.raises(InputError, match="other settings"):
        render_model(output_path, image_settings=replace(SMALL_IMAGE, samples=3), frames=(4, None))
    frame_paths = render_model(output_path, image_settings=replace(SMALL_IMAGE, gpu=False))
    assert len(frame_paths) == 6
    assert get_modification_times().items() > times_before.items()
    assert [read_pixels(frame_paths[index])[18, 24].argmax() for index in (0, 1, 3)] == [0, 0, 2]
    for path in frame_paths:
        is_saturated = find_saturated_pixels(path)
        assert is_saturated.mean() > 0.2
        assert is_saturated.sum() == is_saturated[1:-1, 1:-1].sum()
        assert np.abs(read_pixels(path)[:2].mean(axis=(0, 1)) - [0xEE, 0xF0, 0xF4]).max() < 6
    render_model(output_path, replace(SHORT_SEQUENCE, seconds=0), replace(SMALL_IMAGE, colour=False))
    assert sorted(get_modification_times()) == ["a_0001.ppm", "a_0002.ppm"]
    assert not find_saturated_pixels(frame_paths[0]).any()


def test_cancelled_video_resumes_and_removes_its_frames(blender, render_model, tmp_path):
    def cancel_after_first_frame(status):
        if status.fraction:
            raise Cancelled

    video_path = tmp_path / "a.mp4"
    sequence = replace(SHORT_SEQUENCE, turntable=True)
    image_settings = replace(SMALL_IMAGE, width=51, height=37)
    with pytest.raises(Cancelled):
        render_model(video_path, sequence, image_settings, progress=cancel_after_first_frame)
    done_count = len(list(tmp_path.glob("a.mp4.frames/*.png")))
    assert done_count and not video_path.exists()
    labels = []
    render_model(video_path, sequence, image_settings, progress=lambda status: labels.append(status.label))
    assert labels[0] == (f"Frame {done_count + 1} of 6" if done_count < 6 else "Finishing")
    assert [path.name for path in tmp_path.iterdir()] == ["a.mp4"]
    assert not blender.data.objects
    clip = blender.data.movieclips.load(str(video_path))
    assert (clip.frame_duration, tuple(clip.size), clip.fps) == (6, (50, 36), 4)


def test_saved_view_predicts_the_rendered_silhouette(render_model, model_path, tmp_path):
    from morphwright.core.models.model import MorphableModel

    image_settings = replace(SMALL_IMAGE, transparent=True, ground=False, height=64, samples=8)
    render_model(tmp_path / "a.png", image_settings=image_settings, coefficients=[1.5], save_view=tmp_path / "a.json")
    saved_view = read_view(tmp_path / "a.json")[0]
    assert saved_view.rotation[1].argmax() == 1
    modified_view = replace(saved_view, radius=2 * saved_view.radius, target=saved_view.target + 40)
    outline_settings = replace(image_settings, outlines=True, outline_colour="00ff00")
    render_model(tmp_path / "b.png", image_settings=outline_settings, coefficients=[1.5], view=modified_view)
    instance = MorphableModel.load(model_path).instance([1.5])
    for filename, view in (("a.png", saved_view), ("b.png", modified_view)):
        expected_mask = rasterise_mesh(instance, view.create_camera((48, 64))).mask
        assert matches_silhouette(tmp_path / filename, expected_mask)
    assert read_pixels(tmp_path / "b.png")[expected_mask].mean(axis=0).argmax() == 1


def test_contact_sheet_has_one_cell_per_coefficient_value(render_model, tmp_path):
    sequence = replace(SHORT_SEQUENCE, sequence="sheet")
    render_model(tmp_path / "a.png", sequence, replace(SMALL_IMAGE, height=48, samples=1))
    sheet = read_pixels(tmp_path / "a.png")
    assert sheet.shape == (48, 240, 3)
    assert {sheet[28, 24].argmax(), sheet[28, 216].argmax()} == {0, 2}


def test_blend_output_renders_with_a_ground_shadow(blender, render_model, tmp_path):
    render_model(tmp_path / "a.blend")
    blender.ops.wm.open_mainfile(filepath=str(tmp_path / "a.blend"))
    scene = blender.context.scene
    scene.frame_set(4)
    scene.render.filepath = str(tmp_path / "a.png")
    blender.ops.render.render(write_still=True)
    assert scene.frame_end == 6
    pixels = read_pixels(tmp_path / "a.png")
    assert pixels[18, 24].argmax() == 2
    assert pixels[~find_saturated_pixels(tmp_path / "a.png")].max(axis=1).min() < 170


def create_file_output_compositor(bpy, output_directory):
    """Return a compositor tree that passes the render through, and also writes it to `output_directory`."""
    tree = bpy.data.node_groups.new("Compositor", "CompositorNodeTree")
    tree.interface.new_socket("Image", in_out="OUTPUT", socket_type="NodeSocketColor")
    layers_node = tree.nodes.new("CompositorNodeRLayers")
    file_node = tree.nodes.new("CompositorNodeOutputFile")
    file_node.directory = str(output_directory)
    file_node.file_output_items.new("RGBA", "Image")
    for node in (file_node, tree.nodes.new("NodeGroupOutput")):
        tree.links.new(layers_node.outputs["Image"], node.inputs[0])
    return tree


def test_operator_renders_the_user_scene_without_modifying_it(addon, model_path, tmp_path):
    from morphwright.addon.files.models import load_model
    from morphwright.addon.scene.models import model_to_object
    from morphwright.addon.scene.write import select_single_object

    def count_datablocks():
        return [len(collection) for collection in (addon.data.objects, addon.data.actions, addon.data.scenes)]

    scene = addon.context.scene
    obj = model_to_object(load_model(model_path))
    properties = scene.morphwright_render
    properties.setting = "OWN"
    properties.output = str(tmp_path / "a.png")
    properties.sequence.use_seconds = True
    properties.sequence.seconds = 0
    select_single_object(obj)
    with pytest.raises(RuntimeError, match="no camera"):
        addon.ops.morphwright.render()
    addon.ops.object.camera_add(location=(900, -900, 1200))
    scene.camera = addon.context.object
    scene.world = addon.data.worlds.new("Green")
    scene.world.color = (0, 1, 0)
    scene.world.node_tree.nodes["Background"].inputs[0].default_value = (0, 1, 0, 1)
    scene.view_settings.view_transform = "Standard"
    scene.render.engine = "CYCLES"
    scene.cycles.samples = 1
    scene.cycles.use_denoising = False
    scene.render.resolution_x = 30
    scene.render.resolution_y = 20
    scene.compositing_node_group = create_file_output_compositor(addon, tmp_path / "passes")
    select_single_object(obj)
    counts_before = count_datablocks()
    frame_end_before = scene.frame_end
    addon.ops.morphwright.render()
    assert count_datablocks() == counts_before
    assert scene.frame_end == frame_end_before
    pixels = read_pixels(tmp_path / "a_0002.png")
    assert pixels.shape == (20, 30, 3)
    assert not (tmp_path / "passes").exists()
    assert pixels[0, 0, 1] > 250 > 100 > pixels[10, 15, 1]


@pytest.mark.skipif(sys.platform != "linux" or not ctypes.util.find_library("EGL"), reason="needs EGL, on Linux")
def test_workbench_renders_a_bounding_box_or_reports_a_missing_driver(render_model, tmp_path, monkeypatch):
    image_settings = replace(SMALL_IMAGE, engine="workbench", box=True, ground=False, samples=1)
    render_model(tmp_path / "a.png", image_settings=image_settings, coefficients=[])
    assert 0.03 < (read_pixels(tmp_path / "a.png").max(axis=2) < 150).mean() < 0.5
    assert not find_saturated_pixels(tmp_path / "a.png").any()
    # Hide both the OpenGL and the Vulkan drivers: Blender 5.3 defaults to Vulkan.
    for variable in ("__EGL_VENDOR_LIBRARY_FILENAMES", "VK_DRIVER_FILES"):
        monkeypatch.setenv(variable, str(tmp_path / "absent_driver.json"))
    with pytest.raises(InputError, match="workbench: cannot run on this machine"):
        render_model(tmp_path / "b.png", image_settings=image_settings, coefficients=[])


@pytest.mark.parametrize(
    ("filename", "keywords", "expected_message"),
    [
        ("a.avi", {}, "unknown format"),
        ("a.mp4", {"image_settings": replace(SMALL_IMAGE, transparent=True)}, "transparent"),
        ("a.mp4", {"sequence": SequenceSettings(sequence="sheet")}, "contact sheet"),
        ("a.png", {"frames": (7, 9)}, "from 1 to 6"),
        ("a.png", {"coefficients": [1, 2]}, "1 modes"),
    ],
)
def test_invalid_request_is_rejected_and_writes_nothing(render_model, tmp_path, filename, keywords, expected_message):
    with pytest.raises(InputError, match=expected_message):
        render_model(tmp_path / filename, **keywords)
    assert not list(tmp_path.iterdir())


def test_render_file_accepts_string_paths(blender, model_path, tmp_path):
    from morphwright.addon.render.files import render_file

    written_paths = render_file(str(model_path), str(tmp_path / "a.svg"), save_view=str(tmp_path / "a.json"))
    assert written_paths == [tmp_path / "a.svg"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.json", "a.svg"]


def test_up_option_applies_to_a_mesh_or_a_model(blender, run_cli, run_expecting_error, model_path, tmp_path):
    def render_and_get_up_axis(input_path, output_filename, *options):
        run_cli("render", input_path, "-o", tmp_path / output_filename, "--save-view", tmp_path / "a.json", *options)
        return read_view(tmp_path / "a.json")[0].rotation[1].argmax()

    mesh_path = tmp_path / "a.ply"
    write_ply(mesh_path, create_blob(0, 200))
    assert render_and_get_up_axis(model_path, "a.svg") == render_and_get_up_axis(mesh_path, "a.svg", "--up", "y") == 1
    assert render_and_get_up_axis(model_path, "a.svg", "--up", "x") == 0
    images = []
    for axis in (0, 2):
        assert render_and_get_up_axis(mesh_path, "a.png", "--size", 24, "--samples", 1, "--up", "xyz"[axis]) == axis
        images.append(read_pixels(tmp_path / "a.png"))
    assert not np.array_equal(*images)
    run_cli("export", model_path, "-o", tmp_path / "m.blend")
    message = run_expecting_error("render", tmp_path / "m.blend", "-o", tmp_path / "b.svg", "--up", "x")
    assert "rotate it there" in message


def test_command_writes_a_vector_drawing_of_a_mesh(run_executable, tmp_path):
    (tmp_path / "a.wrl").write_text(mesh_files.VRML)
    run_executable("render", "a.wrl", "-o", "a.svg", "--size", "90x60", "--transparent", cwd=tmp_path)
    assert 'width="90" height="60"' in (tmp_path / "a.svg").read_text()


def test_view_round_trips_between_viewport_and_file(addon, tmp_path):
    from morphwright.addon.render.viewport import get_viewport_view

    addon.ops.mesh.primitive_monkey_add(location=(1, 2, 3), rotation=(0.3, 0, 1))
    area = next(area for area in addon.context.window.screen.areas if area.type == "VIEW_3D")
    with addon.context.temp_override(area=area):
        expected = get_viewport_view(area, addon.context.object)
        addon.ops.morphwright.save_view(filepath=str(tmp_path / "a.json"))
        (tmp_path / "a.view").write_text("VIEWFF1 1 0 0 0 0 0 0 255 0 0 -1 30 20 0 1")
        addon.ops.morphwright.load_view(filepath=str(tmp_path / "a.view"))
        assert get_viewport_view(area, addon.context.object).radius == pytest.approx(2)
        addon.ops.morphwright.save_drawing(filepath=str(tmp_path / "a.svg"))
        addon.ops.morphwright.load_view(filepath=str(tmp_path / "a.json"))
        actual = get_viewport_view(area, addon.context.object)
    assert 'stroke="#ff0000"' in (tmp_path / "a.svg").read_text()
    assert all(np.allclose(value, getattr(actual, name), atol=1e-3) for name, value in vars(expected).items())


def test_rigged_model_is_rendered_in_its_pose_with_attached_objects(blender, tmp_path):
    from morphwright.addon.render.job import Render
    from morphwright.addon.scene.attach import attach_object
    from morphwright.addon.scene.models import model_to_object
    from morphwright.addon.scene.read import object_to_mesh
    from morphwright.addon.scene.shape_keys import read_rest_positions
    from morphwright.addon.scene.sliders import set_sliders

    obj = model_to_object(create_blob_model(3, 100))
    blender.ops.mesh.primitive_cube_add(location=(0, 0, 2))
    attachment = blender.context.object
    attach_object(obj, attachment, read_rest_positions(obj))
    blender.ops.object.armature_add(location=(3, 0, 0))
    armature = blender.context.object
    obj.parent = armature
    obj.modifiers.new("Armature", "ARMATURE").object = armature
    obj.vertex_groups.new(name="Bone").add(range(100), 1, "REPLACE")
    armature.pose.bones[0].rotation_quaternion = (0.9, 0.4, 0, 0)
    armature.pose.bones[0].location = (2, 0, 0)
    image_settings = replace(SMALL_IMAGE, transparent=True, ground=False, samples=8)
    render = Render(obj, tmp_path / "a.png", picture=image_settings, rows=np.array([[3.0, 0, 0, 0, 0]]))
    render.run()
    set_sliders(obj, [3])
    posed_mesh = object_to_mesh([obj, attachment])
    camera = render.view.apply_transform(np.array(obj.matrix_world)).create_camera((48, 36))
    expected_mask = rasterise_mesh(posed_mesh, camera).mask
    assert expected_mask.sum() == expected_mask[1:-1, 1:-1].sum() > 200
    assert matches_silhouette(tmp_path / "a.png", expected_mask)


def test_strokes_render_as_lines_and_an_image_keeps_its_colours(blender, tmp_path):
    from morphwright.addon.render.files import render_file

    (tmp_path / "a.dat").write_text(mesh_files.DAT)
    render_file(tmp_path / "a.dat", tmp_path / "a.png", picture=SMALL_IMAGE)
    assert 0.03 < (read_pixels(tmp_path / "a.png").max(axis=2) < 100).mean() < 0.3
    Image.fromarray(np.uint8([[[10, 20, 90]] * 12] * 5 + [[[240, 130, 0]] * 12] * 4)).save(tmp_path / "b.bmp")
    render_file(tmp_path / "b.bmp", tmp_path / "b.png", picture=SMALL_IMAGE)
    assert np.abs(read_pixels(tmp_path / "b.png")[[8, 28], 24] - [[10, 20, 90], [240, 130, 0]]).max() <= 4


@pytest.fixture
def requested_frames(monkeypatch):
    """The frames that each render requested from a mock worker, which fails after its first frame."""
    from morphwright.addon.render.job import Render

    recorded_frames = []

    def fail_after_first_frame(render, request, work_directory, on_frame):
        recorded_frames.append(request.frames)
        on_frame(request.frames[0], encode_image(np.ones((2, 2, 4)), ".png"))
        raise InputError("mock failure")

    monkeypatch.setattr(Render, "_run_worker", fail_after_first_frame)
    return recorded_frames


def test_operator_resumes_unless_the_model_or_its_material_changed(addon, model_path, tmp_path, requested_frames):
    addon.ops.morphwright.import_model(filepath=str(model_path))
    obj = addon.context.object
    properties = addon.context.scene.morphwright_render
    properties.output = str(tmp_path / "a.png")
    properties.sequence.hold = 0
    edits = [
        lambda: None,
        lambda: obj.select_set(False),
        lambda: setattr(obj.data.shape_keys.key_blocks[1].data[0], "co", (0, 0, 0)),
        lambda: None,
        lambda: setattr(obj.active_material, "roughness", 0.1),
    ]
    for apply_edit in edits:
        apply_edit()
        with pytest.raises(RuntimeError, match="mock failure"):
            addon.ops.morphwright.render()
    assert [frames[0] for frames in requested_frames] == [1, 2, 1, 2, 1]


def test_example_script_resumes_after_reopening_the_file(addon, model_path, tmp_path, monkeypatch, requested_frames):
    from morphwright.addon.files.models import load_model, save_model

    save_model(tmp_path / "a.blend", load_model(model_path))
    monkeypatch.setattr(sys, "argv", ["blender", "--", str(tmp_path / "a.mp4"), "48"])
    for _ in range(2):
        addon.ops.wm.open_mainfile(filepath=str(tmp_path / "a.blend"))
        with pytest.raises(RuntimeError, match="mock failure"):
            runpy.run_path(Path(__file__).parents[3] / "scripts" / "examples" / "render_in_blender.py")
    assert requested_frames == [tuple(range(1, 73)), tuple(range(2, 73))]
