import numpy as np
import pytest
from landmark_sets import generate_shapes
from scipy import ndimage
from scipy.interpolate import RBFInterpolator
from shapes import create_blob

from morphwright.core.errors import InputError
from morphwright.core.landmarks.grids import deformation_grid
from morphwright.core.landmarks.images import iterate_pixel_map, morph_images, warp_image
from morphwright.core.landmarks.spline import bending_matrix, fit_spline, warp_mesh

SCIPY_KERNELS = {2: "thin_plate_spline", 3: "linear"}
IMAGE_CORNERS = np.array([[0.0, 0], [79, 0], [79, 59], [0, 59]])


def list_pixel_coordinates(height, width):
    """Return the (height * width, 2) x and y of all pixels, in row-major order."""
    return np.indices((height, width))[::-1].reshape(2, -1).T


@pytest.mark.parametrize("dimensions", [2, 3])
@pytest.mark.parametrize("smoothing", [0, 0.3])
def test_spline_matches_scipy_at_any_scale(dimensions, smoothing):
    source, target = generate_shapes(2, 14, dimensions, noise_std=0.2)
    source = (source - source.mean(axis=0)) / np.sqrt(source.var(axis=0).sum())
    points = generate_shapes(1, 50, dimensions, seed=4)[0]
    expected = RBFInterpolator(source, target, kernel=SCIPY_KERNELS[dimensions], smoothing=smoothing, degree=1)(points)
    for scale in (1e-6, 1, 1e6):
        spline = fit_spline((source + 100) * scale, target * scale, smoothing)
        np.testing.assert_allclose(spline((points + 100) * scale) / scale, expected, atol=1e-8)


def test_bending_energy_of_square_to_kite_matches_closed_form():
    # The only principal warp of four corners has the signs +-+-, and its kernel eigenvalue is 4 log 2 - 2 log 2.
    square = np.array([[0.0, 1], [-1, 0], [0, -1], [1, 0]])
    displacements = np.array([[0, 1], [0, -1], [0, 1], [0, -1]]) / 4
    expected = (displacements**2).sum() / (2 * np.log(2))
    assert fit_spline(square, square + displacements).bending_energy == pytest.approx(expected)


@pytest.mark.parametrize("dimensions", [2, 3])
def test_bending_energy_is_zero_for_affine_maps_and_decreases_with_smoothing(dimensions):
    source, target = 5 * generate_shapes(2, 10, dimensions, noise_std=0.2)
    matrix = np.random.default_rng(1).normal(size=(dimensions, dimensions))
    assert fit_spline(source, source @ matrix + 3).bending_energy < 1e-20
    energies = [fit_spline(source, target, smoothing).bending_energy for smoothing in (0, 0.1, 1)]
    assert energies[0] > energies[1] > energies[2] > 0
    assert np.trace(target.T @ bending_matrix(source) @ target) == pytest.approx(energies[0])


def test_bending_matrix_matches_morphops():
    morphops = pytest.importorskip("morphops")
    source = generate_shapes(1)[0]
    # The morphops kernel is r^2 log r^2, which is twice r^2 log r.
    np.testing.assert_allclose(bending_matrix(source), 2 * morphops.bending_energy_matrix(source), atol=1e-8)


@pytest.mark.parametrize("dimensions", [2, 3])
@pytest.mark.parametrize("offset", [0, 1e-14])
def test_coincident_landmarks_map_to_mean_of_targets(dimensions, offset):
    source, target = generate_shapes(2, dimensions=dimensions)
    source[1] = source[0] + offset
    actual = fit_spline(source, target)(source)
    np.testing.assert_allclose(actual, [target[:2].mean(axis=0)] * 2 + list(target[2:]), atol=1e-7)


def test_collinear_landmarks_extrapolate_by_similarity():
    line = np.outer(np.arange(5.0), [1, 0])
    np.testing.assert_allclose(fit_spline(line, 2 * line[:, ::-1])([[1, 1]]), [[-2, 2]], atol=1e-12)


