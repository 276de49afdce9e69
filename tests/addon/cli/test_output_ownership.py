"""Every writing command, with a user's file at the path of one of its outputs."""

import argparse
import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
from landmark_sets import generate_labelled_shapes
from PIL import Image
from shapes import create_blob, create_blob_model

import morphwright as mw
from morphwright.addon import cli
from morphwright.addon.files.meshes import write_mesh
from morphwright.addon.files.models import save_model
from morphwright.addon.files.registered import export_particles, export_registered
from morphwright.core.formats.landmarks import write_landmarks
from morphwright.core.landmarks.specimens import Landmarks

# A command line, and derived outputs of it. These commands are quick enough to run.
QUICK_CASES = {
    "warp scans/a.ply scans/b.ply -o out": ["out/b.ply"],
    "warp scans/a.ply scans/b.ply -o out --format obj": ["out/b.obj"],
    "build scans -o m.npz --registered out": ["out/c.ply"],
    "levels scans/a.ply -o out --faces 40": ["out/a_0.ply", "out/a_1.ply"],
    "sample model.npz -n 2 -o out": ["out/sample_002.ply", "out/coefficients.csv"],
    "sample model.npz -o out.gltf": ["out.bin"],
    "match model.npz scans/b.ply -o out --no-align": ["out/b.ply", "out/coefficients.csv", "out/poses.csv"],
    "report model.npz -o out.html --modes 1": ["out-scores.csv", "out-anova.csv"],
    "export model.npz -o out.gltf": ["out.bin"],
    "export model.npz -o m.npz --registered out --particles out": ["out/blob1.ply", "out/blob2_world.particles"],
    "export built.npz --scans out --from scans": ["out/b.ply", "out/transforms.csv"],
    "render a.render -o out": ["out/a.ppm"],
    "posterior model.npz --hold 0 -o out.gltf": ["out.bin"],
    "landmarks convert all.tps -o out.pts": ["out/s1.pts"],
    "landmarks align all.tps -o out.pts --mean mean.tps": ["out/s1.pts"],
    "landmarks carry model.npz points.csv --on-mean -o out.pp": ["out/blob1.pp"],
    "landmarks warp points.csv points.csv scans/a.ply -o out.gltf": ["out.bin"],
    "landmarks morph a.png a.png --landmarks photo.csv --frames 2 -o out": ["out/0002.png"],
    "sketch dataset scans/a.ply --size 16 --views top -o out": ["out/00000.top.png"],
}
# These are only refused, before their work or before they read an input that does not exist.
SLOW_CASES = {
    "demo -o out": ["out/examples/duck.ply", "out/birds.npz", "out/modes.png"],
    "build scans -o m.npz": ["m.npz.unfinished.npz"],
    "sample model.npz -o out.obj": ["out.mtl"],
    "wrap scans/a.ply scans/b.ply scans/c.ply -o out": ["out/c.blend"],
    "morph scans/a.ply scans/b.ply -o out.png": ["out_0002.png"],
    "render model.npz -o out.png": ["out_0002.png"],
    "render model.npz -o out.mp4": ["out.mp4.frames/0002.png"],
    "sketch fit model.npz --front a.png -o out.obj": ["out.mtl"],
    "sketch photo model.npz a.png --points clicks.csv -o out.obj": ["out.mtl"],
    "sketch predict a.safetensors --front a.png -o out.obj": ["out.mtl"],
    "landmarks classify all.tps --labels labels.csv --leave-one-out --pictures out": ["out/s1.svg"],
}
# The tests of the network cover the checkpoint of `sketch train`.
COMMANDS_WITHOUT_DERIVED_OUTPUTS = ["info", "sliders", "landmarks model", "sketch train"]
USER_CONTENT = b"the user's data"


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("inputs")
    model = create_blob_model(3, 60)
    save_model(directory / "model.npz", model)
    save_model(directory / "model.mm", model)
    for seed, stem in enumerate("abc"):
        write_mesh(directory / "scans" / f"{stem}.ply", create_blob(seed, 60))
    scan_paths = sorted((directory / "scans").glob("*.ply"))
    save_model(directory / "built.npz", mw.build_model(mw.MeshFiles(scan_paths), 0))
    shapes, labels = generate_labelled_shapes(2, 4)
    names = [f"s{index}" for index in range(len(shapes))]
    write_landmarks(directory / "all.tps", Landmarks.of(shapes, names))
    label_lines = [f"{name},{label}\n" for name, label in zip(names, labels, strict=True)]
    (directory / "labels.csv").write_text("".join(["name,class\n", *label_lines]))
    np.savetxt(directory / "points.csv", model.mean.vertices[::12], delimiter=",", header="x,y,z", comments="")
    (directory / "photo.csv").write_text("x,y\n1,1\n6,1\n2,6\n")
    Image.new("RGB", (8, 8)).save(directory / "a.png")
    (directory / "a.render").write_text("model.mm 0.7 0.3 1 a.ppm 8 8 a.view 0 0")
    (directory / "a.view").write_text("VIEWFF1 0 0 0 0 255 255 255 0 0 0 -1 0 0 0 1")
    return directory


