import os
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from shapes import compute_blob_error, compute_distances_to_mesh, create_blob

from morphwright.addon.files.meshes import read_mesh, write_mesh
from morphwright.addon.files.models import load_model
from morphwright.core.geometry.primitives import sphere

POLL_INTERVAL_SECONDS = 0.005


@pytest.fixture
def same_topology_filenames(tmp_path, monkeypatch):
    """The filenames of five meshes with one topology, which need no registration."""
    monkeypatch.chdir(tmp_path)
    for seed in range(5):
        write_mesh(f"{seed}.ply", create_blob(seed, 400))
    return [f"{seed}.ply" for seed in range(5)]


def test_build_uses_base_writes_registered_meshes_and_is_independent_of_jobs(blob_filenames, run_cli):
    stdout = run_cli("build", *blob_filenames, "-o", "serial.npz", "--base", "./b.ply", "--registered", "fits")
    assert stdout.splitlines()[1::2] == ["b.ply: the base", "serial.npz: 2 sliders, 430 vertices, 3 examples"]
    model = load_model("serial.npz")
    base = read_mesh("b.ply")
    assert sorted(path.name for path in Path("fits").glob("[!.]*")) == blob_filenames
    for seed, filename in enumerate(blob_filenames):
        registered = read_mesh(f"fits/{filename}")
        np.testing.assert_array_equal(registered.faces, base.faces)
        np.testing.assert_allclose(registered.vertices, model.examples[seed].registered, atol=1e-6)
        assert compute_blob_error(registered.vertices, seed) < 0.02
    assert not list(Path().glob("*unfinished*"))

    run_cli("build", *blob_filenames, "-o", "parallel.npz", "--base", "b.ply", "--no-refine", "--jobs", 2)
    assert Path("parallel.npz").read_bytes() == Path("serial.npz").read_bytes()


def test_unlisted_base_is_added_to_examples_and_refined_if_coarse(blob_filenames, run_cli):
    write_mesh("coarse.ply", create_blob(5, 150))
    run_cli("build", "a.ply", "-o", "model.blend", "--base", "coarse.ply", "--rounds", 0, "--up", "y")
    model = load_model("model.blend")
    assert ([example.name for example in model.examples], model.base, model.up) == (["coarse.ply", "a.ply"], 0, "Y")
    assert len(model.mean.vertices) > 500
    registered = model.mean.with_vertices(model.examples[1].registered)
    assert compute_distances_to_mesh(read_mesh("a.ply").vertices, registered).mean() < 0.01


def test_modes_and_variance_options_limit_mode_count(same_topology_filenames, run_cli):
    def build_with_options(*options):
        run_cli("build", *same_topology_filenames, "-o", "model.npz", *options)
        return load_model("model.npz")

    full_model = build_with_options()
    assert len(full_model.modes) == 4
    np.testing.assert_array_equal(build_with_options("--modes", 3).modes, full_model.modes[:3])
    assert len(build_with_options("--modes", 99).modes) == 4
    variance_fraction = full_model.shares[0] + 0.01
    assert len(build_with_options("--variance", variance_fraction).modes) == 2
    assert len(build_with_options("--variance", variance_fraction, "--modes", 1).modes) == 1


@pytest.mark.parametrize("options", [(), ("--keep-size",)])
def test_examples_that_differ_only_in_size_give_a_size_mode(same_topology_filenames, run_cli, options):
    mesh = create_blob(0, 400)
    for index, filename in enumerate(same_topology_filenames):
        write_mesh(filename, mesh.with_vertices(mesh.vertices * (1 + index) + index))
    run_cli("build", *same_topology_filenames, "-o", "size.npz", *options)
    model = load_model("size.npz")
    assert len(model.modes) == 1
    scales = [model.instance(scores).diagonal / mesh.diagonal for scores in model.scores]
    np.testing.assert_allclose(scales, [1, 2, 3, 4, 5], rtol=1e-4)


