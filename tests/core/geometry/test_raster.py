import math

import igl
import numpy as np
import pytest
from shapes import create_blob

from morphwright.core.geometry.camera import VIEW_DIRECTIONS, Camera, compute_view_rotation
from morphwright.core.geometry.mesh import Mesh
from morphwright.core.geometry.primitives import create_grid_mesh, sphere
from morphwright.core.geometry.raster import rasterise_mesh, render_shaded_image


@pytest.mark.parametrize(
    ("view", "up_axis", "expected"),
    [
        ("front", "Z", [[1, 0, 0], [0, 0, 1], [0, -1, 0]]),
        ("side", "Z", [[0, 1, 0], [0, 0, 1], [1, 0, 0]]),
        ("top", "Z", [[1, 0, 0], [0, 1, 0], [0, 0, 1]]),
        ("front", "Y", [[1, 0, 0], [0, 1, 0], [0, 0, 1]]),
        ("side", "Y", [[0, 0, -1], [0, 1, 0], [1, 0, 0]]),
    ],
)
def test_view_rotations_match_blender(view, up_axis, expected):
    assert np.allclose(compute_view_rotation(VIEW_DIRECTIONS[view], up_axis), expected)


@pytest.mark.parametrize("distance", [math.inf, 4.0])
def test_each_pixel_matches_the_first_ray_hit(distance):
    mesh = create_blob(3, 300)
    camera = Camera(compute_view_rotation((0.3, -1, 0.5)), np.array([0.4, 0, 0.1]), 9.0, (21, 26), distance)
    raster = rasterise_mesh(mesh, camera)
    rows, columns = np.indices(camera.image_shape).reshape(2, -1) + 0.5
    pixel_points = camera.unproject_pixels(np.stack([columns, rows, 0 * rows], axis=1))
    view_directions = camera.compute_view_directions(pixel_points)
    rays = list(zip(pixel_points, view_directions, strict=True))
    hits = [igl.ray_mesh_intersect(p + 3.5 * d, -d, mesh.vertices, mesh.faces) for p, d in rays]
    assert np.array_equal(raster.face_indices.ravel(), [hit[0][0] if hit else -1 for hit in hits])
    expected_points = np.array([p + (3.5 - hit[0][1]) * d for (p, d), hit in zip(rays, hits, strict=True) if hit])
    assert np.allclose(raster.compute_surface_points().interpolate_positions(mesh), expected_points, atol=1e-5)
    assert np.allclose(raster.depth[raster.mask], camera.project_points(expected_points)[:, 2], atol=1e-4)


def test_edges_through_pixel_centres_leave_no_cracks():
    raster = rasterise_mesh(create_grid_mesh(9, 9), Camera(np.eye(3), np.array([4.0, 4, 0]), 2.0, (17, 17)))
    assert raster.mask.all()


def test_only_the_front_hemisphere_is_visible():
    mesh = sphere(2000)
    camera = Camera.from_points(mesh.vertices, np.eye(3), (64, 64))
    is_visible = rasterise_mesh(mesh, camera).is_visible(camera.project_points(mesh.vertices))
    assert is_visible[mesh.vertices[:, 2] > 0].all() and not is_visible[mesh.vertices[:, 2] < -0.35].any()


def test_shaded_image_has_the_colour_and_area_of_its_mesh():
    mesh = sphere(2000)
    red_mesh = Mesh(mesh.vertices, mesh.faces, np.tile([1.0, 0, 0], (2000, 1)))
    image = render_shaded_image(red_mesh, Camera.from_points(mesh.vertices, np.eye(3), (40, 60), fill_fraction=1))
    assert image[..., 3].sum() == pytest.approx(np.pi * 20**2, rel=0.01)
    assert image[20, 30, 0] > 0.8 and image[20, 30, 1] == 0


def test_mesh_without_faces_renders_a_transparent_image():
    point_cloud = Mesh(sphere(20).vertices)
    assert not render_shaded_image(point_cloud, Camera.from_points(point_cloud.vertices, np.eye(3), (8, 8))).any()
