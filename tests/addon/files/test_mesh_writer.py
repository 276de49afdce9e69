"""What the writers keep of a mesh's coordinates, frame, colours and materials, as other projects' readers see it."""

import json
from dataclasses import replace

import numpy as np
import pygltflib
import pytest
import trimesh
from external_readers import read_externally
from PIL import Image
from scenes import (
    create_coloured_model,
    create_material,
    create_model_from_mesh,
    create_rigged_blob,
    create_textured_material,
    list_datablock_names,
)
from scipy.spatial import KDTree
from shapes import create_blob, create_blob_model

from morphwright.addon.files.meshes import read_mesh, write_mesh
from morphwright.addon.files.models import load_model, save_model
from morphwright.addon.files.morph_targets import export_model
from morphwright.core.geometry.camera import UP_AXIS_ROTATIONS
from morphwright.core.geometry.colour import to_srgb
from morphwright.core.geometry.provenance import CoordinateFrame
from morphwright.core.geometry.simplify import simplify
from morphwright.core.notices import collect_notices

BLOB = create_blob(1, 100)
SURVEY_OFFSET = np.array([512346.2, 5412343.7, 297.9])
ORIENTED_SUFFIXES = [".blend", ".glb", ".fbx", ".usdc"]
TEXTURE = np.random.default_rng(0).integers(0, 256, (8, 8, 3), np.uint8)


def compute_distance(actual, expected):
    return max(KDTree(actual).query(expected)[0].max(), KDTree(expected).query(actual)[0].max())


def create_grid(bpy, material):
    bpy.ops.mesh.primitive_grid_add(x_subdivisions=4, y_subdivisions=4)
    bpy.context.active_object.data.materials.append(material)
    return bpy.context.active_object


def save_and_read(bpy, path):
    """Save the open file, replace it with an empty one, and return the saved mesh."""
    bpy.ops.wm.save_as_mainfile(filepath=str(path), copy=True)
    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
    return read_mesh(path)


@pytest.mark.parametrize("suffix", ORIENTED_SUFFIXES)
@pytest.mark.parametrize(("up", "metres_per_unit"), [("X", None), ("Y", 0.01), ("Z", 0.001)])
def test_output_is_upright_and_has_its_real_size(blender, tmp_path, suffix, up, metres_per_unit):
    write_mesh(tmp_path / f"a{suffix}", replace(BLOB, frame=CoordinateFrame(up, None, metres_per_unit)))
    actual = read_externally(blender, tmp_path / f"a{suffix}").vertices / (metres_per_unit or 1)
    assert compute_distance(actual, BLOB.vertices @ UP_AXIS_ROTATIONS[up].T) < 1e-5


@pytest.mark.parametrize("suffix", [".ply", ".obj", ".stl", *ORIENTED_SUFFIXES])
def test_survey_coordinates_keep_their_precision(blender, tmp_path, suffix):
    expected = BLOB.vertices + SURVEY_OFFSET
    write_mesh(tmp_path / f"a{suffix}", BLOB.with_vertices(expected), "Z")
    assert compute_distance(read_externally(blender, tmp_path / f"a{suffix}").vertices, expected) < 1e-5


def test_small_coordinates_keep_their_precision_in_obj(blender, tmp_path):
    write_mesh(tmp_path / "a.obj", BLOB.with_vertices(BLOB.vertices * 1e-5))
    np.testing.assert_allclose(
        trimesh.load(tmp_path / "a.obj").bounds * 1e5, trimesh.Trimesh(BLOB.vertices, BLOB.faces).bounds
    )


def test_survey_model_keeps_its_precision(blender, tmp_path):
    from morphwright.addon.scene.models import compute_model_to_world

    model = create_blob_model(3, 100)
    examples = tuple(replace(example, vertices=example.vertices + SURVEY_OFFSET) for example in model.examples)
    model = replace(model, mean=model.mean.with_vertices(model.mean.vertices + SURVEY_OFFSET), examples=examples)
    save_model(tmp_path / "model.h5.json", model)
    datasets = json.loads((tmp_path / "model.h5.json").read_text())["datasets"].values()
    mean = next(dataset for dataset in datasets if dataset["alias"] == ["/model/mean"])
    assert (mean["type"]["base"], mean["value"]) == ("H5T_IEEE_F64LE", model.mean.vertices.ravel().tolist())
    save_model(tmp_path / "model.blend", model)
    blender.ops.wm.open_mainfile(filepath=str(tmp_path / "model.blend"))
    obj = blender.context.active_object
    positions = np.array([point.co for point in obj.data.shape_keys.key_blocks["Mode 1"].points], float)
    np.testing.assert_allclose(positions + np.array(obj.location), model.instance([1]).vertices, rtol=0, atol=1e-5)
    matrix = compute_model_to_world(obj, model)
    np.testing.assert_allclose(
        model.mean.vertices @ matrix[:3, :3].T + matrix[:3, 3], model.mean.vertices, atol=1e-5, rtol=0
    )


