import numpy as np
import pytest
import trimesh
from scenes import (
    create_coloured_model,
    create_cube,
    create_model_from_mesh,
    create_textured_material,
    get_evaluated_colours,
    get_world_positions,
    select_objects,
)

from morphwright.core.errors import InputError
from morphwright.core.geometry.colour import to_linear

pytest.importorskip("bpy")
from morphwright.addon.scene.materials import collect_materials
from morphwright.addon.scene.models import compute_model_to_world, model_to_object, object_to_model, replace_model
from morphwright.addon.scene.read import object_to_mesh
from morphwright.addon.scene.sliders import get_mode_keys, get_slider_values, set_sliders
from morphwright.core.models.update import remove_example


def get_edge_attributes(data):
    creases = [item.value for item in data.attributes["crease_edge"].data]
    return {edge.key: (edge.use_edge_sharp, edge.use_seam, creases[edge.index]) for edge in data.edges}


def test_model_preserves_quads_uvs_materials_edge_attributes_and_corner_colours(blender):
    base = create_cube(blender)
    model = create_model_from_mesh(object_to_mesh(base))
    obj = model_to_object(model, "Model", collect_materials([base]))
    for data in (base.data, obj.data):
        assert [(face.vertices[:], face.material_index, face.use_smooth) for face in data.polygons] == [
            (face.vertices[:], face.material_index, False) for face in base.data.polygons
        ]
    assert [uv.vector[:] for uv in obj.data.uv_layers[0].uv] == [uv.vector[:] for uv in base.data.uv_layers[0].uv]
    assert get_edge_attributes(obj.data) == get_edge_attributes(base.data)
    assert not base.data.materials["Red"].node_tree.nodes["Principled BSDF"].inputs["Base Color"].links
    set_sliders(obj, [1, -1])
    is_top = np.repeat([polygon.material_index == 1 for polygon in obj.data.polygons], 4)
    assert (get_evaluated_colours(obj)[is_top, 2] == 0).all() and (get_evaluated_colours(obj)[~is_top, 0] == 0).all()
    assert np.allclose(get_evaluated_colours(obj), model.instance([1, -1]).colours, atol=1e-5)


def test_modifiers_transforms_mirroring_and_instances_are_applied(blender):
    first = create_cube(blender)
    second = create_cube(blender)
    first.modifiers.new("", "ARRAY").relative_offset_displace = (2, 0, 0)
    second.location = (0, 5, 0)
    second.scale = (-2, 1, 1)
    instancer = blender.data.objects.new("instance", None)
    instancer.instance_type = "COLLECTION"
    instancer.instance_collection = blender.data.collections.new("")
    instancer.instance_collection.objects.link(blender.data.objects.new("inner", first.data))
    instancer.location.z = 7
    blender.context.scene.collection.objects.link(instancer)
    mesh = object_to_mesh([first, second, instancer])
    assert np.allclose(mesh.vertices[:24], np.vstack([get_world_positions(first), get_world_positions(second)]))
    assert mesh.vertices[24:].mean(axis=0).tolist() == [0, 0, 7]
    assert trimesh.Trimesh(mesh.vertices, mesh.faces).volume == pytest.approx(8 + 8 + 16 + 8)
    is_red = mesh.colours[mesh.face_colour_indices][:, :, 0].mean(axis=1) == 1
    assert (is_red == (mesh.face_normals[:, 2] > 0.5)).all()


def test_colour_comes_from_a_texture_or_else_an_attribute(blender):
    blender.ops.mesh.primitive_plane_add()
    obj = blender.context.active_object
    assert object_to_mesh(obj).colours is None
    for index, item in enumerate(obj.data.color_attributes.new("paint", "FLOAT_COLOR", "POINT").data):
        item.color = (index / 4, 0, 0, 1)
    assert object_to_mesh(obj).colours[:, 0].tolist() == [0, 0.25, 0.5, 0.75]
    pixels = np.array([[[51, 0, 0], [0, 102, 0]], [[0, 0, 153], [204, 204, 204]]]) / 255
    obj.data.materials.append(create_textured_material(blender, "image", pixels))
    assert np.allclose(object_to_mesh(obj).colours, to_linear(pixels).reshape(4, 3), atol=1e-5)


def test_colour_discontinuity_across_split_vertices_keeps_corner_colours(blender):
    obj = create_cube(blender)
    obj.modifiers.new("", "EDGE_SPLIT")
    obj.modifiers.new("", "TRIANGULATE")
    assert object_to_mesh(obj).has_corner_colours


def test_model_is_intact_after_renaming_duplicating_saving_and_appending(blender, tmp_path):
    model = create_coloured_model()
    obj = model_to_object(model)
    obj.name = "Renamed"
    obj.data.name = "Renamed Mesh"
    get_mode_keys(obj)[1].name = 'Wide "nose"'
    select_objects(blender, obj)
    obj.active_shape_key_index = 2
    blender.ops.object.shape_key_move(type="DOWN")
    blender.ops.object.duplicate()
    duplicate = blender.context.active_object
    set_sliders(duplicate, [0, 2])
    assert duplicate.data.shape_keys.key_blocks['Wide "nose"'].value == 2
    assert np.allclose(get_evaluated_colours(obj), model.mean.colours, atol=1e-5)
    blender.data.objects.remove(obj)
    blender.ops.wm.save_as_mainfile(filepath=str(tmp_path / "a.blend"))
    blender.ops.wm.read_homefile(use_empty=True)
    blender.ops.wm.append(directory=str(tmp_path / "a.blend" / "Object"), filename="Renamed.001")
    duplicate = blender.data.objects["Renamed.001"]
    assert get_slider_values(duplicate) == [0, 2, 0]
    assert np.array_equal(object_to_model(duplicate).modes, model.modes)
    assert np.allclose(get_evaluated_colours(duplicate), model.instance([0, 2]).colours, atol=1e-5)


def test_replace_model_preserves_names_keyframes_and_applied_transform(blender):
    model = create_coloured_model(example_count=5)
    obj = model_to_object(model)
    key = get_mode_keys(obj)[0]
    key.name = "Fat"
    key.value = 1
    key.keyframe_insert("value", frame=1)
    obj.location = (1, 2, 3)
    obj.rotation_euler = (0.5, 0, 1)
    obj.scale = (2, 2, 2)
    select_objects(blender, obj)
    model_to_world = compute_model_to_world(obj, model)
    blender.ops.object.transform_apply()
    assert np.allclose(compute_model_to_world(obj, model), model_to_world, atol=1e-5)
    reduced_model = remove_example(model, 2)
    replace_model(obj, reduced_model)
    key.value = 0
    blender.context.scene.frame_set(2)
    assert obj.data.shape_keys.key_blocks.keys() == [
        "Basis",
        "Fat",
        "Mode 2",
        "Mode 3",
        "blob0",
        "blob1",
        "blob3",
        "blob4",
    ]
    expected = reduced_model.instance([1]).vertices @ model_to_world[:3, :3].T + model_to_world[:3, 3]
    assert np.allclose(get_world_positions(obj), expected, atol=1e-4)
    assert np.allclose(get_evaluated_colours(obj), reduced_model.instance([1]).colours, atol=1e-5)
    assert len(blender.data.texts) == len(blender.data.node_groups) == 1


def test_topology_edit_is_detected_with_unchanged_element_counts(blender):
    obj = model_to_object(create_coloured_model())
    obj.data.polygons[0].flip()
    with pytest.raises(InputError, match="Model: its topology was edited"):
        object_to_model(obj)
