"""Every entry point treats a target with the template's topology alike: exact without pins, and pins honoured."""

from dataclasses import replace

import numpy as np
import pytest
from shapes import create_blob

from morphwright import BuildSettings, Controls, InputError, build_model, put_example, warp
from morphwright.core.models.reference import refine_reference, select_reference

VERTEX_COUNT = 300
BASE, TARGET, OTHER = (create_blob(seed, VERTEX_COUNT) for seed in range(3))
PIN_INDEX = 150
NEIGHBOUR_INDEX = np.linalg.norm(TARGET.vertices - TARGET.vertices[PIN_INDEX], axis=1).argsort()[1]


def register_by_warp(base, target):
    return warp(base, target).mesh.vertices


def register_by_build(base, target):
    return build_model([base, target], 0, BuildSettings(refine=False)).examples[1].registered


def register_by_put_example(base, target):
    return put_example(build_model([BASE, OTHER], 0), target, 1, pins=base.pins).examples[1].registered


def pin_vertex(mesh, index):
    return replace(mesh, pins=mesh.vertices[[index]])


@pytest.mark.parametrize("register", [register_by_warp, register_by_build, register_by_put_example])
def test_target_is_exact_unless_a_pin_contradicts_its_vertex_order(register):
    pinned_base = pin_vertex(BASE, PIN_INDEX)
    for base, target in ((BASE, TARGET), (pinned_base, TARGET), (pinned_base, pin_vertex(TARGET, PIN_INDEX))):
        np.testing.assert_allclose(register(base, target), TARGET.vertices, atol=1e-9)

    expected = TARGET.vertices[NEIGHBOUR_INDEX]
    actual = register(pinned_base, pin_vertex(TARGET, NEIGHBOUR_INDEX))[PIN_INDEX]
    assert np.linalg.norm(actual - expected) < 0.2 * np.linalg.norm(TARGET.vertices[PIN_INDEX] - expected)

    with pytest.raises(InputError, match="blob1: has pins, but blob0"):
        register(BASE, pin_vertex(TARGET, PIN_INDEX))


def test_target_is_exact_for_a_refined_base():
    refined, _ = refine_reference(BASE, Controls())
    assert len(refined.vertices) > 2 * VERTEX_COUNT
    matrix = np.diag([1.1, 1, 0.9])
    target = BASE.with_vertices(BASE.vertices @ matrix)
    actual = warp(refined, target).mesh.vertices
    np.testing.assert_allclose(actual[:VERTEX_COUNT], target.vertices, atol=1e-12)
    np.testing.assert_allclose(actual, refined.vertices @ matrix, atol=1e-3 * target.diagonal)


def test_chosen_base_has_the_pins():
    for index in range(3):
        examples = [BASE, TARGET, OTHER]
        examples[index] = pin_vertex(examples[index], PIN_INDEX)
        assert select_reference(examples) == index


def test_denser_sampling_in_the_same_vertex_order_is_not_a_refinement():
    assert warp(create_blob(1, 430), create_blob(0, 400)).fit.method == "surface"
