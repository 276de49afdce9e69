"""Morph Shot: an animated object that becomes each of the selected objects in turn."""

from typing import Any

import bpy

from ...core.progress import Status
from ...core.rendering.settings import DEFAULT_FPS, ShotSettings
from ...core.settings import WarpSettings
from ..scene.hierarchy import (
    compute_bounds_centre,
    find_root_objects,
    get_surface_hierarchy,
    move_objects_beside,
)
from ..scene.visibility import remove_unseen_objects
from .build.constraints import attach_scene_pins
from .common.base import ObjectReference, get_mode_poll_error
from .common.jobs import JobOperator, JobSteps, Task
from .common.registration import Registration
from .common.settings_groups import create_settings_group, read_settings
from .common.viewport import frame_objects

ShotSettingsGroup = create_settings_group(ShotSettings, {"fps": DEFAULT_FPS})


def list_stop_objects(context: Any) -> list[Any]:
    """Return the roots of the selection, in order of their distance from the active object."""
    roots = find_root_objects(context.selected_objects)
    if not roots:
        return []
    origin = (context.active_object or roots[0]).matrix_world.translation
    return sorted(
        roots, key=lambda root: ((root.matrix_world.translation - origin).length, root != context.active_object)
    )


class MORPHWRIGHT_OT_morph_shot(JobOperator):
    """Create an animated object that starts as the active object, and becomes each other selected one, nearest first"""

    bl_idname = "morphwright.morph_shot"
    bl_label = "Morph Shot"

    @classmethod
    def get_poll_error(cls, context: Any) -> str:
        if len(find_root_objects(context.selected_objects)) < 2:
            return "Select at least two objects, and last the one to start from"
        return get_mode_poll_error(context)

    def iterate_steps(self, context: Any) -> JobSteps:
        from ...core.rendering.shot import build_shot, make_shot_timeline
        from ..render.shot_object import create_shot_object
        from ..scene.materials import collect_materials
        from ..scene.write import select_single_object
        from ..workflows.sources import MeshSource

        scene = context.scene
        settings = read_settings(scene.morphwright_shot, ShotSettings)
        context.view_layer.update()
        roots = list_stop_objects(context)
        timeline = make_shot_timeline(len(roots), settings, max(round(scene.render.fps / scene.render.fps_base), 1))
        hierarchies = [remove_unseen_objects(get_surface_hierarchy(root), root.name) for root in roots]
        sources = [
            MeshSource.from_objects(root.name, objects, root.matrix_world.translation)
            for root, objects in zip(roots, hierarchies, strict=True)
        ]
        input_objects = [obj for objects in hierarchies for obj in objects]
        meshes = [attach_scene_pins(source.load_mesh(), source, input_objects) for source in sources]
        references = [ObjectReference(obj) for obj in input_objects]
        warp_settings = read_settings(scene.morphwright.warp, WarpSettings)
        yield Status(0, "Matching")
        shot = yield Task(build_shot, {"meshes": meshes, "settings": settings, "warp_settings": warp_settings})
        input_objects = [reference.get_object() for reference in references]
        obj = create_shot_object(shot, timeline, collect_materials(input_objects), context.scene)
        obj.location.z += sources[0].local_to_world[2, 3]
        obj.location.x += compute_bounds_centre(input_objects).x - compute_bounds_centre([obj]).x
        move_objects_beside([obj], input_objects, 1, -1)
        select_single_object(obj)
        frame_objects(context, [obj])
        context.scene.morphwright_render.sequence.sequence = "keyed"
        for example in shot.model.examples:
            if example.fit.faults:
                self.report({"WARNING"}, f"{example.name}: {example.fit}")
        self.report({"INFO"}, f"{obj.name} is ready: play it, or press Render")


REGISTRATION = Registration(
    classes=(ShotSettingsGroup, MORPHWRIGHT_OT_morph_shot),
    pointer_properties=((bpy.types.Scene, "morphwright_shot", ShotSettingsGroup),),
)
