"""Mirror planes, and symmetric matches of symmetric pairs."""

from dataclasses import replace

import numpy as np
import perturbations
import pytest
from figures import create_figure
from scipy.spatial import KDTree
from shapes import compute_distances_to_mesh, create_blob

from morphwright.core import warp
from morphwright.core.geometry.sampled_surface import sample_mesh
from morphwright.core.geometry.symmetry import find_mirror_plane
from morphwright.core.registration.pipeline import register_target
from morphwright.core.registration.template import Template

MIRROR = np.array([-1, 1, 1])


@pytest.mark.parametrize("seed", range(4))
def test_mirror_plane_is_found_in_any_orientation_and_units(seed):
    figure = create_figure("raised arms", 0.03)
    transform = perturbations.sample_random_transform(figure, np.random.default_rng(seed), 10.0**seed)
    plane = find_mirror_plane(sample_mesh(perturbations.transform_mesh(figure, transform)).cloud)
    actual = transform.inverse()(plane.reflect_points(transform(figure.vertices)))
    assert np.abs(actual - figure.vertices * MIRROR).max() < 0.005


def test_asymmetric_shapes_and_colours_have_no_mirror_plane():
    figure = create_figure("raised arms", 0.03)
    painted = replace(figure, colours=np.where(figure.vertices @ [[1], [0], [2]] > 0, (1.0, 0, 0), (0, 0, 1.0)))
    for mesh in (create_figure("kick"), create_blob(1), painted):
        assert find_mirror_plane(sample_mesh(mesh).cloud) is None


def test_symmetric_pair_gets_a_symmetric_match():
    template = create_figure("t-pose", 0.03)
    figure = create_figure("raised arms", 0.033)
    vertices = warp(template, figure).mesh.vertices
    counterparts = KDTree(template.vertices).query(template.vertices * MIRROR)[1]
    errors = np.linalg.norm(vertices[counterparts] * MIRROR - vertices, axis=1)
    floor = np.linalg.norm(template.vertices[counterparts] * MIRROR - template.vertices, axis=1)
    assert errors.mean() < 1.5 * floor.mean() + 0.002


def test_an_asymmetric_part_of_a_symmetric_target_is_still_fitted():
    figure = create_figure("t-pose", 0.033)
    bend = np.maximum(figure.vertices[:, :1] - 0.75, 0) * (0, 0.8, 0)
    target = figure.with_vertices(figure.vertices + bend)
    vertices = warp(create_figure("t-pose", 0.03), target).mesh.vertices
    assert compute_distances_to_mesh(vertices, target).max() < 0.03


def test_result_does_not_depend_on_the_earlier_targets_of_a_template():
    """Workers get different targets, so any such dependence would make a result depend on their number."""
    template = Template(create_figure("raised arms", 0.045))
    target = create_figure("raised arms", 0.04)
    first, second = (register_target(template, target).mesh.vertices for _ in range(2))
    assert template.symmetry
    np.testing.assert_array_equal(first, second)
