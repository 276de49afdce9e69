"""Building a model from examples of unrelated topology, and updating its examples."""

from functools import cache

import numpy as np
import perturbations
import pytest
from shapes import compute_blob_error, create_blob

from morphwright.core import BuildSettings, build_model
from morphwright.core.datasets.chairs import generate_chair
from morphwright.core.models.bootstrap import count_classic_modes
from morphwright.core.models.update import include_example, put_example, remove_example

# Half of the correspondence error of the undeformed base.
MAX_ERROR = np.mean([compute_blob_error(create_blob(0).vertices, seed) for seed in (1, 2, 3)]) / 2
FAST_SETTINGS = BuildSettings(rounds=0, refine=False)


def create_examples(example_count):
    """Return blobs with unrelated triangulations."""
    return [create_blob(seed, 900 + 20 * seed) for seed in range(example_count)]


@cache
def build_three_example_model():
    return build_model(create_examples(3), 0, FAST_SETTINGS)


def test_three_examples_give_two_modes_and_the_true_correspondence():
    model = build_three_example_model()
    assert len(model.modes) == 2
    assert max(compute_blob_error(model.examples[seed].registered, seed) for seed in range(3)) < MAX_ERROR


def test_variances_are_invariant_to_pose_and_units():
    rng = np.random.default_rng(0)
    base, *others = create_examples(3)
    transformed = [
        perturbations.transform_mesh(mesh, perturbations.sample_random_transform(mesh, rng, 50, True))
        for mesh in others
    ]
    actual = build_model([base, *transformed], 0, FAST_SETTINGS).variances
    assert actual == pytest.approx(build_three_example_model().variances, rel=0.15)


@pytest.mark.parametrize(("fraction", "expected_checkpoint_count"), [(0, 1), (0.95, 2), (2, 1)])
def test_classic_schedule_terminates_with_the_true_correspondence(fraction, expected_checkpoint_count):
    checkpoints = []
    settings = BuildSettings(fraction=fraction, refine=False)
    model = build_model(create_examples(3), 0, settings, checkpoint=checkpoints.append)
    assert len(checkpoints) == expected_checkpoint_count
    assert compute_blob_error(model.examples[2].registered, 2) < MAX_ERROR
    if fraction > 1:
        assert np.allclose(model.instance([0, 1]).vertices, model.example(2).vertices, atol=1e-5)


def test_classic_round_adds_the_modes_near_the_largest_remaining_variance():
    variances = np.array([10, 9.8, 5, 1, 0.97])
    assert [count_classic_modes(variances, 0.95, round_index) for round_index in range(4)] == [2, 3, 5, 5]


def test_outlier_is_excluded_and_can_be_included_again():
    model = build_model([*create_examples(4), generate_chair(0)], 0, FAST_SETTINGS)
    assert model.included.tolist() == [True] * 4 + [False]
    assert model.examples[4].fit.faults
    assert len(model.modes) == 3
    assert len(include_example(model, 4).modes) == 4


def test_chair_among_cars_is_excluded(dataset_directory):
    from morphwright.addon.files.meshes import read_mesh

    names = ["cars/NormalCar1", "cars/SUV", "cars/SportsCar", "cars/Taxi", "chairs/chair"]
    meshes = [read_mesh(dataset_directory / "artist" / f"{name}.obj") for name in names]
    assert build_model(meshes, settings=FAST_SETTINGS).included.tolist() == [True] * 4 + [False]


def test_removing_an_added_example_restores_the_variances():
    model = build_three_example_model()
    extended_model = put_example(model, create_blob(3, 700))
    assert compute_blob_error(extended_model.examples[3].registered, 3) < MAX_ERROR
    assert remove_example(extended_model, 3).variances == pytest.approx(model.variances, rel=1e-3)


def test_modes_keep_their_orientation_when_examples_change():
    model = build_model([create_blob(seed, 200) for seed in range(6)], 0)
    for index in range(1, 6):
        updated_model = remove_example(model, index)
        products = np.einsum("kvi,kvi,v->k", model.modes[:4], updated_model.modes, model.mean.vertex_areas)
        assert (products > 0).all()
