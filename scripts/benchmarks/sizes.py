"""Measure the time and memory of the `warp` command as a function of the size of its target and template."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from morphwright.core.formats.mesh.ply import read_ply, write_ply
from morphwright.core.geometry.mesh import Mesh
from morphwright.core.geometry.subdivide import subdivide_mesh


def write_subdivided_mesh(input_path: Path, level_count: int, output_path: Path) -> Path:
    mesh = read_ply(input_path)
    for _ in range(level_count):
        mesh = subdivide_mesh(mesh)[0]
    write_ply(output_path, Mesh(mesh.vertices, mesh.faces))
    return output_path


def measure_warp(template_path: Path, target_path: Path, output_directory: Path) -> tuple[float, float]:
    """Return wall seconds and peak megabytes, including interpreter start-up and imports."""
    executable = Path(sys.executable).with_name("morphwright")
    command: list[str | Path] = [executable, "warp", template_path, target_path, "-o", output_directory, "--jobs", "1"]
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env={**os.environ, "OPENBLAS_NUM_THREADS": "1"})
    _, wait_status, usage = os.wait4(process.pid, 0)
    if wait_status:
        sys.exit(f"{target_path}: morphwright warp exited with code {os.waitstatus_to_exitcode(wait_status)}")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", type=Path, help="a directory with 00.ply and 01.ply")
    suite_directory = parser.parse_args().suite
    template_path = suite_directory / "00.ply"
    target_path = suite_directory / "01.ply"
    with tempfile.TemporaryDirectory() as directory, ProcessPoolExecutor(1) as executor:
        # A child inherits its parent's peak memory, so the large meshes are generated in another process.
        large_target = executor.submit(write_subdivided_mesh, target_path, 3, Path(directory, "target.ply"))
        large_template = executor.submit(write_subdivided_mesh, template_path, 2, Path(directory, "template.ply"))
        cases = {
            "as they are": (template_path, target_path),
            "target with 64 times the faces": (template_path, large_target.result()),
            "template with 16 times the faces": (large_template.result(), target_path),
        }
        for name, paths in cases.items():
            seconds, megabytes = min(measure_warp(*paths, Path(directory, "out")) for _ in range(2))
            print(f"{name}: {seconds:.2f} s, {megabytes:.0f} MB")


if __name__ == "__main__":
    main()
