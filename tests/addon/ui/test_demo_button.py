import pytest

pytest.importorskip("bpy")
from morphwright.addon.ui.common.example_sources import get_example_source


def test_the_demo_lists_textured_animals_and_one_rig(addon):
    addon.ops.morphwright.add_demo()
    examples = addon.context.scene.morphwright.examples
    assert examples.keys() == ["Fox", "Giraffe", "Pig", "Tiger", "Dalmatian"]
    assert [item.name for item in examples if get_example_source(item).is_rigged] == ["Fox"]
    assert examples["Fox"].object.animation_data.action.name == "Trot"
    for name in examples.keys():  # noqa: SIM118
        nodes = addon.data.objects[name].active_material.node_tree.nodes
        assert "TEX_IMAGE" in {node.type for node in nodes}
