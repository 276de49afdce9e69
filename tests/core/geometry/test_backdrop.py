from dataclasses import replace

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation
from shapes import create_blob

from morphwright.core import BuildSettings, Controls, Mesh, build_model, warp
from morphwright.core.geometry.backdrop import find_subject_vertices, remove_backdrop
from morphwright.core.geometry.join import join_meshes
from morphwright.core.notices import collect_notices


def create_subject(seed=1):
    """Return a blob of size 1 that stands on the plane z = 0."""
    blob = create_blob(seed, 150)
    vertices = (blob.vertices - blob.vertices.mean(axis=0)) / np.ptp(blob.vertices, axis=0).max()
    return blob.with_vertices(vertices - [0, 0, vertices[:, 2].min()])


def create_sweep(profile, width, row_count=2):
    """Return the sheet that the (y, z) `profile` sweeps along x. It faces up where y increases."""
    vertices = [(x, y, z) for y, z in profile for x in np.linspace(-width / 2, width / 2, row_count)]
    indices = np.arange(len(vertices)).reshape(-1, row_count)
    a, b, c, d = (part.ravel() for part in (indices[:-1, :-1], indices[:-1, 1:], indices[1:, 1:], indices[1:, :-1]))
    return Mesh(vertices, np.vstack([np.column_stack([a, b, c]), np.column_stack([a, c, d])]))


def create_floor(width, row_count=2, z=0):
    return create_sweep([(y, z) for y in np.linspace(-width / 2, width / 2, row_count)], width, row_count)


def convert_primitive(primitive, z):
    return Mesh(primitive.vertices + np.array([0, 0, z]), primitive.faces)


def create_box(extents, z):
    return convert_primitive(trimesh.creation.box(extents), z)


def create_cylinder(radius, height, z):
    return convert_primitive(trimesh.creation.cylinder(radius, height), z)


def flip_faces(mesh):
    return Mesh(mesh.vertices, mesh.faces[:, ::-1])


def split_faces(mesh):
    return Mesh(mesh.vertices[mesh.faces.ravel()], np.arange(mesh.faces.size).reshape(-1, 3))


def join_in_random_frame(parts, seed):
    mesh = join_meshes(parts, "scan")
    rng = np.random.default_rng(seed)
    rotation = Rotation.random(rng=rng).as_matrix() if seed else np.eye(3)
    return mesh.with_vertices((mesh.vertices @ rotation + rng.normal(size=3)) * 10 ** rng.uniform(-3, 3))


SUBJECT = create_subject()
ARC = [(2 + np.sin(angle), 1 - np.cos(angle)) for angle in np.linspace(0, np.pi / 2, 8)]
BUMPY_FLOOR = create_floor(6, 20)
BACKDROPS = {
    "floor": [create_floor(20)],
    "small floor": [create_floor(2.5)],
    "huge floor": [create_floor(2000)],
    "floor facing down": [flip_faces(create_floor(10))],
    "floor that the subject sinks into": [create_floor(10, z=0.03)],
    "floor that the subject floats above": [create_floor(10, z=-1)],
    "subdivided floor": [create_floor(10, 30)],
    "triangle soup": [split_faces(create_floor(10, 5))],
    "bumpy floor": [
        BUMPY_FLOOR.with_vertices(BUMPY_FLOOR.vertices + np.random.default_rng(0).normal(0, 0.01, (400, 3)))
    ],
    "slab": [create_box([8, 8, 0.1], -0.05)],
    "floor and wall": [create_floor(10), create_sweep([(3, -0.1), (3, 5)], 9)],
    "corner": [create_sweep([(-4, 0), (4, 0), (4, 5)], 8)],
    "cyclorama": [create_sweep([(-4, 0), *ARC, (3, 4)], 8)],
    "room": [flip_faces(create_box([8, 7, 4], 2))],
}
SPECK = create_box([0.02, 0.02, 0.02], 0.05)
LEG = create_box([0.1, 0.1, 1], -0.5)
WHOLE_SUBJECTS = {
    "sheet": [create_floor(10, 10)],
    "sheet with a speck": [create_floor(10, 10), SPECK],
    "sheet with a decal": [create_floor(10), create_floor(1, 4, z=0.001)],
    "table": [create_floor(2), *(LEG.with_vertices(LEG.vertices + np.array([x, y, 0])) for x, y in 0.9 * np.eye(2))],
    "pedestal table": [create_floor(2), LEG],
    "solid pedestal table": [create_box([2, 2, 0.05], 0), LEG],
    "figure on a plinth": [create_box([2, 2, 0.1], -0.05), SUBJECT],
    "lid with a knob": [create_cylinder(3, 0.05, -0.025), SUBJECT],
    "door with a knob": [create_box([9, 20, 0.3], -0.15), SUBJECT],
    "hat": [create_cylinder(1, 0.02, 0), create_cylinder(0.5, 0.6, 0.3)],
    "wing through a body": [create_floor(10, z=0.4), SUBJECT],
    "crate with contents": [create_box([8, 7, 4], 2), SUBJECT],
    "sheet beside the subject": [create_sweep([(2, 0), (12, 0)], 10), SUBJECT],
}


