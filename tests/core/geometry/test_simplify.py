from dataclasses import replace

import numpy as np
import pytest
import trimesh
from shapes import compute_distances_to_mesh, create_blob

from morphwright.core.errors import Cancelled, InputError
from morphwright.core.formats.mesh.ply import read_ply, write_ply
from morphwright.core.geometry.closest import SurfaceIndex, compute_surface_distance
from morphwright.core.geometry.mesh import Mesh
from morphwright.core.geometry.primitives import create_grid_mesh, sphere
from morphwright.core.geometry.simplify import DEFAULT_DECIMATION_TOLERANCE, detail_levels, simplify
from morphwright.core.geometry.surface_points import sample_surface
from morphwright.core.geometry.topology import find_edges


def to_trimesh(mesh):
    return trimesh.Trimesh(mesh.vertices, mesh.faces, process=False)


def concatenate_meshes(*meshes):
    combined = trimesh.util.concatenate([to_trimesh(mesh) for mesh in meshes])
    return Mesh(np.array(combined.vertices), np.array(combined.faces))


def test_sphere_stays_closed_with_the_same_volume_and_no_flipped_faces():
    simplified = simplify(sphere(5000), 300)
    assert len(simplified.faces) == 300
    assert to_trimesh(simplified).is_volume
    assert to_trimesh(simplified).volume == pytest.approx(4 / 3 * np.pi, rel=0.01)
    assert (np.sum(simplified.face_normals * simplified.vertices[simplified.faces[:, 0]], axis=1) > 0.8).all()


@pytest.mark.parametrize("face_count", [1, 40, 400])
def test_torus_keeps_its_genus(face_count):
    torus = trimesh.creation.torus(2, 0.5, 60, 30)
    simplified = to_trimesh(simplify(Mesh(np.array(torus.vertices), np.array(torus.faces)), face_count))
    assert simplified.is_watertight
    assert simplified.euler_number == 0
    assert len(simplified.faces) <= max(face_count, 40)


def test_box_keeps_its_corners():
    box = trimesh.creation.box().subdivide().subdivide().subdivide().subdivide()
    simplified = simplify(Mesh(np.array(box.vertices), np.array(box.faces)), 30)
    assert compute_distances_to_mesh(np.array(box.vertices), simplified).max() < 2e-3


def test_grid_keeps_its_outer_boundary_and_its_hole():
    grid = create_grid_mesh(61, 61)
    grid = replace(grid, faces=grid.faces[np.abs(grid.vertices[grid.faces].mean(axis=1) - 30)[:, :2].max(1) > 10])
    simplified = simplify(grid, 60)
    assert len(simplified.faces) <= 60
    assert (simplified.face_normals[:, 2] > 0.999).all()
    assert simplified.face_areas.sum() == pytest.approx(60**2 - 20**2, rel=1e-3)
    assert to_trimesh(simplified).euler_number == 0


def test_colour_border_stays_sharp():
    mesh = sphere(8000)
    mesh = replace(mesh, colours=np.where(mesh.vertices[:, 2:] > 0.3, [1.0, 0, 0], [0, 0, 1.0]))
    simplified = simplify(mesh, 400)
    samples = sample_surface(mesh, 5000)
    closest_points = SurfaceIndex(simplified).find_closest_points(samples.interpolate_positions(mesh))[0]
    actual = closest_points.interpolate_colours(simplified)
    # Without the colour term, the blur would be one triangle wide and cover 13% of the sphere.
    assert (np.abs(actual - samples.interpolate_colours(mesh)).max(axis=1) > 0.25).mean() < 0.04
    assert np.array_equal(simplify(replace(mesh, colours=mesh.colours * 0 + 0.3), 400).colours[5], [0.3] * 3)


@pytest.mark.parametrize(("scale", "offset"), [(1e-6, 0), (1e6, 0), (1, 1e7)])
def test_error_is_invariant_to_scale_and_translation(scale, offset):
    mesh = create_blob(0)
    simplified = simplify(mesh.with_vertices(mesh.vertices * scale + offset), 300)
    error = compute_surface_distance(simplified.with_vertices((simplified.vertices - offset) / scale), mesh, 2000)
    assert error == pytest.approx(compute_surface_distance(simplify(mesh, 300), mesh, 2000), rel=0.1)


def test_result_is_deterministic_and_the_input_is_unmodified():
    mesh = create_blob(1)
    first = simplify(mesh, 200)
    second = simplify(mesh, 200)
    assert np.array_equal(first.vertices, second.vertices)
    assert np.array_equal(first.faces, second.faces)
    assert np.array_equal(mesh.vertices, create_blob(1).vertices)


def test_defective_triangle_soup_simplifies_as_accurately_as_a_clean_mesh():
    mesh = create_blob(2, 3000)
    rng = np.random.default_rng(0)
    faces = np.where(rng.random((len(mesh.faces), 1)) < 0.5, mesh.faces, mesh.faces[:, ::-1])
    faces = np.vstack([faces, faces[:300, ::-1], faces[:50, [0, 0, 1]]])
    vertices = np.vstack([mesh.vertices[faces.ravel()], [[np.nan, 0, 0], [0, 0, 0], [1, 1, 1]]])
    simplified = simplify(Mesh(vertices, np.arange(len(vertices)).reshape(-1, 3)), 400)
    assert len(simplified.faces) == 400
    assert to_trimesh(simplified).is_watertight
    clean_error = compute_surface_distance(simplify(mesh, 400), mesh, 2000)
    assert compute_surface_distance(simplified, mesh, 2000) < 1.6 * clean_error


