"""Model objects in the `.blend` files of earlier releases work without the add-on, also after they are saved again."""

import numpy as np
import pytest
from scenes import get_evaluated_colours, get_world_positions
from stored_models import (
    BPY_DIRECTORY_NAMES,
    VERSION_1_DIRECTORY,
    assert_matches_description,
    get_pyramid_path,
    read_expected_arrays,
    read_expected_json,
)

from morphwright.addon.scene.sliders import find_keys, get_model_summary, set_sliders
from morphwright.core.models import schema

BLEND_FILES = [
    f"{directory}/{name}.blend"
    for directory in BPY_DIRECTORY_NAMES
    for name in ("coloured", "textured", "named", "rigged")
]


@pytest.fixture(params=[False, True], ids=["stored", "resaved"])
def open_model_object(request, blender, tmp_path):
    """A function that opens a version 1 `.blend`, optionally saves and reopens it, and returns its model object."""
    assert not hasattr(blender.types.Scene, "morphwright"), "the add-on must not be registered"

    def open_file(path):
        blender.ops.wm.open_mainfile(filepath=str(path))
        if request.param:
            blender.ops.wm.save_as_mainfile(filepath=str(tmp_path / path.name))
            blender.ops.wm.open_mainfile(filepath=str(tmp_path / path.name))
        return blender.data.objects[read_expected_json(path)["blender"]["object"]]

    return open_file


def set_key_values(obj, values_by_name):
    for name, value in values_by_name.items():
        obj.data.shape_keys.key_blocks[name].value = value


def describe_object(bpy, obj):
    """Return the structure of `obj` and its file, as in the `blender` entry of an `.expected.json` file."""
    return {
        "object": obj.name,
        "objects": sorted(bpy.data.objects.keys()),
        "parent": obj.parent and obj.parent.name,
        "shape_keys": [[key.name, key.slider_min, key.slider_max] for key in obj.data.shape_keys.key_blocks],
        "modifiers": [[modifier.name, modifier.type] for modifier in obj.modifiers],
        "materials": [material.name for material in obj.data.materials],
        "uv_layers": obj.data.uv_layers.keys(),
        "attributes": {
            attribute.name: [attribute.domain, attribute.data_type]
            for attribute in obj.data.attributes
            if not attribute.name.startswith(".")
        },
        "vertex_groups": obj.vertex_groups.keys(),
        "images": {image.name: [*image.size, image.packed_file is not None] for image in bpy.data.images},
        "actions": bpy.data.actions.keys(),
    }


@pytest.mark.parametrize("version", range(1, schema.VERSION + 1))
def test_sliders_of_each_format_version_move_the_vertices(blender, version):
    blender.ops.wm.open_mainfile(filepath=str(get_pyramid_path(version, ".blend")))
    obj = blender.context.object
    set_sliders(obj, np.array([1.5]))
    evaluated = obj.evaluated_get(blender.context.evaluated_depsgraph_get())
    assert tuple(evaluated.data.vertices[4].co) == (0, 0, 3.5)


@pytest.mark.parametrize("relative_path", BLEND_FILES)
def test_object_has_the_expected_datablocks_and_stored_model(blender, open_model_object, relative_path):
    from morphwright.addon.scene.models import object_to_model

    path = VERSION_1_DIRECTORY / relative_path
    expected = read_expected_json(path)
    del expected["blender"]["key_values"]
    obj = open_model_object(path)
    assert describe_object(blender, obj) == expected["blender"]
    assert_matches_description(object_to_model(obj), expected["model"])

    summary = get_model_summary(obj)
    assert [record.fit for record in summary.examples] == [example["fit"] for example in expected["model"]["examples"]]
    expected_key_names = [name for name, _, _ in expected["blender"]["shape_keys"] if name not in ("Basis", "Tall")]
    assert [key.name for key in find_keys(obj, summary.sliders)] == expected_key_names


@pytest.mark.parametrize("relative_path", BLEND_FILES)
def test_shape_keys_give_the_expected_vertices_and_colours(blender, open_model_object, relative_path):
    path = VERSION_1_DIRECTORY / relative_path
    expected = read_expected_arrays(path)
    obj = open_model_object(path)
    set_key_values(obj, read_expected_json(path)["blender"]["key_values"])
    blender.context.scene.frame_set(1)
    np.testing.assert_allclose(get_world_positions(obj), expected["evaluated_vertices"], atol=1e-5)
    np.testing.assert_allclose(get_evaluated_colours(obj), expected["evaluated_colors"], atol=1e-5)


@pytest.mark.parametrize("directory_name", BPY_DIRECTORY_NAMES)
def test_rig_has_the_expected_bone_weights_and_animation(blender, open_model_object, directory_name):
    path = VERSION_1_DIRECTORY / directory_name / "rigged.blend"
    expected = read_expected_arrays(path)
    obj = open_model_object(path)
    bone = obj.parent.data.bones["Bone"]
    np.testing.assert_allclose([bone.head_local, bone.tail_local], expected["bone_head_and_tail"], atol=1e-5)

    weights = np.zeros((len(obj.data.vertices), len(obj.vertex_groups)))
    for vertex in obj.data.vertices:
        for membership in vertex.groups:
            weights[vertex.index, membership.group] = membership.weight
    np.testing.assert_allclose(weights, expected["vertex_group_weights"], atol=1e-5)

    set_key_values(obj, read_expected_json(path)["blender"]["key_values"])
    blender.context.scene.frame_set(10)
    np.testing.assert_allclose(get_world_positions(obj), expected["evaluated_vertices_frame_10"], atol=1e-5)
