"""OBJ files: text variants, precision, unreferenced vertices and truncation."""

import numpy as np
import pytest
import trimesh
from PIL import Image
from shapes import create_blob

from morphwright.addon.files.meshes import read_mesh
from morphwright.core.errors import InputError

BLOB = create_blob(1, 200)
OBJ_TEXT = "v 0 0 0\nv 9 9 9\nv 1.5 0 0\no b\nv 0 1 0\nv 0 0 1\nf 4 3 -1\no a\nf 1 3 4\n"


@pytest.fixture
def read_contents(blender, tmp_path):
    def write_and_read(contents):
        (tmp_path / "a.obj").write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return read_mesh(tmp_path / "a.obj")

    return write_and_read


def format_obj(vertices, faces):
    lines = [f"v {x!r} {y!r} {z!r}\n" for x, y, z in vertices.tolist()]
    return "".join(lines + [f"f {' '.join(map(str, face + 1))}\n" for face in faces])


@pytest.mark.parametrize(
    ("original", "replacement"),
    [("", ""), ("\n", "\r\n"), ("\n", "\r"), ("\n", "\n\n  "), (" ", "\t"), (".", ","), ("v 0 0 0", "\ufeffv 0 0 0")],
)
def test_text_variants_preserve_vertex_count_and_order(read_contents, original, replacement):
    mesh = read_contents(OBJ_TEXT.replace(original, replacement))
    assert mesh.vertices.tolist() == [[0, 0, 0], [9, 9, 9], [1.5, 0, 0], [0, 1, 0], [0, 0, 1]]
    assert sorted(map(sorted, mesh.faces.tolist())) == [[0, 2, 3], [2, 3, 4]]


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (OBJ_TEXT.encode("utf-16"), "not UTF-8"),
        (OBJ_TEXT.replace("9 9 9", "9,9,9"), "commas"),
        (OBJ_TEXT.replace("9 9 9", "9 9"), "fewer than 3 coordinates"),
        (OBJ_TEXT.replace("9 9 9", "9 9 x"), "expected a number"),
        (OBJ_TEXT.replace("1 3 4", "1 3 7"), "vertex index 7"),
    ],
)
def test_invalid_text_is_rejected(read_contents, contents, cause):
    with pytest.raises(InputError, match=rf"a\.obj: .*{cause}"):
        read_contents(contents)


@pytest.mark.parametrize(("newline", "reference"), [("\r", "my skin.mtl"), ("\n", r"C:\scans\MY SKIN.mtl")])
def test_normalised_copy_keeps_its_textures(read_contents, tmp_path, newline, reference):
    Image.new("RGB", (2, 2), "blue").save(tmp_path / "blue 1.png")
    (tmp_path / "my skin.mtl").write_text("newmtl skin\nmap_Kd -s 1 1 1 blue 1.png\n", newline=newline)
    text = f"mtllib {reference}\nv 0 0 0\nv 1 0 0\nv 0 1 0\nvt 0 0\nusemtl skin\nf 1/1 2/1 3/1\n"
    assert read_contents(text.replace("\n", newline)).colours.tolist() == [[0, 0, 1]] * 3


@pytest.mark.parametrize("face_step", [1, 7])
def test_survey_coordinates_keep_double_precision(read_contents, face_step):
    vertices = BLOB.vertices + np.array([512346.0, 5412343.0, 297.0])
    mesh = read_contents(format_obj(vertices, BLOB.faces[::face_step]))
    np.testing.assert_array_equal(mesh.vertices, vertices)
    np.testing.assert_array_equal(mesh.faces, BLOB.faces[::face_step])


@pytest.mark.parametrize("terminator", ["", "\n"])
def test_closed_surface_with_many_unused_vertices_is_read(read_contents, terminator):
    vertices = np.vstack([BLOB.vertices, BLOB.vertices])
    mesh = read_contents(format_obj(vertices, BLOB.faces + 200).rstrip() + terminator)
    np.testing.assert_array_equal(mesh.faces, BLOB.faces + 200)


def test_truncation_is_detected_from_unused_normals(read_contents):
    lines = ["# Blender 5.0.1\n", format_obj(BLOB.vertices, [])]
    lines += [f"vn {x:f} {y:f} {z:f}\n" for x, y, z in BLOB.face_normals]
    lines += [f"f {a}//{n} {b}//{n} {c}//{n}\n" for n, (a, b, c) in enumerate(BLOB.faces + 1, 1)]
    assert len(read_contents("".join(lines).rstrip()).faces) == len(BLOB.faces)
    for text in ("".join(lines[:-1]), "".join(lines[1:-1]).rstrip()):
        with pytest.raises(InputError, match="is truncated"):
            read_contents(text)


def test_face_count_in_a_header_is_checked(read_contents):
    text = "# Faces: 3\n" + trimesh.Trimesh(BLOB.vertices[:4], [[0, 1, 2], [0, 2, 3]]).export(file_type="obj")
    with pytest.raises(InputError, match="declares 3 faces"):
        read_contents(text)


def test_last_quad_without_its_last_corner_is_rejected(read_contents):
    vertices = np.indices((2, 2, 2)).reshape(3, -1).T
    quads = np.array([[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]])
    text = format_obj(vertices, quads)
    assert len(read_contents(text[:-1]).faces) == 12
    with pytest.raises(InputError, match="inside its last face"):
        read_contents(text[:-3])


def test_vertices_may_follow_the_faces_unless_they_begin_an_object(read_contents):
    assert len(read_contents(OBJ_TEXT + "v 1 1 1\n" * 5).vertices) == 10
    with pytest.raises(InputError, match="is truncated"):
        read_contents(OBJ_TEXT + "o c\n" + "v 1 1 1\n" * 5)


@pytest.mark.parametrize("reference", ["maps\\SKIN.png", "C:\\Scans\\Maps\\skin.png"])
def test_texture_in_a_subdirectory_is_found_from_a_windows_path(blender, tmp_path, reference):
    (tmp_path / "Maps").mkdir()
    Image.new("RGB", (2, 2), (255, 0, 0)).save(tmp_path / "Maps" / "skin.png")
    (tmp_path / "a.mtl").write_text(f"newmtl Skin\nmap_Kd {reference}\n")
    (tmp_path / "a.obj").write_text("mtllib a.mtl\nv 0 0 0\nv 1 0 0\nv 0 1 0\nvt 0 0\nusemtl Skin\nf 1/1 2/1 3/1\n")
    np.testing.assert_allclose(read_mesh(tmp_path / "a.obj").vertex_colours, [[1, 0, 0]] * 3, atol=1e-6)
