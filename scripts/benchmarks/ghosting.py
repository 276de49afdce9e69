"""Measure how far a feature, such as the windows, shows twice half way between the examples of a model.

The ghost fraction of two examples is the area where only one of them has the feature, over the area where either does.
"""

import argparse
import time
from itertools import combinations
from pathlib import Path

import numpy as np

import morphwright as mw
from morphwright.core.arrays import Array, compute_norms
from morphwright.core.geometry.surface_points import sample_surface
from morphwright.core.registration.marks.colour_lookup import ColourLookup

SAMPLE_COUNT = 40_000


def compute_ghost_fraction(model: mw.MorphableModel, meshes: list[mw.Mesh], colour: Array, tolerance: float) -> float:
    """Return the mean over all pairs, for the feature whose sRGB colours are within `tolerance` of `colour`."""
    samples = sample_surface(model.mean, SAMPLE_COUNT)
    masks = []
    for example, mesh in zip(model.examples, meshes, strict=True):
        colours = ColourLookup(mesh).sample_colours(samples.interpolate_values(model.mean.faces, example.registered))[0]
        masks.append(compute_norms(colours - colour) < tolerance)
    return float(np.mean([int((a ^ b).sum()) / max(int((a | b).sum()), 1) for a, b in combinations(masks, 2)]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("meshes", type=Path, nargs="+")
    parser.add_argument("--colour", type=bytes.fromhex, action="append", required=True, metavar="RRGGBB")
    parser.add_argument("--tolerance", type=float, default=0.1)
    options = parser.parse_args()
    meshes = [mw.read_mesh(path) for path in options.meshes]
    start_time = time.process_time()
    model = mw.build_model(meshes, settings=mw.BuildSettings(texture_size=64))
    print(f"build: {time.process_time() - start_time:.1f} CPU seconds")
    for colour in options.colour:
        fraction = compute_ghost_fraction(model, meshes, np.array(list(colour)) / 255, options.tolerance)
        print(f"{colour.hex()}: ghost fraction {fraction:.1%}")


if __name__ == "__main__":
    main()
