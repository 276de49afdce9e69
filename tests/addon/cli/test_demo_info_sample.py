import io
from dataclasses import replace

import bpy
import numpy as np
import pytest
import trimesh
from PIL import Image
from scenes import create_coloured_model

from morphwright.addon.cli import run_cli
from morphwright.addon.files.meshes import read_mesh
from morphwright.addon.files.models import load_model
from morphwright.core.geometry.camera import UP_AXIS_ROTATIONS
from morphwright.core.models.model import MorphableModel
from morphwright.core.models.pose import is_unposed
from morphwright.core.models.sampling import draw_samples
from morphwright.core.registration.result import Fit, RegistrationMethod


@pytest.fixture
def model(tmp_path, monkeypatch):
    """A coloured model, saved as m.npz in the working directory."""
    monkeypatch.chdir(tmp_path)
    coloured_model = create_coloured_model()
    coloured_model.save("m.npz")
    return coloured_model


def read_vertices(path):
    return trimesh.load(path, process=False).vertices


def assert_creatures_are_unposed_textured_and_rigged(path):
    model = load_model(path)
    assert not any(example.fit.faults for example in model.examples)
    assert [is_unposed(example) for example in model.examples] == [False, True, False, True, True]
    # The leaping tiger's paws are white in its texture only if that was baked before they were moved.
    tiger = model.examples[3]
    polygons = model.mean.polygons
    is_on_paw = model.floor.compute_heights(tiger.vertices[polygons.corner_vertices]) < 0.08
    texture = np.asarray(Image.open(io.BytesIO(tiger.textures["colour"].tobytes())))[::-1]
    columns, rows = (polygons.get_uv_map(model.texture_layout.uv_name)[is_on_paw] * len(texture)).astype(int).T
    assert (texture[rows, columns, :3] > 220).mean() > 0.98
    bpy.ops.wm.open_mainfile(filepath=str(path))
    (rig,) = (obj for obj in bpy.data.objects if obj.type == "ARMATURE")
    assert rig.animation_data.action.name == "Trot"


def test_demo_fits_every_example_and_writes_only_progress_to_stderr(run_executable, blender, tmp_path):
    demo_result = run_executable("demo", cwd=tmp_path)
    assert all("%" in line for line in demo_result.stderr.splitlines()), "expected only progress lines"
    output_directory = tmp_path / "demo"
    bird_model = MorphableModel.load(output_directory / "birds.npz")
    assert len(bird_model.modes) == 5
    assert not any(example.fit.faults for example in bird_model.examples)
    assert len({len(read_vertices(path)) for path in (output_directory / "examples").iterdir()}) == 6
    assert 0.2 < np.asarray(Image.open(output_directory / "blends.png"))[..., 3].mean() / 255 < 0.8
    info_result = run_executable("info", output_directory / "birds.blend")
    assert info_result.stdout.startswith("5 modes from 6 examples") and not info_result.stderr
    assert_creatures_are_unposed_textured_and_rigged(output_directory / "creatures.blend")


def test_info_prints_explained_variance_and_fit_metrics(model, capsys):
    poor_fit = Fit(distance=0.02, method=RegistrationMethod.SURFACE)
    poorly_fitted_example = replace(model.examples[1], fit=poor_fit, included=False)
    replace(model, examples=(model.examples[0], poorly_fitted_example)).save("m.npz")
    assert run_cli(["info", "m.npz"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[3].split()[:2] == ["1", f"{model.shares[0]:.1%}"]
    assert lines[-2] == "blob0 (base)"
    assert lines[-1].startswith("blob1 (left out): distance 2.000%") and "POOR FIT" in lines[-1]


def test_sample_writes_specified_and_reproducible_random_instances(model):
    assert run_cli(["sample", "m.npz", "-o", "instance.ply", "--coefficients", "1", "-2"]) == 0
    assert np.allclose(read_vertices("instance.ply"), model.instance([1, -2]).vertices, atol=1e-6)
    assert run_cli(["sample", "m.npz", "-o", "random", "-n", "3", "--seed", "7", "--distribution", "gaussian"]) == 0
    assert run_cli(["sample", "m.npz", "-o", "from_table", "--table", "random/coefficients.csv"]) == 0
    expected = model.instance(model.sample(3, 7)[2]).vertices
    for directory in ("random", "from_table"):
        assert np.allclose(read_vertices(f"{directory}/sample_003.ply"), expected, atol=1e-6)


@pytest.mark.parametrize("file_format", ["ply", "glb", "fbx", "usdc", "blend"])
@pytest.mark.parametrize("up", ["Y", "Z"])
def test_instances_in_one_file_are_disjoint_and_on_the_ground_plane(model, run_cli, file_format, up):
    replace(model, up=up).save("m.npz")
    run_cli("sample", "m.npz", "-n", 5, "-o", f"grid.{file_format}")
    expected_shapes = np.array([sample.create_mesh(model).vertices for sample in draw_samples(model, 5, 0)])
    grid = read_mesh(f"grid.{file_format}")
    vertices = grid.vertices @ UP_AXIS_ROTATIONS[grid.frame.up].T @ UP_AXIS_ROTATIONS[up]
    instance_corners = vertices[grid.faces].reshape(5, -1, 3)
    lower = instance_corners.min(axis=1)
    upper = instance_corners.max(axis=1)
    assert np.allclose(np.sort(upper - lower, axis=0), np.sort(np.ptp(expected_shapes, axis=1), axis=0), atol=1e-4)
    assert np.allclose(lower[:, "XYZ".index(up)], 0, atol=1e-4)
    boxes_overlap = (lower[:, None] < upper).all(axis=2) & (upper[:, None] > lower).all(axis=2)
    assert np.array_equal(boxes_overlap, np.eye(5))
    if file_format == "glb":
        scene = trimesh.load("grid.glb")
        assert sorted(scene.graph.nodes_geometry) == [f"sample_00{index}" for index in range(1, 6)]


@pytest.mark.parametrize(
    "options",
    [
        "-o out --coefficients 1 2 3 4",
        "-o out.ply -n 100000",
        "-o out --format xyz",
        "-o out --set age=3",
        "-o out --spread nan",
        "-o out --between blob0 absent",
    ],
)
def test_sample_rejects_invalid_input_and_writes_nothing(model, tmp_path, options, capsys):
    assert run_cli(["sample", "m.npz", *options.split()]) == 2
    assert len(capsys.readouterr().err.splitlines()) == 1
    assert [path.name for path in tmp_path.iterdir()] == ["m.npz"]


def test_table_column_that_names_an_example_is_not_taken_for_a_mode(model, run_expecting_error, tmp_path):
    (tmp_path / "rows.csv").write_text("blob1,blob2\n1,1\n")
    assert "'blob1' is not a mode" in run_expecting_error("sample", "m.npz", "--table", "rows.csv", "-o", "out")
