import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from shapes import compute_blob_error, compute_distances_to_mesh, create_blob

from morphwright.addon.files.examples import read_vertex_values
from morphwright.addon.files.meshes import read_mesh, write_mesh
from morphwright.core.geometry.mesh import Mesh
from morphwright.core.geometry.primitives import sphere


def test_results_have_template_topology_in_target_frame_and_are_independent_of_jobs(blob_filenames, run_cli):
    rotation = Rotation.from_rotvec([1, 2, 0.5])
    target = read_mesh("c.ply")
    write_mesh("c.ply", target.with_vertices(25 * rotation.apply(target.vertices) + 100))
    lines = run_cli("warp", *blob_filenames, "-o", "serial").splitlines()
    assert [line.partition(" distance")[0] for line in lines] == ["b.ply:", "c.ply:"]
    assert compute_blob_error(read_mesh("serial/b.ply").vertices, 1) < 0.02
    assert compute_blob_error(rotation.inv().apply(read_mesh("serial/c.ply").vertices - 100) / 25, 2) < 0.02
    np.testing.assert_array_equal(read_mesh("serial/c.ply").faces, read_mesh("a.ply").faces)

    assert run_cli("warp", *blob_filenames, "-o", "parallel", "--jobs", 500).splitlines() == lines
    serial_files = {path.name: path.read_bytes() for path in Path("serial").glob("[!.]*")}
    parallel_files = {path.name: path.read_bytes() for path in Path("parallel").glob("[!.]*")}
    assert sorted(serial_files) == ["b.ply", "c.ply"]
    assert serial_files == parallel_files


def test_invalid_template_or_target_is_rejected(invalid_mesh_case, run_expecting_error):
    filename, expected_cause = invalid_mesh_case
    for inputs in ([filename, "a.ply"], ["a.ply", filename]):
        message = run_expecting_error("warp", *inputs, "-o", "new/nested")
        assert f"{filename}: " in message
        assert expected_cause in message


def test_invalid_target_in_a_worker_rolls_back_earlier_results(blob_filenames, run_expecting_error):
    message = run_expecting_error("warp", "a.ply", "b.ply", "collinear.off", "-o", "out", "--jobs", 2)
    assert "collinear.off: has no surface" in message


@pytest.mark.parametrize("filename", ["partial.ply", "partial.obj"])
def test_truncated_file_is_detected_before_registration(blob_filenames, run_expecting_error, filename):
    assert f"{filename}: is truncated" in run_expecting_error("warp", "a.ply", "collinear.off", filename, "-o", "out")


@pytest.mark.parametrize("duplicate_path", ["other/b.ply", "other/B.PLY", "b.off"])
def test_targets_with_equal_stems_are_rejected(blob_filenames, run_expecting_error, duplicate_path):
    write_mesh("other/x.ply", read_mesh("c.ply"))
    shutil.move("other/x.ply", duplicate_path)
    assert "would be written twice" in run_expecting_error("warp", "a.ply", "b.ply", duplicate_path, "-o", "out")


def test_no_input_is_overwritten(blob_filenames, run_expecting_error):
    assert "b.ply: is also an input" in run_expecting_error("warp", *blob_filenames, "-o", ".")
    write_mesh("out/b.ply", replace(read_mesh("a.ply"), colours=np.zeros((400, 3))))
    assert "is also an input" in run_expecting_error("warp", *blob_filenames, "-o", "out", "--mask", "out/b.ply")


def test_blend_output_preserves_uvs_and_materials(blob_filenames, run_cli, blender):
    blender.ops.mesh.primitive_uv_sphere_add(segments=16, ring_count=12)
    material = blender.data.materials.new("Skin")
    material.roughness = 0.125
    blender.context.object.data.materials.append(material)
    blender.ops.wm.save_as_mainfile(filepath=str(Path("template.blend").absolute()), copy=True)
    blender.ops.wm.read_homefile(use_empty=True)
    run_cli("warp", "template.blend", "b.ply", "-o", "out", "--format", "blend")
    template = read_mesh("template.blend")
    warped = read_mesh("out/b.blend")
    np.testing.assert_array_equal(warped.layout.corner_data["UVMap"], template.layout.corner_data["UVMap"])
    assert compute_distances_to_mesh(warped.vertices, read_mesh("b.ply")).mean() < 0.02
    blender.ops.wm.open_mainfile(filepath=str(Path("out/b.blend").absolute()))
    assert blender.data.objects["b"].data.materials["Skin"].roughness == 0.125


