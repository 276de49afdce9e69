"""The Build operator, which creates a model object from the example list."""

from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, Any

from ....core.errors import InputError
from ....core.limits import check_model_size
from ....core.progress import Status
from ....core.settings import BuildSettings, WarpSettings
from ...scene.hierarchy import compute_bounds_centre, has_surface, move_objects_beside
from ...scene.sliders import is_model
from ..common.base import get_mode_poll_error
from ..common.example_sources import get_example_objects, get_example_source
from ..common.jobs import JobOperator, JobSteps, Task
from ..common.preview import show_registration_preview
from ..common.registration import Registration
from ..common.settings_groups import read_settings
from ..common.viewport import frame_objects, show_model_colours
from .constraints import attach_scene_pins, get_control_group_names, read_template
from .examples import add_example_object, get_selected_examples
from .review import highlight_example, sort_examples_by_fit_error

if TYPE_CHECKING:
    from ....core.geometry.mesh import Mesh
    from ....core.models.model import MorphableModel
    from ...workflows.sources import MeshSource


class MORPHWRIGHT_OT_build(JobOperator):
    """Register the examples, and create one mesh whose sliders interpolate between them.
    If the list is empty, the selected objects are the examples"""

    bl_idname = "morphwright.build"
    bl_label = "Build"

    @classmethod
    def get_poll_error(cls, context: Any) -> str:
        if count_examples(context) >= 2:
            return get_mode_poll_error(context)
        if context.scene.morphwright.examples:
            return "Enable at least two examples"
        return "Select at least two objects, or add examples"

    def iterate_steps(self, context: Any) -> JobSteps:
        uses_selection = not context.scene.morphwright.examples
        if uses_selection:
            for obj in get_selected_examples(context):
                add_example_object(obj)
        try:
            yield from self._build_model(context)
        except BaseException:  # Cancellation raises GeneratorExit.
            if uses_selection:
                context.scene.morphwright.examples.clear()
            raise

    def _build_model(self, context: Any) -> JobSteps:
        from ....core.models.build import build_model
        from ....core.models.pose import describe_pose_removal
        from ....core.models.reference import select_reference
        from ....core.registration.constraints import Controls
        from ...workflows.sources import MeshSource

        state = context.scene.morphwright
        names = [item.name for item in state.examples if item.use]
        check_model_size("the model", len(names))
        base_index = _find_base_index(names, context)
        options = {
            "settings": read_settings(state.build, BuildSettings),
            "warp_settings": read_settings(state.warp, WarpSettings),
            "jobs": state.jobs or None,
        }
        controls = Controls()
        meshes = []
        preview_matrices = {}
        for index, name in enumerate(names):
            yield Status(0, f"Reading {name}")
            source = _get_listed_source(name, context)
            if index == base_index:
                mesh, controls = read_template(source)
            else:
                mesh = source.load_mesh()
            example_objects = [
                obj for item in context.scene.morphwright.examples if item.use for obj in get_example_objects(item)
            ]
            meshes.append(attach_scene_pins(mesh, source, example_objects))
            preview_matrices[name] = (
                source.local_to_world if source.objects else _compute_cursor_matrix(mesh, source, context)
            )
        if base_index is None:
            yield Status(0, "Choosing the base")
            base_index = yield Task(select_reference, {"examples": meshes})
        arguments = {"examples": meshes, "base": base_index, "controls": controls, **options}
        with show_registration_preview(meshes[base_index], preview_matrices) as on_status:
            model = yield Task(build_model, arguments, on_status)
        # The list and the scene may have changed while the tasks ran.
        base_name = model.examples[model.base].name
        if _is_example_available(base_name, context):
            base_source = _get_listed_source(base_name, context)
        else:
            base_source = MeshSource(base_name)
        obj = _create_model_object(model, base_source, context)
        flagged_names = [example.name for example in model.examples if example.fit.faults or not example.included]
        if flagged_names:
            self.report(
                {"WARNING"},
                f"{obj.name}: poorly registered or excluded: {', '.join(flagged_names)}; see Review and Fix",
            )
        elif not len(model.modes):
            self.report({"WARNING"}, f"{obj.name}: has no modes, because all examples have the same shape")
        else:
            pose_note = describe_pose_removal(model.examples)
            self.report({"INFO"}, f"{obj.name} is built{pose_note and f' ({pose_note})'}: try its sliders")


def count_examples(context: Any) -> int:
    """Return the number of examples that Build would use."""
    if examples := context.scene.morphwright.examples:
        return sum(item.use for item in examples)
    selected_objects = set(context.selected_objects)
    root_objects = (obj for obj in selected_objects if obj.parent not in selected_objects and not is_model(obj))
    return sum(has_surface(obj) or bool(obj.children) for obj in root_objects)


def _is_example_available(name: str, context: Any) -> bool:
    item = context.scene.morphwright.examples.get(name)
    return bool(item and (item.path or get_example_objects(item)))


def _get_listed_source(name: str, context: Any) -> "MeshSource":
    item = context.scene.morphwright.examples.get(name)
    if not item:
        raise InputError(f"{name}: was removed from the example list while it was being read")
    return get_example_source(item)


def _find_base_index(names: list[str], context: Any) -> int | None:
    """Return the index of the marked base, else of the first example with a control group, else of the first rigged."""
    items = [context.scene.morphwright.examples[name] for name in names]
    marked = (index for index, item in enumerate(items) if item.is_base)
    constrained = (index for index, item in enumerate(items) if any(get_control_group_names(get_example_objects(item))))
    rigged = (index for index, item in enumerate(items) if get_example_source(item).is_rigged)
    return next(chain(marked, constrained, rigged), None)


def _compute_cursor_matrix(mesh: "Mesh", source: "MeshSource", context: Any) -> Any:
    """Return the (4, 4) matrix that rotates the `mesh` of a file to Z up and centres it on the 3D cursor."""
    import numpy as np

    from ....core.geometry.camera import UP_AXIS_ROTATIONS
    from ....core.geometry.similarity import Similarity

    rotation = UP_AXIS_ROTATIONS[source.up_axis]
    cursor_position = np.array(context.scene.cursor.location)
    centroid = np.nanmean(mesh.vertices, axis=0)
    return Similarity(rotation, offset=cursor_position - rotation @ centroid).matrix


def _create_model_object(model: "MorphableModel", base_source: "MeshSource", context: Any) -> Any:
    """Create and select the model's object: in front of the examples or, if those are files, at the 3D cursor."""
    from ...scene.models import model_to_object
    from ...scene.write import select_single_object
    from ...workflows.data_transfer import transfer_base_data

    example_objects = [obj for item in context.scene.morphwright.examples for obj in get_example_objects(item)]
    other_models = [obj for obj in context.visible_objects if is_model(obj)]
    obj = model_to_object(replace(model, up=base_source.up_axis), "Model", base_source.load_materials())
    centre = compute_bounds_centre(example_objects) if example_objects else context.scene.cursor.location
    obj.location += centre - compute_bounds_centre([obj])
    if model.floor or (base_source.objects and not base_source.path):
        obj.location.z = base_source.local_to_world[2, 3]
    if example_objects or other_models:
        move_objects_beside([obj], example_objects + other_models, 1, -1)
    transfer_base_data(obj, model, base_source)
    obj.morphwright.mask, obj.morphwright.stiffness = get_control_group_names(base_source.objects)
    select_single_object(obj)
    highlight_example(obj, sort_examples_by_fit_error(obj)[0])
    frame_objects(context, [obj])
    show_model_colours(context, obj)
    return obj


REGISTRATION = Registration(classes=(MORPHWRIGHT_OT_build,))
