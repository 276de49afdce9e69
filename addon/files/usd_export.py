"""Export of a temporary scene as USD, whose one timeline plays all actions in turn."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import bpy
import numpy as np
from bpy.utils import register_class, unregister_class

from ..scene.actions import (
    add_action_strip,
    find_bone_slots,
    find_key_slots,
    get_frame_range,
    list_actions,
    list_animated_datablocks,
    list_armatures,
    list_key_datablocks,
)
from ..scene.hierarchy import scale_scene
from ..scene.materials import COLOUR_ATTRIBUTE
from .blender_operators import check_usd_support, run_operator

_USD_COLOUR_ATTRIBUTE = "displayColor"

type _Clips = dict[str, tuple[int, int]]
"""The first and the last frame of each action in the timeline, by its name."""


def export_usd(path: Path, scene: Any, up: str, metres_per_unit: float) -> list[str]:
    """Return what the file omits. A scene with several armatures plays only as it is."""
    check_usd_support(path)
    for obj in scene.objects:
        if obj.type == "MESH":
            _use_display_colour(obj.data)
    actions = list_actions(scene)
    clips = _arrange_actions(scene)
    if clips:
        scene.frame_start = min(first for first, _ in clips.values())
        scene.frame_end = max(last for _, last in clips.values())
    scale_scene(scene, metres_per_unit)
    with _use_animation_hook(clips if len(list_armatures(scene)) == 1 else {}):
        run_operator(
            bpy.ops.wm.usd_export,
            path,
            convert_orientation=up == "Y",
            export_global_forward_selection="NEGATIVE_Z",
            export_global_up_selection="Y",
            convert_scene_units="METERS" if metres_per_unit == 1 else "CUSTOM",
            meters_per_unit=metres_per_unit,
            export_animation=bool(clips),
            export_custom_properties=False,
        )
    return ["unassigned actions"] if any(action.name not in clips for action in actions) else []


def _arrange_actions(scene: Any) -> _Clips:
    """Keep the assigned actions at their frames, and append the others, unless there are several armatures."""
    assigned_actions = [owner.animation_data.action for owner in list_animated_datablocks(scene)]
    clips = {action.name: get_frame_range(action) for action in assigned_actions}
    armatures = list_armatures(scene)
    if len(armatures) > 1:
        return clips
    for armature in armatures:
        _append_clips(armature, find_bone_slots(armature), clips)
    for keys in list_key_datablocks(scene):
        _append_clips(keys, find_key_slots(keys), clips)
    return clips


def _append_clips(owner: Any, slots: dict[Any, Any], clips: _Clips) -> None:
    """Make `owner` play its own action and those of `slots` at the frames of `clips`, to which new ones are added."""
    animation = owner.animation_data_create()
    if animation.action:
        slots = {**slots, animation.action: animation.action_slot}
    animation.action = None
    animation.use_nla = True
    for track in animation.nla_tracks:
        track.mute = True
    for action, slot in slots.items():
        first_frame, last_frame = get_frame_range(action)
        next_frame = 1 + max((last for _, last in clips.values()), default=0)
        clips.setdefault(action.name, (next_frame, next_frame + last_frame - first_frame))
        strip = add_action_strip(owner, action, slot, clips[action.name][0]).strips[0]
        strip.action_frame_start = first_frame
        strip.action_frame_end = last_frame


@contextmanager
def _use_animation_hook(clips: _Clips) -> Iterator[None]:
    """Make an export in the block complete the skeletons' animations before it saves or packages the stage."""

    class AnimationHook(bpy.types.USDHook):
        bl_idname = "morphwright_clips"
        bl_label = "Morphwright"

        @staticmethod
        def on_export(context: Any) -> bool:
            _share_blend_shape_channels(context.get_stage())
            if len(clips) > 1:
                _add_clip_animations(context.get_stage(), clips)
            return True

    bpy.utils.expose_bundled_modules()
    hook_class: Any = AnimationHook
    register_class(hook_class)
    try:
        yield
    finally:
        unregister_class(hook_class)


