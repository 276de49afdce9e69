"""Compare simplification with Blender's Decimate modifier: `python scripts/benchmarks/levels.py MESH`.

The mesh is subdivided to at least 400,000 faces and reduced to 2%. Distances are computed with libigl.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import igl
import numpy as np
import trimesh

from morphwright.addon.files.meshes import read_mesh
from morphwright.addon.session import start_blender
from morphwright.core.geometry.mesh import Mesh
from morphwright.core.geometry.simplify import simplify
from morphwright.core.geometry.surface_points import sample_surface

SAMPLE_COUNT = 50_000


def time_call[T](function: Callable[[], T]) -> tuple[T, float]:
    """Return the result of `function`, and its CPU time in seconds."""
    start = time.process_time()
    result = function()
    return result, time.process_time() - start


def decimate_in_blender(mesh: Mesh, face_fraction: float) -> tuple[Mesh, float]:
    """Return the result of the Decimate modifier, and its CPU time in seconds."""
    start_blender()
    from morphwright.addon.scene.context import get_view_layer
    from morphwright.addon.scene.read import object_to_mesh
    from morphwright.addon.scene.write import mesh_to_object

    obj = mesh_to_object(mesh)
    get_view_layer().update()
    obj.modifiers.new("Decimate", "DECIMATE").ratio = face_fraction
    seconds = time_call(get_view_layer().update)[1]
    return object_to_mesh(obj), seconds


def compute_distances(original: Mesh, simplified: Mesh) -> np.ndarray:
    """Return the distances from samples of each surface to the other, in percent of the diagonal of `original`."""
    squared_distances = []
    for source, target in ((original, simplified), (simplified, original)):
        points = sample_surface(source, SAMPLE_COUNT).interpolate_positions(source)
        squared_distances.append(igl.point_mesh_squared_distance(points, target.vertices, target.faces.astype(int))[0])
    return 100 * np.sqrt(np.concatenate(squared_distances)) / original.diagonal


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mesh", type=Path)
    parser.add_argument("--faces", type=int, default=400_000, help="the minimum face count after subdivision")
    parser.add_argument("--face-fraction", type=float, default=0.02, help="the fraction of faces to keep")
    options = parser.parse_args()
    mesh = read_mesh(options.mesh)
    while len(mesh.faces) < options.faces:
        mesh = Mesh(*trimesh.remesh.subdivide(mesh.vertices, mesh.faces))
    results = {
        "Morphwright": time_call(lambda: simplify(mesh, int(options.face_fraction * len(mesh.faces)))),
        "Decimate": decimate_in_blender(mesh, options.face_fraction),
    }
    print(f"{len(mesh.faces):,} faces\n{'':12} {'faces':>7} {'CPU s':>6} {'mean %':>8} {'largest %':>10}")
    mean_distances = {}
    for name, (simplified, seconds) in results.items():
        distances = compute_distances(mesh, simplified)
        mean_distances[name] = distances.mean()
        print(f"{name:12} {len(simplified.faces):7} {seconds:6.2f} {distances.mean():8.4f} {distances.max():10.3f}")
    speedup = results["Decimate"][1] / results["Morphwright"][1]
    error_ratio = mean_distances["Morphwright"] / mean_distances["Decimate"]
    print(f"{speedup:.1f} times as fast, at {error_ratio:.2f} times the error")


if __name__ == "__main__":
    main()
