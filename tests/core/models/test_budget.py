from dataclasses import replace

import numpy as np
import pytest
from shapes import create_blob, create_blob_model

from morphwright.core.geometry.closest import SurfaceIndex
from morphwright.core.geometry.join import join_meshes
from morphwright.core.geometry.mesh import Mesh, Part
from morphwright.core.geometry.parts import assign_parts, label_part_vertices
from morphwright.core.geometry.primitives import sphere
from morphwright.core.geometry.topology import find_edges
from morphwright.core.models.budget import decimate_model
from morphwright.core.models.example import Example
from morphwright.core.models.pca_model import compute_pca_model


def create_model(mesh, shapes):
    return compute_pca_model(mesh, [Example(f"e{index}", shape, mesh.colours) for index, shape in enumerate(shapes)])


def create_scaled_model(mesh):
    return create_model(mesh, [mesh.vertices, mesh.vertices * [1, 1.2, 1]])


@pytest.mark.parametrize("max_faces", [40, 201, 500])
def test_instances_keep_a_subset_of_their_vertices_on_a_closed_surface(max_faces):
    model = create_blob_model(3, 400)
    decimated, subset = decimate_model(model, max_faces)
    assert max_faces - 2 <= len(decimated.mean.faces) <= max_faces
    assert (find_edges(decimated.mean.faces).face_counts == 2).all()
    expected = model.instance([1, -2]).vertices[subset.vertex_indices]
    np.testing.assert_allclose(decimated.instance([1, -2]).vertices, expected, atol=1e-6)


def test_opposite_details_that_cancel_in_the_mean_are_kept():
    mesh = sphere(1500)
    spike = 0.3 * np.exp(-np.sum((mesh.vertices - mesh.vertices[700]) ** 2, axis=1) / 0.01)[:, None] * mesh.vertices
    model = create_model(mesh, [mesh.vertices + spike, mesh.vertices - spike])
    decimated = decimate_model(model, 300)[0]
    for index in range(2):
        assert SurfaceIndex(decimated.example(index)).find_closest_points(model.example(index).vertices)[1].max() < 0.08


def test_uv_seams_and_material_borders_are_kept():
    mesh = sphere(800)
    is_upper = mesh.polygon_centres[:, 2] > 0
    # Each half is an island of its own.
    uvs = mesh.vertices[mesh.faces.ravel(), :2] + 4 * np.repeat(is_upper, 3)[:, None]
    layout = replace(mesh.polygons, corner_data={"UV": uvs}, face_data={"material_index": is_upper.astype(int)})
    decimated, subset = decimate_model(create_scaled_model(replace(mesh, layout=layout)), 200)
    layout = decimated.mean.polygons
    positions = mesh.vertices[subset.vertex_indices][layout.corner_vertices]
    expected = positions[:, :2] + 4 * np.repeat(layout.face_data["material_index"], 3)[:, None]
    np.testing.assert_allclose(layout.corner_data["UV"], expected, atol=1e-6)


def test_flat_shaded_soup_is_welded_and_its_creases_stay_sharp():
    mesh = create_blob(0, 200)
    soup = Mesh(mesh.vertices[[*mesh.faces.ravel(), 0]], np.arange(mesh.faces.size).reshape(-1, 3))
    soup = soup.with_vertices(soup.vertices * [1, 1, 0.1])
    mean = decimate_model(create_scaled_model(soup), 150)[0].mean
    assert (find_edges(mean.faces).face_counts == 2).all()
    assert mean.polygons.edge_data["sharp_edge"].sum() > 5


def test_a_tiny_part_is_kept_and_a_tiny_loose_component_is_not():
    body = sphere(400)
    speck = sphere(30)
    mesh = join_meshes([body, *(speck.with_vertices(speck.vertices * 1e-3 + offset) for offset in (1, -1))], "mesh")
    labels = np.repeat([0, 0, 1], [len(body.vertices), len(speck.vertices), len(speck.vertices)])
    mean = decimate_model(create_scaled_model(assign_parts(mesh, labels, (Part("eye"),))), 100)[0].mean
    is_speck = np.abs(mean.vertices).sum(axis=1) > 2.5
    np.testing.assert_array_equal(label_part_vertices(mean), is_speck)
    assert is_speck.sum() >= 4
