"""Fitting the bones of an armature to other shapes of its mesh, and writing such a fit as its rest pose."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import bpy
import numpy as np
from mathutils import Matrix, Vector

from ...core.arrays import Array, compute_norms
from ...core.geometry.joint_regression import fit_joint_regressor
from ...core.geometry.leg_constraints import IkChain, anchor_foot_joints, constrain_leg_bends
from ...core.geometry.mesh import Mesh
from ...core.geometry.retargeting import MIN_SCALE, BoneRoles, classify_bones, compute_limb_scale_offsets
from .arrays import get_array
from .bones import HELPER_PROPERTY, list_own_bones, move_edit_bone, read_endpoints, read_parent_indices, use_edit_mode
from .context import get_view_layer
from .stretch_drivers import iterate_stretch_constraints

UP_PROPERTY = "morphwright_up"
"""The custom property of an armature datablock that holds the direction, in its frame, that is up for its actions."""
# A location key below this fraction of the skeleton's size is rounding error.
_MIN_TRANSLATION = 1e-3
_TRACKING_TYPES = {"STRETCH_TO", "DAMPED_TRACK", "TRACK_TO", "LOCKED_TRACK"}
_MAX_TILT = np.radians(25)


@dataclass(frozen=True, eq=False)
class SkeletonFit:
    """The change of B bones for each of K changes of shape, in the armature's frame. It is linear in those changes.

    Attributes:
        names: of the bones.
        endpoints: (B, 2, 3) their heads and tails before any change.
        endpoint_offsets: (K, B, 2, 3) the displacements of `endpoints`.
        limb_scale_offsets: (K,) the changes of the factor, initially 1, by which translations are scaled.
    """

    names: list[str]
    roles: BoneRoles
    endpoints: Array
    endpoint_offsets: Array
    limb_scale_offsets: Array

    def combine_changes(self, weights: Array) -> Self:
        """Return the fit to one change of shape: the sum of the K changes with (K,) `weights`."""
        return replace(
            self,
            endpoint_offsets=np.tensordot(weights[None], self.endpoint_offsets, 1),
            limb_scale_offsets=weights[None] @ self.limb_scale_offsets,
        )


def fit_skeleton(rig: Any, mesh: Mesh, vertex_offsets: Array, endpoint_offsets: Array | None = None) -> SkeletonFit:
    """Return the fit of `rig`, whose bones fit `mesh`, to (K, V, 3) `vertex_offsets`. All are in the frame of `rig`.

    By default, the (K, B, 2, 3) `endpoint_offsets` are regressed from the surface. They are then corrected in the legs.
    """
    bones = list_own_bones(rig)
    endpoints = read_endpoints(bones)
    joints = endpoints.reshape(-1, 3)
    if endpoint_offsets is None:
        regressor = fit_joint_regressor(mesh, joints)
        endpoint_offsets = np.stack([regressor @ offsets for offsets in vertex_offsets]).reshape(-1, *endpoints.shape)
    up = np.array(get_up_direction(rig, rig.matrix_world))
    head_offsets = endpoint_offsets[:, :, 0]
    scale_offsets = compute_limb_scale_offsets(mesh.vertices, endpoints[:, 0], vertex_offsets, head_offsets, up)
    roles = _classify_bones(rig, bones, endpoints)
    endpoint_offsets = anchor_foot_joints(mesh, vertex_offsets, endpoints, endpoint_offsets, roles, up, scale_offsets)
    endpoint_offsets = constrain_leg_bends(mesh, endpoints, endpoint_offsets, _read_ik_chains(rig, bones), up)
    return SkeletonFit([bone.name for bone in bones], roles, endpoints, endpoint_offsets, scale_offsets)


def get_up_direction(rig: Any, matrix_world: Any) -> Vector:
    """Return the unit vector of `UP_PROPERTY`, or else the world's Z axis in the frame `matrix_world` of `rig`."""
    world_up = matrix_world.inverted_safe().transposed()[2].xyz
    return Vector(rig.data.get(UP_PROPERTY, world_up)).normalized()


def level_transform(up: Vector, centre: Vector) -> Matrix:
    """Return the rotation about `centre` that makes `up` the world's Z axis if it nearly is, or else the identity.

    A similarity that is fitted between two upright bodies has a tilt, along which root motion would leave the floor.
    """
    rotation = up.rotation_difference((0, 0, 1))
    if rotation.angle > _MAX_TILT:
        return Matrix()
    return Matrix.Translation(centre[:]) @ rotation.to_matrix().to_4x4() @ Matrix.Translation((-centre)[:])


def _classify_bones(rig: Any, bones: list[Any], endpoints: Array) -> BoneRoles:
    pose_bones = [rig.pose.bones[bone.name] for bone in bones]
    paths = [bone.path_from_id("location") for bone in pose_bones]
    translated_paths = _find_nonzero_paths(set(paths), _MIN_TRANSLATION * np.ptp(endpoints))
    target_names = {item.subtarget for bone in pose_bones for item in list_scale_constraints(bone)}
    constraint_types = [{item.type for item in bone.constraints} for bone in pose_bones]
    return classify_bones(
        read_parent_indices(bones),
        endpoints,
        is_connected=np.array([bone.use_connect for bone in bones]),
        is_translated=np.array([path in translated_paths for path in paths]),
        is_effector=np.array(["IK" in types for types in constraint_types]),
        is_tracking=np.array([bool(types & _TRACKING_TYPES) for types in constraint_types]),
        shares_scale=np.array([bool(list_scale_constraints(bone)) or bone.name in target_names for bone in pose_bones]),
    )


