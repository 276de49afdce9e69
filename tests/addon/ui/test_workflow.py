"""Every operator of the main panels, run from a script in background mode."""

from dataclasses import replace

import numpy as np
import pytest
from scenes import (
    create_coloured_model,
    create_quad_blob,
    create_textured_material,
    get_evaluated_colours,
    get_world_positions,
    list_datablock_names,
    select_objects,
)
from shapes import compute_distances_to_mesh, create_blob, create_cross

from morphwright.addon.files.meshes import write_mesh
from morphwright.core import build_model

pytest.importorskip("bpy")
from morphwright.addon.scene.models import model_to_object, object_to_model
from morphwright.addon.scene.read import object_to_mesh
from morphwright.addon.scene.sliders import get_mode_keys, get_model_summary, get_slider_values
from morphwright.addon.scene.write import mesh_to_object


@pytest.fixture
def ops(addon):
    state = addon.context.scene.morphwright
    state.jobs = 1
    state.build.rounds = 0
    state.texture_size = 64
    return addon.ops.morphwright


@pytest.fixture
def blobs(addon):
    return [create_quad_blob(addon, seed, 28 + 2 * seed, (5 * seed, 0, 0)) for seed in range(3)]


@pytest.fixture
def model_object(addon):
    obj = model_to_object(create_coloured_model())
    select_objects(addon, obj)
    return obj


def build_model_object(bpy, objects):
    select_objects(bpy, *objects)
    bpy.ops.morphwright.add_selected()
    bpy.context.scene.morphwright.examples[0].is_base = True
    bpy.ops.morphwright.build()
    return bpy.context.active_object


def test_disabled_operators_report_a_poll_message(ops):
    expected_messages = {"build": "at least two", "reset": "Select a model", "wrap": "Select the target"}
    for name, expected_message in expected_messages.items():
        with pytest.raises(RuntimeError, match=expected_message):
            getattr(ops, name)()


def test_build_from_the_selection_leaves_the_examples_unchanged(addon, ops, blobs):
    initial_positions = [get_world_positions(obj) for obj in blobs]
    select_objects(addon, *blobs)
    ops.build()
    obj = addon.context.active_object
    assert obj.data.shape_keys.key_blocks.keys() == ["Basis", "Mode 1", "Mode 2", "blob0", "blob1", "blob2"]
    for example, expected in zip(blobs, initial_positions, strict=True):
        assert np.array_equal(get_world_positions(example), expected)
    assert get_world_positions(obj)[:, 1].max() < np.vstack(initial_positions)[:, 1].min()
    for example, source in zip(object_to_model(obj).examples, blobs, strict=True):
        assert compute_distances_to_mesh(example.registered + source.location, object_to_mesh(source)).mean() < 0.01


def test_an_example_that_is_disabled_in_viewports_is_rejected(addon, ops, blobs):
    select_objects(addon, *blobs)
    ops.add_selected()
    blobs[0].hide_set(True)
    blobs[1].hide_viewport = True
    with pytest.raises(RuntimeError, match="blob1: is disabled in viewports"):
        ops.build()


def test_the_example_limit_is_checked_before_any_file_is_read(ops, tmp_path, monkeypatch):
    monkeypatch.setattr("morphwright.core.limits.MAX_EXAMPLES", 2)
    for name in "abc":
        (tmp_path / f"{name}.ply").touch()
    ops.add_files(directory=str(tmp_path))
    with pytest.raises(RuntimeError, match="has 3 examples, and the limit is 2"):
        ops.build()


def test_examples_are_added_from_collections_and_directories(addon, ops, blobs, tmp_path):
    cars = addon.data.collections.new("cars")
    car = addon.data.collections.new("car")
    addon.context.scene.collection.children.link(cars)
    cars.children.link(car)
    for collection, obj in zip((cars, car, car), blobs, strict=True):
        collection.objects.link(obj)
    for name, seed in (("a.obj", 3), ("a.stl", 3), ("b.ply", 4)):
        write_mesh(tmp_path / name, create_blob(seed, 600 + seed))
    for _ in range(2):
        ops.add_collection(collection="cars")
        ops.add_files(directory=str(tmp_path))
    examples = addon.context.scene.morphwright.examples
    assert examples.keys() == ["car", "blob0", "a", "b"]
    examples["car"].use = False
    examples["b"].is_base = True
    examples["a"].is_base = True
    ops.build()
    model = object_to_model(addon.context.active_object)
    assert ([example.name for example in model.examples], model.base, model.up) == (["blob0", "a", "b"], 1, "Y")
    ops.bring_in(example="b")
    ops.redo_example(example="b")
    registered_vertices = object_to_model(addon.context.active_object).examples[2].registered
    assert compute_distances_to_mesh(registered_vertices, create_blob(4, 604)).mean() < 0.01


