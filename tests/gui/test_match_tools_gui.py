from scenes import select_objects
from shapes import create_blob, create_blob_model


def test_pins_and_the_brush_work_in_the_gui(addon, run_gui_scenario, tmp_path):
    from morphwright.addon.scene.models import model_to_object
    from morphwright.addon.scene.write import mesh_to_object

    scan = mesh_to_object(create_blob(1, 900), "blob1")
    scan.location.x = 4
    select_objects(addon, scan)
    addon.ops.morphwright.add_selected()
    select_objects(addon, model_to_object(create_blob_model(3, 600)))
    addon.ops.wm.save_as_mainfile(filepath=str(tmp_path / "scene.blend"), copy=True)
    assert run_gui_scenario("match_tools_scenario.py") == {
        "pin_count": 1,
        "is_changed_by_pin": True,
        "is_changed_by_relax": True,
        "is_relax_undone": True,
        "is_pin_undone": True,
    }
