"""One file with the skin, the actions, the targets and the coats, within a polygon budget."""

from dataclasses import replace

import numpy as np
import pygltflib
import pytest
from external_readers import Y_TO_Z_UP, read_externally
from gltf_tools import list_validation_errors, play_in_three_js
from scenes import (
    create_coloured_model,
    create_material,
    create_model_from_mesh,
    create_quad_blob,
    create_rigged_blob,
    get_world_positions,
    list_datablock_names,
)
from scipy.spatial import KDTree
from shapes import create_blob

import morphwright as mw
from morphwright.addon.files.morph_targets import export_object
from morphwright.core.baking.sampling import CHANNEL_DEFAULTS, encode_texture
from morphwright.core.geometry.join import join_meshes
from morphwright.core.geometry.mesh import Part
from morphwright.core.geometry.parts import assign_parts
from morphwright.core.models.example import Example
from morphwright.core.models.model import TextureLayout
from morphwright.core.models.pca_model import compute_pca_model

# The heights of each example's ankle, knee and hip, and its colour.
LEGS = {"base": ([0.3, 2, 4], (255, 0, 0)), "stubby": ([0.3, 1, 4], (0, 0, 255)), "lanky": ([0.3, 2.3, 4], (0, 255, 0))}
TARGET_NAMES = ["Mode 1", "Mode 2", *LEGS, "Bulge"]
MAX_FACES = 300


def create_leg_rig(bpy):
    """Return an armature whose parentless Foot is the IK target of its Shin, with the actions Lift and Swing."""
    bpy.ops.object.armature_add(enter_editmode=True)
    rig = bpy.context.active_object
    bones = rig.data.edit_bones
    bones.remove(bones[0])
    joints = [(0, 0, 4), (0, -0.1, 2), (0, 0, 0.3), (0, 0, 0)]
    for index, name in enumerate(("Thigh", "Shin", "Foot")):
        bone = bones.new(name)
        bone.head, bone.tail = joints[index : index + 2]
    bones["Shin"].parent = bones["Thigh"]
    bpy.ops.object.mode_set(mode="OBJECT")
    constraint = rig.pose.bones["Shin"].constraints.new("IK")
    constraint.target = rig
    constraint.subtarget = "Foot"
    foot = rig.pose.bones["Foot"]
    for name, location in (("Swing", (0, -1, 1.5)), ("Lift", (0, -1.2, 0))):
        rig.animation_data_create().action = bpy.data.actions.new(name)
        rig.animation_data.action.use_fake_user = True
        for frame, weight in ((0, 0), (6, 1), (12, 0)):
            foot.location = weight * np.array(location)
            foot.keyframe_insert("location", frame=frame)
    return rig


@pytest.fixture
def leg(blender):
    """A rigged, textured model object of 720 triangles, with a shape key of the artist's."""
    from morphwright.addon.scene.read import object_to_mesh
    from morphwright.addon.scene.results import create_model_object, write_vertex_group
    from morphwright.addon.scene.shape_keys import add_shape_key
    from morphwright.addon.scene.source_data import read_source_data

    rig = create_leg_rig(blender)
    blender.context.scene.frame_set(0)
    blender.ops.mesh.primitive_grid_add(x_subdivisions=12, y_subdivisions=30)
    base = blender.context.active_object
    x, y, _ = get_world_positions(base).T
    heights = 2 * (y + 1)
    vertices = np.column_stack([0.2 * np.cos(np.pi * x), 0.2 * np.sin(np.pi * x), heights])
    base.data.vertices.foreach_set("co", vertices.ravel())
    base.data.materials.append(create_material(blender, "Fur", (1, 0, 0)))
    for name, weights in {"Foot": [1, 0, 0, 0], "Shin": [0, 1, 1, 0], "Thigh": [0, 0, 0, 1]}.items():
        write_vertex_group(base, name, np.interp(heights, [0.25, 0.35, 1.9, 2.1], weights))
    base.modifiers.new("", "ARMATURE").object = rig
    add_shape_key(base, "Bulge", vertices + np.outer(np.abs(heights - 3.2) < 0.01, [0.3, 0, 0]))

    mesh = replace(object_to_mesh([base]), colours=np.zeros((len(vertices), 3)))
    examples = []
    for name, (joint_heights, colour) in LEGS.items():
        shape = np.column_stack([vertices[:, :2], np.interp(heights, [0, 0.3, 2, 4], [0, *joint_heights])])
        shape[:, 0] *= 1.5 if name == "lanky" else 1
        levels = {channel: np.full((1, 1, 3), 128) for channel in CHANNEL_DEFAULTS}
        levels |= {
            "colour": np.tile(colour, (4, 4, 1)),
            "alpha": np.full((1, 1, 1), 255),
            "emission": np.zeros((1, 1, 3)),
        }
        textures = {channel: encode_texture(values.astype(np.uint8)) for channel, values in levels.items()}
        examples.append(Example(name, shape, np.tile(colour, (len(shape), 1)) / 255, textures=textures))
    model = replace(compute_pca_model(mesh, examples), texture_layout=TextureLayout("UVMap", 4))
    obj = create_model_object(model, "Leg", read_source_data([base], at_rest=True))
    blender.data.batch_remove([base, rig])
    return obj


