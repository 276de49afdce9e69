"""Fitting a model's pose and coefficients to a mesh or a point cloud."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import trimesh
from figures import compute_extremity_errors, create_figure
from scipy.spatial.transform import Rotation
from shapes import compute_distances_to_mesh, create_blob, create_blob_model

from morphwright.core import Cancelled, InputError, Mesh
from morphwright.core.geometry.primitives import sphere
from morphwright.core.geometry.similarity import Similarity
from morphwright.core.geometry.surface_points import sample_surface
from morphwright.core.models.example import Example
from morphwright.core.models.pca_model import compute_pca_model

MODEL = create_blob_model(10, 1200)
COEFFICIENTS = MODEL.sample(1, seed=4)[0]
INSTANCE = MODEL.instance(COEFFICIENTS)
# A blob outside the training set, with another triangulation.
UNSEEN_BLOB = create_blob(50, 2100)


def sample_pose(seed, scale=1.0):
    return Similarity(Rotation.random(random_state=seed).as_matrix(), scale, scale * np.array([40.0, -7, 3]))


def apply_pose(mesh, pose):
    return mesh.with_vertices(pose(mesh.vertices))


def split_mesh(mesh, direction, fraction):
    """Remove the `fraction` of the faces that is furthest along `direction`. Return the kept and the removed part."""
    heights = mesh.vertices[mesh.faces].mean(axis=1) @ direction
    is_removed = heights > np.quantile(heights, 1 - fraction)
    return Mesh(mesh.vertices, mesh.faces[~is_removed]), Mesh(mesh.vertices, mesh.faces[is_removed])


def sample_points(mesh, point_count):
    return sample_surface(mesh, point_count).interpolate_positions(mesh)


def make_triangle_soup(mesh):
    """Return `mesh` with shuffled, disconnected triangles, as in an STL file."""
    permutation = np.random.default_rng(0).permutation(len(mesh.faces))
    return Mesh(mesh.vertices[mesh.faces[permutation]].reshape(-1, 3), np.arange(mesh.faces.size).reshape(-1, 3))


def add_defects(mesh):
    """Return `mesh` with inconsistent winding, a degenerate face, a NaN vertex and a distant triangle."""
    vertex_count = len(mesh.vertices)
    faces = mesh.faces.copy()
    faces[::3] = faces[::3, ::-1]
    extra_vertices = np.array([[np.nan] * 3, [90, 0, 0], [90, 0.1, 0], [90, 0, 0.1]])
    extra_faces = [[0, 0, 1], [0, 1, vertex_count], vertex_count + np.arange(1, 4)]
    return Mesh(np.r_[mesh.vertices, extra_vertices], np.r_[faces, extra_faces])


CONVERSIONS = {
    "unchanged": lambda mesh: mesh,
    "subdivided": lambda mesh: Mesh(*trimesh.remesh.subdivide(mesh.vertices, mesh.faces)),
    "triangle_soup": make_triangle_soup,
    "reversed_winding": lambda mesh: Mesh(mesh.vertices, mesh.faces[:, ::-1]),
    "defects": add_defects,
    "point_cloud": lambda mesh: Mesh(sample_points(mesh, 3000)),
    "partial": lambda mesh: split_mesh(mesh, [0, 0, -1], 0.45)[0],
}


@pytest.mark.parametrize(("seed", "conversion"), list(enumerate(CONVERSIONS)))
def test_coefficients_and_pose_of_an_instance_are_recovered(seed, conversion):
    pose = sample_pose(seed, [1, 1000, 0.001][seed % 3])
    result = MODEL.match(apply_pose(CONVERSIONS[conversion](INSTANCE), pose))
    np.testing.assert_allclose(result.coefficients, COEFFICIENTS, atol=0.05)
    np.testing.assert_allclose(pose.inverse()(result.mesh.vertices), INSTANCE.vertices, atol=0.005)
    np.testing.assert_allclose(result.matrix[:3, :3] / pose.scale, pose.rotation, atol=0.002)
    assert result.mesh.faces is MODEL.mean.faces


def test_reflection_is_recovered_and_reported():
    result = MODEL.match(INSTANCE.with_vertices(INSTANCE.vertices * [-1, 1, 1]))
    np.testing.assert_allclose(result.coefficients, COEFFICIENTS, atol=0.05)
    assert "mirrored" in str(result)


def test_complete_target_gives_an_instance_unless_warp_is_set():
    result = MODEL.match(UNSEEN_BLOB)
    warped_result = MODEL.match(UNSEEN_BLOB, warp=True)
    np.testing.assert_allclose(result.mesh.vertices, result.pose(MODEL.instance(result.coefficients).vertices))
    np.testing.assert_array_equal(result.coefficients, warped_result.coefficients)
    mean_distance, instance_distance, warped_distance = (
        compute_distances_to_mesh(UNSEEN_BLOB.vertices, mesh).mean()
        for mesh in (MODEL.mean, result.mesh, warped_result.mesh)
    )
    assert instance_distance < 0.5 * mean_distance
    assert warped_distance < 0.4 * instance_distance


@pytest.mark.parametrize("conversion", ["unchanged", "point_cloud"])
def test_partial_scan_is_completed_without_discontinuity_or_spikes(conversion):
    scan, removed_part = split_mesh(UNSEEN_BLOB, [0, -1, 0], 0.3)
    pose = sample_pose(1, 25.4)
    result = MODEL.match(apply_pose(CONVERSIONS[conversion](scan), pose))
    completed = apply_pose(result.mesh, pose.inverse())

    removed_points = sample_points(removed_part, 1000)
    baseline_error = compute_distances_to_mesh(removed_points, MODEL.mean).mean()
    assert compute_distances_to_mesh(removed_points, completed).mean() < 0.5 * baseline_error
    boundary_points = UNSEEN_BLOB.vertices[np.intersect1d(scan.faces, removed_part.faces)]
    assert compute_distances_to_mesh(boundary_points, completed).mean() < 0.002 * UNSEEN_BLOB.diagonal
    errors = compute_distances_to_mesh(completed.vertices, UNSEEN_BLOB)
    assert errors.max() < 0.04 * UNSEEN_BLOB.diagonal

    scan_distances = compute_distances_to_mesh(completed.vertices, scan)
    assert result.guessed[scan_distances > 0.15].all()
    assert not result.guessed[scan_distances < 0.002].any()
    predicted_std = result.uncertainty / pose.scale
    assert predicted_std[result.guessed].mean() > 3 * predicted_std[~result.guessed].mean()
    assert 0.3 < np.sqrt(np.mean((errors / predicted_std)[result.guessed] ** 2)) < 3


def test_uncertainty_is_calibrated_for_a_small_training_set():
    model = create_blob_model(12, 600)
    z_scores = []
    for seed, direction in enumerate([*np.eye(3), *-np.eye(3)], 50):
        complete = create_blob(seed, 1500)
        scan, _ = split_mesh(complete, direction, 0.3)
        result = model.match(scan, align=False)
        errors = compute_distances_to_mesh(result.mesh.vertices, complete)
        z_scores.extend((errors / result.uncertainty)[result.guessed])
    assert np.mean(np.less(z_scores, 1)) == pytest.approx(0.68, abs=0.1)
    assert np.mean(np.less(z_scores, 2)) > 0.88


def test_scan_of_one_side_gives_the_complete_shape():
    scan, _ = split_mesh(UNSEEN_BLOB, [0, 0, -1], 0.55)
    pose = sample_pose(2, 0.01)
    completed = apply_pose(MODEL.match(apply_pose(scan, pose)).mesh, pose.inverse())
    assert compute_distances_to_mesh(UNSEEN_BLOB.vertices, completed).mean() < 0.015 * UNSEEN_BLOB.diagonal


def test_small_prealigned_patch_is_fitted_without_alignment():
    patch, _ = split_mesh(INSTANCE, [0, 0, 1], 0.88)
    result = MODEL.match(patch, align=False)
    assert compute_distances_to_mesh(INSTANCE.vertices, result.mesh).mean() < 0.01 * INSTANCE.diagonal


def test_peak_memory_is_proportional_to_the_point_count():
    point_cloud = Mesh(sample_points(INSTANCE, 2_000_000))
    tracemalloc.start()
    try:
        result = MODEL.match(point_cloud)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    np.testing.assert_allclose(result.coefficients, COEFFICIENTS, atol=0.05)
    assert peak_bytes < 12 * point_cloud.vertices.nbytes


def test_split_seams_and_an_unreferenced_vertex_of_the_model_are_kept():
    soups = [make_triangle_soup(create_blob(seed, 300)) for seed in range(6)]
    shapes = [np.r_[soup.vertices, [[0, 0, 0]]] for soup in soups]
    examples = [Example(str(index), vertices) for index, vertices in enumerate(shapes)]
    model = compute_pca_model(soups[0].with_vertices(shapes[0]), examples)
    scan, _ = split_mesh(UNSEEN_BLOB, [0, -1, 0], 0.2)
    result = model.match(scan)
    assert result.is_warped
    assert len(result.uncertainty) == len(result.guessed) == len(result.mesh.vertices) == len(shapes[0])
    assert len(np.unique(result.mesh.vertices, axis=0)) == 301


@pytest.mark.parametrize("unit_scale", [1, 1000])
def test_model_that_includes_scale_explains_size_by_its_coefficients(unit_scale):
    sizes = np.random.default_rng(0).uniform(0.8, 1.2, 12)
    examples = [Example(str(seed), size * create_blob(seed, 600).vertices) for seed, size in enumerate(sizes)]
    model = compute_pca_model(create_blob(0, 600), examples, keep_size=True)
    small, large = (model.match(apply_pose(UNSEEN_BLOB, sample_pose(3, unit_scale * size))) for size in (0.9, 1.15))
    assert small.pose.scale == pytest.approx(unit_scale, rel=1e-3) == large.pose.scale
    size_ratio = model.instance(large.coefficients).diagonal / model.instance(small.coefficients).diagonal
    assert size_ratio == pytest.approx(1.15 / 0.9, rel=0.03)


def test_coefficients_of_colour_only_modes_are_recovered():
    blob = create_blob(0, 600)
    rng = np.random.default_rng(0)
    patterns = [0.4 + 0.1 * np.sin(blob.vertices @ rng.normal(size=(3, 3))) for _ in range(4)]
    examples = [Example(str(index), blob.vertices, colours) for index, colours in enumerate(patterns)]
    model = compute_pca_model(blob, examples)
    expected = [1, -0.5, 0.7]
    result = model.match(apply_pose(model.instance(expected), sample_pose(5)))
    np.testing.assert_allclose(result.coefficients, expected, atol=0.05)


def test_model_without_modes_recovers_the_pose():
    result = MODEL.truncate(0).match(apply_pose(MODEL.mean, sample_pose(6, 3)), warp=True)
    assert result.coefficients.shape == (0,)
    assert round(result.pose.scale, 3) == 3


def create_scaling_model(mesh):
    """Return a model whose examples are `mesh`, scaled slightly along each axis."""
    scales = np.random.default_rng(0).uniform(0.9, 1.1, (5, 3))
    examples = [Example(str(index), mesh.vertices * scale) for index, scale in enumerate(scales)]
    return compute_pca_model(mesh, examples)


def test_pins_select_the_pose_of_a_symmetric_shape():
    ellipsoid = sphere(500)
    model = create_scaling_model(ellipsoid.with_vertices(ellipsoid.vertices * [1, 0.7, 0.5]))
    instance = model.instance([1, -1])
    expected = instance.vertices * [-1, -1, 1]
    pin_indices = [20, 170, 333, 400]
    target_pins = expected[pin_indices]
    target_pins[-1] = np.nan
    result = model.match(replace(instance, pins=target_pins), pins=model.mean.vertices[pin_indices])
    np.testing.assert_allclose(result.mesh.vertices, expected, atol=0.02)


def test_pin_moves_its_point_of_a_warped_result():
    unpinned = MODEL.match(UNSEEN_BLOB, warp=True).mesh.vertices[600]
    distances = np.linalg.norm(UNSEEN_BLOB.vertices - unpinned, axis=1)
    pin = UNSEEN_BLOB.vertices[np.abs(distances - 0.15).argmin()]
    result = MODEL.match(replace(UNSEEN_BLOB, pins=[pin]), pins=MODEL.mean.vertices[[600]], warp=True)
    assert np.linalg.norm(result.mesh.vertices[600] - pin) < 0.02


def test_pins_without_counterparts_are_refused():
    target = replace(INSTANCE, pins=INSTANCE.vertices[:2])
    with pytest.raises(InputError, match="has pins, but"):
        MODEL.match(target)
    with pytest.raises(InputError, match="has 2 pins"):
        MODEL.match(target, pins=MODEL.mean.vertices[:3])


def test_pose_that_the_modes_lack_is_reported_and_is_reached_by_warping():
    model = create_scaling_model(create_figure("t-pose"))
    target = create_figure("raised arms", 0.045)
    fit = model.match(target, warp=False).fit
    assert fit.ambiguity > 0
    assert fit.faults
    assert compute_extremity_errors(model.match(target, warp=True).mesh.vertices, "raised arms").max() < 0.15


def test_out_of_distribution_target_is_reported():
    torus = trimesh.creation.torus(1, 0.2)
    assert "UNLIKE THE MODEL" in str(MODEL.match(Mesh(torus.vertices, torus.faces)))


def test_input_error_names_the_cause():
    with pytest.raises(InputError, match="scan: is empty"):
        MODEL.match(Mesh(np.zeros((0, 3)), name="scan"))
    with pytest.raises(InputError, match="without faces"):
        replace(MODEL, mean=Mesh(MODEL.mean.vertices)).match(INSTANCE)


def test_progress_callback_can_cancel():
    def cancel_after_start(status):
        if status.fraction > 0:
            raise Cancelled

    with pytest.raises(Cancelled):
        MODEL.match(INSTANCE, progress=cancel_after_start)
