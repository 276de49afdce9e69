from shapes import create_blob_model


def test_render_is_cancelled_by_escape_and_resumes_from_existing_frames(run_gui_scenario, tmp_path):
    create_blob_model(2, 200).save(tmp_path / "model.npz")
    expected = {"is_cancelled": True, "is_resumed": True, "frame_count": 48, "objects": ["model"]}
    assert run_gui_scenario("rendering_scenario.py") == expected