def get_mean_colour(image):
    pixels = np.asarray(image).reshape(-1, 4)
    return pixels[pixels[:, 3] == 255, :3].mean(axis=0)


def test_three_js_plays_an_action_on_a_target_with_its_joints_and_its_coat(blender, leg, tmp_path):
    export_object(tmp_path / "leg.glb", leg, max_faces=MAX_FACES)
    assert list_validation_errors(tmp_path / "leg.glb") == []
    view = {"action": "Lift", "seconds": 6 / 24, "weights": {"stubby": 1}}
    views = [{"weights": view["weights"]}, view, {**view, "fitsJoints": True, "coat": "stubby"}]
    (rest_vertices, _), (plain_vertices, _), (vertices, image) = play_in_three_js(tmp_path / "leg.glb", views)
    assert np.flatnonzero(get_mean_colour(image) > 80).tolist() == [2]
    # This leg's knee is at a quarter of its height. A bent leg projects farthest there.
    heights = (rest_vertices[:, 1] - rest_vertices[:, 1].min()) / np.ptp(rest_vertices[:, 1])
    assert heights[np.abs(vertices[:, 2]).argmax()] == pytest.approx(0.25, abs=0.05)
    # Around the mean's knee, the thigh and the shin would come apart.
    knee_vertices = np.abs(heights - 0.25) < 0.04
    assert (
        np.ptp(vertices[knee_vertices, 1:], axis=0).max()
        < 0.7 * np.ptp(plain_vertices[knee_vertices, 1:], axis=0).max()
    )


def test_three_js_blends_vertex_colours_by_the_targets(blender, tmp_path):
    model = create_coloured_model(100, 2)
    colours = [np.tile(colour, (len(model.mean.vertices), 1)) for colour in np.eye(3)]
    model = compute_pca_model(model.mean, [replace(model.examples[i], colours=colours[i]) for i in range(2)])
    mw.export_model(tmp_path / "model.glb", model)
    assert list_validation_errors(tmp_path / "model.glb") == []
    views = [{"weights": {"blob0": 1}}, {"weights": {"blob1": 1}}]
    for index, (vertices, image) in enumerate(play_in_three_js(tmp_path / "model.glb", views)):
        assert np.flatnonzero(get_mean_colour(image) > 80).tolist() == [index]
        assert KDTree(model.example(index).vertices).query(vertices @ Y_TO_Z_UP)[0].max() < 1e-4


def test_panel_writes_gltf_within_the_budget_and_changes_nothing(addon, leg, tmp_path):
    names = list_datablock_names(addon)
    addon.ops.morphwright.export_model(filepath=str(tmp_path / "leg.glb"), max_faces=MAX_FACES)
    assert list_datablock_names(addon) == names
    gltf = pygltflib.GLTF2().load(tmp_path / "leg.glb")
    (primitive,) = gltf.meshes[0].primitives
    assert MAX_FACES - 2 <= gltf.accessors[primitive.indices].count // 3 <= MAX_FACES
    assert gltf.meshes[0].extras["targetNames"] == TARGET_NAMES
    assert primitive.attributes.NORMAL is None
    assert gltf.accessors[primitive.attributes.POSITION].count < MAX_FACES
    assert sorted(animation.name for animation in gltf.animations) == ["Lift", "Swing"]
    assert [variant["name"] for variant in gltf.extensions["KHR_materials_variants"]["variants"]] == list(LEGS)
    # The key moves one ring of vertices on a straight tube, which only its own error keeps.
    assert gltf.accessors[primitive.targets[-1]["POSITION"]].max[0] > 0.25
    joint_names = [gltf.nodes[index].name for index in gltf.skins[0].joints]
    anchors = gltf.scenes[0].extras["jointTargets"]["anchors"]
    assert joint_names[anchors[joint_names.index("Foot")]] == "Shin"


