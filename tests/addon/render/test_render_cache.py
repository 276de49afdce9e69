"""The reuse and the naming of frames. A stub stands for the subprocess that renders them."""

import os

import numpy as np
import pytest
from PIL import Image
from scenes import create_rigged_blob
from shapes import create_blob_model

from morphwright.core.errors import InputError
from morphwright.core.rendering.frames import encode_image
from morphwright.core.rendering.settings import SequenceSettings

TEXTURED_OBJ = "mtllib a.mtl\nv 0 0 0\nv 1 0 0\nv 0 1 1\nvt 0 0\nvt 1 0\nvt 0 1\nusemtl skin\nf 1/1 2/2 3/3\n"


@pytest.fixture
def rendered_frames(blender, monkeypatch, tmp_path):
    """The frames that each render requested. The working directory has `model.npz`."""
    from morphwright.addon.render.job import Render

    requests = []

    def write_white_frames(render, request, work_directory, on_frame):
        requests.append(request.frames)
        for frame in request.frames:
            on_frame(frame, encode_image(np.ones((32, 32, 4)), ".png"))
        yield from ()

    monkeypatch.setattr(Render, "_run_worker", write_white_frames)
    monkeypatch.chdir(tmp_path)
    create_blob_model(3, 30).save("model.npz")
    return requests


def write_texture(path, colour):
    """Write an uncompressed image, whose file size does not depend on `colour`."""
    Image.new("RGB", (4, 4), colour).save(path, compress_level=0)


def write_textured_mesh(directory):
    (directory / "a.obj").write_text(TEXTURED_OBJ)
    (directory / "a.mtl").write_text("newmtl skin\nmap_Kd skin.png\n")
    write_texture(directory / "skin.png", "red")


def test_mesh_is_rendered_again_after_a_side_file_changed(rendered_frames, run_cli, tmp_path):
    write_textured_mesh(tmp_path)
    for apply_edit in (
        lambda: None,
        lambda: None,
        lambda: write_texture("skin.png", "blue"),
        lambda: (tmp_path / "a.mtl").write_text("newmtl skin\nKd 0 1 0\n"),
    ):
        apply_edit()
        run_cli("render", "a.obj", "-o", "a.png")
    assert rendered_frames == [(1,), (), (1,), (1,)]


def test_output_never_replaces_the_texture_of_an_input(rendered_frames, run_expecting_error, tmp_path):
    write_textured_mesh(tmp_path)
    assert "skin.png: is also an input" in run_expecting_error("render", "a.obj", "-o", "skin.png")


def test_default_output_of_the_panel_replaces_no_foreign_file(addon, rendered_frames, tmp_path):
    addon.ops.morphwright.import_model(filepath=str(tmp_path / "model.npz"))
    addon.ops.wm.save_as_mainfile(filepath=str(tmp_path / "scene.blend"))
    (tmp_path / "morph.mp4").write_text("the user's video")
    with pytest.raises(RuntimeError, match=r"morph\.mp4: exists"):
        addon.ops.morphwright.render()
    assert not rendered_frames


def test_blend_output_packs_its_textures(blender, tmp_path):
    from morphwright.addon.render.job import Render

    write_textured_mesh(tmp_path)
    blender.ops.wm.obj_import(filepath=str(tmp_path / "a.obj"))
    Render(blender.data.objects[0], tmp_path / "a.blend").run()
    blender.ops.wm.open_mainfile(filepath=str(tmp_path / "a.blend"))
    assert blender.data.images["skin.png"].packed_file.data == (tmp_path / "skin.png").read_bytes()


@pytest.mark.parametrize("is_linked", [False, True])
def test_object_is_rendered_again_after_an_external_file_changed(blender, rendered_frames, tmp_path, is_linked):
    from morphwright.addon.render.job import Render

    for tile in (1001, 1002):
        write_texture(f"skin.{tile}.png", "red")
    blender.ops.image.open(filepath=str(tmp_path / "skin.1001.png"), use_udim_detecting=True)
    material = blender.data.materials.new("Skin")
    material.node_tree.nodes.new("ShaderNodeTexImage").image = blender.data.images[0]
    library_path = tmp_path / "library.blend"
    blender.data.libraries.write(str(library_path), {material}, path_remap="RELATIVE_ALL")
    if is_linked:
        with blender.data.libraries.load(str(library_path), link=True) as (_, target):
            target.materials = ["Skin"]
        material = target.materials[0]
    blender.ops.mesh.primitive_cube_add()
    obj = blender.context.object
    obj.data.materials.append(material)
    for apply_edit in (
        lambda: None,
        lambda: None,
        lambda: write_texture("skin.1002.png", "blue"),
        lambda: library_path.write_bytes(library_path.read_bytes() + b"\0"),
    ):
        apply_edit()
        Render(obj, "a.png", content_hash="constant").run()
    assert rendered_frames == [(1,), (), (1,), (1,) if is_linked else ()]
    with pytest.raises(InputError, match="also an input"):
        Render(obj, "skin.1002.png").run()


