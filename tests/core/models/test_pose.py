"""Pose removal, on figures whose shapes in the rest pose are known."""

from dataclasses import replace

import numpy as np
import pytest
from figures import T_POSE, create_figure
from scipy import sparse
from scipy.spatial.distance import pdist
from scipy.spatial.transform import Rotation

from morphwright.core import BuildSettings, MorphableModel, build_model
from morphwright.core.geometry.mesh import Mesh, Part
from morphwright.core.geometry.parts import assign_parts
from morphwright.core.geometry.similarity import fit_similarity
from morphwright.core.geometry.skeleton import Skeleton, pack_weights
from morphwright.core.landmarks.carry import carry_landmarks
from morphwright.core.landmarks.specimens import Specimen
from morphwright.core.models.error_maps import make_distance_map
from morphwright.core.models.example import Example
from morphwright.core.models.pose import apply_pose_setting, is_unposed
from morphwright.core.models.scan_alignment import check_scan_matches, compute_scan_transform
from morphwright.core.models.summary import summarise_model
from morphwright.core.models.update import include_example, put_example

REMOVE = BuildSettings(pose="remove", refine=False)
# For each joint, distal first: its position, and the axis along which its limb continues.
JOINTS = {
    "left elbow": (T_POSE["left elbow"], (1, 0, 0)),
    "left shoulder": ((0.27, 0.57, 0), (1, 0, 0)),
    "right shoulder": ((-0.27, 0.57, 0), (-1, 0, 0)),
    "left knee": (T_POSE["left knee"], (0, -1, 0)),
    "neck": ((0, 0.8, 0), (0, 1, 0)),
    "tail": ((0, 0, -0.25), (0, 0, -1)),
}
WAVE = {"left elbow": (0, 0, 70), "right shoulder": (0, 0, 60), "left knee": (80, 0, 0)}
CHEER = {"left shoulder": (0, 0, 55), "right shoulder": (0, 0, -55)}


def compute_joint_weights(vertices, joint):
    origin, direction = JOINTS[joint]
    offsets = vertices - origin
    is_on_limb = np.linalg.norm(np.cross(offsets, direction), axis=1) < (0.23 if "shoulder" in joint else 0.4)
    return np.clip(0.5 + offsets @ direction / 0.12, 0, 1) * is_on_limb


def create_example(base, name, angles, scales=(1, 1, 1)):
    """Return `base` with `scales` along its axes, and linear blend skinning by the rotation vectors `angles`."""
    vertices = base.vertices * scales
    for joint in (joint for joint in JOINTS if joint in angles):
        origin = np.multiply(JOINTS[joint][0], scales)
        rotated = Rotation.from_rotvec(angles[joint], degrees=True).apply(vertices - origin) + origin
        vertices = vertices + compute_joint_weights(base.vertices, joint)[:, None] * (rotated - vertices)
    return replace(base, vertices=vertices, name=name, skeleton=None)


def add_skeleton(mesh):
    weights = np.column_stack([compute_joint_weights(mesh.vertices, joint) for joint in JOINTS])
    weights[:, 1] -= weights[:, 0].clip(max=weights[:, 1])
    weights = np.column_stack([(1 - weights.sum(axis=1)).clip(0), weights])
    endpoints = np.zeros((len(JOINTS) + 1, 2, 3))
    parents = np.r_[-1, np.zeros(len(JOINTS), int)]
    skeleton = Skeleton(("root", *JOINTS), parents, endpoints, mesh.vertices, *pack_weights(sparse.csr_array(weights)))
    return replace(mesh, skeleton=skeleton)


def compute_shape_errors(actual, expected):
    return np.linalg.norm(fit_similarity(actual, expected)(actual) - expected, axis=1)


@pytest.fixture(scope="module")
def base():
    return create_figure("t-pose", 0.06)


@pytest.fixture(scope="module")
def meshes(base):
    return [base, create_example(base, "deep", WAVE, (1, 1, 1.3)), create_example(base, "tall", CHEER, (1, 1.2, 1))]


@pytest.fixture(scope="module")
def model(meshes):
    return build_model(meshes, 0, REMOVE)


def assert_has_rest_shapes(model, base):
    for example, scales in zip(model.examples[1:], [(1, 1, 1.3), (1, 1.2, 1)], strict=True):
        assert compute_shape_errors(example.posed_vertices, base.vertices * scales).max() > 0.4
        errors = compute_shape_errors(example.vertices, base.vertices * scales)
        assert errors.mean() < 0.015 and errors.max() < 0.06


def test_unposed_examples_have_their_own_rest_shapes(model, base):
    assert_has_rest_shapes(model, base)
    assert "pose removed from 2 examples" in summarise_model(model).splitlines()[0]
    assert "segments of the match" in str(model.examples[1].fit)


