"""Replacing the model in a `.blend` file, which keeps all else that the user has put in that file."""

from pathlib import Path

import bpy

from ...core.filesystem import atomic_path
from ...core.models.model import MorphableModel
from ...core.ownership import use_producer
from ..files.integrity import detect_write_errors
from ..files.models import find_model_object
from ..scene.models import object_to_model, replace_model
from ..scene.write import rotate_to_z_up
from ..session import reset_session, suppress_output


def update_model_blend(path: Path, model: MorphableModel) -> None:
    """Put `model` in place of the model in `path`, which has the same base. This closes Blender's open file."""
    # Without a producer, the file is not recorded as an output: it remains the user's.
    with use_producer(""), atomic_path(path) as staging_path, suppress_output():
        try:
            bpy.ops.wm.open_mainfile(filepath=str(path.absolute()), use_scripts=False)
            obj = find_model_object(path)
            if obj.mode != "OBJECT":
                bpy.ops.object.mode_set(mode="OBJECT")
            if object_to_model(obj).up != model.up:
                rotate_to_z_up(obj, model.up)
            replace_model(obj, model)
            with detect_write_errors(staging_path):
                # The staged file moves back to `path`, so its relative paths must not be remapped.
                bpy.ops.wm.save_as_mainfile(filepath=str(staging_path), copy=True, compress=True, relative_remap=False)
        finally:
            reset_session()
