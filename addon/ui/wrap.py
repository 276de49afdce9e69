"""The operators Wrap and Transfer Shape Keys."""

import re
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ...core.errors import InputError
from ...core.settings import WarpSettings
from ..scene.context import get_view_layer
from ..scene.hierarchy import find_armature, get_surface_hierarchy
from ..session import use_temporary_data
from .build.constraints import attach_scene_pins, get_control_group_names
from .common.base import ObjectReference
from .common.jobs import JobSteps, Task
from .common.preview import show_registration_preview
from .common.registration import Registration
from .common.settings_groups import read_settings
from .tools import WarpJobOperator, create_target_source, create_world_source, get_target_objects

if TYPE_CHECKING:
    from ...core.arrays import Array
    from ...core.wrapping.pin_constraints import CurvePin


def _list_character_meshes(obj: Any, excluded_roots: list[Any]) -> list[Any]:
    """Return `obj`, its mesh descendants and the other visible meshes of its rig, except those of `excluded_roots`."""
    objects = get_surface_hierarchy(obj)
    if rig := obj.type == "MESH" and find_armature(obj):
        rig_objects = [other for other in get_view_layer().objects if find_armature(other) == rig]
        objects += [other for other in (*rig_objects, *rig.children_recursive) if other.visible_get()]
    excluded = {other for root in excluded_roots for other in (root, *root.children_recursive)} - {obj}
    mesh_objects = (other for other in objects if other.type == "MESH" and len(other.data.vertices))
    return [other for other in dict.fromkeys(mesh_objects) if other not in excluded and not other.hide_render] or [obj]


def list_wrap_targets(context: Any) -> list[Any]:
    """Return the roots of the selected objects, except the active object's own rig and children."""
    obj = context.active_object
    return [target for target in get_target_objects(context) if target != find_armature(obj)]


def _find_child_curves(obj: Any) -> dict[str, Any]:
    """Return the curve objects under `obj`, by their names without a suffix such as ".001"."""
    curves = (child for child in obj.children_recursive if child.type == "CURVE")
    return {re.sub(r"\.\d+$", "", curve.name): curve for curve in curves}


def _read_curve_points(curve: Any) -> "Array":
    import numpy as np

    from ..scene.read import read_world_positions

    data = curve.data
    if len(data.splines) != 1 or data.bevel_depth or data.extrude or data.bevel_object:
        raise InputError(f"{curve.name}: a curve pin must be one spline, without bevel or extrusion")
    points = read_world_positions([curve])
    return np.vstack([points, points[:1]]) if data.splines[0].use_cyclic_u else points


def _read_curve_pins(template_object: Any, target_object: Any) -> list["CurvePin"]:
    from ...core.wrapping.pin_constraints import CurvePin

    target_curves = _find_child_curves(target_object)
    return [
        CurvePin(_read_curve_points(curve), _read_curve_points(target_curves[name]), name)
        for name, curve in _find_child_curves(template_object).items()
        if name in target_curves
    ]


