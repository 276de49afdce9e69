"""The global initialisation: registration across poses and proportions."""

from dataclasses import replace
from functools import cache

import numpy as np
import perturbations
import pytest
from figures import EXTREMITIES, POSES, compute_extremity_errors, create_figure
from scipy.spatial.distance import cdist
from shapes import compute_distances_to_mesh, create_blob, create_cross
from suites import load_suite_mesh, transfer_markers

from morphwright.core import BuildSettings, Controls, build_model, warp
from morphwright.core.errors import Cancelled
from morphwright.core.geometry.clean import clean_mesh
from morphwright.core.geometry.primitives import sphere
from morphwright.core.registration.initialisation.surface_graph import SurfaceGraph
from morphwright.core.registration.pipeline import register_target
from morphwright.core.registration.result import RegistrationMethod
from morphwright.core.registration.template import Template

# A hand or a foot is 0.15 wide, and the nearest wrong one is 0.6 away.
MAX_EXTREMITY_ERROR = 0.15


@cache
def get_figure_template():
    return Template(create_figure("t-pose"))


def test_geodesic_distances_on_a_sphere_are_proportional_to_the_angles():
    graph = SurfaceGraph.from_mesh(clean_mesh(sphere(3000)))
    angles = np.arccos(np.clip(graph.points[: len(graph.distances)] @ graph.points.T, -1, 1))
    assert np.abs(graph.distances - angles / (np.pi / 2)).mean() < 0.02


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("pose", ["raised arms", "kick"])
def test_extremities_match_in_any_pose_orientation_and_units(pose, seed):
    figure = create_figure(pose, 0.045)
    transform = perturbations.sample_random_transform(figure, np.random.default_rng(seed), 30)
    result = register_target(get_figure_template(), perturbations.transform_mesh(figure, transform))
    assert result.fit.method is RegistrationMethod.GLOBAL
    assert compute_extremity_errors(transform.inverse()(result.mesh.vertices), pose).max() < MAX_EXTREMITY_ERROR
    assert result.pose.scale == pytest.approx(30, rel=0.1)


def test_point_cloud_in_another_pose_is_matched():
    cloud = perturbations.sample_point_cloud(create_figure("kick", 0.045), np.random.default_rng(0))
    vertices = register_target(get_figure_template(), cloud).mesh.vertices
    assert compute_extremity_errors(vertices, "kick").max() < MAX_EXTREMITY_ERROR


def test_similar_shapes_skip_the_global_stage():
    assert warp(create_blob(0), create_blob(1, 1100)).fit.method is RegistrationMethod.SURFACE


def test_equally_good_matches_are_reported_as_a_poor_fit():
    fit = warp(create_cross(3000, 1.5, [0, 1]), create_cross(3300, 6, [0, 2])).fit
    assert fit.ambiguity > 0.7
    assert "POOR FIT" in str(fit)
    assert "in doubt: " in str(fit)


@pytest.mark.parametrize("tip", [(7, 0, 0), (-7, 0, 0), (0, 0, 7), (0, 0, -7)])
def test_one_pin_selects_among_equally_good_matches(tip):
    template = replace(create_cross(3000, 1.5, [0, 1]), pins=np.array([[2.5, 0, 0]]))
    vertices = warp(template, replace(create_cross(3300, 6, [0, 2]), pins=np.array([tip], float))).mesh.vertices
    opposite_tip = vertices[template.vertices[:, 0].argmin()]
    assert np.linalg.norm(opposite_tip + tip) < 2


def test_the_reported_pin_selects_the_other_match():
    template = create_cross(3000, 1.5, [0, 1])
    target = create_cross(3300, 6, [0, 2])
    first = warp(template, target)
    source_pin, target_pin = np.reshape(first.fit.alternative_pin, (2, 1, 3))
    assert f"pins ({source_pin[0, 0]:.5g}, " in str(first.fit)
    second = warp(replace(template, pins=source_pin), replace(target, pins=target_pin))
    assert np.linalg.norm(second.mesh.vertices - first.mesh.vertices, axis=1).mean() > 1
    assert second.fit.coverage > 0.9


def paint_arm(mesh, direction):
    """Return `mesh` in grey, with the arm along `direction` in red."""
    is_painted = mesh.vertices @ direction > 0.8 * np.linalg.norm(mesh.vertices, axis=1)
    return replace(mesh, colours=np.where(is_painted[:, None], (0.8, 0.02, 0.02), 0.5))


