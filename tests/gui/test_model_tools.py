from shapes import create_blob, create_blob_model

from morphwright.core.formats.mesh.ply import write_ply


def test_drag_match_and_report_work_in_the_gui(run_gui_scenario, tmp_path):
    create_blob_model(12, 600).save(tmp_path / "model.npz")
    write_ply(tmp_path / "scan.ply", create_blob(40, 900))
    rows = "".join(f"blob{index},{20 + index}\n" for index in range(12))
    (tmp_path / "attributes.csv").write_text("name,age\n" + rows)
    result = run_gui_scenario("model_tools_scenario.py")
    assert max(result["pixel_errors"]) < 2
    assert result["handle_is_on_dragged_vertex"] == [True]
    assert result["objects"] == ["model", "scan", "scan Matched"]
    assert "<td>age</td>" in (tmp_path / "report.html").read_text(encoding="utf-8")
