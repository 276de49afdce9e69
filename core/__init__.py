"""The numerical library, which never imports bpy.

Names load on first use, so that `--help` and Blender's start do not wait for scipy.
"""

from typing import TYPE_CHECKING

from .lazy_exports import create_lazy_hooks

if TYPE_CHECKING:
    from .errors import Cancelled, InputError
    from .geometry.mesh import Mesh
    from .geometry.simplify import simplify
    from .jobs.runners import local_runner
    from .models.build import build_model
    from .models.model import MorphableModel
    from .registration.constraints import Controls
    from .registration.pipeline import warp
    from .settings import BuildSettings, WarpSettings
else:
    __getattr__, __dir__ = create_lazy_hooks(__name__)

__all__ = [
    "BuildSettings",
    "Cancelled",
    "Controls",
    "InputError",
    "Mesh",
    "MorphableModel",
    "WarpSettings",
    "build_model",
    "local_runner",
    "simplify",
    "warp",
]