def test_usd_plays_every_action_with_baked_ik(blender, leg, tmp_path):
    export_object(tmp_path / "leg.usdz", leg)
    expected = {}
    for name in ("Lift", "Swing"):
        leg.parent.animation_data.action = blender.data.actions[name]
        blender.context.scene.frame_set(6)
        expected[name] = get_world_positions(leg)
    blender.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
    blender.ops.wm.usd_import(filepath=str(tmp_path / "leg.usdz"))
    from pxr import Usd, UsdSkel

    stage = Usd.Stage.Open(str(tmp_path / "leg.usdz"))
    animations = {prim.GetName(): UsdSkel.Animation(prim) for prim in stage.Traverse() if prim.IsA(UsdSkel.Animation)}
    obj = next(obj for obj in blender.data.objects if obj.type == "MESH")
    for name, positions in expected.items():
        assert animations[name].GetRotationsAttr().GetTimeSamples() == list(range(13))
        blender.context.scene.frame_set(stage.GetRootLayer().customLayerData["actions"][name][0] + 6)
        np.testing.assert_allclose(get_world_positions(obj), positions, atol=0.05)


def test_unassigned_action_of_shape_keys_is_exported(blender, leg, tmp_path):
    keys = leg.data.shape_keys
    for frame, value in ((0, 0), (4, 1), (8, 0)):
        keys.key_blocks["Bulge"].value = value
        keys.key_blocks["Bulge"].keyframe_insert("value", frame=frame)
    keys.animation_data.action.name = "Flex"
    keys.animation_data.action = None
    for name in ("leg.glb", "leg.usdc"):
        export_object(tmp_path / name, leg)
    animations = {animation.name: animation for animation in pygltflib.GLTF2().load(tmp_path / "leg.glb").animations}
    assert [channel.target.path for channel in animations["Flex"].channels] == ["weights"]
    from pxr import Usd, UsdSkel

    stage = Usd.Stage.Open(str(tmp_path / "leg.usdc"))
    animation = UsdSkel.Animation(next(prim for prim in stage.Traverse() if prim.GetName() == "Flex"))
    key_index = list(animation.GetBlendShapesAttr().Get()).index("Bulge")
    assert animation.GetBlendShapeWeightsAttr().Get(4)[key_index] == pytest.approx(1)


@pytest.mark.parametrize("is_rigged", [True, False])
def test_fbx_has_a_take_for_each_action_of_shape_keys(blender, leg, tmp_path, is_rigged):
    if not is_rigged:
        blender.data.objects.remove(leg.parent)
    keys = leg.data.shape_keys
    for name, peak in (("Flex", 1), ("Twitch", 0.5)):
        keys.animation_data_create().action = blender.data.actions.new(name)
        for frame, value in ((0, 0), (4, peak), (8, 0)):
            keys.key_blocks["Bulge"].value = value
            keys.key_blocks["Bulge"].keyframe_insert("value", frame=frame)
    export_object(tmp_path / "leg.fbx", leg)
    blender.ops.wm.read_homefile(use_empty=True)
    blender.ops.wm.fbx_import(filepath=str(tmp_path / "leg.fbx"))
    peaks = {
        action.name.rpartition("|")[2]: max(point.co.y for point in curve.keyframe_points)
        for action in blender.data.actions
        for channelbag in action.layers[0].strips[0].channelbags
        for curve in channelbag.fcurves
        if "Bulge" in curve.data_path
    }
    expected = {"Flex": 1, "Lift": 0.5, "Swing": 0.5} if is_rigged else {"Flex": 1, "Twitch": 0.5}
    assert peaks == pytest.approx(expected)


