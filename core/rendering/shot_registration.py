"""Registration of a shot's meshes, whose results must look like the originals."""

from collections.abc import Sequence
from dataclasses import replace

from ..arguments import validate_index
from ..arrays import Array
from ..errors import InputError
from ..geometry.mesh import Mesh
from ..geometry.refine import refine_to_edge_length
from ..geometry.rest_pose import restore_rest_pose, transfer_pose
from ..jobs.runners import Runner
from ..models.build import build_model
from ..models.model import MorphableModel
from ..models.parameters import REFERENCE
from ..models.reference import select_reference
from ..models.textures import has_detailed_materials
from ..progress import ProgressCallback
from ..registration.result import RegistrationMethod
from ..settings import BuildSettings, WarpSettings

_BUILD_SETTINGS = BuildSettings(keep_size=True, keep_outliers=True, pose="keep")
# A shot shows each mesh closely, so its base is finer than a model's. The length is in diagonals.
_MAX_EDGE_LENGTH = 0.01
# The fraction by which a match is blended with the base, so that layers which fold onto one plane do not coincide.
# Cycles would shade those black.
_LAYER_SEPARATION = 0.002


def register_shot_meshes(
    meshes: Sequence[Mesh],
    base: int | None,
    warp_settings: WarpSettings,
    runner: Runner | None,
    progress: ProgressCallback,
) -> tuple[MorphableModel, list[Array]]:
    """Return a model of `meshes` that includes scale, and its (V, 3) vertices on each, in that mesh's frame and pose.

    Rigged meshes are registered in their rest poses, which are more alike, and posed afterwards.
    """
    if len(meshes) < 2:
        raise InputError(f"{meshes[0].name if meshes else 'no input'}: a shot needs at least two meshes")
    if base is not None:
        validate_index("base", base, len(meshes))
    meshes = list(meshes)
    rest_meshes = list(map(restore_rest_pose, meshes))
    base = select_reference(rest_meshes) if base is None else base % len(meshes)
    examples = list(rest_meshes)
    examples[base] = _refine_base(rest_meshes, base)
    model = build_model(examples, base, _BUILD_SETTINGS, warp_settings, progress=progress, runner=runner)
    shapes = []
    for example, mesh, rest_mesh in zip(model.examples, meshes, rest_meshes, strict=True):
        shape = example.registered
        if example.fit.method in (RegistrationMethod.SURFACE, RegistrationMethod.GLOBAL):
            shape = shape + _LAYER_SEPARATION * (example.pose(model.examples[base].vertices) - shape)
        shapes.append(shape if rest_mesh is mesh else transfer_pose(rest_mesh, mesh.vertices, shape))
    return model, shapes


def _refine_base(meshes: Sequence[Mesh], base: int) -> Mesh:
    """Subdivide a coarse base, unless another mesh may have its topology or `build_model` does so for its colours."""
    mesh = meshes[base]
    may_share_topology = sum(len(other.faces) == len(mesh.faces) for other in meshes) > 1
    has_vertex_colours = mesh.colours is not None and not has_detailed_materials(mesh)
    max_vertex_count = REFERENCE.max_refined_vertex_count
    if may_share_topology or has_vertex_colours or not len(mesh.faces) or 2 * len(mesh.vertices) > max_vertex_count:
        return mesh
    refined = refine_to_edge_length(mesh, _MAX_EDGE_LENGTH * mesh.diagonal, max_vertex_count)[0]
    return replace(refined, pins=mesh.pins)
