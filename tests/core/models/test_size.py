"""Examples in mixed units, and examples that differ only in size."""

import numpy as np
import pytest
from shapes import create_blob

from morphwright.core import BuildSettings, build_model
from morphwright.core.models.update import include_example, put_example

KEEP_SIZE = BuildSettings(keep_size=True)


def create_scaled_blob(seed, scale, vertex_count=200):
    mesh = create_blob(seed, vertex_count)
    return mesh.with_vertices(mesh.vertices * scale)


def build_scaled_model(scales, settings=KEEP_SIZE):
    return build_model([create_scaled_blob(seed, scale) for seed, scale in enumerate(scales)], 0, settings)


@pytest.mark.parametrize(
    "scales",
    [(1, 1, 1, 1000), (1000, 1, 1, 1), (1, 10, 1, 10), (1, 0.01, 1000, 1), (25.4, 1, 25.4, 25.4), (1, 1, 1e6, 1)],
)
def test_mixed_units_give_the_model_of_the_base_units(scales):
    model = build_scaled_model(scales)
    expected = build_scaled_model([scales[0]] * len(scales))
    np.testing.assert_allclose(model.variances, expected.variances, rtol=1e-6)
    for seed, (example, scale) in enumerate(zip(model.examples, scales, strict=True)):
        np.testing.assert_allclose(example.registered, create_scaled_blob(seed, scale).vertices, atol=1e-9 * scale)
        assert ("units converted" in str(example.fit)) == (scale != scales[0])


def test_added_example_is_converted_and_noted_once():
    model = include_example(put_example(build_scaled_model([1, 1, 1]), create_scaled_blob(3, 1000)), 1)
    np.testing.assert_allclose(model.variances, build_scaled_model([1] * 4).variances, rtol=1e-6)
    assert str(model.examples[3].fit).count("multiplied by 0.001") == 1


@pytest.mark.parametrize(
    ("scales", "settings"),
    [
        ((1, 3, 10, 25), KEEP_SIZE),
        ((1, 1, 1, 6), KEEP_SIZE),
        ((1, 1, 1, 10), BuildSettings(keep_size=True, convert_units=False)),
    ],
)
def test_real_size_differences_are_kept(scales, settings):
    model = build_scaled_model(scales, settings)
    assert [example.pose.scale for example in model.examples] == pytest.approx([1] * 4)


@pytest.mark.parametrize("settings", [BuildSettings(), KEEP_SIZE])
def test_copies_at_two_sizes_give_a_size_mode(settings):
    model = build_model([create_scaled_blob(0, 1), create_scaled_blob(0, 10)], 0, settings)
    small, large = (model.instance(scores).diagonal for scores in model.scores)
    assert large / small == pytest.approx(10, rel=1e-5)


def test_one_shape_with_two_topologies_gives_a_size_mode():
    examples = [create_scaled_blob(0, 1, 400), create_scaled_blob(0, 1.3, 490)]
    model = build_model(examples, 0, BuildSettings(rounds=0, refine=False))
    small, large = (model.instance(scores).diagonal for scores in model.scores)
    assert large / small == pytest.approx(1.3, rel=0.02)


def test_size_is_removed_by_default_if_shapes_differ():
    model = build_scaled_model([1, 2, 3], BuildSettings())
    np.testing.assert_allclose(model.variances, build_scaled_model([1, 1, 1], BuildSettings()).variances, rtol=1e-6)
