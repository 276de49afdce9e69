from dataclasses import replace

import mesh_files as files
import numpy as np
import pytest
from shapes import create_blob, create_blob_model

from morphwright.core.errors import InputError
from morphwright.core.formats.xdraw.mm import read_mm, read_mm_data, read_mm_shape, write_mm, write_mm_shape
from morphwright.core.formats.xdraw.parameters import (
    DEFAULT_PARAMETER_VALUES,
    WarpParameters,
    read_bootmodel,
    read_warp_parameters,
)
from morphwright.core.formats.xdraw.script import read_script
from morphwright.core.formats.xdraw.strokes import read_strokes
from morphwright.core.formats.xdraw.tm import read_tm, write_tm
from morphwright.core.formats.xdraw.view import XdrawView, compute_view_angles, read_xdraw_view, write_xdraw_view
from morphwright.core.geometry.colour import to_srgb
from morphwright.core.settings import WarpSettings

VIEW = "VIEWFF1\n1 0\n0 0\n0 0 255\n255 0 0\n-1\n90 0 90\n"
SCRIPT = "a.mm\n0.7 0.3\n2\nflat.ppm 64 32 a.view 0 0\nout\\lifted.ppm 8 8 a.view 1.5 0\n"


@pytest.fixture
def write_file(tmp_path):
    def write_text(name, text):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write_text


def test_tm_keeps_unreferenced_vertices_and_duplicate_faces(write_file):
    mesh = read_tm(write_file("a.tm", files.TM))
    assert mesh.vertices.tolist() == [*files.SQUARE_VERTICES, [1, 1, 1]]
    assert mesh.faces.tolist() == [[0, 1, 2], [0, 2, 3], [0, 3, 2]]
    assert np.allclose(to_srgb(mesh.colours[2:4]), [[0, 0, 1], [0.5, 0.5, 0.5]])


def test_written_tm_has_correct_adjacency_lists(tmp_path):
    mesh = create_blob(0, 30)
    mesh = replace(mesh, faces=mesh.faces[3:], vertices=np.vstack([mesh.vertices, [0, 0, 0]]) + 1e6)
    write_tm(tmp_path / "a.tm", mesh)
    tokens = iter((tmp_path / "a.tm").read_text().split()[19:])

    def read_values(count, value_type=int):
        return [value_type(next(tokens)) for _ in range(count)]

    vertex_count, edge_count, face_count = read_values(3)
    vertices = [(read_values(6, float), *map(read_values, read_values(2))) for _ in range(vertex_count)]
    edges = [(read_values(*read_values(1)), read_values(2)) for _ in range(edge_count)]
    faces = [(read_values(3), read_values(3)) for _ in range(face_count)]
    assert not list(tokens)
    assert [corners for _, corners in faces] == mesh.faces.tolist()
    for vertex_index, (point, incident_faces, incident_edges) in enumerate(vertices):
        assert point[:3] == mesh.vertices[vertex_index].tolist()
        assert incident_faces == [index for index, (_, corners) in enumerate(faces) if vertex_index in corners]
        assert incident_edges == [index for index, (_, endpoints) in enumerate(edges) if vertex_index in endpoints]
    for edge_index, (incident_faces, _) in enumerate(edges):
        assert incident_faces == [index for index, (face_edges, _) in enumerate(faces) if edge_index in face_edges]
    for face_edges, corners in faces:
        expected = [{corners[index], corners[index - 2]} for index in range(3)]
        assert [set(edges[edge_index][1]) for edge_index in face_edges] == expected


def test_mm_mean_uses_the_stored_coefficients_and_noise_vectors_are_dropped(write_file):
    model = read_mm(write_file("a.mm", files.MM))
    assert model.mean.vertices[2].tolist() == [4, 1, 1]
    assert len(model.modes) == 1
    assert model.instance([-0.5]).vertices[2].tolist() == [4, 1, 0]
    assert np.allclose(to_srgb(model.instance([1]).colours[0]), [1, 0.6, 0.6])
    assert model.mean.pins.tolist() == [[4, 1, 0]]
    assert model.up == "Y"


