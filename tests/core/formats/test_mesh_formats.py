"""Properties of all mesh readers, and details of the formats other than those of the 2002 tools."""

import re
import tracemalloc
from dataclasses import replace

import mesh_files as files
import numpy as np
import pytest
import trimesh
from PIL import Image
from shapes import create_blob

from morphwright.core.errors import InputError
from morphwright.core.formats.image.netpbm import read_netpbm, write_ppm
from morphwright.core.formats.mesh.ply import read_ply, write_ply
from morphwright.core.formats.meshes import READERS
from morphwright.core.geometry.colour import to_srgb
from morphwright.core.geometry.mesh import Mesh, PolygonData

RED, GREEN, BLUE = np.eye(3).tolist()


@pytest.fixture
def read_contents(tmp_path):
    def write_and_read(name, contents=None):
        contents = files.FILE_CONTENTS[name] if contents is None else contents
        path = tmp_path / name
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return READERS[path.suffix](path)

    return write_and_read


def are_meshes_equal(actual, expected):
    names = ("vertices", "faces", "colours")
    return all(np.array_equal(getattr(actual, name), getattr(expected, name)) for name in names)


def compute_volume(mesh):
    return trimesh.Trimesh(mesh.vertices, mesh.faces, process=False).volume


@pytest.mark.parametrize("name", files.TEXT_FILES)
def test_line_terminators_bom_and_whitespace_do_not_change_the_mesh(read_contents, name):
    text = files.TEXT_FILES[name]
    expected = read_contents(name)
    tabbed = text[:30] + text[30:].replace(" ", "\t")
    for variant in (text.replace("\n", "\r\n"), text.replace("\n", "\r"), "\ufeff" + text, text.rstrip(), tabbed):
        assert are_meshes_equal(read_contents(name, variant), expected)
    # In VTK, an empty line ends the metadata.
    assert are_meshes_equal(read_contents(name, re.sub(r"(?<!METADATA)\n", " \n\n", text)), expected)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", files.FILE_CONTENTS)
def test_truncated_or_corrupt_file_gives_a_valid_mesh_or_an_error_with_its_name(read_contents, name):
    data = files.FILE_CONTENTS[name]
    rng = np.random.default_rng(0)
    corrupt_variants = [data[:end] for end in range(0, len(data), 3)]
    token_spans = [match.span() for match in re.finditer(rb"\S+", data)]
    for _ in range(150):
        offset = rng.integers(len(data))
        start, end = token_spans[rng.integers(len(token_spans))]
        token = rng.choice([b"", b"-1", b"0", b"7", b"0.5", b"nan", b"inf", b"1e300", b"4000000000", b"}", b"[", b"x"])
        corrupt_variants += [data[:offset] + rng.bytes(1) + data[offset + 1 :], data[:start] + token + data[end:]]
    error_count = 0
    for contents in corrupt_variants:
        try:
            mesh = read_contents(name, contents)
        except InputError as error:
            assert name in str(error)
            error_count += 1
        else:
            assert mesh.vertices.shape[1] == 3
            assert ((mesh.faces >= 0) & (mesh.faces < len(mesh.vertices))).all()
            assert mesh.colours is None or ((mesh.colours >= 0) & (mesh.colours <= 1)).all()
    assert error_count > 30


@pytest.mark.parametrize(
    "name", ["a.tm", "a.mm", "a.off", "a.ply", "little.ply", "big.ply", "a.iv", "binary.ppm", "a.wrz"]
)
def test_truncation_that_removes_a_value_is_detected(read_contents, name):
    for end in range(len(files.FILE_CONTENTS[name]) - 5):
        with pytest.raises(InputError):
            read_contents(name, files.FILE_CONTENTS[name][:end])


# Expands to 10**30 cubes.
EXPONENTIAL_USE_NODES = "DEF n0 Cube {}" + "".join(f"DEF n{n + 1} Group {{ {f'USE n{n} ' * 10} }}" for n in range(30))