def _share_blend_shape_channels(stage: Any) -> None:
    """Give a skeleton one channel for its meshes' blend shapes of one name, if their weights are always equal.

    The exporter numbers them apart, so that a part would not follow its body.
    """
    from pxr import Usd, UsdSkel

    bindings_by_skeleton = defaultdict(list)
    for binding in map(UsdSkel.BindingAPI, stage.Traverse()):
        if binding.GetBlendShapeTargetsRel() and binding.GetBlendShapeTargetsRel().GetTargets():
            bindings_by_skeleton[binding.GetInheritedSkeleton().GetPrim()].append(binding)
    for skeleton, bindings in bindings_by_skeleton.items():
        if len(bindings) < 2:
            continue
        animation = UsdSkel.Animation(UsdSkel.BindingAPI(skeleton).GetInheritedAnimationSource())
        channels = list(animation.GetBlendShapesAttr().Get())
        attribute = animation.GetBlendShapeWeightsAttr()
        times = attribute.GetTimeSamples() or [Usd.TimeCode.Default()]
        weights = np.array([attribute.Get(time) for time in times])
        mesh_names = [[path.name for path in binding.GetBlendShapeTargetsRel().GetTargets()] for binding in bindings]
        columns = defaultdict(list)
        for binding, names in zip(bindings, mesh_names, strict=True):
            for name, channel in zip(names, binding.GetBlendShapesAttr().Get(), strict=True):
                columns[name].append(channels.index(channel))
        if any(np.ptp(weights[:, indices], axis=1).max() > 1e-6 for indices in columns.values()):
            continue
        for binding, names in zip(bindings, mesh_names, strict=True):
            binding.GetBlendShapesAttr().Set(names)
        animation.GetBlendShapesAttr().Set(list(columns))
        attribute.Clear()
        for time, row in zip(times, weights[:, [indices[0] for indices in columns.values()]], strict=True):
            attribute.Set(row.tolist(), time)


def _add_clip_animations(stage: Any, clips: _Clips) -> None:
    """Copy each of `clips` from the skeleton's animation to one that is named after it and begins at time 0."""
    from pxr import Gf, Tf, UsdSkel

    stage.GetRootLayer().customLayerData = {"actions": {name: Gf.Vec2i(*frames) for name, frames in clips.items()}}
    animations = (UsdSkel.Animation(prim) for prim in stage.Traverse() if prim.IsA(UsdSkel.Animation))
    timeline = max(animations, key=lambda animation: animation.GetRotationsAttr().GetNumTimeSamples()).GetPrim()
    scope_path = timeline.GetPath().GetParentPath().AppendChild("Actions")
    stage.DefinePrim(scope_path, "Scope")
    for name, (first_frame, last_frame) in clips.items():
        path = scope_path.AppendChild(Tf.MakeValidIdentifier(name))
        while stage.GetPrimAtPath(path):
            path = path.ReplaceName(f"{path.name}_")
        prim = UsdSkel.Animation.Define(stage, path).GetPrim()
        prim.SetDisplayName(name)
        for source in timeline.GetAuthoredAttributes():
            attribute = prim.GetAttribute(source.GetName())
            if not source.GetNumTimeSamples():
                attribute.Set(source.Get())
            for frame in range(first_frame, last_frame + 1) if source.GetNumTimeSamples() else ():
                attribute.Set(source.Get(frame), frame - first_frame)


def _use_display_colour(data: Any) -> None:
    """Rename the colour attribute to USD's standard one, and read it with the only node that the exporter converts."""
    if COLOUR_ATTRIBUTE in data.attributes:
        data.attributes[COLOUR_ATTRIBUTE].name = _USD_COLOUR_ATTRIBUTE
    for material in filter(None, data.materials):
        tree = material.node_tree
        for link in [link for link in tree.links if link.from_node.type == "VERTEX_COLOR"]:
            name = link.from_node.layer_name
            node = tree.nodes.new("ShaderNodeAttribute")
            node.attribute_name = _USD_COLOUR_ATTRIBUTE if name in ("", COLOUR_ATTRIBUTE) else name
            tree.links.new(node.outputs[link.from_socket.name], link.to_socket)
