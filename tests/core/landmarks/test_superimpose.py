import numpy as np
import pytest
from landmark_sets import apply_random_similarities, generate_shapes
from scipy.spatial import procrustes
from scipy.spatial.distance import pdist
from shapes import compute_distances_to_mesh
from sklearn.decomposition import PCA

from morphwright.core.errors import InputError
from morphwright.core.geometry.primitives import sphere
from morphwright.core.landmarks.distribution import build_landmark_model
from morphwright.core.landmarks.missing import estimate_missing
from morphwright.core.landmarks.outlines import add_outline_points, points_between
from morphwright.core.landmarks.sliding import Sliding, slide_semilandmarks
from morphwright.core.landmarks.specimens import Landmarks, Specimen
from morphwright.core.landmarks.superimpose import (
    centroid_size,
    distance_matrix,
    ordinary_procrustes,
    procrustes_distance,
    superimpose,
)

parametrize_dimensions = pytest.mark.parametrize("dimensions", [2, 3])


def sample_ellipse(angles):
    return np.stack([2 * np.cos(angles), np.sin(angles)], axis=-1)


def compute_mean_procrustes_residual(shapes):
    return superimpose(Landmarks.of(shapes)).distances_to_mean.mean()


@parametrize_dimensions
def test_procrustes_distances_match_scipy(dimensions):
    a, b = apply_random_similarities(generate_shapes(2, dimensions=dimensions, noise_std=0.2))
    full_distance = procrustes(a, b)[2] ** 0.5
    assert procrustes_distance(a, b, "full") == pytest.approx(full_distance)
    assert procrustes_distance(a, b, "riemannian") == pytest.approx(np.arcsin(full_distance))
    assert procrustes_distance(a, b) == pytest.approx(2 * np.sin(np.arcsin(full_distance) / 2))
    assert np.linalg.norm(ordinary_procrustes(a, b)(a) - b) == pytest.approx(full_distance * centroid_size(b))
    assert distance_matrix(superimpose(Landmarks.of([a, b])))[0, 1] == pytest.approx(procrustes_distance(a, b))


def test_centroid_size_of_square():
    assert centroid_size([[3, 3], [5, 3], [5, 5], [3, 5]]) == pytest.approx(8**0.5)


@parametrize_dimensions
def test_superimposition_matches_morphops(dimensions):
    morphops = pytest.importorskip("morphops")
    # morphops aligns each shape to the mean of the others, so it approaches the optimum only for similar shapes.
    shapes = apply_random_similarities(generate_shapes(dimensions=dimensions))
    actual = superimpose(Landmarks.of(shapes))
    expected = morphops.gpa(shapes, tol=1e-12, no_reflect=True)
    assert procrustes(actual.mean, expected["mean"])[2] < 1e-9
    np.testing.assert_allclose(
        pdist(actual.aligned_shapes.reshape(12, -1)), pdist(expected["aligned"].reshape(12, -1)), 1e-4
    )
    np.testing.assert_allclose(actual.sizes, morphops.get_scale(morphops.remove_position(shapes)))
    np.testing.assert_allclose(actual.tangent @ actual.mean.ravel(), 0, atol=1e-12)


@parametrize_dimensions
def test_reflection_requires_reflect_option(dimensions):
    shapes = np.repeat(generate_shapes(1, dimensions=dimensions), 5, axis=0)
    shapes[0, :, 0] *= -1
    landmarks = Landmarks.of(apply_random_similarities(shapes))
    assert superimpose(landmarks, keep_mirrored=True).distances_to_mean[0] > 0.2
    superimposition = superimpose(landmarks, reflect=True)
    assert superimposition.distances_to_mean.max() < 1e-9
    assert procrustes_distance(superimposition.mean, shapes[1]) < 1e-9
    assert not ordinary_procrustes(shapes[0], shapes[1]).is_reflection
    assert ordinary_procrustes(shapes[0], shapes[1], reflect=True).is_reflection


