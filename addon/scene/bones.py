"""The bones of an armature as arrays, and edits of its rest pose."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import bpy
import numpy as np

from ...core.arrays import Array
from .context import get_view_layer, select_objects

HELPER_PROPERTY = "morphwright_helper"
"""The custom property that marks a bone that Morphwright added. Its value is the prefix of the bone's name."""
FIT_PREFIX = "fit:"
SKIN_PREFIX = "skin:"


def list_own_bones(rig: Any) -> list[Any]:
    """Return the bones of `rig` without the helper bones. A parent precedes its children."""
    return [bone for bone in rig.data.bones if HELPER_PROPERTY not in bone]


def get_own_parent(bone: Any) -> Any:
    """Return the nearest ancestor of `bone` that is not a helper bone, or None."""
    return next((parent for parent in bone.parent_recursive if HELPER_PROPERTY not in parent), None)


def read_parent_indices(bones: Sequence[Any]) -> Array:
    """Return (B,) the index of each bone's `get_own_parent` in `bones`, or -1."""
    indices = {bone: index for index, bone in enumerate(bones)}
    return np.array([indices.get(get_own_parent(bone), -1) for bone in bones], int)


def read_endpoints(bones: Sequence[Any]) -> Array:
    """Return (B, 2, 3) the heads and tails at rest, in the armature's frame."""
    return np.array([(bone.head_local, bone.tail_local) for bone in bones], float).reshape(-1, 2, 3)


def get_skin_bone_names(rig: Any) -> dict[str, str]:
    """Return the name of the helper bone that deforms the skin in place of a bone, by the name of that bone."""
    return {
        bone.parent.name: bone.name
        for bone in rig.data.bones
        if bone.get(HELPER_PROPERTY) == SKIN_PREFIX and bone.parent
    }


def get_own_bone_names(rig: Any) -> dict[str, str]:
    """Return the inverse of `get_skin_bone_names`."""
    return {skin_name: name for name, skin_name in get_skin_bone_names(rig).items()}


def rename_vertex_groups(objects: Iterable[Any], names: dict[str, str]) -> None:
    """Give the vertex groups of `objects` their new `names`, which are by old name."""
    for group in (group for obj in objects for group in obj.vertex_groups if group.name in names):
        group.name = names[group.name]


@contextmanager
def use_edit_mode(*rigs: Any) -> Iterator[None]:
    """Put `rigs` in Edit Mode, with X mirroring off, for the duration of the block. The selection is restored."""
    objects = get_view_layer().objects
    active_object = objects.active
    selected_objects = list(objects.selected)
    was_mirrored = [rig.data.use_mirror_x for rig in rigs]
    select_objects(rigs, rigs[0])
    for rig in rigs:
        rig.data.use_mirror_x = False
    bpy.ops.object.mode_set(mode="EDIT")
    try:
        yield
    finally:
        bpy.ops.object.mode_set(mode="OBJECT")
        for rig, value in zip(rigs, was_mirrored, strict=True):
            rig.data.use_mirror_x = value
        select_objects(selected_objects, active_object)


def move_edit_bone(bone: Any, head: Array, tail: Array) -> None:
    """Give an edit bone new endpoints. Its axes take the smallest rotation, so that its actions keep their meaning."""
    roll_axis = bone.z_axis.copy()
    roll_axis.rotate(bone.y_axis.rotation_difference((tail - head).tolist()))
    bone.head = head.tolist()
    bone.tail = tail.tolist()
    bone.align_roll(roll_axis)
