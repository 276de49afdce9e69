"""Transfer of the base's vertex groups, shape keys, rig and attachments to a model object."""

from typing import Any

import numpy as np
from mathutils import Matrix

from ...core.arrays import Array
from ...core.geometry.backdrop import get_subject
from ...core.geometry.closest import SurfaceIndex
from ...core.geometry.mesh import Mesh
from ...core.models.model import MorphableModel
from ..files.suffixes import SCENE_SUFFIXES
from ..scene.arrays import transform_points
from ..scene.attach import attach_object, get_attached_objects
from ..scene.context import get_current_scene, get_view_layer
from ..scene.models import compute_model_to_local, compute_model_to_world
from ..scene.parts import read_vertex_indices
from ..scene.read import object_to_mesh, read_unmodified_surface, read_world_surface
from ..scene.results import is_similar_prefix, transfer_base_deformation
from ..scene.rig import list_rig_datablocks, use_rest_pose
from ..scene.shape_keys import compute_mixed_positions, read_rest_positions
from ..scene.source_data import read_deformation
from ..session import override_scene
from .sources import MeshSource

_MAX_ATTACHMENT_SAMPLES = 500


def transfer_base_data(obj: Any, model: MorphableModel, base: MeshSource) -> None:
    """Copy the vertex groups, shape keys and rig of `base` to a new model object.

    Do nothing if the shape of `base` has changed since the build.
    """
    if not model.examples or not (base.objects or (base.path and base.path.suffix.lower() in SCENE_SUFFIXES)):
        return
    target_scene = get_current_scene()
    target_view_layer = get_view_layer()
    kept_data: list[Any] = []
    with base.open_objects(kept_data) as source:
        with use_rest_pose(source.objects):
            rest_positions = get_subject(read_world_surface(list(source.objects))).vertices
        at_rest = is_similar_prefix(rest_positions, model.examples[model.base].vertices)
        if deformation := read_deformation(source.objects, at_rest=at_rest):
            with override_scene(target_scene, target_view_layer):
                transfer_base_deformation(obj, model, deformation)
            kept_data += [*list_rig_datablocks(obj), "actions"]


def attach_object_or_copy(obj: Any, model: MorphableModel, attachment: Any, base: MeshSource | None) -> None:
    """Attach `attachment` to the model object `obj`, or attach a copy if it is nearer to the surface of `base`."""
    points = transform_points(attachment.matrix_world, read_rest_positions(attachment))
    points = points[:: 1 + len(points) // _MAX_ATTACHMENT_SAMPLES]
    is_attached = attachment in get_attached_objects(obj)
    bind_positions = read_rest_positions(obj) if is_attached else compute_mixed_positions(obj)
    model_surface = read_unmodified_surface(obj, transform_points(obj.matrix_world, bind_positions))
    model_distance = _compute_mean_distance(points, model_surface)
    if base and _compute_mean_distance(points, object_to_mesh(base.objects)) < model_distance:
        base_vertices = model.examples[model.base].vertices[read_vertex_indices(obj)]
        bind_positions = transform_points(compute_model_to_local(obj, model), base_vertices)
        base_to_world = compute_model_to_world(obj, model) @ compute_world_to_model(base, model)
        world_matrix = base_to_world @ np.array(attachment.matrix_world)
        attachment = attachment.copy()
        attachment.parent = None
        attachment.matrix_world = Matrix(world_matrix.tolist())
        obj.users_collection[0].objects.link(attachment)
    attach_object(obj, attachment, bind_positions)


def _compute_mean_distance(points: Array, surface: Mesh) -> float:
    return float(SurfaceIndex(surface).find_closest_points(points)[1].mean())


def compute_world_to_model(base: MeshSource, model: MorphableModel) -> Array:
    """Return the 4 x 4 matrix from the world frame of the objects of `base` to the model's frame."""
    return model.examples[model.base].pose.inverse().matrix @ np.linalg.inv(base.local_to_world)