@pytest.mark.parametrize("name", BACKDROPS)
def test_backdrop_is_found_in_any_frame(name):
    for seed in range(3):
        is_subject = find_subject_vertices(join_in_random_frame([*BACKDROPS[name], SUBJECT], seed))
        assert is_subject.tolist() == [False] * (len(is_subject) - len(SUBJECT.vertices)) + [True] * len(
            SUBJECT.vertices
        )


@pytest.mark.parametrize("name", WHOLE_SUBJECTS)
def test_flat_part_of_a_subject_is_kept(name):
    for seed in range(3):
        assert find_subject_vertices(join_in_random_frame(WHOLE_SUBJECTS[name], seed)).all()


def create_revolved_scan(profile, noise, seed):
    """Return the surface of revolution of the (radius, height) `profile`, and the exact height of each vertex."""
    surface = trimesh.creation.revolve(profile, sections=24)
    vertices = surface.vertices + np.random.default_rng(seed).normal(0, noise, surface.vertices.shape)
    return join_in_random_frame([Mesh(vertices, surface.faces)], seed), surface.vertices[:, 2]


GROUND_PROFILE = [(radius, 0) for radius in np.linspace(4, 0.2, 20)]
BALL_PROFILE = [(0.5 * np.sin(angle), 0.5 - 0.5 * np.cos(angle)) for angle in np.linspace(0.45, np.pi, 12)]
FLAT_PROFILES = {
    "bump": [(radius, np.exp(-8 * radius**2)) for radius in np.linspace(4, 0, 60)],
    "boss": [*GROUND_PROFILE[:-2], (0.5, 0), (0.5, 0.1), (0, 0.1)],
    "hat": [(radius, 0) for radius in np.linspace(1.2, 0.5, 10)] + [(0.5, 0.3), (0.5, 0.6), (0, 0.6)],
    "disc": [*GROUND_PROFILE, (0, 0)],
}


@pytest.mark.parametrize("is_point_cloud", [False, True])
@pytest.mark.parametrize("noise", [0, 0.005])
def test_ground_of_a_scan_is_found_but_a_relief_is_kept(is_point_cloud, noise):
    for seed in range(3):
        scan, heights = create_revolved_scan([*GROUND_PROFILE, *BALL_PROFILE], noise, seed)
        is_subject = find_subject_vertices(Mesh(scan.vertices) if is_point_cloud else scan)
        assert is_subject[heights > 0.1].all()
        assert not is_subject[heights == 0].any()
        for name, profile in FLAT_PROFILES.items():
            scan = create_revolved_scan(profile, noise, seed)[0]
            assert find_subject_vertices(Mesh(scan.vertices) if is_point_cloud else scan).all(), name


def test_removal_keeps_the_attributes_of_the_subject():
    colours = np.random.default_rng(0).random((SUBJECT.faces.size, 3))
    subject = replace(SUBJECT, colours=colours, vertex_data={"height": SUBJECT.vertices[:, 2]})
    actual = remove_backdrop(join_meshes([create_floor(10), subject], "scan"))
    assert np.array_equal(actual.vertices, subject.vertices)
    assert np.array_equal(actual.faces, subject.faces)
    assert np.array_equal(actual.colours, colours)
    assert np.array_equal(actual.vertex_data["height"], SUBJECT.vertices[:, 2])


def test_build_warp_and_match_give_the_results_without_the_floors():
    subjects = [create_subject(1), SUBJECT.with_vertices(SUBJECT.vertices * [1, 1.2, 0.9])]
    scans = [join_meshes([create_floor(20, 2 + index), mesh], f"scan{index}") for index, mesh in enumerate(subjects)]
    controls = Controls(mask=np.zeros(len(scans[0].vertices)))
    with collect_notices() as notices:
        model = build_model(scans, 0, BuildSettings(refine=False), controls=controls)
    assert list(notices) == [
        "scan0: set aside a floor or backdrop of 4 vertices",
        "scan1: set aside a floor or backdrop of 9 vertices",
    ]
    assert np.allclose(model.examples[1].registered, subjects[1].vertices, atol=1e-5)
    assert np.allclose(warp(*scans, controls=controls).mesh.vertices, subjects[1].vertices)
    assert np.array_equal(model.match(scans[1]).mesh.vertices, model.match(subjects[1]).mesh.vertices)
