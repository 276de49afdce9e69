import csv
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from landmark_sets import apply_random_similarities, generate_labelled_shapes, generate_shapes
from PIL import Image
from scipy.spatial import procrustes
from shapes import create_blob, create_blob_model

from morphwright.addon.cli import run_cli
from morphwright.addon.files.models import load_model, save_model
from morphwright.core.formats.landmarks import read_landmarks, write_landmarks
from morphwright.core.formats.mesh.ply import read_ply, write_ply
from morphwright.core.formats.tables.table import read_table
from morphwright.core.landmarks.specimens import Landmarks
from morphwright.core.models.example import Example
from morphwright.core.models.pca_model import compute_pca_model

LANDMARK_VERTEX_INDICES = [3, 90, 170, 260, 340, 480, 590]
IMAGE_CORNERS = np.array([[0.0, 0], [59, 0], [59, 39], [0, 39]])


@pytest.fixture
def run_in_directory(tmp_path, monkeypatch, capsys):
    """A function that runs a command in this process, in a directory with pets.tps and pets.csv.

    It returns stdout, or stderr if `expected_exit_code` is not 0.
    """
    monkeypatch.chdir(tmp_path)
    shapes, labels = generate_labelled_shapes()
    write_landmarks("pets.tps", Landmarks.of(shapes))
    Path("pets.csv").write_text("id,class\n" + "".join(f"{index},{label}\n" for index, label in enumerate(labels, 1)))

    def run_command(arguments, expected_exit_code=0):
        exit_code = run_cli(arguments.split())
        captured = capsys.readouterr()
        assert exit_code == expected_exit_code, captured.err
        return captured.err if exit_code else captured.out

    return run_command


def test_leave_one_out_prints_confusion_matrix_without_importing_bpy(run_in_directory):
    script = "import sys; from morphwright.addon.cli import main; sys.exit(main() or 'bpy' in sys.modules)"
    arguments = "landmarks classify pets.tps --labels pets.csv --method bending --leave-one-out"
    command = [sys.executable, "-c", script, *arguments.split()]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    summary, _, *rows = result.stdout.splitlines()
    assert summary == "correct 24 of 24"
    assert [" ".join(row.split()) for row in rows] == ["cat 8 0 0", "dog 0 8 0", "fox 0 0 8"]


def test_classify_ranks_query_shapes_and_draws_deformation_grids(run_in_directory):
    query_shapes = apply_random_similarities(generate_labelled_shapes()[0][[9]], 3)
    write_landmarks("new.csv", Landmarks.of(query_shapes, ["<query>"]))
    stdout = run_in_directory(
        "landmarks classify pets.tps --labels pets.csv --new new.csv --drop 2 -o ranks.csv --pictures warps"
    )
    assert stdout.startswith("<query>: dog (")
    assert sorted(read_table(Path("ranks.csv")).rows[0][1::2]) == ["cat", "dog", "fox"]
    captions = ElementTree.parse("warps/_query_.svg").iterfind(".//{*}text")
    assert [caption.text[:6] for caption in captions][::3] == ["1. dog"]


def test_class_labels_are_read_from_the_landmark_file(run_in_directory):
    labels = [*generate_labelled_shapes()[1][:-1], ""]
    specimens = tuple(
        replace(specimen, labels={"species": label})
        for specimen, label in zip(read_landmarks("pets.tps").specimens, labels, strict=True)
    )
    write_landmarks("pets.txt", Landmarks(specimens))
    assert run_in_directory("landmarks classify pets.txt").startswith("24: fox (")


def test_align_writes_shapes_mean_and_tables(run_in_directory):
    shapes = apply_random_similarities(generate_shapes())
    shapes[2, 3] = np.nan
    write_landmarks("in.tps", Landmarks.of(shapes))
    stdout = run_in_directory(
        "landmarks align in.tps --drop 9 -o out.csv --mean mean.tps --tangent t.csv --distances d.csv"
    )
    rows = list(csv.DictReader(stdout.splitlines()))
    assert float(rows[0]["centroid size"]) == pytest.approx(np.linalg.norm(shapes[0, :8] - shapes[0, :8].mean(axis=0)))
    assert rows[2]["estimated"] == "1"
    aligned = read_landmarks("out.csv").points
    mean = read_landmarks("mean.tps").points[0]
    assert np.isnan(aligned[2, 3]).all()
    assert procrustes(aligned[0], shapes[0, :8])[2] < 1e-20
    assert np.linalg.norm(aligned[0] - mean) == pytest.approx(float(rows[0]["distance to mean"]))
    assert (read_table(Path("t.csv")).column_count, read_table(Path("d.csv")).column_count) == (17, 13)
    run_in_directory("landmarks convert in.tps --fill -o full.txt")
    assert np.isfinite(read_landmarks("full.txt").points).all()


