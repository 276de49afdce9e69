"""The operators that need no model: Morph To, Warp and Detail Levels."""

from typing import TYPE_CHECKING, Any

from bpy.props import BoolProperty, IntProperty

from ...core.errors import InputError
from ...core.settings import WarpSettings
from ..scene.hierarchy import find_root_objects, get_surface_hierarchy, move_objects_beside
from ..scene.sliders import get_shape_keys
from ..scene.visibility import remove_unseen_objects
from .build.constraints import attach_scene_pins, read_template
from .common.base import ObjectReference, define_properties, get_mode_poll_error
from .common.jobs import JobOperator, JobSteps, Task
from .common.preview import show_registration_preview
from .common.registration import Registration
from .common.settings_groups import read_settings
from .common.viewport import frame_objects

if TYPE_CHECKING:
    from ...core.geometry.mesh import Mesh
    from ..workflows.sources import MeshSource


def get_target_objects(context: Any) -> list[Any]:
    return find_root_objects(obj for obj in context.selected_objects if obj != context.active_object)


def create_world_source(obj: Any, objects: list[Any]) -> "MeshSource":
    """Return a source that is named after `obj` and reads `objects` in world space."""
    from ..workflows.sources import MeshSource

    return MeshSource.from_objects(obj.name, objects, (0, 0, 0))


def create_target_source(target_object: Any, template_object: Any) -> "MeshSource":
    objects = [obj for obj in get_surface_hierarchy(target_object) if obj != template_object]
    return create_world_source(target_object, remove_unseen_objects(objects, target_object.name))


class WarpJobOperator(JobOperator):
    """A job that registers the active object, as the template, to each other selected object."""

    @classmethod
    def get_poll_error(cls, context: Any) -> str:
        if not context.active_object or context.active_object.type != "MESH" or not get_target_objects(context):
            return "Select the target, then Shift-click the mesh to deform"
        return get_mode_poll_error(context)

    def apply_result(self, obj: Any, template: "Mesh", target_name: str, result: Any) -> None:
        """Apply the registration `result` for one target to the scene. All meshes are in world space."""
        raise NotImplementedError

    def iterate_steps(self, context: Any) -> JobSteps:
        from ...core.geometry.backdrop import remove_backdrop
        from ...core.geometry.rest_pose import restore_rest_pose
        from ...core.registration.pipeline import warp

        obj = context.active_object
        settings = read_settings(context.scene.morphwright.warp, WarpSettings)
        context.view_layer.update()
        template_source = create_world_source(obj, [obj])
        template, controls = read_template(template_source)
        controls = controls.restrict_to_subject(template)
        template = remove_backdrop(template)
        inputs = []
        for target_object in get_target_objects(context):
            target_source = create_target_source(target_object, obj)
            pinned_template = attach_scene_pins(template, template_source, target_source.objects)
            target = attach_scene_pins(target_source.load_mesh(), target_source, [obj])
            inputs.append((restore_rest_pose(pinned_template), target))
        template = restore_rest_pose(template)
        self._template_reference = ObjectReference(obj)
        outputs = []
        for pinned_template, target in inputs:
            arguments = {"template": pinned_template, "target": target, "settings": settings, "controls": controls}
            with show_registration_preview(template, {target.name: template_source.local_to_world}) as on_status:
                result = yield Task(warp, arguments, on_status)
            outputs.append((target.name, result))
        for target_name, result in outputs:
            self.apply_result(self._template_reference.get_object(), template, target_name, result)
            self.report({"WARNING"} if result.fit.faults else {"INFO"}, f"{target_name}: {result.fit}")


@define_properties(
    own_size=BoolProperty(name="Keep Own Size", description="Take the target's shape, but not its size"),
)
class MORPHWRIGHT_OT_morph_to(WarpJobOperator):
    """Add a shape key that morphs the active object into the other selected object, regardless of topology"""

    bl_idname = "morphwright.morph_to"
    bl_label = "Morph To"
    own_size: bool

    def iterate_steps(self, context: Any) -> JobSteps:
        from ..scene.shape_keys import compute_mixed_positions, read_rest_positions

        obj = context.active_object
        context.view_layer.update()
        self._local_to_world = obj.matrix_world.copy()
        self._rest_positions = read_rest_positions(obj)
        self._mixed_positions = compute_mixed_positions(obj)
        yield from WarpJobOperator.iterate_steps(self, context)

    def apply_result(self, obj: Any, template: "Mesh", target_name: str, result: Any) -> None:
        import numpy as np

        from ...core.geometry.displacement_transfer import transfer_displacements
        from ...core.geometry.similarity import compute_centroid_and_radius
        from ..scene.arrays import transform_points
        from ..scene.shape_keys import add_shape_key, read_rest_positions

        if not np.array_equal(read_rest_positions(obj), self._rest_positions):
            raise InputError(f"{obj.name}: was edited during registration; nothing was changed")
        aligned_vertices = result.pose.inverse()(result.mesh.vertices)
        if not self.own_size:
            centroid = compute_centroid_and_radius(template.vertices, template.vertex_areas)[0]
            aligned_vertices = centroid + result.pose.scale * (aligned_vertices - centroid)
        displacements = aligned_vertices - template.vertices
        world_positions = transform_points(self._local_to_world, self._mixed_positions)
        tolerance = 1e-5 * template.diagonal
        has_same_count = world_positions.shape == displacements.shape
        if not has_same_count or not np.allclose(world_positions, template.vertices, atol=tolerance):
            # Modifiers such as Mirror and Subdivision make the evaluated template differ from the object's vertices.
            displacements = transfer_displacements(template, displacements[None], world_positions)[0]
        # Like any new shape key, this one gives the target shape when all other keys are 0.
        key_positions = transform_points(self._local_to_world.inverted_safe(), world_positions + displacements)
        has_active_keys = any(key.value for key in get_shape_keys(obj))
        add_shape_key(obj, target_name, key_positions).value = 0 if has_active_keys else 1
        obj.active_shape_key_index = len(obj.data.shape_keys.key_blocks) - 1


