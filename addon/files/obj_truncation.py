"""Detection of truncated OBJ files.

OBJ has no element counts and no end marker, so truncation is inferred from the last statement, and from the data that
the missing faces leave unreferenced.
"""

import re
from pathlib import Path

import numpy as np

from ...core.formats.errors import ParseError
from ...core.formats.mesh.obj_text import ObjStatements
from ...core.geometry.clean import weld_vertices
from ...core.geometry.mesh import Mesh
from ...core.geometry.topology import find_edges
from ...core.notices import report_notice

# A file may have this fraction or this number of unreferenced vertices, whichever is more, without evidence of a loss.
_TOLERATED_UNUSED_FRACTION = 0.03
_TOLERATED_UNUSED_COUNT = 20
# An interrupted write or transfer ends at a multiple of this size.
_BLOCK_BYTES = 512
_FACE_COUNT_PATTERN = re.compile(rb"\n#\s*Faces:\s*(\d{1,15})\b")
_OTHER_STATEMENT_PATTERN = re.compile(rb"\n[ \t]*(?!v\s)\S")
_NORMAL_INDEX_PATTERN = re.compile(rb"/\d*/(\d+)")
_COMPLETE_FILE_HINT = "if it is complete, append the line '# end'"


def check_last_statement(statements: ObjStatements) -> None:
    """Raise a `ParseError` unless the last statement is complete, and of a type that can end a file."""
    if not _has_complete_last_statement(statements):
        raise ParseError("is truncated or not a valid .obj file")


def _has_complete_last_statement(statements: ObjStatements) -> bool:
    keyword, *fields = _get_last_statement(statements)
    has_newline = _ends_with_newline(statements)
    if keyword in (b"v", b"vt", b"vn"):
        if keyword == b"v" and has_newline and _has_only_vertices_after_faces(statements):
            return True
        if keyword == b"vt" or len(fields) < 3 or not _is_point_cloud(statements):
            return False
        # In fixed-point notation, a last coordinate with fewer decimals than the others is truncated.
        *decimal_counts, last_decimal_count = [len(field.partition(b".")[2]) for field in fields]
        return has_newline or len(set(decimal_counts)) > 1 or last_decimal_count >= decimal_counts[0]
    if keyword.startswith(b"#") or has_newline:
        return True
    if keyword != b"f":
        return bool(fields)
    corner_formats = {(field.count(b"/"), field.endswith(b"/")) for field in fields}
    return len(fields) >= 3 and len(corner_formats) == 1


def check_faces_not_truncated(path: Path, statements: ObjStatements, mesh: Mesh) -> None:
    """Raise a `ParseError` if faces appear to be missing. `mesh` has only the vertices that the faces refer to."""
    keyword, *corners = _get_last_statement(statements)
    if keyword not in (b"f", b"s", b"usemtl"):
        return
    header = statements.data[:1000]
    declared_count = _FACE_COUNT_PATTERN.search(header)
    if declared_count and len(mesh.faces) < int(declared_count[1]) > statements.count_statements(b"f"):
        raise ParseError(f"is truncated: it declares {int(declared_count[1]):,} faces; {_COMPLETE_FILE_HINT}")
    has_newline = _ends_with_newline(statements)
    is_block_aligned = path.stat().st_size % _BLOCK_BYTES == 0
    ends_abruptly = not has_newline or is_block_aligned
    vertex_count = statements.count_statements(b"v")
    unused_count = vertex_count - len(mesh.vertices)
    has_unused_vertices = unused_count > max(_TOLERATED_UNUSED_COUNT, _TOLERATED_UNUSED_FRACTION * vertex_count)
    # Blender writes only the attributes that a face uses. Other programs may write one for each unused vertex.
    is_from_blender = header.startswith(b"\n# Blender")
    is_suspect = ends_abruptly or has_unused_vertices or is_from_blender
    ignored_count = 0 if is_from_blender else vertex_count
    has_unused_attributes = is_suspect and _has_unused_last_attribute(statements, ignored_count)
    if is_from_blender and unused_count and corners and corners[0].count(b"/") == 2:
        used_normals = set(_NORMAL_INDEX_PATTERN.findall(statements.data))
        has_unused_attributes |= len(used_normals) < statements.count_statements(b"vn")
    if has_unused_attributes and _has_boundary(mesh):
        raise ParseError(
            f"is truncated, as some normals or texture coordinates belong to no face; {_COMPLETE_FILE_HINT}"
        )
    if has_unused_vertices and _has_boundary(mesh):
        evidence = f"{unused_count} of its {vertex_count} vertices belong to no face"
        if ends_abruptly:
            raise ParseError(f"is truncated, as {evidence}; {_COMPLETE_FILE_HINT}")
        report_notice(f"{path}: {evidence}; check that no faces are missing")
    if keyword == b"f" and not has_newline and len(mesh.faces):
        # Blender ends each file with a line feed, which only an editor or an interruption removes.
        is_interrupted = is_from_blender and is_block_aligned
        if is_interrupted or _is_last_index_truncated(corners, mesh) or _is_last_corner_missing(mesh):
            raise ParseError(f"is truncated inside its last face; {_COMPLETE_FILE_HINT}")


