"""A model's parts are child objects with pivots, which follow its sliders and survive every operator."""

from dataclasses import replace

import numpy as np
import pytest
import trimesh
from cars import BLUE, build_car_model
from scenes import get_world_positions, select_objects

from morphwright.core.geometry.parts import label_part_vertices

pytest.importorskip("bpy")
from morphwright.addon.files.meshes import write_mesh
from morphwright.addon.files.models import import_model_object, save_model_object
from morphwright.addon.files.morph_targets import export_object
from morphwright.addon.scene.models import model_to_object, object_to_model, replace_model
from morphwright.addon.scene.parts import get_model_objects, get_part_objects, read_vertex_indices
from morphwright.addon.scene.read import object_to_mesh
from morphwright.addon.scene.sliders import get_example_keys, get_slider_values, set_sliders
from morphwright.addon.scene.texture_sliders import read_weight_properties
from morphwright.core.models.update import include_example


@pytest.fixture
def model():
    return build_car_model()


@pytest.fixture
def model_object(addon, model):
    obj = model_to_object(model)
    select_objects(addon, obj)
    return obj


def read_whole_positions(obj, vertex_count):
    """Return the evaluated world positions of `obj` and its parts, in the model's order. Missing ones are NaN."""
    positions = np.full((vertex_count, 3), np.nan)
    for member in get_model_objects(obj):
        positions[read_vertex_indices(member)] = get_world_positions(member)
    return positions


def assert_shows_shape(obj, mesh):
    np.testing.assert_allclose(read_whole_positions(obj, len(mesh.vertices)), mesh.vertices, atol=0.003)


def test_a_saved_file_shows_every_instance_and_example_without_scripts(blender, model, tmp_path):
    model_to_object(model)
    blender.ops.wm.save_as_mainfile(filepath=str(tmp_path / "cars.blend"))
    blender.ops.wm.open_mainfile(filepath=str(tmp_path / "cars.blend"), use_scripts=False)
    obj = blender.data.objects["Model"]
    assert len(obj.data.vertices) == (label_part_vertices(model.mean) == 0).sum()
    for coefficients in model.sample(3, seed=1):
        set_sliders(obj, coefficients)
        assert_shows_shape(obj, model.instance(coefficients))
    set_sliders(obj)
    get_example_keys(obj)[1].value = 1
    assert_shows_shape(obj, model.example(1))
    assert all(read_weight_properties(part) == read_weight_properties(obj) for part in get_part_objects(obj))


def test_a_turned_wheel_occupies_the_same_space_in_every_blend(model_object):
    wheel = get_part_objects(model_object)[0]
    for coefficients in ([1.5, -1], [-2, 0.5]):
        set_sliders(model_object, coefficients)
        bounds = []
        for angle in (0, np.pi / 2, np.pi):
            wheel.rotation_euler.y = angle
            positions = get_world_positions(wheel)
            bounds.append([positions.min(axis=0), positions.max(axis=0)])
        np.testing.assert_allclose(bounds[1:], bounds[:1] * 2, atol=0.002)


def test_the_switch_shows_and_hides_an_optional_part(model_object, model):
    spoiler = get_part_objects(model_object)[4]
    for example_index, switch in ((2, 1), (1, -1)):
        set_sliders(model_object, model.scores[example_index])
        spoiler["Switch"] = float(switch)
        spoiler.update_tag()
        assert_shows_shape(model_object, model.scale_part(model.example(example_index), spoiler.name, max(switch, 0)))


def test_an_updated_model_keeps_the_users_changes_to_its_parts(addon, model_object, model):
    wheel, deleted_wheel, *_ = get_part_objects(model_object)
    wheel.rotation_euler.y = 2 * np.pi
    wheel.keyframe_insert("rotation_euler")
    addon.data.objects.remove(deleted_wheel)
    updated_model = include_example(model, 1, False)
    replace_model(model_object, updated_model)
    get_example_keys(model_object)[1].value = 1
    positions = read_whole_positions(model_object, len(model.mean.vertices))
    is_kept = label_part_vertices(model.mean) != 2
    np.testing.assert_allclose(positions[is_kept], updated_model.examples[1].vertices[is_kept], atol=0.003)
    assert wheel.animation_data.action
    assert list(wheel.data.materials) == list(model_object.data.materials)


