import subprocess
import sys

import numpy as np
import pytest
import synthetic_sketches
import trimesh
from shapes import create_blob, create_blob_model

from morphwright.core.formats.mesh.ply import write_ply
from morphwright.core.geometry.camera import Camera, compute_view_rotation
from morphwright.core.geometry.raster import render_shaded_image

TRUE_COEFFICIENTS = [1.5, -1, 1]


@pytest.fixture(scope="module")
def model():
    return create_blob_model(12)


@pytest.fixture(scope="module")
def work_directory(tmp_path_factory, model):
    """A directory with model.npz, two drawings of the instance at `TRUE_COEFFICIENTS`, and a blank image."""
    directory = tmp_path_factory.mktemp("sketch")
    model.save(directory / "model.npz")
    for view, style in (("front", "lines"), ("side", "clear")):
        pixels = synthetic_sketches.render_sketch(model.instance(TRUE_COEFFICIENTS), view, style=style, jitter=0.002)
        synthetic_sketches.save_image(directory / f"{view}.png", pixels)
    synthetic_sketches.save_image(directory / "blank.png", np.full((99, 99, 3), 0.8))
    return directory


@pytest.fixture
def run_sketch(run_executable):
    """A function that runs `morphwright sketch` with a string of space-separated arguments."""
    return lambda arguments, **keywords: run_executable("sketch", *arguments.split(), **keywords)


def parse_coefficients(result):
    line = next(line for line in result.stdout.splitlines() if line.startswith("sliders:"))
    return np.array(line.split()[1:], float)


def test_fit_writes_the_fitted_instance(run_sketch, work_directory, model):
    result = run_sketch("fit model.npz --front front.png --side side.png -o out.ply", cwd=work_directory)
    coefficients = parse_coefficients(result)
    mesh = trimesh.load(work_directory / "out.ply", process=False)
    assert np.array_equal(mesh.faces, model.mean.faces)
    assert np.allclose(coefficients[:3], TRUE_COEFFICIENTS, atol=0.4)
    assert np.allclose(mesh.vertices, model.instance(coefficients).vertices, atol=0.005)


def test_fit_to_blend_sets_sliders_and_adds_deformation_shape_key(run_sketch, work_directory, blender):
    result = run_sketch("fit model.npz --front front.png --bend -o out.blend", cwd=work_directory)
    blender.ops.wm.open_mainfile(filepath=str(work_directory / "out.blend"))
    shape_keys = blender.data.objects["out"].data.shape_keys.key_blocks
    assert shape_keys["Mode 1"].value == pytest.approx(parse_coefficients(result)[0], abs=0.01)
    assert shape_keys["Bend to sketch"].value == 1


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("fit model.npz --front blank.png -o rejected.ply", "blank.png: the image is blank"),
        ("fit model.npz --front absent.png -o rejected.ply", "absent.png"),
        ("fit model.npz -o rejected.ply", "at least one drawing"),
        ("fit model.npz --front front.png -o rejected.png", "rejected.png: unknown format"),
        ("dataset -o rejected", "exactly one of MESH, --model and --chairs"),
        ("dataset --chairs --size 50 -o rejected", "multiple of 16"),
    ],
)
def test_invalid_input_is_rejected_and_writes_nothing(run_sketch, work_directory, arguments, expected_message):
    assert expected_message in run_sketch(arguments, code=2, cwd=work_directory).stderr
    assert not list(work_directory.glob("rejected*"))


