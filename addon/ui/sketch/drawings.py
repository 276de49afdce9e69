"""The Sketch panel, which fits a model to drawings or strokes, or predicts a mesh from them."""

import textwrap
from typing import TYPE_CHECKING, Any

import bpy
from bpy.props import BoolProperty, EnumProperty, PointerProperty, StringProperty

from ....core.errors import InputError, MorphwrightError
from ....core.sketch.reconstruction.presets import has_network_dependencies
from ...scene.context import get_current_scene
from ...scene.sliders import is_model
from ..common.base import LabPanel, ObjectReference, Operator, define_properties, get_mode_poll_error
from ..common.browser import resolve_user_path
from ..common.jobs import JobOperator, JobSteps, Task
from ..common.registration import Registration
from ..common.viewport import redraw_viewports

if TYPE_CHECKING:
    from ....core.sketch.drawing import Drawing
    from ....core.sketch.fit import SketchFit

_VIEWS = ("front", "side", "top")
_POLL_INTERVAL_SECONDS = 0.25
_MESSAGE_LINE_LENGTH = 38


class _StrokeWatcher:
    """A timer that refits the model whenever a stroke is drawn, edited or undone."""

    def __init__(self) -> None:
        self.fitted_input = b""
        self.message = ""
        # Blender compares timer callbacks by identity, and each attribute access creates a new bound method.
        self.timer_callback = self.poll_strokes

    def set_enabled(self, enabled: bool) -> None:
        self.fitted_input = b""
        is_registered = bpy.app.timers.is_registered(self.timer_callback)
        if enabled and not is_registered:
            bpy.app.timers.register(self.timer_callback)
        elif is_registered and not enabled:
            bpy.app.timers.unregister(self.timer_callback)

    def poll_strokes(self) -> float:
        """Refit the model if the strokes or `bend` have changed. Return the delay until the next call, in seconds."""
        settings = get_current_scene().morphwright_sketch
        windows = (window for manager in bpy.data.window_managers for window in manager.windows)
        has_modal_operator = any(window.modal_operators for window in windows)
        if has_modal_operator or settings.source != "STROKES" or _get_fit_poll_error(bpy.context):
            return _POLL_INTERVAL_SECONDS
        previous_message = self.message
        try:
            drawings = _read_drawings(settings)
            current_input = b"".join(drawing.points.tobytes() for drawing in drawings.values()) + bytes([settings.bend])
            if current_input != self.fitted_input:
                self.fitted_input = current_input
                self.message = str(_fit_model_object(get_sketch_model(bpy.context), drawings, settings.bend))
        except MorphwrightError as error:
            self.message = str(error)
        if self.message != previous_message:
            redraw_viewports()
        return _POLL_INTERVAL_SECONDS


stroke_watcher = _StrokeWatcher()


def _is_grease_pencil(settings: Any, obj: Any) -> bool:
    return obj.type == "GREASEPENCIL"


def _set_follow(settings: Any, enabled: bool) -> None:
    # Store the model, because the Grease Pencil object becomes active when drawing starts.
    settings.model = get_sketch_model(bpy.context)
    stroke_watcher.set_enabled(enabled)


@define_properties(
    model=PointerProperty(
        type=bpy.types.Object,
        name="Model",
        description="The model to fit if the active object is not a model",
        poll=lambda settings, obj: is_model(obj),
    ),
    source=EnumProperty(
        name="Source",
        items=[
            ("PICTURES", "Pictures", "Line drawings or filled silhouettes"),
            ("STROKES", "Strokes", "Grease Pencil strokes, drawn in the front, side or top view"),
        ],
    ),
    **{view: PointerProperty(type=bpy.types.Image, name=view.title()) for view in _VIEWS},
    strokes=PointerProperty(type=bpy.types.Object, name="Strokes", poll=_is_grease_pencil),
    bend=BoolProperty(
        name="Bend to Lines", description="Add a shape key for the residual outside the model's shape space"
    ),
    follow=BoolProperty(
        name="Follow as I Draw",
        description="Fit again after each stroke",
        get=lambda settings: bpy.app.timers.is_registered(stroke_watcher.timer_callback),
        set=_set_follow,
    ),
    weights=StringProperty(name="Weights", description="A file from `sketch train`", subtype="FILE_PATH"),
)
class MorphwrightSketch(bpy.types.PropertyGroup):
    """`Scene.morphwright_sketch`: the input drawings and the fitting options."""


def get_sketch_model(context: Any) -> Any:
    """Return the active object if it is a model, else the model chosen in the panel, else None."""
    candidates = (context.view_layer.objects.active, context.scene.morphwright_sketch.model)
    return next((obj for obj in candidates if is_model(obj) and obj.name in context.scene.objects), None)


def _get_source_poll_error(settings: Any) -> str:
    if settings.source == "STROKES":
        return "" if settings.strokes else "Choose a Grease Pencil object"
    return "" if any(getattr(settings, view) for view in _VIEWS) else "Open a drawing for at least one view"


def _get_fit_poll_error(context: Any) -> str:
    obj = get_sketch_model(context)
    if not obj:
        return "Select a model, or choose one above"
    return (
        _get_source_poll_error(context.scene.morphwright_sketch)
        if obj.mode == "OBJECT"
        else get_mode_poll_error(context)
    )


