"""Marker accuracy on the public suites, for clean and for perturbed targets.

Marker errors are in percent of the template's diagonal. Each case that misses its bound is a strict xfail, listed with
its measured value in the table above its test.
"""

from dataclasses import dataclass, replace
from functools import cache
from itertools import product

import numpy as np
import perturbations
import pytest
from scipy.spatial import KDTree
from shapes import compute_distances_to_mesh
from suites import compute_marker_errors, load_suite_mesh, transfer_markers

from morphwright.core.models.build import build_model
from morphwright.core.registration.pipeline import initialise_registration, register_target
from morphwright.core.registration.template import Template
from morphwright.core.settings import BuildSettings

# The bound on a perturbed target's mean marker error, as a ratio to the clean target's.
MAX_ERROR_RATIO = 1.15
SUITES = ("faces", "bodies", "femurs", "teeth", "painted")
TARGET_INDICES = range(1, 6)

# Name -> suite, scale factor and whether the transform is a reflection.
SIMILARITIES = {
    "small_teeth": ("teeth", 1e-3, False),
    "large_mirrored_teeth": ("teeth", 1e3, True),
    "large_mirrored_femurs": ("femurs", 40, True),
    "small_bodies": ("bodies", 0.01, False),
}
DEFECTS = {
    "triangle_soup": perturbations.make_triangle_soup,
    "random_winding": perturbations.randomise_winding,
    "reversed_winding": perturbations.reverse_winding,
    "degenerate_faces": perturbations.add_duplicate_and_degenerate_faces,
    "non_manifold_vertices": perturbations.add_non_manifold_vertices,
    "outlier_components": perturbations.add_outlier_components,
    "non_finite_vertices": perturbations.set_non_finite_vertices,
    "noise": perturbations.add_noise,
    "point_cloud": perturbations.sample_point_cloud,
}
OCCLUSIONS = {"holes": perturbations.cut_holes, "crop": perturbations.crop_mesh}
# Name -> direction of the tip, distance from the tip to the joint in body heights, and rotation axis.
LIMBS = {
    "arm": ([1, 0, 0], 0.36, [0, 0, 1]),
    "forearm": ([-1, 0, 0], 0.24, [0, 1, 0]),
    "knee": ([0.2, -1, 0], 0.33, [1, 0, 0]),
    "leg": ([0.2, -1, 0], 0.5, [0, 0, 1]),
}


def parametrise_product(expected_failures, **values_by_name):
    """Return a mark that runs a test on the Cartesian product of `values_by_name`.

    `expected_failures` maps a tuple of arguments to the reason for its strict xfail.
    """
    cases = list(product(*values_by_name.values()))
    assert set(expected_failures) <= set(cases)
    marks = {
        case: pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True)
        for case, reason in expected_failures.items()
    }
    parameters = [pytest.param(*case, marks=marks.get(case, ())) for case in cases]
    return pytest.mark.parametrize(tuple(values_by_name), parameters)


@cache
def load_template(suite_directory):
    return Template(load_suite_mesh(suite_directory, 0)[0])


@cache
def register_clean_target(suite_directory, target_index):
    target, _ = load_suite_mesh(suite_directory, target_index)
    return register_target(load_template(suite_directory), target)


@cache
def compute_clean_errors(suite_directory, target_index):
    _, markers = load_suite_mesh(suite_directory, target_index)
    vertices = register_clean_target(suite_directory, target_index).mesh.vertices
    return compute_marker_errors(suite_directory, vertices, markers)


@dataclass(frozen=True)
class PartialScanResult:
    """The registration of a template with M markers and V vertices to a partial scan.

    Attributes:
        errors: (M,) marker errors.
        is_observed: (M,) true for the markers that lie on the scan.
        guessed: (V,) the registration's mask of unobserved vertices.
        scan_distances: (V,) from the registration of the complete target to the scan, as fractions of its diagonal.
    """

    errors: np.ndarray
    is_observed: np.ndarray
    guessed: np.ndarray
    scan_distances: np.ndarray


@cache
def register_partial_scan(suite_directory, occlusion, target_index):
    target, markers = load_suite_mesh(suite_directory, target_index)
    scan = OCCLUSIONS[occlusion](target, np.random.default_rng(target_index))
    if target.colours is not None:
        scan = replace(scan, colours=target.colours[KDTree(target.vertices).query(scan.vertices)[1]])
    result = register_target(load_template(suite_directory), scan)
    clean_vertices = register_clean_target(suite_directory, target_index).mesh.vertices
    return PartialScanResult(
        errors=compute_marker_errors(suite_directory, result.mesh.vertices, markers),
        is_observed=compute_distances_to_mesh(markers, scan) < 0.004 * target.diagonal,
        guessed=result.guessed,
        scan_distances=compute_distances_to_mesh(clean_vertices, scan) / target.diagonal,
    )