def test_photo_writes_a_scene_whose_camera_projects_the_mesh_onto_the_photo(run_sketch, work_directory, model, blender):
    from bpy_extras.object_utils import world_to_camera_view

    true_mesh = model.instance(TRUE_COEFFICIENTS)
    camera = Camera(compute_view_rotation((1, -2, 1)), np.array([0.3, 0, 0]), 60.0, (333, 280), 6.0)
    synthetic_sketches.save_image(work_directory / "photo.png", render_shaded_image(true_mesh, camera))
    visible_indices = np.flatnonzero(true_mesh.vertex_normals @ camera.rotation[2] > 0.6)[::15]
    expected_pixels = camera.project_points(true_mesh.vertices[visible_indices])[:, :2]
    np.savetxt(work_directory / "points.csv", np.column_stack([visible_indices, expected_pixels]), "%g", ",")
    run_sketch("photo model.npz photo.png --points points.csv -o fitted.blend", cwd=work_directory)
    blender.ops.wm.open_mainfile(filepath=str(work_directory / "fitted.blend"))
    scene = blender.context.scene
    obj = blender.data.objects["fitted"]
    world_positions = [obj.matrix_world @ vertex.co for vertex in obj.data.vertices]
    projected = np.array([world_to_camera_view(scene, scene.camera, position) for position in world_positions])[:, :2]
    assert np.allclose(projected[visible_indices] * [280, -333] + [0, 333], expected_pixels, atol=2)
    assert np.allclose(obj.data.uv_layers["Photo"].uv[0].vector, projected[obj.data.loops[0].vertex_index], atol=1e-4)
    assert [bool(image.packed_file) for image in blender.data.images if image.users] == [True, True]


@pytest.mark.parametrize("suffix", [".glb", ".obj"])
def test_photo_is_a_texture_on_the_visible_polygons(run_cli, tmp_path, monkeypatch, blender, suffix):
    monkeypatch.chdir(tmp_path)
    model = create_blob_model(4, 300)
    model.save("model.npz")
    camera = Camera(compute_view_rotation((1, -2, 1)), np.zeros(3), 40.0, (200, 180), 6.0)
    synthetic_sketches.save_image("photo.png", render_shaded_image(model.mean, camera))
    pixels = camera.project_points(model.mean.vertices)[:, :2]
    indices = np.flatnonzero(model.mean.vertex_normals @ camera.rotation[2] > 0.6)[::4]
    np.savetxt("points.csv", np.column_stack([indices, pixels[indices]]), "%g", ",")
    run_cli("sketch", "photo", "model.npz", "photo.png", "--points", "points.csv", "-o", f"fitted{suffix}")

    parts = trimesh.load_scene(f"fitted{suffix}", process=False).geometry.values()
    assert sum(len(part.faces) for part in parts) == len(model.mean.faces)
    for part in parts:
        material = getattr(part.visual, "material", None)
        image = getattr(material, "baseColorTexture", None) or getattr(material, "image", None)
        if image and image.size == (180, 200):
            break
    else:
        pytest.fail("no part has the photo as its texture")
    assert 0.15 < len(part.faces) / len(model.mean.faces) < 0.5
    expected_pixels = camera.project_points(part.vertices)[:, :2]
    np.testing.assert_allclose(part.visual.uv * [180, -200] + [0, 200], expected_pixels, atol=4)


def test_dataset_is_generated_from_meshes_or_chairs(run_sketch, tmp_path):
    (tmp_path / "meshes").mkdir()
    for seed in range(2):
        write_ply(tmp_path / "meshes" / f"{seed}.ply", create_blob(seed, 300))
    run_sketch("dataset meshes --size 16 -o a", cwd=tmp_path)
    run_sketch("dataset --chairs --count 1 --seed 7 --views top -o b", cwd=tmp_path)
    assert len(list((tmp_path / "a").glob("[!.]*"))) == 6
    assert sorted(path.name for path in (tmp_path / "b").glob("[!.]*")) == ["00007.sample.npz", "00007.top.png"]
    assert "already contains samples" in run_sketch("dataset meshes -o a", code=2, cwd=tmp_path).stderr


def test_network_trained_on_model_instances_predicts_coefficients(run_sketch, work_directory, model):
    pytest.importorskip("torch")
    run_sketch("dataset --model model.npz --count 12 --size 16 -o samples", cwd=work_directory)
    run_sketch("train samples --preset tiny -o net.safetensors", cwd=work_directory)
    arguments = "predict net.safetensors --front front.png --side side.png --model model.npz -o net.ply"
    coefficients = parse_coefficients(run_sketch(arguments, cwd=work_directory))
    assert len(coefficients) == len(model.modes) and coefficients[0] > 0


def test_actions_module_imports_neither_torch_nor_bpy():
    script = (
        "import sys, morphwright.addon.cli.commands.sketch.actions;"
        "sys.exit('torch' in sys.modules or 'bpy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
