"""Registration to low-poly targets, and the normal deviation metric that detects wrinkles on them."""

from functools import cache

import numpy as np
import pytest
from boxes import create_wedge
from shapes import compute_distances_to_mesh, create_blob

from morphwright.core import Controls, Mesh
from morphwright.core.geometry.closest import SurfaceIndex
from morphwright.core.geometry.refine import refine_to_edge_length
from morphwright.core.geometry.sampled_surface import sample_mesh
from morphwright.core.geometry.surface_points import sample_surface
from morphwright.core.registration.metrics import compute_fit_metrics, compute_vertex_distances
from morphwright.core.registration.pipeline import register_target
from morphwright.core.registration.refinement.planar_fit import fit_planar_facets, has_large_facets
from morphwright.core.registration.target import PreparedTarget
from morphwright.core.registration.template import Template

WEDGE = create_wedge(1, 2, 1)
FINE_WEDGE = refine_to_edge_length(WEDGE, 0.11, 10_000)[0]


@cache
def get_fine_template():
    return Template(FINE_WEDGE)


def prepare_aligned_target(template, mesh):
    """Return the prepared target for a `mesh` that is already in the frame of `template.mesh`."""
    return PreparedTarget.from_samples(template, sample_mesh(mesh).transform(template.surface.normalisation))


def run_planar_fit(template, mesh):
    """Return the template's (V, 3) vertices after only the planar fit to `mesh`, in the frame of both."""
    normalisation = template.surface.normalisation
    target = prepare_aligned_target(template, mesh)
    return normalisation.inverse()(fit_planar_facets(template, target, normalisation(template.mesh.vertices)))


def test_facets_stay_planar_and_creases_sharp():
    target = create_wedge(0.6, 2.8, 1.3)
    result = register_target(get_fine_template(), target)
    samples = sample_surface(result.mesh, 5000)
    closest_points, _ = SurfaceIndex(target).find_closest_points(samples.interpolate_positions(result.mesh))
    cosines = np.vecdot(
        result.mesh.face_normals[samples.face_indices], target.face_normals[closest_points.face_indices]
    )
    assert (cosines > 0.995).mean() > 0.95
    assert compute_distances_to_mesh(target.vertices, result.mesh).mean() < 0.005 * target.diagonal
    assert result.fit.folds < 0.0005
    assert not result.fit.faults


def test_planar_fit_requires_facets_that_the_template_can_resolve():
    fine_template = get_fine_template()
    coarse_template = Template(WEDGE)
    assert has_large_facets(fine_template, prepare_aligned_target(fine_template, WEDGE))
    assert not has_large_facets(fine_template, prepare_aligned_target(fine_template, create_blob(1, 4000)))
    assert not has_large_facets(coarse_template, prepare_aligned_target(coarse_template, WEDGE))


def test_template_on_the_target_is_unchanged():
    displacements = run_planar_fit(get_fine_template(), WEDGE) - FINE_WEDGE.vertices
    assert np.linalg.norm(displacements, axis=1).mean() < 0.002 * WEDGE.diagonal


def test_protrusion_absent_from_the_target_is_flattened_unless_masked():
    distances = np.linalg.norm(FINE_WEDGE.vertices - [1.5, 0, 1], axis=1)
    is_protrusion = distances < 0.25
    mesh = FINE_WEDGE.with_vertices(FINE_WEDGE.vertices + np.outer(np.maximum(1 - distances / 0.25, 0), [0, 0, 0.6]))
    assert run_planar_fit(Template(mesh), WEDGE)[:, 2].max() < 1.02
    masked_template = Template(mesh, controls=Controls(mask=is_protrusion.astype(float)))
    assert run_planar_fit(masked_template, WEDGE)[is_protrusion] == pytest.approx(mesh.vertices[is_protrusion])


def test_hole_in_the_target_is_filled():
    open_wedge = Mesh(WEDGE.vertices, WEDGE.faces[WEDGE.face_normals[:, 2] < 0.999])
    vertices = run_planar_fit(get_fine_template(), open_wedge)
    assert compute_distances_to_mesh(vertices, WEDGE).max() < 0.01 * WEDGE.diagonal


@pytest.mark.parametrize(("noise_std", "expected_faults"), [(0.002, ()), (0.015, ("crumpled",))])
def test_wrinkles_within_the_distance_threshold_fail_the_normal_check(noise_std, expected_faults):
    template = get_fine_template()
    target = prepare_aligned_target(template, WEDGE)
    offsets = np.random.default_rng(0).normal(0, noise_std, (len(FINE_WEDGE.vertices), 1))
    vertices = template.surface.normalisation(FINE_WEDGE.vertices + offsets * FINE_WEDGE.vertex_normals)
    distances, unobserved = compute_vertex_distances(template, target, vertices)
    assert compute_fit_metrics(template, target, vertices, distances, unobserved).faults == expected_faults
