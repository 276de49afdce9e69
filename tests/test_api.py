"""The public API: the documented names and members, lazy loading, and path parameters."""

import ast
import dataclasses
import inspect
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from shapes import create_blob, create_blob_model

import morphwright as mw

ROOT = Path(__file__).parents[1]
PUBLIC_MODULE_NAMES = ["", "blender", "core", "landmarks", "sketch", "sliders"]

# The names that the manual imports from each module, and the public module that re-exports them, if any.
# Module names are relative to `morphwright`, which is the empty name.
DOCUMENTED_IMPORTS = [
    ("", "register unregister", ""),
    ("core", "Mesh MorphableModel warp build_model WarpSettings BuildSettings Controls", ""),
    ("core", "simplify local_runner InputError Cancelled", ""),
    ("core.models.update", "include_example put_example remove_example", ""),
    ("core.models.posterior", "Drag", ""),
    ("core.jobs.cluster", "ClusterRunner", ""),
    ("core.geometry.primitives", "sphere", None),
    ("core.geometry.simplify", "detail_levels simplify", ""),
    ("core.formats.meshes", "READERS WRITERS", None),
    ("core.formats.landmarks", "read_landmarks write_landmarks pin_meshes", "landmarks"),
    ("core.landmarks.specimens", "Landmarks", "landmarks"),
    ("core.landmarks.classify", "train train_on_model Ranking", "landmarks"),
    ("core.landmarks.distribution", "point_model", "landmarks"),
    ("core.landmarks.sliding", "Sliding", "landmarks"),
    ("core.landmarks.spline", "fit_spline warp_mesh bending_matrix", "landmarks"),
    ("core.landmarks.superimpose", "superimpose procrustes_distance ordinary_procrustes", "landmarks"),
    ("core.landmarks.superimpose", "centroid_size distance_matrix", "landmarks"),
    ("core.landmarks.missing", "estimate_missing", "landmarks"),
    ("core.landmarks.outlines", "add_outline_points points_between", "landmarks"),
    ("core.landmarks.grids", "deformation_grid grid_picture", "landmarks"),
    ("core.landmarks.images", "warp_image morph_images", "landmarks"),
    ("core.landmarks.carry", "carry_landmarks", "landmarks"),
    ("core.rendering.settings", "PictureSettings SequenceSettings", "blender"),
    ("core.report.page", "write_report", ""),
    ("core.sketch.fit", "fit_drawings", "sketch"),
    ("core.sketch.ink", "find_drawing", "sketch"),
    ("core.sketch.drawing", "Drawing", "sketch"),
    ("core.sliders.attributes", "attribute_sliders", "sliders"),
    ("core.sliders.measures", "volume", "sliders"),
    ("core.sliders.regions", "region_sliders region_weights", "sliders"),
    ("addon.files.meshes", "read_mesh write_mesh write_crowd up_axis", ""),
    ("addon.files.models", "load_model save_model", ""),
    ("addon.files.examples", "MeshFiles", ""),
    ("addon.files.images", "read_image write_image", ""),
    ("addon.files.morph_targets", "export_model", ""),
    ("addon.files.registered", "export_particles export_registered", ""),
    ("addon.session", "start_blender", "blender"),
    ("addon.scene.read", "object_to_mesh", "blender"),
    ("addon.scene.write", "mesh_to_object", "blender"),
    ("addon.scene.models", "model_to_object object_to_model", "blender"),
    ("addon.scene.sliders", "set_sliders", "blender"),
    ("addon.render.files", "render_file", "blender"),
    ("addon.render.job", "Render", "blender"),
]

