"""Measure rigs that follow the sliders: `python scripts/benchmarks/rig.py speed|feet|joints ...`.

speed: CPU time per frame of an action while a slider moves, beside the same armature without a model.
feet MODEL.blend ACTION: the range of the lowest sole's height over the action, for each example.
joints TEMPLATE TARGET...: the distance from transferred joints to the target's own, which have the same names.
"""

import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import morphwright as mw
from morphwright.addon.cli import run_cli
from morphwright.addon.session import start_blender
from morphwright.core.geometry.primitives import sphere
from morphwright.core.geometry.skeleton import Skeleton
from morphwright.core.models.pca_model import compute_pca_model

VERTEX_COUNT = 50_000
CHAIN_COUNT = 10
CHAIN_LENGTH = 10
EXAMPLE_COUNT = 8
FRAME_COUNT = 50


def add_skinned_sphere(obj: Any, vertices: Any) -> None:
    """Skin `obj` to a new armature of animated chains, with four bones per vertex."""
    import bpy
    from scipy.spatial import KDTree

    bpy.ops.object.armature_add(enter_editmode=True)
    rig: Any = bpy.context.active_object
    bones = rig.data.edit_bones
    bones.remove(bones[0])
    for direction in sphere(CHAIN_COUNT).vertices / CHAIN_LENGTH:
        for index in range(CHAIN_LENGTH):
            bone = bones.new("Bone")
            bone.head = index * direction
            bone.tail = (index + 1) * direction
            bone.parent = bones[-2] if index else None
    bpy.ops.object.mode_set(mode="OBJECT")
    for bone in rig.pose.bones:
        for frame in (0, FRAME_COUNT):
            bone.rotation_quaternion = (1, frame / 500, 0, 0)
            for name in ("location", "rotation_quaternion", "scale"):
                bone.keyframe_insert(name, frame=frame)
    nearest_bones = KDTree([bone.tail_local for bone in rig.data.bones]).query(vertices, 4)[1]
    for index, bone in enumerate(rig.data.bones):
        indices = np.flatnonzero((nearest_bones == index).any(axis=1))
        obj.vertex_groups.new(name=bone.name).add(indices.tolist(), 0.25, "REPLACE")
    obj.modifiers.new("Armature", "ARMATURE").object = rig


def create_playback_scene(*, is_model: bool) -> tuple[Any, Any]:
    """Return a scene with a skinned sphere, and the first slider of the sphere if it is a model."""
    import bpy

    from morphwright.addon.scene.rig import refit_bones
    from morphwright.addon.scene.sliders import get_mode_keys
    from morphwright.addon.session import override_scene

    mesh = sphere(VERTEX_COUNT)
    examples = [
        mw.Example(str(index), mesh.vertices + 0.1 * np.sin((index + 1) * mesh.vertices))
        for index in range(EXAMPLE_COUNT)
    ]
    scene = bpy.data.scenes.new("Playback")
    with override_scene(scene):
        obj = (
            mw.blender.model_to_object(compute_pca_model(mesh, examples))
            if is_model
            else mw.blender.mesh_to_object(mesh)
        )
        add_skinned_sphere(obj, mesh.vertices)
        if is_model:
            original_rig = obj.find_armature()
            refit_bones(obj)
            bpy.data.objects.remove(original_rig)
    return scene, get_mode_keys(obj)[0] if is_model else None


def measure_speed() -> None:
    scenes, keys = zip(*(create_playback_scene(is_model=is_model) for is_model in (False, True, True)), strict=True)
    for frame in (0, FRAME_COUNT):
        keys[1].value = 1 + frame / FRAME_COUNT
        keys[1].keyframe_insert("value", frame=frame)
    seconds = np.zeros((15, len(scenes)))
    for repetition, column in np.ndindex(seconds.shape):
        start = time.process_time()
        for frame in range(FRAME_COUNT):
            if column == 2:
                keys[column].value = 1 + frame / FRAME_COUNT
            scenes[column].frame_set(frame)
        seconds[repetition, column] = (time.process_time() - start) / FRAME_COUNT
    medians = np.median(seconds, axis=0)
    for name, median in zip(("armature alone", "keyframed slider", "dragged slider"), medians, strict=True):
        print(f"{name}: {1000 * median:.2f} ms a frame, {median / medians[0]:.2f} times")


def measure_feet(path: str, action_name: str) -> None:
    import bpy

    from morphwright.addon.scene.read import read_world_positions
    from morphwright.addon.scene.rig import use_rest_pose
    from morphwright.addon.scene.sliders import get_example_keys

    bpy.ops.wm.open_mainfile(filepath=path)
    obj: Any = bpy.context.active_object
    scene: Any = bpy.context.scene
    action = bpy.data.actions[action_name]
    animation = obj.find_armature().animation_data_create()
    animation.action = action
    animation.action_slot = action.slots[0]
    for key in get_example_keys(obj):
        key.value = 1
        with use_rest_pose([obj]):
            heights = read_world_positions([obj])[:, 2]
        is_sole = heights < heights.min() + 0.02 * np.ptp(heights)
        lowest = []
        for frame in range(int(action.frame_range[0]), int(action.frame_range[1]) + 1):
            scene.frame_set(frame)
            lowest.append((read_world_positions([obj])[is_sole, 2].min() - heights.min()) / np.ptp(heights))
        print(f"{key.name}: {min(lowest):+.1%} to {max(lowest):+.1%} of its height")
        key.value = 0


def read_skinned_joints(skeleton: Skeleton | None) -> dict[str, Any]:
    """Return the head of each bone that deforms vertices, by name."""
    assert skeleton, "expected a rigged mesh"
    rows = zip(skeleton.names, skeleton.endpoints[:, 0], skeleton.weight_matrix.sum(axis=0), strict=True)
    return {name: head for name, head, weight in rows if weight > 0}


def measure_joints(template_path: str, *target_paths: str) -> None:
    for target_path in target_paths:
        target = mw.read_mesh(target_path, at_rest=True)
        expected = read_skinned_joints(target.skeleton)
        for command in ("warp", "wrap"):
            with tempfile.TemporaryDirectory() as directory:
                scan_path = Path(directory, "scan").with_suffix(Path(target_path).suffix)
                output_path = Path(directory, "output")
                mw.write_mesh(scan_path, replace(target, source=None, skeleton=None))
                options = ["--texture-size", "64"] if command == "wrap" else []
                options += ["--format", scan_path.suffix[1:], "-o", str(output_path)]
                run_cli([command, template_path, str(scan_path), *options])
                actual = read_skinned_joints(mw.read_mesh(output_path / scan_path.name, at_rest=True).skeleton)
            errors = np.array([np.linalg.norm(actual[name] - expected[name]) for name in actual.keys() & expected])
            errors /= target.diagonal
            print(f"{command}: mean {errors.mean():.2%}, median {np.median(errors):.2%}, max {errors.max():.2%}")


if __name__ == "__main__":
    start_blender()
    measurements: dict[str, Any] = {"speed": measure_speed, "feet": measure_feet, "joints": measure_joints}
    measurements[sys.argv[1]](*sys.argv[2:])