@pytest.fixture(autouse=True)
def work_directory(input_directory, tmp_path, monkeypatch):
    shutil.copytree(input_directory, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def list_commands(parser):
    """Return the full names of the commands of `parser`, such as "landmarks align"."""
    subparsers = [action for action in parser._actions if isinstance(action, argparse._SubParsersAction)]
    if not subparsers:
        return [parser.prog.removeprefix("morphwright ")]
    return [command for subparser in subparsers[0].choices.values() for command in list_commands(subparser)]


def list_filenames(directory):
    return sorted(path.name for path in Path(directory).glob("[!.]*"))


def read_row_names(path):
    return sorted(row["name"] for row in csv.DictReader(Path(path).read_text().splitlines()))


def test_cases_cover_every_command():
    command_lines = [*QUICK_CASES, *SLOW_CASES, *COMMANDS_WITHOUT_DERIVED_OUTPUTS]
    for command in list_commands(cli.make_parser()):
        assert any(line.startswith(command) for line in command_lines), command


@pytest.mark.parametrize(("command_line", "derived_names"), (QUICK_CASES | SLOW_CASES).items())
def test_foreign_file_is_refused_and_nothing_is_written(run_expecting_error, command_line, derived_names):
    for path in map(Path, derived_names):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(USER_CONTENT)
        assert f"{path}: " in run_expecting_error(*command_line.split())
        path.unlink()


@pytest.mark.parametrize(("command_line", "derived_names"), QUICK_CASES.items())
def test_rerun_replaces_its_outputs_until_one_is_edited(run_cli, run_expecting_error, command_line, derived_names):
    for _ in range(2):
        run_cli(*command_line.split())
    for path in map(Path, derived_names):
        data = path.read_bytes()
        path.write_bytes(data[::-1])
        assert f"{path}: exists" in run_expecting_error(*command_line.split())
        path.write_bytes(data)


def test_scan_that_the_directory_rule_omits_is_not_overwritten(run_expecting_error):
    Path("pair").mkdir()
    shutil.copy("scans/b.ply", "pair")
    write_mesh("pair/b.obj", create_blob(1, 60))
    assert "b.ply: exists" in run_expecting_error("warp", "scans/a.ply", "pair", "-o", "pair")


def test_named_output_replaces_a_foreign_file(run_cli):
    Path("out.ply").write_bytes(USER_CONTENT)
    run_cli("sample", "model.npz", "-o", "out.ply")
    assert Path("out.ply").read_bytes().startswith(b"ply")


def test_sample_directory_agrees_with_the_last_run(run_cli):
    run_cli("sample", "model.npz", "-n", 6, "-o", "out")
    for filename in ("sample_005.ply", "sample_009.ply"):
        Path("out", filename).write_bytes(USER_CONTENT)
    run_cli("sample", "model.npz", "-n", 2, "-o", "out")
    assert read_row_names("out/coefficients.csv") == ["sample_001.ply", "sample_002.ply"]
    assert list_filenames("out") == ["coefficients.csv", *(f"sample_00{number}.ply" for number in (1, 2, 5, 9))]
    run_cli("sample", "model.npz", "--between", "blob0", "blob1", "-n", 2, "--format", "tm", "-o", "out")
    assert list_filenames("out") == ["sample_001.tm", "sample_002.tm", "sample_005.ply", "sample_009.ply"]


def test_levels_supersede_only_those_of_the_same_mesh(run_cli):
    for stem, face_counts in (("a", [60, 30]), ("b", [30]), ("a", [30])):
        run_cli("levels", f"scans/{stem}.ply", "-o", "out", "--faces", *face_counts)
    assert list_filenames("out") == ["a_0.ply", "a_1.ply", "b_0.ply", "b_1.ply"]


def test_match_tables_list_the_meshes_of_one_model(run_cli):
    create_blob_model(4, 60).save("other.npz")
    for model, stem, expected_names in (
        ("model.npz", "a", ["a.ply"]),
        ("model.npz", "b", ["a.ply", "b.ply"]),
        ("model.npz", "a", ["a.ply", "b.ply"]),
        ("other.npz", "c", ["c.ply"]),
    ):
        run_cli("match", model, f"scans/{stem}.ply", "-o", "out", "--no-align")
        assert read_row_names("out/coefficients.csv") == read_row_names("out/poses.csv") == expected_names
        assert sorted(path.name for path in Path("out").glob("*.ply")) == expected_names


def test_outputs_among_the_examples_are_skipped_and_reported(run_cli, capfd):
    run_cli("build", "scans", "-o", "scans/model.blend")
    run_cli("sample", "model.npz", "-n", 2, "-o", "scans")
    run_cli("warp", "scans/a.ply", "scans", "-o", "scans", "--format", "glb")
    shutil.copy("scans/model.blend", "scans/copy.blend")
    assert cli.run_cli(["build", "scans", "-o", "scans/model.blend"]) == 0
    captured = capfd.readouterr()
    assert "3 examples" in captured.out
    assert "skipped a.glb, b.glb, c.glb, copy.blend, model.blend and 2 more" in captured.err


def test_directory_of_results_is_an_input_without_the_models_in_it(run_cli):
    run_cli("export", "model.npz", "--registered", "out", "-o", "out/targets.glb")
    write_mesh("out/blob0.ply", create_blob(5, 60))
    for _ in range(2):
        assert "3 examples" in run_cli("build", "out", "-o", "out/model.blend")
        run_cli("sample", "model.npz", "-o", "out")


def test_landmark_results_are_not_read_as_specimens(run_cli):
    run_cli("landmarks", "convert", "all.tps", "-o", "set.pts")
    shutil.copytree("set", "copies", ignore=shutil.ignore_patterns(".*", "s0.pts"))
    run_cli("landmarks", "convert", "set/s0.pts", "-o", "copies/s0.pts")
    for directory in ("set", "copies", "set", "copies"):
        assert len(run_cli("landmarks", "align", directory, "-o", f"{directory}/aligned.csv").splitlines()) == 7


@pytest.mark.parametrize(
    ("write", "derived_name"),
    [
        (lambda model: write_mesh("out.gltf", model.mean), "out.bin"),
        (lambda model: mw.export_model("out.gltf", model), "out.bin"),
        (lambda model: mw.write_report("out.html", model, modes=1), "out-scores.csv"),
        (lambda model: export_registered(".", model), "blob2.ply"),
        (lambda model: export_particles(".", model), "blob2_local.particles"),
        (lambda _: write_landmarks("scans.pts", mw.landmarks.read_landmarks("all.tps")), "scans/s1.pts"),
    ],
)
def test_library_writer_replaces_only_its_own_files(tmp_path, write, derived_name):
    model = mw.load_model("model.npz")
    Path(derived_name).write_bytes(USER_CONTENT)
    paths_before = set(tmp_path.rglob("*"))
    with pytest.raises(mw.InputError, match=f"{Path(derived_name).name}: exists"):
        write(model)
    assert (set(tmp_path.rglob("*")), Path(derived_name).read_bytes()) == (paths_before, USER_CONTENT)
    Path(derived_name).unlink()
    for _ in range(2):
        write(model)
