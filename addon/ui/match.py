"""The Match operator, which fits the active model to scans."""

from dataclasses import replace
from typing import Any

from ..scene.hierarchy import find_armature, find_root_objects, get_surface_hierarchy
from ..scene.sliders import get_mode_keys, set_sliders
from .build.constraints import attach_scene_pins, read_model_pins
from .common.base import ObjectReference, get_model_poll_error
from .common.jobs import JobOperator, JobSteps, Task
from .common.registration import Registration
from .model.state import WARP_MODES


def get_selected_scans(context: Any) -> list[Any]:
    model_objects = [context.active_object, *get_surface_hierarchy(context.active_object)]
    return find_root_objects(obj for obj in context.selected_objects if obj not in model_objects)


def _transfer_rig(obj: Any, copy: Any) -> None:
    """Give `copy`, which has the vertices of the model `obj`, its rig at rest, vertex groups and own shape keys."""
    from ..scene.results import transfer_deformation
    from ..scene.shape_keys import read_rest_positions
    from ..scene.source_data import read_model_source_data
    from ..session import use_temporary_data

    with use_temporary_data():
        deformation = read_model_source_data(obj).deformation
    if deformation:
        deformation = replace(deformation, attachments=(), clears_pose=True)
        transfer_deformation(copy, deformation, read_rest_positions(copy).astype(float), keep_origin=True)


class MORPHWRIGHT_OT_match(JobOperator):
    """Fit the sliders to the other selected object, and add a completed copy that is aligned with it"""

    bl_idname = "morphwright.match"
    bl_label = "Match"

    @classmethod
    def get_poll_error(cls, context: Any) -> str:
        if poll_error := get_model_poll_error(context):
            return poll_error
        return "" if get_selected_scans(context) else "Select a scan, then Shift-click the model"

    def iterate_steps(self, context: Any) -> JobSteps:
        import numpy as np

        from ...core.models.fitting.fit_model import fit_model
        from ...core.models.fitting.shape_space import ShapeSpace
        from ..scene.materials import collect_materials
        from ..scene.models import compute_model_to_world, object_to_model
        from ..scene.write import mesh_to_object, set_mesh_to_world
        from ..workflows.sources import MeshSource

        obj = context.active_object
        state = obj.morphwright_use
        model = object_to_model(obj)
        model_reference = ObjectReference(obj)
        get_mode_keys(obj)  # Raises before the fit starts if the shape key of a mode was deleted.
        space = ShapeSpace.from_model(model).with_pins(read_model_pins(obj, model.mean.vertices))
        options = {"space": space, "warp": WARP_MODES[state.warp], "align": state.align}
        local_to_world = np.eye(4) if state.align else compute_model_to_world(obj, model)
        targets = []
        for scan in get_selected_scans(context):
            scan_objects = tuple(part for part in get_surface_hierarchy(scan) if part != obj)
            source = MeshSource(scan.name, scan_objects, local_to_world=local_to_world)
            targets.append(attach_scene_pins(source.load_mesh(), source, [obj]))
        results = []
        for target in targets:
            result = yield Task(fit_model, {**options, "target": target})
            results.append(result)
        obj = model_reference.get_object()
        set_sliders(obj, results[-1].coefficients)
        for result in results:
            # Store the vertices in the model's frame, so that the normals of a reflected copy still point outward.
            mesh = result.mesh.with_vertices(result.pose.inverse()(result.mesh.vertices))
            name = f"{result.mesh.name} Matched"
            copy = mesh_to_object(mesh, name, collect_materials([obj]), recolour=model.colour_modes is not None)
            set_mesh_to_world(copy, local_to_world @ result.matrix)
            if find_armature(obj):
                _transfer_rig(obj, copy)
            is_poor_fit = result.fit.faults or result.is_out_of_distribution
            self.report({"WARNING"} if is_poor_fit else {"INFO"}, f"{result.mesh.name}: {result}")


REGISTRATION = Registration(classes=(MORPHWRIGHT_OT_match,))
