import json
import re
from dataclasses import replace

import numpy as np
import pytest
from landmark_sets import generate_shapes
from shapes import create_blob

from morphwright.core.errors import InputError
from morphwright.core.formats.landmarks import (
    WRITABLE_LANDMARK_SUFFIXES,
    pin_meshes,
    read_landmarks,
    read_pins,
    write_landmarks,
)
from morphwright.core.formats.landmarks.labels import read_labels
from morphwright.core.formats.landmarks.pins import to_specimen_frame
from morphwright.core.formats.tables.table import read_table, write_table
from morphwright.core.geometry.mesh import Mesh, PolygonData
from morphwright.core.landmarks.distribution import build_landmark_model
from morphwright.core.landmarks.specimens import Landmarks, Specimen
from morphwright.core.landmarks.superimpose import superimpose
from morphwright.core.notices import collect_notices

NAN = np.nan
POINTS = [[1.5, -2.25, 3], [1300.5, 5, 6], [7, 8, 9.75]]
ROWS = "1.5 -2.25 3\n1300.5 5 6\n7 8 9.75\n"
FCSV_HEADER = "# CoordinateSystem = {}\n# columns = id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID\n"
VERTEX_INDICES = [3, 90, 170, 260, 290]


def format_point_lines(pattern, points=POINTS):
    return "".join(pattern.format(*point, name=name) + "\n" for name, point in zip("abcde", points, strict=False))


def make_fcsv(points, space="LPS", extra=""):
    return FCSV_HEADER.format(space) + format_point_lines("n,{},{},{},0,0,0,1,1,1,0,{name},," + extra, points)


def make_markups_json(points, **fields):
    control_points = [{"position": list(point)} for point in points]
    return json.dumps({"markups": [{"type": "Fiducial", "controlPoints": control_points, **fields}]})


SAMPLE_FILES = {
    "a.tps": f"LM3=3\n{ROWS}ID=a\n",
    "a.txt": f"[Individuals]\n1\n[landmarks]\n3\n[dimensions]\n3\n[names]\na\n[rawpoints]\n'#1\n{ROWS}",
    "a.pts": "Version 1.0\n3\n" + format_point_lines("{name}   {} {} {}  "),
    "a.pp": "<PickedPoints>\n"
    + format_point_lines('<point z="{2}" name="{name}" x="{0}" y="{1}"/>')
    + "</PickedPoints>",
    "a.nts": '" a comment\n1 1L 9 0 dim=3\na\n' + ROWS,
    "single.nts": "1 3B 3 1 -999\n" + format_point_lines("{name} {} {} {}"),
    "stereomorph.txt": "<shapes type=list>\n<landmarks type=matrix rownames=TRUE colnames=FALSE nrow=3 ncol=3 >\n"
    + format_point_lines("\t{name}\t{}\t{}\t{}")
    + "</landmarks>\n</shapes>\n",
    "a.fcsv": make_fcsv(POINTS),
    "a.mrk.json": make_markups_json(POINTS),
    "a.csv": "name,x,y,z\n" + format_point_lines("{name},{},{},{}"),
    "bare.csv": format_point_lines("{},{},{}"),
    "spaces.txt": ROWS,
    "wide.csv": "id,x1,y1,z1,x2,y2,z2,x3,y3,z3\na," + ",".join(ROWS.split()),
}


def use_decimal_commas(text):
    """Return `text` with decimal commas and semicolon separators."""
    return re.sub(r"(?<=\d)\.(?=\d)", ",", text.replace(",", ";"))


TEXT_VARIANTS = {
    "unchanged": str,
    "windows": lambda text: "\N{BYTE ORDER MARK}" + text.replace("\n", "\r\n"),
    "classic mac": lambda text: text.replace("\n", "\r"),
    "blank lines": lambda text: "\n" + text.replace("\n", " \n\n"),
    "markdown": lambda text: f"```text\n{text}\n```\n",
    "upper case": str.upper,
    "decimal commas": use_decimal_commas,
    "title": lambda text: f"The skulls of 2024\n\n{text}",
    "padded": lambda text: text.replace("\n", ",,\n" if "," in text else "\t\t\n"),
}


