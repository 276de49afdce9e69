"""Creating an armature and an action from arrays."""

from typing import Any

import bpy
from mathutils import Matrix

from ...core.arrays import Array
from ...core.geometry.skeleton import Skeleton
from .bones import use_edit_mode
from .results import write_vertex_group
from .write import create_object


def add_armature(obj: Any, skeleton: Skeleton) -> Any:
    """Skin `obj`, whose local frame is the world's, to a new armature with the bones of `skeleton`, and return that."""
    rig = create_object(bpy.data.armatures.new(f"{obj.name} Rig"))
    with use_edit_mode(rig):
        bones = [rig.data.edit_bones.new(name) for name in skeleton.names]
        for bone, parent_index, endpoints in zip(bones, skeleton.parents, skeleton.endpoints, strict=True):
            bone.head, bone.tail = endpoints.tolist()
            bone.parent = bones[parent_index] if parent_index >= 0 else None
    for name, weights in zip(skeleton.names, skeleton.weight_matrix.toarray().T, strict=True):
        write_vertex_group(obj, name, weights)
    obj.parent = rig
    obj.modifiers.new("Armature", "ARMATURE").object = rig
    return rig


def add_action(rig: Any, name: str, bone_names: tuple[str, ...], transforms: Array) -> None:
    """Give `rig` an action from frame 1, with the (F, B, 4, 4) `transforms` of its bones from the rest pose."""
    for frame, matrices in enumerate(transforms.tolist(), 1):
        transforms_by_name = dict(zip(bone_names, map(Matrix, matrices), strict=True))
        for bone in rig.pose.bones:
            parent_transform = transforms_by_name[bone.parent.name] if bone.parent else Matrix()
            relative_transform = parent_transform.inverted() @ transforms_by_name[bone.name]
            bone.matrix_basis = bone.bone.matrix_local.inverted() @ relative_transform @ bone.bone.matrix_local
            bone.keyframe_insert("rotation_quaternion", frame=frame)
            if not bone.parent:
                bone.keyframe_insert("location", frame=frame)
    rig.animation_data.action.name = name
