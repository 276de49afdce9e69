"""Copying an armature to a result or a model object, and fitting it to that shape.

A live rig follows the sliders of a model object through `helper_bones`, and keeps the rest pose of its source.
A plain rig has only the source's bones, in a rest pose that fits one shape. Both play the source's actions.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import bpy
import numpy as np
from mathutils import Matrix, Vector

from ...core.arrays import Array
from ...core.errors import InputError
from .arrays import transform_points
from .bind_shape import (
    BIND_POSITIONS_PROPERTY,
    fit_bones_to_copies,
    fit_bones_to_sliders,
    read_bind_positions,
    write_bind_positions,
)
from .bones import get_own_bone_names, get_skin_bone_names, move_edit_bone, rename_vertex_groups, use_edit_mode
from .context import get_current_scene, get_view_layer
from .frame_rate import FRAME_RATE_PROPERTY, read_frame_rate
from .helper_bones import add_helper_bones, remove_helper_bones
from .hierarchy import find_armature
from .joint_cloud import attach_joint_cloud, detach_joint_cloud, list_joint_datablocks
from .parts import get_part_objects
from .skeleton_fit import UP_PROPERTY, get_up_direction, level_transform, write_rest_poses
from .sliders import get_slider_keys, is_model

# On a bone, in files from before live rigs: the offsets that Refit Bones applied to its head and tail.
_REFIT_OFFSETS_PROPERTY = "morphwright_moved"
_MODIFIER_SETTINGS = ("use_deform_preserve_volume", "use_vertex_groups", "use_bone_envelopes")


@dataclass(frozen=True, eq=False)
class RigSource:
    """An armature object, and the settings of the modifier by which it deforms a mesh.

    Attributes:
        matrix_world: that of the armature, which Blender does not update once it is in no scene.
        is_posed: whether the shape of the results already includes the armature's pose.
        is_refitted: whether the mesh is a model object, whose bones may have been moved from its bind shape.
        frame_rate: that of the scene from which it was read.
    """

    armature: Any
    matrix_world: Any
    modifier_settings: dict[str, bool]
    is_posed: bool
    is_refitted: bool
    frame_rate: tuple[float, float]

    @classmethod
    def from_object(cls, obj: Any, *, is_posed: bool = False, is_refitted: bool = False) -> Self:
        armature = find_armature(obj)
        modifier = next(item for item in obj.modifiers if item.type == "ARMATURE" and item.object == armature)
        settings = {name: getattr(modifier, name) for name in _MODIFIER_SETTINGS}
        frame_rate = read_frame_rate(get_current_scene())
        return cls(armature, armature.matrix_world.copy(), settings, is_posed, is_refitted, frame_rate)


@contextmanager
def use_rest_pose(objects: Iterable[Any]) -> Iterator[None]:
    """Put the armatures of `objects` in their rest pose for the duration of the block."""
    posed_armatures = {rig.data for rig in map(find_armature, objects) if rig and rig.data.pose_position == "POSE"}
    try:
        for armature in posed_armatures:
            armature.pose_position = "REST"
        yield
    finally:
        for armature in posed_armatures:
            armature.pose_position = "POSE"


def copy_rig(
    obj: Any, source: RigSource, world_to_local: Array, bind_positions: Array, *, keep_origin: bool = False
) -> Any:
    """Give `obj` a copy of the armature of `source`, whose bones fit (V, 3) `bind_positions`, and return it.

    The rig is live if `obj` is a model object, and plain otherwise. The 4 x 4 `world_to_local` maps the world frame of
    `source` to the local frame of `obj`. With `keep_origin`, the armature is translated only by the location of `obj`,
    and its bones take the rest.
    """
    rig = _duplicate_rig(source.armature, obj)
    _restore_source_bones(rig, is_refitted=source.is_refitted)
    if source.is_posed:
        _clear_pose(rig)
    get_view_layer().update()
    up = get_up_direction(rig, source.matrix_world)
    target_matrix = obj.matrix_world @ Matrix(world_to_local.tolist()) @ source.matrix_world
    levelling = level_transform(
        target_matrix.to_3x3() @ up, obj.matrix_world @ Vector(bind_positions.mean(axis=0).tolist())
    )
    target_matrix = levelling @ target_matrix
    bind_positions = transform_points(obj.matrix_world.inverted_safe() @ levelling @ obj.matrix_world, bind_positions)
    translation = target_matrix.translation - source.matrix_world.translation
    translation = obj.location.copy() if keep_origin else translation
    rig.parent = None
    rig.matrix_world = source.matrix_world
    # The copy shares the source's action, which may animate `location`. `delta_location` applies in addition.
    if rig.animation_data and rig.animation_data.action:
        rig.delta_location += translation
    else:
        rig.location += translation
    # The bones keep the units of their actions.
    rig.delta_scale *= abs(target_matrix.determinant() / source.matrix_world.determinant()) ** (1 / 3)
    get_view_layer().update()
    _bind_objects(rig, obj, source, get_part_objects(obj))

    # The model's frame may also be rotated relative to the base's. Apply that to the bones, not the object.
    bone_matrix = rig.matrix_world.inverted_safe() @ target_matrix
    rig.data.transform(bone_matrix)
    rig[FRAME_RATE_PROPERTY] = source.frame_rate
    rig.data[UP_PROPERTY] = bone_matrix.to_3x3() @ up
    write_bind_positions(rig, bind_positions)
    if is_model(obj):
        _make_live(obj)
    else:
        freeze_rig(obj)
    return rig


def _duplicate_rig(source_rig: Any, obj: Any) -> Any:
    """Return a visible copy of `source_rig`, named after `obj` and in its collection, that follows no sliders."""
    rig = source_rig.copy()
    rig.data = source_rig.data.copy()
    rig.name = f"{obj.name} Rig"
    rig.hide_viewport = False
    rig.hide_render = False
    rig.hide_select = False
    obj.users_collection[0].objects.link(rig)
    detach_joint_cloud(rig)
    return rig


def _restore_source_bones(rig: Any, *, is_refitted: bool) -> None:
    """Remove the helper bones of `rig`. If it `is_refitted`, also subtract its `_REFIT_OFFSETS_PROPERTY`."""
    remove_helper_bones(rig)
    offsets = {bone.name: list(bone.pop(_REFIT_OFFSETS_PROPERTY, [0.0] * 6)) for bone in rig.data.bones}
    if is_refitted and np.any(list(offsets.values())):
        with use_edit_mode(rig):
            bones = list(rig.data.edit_bones)
            endpoints = [np.array([bone.head, bone.tail]) - np.reshape(offsets[bone.name], (2, 3)) for bone in bones]
            for bone, (head, tail) in zip(bones, endpoints, strict=True):
                move_edit_bone(bone, head, tail)


def _bind_objects(rig: Any, obj: Any, source: RigSource, children: Sequence[Any] = ()) -> None:
    """Parent `obj` to `rig`, which then deforms it and `children` in place of the armature of `source`."""
    world_matrix = obj.matrix_world.copy()
    obj.parent = rig
    obj.matrix_parent_inverse = rig.matrix_world.inverted_safe()
    if obj.matrix_basis != world_matrix:
        obj.matrix_basis = world_matrix
    for member in (obj, *children):
        modifiers = (item for item in member.modifiers if item.type == "ARMATURE" and item.object == source.armature)
        modifier = next(modifiers, None) or member.modifiers.new("Armature", "ARMATURE")
        modifier.object = rig
        for name, value in source.modifier_settings.items():
            setattr(modifier, name, value)


def _clear_pose(rig: Any) -> None:
    """Reset the bones to the rest pose. The action is unassigned, but stays in the file."""
    if animation := rig.animation_data:
        if animation.action:
            animation.action.use_fake_user = True
        animation.action = None
        animation.use_nla = False
    for bone in rig.pose.bones:
        bone.matrix_basis = Matrix()


def is_rig_live(obj: Any) -> bool:
    """Return whether `obj` has an armature that follows sliders."""
    rig = find_armature(obj)
    return bool(rig and list_joint_datablocks(rig))


def list_rig_datablocks(obj: Any) -> list[Any]:
    """Return the armature object of `obj`, if it has one, and the datablocks that it needs, except actions."""
    rig = find_armature(obj)
    return [rig, rig.data, *list_joint_datablocks(rig)] if rig else []


def refit_bones(obj: Any) -> None:
    """Rebuild the live rig of the model object `obj`. An armature of the user's is left as it is, and copied."""
    source = RigSource.from_object(obj)
    rig = source.armature
    if not rig.visible_get():
        raise InputError(f"{rig.name}: is hidden; show it to refit its bones")
    if BIND_POSITIONS_PROPERTY in rig.data:
        _rename_deformed_groups(rig, get_own_bone_names(rig))
    else:
        rig = _duplicate_rig(rig, obj)
        get_view_layer().update()
        _bind_objects(rig, obj, source, [child for child in obj.children if find_armature(child) == source.armature])
        write_bind_positions(rig, read_bind_positions(obj))
    _restore_source_bones(rig, is_refitted=True)
    rig.data[UP_PROPERTY] = get_up_direction(rig, rig.matrix_world)
    _make_live(obj)


