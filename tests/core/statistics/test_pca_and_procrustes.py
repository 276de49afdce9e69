import numpy as np
import pytest
from scipy.spatial import procrustes
from scipy.spatial.transform import Rotation
from sklearn.decomposition import PCA

from morphwright.core.geometry.similarity import Similarity, fit_similarity
from morphwright.core.statistics.pca import compute_principal_components
from morphwright.core.statistics.procrustes import solve_generalised_procrustes


@pytest.mark.parametrize("shape", [(9, 5000), (60, 7)])
def test_pca_matches_scikit_learn(shape):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=shape) * rng.uniform(0.1, 3, shape[1])
    weights = rng.uniform(0.5, 2, shape[1])
    actual = compute_principal_components(rows, weights)
    mode_count = min(shape[0] - 1, shape[1])
    expected = PCA(mode_count, svd_solver="full").fit(rows * np.sqrt(weights))
    np.testing.assert_allclose(actual.variances, expected.explained_variance_)
    directions = actual.modes * np.sqrt(weights) / np.sqrt(actual.variances)[:, None]
    np.testing.assert_allclose(np.abs(directions @ expected.components_.T), np.eye(mode_count), atol=1e-8)
    np.testing.assert_allclose(actual.mean + actual.scores @ actual.modes, rows, atol=1e-9)


def test_ordinary_procrustes_matches_scipy():
    a, b = np.random.default_rng(1).normal(size=(2, 12, 3))
    standardised, expected, _ = procrustes(a, b)
    np.testing.assert_allclose(fit_similarity(b, standardised, allow_reflection=True)(b), expected, atol=1e-12)


def test_reflection_is_fitted_only_if_allowed():
    points = np.random.default_rng(2).normal(size=(10, 3))
    assert not fit_similarity(points, -points).is_reflection
    assert fit_similarity(points, -points, allow_reflection=True).is_reflection


def test_generalised_procrustes_removes_any_similarity_transform():
    rng = np.random.default_rng(3)
    shape = rng.normal(size=(20, 3))
    rotations = Rotation.random(6, 4).as_matrix()
    shapes = np.stack([Similarity(rotation, rng.uniform(0.1, 9), rng.normal(size=3))(shape) for rotation in rotations])
    result = solve_generalised_procrustes(shapes, rng.uniform(1, 2, 20))
    np.testing.assert_allclose(result.aligned_shapes, np.broadcast_to(result.mean, shapes.shape), atol=1e-10)
    restored = result.aligned_shapes @ result.rotations * result.scales[:, None, None] + result.centres[:, None]
    np.testing.assert_allclose(restored, shapes, atol=1e-10)
