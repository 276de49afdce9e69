"""Reading the pins that pair points of a model with points of the targets that it is fitted to."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...core.arrays import Array
from ...core.errors import InputError
from ...core.formats.landmarks import list_landmark_files, pin_meshes
from ...core.formats.tables.names import match_names
from ...core.geometry.closest import SurfaceIndex
from ...core.geometry.mesh import Mesh
from ...core.models.model import MorphableModel


def read_match_pins(
    model: MorphableModel, model_name: str, targets: Sequence[Mesh], paths: Sequence[Path]
) -> list[Array | None]:
    """Return the (L, 3) pins on the model's mean, then those of each of `targets`, from landmark `paths`.

    The model's file is named after `model_name` and lies on the mean, or is the base's own, as for a build.
    """
    if not paths:
        return [None] * (1 + len(targets))
    reference = _select_pinned_shape(model, model_name, paths)
    reference_pins, *target_pins = (mesh.pins for mesh in pin_meshes([reference, *targets], paths))
    if reference_pins is None:
        raise InputError(f"{model_name}: has no pins; --pins needs a file that is named after the model or its base")
    is_present = np.isfinite(reference_pins).all(axis=1)
    surface_points = SurfaceIndex(reference).find_closest_points(reference_pins[is_present])[0]
    mean_pins = np.full_like(reference_pins, np.nan)
    mean_pins[is_present] = surface_points.interpolate_positions(model.mean)
    return [mean_pins, *target_pins]


def _select_pinned_shape(model: MorphableModel, model_name: str, paths: Sequence[Path]) -> Mesh:
    """Return the base in its own frame if only it has a file among `paths`, and else the mean."""
    if model.examples:
        base = model.examples[model.base]
        filenames = [file.name for file in list_landmark_files(paths, include_outputs=True)]
        model_matches, base_matches = match_names([model_name, base.name], filenames)
        if base_matches and not model_matches:
            return model.example(model.base).with_vertices(base.registered)
    return replace(model.mean, name=model_name)
