"""Export of a model's registered examples, one file each."""

import os
from collections import Counter
from dataclasses import replace
from pathlib import Path

from ...core.arguments import require_range, validate_arguments
from ...core.errors import InputError
from ...core.filesystem import atomic_directory, validate_output_paths
from ...core.formats.model.particles import write_particles
from ...core.formats.tables.names import sanitise_file_name
from ...core.geometry.mesh import Mesh
from ...core.models.example import get_example_label
from ...core.models.model import MorphableModel
from ...core.ownership import use_producer
from .mesh_writer import MeshWriter

# The output groups: an export removes the files of examples that the model no longer has.
REGISTERED_GROUP = "registered"
PARTICLES_GROUP = "particles"


def make_example_stems(model: MorphableModel) -> list[str]:
    """Return a file stem for each example: its sanitised label, with its number appended if labels collide."""
    if not model.examples:
        raise InputError(f"{model.mean.name}: the model has no examples to write")
    stems = [sanitise_file_name(get_example_label(example.name)) for example in model.examples]
    counts = Counter(stem.casefold() for stem in stems)
    return [stem if counts[stem.casefold()] == 1 else f"{stem} ({number})" for number, stem in enumerate(stems, 1)]


def list_registered_paths(output_directory: Path, model: MorphableModel) -> list[Path]:
    """Return the paths that `export_registered` writes."""
    return [output_directory / f"{stem}.ply" for stem in make_example_stems(model)]


def get_registered_mesh(model: MorphableModel, index: int, *, aligned: bool = False) -> Mesh:
    """Return example `index` as `export_registered` writes it, with its unobserved vertices marked as `guessed`."""
    mesh = model.example(index)
    example = model.examples[index]
    vertex_data = {} if example.guessed is None else {"guessed": example.guessed}
    if aligned:
        return replace(mesh, vertices=example.posed_vertices.astype(float), vertex_data=vertex_data)
    return replace(mesh, vertices=example.registered, vertex_data=vertex_data, frame=example.frame)


@validate_arguments()
def export_registered(
    output_directory: str | os.PathLike[str], model: MorphableModel, *, aligned: bool = False
) -> None:
    """Write each example as PLY with the model's topology, in its source frame or, if `aligned`, in the model's."""
    output_directory = Path(output_directory)
    validate_output_paths([], [], list_registered_paths(output_directory, model))
    with (
        use_producer("export"),
        atomic_directory(output_directory, group=REGISTERED_GROUP) as staging_directory,
        MeshWriter(is_registered=True) as writer,
    ):
        for index, path in enumerate(list_registered_paths(staging_directory, model)):
            writer.write_mesh(path, get_registered_mesh(model, index, aligned=aligned))


@validate_arguments(count=require_range(1))
def export_particles(output_directory: str | os.PathLike[str], model: MorphableModel, count: int | None = None) -> None:
    """Write ShapeWorks particles for each example, at all vertices or at `count` evenly distributed ones."""
    with atomic_directory(Path(output_directory), group=PARTICLES_GROUP) as staging_directory:
        write_particles(staging_directory, make_example_stems(model), model, count)
