"""Pins and the relax brush correct one example's match, on its scan."""

from dataclasses import replace

import numpy as np
import pytest
from cars import build_car_model, create_cars
from shapes import compute_distances_to_mesh, create_blob, create_blob_model

from morphwright.core.errors import InputError
from morphwright.core.geometry.parts import label_part_vertices
from morphwright.core.models.error_maps import DOUBT_COLOUR, make_distance_map
from morphwright.core.models.match_editing import MatchEditor
from morphwright.core.models.update import put_edited_match

NO_PINS = np.zeros((0, 3))


@pytest.fixture(scope="module")
def model():
    return create_blob_model(3, 1500)


@pytest.fixture(scope="module")
def scan():
    return create_blob(1, 2500)


def find_neighbour(vertices, index, distance):
    return np.abs(np.linalg.norm(vertices - vertices[index], axis=1) - distance).argmin()


def move_pin(editor, model, vertex, distance):
    """Pin `vertex` to the position of one that is `distance` away, and return that position."""
    position = editor.vertices[find_neighbour(editor.vertices, vertex, distance)].copy()
    editor.move_pins(model.examples[0].registered[[vertex]], position[None])
    return position


@pytest.mark.parametrize("vertex", [10, 700, 1200])
def test_a_pin_moves_its_surroundings_along_the_scan(model, scan, vertex):
    editor = MatchEditor(model, 1, scan)
    before = model.example(1).with_vertices(editor.vertices.copy())
    position = move_pin(editor, model, vertex, 0.05 * scan.diagonal)
    assert np.allclose(editor.vertices[vertex], position)
    assert 20 < (editor.vertices != before.vertices).any(axis=1).sum() < len(before.vertices) / 2
    assert compute_distances_to_mesh(editor.vertices, scan).max() < 0.003 * scan.diagonal
    assert ((before.with_vertices(editor.vertices).face_normals * before.face_normals).sum(axis=1) > 0).all()


def test_relaxing_removes_a_distortion_unless_it_is_pinned(model, scan):
    editor = MatchEditor(model, 1, scan)
    expected = editor.vertices[700].copy()
    position = move_pin(editor, model, 700, 0.04 * scan.diagonal)
    editor.relax_region(position, 0.3 * scan.diagonal, model.examples[0].registered[[700]])
    assert np.allclose(editor.vertices[700], position)
    for _ in range(15):
        editor.relax_region(position, 0.3 * scan.diagonal, NO_PINS)
    assert np.linalg.norm(editor.vertices[700] - expected) < np.linalg.norm(position - expected) / 2
    assert compute_distances_to_mesh(editor.vertices, scan).max() < 0.003 * scan.diagonal


def test_relaxing_opens_folds(model, scan):
    editor = MatchEditor(model, 1, scan)
    before = model.example(1).with_vertices(editor.vertices.copy())
    centre = before.vertices[700]
    is_near = np.linalg.norm(before.vertices - centre, axis=1, keepdims=True) < 0.08 * scan.diagonal
    editor.set_vertices(before.vertices + is_near * np.random.default_rng(0).normal(0, 0.1, before.vertices.shape))

    def count_flipped_faces():
        return ((before.with_vertices(editor.vertices).face_normals * before.face_normals).sum(axis=1) < 0).sum()

    assert count_flipped_faces() > 5
    for _ in range(15):
        editor.relax_region(centre, 0.25 * scan.diagonal, NO_PINS)
    assert count_flipped_faces() == 0
    assert compute_distances_to_mesh(editor.vertices, scan).max() < 0.003 * scan.diagonal


def test_the_base_and_a_changed_scan_are_rejected(model, scan):
    with pytest.raises(InputError, match="is the base"):
        MatchEditor(model, 0, scan)
    with pytest.raises(InputError, match="has changed"):
        MatchEditor(model, 1, scan.with_vertices(2 * scan.vertices))


def test_an_edit_starts_from_the_posed_match(model, scan):
    first, second, third = model.examples
    unposed = replace(second, vertices=first.vertices, posed_match=second.registered)
    model = replace(model, examples=(first, unposed, third))
    editor = MatchEditor(model, 1, scan)
    move_pin(editor, model, 700, 0.05 * scan.diagonal)
    edited = put_edited_match(model, 1, editor.vertices, scan)
    assert np.allclose(edited.examples[1].registered, editor.vertices, atol=1e-5)


def test_the_distance_map_shows_the_doubtful_region(model, scan):
    vertices = model.examples[1].registered.copy()
    is_lifted = np.linalg.norm(vertices - vertices[700], axis=1) < 0.25 * scan.diagonal
    vertices[is_lifted] *= 1.4
    edited = put_edited_match(model, 1, vertices, scan)
    is_marked = (make_distance_map(edited, 1).colours == DOUBT_COLOUR).all(axis=1)
    assert is_marked[700]
    assert is_lifted[is_marked].mean() > 0.7
    assert put_edited_match(edited, 1, model.examples[1].registered, scan).examples[1].doubtful is None


def test_an_edit_of_the_body_keeps_the_parts_and_bakes_the_textures():
    model = build_car_model()
    scan = create_cars()[1]
    before = model.examples[1]
    model = replace(model, examples=(model.examples[0], replace(before, textures={}), model.examples[2]))
    editor = MatchEditor(model, 1, scan)
    is_body = label_part_vertices(model.mean) == 0
    move_pin(editor, model, np.where(is_body, editor.vertices[:, 2], 0).argmax(), 0.03 * scan.diagonal)
    after = put_edited_match(model, 1, editor.vertices, scan).examples[1]
    assert np.allclose(after.registered[~is_body], before.registered[~is_body], atol=1e-5)
    assert not np.allclose(after.registered, before.registered, atol=0.01 * scan.diagonal)
    assert not after.fit.faults
    assert "colour" in after.textures
