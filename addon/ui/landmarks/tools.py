"""The sub-panels for landmark models, classification and thin-plate spline warps."""

from typing import Any

import bpy
from bpy.props import BoolProperty

from ....core.progress import Status
from ...scene.hierarchy import is_reference_image
from ..common.base import LabPanel, ObjectReference, Operator, define_properties, get_mode_poll_error
from ..common.browser import DIRECTORY_PROPERTIES, open_file_browser, resolve_user_path
from ..common.jobs import JobOperator, JobSteps, Task
from ..common.registration import Registration
from ..common.viewport import frame_objects
from .files import get_objects_with_landmarks, read_object_specimen
from .state import get_landmark_state, has_landmarks


def _load_landmarks(context: Any) -> Any:
    """Return the `Landmarks` of the chosen file, or else of the scene's objects."""
    from ....core.formats.landmarks import read_landmarks
    from ....core.landmarks.specimens import Landmarks

    if file := get_landmark_state().file:
        return read_landmarks(resolve_user_path(file))
    specimens = [read_object_specimen(obj) for obj in get_objects_with_landmarks()]
    return Landmarks.from_specimens(specimens, context.scene.name)


def _get_input_poll_error(context: Any) -> str:
    state = get_landmark_state()
    return get_mode_poll_error(context) if state.file or state.points else "Choose a landmark file, or place landmarks"


class MORPHWRIGHT_OT_landmark_model(JobOperator):
    """Align the specimens, and add a wireframe with a slider for each mode of variation"""

    bl_idname = "morphwright.landmark_model"
    bl_label = "Make Landmark Model"

    @classmethod
    def get_poll_error(cls, context: Any) -> str:
        return _get_input_poll_error(context)

    def iterate_steps(self, context: Any) -> JobSteps:
        from ....core.landmarks.distribution import build_landmark_model
        from ....core.landmarks.outlines import add_outline_points
        from ....core.landmarks.sliding import Sliding
        from ...scene.models import model_to_object
        from ...scene.write import select_single_object

        state = get_landmark_state()
        landmarks = _load_landmarks(context)
        curves = tuple(
            tuple(landmarks.parse_landmark_indices(text)) for text in state.curves.split(";") if text.strip()
        )
        landmarks = landmarks.with_wireframe_lines(curves)
        if state.outline_points:
            landmarks, outline_curves = add_outline_points(landmarks, state.outline_points)
            curves += outline_curves
        options = {
            "scale": not state.keep_size,
            "reflect": state.reflect,
            "sliding": Sliding(curves) if curves else None,
        }
        model = yield Task(build_landmark_model, {"landmarks": landmarks, **options})
        select_single_object(model_to_object(model, "Landmark Model"))
        frame_objects(context, context.selected_objects)
        self.report({"INFO"}, f"{landmarks}; {len(model.modes)} sliders")


@define_properties(leave_one_out=BoolProperty(name="Leave One Out", options={"SKIP_SAVE"}))
class MORPHWRIGHT_OT_classify_landmarks(JobOperator):
    bl_idname = "morphwright.classify_landmarks"
    bl_label = "Classify"
    leave_one_out: bool

    @classmethod
    def description(cls, context: Any, properties: Any) -> str:
        if properties.leave_one_out:
            return "Run leave-one-out cross-validation, and write the confusion matrix to a new text"
        return "Rank the classes for each specimen that has no label, and write them to a new text"

    @classmethod
    def get_poll_error(cls, context: Any) -> str:
        if poll_error := _get_input_poll_error(context):
            return poll_error
        return "" if get_landmark_state().labels else "Choose a table of labels"

    def iterate_steps(self, context: Any) -> JobSteps:
        from ....core.formats.landmarks.labels import read_labels, render_ranking_svgs
        from ....core.formats.text import write_text_outputs
        from ....core.landmarks.classify import classify_specimens
        from ....core.ownership import use_producer

        state = get_landmark_state()
        landmarks = _load_landmarks(context)
        leave_one_out = self.leave_one_out
        labels = read_labels(resolve_user_path(state.labels), landmarks.specimen_names, require_all=leave_one_out)
        options = {"method": state.method, "leave_one_out": leave_one_out, "reflect": state.reflect}
        output_directory = state.pictures and resolve_user_path(state.pictures)
        ranking = yield Task(classify_specimens, {"landmarks": landmarks, "labels": labels, **options})
        if output_directory:
            svg_texts = yield Task(render_ranking_svgs, {"ranking": ranking})
            svg_files = {output_directory / filename: text for filename, text in svg_texts.items()}
            with use_producer("landmarks classify"):
                write_text_outputs({output_directory: svg_files})
        report_text = ranking.format_confusion_matrix(list(filter(None, labels))) if leave_one_out else str(ranking)
        text = bpy.data.texts.new("Classes")
        text.from_string(report_text)
        self.report({"INFO"}, f"{report_text.splitlines()[0]}; see the text {text.name}")


