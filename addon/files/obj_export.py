"""Correction of the OBJ files that Blender exports, which have six decimals of single precision and no frame tags."""

from collections.abc import Mapping
from pathlib import Path

from ...core.arrays import Array
from ...core.formats.mesh.frame_tags import format_frame_tags
from ...core.formats.mesh.rows_text import format_rows
from ...core.geometry.precision import fits_float32
from ...core.geometry.provenance import CoordinateFrame


def rewrite_obj_vertices(path: Path, vertices_by_name: Mapping[str, Array], frame: CoordinateFrame) -> None:
    """Replace the coordinates of each object in the staged file `path` by its (V, 3) vertices, and tag `frame`."""
    vertices_by_key = {name.replace(" ", "_").encode(): vertices for name, vertices in vertices_by_name.items()}
    exported_path = path.replace(path.with_name(f"{path.name}.exported"))
    with exported_path.open("rb") as exported_file, path.open("wb") as file:
        if tags := format_frame_tags(frame, "Y"):
            file.write(f"# {tags}\n".encode())
        for line in exported_file:
            if line.startswith(b"o "):
                vertices = vertices_by_key[line[2:].rstrip(b"\r\n")]
                rows = iter(format_rows(vertices, "%.9g" if fits_float32(vertices) else "%r").encode().splitlines())
            elif line.startswith(b"v "):
                line = b" ".join([b"v", next(rows), *line.split()[4:]]) + b"\n"
            file.write(line)
    exported_path.unlink()
