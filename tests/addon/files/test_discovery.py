from pathlib import Path

import pytest
from shapes import create_blob

from morphwright.addon.files.discovery import expand_mesh_paths
from morphwright.core import InputError
from morphwright.core.formats.mesh.ply import write_ply


def test_directory_expands_to_one_mesh_file_per_stem(tmp_path):
    for name in ("b.OBJ", "b.mtl", "a.obj", "a.blend", "a.blend1", "._a.obj", "skin.png"):
        (tmp_path / name).touch()
    (tmp_path / "inner.ply").mkdir()
    assert expand_mesh_paths([Path("first.png"), tmp_path]) == [
        Path("first.png"),
        tmp_path / "a.blend",
        tmp_path / "b.OBJ",
    ]
    with pytest.raises(InputError, match=r"inner.ply: contains no mesh files"):
        expand_mesh_paths([tmp_path / "inner.ply"])


def test_commands_accept_a_directory_and_never_overwrite_its_meshes(run_cli, run_expecting_error, tmp_path):
    scans = tmp_path / "scans"
    model = tmp_path / "m.npz"
    for seed in range(3):
        write_ply(scans / f"{seed}.ply", create_blob(seed, 300))
    assert "3 examples" in run_cli("build", scans, "-o", model)
    run_cli("match", model, scans, "-o", tmp_path / "matched")
    assert len(list((tmp_path / "matched").glob("*.ply"))) == 3
    assert "also an input" in run_expecting_error("match", model, scans, "-o", scans)
    assert "also an input" in run_expecting_error("warp", tmp_path / "matched/0.ply", scans, "-o", scans)


def test_composed_and_decomposed_stems_are_one_example(tmp_path):
    for name in ("Jos\u00e9.obj", "Jose\u0301.ply"):
        (tmp_path / name).touch()
    assert expand_mesh_paths([tmp_path]) == [tmp_path / "Jos\u00e9.obj"]