# The members that the manual names, by the module and the name of their class.
DOCUMENTED_MEMBERS = {
    ("", "Mesh"): "vertices faces colours name layout pins",
    ("", "WarpResult"): "mesh fit pose distances guessed",
    ("", "Fit"): "distance coverage folds stretch guessed crumpled faults",
    ("", "Similarity"): "__call__ rotation scale offset inverse",
    ("", "Status"): "fraction label",
    ("", "MorphableModel"): (
        "mean modes colour_modes variances shares examples example scores instance sample coefficients "
        "log_likelihood match posterior truncate save load with_sliders"
    ),
    ("", "Example"): "name fit pose registered guessed",
    ("", "MatchResult"): "coefficients pose fit uncertainty",
    ("", "Controls"): "mask stiffness",
    ("", "WarpSettings"): (
        "colour_weight normal_weight stiffness stiffness_decay smoothness pin_strength extra_springs iterations "
        "cut_level symmetry align"
    ),
    ("", "BuildSettings"): "rounds fraction keep_size modes variance refine keep_outliers",
    ("landmarks", "Landmarks"): "of points specimen_names",
    ("landmarks", "Ranking"): "ranked picture",
    ("sketch", "Drawing"): "of_strokes",
    ("core.landmarks.classify", "Classifier"): "rank",
    ("core.landmarks.classify", "ModelClassifier"): "rank",
    ("core.landmarks.superimpose", "Superimposition"): "sizes mean tangent",
    ("core.landmarks.spline", "ThinPlateSpline"): "__call__ bending_energy",
    ("core.geometry.simplify", "DetailLevel"): "mesh distance",
    ("core.sketch.fit", "SketchFit"): "coefficients mesh",
    ("core.rendering.settings", "PictureSettings"): (
        "engine width height samples gpu transparent background ground azimuth elevation colour outlines "
        "outline_colour box"
    ),
    ("core.rendering.settings", "SequenceSettings"): (
        "sequence count seconds hold easing loop turntable deviations seed fps"
    ),
}


def import_submodule(name):
    return import_module(f"morphwright.{name}" if name else "morphwright")


def run_script(script):
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120)
    assert process.returncode == 0, process.stderr


@pytest.fixture(scope="module")
def model():
    return create_blob_model(example_count=4, vertex_count=100)


@pytest.fixture(params=[str, Path])
def make_path(request, tmp_path):
    """A function that returns the path of a name in `tmp_path`, as a `str` in one run and as a `Path` in the other."""
    return lambda name: request.param(tmp_path / name)


@pytest.mark.parametrize(("module_name", "names", "public_module_name"), DOCUMENTED_IMPORTS)
def test_documented_names_are_importable_and_exported(module_name, names, public_module_name):
    if public_module_name == "blender":
        pytest.importorskip("bpy")
    for name in names.split():
        value = getattr(import_submodule(module_name), name)
        if public_module_name is not None:
            assert getattr(import_submodule(public_module_name), name) is value


@pytest.mark.parametrize(("module_name", "class_name"), DOCUMENTED_MEMBERS)
def test_documented_members_exist(module_name, class_name):
    cls = getattr(import_submodule(module_name), class_name)
    actual = {*dir(cls), *(field.name for field in dataclasses.fields(cls))}
    assert set(DOCUMENTED_MEMBERS[module_name, class_name].split()) <= actual


def test_drag_has_its_documented_members(model):
    drag = mw.Drag(model, [0])
    assert drag.to(drag.grabbed).shape == (len(model.modes),)


@pytest.mark.parametrize("module_name", PUBLIC_MODULE_NAMES)
def test_exports_match_the_imports_that_type_checkers_read(module_name):
    if module_name == "blender":
        pytest.importorskip("bpy")
    module = import_submodule(module_name)
    type_checking_block = next(node for node in ast.parse(inspect.getsource(module)).body if isinstance(node, ast.If))
    assert {alias.name for node in type_checking_block.body for alias in node.names} <= set(module.__all__)
    assert dir(module) == sorted(module.__all__)
    assert all(hasattr(module, name) for name in module.__all__)
    with pytest.raises(AttributeError, match=f"'{module.__name__}' has no attribute 'absent'"):
        _ = module.absent


def test_importing_and_listing_loads_no_heavy_module():
    run_script("""
import sys
import morphwright as mw
for module in (mw, mw.core, mw.blender, mw.landmarks, mw.sketch, mw.sliders):
    assert dir(module) and not hasattr(module, "absent")
assert mw.InputError and mw.WarpSettings()
assert not {"numpy", "scipy", "cattrs", "bpy"} & set(sys.modules)
""")


def test_names_outside_the_blender_module_load_no_optional_dependency():
    run_script("""
import sys
from morphwright import *
from morphwright.landmarks import *
from morphwright.sketch import *
from morphwright.sliders import *
assert not {"bpy", "torch", "h5py", "distributed"} & set(sys.modules)
""")


def test_blender_starts_with_an_empty_file_on_first_use():
    pytest.importorskip("bpy")
    run_script("""
import morphwright as mw
from morphwright.core.geometry.primitives import sphere
mw.blender.mesh_to_object(sphere(20), "Sphere")
import bpy
assert bpy.data.objects.keys() == ["Sphere"]
""")


