import subprocess
import sys
from dataclasses import replace

import h5py
import numpy as np
import pytest
from shapes import create_blob_model

from morphwright.core import InputError, Mesh
from morphwright.core.formats.model.statismo import read_statismo, write_statismo
from morphwright.core.geometry.colour import to_srgb

MODEL = create_blob_model(5, 60)
VARIANCES = np.array([9, 4], "f4")


def compute_covariance(modes):
    rows = modes.reshape(len(modes), -1)
    return rows.T @ rows


def run_converter(tool, *paths):
    """Run the HDF Group's converter `tool`, and return its standard output."""
    command = [sys.executable, "-c", f"from h5json.apps.{tool} import main; main()", *map(str, paths)]
    return subprocess.run(command, capture_output=True, check=True, cwd=paths[0].parent).stdout


def write_model_group(group, mean, seed=0, scale=1):
    """Write a random two-mode model to `group`, and return its (2, 60, 3) modes at one standard deviation."""
    basis = np.linalg.qr(np.random.default_rng(seed).standard_normal((180, 2)))[0].astype("f4")
    group.update({"model/mean": mean.ravel(), "model/pcaBasis": basis * scale, "model/pcaVariance": VARIANCES})
    return (basis * np.sqrt(VARIANCES)).T.reshape(2, 60, 3)


@pytest.mark.parametrize("name", ["model.h5", "model.h5.json"])
def test_h5py_reads_the_same_gaussian(tmp_path, name):
    write_statismo(tmp_path / name, MODEL)
    if name.endswith("json"):
        run_converter("jsontoh5", tmp_path / name, tmp_path / "model.h5")
    with h5py.File(tmp_path / "model.h5") as file:
        basis = file["model/pcaBasis"][()]
        variances = file["model/pcaVariance"][()]
        np.testing.assert_allclose(basis.T @ basis, np.eye(4), atol=1e-5)
        np.testing.assert_allclose(basis * variances @ basis.T, compute_covariance(MODEL.modes), atol=1e-6)
        np.testing.assert_allclose(file["model/mean"][()], MODEL.mean.vertices.ravel(), atol=1e-6)
        np.testing.assert_array_equal(file["representer/cells"][()], MODEL.mean.faces.T)
        assert file["representer"].attrs["datasetType"] in ("POLYGON_MESH", b"POLYGON_MESH")
        assert (file["version/majorVersion"][()], file["version/minorVersion"][()]) == (0, 9)


@pytest.mark.parametrize("name", ["model.h5", "model.h5.json"])
@pytest.mark.parametrize("mean", [MODEL.mean, Mesh(MODEL.mean.vertices)], ids=["surface", "points"])
def test_model_round_trips(tmp_path, name, mean):
    write_statismo(tmp_path / name, replace(MODEL, mean=mean))
    actual = read_statismo(tmp_path / name)
    np.testing.assert_allclose(compute_covariance(actual.modes), compute_covariance(MODEL.modes), atol=1e-6)
    np.testing.assert_array_equal(actual.mean.faces, mean.faces)
    np.testing.assert_allclose(actual.coefficients(actual.instance([1, -2, 0, 3])), [1, -2, 0, 3], atol=1e-4)


@pytest.mark.parametrize("scale", [1, np.sqrt(VARIANCES)], ids=["0.9", "0.8"])
@pytest.mark.parametrize("as_json", [False, True])
def test_formats_0_8_and_0_9_are_read_from_hdf5_or_json_with_an_h5_suffix(tmp_path, scale, as_json):
    with h5py.File(tmp_path / "model.h5", "w") as file:
        modes = write_model_group(file, MODEL.mean.vertices, scale=scale)
        file["representer/cells"] = MODEL.mean.faces.T.astype("f4")
    if as_json:
        (tmp_path / "model.h5").write_bytes(run_converter("h5tojson", tmp_path / "model.h5"))
    np.testing.assert_allclose(read_statismo(tmp_path / "model.h5").modes, modes, atol=1e-6)