@pytest.fixture
def write_file(tmp_path):
    def write_text(name, text):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return write_text


@pytest.mark.parametrize(
    ("name", "variant"),
    [
        (name, variant)
        for name in SAMPLE_FILES
        for variant in list(TEXT_VARIANTS)[: 5 if name.endswith(".json") else 7 if name.endswith(".pp") else None]
    ],
)
def test_text_variants_give_the_same_points(write_file, name, variant):
    path = write_file(name.upper() if variant == "upper case" else name, TEXT_VARIANTS[variant](SAMPLE_FILES[name]))
    np.testing.assert_array_equal(read_landmarks(path).points, [POINTS])


@pytest.mark.parametrize("suffix", WRITABLE_LANDMARK_SUFFIXES)
@pytest.mark.parametrize("dimension_count", [2, 3])
def test_landmarks_round_trip_with_missing_points(tmp_path, suffix, dimension_count):
    shapes = generate_shapes(3, 4, dimension_count)
    names = ("=nasion", 'é,"<b>', "chin", "inion")
    shapes[1, 2] = NAN
    shapes[2, 0] = -1
    specimens = tuple(Specimen(name, points, names) for name, points in zip(["Ape 1", "b", "c"], shapes, strict=True))
    actual = read_landmarks(write_landmarks(tmp_path / f"out{suffix}", Landmarks(specimens)))
    np.testing.assert_allclose(actual.points[..., :dimension_count], shapes, atol=1e-11)
    assert actual.specimen_names == ["Ape 1", "b", "c"]
    if suffix not in (".tps", ".txt") and (suffix, dimension_count) != (".pts", 2):
        assert actual.landmark_names == names


def test_missing_tps_landmarks_are_detected_before_scaling(write_file):
    actual = read_landmarks(write_file("a.tps", "LM=4\n-1 -1\n10 20\n-1.00000 -1.00000\nNA NA\nSCALE=0.5\n"))
    np.testing.assert_array_equal(actual.points[0], [[NAN, NAN], [5, 10], [NAN, NAN], [NAN, NAN]])


def test_negative_tps_coordinates_are_kept(write_file):
    path = write_file("a.tps", "LM=3\n-3 -4\n-1 2\n-1 -1\n")
    np.testing.assert_array_equal(read_landmarks(path).points[0], [[-3, -4], [-1, 2], [NAN, NAN]])
    np.testing.assert_array_equal(read_landmarks(path, keep_negatives=True).points[0, 2], [-1, -1])


def test_empty_tps_scale_keeps_pixels_and_prevents_size_comparison(write_file):
    actual = read_landmarks(write_file("a.tps", "LM=2\n1 2\n3 4\nID=a\nSCALE=\nLM=2\n1 2\n3 4\nID=b\nSCALE=2\n"))
    np.testing.assert_array_equal(actual.points, [[[1, 2], [3, 4]], [[2, 4], [6, 8]]])
    with pytest.raises(InputError, match="specimen a has no SCALE"):
        superimpose(actual, scale=False)


def test_tps_accepts_decimal_commas_in_coordinates_curves_and_scale(write_file):
    text = 'LM=2\n1,5 2,5\n"3,0 4,0"\nCURVES=1\nPOINTS=2\n0,5 1\n2 2,5\nIMAGE=C:\\fish\\f 1.JPG\nSCALE=2,0\n'
    (specimen,) = read_landmarks(write_file("a.tps", text)).specimens
    assert (specimen.name, specimen.points.tolist()) == ("f 1", [[3, 5], [6, 8]])
    assert specimen.curves[0].tolist() == [[1, 2], [4, 5]]


