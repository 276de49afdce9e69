"""Results lie on their inputs in 3D Slicer, which reads the tag SPACE from a file's header and defaults to LPS."""

import json

import numpy as np
import pytest
import trimesh
from scipy.spatial import KDTree
from shapes import create_blob

vtk_core = pytest.importorskip("vtkmodules.vtkCommonCore")
vtk_data = pytest.importorskip("vtkmodules.vtkCommonDataModel")
vtk_geometry = pytest.importorskip("vtkmodules.vtkIOGeometry")
vtk_legacy = pytest.importorskip("vtkmodules.vtkIOLegacy")
vtk_ply = pytest.importorskip("vtkmodules.vtkIOPLY")
vtk_xml = pytest.importorskip("vtkmodules.vtkIOXML")
numpy_support = pytest.importorskip("vtkmodules.util.numpy_support")

SIGNS = {"LPS": np.array([1, 1, 1]), "RAS": np.array([-1, -1, 1])}
SHIFT = np.array([5, 2, 1])
MESHES = [create_blob(seed, 100 + 20 * seed) for seed in range(2)]
LPS_VERTICES = [10 * mesh.vertices + [30, 50, 10] for mesh in MESHES]


def save_as_slicer(path, index, space):
    """Write mesh `index` in `space` with VTK, tagged as Slicer does."""
    surface = vtk_data.vtkPolyData()
    surface.SetPoints(vtk_core.vtkPoints())
    surface.GetPoints().SetData(numpy_support.numpy_to_vtk(LPS_VERTICES[index] * SIGNS[space], deep=True))
    surface.SetPolys(vtk_data.vtkCellArray())
    for face in MESHES[index].faces.tolist():
        surface.GetPolys().InsertNextCell(3, face)
    tag = f"3D Slicer output. SPACE={space}"
    if path.suffix == ".vtp":
        writer = vtk_xml.vtkXMLPolyDataWriter()
        array = vtk_core.vtkStringArray()
        array.SetName("SPACE")
        array.InsertNextValue(space)
        surface.GetFieldData().AddArray(array)
    elif path.suffix == ".ply":
        writer = vtk_ply.vtkPLYWriter()
        writer.AddComment(tag)
    else:
        writer = vtk_geometry.vtkSTLWriter() if path.suffix == ".stl" else vtk_legacy.vtkPolyDataWriter()
        writer.SetHeader(tag)
    writer.SetInputData(surface)
    writer.SetFileName(str(path))
    writer.Write()
    return path


def read_as_slicer(path):
    """Return the LPS vertices of `path`, by the header text that VTK's reader reports."""
    reader = {".ply": vtk_ply.vtkPLYReader, ".obj": vtk_geometry.vtkOBJReader, ".stl": vtk_geometry.vtkSTLReader}[
        path.suffix
    ]()
    reader.SetFileName(str(path))
    reader.Update()
    if path.suffix == ".ply":
        header = " ".join(map(reader.GetComments().GetValue, range(reader.GetComments().GetNumberOfValues())))
    else:
        header = reader.GetComment() if path.suffix == ".obj" else reader.GetHeader()
    vertices = numpy_support.vtk_to_numpy(reader.GetOutput().GetPoints().GetData())
    return vertices * SIGNS["RAS" if "SPACE=RAS" in header else "LPS"]


def save_markups(path, lps_points):
    control_points = [{"label": str(index), "position": point} for index, point in enumerate(lps_points.tolist())]
    markup = {"type": "Fiducial", "coordinateSystem": "LPS", "controlPoints": control_points}
    path.write_text(json.dumps({"markups": [markup]}))
    return path


@pytest.mark.parametrize("space", SIGNS)
@pytest.mark.parametrize(
    ("input_suffix", "suffix"), [(".vtk", ".ply"), (".vtp", ".obj"), (".ply", ".stl"), (".stl", ".ply")]
)
def test_landmark_warp_is_the_same_in_either_space(run_cli, tmp_path, space, input_suffix, suffix):
    source = save_markups(tmp_path / "source.mrk.json", LPS_VERTICES[0][::15])
    target = save_markups(tmp_path / "target.mrk.json", LPS_VERTICES[0][::15] + SHIFT)
    mesh_path = save_as_slicer(tmp_path / f"skull{input_suffix}", 0, space)
    run_cli("landmarks", "warp", source, target, mesh_path, "-o", tmp_path / f"warped{suffix}")
    actual = read_as_slicer(tmp_path / f"warped{suffix}")
    assert KDTree(LPS_VERTICES[0] + SHIFT).query(actual)[0].max() < 1e-3


def test_results_lie_on_inputs_of_mixed_spaces(run_cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    paths = [save_as_slicer(tmp_path / "a.vtk", 0, "RAS"), save_as_slicer(tmp_path / "b.vtk", 1, "LPS")]
    run_cli("build", *paths, "--base", paths[0], "-o", "model.npz", "--registered", "built")
    run_cli("export", "model.npz", "--registered", "exported")
    run_cli("sample", "model.npz", "--between", "a", "b", "-n", 2, "-o", "sampled")
    run_cli("warp", *paths, "-o", "warped", "--no-align")
    run_cli("match", "model.npz", paths[1], "-o", "matched", "--no-align")
    names_by_index = (
        ["built/a.ply", "exported/a.ply", "sampled/sample_001.ply"],
        ["built/b.ply", "exported/b.ply", "warped/b.ply", "matched/b.ply"],
    )
    for expected, names in zip(LPS_VERTICES, names_by_index, strict=True):
        for name in names:
            assert KDTree(expected).query(read_as_slicer(tmp_path / name))[0].mean() < 1.5, name
    # Without alignment, the corresponding vertices agree only if the spaces were converted.
    assert np.linalg.norm(read_as_slicer(tmp_path / "warped/b.ply") - LPS_VERTICES[0], axis=1).mean() < 4
    assert np.allclose(trimesh.load("warped/b.ply").bounds, trimesh.load("built/b.ply").bounds, atol=1)