@pytest.mark.parametrize(
    ("suite", "peer_error"), [("faces", 0.769), ("bodies", 1.02), ("femurs", 0.899), ("teeth", 2.2), ("painted", 0.3)]
)
def test_marker_error_is_below_that_of_the_best_peer(dataset_directory, suite, peer_error):
    suite_directory = dataset_directory / suite
    assert np.mean([compute_clean_errors(suite_directory, index) for index in TARGET_INDICES]) < peer_error
    assert np.mean([register_clean_target(suite_directory, index).fit.folds for index in TARGET_INDICES]) < 0.0005


SIMILARITY_FAILURES = {}


@parametrise_product(SIMILARITY_FAILURES, similarity=SIMILARITIES, target_index=TARGET_INDICES)
def test_similarity_transform_is_recovered_and_reported(dataset_directory, similarity, target_index):
    suite, scale, is_reflection = SIMILARITIES[similarity]
    suite_directory = dataset_directory / suite
    target, markers = load_suite_mesh(suite_directory, target_index)
    rng = np.random.default_rng(target_index - 1)
    transform = perturbations.sample_random_transform(target, rng, scale, is_reflection)
    result = register_target(load_template(suite_directory), perturbations.transform_mesh(target, transform))
    errors = compute_marker_errors(suite_directory, transform.inverse()(result.mesh.vertices), markers)
    error_ratio = errors.mean() / compute_clean_errors(suite_directory, target_index).mean()
    assert error_ratio < MAX_ERROR_RATIO
    assert ("mirrored" in result.fit.notes) == is_reflection
    assert any(note.startswith("scaled by") for note in result.fit.notes)


@pytest.mark.parametrize("suite", ["faces", "bodies"])
def test_symmetric_shape_is_not_reflected(dataset_directory, suite):
    results = [register_clean_target(dataset_directory / suite, index) for index in TARGET_INDICES]
    assert not any(result.pose.is_reflection for result in results)


@pytest.mark.parametrize(("template_index", "target_index"), [(9, 12), (3, 8), (8, 5), (12, 7), (6, 12)])
def test_mirrored_tooth_of_another_species_is_reflected(dataset_directory, template_index, target_index):
    template, target = (
        load_suite_mesh(dataset_directory / "teeth", index)[0] for index in (template_index, target_index)
    )
    for is_reflection in (False, True):
        transform = perturbations.sample_random_transform(target, np.random.default_rng(0), 1, is_reflection)
        problem = initialise_registration(Template(template), perturbations.transform_mesh(target, transform))
        assert problem.target_to_working.is_reflection == is_reflection


@parametrise_product({}, min_depth=[-10, 6], target_index=(24, 26, 27))
def test_face_from_forehead_to_chin_is_aligned_upright(dataset_directory, min_depth, target_index):
    head, _ = load_suite_mesh(dataset_directory / "faces", target_index)
    face = perturbations.remove_vertices(head, (np.abs(head.vertices[:, 1]) > 8) | (head.vertices[:, 2] < min_depth))
    transform = perturbations.sample_random_transform(face, np.random.default_rng(target_index), 0.01)
    template = load_template(dataset_directory / "faces")
    problem = initialise_registration(template, perturbations.transform_mesh(face, transform))
    np.testing.assert_allclose(transform.compose(problem.target_to_working).rotation, np.eye(3), atol=0.25)


DEFECT_FAILURES = {}


@parametrise_product(DEFECT_FAILURES, defect=DEFECTS, target_index=TARGET_INDICES)
def test_mesh_defect_does_not_increase_the_error(dataset_directory, defect, target_index):
    suite_directory = dataset_directory / "femurs"
    target, markers = load_suite_mesh(suite_directory, target_index)
    scan = DEFECTS[defect](target, np.random.default_rng(target_index))
    result = register_target(load_template(suite_directory), scan)
    errors = compute_marker_errors(suite_directory, result.mesh.vertices, markers)
    error_ratio = errors.mean() / compute_clean_errors(suite_directory, target_index).mean()
    assert error_ratio < MAX_ERROR_RATIO
    assert not result.fit.faults


OBSERVED_REGION_FAILURES = {
    ("faces", "holes", 5): "measured error ratio 1.21",
    ("faces", "crop", 2): "measured error ratio 1.37",
    ("femurs", "crop", 4): "measured error ratio 1.20",
    ("teeth", "crop", 1): "measured error ratio 1.15",
    ("painted", "holes", 4): "measured error ratio 1.84",
    ("painted", "crop", 1): "measured error ratio 1.16",
    ("painted", "crop", 3): "measured error ratio 1.16",
    ("painted", "crop", 5): "measured error ratio 1.23",
}


