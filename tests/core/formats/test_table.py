import numpy as np
import pytest

from morphwright.core.errors import InputError
from morphwright.core.formats.landmarks.labels import read_labels
from morphwright.core.formats.tables.attribute_table import read_attributes
from morphwright.core.formats.tables.clicks import read_clicks
from morphwright.core.formats.tables.table import read_table
from morphwright.core.formats.tables.vertex_values import read_vertex_table
from morphwright.core.geometry.mesh import Mesh
from morphwright.core.notices import collect_notices
from morphwright.core.rendering.sequence import SliderSet, read_slider_table

SLIDERS = SliderSet(("Mode 1", "Mode 2", "Mode 3", "t1"), (0.5, 0.3, 0.2), (3,))


@pytest.fixture
def write_csv(tmp_path):
    def write_file(text):
        path = tmp_path / "table.csv"
        path.write_text(text, encoding="utf-8")
        return path

    return write_file


@pytest.mark.parametrize("total_rows", ["Total,4,6", "SUM:,4,6", ",Grand total,6", "Subtotal,4,6\nTotal,4,6"])
def test_trailing_totals_are_dropped(write_csv, total_rows):
    table = read_table(write_csv(f"name,a,b\nx,1,2\ny,3,4\n{total_rows}\n"))
    assert table.parse_numeric_columns([1, 2]).tolist() == [[1, 2], [3, 4]]


def test_row_equal_to_the_column_sums_is_kept(write_csv):
    assert len(read_table(write_csv("name,a,b\nx,1,0\ny,0,1\nboth,1,1\n")).rows) == 3


@pytest.mark.parametrize(
    "text",
    [
        "scan,sex,age\n02,m,1\n01,f,2\n",
        "sex,age,file\nm,1,02.ply\nf,2,01.ply\n",
        "age,Subject ID,sex\n1,2,m\n2,1,f\n",
        '"","id","sex","age"\n"1",2,"m",1\n"2",1,"f",2\n',
        ",,,\n,number,sex,age\n,2,m,1\n,1,f,2\n",
    ],
)
def test_name_column_is_found_at_any_index(write_csv, text):
    attributes = read_attributes(write_csv(text), ["scans/01.ply", "scans/02.ply"])
    assert {name: values.tolist() for name, values in attributes.items()} == {"sex": ["f", "m"], "age": [2, 1]}


def test_class_column_may_precede_the_name_column(write_csv):
    assert read_labels(write_csv("pan,b\nhomo,a\n"), ["a", "b"]) == ["homo", "pan"]


def test_measurement_column_is_not_matched_to_numeric_names(write_csv):
    with pytest.raises(InputError, match="no column with the names"):
        read_attributes(write_csv("name,age,sex\nann,1,f\nbob,2,m\n"), ["1.ply", "2.ply"])


def test_read_attributes_parses_spreadsheet_export(tmp_path):
    path = tmp_path / "table.csv"
    path.write_bytes(b"Skulls\r\nname;age;sex;site\r\nB.ply;2,5;male;1\r\na;NA;Male;2\r\n\r\nc;4;;2\r\n")
    attributes = read_attributes(path, ["a.obj", "b.obj", "c.obj", "d.obj"], categorical_columns=["Site"])
    np.testing.assert_array_equal(attributes["age"], [np.nan, 2.5, 4, np.nan])
    assert list(attributes["sex"]) == ["Male", "Male", "", ""]
    assert list(attributes["site"]) == ["2", "1", "2", ""]
    path.write_text("name,age\na,1\nb,2\nc,3 years\n")
    with pytest.raises(InputError, match="line 4: '3 years'"):
        read_attributes(path, ["a", "b", "c"])


def test_none_is_class_in_categorical_column_and_missing_in_numeric_column(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text("name,treatment,result,dose\na,None,+,none\nb,drug,-,2\nc,NA,?,-\n")
    attributes = read_attributes(path, ["a", "b", "c"])
    assert list(attributes["treatment"]) == ["None", "drug", ""]
    assert list(attributes["result"]) == ["+", "-", ""]
    np.testing.assert_array_equal(attributes["dose"], [np.nan, 2, np.nan])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("name;mass\na;1.200\nb;950,5\n", [1200, 950.5]),
        ("name;mass;date\na;1,250;01.02.2024\nb;2,125;02.02.2024\n", [1.25, 2.125]),
        ("name;mass\na;1.200\nb;1.200.000\n", [1200, 1200000]),
        ("name;mass\na;12.345\nb;67.890\n", [12.345, 67.89]),
        ("name,mass\na,1.5 kg\nb,950kg\n", [1.5, 950]),
        ("name,mass\na,1.200\nb,950\n", [1.2, 950]),
        ('name,mass\na,"1,200"\nb,0.5\n', [1200, 0.5]),
    ],
)
def test_decimal_mark_is_inferred_from_the_numbers(write_csv, text, expected):
    assert read_attributes(write_csv(text), ["a", "b"], ["mass"])["mass"].tolist() == expected


@pytest.mark.parametrize("row", ["a;1.200", "a;1.234", "a;1,200", "a\t1.200", "a\t1,234"])
def test_ambiguous_decimal_mark_is_rejected(write_csv, row):
    with pytest.raises(InputError, match=rf"line 2: .* in {row[2:]} may mark decimals or thousands"):
        read_attributes(write_csv(f"name{row[1]}mass\n{row}\nb{row[1]}950\n"), ["a", "b"])


