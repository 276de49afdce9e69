"""Live and plain rigs, on a leg whose examples differ in the length of the leg and of the trunk."""

from dataclasses import replace

import numpy as np
import pytest
from scenes import get_world_positions, select_objects

from morphwright.addon.files.meshes import read_mesh, write_mesh
from morphwright.addon.files.models import save_model
from morphwright.core.geometry.primitives import sphere
from morphwright.core.models.example import Example
from morphwright.core.models.pca_model import compute_pca_model

# Name, parent, head and tail. The hip is at a height of 1, and the knee is bent forward.
BONES = [
    ("Root", None, (0, 0, 0), (0, 0.3, 0)),
    ("Trunk", "Root", (0, 0, 1), (0, 0, 2)),
    ("Thigh", "Trunk", (0, 0, 1), (0, -0.1, 0.5)),
    ("Shin", "Thigh", (0, -0.1, 0.5), (0, 0, 0.05)),
    ("Foot", "Root", (0, 0, 0.05), (0, -0.2, 0.05)),
]
LEG_SCALE = 0.6
STRIDE = 2
HIP_DROP = 0.3


def shorten_leg(points):
    points = np.array(points, float)
    points[..., 2] = np.interp(points[..., 2], [-1, 0, 1.2, 2], [-LEG_SCALE, 0, 1.2 * LEG_SCALE, 2])
    return points


def create_leg(bpy):
    """Return a skinned object with IK, and with an action that crouches and moves forward by frame 10."""
    from morphwright.addon.scene.write import mesh_to_object

    mesh = sphere(300)
    obj = mesh_to_object(mesh.with_vertices(mesh.vertices * [0.3, 0.3, 1] + [0, 0, 1]), "Leg")
    bpy.ops.object.armature_add(enter_editmode=True)
    rig = obj.parent = bpy.context.active_object
    bones = rig.data.edit_bones
    bones.remove(bones[0])
    for name, parent, head, tail in BONES:
        bone = bones.new(name)
        bone.head = head
        bone.tail = tail
        bone.parent = parent and bones[parent]
    bones["Shin"].use_connect = True
    bpy.ops.object.mode_set(mode="OBJECT")
    heights = get_world_positions(obj)[:, 2]
    for name, row in zip(("Foot", "Shin", "Thigh", "Trunk"), np.eye(4), strict=True):
        group = obj.vertex_groups.new(name=name)
        for index, weight in enumerate(np.interp(heights, [0.15, 0.3, 0.7, 1.1], row)):
            group.add([index], weight, "REPLACE")
    obj.modifiers.new("", "ARMATURE").object = rig
    constraint = rig.pose.bones["Shin"].constraints.new("IK")
    constraint.target = rig
    constraint.subtarget = "Foot"
    constraint.chain_count = 2
    for frame, fraction in ((1, 0), (10, 1)):
        for name, distance in (("Root", STRIDE), ("Trunk", -HIP_DROP)):
            rig.pose.bones[name].location.y = fraction * distance
            rig.pose.bones[name].keyframe_insert("location", frame=frame)
    return obj


@pytest.fixture
def model(blender, tmp_path):
    create_leg(blender)
    blender.ops.wm.save_as_mainfile(filepath=str(tmp_path / "base.blend"))
    blender.ops.wm.read_homefile(use_empty=True)
    mesh = read_mesh(tmp_path / "base.blend")
    examples = (Example("long", mesh.vertices), Example("short", shorten_leg(mesh.vertices)))
    mean = mesh.with_vertices((examples[0].vertices + examples[1].vertices) / 2)
    return replace(compute_pca_model(mesh, examples), mean=mean, examples=examples, floor=None)


@pytest.fixture
def obj(blender, model, tmp_path):
    save_model(tmp_path / "model.blend", model)
    blender.ops.wm.open_mainfile(filepath=str(tmp_path / "model.blend"), use_scripts=False)
    return blender.context.active_object


def get_heads(bpy, rig, frame):
    bpy.context.scene.frame_set(frame)
    return {name: np.array(rig.matrix_world @ rig.pose.bones[name].head) for name, *_ in BONES}


def assert_short_leg_crouches(bpy, obj):
    heads = get_heads(bpy, obj.parent, 10)
    np.testing.assert_allclose(heads["Thigh"], np.array([0, STRIDE, 1 - HIP_DROP]) * LEG_SCALE, atol=0.03)
    np.testing.assert_allclose(heads["Foot"], np.array([0, STRIDE, 0.05]) * LEG_SCALE, atol=0.03)
    ankle = obj.parent.matrix_world @ obj.parent.pose.bones["Shin"].tail
    np.testing.assert_allclose(ankle, heads["Foot"], atol=2e-3)
    assert get_world_positions(obj)[:, 2].min() == pytest.approx(0, abs=0.02)


def test_joints_follow_a_slider_and_actions_scale_with_the_leg(blender, model, obj):
    key = obj.data.shape_keys.key_blocks["short"]
    key.value = 1
    heads = get_heads(blender, obj.parent, 1)
    # The knee keeps its angle, so its distance from the leg's axis scales too.
    expected = shorten_leg([bone[2] for bone in BONES]) * [1, LEG_SCALE, 1]
    np.testing.assert_allclose(list(heads.values()), expected, atol=0.015)
    np.testing.assert_allclose(get_world_positions(obj), model.examples[1].vertices, atol=2e-3)
    assert_short_leg_crouches(blender, obj)
    key.mute = True
    assert get_heads(blender, obj.parent, 1)["Thigh"][2] == pytest.approx((1 + LEG_SCALE) / 2, abs=0.015)