def test_removed_landmarks_are_absent_from_specimens_mean_and_wireframe():
    landmarks = Landmarks.of(generate_shapes(5, 6)).with_wireframe_lines([[0, 1, 2, 3, 4, 5]])
    subset = landmarks.remove_landmarks(landmarks.parse_landmark_indices("2, 6"))
    model = build_landmark_model(subset)
    assert subset.landmark_names == ("1", "3", "4", "5")
    np.testing.assert_array_equal(subset.points, landmarks.points[:, [0, 2, 3, 4]])
    assert len(model.mean.vertices) == 4
    assert model.mean.layout.edges.tolist() == [[1, 2], [2, 3]]


def test_undeclared_slicer_5_columns_give_the_position_status(write_file):
    text = make_fcsv(POINTS, extra=",2,0").replace("b,,,2,0", '"b, left",,,0,0')
    actual = read_landmarks(write_file("a.fcsv", text))
    np.testing.assert_array_equal(actual.points[0], [POINTS[0], [NAN] * 3, POINTS[2]])
    assert actual.landmark_names == ("a", "b, left", "c")


@pytest.mark.parametrize("space", ["RAS", "LPS", "0", "1"])
@pytest.mark.parametrize("axis_signs", [[1, 1, 1], [-1, -1, 1]])
def test_slicer_landmarks_are_converted_to_a_mesh_in_ras_or_lps(write_file, space, axis_signs):
    mesh = create_blob(0, 300)
    path = write_file("a.fcsv", make_fcsv(mesh.vertices[VERTEX_INDICES] * axis_signs, space))
    np.testing.assert_allclose(read_pins(path, mesh), mesh.vertices[VERTEX_INDICES])


def test_ras_and_lps_files_are_converted_to_one_frame(write_file):
    paths = (
        write_file("a.mrk.json", make_markups_json(POINTS)),
        write_file("b.fcsv", make_fcsv(np.multiply(POINTS, [-1, -1, 1]), "0")),
    )
    np.testing.assert_array_equal(read_landmarks(paths).points, [POINTS, POINTS])


@pytest.mark.parametrize("unit", [1, 1000])
def test_micrometre_landmarks_are_converted_to_the_mesh_units(write_file, unit):
    mesh = create_blob(0, 300)
    path = write_file("a.mrk.json", make_markups_json(1000 * mesh.vertices[VERTEX_INDICES], coordinateUnits="um"))
    (specimen,) = read_landmarks(path).specimens
    scaled_mesh = mesh.with_vertices(mesh.vertices * unit)
    np.testing.assert_allclose(specimen.points, mesh.vertices[VERTEX_INDICES])
    np.testing.assert_allclose(read_pins(path, scaled_mesh), scaled_mesh.vertices[VERTEX_INDICES])
    np.testing.assert_allclose(to_specimen_frame(path, specimen, scaled_mesh).vertices, mesh.vertices)


def test_wrap_triangle_indices_refer_to_a_fan_triangulation(write_file):
    layout = PolygonData.from_polygons(np.array([4]), np.arange(4))
    corners = np.array([[0.0, 0, 0], [4, 0, 0], [4, 4, 1], [0, 4, 0]])
    non_fan_triangles = np.array([[0, 1, 3], [1, 2, 3]])
    quad = Mesh(corners, non_fan_triangles, layout=replace(layout, triangles=non_fan_triangles))
    actual = read_landmarks(write_file("a.txt", '{"tip": [1, 0.5, 0.25], "root": [0, 0, 1]}'), quad)
    assert (actual.landmark_names, actual.points[0].tolist()) == (("tip", "root"), [[1, 2, 0.25], [4, 0, 0]])


