import igl
import numpy as np
import pytest
import trimesh
from shapes import create_blob

from morphwright.core.geometry.closest import SurfaceIndex, compute_closest_barycentrics, compute_surface_distance
from morphwright.core.geometry.mesh import Mesh
from morphwright.core.geometry.primitives import create_grid_mesh, sphere
from morphwright.core.geometry.surface_points import sample_surface

CYLINDER = trimesh.creation.cylinder(0.3, 4, sections=24)


@pytest.mark.parametrize("mesh", [create_blob(0), Mesh(np.array(CYLINDER.vertices), np.array(CYLINDER.faces))])
def test_distances_match_libigl(mesh):
    noise = np.random.default_rng(0).normal(0, 0.05, (2000, 3))
    points = sample_surface(mesh, 2000).interpolate_positions(mesh) + noise
    closest_points, distances = SurfaceIndex(mesh).find_closest_points(points)
    expected = np.sqrt(igl.point_mesh_squared_distance(points, mesh.vertices, mesh.faces.astype(np.int64))[0])
    assert np.abs(distances - expected).mean() < 1e-4 * mesh.diagonal
    np.testing.assert_allclose(np.linalg.norm(closest_points.interpolate_positions(mesh) - points, axis=1), distances)


def test_closest_point_on_a_triangle_matches_trimesh():
    rng = np.random.default_rng(1)
    triangles = rng.normal(size=(500, 3, 3))
    points = rng.normal(size=(500, 3))
    weights = compute_closest_barycentrics(points, *triangles.transpose(1, 0, 2))
    expected = trimesh.triangles.closest_point(triangles, points)
    np.testing.assert_allclose(np.einsum("nc,ncd->nd", weights, triangles), expected, atol=1e-9)


def test_degenerate_triangle_is_treated_as_its_longest_edge():
    a, b, c = np.array([[[0.0, 0, 0]], [[1.0, 0, 0]], [[2.0, 0, 0]]])
    weights = compute_closest_barycentrics(np.array([[1.5, 1, 0]]), a, b, c)
    assert weights @ [0, 1, 2] == pytest.approx([1.5])


def test_distance_between_concentric_spheres_is_their_radius_difference():
    outer_sphere = sphere(2000).with_vertices(sphere(2000).vertices * 1.1)
    assert compute_surface_distance(sphere(3000), outer_sphere) == pytest.approx(0.1, 0.02)


def test_sample_density_is_uniform_in_area():
    grid = create_grid_mesh(30, 5)
    grid = grid.with_vertices(grid.vertices ** [2, 1, 1])
    samples = sample_surface(grid, 5000).interpolate_positions(grid)
    assert samples.mean(axis=0) == pytest.approx([29**2 / 2, 2, 0], 0.01)


def test_point_among_slivers_maps_to_its_source_triangle():
    mesh = Mesh(np.array(CYLINDER.vertices), np.array(CYLINDER.faces))
    expected = sample_surface(mesh, 5001)
    actual = SurfaceIndex(mesh).find_closest_points(expected.interpolate_positions(mesh), 3)[0]
    assert (actual.face_indices == expected.face_indices).mean() > 0.98
