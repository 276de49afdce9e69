"""The registration pipeline, end to end."""

from dataclasses import replace

import numpy as np
import perturbations
import pytest
from scipy.spatial.distance import pdist
from shapes import compute_blob_error, compute_blob_points, compute_distances_to_mesh, create_blob

from morphwright.core import Cancelled, InputError, Mesh, warp
from morphwright.core.geometry.join import join_meshes
from morphwright.core.geometry.primitives import create_grid_mesh, sphere
from morphwright.core.geometry.sampled_surface import sample_mesh
from morphwright.core.geometry.similarity import fit_similarity
from morphwright.core.geometry.visibility import find_occluded_points
from morphwright.core.registration.result import RegistrationMethod


def create_ellipsoid(vertex_count, radii, centre=(0, 0, 0)):
    mesh = sphere(vertex_count)
    return Mesh(mesh.vertices * radii + centre, mesh.faces)


def create_thin_plate(vertex_count, bend_coefficient):
    """Return a closed plate, 40 times as long as it is thick, bent onto `z = bend_coefficient * x**2`."""
    plate = create_ellipsoid(vertex_count, [1, 0.6, 0.025])
    return plate.with_vertices(plate.vertices + np.outer(bend_coefficient * plate.vertices[:, 0] ** 2, [0, 0, 1]))


@pytest.mark.parametrize("seed", range(3))
def test_result_is_in_the_frame_of_a_target_in_any_pose(seed):
    rng = np.random.default_rng(seed)
    template = create_blob(0)
    target = create_blob(seed + 1, 1100)
    transform = perturbations.sample_random_transform(target, rng, 10.0 ** rng.uniform(-3, 3), mirrored=seed == 1)
    result = warp(template, perturbations.transform_mesh(target, transform))
    vertices = transform.inverse()(result.mesh.vertices)
    assert compute_blob_error(vertices, seed + 1) < 0.4 * compute_blob_error(template.vertices, seed + 1)
    assert compute_distances_to_mesh(vertices, target).mean() < 0.001 * target.diagonal
    assert np.array_equal(result.mesh.faces, create_blob(0).faces)
    assert not result.fit.faults
    assert result.fit.method is RegistrationMethod.SURFACE


def test_triangle_soup_template_keeps_its_vertices_and_closed_seams():
    rng = np.random.default_rng(0)
    soup = perturbations.make_triangle_soup(create_blob(0, 600), rng)
    template = perturbations.add_outlier_components(soup, rng)
    vertices = warp(template, create_blob(1)).mesh.vertices
    assert vertices.shape == template.vertices.shape
    assert np.isfinite(vertices).all()
    assert len(np.unique(vertices[: len(soup.vertices)], axis=0)) == 600


def test_each_side_of_a_thin_plate_matches_the_same_side():
    template = create_thin_plate(2000, 0)
    vertices = warp(template, create_thin_plate(1700, 0.25)).mesh.vertices
    is_central = np.abs(template.vertices[:, 2]) > 0.015
    heights = vertices[:, 2] - 0.25 * vertices[:, 0] ** 2
    assert (np.sign(heights) == np.sign(template.vertices[:, 2]))[is_central].mean() > 0.99


def test_inner_surface_matches_the_inner_surface():
    def create_shell(seed, vertex_count):
        blob = create_blob(seed, vertex_count)
        return join_meshes([blob, Mesh(0.92 * blob.vertices, blob.faces[:, ::-1])], "shell")

    outer_vertices, inner_vertices = np.split(warp(create_shell(0, 1000), create_shell(1, 1200)).mesh.vertices, 2)
    assert compute_distances_to_mesh(outer_vertices, create_blob(1, 1200)).mean() < 0.01
    assert compute_distances_to_mesh(inner_vertices / 0.92, create_blob(1, 1200)).mean() < 0.01


def test_occluded_component_absent_from_the_target_stays_inside_undistorted_and_is_marked():
    component = create_ellipsoid(200, 0.3, [0, 0.55, -0.1])
    result = warp(join_meshes([create_blob(0), component], "head"), create_blob(1, 1100))
    vertices = result.mesh.vertices[-200:]
    assert np.allclose(fit_similarity(component.vertices, vertices)(component.vertices), vertices)
    assert np.linalg.norm(vertices - component.vertices, axis=1).max() < 0.2
    assert compute_distances_to_mesh(vertices, create_blob(1)).min() > 0.02
    assert result.guessed[-200:].all()