def test_a_pin_constrains_the_redo_of_one_example(addon, ops, blobs):
    obj = build_model_object(addon, blobs)
    model_before = object_to_model(obj)
    vertex = 300
    target_position = model_before.examples[1].registered[vertex + 2] + blobs[1].location
    addon.context.scene.morphwright.mirror_pins = "X"
    ops.place_pins(
        first=obj.name, first_place=get_world_positions(obj)[vertex], second="blob1", second_place=target_position
    )
    pin, mirrored_pin = addon.context.scene.morphwright.pins
    assert pin.first.place[0] * mirrored_pin.first.place[0] < 0
    ops.remove_pin()
    ops.redo_example(example="blob1")
    model_after = object_to_model(obj)
    error_before = np.linalg.norm(model_before.examples[1].registered[vertex] + blobs[1].location - target_position)
    error_after = np.linalg.norm(model_after.examples[1].registered[vertex] + blobs[1].location - target_position)
    assert error_after < error_before / 3
    assert np.allclose(model_after.examples[2].registered, model_before.examples[2].registered, atol=1e-5)


def test_one_click_selects_the_other_match(addon, ops):
    meshes = {"short": create_cross(3000, 1.5, [0, 1]), "long": create_cross(3300, 6, [0, 2])}
    objects = [mesh_to_object(mesh, name) for name, mesh in meshes.items()]
    obj = model_to_object(build_model([replace(mesh, name=name) for name, mesh in meshes.items()], 0))
    select_objects(addon, obj)
    before = object_to_model(obj).examples[1]
    with pytest.raises(RuntimeError, match="has no other match"):
        ops.use_other_match(example=objects[0].name)
    ops.use_other_match(example="long")
    after = object_to_model(obj).examples[1]
    assert np.linalg.norm(after.registered - before.registered, axis=1).mean() > 1
    assert after.fit.coverage > 0.9


def test_redo_honours_a_pin_on_an_example_with_the_topology_of_the_base(addon, ops):
    blobs = [create_quad_blob(addon, seed, 20, (5 * seed, 0, 0)) for seed in range(2)]
    obj = build_model_object(addon, blobs)
    position, expected = get_world_positions(blobs[1])[[100, 101]]
    ops.place_pins(first=obj.name, first_place=get_world_positions(obj)[100], second="blob1", second_place=expected)
    ops.redo_example(example="blob1")
    actual = object_to_model(obj).examples[1].registered[100] + blobs[1].location
    assert np.linalg.norm(actual - expected) < np.linalg.norm(position - expected) / 3


def test_the_model_inherits_the_mask_of_its_base(addon, ops):
    blobs = [create_quad_blob(addon, seed, 20, (5 * seed, 0, 0)) for seed in range(2)]
    blobs[0].vertex_groups.new(name="cap").add([0, 1], 1, "REPLACE")
    blobs[0].morphwright.mask = "cap"
    obj = build_model_object(addon, blobs)
    assert obj.morphwright.mask == "cap"
    assert "cap" in obj.vertex_groups


def test_examples_are_added_excluded_and_removed(addon, ops, blobs):
    obj = build_model_object(addon, blobs[:2])
    select_objects(addon, blobs[2], obj)
    ops.grow_model()
    assert (len(get_mode_keys(obj)), len(get_model_summary(obj).examples)) == (2, 3)
    ops.include_example(example="blob1", include=False)
    assert (len(get_mode_keys(obj)), len(get_model_summary(obj).examples)) == (1, 3)
    ops.remove_example(example="blob1")
    assert sorted(obj.data.shape_keys.key_blocks.keys()) == ["Basis", "Mode 1", "blob0", "blob2"]
    with pytest.raises(RuntimeError, match="is the base"):
        ops.remove_example(example="blob0")


def test_review_shows_each_view_and_removes_its_datablocks(addon, ops, model_object):
    initial_datablocks = list_datablock_names(addon)
    for view, expected_count in (("DISTANCE", 1), ("STRETCH", 1), ("CHECKER", 2)):
        addon.context.scene.morphwright.view = view
        ops.review(example="blob2")
        review_objects = [obj for obj in addon.context.scene.objects if obj != model_object]
        assert len(review_objects) == expected_count
        assert all(
            get_world_positions(obj)[:, 0].min() > get_world_positions(model_object)[:, 0].max()
            for obj in review_objects
        )
    ops.end_review()
    assert list_datablock_names(addon) == initial_datablocks