def test_usd_has_a_connected_display_colour(blender, tmp_path):
    model = create_coloured_model(100)
    export_model(tmp_path / "model.usda", model)
    blender.utils.expose_bundled_modules()
    from pxr import Usd, UsdGeom, UsdShade

    stage = Usd.Stage.Open(str(tmp_path / "model.usda"))
    mesh = next(UsdGeom.Mesh(prim) for prim in stage.Traverse() if prim.IsA(UsdGeom.Mesh))
    assert mesh.GetDisplayColorAttr().GetTypeName() == "color3f[]"
    np.testing.assert_allclose(mesh.GetDisplayColorPrimvar().ComputeFlattened(), model.mean.colours, atol=1e-6)
    shader = UsdShade.MaterialBindingAPI(mesh).ComputeBoundMaterial()[0].ComputeSurfaceSource()[0]
    assert shader.GetInput("diffuseColor").GetConnectedSource()[0].GetInput("varname").Get() == "displayColor"


@pytest.mark.parametrize("suffix", [".ply", ".obj", *ORIENTED_SUFFIXES])
def test_vertex_colours_survive_a_material_of_one_colour(blender, tmp_path, suffix):
    data = create_grid(blender, create_material(blender, "Grey", (0.5, 0.5, 0.5))).data
    attribute = data.color_attributes.new("Paint", "FLOAT_COLOR", "POINT")
    for item, vertex in zip(attribute.data, data.vertices, strict=True):
        item.color = (0.5 + 0.4 * vertex.co.x, 0.2, 0.7, 1)
    write_mesh(tmp_path / f"b{suffix}", save_and_read(blender, tmp_path / "a.blend"))
    mesh = read_mesh(tmp_path / f"b{suffix}")
    np.testing.assert_allclose(mesh.vertex_colours[:, 0], 0.5 + 0.4 * mesh.vertices[:, 0], atol=0.01)


@pytest.mark.parametrize("suffix", [".ply", ".obj", *ORIENTED_SUFFIXES])
def test_udim_tiles_are_self_contained(blender, tmp_path, suffix):
    for number, pixels in ((1001, TEXTURE), (1002, 255 - TEXTURE)):
        Image.fromarray(pixels).save(tmp_path / f"skin.{number}.png")
    material = create_textured_material(blender, "Skin", np.zeros((1, 1, 3)))
    image = blender.data.images.load(str(tmp_path / "skin.1001.png"))
    image.source = "TILED"
    image.tiles.new(1002)
    material.node_tree.nodes["Image Texture"].image = image
    for item in create_grid(blender, material).data.uv_layers[0].uv:
        item.vector.x *= 2
    expected = save_and_read(blender, tmp_path / "a.blend")
    write_mesh(tmp_path / "output" / f"b{suffix}", expected)
    for path in tmp_path.glob("*.png"):
        path.unlink()
    actual = read_mesh(tmp_path / "output" / f"b{suffix}")
    assert compute_distance(actual.colours, expected.colours) < 0.01


def test_repainted_mesh_shows_its_colours_instead_of_the_texture(blender, tmp_path):
    create_grid(blender, create_textured_material(blender, "Skin", TEXTURE / 255))
    mesh = save_and_read(blender, tmp_path / "a.blend")
    write_mesh(tmp_path / "b.glb", replace(mesh, colours=0.5 + 0.4 * mesh.vertices))
    gltf = pygltflib.GLTF2().load(tmp_path / "b.glb")
    assert not gltf.images and gltf.meshes[0].primitives[0].attributes.COLOR_0 is not None


@pytest.mark.parametrize("model_suffix", [".blend", ".npz"])
def test_instance_with_colour_modes_keeps_the_detail_of_the_texture(blender, tmp_path, model_suffix):
    pixels = np.full((256, 256, 3), 0.6)
    pixels[20:40, 20:40] = 0.9  # Between the vertices.
    create_grid(blender, create_textured_material(blender, "Skin", pixels))
    mesh = save_and_read(blender, tmp_path / "a.blend")
    model = create_model_from_mesh(mesh)
    model = replace(model, examples=(replace(model.examples[0], colours=mesh.colours), *model.examples[1:]))
    save_model(tmp_path / f"model{model_suffix}", model)
    instance = load_model(tmp_path / f"model{model_suffix}").instance([1.5])
    write_mesh(tmp_path / "b.glb", instance)
    (texture,) = read_externally(blender, tmp_path / "b.glb").textures
    assert texture[100, 100, 0] / 255 == pytest.approx(to_srgb(instance.colours[0, 0]), abs=0.01)
    assert texture[-30, 30, 0] > texture[100, 100, 0] + 50


