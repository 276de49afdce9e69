"""The demo's creatures: example files as an artist would have them, and the rigged model that is built from them."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ...core.datasets import creatures
from ...core.geometry.mesh import Mesh
from ...core.jobs.runners import Runner
from ...core.models.build import build_model
from ...core.models.model import MorphableModel
from ...core.progress import ProgressCallback
from ...core.rendering.contact_sheet import render_contact_sheet
from ...core.settings import BuildSettings
from ..files.images import write_image
from ..files.mesh_writer import MeshWriter
from ..files.meshes import read_mesh
from ..files.models import save_model
from ..scene.skeleton_writer import add_action, add_armature

MODEL_FILENAME = "creatures.blend"
_IMAGE_FILENAME = "creatures.png"
# The direct matches of these shapes are reliable, so further rounds would only take time.
_SETTINGS = BuildSettings(rounds=0)


def list_creature_filenames() -> list[str]:
    """Return the relative paths that `write_creature_demo` writes."""
    return [*_list_example_filenames(), MODEL_FILENAME, _IMAGE_FILENAME]


def write_creature_demo(output_directory: Path, runner: Runner, progress: ProgressCallback) -> MorphableModel:
    """Write the examples, their model, and an image of them before and after pose removal. Return the model."""
    examples = []
    for filename, mesh in zip(_list_example_filenames(), creatures.create_creature_meshes(), strict=True):
        _write_example(output_directory / filename, mesh)
        examples.append(replace(read_mesh(output_directory / filename), name=filename))
    model = build_model(examples, 0, _SETTINGS, runner=runner, progress=progress)
    save_model(output_directory / MODEL_FILENAME, model)
    rows = [examples, [model.example(index) for index in range(len(examples))]]
    write_image(output_directory / _IMAGE_FILENAME, render_contact_sheet(rows, model.up))
    return model


def _list_example_filenames() -> list[str]:
    return [f"creatures/{creature.name}.glb" for creature in creatures.CREATURES]


def add_creature_rig(obj: Any, mesh: Mesh) -> None:
    """If the creature `mesh` has a skeleton, give its object `obj` that armature and the trot."""
    if skeleton := mesh.skeleton:
        add_action(add_armature(obj, skeleton), "Trot", skeleton.names, creatures.create_trot_animation())


def _write_example(path: Path, mesh: Mesh) -> None:
    with MeshWriter(edit_object=partial(add_creature_rig, mesh=mesh)) as writer:
        writer.write_mesh(path, mesh)