@parametrise_product(OBSERVED_REGION_FAILURES, suite=SUITES, occlusion=OCCLUSIONS, target_index=TARGET_INDICES)
def test_partial_scan_keeps_the_accuracy_of_the_observed_region(dataset_directory, suite, occlusion, target_index):
    """For an open template, this also checks that the scan's cut edge does not attract the template's boundary."""
    result = register_partial_scan(dataset_directory / suite, occlusion, target_index)
    clean_errors = compute_clean_errors(dataset_directory / suite, target_index)
    error_ratio = result.errors[result.is_observed].mean() / clean_errors[result.is_observed].mean()
    assert error_ratio < MAX_ERROR_RATIO


UNOBSERVED_REGION_FAILURES = {
    ("faces", "crop", 5): "measured error 4.55%",
    ("femurs", "crop", 4): "measured error 3.06%",
    ("teeth", "crop", 1): "measured error 5.91%",
    ("teeth", "crop", 2): "measured error 3.47%",
    ("teeth", "crop", 3): "measured error 3.28%",
    ("painted", "crop", 1): "measured error 4.23%",
}


@parametrise_product(UNOBSERVED_REGION_FAILURES, suite=SUITES, occlusion=OCCLUSIONS, target_index=TARGET_INDICES)
def test_partial_scan_is_completed_without_collapse_or_spikes(dataset_directory, suite, occlusion, target_index):
    result = register_partial_scan(dataset_directory / suite, occlusion, target_index)
    if result.is_observed.all():
        pytest.skip("no marker lies in the removed region")
    unobserved_error = result.errors[~result.is_observed].mean()
    assert unobserved_error < 3


UNOBSERVED_MASK_FAILURES = {}


@parametrise_product(UNOBSERVED_MASK_FAILURES, suite=SUITES, occlusion=OCCLUSIONS, target_index=TARGET_INDICES)
def test_partial_scan_has_its_unobserved_vertices_marked(dataset_directory, suite, occlusion, target_index):
    result = register_partial_scan(dataset_directory / suite, occlusion, target_index)
    recall = result.guessed[result.scan_distances > 0.02].mean()
    false_positive_rate = result.guessed[result.scan_distances < 0.001].mean()
    assert recall > 0.9
    assert false_positive_rate < 0.05


LIMB_FAILURES = {
    ("arm", 3): "measured error ratio 1.20",
    ("arm", 4): "measured error ratio 1.20",
    ("arm", 5): "measured error ratio 1.20",
    ("forearm", 4): "measured error ratio 1.18",
    ("leg", 4): "measured error ratio 1.16",
    ("leg", 5): "measured error ratio 1.18",
    ("knee", 3): "measured error ratio 1.20",
    ("knee", 4): "measured error ratio 1.18",
    ("knee", 5): "measured error ratio 1.20",
}


@parametrise_product(LIMB_FAILURES, limb=LIMBS, target_index=TARGET_INDICES)
def test_limb_rotated_by_45_degrees_is_registered(dataset_directory, limb, target_index):
    suite_directory = dataset_directory / "bodies"
    target, markers = load_suite_mesh(suite_directory, target_index)
    tip_direction, relative_joint_distance, axis = LIMBS[limb]
    joint_distance = relative_joint_distance * np.ptp(target.vertices[:, 1])
    posed = perturbations.rotate_limb(target, np.array(tip_direction), joint_distance, axis)
    vertices = register_target(load_template(suite_directory), posed).mesh.vertices
    errors = compute_marker_errors(suite_directory, vertices, transfer_markers(target, markers, posed.vertices))
    error_ratio = errors.mean() / compute_clean_errors(suite_directory, target_index).mean()
    assert error_ratio < MAX_ERROR_RATIO


MAX_BOOTSTRAP_ERROR_RATIOS = {"faces": 0.97, "bodies": 0.97, "femurs": 1, "teeth": 1}
BOOTSTRAP_FAILURES = {}


@parametrise_product(BOOTSTRAP_FAILURES, suite=MAX_BOOTSTRAP_ERROR_RATIOS)
def test_bootstrap_round_improves_on_pairwise_registration(dataset_directory, suite):
    suite_directory = dataset_directory / suite
    meshes, markers = zip(*(load_suite_mesh(suite_directory, index) for index in range(9)), strict=True)
    model = build_model(meshes, 0, BuildSettings(refine=False))
    indices = range(1, len(meshes))
    bootstrap_errors = [
        compute_marker_errors(suite_directory, model.examples[index].registered, markers[index]) for index in indices
    ]
    pairwise_errors = [compute_clean_errors(suite_directory, index) for index in indices]
    error_ratio = np.mean(bootstrap_errors) / np.mean(pairwise_errors)
    assert error_ratio < MAX_BOOTSTRAP_ERROR_RATIOS[suite]
