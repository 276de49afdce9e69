"""Place Pins and Relax, run from a script in background mode."""

import numpy as np
import pytest
from scenes import create_rigged_blob, get_world_positions, select_objects
from shapes import create_blob, create_blob_model

pytest.importorskip("bpy")
from morphwright.addon.scene.models import model_to_object, object_to_model
from morphwright.addon.scene.write import mesh_to_object
from morphwright.addon.ui.build.review import get_highlighted_example


def test_a_pin_and_the_brush_update_the_pinned_example(addon):
    ops = addon.ops.morphwright
    obj = model_to_object(create_blob_model(3, 600))
    scan = mesh_to_object(create_blob(2, 600), "blob2")
    scan.location.x = 5
    select_objects(addon, scan)
    positions = get_world_positions(scan)
    expected = positions[np.linalg.norm(positions - positions[300], axis=1).argsort()[4]]

    def compute_pin_error():
        return np.linalg.norm(object_to_model(obj).examples[2].registered[300] + scan.location - expected)

    ops.place_pins(first="blob2", first_place=expected, second=obj.name, second_place=get_world_positions(obj)[300])
    assert compute_pin_error() < 1e-4
    assert addon.context.active_object == obj
    assert get_highlighted_example(obj).source == "blob2"
    assert addon.context.scene.morphwright.pins[0].name.startswith("blob2: ")
    ops.remove_pin()
    ops.relax(position=expected, radius=1)
    assert compute_pin_error() > np.linalg.norm(positions[300] - expected) / 2


@pytest.mark.parametrize(("x", "expected_count"), [(0.0, 1), (0.1, 1), (0.6, 2)])
def test_mirror_does_not_double_a_pin_near_the_centre_line(addon, x, expected_count):
    names = []
    for y in (0, 5):
        addon.ops.mesh.primitive_uv_sphere_add(location=(0, y, 0))
        names.append(addon.context.active_object.name)
    state = addon.context.scene.morphwright
    state.mirror_pins = "X"
    z = np.sqrt(1 - x**2)
    addon.ops.morphwright.place_pins(first=names[0], first_place=(x, 0, z), second=names[1], second_place=(x, 5, z))
    assert len({pin.name for pin in state.pins}) == len(state.pins) == expected_count


@pytest.mark.parametrize(("rig_name", "expected"), [("Armature.001", "blob0"), ("Llama", "Llama")])
def test_a_rigged_example_does_not_take_a_default_name(addon, rig_name, expected):
    create_rigged_blob(addon)
    obj = addon.data.objects["blob0"]
    rig = obj.find_armature()
    rig.name = rig_name
    obj.parent = rig
    select_objects(addon, obj, rig)
    addon.ops.morphwright.add_selected()
    assert addon.context.scene.morphwright.examples.keys() == [expected]
