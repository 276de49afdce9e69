"""The Morph To operator on a target with the source's vertex count."""

import numpy as np
import pytest
import trimesh
from scenes import create_quad_blob, get_world_positions, select_objects
from shapes import create_blob

from morphwright.core.geometry.mesh import Mesh

pytest.importorskip("bpy")
from morphwright.addon.scene.read import object_to_mesh
from morphwright.addon.scene.write import mesh_to_object


def test_target_with_permuted_vertices_is_registered_without_fold_overs(addon):
    source = create_blob(0, 800)
    target = create_blob(1, 800)
    permutation = np.random.default_rng(0).permutation(800)
    permuted_target = Mesh(target.vertices[permutation], np.argsort(permutation)[target.faces], name="target")
    source_object = mesh_to_object(source)
    select_objects(addon, mesh_to_object(permuted_target), source_object)
    addon.ops.morphwright.morph_to()
    source_object.data.shape_keys.key_blocks["target"].value = 0.5
    blended = object_to_mesh(source_object)
    assert np.linalg.norm(blended.vertices - (source.vertices + target.vertices) / 2, axis=1).max() < 0.2
    assert (np.vecdot(blended.face_normals, target.face_normals) > 0.5).all()


def test_target_with_the_same_topology_is_reproduced_exactly(addon):
    source_object = create_quad_blob(addon, 0)
    target_object = create_quad_blob(addon, 1, location=(5, 0, 0))
    select_objects(addon, target_object, source_object)
    addon.ops.morphwright.morph_to()
    actual = get_world_positions(source_object)
    expected = get_world_positions(target_object)
    _, _, mean_squared_distance = trimesh.registration.procrustes(
        actual - actual.mean(axis=0), expected - expected.mean(axis=0), scale=False
    )
    assert mean_squared_distance < 1e-9