def test_curve_indices_refer_to_landmarks_before_drop(run_in_directory):
    run_in_directory("landmarks convert pets.tps --drop 2 -o subset.tps")
    actual = run_in_directory("landmarks align pets.tps --drop 2 --curve 3-6")
    expected = run_in_directory("landmarks align subset.tps --curve 2-5")
    assert actual == expected
    assert actual != run_in_directory("landmarks align subset.tps")


def test_point_distribution_model_is_accepted_by_the_model_commands(run_in_directory):
    assert "14 sliders" in run_in_directory("landmarks model pets.tps --wireframe 1-9,1 -o pets.npz")
    model = load_model("pets.npz")
    assert len(model.mean.layout.edges) == 9
    assert "14 modes" in run_in_directory("info pets.npz")
    run_in_directory("sample pets.npz -n 2 --clusters --format ply -o samples")
    assert len(list(Path("samples").glob("*.ply"))) == 2
    run_in_directory("report pets.npz -o pets.html")
    assert "<svg" in Path("pets.html").read_text(encoding="utf-8")
    assert "correct 24 of 24" in run_in_directory("landmarks classify pets.npz --labels pets.csv --leave-one-out")
    run_in_directory("landmarks model pets.tps --wireframe 1-9,1 -o pets.blend")
    np.testing.assert_allclose(load_model("pets.blend").instance([2]).vertices, model.instance([2]).vertices, atol=1e-5)


def test_surface_model_classifies_a_mesh_of_different_topology(run_in_directory):
    blobs = [create_blob(seed, 300) for seed in range(8)]
    meshes = [blob.with_vertices(blob.vertices * [1, 1 + 0.5 * (seed % 2), 1]) for seed, blob in enumerate(blobs)]
    save_model(Path("m.npz"), compute_pca_model(meshes[0], [Example(mesh.name, mesh.vertices) for mesh in meshes]))
    Path("classes.csv").write_text("".join(f"blob{seed},{('round', 'long')[seed % 2]}\n" for seed in range(8)))
    write_ply(Path("a.ply"), replace(create_blob(20, 500), vertices=create_blob(20, 500).vertices * [2, 3, 2]))
    write_ply(Path("b.ply"), create_blob(21, 300))
    lines = run_in_directory("landmarks classify m.npz --labels classes.csv --new a.ply b.ply").splitlines()
    assert [line.split(" (")[0] for line in lines] == ["a.ply: long", "b.ply: round"]


def test_base_landmarks_are_transferred_to_examples_and_define_a_warp(run_in_directory):
    meshes = [create_blob(seed, 600) for seed in range(3)]
    expected_points = [mesh.vertices[LANDMARK_VERTEX_INDICES] for mesh in meshes]
    save_model(Path("m.npz"), create_blob_model(3))
    write_landmarks("base.mrk.json", Landmarks.of([expected_points[0]]))
    run_in_directory("landmarks carry m.npz base.mrk.json -o all.fcsv")
    np.testing.assert_allclose(read_landmarks("all").points, expected_points, atol=1e-5)
    write_ply(Path("base.ply"), meshes[0])
    run_in_directory("landmarks warp base.mrk.json all/blob2.fcsv base.ply -o warped.ply --grid grid.svg")
    np.testing.assert_allclose(
        read_ply(Path("warped.ply")).vertices[LANDMARK_VERTEX_INDICES], expected_points[2], atol=1e-5
    )
    assert len(ElementTree.parse("grid.svg").findall(".//{*}circle")) == 2 * len(LANDMARK_VERTEX_INDICES)
    run_in_directory("landmarks warp base.mrk.json all/blob2.fcsv base.mrk.json -o warped.csv")
    np.testing.assert_allclose(read_landmarks("warped.csv").points[0], expected_points[2], atol=1e-5)


