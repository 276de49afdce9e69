from dataclasses import replace

import numpy as np
import pytest
import trimesh
from scenes import (
    create_coloured_model,
    create_cube,
    create_model_from_mesh,
    create_textured_material,
    get_evaluated_colours,
    get_world_positions,
    list_datablock_names,
)
from scipy.spatial import KDTree
from shapes import create_blob

from morphwright.addon.files.images import write_image
from morphwright.addon.files.meshes import BLENDER_SUFFIXES, read_mesh, up_axis, write_mesh
from morphwright.addon.files.models import load_model, save_model
from morphwright.core.errors import InputError
from morphwright.core.geometry.camera import UP_AXIS_ROTATIONS

BLOB = create_blob(1, 200)


def are_same_point_sets(a, b):
    return max(KDTree(a).query(b)[0].max(), KDTree(b).query(a)[0].max()) < 1e-5


@pytest.mark.parametrize("suffix", [".obj", ".stl", ".glb"])
def test_coordinates_agree_with_trimesh(blender, tmp_path, suffix):
    trimesh.Trimesh(BLOB.vertices, BLOB.faces).export(tmp_path / f"trimesh{suffix}")
    assert are_same_point_sets(read_mesh(tmp_path / f"trimesh{suffix}").vertices, BLOB.vertices)
    write_mesh(tmp_path / f"morphwright{suffix}", BLOB)
    assert are_same_point_sets(trimesh.load(tmp_path / f"morphwright{suffix}", force="mesh").vertices, BLOB.vertices)


@pytest.mark.parametrize("suffix", [".stl", *BLENDER_SUFFIXES])
@pytest.mark.parametrize("up", "YZ")
def test_round_trip_preserves_the_upright_shape_and_the_open_file(blender, tmp_path, suffix, up):
    obj = create_cube(blender)
    initial_names = list_datablock_names(blender)
    path = tmp_path / f"Blob{suffix.upper() if up == 'Y' and 'us' not in suffix else suffix}"
    write_mesh(path, BLOB, up)
    mesh = read_mesh(path)
    expected_up = {".blend": "Z", ".glb": "Y", ".gltf": "Y"}.get(suffix, up)
    assert up_axis(path) == mesh.frame.up == expected_up
    assert are_same_point_sets(mesh.vertices, BLOB.vertices @ UP_AXIS_ROTATIONS[up].T @ UP_AXIS_ROTATIONS[expected_up])
    assert trimesh.Trimesh(mesh.vertices, mesh.faces).volume > 0
    assert list_datablock_names(blender) == initial_names
    assert blender.context.selected_objects == [obj] == [blender.context.active_object]


@pytest.mark.parametrize("suffix", [".stl", *BLENDER_SUFFIXES, ".png", ".jpg", ".bmp", ".tif", ".webp"])
def test_truncated_file_is_rejected(blender, tmp_path, suffix, capfd):
    path = tmp_path / f"truncated{suffix}"
    if suffix in (".stl", *BLENDER_SUFFIXES):
        write_mesh(path, create_blob(1))
    else:
        write_image(path, np.random.default_rng(0).random((60, 60, 3)))
    data = path.read_bytes()
    for fraction in (0, 0.02, 0.3, 0.6, 0.8, 0.9, 0.97):
        path.write_bytes(data[: int(fraction * len(data))])
        with pytest.raises(InputError, match=r"truncated\."):
            read_mesh(path)
    assert capfd.readouterr() == ("", "")


