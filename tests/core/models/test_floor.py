"""Examples that stand on something share a floor, and so do their blends."""

from dataclasses import replace

import numpy as np
import pytest

from morphwright.core.geometry.primitives import sphere
from morphwright.core.geometry.provenance import CoordinateFrame
from morphwright.core.models.scan_alignment import compute_scan_transform
from morphwright.core.models.update import include_example, put_example
from morphwright.tests.quadrupeds import create_model, create_quadruped, displace_mesh
from morphwright.tests.shapes import create_blob

MESHES = [create_quadruped(index) for index in range(5)]
MODEL = create_model(MESHES)


def compute_floor_gap(vertices):
    return abs(vertices[:, 2].min()) / np.ptp(vertices[:, 2])


def assert_upright(example, original, tolerance=0.02):
    """Assert that the heights of `example` are proportional to those of the `original` mesh."""
    heights, expected = (points[:, 2] / points[:, 2].max() for points in (example.vertices, original.vertices))
    np.testing.assert_allclose(heights, expected, atol=tolerance)


def test_examples_and_blends_stand_on_the_floor():
    assert MODEL.floor.normal.tolist() == [0, 0, 1]
    for example, mesh in zip(MODEL.examples, MESHES, strict=True):
        assert_upright(example, mesh)
        np.testing.assert_allclose(example.registered, mesh.vertices, atol=1e-9)
    weights = np.vstack([np.eye(5), np.random.default_rng(0).dirichlet(np.full(5, 0.5), 50)])
    assert max(compute_floor_gap(MODEL.instance(row).vertices) for row in weights @ MODEL.scores) < 1e-3


@pytest.mark.parametrize("index", [0, 1, 2])
def test_rotated_file_stands_upright(index):
    model = create_model([displace_mesh(mesh) if mesh is MESHES[index] else mesh for mesh in MESHES])
    for example, mesh in zip(model.examples, MESHES, strict=True):
        assert_upright(example, mesh, 0.03)
    assert compute_floor_gap(model.mean.vertices) < 0.01


def test_floor_is_found_along_an_undeclared_axis():
    model = create_model([mesh.with_vertices(mesh.vertices[:, [1, 2, 0]] + 4) for mesh in MESHES])
    assert model.floor.normal.tolist() == [0, 1, 0]
    assert model.mean.vertices[:, 1].min() == pytest.approx(4)


def test_edits_keep_the_floor():
    model = put_example(create_model(MESHES[:4]), displace_mesh(MESHES[4]))
    assert_upright(model.examples[4], MESHES[4], 0.03)
    assert compute_floor_gap(model.mean.vertices) < 1e-3
    restored = include_example(include_example(MODEL, 2, False), 2)
    np.testing.assert_allclose(restored.mean.vertices, MODEL.mean.vertices, atol=1e-3)


@pytest.mark.parametrize("keep_size", [False, True])
def test_aligned_scan_stands_on_the_floor(keep_size):
    assert compute_floor_gap(compute_scan_transform(MODEL, 1, keep_size=keep_size)(MESHES[1].vertices)) < 1e-6


def create_open_dome(seed):
    """Return a shape like a tooth crown or a head, whose level rim is at z = 0."""
    unit_sphere = sphere(300)
    is_upper = unit_sphere.vertices[:, 2] > 0
    vertices = unit_sphere.vertices * [1 + 0.1 * seed, 1, 1]
    vertices[~is_upper, 2] = 0
    return replace(unit_sphere, vertices=vertices, faces=unit_sphere.faces[is_upper[unit_sphere.faces].any(axis=1)])


@pytest.mark.parametrize("create_mesh", [lambda seed: create_blob(seed, 300), create_open_dome])
def test_other_families_keep_their_statistics(create_mesh):
    meshes = [replace(create_mesh(seed), frame=CoordinateFrame("Z")) for seed in range(4)]
    model = create_model(meshes)
    assert model.floor is None
    np.testing.assert_array_equal(model.modes, create_model(meshes, floor=False).modes)


def test_setting_disables_the_floor():
    model = create_model(MESHES, floor=False)
    assert model.floor is None
    assert compute_floor_gap(model.examples[1].vertices) > 0.1