def _get_selected_pair(context: Any) -> list[Any]:
    """Return [source, target]: the other selected object and the active one.

    Return [] unless they both have landmarks, and are both meshes or both photos.
    """
    target = context.active_object
    sources = [obj for obj in context.selected_objects if obj != target and has_landmarks(obj)]
    if len(sources) == 1 and has_landmarks(target) and is_reference_image(sources[0]) == is_reference_image(target):
        return [sources[0], target]
    return []


def _get_pair_poll_error(context: Any) -> str:
    return (
        get_mode_poll_error(context)
        if _get_selected_pair(context)
        else "Select two meshes or two photos that have landmarks"
    )


class MORPHWRIGHT_OT_warp_by_landmarks(JobOperator):
    """Add a copy of the other selected mesh or photo, with its landmarks warped onto those of the active one"""

    bl_idname = "morphwright.warp_by_landmarks"
    bl_label = "Warp to Active"

    @classmethod
    def get_poll_error(cls, context: Any) -> str:
        return _get_pair_poll_error(context)

    def iterate_steps(self, context: Any) -> JobSteps:
        from ....core.landmarks.images import warp_image
        from ....core.landmarks.spline import fit_spline, warp_mesh
        from ...scene.images import create_image, read_upright_pixels, read_upright_size
        from ...scene.materials import collect_materials
        from ...scene.read import object_to_mesh
        from ...scene.write import mesh_to_object, select_single_object

        source, target = _get_selected_pair(context)
        source_reference = ObjectReference(source)
        target_reference = ObjectReference(target)
        source_specimen = read_object_specimen(source)
        target_specimen = read_object_specimen(target)
        smoothing = get_landmark_state().smoothing
        name = f"{source_specimen.name} as {target_specimen.name}"
        spline = fit_spline(source_specimen.points, target_specimen.points, smoothing, name)
        if is_reference_image(source):
            width, height = read_upright_size(target.data)
            arguments = {
                "image": read_upright_pixels(source.data),
                "source": source_specimen.points,
                "target": target_specimen.points,
                "smoothing": smoothing,
                "size": (height, width),
                "name": name,
            }
            pixels = yield Task(warp_image, arguments)
            target = target_reference.get_object()
            copy = target.copy()
            copy.name = name
            copy.data = create_image(pixels, name)
            copy.data.pack()
            target.users_collection[0].objects.link(copy)
            copy.location += 1.05 * copy.empty_display_size * copy.matrix_basis.col[0].xyz
        else:
            mesh = yield Task(warp_mesh, {"spline": spline, "mesh": object_to_mesh(source)})
            copy = mesh_to_object(mesh, name, collect_materials([source_reference.get_object()]))
        select_single_object(copy)
        self.report({"INFO"}, f"Bending energy {spline.bending_energy:.4g}")


class MORPHWRIGHT_OT_landmark_grid(Operator):
    """Add the deformation grid from the other selected object's landmarks to those of the active one"""

    bl_idname = "morphwright.landmark_grid"
    bl_label = "Deformation Grid"

    @classmethod
    def get_poll_error(cls, context: Any) -> str:
        return _get_pair_poll_error(context)

    def run_operation(self, context: Any) -> None:
        from ....core.landmarks.grids import build_grid_mesh, deformation_grid
        from ...scene.reference_images import transform_pixels_to_world
        from ...scene.write import mesh_to_object

        source, target = _get_selected_pair(context)
        source_specimen = read_object_specimen(source)
        target_specimen = read_object_specimen(target)
        name = f"{source_specimen.name} to {target_specimen.name}"
        lines = deformation_grid(
            source_specimen.points, target_specimen.points, get_landmark_state().smoothing, name=name
        )
        if is_reference_image(target):
            lines = [transform_pixels_to_world(target, line, is_upright=True) for line in lines]
        mesh_to_object(build_grid_mesh(lines, name)).show_in_front = True


