"""Importing a character whole: its mesh objects, with their shape keys, drivers, modifiers and rig."""

from pathlib import Path
from typing import Any

import bpy
import numpy as np

from ...core.geometry.backdrop import find_subject_vertices, remove_backdrop
from ..scene.context import get_current_scene, get_view_layer
from ..scene.duplicates import list_rig_objects
from ..scene.read import read_world_positions, read_world_surface
from ..scene.wrap_template import list_mesh_objects
from ..scene.write import mesh_to_object
from ..session import use_temporary_scene
from .blender_formats import import_objects
from .meshes import BLENDER_SUFFIXES, read_mesh
from .source_files import import_actions, read_materials

# The collections of `bpy.data` that a character's objects can refer to.
_CHARACTER_COLLECTIONS = (
    *("objects", "meshes", "armatures", "curves", "lattices", "actions", "libraries"),
    *("materials", "images", "node_groups", "textures", "particles"),
)


def import_character(path: Path) -> list[Any]:
    """Add the mesh objects of `path`, except a floor, to the current scene. Return them, followed by their rig."""
    if path.suffix.lower() not in BLENDER_SUFFIXES:
        return [mesh_to_object(remove_backdrop(read_mesh(path)), path.stem, read_materials(path))]
    collection = get_current_scene().collection
    existing_actions = set(bpy.data.actions)
    with use_temporary_scene(_CHARACTER_COLLECTIONS), import_objects(path) as imported_objects:
        mesh_objects = _remove_backdrop_objects(list_mesh_objects(imported_objects))
        objects = [*mesh_objects, *list_rig_objects(mesh_objects)]
        for obj in objects:
            if obj.parent and obj.parent not in objects:
                matrix = obj.matrix_world.copy()
                obj.parent = None
                obj.matrix_world = matrix
            collection.objects.link(obj)
            obj.hide_viewport = False
    if any(obj.type == "ARMATURE" for obj in objects):
        import_actions(path, existing_actions)
    get_view_layer().update()
    return objects


def _remove_backdrop_objects(mesh_objects: list[Any]) -> list[Any]:
    if len(mesh_objects) < 2:
        return mesh_objects
    vertex_counts = [len(read_world_positions([obj])) for obj in mesh_objects]
    masks = np.split(find_subject_vertices(read_world_surface(mesh_objects)), np.cumsum(vertex_counts)[:-1])
    return [obj for obj, is_subject in zip(mesh_objects, masks, strict=True) if is_subject.any()]