def test_slider_operators_set_and_keyframe_the_coefficients(addon, ops, model_object):
    ops.randomise(seed=4, distribution="GAUSSIAN")
    assert np.allclose(get_slider_values(model_object), object_to_model(model_object).sample(seed=4)[0])
    ops.set_range(limit=0.1)
    assert np.allclose(np.abs(get_slider_values(model_object)), 0.1)
    ops.keyframe()
    ops.jump(example="blob3")
    assert np.allclose(get_world_positions(model_object), object_to_model(model_object).examples[3].vertices, atol=1e-5)
    ops.reset()
    assert np.allclose(get_world_positions(model_object), object_to_model(model_object).mean.vertices, atol=1e-5)
    addon.context.scene.frame_set(5)
    assert np.allclose(np.abs(get_slider_values(model_object)), 0.1)


def test_copies_are_static_and_scatter_ignores_keyframes(addon, ops, model_object):
    model = object_to_model(model_object)
    ops.randomise(seed=1, distribution="GAUSSIAN")
    ops.keyframe()
    ops.scatter(count=3, seed=2, spread=0.5, distribution="GAUSSIAN")
    ops.plain_copy()
    copies = sorted((obj for obj in addon.context.scene.objects if obj != model_object), key=lambda obj: obj.name)
    for copy, coefficients in zip(
        copies, [*(0.5 * model.sample(3, seed=2)), get_slider_values(model_object)], strict=True
    ):
        assert not copy.data.shape_keys and not copy.modifiers and not copy.data.keys()
        assert np.allclose(get_world_positions(copy) - copy.location, model.instance(coefficients).vertices, atol=1e-5)
        assert np.allclose(get_evaluated_colours(copy), model.instance(coefficients).colours, atol=1e-5)
    assert np.allclose(
        [get_world_positions(copy)[:, 2].min() for copy in copies],
        get_world_positions(model_object)[:, 2].min(),
        atol=1e-5,
    )


def test_operators_reject_an_edited_topology(ops, model_object):
    model_object.data.polygons[0].flip()
    for operator in (ops.randomise, ops.scatter, ops.review, ops.redo_example):
        with pytest.raises(RuntimeError, match="topology was edited"):
            operator()


def test_a_saved_preset_restores_the_settings(addon, ops):
    state = addon.context.scene.morphwright
    ops.use_preset(preset="Stiff")
    ops.save_preset(name="Mine")
    ops.use_preset(preset="Default")
    assert state.warp.stiffness == 1
    path = addon.utils.preset_find("Mine", "morphwright")
    addon.ops.script.execute_preset(filepath=path, menu_idname="MORPHWRIGHT_MT_presets")
    assert state.warp.stiffness == 3


@pytest.mark.parametrize("subdivided", [False, True])
def test_morph_to_adds_a_shape_key_of_the_target(addon, ops, blobs, subdivided):
    obj, target = blobs[:2]
    obj.rotation_euler.z = 0.2
    target.scale = (2, 2, 2)
    if subdivided:
        obj.modifiers.new("", "SUBSURF").levels = 1
    select_objects(addon, target, obj)
    ops.morph_to()
    assert obj.data.shape_keys.key_blocks.keys() == ["Basis", "blob1"]
    morphed_mesh = object_to_mesh(obj)
    target_mesh = object_to_mesh(target)
    assert morphed_mesh.face_areas.sum() == pytest.approx(target_mesh.face_areas.sum(), rel=0.04)
    assert np.linalg.norm(morphed_mesh.vertices.mean(axis=0)) < 0.5


def test_a_masked_region_is_not_registered(addon, ops, blobs):
    obj, target = blobs[:2]
    cap = np.flatnonzero(get_world_positions(obj)[:, 2] > 0.4)
    obj.vertex_groups.new(name="cap").add(cap.tolist(), 1, "REPLACE")
    mean_distances = []
    for mask_name in ("", "cap"):
        obj.morphwright.mask = mask_name
        select_objects(addon, target, obj)
        ops.warp()
        cap_positions = get_world_positions(addon.context.active_object)[cap]
        mean_distances.append(compute_distances_to_mesh(cap_positions, object_to_mesh(target)).mean())
    assert mean_distances[1] > 3 * mean_distances[0]
    assert [vertex.index for vertex in addon.context.active_object.data.vertices if vertex.groups] == cap.tolist()