def test_outputs_of_two_textures_with_one_name_do_not_conflict(blender, tmp_path):
    for stem, pixels in (("a", TEXTURE), ("b", 255 - TEXTURE)):
        create_grid(blender, create_textured_material(blender, "Skin", pixels[::-1] / 255))
        write_mesh(tmp_path / f"{stem}.obj", save_and_read(blender, tmp_path / f"{stem}.blend"))
    assert np.array_equal(read_externally(blender, tmp_path / "a.obj").textures[0], TEXTURE)
    assert "newmtl Skin\n" in (tmp_path / "a.mtl").read_text()


def test_removed_source_is_reported(blender, tmp_path):
    create_grid(blender, create_textured_material(blender, "Skin", TEXTURE / 255))
    mesh = save_and_read(blender, tmp_path / "a.blend")
    (tmp_path / "a.blend").unlink()
    with collect_notices() as notices:
        write_mesh(tmp_path / "b.glb", mesh)
    assert ["a.blend: no longer exists" in notice for notice in notices] == [True]


@pytest.mark.parametrize("suffix", [".glb", ".fbx", ".npz"])
def test_export_operator_keeps_the_rig_and_attachments_and_changes_nothing(addon, tmp_path, suffix):
    from morphwright.addon.scene.attach import attach_object
    from morphwright.addon.scene.shape_keys import read_rest_positions

    base = create_rigged_blob(addon)
    base.data.materials.append(create_textured_material(addon, "Skin", TEXTURE[::-1] / 255))
    mesh = save_and_read(addon, tmp_path / "base.blend")
    model = create_model_from_mesh(mesh)
    examples = (replace(model.examples[0], vertices=mesh.vertices), *model.examples[1:])
    save_model(tmp_path / "model.blend", replace(model, examples=examples, colour_modes=None))
    addon.ops.wm.open_mainfile(filepath=str(tmp_path / "model.blend"))
    obj = addon.context.active_object
    addon.ops.mesh.primitive_cube_add(size=0.2, location=(0, 0, 1))
    attach_object(obj, addon.context.active_object, read_rest_positions(obj))
    addon.context.view_layer.objects.active = obj
    Image.fromarray(TEXTURE).save(tmp_path / "skin.png")
    image_node = obj.data.materials[0].node_tree.nodes["Image Texture"]
    image_node.image = addon.data.images.load(str(tmp_path / "skin.png"))
    initial_names = list_datablock_names(addon)
    path = tmp_path / f"exported{suffix}"
    addon.ops.morphwright.export_model(filepath=str(path))
    assert list_datablock_names(addon) == initial_names and addon.context.active_object == obj
    assert (image_node.image.filepath, image_node.image.packed_file) == (str(tmp_path / "skin.png"), None)
    if suffix == ".npz":
        addon.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
        addon.ops.morphwright.import_model(filepath=str(path))
        path = tmp_path / "imported.blend"
        addon.ops.wm.save_as_mainfile(filepath=str(path), copy=True)
    contents = read_externally(addon, path)
    assert (contents.bone_count, "Tall" in contents.key_names) == (1, True)
    assert np.array_equal(contents.textures[0], TEXTURE)
    assert KDTree(contents.vertices).query([0.1, 0.1, 1.1])[0] < 1e-4


def test_decimated_mesh_keeps_a_texture_that_vertex_colours_multiply(blender, tmp_path):
    data = create_grid(blender, create_textured_material(blender, "Skin", TEXTURE[::-1] / 255)).data
    data.color_attributes.new("Tint", "FLOAT_COLOR", "POINT")
    blender.ops.export_scene.gltf(
        filepath=str(tmp_path / "a.glb"), export_vertex_color="NAME", export_vertex_color_name="Tint"
    )
    assert pygltflib.GLTF2().load(tmp_path / "a.glb").meshes[0].primitives[0].attributes.COLOR_0 is not None
    write_mesh(tmp_path / "b.glb", simplify(read_mesh(tmp_path / "a.glb"), 16))
    assert np.array_equal(read_externally(blender, tmp_path / "b.glb").textures[0], TEXTURE)
