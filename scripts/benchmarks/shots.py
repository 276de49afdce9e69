"""Measure area and volume along shots between poses: `python scripts/benchmarks/shots.py SUITE...`.

Each suite is a directory of PLY files with Y up. A shot leads from the first to each of the others, at their real sizes
and at equal areas. The figures are the worst departures from the blend of the two ends, in percent.
"""

import sys
from pathlib import Path

import numpy as np

import morphwright as mw
from morphwright.core.arrays import Array
from morphwright.core.geometry.shape_interpolation import compute_volume
from morphwright.core.rendering.in_betweens import compute_key_weights
from morphwright.core.rendering.settings import ShotSettings
from morphwright.core.rendering.shot import build_shot

FRACTIONS = np.linspace(0, 1, 41)


def compute_errors(mesh: mw.Mesh, knots: Array, shapes: Array) -> Array:
    """Return the (2,) worst errors of area and volume on the straight segments through (K, V, 3) `shapes`."""
    blends = map(mesh.with_vertices, np.tensordot(compute_key_weights(knots, FRACTIONS).T, shapes, 1))
    sizes = np.array([(blend.face_areas.sum(), compute_volume(blend)) for blend in blends])
    return 100 * np.abs(sizes / np.linspace(sizes[0], sizes[-1], len(sizes)) - 1).max(axis=0)


def main() -> None:
    for directory in map(Path, sys.argv[1:]):
        first, *others = map(mw.read_mesh, sorted(directory.glob("*.ply")))
        for other in others:
            size_ratio = np.sqrt(first.face_areas.sum() / other.face_areas.sum())
            line = f"{directory.name} {Path(other.name).stem}: size ratio {size_ratio:.2f}"
            for label, scale in (("real sizes", 1), ("equal sizes", size_ratio)):
                shot = build_shot([first, other.with_vertices(scale * other.vertices)], ShotSettings(), up="Y")
                errors = compute_errors(shot.model.mean, shot.knots, shot.shapes)
                straight_errors = compute_errors(shot.model.mean, shot.knots[[0, -1]], shot.shapes[[0, -1]])
                line += f"; {label} {errors.round(1)}, straight {straight_errors.round(1)}"
            print(line + "; mirrored" * any(example.pose.is_reflection for example in shot.model.examples), flush=True)


if __name__ == "__main__":
    main()