def test_basel_modes_are_ordered_shape_expression_colour(tmp_path):
    with h5py.File(tmp_path / "bfm.h5", "w") as file:
        shape_modes = write_model_group(file.create_group("shape"), MODEL.mean.vertices, 0)
        expression_modes = write_model_group(file.create_group("expression"), np.full((60, 3), 0.25), 1)
        colour_modes = write_model_group(file.create_group("color"), np.full((60, 3), 0.6), 2)
        file["shape/representer/reference-mesh/triangle-list"] = MODEL.mean.faces
        file["metadata/landmarks/json"] = "[]"
    model = read_statismo(tmp_path / "bfm.h5")
    mesh = model.instance([1, 0, 0, -2, 0.02])
    np.testing.assert_allclose(
        mesh.vertices, MODEL.mean.vertices + 0.25 + shape_modes[0] - 2 * expression_modes[1], atol=1e-5
    )
    np.testing.assert_allclose(to_srgb(mesh.colours), 0.6 + 0.02 * colour_modes[0], atol=1e-3)
    np.testing.assert_array_equal(mesh.faces, MODEL.mean.faces)
    assert model.up == "Y"


@pytest.mark.parametrize("name", ["model.h5", "model.h5.json"])
def test_truncated_file_error_names_the_file(tmp_path, name):
    path = tmp_path / name
    write_statismo(path, MODEL)
    path.write_bytes(path.read_bytes()[:3000])
    with pytest.raises(InputError, match=r"model\.h5"):
        read_statismo(path)


def test_out_of_range_cell_index_is_rejected(tmp_path):
    with h5py.File(tmp_path / "model.h5", "w") as file:
        write_model_group(file, MODEL.mean.vertices)
        file["representer/cells"] = MODEL.mean.faces.T + 1
    with pytest.raises(InputError, match="as a cell's vertex index, got 60"):
        read_statismo(tmp_path / "model.h5")


def test_json_does_not_require_h5py(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "h5py", None)
    write_statismo(tmp_path / "model.h5.json", MODEL)
    assert len(read_statismo(tmp_path / "model.h5.json").modes) == 4
    with pytest.raises(InputError, match="needs h5py"):
        write_statismo(tmp_path / "model.h5", MODEL)
    assert not (tmp_path / "model.h5").exists()


def test_faces_of_a_legacy_vtk_representer_are_read(tmp_path):
    lines = ["# vtk DataFile Version 3.0", "vtk output", "ASCII", "DATASET POLYDATA", "POINTS 60 float", "0 " * 180]
    lines += ["POLYGONS 2 8", "3 0 1 2", "3 2 1 59", ""]
    with h5py.File(tmp_path / "model.h5", "w") as file:
        write_model_group(file, MODEL.mean.vertices)
        file["representer/reference"] = np.frombuffer("\n".join(lines).encode(), np.int8)
    assert read_statismo(tmp_path / "model.h5").mean.faces.tolist() == [[0, 1, 2], [2, 1, 59]]


@pytest.mark.parametrize(("dataset_type", "expected_counts"), [("POLYGON_MESH", [4, 4]), ("VOLUME_MESH", [])])
def test_cells_of_four_vertices_are_quads_unless_the_dataset_is_a_volume(tmp_path, dataset_type, expected_counts):
    with h5py.File(tmp_path / "model.h5", "w") as file:
        write_model_group(file, MODEL.mean.vertices)
        file["representer/cells"] = np.arange(8).reshape(2, 4).T
        file["representer"].attrs["datasetType"] = np.bytes_(dataset_type)
    polygons = read_statismo(tmp_path / "model.h5").mean.polygons
    assert polygons.corner_counts.tolist() == expected_counts
    assert polygons.corner_vertices.tolist() == list(range(sum(expected_counts)))
