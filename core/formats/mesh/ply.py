"""PLY, the exchange format for results. All vertices keep their order and precision, including non-finite ones."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from ...arrays import Array
from ...filesystem import atomic_path
from ...geometry.colour import to_srgb, to_uint8
from ...geometry.mesh import Mesh, PolygonData
from ...geometry.precision import fits_float32
from ...geometry.subdivide import triangulate_selected_polygons
from ...notices import report_notice
from ..errors import ParseError, open_for_parsing, wrap_read_errors
from ..text import decode_text, quote_token
from .frame_tags import format_frame_tags
from .polygons import build_polygon_mesh, normalise_colours, split_index_lists, triangulate_strips
from .records import (
    NUMBER_DTYPE,
    RecordColumns,
    RecordField,
    check_vertex_count,
    parse_count,
    parse_numeric_lines,
    read_rows,
    read_rows_at,
    to_indices,
)
from .rows_text import format_counted_lists, format_rows
from .textures import apply_textures, find_referenced_path

_TYPE_NAMES = {
    "i1": "char",
    "u1": "uchar",
    "i2": "short",
    "u2": "ushort",
    "i4": "int",
    "u4": "uint",
    "f4": "float",
    "f8": "double",
}
_DTYPE_CODES = {spelling: code for code, name in _TYPE_NAMES.items() for spelling in (name, np.dtype(code).name)}
_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_COLOUR_PROPERTIES = ("red", "green", "blue"), ("diffuse_red", "diffuse_green", "diffuse_blue"), ("r", "g", "b")
_UV_PROPERTIES = ("s", "t"), ("u", "v"), ("texture_u", "texture_v"), ("texture_s", "texture_t")
_STANDARD_PROPERTIES = {"x", "y", "z", "nx", "ny", "nz", "alpha"}.union(*_COLOUR_PROPERTIES, *_UV_PROPERTIES)
_TEXTURE_PATTERN = re.compile(r"^[ \t]*comment[ \t]+TextureFile[ \t]+(.*\S)", re.IGNORECASE | re.MULTILINE)
_MAX_HEADER_BYTES = 2**20
_EMPTY_TABLE = RecordColumns({}, {})


@dataclass
class _Element:
    """An element declaration of the header."""

    name: str
    row_count: int
    fields: list[RecordField] = field(default_factory=list)


@dataclass
class _Header:
    """The format name, the elements that have properties, the TextureFile comments and the body's byte offset."""

    encoding: str
    elements: list[_Element]
    texture_references: list[str]
    body_offset: int


def read_ply(path: str | os.PathLike[str], *, needs_colours: bool = True) -> Mesh:
    """Read a surface, a wireframe or a point cloud. Non-standard scalar vertex properties become `vertex_data`.

    A missing texture is an error if `needs_colours` is set and the file has no other colours.
    """
    path = Path(path)
    header = _read_header(path)
    with open_for_parsing(path) as data:
        if header.encoding == "ascii":
            tables = _read_text_elements(data[header.body_offset :], header.elements)
        else:
            tables = _read_binary_elements(data, header.body_offset, header.elements)
        mesh = _build_mesh(path, tables)
        if not header.texture_references or not mesh.polygons.corner_data or not len(mesh.faces):
            return mesh
        for reference in header.texture_references:
            if not find_referenced_path(reference, path):
                cause = f"the texture {path.parent / reference} is missing"
                if needs_colours and (mesh.colours is None or not np.ptp(mesh.colours, axis=0).any()):
                    raise ParseError(cause)
                report_notice(f"{path}: {cause}, so it is ignored")
                return mesh
        return _add_textures(mesh, list_ply_textures(path), tables.get("face", _EMPTY_TABLE))


def list_ply_textures(path: Path) -> list[Path]:
    """Return the existing image files that the header's TextureFile comments name."""
    texture_paths = (find_referenced_path(reference, path) for reference in _read_header(path).texture_references)
    return list(filter(None, texture_paths))


def _read_header(path: Path) -> _Header:
    with wrap_read_errors(path), path.open("rb") as file:
        header = _parse_header(file.read(_MAX_HEADER_BYTES))
        check_vertex_count(sum(element.row_count for element in header.elements if element.name == "vertex"))
        return header


