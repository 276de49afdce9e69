#!/usr/bin/env python3
"""Measure the CPU time of the preview of a pin, and of one step of the relax brush, on generated birds.

scripts/run python scripts/benchmarks/match_editing.py
"""

import time

import numpy as np

from morphwright.core.datasets.birds import create_bird_meshes
from morphwright.core.geometry.mesh import Mesh
from morphwright.core.geometry.subdivide import subdivide_mesh
from morphwright.core.models.example import Example
from morphwright.core.models.match_editing import MatchEditor
from morphwright.core.models.pca_model import compute_pca_model

# (model vertices, scan vertices), each as a lower bound.
SIZES = ((4_000, 4_000), (15_000, 60_000), (15_000, 250_000))
# As fractions of the diagonal.
PIN_DISTANCE = 0.06
BRUSH_RADIUS = 0.1


def subdivide_until(mesh: Mesh, vertex_count: int) -> Mesh:
    while len(mesh.vertices) < vertex_count:
        mesh = subdivide_mesh(mesh)[0]
    return mesh


def main() -> None:
    bird = create_bird_meshes()[0]
    print("model vertices  scan vertices  setup    pin  brush (CPU seconds)")
    for sizes in SIZES:
        base, scan = (subdivide_until(Mesh(bird.vertices, bird.faces), size) for size in sizes)
        model = compute_pca_model(base, [Example("base", 1.1 * base.vertices), Example("scan", base.vertices)])
        vertex = base.vertices[:, 0].argmax()
        distances = np.linalg.norm(base.vertices - base.vertices[vertex], axis=1)
        position = base.vertices[np.abs(distances - PIN_DISTANCE * base.diagonal).argmin()]
        base_pins = model.examples[0].registered[[vertex]]
        times = [time.process_time()]
        editor = MatchEditor(model, 1, scan)
        times.append(time.process_time())
        editor.move_pins(base_pins, position[None])
        times.append(time.process_time())
        editor.relax_region(position, BRUSH_RADIUS * base.diagonal, base_pins)
        times.append(time.process_time())
        print("{:14} {:14} {:6.2f} {:6.2f} {:6.2f}".format(len(base.vertices), len(scan.vertices), *np.diff(times)))


if __name__ == "__main__":
    main()
