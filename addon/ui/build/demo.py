"""The demo button, which adds generated creatures as input for Build."""

from typing import Any

from ...scene.hierarchy import has_surface, move_objects_beside
from ..common.base import get_mode_poll_error
from ..common.jobs import JobOperator, JobSteps, Task
from ..common.registration import Registration
from ..common.viewport import frame_objects, show_colours
from .examples import add_example_item

_SPACING = 2.6


class MORPHWRIGHT_OT_add_demo(JobOperator):
    """Add five textured animals of unrelated topology, one with a rig and a trot, to the scene and to the list"""

    bl_idname = "morphwright.add_demo"
    bl_label = "Try It on Five Animals"

    @classmethod
    def get_poll_error(cls, context: Any) -> str:
        return get_mode_poll_error(context)

    def iterate_steps(self, context: Any) -> JobSteps:
        from ....core.datasets.creatures import create_creature_meshes
        from ...scene.write import mesh_to_object
        from ...workflows.demo_creatures import add_creature_rig

        meshes = yield Task(create_creature_meshes, {})
        existing_objects = [obj for obj in context.visible_objects if has_surface(obj)]
        roots = []
        for index, mesh in enumerate(meshes):
            obj = mesh_to_object(mesh, mesh.name.title())
            add_creature_rig(obj, mesh)
            root = obj.parent or obj
            root.location = context.scene.cursor.location
            root.location.x += _SPACING * (index - (len(meshes) - 1) / 2)
            add_example_item(obj.name, object=root)
            roots.append(root)
        context.view_layer.update()
        if existing_objects:
            move_objects_beside(roots, existing_objects, 1, -1)
        frame_objects(context, roots)
        show_colours(context, "TEXTURE")


REGISTRATION = Registration(classes=(MORPHWRIGHT_OT_add_demo,))