def test_unposed_examples_stand_on_the_floor_of_the_base(base):
    flat_soled = base.with_vertices(np.maximum(base.vertices, [-np.inf, -1.17, -np.inf]))
    examples = [create_example(flat_soled, "posed", WAVE, (1, scale, 1)) for scale in (0.8, 1.3)]
    model = build_model([flat_soled, *examples], 0, REMOVE)
    for example in model.examples:
        for is_on_side in (base.vertices[:, 0] > 0, base.vertices[:, 0] < 0):
            assert example.vertices[is_on_side, 1].min() == pytest.approx(-1.17, abs=0.02)


def test_default_removes_poses_only_for_a_rigged_base(meshes, base):
    assert not any(map(is_unposed, build_model(meshes, 0).examples))
    rigged_meshes = [add_skeleton(base), *meshes[1:]]
    assert not any(map(is_unposed, build_model(rigged_meshes, 0, BuildSettings(pose="keep")).examples))
    rigged_model = build_model(rigged_meshes, 0)
    assert_has_rest_shapes(rigged_model, base)
    assert "segments of the rig" in str(rigged_model.examples[1].fit)


def test_example_with_limbs_at_rest_keeps_the_carriage_of_its_neck(base):
    mesh = create_example(base, "stooping", {"neck": (30, 0, 0)}, (1, 1.1, 1.2))
    example = build_model([base, mesh], 0, replace(REMOVE, floor=False)).examples[1]
    assert compute_shape_errors(example.vertices, mesh.vertices).max() < 1e-5
    assert "already in the base's pose" in example.fit.notes


def test_saved_model_still_relates_each_example_to_its_scan(model, meshes, tmp_path):
    model.save(tmp_path / "model.npz")
    loaded = include_example(MorphableModel.load(tmp_path / "model.npz"), 2, False)
    landmarks = carry_landmarks(loaded, Specimen("points", meshes[0].vertices[::200]))
    for index, mesh in enumerate(meshes):
        np.testing.assert_allclose(loaded.examples[index].registered, mesh.vertices, atol=1e-5)
        np.testing.assert_allclose(landmarks.specimens[index].points, mesh.vertices[::200], atol=1e-5)
        assert compute_shape_errors(make_distance_map(loaded, index).vertices, mesh.vertices).max() < 1e-5
        check_scan_matches(loaded, index, mesh)
        aligned_scan = compute_scan_transform(loaded, index)(mesh.vertices)
        np.testing.assert_allclose(loaded.examples[index].posed_vertices, aligned_scan, atol=1e-5)
    assert_has_rest_shapes(loaded, meshes[0])


def test_added_example_is_unposed_too(meshes):
    assert_has_rest_shapes(put_example(build_model(meshes[:2], 0, REMOVE), meshes[2]), meshes[0])


def test_resume_applies_a_changed_pose_setting(model, meshes):
    kept = build_model(meshes, 0, replace(REMOVE, pose="keep"), resume=model)
    assert "pose removed" not in summarise_model(kept)
    assert compute_shape_errors(kept.examples[1].vertices, meshes[1].vertices).max() < 0.03
    assert_has_rest_shapes(build_model(meshes, 0, REMOVE, resume=kept), meshes[0])


@pytest.mark.parametrize("base_scale", [1, 1e-3], ids=["present_in_base", "collapsed_in_base"])
def test_part_next_to_a_joint_follows_its_limb_and_keeps_its_shape(base, base_scale):
    corners = 0.04 * np.array([[1, 0, -1], [-1, 0, -1], [0, 0, 1], [0, 2, 0]])
    faces = np.vstack([base.faces, len(base.vertices) + np.array([[0, 2, 1], [0, 1, 3], [1, 2, 3], [2, 0, 3]])])
    labels = np.r_[np.zeros(len(base.vertices), int), np.ones(4, int)]
    with_part, reference = (
        assign_parts(Mesh(np.vstack([base.vertices, scale * corners + [0.68, 0.66, 0]]), faces), labels, (Part("pad"),))
        for scale in (1, base_scale)
    )
    posed = create_example(with_part, "posed", WAVE)
    examples = (Example("base", reference.vertices), Example("posed", posed.vertices))
    actual = apply_pose_setting(reference, examples, 0, REMOVE)[1].vertices
    assert compute_shape_errors(actual, with_part.vertices)[-4:].max() < 0.04
    np.testing.assert_allclose(pdist(actual[-4:]), pdist(corners), rtol=0.05)


def test_long_tail_is_not_turned_through_the_floor():
    figure = create_figure("t-pose", 0.06, has_tail=True)
    tail_weights = compute_joint_weights(figure.vertices, "tail")
    long_tailed = figure.with_vertices(
        figure.vertices + np.outer(tail_weights * (figure.vertices[:, 2] + 0.25), [0, 0, 1.6])
    )
    reference = create_example(figure, "base", {"tail": (-70, 0, 0)})
    reference = reference.with_vertices(np.maximum(reference.vertices, [-np.inf, -1.17, -np.inf]))
    examples = (
        Example("base", reference.vertices),
        Example("posed", create_example(long_tailed, "posed", CHEER).vertices),
    )
    actual = apply_pose_setting(reference, examples, 0, REMOVE)[1].vertices
    assert compute_shape_errors(actual, long_tailed.vertices).max() < 0.25
