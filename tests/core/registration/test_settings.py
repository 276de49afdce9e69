"""The effect of each field of `WarpSettings` and `Controls`."""

from dataclasses import replace
from functools import cache

import numpy as np
from perturbations import remove_vertices
from shapes import compute_distances_to_mesh, create_blob

from morphwright.core import Controls, Mesh, WarpSettings, warp
from morphwright.core.geometry.join import join_meshes
from morphwright.core.geometry.primitives import create_grid_mesh, sphere
from morphwright.core.geometry.topology import find_edges
from morphwright.core.registration.nonrigid.solver import fit_deformation_field
from morphwright.core.registration.pipeline import initialise_registration, register_target
from morphwright.core.registration.template import Template

TEMPLATE = create_blob(0)
TARGET = create_blob(1, 1100)


@cache
def compute_default_vertices():
    """Return the (V, 3) vertices of `TEMPLATE`, registered to `TARGET` with the default settings."""
    return warp(TEMPLATE, TARGET).mesh.vertices


def compute_stage_distance(stage_index, **settings):
    """Return the mean distance from `TEMPLATE` to `TARGET` after a stage of the non-rigid ICP."""
    statuses = []
    warp(TEMPLATE, TARGET, WarpSettings(**settings), progress=statuses.append)
    previews = [status.preview_vertices for status in statuses if status.label.startswith("Matching")]
    return compute_distances_to_mesh(previews[stage_index], TARGET).mean()


def compute_affine_residual(vertices, region_mask):
    """Return the residual norm of the best affine map from a region of `TEMPLATE` to that region of `vertices`."""
    homogeneous = np.c_[TEMPLATE.vertices[region_mask], np.ones(region_mask.sum())]
    squared_residuals = np.linalg.lstsq(homogeneous, vertices[region_mask])[1]
    return np.sqrt(squared_residuals.sum())


def create_patterned_sphere(vertex_count, shift):
    """Return a unit sphere whose vertices and colour pattern are shifted toward +X by `shift` at the equator."""
    mesh = sphere(vertex_count)
    vertices = mesh.vertices + shift * np.outer(1 - mesh.vertices[:, 0] ** 2, [1, 0, 0])
    vertices /= np.linalg.norm(vertices, axis=1, keepdims=True)
    return Mesh(vertices, mesh.faces, 0.5 + 0.4 * np.sin(4 * mesh.vertices))


def create_rippled_grid(side_count, shift):
    """Return a grid with ripples, shifted along X by `shift` at its centre."""
    grid = create_grid_mesh(side_count, side_count)
    x, y, _ = grid.vertices.T / (side_count - 1) * 2 - 1
    return grid.with_vertices(np.stack([x + shift * (1 - x * x), y, 0.03 * np.sin(12 * x)], axis=1))


def create_symmetric_ellipsoid(vertex_count, bump_height):
    """Return an ellipsoid with two bumps that are mirror images in X."""
    mesh = sphere(vertex_count)
    bumps = np.exp(12 * (np.abs(mesh.vertices[:, :1]) * 0.8 + mesh.vertices[:, 1:2] * 0.6 - 1))
    return Mesh(mesh.vertices * (1 + bump_height * bumps) * [1, 0.7, 0.5], mesh.faces)


def test_colour_weight_aligns_colour_patterns():
    template = create_patterned_sphere(1500, 0)
    target = create_patterned_sphere(1300, 0.2)
    expected = create_patterned_sphere(1500, 0.2).vertices

    def compute_error(**settings):
        actual = warp(template, target, WarpSettings(align=False, **settings)).mesh.vertices
        return np.linalg.norm(actual - expected, axis=1).mean()

    assert compute_error() < 0.2 * compute_error(colour_weight=0)


def test_curvature_aligns_the_phase_of_ripples():
    template = create_rippled_grid(50, 0)
    expected = create_rippled_grid(50, 0.1).vertices
    actual = warp(template, create_rippled_grid(47, 0.1), WarpSettings(align=False)).mesh.vertices
    assert np.abs(actual - expected).mean() < 0.5 * np.abs(template.vertices - expected).mean()


def test_normal_weight_selects_the_side_of_a_thin_plate():
    """The target is offset by more than its thickness, so the nearest surface to both sides is its lower one."""
    plate = sphere(1500).with_vertices(sphere(1500).vertices * [1, 0.7, 0.05])
    offset = np.array([0, 0, 0.25])

    def compute_error(normal_weight):
        template = Template(plate, WarpSettings(normal_weight=normal_weight))
        target = plate.with_vertices(plate.vertices + offset)
        problem = initialise_registration(template, target, template.surface.normalisation)
        state = next(fit_deformation_field(template, problem.target))
        return np.abs(state.displacements / template.surface.normalisation.scale - offset).mean()

    assert compute_error(1) < 0.8 * compute_error(0)


def test_stiffness_and_stiffness_decay_limit_the_deformation():
    assert compute_stage_distance(2, stiffness=100) > 2 * compute_stage_distance(2)
    assert compute_stage_distance(4, stiffness_decay=1) > 2 * compute_stage_distance(4)


