"""All of a wrap's computation for one scan, as a single task for a worker."""

from dataclasses import dataclass, replace

from ..arrays import Array
from ..geometry.backdrop import get_subject
from ..geometry.mesh import Mesh
from ..progress import ProgressCallback, ignore_progress, make_subprogress
from ..registration.constraints import Controls
from ..settings import WarpSettings
from .pin_constraints import CurvePin
from .pipeline import WrapResult, wrap_mesh
from .texturing import BakedMaterial, bake_materials


@dataclass(frozen=True, eq=False)
class WrapTemplate:
    """A template of V vertices, in its rest pose and with the current values of its shape keys.

    Attributes:
        key_names, key_offsets: K shape keys, and their (K, V, 3) offsets from the basis.
        joints: (J, 3) points that follow the surface, such as the ends of bones.
        has_colour_data: false if the colours are only those of plain materials, which no scan resembles.
    """

    mesh: Mesh
    key_names: list[str]
    key_offsets: Array
    joints: Array
    has_colour_data: bool


@dataclass(frozen=True, eq=False)
class TexturedWrap:
    """The shape of a wrapped template, and the materials that were baked for it."""

    geometry: WrapResult
    materials: list[BakedMaterial]


def wrap_and_bake(
    template: WrapTemplate,
    scan: Mesh,
    curves: list[CurvePin],
    settings: WarpSettings,
    controls: Controls,
    texture_size: int,
    progress: ProgressCallback = ignore_progress,
) -> TexturedWrap:
    """Run `wrap_mesh`, and bake in the scan's expression, so that shut eyelids get their whole texture."""
    mesh = template.mesh if template.has_colour_data else replace(template.mesh, colours=None)
    wrap_progress = make_subprogress(progress, 0, 0.7)
    result = wrap_mesh(mesh, scan, template.key_offsets, template.joints, curves, settings, controls, wrap_progress)
    posed = template.mesh.with_vertices(result.posed_mesh.vertices)
    posed = posed.reverse_winding() if result.pose.is_reflection else posed
    bake_progress = make_subprogress(progress, 0.7, 1)
    return TexturedWrap(
        result, bake_materials(posed, result.is_skin, result.is_visible, get_subject(scan), texture_size, bake_progress)
    )
