"""The operators on the active model, run from a script in background mode."""

import numpy as np
import pytest
import trimesh
from scenes import get_world_positions, list_datablock_names, select_objects
from shapes import compute_distances_to_mesh, create_blob, create_blob_model

from morphwright.core import Mesh

pytest.importorskip("bpy")
from morphwright.addon.scene.models import model_to_object, object_to_model
from morphwright.addon.scene.read import object_to_mesh
from morphwright.addon.scene.sliders import find_keys, get_model_summary, get_slider_values, set_sliders
from morphwright.addon.scene.write import mesh_to_object

MODEL = create_blob_model(12, 400)


@pytest.fixture
def ops(addon):
    return addon.ops.morphwright


@pytest.fixture
def model_object(addon):
    obj = model_to_object(MODEL)
    obj.location = (3, 1, 0)
    obj.rotation_euler = (0.4, 1, 2)
    obj.scale = (2, 2, 2)
    select_objects(addon, obj)
    return obj


def test_match_sets_the_sliders_and_aligns_a_copy_with_the_scan(addon, ops, model_object):
    assert not ops.match.poll()
    scan = mesh_to_object(MODEL.instance([1, -2, 0.5]), "Scan")
    scan.location = (-9, 0, 4)
    scan.rotation_euler = (2, 0.3, 1)
    scan.scale = (-5, 5, 5)
    select_objects(addon, scan, model_object)
    scan_positions = get_world_positions(scan)
    ops.match()
    np.testing.assert_allclose(get_slider_values(model_object)[:4], [1, -2, 0.5, 0], atol=0.05)
    copy = addon.data.objects["Scan Matched"]
    np.testing.assert_allclose(get_world_positions(copy), scan_positions, atol=0.02)
    np.testing.assert_array_equal(get_world_positions(scan), scan_positions)
    assert {"guessed", "uncertainty"} <= set(copy.data.attributes.keys())


def test_match_completes_a_manually_aligned_partial_scan(addon, ops, model_object):
    complete_mesh = create_blob(40, 900)
    is_kept_face = complete_mesh.vertices[complete_mesh.faces[:, 0], 1] > -0.4
    scan = mesh_to_object(Mesh(complete_mesh.vertices, complete_mesh.faces[is_kept_face]), "Part")
    scan.matrix_world = model_object.matrix_basis
    model_object.morphwright_use.align = False
    select_objects(addon, scan, model_object)
    ops.match()
    completed_mesh = object_to_mesh(addon.data.objects["Part Matched"])
    assert compute_distances_to_mesh(get_world_positions(scan), completed_mesh).mean() < 0.04


def test_match_follows_the_pins_between_the_model_and_the_scan(addon, ops, model_object):
    scan = mesh_to_object(create_blob(40, 900), "Scan")
    scan.location = (-9, 0, 4)
    model_object.morphwright_use.warp = "ALWAYS"
    select_objects(addon, scan, model_object)
    ops.match()
    unpinned_position = get_world_positions(addon.data.objects["Scan Matched"])[200]
    scan_positions = get_world_positions(scan)
    pin = scan_positions[np.abs(np.linalg.norm(scan_positions - unpinned_position, axis=1) - 0.15).argmin()]
    model_position = get_world_positions(model_object)[200]
    ops.place_pins(first=model_object.name, first_place=model_position, second="Scan", second_place=pin)
    select_objects(addon, scan, model_object)
    ops.match()
    np.testing.assert_allclose(get_world_positions(addon.data.objects["Scan Matched.001"])[200], pin, atol=0.02)


def test_a_dragged_vertex_moves_in_world_space_and_becomes_a_handle(addon, ops, model_object):
    set_sliders(model_object, [1, 0.5])
    initial_positions = get_world_positions(model_object)
    ops.drag(vertex=60, offset=(0.05, 0, -0.03))
    initial_positions[350] = get_world_positions(model_object)[350]
    ops.drag(vertex=350, offset=(0, 0.04, 0))
    dragged_positions = get_world_positions(model_object)
    np.testing.assert_allclose(
        (dragged_positions - initial_positions)[[60, 350]], [[0.05, 0, -0.03], [0, 0.04, 0]], atol=0.003
    )

    ops.posterior()
    posterior_object = addon.context.active_object
    posterior_object.location = model_object.location
    set_sliders(posterior_object, [2, -2])
    np.testing.assert_allclose(
        get_world_positions(posterior_object)[[60, 350]], dragged_positions[[60, 350]], atol=0.002
    )
    assert np.abs(get_world_positions(posterior_object) - dragged_positions).max() > 0.1
    ops.clear_handles()
    assert not ops.posterior.poll()
    with pytest.raises(RuntimeError, match="vertex 400"):
        ops.drag(vertex=400)


