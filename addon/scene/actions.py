"""The actions that the objects of a scene can play."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import bpy
import numpy as np

CROWD_PROPERTY = "morphwright_crowd"
"""Marks an action with a slot for each phase of a crowd, and an armature that plays only its own NLA strips."""


def list_animated_datablocks(scene: Any) -> list[Any]:
    """Return the objects and the shape key datablocks of `scene` that have an assigned action."""
    owners = [*scene.objects, *list_key_datablocks(scene)]
    return [owner for owner in owners if owner.animation_data and owner.animation_data.action]


def list_key_datablocks(scene: Any) -> list[Any]:
    return list(
        dict.fromkeys(obj.data.shape_keys for obj in scene.objects if obj.type == "MESH" and obj.data.shape_keys)
    )


def list_armatures(scene: Any) -> list[Any]:
    return [obj for obj in scene.objects if obj.type == "ARMATURE"]


def list_actions(scene: Any) -> set[Any]:
    """Return the assigned actions of `scene`, and all others that animate its bones."""
    assigned_actions = {owner.animation_data.action for owner in list_animated_datablocks(scene)}
    return assigned_actions.union(*map(find_bone_slots, list_armatures(scene)))


def find_bone_slots(armature: Any) -> dict[Any, Any]:
    """Return each action that animates a bone of `armature`, with the slot that animates the most."""
    if CROWD_PROPERTY in armature:
        strips = (strip for track in armature.animation_data.nla_tracks for strip in track.strips)
        return {strip.action: strip.action_slot for strip in strips}
    return _find_slots(armature.pose.bones)


def find_key_slots(keys: Any) -> dict[Any, Any]:
    """As `find_bone_slots`, for the shape key datablock `keys`."""
    return _find_slots(keys.key_blocks)


def _find_slots(members: Any) -> dict[Any, Any]:
    paths = {member.path_from_id() for member in members}
    slots = {}
    actions: Any = bpy.data.actions
    for action in (action for action in actions if CROWD_PROPERTY not in action):
        bags = (bag for layer in action.layers for strip in layer.strips for bag in strip.channelbags)
        counts = {bag.slot: sum(curve.data_path.rpartition(".")[0] in paths for curve in bag.fcurves) for bag in bags}
        if any(counts.values()):
            slots[action] = max(counts, key=counts.__getitem__)
    return slots


def get_frame_range(action: Any) -> tuple[int, int]:
    """Return the first and the last whole frame of `action`."""
    return int(np.floor(action.frame_range[0])), int(np.ceil(action.frame_range[1]))


def add_action_strip(owner: Any, action: Any, slot: Any, first_frame: int) -> Any:
    """Return a new NLA track of `owner` that plays `action` from `first_frame`, and has no effect outside it."""
    track = owner.animation_data_create().nla_tracks.new()
    strip = track.strips.new(action.name, first_frame, action)
    strip.action_slot = slot
    strip.extrapolation = "NOTHING"
    return track


def share_key_action(obj: Any) -> None:
    """Assign the action of the shape keys of `obj` to those of its children, as an export has no drivers."""
    source = obj.data.shape_keys and obj.data.shape_keys.animation_data
    for keys in (child.data.shape_keys for child in obj.children if source and source.action):
        if keys and not keys.animation_data_create().action:
            keys.animation_data.action = source.action
            keys.animation_data.action_slot = source.action_slot


@contextmanager
def preserve_animation_state(armature: Any, scene: Any) -> Iterator[None]:
    """Restore the action, the transform and the pose of `armature`, and the frame of `scene`, after the block."""
    animation = armature.animation_data_create()
    action = animation.action
    slot = animation.action_slot
    frame = scene.frame_current
    matrices = [(item, item.matrix_basis.copy()) for item in (armature, *armature.pose.bones)]
    try:
        yield
    finally:
        animation.action = action
        if action:
            animation.action_slot = slot
        for item, matrix in matrices:
            item.matrix_basis = matrix
        scene.frame_set(frame)
