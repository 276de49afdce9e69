"""What a result keeps of its source's drivers, animation, modifiers, pose and tints, and what it reports."""

from dataclasses import replace

import numpy as np
import pytest
from scenes import create_model_from_mesh, create_rigged_blob, create_textured_material
from shapes import create_blob_model

from morphwright.addon.files.examples import MeshFiles
from morphwright.addon.files.meshes import read_mesh, write_mesh
from morphwright.addon.files.models import load_model, save_model
from morphwright.core.geometry.colour import to_linear
from morphwright.core.geometry.simplify import simplify
from morphwright.core.models.model import MorphableModel
from morphwright.core.notices import collect_notices


def save_and_close(bpy, path):
    bpy.ops.wm.save_as_mainfile(filepath=str(path), copy=True)
    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
    return path


def open_mesh_object(bpy, path):
    bpy.ops.wm.open_mainfile(filepath=str(path))
    return next(obj for obj in bpy.context.scene.objects if obj.type == "MESH")


def add_bone_driver(obj, expression="2 * angle"):
    """Drive the key Tall with `expression` of the bone's rotation, through a curve that maps 0 to 0 and 2 to 1."""
    curve = obj.data.shape_keys.key_blocks["Tall"].driver_add("value")
    curve.keyframe_points.clear()
    for point in ((0, 0), (2, 1)):
        curve.keyframe_points.insert(*point).interpolation = "LINEAR"
    curve.driver.expression = expression
    variable = curve.driver.variables.new()
    variable.name = "angle"
    variable.type = "TRANSFORMS"
    target = variable.targets[0]
    target.id = obj.parent
    target.bone_target = "Bone"
    target.transform_type = "ROT_X"
    target.transform_space = "LOCAL_SPACE"
    return target


def rotate_bone(armature, angle):
    bone = armature.pose.bones["Bone"]
    bone.rotation_mode = "XYZ"
    bone.rotation_euler.x = angle


def create_rigged_model(base_path):
    mesh = read_mesh(base_path)
    model = create_model_from_mesh(replace(mesh, colours=np.ones_like(mesh.vertices)))
    examples = (replace(model.examples[0], vertices=mesh.vertices), *model.examples[1:])
    return replace(model, examples=examples, colour_modes=None)


@pytest.mark.parametrize("is_model", [False, True])
def test_driver_reads_the_armature_of_the_result(blender, tmp_path, is_model):
    add_bone_driver(create_rigged_blob(blender))
    base_path = save_and_close(blender, tmp_path / "base.blend")
    if is_model:
        save_model(tmp_path / "a.npz", create_rigged_model(base_path))
        MorphableModel.load(tmp_path / "a.npz").save(tmp_path / "b.npz")
        save_model(tmp_path / "result.blend", load_model(tmp_path / "b.npz"))
    else:
        write_mesh(tmp_path / "result.blend", read_mesh(base_path))
    obj = open_mesh_object(blender, tmp_path / "result.blend")
    rotate_bone(obj.parent, 0.6)
    blender.context.view_layer.update()
    assert obj.data.shape_keys.key_blocks["Tall"].value == pytest.approx(0.6, abs=1e-4)


@pytest.mark.parametrize(
    ("expression", "reads_empty", "suffix", "expected"),
    [
        ("angle", True, ".blend", "because it reads Controller"),
        ("len(str(angle))", False, ".blend", "because it runs Python"),
        ("angle", False, ".glb", "written without the drivers"),
    ],
)
def test_omitted_driver_is_reported(blender, tmp_path, expression, reads_empty, suffix, expected):
    target = add_bone_driver(create_rigged_blob(blender), expression)
    if reads_empty:
        target.id = blender.data.objects.new("Controller", None)
        blender.context.scene.collection.objects.link(target.id)
    mesh = read_mesh(save_and_close(blender, tmp_path / "base.blend"))
    with collect_notices() as notices:
        write_mesh(tmp_path / f"result{suffix}", mesh)
    assert [expected in notice for notice in notices] == [True]


