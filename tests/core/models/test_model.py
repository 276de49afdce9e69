"""PCA of examples that are in correspondence, and the linear algebra of `MorphableModel`."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from shapes import create_blob, create_blob_model

from morphwright.core.geometry.similarity import Similarity
from morphwright.core.models.example import Example, get_example_label
from morphwright.core.models.pca_model import compute_pca_model

TRANSFORM = Similarity(Rotation.from_rotvec([1, 2, 0.5]).as_matrix(), 30.0, np.array([5.0, -2, 70]))
SHAPE_A, SHAPE_B, SHAPE_C = (create_blob(seed, 300).vertices for seed in range(3))


def compute_model(*shapes, **options):
    """Return the PCA model of (300, 3) `shapes`."""
    examples = [Example(str(index), vertices) for index, vertices in enumerate(shapes)]
    return compute_pca_model(create_blob(0, 300), examples, **options)


def test_three_examples_give_two_modes_and_duplicates_add_none():
    assert len(compute_model(SHAPE_A, SHAPE_B, SHAPE_C).modes) == 2
    assert len(compute_model(SHAPE_A, SHAPE_B, TRANSFORM(SHAPE_B).astype(np.float32), SHAPE_C).modes) == 2
    assert len(compute_model(SHAPE_A, TRANSFORM(SHAPE_A)).modes) == 0


def test_pose_is_stored_and_does_not_affect_the_modes():
    model = compute_model(SHAPE_A, TRANSFORM(SHAPE_B), SHAPE_C)
    np.testing.assert_allclose(model.modes, compute_model(SHAPE_A, SHAPE_B, SHAPE_C).modes, atol=1e-5)
    np.testing.assert_allclose(model.examples[1].registered, TRANSFORM(SHAPE_B), atol=1e-4)


def test_keep_size_makes_scale_a_mode():
    model = compute_model(SHAPE_A, 2 * SHAPE_A, keep_size=True)
    assert len(model.modes) == 1
    assert model.example(1).diagonal == pytest.approx(2 * model.example(0).diagonal)


def test_coefficients_of_the_examples_have_unit_covariance():
    model = create_blob_model()
    scores = np.array([model.coefficients(model.example(index)) for index in range(8)])
    np.testing.assert_allclose(np.cov(scores.T), np.eye(7), atol=1e-3)
    np.testing.assert_allclose(model.instance(scores[3]).vertices, model.examples[3].vertices, atol=1e-5)


def test_coefficients_are_recovered_in_any_pose():
    model = create_blob_model()
    expected = model.sample(1, seed=0)[0]
    mesh = model.instance(expected)
    actual = model.coefficients(mesh.with_vertices(TRANSFORM(mesh.vertices)), align=True)
    np.testing.assert_allclose(actual, expected, atol=1e-3)


def test_colour_variation_alone_gives_a_mode():
    mesh = create_blob(0, 300)
    red = np.tile([1.0, 0, 0], (300, 1))
    blue = np.tile([0, 0, 1.0], (300, 1))
    model = compute_pca_model(mesh, [Example("red", mesh.vertices, red), Example("blue", mesh.vertices, blue)])
    np.testing.assert_allclose(model.instance(model.coefficients(model.example(1))).colours, blue, atol=1e-5)


def test_truncation_keeps_the_fewest_modes_that_explain_the_variance():
    model = create_blob_model().truncate(variance=0.8)
    assert model.shares[:-1].sum() < 0.8 <= model.shares.sum()
    assert len(model.truncate(modes=1).modes) == 1


def test_label_is_the_stem_of_a_path_and_all_of_an_object_name():
    assert list(map(get_example_label, ["scans/a.ply", "C:\\scans\\b.1.tm"])) == ["a", "b.1"]
    object_names = ["Femur.L", "Femur.R", "Skull.001", "Jaw L/R"]
    assert list(map(get_example_label, object_names)) == object_names