@pytest.mark.parametrize(
    ("name", "original", "replacement"),
    [
        ("a.tm", "5 6 3", "5000000000 6 3"),
        ("a.mm", "2 5\n", "2000000000 5\n"),
        ("a.off", "4 1 0", "4000000000 1 0"),
        ("a.ply", "vertex 4", "vertex 4000000000"),
        ("little.ply", "face 2", "face 2000000000"),
        ("a.ply", "4 0 1 2 3", "2000000000 0 1 2 3"),
        ("a.vtk", "POINTS 4", "POINTS 4000000000"),
        ("binary.vtk", "STRIPS 1", "STRIPS 1000000000"),
        ("a.ppm", "\n3 2", "\n900000 900000"),
        ("binary.ppm", "2 2", "900000 900000"),
        ("a.iv", "Info", "Separator { " * 100_000),
        ("a.iv", "Info", EXPONENTIAL_USE_NODES + "Info"),
        ("a.iv", "Info", "FaceSet { numVertices 2000000000 } Info"),
        ("a.wrl", "Lamp { p", "Shape { geometry ElevationGrid { xDimension 900000 zDimension 900000 } } Lamp { p"),
    ],
    ids=lambda value: value[:20],
)
def test_huge_counts_and_deep_nesting_are_rejected_with_bounded_memory(read_contents, name, original, replacement):
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=name):
            read_contents(name, files.FILE_CONTENTS[name].replace(original.encode(), replacement.encode()))
        assert tracemalloc.get_traced_memory()[1] < 30e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", ["a.ply", "little.ply", "big.ply"])
def test_ply_reads_mixed_polygons_face_colours_and_vertex_data(read_contents, name):
    mesh = read_contents(name)
    assert mesh.vertices.tolist() == files.SQUARE_VERTICES
    assert mesh.faces.tolist() == [[0, 1, 2], [0, 2, 3], [0, 2, 1]]
    assert mesh.colours.tolist() == [RED] * 4 + [BLUE] * 3
    assert mesh.vertex_data["quality"].tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("encoding", ["ascii", "binary"])
def test_ply_round_trips_through_trimesh(read_contents, tmp_path, encoding):
    blob = create_blob(0, 200)
    colours = np.random.default_rng(0).integers(0, 256, (200, 3), np.uint8)
    source_mesh = trimesh.Trimesh(blob.vertices, blob.faces, vertex_colors=colours, process=False)
    mesh = read_contents("input.ply", source_mesh.export(file_type="ply", encoding=encoding))
    write_ply(tmp_path / "output.ply", replace(mesh, vertex_data={"is guessed": mesh.vertices[:, 0] > 0}))
    actual = trimesh.load(tmp_path / "output.ply", process=False)
    assert np.allclose(actual.vertices, blob.vertices, atol=1e-6)
    assert np.array_equal(actual.faces, blob.faces)
    assert np.array_equal(actual.visual.vertex_colors[:, :3], colours)
    assert np.array_equal(read_ply(tmp_path / "output.ply").vertex_data["is_guessed"], blob.vertices[:, 0] > 0)