def test_pins_resolve_rotational_symmetry(tmp_path, run_cli, run_expecting_error, monkeypatch):
    monkeypatch.chdir(tmp_path)
    template = sphere(400)
    rotated_vertices = Rotation.from_rotvec([0.5, -1, 2]).apply(template.vertices)
    pin_indices = [0, 130, 260, 399]
    write_mesh("template.ply", template)
    write_mesh("target.ply", sphere(450))
    Path("pins").mkdir()
    np.savetxt("pins/template.csv", template.vertices[pin_indices], delimiter=",")
    np.savetxt("pins/target.csv", rotated_vertices[pin_indices], delimiter=",")
    arguments = ("warp", "template.ply", "target.ply", "-o", "out", "--pins", "pins")
    run_cli(*arguments)
    assert np.linalg.norm(read_mesh("out/target.ply").vertices - rotated_vertices, axis=1).max() < 0.1

    np.savetxt("pins/target.csv", template.vertices[pin_indices[:3]], delimiter=",")
    assert "3 landmarks" in run_expecting_error(*arguments)


@pytest.mark.parametrize(("option", "max_deformation_ratio"), [("--mask", 0.5), ("--stiffness-map", 0.8)])
def test_weighted_region_deforms_less(blob_filenames, run_cli, option, max_deformation_ratio):
    template = read_mesh("a.ply")
    target = create_blob(0, 450)
    region_mask = template.vertices[:, 2] > 0.3
    dent_weights = np.exp(-4 * np.sum((target.vertices - [0.3, 0.3, 0.8]) ** 2, axis=1))
    write_mesh("dented.ply", target.with_vertices(target.vertices - np.outer(dent_weights, [0, 0, 0.3])))
    np.savetxt("region.csv", region_mask, "%d")

    def measure_deformation(*options):
        run_cli("warp", "a.ply", "dented.ply", "-o", "out", *options)
        displacements = read_mesh("out/dented.ply").vertices - template.vertices
        return displacements[region_mask].std(axis=0).max()

    assert measure_deformation(option, "region.csv") < max_deformation_ratio * measure_deformation()


@pytest.mark.parametrize(
    ("text", "expected_cause"),
    [("0\n1\n", "2 values"), ("2\n" * 400, "between 0 and 1"), ("a\nb\n", "no column of values")],
)
def test_invalid_mask_is_rejected(blob_filenames, run_expecting_error, text, expected_cause):
    Path("mask.csv").write_text(text)
    message = run_expecting_error("warp", *blob_filenames, "-o", "out", "--mask", "mask.csv")
    assert "mask.csv: " in message
    assert expected_cause in message


@pytest.mark.parametrize(
    "text",
    [
        "0.5\n1\n0\n",
        "0,0.5\n1,1\n2,0\n",
        "Weight;Vertex;Note\n1;1;ear\n0,5;0;\n0;2;\n",
        "index,mask\n3,0\n1,0.5\n2,1\nTotal,1.5\n",
    ],
)
def test_vertex_value_table_may_have_an_index_column(tmp_path, text):
    path = tmp_path / "mask.csv"
    path.write_text(text)
    assert read_vertex_values(path, Mesh(np.eye(3))).tolist() == [0.5, 1, 0]


def test_vertex_values_are_read_from_vertex_colour_brightness(tmp_path):
    template = sphere(50)
    write_mesh(tmp_path / "mask.ply", replace(template, colours=np.outer(template.vertices[:, 0] > 0, [1.0, 1, 1])))
    np.testing.assert_allclose(
        read_vertex_values(tmp_path / "mask.ply", template), template.vertices[:, 0] > 0, atol=1e-6
    )