def test_three_grids_on_a_non_manifold_seam_stay_joined():
    grid = create_grid_mesh(30, 30)
    transforms = [[[1, 0, 0], [0, np.cos(angle), np.sin(angle)], [0, 0, 0]] for angle in (0, 2, 4)]
    mesh = concatenate_meshes(*(grid.with_vertices(grid.vertices @ transform) for transform in transforms))
    simplified = simplify(mesh, 60)
    assert len(simplified.faces) <= 60
    assert find_edges(simplified.faces).face_counts.max() == 3
    assert compute_distances_to_mesh(mesh.vertices, simplified).max() < 0.1


def test_small_components_are_kept_and_negligible_ones_are_removed():
    small_sphere = sphere(100)
    tiny_sphere = sphere(6)
    offsets = np.random.default_rng(0).uniform(3, 4, (200, 3))
    tiny_components = [tiny_sphere.with_vertices(tiny_sphere.vertices * 1e-4 + offset) for offset in offsets]
    small_component = small_sphere.with_vertices(small_sphere.vertices * 0.1 - 2)
    simplified = simplify(concatenate_meshes(sphere(3000), small_component, *tiny_components), 400)
    assert sorted(round(component.volume / 4.19, 1) for component in to_trimesh(simplified).split()) == [0, 1]


@pytest.mark.parametrize("seed", range(20))
def test_random_triangles_give_a_valid_mesh(seed):
    rng = np.random.default_rng(seed)
    vertices = rng.integers(0, 4, (40, 3)) if seed % 2 else rng.normal(size=(40, 3))
    mesh = Mesh(vertices.astype(float), rng.integers(0, 40, (100, 3)), rng.random((40, 3)) if seed % 3 else None)
    with np.errstate(divide="raise", invalid="raise", over="raise"):
        simplified = simplify(mesh, 10)
    assert np.abs(simplified.vertices).max() < 20
    assert np.array_equal(np.unique(simplified.faces), np.arange(len(simplified.vertices)))
    assert (np.diff(np.sort(simplified.faces), axis=1) > 0).all()


def test_evenness_reduces_the_variation_of_face_areas():
    log_area_stds = [
        np.log(simplify(create_blob(0, 4000), 600, evenness=value).face_areas).std() for value in (1e-4, 1)
    ]
    assert log_area_stds[1] < 0.7 * log_area_stds[0]


def test_levels_get_coarser_up_to_the_cut_level():
    mesh = create_blob(3, 8002)
    default_levels = detail_levels(mesh)
    all_levels = detail_levels(mesh, 1)
    assert [len(level.mesh.faces) for level in all_levels] == [16000, 4000, 1000, 250, 62]
    assert default_levels[0].mesh is mesh
    assert default_levels[-1].distance <= DEFAULT_DECIMATION_TOLERANCE < all_levels[len(default_levels)].distance
    expected_distance = compute_surface_distance(all_levels[2].mesh, mesh) / mesh.diagonal
    assert all_levels[2].distance == pytest.approx(expected_distance, rel=0.05)
    assert len(detail_levels(mesh, all_levels[1].distance * 1.01)) == 2


def test_simplification_can_be_cancelled_and_rejects_a_point_cloud():
    def cancel_operation(status):
        raise Cancelled

    with pytest.raises(Cancelled):
        simplify(create_blob(0), 100, progress=cancel_operation)
    with pytest.raises(InputError, match="cloud: has no surface"):
        detail_levels(Mesh(np.eye(3), name="cloud"))


def test_levels_command_writes_each_level_and_prints_its_distance(run_executable, tmp_path):
    write_ply(tmp_path / "blob.ply", create_blob(0))
    lines = run_executable("levels", "blob.ply", "-o", "out", "--faces", 100, 600, cwd=tmp_path).stdout.splitlines()[1:]
    rows = [line.split() for line in lines]
    assert [len(read_ply(tmp_path / row[3]).faces) for row in rows] == [int(row[1]) for row in rows] == [2996, 600, 100]
    assert float(rows[0][2]) == 0 < float(rows[1][2]) < float(rows[2][2])
    run_executable("levels", "blob.ply", "-o", "bad", "--cut-level", -1, cwd=tmp_path, code=2)
    run_executable("levels", "blob.ply", "-o", "bad", "--format", "xyzzy", cwd=tmp_path, code=2)
    assert not (tmp_path / "bad").exists()


def test_non_manifold_vertex_and_degenerate_faces_keep_the_surface_connected():
    mesh = sphere(600)
    vertex_count = len(mesh.vertices)
    shared_vertex = mesh.vertices[0]
    mirrored_faces = np.where(mesh.faces == 0, 0, mesh.faces + vertex_count)[:, ::-1]
    degenerate_faces = [[5, 5, 6], [0, 0, 0]]
    vertices = np.vstack([mesh.vertices, 2 * shared_vertex - mesh.vertices])
    simplified = simplify(Mesh(vertices, np.vstack([mesh.faces, mirrored_faces, degenerate_faces])), 300)
    assert len(simplified.faces) <= 300
    assert simplified.face_areas.min() > 0
    assert trimesh.Trimesh(simplified.vertices, simplified.faces, process=False).body_count == 1
    assert simplified.face_areas.sum() == pytest.approx(8 * np.pi, rel=0.02)