def _has_unused_last_attribute(statements: ObjStatements, ignored_count: int) -> bool:
    """Return whether the last normal or texture coordinate is unused. A list of size `ignored_count` is skipped."""
    data = statements.data
    last_face_offset = max(data.rfind(b"\nf "), 0)
    corners = data[last_face_offset : last_face_offset + 1000].split(maxsplit=2)[1:2]
    attribute_indices = b"".join(corners).split(b"/")[1:]
    for keyword, index in zip((b"vt", b"vn"), attribute_indices, strict=False):
        attribute_count = statements.count_statements(keyword) if index.isdigit() else 0
        if attribute_count not in (0, ignored_count) and not re.search(rb"/%d\b" % attribute_count, data):
            return True
    return False


def _has_boundary(mesh: Mesh) -> bool:
    """Return whether an edge has an odd number of faces. If none has, no face is missing."""
    faces = weld_vertices(mesh.vertices, mesh.faces)[0][mesh.faces]
    return bool((find_edges(faces).face_counts % 2).any())


def _is_last_corner_missing(mesh: Mesh) -> bool:
    """Return whether the last polygon has fewer corners than the one before, and no neighbour on its closing edge."""
    corner_counts = mesh.polygons.corner_counts
    first_vertex, *_, last_vertex = mesh.polygons.corner_vertices[-corner_counts[-1] :]
    has_closing_edge = (mesh.faces == first_vertex).any(axis=1) & (mesh.faces == last_vertex).any(axis=1)
    return bool(has_closing_edge.sum() == 1 and corner_counts[-1] < corner_counts[-2:][0])


def _is_last_index_truncated(corners: list[bytes], mesh: Mesh) -> bool:
    """Return whether the last vertex index of the last face, whose tokens are `corners`, appears to lack a digit.

    It then has fewer digits than the face's other indices, and its vertex shares no other triangle with theirs.
    """
    if len(corners[-1]) >= min(map(len, corners[:-1])):
        return False
    corner_count = mesh.polygons.corner_counts[-1]
    *other_vertices, last_vertex = mesh.polygons.corner_vertices[-corner_count:]
    incident_faces = mesh.faces[(mesh.faces == last_vertex).any(axis=1)]
    earlier_faces = incident_faces[: 2 - corner_count]
    return len(earlier_faces) > 0 and not np.isin(other_vertices, earlier_faces).any()


def _has_only_vertices_after_faces(statements: ObjStatements) -> bool:
    """Return whether the vertices after the last face are unreferenced ones, and not the start of another object."""
    last_face_offset = statements.data.rfind(b"\nf ")
    return last_face_offset > 0 and not _OTHER_STATEMENT_PATTERN.search(statements.data, last_face_offset + 1)


def _is_point_cloud(statements: ObjStatements) -> bool:
    """Return whether the file has no faces, and a normal for each vertex or for none."""
    normal_count = statements.count_statements(b"vn")
    return not statements.count_statements(b"f") and normal_count in (0, statements.count_statements(b"v"))


def _get_last_statement(statements: ObjStatements) -> list[bytes]:
    return statements.data[-10_000:].rstrip().rpartition(b"\n")[2].split() or [b"#"]


def _ends_with_newline(statements: ObjStatements) -> bool:
    return statements.data[-100:].rstrip(b" \t").endswith(b"\n")