class MORPHWRIGHT_OT_warp(WarpJobOperator):
    """Create a copy of the active object that is registered to the other selected object, with its materials and rig"""

    bl_idname = "morphwright.warp"
    bl_label = "Warp"

    def apply_result(self, obj: Any, template: "Mesh", target_name: str, result: Any) -> None:
        registered_mesh = template.with_vertices(result.mesh.vertices)
        _create_registered_copy(obj, registered_mesh, f"{obj.name} on {target_name}")


def _create_registered_copy(template_object: Any, mesh: "Mesh", name: str) -> Any:
    """Create and select an object for the registered `mesh`, with the template's materials, groups, keys and rig."""
    from ..scene.results import transfer_deformation
    from ..scene.shape_keys import read_rest_positions
    from ..scene.source_data import read_source_data
    from ..scene.write import select_single_object

    source = read_source_data([template_object], at_rest=True)
    copy = _create_centred_object(mesh, name, source.materials)
    select_single_object(copy)
    deformation = source.deformation and source.deformation.restrict_to_subject()
    if deformation and len(deformation.surface.vertices) == len(mesh.vertices):
        transfer_deformation(copy, deformation, read_rest_positions(copy).astype(float), keep_origin=True)
    return copy


def _create_centred_object(mesh: "Mesh", name: str, materials: Any) -> Any:
    """Create an object for the world-space `mesh`, with its origin at the centre of the bounding box."""
    from ..scene.write import mesh_to_object

    # The location has single precision, so the vertices must be relative to the rounded centre.
    centre = ((mesh.vertices.min(axis=0) + mesh.vertices.max(axis=0)) / 2).astype("float32")
    obj = mesh_to_object(mesh.with_vertices(mesh.vertices - centre), name, materials)
    obj.location = centre
    return obj


@define_properties(
    faces=IntProperty(
        name="Triangles", description="Create one level with this triangle count. 0 creates a series", min=0
    )
)
class MORPHWRIGHT_OT_detail_levels(JobOperator):
    """Create decimated copies of the active object, each with a quarter of the triangles, within an error bound"""

    bl_idname = "morphwright.detail_levels"
    bl_label = "Detail Levels"
    faces: int

    @classmethod
    def get_poll_error(cls, context: Any) -> str:
        obj = context.active_object
        return get_mode_poll_error(context) if obj and get_surface_hierarchy(obj) else "Select a mesh"

    def iterate_steps(self, context: Any) -> JobSteps:
        from ...core.geometry.simplify import detail_levels
        from ..scene.materials import collect_materials

        obj = context.active_object
        object_reference = ObjectReference(obj)
        mesh = create_world_source(obj, get_surface_hierarchy(obj)).load_mesh()
        cut_level = read_settings(context.scene.morphwright.warp, WarpSettings).cut_level
        face_counts = [self.faces] if self.faces else None
        levels = yield Task(detail_levels, {"mesh": mesh, "cut_level": cut_level, "faces": face_counts})
        if len(levels) < 2:
            raise InputError(
                f"{mesh.name}: has no decimated level within the error bound; increase Cut Level in Settings"
            )
        displayed_objects = get_surface_hierarchy(object_reference.get_object())
        materials = collect_materials(displayed_objects)
        for number, level in enumerate(levels[1:], start=1):
            copy = _create_centred_object(level.mesh, f"{mesh.name} Level {number}", materials)
            move_objects_beside([copy], displayed_objects, 0, 1)
            displayed_objects.append(copy)
        frame_objects(context, displayed_objects)
        level_summaries = (f"{len(level.mesh.faces)} triangles, distance {level.distance:.3%}" for level in levels[1:])
        self.report({"INFO"}, "; ".join(level_summaries))


REGISTRATION = Registration(
    classes=(
        MORPHWRIGHT_OT_morph_to,
        MORPHWRIGHT_OT_warp,
        MORPHWRIGHT_OT_detail_levels,
    )
)
