"""Offset timing for a crowd of armatures: one action with a slot for each phase, which exporters write as one clip."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from bpy_extras.anim_utils import action_get_channelbag_for_slot

from ...core.errors import InputError
from .actions import CROWD_PROPERTY, add_action_strip, find_bone_slots, get_frame_range
from .arrays import get_array, set_array

_MAX_PHASE_COUNT = 12
# An action loops if its last pose differs from its first by less than this fraction of its range of motion.
_MAX_LOOP_ERROR = 0.35


def find_rig_action(rig: Any, name: str) -> Any:
    """Return the action of `rig` with this `name`, or else the only one whose name contains it, in any case."""
    actions = list(find_bone_slots(rig))
    matches = [action for action in actions if action.name.casefold() == name.casefold()]
    matches = matches or [action for action in actions if name.casefold() in action.name.casefold()]
    if len(matches) != 1:
        choices = ", ".join(action.name for action in actions) or "it has none"
        raise InputError(f"{name}: must name one action of the rig ({choices})")
    return matches[0]


def get_assigned_action(rig: Any) -> Any:
    return rig.animation_data and rig.animation_data.action


def play_with_offsets(rigs: Sequence[Any], action: Any) -> None:
    """Assign `action` to `rigs`, which have the same bones, each with its own offset in time."""
    slot = rigs[0].animation_data.action_slot if action == get_assigned_action(rigs[0]) else None
    if source_slot := slot or find_bone_slots(rigs[0]).get(action):
        for rig, slot in zip(rigs, _create_phase_slots(source_slot, len(rigs)), strict=True):
            _assign_slot(rig, slot)


def prepare_crowd_export(rigs: Sequence[Any], action_name: str | None) -> None:
    """Give the temporary `rigs` the action `action_name` alone, or for None all their actions, with offset timing."""
    if not rigs:
        raise InputError(f"{action_name}: cannot be played, since the model has no rig")
    played_action = find_rig_action(rigs[0], action_name) if action_name else get_assigned_action(rigs[0])
    source_slots = find_bone_slots(rigs[0])
    for rig in rigs:
        rig[CROWD_PROPERTY] = True
        tracks = rig.animation_data_create().nla_tracks
        for track in list(tracks):
            tracks.remove(track)
    for action in [played_action] if action_name else source_slots:
        for rig, slot in zip(rigs, _create_phase_slots(source_slots[action], len(rigs)), strict=True):
            add_action_strip(rig, slot.id_data, slot, get_frame_range(action)[0]).mute = True
            if action == played_action:
                _assign_slot(rig, slot)


def _assign_slot(rig: Any, slot: Any) -> None:
    animation = rig.animation_data_create()
    animation.action = slot.id_data
    animation.action_slot = slot


def _list_curves(slot: Any) -> list[Any]:
    channelbag = action_get_channelbag_for_slot(slot.id_data, slot)
    return list(channelbag.fcurves) if channelbag else []


def _create_phase_slots(source_slot: Any, count: int) -> list[Any]:
    """Return `count` slots that delay `source_slot`, in a copy of its action. If one phase suffices, there is none."""
    source = source_slot.id_data
    start, end = source.frame_range
    phase_count = int(min(count, _MAX_PHASE_COUNT, end - start))
    if phase_count < 2:
        return [source_slot] * count
    action = source.copy()
    action.name = f"{source.name} Crowd"
    action[CROWD_PROPERTY] = True
    action.use_fake_user = False
    slots = [action.slots[source_slot.identifier]]
    curves = _list_curves(slots[0])
    moving_indices = [index for index, curve in enumerate(curves) if _compute_value_range(curve) > 1e-6]
    is_loop = _is_loop([curves[index] for index in moving_indices], start, end)
    for index in moving_indices if is_loop else ():
        _make_cyclic(curves[index], start, end)
    delays = np.round(np.arange(1, phase_count) * (end - start) / phase_count)
    for delay in delays:
        slots.append(slots[0].duplicate())
        curves = _list_curves(slots[-1])
        for index in moving_indices:
            _delay_curve(curves[index], delay)
    action.use_frame_range = True
    action.frame_range = start, end if is_loop else end + delays[-1]
    action.use_cyclic = is_loop
    return [slots[index % phase_count] for index in np.random.default_rng(0).permutation(count)]


def _compute_value_range(curve: Any) -> float:
    values = get_array(curve.keyframe_points, "co", width=2)[:, 1]
    return float(np.ptp(values)) if len(values) else 0.0


def _is_loop(curves: Sequence[Any], start: float, end: float) -> bool:
    """Return whether the rotations of `curves` return to their start. Translations may hold root motion."""
    rotations = [curve for curve in curves if "rotation" in curve.data_path.rpartition(".")[2]] or curves
    error = sum(abs(curve.evaluate(end) - curve.evaluate(start)) for curve in rotations)
    return error <= _MAX_LOOP_ERROR * sum(map(_compute_value_range, rotations))


def _make_cyclic(curve: Any, start: float, end: float) -> None:
    """Repeat `curve` with the period of its action, unless it has modifiers of its own."""
    if curve.modifiers:
        return
    first_frame, last_frame = curve.range()
    for frame in (frame for frame in (start, end) if not first_frame <= frame <= last_frame):
        curve.keyframe_points.insert(frame, curve.evaluate(frame))
    curve.modifiers.new("CYCLES")


def _delay_curve(curve: Any, frame_count: float) -> None:
    for name in ("co", "handle_left", "handle_right"):
        points = get_array(curve.keyframe_points, name, width=2)
        points[:, 0] += frame_count
        set_array(curve.keyframe_points, name, points)