def test_pins_and_vertex_weights_are_passed_to_registration(tmp_path, run_cli, run_expecting_error, monkeypatch):
    monkeypatch.chdir(tmp_path)
    base = sphere(400)
    pin_indices = [0, 130, 260, 399]
    rotated_vertices = base.vertices[:, [1, 2, 0]]
    write_mesh("base.ply", base)
    write_mesh("target.ply", sphere(450))
    np.savetxt("base.csv", base.vertices[pin_indices], delimiter=",")
    np.savetxt("target.csv", rotated_vertices[pin_indices], delimiter=",")
    arguments = ("build", "base.ply", "target.ply", "-o", "model.npz", "--no-refine")
    run_cli(*arguments, "--base", "base.ply", "--pins", "target.csv", "base.csv")
    assert np.linalg.norm(load_model("model.npz").examples[1].registered - rotated_vertices, axis=1).max() < 0.1

    np.savetxt("mask.csv", np.zeros(400))
    for option in ("--mask", "--stiffness-map"):
        assert "name it with --base" in run_expecting_error(*arguments, option, "mask.csv")
        message = run_expecting_error(*arguments, option, "mask.csv", "--base", "target.ply")
        assert "mask.csv: has 400 values, but target.ply" in message


def test_invalid_example_is_rejected(invalid_mesh_case, run_expecting_error):
    filename, expected_cause = invalid_mesh_case
    message = run_expecting_error("build", "a.ply", filename, "-o", "new/model.npz", "--registered", "fits")
    assert f"{filename}: " in message
    assert expected_cause in message


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("a.ply -o model.npz", "a.ply: a model needs at least two examples"),
        ("a.ply b.ply -o model.doc", "model.doc: unknown format"),
        ("a.ply b.ply -o model.npz --registered .", "a.ply: is also an input"),
        ("a.ply cars.blend -o cars.blend", "cars.blend: is also an input"),
        ("a.ply a.off -o model.npz --registered fits", "would be written twice"),
        ("a.ply b.ply -o model.npz --base absent.ply", "absent.ply: "),
        ("a.ply b.ply -o a.ply/model.npz", "model.npz: cannot be written"),
        ("a.ply b.ply -o existing.npz", "existing.npz: is a directory"),
        ("a.ply b.ply -o model.npz --modes 0", "modes: 0 is outside"),
        ("a.ply b.ply -o model.npz --variance 95", "variance: 95.0 is outside"),
        ("a.ply b.ply -o model.npz --jobs 0", "--jobs"),
        ("a.ply b.ply", "--output"),
    ],
)
def test_invalid_arguments_are_rejected(blob_filenames, run_expecting_error, arguments, expected_message):
    Path("cars.blend").write_text("user data")
    Path("existing.npz").mkdir()
    assert expected_message in run_expecting_error("build", *arguments.split())


def test_examples_with_equal_stems_are_both_included(same_topology_filenames, run_cli):
    for filename in same_topology_filenames[:2]:
        write_mesh(f"of {filename}/scan.ply", read_mesh(filename))
    run_cli("build", "of 0.ply/scan.ply", "of 1.ply/scan.ply", "-o", "model.blend")
    model = load_model("model.blend")
    np.testing.assert_allclose(model.examples[1].registered, read_mesh("1.ply").vertices, atol=1e-5)
    assert len(model.modes) == 1


def test_killed_build_resumes_to_the_same_model(blob_filenames, run_cli, executable_path):
    options = ("--base", "a.ply", "--no-refine")
    run_cli("build", *blob_filenames, "-o", "expected.npz", *options)
    Path("model.npz").write_bytes(b"previous model")
    checkpoint_path = Path("model.npz.unfinished.npz")
    with subprocess.Popen([executable_path, "build", *blob_filenames, "-o", "model.npz", *options]) as process:
        while not checkpoint_path.exists():
            assert process.poll() is None
            time.sleep(POLL_INTERVAL_SECONDS)
        process.kill()
    assert Path("model.npz").read_bytes() == b"previous model"
    checkpoint = load_model(checkpoint_path)
    expected = load_model("expected.npz")
    assert checkpoint.settings["rounds_done"] == 0

    resume_options = ("-o", "model.npz", *options, "--resume")
    run_cli("build", *blob_filenames, *resume_options)
    # Resuming repeats the Procrustes alignment, so the result is not bitwise identical.
    actual = load_model("model.npz")
    assert np.std(actual.modes - expected.modes) < 0.05 * np.std(checkpoint.modes - expected.modes)
    assert not checkpoint_path.exists()


