"""Random samples stay among plausible blends, and the Gaussian remains available."""

import numpy as np
import pytest

from morphwright.core.errors import InputError
from morphwright.core.geometry.intersections import estimate_colliding_fraction, label_face_components
from morphwright.core.geometry.mesh import Mesh
from morphwright.core.models.example import Example
from morphwright.core.models.model import MorphableModel
from morphwright.core.models.sampling import Sample, draw_samples
from morphwright.tests.boxes import create_bar
from morphwright.tests.quadrupeds import COATS, create_quadruped_model
from morphwright.tests.shapes import create_blob_model

MODEL = create_quadruped_model()


def create_hairpin(tip_offset):
    """Return a bar whose two ends point along -x, `tip_offset` apart at the tips. They cross if that is 0."""
    bar = create_bar(np.linspace(-1, 1, 41))
    x, y, z = bar.vertices.T
    angle = np.pi / 2 * np.clip(5 * x, -1, 1)
    extent = np.maximum(np.abs(x) - 0.2, 0)
    side = np.sin(angle) * (1 + 0.4 * y) * (1 - 1.4 * extent)
    return Mesh(
        np.column_stack([np.cos(angle) * (1 + 0.4 * y) - 5 * extent, side, z + np.sign(x) * extent * tip_offset]),
        bar.faces,
    )


def test_blends_are_convex_varied_and_have_the_coat_of_an_example():
    samples = draw_samples(MODEL, 10, seed=1)
    coefficients = np.array([sample.coefficients for sample in samples])
    weights = np.linalg.solve(np.vstack([MODEL.scores.T, np.ones(5)]), np.vstack([coefficients.T, np.ones(10)])).T
    assert weights.min() > -1e-4 and weights.max() < 0.95
    assert np.bincount(weights.argmax(axis=1)).tolist() == [2] * 5
    for sample, row in zip(samples, weights, strict=True):
        assert row[sample.coat] > 0.05
        np.testing.assert_allclose(sample.create_mesh(MODEL).colours - COATS[sample.coat], 0, atol=1e-6)
    np.testing.assert_array_equal(draw_samples(MODEL, 1, seed=1)[0].coefficients, coefficients[0])


def test_limbs_that_would_cross_are_not_blended():
    first = create_hairpin(2.0)
    second = create_hairpin(-2.0)
    mean = first.with_vertices((first.vertices + second.vertices) / 2)
    shapes = [first.vertices, second.vertices]
    assert estimate_colliding_fraction(mean, shapes, label_face_components(mean)) > 0.01
    examples = (Example("first", first.vertices), Example("second", second.vertices))
    model = MorphableModel(mean, (first.vertices - mean.vertices)[None], np.ones(1), 1.0, examples=examples)
    assert min(abs(sample.coefficients[0]) for sample in draw_samples(model, 40, seed=0)) >= 0.5


@pytest.mark.parametrize(
    "model, distribution", [(MODEL, "gaussian"), (MODEL.reduce_to_modes(), "auto"), (create_blob_model(50, 30), "auto")]
)
def test_gaussian_is_that_of_the_model(model, distribution):
    samples = draw_samples(model, 3, seed=2, distribution=distribution, spread=0.5)
    np.testing.assert_array_equal([sample.coefficients for sample in samples], 0.5 * model.sample(3, seed=2))
    assert [sample.coat for sample in samples] == [None] * 3


def test_extrapolation_is_moved_onto_the_floor():
    coefficients = 4 * MODEL.scores[1]
    assert MODEL.instance(coefficients).vertices[:, 2].min() < -0.1
    assert Sample(coefficients).create_mesh(MODEL).vertices[:, 2].min() == pytest.approx(0, abs=1e-9)


def test_invalid_distribution_is_rejected():
    with pytest.raises(InputError, match="no examples to blend"):
        draw_samples(MODEL.reduce_to_modes(), distribution="blends")
    with pytest.raises(InputError, match="distribution: expected one of"):
        draw_samples(MODEL, distribution="uniform")
