"""Skeletons on meshes, joint regression, and the adaptation of bones to other shapes."""

from dataclasses import replace

import numpy as np
import pytest

from morphwright.core.geometry.join import join_meshes
from morphwright.core.geometry.joint_regression import fit_joint_regressor
from morphwright.core.geometry.leg_constraints import IkChain, anchor_foot_joints, constrain_leg_bends
from morphwright.core.geometry.primitives import sphere
from morphwright.core.geometry.rest_pose import restore_rest_pose
from morphwright.core.geometry.retargeting import BoneRoles, classify_bones, compute_limb_scale_offsets
from morphwright.core.geometry.skeleton import Skeleton
from morphwright.core.models.parameters import ReferenceParameters
from morphwright.core.models.reference import refine_reference, select_reference
from morphwright.core.registration.constraints import Controls


def add_two_bones(mesh):
    """Return `mesh` with weights that are linear in Z."""
    upper_weights = (mesh.vertices[:, 2] + 4) / 8
    weights = np.column_stack([1 - upper_weights, upper_weights])
    bone_indices = np.tile([0, 1], (len(weights), 1))
    endpoints = np.array([[[0, 0, -1], [0, 0, 0]], [[0, 0, 0], [0, 0, 1.0]]])
    skeleton = Skeleton(("lower", "upper"), np.array([-1, 0]), endpoints, mesh.vertices, bone_indices, weights)
    return replace(mesh, skeleton=skeleton)


@pytest.mark.parametrize("seed", range(3))
def test_regressor_reproduces_affine_maps(seed):
    rng = np.random.default_rng(seed)
    mesh = sphere(200)
    points = rng.normal(0, 0.7, (10, 3))
    matrix = rng.normal(size=(3, 3))
    actual = fit_joint_regressor(mesh, points) @ (mesh.vertices @ matrix + 1)
    np.testing.assert_allclose(actual, points @ matrix + 1, atol=2e-3)


def test_joint_follows_its_own_limb_and_not_the_next():
    limb = sphere(200)
    limb = limb.with_vertices(limb.vertices * [0.1, 0.1, 1])
    mesh = join_meshes([limb, limb.with_vertices(limb.vertices + np.array([0.4, 0, 0]))], "limbs")
    displacements = np.repeat([0.0, 1.0], len(limb.vertices))
    actual = fit_joint_regressor(mesh, np.array([[0, 0, 0.3], [0.4, 0, 0.3]])) @ displacements
    np.testing.assert_allclose(actual, [0, 1], atol=0.01)


def test_limb_scale_ignores_the_upper_body_and_a_lift():
    vertices = np.outer(np.linspace(0, 2, 21), [0, 1, 0])
    heights = np.interp(vertices[:, 1], [0, 1, 2], [0, 0.6, 3]) + 5
    offsets = (np.outer(heights, [0, 1, 0]) - vertices)[None]
    actual = compute_limb_scale_offsets(vertices, vertices[::5], offsets, offsets[:, ::5], np.array([0, 1, 0]))
    assert actual == pytest.approx([-0.4])


def test_root_and_foot_target_keep_their_direction():
    # A root, a thigh, a shin with IK, and its target.
    endpoints = np.array([[0, 0.1], [2, 1], [1, 0], [0, -0.2]])[..., None] * np.ones(3)
    is_shin, is_target = np.eye(4, dtype=bool)[2:]
    roles = classify_bones(
        np.array([-1, 0, 1, 0]),
        endpoints,
        is_connected=is_shin,
        is_translated=is_target,
        is_effector=is_shin,
        is_tracking=np.zeros(4, bool),
        shares_scale=np.zeros(4, bool),
    )
    assert roles.keeps_direction.tolist() == roles.takes_limb_scale.tolist() == [True, False, False, True]


@pytest.mark.parametrize("seed", range(3))
def test_leg_keeps_its_hinge_axes_and_its_bend_direction(seed):
    # A hip that twists about X, a thigh, and a shin whose knee points to +Y.
    joints = np.array([[0, 0, 0], [0.2, 0, 0], [0.2, 0.1, -0.5], [0.2, 0, -1]])
    endpoints = np.stack([joints[:-1], joints[1:]], axis=1)
    joint_offsets = np.random.default_rng(seed).uniform(-0.08, 0.08, joints.shape)
    joint_offsets[2, 1] -= 0.3
    offsets = np.stack([joint_offsets[:-1], joint_offsets[1:]], axis=1)[None]
    chain = IkChain(np.arange(3), np.array([[1, 0, 1], [1, 1, 0], [0, 1, 1]], bool))
    fitted = endpoints + constrain_leg_bends(sphere(50), endpoints, offsets, [chain], np.array([0, 0, 1]))[0]
    np.testing.assert_allclose(fitted[:-1, 1], fitted[1:, 0])
    np.testing.assert_allclose(fitted[[0, 2], 1], (joints + joint_offsets)[[1, 3]])
    hip, thigh, shin = fitted[:, 1] - fitted[:, 0]
    np.testing.assert_allclose([*hip[1:], shin[0]], 0, atol=1e-12)
    assert np.cross(shin, thigh)[0] == pytest.approx(0.1, abs=0.04)


def test_foot_pivots_about_the_centre_of_its_footprint():
    mesh = sphere(1000)
    up = np.array([0, 0, 1.0])
    # A root and a foot. Only the front of the sole grows.
    endpoints = np.array([[[0, 0, -1], [0, 0, 0]], [[0, 0, -0.9], [0, 0.1, -0.9]]])
    roles = BoneRoles(np.ones(2, bool), np.ones(2, bool), np.array([True, False]))
    vertex_offsets = np.outer(mesh.vertices[:, 1] > 0, [0, 0.4, 0])[None]
    offsets = anchor_foot_joints(mesh, vertex_offsets, endpoints, np.zeros((1, 2, 2, 3)), roles, up, np.zeros(1))
    np.testing.assert_allclose(offsets[0, :, 0], [[0, 0, 0], [0, 0.2, 0]], atol=0.05)


def test_weights_survive_refinement():
    mesh = refine_reference(add_two_bones(sphere(20)), Controls())[0]
    assert len(mesh.vertices) > 200
    expected = add_two_bones(mesh).skeleton.weights
    np.testing.assert_allclose(mesh.skeleton.weight_matrix.toarray(), expected, atol=1e-6)


def test_rest_pose_moves_the_pins_unless_the_mesh_was_edited():
    rest = add_two_bones(sphere(50))
    vertices = rest.vertices * [2, 1, 1]
    pins = np.array([vertices[7], [np.nan] * 3])
    posed = replace(rest, vertices=vertices, pins=pins, skeleton=replace(rest.skeleton, posed_vertices=vertices))
    restored = restore_rest_pose(posed)
    np.testing.assert_allclose(restored.vertices, rest.vertices)
    np.testing.assert_allclose(restored.pins, [rest.vertices[7], [np.nan] * 3], atol=1e-6)
    edited = posed.with_vertices(2 * vertices)
    assert restore_rest_pose(edited) is edited


def test_the_only_rigged_example_is_the_base():
    mesh = sphere(50)
    assert select_reference([mesh, mesh, add_two_bones(mesh.with_vertices(mesh.vertices * [1, 2, 1])), mesh]) == 2


def test_rigged_example_outside_the_candidate_subset_is_the_base(monkeypatch):
    monkeypatch.setattr("morphwright.core.models.reference.REFERENCE", ReferenceParameters(max_candidate_count=2))
    mesh = sphere(50)
    assert select_reference([mesh, mesh, add_two_bones(mesh), mesh]) == 2