def test_a_plain_copy_has_the_visible_parts_with_their_own_colours(addon, model_object, model):
    set_sliders(model_object, (model.scores[0] + model.scores[1]) / 2)
    expected = read_whole_positions(model_object, len(model.mean.vertices))
    wheel_pivot = get_part_objects(model_object)[0].matrix_world.translation.copy()
    addon.ops.morphwright.plain_copy()
    copy = addon.data.objects["Model Copy"]
    parts = get_part_objects(copy)
    offset = np.array(copy.location)
    assert len(parts) == 5
    np.testing.assert_allclose(np.array(parts[0].matrix_world.translation) - offset, wheel_pivot, atol=1e-4)
    np.testing.assert_allclose(
        get_world_positions(parts[4]) - offset, expected[read_vertex_indices(parts[4])], atol=1e-4
    )
    np.testing.assert_allclose(np.median(object_to_mesh(parts[4]).colours, axis=0), BLUE, atol=0.02)


def test_drag_moves_the_chosen_vertex_of_a_body_that_follows_its_parts(addon, model):
    order = np.argsort(label_part_vertices(model.mean) == 0, kind="stable")
    layout = replace(model.mean.polygons, corner_vertices=np.argsort(order)[model.mean.polygons.corner_vertices])
    mean = replace(model.mean, vertices=model.mean.vertices[order], faces=layout.faces, layout=layout)
    obj = model_to_object(replace(model.reduce_to_modes(), mean=mean, modes=model.modes[:, order]))
    select_objects(addon, obj)
    offset = 0.5 * model.modes[0, 3]
    start = get_world_positions(obj)[3]
    addon.ops.morphwright.drag(vertex=3, offset=offset)
    np.testing.assert_allclose(get_world_positions(obj)[3], start + offset, atol=0.003)
    assert any(get_slider_values(obj))


def test_vertex_groups_and_shape_keys_of_parts_survive_saving(addon, model_object, tmp_path):
    for member in get_model_objects(model_object)[:2]:
        member.vertex_groups.new(name="dirt").add([1], 0.5, "REPLACE")
    save_model_object(tmp_path / "cars.npz", model_object)
    loaded = import_model_object(tmp_path / "cars.npz", "Loaded")
    assert len(get_part_objects(loaded)) == 6
    assert get_part_objects(loaded)[0].vertex_groups["dirt"].weight(1) == pytest.approx(0.5)
    assert_shows_shape(loaded, object_to_model(model_object).mean)


def test_exports_have_a_node_at_the_pivot_of_each_part(model_object, model, tmp_path):
    export_object(tmp_path / "model.glb", model_object)
    write_mesh(tmp_path / "plain.glb", model.example(0))
    for name, mesh, part_count in (("model", model.mean, 6), ("plain", model.example(0), 4)):
        scene = trimesh.load(tmp_path / f"{name}.glb")
        nodes = {node for node in scene.graph.nodes if "Part" in node and "_" not in node}
        assert len(nodes) == part_count
        x, y, z = model.part_frames[0].decompose_vertices(mesh.vertices)[0]
        np.testing.assert_allclose(scene.graph[min(nodes)][0][:3, 3], [x, z, -y], atol=1e-4)
        np.testing.assert_allclose(scene.extents[[0, 2, 1]], np.ptp(mesh.vertices, axis=0), atol=0.01)


def test_parts_follow_a_body_whose_transform_was_applied(addon, model_object, model):
    model_object.location = 1, 2, 3
    model_object.rotation_euler = np.pi / 2, 0, 0
    model_object.scale = 2, 2, 2
    addon.ops.object.transform_apply()
    example = model.example(1)
    expected = example.with_vertices(2 * example.vertices[:, [0, 2, 1]] * [1, -1, 1] + [1, 2, 3])
    get_example_keys(model_object)[1].value = 1
    assert_shows_shape(model_object, expected)
    replace_model(model_object, model)
    assert_shows_shape(model_object, expected)


def test_sample_shows_an_optional_part_on_request(run_cli, run_expecting_error, model, tmp_path):
    model.save(tmp_path / "cars.npz")
    arguments = ["sample", tmp_path / "cars.npz", "--between", "plain", "plain", "-o", tmp_path / "car.ply"]
    assert "wing: is not an optional part" in run_expecting_error(*arguments, "--part", "wing=1")
    run_cli(*arguments, "--part", "taxi Part=1")
    height = trimesh.load(tmp_path / "car.ply").extents[2]
    assert height == pytest.approx(1.1 + 0.25 / model.examples[2].pose.scale, abs=0.02)
