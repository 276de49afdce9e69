"""STL, as text or binary. Blender keeps neither the header nor double precision, and misreads variants of the text."""

import os
import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...arrays import Array
from ...filesystem import atomic_path
from ...geometry.clean import find_first_equal_rows
from ...geometry.mesh import Mesh
from ...geometry.precision import compute_local_origin
from ..errors import ParseError, open_for_parsing
from .frame_tags import format_frame_tags
from .polygons import build_polygon_mesh
from .records import parse_numbers

_TRIANGLE_DTYPE = np.dtype([("vectors", "<f4", (4, 3)), ("attribute", "<u2")])
_HEADER_BYTES = 84
_TEXT_START_PATTERN = re.compile(rb"(\xef\xbb\xbf)?\s*solid", re.IGNORECASE)
_LOOP_PATTERN = re.compile(rb"outer\s+loop(.*?)endloop", re.DOTALL)
_FACET_FORMAT = "facet normal %.7g %.7g %.7g\nouter loop\n" + "vertex %.17g %.17g %.17g\n" * 3 + "endloop\nendfacet\n"


def read_stl(path: str | os.PathLike[str]) -> Mesh:
    """Read a flat-shaded surface without duplicate or degenerate triangles.

    Corners with equal positions become one vertex, in the order of their first occurrence, as in Blender.
    """
    path = Path(path)
    with open_for_parsing(path) as data:
        # A binary header may also begin with "solid", but text has no null bytes before its end.
        is_text = _TEXT_START_PATTERN.match(data) and b"\0" not in data[:1000].rstrip(b"\0")
        positions = _parse_text_positions(data) if is_text else _read_binary_positions(data)
        if not np.isfinite(positions).all():
            raise ParseError("has vertices whose coordinates are not finite")
        first_corners = find_first_equal_rows(positions)
        is_first = first_corners == np.arange(len(positions))
        faces = (np.cumsum(is_first) - 1)[first_corners].reshape(-1, 3)
        sorted_faces = np.sort(faces, axis=1)
        is_unique = find_first_equal_rows(sorted_faces) == np.arange(len(faces))
        faces = faces[is_unique & np.diff(sorted_faces, axis=1).all(axis=1)]
        mesh = build_polygon_mesh(path, positions[is_first], np.full(len(faces), 3), faces.ravel())
    return replace(mesh, layout=replace(mesh.polygons, face_data={"sharp_face": np.ones(len(faces), bool)}))


def _parse_text_positions(data: bytes) -> Array:
    """Return the (3F, 3) corner positions of all solids."""
    text = data.lower()
    if text.rfind(b"endsolid") < max(text.rfind(b"endloop"), 0):
        raise ParseError("is truncated: endsolid is missing")
    loops = _LOOP_PATTERN.findall(text)
    values = parse_numbers(b" ".join(loops).replace(b"vertex", b" ").replace(b",", b"."))
    if not loops or len(values) != 9 * len(loops):
        raise ParseError(f"expected facets of 9 coordinates, got {len(values):,} coordinates in {len(loops):,} facets")
    return values.reshape(-1, 3)


def _read_binary_positions(data: bytes) -> Array:
    """Return the (3F, 3) corner positions. Streaming writers leave the triangle count at 0."""
    if data.startswith((BOM_UTF16_LE, BOM_UTF16_BE)) and data[2:12].replace(b"\0", b"").lower() == b"solid":
        raise ParseError("is not UTF-8 text; save it as UTF-8")
    available_count, extra_bytes = divmod(max(len(data) - _HEADER_BYTES, 0), _TRIANGLE_DTYPE.itemsize)
    triangle_count = int.from_bytes(data[80:_HEADER_BYTES], "little") or available_count * (not extra_bytes)
    if not 0 < triangle_count <= available_count:
        raise ParseError(
            f"is truncated, or is not an STL file: it declares {triangle_count:,} triangles and has {available_count:,}"
        )
    triangles = np.frombuffer(data, _TRIANGLE_DTYPE, triangle_count, _HEADER_BYTES)
    return triangles["vectors"][:, 1:].reshape(-1, 3)


def write_stl(path: str | os.PathLike[str], mesh: Mesh) -> None:
    """Write the triangles of `mesh`, atomically: in binary, or as text if they are too far from the origin."""
    title = f"Morphwright {format_frame_tags(mesh.frame, 'Z')}".strip()
    vectors = np.concatenate([mesh.face_normals[:, None], mesh.vertices[mesh.faces]], axis=1)
    with atomic_path(Path(path)) as staging_path, staging_path.open("wb") as file:
        if compute_local_origin(mesh.vertices).any():
            facets = (_FACET_FORMAT * len(vectors)) % tuple(vectors.ravel().tolist())
            file.write(f"solid {title}\n{facets}endsolid {title}\n".encode())
            return
        triangles = np.zeros(len(vectors), _TRIANGLE_DTYPE)
        triangles["vectors"] = vectors
        file.write(title.encode().ljust(80, b"\0") + len(triangles).to_bytes(4, "little"))
        file.write(triangles.tobytes())
