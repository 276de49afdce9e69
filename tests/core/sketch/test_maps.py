from dataclasses import replace

import numpy as np
import pytest
import trimesh
from shapes import create_blob
from synthetic_sketches import render_sketch

from morphwright.core.datasets.chairs import generate_chair
from morphwright.core.errors import InputError
from morphwright.core.geometry.camera import Camera
from morphwright.core.geometry.closest import SurfaceIndex, compute_surface_distance
from morphwright.core.geometry.isosurface import extract_isosurface
from morphwright.core.geometry.primitives import create_grid_mesh, sphere
from morphwright.core.sketch.ink import find_drawing
from morphwright.core.sketch.reconstruction.dataset import create_training_sample, read_samples, write_samples
from morphwright.core.sketch.reconstruction.fusion import fuse_maps, reconstruct_surface
from morphwright.core.sketch.reconstruction.line_rendering import render_line_drawing
from morphwright.core.sketch.reconstruction.maps import (
    ICOSAHEDRON_VERTICES,
    normalise_drawings,
    render_maps,
    transform_to_network_frame,
)
from morphwright.core.sketch.reconstruction.predict import refine_mesh

VIEWS = ("front", "side")


def test_view_directions_form_an_icosahedron():
    cosines = ICOSAHEDRON_VERTICES @ ICOSAHEDRON_VERTICES.T / (ICOSAHEDRON_VERTICES[0] @ ICOSAHEDRON_VERTICES[0])
    assert (np.isclose(cosines, 5**-0.5).sum(axis=1) == 5).all()


def test_sphere_maps_match_the_analytic_solution():
    unit_sphere = sphere(4000)
    maps = render_maps(unit_sphere.with_vertices(0.8 * unit_sphere.vertices), 32)
    y, x = (np.indices((32, 32)) + 0.5) / 16 - 1
    z = np.sqrt(np.maximum(0.64 - y**2 - x**2, 0))
    interior_mask = z > 0.2
    assert np.allclose(maps.depth[:, interior_mask], -z[interior_mask], atol=0.005)
    assert not maps.mask[:, z == 0].any()
    assert np.allclose(maps.normals[:, interior_mask], np.dstack([x, -y, z])[interior_mask] / 0.8, atol=0.02)


@pytest.mark.parametrize(("create_mesh", "seed"), [(generate_chair, 0), (generate_chair, 5), (create_blob, 1)])
def test_ground_truth_maps_reconstruct_the_closed_surface(create_mesh, seed):
    expected = transform_to_network_frame(create_mesh(seed), VIEWS)
    actual = reconstruct_surface(fuse_maps(render_maps(expected, 64)))
    assert compute_surface_distance(actual, expected, 2000) < 0.003 * expected.diagonal
    actual_volume = trimesh.Trimesh(actual.vertices, actual.faces, process=False).volume
    assert actual_volume == pytest.approx(trimesh.Trimesh(expected.vertices, expected.faces).volume, rel=0.25)


def test_open_surface_is_reconstructed_as_a_thin_plate():
    grid = create_grid_mesh(20, 20)
    surface = grid.with_vertices(grid.vertices + 3 * np.sin(grid.vertices[:, :1] / 3) * [0, 0, 1])
    surface = transform_to_network_frame(surface, VIEWS)
    plate = reconstruct_surface(fuse_maps(render_maps(surface, 64)))
    assert compute_surface_distance(plate, surface, 2000) < 0.01 * surface.diagonal
    # Coincident points with opposite normals would cancel and leave holes.
    assert plate.face_areas.sum() == pytest.approx(2 * surface.face_areas.sum(), rel=0.15)
    assert trimesh.Trimesh(plate.vertices, plate.faces, process=False).euler_number == 2


def test_fusion_rejects_outliers_and_reduces_noise():
    mesh = transform_to_network_frame(create_blob(1), VIEWS)
    maps = render_maps(mesh, 48)
    rng = np.random.default_rng(0)
    noise = rng.normal(0, 0.02, maps.depth.shape) - 0.4 * (rng.random(maps.depth.shape) < 0.02)
    cloud = fuse_maps(replace(maps, depth=maps.depth + noise))
    distances = SurfaceIndex(mesh).find_closest_points(cloud.points)[1]
    assert distances.mean() < 0.007
    assert (distances > 0.1).mean() < 0.002


def test_isosurface_is_watertight_and_oriented_outwards():
    surface = extract_isosurface(np.linalg.norm(np.indices((30, 26, 28)) - 12.3, axis=0) - 10)
    solid = trimesh.Trimesh(surface.vertices, surface.faces, process=False)
    assert solid.is_watertight
    assert solid.volume == pytest.approx(4000 * np.pi / 3, rel=0.02)


def test_drawings_of_different_scales_are_normalised_and_refine_the_mesh():
    mesh = transform_to_network_frame(create_blob(2), VIEWS)
    drawings = {
        view: find_drawing(render_sketch(mesh, view, jitter=0, image_size=image_size))
        for view, image_size in zip(VIEWS, (300, 450), strict=True)
    }
    normalised = normalise_drawings(drawings)
    x, y, z = np.ptp(mesh.vertices, axis=0)
    assert np.allclose([normalised["front"].extent, normalised["side"].extent], [[x, z], [y, z]], atol=0.015)
    perturbed = mesh.with_vertices(mesh.vertices * [1.06, 0.95, 1] + 0.02)
    refined = refine_mesh(perturbed, drawings)
    assert compute_surface_distance(refined, mesh, 1000) < 0.4 * compute_surface_distance(perturbed, mesh, 1000)


def test_line_rendering_draws_ridges_valleys_and_suggestive_contours_but_not_constant_slopes():
    grid = create_grid_mesh(120, 2)
    camera = Camera(np.eye(3), np.array([59.5, 0.5, 0]), 256 / 119, (20, 256))
    x = grid.vertices[:, :1]

    def find_line_positions(heights):
        height_field = grid.with_vertices(grid.vertices * [1, 50, 1] + heights * [0, 0, 1] - [0, 25, 0])
        line_mask = render_line_drawing(height_field, camera)[10, 8:-8] < 0.5
        run_starts = np.flatnonzero(np.diff(1 * line_mask) == 1)
        return list((run_starts + 9.5) * 119 / 256)

    assert find_line_positions(0.5 * x) == []
    assert find_line_positions(np.abs(x - 40) - np.abs(x - 80)) == pytest.approx([40, 80], abs=2)
    assert any(abs(position - 60) < 1 for position in find_line_positions(2 * np.tanh(x - 60)))


def test_samples_round_trip_and_invalid_directories_are_rejected(tmp_path):
    with pytest.raises(InputError, match=r"contains no \.sample\.npz files"):
        read_samples(tmp_path)
    expected = create_training_sample(generate_chair(1), map_size=16)[0]
    write_samples(tmp_path / "a.sample.npz", expected)
    actual = read_samples(tmp_path)
    assert actual.views == VIEWS
    assert np.array_equal(actual.maps, expected.maps)
    assert actual.line_images.shape == (1, 2, 32, 32)
    write_samples(tmp_path / "b.sample.npz", create_training_sample(generate_chair(1), ["front"], 16)[0])
    with pytest.raises(InputError, match=r"b\.sample\.npz: expected views \['front', 'side'\].* got views \['front'\]"):
        read_samples(tmp_path)
    (tmp_path / "b.sample.npz").write_bytes((tmp_path / "a.sample.npz").read_bytes()[:500])
    with pytest.raises(InputError, match="is truncated or is not a sample file"):
        read_samples(tmp_path)
