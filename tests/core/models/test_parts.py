"""Loose parts are matched part to part, and parts that few examples have become attachments."""

from dataclasses import replace

import numpy as np
import pytest
import trimesh
from cars import (
    BLUE,
    build_car_model,
    build_coarse_model,
    create_body,
    create_box,
    create_car,
    create_cars,
    create_wheel,
    list_wheel_centres,
)
from scipy.spatial.transform import Rotation
from shapes import create_blob

from morphwright.core import BuildSettings, InputError, MorphableModel, build_model
from morphwright.core.geometry.join import join_meshes
from morphwright.core.geometry.parts import find_revolution_axis, get_parts, label_part_vertices, select_surface
from morphwright.core.geometry.primitives import sphere
from morphwright.core.geometry.submesh import select_vertices
from morphwright.core.models.parts.body import BodySequence
from morphwright.core.models.parts.candidates import PartCandidates
from morphwright.core.models.parts.fitting import fit_part
from morphwright.core.models.update import put_example, remove_example

SPOILER = "racer Part"
SIGN = "taxi Part"


@pytest.fixture
def model():
    return build_car_model()


def get_part_points(model, vertices, name):
    names = [part.name for part in get_parts(model.mean)]
    return vertices[label_part_vertices(model.mean) == 1 + names.index(name)]


def compute_size(points):
    return np.linalg.norm(np.ptp(points, axis=0))


@pytest.mark.parametrize("seed", range(5))
def test_a_wheel_in_any_orientation_maps_to_another_by_scales_about_its_axle(seed):
    random = np.random.default_rng(seed)
    rotation = Rotation.random(rng=random)
    radius, width = random.uniform(0.2, 0.6, 2)
    source, target = (
        mesh.with_vertices(rotation.apply(mesh.vertices))
        for mesh in (create_wheel((0, 0, 0), 0.3), create_wheel((1, 2, 3), radius, width))
    )
    assert abs(find_revolution_axis(target).direction @ rotation.apply([0, 1, 0])) == pytest.approx(1)
    np.testing.assert_allclose(fit_part(source, target).vertices, target.vertices, atol=1e-9)


def test_a_box_is_not_round_and_keeps_its_flat_faces():
    source = create_box((0, 0, 0), (1, 1, 0.2))
    target = create_box((2, 0, 0), (3.5, 0.8, 0.3))
    assert find_revolution_axis(source) is None
    np.testing.assert_allclose(fit_part(source, target).vertices, target.vertices, atol=0.01)


def test_a_hub_cap_belongs_to_its_wheel_and_an_axle_does_not():
    centre = np.array([0.6, 0.7, 0.3])
    hub_cap = create_wheel(np.add(centre, [0, 0.1, 0]), 0.1, 0.04)
    axle = create_box((0.58, -0.7, 0.2), (0.62, 0.7, 0.24))
    pieces = [create_body(3, 1), create_wheel(centre, 0.3), hub_cap, axle]
    labels = PartCandidates.from_mesh(join_meshes(pieces, "car")).label_source_vertices()
    np.testing.assert_array_equal(labels, np.repeat([0, 1, 1, 2], [len(piece.vertices) for piece in pieces]))


def test_the_debris_of_a_scan_is_no_attachment():
    blob = create_blob(0, 1500)
    debris = sphere(12).with_vertices(blob.vertices[0] + 0.04 * sphere(12).vertices)
    candidates = PartCandidates.from_mesh(join_meshes([blob, debris], "scan"))
    assert candidates.is_exposed.tolist() == [False]


def test_the_parts_are_the_wheels_the_spoiler_and_the_sign(model):
    parts = get_parts(model.mean)
    assert [part.name for part in parts] == [*(f"Round Part {number}" for number in (1, 2, 3, 4)), SPOILER, SIGN]
    assert [part.is_optional for part in parts] == [False] * 4 + [True] * 2


def test_every_registered_example_lies_on_its_input_and_covers_it(model):
    for example, car in zip(model.examples, create_cars(), strict=True):
        registered = trimesh.Trimesh(example.registered, model.mean.faces, process=False)
        distances = trimesh.proximity.closest_point_naive(registered, car.vertices[::3])[1]
        assert distances.max() < 0.01 * car.diagonal
    wheel = get_part_points(model, model.examples[2].registered, "Round Part 1")
    centre = list_wheel_centres(2.9, 0.34)[0]
    np.testing.assert_allclose(
        [wheel.min(axis=0), wheel.max(axis=0)], centre + np.outer([-1, 1], [0.34, 0.1, 0.34]), atol=0.005
    )


def test_wheels_are_round_in_random_instances(model):
    labels = label_part_vertices(model.mean)
    is_rim = np.arange(len(labels)) < len(create_cars()[0].vertices)
    for coefficients in model.sample(5, seed=0):
        instance = model.instance(coefficients)
        for label in range(1, 5):
            axis = find_revolution_axis(select_surface(instance, labels == label))
            radial_offsets = axis.compute_coordinates(instance.vertices[is_rim & (labels == label)])[1]
            np.testing.assert_allclose(np.linalg.norm(radial_offsets, axis=1), axis.radius, rtol=0.005)


