"""The commands that use a built model: `sliders`, `report`, `match`, `posterior` and `export`."""

from functools import partial

import numpy as np
import pytest
import trimesh
from shapes import create_blob, create_blob_model

from morphwright.core import Mesh, MorphableModel
from morphwright.core.formats.mesh.ply import read_ply, write_ply

MODEL = create_blob_model(10, 200)


@pytest.fixture
def work_directory(tmp_path):
    """A directory with model.npz, and the attributes of its examples in attributes.csv."""
    MODEL.save(tmp_path / "model.npz")
    rows = (f"blob{index}.ply,{30 + 5 * scores[0]},{index % 2},n{index}\n" for index, scores in enumerate(MODEL.scores))
    (tmp_path / "attributes.csv").write_text("name,age,site,note\n" + "".join(rows))
    return tmp_path


@pytest.fixture
def run_command(run_executable, work_directory):
    """`run_executable`, in `work_directory`."""
    return partial(run_executable, cwd=work_directory)


def test_named_sliders_are_created_and_reported(run_command, work_directory):
    attribute_options = ["--attributes", "attributes.csv", "--columns", "age", "--classes", "site"]
    geometry_options = ["--measure", "height", "z", "--region", "tip", "7,8", "--count", 1]
    result = run_command("sliders", "model.npz", "-o", "named.npz", *attribute_options, *geometry_options)
    assert result.stdout.startswith("age: 30 +- 5; leave-one-out: R2")
    slider_names = [slider.name for slider in MorphableModel.load(work_directory / "named.npz").sliders]
    assert slider_names == ["age", "site: 1", "height", "tip 1"]
    run_command("report", "named.npz", "-o", "page.html", "--modes", 1, "--attributes", "attributes.csv")
    assert "<td>age</td>" in (work_directory / "page.html").read_text(encoding="utf-8")
    assert len((work_directory / "page-scores.csv").read_text().splitlines()) == 11


def test_match_writes_coefficients_and_poses_that_reconstruct_the_targets(run_command, work_directory):
    instance = MODEL.instance([1, -1])
    expected = 1000 * instance.vertices[:, [1, 2, 0]]
    trimesh.Trimesh(expected, instance.faces).export(work_directory / "=mm.stl")
    unseen_mesh = create_blob(30, 500)
    partial_faces = unseen_mesh.faces[unseen_mesh.vertices[unseen_mesh.faces[:, 0], 1] > -0.4]
    write_ply(work_directory / "partial.ply", Mesh(unseen_mesh.vertices, partial_faces))
    result = run_command("match", "model.npz", "=mm.stl", "partial.ply", "-o", "out", "--jobs", 2)
    assert ["warped" in line for line in result.stdout.splitlines()] == [False, True]
    run_command("sample", "model.npz", "--table", "out/coefficients.csv", "-o", "samples")
    poses = np.loadtxt(work_directory / "out/poses.csv", delimiter=",", skiprows=1, usecols=range(1, 13))
    pose = poses[0].reshape(3, 4)
    reconstructed = read_ply(work_directory / "samples/sample_001.ply").vertices @ pose[:, :3].T + pose[:, 3]
    for actual in (reconstructed, trimesh.load(work_directory / "out/=mm.ply", process=False).vertices):
        np.testing.assert_allclose(actual, expected, atol=1)
    assert "'=mm.ply" in (work_directory / "out/coefficients.csv").read_text(encoding="utf-8")
    assert read_ply(work_directory / "out/partial.ply").vertex_data.keys() == {"guessed", "uncertainty"}
    assert "also an input" in run_command("match", "model.npz", "partial.ply", "-o", ".", code=2).stderr


@pytest.mark.parametrize("pinned_name", ["model", "blob0"])
def test_match_takes_pins_on_the_mean_or_on_the_base(run_cli, run_command, work_directory, monkeypatch, pinned_name):
    monkeypatch.chdir(work_directory)
    target = create_blob(30, 500)
    distances = np.linalg.norm(target.vertices - MODEL.match(target, warp=True).mesh.vertices[100], axis=1)
    pin = target.vertices[np.abs(distances - 0.15).argmin()]
    write_ply(work_directory / "scan.ply", target)
    pinned_vertices = MODEL.mean.vertices if pinned_name == "model" else MODEL.examples[0].registered
    for name, point in ((pinned_name, pinned_vertices[100]), ("scan", pin)):
        (work_directory / f"{name}.csv").write_text("name,x,y,z\ntip,{},{},{}\n".format(*point))
    arguments = ["match", "model.npz", "scan.ply", "--warp", "-o", "out", "--pins", "scan.csv"]
    assert "model.npz: has no pins" in run_command(*arguments, code=2).stderr
    run_cli(*arguments, f"{pinned_name}.csv")
    np.testing.assert_allclose(read_ply(work_directory / "out/scan.ply").vertices[100], pin, atol=0.02)


def test_posterior_satisfies_pull_and_hold_constraints(run_command, work_directory):
    run_command("posterior", "model.npz", "-o", "shape.ply", "--pull", 60, 0.02, 0, -0.01, "--hold", 190)
    displacements = trimesh.load(work_directory / "shape.ply", process=False).vertices - MODEL.mean.vertices
    np.testing.assert_allclose(displacements[[60, 190]], [[0.02, 0, -0.01], [0, 0, 0]], atol=1e-4)


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("sliders model.npz -o out.npz --attributes attributes.csv", "attributes.csv: note: is text"),
        ("sliders model.npz -o model.npz --measure height z", "model.npz: is also an input"),
        ("sliders model.npz -o out.npz --measure height 3,999", "from 0 to 199"),
        ("match model.npz absent.ply -o out", "absent.ply: no such file"),
        ("posterior model.npz -o out.npz --hold 999", "vertex 999"),
        ("report attributes.csv -o out.html", "attributes.csv: unknown format"),
        ("export model.npz -o out.xyz", "out.xyz: unknown format"),
    ],
)
def test_invalid_input_is_rejected_and_writes_nothing(run_command, work_directory, arguments, expected_message):
    assert expected_message in run_command(*arguments.split(), code=2).stderr
    assert sorted(path.name for path in work_directory.iterdir()) == ["attributes.csv", "model.npz"]