def _read_ik_chains(rig: Any, bones: list[Any]) -> list[IkChain]:
    """Return the chains of the IK constraints of `rig` that have no pole target, with indices into `bones`."""
    indices = {bone.name: index for index, bone in enumerate(bones)}
    chains = []
    for effector in (rig.pose.bones[name] for name in indices):
        for constraint in effector.constraints:
            if constraint.type == "IK" and constraint.use_tail and not constraint.pole_target:
                members = [effector, *effector.parent_recursive][: constraint.chain_count or None]
                members = [bone for bone in reversed(members) if HELPER_PROPERTY not in bone.bone]
                locks = [(bone.lock_ik_x, bone.lock_ik_y, bone.lock_ik_z) for bone in members]
                chains.append(IkChain(np.array([indices[bone.name] for bone in members]), np.array(locks)))
    return chains


def list_scale_constraints(bone: Any) -> list[Any]:
    """Return the constraints that give the pose bone `bone` the scale of another."""
    constraints = (item for item in bone.constraints if item.type in ("COPY_SCALE", "COPY_TRANSFORMS"))
    return [item for item in constraints if item.target_space in ("WORLD", "POSE")]


def _find_nonzero_paths(paths: set[str], threshold: float) -> set[str]:
    """Return those of the data `paths` to which any action gives a magnitude above `threshold`."""
    strips: Any = (strip for action in bpy.data.actions for layer in action.layers for strip in layer.strips)
    curves = (curve for strip in strips for bag in strip.channelbags for curve in bag.fcurves)
    return {
        curve.data_path
        for curve in curves
        if curve.data_path in paths
        and (np.abs(get_array(curve.keyframe_points, "co", width=2)[:, 1]) > threshold).any()
    }


def write_rest_poses(rigs: Sequence[Any], fit: SkeletonFit) -> None:
    """Give each of K `rigs`, which have the bones of `fit` and no others, the rest pose for one change of shape.

    The limb scale goes into `delta_scale`, so the actions need no change. The children of a rig stay where they are.
    """
    limb_scales = np.maximum(1 + fit.limb_scale_offsets, MIN_SCALE)
    vectors = fit.endpoints[:, 1] - fit.endpoints[:, 0]
    endpoints = (fit.endpoints + fit.endpoint_offsets) / limb_scales[:, None, None, None]
    lengths = compute_norms(endpoints[:, :, 1] - endpoints[:, :, 0]) / compute_norms(vectors)
    # Blender deletes a bone of zero length.
    is_fixed = fit.roles.keeps_direction | (lengths < MIN_SCALE**2)
    endpoints[:, :, 1] = np.where(is_fixed[..., None], endpoints[:, :, 0] + vectors, endpoints[:, :, 1])
    with use_edit_mode(*rigs):
        for rig, rig_endpoints, is_rig_fixed in zip(rigs, endpoints, is_fixed, strict=True):
            bones = [rig.data.edit_bones[name] for name in fit.names]
            _move_bones(bones, rig_endpoints, is_rig_fixed)
    for rig, limb_scale, ratios in zip(rigs, limb_scales.tolist(), np.where(is_fixed, 1, lengths), strict=True):
        rig.delta_scale *= limb_scale
        for name, ratio in zip(fit.names, ratios.tolist(), strict=True):
            for constraint in iterate_stretch_constraints(rig.pose.bones[name]):
                constraint.rest_length *= ratio
    _compensate_children(dict(zip(rigs, limb_scales.tolist(), strict=True)))
    get_view_layer().update()


def _move_bones(bones: list[Any], endpoints: Array, is_fixed: Array) -> None:
    """Move edit bones to (B, 2, 3) `endpoints`. The children of a bone that `is_fixed` (B,) are left disconnected."""
    fixed_bones = {bone for bone, value in zip(bones, is_fixed, strict=True) if value}
    # Moving a connected bone would move its neighbours, and so change their axes.
    connected_bones = [bone for bone in bones if bone.use_connect]
    for bone in connected_bones:
        bone.use_connect = False
    for bone, (head, tail) in zip(bones, endpoints, strict=True):
        move_edit_bone(bone, head, tail)
    for bone in connected_bones:
        bone.use_connect = bone.parent not in fixed_bones


def _compensate_children(scales: dict[Any, float]) -> None:
    """Cancel the `scales` of objects in their children. `Object.children` would search the file for each."""
    for obj in bpy.data.objects:
        if obj.parent in scales and obj.parent_type != "BONE":
            obj.matrix_parent_inverse = Matrix.Scale(1 / scales[obj.parent], 4) @ obj.matrix_parent_inverse