def _read_drawings(settings: Any) -> dict[str, "Drawing"]:
    from ....core.sketch.ink import find_drawing
    from ...scene.images import read_upright_pixels
    from ...scene.strokes import extract_stroke_drawings

    if settings.source == "STROKES":
        return extract_stroke_drawings(settings.strokes)
    images = {view: image for view in _VIEWS if (image := getattr(settings, view))}
    return {view: find_drawing(read_upright_pixels(image), image.name) for view, image in images.items()}


def _fit_model_object(obj: Any, drawings: dict[str, "Drawing"], bend: bool) -> "SketchFit":
    from ....core.sketch.fit import fit_drawings
    from ...scene.models import object_to_model
    from ...scene.sketch import apply_sketch_fit, find_world_up_axis

    model = object_to_model(obj)
    fit = fit_drawings(model, drawings, up=find_world_up_axis(obj, model), bend=bend)
    apply_sketch_fit(obj, model, fit.coefficients, fit.mesh if bend else None)
    return fit


class MORPHWRIGHT_OT_fit_sketch(Operator):
    """Set the model's sliders to fit the drawings"""

    bl_idname = "morphwright.fit_sketch"
    bl_label = "Fit to Sketch"

    @classmethod
    def get_poll_error(cls, context: Any) -> str:
        return _get_fit_poll_error(context)

    def run_operation(self, context: Any) -> None:
        settings = context.scene.morphwright_sketch
        fit = _fit_model_object(get_sketch_model(context), _read_drawings(settings), settings.bend)
        self.report({"WARNING" if fit.poorly_fitted_views else "INFO"}, str(fit))


@define_properties(match=BoolProperty(name="Match", description="Set the model's sliders to the result"))
class MORPHWRIGHT_OT_predict_sketch(JobOperator):
    """Predict a new mesh from the drawings with a trained network"""

    bl_idname = "morphwright.predict_sketch"
    bl_label = "Predict Shape"
    match: bool

    @classmethod
    def get_poll_error(cls, context: Any) -> str:
        settings = context.scene.morphwright_sketch
        if poll_error := _get_source_poll_error(settings) or get_mode_poll_error(context):
            return poll_error
        return "" if settings.weights else "Choose a weights file"

    def iterate_steps(self, context: Any) -> JobSteps:
        from ....core.sketch.reconstruction.predict import fit_model_to_prediction, predict_mesh
        from ...scene.models import object_to_model
        from ...scene.sketch import apply_sketch_fit, find_world_up_axis
        from ...scene.write import mesh_to_object, select_single_object

        settings = context.scene.morphwright_sketch
        obj = get_sketch_model(context)
        arguments = {"weights_path": resolve_user_path(settings.weights), "drawings": _read_drawings(settings)}
        if not self.match:
            mesh = yield Task(predict_mesh, arguments)
            predicted_object = mesh_to_object(mesh, "Prediction")
            predicted_object.location = get_current_scene().cursor.location
            select_single_object(predicted_object)
            return
        if not obj:
            raise InputError("match: requires a model; select one, or choose one in the Sketch panel")
        model_reference = ObjectReference(obj)
        model = object_to_model(obj)
        mesh = yield Task(predict_mesh, {**arguments, "up": find_world_up_axis(obj, model)})
        coefficients = yield Task(fit_model_to_prediction, {"model": model, "mesh": mesh})
        apply_sketch_fit(model_reference.get_object(), model, coefficients)


class MORPHWRIGHT_PT_sketch(LabPanel):
    bl_label = "Sketch"
    bl_order = 45

    def draw(self, context: Any) -> None:
        layout = self.ui
        settings = context.scene.morphwright_sketch
        layout.prop(settings, "model")
        layout.row().prop(settings, "source", expand=True)
        if settings.source == "STROKES":
            layout.prop(settings, "strokes")
            layout.prop(settings, "follow")
            if settings.follow:
                for line in textwrap.wrap(stroke_watcher.message, _MESSAGE_LINE_LENGTH):
                    layout.label(text=line, translate=False)
        else:
            for view in _VIEWS:
                row = layout.split(factor=0.22)
                row.label(text=view.title())
                row.template_ID(settings, view, open="image.open")
        layout.prop(settings, "bend")
        layout.operator(MORPHWRIGHT_OT_fit_sketch.bl_idname, icon="GREASEPENCIL")


class MORPHWRIGHT_PT_sketch_network(LabPanel):
    bl_label = "Network"
    bl_parent_id = "MORPHWRIGHT_PT_sketch"
    bl_options = {"DEFAULT_CLOSED"}

    @classmethod
    def poll(cls, context: Any) -> bool:
        return has_network_dependencies()

    def draw(self, context: Any) -> None:
        layout = self.ui
        layout.prop(context.scene.morphwright_sketch, "weights")
        layout.operator(MORPHWRIGHT_OT_predict_sketch.bl_idname).match = False
        if get_sketch_model(context):
            layout.operator(MORPHWRIGHT_OT_predict_sketch.bl_idname, text="Predict Sliders").match = True


def _stop_stroke_watcher() -> None:
    stroke_watcher.set_enabled(False)


REGISTRATION = Registration(
    classes=(
        MorphwrightSketch,
        MORPHWRIGHT_OT_fit_sketch,
        MORPHWRIGHT_OT_predict_sketch,
        MORPHWRIGHT_PT_sketch,
        MORPHWRIGHT_PT_sketch_network,
    ),
    pointer_properties=((bpy.types.Scene, "morphwright_sketch", MorphwrightSketch),),
    on_unregister=_stop_stroke_watcher,
)
