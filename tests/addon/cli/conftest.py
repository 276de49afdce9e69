from pathlib import Path

import pytest
from shapes import create_blob

from morphwright.core.formats.mesh.ply import write_ply


@pytest.fixture
def blob_filenames(tmp_path, monkeypatch):
    """The filenames of three small meshes of unrelated topology. The working directory also has invalid mesh files."""
    monkeypatch.chdir(tmp_path)
    for seed, stem in enumerate("abc"):
        write_ply(Path(f"{stem}.ply"), create_blob(seed, 400 + 30 * seed))
    Path("partial.ply").write_bytes(Path("b.ply").read_bytes()[:-100])
    Path("partial.obj").write_text("v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\nf 1")
    Path("empty.ply").touch()
    Path("header_only.off").write_text("OFF\n0 0 0\n")
    Path("collinear.off").write_text("OFF\n3 1 0\n0 0 0\n1 0 0\n2 0 0\n3 0 1 2\n")
    Path("notes.doc").write_text("no mesh")
    Path("directory.ply").mkdir()
    return ["a.ply", "b.ply", "c.ply"]


@pytest.fixture(
    params=[
        ("partial.ply", "truncated"),
        ("partial.obj", "truncated"),
        ("empty.ply", "empty"),
        ("header_only.off", "no vertices"),
        ("collinear.off", "no surface"),
        ("notes.doc", "unknown format"),
        ("directory.ply", "mesh file"),
        ("absent.ply", "no such file"),
    ],
    ids=lambda case: case[0],
)
def invalid_mesh_case(request, blob_filenames):
    """The filename of an invalid mesh, and a substring of the expected error message."""
    return request.param
