"""Interpolation of rotations, against analytic paths and trimesh's measures."""

from itertools import pairwise

import numpy as np
import pytest
import trimesh
from rods import create_rod, curl_points
from scipy.spatial.transform import Rotation
from shapes import create_blob

from morphwright.core.geometry.mesh import Mesh
from morphwright.core.geometry.shape_interpolation import ShapeInterpolator

ROD = create_rod()


def measure_size(vertices, faces):
    mesh = trimesh.Trimesh(vertices, faces, process=False)
    return np.array([mesh.area, mesh.volume])


@pytest.mark.parametrize("degrees", [90, 240, 340])
@pytest.mark.parametrize("seed", range(2))
def test_curling_rod_follows_the_arcs_and_keeps_its_size(degrees, seed):
    rotate = Rotation.random(random_state=seed).apply
    start = rotate(ROD.vertices.copy())
    end = rotate(curl_points(ROD.vertices, degrees))
    interpolator = ShapeInterpolator(ROD.with_vertices(start), end)
    for fraction in (0.25, 0.5, 0.75):
        vertices = interpolator.compute_vertices(fraction)
        expected_size = (1 - fraction) * measure_size(start, ROD.faces) + fraction * measure_size(end, ROD.faces)
        assert measure_size(vertices, ROD.faces) == pytest.approx(expected_size, rel=0.01)
        assert np.abs(vertices - rotate(curl_points(ROD.vertices, fraction * degrees))).max() < 0.02


def test_path_is_continuous_at_its_ends():
    start = create_blob(0, 300)
    end = create_blob(1, 300).vertices
    interpolator = ShapeInterpolator(start, end)
    assert interpolator.compute_vertices(1e-6) == pytest.approx(start.vertices, abs=1e-4)
    assert interpolator.compute_vertices(1 - 1e-6) == pytest.approx(end, abs=1e-4)


def test_split_vertices_and_invalid_faces_do_not_change_the_path():
    # The extra faces are a duplicate, one with a repeated vertex, and a fin on an edge.
    first, second, _ = ROD.faces[0]
    faces = np.vstack([ROD.faces, ROD.faces[:1], [[first, first, second], [first, second, second + 1]]])
    soup = Mesh(ROD.vertices[faces.ravel()], np.arange(faces.size).reshape(-1, 3))
    vertices = ShapeInterpolator(soup, curl_points(soup.vertices, 240)).compute_vertices(0.5)
    assert np.abs(vertices - curl_points(soup.vertices, 120)).max() < 0.02


@pytest.mark.parametrize("start_scale", [1, 0])
def test_loose_part_follows_its_host_also_when_it_grows_from_nothing(start_scale):
    part = trimesh.creation.icosphere(1, 0.02)
    centre = np.array([0.95, 0.06, 0])
    faces = np.vstack([ROD.faces, part.faces + len(ROD.vertices)])
    start = Mesh(np.vstack([ROD.vertices, centre + start_scale * part.vertices]), faces)
    end = curl_points(np.vstack([ROD.vertices, centre + part.vertices]), 240)
    expected = curl_points(np.vstack([ROD.vertices, centre + (1 + start_scale) / 2 * part.vertices]), 120)
    vertices = ShapeInterpolator(start, end).compute_vertices(0.5)
    assert np.abs(vertices - expected).max() < 0.02
    assert np.ptp(vertices[len(ROD.vertices) :, 2]) == pytest.approx(0.02 * (1 + start_scale), rel=0.05)


def test_tipping_box_stays_on_its_floor():
    box = trimesh.creation.box([1, 1, 1])
    start = Mesh(box.vertices, box.faces)
    end = Rotation.from_euler("x", 90, degrees=True).apply(box.vertices.copy())
    interpolator = ShapeInterpolator(start, end, np.array([0, 0, 1.0]))
    shapes = [interpolator.compute_vertices(fraction) for fraction in np.linspace(0, 1, 9)]
    assert [shape[:, 2].min() for shape in shapes] == pytest.approx([-0.5] * 9)
    assert max(np.abs(second - first).max() for first, second in pairwise(shapes)) < 0.25


def test_both_feet_stay_on_the_floor_while_one_side_grows_first():
    arch = curl_points(ROD.vertices, 180)
    interpolator = ShapeInterpolator(ROD.with_vertices(arch), arch * (2, 1, 1), np.array([1.0, 0, 0]))
    heights = interpolator.compute_vertices(1 - ROD.vertices[:, 0])[:, 0]
    assert np.abs(heights[np.abs(ROD.vertices[:, 0] - 0.5) > 0.499]).max() < 0.005


def test_points_without_faces_move_linearly():
    vertices = ShapeInterpolator(Mesh(ROD.vertices), -ROD.vertices).compute_vertices(0.25)
    assert vertices == pytest.approx(ROD.vertices / 2)
