import json

import numpy as np
import pytest
from landmark_sets import apply_random_similarities, generate_labelled_shapes
from scipy.spatial.distance import cdist
from shapes import create_blob
from sklearn.covariance import oas

from morphwright.core.errors import InputError
from morphwright.core.landmarks.classify import METHODS, classify_specimens, train, train_on_model
from morphwright.core.landmarks.discriminant import LinearDiscriminant
from morphwright.core.landmarks.specimens import Landmarks
from morphwright.core.landmarks.spline import fit_spline
from morphwright.core.models.example import Example
from morphwright.core.models.pca_model import compute_pca_model


def count_leave_one_out_correct(landmarks, labels, method):
    ranking = classify_specimens(landmarks, labels, method, leave_one_out=True)
    return np.trace(ranking.compute_confusion_matrix(labels))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("dimensions", [2, 3])
def test_classification_is_pose_invariant_and_handles_missing_landmarks(method, dimensions):
    shapes, labels = generate_labelled_shapes(landmark_count=12, dimensions=dimensions)
    classifier = train(Landmarks.of(shapes[::2]), labels[::2], method)
    queries = shapes[1::2]
    ranking = classifier.rank(Landmarks.of(queries))
    assert ranking.predicted_labels == labels[1::2]
    assert [score for _, score in ranking.ranked(0)] == sorted(ranking.scores[0])
    transformed = Landmarks.of(apply_random_similarities(queries, 7))
    np.testing.assert_allclose(classifier.rank(transformed).scores, ranking.scores, rtol=1e-6)
    queries[::3, 4] = np.nan
    assert classifier.rank(Landmarks.of(queries)).predicted_labels == labels[1::2]


@pytest.mark.parametrize("method", METHODS)
def test_training_on_one_specimen_per_class(method):
    shapes, labels = generate_labelled_shapes()
    classifier = train(Landmarks.of(shapes[::8]), labels[::8], method)
    assert classifier.rank(Landmarks.of(shapes)).predicted_labels == labels


@pytest.mark.parametrize("dimensions", [2, 3])
def test_bending_score_is_affine_invariant_spline_energy_of_whitened_shape(dimensions):
    shapes, labels = generate_labelled_shapes(dimensions=dimensions)
    classifier = train(Landmarks.of(shapes), labels, "bending")
    scores = classifier.rank(Landmarks.of(shapes)).scores
    sheared = shapes @ np.random.default_rng(0).normal(size=(len(shapes), dimensions, dimensions)) + 4
    np.testing.assert_allclose(classifier.rank(Landmarks.of(sheared)).scores, scores, rtol=1e-6)
    centred = shapes[0] - shapes[0].mean(axis=0)
    whitened = centred @ np.linalg.inv(np.linalg.cholesky(centred.T @ centred)).T
    expected = [fit_spline(mean, whitened).bending_energy for mean in classifier.class_means]
    np.testing.assert_allclose(scores[0], expected)


@pytest.mark.parametrize("method", METHODS)
def test_leave_one_out_matches_retraining(method):
    shapes, labels = generate_labelled_shapes()
    cross_validated = classify_specimens(Landmarks.of(shapes), labels, method, leave_one_out=True)
    retrained = classify_specimens(Landmarks.of(shapes), ["", *labels[1:]], method)
    np.testing.assert_allclose(cross_validated.scores[0], retrained.scores[0], rtol=0.02)
    assert cross_validated.format_confusion_matrix(labels).splitlines()[0] == "correct 24 of 24"


@pytest.mark.parametrize("method", METHODS)
def test_leave_one_out_accuracy_is_near_chance_on_noise(method):
    shapes, labels = generate_labelled_shapes(specimens_per_class=15, landmark_count=60, class_mean_std=0)
    assert count_leave_one_out_correct(Landmarks.of(shapes), labels, method) < 24


@pytest.mark.parametrize("feature_count", [5, 60])
def test_discriminant_matches_scikit_learn(feature_count):
    rng = np.random.default_rng(0)
    class_indices = np.arange(30) % 3
    feature_stds = 0.7 ** np.arange(feature_count)
    features = rng.normal(size=(30, feature_count)) * feature_stds
    queries = rng.normal(size=(4, feature_count)) * feature_stds
    discriminant = LinearDiscriminant(features, class_indices, standardise=False)
    # 27 independent samples with the same scatter matrix as the 30 residuals.
    residuals = features - discriminant.class_means[class_indices]
    _, singular_values, axes = np.linalg.svd(residuals, full_matrices=False)
    independent_samples = np.vstack([singular_values[:, None] * axes, np.zeros((27, feature_count))])[:27]
    precision = np.linalg.inv(oas(independent_samples, assume_centered=True)[0])
    expected = cdist(queries, discriminant.class_means, "mahalanobis", VI=precision) ** 2
    np.testing.assert_allclose(discriminant.compute_squared_distances(queries), expected)
    for standardise in (False, True):
        np.testing.assert_allclose(
            LinearDiscriminant(features, class_indices, standardise).compute_leave_one_out_distances()[:1],
            LinearDiscriminant(features[1:], class_indices[1:], standardise).compute_squared_distances(features[:1]),
        )


def test_surface_model_classifies_by_coefficients():
    meshes = [create_blob(seed, 200) for seed in range(10)]
    meshes[5:] = [mesh.with_vertices(mesh.vertices * [1, 1.7, 1]) for mesh in meshes[5:]]
    model = compute_pca_model(meshes[0], [Example(mesh.name, mesh.vertices) for mesh in meshes])
    labels = ["round"] * 5 + ["long"] * 5
    classifier = train_on_model(model, labels)
    assert classifier.rank_leave_one_out().predicted_labels == labels
    assert classifier.rank(model.coefficients(create_blob(20, 200), align=True)).predicted_labels == ["round"]


def test_invalid_input_raises_input_error():
    shapes, labels = generate_labelled_shapes()
    with pytest.raises(InputError, match="at least two classes"):
        train(Landmarks.of(shapes[:8]), labels[:8])
    with pytest.raises(InputError, match="only 3 landmarks"):
        classify_specimens(Landmarks.of(shapes[:, :3]), labels, "bending", leave_one_out=True)
    with pytest.raises(InputError, match="specimen query has 8 landmarks"):
        train(Landmarks.of(shapes), labels).rank(Landmarks.of(shapes[:1, :8], ["query"]))


@pytest.mark.parametrize(("name", "expected_bending_count", "min_lda_count"), [("apes", 135, 139), ("mice", 54, 62)])
def test_accuracy_on_real_data_matches_independent_implementation(
    dataset_directory, name, expected_bending_count, min_lda_count
):
    dataset = json.loads((dataset_directory / "landmarks" / f"{name}.json").read_text())
    landmarks = Landmarks.of(dataset["coords"])
    labels = dataset["labels"]["group"]
    assert abs(count_leave_one_out_correct(landmarks, labels, "bending") - expected_bending_count) <= 2
    assert count_leave_one_out_correct(landmarks, labels, "lda") >= min_lda_count