def test_api_works_under_the_package_name_of_an_extension(tmp_path):
    pytest.importorskip("bpy")
    package_directory = tmp_path / "repository" / "morphwright"
    for name in ("addon", "core"):
        shutil.copytree(ROOT / name, package_directory / name)
    for path in (*ROOT.glob("*.py"), ROOT / "blender_manifest.toml"):
        shutil.copy(path, package_directory)
    run_script(f"""
import sys
import bpy
bpy.context.preferences.extensions.repos.new(
    name="Local", module="local", custom_directory={str(package_directory.parent)!r}
)
modules_before = set(sys.modules)
assert bpy.ops.preferences.addon_enable(module="bl_ext.local.morphwright") == {{"FINISHED"}}
assert not {{"numpy", "scipy"}} & (set(sys.modules) - modules_before)
import bl_ext.local.morphwright as mw
for value in (mw.warp, mw.core.Mesh, mw.landmarks.superimpose, mw.blender.set_sliders):
    assert value.__module__.startswith("bl_ext.local.morphwright.")
assert "morphwright" not in sys.modules
""")


def test_mesh_path_parameters(make_path):
    mesh = create_blob(0, 100)
    mw.write_mesh(make_path("a.ply"), mesh)
    mw.write_crowd(make_path("crowd.ply"), {"a": mesh, "b": mesh})
    assert len(mw.read_mesh(make_path("crowd.ply")).vertices) == 200
    assert mw.up_axis(make_path("a.ply")) == "Z"


def test_image_path_parameters(make_path):
    mw.write_image(make_path("a.png"), np.zeros((2, 3, 3)))
    assert mw.read_image(make_path("a.png")).shape == (2, 3, 4)


def test_model_path_parameters(make_path, model, tmp_path):
    mw.save_model(make_path("a.npz"), model)
    mw.load_model(make_path("a.npz")).save(make_path("b.npz"))
    assert mw.MorphableModel.load(make_path("b.npz")).modes.shape == model.modes.shape
    mw.export_particles(make_path("particles"), model)
    mw.export_registered(make_path("registered"), model)
    mw.write_report(make_path("report.html"), model, modes=1)
    assert {"particles", "registered", "report.html"} <= {path.name for path in tmp_path.iterdir()}


def test_landmark_path_parameters(make_path):
    mesh = create_blob(0, 100)
    points = mesh.vertices[:4]
    mw.write_mesh(make_path("a.ply"), mesh)
    landmarks = mw.landmarks.Landmarks.of([points], ["a"])
    mw.landmarks.write_landmarks(make_path("a.tps"), landmarks, inputs=[make_path("a.ply")])
    for paths in (make_path("a.tps"), [make_path("a.tps")]):
        np.testing.assert_allclose(mw.landmarks.read_landmarks(paths).points[0], points, atol=1e-5)
    meshes = mw.MeshFiles([make_path("a.ply")], pins=[make_path("a.tps")])
    np.testing.assert_allclose(meshes[0].pins, points, atol=1e-5)
    pinned_meshes = mw.landmarks.pin_meshes([mw.read_mesh(make_path("a.ply"))], [make_path("a.tps")])
    np.testing.assert_allclose(pinned_meshes[0].pins, points, atol=1e-5)


def test_blender_format_path_parameters(blender, make_path, model, tmp_path):
    mw.write_mesh(make_path("base.obj"), model.example(0))
    mw.write_mesh(make_path("a.obj"), model.mean, base_file=make_path("base.obj"))
    mw.save_model(make_path("a.blend"), model, base_file=make_path("base.obj"))
    mw.export_model(make_path("a.glb"), mw.load_model(make_path("a.blend")))
    assert {"a.obj", "a.blend", "a.glb"} <= {path.name for path in tmp_path.iterdir()}


def test_render_path_parameters(blender, make_path, model, tmp_path):
    mw.save_model(make_path("a.npz"), model)
    written_paths = mw.blender.render_file(make_path("a.npz"), make_path("a.svg"), save_view=make_path("view.json"))
    assert written_paths == [tmp_path / "a.svg"] and (tmp_path / "view.json").exists()
    assert mw.blender.Render(mw.blender.model_to_object(model), make_path("a.png")).output == tmp_path / "a.png"
    # These errors show that `table` and `scene` were read, without the cost of a render.
    (tmp_path / "table.csv").write_text("absent\n1\n")
    with pytest.raises(mw.InputError, match=r"table\.csv: column 'absent'"):
        mw.blender.render_file(make_path("a.npz"), make_path("a.png"), table=make_path("table.csv"))
    mw.write_mesh(make_path("scene.blend"), model.mean)
    with pytest.raises(mw.InputError, match=r"scene\.blend: has no camera"):
        mw.blender.render_file(make_path("a.npz"), make_path("a.png"), scene=make_path("scene.blend"))