def add_stripe_texture(bpy, obj, colour):
    """Add a texture of latitude stripes that are narrower than the faces, and return its (64, 4, 3) pixels."""
    stripes = (np.arange(64) // 2 % 2)[:, None, None] * np.tile(colour, (1, 4, 1))
    obj.data.materials.append(create_textured_material(bpy, obj.name, stripes))
    return stripes


# A linear filter mixes a texel at the edge of a stripe with its neighbour, as it does in a render of the scan.
@pytest.mark.parametrize(
    ("interpolation", "tolerance", "min_fraction"), [("Closest", 0.01, 0.99), ("Linear", 0.1, 0.9)]
)
def test_wrap_bakes_a_texture_that_is_finer_than_either_mesh(addon, ops, interpolation, tolerance, min_fraction):
    obj = create_quad_blob(addon, 0, 28)
    scan = create_quad_blob(addon, 0, 32, (5, 0, 0))
    stripes = add_stripe_texture(addon, scan, [1, 0.6, 0.2])
    scan.data.materials[0].node_tree.nodes["Image Texture"].interpolation = interpolation
    select_objects(addon, scan, obj)
    ops.wrap()
    copy = addon.context.active_object
    assert len(copy.data.polygons) == len(obj.data.polygons)
    assert compute_distances_to_mesh(get_world_positions(copy), object_to_mesh(scan)).mean() < 0.01
    baked = np.reshape(addon.data.images[f"{copy.name} Colour"].pixels, (64, 64, 4))[8:-8, :, :3]
    assert np.isclose(baked, stripes[8:-8, :1], atol=tolerance).mean() > min_fraction


def test_the_first_detail_level_has_a_quarter_of_the_triangles(addon, ops):
    obj = create_quad_blob(addon, 0, 96)
    ops.detail_levels()
    level = addon.data.objects["blob0 Level 1"]
    assert 3 < len(obj.data.loop_triangles) / len(level.data.polygons) < 5


def test_vertex_groups_shape_keys_and_the_rig_are_transferred_and_bones_refitted(addon, ops, blobs):
    base = blobs[0]
    rest_positions = get_world_positions(base)
    tip_index = int(rest_positions[:, 0].argmax())
    addon.ops.object.armature_add(enter_editmode=True)
    rig = addon.context.active_object
    rig.data.edit_bones[0].tail = rest_positions[tip_index]
    addon.ops.object.mode_set(mode="OBJECT")
    base.vertex_groups.new(name="Bone").add(np.flatnonzero(rest_positions[:, 0] > 0.5).tolist(), 1, "REPLACE")
    base.modifiers.new("", "ARMATURE").object = rig
    base.shape_key_add()
    key = base.shape_key_add(name="Poke")
    key.value = 0
    key.data[tip_index].co.z = rest_positions[tip_index, 2] + 0.25
    rig.pose.bones[0].scale = 1.5, 1.5, 1.5

    obj = build_model_object(addon, blobs)
    assert np.allclose(object_to_model(obj).examples[0].registered[: len(rest_positions)], rest_positions, atol=1e-5)
    assert obj.parent not in (None, rig) and rig.data.pose_position == "POSE"
    obj.parent.pose.bones["Bone"].scale = 1, 1, 1
    ops.jump(example="blob2")
    for _ in range(2):
        ops.refit_bones()
    positions = get_world_positions(obj)
    tail = obj.parent.matrix_world @ obj.parent.pose.bones["Bone"].tail
    assert np.allclose(tail, positions[tip_index], atol=1e-3)
    obj.data.shape_keys.key_blocks["Poke"].value = 1
    assert np.linalg.norm(get_world_positions(obj)[tip_index] - positions[tip_index]) == pytest.approx(0.25, rel=0.05)
    obj.parent.pose.bones["Bone"].location.y = 1
    is_displaced = np.linalg.norm(get_world_positions(obj) - positions, axis=1)[: len(rest_positions)] > 0.5
    assert (is_displaced == (rest_positions[:, 0] > 0.5)).all()


@pytest.mark.parametrize("initial_surface", ["base", "model"])
def test_an_attached_object_stays_on_the_surface(addon, ops, blobs, initial_surface):
    obj = build_model_object(addon, blobs)
    ops.randomise(seed=3)
    vertex_indices = np.arange(0, 500, 7)
    data = addon.data.meshes.new("brow")
    data.from_pydata(
        get_world_positions(blobs[0] if initial_surface == "base" else obj)[vertex_indices].tolist(), [], []
    )
    brow = addon.data.objects.new("brow", data)
    addon.context.scene.collection.objects.link(brow)
    select_objects(addon, brow, obj)
    ops.attach()
    (attached_object,) = obj.children
    assert (attached_object == brow) == (initial_surface == "model") == bool(brow.data.shape_keys)
    for modify_model in (lambda: ops.randomise(seed=5), lambda: ops.remove_example(example="blob1")):
        modify_model()
        assert np.allclose(get_world_positions(attached_object), get_world_positions(obj)[vertex_indices], atol=2e-3)
