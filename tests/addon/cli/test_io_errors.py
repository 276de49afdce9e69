"""Full disks, denied permissions, unusual filenames and oversized input, across the commands."""

import os
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from shapes import create_blob, create_blob_model

from morphwright.addon.cli import expand_wildcards
from morphwright.addon.files.images import write_image
from morphwright.addon.files.mesh_writer import WRITE_MESH_SUFFIXES
from morphwright.addon.files.meshes import read_mesh, write_mesh
from morphwright.addon.files.models import load_model, save_model
from morphwright.addon.files.source_files import read_materials
from morphwright.core.errors import InputError
from morphwright.core.filesystem import validate_output_paths
from morphwright.core.limits import MAX_EXAMPLES, MAX_FILE_BYTES

requires_posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX resource limits, users or filenames")

MAX_FILE_BYTES_ON_FULL_DISK = 20_000
NOBODY_UID = 65534


@pytest.fixture(autouse=True)
def model_file(tmp_path, monkeypatch):
    """A file model.npz in the working directory."""
    monkeypatch.chdir(tmp_path)
    create_blob_model(4, 3000).save("model.npz")


@contextmanager
def simulate_full_disk():
    """Limit the size of the files that this process and its subprocesses write."""
    import resource

    original_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.MonkeyPatch.context() as monkeypatch:
        # An import under the limit would leave a truncated .pyc, which breaks later runs.
        monkeypatch.setattr(sys, "dont_write_bytecode", True)
        monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
        resource.setrlimit(resource.RLIMIT_FSIZE, (MAX_FILE_BYTES_ON_FULL_DISK, original_limits[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, original_limits)


@requires_posix
@pytest.mark.parametrize(
    ("command", "suffix"),
    [
        *(("sample", suffix) for suffix in WRITE_MESH_SUFFIXES),
        *(("export", suffix) for suffix in (".npz", ".blend", ".h5", ".json", ".glb")),
        ("report", ".html"),
        ("render", ".svg"),
    ],
)
def test_full_disk_preserves_existing_output(blender, run_expecting_error, command, suffix):
    Path(f"out{suffix}").write_text("previous output")
    with simulate_full_disk():
        message = run_expecting_error(command, "model.npz", "-o", f"out{suffix}")
    assert message.startswith(f"morphwright: out{suffix}: cannot be")


@requires_posix
@pytest.mark.parametrize("suffix", [".png", ".jpg", ".bmp", ".tif", ".webp", ".ppm"])
def test_full_disk_leaves_no_partial_image(blender, suffix):
    with simulate_full_disk(), pytest.raises(InputError, match="cannot be written"):
        write_image(f"out{suffix}", np.random.default_rng(0).random((400, 400, 3)))
    assert [path.name for path in Path().iterdir()] == ["model.npz"]


@requires_posix
def test_full_temporary_directory_is_named_in_the_error(blender, run_expecting_error, monkeypatch, tmp_path):
    write_mesh("scan.ply", create_blob(1, 3000))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with simulate_full_disk():
        for arguments in ("match model.npz scan.ply -o out --jobs 2", "render model.npz -o out.png"):
            assert f"{tmp_path}: cannot be written" in run_expecting_error(*arguments.split())


@pytest.mark.parametrize("exception_type", [KeyboardInterrupt, MemoryError])
def test_interrupt_or_memory_error_in_blender_importer_or_exporter_propagates(blender, monkeypatch, exception_type):
    def raise_exception(*_, **__):
        raise exception_type

    write_mesh("scan.glb", create_blob(0, 100))
    monkeypatch.setattr("io_scene_fbx.export_fbx_bin.save", raise_exception)
    monkeypatch.setattr("io_scene_gltf2.ImportGLTF2.import_gltf2", raise_exception)
    with pytest.raises(exception_type):
        read_materials(Path("scan.glb"))
    with pytest.raises(exception_type):
        write_mesh("scan.fbx", create_blob(0, 100))


def test_overlong_filename_is_reported_by_command_and_operator(addon, run_expecting_error):
    name = "x" * 300
    assert run_expecting_error("levels", f"{name}.ply", "-o", "out").startswith(f"morphwright: {name}.ply: ")
    with pytest.raises(RuntimeError, match=rf"^Error: \S*{name}\.ply: "):
        addon.ops.morphwright.import_surface(filepath=f"{name}.ply")


@requires_posix
def test_output_validation_detects_read_only_directory(tmp_path):
    tmp_path.chmod(0o555)
    original_uid = os.geteuid()
    os.seteuid(original_uid or NOBODY_UID)  # Root bypasses permission checks.
    try:
        with pytest.raises(InputError, match=r"out\.npz: cannot be written: Permission denied"):
            validate_output_paths([Path("out.npz")], [])
    finally:
        os.seteuid(original_uid)
        tmp_path.chmod(0o755)


@pytest.mark.parametrize(
    "name",
    [
        "my car's (2) [old] #1 100% & {more}",
        "зуб 歯 é🦷" * 5,
        pytest.param('a "b" *?', marks=requires_posix),
    ],
    ids=["punctuation", "unicode", "quotes"],
)
def test_special_characters_in_filenames_are_supported(blender, run_cli, name):
    for seed, suffix in enumerate((".ply", ".obj", ".glb")):
        write_mesh(Path(name, f"{name}{seed}{suffix}"), replace(create_blob(seed, 300), name=name))
    example_paths = sorted(Path(name).glob("*.[po][lb]*"))
    assert len(read_mesh(Path(name, f"{name}2.glb")).faces) == 596
    model_path = Path(name, f"{name}.blend")
    run_cli("build", *example_paths, "-o", model_path)
    assert [example.name for example in load_model(model_path).examples] == list(map(str, example_paths))
    for suffix in (".fbx", ".usdc", ".h5", ".json", ".mm"):
        run_cli("export", model_path, "-o", model_path.with_suffix(suffix), "--examples")
    run_cli("export", model_path, "--registered", "fits")
    run_cli("report", model_path, "-o", model_path.with_suffix(".html"))


def test_filename_outside_the_console_encoding_is_escaped(executable_path):
    write_mesh("歯.ply", create_blob(0, 300))
    environment = {**os.environ, "PYTHONIOENCODING": "cp1252"}
    stdout = subprocess.check_output([executable_path, "levels", "歯.ply", "-o", "out"], env=environment)
    assert rb"\u6b6f_0.ply" in stdout


@requires_posix
def test_broken_pipe_prints_no_traceback(executable_path):
    environment = {**os.environ, "PYTHONUNBUFFERED": ""}
    command = [executable_path, "info", "model.npz"]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


def test_wildcards_are_expanded_as_in_a_posix_shell():
    for name in ("b[1].ply", "a.ply", "b1.ply"):
        Path(name).touch()
    assert " ".join(expand_wildcards(["*.ply", "*.obj", "b[1].ply"])) == "a.ply b1.ply b[1].ply *.obj b[1].ply"


def test_oversized_input_is_rejected_before_reading(run_executable, run_expecting_error):
    message = run_expecting_error("build", *["a.ply"] * (MAX_EXAMPLES + 1), "-o", "out.npz")
    assert f"the limit is {MAX_EXAMPLES:,}" in message
    write_mesh("scan.ply", create_blob(0, 16_000))
    message = run_expecting_error("build", *["scan.ply"] * 9500, "--base", "scan.ply", "-o", "out.npz")
    assert "152,000,000 vertices" in message
    model = load_model("model.npz")
    oversized_model = replace(model, modes=np.broadcast_to(model.modes[0], (60_000, 3000, 3)))
    with pytest.raises(InputError, match=r"a \.npz allows more"):
        save_model("out.blend", oversized_model)
    os.truncate("scan.ply", MAX_FILE_BYTES + 1)
    assert f"the limit is {MAX_FILE_BYTES:,}" in run_executable("levels", "scan.ply", "-o", "out", code=2).stderr
    Path("scan.ply").unlink()


def test_help_does_not_import_numpy_and_native_formats_do_not_import_bpy():
    write_mesh("a.ply", create_blob(0, 300))
    write_mesh("b.ply", create_blob(1, 300))
    Path("points.tps").write_text("".join(f"LM=3\n0 0\n1 0\n0.{index} 1\nID=s{index}\n" for index in range(4)))
    commands = [
        "build a.ply b.ply -o small.npz",
        "warp a.ply b.ply -o warped",
        "levels a.ply -o levels",
        "info small.npz",
        "sample small.npz -o samples",
        "match small.npz b.ply -o matched",
        "export small.npz -o small.h5.json --registered fits --particles particles",
        "report small.npz -o small.html",
        "sliders model.npz -o named.npz --measure length x",
        "posterior small.npz -o held.npz --hold 0",
        "landmarks convert points.tps -o points.csv",
        "landmarks align points.csv",
        "landmarks model points.tps -o points.npz",
    ]
    script = f"""
import sys
from morphwright.addon.cli import run_cli
assert run_cli(["--help"]) == 0 and "numpy" not in sys.modules
for command in {commands}:
    assert run_cli(command.split()) == 0 and "bpy" not in sys.modules, command
"""
    subprocess.run([sys.executable, "-c", script], check=True)