@pytest.mark.parametrize("suffix", [".npz", ".blend"])
def test_decimated_model_keeps_its_rig_keys_and_coats(blender, leg, run_cli, tmp_path, suffix):
    blender.context.scene.render.fps = 30
    blender.ops.wm.save_as_mainfile(filepath=str(tmp_path / "leg.blend"))
    blender.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
    small_path = tmp_path / f"small{suffix}"
    run_cli("export", tmp_path / "leg.blend", "-o", small_path, "--max-faces", MAX_FACES)
    model = mw.load_model(small_path)
    assert len(model.mean.faces) <= MAX_FACES
    mw.export_model(tmp_path / "leg.glb", model)
    gltf = pygltflib.GLTF2().load(tmp_path / "leg.glb")
    assert gltf.accessors[gltf.animations[0].samplers[0].input].max == pytest.approx([12 / 30])
    mw.export_model(tmp_path / "leg.fbx", model)
    contents = read_externally(blender, tmp_path / "leg.fbx")
    assert (contents.bone_count, contents.action_count, contents.key_names) == (3, 2, TARGET_NAMES)
    assert {colour for _, colour in LEGS.values()} < {tuple(texture[0, 0]) for texture in contents.textures}


def test_build_writes_morph_targets_within_the_budget(blender, run_cli, tmp_path):
    paths = [tmp_path / "base.blend", tmp_path / "other.blend"]
    for path, create_object in zip(paths, (create_rigged_blob, lambda bpy: create_quad_blob(bpy, 1, 28)), strict=True):
        create_object(blender)
        blender.ops.wm.save_as_mainfile(filepath=str(path))
        blender.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
    output = run_cli("build", *paths, "--base", paths[0], "-o", tmp_path / "model.glb", "--max-faces", 200)
    assert "102 vertices" in output
    contents = read_externally(blender, tmp_path / "model.glb")
    assert (contents.bone_count, contents.key_names) == (1, ["Mode 1", "base", "other", "Tall"])


def test_parts_share_the_materials_of_their_body(blender, tmp_path):
    body = create_blob(0, 60)
    mesh = join_meshes([body, body.with_vertices(0.2 * body.vertices + 1)], "mesh")
    mesh = assign_parts(mesh, np.repeat([0, 1], len(body.vertices)), (Part("Eye"),))
    mesh = replace(mesh, colours=np.abs(np.sin(mesh.vertices)))
    mw.export_model(tmp_path / "model.glb", create_model_from_mesh(mesh), max_faces=100)
    gltf = pygltflib.GLTF2().load(tmp_path / "model.glb")
    assert (len(gltf.meshes), len(gltf.materials)) == (2, 1)
    assert gltf.meshes[0].extras["targetNames"] == gltf.meshes[1].extras["targetNames"]
    mw.export_model(tmp_path / "model.usdc", create_model_from_mesh(mesh))
    assert read_externally(blender, tmp_path / "model.usdc").key_names.count("e0") == 2


def test_usd_has_one_channel_for_a_target_of_the_body_and_of_its_attachment(blender, leg, tmp_path):
    from morphwright.addon.scene.attach import attach_object
    from morphwright.addon.scene.results import write_vertex_group
    from morphwright.addon.scene.shape_keys import read_rest_positions

    blender.ops.mesh.primitive_cube_add(size=0.5, location=(0, 0, 3))
    cuff = blender.context.active_object
    write_vertex_group(cuff, "Thigh", np.ones(8))
    cuff.modifiers.new("", "ARMATURE")
    attach_object(leg, cuff, read_rest_positions(leg))
    export_object(tmp_path / "leg.usdc", leg)
    blender.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
    blender.ops.wm.usd_import(filepath=str(tmp_path / "leg.usdc"))
    expected = [name.replace(" ", "_") for name in TARGET_NAMES]
    assert [keys.key_blocks.keys()[1:] for keys in blender.data.shape_keys] == [expected, expected]


def test_unreachable_budget_is_refused(run_expecting_error, tmp_path):
    create_coloured_model(50).save(tmp_path / "model.npz")
    message = run_expecting_error("export", tmp_path / "model.npz", "-o", tmp_path / "small.npz", "--max-faces", 3)
    assert "needs at least" in message