@pytest.mark.parametrize("suffix", [".npz", ".blend"])
def test_resume_keeps_named_sliders_and_registers_a_changed_example(same_topology_filenames, run_cli, suffix):
    run_cli("build", *same_topology_filenames, "-o", "plain.npz", "--base", "0.ply")
    run_cli("sliders", "plain.npz", "--measure", "height", "z", "-o", f"model{suffix}")
    load_model("plain.npz").save(f"model{suffix}.unfinished.npz")
    write_mesh("3.ply", create_blob(9, 400))
    run_cli("build", *same_topology_filenames, "-o", f"model{suffix}", "--resume", "--modes", 3)
    model = load_model(f"model{suffix}")
    assert (len(model.modes), [slider.name for slider in model.sliders]) == (3, ["height"])
    np.testing.assert_allclose(model.examples[3].registered, create_blob(9, 400).vertices, atol=1e-5)


def test_resume_keeps_the_edits_of_a_blend_file(blender, same_topology_filenames, run_cli, run_expecting_error):
    import bpy

    arguments = ("build", *same_topology_filenames, "-o", "model.blend", "--base", "0.ply")
    run_cli(*arguments)
    blend_path = str(Path("model.blend").absolute())
    bpy.ops.wm.open_mainfile(filepath=blend_path)
    bpy.data.objects["model"].shape_key_add(name="Smile")
    bpy.data.objects["model"].data.shape_keys.key_blocks["Mode 1"].keyframe_insert("value", frame=7)
    bpy.ops.object.camera_add()
    bpy.ops.wm.save_mainfile()
    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)

    run_cli(*arguments, "--resume", "--modes", 2)
    for changed_base in (replace(read_mesh("0.ply"), colours=np.ones((400, 3))), create_blob(9, 400)):
        write_mesh("0.ply", changed_base)
        assert "model.blend: was edited" in run_expecting_error(*arguments, "--resume")
    assert len(load_model("model.blend").modes) == 2
    bpy.ops.wm.open_mainfile(filepath=blend_path)
    keys = bpy.data.objects["model"].data.shape_keys
    assert "Camera" in bpy.data.objects
    assert [name in keys.key_blocks for name in ("Smile", "Mode 2", "Mode 3")] == [True, True, False]
    assert keys.animation_data.action.frame_range[0] == 7


@pytest.mark.skipif(sys.platform != "linux", reason="reads the worker PIDs from /proc")
@pytest.mark.parametrize(
    ("recipient", "signal_name", "expected_exit_code", "expected_message"),
    [
        ("process_group", "SIGINT", 130, "interrupted"),
        ("parent", "SIGTERM", 130, "interrupted"),
        ("worker", "SIGKILL", 1, "a worker process died"),
    ],
)
def test_signalled_build_leaves_no_file_or_process(
    blob_filenames, executable_path, tmp_path, recipient, signal_name, expected_exit_code, expected_message
):
    temporary_directory = tmp_path / "temporary"
    temporary_directory.mkdir()
    paths_before = set(tmp_path.rglob("*"))
    command = [executable_path, "build", *blob_filenames, "-o", "model.npz", "--registered", "fits", "--jobs", "2"]
    environment = {**os.environ, "TMPDIR": str(temporary_directory)}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True, process_group=0) as process:
        while len(list(temporary_directory.glob("*/arguments"))) < 2:
            assert process.poll() is None
            time.sleep(POLL_INTERVAL_SECONDS)
        worker_pids = list(map(int, Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()))
        recipient_pids = {"process_group": -process.pid, "parent": process.pid, "worker": worker_pids[1]}
        os.kill(recipient_pids[recipient], signal.Signals[signal_name])
        (message,) = process.stderr.read().splitlines()
    assert process.returncode == expected_exit_code
    assert expected_message in message
    assert not any(Path(f"/proc/{pid}").exists() for pid in worker_pids)
    assert set(tmp_path.rglob("*")) == paths_before


@pytest.mark.parametrize("axis", ["xy", ""])
def test_up_must_be_one_axis(run_expecting_error, axis):
    assert "--up" in run_expecting_error("build", "a.ply", "b.ply", "-o", "model.npz", "--up", axis)
