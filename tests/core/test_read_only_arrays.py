"""Frozen types cache results that are derived from their arrays, so neither may be writable."""

import dataclasses
from functools import cached_property

import numpy as np
import pytest
from shapes import create_blob, create_blob_model

from morphwright.core import Controls, InputError, Mesh, MorphableModel
from morphwright.core.arrays import freeze_array
from morphwright.core.landmarks.specimens import Landmarks
from morphwright.core.landmarks.superimpose import superimpose
from morphwright.core.serialisation import read_archive, write_archive

VERTICES = [[0, 0, 0], [1, 0, 0], [0, 1, 0]]
FACES = [[0, 1, 2]]


def create_instances():
    blob = create_blob(0, 100)
    mesh = dataclasses.replace(blob, colours=np.ones((blob.faces.size, 3)), pins=np.zeros((2, 3)))
    model = create_blob_model(4, 100)
    landmarks = Landmarks.of(np.random.default_rng(0).normal(size=(4, 5, 3)))
    return [
        mesh,
        mesh.polygons,
        Mesh(VERTICES),
        model,
        model.examples[0],
        model.mixture,
        Controls(np.zeros(3), np.ones(3)),
        landmarks,
        superimpose(landmarks),
    ]


@pytest.mark.parametrize("instance", create_instances(), ids=lambda instance: type(instance).__name__)
def test_fields_and_cached_properties_are_read_only(instance):
    names = [field.name for field in dataclasses.fields(instance)]
    names += [name for name, member in vars(type(instance)).items() if isinstance(member, cached_property)]
    values = {name: getattr(instance, name) for name in names if not name.startswith("_")}
    arrays = {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
    assert arrays
    assert [name for name, array in arrays.items() if array.flags.writeable] == []


@pytest.mark.parametrize("create_view", [lambda array: array, lambda array: np.broadcast_to(array, array.shape)])
def test_mesh_is_independent_of_the_callers_array(create_view):
    vertices = np.array(VERTICES, float)
    mesh = Mesh(create_view(vertices), FACES)
    vertices *= 2
    assert mesh.vertices.tolist() == VERTICES
    assert mesh.face_areas.tolist() == [0.5]


def test_read_only_arrays_are_not_copied(tmp_path):
    model = create_blob_model(4, 100)
    assert model.instance([1]).faces is model.mean.faces
    assert np.shares_memory(model.truncate(1).modes, model.modes)
    write_archive(tmp_path / "a.npz", {"modes": model.modes})
    loaded_modes = read_archive(tmp_path / "a.npz")["modes"]
    assert freeze_array(loaded_modes) is loaded_modes


def test_mesh_converts_lists_and_keeps_array_dtypes():
    assert Mesh(VERTICES, FACES).vertices.dtype == np.float64
    assert Mesh(VERTICES, []).faces.shape == (0, 3)
    mesh = Mesh(np.array(VERTICES, np.float32), np.array(FACES, np.uint16))
    assert (mesh.vertices.dtype, mesh.faces.dtype) == (np.float32, np.uint16)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"vertices": np.zeros((3, 2))}, r"vertices has shape \(3, 2\)"),
        ({"vertices": [[0, 0, 0], [1, 0]]}, "vertices has rows of different lengths"),
        ({"vertices": None}, r"vertices has shape \(\)"),
        ({"faces": [[0, 1, 2, 0]]}, r"faces has shape \(1, 4\)"),
        ({"faces": [[0, 1, 1.5]]}, "faces has dtype float64"),
        ({"faces": [[0, 1, 3]]}, "faces has vertex index 3"),
        ({"faces": [[0, 1, -1]]}, "faces has vertex index -1"),
        ({"colours": np.zeros((2, 3))}, "colours has 2 rows"),
        ({"pins": [0, 0, 0]}, r"pins has shape \(3,\)"),
    ],
)
def test_invalid_mesh_array_is_rejected(arguments, message):
    with pytest.raises(InputError, match=f"scan: {message}"):
        Mesh(**{"vertices": VERTICES, "faces": FACES, "name": "scan", **arguments})


def test_too_few_vertices_for_existing_faces_are_rejected():
    with pytest.raises(InputError, match="vertex index 2, but there are 2 vertices"):
        Mesh(VERTICES, FACES).with_vertices(np.zeros((2, 3)))


def test_stored_model_with_an_invalid_face_names_its_file(tmp_path):
    path = tmp_path / "a.npz"
    create_blob_model(2, 100).save(path)
    tree = read_archive(path)
    tree["model"]["mean"]["faces"] = np.array([[0, 1, 100]])
    write_archive(path, tree)
    with pytest.raises(InputError, match=r"a\.npz: the model is damaged .*vertex index 100"):
        MorphableModel.load(path)
