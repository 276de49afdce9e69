"""An installation without bpy: the commands that still work, and the install command that the others print."""

import json
import shlex
import subprocess
import sys

import pytest
from shapes import create_blob, create_blob_model

import morphwright as mw
from morphwright.addon.installation import format_install_instruction

INSTALL_COMMAND = "uv tool install --python 3.13"
RUN_WITHOUT_BPY = """
from importlib.machinery import PathFinder
find_spec = PathFinder.find_spec
PathFinder.find_spec = lambda name, *arguments: None if name == "bpy" else find_spec(name, *arguments)
from morphwright.addon.cli import main
raise SystemExit(main())
"""


@pytest.fixture
def metadata_directory(tmp_path, monkeypatch):
    """The metadata directory of a distribution that shadows the installed one."""
    directory = tmp_path / "site-packages" / "morphwright-0.1.0.dist-info"
    directory.mkdir(parents=True)
    (directory / "METADATA").write_text("Name: morphwright\nVersion: 0.1.0\n")
    monkeypatch.syspath_prepend(directory.parent)
    return directory


@pytest.mark.parametrize(
    ("record", "expected_source"),
    [
        ({"url": "https://example.org/m.whl", "archive_info": {}}, "https://example.org/m.whl"),
        (
            {"url": "https://example.org/m.git", "vcs_info": {"vcs": "git", "commit_id": "abc123"}},
            "git+https://example.org/m.git@abc123",
        ),
    ],
)
def test_install_command_names_the_recorded_url(metadata_directory, record, expected_source):
    (metadata_directory / "direct_url.json").write_text(json.dumps(record))
    assert format_install_instruction().endswith(f"run: {INSTALL_COMMAND} {expected_source}")


def test_install_command_names_the_recorded_path_while_it_exists(metadata_directory, tmp_path):
    wheel_path = tmp_path / "with space.whl"
    wheel_path.touch()
    (metadata_directory / "direct_url.json").write_text(json.dumps({"url": wheel_path.as_uri(), "archive_info": {}}))
    assert shlex.split(format_install_instruction().partition(INSTALL_COMMAND)[2]) == [str(wheel_path)]
    wheel_path.unlink()
    assert format_install_instruction().endswith(f"checkout of Morphwright: {INSTALL_COMMAND} .")


@pytest.mark.parametrize("record_text", [None, "{", "{}"])
def test_install_command_names_a_checkout_without_a_valid_record(metadata_directory, record_text):
    if record_text:
        (metadata_directory / "direct_url.json").write_text(record_text)
    assert format_install_instruction().endswith(f"checkout of Morphwright: {INSTALL_COMMAND} .")


@pytest.mark.parametrize(
    "command",
    [
        "info model.blend",
        "build a.ply b.ply -o model.blend",
        "warp a.ply b.ply -o warped --format obj",
        "export model.npz -o model.glb",
        "render model.npz -o model.png",
    ],
)
def test_commands_that_need_blender_exit_with_the_install_command(tmp_path, command):
    create_blob_model(3, 100).save(tmp_path / "model.npz")
    for seed, name in enumerate("ab"):
        mw.write_mesh(tmp_path / f"{name}.ply", create_blob(seed, 100))
    arguments = [sys.executable, "-c", RUN_WITHOUT_BPY, *command.split()]
    process = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert (process.returncode, len(process.stderr.splitlines()), process.stdout) == (2, 1, ""), process.stderr
    assert INSTALL_COMMAND in process.stderr
    assert {path.name for path in tmp_path.iterdir()} == {"a.ply", "b.ply", "model.npz"}


def test_demo_omits_only_the_blend_file(run_cli, tmp_path, monkeypatch):
    monkeypatch.setattr("morphwright.addon.installation.is_bpy_installed", lambda: False)
    monkeypatch.setattr("morphwright.core.models.build.build_model", lambda *_, **__: create_blob_model(6, 100))
    last_line = run_cli("demo", "-o", tmp_path).splitlines()[-1]
    assert last_line.startswith("birds.blend needs") and INSTALL_COMMAND in last_line
    expected = {"birds.npz", "examples", "examples.png", "modes.png", "blends.png", "random.png"}
    assert {path.name for path in tmp_path.glob("[!.]*")} == expected