def test_named_sliders_use_attribute_units_and_are_independent(ops, model_object, tmp_path):
    rows = (f"blob{index};{40 + 10 * scores[1]};x\n" for index, scores in enumerate(MODEL.scores))
    (tmp_path / "attributes.csv").write_text("name;age;note\n" + "".join(rows))
    state = model_object.morphwright_use
    state.table = str(tmp_path / "attributes.csv")
    state.columns = "age, "
    ops.drag(vertex=0)
    ops.drag(vertex=399)
    ops.add_measure(kind="handles")
    ops.make_sliders()

    def measure_length():
        return np.linalg.norm(np.subtract(*get_world_positions(model_object)[[0, 399]])) / 2

    initial_length = measure_length()
    assert state.values[:2] == pytest.approx((40, initial_length), abs=1e-3)
    state.values[0] = 55
    assert find_keys(model_object, get_model_summary(model_object).named)[0].value == pytest.approx(1.5, abs=1e-3)
    assert measure_length() == pytest.approx(initial_length, abs=2e-3)
    state.values[1] = initial_length + 0.1
    assert (measure_length(), state.values[0]) == pytest.approx((initial_length + 0.1, 55), abs=2e-3)
    ops.remove_slider(slider="age")
    assert [key.name for key in find_keys(model_object, get_model_summary(model_object).named)] == ["Length"]
    ops.add_measure(kind="handles")
    with pytest.raises(RuntimeError, match="unique, non-empty name"):
        ops.make_sliders()
    ops.remove_measure(index=1)
    ops.make_sliders()


def test_a_region_slider_moves_its_vertex_group_and_not_the_opposite_side(ops, model_object):
    group = model_object.vertex_groups.new(name="Nose")
    x_coordinates = MODEL.mean.vertices[:, 0]
    model_object.morphwright_use.region = "Nose"
    with pytest.raises(RuntimeError, match="Nose is empty"):
        ops.region_sliders()
    group.add(np.flatnonzero(x_coordinates > 1).tolist(), 1, "REPLACE")
    ops.region_sliders()
    initial_positions = get_world_positions(model_object)
    model_object.data.shape_keys.key_blocks["Nose 1"].value = 2
    distances = np.linalg.norm(get_world_positions(model_object) - initial_positions, axis=1)
    assert distances[x_coordinates > 1].max() > 0.1
    assert distances[x_coordinates < 0].max() < 1e-5


def test_the_report_and_the_exports_leave_the_scene_unchanged(addon, ops, model_object, tmp_path):
    initial_datablocks = list_datablock_names(addon)
    ops.report(filepath=str(tmp_path / "page.html"))
    for name in ("model.glb", "model.h5.json"):
        ops.export_model(filepath=str(tmp_path / name))
    ops.export_examples(directory=str(tmp_path / "particles"), kind="PARTICLES", points=16)
    ops.export_examples(directory=str(tmp_path / "meshes"))
    with pytest.raises(RuntimeError, match=r"model\.xyz: unknown format"):
        ops.export_model(filepath=str(tmp_path / "model.xyz"))
    assert (list_datablock_names(addon), addon.context.active_object) == (initial_datablocks, model_object)
    assert "Mode 11" in (tmp_path / "page.html").read_text(encoding="utf-8")
    assert len(trimesh.load(tmp_path / "model.glb", force="mesh").faces) == len(MODEL.mean.faces)
    assert np.loadtxt(tmp_path / "particles/blob3_world.particles").shape == (16, 3)
    assert len(list((tmp_path / "meshes").glob("[!.]*"))) == 12
    ops.import_model(filepath=str(tmp_path / "model.h5.json"))
    imported_model = object_to_model(addon.context.active_object)
    np.testing.assert_allclose(imported_model.mean.vertices, MODEL.mean.vertices, atol=1e-5)
    assert len(get_slider_values(addon.context.active_object)) == 11


def test_report_tests_the_formula_of_the_panel(ops, model_object, tmp_path, monkeypatch):
    monkeypatch.setattr("morphwright.core.report.page.build_modes_section", lambda *_: ())
    rows = [f"blob{index},{'ab'[index % 2]},{index}\n" for index in range(12)]
    (tmp_path / "table.csv").write_text("".join(["name,sex,age\n", *rows]))
    state = model_object.morphwright_use
    state.table = str(tmp_path / "table.csv")
    state.columns = "age"
    state.formula = "sex * log(size)"
    ops.report(filepath=str(tmp_path / "page.html"))
    terms = [line.split(",")[0] for line in (tmp_path / "page-anova.csv").read_text().splitlines()]
    assert terms == ["term", "sex", "log(size)", "sex:log(size)", "Residuals", "Total"]
