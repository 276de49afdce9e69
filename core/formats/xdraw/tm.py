"""`.tm`: a triangle mesh with vertex colours and adjacency lists."""

import os
from pathlib import Path

import numpy as np

from ...arrays import Array, concatenate_ranges
from ...errors import InputError
from ...geometry.colour import to_srgb
from ...geometry.join import DEFAULT_GREY
from ...geometry.mesh import Mesh
from ...geometry.topology import Edges, find_edges
from ..errors import ParseError, wrap_read_errors
from ..mesh.polygons import build_polygon_mesh
from ..mesh.records import NUMBER_DTYPE, NumberStream, RecordField
from ..mesh.rows_text import format_ragged_rows, format_rows
from ..text import write_text
from .tokens import read_after_magic

TM_MAGIC = "TMFF1"
_EDGE_FIELDS = (RecordField("faces", count_dtype=NUMBER_DTYPE), RecordField("start"), RecordField("end"))


def read_tm(path: str | os.PathLike[str]) -> Mesh:
    """Read the vertices, colours and faces. The adjacency lists are skipped."""
    path = Path(path)
    with wrap_read_errors(path):
        stream = NumberStream(read_after_magic(path, TM_MAGIC, "a .tm file"))
        points, faces = parse_surface_block(stream)
        if stream.remaining_count:
            raise ParseError(f"has {stream.remaining_count:,} numbers after its last face")
        return build_surface_mesh(path, points, faces)


def parse_surface_block(stream: NumberStream) -> tuple[Array, Array]:
    """Return the (V, 6) points and (F, 3) faces of the block that follows `TM_MAGIC`."""
    stream.read_array(3, 6)  # The bounds.
    vertex_count, edge_count, face_count = stream.read_counts(3, "the vertex, edge or face count")
    if 8 * vertex_count + 3 * edge_count + 6 * face_count > stream.remaining_count:
        raise ParseError(
            f"is truncated: too short for {vertex_count:,} vertices, {edge_count:,} edges and {face_count:,} faces"
        )
    # A vertex record has 6 coordinates, the lengths of its face list and edge list, and both lists.
    values = stream.values.data
    position = stream.position
    vertex_starts = []
    try:
        for _ in range(vertex_count):
            vertex_starts.append(position)
            position += 8 + abs(int(values[position + 6] + values[position + 7]))
    except (IndexError, OverflowError, ValueError):
        raise ParseError("is truncated, or has an invalid list length") from None
    stream.read_array(position - stream.position)
    stream.read_records(edge_count, _EDGE_FIELDS)
    points = stream.values[np.array(vertex_starts, int)[:, None] + np.arange(6)]
    return points, stream.read_array(face_count, 6)[:, 3:]


def build_surface_mesh(path: Path, points: Array, faces: Array) -> Mesh:
    """Return a validated mesh from (V, 6) positions and sRGB colours, and (F, 3) `faces`."""
    return build_polygon_mesh(path, points[:, :3], np.full(len(faces), 3), faces.ravel(), colours=points[:, 3:])


def get_coloured_points(mesh: Mesh) -> Array:
    """Return (V, 6) positions and sRGB colours."""
    colours = (
        np.full(mesh.vertices.shape, DEFAULT_GREY) if mesh.vertex_colours is None else to_srgb(mesh.vertex_colours)
    )
    return np.hstack([mesh.vertices, colours])


def select_point_formats(points: Array) -> list[str]:
    """Return %-formats for a position and a colour. Positions far from the origin get full precision."""
    is_far_from_origin = np.abs(points[:, :3]).max() > 10 * np.ptp(points[:, :3], axis=0).max()
    return ["%.17g" if is_far_from_origin else "%.9g"] * 3 + ["%.6g"] * 3


def write_tm(path: str | os.PathLike[str], mesh: Mesh) -> None:
    """Write `mesh` as triangles, atomically."""
    write_text(Path(path), format_surface_block(mesh))


def format_surface_block(mesh: Mesh) -> str:
    """Return a complete block, including the adjacency lists, which the 2002 tools use without validation."""
    points = get_coloured_points(mesh)
    if not np.isfinite(points).all():
        raise InputError(f"{mesh.name}: has non-finite vertices, which the 2002 formats cannot store")
    edges = find_edges(mesh.faces)
    minimum = points.min(axis=0)
    maximum = points.max(axis=0)
    point_formats = select_point_formats(points)
    return "".join(
        [
            f"{TM_MAGIC}\n",
            format_rows(np.stack([minimum, maximum, (maximum - minimum) / 2]), point_formats),
            f"{len(points)} {len(edges.vertices)} {len(mesh.faces)}\n",
            _format_vertex_records(points, point_formats, mesh.faces, edges),
            _format_edge_records(edges),
            format_rows(np.hstack([edges.face_edge_indices, mesh.faces]), "%d"),
        ]
    )


def _format_vertex_records(points: Array, point_formats: list[str], faces: Array, edges: Edges) -> str:
    """Return two lines per vertex: its point and two list lengths, then its incident faces and edges."""
    face_counts, incident_faces = _invert_incidence(faces, len(points))
    edge_counts, incident_edges = _invert_incidence(edges.vertices, len(points))
    sizes = face_counts + edge_counts
    starts: Array = np.cumsum(sizes) - sizes
    adjacency = np.empty(sizes.sum(), int)
    adjacency[concatenate_ranges(starts, face_counts)] = incident_faces
    adjacency[concatenate_ranges(starts + face_counts, edge_counts)] = incident_edges
    point_text = format_rows(np.column_stack([points, face_counts, edge_counts]), [*point_formats, "%d", "%d"])
    adjacency_text = format_ragged_rows(sizes, adjacency)
    return "".join(map(str.__add__, point_text.splitlines(keepends=True), adjacency_text.splitlines(keepends=True)))


def _format_edge_records(edges: Edges) -> str:
    """Return one line per edge: its face count, its incident faces and its two vertices."""
    _, incident_faces = _invert_incidence(edges.face_edge_indices, len(edges.vertices))
    values = np.insert(incident_faces, np.repeat(np.cumsum(edges.face_counts), 2), edges.vertices.ravel())
    sizes = edges.face_counts + 2
    values = np.insert(values, np.cumsum(sizes) - sizes, edges.face_counts)
    return format_ragged_rows(sizes + 1, values)


def _invert_incidence(rows: Array, item_count: int) -> tuple[Array, Array]:
    """For (N, D) `rows` of item indices, return each item's row count, and the row indices grouped by item."""
    return np.bincount(rows.ravel(), minlength=item_count), np.argsort(rows.ravel(), kind="stable") // rows.shape[1]