@pytest.mark.parametrize(
    ("source", "message"),
    [(np.ones((4, 2)), "coincide"), (np.outer(range(4), [1, 2, 3]), "collinear"), (np.ones((1, 2)), "too few")],
)
def test_degenerate_landmarks_raise_input_error(source, message):
    with pytest.raises(InputError, match=f"skull: the landmarks .*{message}"):
        fit_spline(source, source, name="skull")


def test_warp_mesh_interpolates_landmarks_and_ignores_missing_ones():
    source_mesh = create_blob(0, 300)
    target_mesh = create_blob(1, 300)
    source = source_mesh.vertices[::10].copy()
    source[0] = np.nan
    warped = warp_mesh(fit_spline(source, target_mesh.vertices[::10]), source_mesh)
    np.testing.assert_allclose(warped.vertices[10::10], target_mesh.vertices[10::10], atol=1e-9)
    np.testing.assert_array_equal(warped.faces, source_mesh.faces)


def test_grid_lines_are_straight_only_under_affine_map():
    source, non_affine_target = generate_shapes(2)
    for target, is_affine in ((source @ [[1, 0.5], [0, 2]], True), (non_affine_target, False)):
        second_differences = [np.abs(np.diff(line, 2, axis=0)).max() for line in deformation_grid(source, target)]
        assert (max(second_differences) < 1e-9) == is_affine


@pytest.mark.parametrize(("displacement_std", "has_close_pairs"), [(5, False), (60, False), (20, True)])
def test_pixel_map_is_within_quarter_pixel_of_exact_spline(displacement_std, has_close_pairs):
    rng = np.random.default_rng(displacement_std)
    height = 701
    width = 903
    target = rng.uniform(0, 1, (20, 2)) * [width, height]
    if has_close_pairs:
        target[10:] = target[:10] + rng.normal(0, 2, (10, 2))
    source = target + rng.normal(0, displacement_std, target.shape)
    actual = np.full((height, width, 2), np.nan)
    for rows, x, y in iterate_pixel_map(fit_spline(target, source), height, width):
        actual[rows] = np.stack([x, y], axis=-1)
    expected = RBFInterpolator(target, source)(list_pixel_coordinates(height, width))
    assert np.linalg.norm(actual.reshape(-1, 2) - expected, axis=1).max() < 0.25


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
def test_warp_image_matches_scipy(dtype):
    image = np.random.default_rng(0).integers(1, 256, (60, 80)).astype(dtype)
    source = np.vstack([IMAGE_CORNERS, [30, 30]])
    target = np.vstack([IMAGE_CORNERS, [45, 22]])
    coordinates = RBFInterpolator(target, source)(list_pixel_coordinates(*image.shape))
    expected = ndimage.map_coordinates(image.astype(float), coordinates.T[::-1], order=1, mode="nearest")
    warped = warp_image(image, source, target)
    assert warped.dtype == dtype
    np.testing.assert_allclose(warped.ravel(), expected, atol=0.51)
    assert warped[22, 45] == pytest.approx(image[30, 30], abs=0.01)


@pytest.mark.parametrize(("x", "expected_size"), [(100, 20), (190, 8)])
def test_morph_preserves_aspect_ratio_and_landmarks_of_wider_image(x, expected_size):
    first = np.zeros((61, 81))
    second = np.zeros((61, 201))
    second[20:40, x - 10 : x + 10] = 1
    _, last_frame = morph_images(first, second, np.array([[40.0, 30]]), np.array([[x, 30.0]]), 2)
    rows, columns = (last_frame[:, :79] > 0.5).nonzero()
    assert np.ptp(rows) + 1 == pytest.approx(expected_size, abs=1)
    assert np.ptp(columns) + 1 == pytest.approx(expected_size, abs=3)


def test_morph_reproduces_endpoints_and_interpolates_landmarks():
    first, second = np.zeros((2, 60, 80, 3), np.uint8)
    first[30, 20] = (200, 0, 0)
    second[20, 40] = (0, 0, 100)
    frames = list(morph_images(first, second, np.array([[20.0, 30]]), np.array([[40.0, 20]]), 3))
    np.testing.assert_array_equal(frames[::2], [first, second])
    assert frames[1][25, 30].tolist() == [100, 0, 50]