def test_disabling_scale_preserves_centroid_size():
    shapes = apply_random_similarities(generate_shapes())
    np.testing.assert_allclose(centroid_size(superimpose(Landmarks.of(shapes)).aligned_shapes), 1)
    unscaled = superimpose(Landmarks.of(shapes), scale=False)
    np.testing.assert_allclose(centroid_size(unscaled.aligned_shapes), centroid_size(shapes))
    aligned = ordinary_procrustes(shapes[0], shapes[1], scale=False)(shapes[0])
    assert distance_matrix(unscaled)[0, 1] == pytest.approx(np.linalg.norm(aligned - shapes[1]))


@parametrize_dimensions
@pytest.mark.parametrize("incomplete_count", [0, 4, 12])
@pytest.mark.parametrize("sliding", [None, Sliding(curves=((0, 1, 2, 3),))])
def test_superimposition_is_invariant_to_specimen_order(dimensions, incomplete_count, sliding):
    shapes = apply_random_similarities(generate_shapes(dimensions=dimensions))
    permutation = np.random.default_rng(2).permutation(12)
    for index in range(incomplete_count):
        shapes[index, index % 9] = np.nan
    original = superimpose(Landmarks.of(shapes), sliding=sliding)
    permuted = superimpose(Landmarks.of(shapes[permutation]), sliding=sliding)
    np.testing.assert_allclose(permuted.aligned_shapes, original.aligned_shapes[permutation], atol=1e-6)


@parametrize_dimensions
def test_missing_landmarks_are_imputed_without_biasing_mean(dimensions):
    complete = apply_random_similarities(generate_shapes(30, 15, dimensions, noise_std=0.01))
    missing_mask = np.random.default_rng(3).random((30, 15)) < 0.15
    landmarks = Landmarks.of(np.where(missing_mask[..., None], np.nan, complete))
    imputed = estimate_missing(landmarks)
    superimposition = superimpose(landmarks)
    np.testing.assert_array_equal(imputed[~missing_mask], complete[~missing_mask])
    assert (np.linalg.norm(imputed - complete, axis=2) / centroid_size(complete)[:, None]).max() < 0.03
    np.testing.assert_array_equal(superimposition.imputed_mask, missing_mask)
    assert procrustes_distance(superimposition.mean, superimpose(Landmarks.of(complete)).mean) < 0.002
    assert distance_matrix(superimposition)[0, 1] == pytest.approx(procrustes_distance(*landmarks.points[:2]))


@pytest.mark.parametrize(
    ("index", "value", "message"),
    [
        (np.s_[:, 2], np.nan, "no specimen has landmark 3"),
        (np.s_[4, 1:], np.nan, "specimen 5 has too few distinct"),
        (np.s_[4], 7.0, "specimen 5 has too few distinct"),
    ],
)
def test_alignment_error_names_landmark_or_specimen(index, value, message):
    shapes = generate_shapes()
    shapes[index] = value
    with pytest.raises(InputError, match=message):
        superimpose(Landmarks.of(shapes))


def test_points_between_landmarks_are_equally_spaced():
    square = np.array([[0.0, 0], [0.1, 0], [2, 0], [2, 2], [0, 2]])
    actual = points_between(square, square[[0, 3]], 3, closed=True)
    np.testing.assert_allclose(actual, [[[1, 0], [2, 0], [2, 1]], [[1, 2], [0, 2], [0, 1]]], atol=1e-12)
    np.testing.assert_allclose(points_between(square, square[[3, 0]], 3), [[[2, 1], [2, 0], [1, 0]]], atol=1e-12)


@pytest.mark.parametrize("is_closed", [False, True])
def test_outline_points_are_invariant_to_start_point_and_direction(is_closed):
    # Each frame is the origin and the two unit points under a random similarity.
    frames = apply_random_similarities(np.repeat([[[0.0, 0], [1, 0], [0, 1]]], 5, axis=0))
    specimens = []
    for index, frame in enumerate(frames):
        origin = frame[0]
        axes = frame[1:] - origin
        angles = np.linspace(0, 2 * np.pi, 300 + index, endpoint=False) + index if is_closed else np.linspace(0, 3, 300)
        points = sample_ellipse(np.array([0, 1.0, 3])) @ axes + origin
        outline = sample_ellipse(angles) @ axes + origin
        specimens.append(Specimen(str(index), points, curves=(outline[::-1] if index == 1 else outline,)))
    landmarks, arcs = add_outline_points(Landmarks(tuple(specimens)), 4)
    assert [(indices[0], indices[-1]) for indices in arcs] == [(0, 1), (1, 2), (2, 0)][: 2 + is_closed]
    assert superimpose(landmarks).distances_to_mean.max() < 1e-3


