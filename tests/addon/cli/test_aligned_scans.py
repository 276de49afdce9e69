"""`export --scans`: the original scans in the model's frame, read back with trimesh."""

import csv
from pathlib import Path

import numpy as np
import pytest
import trimesh
from PIL import Image
from scenes import create_material
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from shapes import compute_distances_to_mesh, create_blob

import morphwright as mw
from morphwright.addon import cli
from morphwright.core.models.pca_model import compute_pca_model

ROTATION = Rotation.from_rotvec([0.3, 1, -2]).as_matrix()
# The second scan is in other units, and the third is mirrored.
POSES = [
    mw.Similarity(),
    mw.Similarity(ROTATION, 1000, np.array([5e6, 0, 40])),
    mw.Similarity(ROTATION * [-1, 1, 1], 1.2, np.array([1.0, 2, 3])),
]


def create_scan(index):
    """Return blob `index` on its own topology, in its pose, with outward faces and random colours."""
    blob = create_blob(index, 1500 + index)
    faces = blob.faces[:, ::-1] if POSES[index].is_reflection else blob.faces
    colours = np.random.default_rng(index).integers(0, 256, (len(blob.vertices), 3), np.uint8)
    return trimesh.Trimesh(POSES[index](blob.vertices), faces, vertex_colors=colours, process=False)


def load_mesh(path):
    return trimesh.load_mesh(path, process=False)


@pytest.fixture
def model(tmp_path, monkeypatch):
    """The model in `model.npz`, of three scans in `scans`."""
    monkeypatch.chdir(tmp_path)
    Path("scans").mkdir()
    examples = []
    for index, pose in enumerate(POSES):
        create_scan(index).export(f"scans/s{index}.ply")
        examples.append(mw.Example(f"scans/s{index}.ply", create_blob(index, 200).vertices, pose=pose))
    model = compute_pca_model(create_blob(0, 200), examples)
    model.save("model.npz")
    return model


def test_scans_lie_on_their_examples_and_keep_topology_and_colours(model, capfd):
    assert cli.run_cli(["export", "model.npz", "--scans", "aligned"]) == 0
    assert "s2.ply: written as a mirror image" in capfd.readouterr().err
    rows = list(csv.DictReader(Path("aligned/transforms.csv").read_text().splitlines()))
    assert [row["mirrored"] for row in rows] == ["0", "0", "1"]
    for index, row in enumerate(rows):
        original = load_mesh(row["source"])
        actual = load_mesh(Path("aligned") / row["file"])
        matrix = np.array([*list(row.values())[4:], 0, 0, 0, 1], float).reshape(4, 4)
        np.testing.assert_allclose(actual.vertices, trimesh.transform_points(original.vertices, matrix), atol=1e-6)
        np.testing.assert_array_equal(np.sort(actual.faces), np.sort(original.faces))
        np.testing.assert_array_equal(actual.visual.vertex_colors, original.visual.vertex_colors)
        assert actual.volume > 0
        distances = compute_distances_to_mesh(model.examples[index].vertices, mw.Mesh(actual.vertices, actual.faces))
        assert distances.mean() < 0.002 * model.mean.diagonal


def test_keep_size_is_rigid_and_keeps_the_centroid_on_the_model(model):
    mw.export_aligned_scans("aligned", model, ["scans"], suffix="stl", keep_size=True)
    actual = trimesh.load_mesh("aligned/s1.stl")
    assert actual.area == pytest.approx(load_mesh("scans/s1.ply").area, rel=1e-5)
    assert np.linalg.norm(actual.centroid) < 0.02 * actual.scale


def test_moved_scans_are_found_by_name_and_a_rerun_removes_stale_files(model, run_cli, run_expecting_error):
    run_cli("export", "model.npz", "--scans", "aligned")
    Path("scans").rename("archive")
    assert "s0.ply: no such file" in run_expecting_error("export", "model.npz", "--scans", "aligned")
    run_cli("export", "model.npz", "--scans", "aligned", "--from", "archive/s1.ply")
    assert sorted(path.name for path in Path("aligned").glob("[!.]*")) == ["s1.ply", "transforms.csv"]


def test_scans_are_never_overwritten(model, run_expecting_error):
    assert "s0.ply: is also an input" in run_expecting_error("export", "model.npz", "--scans", "scans")


def test_scan_that_has_changed_since_the_build_is_rejected(model, run_expecting_error):
    create_scan(2).apply_translation([0, 0, 0.2]).export("scans/s2.ply")
    assert "has changed since the build" in run_expecting_error("export", "model.npz", "--scans", "aligned")


def test_point_cloud_stays_a_point_cloud(model):
    trimesh.PointCloud(create_scan(2).vertices).export("s2.ply")
    mw.export_aligned_scans("aligned", model, ["s2.ply"])
    expected = model.examples[2].pose.inverse()(create_scan(2).vertices)
    np.testing.assert_allclose(trimesh.load("aligned/s2.ply").vertices, expected, atol=1e-5)


def test_mirrored_scan_keeps_its_texture_and_uvs(model, blender):
    scan = create_scan(2)
    texture = np.random.default_rng(0).integers(0, 256, (8, 8, 3), np.uint8)
    uvs = np.random.default_rng(1).random((len(scan.vertices), 2))
    scan.visual = trimesh.visual.TextureVisuals(uvs, image=Image.fromarray(texture))
    scan.export("s2.obj")
    mw.export_aligned_scans("aligned", model, ["s2.obj"])
    actual = load_mesh("aligned/s2.obj")
    distances, indices = KDTree(model.examples[2].pose.inverse()(scan.vertices)).query(actual.vertices)
    assert distances.max() < 1e-5
    assert actual.volume > 0
    np.testing.assert_allclose(actual.visual.uv, uvs[indices], atol=1e-5)
    np.testing.assert_array_equal(actual.visual.material.image.convert("RGB"), texture)


def test_mirrored_scan_keeps_the_corner_colours_that_its_material_reads(model, blender):
    scan = create_scan(2)
    obj = mw.blender.mesh_to_object(mw.Mesh(scan.vertices, scan.faces), "Scan")
    vertex_colours = scan.visual.vertex_colors / 255
    attribute = obj.data.color_attributes.new("Paint", "FLOAT_COLOR", "CORNER")
    attribute.data.foreach_set("color", vertex_colours[scan.faces].ravel())
    obj.data.materials.clear()
    obj.data.materials.append(create_material(blender, "Paint", (1, 1, 1)))
    tree = obj.data.materials[0].node_tree
    node = tree.nodes.new("ShaderNodeVertexColor")
    node.layer_name = "Paint"
    tree.links.new(node.outputs[0], tree.nodes["Principled BSDF"].inputs["Base Color"])
    blender.ops.wm.save_as_mainfile(filepath=str(Path("s2.blend").absolute()), copy=True)

    mw.export_aligned_scans("aligned", model, ["s2.blend"])
    blender.ops.wm.open_mainfile(filepath=str(Path("aligned/s2.blend").absolute()))
    data = blender.data.objects["s2"].data
    actual = [item.color[:] for item in data.color_attributes["Paint"].data]
    np.testing.assert_allclose(actual, vertex_colours[[loop.vertex_index for loop in data.loops]], atol=1e-5)
