"""The public API for Blender objects and rendering. The first use of a name starts bpy, unless it is running."""

from typing import TYPE_CHECKING

from .addon.session import start_blender
from .core.lazy_exports import create_lazy_hooks

if TYPE_CHECKING:
    from .addon.render.files import render_file
    from .addon.render.job import Render
    from .addon.render.shot_files import MorphResult, morph_files
    from .addon.scene.models import model_to_object, object_to_model
    from .addon.scene.read import object_to_mesh
    from .addon.scene.sliders import set_sliders
    from .addon.scene.write import mesh_to_object
    from .addon.workflows.wrap import wrap_files
    from .core.rendering.settings import PictureSettings, SequenceSettings, ShotSettings
else:
    __getattr__, __dir__ = create_lazy_hooks(__name__, before_import=start_blender)

__all__ = [
    "MorphResult",
    "PictureSettings",
    "Render",
    "SequenceSettings",
    "ShotSettings",
    "mesh_to_object",
    "model_to_object",
    "morph_files",
    "object_to_mesh",
    "object_to_model",
    "render_file",
    "set_sliders",
    "start_blender",
    "wrap_files",
]
