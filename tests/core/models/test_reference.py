"""Selection and refinement of the base mesh."""

from dataclasses import replace

import numpy as np
import perturbations
from boxes import GREY, RED, create_bar
from shapes import compute_distances_to_mesh, create_blob

from morphwright.core import BuildSettings, Mesh, build_model
from morphwright.core.geometry.primitives import sphere
from morphwright.core.geometry.surface_points import sample_surface
from morphwright.core.models import reference
from morphwright.core.models.reference import select_reference


def create_star(arm_indices, vertex_count):
    """Return a sphere with long arms. `arm_indices` select from the directions +X, +Y, +Z, -X, -Y and -Z."""
    mesh = sphere(vertex_count)
    arm_directions = np.r_[np.eye(3), -np.eye(3)][arm_indices]
    cosines = (mesh.vertices @ arm_directions.T).max(axis=1)
    return Mesh(mesh.vertices * (1 + 2.5 * np.exp(14 * (cosines - 1)))[:, None], mesh.faces)


def test_partial_scan_point_cloud_and_outlier_are_not_selected():
    rng = np.random.default_rng(0)
    unsuitable_meshes = [
        perturbations.crop_mesh(create_blob(0), rng),
        perturbations.sample_point_cloud(create_blob(1), rng),
        Mesh(sphere(900).vertices * [5, 1, 1], sphere(900).faces),
    ]
    typical_meshes = [create_blob(seed, 900 + 20 * seed) for seed in range(3)]
    assert select_reference(unsuitable_meshes + typical_meshes) >= len(unsuitable_meshes)


def test_candidate_that_does_not_cover_the_others_is_rejected(monkeypatch):
    stars = [create_star([0, 3], 900), create_star([0, 1, 3, 4], 1000)]
    assert select_reference(stars) == 1
    monkeypatch.setattr(reference, "REFERENCE", replace(reference.REFERENCE, alternative_count=0))
    assert select_reference(stars) == 0, "without validation, the more slender star has the best score"


def test_refining_a_coarse_base_reduces_the_surface_distance():
    meshes = [create_blob(0, 40), create_blob(1, 900)]

    def compute_surface_distance(refine):
        model = build_model(meshes, 0, BuildSettings(rounds=0, refine=refine))
        registered = model.mean.with_vertices(model.examples[1].registered)
        return compute_distances_to_mesh(meshes[1].vertices, registered).mean()

    assert compute_surface_distance(refine=True) < 0.3 * compute_surface_distance(refine=False)


def test_uniformly_coloured_base_reproduces_a_sharp_colour_border():
    base = replace(create_bar([0, 3]), colours=np.tile(GREY, (8, 1)))
    two_colour_bar = create_bar([0, [1, 1.6, 1.6, 1], 3.3], [RED, GREY])
    model = build_model([base, two_colour_bar], 0, BuildSettings(rounds=0))
    registered = model.example(1)
    red_channel = sample_surface(registered, 20_000).interpolate_colours(registered)[:, 0]
    assert (model.mean.polygons.corner_counts == 4).all()
    assert 0.3 < (red_channel > 0.79).mean() < 0.5
    assert ((red_channel > 0.31) & (red_channel < 0.79)).mean() < 0.003
