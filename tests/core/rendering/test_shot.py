"""The placement, the poses and the timing of a shot."""

from dataclasses import replace

import numpy as np
import pytest
from rods import create_rod, curl_points
from scipy.spatial.transform import Rotation
from shapes import compute_distances_to_mesh, create_blob

from morphwright.core.geometry.provenance import CoordinateFrame
from morphwright.core.geometry.rest_pose import transfer_pose
from morphwright.core.geometry.skeleton import Skeleton
from morphwright.core.models.example import Example
from morphwright.core.models.pca_model import compute_pca_model
from morphwright.core.rendering.interpolation import interpolate_examples
from morphwright.core.rendering.settings import ShotSettings
from morphwright.core.rendering.shot import build_shot, make_shot_timeline

ROD = create_rod()


def test_second_mesh_is_upright_on_the_floor_and_keeps_its_size_and_tilt():
    first = replace(create_blob(0, 300), colours=np.full((300, 3), 0.5))
    upright = create_blob(0, 340)
    upright = upright.with_vertices(1.5 * Rotation.from_euler("x", 10, degrees=True).apply(upright.vertices.copy()))
    # The file has Y up, and its mesh faces sideways, far from the origin.
    stored_vertices = Rotation.from_euler("zx", [90, -90], degrees=True).apply(upright.vertices.copy()) + 20
    second = replace(upright.with_vertices(stored_vertices), frame=CoordinateFrame("Y"))
    shot = build_shot([first, second], ShotSettings(), base=0)
    assert shot.shapes[0, :300] == pytest.approx(first.vertices)
    assert shot.shapes[..., 2].min(axis=1) == pytest.approx(first.vertices[:, 2].min())
    last = shot.shapes[-1] - shot.shapes[-1].min(axis=0) + upright.vertices.min(axis=0)
    assert compute_distances_to_mesh(last, upright).mean() < 0.005 * upright.diagonal


def test_rigged_meshes_are_shown_in_their_poses():
    weights = np.ones((len(ROD.vertices), 1))
    skeleton = Skeleton(("Bone",), np.array([-1]), np.zeros((1, 2, 3)), ROD.vertices, 0 * weights.astype(int), weights)
    poses = [curl_points(ROD.vertices, degrees) for degrees in (30, 200)]
    meshes = [replace(ROD, vertices=pose, skeleton=replace(skeleton, posed_vertices=pose)) for pose in poses]
    assert build_shot(meshes, ShotSettings()).shapes[[0, -1]] == pytest.approx(np.array(poses))


def test_points_near_a_mesh_follow_its_pose():
    points = ROD.vertices[50:-50] * (1, 1.5, 1.5) + (0.004, 0, 0)
    assert transfer_pose(ROD, curl_points(ROD.vertices, 240), points) == pytest.approx(
        curl_points(points, 240), abs=0.004
    )


def test_steps_between_examples_keep_the_length_of_a_curling_rod():
    examples = [Example("straight", ROD.vertices), Example("curled", curl_points(ROD.vertices, 240))]
    meshes = interpolate_examples(compute_pca_model(ROD, examples, keep_size=True), 0, 1, 5)
    assert [mesh.face_areas.sum() for mesh in meshes] == pytest.approx([ROD.face_areas.sum()] * 5, rel=0.01)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (ShotSettings(1, 0.25), [0, 0, 0.15625, 0.5, 0.84375, 1, 1]),
        (ShotSettings(0.5, 0.25, "linear", loop=True), [0, 0, 0.5, 1, 1, 1.5]),
    ],
)
def test_progress_is_held_and_eased_and_a_loop_repeats_no_frame(settings, expected):
    assert make_shot_timeline(2, settings, 4).compute_frame_values()[:, 0] == pytest.approx(expected)