def _parse_header(data: bytes) -> _Header:
    if not data:
        raise ParseError("is empty")
    if not re.match(r"\s*ply[ \t]*\n", decode_text(data[:100]), re.IGNORECASE):
        raise ParseError("is not a PLY file")
    # A binary body may begin with LF, so the header must end with the line terminator of its first line.
    uses_bare_cr = re.match(rb"[^p]*ply[ \t]*\r(?!\n)", data, re.IGNORECASE)
    terminator = rb"\r" if uses_bare_cr else rb"\r?(\n|\Z)"
    header_end = re.search(rb"[\r\n][ \t]*end_header[ \t]*" + terminator, data, re.IGNORECASE)
    if not header_end:
        raise ParseError("is truncated: end_header is missing")
    encoding = ""
    elements: list[_Element] = []

    def get_dtype(type_name: str) -> np.dtype:
        return np.dtype(_BYTE_ORDERS[encoding] + _DTYPE_CODES[type_name])

    header_text = decode_text(data[: header_end.start()])
    for line in header_text.split("\n"):
        match line.lower().split():
            case ["format", name, *_] if name in _BYTE_ORDERS:
                encoding = name
            case ["element", name, row_count]:
                elements.append(_Element(name, parse_count(row_count, f"the size of {quote_token(name)}")))
            case ["property", value_type, name] if elements and encoding and value_type in _DTYPE_CODES:
                elements[-1].fields.append(RecordField(name, get_dtype(value_type)))
            case ["property", "list", count_type, value_type, name] if (
                elements and encoding and count_type in _DTYPE_CODES and value_type in _DTYPE_CODES
            ):
                elements[-1].fields.append(RecordField(name, get_dtype(value_type), get_dtype(count_type)))
            case ["format" | "element" | "property", *_]:
                raise ParseError(f"has an invalid header line: {quote_token(line)}")
    elements = [element for element in elements if element.fields]
    return _Header(encoding, elements, _TEXTURE_PATTERN.findall(header_text), header_end.end())


def _read_binary_elements(data: bytes, offset: int, elements: list[_Element]) -> dict[str, RecordColumns]:
    tables = {}
    for element in elements:
        tables[element.name], offset = read_rows(data, offset, element.row_count, element.fields)
    return tables


def _read_text_elements(text: bytes, elements: list[_Element]) -> dict[str, RecordColumns]:
    """Parse `text` into a float64 buffer, read that as binary rows, and cast the columns to their declared types."""
    values, line_starts = parse_numeric_lines(text)
    data = values.tobytes()
    float_elements = [replace(element, fields=list(map(_to_float_field, element.fields))) for element in elements]
    if len(line_starts) - 1 == sum(element.row_count for element in elements):
        # Reading one row per line skips the undeclared values that some writers append.
        tables = {}
        first_line = 0
        for element in float_elements:
            row_offsets = line_starts[first_line : first_line + element.row_count + 1] * NUMBER_DTYPE.itemsize
            tables[element.name], _ = read_rows_at(data, row_offsets, element.fields)
            first_line += element.row_count
    else:
        tables = _read_binary_elements(data, 0, float_elements)
    for element in elements:
        columns = tables[element.name].values
        for record_field in element.fields:
            # A column stays float64 if the cast would change its values.
            with np.errstate(all="ignore"):
                cast_values = columns[record_field.name].astype(record_field.dtype)
            if np.allclose(cast_values, columns[record_field.name], rtol=1e-9, atol=0, equal_nan=True):
                columns[record_field.name] = cast_values
    return tables


def _to_float_field(record_field: RecordField) -> RecordField:
    return RecordField(record_field.name, NUMBER_DTYPE, None if record_field.count_dtype is None else NUMBER_DTYPE)


def _stack_properties(table: RecordColumns, *alternatives: tuple[str, ...]) -> Array | None:
    """Return the (N, D) values of the first of `alternatives` whose names are all scalar properties, or None."""
    for names in alternatives:
        if all(name in table.values and name not in table.list_sizes for name in names):
            return np.stack([table.values[name] for name in names], axis=1)
    return None


def _get_colours(table: RecordColumns) -> Array | None:
    """Return (N, 3) sRGB colours in [0, 1], or None."""
    values = _stack_properties(table, *_COLOUR_PROPERTIES)
    if values is None:
        return None
    return values.view(np.uint8) / 255 if values.dtype.itemsize == 1 else normalise_colours(values)


def _get_index_lists(table: RecordColumns) -> tuple[Array, Array]:
    """Return the sizes of the vertex index lists, and their concatenated values."""
    for name in ("vertex_indices", "vertex_index"):
        if name in table.list_sizes:
            return table.list_sizes[name], table.values[name]
    if any(len(column) for column in table.values.values()):
        raise ParseError("has faces without a vertex_indices list")
    return np.zeros(0, int), np.zeros(0, int)