@pytest.mark.parametrize(
    "text",
    [
        "```csv\nname,a,b\nx,1,2\ny,3,4\n```\n",
        "| name | a | b |\n|:--|--:|---|\n| x | 1 | 2 |\n| y | 3 | 4 |\n",
        "name,a,b\n,(g),mm\nx,1,2\ny,3,4\n",
        "name,a,b\nx,1,2\n\ufeffname,a,b\ny,3,4\n",
        "name,a,b\nx,1,2\ny,3,4\n,,\nMeasured by Ann,,\n",
        '"a" "b"\n"x" 1 2\n"y" 3 4\n',
        "name,a,b\nx,1,2,a note\ny,3,4,a note\n",
    ],
)
def test_rows_that_are_not_data_are_dropped(write_csv, text):
    table = read_table(write_csv(text))
    assert table.header[1:3] == ("a", "b")
    assert [row[:3] for row in table.rows] == [["x", "1", "2"], ["y", "3", "4"]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,a,b\nx,1,2\ny,3,5,4\nz,1,2\n", "line 3: has 4 cells, but the header has 3"),
        ("name,a,b\nx,1,5,2\ny,3,5,4\n", "line 2: has 4 cells"),
        ('name,a,b\nx,1,2\n"y,3,4\nz,5,6\n', "line 3: has an opening quotation mark"),
    ],
)
def test_shifted_cells_are_rejected(write_csv, text, message):
    with pytest.raises(InputError, match=message):
        read_table(write_csv(text))
    with pytest.raises(InputError, match=message):
        read_attributes(write_csv(text), ["x", "y"])


def test_name_that_is_not_utf8_is_rejected(tmp_path):
    (tmp_path / "a.csv").write_bytes("name,age\nJosé,1\nann,2\n".encode("cp1252"))
    with pytest.raises(InputError, match=r"line 2: .* is not UTF-8"):
        read_attributes(tmp_path / "a.csv", ["José", "ann"])


@pytest.mark.parametrize(
    ("cells", "expected"),
    [(["Pan", "pan.", "Homo"], ["Pan", "Pan", "Homo"]), (["AA", "Aa", "aa"], ["AA", "Aa", "aa"])],
)
def test_class_labels_ignore_case_unless_it_is_their_only_difference(write_csv, cells, expected):
    assert read_labels(write_csv("a,{}\nb,{}\nc,{}\n".format(*cells)), ["a", "b", "c"]) == expected


@pytest.mark.parametrize(
    "text",
    [
        "0\n0.5\n1\n",
        "id,weight\n2,1\n0,0\n1,0.5\n",
        "weight,Vertex ID\n1,3\n0,1\n0.5,2\n",
        "2 1\n0 0\n1 0.5\n",
        '"","vtx","w"\n"1",2,1\n"2",0,0\n"3",1,0.5\n',
        "vertex,weight\n,0-1\n0,0\n1,0.5\n2,1\n",
        "vertex,weight\n-,-\n0,0\n1,0.5\n2,1\n",
        "weight\n-\n0\n0.5\n1\n",
        "mask,x\n0,7.5\n0.5,8\n1,2\n",
    ],
)
def test_vertex_values_are_sorted_by_their_index_column(write_csv, text):
    assert read_vertex_table(write_csv(text)).tolist() == [0, 0.5, 1]


def test_repeated_vertex_index_is_rejected(write_csv):
    with pytest.raises(InputError, match="each vertex index once"):
        read_vertex_table(write_csv("id,weight\n0,1\n0,0\n2,1\n"))


@pytest.mark.parametrize("text", ["2,10,20", "x,y,id\n10,20,2", "u,v,x,y,z\n10,20,0,0,1", ",vertex,u,v\n0,2,10,20"])
def test_click_columns_are_identified_by_header(write_csv, text):
    points, pixels = read_clicks(write_csv(text), Mesh(np.eye(3)))
    assert (points.tolist(), pixels.tolist()) == ([[0, 0, 1]], [[10, 20]])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("PC2\n1\n", [0, 1, 0, 0]),
        ("PC3 (20%),PC1 (50%)\n1,2\n", [2, 0, 1, 0]),
        ('"","Comp.2"\n"1",1.5\n', [0, 1.5, 0, 0]),
        ("id,mode 3\n7,1\n", [0, 0, 1, 0]),
        ("c1,c2\n1,2\n", [1, 2, 0, 0]),
        (",0,1\n0,1,2\n", [1, 2, 0, 0]),
        ("t1\n1\n", [0, 0, 0, 1]),
    ],
)
def test_slider_columns_are_identified_by_number_or_name(write_csv, text, expected):
    assert read_slider_table(write_csv(text), SLIDERS).tolist() == [expected]


@pytest.mark.parametrize("header", ["mode 7,mode 1", "t3,t4", "c2,c1", "PC4,PC1"])
def test_unknown_slider_column_is_rejected(write_csv, header):
    with pytest.raises(InputError, match=f"'{header.split(',')[0]}' is not a slider"):
        read_slider_table(write_csv(f"{header}\n1,1\n"), SLIDERS)


@pytest.mark.parametrize("row_count", [11, 2000])
def test_row_limit_is_enforced(write_csv, row_count):
    with pytest.raises(InputError, match="more rows than the limit of 10"):
        read_slider_table(write_csv("mode 1\n" + "1\n" * row_count), SLIDERS, 10)


def test_mixed_units_in_cells_are_rejected(write_csv):
    with pytest.raises(InputError, match="mixes the units g and kg"):
        read_attributes(write_csv("name,mass\na,950 g\nb,1.5 kg\n"), ["a", "b"])


def test_misspelt_name_is_reported(write_csv):
    with collect_notices() as notices:
        read_attributes(write_csv("name,age\nann,1\nbobb,2\n"), ["ann", "bob"])
    assert "has no row for bob, and its row 'bobb'" in "".join(notices)