def test_ascii_stl_and_obj_need_no_final_newline(blender, tmp_path):
    mesh = trimesh.Trimesh(BLOB.vertices, BLOB.faces)
    for name, file_type in (("a.stl", "stl_ascii"), ("a.obj", "obj")):
        text = mesh.export(file_type=file_type).strip()
        (tmp_path / name).write_text(text)
        assert len(read_mesh(tmp_path / name).faces) == len(BLOB.faces)
        (tmp_path / name).write_text(text[: len(text) * 3 // 4].strip())
        with pytest.raises(InputError, match="is truncated"):
            read_mesh(tmp_path / name)


def test_blend_is_read_as_the_visible_objects_of_its_active_scene(blender, tmp_path):
    create_cube(blender).modifiers.new("", "SUBSURF").levels = 1
    create_cube(blender).hide_render = True
    inactive_scene = blender.data.scenes.new("An inactive scene")
    for index in range(5):
        inactive_scene.collection.objects.link(blender.data.objects.new(str(index), blender.data.meshes[0]))
    blender.ops.wm.save_as_mainfile(filepath=str(tmp_path / "a.blend"), copy=True)
    assert len(read_mesh(tmp_path / "a.blend").vertices) == 26


@pytest.mark.parametrize("is_empty_file", [True, False])
def test_saved_model_has_the_materials_of_its_base_file(blender, tmp_path, is_empty_file):
    create_cube(blender).data.materials[0] = create_textured_material(blender, "Blue", np.tile([0, 0, 1.0], (4, 4, 1)))
    blender.ops.wm.save_as_mainfile(filepath=str(tmp_path / "base.blend"), copy=True)
    blender.ops.wm.read_homefile(use_empty=True)
    model = create_model_from_mesh(read_mesh(tmp_path / "base.blend"))
    if not is_empty_file:
        blender.ops.mesh.primitive_cone_add()
    initial_names = list_datablock_names(blender)
    save_model(tmp_path / "model.blend", model, tmp_path / "base.blend")
    assert list_datablock_names(blender) == initial_names
    assert np.array_equal(load_model(tmp_path / "model.blend").modes, model.modes)
    blender.ops.wm.open_mainfile(filepath=str(tmp_path / "model.blend"))
    assert blender.data.objects.keys() == ["model"]
    assert blender.data.materials.keys() == ["Blue", "Red"]
    shader = blender.data.materials["Red"].node_tree.nodes["Principled BSDF"]
    assert shader.inputs["Metallic"].default_value == 0.75
    assert shader.inputs["Base Color"].links[0].from_node.layer_name == "Colour"
    assert blender.data.images["Blue"].packed_file


def test_saved_model_morphs_upright_without_the_add_on_or_scripts(blender, tmp_path):
    model = replace(create_coloured_model(), up="Y")
    save_model(tmp_path / "model.blend", model)
    blender.ops.wm.open_mainfile(filepath=str(tmp_path / "model.blend"), use_scripts=False)
    assert not hasattr(blender.types.Scene, "morphwright")
    obj = blender.context.active_object
    keys = obj.data.shape_keys.key_blocks
    assert [(key.slider_min, key.slider_max, key.value) for key in keys[1:]] == [(-3, 3, 0)] * 3 + [(0, 1, 0)] * 4
    keys["Mode 1"].value = -2
    keys["Mode 3"].value = 1.5
    expected = model.instance([-2, 0, 1.5])
    assert np.allclose(get_world_positions(obj), expected.vertices[:, [0, 2, 1]] * [1, -1, 1], atol=1e-5)
    assert np.allclose(get_evaluated_colours(obj), expected.colours, atol=1e-5)
    keys["Mode 1"].value = 0
    keys["Mode 3"].value = 0
    keys["blob1"].value = 0.5
    keys["blob2"].value = 0.5
    assert np.allclose(
        get_evaluated_colours(obj), (model.examples[1].colours + model.examples[2].colours) / 2, atol=1e-5
    )


def test_artist_blend_matches_its_exported_obj(blender, dataset_directory):
    paths = sorted(dataset_directory.glob("artist/cars/*.blend"))
    assert paths
    for path in paths:
        blend_mesh = read_mesh(path)
        obj_mesh = read_mesh(path.with_suffix(".obj"))
        assert are_same_point_sets(blend_mesh.vertices[:, [0, 2, 1]] * [1, 1, -1], obj_mesh.vertices)
        # The exporter wrote the materials' viewport colours, so only the count of colours agrees.
        assert len(np.unique(blend_mesh.colours, axis=0)) == len(np.unique(obj_mesh.colours, axis=0))
