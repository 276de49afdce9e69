"""How the sliders move the joints of a plain rig, as data from which a game fits its skeleton to the morph targets."""

import json
from typing import Any

import numpy as np
from mathutils import Matrix

from ...core.arrays import Array
from ...core.geometry.joint_anchors import find_joint_anchors
from .actions import find_bone_slots, preserve_animation_state
from .bind_shape import fit_bones_to_sliders
from .bones import read_parent_indices
from .context import get_current_scene
from .hierarchy import find_armature
from .sliders import get_slider_keys

_TARGETS_PROPERTY = "morphwright_joint_targets"
_SAMPLES_PER_ACTION = 8
_MAX_SAMPLED_ACTIONS = 16


def store_joint_targets(obj: Any) -> None:
    """Store, on the plain rig of the temporary model object `obj`, what `read_joint_targets` returns."""
    if not (keys := get_slider_keys(obj)):
        return
    rig = find_armature(obj)
    fit = fit_bones_to_sliders(obj)
    bones = [rig.data.bones[name] for name in fit.names]
    anchors = find_joint_anchors(read_parent_indices(bones), fit.endpoints, _sample_skin_matrices(rig, bones))
    offsets = fit.endpoint_offsets[1:, :, 0] @ np.array(rig.matrix_world)[:3, :3].T
    targets = zip(keys, offsets.tolist(), fit.limb_scale_offsets[1:].tolist(), strict=True)
    rig[_TARGETS_PROPERTY] = json.dumps(
        {
            "bones": fit.names,
            "anchors": anchors.tolist(),
            "targets": {key.name: {"offsets": rows, "motionScale": scale} for key, rows, scale in targets},
        }
    )


def read_joint_targets(rig: Any) -> dict[str, Any] | None:
    """Return the names of B "bones", their "anchors" as in `find_joint_anchors`, and "targets" by shape key name.

    A target has the B "offsets" of the bones' heads in the world frame, and the change of the "motionScale".
    """
    return json.loads(rig.get(_TARGETS_PROPERTY, "null"))


def _sample_skin_matrices(rig: Any, bones: list[Any]) -> Array:
    """Return (T, B, 4, 4) matrices from the rest pose to poses from the actions of `rig`, in its frame."""
    scene = get_current_scene()
    poses = [[bone.matrix_local.copy() for bone in bones]]
    slots = list(find_bone_slots(rig).items())
    with preserve_animation_state(rig, scene):
        for action, slot in slots[:: 1 + len(slots) // _MAX_SAMPLED_ACTIONS]:
            for bone in rig.pose.bones:
                bone.matrix_basis = Matrix()
            rig.animation_data.action = action
            rig.animation_data.action_slot = slot
            start_frame, end_frame = action.frame_range
            for frame in np.linspace(start_frame, end_frame, _SAMPLES_PER_ACTION, endpoint=False):
                scene.frame_set(round(frame))
                poses.append([rig.pose.bones[bone.name].matrix.copy() for bone in bones])
    matrices = np.array(poses)
    return matrices @ np.linalg.inv(matrices[0])