def test_pins_are_assigned_to_meshes_and_paired_by_name(write_file, tmp_path):
    meshes = [create_blob(seed, 300) for seed in range(3)]
    write_file("blob0.csv", "name,x,y,z\n" + format_point_lines("{name},{},{},{}", meshes[0].vertices[VERTEX_INDICES]))
    lines = format_point_lines("{name},{},{},{}", meshes[2].vertices[VERTEX_INDICES]).splitlines()
    write_file("BLOB2.csv", "\n".join(["name,x,y,z", *lines[:0:-1]]).upper())
    first, second, third = pin_meshes(meshes, [tmp_path])
    np.testing.assert_allclose(first.pins, meshes[0].vertices[VERTEX_INDICES])
    assert second.pins is None
    np.testing.assert_allclose(third.pins, [[NAN] * 3, *meshes[2].vertices[VERTEX_INDICES[1:]]])


def test_tps_files_with_duplicate_ids_use_their_file_stems(write_file, tmp_path):
    for name in ("pike", "carp"):
        write_file(f"{name}.tps", f"LM3=3\n{ROWS}ID=0\n")
    assert read_landmarks(tmp_path).specimen_names == ["carp", "pike"]


def test_top_and_bottom_image_origins_cannot_be_mixed(write_file):
    paths = write_file("a.tps", "LM=1\n1 2\n"), write_file("b.pts", "version: 1\nn_points: 1\n{\n1 2\n}\n")
    assert read_landmarks(paths[1]).points.tolist() == [[[0, 1]]]
    with pytest.raises(InputError, match="specimen b measures y from the top"):
        read_landmarks(paths)


@pytest.mark.parametrize(
    "text",
    [
        "name,x,y,z\n,mm,mm,mm\n" + format_point_lines("{name},{},{},{}") + "Total,1309,10.75,18.75\n",
        "Z (mm)\tLabel\tX (mm)\tY (mm)\n" + format_point_lines("{2}\t{name}\t{0}\t{1}"),
        'x,y,z\n1.5,-2.25,3\n"1,300.5",5,6\n7,8,9.75\n',
        "name,x_mm,y_mm,z_mm\n" + format_point_lines("{name},{},{},{}"),
        "z3,y3,x3,z2,y2,x2,z1,y1,x1\n" + ",".join(ROWS.split()[::-1]),
    ],
)
def test_spreadsheet_units_totals_and_column_orders_are_accepted(write_file, text):
    np.testing.assert_array_equal(read_landmarks(write_file("a.csv", text)).points, [POINTS])


def test_row_index_column_is_not_a_coordinate(write_file):
    text = "".join(f"{row},{row % 2},7,2.5\n" for row in range(1, 6))
    assert read_landmarks(write_file("a.csv", text)).points[0, 2].tolist() == [1, 7, 2.5]
    with pytest.raises(InputError, match="add a header"):
        read_landmarks(write_file("a.csv", text.replace(",2.5", "")))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        (
            "a.tps",
            "LM=1\n1 2\nID=a\nLM=2\n1 2\n3 4\nID=b\nLM=1\n1 2\nID=c\n",
            "specimen b has 2 landmarks, but a has 1",
        ),
        ("a.tps", "LM=3\n1 2\n3 4\nID=b\n", "specimen b has 2 lines of points"),
        ("a.tps", "LM=1\n1 2\nID=a\n3 4\nID=b\n", "line 4: has coordinates with no LM="),
        ("a.tps", "LM=2\n1 2\n3 x\n", "line 3"),
        ("a.txt", SAMPLE_FILES["a.txt"].replace("7 8 9.75", ""), "specimen a has 2 landmarks, not 3"),
        ("a.csv", "specimen,x,y\na,1,2\na,3,4\nb,1,2\n", "specimen b has 1 landmark"),
        ("a.csv", "1.5,2,3\n2.5,3,4\n3..5,4,5\n", "line 3: '3..5'"),
        ("a.csv", 'x,y\n"1,300",2\n3,4\n', "decimals or thousands"),
        ("a.csv", SAMPLE_FILES["a.csv"].encode("utf-16-le").decode(), "save it as UTF-8"),
        ("a.pts", SAMPLE_FILES["a.pts"][:-22], "has 2 lines of points"),
        ("a.pp", SAMPLE_FILES["a.pp"][:-9], "not well-formed"),
        ("a.mrk.json", SAMPLE_FILES["a.mrk.json"][:-9], "not valid JSON"),
        ("a.json", "[[0, 0.5, 0.25]]", "give the mesh"),
        ("a.fcsv", "", "is empty"),
        ("a.csv", "1,10.5,20.5\n2,30.5,40.5\n3,50.5,10.5\n", "indices or x coordinates"),
        ("a.csv", "1,10.5,20.5\n2,30.5,40.5\n3,50.5,10.5\n5,5.5,1.5\n", "indices or x coordinates"),
        ("a.csv", SAMPLE_FILES["a.csv"][:-6], "line 4: has fewer cells"),
        ("a.nts", SAMPLE_FILES["a.nts"][:-6], "declares 1 rows of 9 values"),
        ("a.nts", "1 1 6 0\n1 2 3 4 5 6\n", "DIM=2 or DIM=3"),
        ("a.txt", SAMPLE_FILES["stereomorph.txt"][:-30], "is truncated"),
    ],
)
def test_invalid_file_error_names_the_file_and_the_cause(write_file, name, text, message):
    with pytest.raises(InputError, match=rf"{re.escape(name)}: .*{message}"):
        read_landmarks(write_file(name, text))


