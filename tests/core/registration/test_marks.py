"""Colour marks: segmentation, pairing, and sliding the vertices until paired marks coincide."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from morphwright.core.geometry.mesh import Mesh, PolygonData
from morphwright.core.geometry.primitives import sphere
from morphwright.core.geometry.refine import refine_to_edge_length
from morphwright.core.geometry.similarity import Similarity
from morphwright.core.models.build import build_model
from morphwright.core.progress import ignore_progress
from morphwright.core.registration.constraints import Controls
from morphwright.core.registration.marks.alignment import align_marks, can_have_marks, detect_marks
from morphwright.core.registration.marks.detection import Mark
from morphwright.core.registration.marks.matching import find_common_marks, match_marks, pair_marks
from morphwright.core.registration.marks.segmentation import segment_colours
from morphwright.core.registration.pipeline import warp
from morphwright.core.registration.template import Template
from morphwright.core.settings import BuildSettings, WarpSettings

RED = (0.7, 0.02, 0.02)
GREY = (0.8, 0.8, 0.8)


def compute_direction(degrees):
    """Return the +Z axis, rotated about X."""
    return Rotation.from_euler("x", degrees, degrees=True).apply([0, 0, 1.0])


def create_marked_sphere(vertex_count, degrees, background=GREY, softness=0.2):
    """Return a unit sphere with a red mark 8 degrees in radius, whose border is `softness` radii wide."""
    mesh = sphere(vertex_count)
    radii = np.degrees(np.arccos(np.clip(mesh.vertices @ compute_direction(degrees), -1, 1))) / 8
    weights = np.interp(radii, (1 - softness, 1 + softness), (1, 0))[:, None]
    return Mesh(mesh.vertices, mesh.faces, weights * RED + (1 - weights) * background, name=f"sphere {vertex_count}")


def compute_mark_angle(vertices, colours, expected_degrees):
    """Return the angle in degrees from the centre of the red vertices to `compute_direction(expected_degrees)`."""
    centre = np.maximum(colours[:, 0] - colours[:, 1], 0) @ vertices
    return np.degrees(np.arccos(centre @ compute_direction(expected_degrees) / np.linalg.norm(centre)))


def create_mark(x, colour=RED, radius=0.05):
    border = np.zeros((1, 3))
    ellipse = np.diag([radius, radius, 0])
    return Mark(np.array([x, 0, 0]), np.array([0, 0, 1]), np.array(colour), 0.8, ellipse, border, border, border)


def slide_on_itself(template, target):
    """Return the vertices of `template`, which has the surface of `target`, after the mark stage alone."""
    vertices = template.mesh.vertices
    references, marks = (detect_marks(template, mesh, vertices, Similarity()) for mesh in (template.mesh, target))
    return align_marks(template, target, vertices, Similarity(), references, marks, ignore_progress)


@pytest.mark.parametrize("softness", [0.2, 1])
def test_warp_follows_a_small_mark_that_moved_by_15_degrees(softness):
    template = create_marked_sphere(2000, 0, softness=softness)
    target = create_marked_sphere(2200, 15, softness=softness)
    mesh = warp(template, target, WarpSettings(align=False)).mesh
    assert compute_mark_angle(mesh.vertices, template.colours, 15) < 1.5
    assert np.abs(np.linalg.norm(mesh.vertices, axis=1) - 1).max() < 0.01
    assert ((mesh.face_normals * mesh.vertices[mesh.faces[:, 0]]).sum(axis=1) > 0).all()


def test_build_aligns_a_mark_that_the_base_lacks_and_resuming_keeps_it():
    base = replace(sphere(2000), colours=np.tile(GREY, (2000, 1)))
    meshes = [base, create_marked_sphere(2100, 0), create_marked_sphere(2200, 18, background=(0.02, 0.6, 0.02))]
    arguments = meshes, 0, BuildSettings(rounds=0, refine=False), WarpSettings(align=False)
    model = build_model(*arguments)
    _, first, second = model.examples
    assert compute_mark_angle(first.registered, second.colours, 0) < 2.5
    assert compute_mark_angle(second.registered, first.colours, 18) < 2.5
    resumed = build_model(*arguments, resume=model)
    np.testing.assert_allclose(resumed.examples[2].registered, second.registered, atol=1e-6)


def test_masked_and_distant_vertices_do_not_slide():
    mesh = create_marked_sphere(2000, 0)
    is_masked = mesh.vertices[:, 0] > 0.4
    vertices = slide_on_itself(Template(mesh, controls=Controls(mask=is_masked * 1.0)), create_marked_sphere(2200, 15))
    assert compute_mark_angle(vertices, mesh.colours, 15) < 2
    is_fixed = is_masked | (mesh.vertices[:, 2] < 0)
    np.testing.assert_array_equal(vertices[is_fixed], mesh.vertices[is_fixed])


def test_a_window_slides_within_its_panel_and_the_edges_of_the_box_stay_sharp():
    corners = np.array(list(np.ndindex(2, 2, 2))) * 2.0 - 1
    quads = np.array([[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]])
    layout = PolygonData.from_polygons(np.full(6, 4), quads.ravel())
    box = refine_to_edge_length(Mesh(corners, layout.faces, layout=layout), 0.13, 5000)[0]

    def paint_window(centre_x):
        is_window = (np.abs(box.polygon_centres - [centre_x, 0, 1]) < [0.375, 0.25, 0.01]).all(axis=1)
        return replace(box, colours=np.where(np.repeat(is_window, 4)[:, None], RED, GREY))

    vertices = slide_on_itself(Template(paint_window(0)), paint_window(0.25))
    is_window = (np.abs(box.vertices - [0, 0, 1]) < [0.38, 0.26, 0.01]).all(axis=1)
    np.testing.assert_allclose(vertices[is_window], box.vertices[is_window] + [0.25, 0, 0], atol=0.05)
    assert box.with_vertices(vertices).face_areas.sum() == pytest.approx(24, rel=1e-3)


def test_a_blurred_border_lies_at_the_middle_colour():
    values = np.interp(np.arange(100), (40.5, 50.5), (0, 1))
    labels = segment_colours(np.tile(values[:, None], 3), np.c_[np.arange(99), np.arange(1, 100)])
    np.testing.assert_array_equal(labels, values > 0.5)


def test_marks_pair_by_colour_before_distance():
    references = [create_mark(0), create_mark(0.2, colour=(0, 0, 1))]
    marks = [create_mark(0.05, colour=(0, 0, 1)), create_mark(0.15)]
    assert match_marks(references, marks, 1).tolist() == [[0, 1], [1, 0]]


@pytest.mark.parametrize(
    "marks",
    [[create_mark(-0.1), create_mark(0.11)], [create_mark(0.8)], [create_mark(0.1, radius=0.5)], []],
    ids=["ambiguous", "distant", "larger", "none"],
)
def test_doubtful_marks_are_not_paired(marks):
    assert not len(match_marks([create_mark(0)], marks, 1))


def test_colour_weight_extends_the_distance_of_a_pair():
    assert len(match_marks([create_mark(0)], [create_mark(0.8)], 10)) == 1


def test_a_mark_of_few_examples_is_not_common():
    family = [[create_mark(0.01 * index), *([create_mark(2)] if index < 2 else [])] for index in range(10)]
    assert find_common_marks(family, 1) == (family[0][0],)


def test_meshes_without_a_pattern_skip_the_stage():
    mesh = create_marked_sphere(500, 0)
    assert can_have_marks(mesh)
    assert not can_have_marks(replace(mesh, colours=None))
    assert not can_have_marks(replace(mesh, colours=np.tile(GREY, (500, 1))))


def test_one_long_mark_pairs_with_the_union_of_two_short_ones():
    long_mark = replace(create_mark(0), ellipse=np.diag([0.2, 0.05, 0]))
    ((source, union),) = pair_marks([long_mark], [create_mark(-0.15), create_mark(0.15)], 1)
    assert source is long_mark
    np.testing.assert_allclose(union.ellipse, np.diag([np.hypot(0.15, 0.05), 0.05, 0]), atol=1e-9)


def test_a_chance_pair_between_unrelated_patterns_is_dropped():
    references = [create_mark(0), *(create_mark(10 + index) for index in range(9))]
    marks = [create_mark(0.25), *(create_mark(-10 - index) for index in range(9))]
    assert len(match_marks(references[:1], marks, 1)) == 1
    assert not len(match_marks(references, marks, 1))


def test_twins_pair_at_a_distance_whatever_their_colour_unless_they_are_a_pattern():
    def create_row(positions, height, colour):
        marks = (create_mark(x, colour, 0.03) for x in positions)
        return [replace(mark, centre=mark.centre + np.array([0, height, 0])) for mark in marks]

    eyes = create_row([-0.15, 0.15], 0, GREY)
    assert match_marks(eyes, create_row([0.2, -0.2], 0.25, RED), 1).tolist() == [[0, 1], [1, 0]]
    assert not len(match_marks(eyes, create_row([0.2], 0.25, RED), 1))
    assert not len(match_marks(eyes, create_row([-0.2, 0, 0.2], 0.25, RED), 1))
