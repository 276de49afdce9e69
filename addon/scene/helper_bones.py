"""The hidden bones that make an armature follow sliders, since a rest pose cannot be driven.

Each bone gets a parent, `fit:NAME`, which moves it to the current shape. A deforming bone also gets a child,
`skin:NAME`, which takes over its vertex group and undoes that move, since the shape keys have already made it.
The bone itself keeps its name, rest pose, constraints and animation.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from mathutils import Matrix

from .arrays import truncate_name
from .bones import FIT_PREFIX, HELPER_PROPERTY, SKIN_PREFIX, get_own_bone_names, get_skin_bone_names, use_edit_mode

_COLLECTION_NAME = "Morphwright Helpers"
# Relative to the bone's. Spline IK distributes a chain by length.
_FIT_BONE_LENGTH = 0.05
_CHAIN_CONSTRAINT_TYPES = ("IK", "SPLINE_IK")
# The segments of a bendy bone are left out: they would bend about points of the source's shape.
_SKIN_PROPERTIES = ("use_deform", "envelope_distance", "envelope_weight", "head_radius", "tail_radius")


def add_helper_bones(rig: Any) -> None:
    """Add the helper bones to `rig`, which must be visible. Until they are constrained, they have no effect."""
    relative_targets = list(_iterate_relative_targets(rig))
    target_names = {target.subtarget for target in relative_targets}
    collection = rig.data.collections.new(_COLLECTION_NAME)
    with use_edit_mode(rig):
        bones = list(rig.data.edit_bones)
        skin_bones = [_add_skin_bone(bone) for bone in bones if bone.use_deform or bone.name in target_names]
        for helper in (*skin_bones, *map(_add_fit_bone, bones)):
            collection.assign(helper)
    collection.is_visible = False
    _rename_targets(relative_targets, get_skin_bone_names(rig))
    for bone in rig.pose.bones:
        if HELPER_PROPERTY in bone.bone:
            # The IK solver would ignore the rotation of a locked bone.
            bone.ik_stiffness_x = bone.ik_stiffness_y = bone.ik_stiffness_z = 1
    for constraint in _iterate_chain_constraints(rig):
        constraint.chain_count = 2 * constraint.chain_count - 1


def remove_helper_bones(rig: Any) -> None:
    """Invert `add_helper_bones`, if `rig` has any."""
    if not any(HELPER_PROPERTY in bone for bone in rig.data.bones):
        return
    _rename_targets(_iterate_relative_targets(rig), get_own_bone_names(rig))
    for constraint in _iterate_chain_constraints(rig):
        constraint.chain_count = (constraint.chain_count + 1) // 2
    with use_edit_mode(rig):
        edit_bones = rig.data.edit_bones
        for helper in [bone for bone in edit_bones if HELPER_PROPERTY in bone]:
            if helper[HELPER_PROPERTY] == SKIN_PREFIX and helper.parent:
                helper.parent.use_deform = helper.use_deform
            for bone in helper.children:
                _set_parent(bone, helper.parent)
            edit_bones.remove(helper)
    if collection := rig.data.collections_all.get(_COLLECTION_NAME):
        rig.data.collections.remove(collection)


def _add_helper(bone: Any, prefix: str, matrix: Any, length: float) -> Any:
    helper = bone.id_data.edit_bones.new(truncate_name(prefix + bone.name))
    helper[HELPER_PROPERTY] = prefix
    helper.length = length
    helper.matrix = matrix
    helper.use_deform = False
    helper.hide_select = True
    return helper


def _add_skin_bone(bone: Any) -> Any:
    helper = _add_helper(bone, SKIN_PREFIX, bone.matrix, bone.length)
    helper.parent = bone
    for name in _SKIN_PROPERTIES:
        setattr(helper, name, getattr(bone, name))
    bone.use_deform = False
    return helper


def _add_fit_bone(bone: Any) -> Any:
    """Insert a parent whose tail is the head of `bone`, which can therefore stay connected."""
    # Without Local Location, a bone is translated along the axes of its parent.
    axes_owner = bone if bone.use_local_location else bone.parent
    axes = axes_owner.matrix.to_3x3().to_4x4() if axes_owner else Matrix()
    length = _FIT_BONE_LENGTH * bone.length
    helper = _add_helper(
        bone, FIT_PREFIX, Matrix.Translation(bone.head - length * axes.transposed()[1].xyz) @ axes, length
    )
    helper.tail = bone.head
    helper.parent = bone.parent
    _set_parent(bone, helper)
    return helper


def _set_parent(bone: Any, parent: Any) -> None:
    is_connected = bone.use_connect
    bone.use_connect = False
    bone.parent = parent
    bone.use_connect = is_connected and parent is not None


def _iterate_chain_constraints(rig: Any) -> Iterator[Any]:
    """Yield the constraints that have a limited chain length. A length of 0 reaches the root."""
    constraints = (constraint for bone in rig.pose.bones for constraint in bone.constraints)
    return (item for item in constraints if item.type in _CHAIN_CONSTRAINT_TYPES and item.chain_count)


def _iterate_relative_targets(rig: Any) -> Iterator[Any]:
    """Yield the constraint targets in `rig` that, like the skin, follow a bone's motion from its rest pose."""
    for constraint in (constraint for bone in rig.pose.bones for constraint in bone.constraints):
        if constraint.type in ("ARMATURE", "CHILD_OF"):
            yield from (target for target in getattr(constraint, "targets", [constraint]) if target.target == rig)


def _rename_targets(targets: Iterable[Any], names: dict[str, str]) -> None:
    for target in targets:
        target.subtarget = names.get(target.subtarget, target.subtarget)