def test_labels_match_names_that_a_spreadsheet_has_reformatted(write_file):
    path = write_file("labels.csv", "My apes\r\n\r\nID;Class\r\n7;pan\r\nAPE 1.jpg;gorilla\r\nb;NA\r\n;\r\n")
    assert read_labels(path, ["Ape 1", "007", "b", "c"]) == ["gorilla", "pan", "", ""]
    with pytest.raises(InputError, match="no row for specimen c"):
        read_labels(path, ["b", "c"], require_all=True)


def test_formula_text_is_escaped_and_round_trips(tmp_path):
    write_table(tmp_path / "a.csv", ["name", "value"], [["=SUM(A1)", -1.5], ["'+x", NAN]])
    assert (tmp_path / "a.csv").read_text().splitlines()[1] == "'=SUM(A1),-1.5"
    table = read_table(tmp_path / "a.csv")
    assert table.get_column(0) == ["=SUM(A1)", "'+x"]
    np.testing.assert_array_equal(table.parse_numeric_columns([1]), [[-1.5], [NAN]])


@pytest.mark.parametrize(
    ("name", "expected_shape", "expected_first_x"),
    [
        ("SCP1_Endo.fcsv", (1, 5, 3), 128.019),
        ("landmarks.pts", (1, 624, 3), 142.8287),
        ("landmarks_triangle.tps", (50, 3, 2), -0.531046),
        ("sample_curve_data.tps", (1, 1, 2), 150 * 0.025),
    ],
)
def test_third_party_files_are_read(dataset_directory, name, expected_shape, expected_first_x):
    points = read_landmarks(dataset_directory / "files" / "landmarks" / name).points
    assert (points.shape, points[0, 0, 0]) == (expected_shape, pytest.approx(expected_first_x))


def test_carriage_return_inside_a_slicer_row_is_ignored(write_file):
    actual = read_landmarks(write_file("a.fcsv", make_fcsv(POINTS, extra="\r,2,0").replace("b,,\r,2", "b,,\r,0")))
    np.testing.assert_array_equal(actual.points[0], [POINTS[0], [NAN] * 3, POINTS[2]])


def test_tps_name_may_follow_the_count(write_file):
    assert read_landmarks(write_file("a.tps", "lm=1\tpike 1\n1 2\nlm=1 carp\n3 4\n")).specimen_names == [
        "pike 1",
        "carp",
    ]