@pytest.mark.parametrize("sizes", [[], [4, 4], [3, 5], [300]])
@pytest.mark.parametrize("offset", [0, 1e7])
def test_ply_keeps_every_vertex_and_polygon(tmp_path, sizes, offset):
    vertices = np.random.default_rng(0).random((9, 3)) + offset
    vertices[8] = np.nan
    layout = PolygonData.from_polygons(np.array(sizes, int), np.arange(sum(sizes)) // 2 % 7)
    path = tmp_path / "a.ply"
    write_ply(path, Mesh(vertices, layout.faces, layout=layout))
    mesh = read_ply(path)
    assert np.allclose(mesh.vertices, vertices, rtol=0, atol=1e-7, equal_nan=True)
    assert (b"property double x" in path.read_bytes()) == bool(offset)
    assert mesh.polygons.corner_counts.tolist() == sizes
    assert np.array_equal(mesh.polygons.corner_vertices, layout.corner_vertices)
    assert len(trimesh.load(path, process=False).vertices) == 9


def test_ply_keeps_loose_edges_and_seamless_uvs(tmp_path):
    square = np.array(files.SQUARE_VERTICES, float)
    uvs = np.float32([[0, 0], [1, 0], [1, 1], [0, 1]])
    quad = replace(PolygonData.from_polygons(np.array([4]), np.array([3, 2, 1, 0])), corner_data={"UV": uvs})
    write_ply(tmp_path / "a.ply", Mesh(square, quad.faces, layout=quad))
    assert np.array_equal(read_ply(tmp_path / "a.ply").layout.corner_data["UVMap"], uvs)
    write_ply(tmp_path / "a.ply", Mesh(square, layout=replace(Mesh(square).polygons, edges=np.array([[0, 2]]))))
    assert read_ply(tmp_path / "a.ply").layout.edges.tolist() == [[0, 2]]


@pytest.mark.parametrize("start", range(8))
def test_triangulation_preserves_the_area_of_concave_polygons(read_contents, start):
    u_polygon = [(0, 0), (3, 0), (3, 3), (2, 3), (2, 1), (1, 1), (1, 3), (0, 3)]
    concave_quad = [(0, 0), (2, 1), (4, 0), (2, 3)]
    points = "".join(f"{y} 0 {x}\n" for x, y in u_polygon + concave_quad)
    faces = [8, *np.roll(range(8), start)], [4, *np.roll(range(8, 12), start)]
    mesh = read_contents("a.off", f"OFF 12 2 0\n{points}" + "\n".join(" ".join(map(str, face)) for face in faces))
    assert mesh.face_areas.sum() == pytest.approx(7 + 4)


@pytest.mark.parametrize("name", files.FILE_CONTENTS)
def test_readers_accept_str_paths(tmp_path, name):
    path = tmp_path / name
    path.write_bytes(files.FILE_CONTENTS[name])
    assert READERS[path.suffix](str(path)).name == str(path)


def test_invalid_utf8_is_escaped_in_property_names(read_contents):
    mesh = read_contents("a.ply", files.PLY.replace("quality", "qualité").encode("latin-1"))
    assert list(mesh.vertex_data) == [r"qualit\xe9"]


def test_off_reads_vertex_and_face_colours(read_contents):
    assert read_contents("a.off").colours.tolist() == [RED, GREEN, BLUE, [0, 0, 0]]
    mesh = read_contents("a.off", "OFF4 2 0\n0 0 0\n1 0 0\n1 1 0\n0 1 0\n3 0 1 2 1.0 0 0 0.5\n3 0 2 3")
    assert mesh.colours[2].tolist() == RED


def test_vtk_reads_cells_colours_and_scalars(read_contents):
    mesh = read_contents("a.vtk")
    strip = read_contents("binary.vtk")
    assert mesh.vertices.tolist() == strip.vertices.tolist() == files.SQUARE_VERTICES
    assert mesh.colours.tolist() == [RED] * 4
    assert mesh.vertex_data["wall depth"].tolist() == [1, 2, 3, 4]
    assert mesh.area_vectors.tolist() == strip.area_vectors.tolist() == [[0, 0, 1]] * 2
    grid = "# vtk DataFile Version 3.0\n\nASCII\nDATASET UNSTRUCTURED_GRID\nPOINTS 4 int\n0 0 0 2 0 0 0 1 0 2 1 0\n"
    grid += "CELLS 1 5\n4 0 1 2 3\nCELL_TYPES 1\n"
    assert read_contents("a.vtk", grid + "8").area_vectors.tolist() == [[0, 0, 1]] * 2
    with pytest.raises(InputError, match="solid"):
        read_contents("a.vtk", grid + "10")


def test_inventor_applies_state_switches_and_instances(read_contents):
    mesh = read_contents("a.iv")
    assert np.allclose(
        mesh.vertices,
        [[x, y, 5] for x, y, _ in files.SQUARE_VERTICES] + [[x, 0, y] for x, y, _ in files.SQUARE_VERTICES],
    )
    assert mesh.colours.tolist() == ([BLUE] * 3 + [RED] * 3) * 2
    packed = "VertexProperty { vertex [0 0 0, 1 0 0, 0 1 0, 1 1 0] orderedRGBA [0xff0000ff, 0x00FF00ff, 0xffff, 0xff]"
    strip = f"#Inventor V2.1 ascii\nTriangleStripSet {{ vertexProperty {packed} materialBinding PER_VERTEX }} }}"
    assert read_contents("a.iv", strip).colours.tolist() == [RED, GREEN, BLUE, [0, 0, 0]]
    assert read_contents("a.iv", strip).face_normals.tolist() == [[0, 0, 1]] * 2
    with pytest.raises(InputError, match="other files"):
        read_contents("a.iv", files.INVENTOR + 'File { name "wheel.iv" }')


@pytest.mark.parametrize("name", ["a.wrl", "a.wrz"])
def test_vrml_transforms_affect_only_their_children(read_contents, name):
    mesh = read_contents(name)
    assert np.allclose(mesh.vertices, [[2, 0, 0], [0, 0, 0], [0, -3, 0], [2, -3, 0]])
    assert np.allclose(mesh.face_normals, [0, 0, -1])
    assert mesh.colours.tolist() == [GREEN] * 4


@pytest.mark.parametrize(
    ("node", "expected"),
    [
        ("Cube { width 3 }", 12),
        ("Scale { scaleFactor -1 1 1 } Cube {}", 8),
        ("Sphere { radius 2 }", 32 / 3 * np.pi),
        ("Cylinder { parts (SIDES | TOP | BOTTOM) height 3 }", 3 * np.pi),
        ("Cone { bottomRadius 3 }", 6 * np.pi),
    ],
)
def test_solids_have_the_expected_signed_volume(read_contents, node, expected):
    assert compute_volume(read_contents("a.wrl", f"#VRML V1.0 ascii\nSeparator {{ {node} }}")) == pytest.approx(
        expected, rel=0.02
    )


@pytest.mark.parametrize("mode", ["1", "L", "RGB"])
def test_netpbm_round_trips_through_pillow(tmp_path, mode):
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (5, 11, 3), np.uint8)).convert(mode)
    image.save(tmp_path / "a.ppm")
    write_ppm(tmp_path / "b.ppm", read_netpbm(tmp_path / "a.ppm"))
    assert np.array_equal(Image.open(tmp_path / "b.ppm"), image.convert("RGB"))