def test_an_attachment_grows_with_the_weight_of_its_example_and_never_inverts(model):
    full_size = compute_size(get_part_points(model, model.examples[1].vertices, SPOILER))
    for weight in (-0.5, 0, 0.5, 1):
        instance = model.instance((1 - weight) * model.scores[0] + weight * model.scores[1])
        size = compute_size(get_part_points(model, instance.vertices, SPOILER))
        assert size / full_size == pytest.approx(max(weight, 0), abs=0.005)


def test_the_body_is_not_stretched_over_an_attachment(model):
    body = model.examples[2].registered[label_part_vertices(model.mean) == 0]
    assert body[:, 2].max() == pytest.approx(1.25, abs=0.01)


def test_the_body_sequence_lacks_only_the_triangles_of_attachments(model):
    cars = create_cars()
    bodies = BodySequence(cars, model)
    assert [len(car.faces) - len(bodies[index].faces) for index, car in enumerate(cars)] == [0, 12, 10]


def test_an_attachment_keeps_its_colour_in_every_example(model):
    is_spoiler_corner = label_part_vertices(model.mean)[model.mean.polygons.corner_vertices] == 5
    for example in model.examples:
        np.testing.assert_allclose(example.colours[is_spoiler_corner] - BLUE, 0, atol=1e-6)


def test_a_part_can_be_shown_on_any_shape_and_hidden(model):
    sign = get_part_points(model, model.scale_part(model.example(1), SIGN, 1).vertices, SIGN)
    roof_height = model.examples[1].vertices[label_part_vertices(model.mean) == 0, 2].max()
    assert sign[:, 2].min() == pytest.approx(roof_height, abs=0.02)
    assert compute_size(sign) == pytest.approx(
        compute_size(get_part_points(model, model.examples[2].vertices, SIGN)), rel=0.01
    )
    assert compute_size(get_part_points(model, model.scale_part(model.example(2), SIGN, 0).vertices, SIGN)) < 0.002
    with pytest.raises(InputError, match=f"Round Part 1: is not an optional part .* {SPOILER}, {SIGN}"):
        model.scale_part(model.mean, "Round Part 1", 0)


def test_an_added_example_shares_an_attachment_and_may_lack_a_wheel(model):
    car = create_car("other", 3.1, 1.05, 0.3, BLUE, has_spoiler=True)
    is_wheel = PartCandidates.from_mesh(car).label_source_vertices() == 2
    grown = put_example(remove_example(model, 2), select_vertices(car, ~is_wheel))
    presence = {frame.part.name: frame.is_present.tolist() for frame in grown.part_frames if frame.part.is_optional}
    assert presence[SPOILER] == [False, True, True]
    assert [True, True, False] in presence.values()


def test_a_saved_model_resumes_with_its_parts(model, tmp_path):
    model.save(tmp_path / "cars.npz")
    saved = MorphableModel.load(tmp_path / "cars.npz")
    resumed = build_coarse_model(create_cars(), resume=saved)
    assert get_parts(resumed.mean) == get_parts(model.mean)
    np.testing.assert_allclose(resumed.examples[1].registered, model.examples[1].registered, atol=1e-6)


def test_without_refinement_the_model_keeps_the_vertices_of_its_base():
    base, racer, _ = create_cars()
    model = build_model([base, replace(racer, colours=None)], 0, BuildSettings(rounds=0, refine=False, texture_size=0))
    assert len(model.mean.vertices) == len(base.vertices)
    assert [part.is_optional for part in get_parts(model.mean)] == [False] * 4


def test_an_eyeball_takes_its_cornea_and_not_its_eyelashes():
    ball = sphere(200)
    eyeball, cornea = (ball.with_vertices(radius * ball.vertices + [3, 0, 0.5]) for radius in (0.2, 0.19))
    pieces = [create_body(3, 1), eyeball, cornea, create_box((3.1, -0.1, 0.6), (3.15, 0.1, 0.62))]
    labels = PartCandidates.from_mesh(join_meshes(pieces, "head")).label_source_vertices()
    np.testing.assert_array_equal(labels, np.repeat([0, 1, 1, 2], [len(piece.vertices) for piece in pieces]))


def test_the_pieces_of_an_assembled_figure_are_not_removable():
    torso = create_box((0, 0, 0), (1, 0.5, 1))
    limbs = [create_box((x, 0.1, -1), (x + 0.15, 0.3, 0)) for x in (0, 0.3, 0.6)]
    assert PartCandidates.from_mesh(join_meshes([torso, *limbs], "figure")).is_removable.tolist() == [False] * 3
    flag = create_box((0, 0.1, 1), (0.1, 0.3, 1.5))
    assert PartCandidates.from_mesh(join_meshes([torso, flag], "crate")).is_removable.tolist() == [True]
