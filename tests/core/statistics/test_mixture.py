import numpy as np
import pytest
from scipy.stats import multivariate_normal
from shapes import create_blob_model
from sklearn.mixture import GaussianMixture

from morphwright.core.statistics.mixture import fit_mixture
from morphwright.core.statistics.pca import compute_principal_components


def create_clustered_data(example_count, cluster_count, seed=0):
    noise = np.random.default_rng(seed).standard_normal((example_count, 12)) / np.arange(1, 13)
    labels = np.arange(example_count) % cluster_count
    return compute_principal_components(noise + 6 * np.eye(12)[labels + 3]), labels


def test_log_likelihood_matches_a_standard_normal():
    model = create_blob_model(6, 100)
    coefficients = model.sample(4, seed=0)
    expected = multivariate_normal(np.zeros(5)).logpdf(coefficients)
    np.testing.assert_allclose(model.log_likelihood(coefficients), expected)


@pytest.mark.parametrize("example_count", [15, 60])
@pytest.mark.parametrize("cluster_count", [1, 2, 3])
def test_cluster_count_and_labels_are_recovered(example_count, cluster_count):
    components, labels = create_clustered_data(example_count, cluster_count)
    mixture = fit_mixture(components.scores, components.variances)
    assert len(mixture.weights) == cluster_count
    assert len(set(zip(labels, mixture.assign_clusters(components.scores), strict=True))) == cluster_count


def test_log_density_matches_scikit_learn():
    components, _ = create_clustered_data(60, 3)
    mixture = fit_mixture(components.scores, components.variances)
    leading_scores = components.scores[:, : mixture.means.shape[1]]
    reference = GaussianMixture(3, covariance_type="tied", reg_covar=1e-3, n_init=10, random_state=0).fit(
        leading_scores
    )
    np.testing.assert_allclose(
        mixture.compute_log_density(leading_scores), reference.score_samples(leading_scores), atol=1e-3
    )


def test_samples_avoid_the_region_between_clusters():
    components, _ = create_clustered_data(40, 2)
    coefficients = fit_mixture(components.scores, components.variances).sample_coefficients(2000, 12, seed=0)
    assert (np.abs(coefficients[:, 0]) < 0.4).mean() < 0.002
    np.testing.assert_allclose(coefficients.std(axis=0), 1, atol=0.07)
