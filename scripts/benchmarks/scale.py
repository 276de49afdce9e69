"""Measure a build's time and memory as a function of the example count: `python scripts/benchmarks/scale.py`.

Each count is one run of `morphwright build` on generated shapes of unrelated topology. Other options, such as
`--scheduler ADDRESS` or `--jobs 4`, are passed to that command. CPU time and memory exclude Dask workers.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from morphwright.core.formats.mesh.ply import write_ply
from morphwright.core.geometry.mesh import Mesh
from morphwright.core.geometry.primitives import sphere

BUMP_DIRECTIONS = np.array([[1, 0, 0], [-0.6, 0.8, 0], [0, -0.6, 0.8], [-0.6, 0, -0.8]])


def create_blob(unit_sphere: Mesh, seed: int) -> Mesh:
    """Deform `unit_sphere` by four Gaussian bumps of random height and a random anisotropic scale."""
    rng = np.random.default_rng(seed)
    heights = rng.uniform(0.7, 1.3, 4) * [0.6, 0.5, 0.4, 0.3]
    radii = 1 + np.exp(10 * (unit_sphere.vertices @ BUMP_DIRECTIONS.T - 1)) @ heights
    return unit_sphere.with_vertices(unit_sphere.vertices * radii[:, None] * rng.uniform(0.9, 1.1, 3) * [1.3, 1, 0.8])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--examples", type=int, nargs="+", default=[125, 250, 500, 1000])
    parser.add_argument("--vertices", type=int, default=300)
    parser.add_argument("--same-topology", action="store_true", help="use one topology, to exclude registration")
    options, build_arguments = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as directory:
        paths = [Path(directory, f"{seed}.ply") for seed in range(max(options.examples))]
        for seed, path in enumerate(paths):
            vertex_count = options.vertices if options.same_topology else options.vertices + seed % 97
            write_ply(path, create_blob(sphere(vertex_count), seed))
        executable = Path(sys.executable).with_name("morphwright")
        model_path = Path(directory, "model.npz")
        print("examples  seconds    CPU s  CPU s each  peak MB")
        for example_count in options.examples:
            command: list[str | Path] = [executable, "build", *paths[:example_count], "-o", model_path]
            start = time.perf_counter()
            process = subprocess.Popen([*command, *build_arguments], stdout=subprocess.DEVNULL)
            _, wait_status, usage = os.wait4(process.pid, 0)
            if wait_status:
                sys.exit(f"morphwright build: exited with code {os.waitstatus_to_exitcode(wait_status)}")
            wall_seconds = time.perf_counter() - start
            cpu_seconds = usage.ru_utime + usage.ru_stime
            peak_megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
            print(
                f"{example_count:8} {wall_seconds:8.1f} {cpu_seconds:8.1f} {cpu_seconds / example_count:11.3f} "
                f"{peak_megabytes:8.0f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
