"""Morphwright's public API, and its entry points for Blender.

    import morphwright as mw

    model = mw.build_model(mw.MeshFiles(["a.ply", "b.obj", "c.stl"]))
    mw.save_model("model.blend", model)

Names load on first use. Blender starts only for `mw.blender`, and for the file formats that need it.
"""

from typing import TYPE_CHECKING

from .core.lazy_exports import create_lazy_hooks

if TYPE_CHECKING:
    from . import blender, landmarks, sketch, sliders
    from .addon.files.aligned_scans import export_aligned_scans
    from .addon.files.examples import MeshFiles
    from .addon.files.images import read_image, write_image
    from .addon.files.meshes import read_mesh, up_axis, write_crowd, write_mesh
    from .addon.files.models import load_model, save_model
    from .addon.files.morph_targets import export_model
    from .addon.files.registered import export_particles, export_registered
    from .core.errors import Cancelled, InputError, JobError, MorphwrightError
    from .core.geometry.mesh import Mesh
    from .core.geometry.similarity import Similarity
    from .core.geometry.simplify import detail_levels, simplify
    from .core.jobs.cluster import ClusterRunner
    from .core.jobs.runners import local_runner
    from .core.models.build import build_model
    from .core.models.example import Example
    from .core.models.fitting.fit_model import MatchResult
    from .core.models.model import MorphableModel
    from .core.models.posterior import Drag
    from .core.models.sampling import Sample, draw_samples
    from .core.models.update import include_example, put_example, remove_example
    from .core.progress import Status
    from .core.registration.constraints import Controls
    from .core.registration.pipeline import warp
    from .core.registration.result import Fit, WarpResult
    from .core.report.anova import compute_procrustes_anova
    from .core.report.page import write_report
    from .core.settings import BuildSettings, WarpSettings
    from .core.wrapping.key_transfer import transfer_shape_keys
    from .core.wrapping.pin_constraints import CurvePin
    from .core.wrapping.pipeline import WrapResult, wrap_mesh
else:
    __getattr__, __dir__ = create_lazy_hooks(__name__)

__all__ = [
    "BuildSettings",
    "Cancelled",
    "ClusterRunner",
    "Controls",
    "CurvePin",
    "Drag",
    "Example",
    "Fit",
    "InputError",
    "JobError",
    "MatchResult",
    "Mesh",
    "MeshFiles",
    "MorphableModel",
    "MorphwrightError",
    "Sample",
    "Similarity",
    "Status",
    "WarpResult",
    "WarpSettings",
    "WrapResult",
    "blender",
    "build_model",
    "compute_procrustes_anova",
    "detail_levels",
    "draw_samples",
    "export_aligned_scans",
    "export_model",
    "export_particles",
    "export_registered",
    "include_example",
    "landmarks",
    "load_model",
    "local_runner",
    "put_example",
    "read_image",
    "read_mesh",
    "register",
    "remove_example",
    "save_model",
    "simplify",
    "sketch",
    "sliders",
    "transfer_shape_keys",
    "unregister",
    "up_axis",
    "warp",
    "wrap_mesh",
    "write_crowd",
    "write_image",
    "write_mesh",
    "write_report",
]


def register() -> None:
    """Register the panels, the operators and `blender --command morphwright` in the running Blender."""
    from . import addon

    addon.register()


def unregister() -> None:
    """Undo `register`."""
    from . import addon

    addon.unregister()
