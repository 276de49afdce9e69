"""The VTK readers, on files that VTK itself writes."""

import numpy as np
import pytest
from shapes import create_blob

from morphwright.core.errors import InputError
from morphwright.core.formats.meshes import READERS
from morphwright.core.geometry.colour import to_srgb

vtk_core = pytest.importorskip("vtkmodules.vtkCommonCore")
vtk_data = pytest.importorskip("vtkmodules.vtkCommonDataModel")
vtk_legacy = pytest.importorskip("vtkmodules.vtkIOLegacy")
vtk_xml = pytest.importorskip("vtkmodules.vtkIOXML")
numpy_support = pytest.importorskip("vtkmodules.util.numpy_support")

BLOB = create_blob(0, 50)
VERTICES = BLOB.vertices + np.array([512346.0, 5412343.0, 0])
COLOURS = np.random.default_rng(0).integers(0, 256, (50, 3), np.uint8)
UVS = np.random.default_rng(0).integers(0, 8, (50, 2)) / 8


def create_array(name, values):
    array = numpy_support.numpy_to_vtk(values, deep=True)
    array.SetName(name)
    return array


def create_dataset(is_grid=False):
    """Return `BLOB` with every kind of point data, followed by the scalars "Depth mm"."""
    dataset = vtk_data.vtkUnstructuredGrid() if is_grid else vtk_data.vtkPolyData()
    points = vtk_core.vtkPoints()
    points.SetData(create_array("Points", VERTICES))
    dataset.SetPoints(points)
    dataset.Allocate(len(BLOB.faces))
    for face in BLOB.faces.tolist():
        dataset.InsertNextCell(vtk_data.VTK_TRIANGLE, 3, face)
    point_data = dataset.GetPointData()
    point_data.SetScalars(create_array("RGB", COLOURS))
    point_data.SetTCoords(create_array("uv", UVS))
    point_data.SetTensors(create_array("stress", np.ones((50, 6))))
    vectors = create_array("direction", np.ones((50, 3)))
    vectors.SetComponentName(0, "x")
    vectors.SetComponentName(2, "z")
    vectors.GetRange(-1)  # VTK writes the cached range as metadata.
    point_data.AddArray(vectors)
    bits = vtk_core.vtkBitArray(name="mask")
    strings = vtk_core.vtkStringArray(name="label")
    for index in range(50):
        bits.InsertNextValue(index % 2)
        strings.InsertNextValue("a label" * (index % 3))
    for array in (bits, strings, create_array("Depth mm", np.arange(50, dtype=np.int16))):
        point_data.AddArray(array)
    return dataset


def write_dataset(writer, path, dataset):
    writer.SetFileName(str(path))
    writer.SetInputData(dataset)
    assert writer.Write()


def check_mesh(path, tolerance=0.0):
    mesh = READERS[path.suffix](path)
    np.testing.assert_allclose(mesh.vertices, VERTICES, rtol=tolerance)
    np.testing.assert_array_equal(mesh.faces, BLOB.faces)
    np.testing.assert_allclose(to_srgb(mesh.colours) * 255, COLOURS, atol=0.01)
    np.testing.assert_array_equal(mesh.layout.corner_data["UVMap"], UVS[BLOB.faces.ravel()])
    assert mesh.vertex_data["Depth mm"].tolist() == list(range(50))


@pytest.mark.parametrize("is_grid", [False, True])
@pytest.mark.parametrize("version", [42, 51])
@pytest.mark.parametrize("file_type", ["ASCII", "Binary"])
def test_legacy_file_with_every_kind_of_array_is_read(tmp_path, is_grid, version, file_type):
    writer = vtk_legacy.vtkDataSetWriter(file_version=version)
    getattr(writer, f"SetFileTypeTo{file_type}")()
    write_dataset(writer, tmp_path / "a.vtk", create_dataset(is_grid))
    check_mesh(tmp_path / "a.vtk", 1e-10)


@pytest.mark.parametrize("suffix", [".vtp", ".vtu"])
@pytest.mark.parametrize("data_mode", ["Ascii", "Binary", "Appended", "Raw"])
@pytest.mark.parametrize("compressor", ["None", "ZLib", "LZMA"])
@pytest.mark.parametrize(("header_type", "byte_order"), [(32, "LittleEndian"), (64, "BigEndian")])
def test_xml_file_is_read_in_every_encoding(tmp_path, suffix, data_mode, compressor, header_type, byte_order):
    writer = vtk_xml.vtkXMLDataSetWriter(header_type=header_type, block_size=600)
    writer.SetEncodeAppendedData(data_mode != "Raw")
    getattr(writer, f"SetDataModeTo{data_mode.replace('Raw', 'Appended')}")()
    getattr(writer, f"SetCompressorTypeTo{compressor}")()
    getattr(writer, f"SetByteOrderTo{byte_order}")()
    write_dataset(writer, tmp_path / f"a{suffix}", create_dataset(is_grid=suffix == ".vtu"))
    check_mesh(tmp_path / f"a{suffix}")


@pytest.mark.parametrize("is_base64", [False, True])
def test_truncated_or_corrupt_xml_file_gives_a_mesh_or_an_error_with_its_name(tmp_path, is_base64):
    path = tmp_path / "a.vtp"
    write_dataset(vtk_xml.vtkXMLPolyDataWriter(encode_appended_data=is_base64), path, create_dataset())
    data = path.read_bytes()
    for end in range(0, len(data) - 400, 97):
        path.write_bytes(data[:end])
        with pytest.raises(InputError, match=r"a\.vtp: "):
            READERS[".vtp"](path)
    rng = np.random.default_rng(0)
    for offset in rng.integers(len(data), size=200):
        path.write_bytes(data[:offset] + rng.bytes(1) + data[offset + 1 :])
        try:
            assert READERS[".vtp"](path).vertices.shape == (50, 3)
        except InputError as error:
            assert str(error).startswith(f"{path}: ")


def test_unsupported_compressor_is_named(tmp_path):
    writer = vtk_xml.vtkXMLPolyDataWriter()
    writer.SetCompressorTypeToLZ4()
    write_dataset(writer, tmp_path / "a.vtp", create_dataset())
    with pytest.raises(InputError, match="vtkLZ4DataCompressor"):
        READERS[".vtp"](tmp_path / "a.vtp")
