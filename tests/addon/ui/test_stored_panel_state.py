"""The panel state in a `.blend` file of an earlier release is restored, also after the file is saved again."""

from dataclasses import asdict

import numpy as np
import pytest
from stored_models import BPY_DIRECTORY_NAMES, VERSION_1_DIRECTORY, read_expected_json

from morphwright.core.rendering.settings import PictureSettings, SequenceSettings
from morphwright.core.settings import BuildSettings, WarpSettings

pytest.importorskip("bpy")
import bpy

from morphwright.addon.ui.build.pins import get_pin_position
from morphwright.addon.ui.common.settings_groups import read_settings


def assert_properties_match(actual, expected, location):
    """Assert that the RNA value `actual` has the values in `expected`. Properties that were added later are ignored."""
    if isinstance(actual, bpy.types.ID):
        assert {"id": actual.name} == expected, location
    elif isinstance(expected, dict):
        for name, value in expected.items():
            assert_properties_match(getattr(actual, name), value, f"{location}.{name}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), location
        for index, item in enumerate(expected):
            assert_properties_match(actual[index], item, f"{location}[{index}]")
    else:
        assert actual == expected, location


@pytest.mark.parametrize("is_resaved", [False, True], ids=["stored", "resaved"])
@pytest.mark.parametrize("directory_name", BPY_DIRECTORY_NAMES)
def test_properties_settings_and_pins_are_restored(addon, tmp_path, directory_name, is_resaved):
    path = VERSION_1_DIRECTORY / directory_name / "panel.blend"
    expected = read_expected_json(path)
    bpy.ops.wm.open_mainfile(filepath=str(path))
    if is_resaved:
        bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / path.name), relative_remap=False)
        bpy.ops.wm.open_mainfile(filepath=str(tmp_path / path.name))

    scene = bpy.context.scene
    for group_name, properties in expected["scene"].items():
        assert_properties_match(getattr(scene, group_name), properties, f"scene.{group_name}")
    for object_name, groups in expected["objects"].items():
        for group_name, properties in groups.items():
            group = getattr(bpy.data.objects[object_name], group_name)
            assert_properties_match(group, properties, f"{object_name}.{group_name}")

    settings_by_name = {
        "warp": read_settings(scene.morphwright.warp, WarpSettings),
        "build": read_settings(scene.morphwright.build, BuildSettings),
        "sequence": read_settings(scene.morphwright_render.sequence, SequenceSettings),
        "picture": read_settings(scene.morphwright_render.picture, PictureSettings),
    }
    for name, expected_settings in expected["settings"].items():
        assert expected_settings.items() <= asdict(settings_by_name[name]).items()

    positions = [[get_pin_position(pin.first), get_pin_position(pin.second)] for pin in scene.morphwright.pins]
    np.testing.assert_allclose(positions, expected["pin_world_positions"], atol=1e-5)