@define_properties(**DIRECTORY_PROPERTIES)
class MORPHWRIGHT_OT_morph_photos(JobOperator):
    """Write the frames of a morph from the other selected photo to the active one, in a new directory"""

    bl_idname = "morphwright.morph_photos"
    bl_label = "Morph Photos"
    directory: str

    @classmethod
    def get_poll_error(cls, context: Any) -> str:
        if poll_error := _get_pair_poll_error(context):
            return poll_error
        return "" if is_reference_image(context.active_object) else "Select two photos"

    def invoke(self, context: Any, event: Any) -> set[Any]:
        return open_file_browser(self, context)

    def execute(self, context: Any) -> set[Any]:
        return self.start_job(context)

    def iterate_steps(self, context: Any) -> JobSteps:
        from ....core.filesystem import atomic_directory, validate_output_paths
        from ....core.landmarks.images import morph_images
        from ...files.images import write_image
        from ...scene.images import read_upright_pixels

        source, target = _get_selected_pair(context)
        state = get_landmark_state()
        source_specimen = read_object_specimen(source)
        target_specimen = read_object_specimen(target)
        frame_count = state.frames
        output_directory = resolve_user_path(self.directory) / bpy.path.clean_name(
            f"{source_specimen.name}-{target_specimen.name}"
        )
        filenames = [f"{index + 1:04}.png" for index in range(frame_count)]
        validate_output_paths([], [], [output_directory / filename for filename in filenames])
        source_image = read_upright_pixels(source.data)
        target_image = read_upright_pixels(target.data)
        frames = morph_images(
            source_image,
            target_image,
            source_specimen.points,
            target_specimen.points,
            frame_count,
            state.smoothing,
            name=output_directory.name,
        )
        with atomic_directory(output_directory, group="morph") as staging_directory:
            for number, frame in enumerate(frames, 1):
                write_image(staging_directory / filenames[number - 1], frame)
                yield Status(number / frame_count, "Morphing")
        self.report({"INFO"}, f"{frame_count} frames in {output_directory}")


class MORPHWRIGHT_PT_landmarks_learn(LabPanel):
    bl_label = "Model and Classify"
    bl_parent_id = "MORPHWRIGHT_PT_landmarks"
    bl_options = {"DEFAULT_CLOSED"}

    def draw(self, context: Any) -> None:
        state = get_landmark_state()
        for property_name in ("file", "keep_size", "reflect", "curves", "outline_points"):
            self.ui.prop(state, property_name)
        self.ui.operator(MORPHWRIGHT_OT_landmark_model.bl_idname, icon="SHAPEKEY_DATA")
        self.ui.separator()
        for property_name in ("labels", "method", "pictures"):
            self.ui.prop(state, property_name)
        row = self.ui.row(align=True)
        row.operator(MORPHWRIGHT_OT_classify_landmarks.bl_idname)
        row.operator(MORPHWRIGHT_OT_classify_landmarks.bl_idname, text="Test").leave_one_out = True


class MORPHWRIGHT_PT_landmarks_warp(LabPanel):
    bl_label = "Warp"
    bl_parent_id = "MORPHWRIGHT_PT_landmarks"
    bl_options = {"DEFAULT_CLOSED"}

    def draw(self, context: Any) -> None:
        self.ui.prop(get_landmark_state(), "smoothing")
        self.ui.operator(MORPHWRIGHT_OT_warp_by_landmarks.bl_idname, icon="MOD_WARP")
        self.ui.operator(MORPHWRIGHT_OT_landmark_grid.bl_idname, icon="MESH_GRID")
        row = self.ui.row(align=True)
        row.operator(MORPHWRIGHT_OT_morph_photos.bl_idname, icon="RENDER_ANIMATION")
        row.prop(get_landmark_state(), "frames", text="")


REGISTRATION = Registration(
    classes=(
        MORPHWRIGHT_OT_landmark_model,
        MORPHWRIGHT_OT_classify_landmarks,
        MORPHWRIGHT_OT_warp_by_landmarks,
        MORPHWRIGHT_OT_landmark_grid,
        MORPHWRIGHT_OT_morph_photos,
        MORPHWRIGHT_PT_landmarks_learn,
        MORPHWRIGHT_PT_landmarks_warp,
    )
)
