import csv
import html
import json
import re
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from browser import create_chromium_command
from scipy.stats import norm
from shapes import create_blob, create_blob_model

from morphwright.core import Mesh
from morphwright.core.models.example import Example
from morphwright.core.models.pca_model import compute_pca_model
from morphwright.core.report.page import write_report
from morphwright.core.sliders.attributes import attribute_sliders

SPECIAL_NAMES = ["<b>bold</b>", "say \"a\" & 'b'", "=1+1", "</title></svg><i>", "Schädel"]
# Loads the report in an iframe, and prints a summary of its DOM as JSON.
INSPECTOR_HTML = """<iframe src="report.html" width="1100" onload="const page = this.contentDocument;
document.querySelector('pre').textContent = JSON.stringify({
  imageWidths: [...page.images].map(image => image.naturalWidth),
  markerCount: [...page.querySelectorAll('#examples circle')].filter(c => c.getBoundingClientRect().width > 0).length,
  cells: [...page.querySelectorAll('td')].map(cell => cell.textContent),
  title: page.title,
  unescapedElementCount: page.querySelectorAll('i, script, td b').length,
  requestCount: this.contentWindow.performance.getEntriesByType('resource').length,
})"></iframe><pre></pre>"""


def build_model_from_meshes(*meshes):
    return compute_pca_model(meshes[0], [Example(mesh.name, mesh.vertices, mesh.colours) for mesh in meshes])


def create_planar_landmarks(seed):
    return Mesh(create_blob(seed, 12).vertices * [1, 1, 0])


def create_grey_blob(intensity):
    return replace(create_blob(0, 100), colours=np.full((100, 3), intensity))


def read_score_rows(directory):
    return list(csv.DictReader((directory / "report-scores.csv").read_text(encoding="utf-8-sig").splitlines()))


@pytest.fixture(scope="module")
def report_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("report")
    model = create_blob_model(10, 300)
    examples = [replace(example, name=name) for example, name in zip(model.examples, SPECIAL_NAMES, strict=False)]
    model = replace(model, examples=(*examples, *model.examples[5:]))
    attributes = {"<i>age": model.scores[:, 0], "group": ["<i>", "b"] * 5}
    model = model.with_sliders(attribute_sliders(model, attributes))
    write_report(directory / "report.html", model, attributes, SPECIAL_NAMES[3], modes=2)
    return directory


def test_browser_renders_all_images_and_escapes_names(report_directory):
    inspector_path = report_directory / "inspector.html"
    inspector_path.write_text(INSPECTOR_HTML)
    flags = ["disable-gpu", "allow-file-access-from-files", "dump-dom"]
    command = create_chromium_command(report_directory / "profile", inspector_path.as_uri(), *flags)
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=300, check=True).stdout
    summary = json.loads(html.unescape(re.search("<pre>(.*)</pre>", dom)[1]))
    assert summary["imageWidths"] == [190] * (5 + 5 * 2 + 5 * 2)
    assert summary["markerCount"] == 20
    assert summary["unescapedElementCount"] == 0
    assert summary["requestCount"] == 0
    assert summary["title"] == SPECIAL_NAMES[3]
    assert {*SPECIAL_NAMES, "<i>age", "size (allometry)"} <= set(summary["cells"])


def test_csv_contains_scores_and_escapes_formulas(report_directory):
    rows = read_score_rows(report_directory)
    assert [row["name"] for row in rows[:3]] == [*SPECIAL_NAMES[:2], "'=1+1"]
    expected = create_blob_model(10, 300).scores[:, 1]
    np.testing.assert_allclose([float(row["mode 2"]) for row in rows], expected, atol=1e-5)


def test_log_likelihood_varies_between_examples(tmp_path):
    model = create_blob_model(8, 100)
    write_report(tmp_path / "report.html", model, modes=1)
    actual = [float(row["log likelihood"]) for row in read_score_rows(tmp_path)]
    leading_scores = model.scores[:, : np.argmax(model.shares.cumsum() >= 0.9) + 1]
    np.testing.assert_allclose(actual, norm.logpdf(leading_scores).sum(axis=1), rtol=1e-5)
    assert np.ptp(actual) > 1


def test_path_may_be_a_string(tmp_path):
    write_report(str(tmp_path / "report.html"), create_blob_model(3, 100), modes=1)
    assert sorted(path.name for path in tmp_path.glob("[!.]*")) == [
        "report-anova.csv",
        "report-scores.csv",
        "report.html",
    ]


def test_common_directory_is_stripped_from_example_names(tmp_path):
    names = ["/home/me/scans/a/1.ply", "/home/me/scans/ab/1.ply"]
    model = build_model_from_meshes(*(replace(create_blob(seed, 50), name=name) for seed, name in enumerate(names)))
    write_report(tmp_path / "report.html", model)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<td>ab/1.ply</td>" in page
    assert "scans/" not in page


@pytest.mark.parametrize(
    ("create_model", "expected_text"),
    [
        (lambda: build_model_from_meshes(*map(create_planar_landmarks, range(8))), "<path"),
        (lambda: build_model_from_meshes(*(Mesh(create_blob(seed, 12).vertices) for seed in range(8))), "<path"),
        (lambda: create_blob_model(2, 100), "Mode 1: 100.0%"),
        (lambda: create_blob_model(3, 100), "2 of 2 modes"),
        (lambda: build_model_from_meshes(create_blob(0, 100), create_blob(0, 100)), "does not vary"),
        (lambda: build_model_from_meshes(*map(create_grey_blob, (0.1, 0.2, 0.6))), "Mode 1"),
        (lambda: replace(create_blob_model(3, 100), examples=()), "Compactness"),
    ],
    ids=["2D", "3D", "two examples", "three examples", "identical examples", "colour only", "no examples"],
)
@pytest.mark.filterwarnings("error")
def test_report_of_edge_case_model_has_only_finite_values(tmp_path, create_model, expected_text):
    write_report(tmp_path / "report.html", create_model(), modes=2)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert expected_text in page
    assert not re.search(r"\b(nan|inf)\b", re.sub('src="[^"]*"', "", page))
