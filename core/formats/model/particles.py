"""ShapeWorks particles: corresponding points on every example, one `x y z` line per point."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...geometry.closest import sample_farthest_points
from ...geometry.precision import fits_float32
from ...models.model import MorphableModel


def write_particles(
    output_directory: Path, stems: Sequence[str], model: MorphableModel, particle_count: int | None = None
) -> None:
    """Write `particle_count` vertices (default: all) of each example, chosen by farthest-point sampling of the mean.

    `<stem>_local.particles` is in the example's input frame, and `<stem>_world.particles` in the model's frame.
    """
    points = model.mean.vertices
    vertex_selection = (
        sample_farthest_points(points, particle_count)
        if particle_count and particle_count < len(points)
        else slice(None)
    )
    point_sets = (vertices for example in model.examples for vertices in (example.registered, example.vertices))
    for path, vertices in zip(list_particle_paths(output_directory, stems), point_sets, strict=True):
        np.savetxt(path, vertices[vertex_selection], "%.9g" if fits_float32(vertices) else "%.17g")


def list_particle_paths(output_directory: Path, stems: Sequence[str]) -> list[Path]:
    """Return the paths that `write_particles` writes: the local and then the world particles of each of `stems`."""
    return [output_directory / f"{stem}_{frame}.particles" for stem in stems for frame in ("local", "world")]
