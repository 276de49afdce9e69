"""Degenerate input gives finite vertices or an `InputError`."""

import numpy as np
import pytest
from shapes import create_blob

from morphwright.core import Controls, InputError, Mesh, WarpSettings, build_model, warp
from morphwright.core.geometry.primitives import create_grid_mesh, sphere

SPHERE = sphere(300)
DEGENERATE_MESHES = {
    "one_triangle": Mesh(np.eye(3), np.array([[0, 1, 2]])),
    "nearly_collinear_sphere": SPHERE.with_vertices(SPHERE.vertices * [1, 1e-4, 1e-4]),
    "flattened_sphere": SPHERE.with_vertices(SPHERE.vertices * [1, 1, 0]),
    "planar_grid": create_grid_mesh(6, 6),
    "random_triangles": Mesh(np.random.default_rng(0).random((600, 3)), np.arange(600).reshape(-1, 3)),
    "three_points": Mesh(np.eye(3)),
    "collinear_points": Mesh(np.outer(np.arange(50.0), [1, 2, 3])),
    "coincident_points": Mesh(np.ones((50, 3))),
    "tiny_distant_sphere": SPHERE.with_vertices(1e-6 * SPHERE.vertices + 1e3),
}


@pytest.mark.parametrize("name", DEGENERATE_MESHES)
@pytest.mark.parametrize("is_template", [False, True])
def test_degenerate_mesh_gives_finite_vertices_or_an_input_error(name, is_template):
    mesh = DEGENERATE_MESHES[name]
    blob = create_blob(0, 300)
    template = mesh if is_template else blob
    target = blob if is_template else mesh
    if len(mesh.faces):
        assert np.isfinite(warp(template, target).mesh.vertices).all()
    else:
        with pytest.raises(InputError, match=r"mesh: has no (faces|surface)"):
            warp(template, target)


def test_sparse_point_cloud_is_a_valid_target():
    result = warp(create_blob(0, 300), Mesh(create_blob(1, 24).vertices))
    assert np.isfinite(result.mesh.vertices).all()


def test_fully_masked_template_is_aligned_but_not_deformed():
    template = create_blob(0, 300)
    result = warp(template, create_blob(1, 400), controls=Controls(mask=np.ones(300)))
    assert np.allclose(result.mesh.vertices, result.pose(template.vertices))


@pytest.mark.parametrize(
    "settings", [{"stiffness": 0.01, "stiffness_decay": 0.05}, {"smoothness": 0}, {"cut_level": 1}]
)
def test_settings_at_their_bounds_give_finite_vertices(settings):
    result = warp(create_blob(0, 300), create_blob(1, 400), WarpSettings(**settings))
    assert np.isfinite(result.mesh.vertices).all()


def test_retriangulations_of_one_shape_give_negligible_variance():
    model = build_model([sphere(vertex_count) for vertex_count in (300, 310, 320)])
    assert np.sqrt(model.total_variance) < 0.02
