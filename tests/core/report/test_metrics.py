import numpy as np
import pytest
from scipy.spatial.distance import cdist
from shapes import create_blob, create_blob_model
from sklearn.decomposition import PCA

from morphwright.core.models.example import Example
from morphwright.core.models.model import compute_shape_weights
from morphwright.core.models.pca_model import compute_pca_model
from morphwright.core.report.metrics import (
    compute_distances_from_mean,
    compute_example_sizes,
    compute_model_quality,
    compute_shape_coordinates,
)

MODEL = create_blob_model(12, 200)
QUALITY = compute_model_quality(MODEL, compute_shape_coordinates(MODEL))


def stack_weighted_vertices(meshes):
    return np.stack([mesh.vertices.ravel() for mesh in meshes]) * np.sqrt(compute_shape_weights(MODEL.mean))


def test_variances_and_scores_match_scikit_learn():
    pca = PCA(11, whiten=True, svd_solver="full")
    expected_scores = pca.fit_transform(stack_weighted_vertices(MODEL.examples))
    np.testing.assert_allclose(MODEL.shares, pca.explained_variance_ratio_, atol=1e-6)
    np.testing.assert_allclose(np.abs(MODEL.scores), np.abs(expected_scores), atol=1e-3)


@pytest.mark.parametrize("mode_count", [1, 4, 10])
def test_generalisation_matches_scikit_learn_leave_one_out(mode_count):
    samples = stack_weighted_vertices(MODEL.examples)
    for index, sample in enumerate(samples):
        pca = PCA(mode_count, svd_solver="full").fit(np.delete(samples, index, axis=0))
        expected = np.linalg.norm(pca.inverse_transform(pca.transform([sample])) - sample)
        assert QUALITY.reconstruction_errors[index, mode_count] == pytest.approx(expected, rel=1e-4)


def test_specificity_matches_sampled_instances():
    samples = stack_weighted_vertices([MODEL.instance(coefficients[:4]) for coefficients in MODEL.sample(1000, seed=5)])
    expected = cdist(samples, stack_weighted_vertices(MODEL.examples)).min(axis=1).mean()
    assert QUALITY.specificity[4] == pytest.approx(expected, rel=0.05)


def test_stretched_example_is_only_outlier_and_sizes_are_in_source_units():
    shapes = [create_blob(seed, 200).vertices for seed in range(12)]
    shapes[5] = shapes[5] * [1, 2.2, 1]
    shapes[7] = 10 * shapes[0]
    model = compute_pca_model(create_blob(0, 200), [Example(str(index), shape) for index, shape in enumerate(shapes)])
    quality = compute_model_quality(model, compute_shape_coordinates(model))
    assert list(np.flatnonzero(quality.outlier_mask)) == [5]
    assert not QUALITY.outlier_mask.any()
    sizes = compute_example_sizes(model)
    assert sizes[7] == pytest.approx(10 * sizes[0])


def test_distance_from_mean_does_not_depend_on_truncation():
    expected = np.sqrt(MODEL.scores**2 @ MODEL.variances)
    np.testing.assert_allclose(compute_distances_from_mean(MODEL.truncate(2)), expected, rtol=1e-4)