def _build_mesh(path: Path, tables: dict[str, RecordColumns]) -> Mesh:
    vertex_table = tables.get("vertex", _EMPTY_TABLE)
    face_table = tables.get("face", _EMPTY_TABLE)
    vertices = _stack_properties(vertex_table, ("x", "y", "z"))
    if vertices is None:
        raise ParseError("has no vertices with x, y and z")
    sizes, corners = _get_index_lists(face_table)
    if "tristrips" in tables and not len(sizes):
        face_table = _EMPTY_TABLE
        _, strip_indices = _get_index_lists(tables["tristrips"])
        strip_sizes, item_indices = split_index_lists(strip_indices)
        corners = strip_indices[item_indices[triangulate_strips(strip_sizes)]].ravel()
        sizes = np.full(len(corners) // 3, 3)
    uvs = _stack_properties(vertex_table, *_UV_PROPERTIES)
    if np.array_equal(face_table.list_sizes.get("texcoord", ()), 2 * sizes) and len(sizes):
        uvs = face_table.values["texcoord"].reshape(-1, 2)
    elif uvs is not None:
        uvs = uvs[to_indices(corners, "a face's vertex index", len(vertices))] if len(sizes) else None
    face_colours = _get_colours(face_table)
    corner_colours = None if face_colours is None else np.repeat(face_colours, sizes, axis=0)
    mesh = build_polygon_mesh(
        path, vertices, sizes, corners, colours=_get_colours(vertex_table), corner_colours=corner_colours, uvs=uvs
    )
    edges = _stack_properties(tables.get("edge", _EMPTY_TABLE), ("vertex1", "vertex2"))
    if edges is not None and len(edges):
        edges = to_indices(edges, "an edge's vertex index", len(vertices))
        mesh = replace(mesh, layout=replace(mesh.polygons, edges=edges))
    custom_names = vertex_table.values.keys() - _STANDARD_PROPERTIES - vertex_table.list_sizes.keys()
    return replace(mesh, vertex_data={name: vertex_table.values[name] for name in sorted(custom_names)})


def _add_textures(mesh: Mesh, texture_paths: list[Path], face_table: RecordColumns) -> Mesh:
    """Return `mesh` with `texture_paths` applied. MeshLab's face property `texnumber` selects among them."""
    texture_indices = np.zeros(len(mesh.polygons.corner_counts), int)
    texture_numbers = _stack_properties(face_table, ("texnumber",))
    if texture_numbers is not None and len(texture_numbers):
        is_polygon = _get_index_lists(face_table)[0] >= 3
        stored_indices = texture_numbers[is_polygon, 0]
        texture_indices = to_indices(stored_indices.clip(min=0), "a face's texnumber", len(texture_paths))
        texture_indices[stored_indices < 0] = -1
    return apply_textures(mesh, texture_paths, texture_indices)


def write_ply(path: str | os.PathLike[str], mesh: Mesh, texture_names: Sequence[str] = ()) -> None:
    """Write PLY, atomically. No vertex is split, so corner colours are averaged.

    `texture_names` are the image files of the material slots, or "". Without any, UVs with seams are omitted.
    If it `needs_face_uvs`, the mesh is triangulated, since other readers support those only on triangles.
    The file is binary unless its polygons differ in size, which trimesh and other readers support only in text.
    """
    face_columns = None
    if needs_face_uvs(mesh, texture_names):
        mesh = replace(
            triangulate_selected_polygons(mesh, mesh.polygons.corner_counts > 3), vertex_data=mesh.vertex_data
        )
        face_columns = _compute_texture_properties(mesh, texture_names)
    layout = mesh.polygons
    face_count = len(layout.corner_counts)
    columns = _compute_vertex_properties(mesh)
    is_text = bool(np.diff(layout.corner_counts).any())
    count_code = "u1" if layout.corner_counts.max(initial=0) < 256 else "i4"
    loose_edges = layout.edges[:0] if face_count else layout.edges
    encoding = "ascii" if is_text else "binary_little_endian"
    comments = [format_frame_tags(mesh.frame, "Z"), *(f"TextureFile {name}" for name in _list_unique(texture_names))]
    header = ["ply", f"format {encoding} 1.0", *(f"comment {comment}" for comment in comments if comment)]
    header.append(f"element vertex {len(mesh.vertices)}")
    header += [f"property {_TYPE_NAMES[values.dtype.str[1:]]} {name}" for name, values in columns.items()]
    if face_count:
        header += [f"element face {face_count}", f"property list {_TYPE_NAMES[count_code]} int vertex_indices"]
        if face_columns:
            header += [f"property list {_TYPE_NAMES[count_code]} float texcoord", "property int texnumber"]
    elif len(loose_edges):
        header += [f"element edge {len(loose_edges)}", "property int vertex1", "property int vertex2"]
    with atomic_path(Path(path)) as staging_path, staging_path.open("wb") as file:
        file.write("\n".join([*header, "end_header\n"]).encode())
        if is_text:
            column_formats = ["%.17g" if values.dtype == "f8" else "%.10g" for values in columns.values()]
            file.write(format_rows(np.stack(list(columns.values()), axis=1, dtype=float), column_formats).encode())
            file.write(format_counted_lists(layout.corner_counts, layout.corner_vertices).encode())
        else:
            row_dtype = [(name, values.dtype) for name, values in columns.items()]
            file.write(np.rec.fromarrays(list(columns.values()), row_dtype).tobytes())
            file.write(_encode_faces(layout, count_code, face_columns))
            file.write(loose_edges.astype("<i4").tobytes())


def _compute_vertex_properties(mesh: Mesh) -> dict[str, Array]:
    """Return the (V,) little-endian values of each vertex property, keyed by name."""
    columns = dict(zip("xyz", mesh.vertices.astype("<f4" if fits_float32(mesh.vertices) else "<f8").T, strict=True))
    if mesh.vertex_colours is not None:
        columns.update(zip(_COLOUR_PROPERTIES[0], to_uint8(to_srgb(mesh.vertex_colours)).T, strict=True))
    if (vertex_uvs := compute_vertex_uvs(mesh)) is not None:
        columns.update(zip(_UV_PROPERTIES[0], vertex_uvs.T, strict=True))
    for name, values in mesh.vertex_data.items():
        name = re.sub(r"\W", "_", name, flags=re.ASCII)
        while not name or name in columns or name in _STANDARD_PROPERTIES:
            name += "_"
        columns[name] = values.astype({"b": "u1", "f": "<f4"}.get(values.dtype.kind, "<i4"))
    return columns


def _get_corner_uvs(mesh: Mesh) -> Array | None:
    return next((values for values in mesh.polygons.corner_data.values() if values.shape[1:] == (2,)), None)


def compute_vertex_uvs(mesh: Mesh) -> Array | None:
    """Return the first UV map as (V, 2) values, or None if there is none or it has seams."""
    corner_uvs = _get_corner_uvs(mesh)
    if corner_uvs is None:
        return None
    corners = mesh.polygons.corner_vertices
    vertex_uvs = np.zeros((len(mesh.vertices), 2), "<f4")
    vertex_uvs[corners] = corner_uvs
    return vertex_uvs if np.allclose(vertex_uvs[corners], corner_uvs, atol=1e-6) else None


def _list_unique(names: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, names)))


