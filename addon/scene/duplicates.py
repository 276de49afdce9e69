"""Independent copies of a character's objects, with their shape keys, drivers, modifiers and rig."""

from collections.abc import Sequence
from typing import Any

import bpy

from ...core.arrays import Array
from ...core.errors import InputError
from .arrays import transform_points
from .context import get_view_layer
from .key_drivers import copy_key_controls, list_driver_targets
from .read import read_world_positions
from .shape_keys import add_shape_key
from .sliders import get_shape_keys

# Modifiers that add surface which the object's own vertices do not have.
_GENERATING_MODIFIERS = ("MIRROR", "ARRAY", "SCREW", "SKIN", "REMESH", "BOOLEAN")
_CONTROL_TYPES = ("EMPTY", "ARMATURE")


def list_rig_objects(mesh_objects: Sequence[Any]) -> list[Any]:
    """Return the armatures and empties that control `mesh_objects`, as ancestors or modifiers, with their own."""
    rig_objects: dict[Any, None] = {}
    pending = list(mesh_objects)
    while pending:
        obj = pending.pop(0)
        related = [
            obj.parent,
            *(modifier.object for modifier in obj.modifiers if modifier.type in ("ARMATURE", "HOOK")),
        ]
        related += [getattr(constraint, "target", None) for constraint in _list_constraints(obj)]
        related += [target.id for driver in _list_drivers(obj) for target in list_driver_targets(driver)]
        for other in related:
            if isinstance(other, bpy.types.Object) and other.type in _CONTROL_TYPES and other not in rig_objects:
                rig_objects[other] = None
                pending.append(other)
    return list(rig_objects)


def duplicate_objects(objects: Sequence[Any], *, is_linked: bool = False) -> list[Any]:
    """Return a copy of each of `objects`, in the active collection. References among them point to the copies.

    With `is_linked`, they share the meshes and bones of `objects`, and the caller must update the view layer.
    """
    copies: dict[Any, Any] = {}
    for obj in objects:
        copy = copies[obj] = obj.copy()
        if obj.type in ("MESH", "ARMATURE") and not is_linked:
            copy.data = copies[obj.data] = obj.data.copy()
        if obj.type == "MESH" and obj.data.shape_keys:
            copies[obj.data.shape_keys] = copy.data.shape_keys
        get_view_layer().active_layer_collection.collection.objects.link(copy)
        copy.hide_viewport = False
    for obj in objects:
        copy = copies[obj]
        if obj.parent:
            copy.parent = copies.get(obj.parent)
            copy.parent_type = obj.parent_type if copy.parent else "OBJECT"
            copy.parent_bone = obj.parent_bone
            copy.matrix_parent_inverse = obj.matrix_parent_inverse
            if not copy.parent:
                copy.matrix_world = obj.matrix_world
        for owner in (*copy.modifiers, *_list_constraints(copy)):
            for name in ("object", "target", "pole_target", "mirror_object"):
                if (reference := getattr(owner, name, None)) in copies:
                    setattr(owner, name, copies[reference])
        for target in (target for curve in _list_drivers(copy) for target in list_driver_targets(curve)):
            if target.id in copies:
                target.id = copies[target.id]
    if not is_linked:
        get_view_layer().update()
    return [copies[obj] for obj in objects]


def apply_generating_modifiers(obj: Any) -> None:
    """Apply Mirror and the like to the mesh and the shape keys of `obj`, which must not be the user's."""
    applied = [item for item in obj.modifiers if item.type in _GENERATING_MODIFIERS and item.show_viewport]
    if not applied:
        return
    suspended = [item for item in obj.modifiers if item not in applied and item.show_viewport]
    for modifier in suspended:
        modifier.show_viewport = False
    source_data = obj.data
    keys = get_shape_keys(obj)
    obj.show_only_shape_key = True
    world_positions: list[Array] = []
    for index, key in reversed(list(enumerate(keys, 1))):
        settings = key.mute, key.vertex_group
        key.mute = False
        key.vertex_group = ""
        obj.active_shape_key_index = index
        world_positions.insert(0, read_world_positions([obj]))
        key.mute, key.vertex_group = settings
    obj.active_shape_key_index = 0
    depsgraph = bpy.context.evaluated_depsgraph_get()
    data = bpy.data.meshes.new_from_object(
        obj.evaluated_get(depsgraph), preserve_all_data_layers=True, depsgraph=depsgraph
    )
    obj.data = data
    obj.show_only_shape_key = False
    for modifier in applied:
        obj.modifiers.remove(modifier)
    for modifier in suspended:
        modifier.show_viewport = True
    pairs = []
    for key, positions in zip(keys, world_positions, strict=True):
        if len(positions) != len(data.vertices):
            raise InputError(f"{obj.name}: the shape key {key.name} changes the vertex count of its modifiers")
        pairs.append((key, add_shape_key(obj, key.name, transform_points(obj.matrix_world.inverted_safe(), positions))))
    copy_key_controls(pairs)
    for key, copy in pairs:
        copy.vertex_group = key.vertex_group
        copy.relative_key = copy.id_data.key_blocks.get(key.relative_key.name, copy.relative_key)
        copy.value = key.value
    name = source_data.name
    if not source_data.users:
        bpy.data.meshes.remove(source_data)
        data.name = name


def _list_constraints(obj: Any) -> list[Any]:
    owners = [obj, *(obj.pose.bones if obj.pose else ())]
    return [constraint for owner in owners for constraint in owner.constraints]


def _list_drivers(obj: Any) -> list[Any]:
    owners = (obj, obj.data, getattr(obj.data, "shape_keys", None))
    animations = (getattr(owner, "animation_data", None) for owner in owners)
    return [curve for animation in animations if animation for curve in animation.drivers]
