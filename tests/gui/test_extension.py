import shutil
from pathlib import Path

import pytest
from scenes import create_material, create_quad_blob, create_rigged_blob
from shapes import create_blob

from morphwright.core.formats.mesh.ply import write_ply

ROOT = Path(__file__).parents[2]


@pytest.fixture
def blob_directory(tmp_path):
    directory = tmp_path / "blobs"
    for seed in range(3):
        write_ply(directory / f"{seed}.ply", create_blob(seed, 500 + 50 * seed))
    return directory


def test_command_line_runs_inside_blender(run_blender, blob_directory, tmp_path):
    model_path = tmp_path / "model.blend"
    run_blender("--command", "morphwright", "build", *blob_directory.iterdir(), "-o", model_path, "--jobs", 2)
    assert "2 modes from 3 examples" in run_blender("--command", "morphwright", "info", model_path).stdout
    assert "missing.ply" in run_blender("--command", "morphwright", "info", "missing.ply", expected_exit_code=2).stderr


def test_example_script_builds_a_model_in_background_mode(run_blender, blob_directory, tmp_path):
    script = shutil.copy(ROOT / "scripts" / "examples" / "build_in_blender.py", tmp_path)
    model_path = tmp_path / "model.blend"
    process = run_blender("--background", "--python-exit-code", 1, "--python", script, "--", blob_directory, model_path)
    assert "Sliders: Mode 1, Mode 2, 0, 1, 2" in process.stdout
    assert model_path.exists()


def test_tutorial_works_with_simulated_input(run_gui_scenario):
    result = run_gui_scenario("tutorial_scenario.py")
    print(result)
    assert result["is_unchanged_after_cancel"]
    assert result["shape_key_names"][:5] == ["Basis", *(f"Mode {number}" for number in range(1, 5))]
    assert result["is_unchanged_after_undo"]
    assert result["weights_at_corner"] == {"Fox": 1, "Giraffe": 0, "Pig": 0, "Tiger": 0, "Dalmatian": 0}
    for name in ("weights_after_undo", "weights_after_cancel", "weights_after_reset"):
        assert not any(result[name].values()), name
    assert sum(result["weights_inside"].values()) == pytest.approx(1, abs=1e-4)
    assert result["slider_after_drag"] > 0.1
    assert result["pin_count"] == 2
    assert result["is_example_changed"]
    assert result["jobs_and_objects_after_load"] == []


def test_file_jobs_leave_no_temporary_datablocks(run_gui_scenario, blender, tmp_path):
    example_directory = tmp_path / "examples"
    example_directory.mkdir()
    create_rigged_blob(blender)
    blender.ops.export_scene.gltf(filepath=str(example_directory / "base.glb"))
    blender.ops.wm.read_homefile(use_empty=True)
    create_quad_blob(blender, 1, 30).data.materials.append(create_material(blender, "green", (0, 0.5, 0)))
    blender.ops.export_scene.fbx(filepath=str(example_directory / "other.fbx"))
    assert run_gui_scenario("file_jobs_scenario.py") == {
        "objects": [
            "Camera",
            "Cube",
            "Light",
            "Model",
            "Model Rig",
            "Model Rig Joints",
            "other",
            "other Model Rig",
            "other Wrapped",
        ],
        "scenes": ["Scene"],
        "images": ["other Wrapped Colour", "other Wrapped Displacement", "other Wrapped Normal"],
        "libraries": [],
        "mode": "OBJECT",
    }
