"""Export of a scene to FBX, with a take for each action."""

from pathlib import Path
from typing import Any

import bpy

from ..scene.actions import (
    add_action_strip,
    find_key_slots,
    get_frame_range,
    list_actions,
    list_animated_datablocks,
    list_armatures,
    list_key_datablocks,
)
from .blender_operators import run_operator

_FBX_AXES = {"Y": {"axis_forward": "-Z", "axis_up": "Y"}, "Z": {"axis_forward": "Y", "axis_up": "Z"}}


def export_fbx(path: Path, scene: Any, up: str, metres_per_unit: float) -> list[str]:
    """Write the temporary `scene`, and return what the file omits."""
    scene.unit_settings.scale_length = metres_per_unit
    actions = list_actions(scene)
    # The exporter would write a take for each armature, so a crowd that plays one action is baked as a whole.
    is_one_take = len(actions) == 1 and 1 < len(list_armatures(scene)) <= len(list_animated_datablocks(scene))
    has_object_takes = bool(actions) and any(obj.animation_data for obj in scene.objects)
    key_slots = _find_key_take_slots(scene, has_object_takes=has_object_takes)
    omissions = ["unassigned actions"] if is_one_take and key_slots else []
    if is_one_take:
        scene.frame_start, scene.frame_end = get_frame_range(*actions)
    elif key_slots:
        _add_key_takes(scene, key_slots)
    run_operator(
        bpy.ops.export_scene.fbx,
        path,
        # The header declares the unit. By default, each object would be scaled to centimetres instead.
        apply_scale_options="FBX_SCALE_ALL",
        # Applying modifiers would discard the shape keys.
        use_mesh_modifiers=False,
        use_mesh_edges=True,
        add_leaf_bones=False,
        bake_anim=bool(actions or key_slots),
        bake_anim_use_all_actions=has_object_takes and not is_one_take,
        bake_anim_use_nla_strips=not is_one_take,
        path_mode="COPY",
        embed_textures=True,
        **_FBX_AXES.get(up, {}),
    )
    return omissions


def _find_key_take_slots(scene: Any, *, has_object_takes: bool) -> dict[Any, dict[Any, Any]]:
    """Return, by action and shape key datablock, the slots that no take has. An object's take has the assigned ones."""
    slots: dict[Any, dict[Any, Any]] = {}
    for keys in list_key_datablocks(scene):
        assigned_action = keys.animation_data and keys.animation_data.action
        for action, slot in find_key_slots(keys).items():
            if not (has_object_takes and action == assigned_action):
                slots.setdefault(action, {})[keys] = slot
    return slots


def _add_key_takes(scene: Any, slots: dict[Any, dict[Any, Any]]) -> None:
    """Play the result of `_find_key_take_slots` in turn, after the frames of all other actions.

    The exporter writes a take only for an action or an NLA strip of an object, and samples the shape keys during it.
    """
    for keys in {keys for key_slots in slots.values() for keys in key_slots}:
        _push_down_action(keys)
    take_owner = (list_armatures(scene) or scene.objects)[0]
    first_frame = 1 + max(get_frame_range(action)[1] for action in bpy.data.actions)
    for action, key_slots in slots.items():
        for keys, slot in key_slots.items():
            add_action_strip(keys, action, slot, first_frame)
        strip = add_action_strip(take_owner, action, None, first_frame).strips[0]
        # Without a slot, the strip does not take the frame range of its action.
        strip.action_frame_start, strip.action_frame_end = get_frame_range(action)
        first_frame = 1 + round(strip.frame_end)


def _push_down_action(owner: Any) -> None:
    """Replace the assigned action of `owner` with an equivalent NLA strip, which later tracks can override."""
    animation = owner.animation_data_create()
    if action := animation.action:
        track = add_action_strip(owner, action, animation.action_slot, get_frame_range(action)[0])
        track.strips[0].extrapolation = "HOLD"
        animation.action = None
    animation.use_nla = True