@pytest.mark.parametrize(
    "text",
    [
        f"MMFF 1 0 0 {files.WARP_PARAMETERS} 0 {files.TM} 1 5 {files.MM_ORIGIN} 1",
        f"MMFF 1.1 0 1 {files.WARP_PARAMETERS} 0 2 {files.TM} {files.TM} 0 5 {files.MM_ORIGIN}",
        f"MMFF 1.1 1 0 {files.WARP_PARAMETERS} marks a.tm 0 5 {files.MM_ORIGIN}",
        f"MMFF 1.1 1 1 {files.WARP_PARAMETERS} marks 2 a.tm b.tm 0 5 {files.MM_ORIGIN}",
    ],
    ids=["version 1", "levels", "by reference", "levels by reference"],
)
def test_mm_versions_levels_and_references_are_read(write_file, text):
    write_file("a.tm", files.TM)
    mesh = read_mm(write_file("a.mm", text)).mean
    assert mesh.vertices[:, 0].tolist() == [0, 4, 4, 0, 1]
    assert len(mesh.faces) == 3


def test_mm_with_concatenated_file_names_suggests_a_separator(write_file):
    with pytest.raises(InputError, match="put a space"):
        read_mm(write_file("a.mm", f"MMFF 1.1 1 0 {files.WARP_PARAMETERS} marksa.tm 0 5 {files.MM_ORIGIN}"))


def test_model_round_trips_through_mm(tmp_path):
    rng = np.random.default_rng(0)
    model = create_blob_model(4, 50)
    mean = replace(model.mean, colours=rng.uniform(0.3, 0.7, (50, 3)))
    model = replace(model, mean=mean, colour_modes=rng.uniform(-0.1, 0.1, (3, 50, 3)))
    write_mm(tmp_path / "a.mm", model)
    expected = model.instance([1, -2, 0.5])
    actual = read_mm(tmp_path / "a.mm").instance([1, -2, 0.5])
    assert np.allclose(actual.vertices, expected.vertices, atol=1e-6)
    assert np.allclose(actual.colours, expected.colours, atol=1e-4)
    assert read_mm_data(tmp_path / "a.mm").parameters == pytest.approx(DEFAULT_PARAMETER_VALUES)
    write_mm_shape(tmp_path / "b.mm", expected)
    assert np.allclose(read_mm_shape(tmp_path / "b.mm").vertices, expected.vertices)


def test_strokes_become_ribbons_with_shared_vertices(write_file):
    mesh = read_strokes(write_file("a.dat", files.DAT))
    start = [-0.5, 0.25]
    end = [0.5, 0.25]
    assert mesh.vertices[mesh.faces[:2]].tolist() == [
        [[*start, 0.001], [*start, 0], [*end, 0]],
        [[*end, 0.001], [*start, 0.001], [*end, 0]],
    ]
    assert (len(mesh.faces), len(np.unique(mesh.faces))) == (4, 6)


def test_view_rotates_about_y_first_and_about_z_clockwise(write_file, tmp_path):
    view = read_xdraw_view(write_file("a.view", VIEW))
    assert view == XdrawView(True, False, (0, 0, 1), (1, 0, 0), -1, (90, 0, 90), True)
    assert np.allclose(view.rotation @ [0, 0, 1], [0, -1, 0])
    assert np.allclose(XdrawView(angles=(0, 90, 0)).rotation @ [0, 1, 0], [0, 0, 1])
    assert compute_view_angles(XdrawView(angles=(30, 20, -10)).rotation) == pytest.approx((30, 20, -10))
    write_xdraw_view(tmp_path / "b.view", replace(view, show_colour=False))
    assert read_xdraw_view(tmp_path / "b.view") == replace(view, show_colour=False)