def test_base_slider_reproduces_the_source_rig(blender, obj):
    original = create_leg(blender)
    obj.data.shape_keys.key_blocks["long"].value = 1
    blender.context.scene.frame_set(10)
    np.testing.assert_allclose(get_world_positions(obj), get_world_positions(original), atol=3e-3)


def test_frozen_rig_is_plain_and_deforms_like_the_live_one(blender, obj):
    from morphwright.addon.scene.rig import freeze_rig

    obj.data.shape_keys.key_blocks["short"].value = 0.7
    blender.context.scene.frame_set(10)
    expected = get_world_positions(obj)
    freeze_rig(obj)
    np.testing.assert_allclose(get_world_positions(obj), expected, atol=3e-3)
    rig = obj.parent
    assert {bone.name: bone.parent and bone.parent.name for bone in rig.data.bones} == {row[0]: row[1] for row in BONES}
    assert rig.data.bones["Shin"].use_connect and rig.pose.bones["Shin"].constraints[0].chain_count == 2
    assert obj.vertex_groups.keys() == ["Foot", "Shin", "Thigh", "Trunk"]
    assert not blender.data.pointclouds


def test_written_example_has_a_plain_rig(blender, model, tmp_path):
    write_mesh(tmp_path / "short.blend", model.example(1))
    blender.ops.wm.open_mainfile(filepath=str(tmp_path / "short.blend"))
    obj = blender.data.objects["short"]
    assert len(obj.parent.data.bones) == len(BONES)
    assert_short_leg_crouches(blender, obj)


def test_stretch_constraint_leaves_the_rest_shape_unchanged(blender, model, obj):
    from morphwright.addon.scene.rig import refit_bones

    trunk = obj.parent.pose.bones["Trunk"]
    constraint = trunk.constraints.new("STRETCH_TO")
    constraint.target = obj.parent
    blender.context.view_layer.objects.active = obj.parent
    blender.ops.object.mode_set(mode="EDIT")
    bone = obj.parent.data.edit_bones.new("Top")
    bone.head = (0, 0, 2)
    bone.tail = (0, 0.1, 2)
    blender.ops.object.mode_set(mode="OBJECT")
    constraint.subtarget = "Top"
    constraint.rest_length = 1
    refit_bones(obj)
    obj.data.shape_keys.key_blocks["short"].value = 1
    np.testing.assert_allclose(get_world_positions(obj), model.examples[1].vertices, atol=2e-3)


def test_refit_copies_an_armature_of_the_user(addon, model):
    from morphwright.addon.scene.models import model_to_object

    original_rig = create_leg(addon).parent
    obj = model_to_object(model)
    obj.modifiers.new("", "ARMATURE").object = original_rig
    select_objects(addon, obj)
    for _ in range(2):
        addon.ops.morphwright.refit_bones()
    assert len(original_rig.data.bones) == len(BONES) and len(addon.data.armatures) == 2
    obj.data.shape_keys.key_blocks["long"].value = 1
    assert get_heads(addon, obj.find_armature(), 1)["Shin"][2] == pytest.approx(0.5 * 2 / (1 + LEG_SCALE), abs=0.02)


def test_match_operator_rigs_the_scan(addon, model, obj):
    from morphwright.addon.scene.write import mesh_to_object

    scan = mesh_to_object(model.example(1))
    obj.morphwright_use.align = False
    select_objects(addon, scan, obj)
    addon.ops.morphwright.match()
    (copy,) = (item for item in addon.data.objects if item.name.endswith("Matched"))
    assert len(copy.parent.data.bones) == len(BONES)
    assert get_heads(addon, copy.parent, 1)["Shin"][2] == pytest.approx(0.5 * LEG_SCALE, abs=0.03)


def test_warp_operator_rigs_the_target_from_a_posed_template(addon):
    from morphwright.addon.scene.read import object_to_mesh
    from morphwright.addon.scene.write import mesh_to_object

    template = create_leg(addon)
    addon.context.scene.frame_set(1)
    mesh = object_to_mesh(template)
    target = mesh_to_object(mesh.with_vertices(mesh.vertices * 2 + [3, 0, 0]), "Target")
    addon.context.scene.frame_set(10)
    select_objects(addon, target, template)
    addon.ops.morphwright.warp()
    copy = addon.context.active_object
    np.testing.assert_allclose(get_world_positions(copy), get_world_positions(target), atol=0.01)
    np.testing.assert_allclose(get_heads(addon, copy.parent, 10)["Shin"], [3, -0.2, 1], atol=0.01)
    assert copy.parent != template.parent


def test_plain_copy_keeps_the_pose_on_a_plain_rig(addon, obj):
    obj.data.shape_keys.key_blocks["short"].value = 1
    addon.context.scene.frame_set(10)
    addon.ops.morphwright.plain_copy()
    copy = addon.context.active_object
    assert len(copy.parent.data.bones) == len(BONES)
    offsets = get_world_positions(copy) - get_world_positions(obj)
    assert offsets[0, 0] > 0.6
    np.testing.assert_allclose(offsets - [offsets[0, 0], 0, 0], 0, atol=3e-3)
