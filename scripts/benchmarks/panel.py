#!/usr/bin/env python3
"""Measure the add-on's UI latency: the time to enable it, and the time of one slider change.

scripts/run python scripts/benchmarks/panel.py [--vertices N] [--modes K] [--textured-examples N...]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from statistics import median
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from morphwright.core.models.model import MorphableModel

# Importing bpy is not timed, because Blender loads its built-in UI before any add-on.
ENABLE_SCRIPT = """
import bpy, time
start = time.perf_counter(), time.process_time()
import morphwright
morphwright.register()
print(time.perf_counter() - start[0], time.process_time() - start[1])
morphwright.unregister()
"""


def print_timing(label: str, durations: Sequence[Sequence[float]], budget_ms: int) -> None:
    """Print the medians of `durations`, which are pairs of wall and CPU seconds."""
    wall_ms, cpu_ms = (1000 * median(column) for column in zip(*durations, strict=True))
    print(f"{label}: {wall_ms:.1f} ms, {cpu_ms:.1f} ms of CPU (target: under {budget_ms} ms)")


def time_enabling() -> list[float]:
    return list(map(float, subprocess.check_output([sys.executable, "-c", ENABLE_SCRIPT], text=True).split()[-2:]))


def add_random_textures(model: "MorphableModel") -> "MorphableModel":
    """Return `model` with a colour and a normal map for each example. Their size does not affect a slider's time."""
    import numpy as np

    from morphwright.core.baking.sampling import encode_texture
    from morphwright.core.models.model import TextureLayout

    rng = np.random.default_rng(0)
    examples = tuple(
        replace(
            example, textures={channel: encode_texture(rng.random((64, 64, 3))) for channel in ("colour", "normal")}
        )
        for example in model.examples
    )
    layout = model.mean.polygons
    layout = replace(layout, corner_data={"UVMap": rng.random((len(layout.corner_vertices), 2))})
    mean = replace(model.mean, layout=layout)
    return replace(model, mean=mean, examples=examples, texture_layout=TextureLayout("UVMap", 64))


def time_slider_changes(
    vertex_count: int, mode_count: int, has_colours: bool, has_textures: bool = False
) -> list[tuple[float, float]]:
    """Return the wall and CPU seconds from each slider change to the evaluated mesh, with all coefficients non-zero."""
    import bpy
    import numpy as np

    from morphwright.addon.scene.models import model_to_object
    from morphwright.addon.scene.sliders import get_mode_keys, set_sliders
    from morphwright.core.geometry.primitives import sphere
    from morphwright.core.models.example import Example
    from morphwright.core.models.pca_model import compute_pca_model

    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
    unit_sphere = sphere(vertex_count)
    rng = np.random.default_rng(0)
    fields = (np.sin(unit_sphere.vertices @ rng.normal(0, 3, (3, 3))) for _ in range(mode_count + 1))
    examples = [
        Example(str(index), unit_sphere.vertices + 0.1 * field, 0.5 + 0.3 * field if has_colours else None)
        for index, field in enumerate(fields)
    ]
    model = compute_pca_model(unit_sphere, examples)
    obj = model_to_object(add_random_textures(model) if has_textures else model)
    set_sliders(obj, [0.5] * mode_count)
    shape_key = get_mode_keys(obj)[0]
    durations = []
    for value in np.linspace(-2, 2, 40):
        wall_start = time.perf_counter()
        cpu_start = time.process_time()
        shape_key.value = value
        bpy.context.evaluated_depsgraph_get()
        durations.append((time.perf_counter() - wall_start, time.process_time() - cpu_start))
    return durations


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--vertices", type=int, default=50_000)
    parser.add_argument("--modes", type=int, default=30)
    parser.add_argument("--textured-examples", type=int, nargs="+", default=[10, 40])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as profile_directory:
        # An installed add-on is compiled to bytecode once, so the first run is discarded.
        os.environ.update(
            BLENDER_USER_RESOURCES=profile_directory, PYTHONPYCACHEPREFIX=profile_directory, PYTHONDONTWRITEBYTECODE=""
        )
        print_timing("Enabling the add-on", [time_enabling() for _ in range(6)][1:], 50)
        for has_colours, description in ((False, "shape"), (True, "shape and colour")):
            label = f"A slider of {description}, {options.vertices} vertices, {options.modes} modes"
            print_timing(label, time_slider_changes(options.vertices, options.modes, has_colours), 20)
        for count in options.textured_examples:
            label = f"A slider of shape and textures, {options.vertices} vertices, {count} examples"
            print_timing(label, time_slider_changes(options.vertices, count - 1, True, has_textures=True), 20)


if __name__ == "__main__":
    main()