def test_ntsys_labels_may_contain_spaces_and_missing_values_have_a_code(write_file):
    actual = read_landmarks(write_file("a.dta", "1 2L 4 1 9999 Dim=2\n\nwing 1\nwing 2\n1 2\n3 4\n5 6\n9999 9999\n"))
    assert actual.specimen_names == ["wing 1", "wing 2"]
    np.testing.assert_array_equal(actual.points, [[[1, 2], [3, 4]], [[5, 6], [NAN, NAN]]])


def test_stereomorph_prefers_scaled_landmarks_and_curves(write_file):
    text = """<shapes type=list>
<scaling type=vector names=FALSE length=1 as.numeric=TRUE >0.5</scaling>
<landmarks.pixel type=matrix rownames=TRUE colnames=FALSE nrow=1 ncol=2 >\n\tsnout tip\t2\t4\n</landmarks.pixel>
<landmarks.scaled type=matrix rownames=TRUE colnames=FALSE nrow=1 ncol=2 >\n\tsnout tip\t1\t2\n</landmarks.scaled>
<curves.scaled type=list >
<jaw type=matrix rownames=FALSE colnames=FALSE nrow=2 ncol=2 >\n\t0\t0\n\t3\t1\n</jaw>
</curves.scaled>
</shapes>"""
    (specimen,) = read_landmarks(write_file("a.txt", text)).specimens
    assert (specimen.names, specimen.points.tolist()) == (("snout tip",), [[1, 2]])
    assert (specimen.scale, specimen.space, specimen.curves[0].tolist()) == (0.5, "top", [[0, 0], [3, 1]])


def test_composed_and_decomposed_names_are_one_specimen(write_file):
    path = write_file("a.csv", "specimen,landmark,x,y\nJos\u00e9,a,1,2\nJose\u0301,b,3,4\n")
    assert read_landmarks(path).points.tolist() == [[[1, 2], [3, 4]]]


def test_labels_that_hold_the_specimen_name_pair_by_row(write_file, tmp_path):
    meshes = [create_blob(seed, 300) for seed in range(2)]
    expected = [mesh.vertices[VERTEX_INDICES] for mesh in meshes]
    for index, points in enumerate(expected):
        text = format_point_lines("{name},{},{},{}", points).replace("b,", f"blob{index}_LM-2,")
        write_file(f"blob{index}.csv", "name,x,y,z\n" + text)
    with collect_notices() as notices:
        np.testing.assert_allclose(read_landmarks(tmp_path).points, expected)
    assert not notices
    np.testing.assert_allclose([mesh.pins for mesh in pin_meshes(meshes, [tmp_path])], expected)


def test_pins_that_no_other_mesh_has_are_reported_or_rejected(write_file, tmp_path):
    meshes = [create_blob(seed, 300) for seed in range(2)]
    texts = [format_point_lines("{name},{},{},{}", mesh.vertices[VERTEX_INDICES]) for mesh in meshes]
    write_file("blob0.csv", texts[0])
    write_file("blob1.csv", texts[1].partition("\n")[2])
    with collect_notices() as notices:
        pin_meshes(meshes, [tmp_path])
    assert "blob0.csv: no other mesh has the pins a," in "".join(notices)
    write_file("blob1.csv", re.sub(r"(?m)^\w", r"\g<0>x", texts[1].partition("\n")[2]))
    with pytest.raises(InputError, match="blob1 has 4 landmarks, but blob0 has 5"):
        pin_meshes(meshes, [tmp_path])


def test_unrelated_names_that_pair_by_row_are_reported(write_file):
    paths = write_file("a.csv", "nose,1,2\near,3,4\n"), write_file("b.csv", "nose,1,2\npaw,3,4\n")
    with collect_notices() as notices:
        read_landmarks(paths)
    assert list(notices) == ["paw: is paired with the landmark ear, which is in the same row"]
