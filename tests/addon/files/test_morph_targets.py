from dataclasses import replace

import numpy as np
import pygltflib
import pytest
import trimesh
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from shapes import create_blob, create_blob_model

from morphwright.addon.files.morph_targets import export_model, export_object
from morphwright.addon.files.registered import make_example_stems
from morphwright.core.models.slider import NamedSlider

MODEL = create_blob_model(3, 100)
MODEL = MODEL.with_sliders([NamedSlider("âge", MODEL.modes[0] - MODEL.modes[1])])
TARGETS = {"Mode 1": MODEL.modes[0], "Mode 2": MODEL.modes[1], "âge": MODEL.sliders[0].offsets}
TARGETS |= {example.name: example.vertices - MODEL.mean.vertices for example in MODEL.examples}


def read_accessor_vectors(gltf, accessor_index):
    accessor = gltf.accessors[accessor_index]
    start = gltf.bufferViews[accessor.bufferView].byteOffset + accessor.byteOffset
    return np.frombuffer(gltf.binary_blob(), "<f4", 3 * accessor.count, start).reshape(-1, 3)


@pytest.mark.parametrize("up", "XYZ")
def test_pygltflib_reads_named_targets_on_an_upright_mesh(blender, tmp_path, up):
    export_model(tmp_path / "model.glb", replace(MODEL, up=up))
    gltf = pygltflib.GLTF2().load(tmp_path / "model.glb")
    primitive = gltf.meshes[0].primitives[0]
    distances, source_indices = KDTree(MODEL.mean.vertices).query(
        read_accessor_vectors(gltf, primitive.attributes.POSITION)
    )
    assert distances.max() < 1e-6
    assert gltf.meshes[0].extras["targetNames"] == list(TARGETS)
    for target, offsets in zip(primitive.targets, TARGETS.values(), strict=True):
        np.testing.assert_allclose(read_accessor_vectors(gltf, target["POSITION"]), offsets[source_indices], atol=1e-5)
    rotation = Rotation.from_quat(gltf.nodes[0].rotation or [0, 0, 0, 1])
    np.testing.assert_allclose(rotation.apply(np.eye(3)["XYZ".index(up)]), [0, 1, 0], atol=1e-6)
    assert not blender.data.objects


def test_openusd_reads_blend_shapes(blender, tmp_path):
    export_model(tmp_path / "model.usdc", MODEL)
    blender.utils.expose_bundled_modules()
    from pxr import Usd, UsdSkel

    stage = Usd.Stage.Open(str(tmp_path / "model.usdc"))
    shapes = [UsdSkel.BlendShape(prim) for prim in stage.Traverse() if prim.IsA(UsdSkel.BlendShape)]
    assert [shape.GetPrim().GetName() for shape in shapes[:2]] == ["Mode_1", "Mode_2"]
    for shape, offsets in zip(shapes, TARGETS.values(), strict=True):
        np.testing.assert_allclose(shape.GetOffsetsAttr().Get(), offsets, atol=1e-5)


def test_ufbx_reads_sliders_under_their_current_names(blender, tmp_path):
    from morphwright.addon.scene.models import model_to_object
    from morphwright.addon.scene.shape_keys import read_key_positions

    obj = model_to_object(MODEL)
    keys = obj.data.shape_keys.key_blocks
    keys["Mode 1"].name = "Sporty"
    keys["Mode 2"].value = 2
    export_object(tmp_path / "model.fbx", obj, examples=True)
    blender.data.objects.remove(obj)
    # This importer is the ufbx library, and shares no code with the exporter.
    blender.ops.wm.fbx_import(filepath=str(tmp_path / "model.fbx"))
    keys = blender.data.objects[0].data.shape_keys.key_blocks
    assert keys.keys()[1:] == ["Sporty", "Mode 2", "âge", "blob0", "blob1", "blob2"]
    np.testing.assert_allclose(read_key_positions(keys["Sporty"]), MODEL.instance([1]).vertices, atol=1e-5)


def test_example_targets_can_be_left_out(blender, run_cli, tmp_path):
    MODEL.save(tmp_path / "model.npz")
    run_cli("export", tmp_path / "model.npz", "-o", tmp_path / "model.glb", "--no-examples")
    assert pygltflib.GLTF2().load(tmp_path / "model.glb").meshes[0].extras["targetNames"] == list(TARGETS)[:3]


def test_export_command_writes_registered_meshes_and_particles(run_executable, tmp_path):
    MODEL.save(tmp_path / "model.npz")
    run_executable(
        "export", "model.npz", "--registered", "meshes", "--particles", "particles", "--points", 20, cwd=tmp_path
    )
    source_vertices = create_blob(2, 100).vertices
    np.testing.assert_allclose(
        trimesh.load(tmp_path / "meshes/blob2.ply", process=False).vertices, source_vertices, atol=1e-5
    )
    distances, vertex_indices = KDTree(source_vertices).query(np.loadtxt(tmp_path / "particles/blob2_local.particles"))
    assert (distances.max() < 1e-5, len(set(vertex_indices))) == (True, 20)
    world_particles = np.loadtxt(tmp_path / "particles/blob1_world.particles")
    np.testing.assert_allclose(world_particles, MODEL.examples[1].vertices[vertex_indices], atol=1e-6)
    (tmp_path / "meshes/blob0.ply").write_text("the user's own file")
    process = run_executable("export", "model.npz", "--registered", "meshes", "-o", "model.h5", cwd=tmp_path, code=2)
    assert "blob0.ply: exists" in process.stderr
    assert not (tmp_path / "model.h5").exists()


def test_example_stems_are_distinct_and_sanitised():
    names = ["a/skull.ply", "b/Skull.obj", "../<c>.001"]
    examples = tuple(replace(example, name=name) for example, name in zip(MODEL.examples, names, strict=True))
    assert make_example_stems(replace(MODEL, examples=examples)) == ["skull (1)", "Skull (2)", "_.__c_.001"]