def test_model_keeps_slider_keyframes_and_reports_modifiers(blender, tmp_path):
    save_model(tmp_path / "a.blend", create_blob_model(3, 100))
    obj = open_mesh_object(blender, tmp_path / "a.blend")
    obj.modifiers.new("Smooth", "SUBSURF")
    key = obj.data.shape_keys.key_blocks["Mode 1"]
    for frame, key.value in ((1, 0), (10, 2)):
        key.keyframe_insert("value", frame=frame)
    model = load_model(save_and_close(blender, tmp_path / "b.blend"))
    with collect_notices() as notices:
        save_model(tmp_path / "c.npz", model)
        save_model(tmp_path / "d.blend", load_model(tmp_path / "c.npz"))
    assert ["c.npz: written without the modifiers" in notice for notice in notices] == [True]
    obj = open_mesh_object(blender, tmp_path / "d.blend")
    blender.context.scene.frame_set(10)
    assert obj.data.shape_keys.key_blocks["Mode 1"].value == 2


def test_save_method_reports_a_source_that_needs_blender(blender, tmp_path):
    create_rigged_blob(blender)
    model = create_rigged_model(save_and_close(blender, tmp_path / "base.blend"))
    with collect_notices() as notices:
        model.save(tmp_path / "a.npz")
    assert ["a.npz: written without the rig, shape keys" in notice for notice in notices] == [True]


def test_only_the_template_is_read_in_its_rest_pose(blender, tmp_path):
    obj = create_rigged_blob(blender)
    expected = np.array([vertex.co for vertex in obj.data.vertices])
    rotate_bone(obj.parent, 1)
    obj.parent.pose.bones["Bone"].keyframe_insert("rotation_euler")
    path = save_and_close(blender, tmp_path / "base.blend")
    template, target = MeshFiles([path, path], template_index=0)
    np.testing.assert_allclose(template.vertices, expected, atol=1e-5)
    with collect_notices() as notices:
        write_mesh(tmp_path / "a.blend", template)
        assert not notices
        write_mesh(tmp_path / "b.glb", target)
    assert ["its pose becomes the rest pose" in notice for notice in notices] == [True]
    np.testing.assert_allclose(read_mesh(tmp_path / "a.blend").vertices, expected, atol=1e-5)


@pytest.mark.parametrize("layer_name", ["Tint", ""])
def test_decimated_mesh_keeps_a_varying_tint(blender, tmp_path, layer_name):
    from morphwright.addon.scene.node_trees import add_node

    blender.ops.mesh.primitive_grid_add(x_subdivisions=4, y_subdivisions=4)
    data = blender.context.active_object.data
    data.materials.append(create_textured_material(blender, "Skin", np.full((4, 4, 3), 0.8)))
    attribute = data.color_attributes.new("Tint", "FLOAT_COLOR", "POINT")
    for item, vertex in zip(attribute.data, data.vertices, strict=True):
        item.color = (0.5 + 0.4 * vertex.co.x, 1, 1, 1)
    data.color_attributes.default_color_name = "Tint"
    tree = data.materials[0].node_tree
    tint_node = add_node(tree, "ShaderNodeVertexColor", 0, 0, {}, layer_name=layer_name)
    inputs = {0: 1, 6: tree.nodes["Image Texture"].outputs[0], 7: tint_node.outputs[0]}
    mix_node = add_node(tree, "ShaderNodeMix", 1, 0, inputs, data_type="RGBA", blend_type="MULTIPLY")
    tree.links.new(mix_node.outputs[2], tree.nodes["Principled BSDF"].inputs[0])
    write_mesh(tmp_path / "b.glb", simplify(read_mesh(save_and_close(blender, tmp_path / "a.blend")), 16))
    mesh = read_mesh(tmp_path / "b.glb")
    expected = to_linear(np.array(0.8)) * (0.5 + 0.4 * mesh.vertices[:, 0])
    np.testing.assert_allclose(mesh.vertex_colours[:, 0], expected, atol=0.03)
