"""What Blender's OBJ importer needs before it runs, and what it loses: unreferenced vertices and double precision."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...core.arrays import Array, freeze_array
from ...core.errors import InputError
from ...core.formats.errors import ParseError, wrap_read_errors
from ...core.formats.mesh.obj_text import ObjStatements, normalise_obj_text
from ...core.formats.mesh.records import check_vertex_count
from ...core.formats.mesh.textures import find_referenced_path
from ...core.geometry.mesh import Mesh
from ...core.geometry.triangulate import triangulate_polygons
from ...core.limits import MAX_VERTICES
from .obj_truncation import check_faces_not_truncated, check_last_statement

_LIBRARY_PATTERN = re.compile(rb"\n[ \t]*mtllib[ \t]+(?P<reference>.*\S)")
_MATERIAL_PATTERN = re.compile(rb"\n[ \t]*usemtl[ \t]+(?P<name>.*\S)")
# The names that exporters give to the material of faces that have none.
_PLACEHOLDER_MATERIALS = {b"none", b"(null)", b"default", b"initialshadinggroup"}
_TEXTURE_PATTERN = re.compile(
    rb"^(?P<prefix>[ \t]*(?:map_\w+|bump|refl)(?:[ \t]+-\w+(?:[ \t]+(?:[-+.\d]+|on|off|sphere)(?=[ \t]))*)*[ \t]+)"
    rb"(?P<reference>.*\S)",
    re.MULTILINE,
)
_MIN_VERTEX_STATEMENT_BYTES = len(b"v 0 0 0\n")
# Blender's triangulation is replaced if its rounding error exceeds this fraction of the bounding-box diagonal.
_MAX_ROUNDING_ERROR = 1e-5


def check_obj_text(path: Path, data: bytes) -> None:
    """Raise `InputError` for text that is invalid, ends inside a statement, or has too many vertices."""
    with wrap_read_errors(path):
        statements = ObjStatements(normalise_obj_text(data))
        if len(data) > MAX_VERTICES * _MIN_VERTEX_STATEMENT_BYTES:
            check_vertex_count(statements.count_statements(b"v"))
        check_last_statement(statements)


@contextmanager
def normalise_obj_file(path: Path) -> Iterator[Path]:
    """Yield `path`, or a temporary copy if Blender would misread its text or that of its material libraries."""
    with wrap_read_errors(path):
        original_data = path.read_bytes()
        data = normalise_obj_text(original_data)
    references = _list_library_references(data)
    library_paths = [find_referenced_path(reference, path) for reference in (*references, f"{path.stem}.mtl")]
    is_changed = data != original_data or any(
        library_path not in (None, path.parent / reference)
        for reference, library_path in zip(references, library_paths, strict=False)
    )
    library_texts = []
    for library_path in dict.fromkeys(filter(None, library_paths)):
        with wrap_read_errors(library_path):
            original_text = library_path.read_bytes()
            text = normalise_obj_text(original_text)
        is_changed |= text != original_text
        library_texts.append(_make_texture_paths_absolute(library_path, text))
    if not is_changed:
        yield path
        return
    with tempfile.TemporaryDirectory() as directory:
        # Blender reads the library that is named after the OBJ file without an mtllib statement.
        copy_path = Path(directory, path.name)
        copy_path.write_bytes(_LIBRARY_PATTERN.sub(b"", b"\n" + data))
        copy_path.with_suffix(".mtl").write_bytes(b"\n".join(library_texts))
        yield copy_path


def check_material_libraries(path: Path) -> None:
    """Raise `InputError` if the OBJ file uses materials, and a library that it names is missing."""
    with wrap_read_errors(path):
        data = normalise_obj_text(path.read_bytes())
    missing_references = [name for name in _list_library_references(data) if not find_referenced_path(name, path)]
    # Blender also reads the library that is named after the OBJ file.
    if not missing_references or find_referenced_path(f"{path.stem}.mtl", path):
        return
    if not {name.lower() for name in _MATERIAL_PATTERN.findall(data)} <= _PLACEHOLDER_MATERIALS:
        raise InputError(f"{path}: the material library {missing_references[0]} is missing")


def _list_library_references(data: bytes) -> list[str]:
    return [os.fsdecode(reference).strip('"') for reference in _LIBRARY_PATTERN.findall(b"\n" + data)]


def _make_texture_paths_absolute(library_path: Path, text: bytes) -> bytes:
    def replace_reference(statement: re.Match[bytes]) -> bytes:
        reference = os.fsdecode(statement["reference"])
        texture_path = find_referenced_path(reference, library_path) or library_path.parent / reference
        return statement["prefix"] + os.fsencode(texture_path.absolute())

    return _TEXTURE_PATTERN.sub(replace_reference, text)


def restore_obj_vertices(path: Path, mesh: Mesh) -> Mesh:
    """Return `mesh`, which Blender imported from `path`, with all vertices of the file, in double precision.

    Raise `InputError` if the file is truncated, or has an invalid vertex or face.
    """
    with wrap_read_errors(path):
        statements = ObjStatements(normalise_obj_text(path.read_bytes()))
        if statements.count_statements(b"curv"):  # Blender evaluates curves, which gives other vertices.
            return mesh
        check_faces_not_truncated(path, statements, mesh)
        vertices = freeze_array(statements.parse_vertices(), copy=False)
        if not np.isfinite(vertices).all():
            raise ParseError("has vertices whose coordinates are not finite numbers")
        polygon_count = len(mesh.polygons.corner_counts)
        if len(vertices) != len(mesh.vertices) or polygon_count != statements.count_statements(b"f"):
            mesh = _insert_unused_vertices(mesh, vertices, statements.find_used_vertices())
    rounding_error = np.abs(vertices.astype(np.float32) - vertices).max()
    mesh = mesh.with_vertices(vertices)
    polygons = mesh.polygons
    if rounding_error > _MAX_ROUNDING_ERROR * mesh.diagonal:
        triangles = triangulate_polygons(vertices, polygons.corner_counts, polygons.corner_vertices).triangles
        polygons = replace(polygons, triangles=triangles)
        return replace(mesh, faces=polygons.faces, layout=polygons)
    return mesh


def _insert_unused_vertices(mesh: Mesh, vertices: Array, used_indices: Array) -> Mesh:
    """Return a mesh with all (V, 3) `vertices`, among which those of `mesh` are at `used_indices`."""
    if len(vertices) == len(mesh.vertices):
        return mesh
    if len(used_indices) != len(mesh.vertices):
        raise ParseError(f"refers to {len(used_indices):,} vertices, but Blender imports {len(mesh.vertices):,}")
    colours = mesh.colours
    if colours is not None and (not mesh.has_corner_colours or len(colours) == len(vertices)):
        colours = np.zeros(vertices.shape)
        colours[used_indices] = mesh.vertex_colours
    polygons = replace(
        mesh.polygons,
        corner_vertices=used_indices[mesh.polygons.corner_vertices],
        edges=used_indices[mesh.polygons.edges],
    )
    return replace(mesh, vertices=vertices, faces=polygons.faces, colours=colours, layout=polygons)
