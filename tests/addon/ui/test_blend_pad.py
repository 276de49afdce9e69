"""The blend pad's operators, the thumbnails, and the visibility of the sidebar's sections."""

import numpy as np
import pytest
from scenes import select_objects
from shapes import create_blob, create_blob_model

pytest.importorskip("bpy")
from morphwright.addon.scene.models import model_to_object
from morphwright.addon.scene.sliders import get_example_keys, get_mode_keys, set_sliders
from morphwright.addon.scene.write import mesh_to_object
from morphwright.addon.ui.common.base import SIDEBAR_TAB
from morphwright.addon.ui.model import thumbnails
from morphwright.addon.ui.model.blend_pad import list_pad_examples, read_pad_position

MODEL = create_blob_model(5, 100)


@pytest.fixture
def model_object(addon):
    obj = model_to_object(MODEL)
    select_objects(addon, obj)
    return obj


def get_weights(obj):
    return [key.value for key in get_example_keys(obj)]


def list_visible_sections(blender):
    panels = (getattr(blender.types, name) for name in dir(blender.types) if name.startswith("MORPHWRIGHT_PT_"))
    sections = sorted((panel for panel in panels if panel.bl_category == SIDEBAR_TAB), key=lambda cls: cls.bl_order)
    return [panel.bl_label for panel in sections if not hasattr(panel, "poll") or panel.poll(blender.context)]


def test_blend_replaces_the_variations_by_weights_that_sum_to_one(addon, model_object):
    set_sliders(model_object, [1, -1])
    addon.ops.morphwright.blend(position=(0.3, -0.2))
    assert sum(get_weights(model_object)) == pytest.approx(1, abs=1e-4)
    assert read_pad_position(model_object) == pytest.approx(0.3 - 0.2j, abs=1e-4)
    assert not any(key.value for key in get_mode_keys(model_object))
    addon.ops.morphwright.blend(position=(0, 5))
    assert get_weights(model_object) == [1, 0, 0, 0, 0]


@pytest.mark.parametrize("uses_auto_keying", [False, True])
def test_blend_changes_keyframes_only_with_auto_keying(addon, model_object, uses_auto_keying):
    scene = addon.context.scene
    addon.ops.morphwright.jump(example=MODEL.examples[2].name)
    addon.ops.morphwright.keyframe()
    scene.frame_set(10)
    scene.tool_settings.use_keyframe_insert_auto = uses_auto_keying
    addon.ops.morphwright.blend(position=(0, 1))
    scene.frame_set(1)
    assert get_weights(model_object) == [0, 0, 1, 0, 0]
    scene.frame_set(10)
    assert get_weights(model_object) == ([1, 0, 0, 0, 0] if uses_auto_keying else [0, 0, 1, 0, 0])


def test_the_pad_keeps_at_least_two_examples(addon, model_object):
    names = [example.name for example in MODEL.examples]
    for name in (names[0], names[2], names[3]):
        addon.ops.morphwright.toggle_pad_example(example=name)
    with pytest.raises(RuntimeError, match="at least 2 examples"):
        addon.ops.morphwright.toggle_pad_example(example=names[1])
    assert [slider.source for slider in list_pad_examples(model_object)] == [names[1], names[4]]
    addon.ops.morphwright.blend()
    assert get_weights(model_object) == [0, 0.5, 0, 0, 0.5]


def test_reset_takes_one_slider(addon, model_object):
    set_sliders(model_object, [1, -1])
    addon.ops.morphwright.reset(slider="Mode 1")
    assert [key.value for key in get_mode_keys(model_object)[:2]] == [0, -1]


def test_thumbnails_are_rendered_once_and_outside_the_redraw(model_object):
    names = [example.name for example in MODEL.examples]
    assert thumbnails.get_thumbnail(model_object, names[0]) is None
    assert len(list(iter(thumbnails.render_next_thumbnail, None))) == len(names)
    first, second = (thumbnails.get_thumbnail(model_object, name).pixels for name in names[:2])
    assert 0.2 < first[3::4].mean() < 0.9
    assert not np.array_equal(first, second)
    assert thumbnails.render_next_thumbnail() is None


def test_a_section_is_visible_only_when_it_can_act(addon, model_object):
    scan = mesh_to_object(create_blob(1, 100), "Scan")
    assert list_visible_sections(addon) == ["Make a Model", "Shape", "Export"]
    select_objects(addon, scan, model_object)
    assert list_visible_sections(addon) == ["Make a Model", "Shape", "Morph Shot", "Wrap a Scan", "Export"]
    select_objects(addon, scan)
    assert list_visible_sections(addon) == ["Make a Model", "Export"]
    addon.data.batch_remove([scan, model_object])
    assert list_visible_sections(addon) == ["Make a Model"]
