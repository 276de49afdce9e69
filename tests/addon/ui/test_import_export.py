"""xdraw files and third-party files, through the File menu and the command line."""

import mesh_files
import numpy as np
import pytest
import trimesh
from PIL import Image, ImageDraw
from shapes import create_blob

from morphwright.core.formats.mesh.ply import read_ply
from morphwright.core.formats.xdraw.mm import read_mm
from morphwright.core.formats.xdraw.tm import read_tm, write_tm


def test_the_file_menu_round_trips_xdraw_files_and_converts_the_up_axis(addon, tmp_path):
    (tmp_path / "a.mm").write_text(mesh_files.MM)
    addon.ops.morphwright.import_surface(filepath=str(tmp_path / "a.mm"))
    obj = addon.context.object
    addon.context.view_layer.update()
    assert tuple(obj.matrix_world @ obj.data.vertices[3].co) == pytest.approx((0, 0, 1), abs=1e-6)
    obj.data.shape_keys.key_blocks[1].value = 1
    for name in ("b.mm", "b.tm"):
        addon.ops.morphwright.export_xdraw(filepath=str(tmp_path / name))
    expected = read_mm(tmp_path / "a.mm").instance([1]).vertices
    assert np.allclose(read_mm(tmp_path / "b.mm").instance([1]).vertices, expected, atol=1e-5)
    assert np.allclose(read_tm(tmp_path / "b.tm").vertices, expected, atol=1e-5)


def test_build_reads_a_bootmodel_file_and_warp_reads_a_parameter_file(run_executable, tmp_path):
    for seed, vertex_count in enumerate((300, 400, 350)):
        write_tm(tmp_path / f"{seed}.tm", create_blob(seed, vertex_count))
    (tmp_path / "soft.params").write_text(mesh_files.WARP_PARAMETERS.replace("-0.5", "1"))
    (tmp_path / "boot.params").write_text("soft.params 3 2.tm 0.tm 1.tm")
    run_executable("build", tmp_path / "boot.params", "-o", tmp_path / "a.mm", "--rounds", 0)
    assert read_mm(tmp_path / "a.mm").modes.shape == (2, 350, 3)
    for directory, extra_arguments in (("default", []), ("soft", ["--params", "soft.params"])):
        run_executable("warp", "0.tm", "1.tm", "-o", directory, *extra_arguments, cwd=tmp_path)
    assert not np.allclose(*(read_ply(tmp_path / directory / "1.ply").vertices for directory in ("default", "soft")))


@pytest.mark.parametrize(
    "name",
    ["cubevc.glb", "multibody.stl", "negative_indices.obj", "rgb_cube_with_primitives.gltf", "points_ascii.ply"],
)
def test_third_party_files_agree_with_trimesh(dataset_directory, blender, name):
    from morphwright.addon.files.meshes import read_mesh

    path = dataset_directory / "files" / "meshes" / name
    actual = read_mesh(path)
    expected = trimesh.load_scene(path, process=False)
    assert actual.face_areas.sum() == pytest.approx(expected.area)
    assert np.allclose([actual.vertices.min(axis=0), actual.vertices.max(axis=0)], expected.bounds, atol=1e-5)


def test_build_accepts_images_of_different_formats_and_sizes(run_executable, tmp_path):
    for name, size, box in (("a.ppm", (40, 30), (8, 8, 20, 20)), ("b.png", (80, 60), (36, 16, 60, 40))):
        image = Image.new("RGB", size, "white")
        ImageDraw.Draw(image).ellipse(box, "red")
        image.save(tmp_path / name)
    run_executable("build", "a.ppm", "b.png", "--base", "a.ppm", "-o", "a.mm", cwd=tmp_path)
    mean = read_mm(tmp_path / "a.mm").mean
    assert mean.vertices[mean.colours[:, 1] < 0.1, 0].mean() == pytest.approx(-1, abs=0.7)
