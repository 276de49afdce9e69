"""The `build` command on files with split vertices, reordered vertices, unrelated topology or a rig."""

import numpy as np
import pytest
import trimesh
from scenes import create_quad_blob, create_rigged_blob, get_world_positions, select_objects
from shapes import compute_blob_error, compute_distances_to_mesh, create_blob

from morphwright.addon.files.meshes import read_mesh, write_mesh
from morphwright.addon.files.models import load_model
from morphwright.core.geometry.mesh import Mesh


def build_from_directory(run_cli, directory, suffix):
    """Build `model.npz` in `directory` from its files with `suffix`, and return the model."""
    run_cli("build", *sorted(directory.glob(f"*{suffix}")), "-o", directory / "model.npz")
    return load_model(directory / "model.npz")


def test_gltf_files_with_different_normal_splits_give_a_watertight_model(blender, run_cli, tmp_path):
    for seed, sharp_angle in enumerate((0.3, 0.45)):
        obj = create_quad_blob(blender, seed, 28)
        select_objects(blender, obj)
        obj.data.shade_smooth()
        obj.data.set_sharp_from_angle(angle=sharp_angle)
        blender.ops.export_scene.gltf(filepath=str(tmp_path / f"{seed}.glb"), use_selection=True)
    vertex_counts = {len(read_mesh(path).vertices) for path in tmp_path.glob("*.glb")}
    assert len(vertex_counts) == 2
    assert min(vertex_counts) > len(obj.data.vertices)

    model = build_from_directory(run_cli, tmp_path, ".glb")
    assert not any(example.fit.faults for example in model.examples)
    instance = model.instance([3])
    assert trimesh.Trimesh(instance.vertices, instance.faces).is_watertight


def test_correspondence_of_stl_files_with_reordered_vertices_is_recovered(blender, run_cli, tmp_path):
    blobs = [create_blob(seed, 800) for seed in range(2)]
    for seed, blob in enumerate(blobs):
        shuffled_faces = np.random.default_rng(seed).permutation(blob.faces)
        trimesh.Trimesh(blob.vertices, shuffled_faces).export(tmp_path / f"{seed}.stl")
    model = build_from_directory(run_cli, tmp_path, ".stl")
    distances = np.linalg.norm(blobs[model.base].vertices[:, None] - model.examples[model.base].registered, axis=2)
    blob_to_model_indices = distances.argmin(axis=1)
    target_index = 1 - model.base
    assert compute_blob_error(model.examples[target_index].registered[blob_to_model_indices], target_index) < 0.015


def test_model_of_two_unrelated_meshes_interpolates_them_evenly(blender, run_cli, tmp_path):
    for seed in range(2):
        write_mesh(tmp_path / f"{seed}.ply", create_blob(seed, 600 + 100 * seed))
    first, second = build_from_directory(run_cli, tmp_path, ".ply").examples
    output_directory = tmp_path / "steps"
    run_cli("sample", tmp_path / "model.npz", "--between", "0", "1.ply", "-n", 100, "-o", output_directory)
    actual = np.stack([read_mesh(path).vertices for path in sorted(output_directory.glob("*.ply"))])
    assert np.allclose(actual[[0, -1]], [first.vertices, second.vertices], atol=1e-5)
    step_lengths = np.linalg.norm(np.diff(actual, axis=0), axis=(1, 2))
    np.testing.assert_allclose(step_lengths, np.linalg.norm(second.vertices - first.vertices) / 99, rtol=0.1)


@pytest.mark.parametrize("suffix", [".blend", ".glb", ".fbx"])
def test_rigged_base_gives_a_rigged_model(blender, run_cli, tmp_path, suffix):
    from morphwright.addon.scene.read import object_to_mesh

    base = create_rigged_blob(blender)
    rest_positions = get_world_positions(base)
    base.parent.pose.bones[0].scale = 1.1, 1, 1
    exporters = {
        ".blend": blender.ops.wm.save_as_mainfile,
        ".glb": blender.ops.export_scene.gltf,
        ".fbx": blender.ops.export_scene.fbx,
    }
    base_path = tmp_path / f"base{suffix}"
    exporters[suffix](filepath=str(base_path))
    blender.ops.wm.read_homefile(use_empty=True)
    write_mesh(tmp_path / "other.ply", create_blob(1, 700))
    base_option = [] if suffix == ".blend" else ["--base"]
    run_cli("build", tmp_path / "other.ply", *base_option, base_path, "-o", tmp_path / "model.blend")

    blender.ops.wm.open_mainfile(filepath=str(tmp_path / "model.blend"))
    obj = blender.context.active_object
    assert blender.data.objects.keys() == ["model", "model Rig", "model Rig Joints"]
    assert len(blender.data.meshes) == 1
    mean_positions = get_world_positions(obj)
    rest_mesh = Mesh(rest_positions, object_to_mesh(create_quad_blob(blender, 0, 28)).faces)
    assert compute_distances_to_mesh(mean_positions, rest_mesh).max() < 0.3
    assert np.allclose(obj.parent.matrix_world @ obj.parent.pose.bones["Bone"].head, 0, atol=0.1)

    obj.data.shape_keys.key_blocks["base"].value = 1
    assert np.ptp(get_world_positions(obj), axis=0) == pytest.approx(np.ptp(rest_positions, axis=0), rel=0.01)
    obj.data.shape_keys.key_blocks["base"].value = 0

    obj.data.shape_keys.key_blocks["Tall"].value = 1
    offset_ranges = np.ptp(get_world_positions(obj) - mean_positions, axis=0)
    assert offset_ranges == pytest.approx([0, 0, 0.5 * np.ptp(rest_positions[:, 2])], abs=0.1)
    obj.data.shape_keys.key_blocks["Tall"].value = 0
    obj.parent.pose.bones["Bone"].scale = 2, 2, 2
    assert np.ptp(get_world_positions(obj), axis=0) == pytest.approx(2 * np.ptp(mean_positions, axis=0), rel=0.01)
