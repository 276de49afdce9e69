"""Scatter, Export Crowd and `sample` on a rigged model that stands on a floor."""

import json

import numpy as np
import pytest

from morphwright.addon.files.meshes import read_mesh
from morphwright.addon.scene.models import model_to_object
from morphwright.addon.scene.rig import refit_bones
from morphwright.addon.scene.sliders import get_mode_keys, get_slider_values
from morphwright.core.models.sampling import draw_samples
from morphwright.tests.quadrupeds import COATS, create_quadruped_model
from morphwright.tests.scenes import get_evaluated_colours, get_world_positions, select_objects

MODEL = create_quadruped_model()


def add_action(bpy, rig, name, angles):
    """Assign a new action, in which the bone of `rig` turns about the vertical through `angles`, 6 frames apart."""
    rig.animation_data_create().action = bpy.data.actions.new(name)
    rig.animation_data.action.use_fake_user = True
    bone = rig.pose.bones[0]
    bone.rotation_mode = "XYZ"
    for index, angle in enumerate(angles):
        bone.rotation_euler.y = angle
        bone.keyframe_insert("rotation_euler", frame=6 * index)
    for curve in rig.animation_data.action.layers[0].strips[0].channelbags[0].fcurves:
        for point in curve.keyframe_points:
            point.interpolation = "LINEAR"


@pytest.fixture
def rigged_object(addon):
    addon.ops.object.armature_add()
    source_rig = addon.context.active_object
    add_action(addon, source_rig, "Fall", [0, 1])
    add_action(addon, source_rig, "Run", [0, 0.3, -0.5, 0])
    obj = model_to_object(MODEL)
    obj.modifiers.new("", "ARMATURE").object = source_rig
    obj.vertex_groups.new(name="Bone").add(range(len(obj.data.vertices)), 1, "REPLACE")
    refit_bones(obj)
    addon.data.objects.remove(source_rig)
    select_objects(addon, obj)
    return obj


def list_copies(bpy):
    return sorted(
        (obj for obj in bpy.data.objects if obj.type == "MESH" and "Copy" in obj.name), key=lambda obj: obj.name
    )


def read_angles(bpy, rigs, frame):
    bpy.context.scene.frame_set(frame)
    return np.array([rig.pose.bones["Bone"].rotation_euler.y for rig in rigs])


def read_gltf_clips(path):
    """Return the number of animated nodes of each clip of a `.gltf` file, and its number of skins."""
    document = json.loads(path.read_text())
    clips = {
        clip["name"]: len({item["target"]["node"] for item in clip["channels"]}) for clip in document["animations"]
    }
    return clips, len(document["skins"])


def test_mode_sliders_keep_the_model_on_its_floor(addon):
    obj = model_to_object(MODEL)
    for key in get_mode_keys(obj):
        for value in (key.slider_min, key.slider_max):
            key.value = value
            heights = get_world_positions(obj)[:, 2]
            assert abs(heights.min()) <= 0.01 * np.ptp(heights)
        assert key.slider_max - key.slider_min >= 4
        key.value = 0


def test_random_takes_the_coat_of_one_example(addon):
    obj = model_to_object(MODEL)
    select_objects(addon, obj)
    addon.ops.morphwright.randomise(seed=3)
    (sample,) = draw_samples(MODEL, 1, 3)
    np.testing.assert_allclose(get_slider_values(obj), sample.coefficients, atol=1e-5)
    np.testing.assert_allclose(get_evaluated_colours(obj) - COATS[sample.coat], 0, atol=1e-4)
    addon.ops.morphwright.jump(example=f"quadruped{(sample.coat + 1) % 5}")
    np.testing.assert_allclose(get_evaluated_colours(obj) - COATS[(sample.coat + 1) % 5], 0, atol=1e-4)


