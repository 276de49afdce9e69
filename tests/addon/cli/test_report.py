"""`report --formula`, from landmark files and a table to the page and the CSV."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from landmark_sets import generate_shapes

from morphwright.addon import cli


def write_tps(path, shapes):
    rows = ("".join(f"{x} {y}\n" for x, y in shape) for shape in shapes)
    path.write_text("".join(f"LM={len(shapes[0])}\n{points}ID=s{index}\n" for index, points in enumerate(rows)))


def read_anova_columns(path):
    rows = list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))
    return {name: [row[name] for row in rows if row[name] != "NA"] for name in rows[0]}


@pytest.fixture
def report_arguments(tmp_path, monkeypatch, run_cli):
    """The arguments of a report on 12 specimens, whose table has a typing error in its last column."""
    monkeypatch.chdir(tmp_path)
    write_tps(Path("shapes.tps"), generate_shapes())
    run_cli("landmarks", "model", "shapes.tps", "-o", "model.npz")
    rows = [f"s{index};{index % 3};{index**2},5;{'mf'[index % 2]};{index or '1x'}\n" for index in range(11)]
    Path("table.csv").write_text("".join(["id;Site code;mass (g);=sex;length\n", *rows]))
    return ["report", "model.npz", "--attributes", "table.csv", "--modes", "1", "-o", "page.html"]


def test_plethodon_table_matches_geomorph(dataset_directory, tmp_path, monkeypatch, run_cli):
    monkeypatch.chdir(tmp_path)
    dataset = json.loads((dataset_directory / "landmarks" / "plethodon.json").read_text())
    write_tps(Path("plethodon.tps"), dataset["coords"])
    labels = zip(dataset["labels"]["species"], dataset["labels"]["site"], strict=True)
    rows = [f"s{index},{species},{site}\n" for index, (species, site) in enumerate(labels)]
    Path("table.csv").write_text("".join(["id,species,site\n", *reversed(rows)]))

    run_cli("landmarks", "model", "plethodon.tps", "-o", "model.npz")
    run_cli("report", "model.npz", "--attributes", "table.csv", "--formula", "species * site", "-o", "page.html")

    columns = read_anova_columns(Path("page-anova.csv"))
    assert columns["term"] == ["species", "site", "species:site", "Residuals", "Total"]
    assert columns["Df"] == ["1", "1", "1", "36", "39"]
    assert columns["p"] == ["0.001"] * 3
    np.testing.assert_allclose(np.array(columns["F"], float), [14.544, 32.000, 15.352], atol=6e-4)
    assert float(columns["SS"][-1]) == pytest.approx(0.196940, abs=5e-7)
    page = Path("page.html").read_text(encoding="utf-8")
    for cell in ("14.544", "32.000", "15.352", "0.196940", "36.743%"):
        assert f"<td>{cell}</td>" in page


def test_formula_reads_only_its_columns_and_names_omitted_examples(report_arguments, capfd):
    assert cli.run_cli([*report_arguments, "--formula", "'=sex' + factor(site code) + log('mass (g)') + size"]) == 0
    captured = capfd.readouterr()
    assert captured.out.split() == ["page.html", "page-scores.csv", "page-anova.csv"]
    assert "1 of 12 examples have missing values: s11" in captured.err
    columns = read_anova_columns(Path("page-anova.csv"))
    assert columns["term"] == ["'=sex", "factor(site code)", "log(mass (g))", "size", "Residuals", "Total"]
    assert columns["Df"] == ["1", "2", "1", "1", "5", "10"]


@pytest.mark.parametrize(
    ("formula", "expected_message"),
    [
        ("sight code", "table.csv: has no column 'sight code'; it has 'Site code', "),
        ("length", "table.csv: line 2: '1x' in length is not a number"),
        ("site code *", "expected a name, got the end"),
        ("open('created', 'w')", "'open' is not the function log or factor"),
    ],
)
def test_invalid_formula_writes_nothing(report_arguments, run_expecting_error, formula, expected_message):
    assert expected_message in run_expecting_error(*report_arguments, "--formula", formula)