def test_frames_of_the_open_file_are_not_reused_for_its_replacement(addon, rendered_frames, tmp_path):
    def render_still():
        addon.context.scene.morphwright_render.output = str(tmp_path / "a.png")
        addon.ops.morphwright.render(as_saved=True)

    for filename, size in (("old.blend", 1), ("new.blend", 2)):
        addon.ops.mesh.primitive_cube_add(size=size)
        addon.ops.wm.save_as_mainfile(filepath=str(tmp_path / filename), copy=True)
    addon.ops.wm.open_mainfile(filepath=str(tmp_path / "old.blend"))
    (tmp_path / "new.blend").replace("old.blend")
    os.utime("old.blend", (1, 1))
    addon.context.object.name = "Cube.001"
    render_still()
    addon.ops.wm.open_mainfile(filepath=str(tmp_path / "old.blend"))
    render_still()
    assert rendered_frames == [(1,), (1,)]


@pytest.mark.parametrize(
    ("filename", "options", "expected_names"),
    [
        ("take #2.png", ["--coefficients"], ["take #2.png"]),
        ("take #2.png", ["--count", 2], ["take #2_0001.png", "take #2_0002.png"]),
        ("#1 ####.png", ["--count", 2], ["#1 0001.png", "#1 0002.png"]),
    ],
)
def test_single_number_sign_is_not_a_placeholder(rendered_frames, run_cli, tmp_path, filename, options, expected_names):
    run_cli("render", "model.npz", "-o", filename, "--seconds", 0, *options)
    assert sorted(path.name for path in tmp_path.glob("*.png")) == expected_names


def test_held_frames_are_copied_unless_the_rig_is_animated(rendered_frames, blender, tmp_path):
    from morphwright.addon.render.job import Render
    from morphwright.addon.scene.models import model_to_object

    obj = model_to_object(create_blob_model(3, 30))
    obj.parent = create_rigged_blob(blender).parent
    obj.modifiers.new("", "ARMATURE").object = obj.parent
    sequence = SequenceSettings(seconds=0.25, hold=0.75, fps=4)
    Render(obj, tmp_path / "static.png", sequence).run()
    obj.parent.pose.bones[0].keyframe_insert("location", frame=1)
    Render(obj, tmp_path / "animated.png", sequence).run()
    assert list(map(len, rendered_frames)) == [3, 12]


def test_truncated_frame_is_rendered_again(rendered_frames, run_cli, tmp_path):
    arguments = ["render", "model.npz", "-o", "a.mp4", "--seconds", 0]
    run_cli(*arguments, "--frames", "1:2")
    frame_path = tmp_path / "a.mp4.frames" / "0002.png"
    frame_path.write_bytes(frame_path.read_bytes()[:-20])
    run_cli(*arguments)
    assert rendered_frames == [(1, 2), (2, 3)]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.mp4", "model.npz"]


def test_gpu_type_with_an_outdated_driver_is_skipped(blender, monkeypatch):
    import _cycles

    from morphwright.addon.render.engines import configure_engine
    from morphwright.core.rendering.settings import PictureSettings

    def list_devices(device_type):
        meets_driver_requirement = device_type == "CUDA"
        return [("GPU", device_type, device_type, False, False, False, False, True, meets_driver_requirement, False)]

    if blender.app.version < (5, 3):
        pytest.skip("Blender 5.2 does not list devices with an outdated driver")
    monkeypatch.setattr(_cycles, "get_device_types", lambda: (True, True, False, False, False, False))
    monkeypatch.setattr(_cycles, "available_devices", list_devices)
    preferences = blender.context.preferences.addons["cycles"].preferences
    try:
        configure_engine(blender.context.scene, PictureSettings(), is_studio=True)
        assert (blender.context.scene.cycles.device, preferences.compute_device_type) == ("GPU", "CUDA")
    finally:
        preferences.compute_device_type = "NONE"
        preferences.devices.clear()