def _make_live(obj: Any) -> None:
    add_helper_bones(find_armature(obj))
    _follow_sliders(obj)


def update_rig(obj: Any) -> None:
    """Make the rig of the model object `obj`, if it is live, follow its current sliders and deform its new children."""
    if is_rig_live(obj):
        _follow_sliders(obj)


def _follow_sliders(obj: Any) -> None:
    rig = find_armature(obj)
    attach_joint_cloud(rig, fit_bones_to_sliders(obj), get_slider_keys(obj))
    _rename_deformed_groups(rig, get_skin_bone_names(rig))


def freeze_rig(obj: Any) -> None:
    """Make the rig of `obj` plain, in place, for the current slider values. It must not be the user's."""
    rig = find_armature(obj)
    _rename_deformed_groups(rig, get_own_bone_names(rig))
    detach_joint_cloud(rig)
    _restore_source_bones(rig, is_refitted=True)
    values = [0 if key.mute else key.value for key in get_slider_keys(obj)] if is_model(obj) else []
    fit = fit_bones_to_sliders(obj).combine_changes(np.array([1, *values]))
    rig.data.pop(BIND_POSITIONS_PROPERTY, None)
    write_rest_poses([rig], fit)


def create_plain_rigs(obj: Any, copies: Sequence[Any]) -> list[Any]:
    """Give each of `copies` a plain rig that fits it, from that of the model object `obj`. Return the armatures.

    A copy has the rotation, scale and vertex groups of `obj`, and begins with its vertices, in the rest pose. The rig
    also deforms those of its children that have vertex groups.
    """
    source = RigSource.from_object(obj)
    first_rig = _duplicate_rig(source.armature, copies[0])
    _restore_source_bones(first_rig, is_refitted=True)
    fit = fit_bones_to_copies(obj, first_rig, copies)
    first_rig.data.pop(BIND_POSITIONS_PROPERTY, None)
    rigs = [first_rig, *(_duplicate_rig(first_rig, copy) for copy in copies[1:])]
    for rig, copy in zip(rigs, copies, strict=True):
        rig.delta_location += copy.matrix_world.translation - obj.matrix_world.translation
    get_view_layer().update()
    own_names = get_own_bone_names(source.armature)
    for rig, copy in zip(rigs, copies, strict=True):
        children = [child for child in copy.children if child.vertex_groups]
        rename_vertex_groups([copy, *children], own_names)
        _bind_objects(rig, copy, source, children)
    write_rest_poses(rigs, fit)
    return rigs


def _rename_deformed_groups(rig: Any, names: dict[str, str]) -> None:
    rename_vertex_groups([obj for obj in bpy.data.objects if find_armature(obj) == rig], names)
