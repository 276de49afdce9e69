"""Time each of Morphwright's native readers on a million faces: `python scripts/benchmarks/reading.py`."""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

from morphwright.core.formats.image.netpbm import write_ppm
from morphwright.core.formats.mesh.rows_text import format_rows
from morphwright.core.formats.meshes import READERS, WRITERS
from morphwright.core.geometry.primitives import create_grid_mesh


def write_files(directory: Path, grid_size: int) -> None:
    mesh = create_grid_mesh(grid_size, grid_size)
    mesh = mesh.with_vertices(mesh.vertices + np.random.default_rng(0).random(mesh.vertices.shape) / 3)
    vertex_count = len(mesh.vertices)
    face_count = len(mesh.faces)
    vertex_rows = format_rows(mesh.vertices, "%.6g")
    face_rows = format_rows(mesh.faces, ["3 %d", "%d", "%d"])
    inventor_face_rows = format_rows(mesh.faces, ["%d,", "%d,", "%d, -1,"])
    properties = "".join(f"property float {axis}\n" for axis in "xyz")
    texts = {
        "text.ply": f"ply\nformat ascii 1.0\nelement vertex {vertex_count}\n{properties}"
        f"element face {face_count}\nproperty list uchar int vertex_indices\nend_header\n{vertex_rows}{face_rows}",
        "text.off": f"OFF\n{vertex_count} {face_count} 0\n{vertex_rows}{face_rows}",
        "text.vtk": f"# vtk DataFile Version 3.0\nsheet\nASCII\nDATASET POLYDATA\nPOINTS {vertex_count} float\n"
        f"{vertex_rows}POLYGONS {face_count} {4 * face_count}\n{face_rows}",
        "text.iv": f"#Inventor V2.1 ascii\nCoordinate3 {{ point [{vertex_rows}] }}"
        f"IndexedFaceSet {{ coordIndex [{inventor_face_rows}] }}",
    }
    for name, text in texts.items():
        (directory / name).write_text(text, encoding="utf-8")
    for name in ("binary.ply", "text.tm"):
        WRITERS[Path(name).suffix](directory / name, mesh)
    write_ppm(directory / "image.ppm", np.zeros((grid_size, grid_size, 3)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faces", type=int, default=1_000_000)
    grid_size = round((parser.parse_args().faces / 2) ** 0.5) + 1
    with tempfile.TemporaryDirectory() as directory:
        write_files(Path(directory), grid_size)
        for path in sorted(Path(directory).iterdir()):
            start = time.process_time()
            mesh = READERS[path.suffix](path)
            seconds = time.process_time() - start
            megabytes = path.stat().st_size / 1e6
            print(f"{path.name:12} {len(mesh.faces):9,} faces {megabytes:5.0f} MB {seconds:6.2f} s of CPU")


if __name__ == "__main__":
    main()