def test_more_iterations_reduce_the_error_of_a_large_deformation(monkeypatch):
    # The global stage would remove most of the deformation before the iterations begin.
    monkeypatch.setattr("morphwright.core.registration.pipeline.needs_global_match", lambda *_: False)

    def bend_mesh(mesh):
        return mesh.with_vertices(mesh.vertices + np.outer(0.8 * mesh.vertices[:, 0] ** 2, [0, 0, 1]))

    def compute_error(iterations):
        actual = warp(TEMPLATE, bend_mesh(TARGET), WarpSettings(iterations=iterations)).mesh.vertices
        return np.abs(actual - bend_mesh(create_blob(1)).vertices).mean()

    assert compute_error(6) < 0.9 * compute_error(1)


def test_smoothness_suppresses_target_noise():
    noisy_target = TARGET.with_vertices(TARGET.vertices * np.random.default_rng(0).normal(1, 0.01, (1100, 1)))
    edges = find_edges(TEMPLATE.faces).vertices

    def compute_roughness(smoothness):
        normals = warp(TEMPLATE, noisy_target, WarpSettings(smoothness=smoothness)).mesh.vertex_normals
        return np.square(normals[edges[:, 0]] - normals[edges[:, 1]]).mean()

    assert compute_roughness(10) < 0.9 * compute_roughness(0.3)


def test_pin_strength_sets_the_residual_of_an_inconsistent_pin():
    pinned_index = 700
    neighbour_index = np.argsort(np.linalg.norm(TEMPLATE.vertices - TEMPLATE.vertices[pinned_index], axis=1))[20]
    template = replace(TEMPLATE, pins=TEMPLATE.vertices[[pinned_index]])
    target = replace(TARGET, pins=compute_default_vertices()[[neighbour_index]])

    def compute_residual(pin_strength):
        vertices = warp(template, target, WarpSettings(pin_strength=pin_strength)).mesh.vertices
        return np.linalg.norm(vertices[pinned_index] - target.pins[0])

    assert compute_residual(0) > 1.2 * compute_residual(0.003) > 2.4 * compute_residual(1)


def test_extra_springs_couple_disconnected_components():
    grid = create_grid_mesh(10, 10)
    mesh = join_meshes([grid, grid.with_vertices(grid.vertices + np.array([9.05, 0, 0]))], "two grids")
    impulse = np.zeros((200, 1))
    impulse[95] = 1

    def compute_response(extra_springs):
        """Return the response, on the second grid, to the impulse on the first."""
        template = Template(mesh, WarpSettings(extra_springs=extra_springs))
        return template.refinement_operators.smoothers[0].solve_system(impulse)[105, 0]

    assert compute_response(0) == 0 < compute_response(4)


def test_cut_level_gives_the_same_result_from_a_smaller_system():
    template = Template(TEMPLATE, WarpSettings(cut_level=0.01))
    assert template.refinement_operators.smoothers[0].factorisation.shape[0] < 500
    assert np.abs(register_target(template, TARGET).mesh.vertices - compute_default_vertices()).mean() < 0.002


def test_symmetry_mirrors_a_bump_into_the_unobserved_region():
    template = create_symmetric_ellipsoid(1500, 0)
    complete = create_symmetric_ellipsoid(2500, 0.2)
    scan = remove_vertices(complete, (complete.vertices[:, 0] < -0.25) & (complete.vertices[:, 1] > 0))

    def compute_max_distance(symmetry):
        result = warp(template, scan, WarpSettings(symmetry=symmetry, align=False))
        return compute_distances_to_mesh(result.mesh.vertices, complete).max()

    assert compute_max_distance("x") < 0.5 * compute_max_distance("none")


def test_rotation_is_recovered_only_with_align():
    rotated_target = TARGET.with_vertices(TARGET.vertices * [-1, -1, 1])
    assert np.trace(warp(TEMPLATE, rotated_target, WarpSettings(align=True)).pose.rotation) < -0.9
    assert np.trace(warp(TEMPLATE, rotated_target, WarpSettings(align=False)).pose.rotation) > 1


def test_masked_or_stiff_region_keeps_its_shape():
    dent_direction = [0.1, -0.6, 0.8]
    region_mask = sphere(1500).vertices @ dent_direction > 0.75
    radial_scales = 1 - 0.25 * np.exp(26 * (sphere(1100).vertices @ dent_direction - 1))
    dented_target = TARGET.with_vertices(TARGET.vertices * radial_scales[:, None])

    def compute_distortion(controls):
        return compute_affine_residual(warp(TEMPLATE, dented_target, controls=controls).mesh.vertices, region_mask)

    unconstrained_distortion = compute_distortion(Controls())
    assert compute_distortion(Controls(mask=region_mask.astype(float))) < 0.5 * unconstrained_distortion
    assert compute_distortion(Controls(stiffness=region_mask.astype(float))) < 0.5 * unconstrained_distortion