def test_script_coefficients_include_noise_vectors_and_override_the_stored_ones(write_file):
    write_file("a.mm", files.MM)
    script = read_script(write_file("a.render", SCRIPT), read_tm)
    assert (script.direct_intensity, script.ambient_intensity, script.frames[0].image_size) == (0.7, 0.3, (32, 64))
    assert script.frames[1].output_path.parts == ("out", "lifted.ppm")
    assert script.model_data.build_mesh(script.frames[1].coefficients).vertices[2].tolist() == [4, 1, 3]
    with pytest.raises(InputError, match="2 coefficients"):
        read_script(write_file("a.render", SCRIPT.replace(" 0\n", "\n")), read_tm)
    write_file("a.tm", files.TM)
    for coefficients in ("1", "1 0"):
        script = read_script(write_file("a.render", f"a.tm 1 0 1 a.ppm 8 8 a.view {coefficients}"), read_tm)
        mesh = script.model_data.build_mesh(script.frames[0].coefficients)
        assert mesh.vertices[:4].tolist() == files.SQUARE_VERTICES


def test_warp_parameters_convert_to_settings(write_file):
    parameters = read_warp_parameters(write_file("a.params", files.WARP_PARAMETERS))
    settings = parameters.to_warp_settings(np.array([[0, 0, 0], [4, 1, 1]]))
    assert (settings.colour_weight, settings.stiffness, settings.smoothness, settings.normal_weight) == (1.5, 2, 2, 0.5)
    assert (settings.pin_strength, settings.extra_springs, settings.cut_level) == (2, 3, 0.05)
    assert WarpSettings.stiffness_decay < settings.stiffness_decay < 1
    slow_decay_settings = WarpParameters(eta=0.8**0.5, t=16).to_warp_settings(np.eye(3))
    assert slow_decay_settings.stiffness_decay == pytest.approx(WarpSettings.stiffness_decay)
    assert slow_decay_settings.iterations == 2 * WarpSettings.iterations
    assert parameters.adds_vertices
    default_settings = WarpParameters().to_warp_settings(np.array([[-1, 0, 0], [1, 0, 0]]))
    assert vars(replace(default_settings, cut_level=None)) == pytest.approx(vars(WarpSettings()))


def test_bootmodel_resolves_paths_in_the_working_directory_then_the_file_directory(write_file, tmp_path, monkeypatch):
    working_directory = tmp_path / "work"
    working_directory.mkdir()
    monkeypatch.chdir(working_directory)
    (working_directory / "a.tm").touch()
    config = read_bootmodel(
        write_file("boot.params", f"{write_file('soft.params', '').name}\n2\na.tm {write_file('b.tm', '').name}")
    )
    assert [path.absolute() for path in config.surface_paths] == [working_directory / "a.tm", tmp_path / "b.tm"]
    assert config.parameters_path == tmp_path / "soft.params"


@pytest.mark.parametrize(
    ("reader", "text"),
    [
        (read_xdraw_view, VIEW),
        (read_warp_parameters, files.WARP_PARAMETERS),
        (read_bootmodel, "soft.params\n2\na.tm\nb.tm\n"),
        (lambda path: read_script(path, read_tm), SCRIPT),
        (read_mm, files.MM),
    ],
    ids=["view", "warp", "bootmodel", "script", "model"],
)
def test_truncation_is_detected_and_invalid_tokens_raise_only_input_errors(write_file, reader, text):
    write_file("a.mm", files.MM)
    tokens = text.split()
    for index in range(len(tokens)):
        with pytest.raises(InputError, match="bad"):
            reader(write_file("bad", " ".join(tokens[:index])))
        for token in ("-1", "nan", "1e300", "x", "3000000000"):
            try:
                reader(write_file("bad", " ".join([*tokens[:index], token, *tokens[index + 1 :]])))
            except InputError as error:
                assert "\n" not in str(error)