@pytest.mark.parametrize("direction", [(-1, 0, 0), (0, 0, 1)])
def test_colour_selects_among_equally_good_matches(direction):
    template = paint_arm(create_cross(3000, 1.5, [0, 1]), (1, 0, 0))
    result = warp(template, paint_arm(create_cross(3300, 6, [0, 2]), direction))
    assert result.fit.method is RegistrationMethod.GLOBAL
    assert result.mesh.vertices[template.vertices[:, 0].argmax()] @ direction > 5


def test_tips_of_a_figure_are_found():
    graph = SurfaceGraph.from_mesh(clean_mesh(create_figure("kick")))
    tips = graph.normalisation.inverse()(graph.points[graph.extremities.indices])
    joints = np.array([POSES["kick"][name] for name in EXTREMITIES])
    assert cdist(joints, tips).min(axis=1).max() < 0.12


def test_a_protrusion_that_the_target_lacks_shrinks_into_the_surface():
    template = create_figure("t-pose", has_tail=True)
    target = create_figure("kick", 0.045)
    vertices = warp(template, target).mesh.vertices
    tail = vertices[template.vertices[:, 2] < -0.3]
    assert compute_distances_to_mesh(tail, target).max() < 0.08
    assert np.linalg.norm(tail - (0, 0, -0.2), axis=1).mean() < 0.3


def test_a_masked_protrusion_keeps_its_length():
    template = create_figure("t-pose", has_tail=True)
    is_tail = template.vertices[:, 2] < -0.3
    vertices = warp(template, create_figure("kick", 0.045), controls=Controls(mask=1.0 * is_tail)).mesh.vertices
    assert np.linalg.norm(np.ptp(vertices[is_tail], axis=0)) > 0.5


def test_the_global_stage_can_be_cancelled():
    messages = []

    def cancel_on_second_report(status):
        messages.append(status.label)
        if sum("parts" in message for message in messages) == 2:
            raise Cancelled

    with pytest.raises(Cancelled):
        register_target(get_figure_template(), create_figure("kick", 0.045), cancel_on_second_report)


def test_build_reaches_a_distant_example_through_a_similar_one(dataset_directory):
    """Character 12 has a huge head and is posed. The base reaches only character 4, which is its T-pose."""
    meshes, markers = zip(
        *(load_suite_mesh(dataset_directory / "characters", index) for index in (0, 4, 12)), strict=False
    )
    model = build_model(meshes, 0, BuildSettings(refine=False))
    assert compute_marker_error(meshes[0], markers[0], model.examples[2].registered, meshes[2], markers[2]) < 6


def test_build_and_match_follow_the_pose():
    examples = [create_figure("t-pose"), create_figure("raised arms", 0.045), create_figure("kick", 0.045)]
    model = build_model(examples, 0, BuildSettings(refine=False))
    for example, pose in zip(model.examples, POSES, strict=True):
        assert compute_extremity_errors(example.registered, pose).max() < MAX_EXTREMITY_ERROR
    result = model.match(create_figure("kick", 0.05))
    assert compute_extremity_errors(result.mesh.vertices, "kick").max() < MAX_EXTREMITY_ERROR


TARGET_COUNTS = {"animals": 15, "animals-posed": 15, "characters": 15, "humans-posed": 11, "hands": 11, "vehicles": 15}
SUITE_FAILURES = {
    ("animals-posed", 8): "measured error 11.0",
    ("characters", 6): "measured error 7.2",
    ("characters", 7): "measured error 6.5",
    ("characters", 11): "measured error 9.3",
    ("characters", 12): "measured error 16.7",
    ("characters", 13): "measured error 13.0",
}
SUITE_CASES = [
    pytest.param(
        suite, index, marks=[pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True)] if reason else []
    )
    for suite, target_count in TARGET_COUNTS.items()
    for index in range(1, target_count + 1)
    for reason in [SUITE_FAILURES.get((suite, index))]
]


def compute_marker_error(source, source_markers, vertices, target, expected):
    """Return the mean straight-line marker error, in percent of the square root of the target's area."""
    is_present = np.isfinite(source_markers + expected).all(axis=1)
    actual = transfer_markers(source, source_markers[is_present], vertices)
    return 100 * np.linalg.norm(actual - expected[is_present], axis=1).mean() / np.sqrt(target.face_areas.sum())


@cache
def load_template(suite_directory):
    return Template(load_suite_mesh(suite_directory, 0)[0])


@pytest.mark.parametrize(("suite", "target_index"), SUITE_CASES)
def test_no_part_is_matched_wrongly_on_the_suites(dataset_directory, suite, target_index):
    source, source_markers = load_suite_mesh(dataset_directory / suite, 0)
    target, expected = load_suite_mesh(dataset_directory / suite, target_index)
    vertices = register_target(load_template(dataset_directory / suite), target).mesh.vertices
    assert compute_marker_error(source, source_markers, vertices, target, expected) < 6