@pytest.mark.parametrize("criterion", ["bending", "procrustes"])
def test_curve_sliding_removes_tangential_variation_and_stays_on_curve(criterion):
    parameters = np.linspace(0, 1, 25) ** np.linspace(0.8, 1.25, 8)[:, None]
    shapes = np.concatenate([sample_ellipse(3 * parameters), np.tile([[0, -1.0], [1, -0.5]], (8, 1, 1))], axis=1)
    result = slide_semilandmarks(shapes, Sliding(curves=(tuple(range(25)),), criterion=criterion))
    assert compute_mean_procrustes_residual(result) < 0.2 * compute_mean_procrustes_residual(shapes)
    np.testing.assert_array_equal(result[:, [0, 24, 25, 26]], shapes[:, [0, 24, 25, 26]])
    np.testing.assert_allclose(np.linalg.norm(result[:, :25] / [2, 1], axis=2), 1, atol=0.01)


@pytest.mark.parametrize("has_meshes", [True, False])
def test_surface_sliding_removes_tangential_variation_and_stays_on_surface(has_meshes):
    surface = sphere(2000)
    sliding_indices = np.flatnonzero(np.arange(80) % 8)
    shapes = np.repeat(sphere(80).vertices[None], 6, axis=0)
    shapes[:, sliding_indices] += 0.05 * np.random.default_rng(0).normal(size=(6, len(sliding_indices), 3))
    shapes /= np.linalg.norm(shapes, axis=2, keepdims=True)
    sliding = Sliding(surface=tuple(sliding_indices), meshes=(surface,) * 6 if has_meshes else ())
    result = slide_semilandmarks(shapes, sliding)
    assert compute_mean_procrustes_residual(result) < 0.3 * compute_mean_procrustes_residual(shapes)
    distances = compute_distances_to_mesh(result[:, sliding_indices].reshape(-1, 3), surface)
    assert distances.max() < (1e-6 if has_meshes else 0.06)


@parametrize_dimensions
def test_point_distribution_model_matches_tangent_space_pca(dimensions):
    shapes = apply_random_similarities(generate_shapes(20, dimensions=dimensions, noise_std=0.01))
    model = build_landmark_model(Landmarks.of(shapes))
    assert len(model.modes) == {2: 9 * 2 - 4, 3: 19}[dimensions]
    pca = PCA(5).fit(superimpose(Landmarks.of(shapes)).tangent)
    np.testing.assert_allclose(model.shares[:5], pca.explained_variance_ratio_, rtol=1e-8)
    assert len(model.mean.layout.edges) == 8
    for example, scores, shape in zip(model.examples, model.scores, shapes, strict=True):
        np.testing.assert_allclose(example.pose(model.instance(scores).vertices)[:, :dimensions], shape, atol=1e-4)
    assert model.log_likelihood(model.scores[0]) > model.log_likelihood(3 * model.scores[0])


@pytest.mark.parametrize("dimensions", [2, 3])
@pytest.mark.parametrize(("mirrored_indices", "message"), [([3], "specimen 4 is"), ([0, 1, 2, 3, 4, 5], "specimens")])
def test_mirrored_specimens_are_named_unless_they_are_allowed(dimensions, mirrored_indices, message):
    shapes = generate_shapes(dimensions=dimensions)
    shapes[mirrored_indices, :, 0] *= -1
    landmarks = Landmarks.of(apply_random_similarities(shapes))
    with pytest.raises(InputError, match=f"{message} .*mirror image"):
        superimpose(landmarks)
    assert superimpose(landmarks, reflect=True).distances_to_mean.max() < 0.1
    assert superimpose(landmarks, keep_mirrored=True).distances_to_mean.max() > 0.2


@pytest.mark.parametrize("seed", range(5))
def test_planar_specimens_are_not_taken_for_mirror_images(seed):
    shapes = generate_shapes(50, 8, 3, seed=seed)
    shapes[..., 2] -= shapes[..., 2].mean(axis=0)
    assert superimpose(Landmarks.of(shapes)).distances_to_mean.max() < 0.2
