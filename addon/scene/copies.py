"""Static copies of a model object: evaluated meshes without sliders."""

from dataclasses import dataclass
from typing import Any

import bpy

from ...core.geometry.parts import COLLAPSED_SCALE
from .attach import get_attached_objects
from .colour_sliders import remove_colour_offsets
from .models import object_to_model
from .part_objects import share_materials
from .parts import PART_PROPERTY, get_model_objects
from .sliders import MODEL_PROPERTY
from .texture_materials import assign_blended_textures, find_blend_node, move_uv_map_first
from .texture_sliders import read_texture_blend, read_weight_properties
from .write import create_object


@dataclass(frozen=True)
class MeshCopy:
    """A new mesh datablock, its matrix relative to its parent, and the `PART_PROPERTY` of its source, if any."""

    data: Any
    matrix: Any
    part_label: int | None


def create_static_copy(obj: Any) -> Any:
    """Return a new object with the current shape and transform of `obj`. Its children copy those of `obj`."""
    meshes = copy_evaluated_meshes(obj)
    mean_blend = object_to_model(obj).texture_blend if read_weight_properties(obj) else None
    body = meshes[0].data
    if mean_blend and mean_blend.uv_name in body.uv_layers and any(map(find_blend_node, body.materials)):
        parts = [mesh.data for mesh in meshes if mesh.part_label and mean_blend.uv_name in mesh.data.uv_layers]
        with share_materials(body, parts):
            assign_blended_textures(body, read_texture_blend(obj, mean_blend))
        for data in parts:
            move_uv_map_first(data, mean_blend.uv_name)
    return create_copy_objects(meshes)[0]


def copy_evaluated_meshes(obj: Any) -> list[MeshCopy]:
    """Return a copy of the mesh of `obj`, of each of its parts that is not collapsed, and of each attached object."""
    depsgraph = bpy.context.evaluated_depsgraph_get()
    world_to_local = obj.matrix_world.inverted_safe()
    copies = []
    for source in (*get_model_objects(obj), *get_attached_objects(obj)):
        evaluated = source.evaluated_get(depsgraph)
        if PART_PROPERTY in source and max(evaluated.delta_scale) < 2 * COLLAPSED_SCALE:
            continue
        data = bpy.data.meshes.new_from_object(evaluated, preserve_all_data_layers=True, depsgraph=depsgraph)
        data.name = f"{source.name} Copy"
        data.pop(MODEL_PROPERTY, None)
        remove_colour_offsets(data)
        matrix = evaluated.matrix_world.copy() if source == obj else world_to_local @ evaluated.matrix_world
        copies.append(MeshCopy(data, matrix, source.get(PART_PROPERTY)))
    return copies


def create_copy_objects(meshes: list[MeshCopy]) -> list[Any]:
    """Return a new object for each result of `copy_evaluated_meshes`. The first is the parent of the others."""
    copies: list[Any] = []
    for mesh in meshes:
        copy = create_object(mesh.data)
        copy.parent = copies[0] if copies else None
        copy.matrix_basis = mesh.matrix
        if mesh.part_label:
            copy[PART_PROPERTY] = mesh.part_label
        copies.append(copy)
    return copies