def needs_face_uvs(mesh: Mesh, texture_names: Sequence[str]) -> bool:
    """Return whether per-vertex UVs cannot map `texture_names`, because the UVs have seams or the slots differ."""
    if _get_corner_uvs(mesh) is None or not any(texture_names):
        return False
    return len(set(texture_names)) > 1 or compute_vertex_uvs(mesh) is None


def _compute_texture_properties(mesh: Mesh, texture_names: Sequence[str]) -> tuple[Array, Array]:
    """Return MeshLab's (C, 2) `texcoord` and (P,) `texnumber`."""
    corner_uvs = np.asarray(_get_corner_uvs(mesh))
    unique_names = _list_unique(texture_names)
    slot_numbers = np.array([unique_names.index(name) if name else -1 for name in texture_names])
    slots = mesh.polygons.face_data.get("material_index", np.zeros(len(mesh.polygons.corner_counts), int))
    return corner_uvs, slot_numbers.take(slots, mode="clip")


def _encode_faces(layout: PolygonData, count_code: str, texture_properties: tuple[Array, Array] | None) -> bytes:
    """Return the binary rows of polygons of one size. The length of each list has the dtype `count_code`."""
    face_count = len(layout.corner_counts)
    counts = layout.corner_counts.astype("<" + count_code)
    columns = [counts, layout.corner_vertices.astype("<i4")]
    if texture_properties:
        uvs, texture_numbers = texture_properties
        columns += [2 * counts, np.ascontiguousarray(uvs, "<f4"), texture_numbers.astype("<i4")]
    return np.hstack([column.view("u1").reshape(face_count, -1) for column in columns]).tobytes() if face_count else b""
