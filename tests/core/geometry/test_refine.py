from dataclasses import replace

import numpy as np
import perturbations
import pytest
import trimesh
from boxes import GREY, RED, create_bar, create_polygon_mesh, create_wedge
from shapes import compute_distances_to_mesh

from morphwright.core.geometry.clean import clean_mesh
from morphwright.core.geometry.mesh import Mesh
from morphwright.core.geometry.refine import refine_to_edge_length
from morphwright.core.geometry.subdivide import subdivide_mesh


def to_trimesh(mesh):
    return trimesh.Trimesh(mesh.vertices, mesh.faces)


def create_concave_prism():
    """Return a prism of quads between two octagonal caps, each with one reflex corner."""
    outline = [(0, 0), (1, 0), (2, 0), (2, 1), (1, 1), (1, 2), (0, 2), (0, 1)]
    sides = [[k, (k + 1) % 8, 8 + (k + 1) % 8, 8 + k] for k in range(8)]
    caps = [[4, 3, 2, 1, 0, 7, 6, 5], [12, 13, 14, 15, 8, 9, 10, 11]]
    return create_polygon_mesh([(x, y, z) for z in (0, 3) for x, y in outline], sides + caps)


def test_long_quad_ring_is_split_more_often_than_a_short_one():
    refined = refine_to_edge_length(create_bar([0, 0.1, 3.3]), 0.26, 10_000)[0]
    assert (refined.polygons.corner_counts == 4).all()
    assert np.unique(refined.vertices[:, 0].round(6)) == pytest.approx([0, *np.linspace(0.1, 3.3, 17)])


@pytest.mark.parametrize(
    "mesh", [create_bar([0, [0.2, 2, 2.5, 0.7], 3]), create_wedge(1, 2, 1), create_concave_prism()]
)
@pytest.mark.parametrize("refine_mesh", [subdivide_mesh, lambda mesh: refine_to_edge_length(mesh, 0.2, 10_000)])
def test_refinement_preserves_the_closed_surface_and_lists_original_vertices_first(mesh, refine_mesh):
    refined, prolongation = refine_mesh(mesh)
    assert np.array_equal(refined.vertices[: len(mesh.vertices)], mesh.vertices)
    assert len(refined.vertices) > 2 * len(mesh.vertices)
    assert prolongation @ mesh.vertices == pytest.approx(refined.vertices)
    assert to_trimesh(refined).is_watertight
    assert to_trimesh(refined).area == pytest.approx(to_trimesh(mesh).area)
    assert to_trimesh(refined).volume == pytest.approx(to_trimesh(mesh).volume)


def test_edge_flips_remove_slivers():
    box = trimesh.creation.box([8, 0.3, 0.3])
    refined = to_trimesh(refine_to_edge_length(Mesh(np.array(box.vertices), np.array(box.faces)), 0.2, 10_000)[0])
    assert np.degrees(box.face_angles.min()) < 3
    assert np.degrees(refined.face_angles.min()) > 20
    assert refined.edges_unique_length.max() <= 0.2


def test_seams_stay_closed():
    soup = perturbations.make_triangle_soup(create_wedge(1, 2, 1), np.random.default_rng(0))
    assert (clean_mesh(refine_to_edge_length(soup, 0.2, 10_000)[0]).edges.face_counts == 2).all()


@pytest.mark.parametrize("attribute", ["material", "colour", "uv", "edge"])
def test_diagonal_with_an_attribute_discontinuity_is_never_flipped(attribute):
    """The long diagonal of a planar rhombus runs along y = 0."""
    vertices = np.array([(0, 0, 0), (8, 0, 0), (4, 0.5, 0), (4, -0.5, 0)])
    faces = [[0, 1, 2], [1, 0, 3]]
    attribute_arguments = {
        "material": {"face_data": {"material_index": np.array([1, 0])}},
        "colour": {"colours": [RED, GREY]},
        "uv": {"corner_data": {"uv": np.abs(vertices[np.ravel(faces), :2])}},
        "edge": {"edges": np.array([[0, 1]]), "edge_data": {"uv_seam": np.array([True])}},
    }
    refined = refine_to_edge_length(
        create_polygon_mesh(vertices, faces, **attribute_arguments[attribute]), 0.3, 10_000
    )[0]
    layout = refined.polygons
    corner_y = refined.vertices[refined.faces, 1]
    is_above = corner_y.sum(axis=1) > 0
    assert (corner_y.min(axis=1) * corner_y.max(axis=1) >= 0).all()
    if attribute == "material":
        assert np.array_equal(layout.face_data["material_index"], is_above)
    elif attribute == "colour":
        assert refined.colours[layout.triangles[:, 0]] == pytest.approx(np.where(is_above[:, None], RED, GREY))
    elif attribute == "uv":
        assert layout.corner_data["uv"] == pytest.approx(np.abs(refined.vertices[layout.corner_vertices, :2]))
    else:
        assert np.ptp(refined.vertices[layout.edges, 0], axis=1).sum() == pytest.approx(8)
        assert layout.edge_data["uv_seam"].all()


def test_refinement_stops_at_max_vertex_count_and_ignores_non_finite_vertices():
    mesh = create_wedge(1, 2, 1)
    invalid_mesh = replace(mesh, vertices=np.r_[mesh.vertices, [[np.nan] * 3]], faces=np.r_[mesh.faces, [[0, 1, 12]]])
    refined = refine_to_edge_length(invalid_mesh, 1e-3, 2000)[0]
    assert 1000 < len(refined.vertices) <= 2000
    assert compute_distances_to_mesh(clean_mesh(refined).mesh.vertices, mesh).max() < 1e-9