def test_scatter_shares_data_and_offsets_the_timing(addon, rigged_object):
    addon.ops.morphwright.keyframe()
    addon.ops.morphwright.scatter(count=6, variant_count=3)
    copies = list_copies(addon)
    rigs = [copy.find_armature() for copy in copies]
    assert len(set(rigs)) == 6 and len({rig.data for rig in rigs}) == len({copy.data for copy in copies}) == 3
    assert len({rig.animation_data.action for rig in rigs}) == 1
    for copy, sample in zip(copies, draw_samples(MODEL, 3, 0), strict=False):
        np.testing.assert_allclose(get_evaluated_colours(copy) - COATS[sample.coat], 0, atol=1e-4)
    expected = [read_angles(addon, [rigged_object.find_armature()], frame)[0] for frame in range(0, 18, 3)]
    np.testing.assert_allclose(sorted(read_angles(addon, rigs, 36)), sorted(expected), atol=1e-5)
    positions = np.array([get_world_positions(copy) for copy in copies])
    np.testing.assert_allclose(positions[..., 2].min(axis=1), 0, atol=0.01)
    assert len(np.unique(positions.mean(axis=1)[:, :2].round(), axis=0)) == 6
    assert not any(get_slider_values(rigged_object))


def test_scatter_rejects_an_unknown_action(addon, rigged_object):
    with pytest.raises(RuntimeError, match=r"Fly: must name one action of the rig \(Fall, Run\)"):
        addon.ops.morphwright.scatter(action="Fly")
    assert not list_copies(addon)


def test_exported_crowd_plays_each_action_as_one_clip(addon, rigged_object, tmp_path):
    addon.ops.morphwright.export_crowd(filepath=str(tmp_path / "all.gltf"), count=3)
    assert read_gltf_clips(tmp_path / "all.gltf") == ({"Fall Crowd": 3, "Run Crowd": 3}, 3)
    assert sorted(addon.data.actions.keys()) == ["Fall", "Run"]


def test_sample_writes_a_crowd_that_plays_one_action(addon, rigged_object, run_cli, tmp_path):
    addon.ops.morphwright.export_model(filepath=str(tmp_path / "model.npz"))
    addon.data.batch_remove([*addon.data.objects, *addon.data.actions])
    run_cli("sample", tmp_path / "model.npz", "-n", 3, "--action", "run", "-o", tmp_path / "run.gltf")
    assert read_gltf_clips(tmp_path / "run.gltf") == ({"Run Crowd": 3}, 3)
    addon.ops.import_scene.gltf(filepath=str(tmp_path / "run.gltf"))
    addon.context.scene.frame_set(2)
    rigs = [obj for obj in addon.data.objects if obj.type == "ARMATURE"]
    assert len({round(rig.pose.bones[0].matrix_basis.to_euler().y, 2) for rig in rigs}) == 3


def test_table_restores_the_shapes_and_coats_of_a_crowd(run_cli, tmp_path):
    MODEL.save(tmp_path / "model.npz")
    run_cli("sample", tmp_path / "model.npz", "-n", 2, "-o", tmp_path / "first")
    run_cli("sample", tmp_path / "model.npz", "--table", tmp_path / "first/coefficients.csv", "-o", tmp_path / "second")
    first, second = (read_mesh(tmp_path / name / "sample_002.ply") for name in ("first", "second"))
    np.testing.assert_allclose(first.vertices, second.vertices, atol=1e-6)
    np.testing.assert_allclose(second.colours - COATS[draw_samples(MODEL, 2, 0)[1].coat], 0, atol=0.01)


@pytest.mark.parametrize("filename, cause", [("out.glb", "has no rig"), ("out.ply", "cannot store the action")])
def test_action_that_cannot_be_played_is_rejected(run_expecting_error, tmp_path, filename, cause):
    MODEL.save(tmp_path / "model.npz")
    assert cause in run_expecting_error("sample", tmp_path / "model.npz", "--action", "Run", "-o", tmp_path / filename)
    assert not (tmp_path / filename).exists()