def test_axisymmetric_component_stays_circular_on_a_stretched_body():
    def create_car(length):
        body = create_ellipsoid(900, [length, 0.5, 0.4])
        wheel = create_ellipsoid(300, [0.25, 0.08, 0.25], [0.5 * length, -0.6, -0.3])
        return join_meshes([body, wheel], "car")

    target = create_car(1.4)
    wheel_vertices = warp(create_car(1), target).mesh.vertices[-300:]
    assert np.abs(wheel_vertices - target.vertices[-300:]).max() < 0.06
    assert np.ptp(wheel_vertices[:, 0]) == pytest.approx(np.ptp(wheel_vertices[:, 2]), rel=0.01)


def test_interior_of_a_production_head_stays_occluded(dataset_directory):
    from morphwright.addon.files.meshes import read_mesh

    def compute_occluded_fraction(mesh):
        return find_occluded_points(sample_mesh(mesh).cloud).mean()

    template = read_mesh(dataset_directory / "artist/head/generic_neutral_mesh.obj")
    result = warp(template, read_mesh(dataset_directory / "faces/03.ply"))
    assert compute_occluded_fraction(result.mesh) > 0.9 * compute_occluded_fraction(template) > 0.2
    assert result.fit.distance < 0.0005


def test_uncorrelated_colours_are_ignored():
    def add_stripes(mesh, axis):
        return replace(mesh, colours=0.5 + 0.4 * np.sin(9 * mesh.vertices[:, [axis] * 3]))

    template = create_blob(0)
    target = create_blob(1, 1100)
    striped_error = compute_blob_error(warp(add_stripes(template, 0), add_stripes(target, 1)).mesh.vertices, 1)
    assert striped_error < 1.1 * compute_blob_error(warp(template, target).mesh.vertices, 1)


def test_planar_grid_and_tetrahedron_reach_the_target_without_collapsing():
    grid = create_grid_mesh(12, 9)
    stretched_grid = grid.with_vertices(grid.vertices * [1.2, 1, 1])
    for template, target in ((grid, stretched_grid), (sphere(4), create_blob(1, 300))):
        vertices = warp(template, target).mesh.vertices
        assert compute_distances_to_mesh(vertices, target).mean() < 0.1 * target.diagonal
        assert pdist(vertices).min() > 0


def test_pins_are_satisfied_when_one_is_missing():
    directions = sphere(6).vertices
    target_pins = compute_blob_points(directions @ np.array([[0.98, 0.2, 0], [-0.2, 0.98, 0], [0, 0, 1]]), 1)
    target_pins[2] = np.nan
    blob = create_blob(0)
    pinned_indices = np.linalg.norm(blob.vertices[:, None] - compute_blob_points(directions, 0), axis=2).argmin(axis=0)
    template = replace(blob, pins=blob.vertices[pinned_indices])

    def compute_pin_residual(pins):
        vertices = warp(template, replace(create_blob(1, 1100), pins=pins)).mesh.vertices
        return np.nanmean(np.linalg.norm(vertices[pinned_indices] - target_pins, axis=1))

    assert compute_pin_residual(target_pins) < 0.15 * compute_pin_residual(None)


def test_input_error_names_the_mesh_and_the_cause():
    with pytest.raises(InputError, match="points: has no faces"):
        warp(Mesh(create_blob(0).vertices, name="points"), create_blob(1))
    with pytest.raises(InputError, match="blob1: has 2 pins"):
        warp(replace(create_blob(0), pins=np.zeros((3, 3))), replace(create_blob(1), pins=np.zeros((2, 3))))


def test_progress_callback_receives_converging_previews_and_can_cancel():
    statuses = []

    def cancel_at_fourth_status(status):
        statuses.append(status)
        if len(statuses) == 4:
            raise Cancelled

    with pytest.raises(Cancelled):
        warp(create_blob(0), create_blob(1, 1100), progress=cancel_at_fourth_status)
    assert compute_blob_error(statuses[3].preview_vertices, 1) < compute_blob_error(statuses[1].preview_vertices, 1)