def test_landmark_files_constrain_registration(run_in_directory):
    template = create_blob(0, 600)
    target = create_blob(1, 600)
    # Offset one pin from the correspondence that the surfaces alone would give.
    pins = target.vertices[LANDMARK_VERTEX_INDICES]
    pins[3] = target.vertices[np.linalg.norm(target.vertices - pins[3], axis=1).argsort()[5]]
    for mesh, points, suffix in (
        (template, template.vertices[LANDMARK_VERTEX_INDICES], ".pp"),
        (target, pins, ".fcsv"),
    ):
        write_ply(Path(f"{mesh.name}.ply"), mesh)
        write_landmarks(mesh.name + suffix, Landmarks.of([points]))
    run_in_directory("warp blob0.ply blob1.ply --pins blob1.fcsv blob0.pp -o out")
    pin_residual = np.linalg.norm(read_ply(Path("out/blob1.ply")).vertices[LANDMARK_VERTEX_INDICES[3]] - pins[3])
    assert pin_residual < 0.3 * np.linalg.norm(target.vertices[LANDMARK_VERTEX_INDICES[3]] - pins[3])


def test_photos_are_warped_and_morphed_with_y_from_the_bottom_in_tps(run_in_directory):
    records = []
    for name, (x, y) in {"a": (20, 10), "b": (36, 16)}.items():
        photo = np.zeros((40, 60, 3), np.uint8)
        photo[y, x] = 255
        Image.fromarray(photo).save(f"{name}.png")
        rows = "".join(f"{x} {y}\n" for x, y in [*IMAGE_CORNERS, (x, 39 - y)])
        records.append(f"LM=5\n{rows}IMAGE={name}.png\nID={len(records)}\nSCALE=0.{len(records) + 1}\n")
    Path("both.tps").write_text("".join(records))
    run_in_directory("landmarks warp both.tps both.tps a.png --from a --to b -o warped.png")
    assert np.array(Image.open("warped.png"))[16, 36, 0] > 250
    run_in_directory("landmarks morph a.png b.png --landmarks both.tps --frames 3 -o frames")
    assert np.array(Image.open("frames/0002.png"))[13, 28, 0] > 250


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("convert pets.tps -o pets.tps", "pets.tps: is also an input"),
        ("classify pets.tps --labels pets.csv --leave-one-out -o pets.csv", "pets.csv: is also an input"),
        ("align pets.tps -o out.csv --mean mean.xyz", "mean.xyz: landmarks are written to"),
        ("align pets.tps --drop 10", "has no landmark '10'"),
        ("model pets.tps --skip absent -o out.npz", "has no specimen absent"),
        ("warp pets.tps pets.tps --grid out.svg", "select one with --from"),
        ("classify pets.tps --leave-one-out", "specify the classes with --labels"),
        ("convert no.tps -o out.csv", "no.tps: cannot be read"),
    ],
)
def test_invalid_input_is_rejected_and_changes_no_file(run_in_directory, arguments, expected_message):
    files_before = {path: path.read_bytes() for path in Path().iterdir()}
    assert expected_message in run_in_directory(f"landmarks {arguments}", expected_exit_code=2)
    assert {path: path.read_bytes() for path in Path().iterdir()} == files_before


@pytest.mark.parametrize("photo_name", ["fish.jpg", "fish.tif"])
def test_convert_measures_y_from_the_edge_of_the_output_format(run_cli, tmp_path, photo_name):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (50, 30)).save(tmp_path / photo_name, exif=exif)
    (tmp_path / "a.tps").write_text(f"LM=2\n1 2\n3 40\nIMAGE={photo_name}\nSCALE=0.5\n")
    run_cli("landmarks", "convert", tmp_path / "a.tps", "-o", tmp_path / "fish.pts")
    assert read_landmarks(tmp_path / "fish.pts").points.tolist() == [[[1, 47], [3, 9]]]
    run_cli("landmarks", "convert", tmp_path / "fish.pts", "-o", tmp_path / "b.tps")
    assert read_landmarks(tmp_path / "b.tps").points.tolist() == [[[1, 2], [3, 40]]]
