"""The STL reader, on files that trimesh writes and against Blender's importer."""

import numpy as np
import pytest
import trimesh
from shapes import create_blob

from morphwright.addon.files.meshes import read_mesh
from morphwright.core.errors import InputError

BLOB = create_blob(1, 50)
SOURCE_MESH = trimesh.Trimesh(BLOB.vertices, np.vstack([BLOB.faces, BLOB.faces[:2], [[0, 0, 1]]]), process=False)
TEXT = SOURCE_MESH.export(file_type="stl_ascii").encode()
BINARY = SOURCE_MESH.export(file_type="stl")
VARIANTS = {
    "text": TEXT,
    "carriage returns": TEXT.replace(b"\n", b"\r"),
    "byte-order mark": b"\xef\xbb\xbf" + TEXT,
    "upper case": TEXT.upper(),
    "decimal commas": TEXT.replace(b".", b","),
    "binary": BINARY,
    "solid header": b"solid" + b" " * 75 + BINARY[80:],
    "padding": BINARY + bytes(2),
    "zero count": BINARY[:80] + bytes(4) + BINARY[84:],
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_variants_have_the_vertex_order_of_blender(blender, tmp_path, variant):
    path = tmp_path / "a.stl"
    path.write_bytes(BINARY)
    blender.ops.wm.stl_import(filepath=str(path))
    expected = blender.context.active_object.data
    path.write_bytes(VARIANTS[variant])
    actual = read_mesh(path)
    np.testing.assert_allclose(actual.vertices, [vertex.co for vertex in expected.vertices], atol=1e-6)
    assert actual.faces.tolist() == [list(polygon.vertices) for polygon in expected.polygons]


def test_text_keeps_double_precision(tmp_path):
    vertices = BLOB.vertices + 5412343
    trimesh.Trimesh(vertices, BLOB.faces, process=False).export(tmp_path / "a.stl", file_type="stl_ascii")
    mesh = read_mesh(tmp_path / "a.stl")
    np.testing.assert_array_equal(mesh.vertices[mesh.faces], vertices[BLOB.faces])


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (TEXT + TEXT[:-200], "is truncated"),
        (BINARY[:-1], "is truncated"),
        (TEXT.replace(b"vertex ", b"vertex x", 1), "expected a number"),
        (TEXT.replace(b"endloop", b"vertex 0 0 0\nendloop", 1), "expected facets of 9"),
        (TEXT.decode().encode("utf-16"), "is not UTF-8"),
    ],
    ids=range(5),
)
def test_invalid_file_is_rejected(tmp_path, contents, cause):
    (tmp_path / "a.stl").write_bytes(contents)
    with pytest.raises(InputError, match=rf"a\.stl: {cause}"):
        read_mesh(tmp_path / "a.stl")