class MORPHWRIGHT_OT_wrap(WarpJobOperator):
    """Fit a copy of the active object, with its shape keys and rig, to each other selected object, and bake its maps"""

    bl_idname = "morphwright.wrap"
    bl_label = "Wrap"

    def iterate_steps(self, context: Any) -> JobSteps:
        from ...core.geometry.similarity import Similarity
        from ...core.registration.constraints import Controls
        from ...core.wrapping.textured_wrap import wrap_and_bake
        from ..scene.duplicates import duplicate_objects, list_rig_objects
        from ..scene.wrap_template import read_wrap_template
        from ..workflows.wrap import apply_wrap

        obj = context.active_object
        state = context.scene.morphwright
        context.view_layer.update()
        target_objects = list_wrap_targets(context)
        mesh_objects = _list_character_meshes(obj, target_objects)
        objects = [*mesh_objects, *list_rig_objects(mesh_objects)]
        group_names = get_control_group_names(mesh_objects)
        with use_temporary_data():
            template = read_wrap_template(duplicate_objects(objects), obj.name, group_names)
        shared_arguments = {
            "settings": read_settings(state.warp, WarpSettings),
            "controls": Controls(*map(template.mesh.vertex_data.get, group_names)),
            "texture_size": state.texture_size,
        }
        template_source = create_world_source(obj, mesh_objects)
        tasks: list[dict[str, Any]] = []
        for target_object in target_objects:
            source = create_target_source(target_object, obj)
            mesh = attach_scene_pins(template.mesh, template_source, source.objects)
            scan = attach_scene_pins(source.load_mesh(), source, mesh_objects)
            curves = _read_curve_pins(obj, target_object)
            tasks.append({"template": replace(template, mesh=mesh), "scan": scan, "curves": curves})
        references = list(map(ObjectReference, objects))
        results = []
        for arguments in tasks:
            name = arguments["scan"].name
            with show_registration_preview(template.mesh, {name: template_source.local_to_world}) as on_status:
                results.append((name, (yield Task(wrap_and_bake, arguments | shared_arguments, on_status))))
        objects = [reference.get_object() for reference in references]
        for name, wrap in results:
            copies = duplicate_objects(objects)
            for original, copy in zip(objects, copies, strict=True):
                copy.name = f"{name} Wrapped" if copy == copies[0] else f"{name} {original.name}"
            apply_wrap(copies, template, wrap, copies[0].name, Similarity())
            fit = wrap.geometry.fit
            self.report({"WARNING"} if fit.faults else {"INFO"}, f"{name}: {fit}")


class MORPHWRIGHT_OT_transfer_shape_keys(WarpJobOperator):
    """Add the active object's shape keys to each other selected mesh, adapted to its shape, regardless of topology"""

    bl_idname = "morphwright.transfer_shape_keys"
    bl_label = "Transfer Shape Keys"

    def iterate_steps(self, context: Any) -> JobSteps:
        import numpy as np

        from ...core.wrapping.key_transfer import transfer_shape_keys
        from ..workflows.key_transfer import add_transferred_keys, read_source_keys, read_target_surface

        obj = context.active_object
        context.view_layer.update()
        target_objects = list_wrap_targets(context)
        source_objects = _list_character_meshes(obj, target_objects)
        source, key_offsets = read_source_keys(source_objects)
        shared_arguments = {
            "key_offsets": np.array(list(key_offsets.values())),
            "settings": read_settings(context.scene.morphwright.warp, WarpSettings),
        }
        inputs = []
        for target_object in target_objects:
            objects = _list_character_meshes(target_object, source_objects)
            if objects[0].type != "MESH":
                raise InputError(f"{target_object.name}: is not a mesh")
            pinned_source = attach_scene_pins(source, create_world_source(obj, source_objects), objects)
            target = read_target_surface(objects, target_object.name)
            target = attach_scene_pins(target, create_world_source(target_object, objects), source_objects)
            inputs.append((list(map(ObjectReference, objects)), pinned_source, target))
        source_references = list(map(ObjectReference, source_objects))
        results = []
        for _, pinned_source, target in inputs:
            arguments = {"source": pinned_source, "target": target, **shared_arguments}
            results.append((yield Task(transfer_shape_keys, arguments)))
        source_objects = [reference.get_object() for reference in source_references]
        object_lists = [[reference.get_object() for reference in references] for references, *_ in inputs]
        for objects, (*_, target) in zip(object_lists, inputs, strict=True):
            if not np.array_equal(read_target_surface(objects, target.name).vertices, target.vertices):
                raise InputError(f"{target.name}: was edited during the transfer; nothing was changed")
        for objects, (*_, target), result in zip(object_lists, inputs, results, strict=True):
            add_transferred_keys(objects, dict(zip(key_offsets, result.key_offsets, strict=True)), source_objects)
            self.report({"WARNING"} if result.fit.faults else {"INFO"}, f"{target.name}: {result.fit}")


REGISTRATION = Registration(classes=(MORPHWRIGHT_OT_wrap, MORPHWRIGHT_OT_transfer_shape_keys))