@pytest.mark.parametrize("max_value", [15, 255, 1000, 65535])
@pytest.mark.parametrize("magic_number", ["P2", "P3", "P5", "P6"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_netpbm_samples_keep_their_precision(tmp_path, max_value, magic_number, newline):
    channel_count = 3 if magic_number in ("P3", "P6") else 1
    samples = np.random.default_rng(0).integers(0, max_value + 1, (5, 11, channel_count))
    if magic_number in ("P2", "P3"):
        body = " ".join(map(str, samples.ravel())).encode()
    else:
        body = samples.astype("u1" if max_value < 256 else ">u2").tobytes()
    path = tmp_path / "a.pnm"
    path.write_bytes(newline.join([magic_number, "11 5", str(max_value), ""]).encode() + body)
    expected = np.broadcast_to(samples / max_value, (5, 11, 3)).astype(np.float32)
    np.testing.assert_array_equal(read_netpbm(path), expected, strict=True)


@pytest.mark.parametrize("contents", [b"P2 2 2 15 0 1 2 16", b"P5 2 2 15\n\x00\x01\x02\x10"])
def test_netpbm_sample_above_the_maximum_is_rejected(read_contents, contents):
    with pytest.raises(InputError, match="at most 15, got 16"):
        read_contents("a.pgm", contents)


@pytest.mark.parametrize(
    ("contents", "message"),
    [(b"P2 2 2 15 0 1 2", "is truncated"), (b"P2 2 2 15 0 1 2 -3", "got -3"), (b"P1 2 2 0 1 2 0", "below 2")],
)
def test_invalid_text_netpbm_raster_is_rejected(read_contents, contents, message):
    with pytest.raises(InputError, match=message):
        read_contents("a.pnm", contents)


def test_image_is_a_planar_mesh_with_one_vertex_per_pixel(read_contents):
    mesh = read_contents("a.ppm")
    assert mesh.vertices.tolist() == [[x, y, 0] for x in (-1, 0, 1) for y in (1, 0)]
    assert mesh.colours.tolist() == [RED, [1, 1, 1], GREEN, [0, 0, 0], BLUE, [1, 1, 0]]
    assert mesh.face_normals.tolist() == [[0, 0, 1]] * 4
    assert read_contents("a.pbm", "P1 2 2 1001").colours[:, 0].tolist() == [0, 1, 1, 0]
    assert np.allclose(to_srgb(read_contents("a.pgm", b"P5 2 2 1000\n" + b"\x01\xf4" * 4).colours), 0.5)


@pytest.mark.parametrize("name", ["ballA.off", "comments.off", "whitespace.off", "suzanne.ply", "fuze_ascii.ply"])
def test_third_party_files_agree_with_trimesh(dataset_directory, name):
    path = dataset_directory / "files" / "meshes" / name
    actual = read_ply(path, needs_colours=False) if path.suffix == ".ply" else READERS[path.suffix](path)
    expected = trimesh.load(path, process=False, skip_materials=True)
    assert len(actual.faces) == len(expected.faces)
    assert actual.face_areas.sum() == pytest.approx(expected.area, rel=0.01)
    assert np.allclose([actual.vertices.min(axis=0), actual.vertices.max(axis=0)], expected.bounds)


@pytest.mark.parametrize(
    ("name", "instance_count"),
    [("faceset.iv", 39), ("indexedfaceset.iv", 39), ("indexedtrianglestripset.iv", 39), ("indexedfaceset.wrl", 28)],
)
def test_coin3d_files_include_each_visible_instance(dataset_directory, name, instance_count):
    mesh = READERS[name[name.index(".") :]](dataset_directory / "files" / "meshes" / name)
    assert len(mesh.faces) == 6 * instance_count
    assert mesh.face_areas.sum() == pytest.approx(instance_count * (4 + 4 * np.sqrt(2)))


@pytest.mark.parametrize(
    ("name", "original"), [("little.ply", "vertex {}"), ("a.vtk", "POINTS {}"), ("a.off", "{} 1 0")]
)
def test_vertex_limit_is_checked_against_the_header(read_contents, name, original):
    contents = files.FILE_CONTENTS[name].replace(original.format(4).encode(), original.format(21_000_000).encode())
    with pytest.raises(InputError, match="has 21,000,000 vertices, and the limit is 20,000,000"):
        read_contents(name, contents)
