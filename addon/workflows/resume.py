"""The files that `build --resume` continues from: a checkpoint, and an earlier output that the user may have edited."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from ...core.baking.unwrap import GENERATED_UV_NAME
from ...core.errors import InputError
from ...core.geometry.backdrop import get_subject
from ...core.geometry.mesh import Mesh
from ...core.models.checkpoint import has_base_vertices, has_same_base, select_saved_model
from ...core.models.model import MorphableModel
from ...core.ownership import DirectoryRecords
from ..files.models import load_model, save_model
from ..files.morph_targets import MORPH_TARGET_SUFFIXES, export_model


@dataclass(frozen=True)
class SavedBuild:
    """What an earlier build left for the output `path`.

    Attributes:
        model: the model to resume from, if there is one.
        edited_model: the model in `path`, if that is a `.blend` that has been saved since the build.
    """

    path: Path
    model: MorphableModel | None = None
    edited_model: MorphableModel | None = None

    @classmethod
    def from_files(cls, path: Path, checkpoint_path: Path) -> Self:
        checkpoint = load_model(checkpoint_path) if checkpoint_path.exists() else None
        try:
            output = load_model(path) if path.exists() and not _holds_morph_targets(path) else None
        except InputError:
            if not checkpoint:
                raise
            output = None  # The interrupted build was about to replace this file.
        if not output:
            return cls(path, checkpoint)
        is_edited = path.suffix.lower() == ".blend" and not DirectoryRecords(path.parent).find_owner(path.name)
        return cls(path, select_saved_model(output, checkpoint), output if is_edited else None)

    def validate_base(self, base: Mesh) -> None:
        """Raise `InputError`, before the build, if an edited `.blend` has the vertices of another `base`."""
        if self.edited_model and not has_base_vertices(self.edited_model, get_subject(base)):
            raise self._make_base_error()

    def save_model(self, model: MorphableModel) -> None:
        """Write the finished `model` to `path`."""
        if _holds_morph_targets(self.path):
            export_model(self.path, model)
            return
        if not self.edited_model:
            save_model(self.path, model)
            return
        base = _get_base_mesh(model)
        if not has_same_base(self.edited_model, base) or not _has_same_appearance(
            _get_base_mesh(self.edited_model), base
        ):
            raise self._make_base_error()
        from .model_update import update_model_blend

        update_model_blend(self.path, model)

    def _make_base_error(self) -> InputError:
        return InputError(
            f"{self.path}: was edited after its build, and the base has changed since; "
            "choose another output or, to discard the edits, build without --resume"
        )


def _holds_morph_targets(path: Path) -> bool:
    return path.suffix.lower() in MORPH_TARGET_SUFFIXES


def _get_base_mesh(model: MorphableModel) -> Mesh:
    example = model.examples[model.base]
    return replace(model.mean, vertices=example.registered, colours=example.colours)


def _has_same_appearance(first: Mesh, second: Mesh) -> bool:
    """Return whether two meshes have the same colours, material names, UVs and polygon attributes."""
    first_colours, second_colours = (np.zeros(0) if mesh.colours is None else mesh.colours for mesh in (first, second))
    if first_colours.shape != second_colours.shape or not np.allclose(first_colours, second_colours, atol=1e-4):
        return False
    first_data, second_data = (mesh.polygons.corner_data | mesh.polygons.face_data for mesh in (first, second))
    # The generated UV map depends on all the examples, and is replaced with the model.
    first_data.pop(GENERATED_UV_NAME, None)
    second_data.pop(GENERATED_UV_NAME, None)
    if first.polygons.materials != second.polygons.materials or first_data.keys() != second_data.keys():
        return False
    return all(np.array_equal(values, second_data[name]) for name, values in first_data.items())
