"""The sub-panel that fits a model and a camera to a photo."""

from typing import Any

import bpy
from bpy.props import CollectionProperty, FloatVectorProperty, IntProperty, PointerProperty
from mathutils import Vector

from ....core.errors import InputError
from ...scene.context import get_current_scene
from ...scene.hierarchy import is_reference_image
from ...scene.parts import get_model_objects, read_vertex_indices
from ..common.base import LabPanel, ObjectReference, Operator, define_properties, get_mode_poll_error
from ..common.jobs import JobOperator, JobSteps, Task
from ..common.registration import Registration
from ..common.viewport import (
    begin_modal_tool,
    draw_markers,
    end_modal_tool,
    get_mouse_ray,
    is_click,
    is_exit_event,
    is_in_3d_view,
    redraw_viewports,
    show_colours,
)
from .drawings import get_sketch_model

_MARKER_COLOUR = (0.3, 0.9, 1.0, 1.0)


@define_properties(
    vertex=IntProperty(name="Vertex", min=0),
    pixel=FloatVectorProperty(name="Pixel", description="From the top left corner", size=2, precision=0),
)
class MorphwrightClick(bpy.types.PropertyGroup):
    """A vertex of the model, and its pixel position in the photo."""


@define_properties(
    reference=PointerProperty(
        type=bpy.types.Object,
        name="Photo",
        description="A reference image: drag the photo into the viewport to create one",
        poll=lambda settings, obj: is_reference_image(obj),
    ),
    outline=PointerProperty(type=bpy.types.Image, name="Outline", description="A mask of the photo's size"),
    clicks=CollectionProperty(type=MorphwrightClick),
)
class MorphwrightPhoto(bpy.types.PropertyGroup):
    """`Scene.morphwright_photo`: the photo, its outline mask and the clicked correspondences."""


def _get_photo_poll_error(context: Any) -> str:
    reference = context.scene.morphwright_photo.reference
    if not get_sketch_model(context):
        return "Select a model, or choose one above"
    if not reference or not reference.data:
        return "Drag a photo into the viewport, and choose it"
    return get_mode_poll_error(context)


class MORPHWRIGHT_OT_click_photo(Operator):
    """Click a point on the model, then the corresponding point on the photo, and repeat. Esc or right-click exits"""

    bl_idname = "morphwright.click_photo"
    bl_label = "Click Points"
    bl_options = {"UNDO"}
    _pending_vertex: int | None = None
    _draw_handler: Any = None

    @classmethod
    def get_poll_error(cls, context: Any) -> str:
        return _get_photo_poll_error(context) if is_in_3d_view(context) else "Use it in a 3D view"

    def run_operation(self, context: Any) -> None:
        raise InputError("click_photo: requires a window; in a script, add items to `scene.morphwright_photo.clicks`")

    def invoke(self, context: Any, event: Any) -> set[Any]:
        begin_modal_tool(self, context)
        self._draw_handler = bpy.types.SpaceView3D.draw_handler_add(self._draw_clicks, (), "WINDOW", "POST_PIXEL")
        self._update_prompt(context)
        return {"RUNNING_MODAL"}

    def _draw_clicks(self) -> None:
        from ...scene.reference_images import transform_pixels_to_world
        from ...scene.shape_keys import compute_mixed_positions

        context: Any = bpy.context
        if _get_photo_poll_error(context):
            return
        settings = context.scene.morphwright_photo
        obj = get_sketch_model(context)
        local_positions = compute_mixed_positions(obj)
        vertices = [click.vertex for click in settings.clicks]
        if self._pending_vertex is not None:
            vertices.append(self._pending_vertex)
        markers = [
            (obj.matrix_world @ Vector(local_positions[vertex]), str(number), _MARKER_COLOUR)
            for number, vertex in enumerate(vertices, 1)
            if vertex < len(local_positions)
        ]
        if all(settings.reference.data.size):
            for number, click in enumerate(settings.clicks, 1):
                position = transform_pixels_to_world(settings.reference, [value - 0.5 for value in click.pixel])
                markers.append((Vector(position.tolist()), str(number), _MARKER_COLOUR))
        draw_markers(markers)

    def _update_prompt(self, context: Any) -> None:
        click_target = (
            "a point on the model" if self._pending_vertex is None else "the corresponding point on the photo"
        )
        context.area.header_text_set(f"Click {click_target}.   Esc or right-click: done")

    def modal(self, context: Any, event: Any) -> set[Any]:
        if is_exit_event(event) or self.get_poll_error(context):
            self.cancel(context)
            return {"FINISHED"}
        if not is_click(event):
            return {"PASS_THROUGH"}
        from ...scene.models import pick_vertex
        from ...scene.reference_images import pick_pixel

        settings = context.scene.morphwright_photo
        ray = get_mouse_ray(context, event)
        if not ray:
            return {"PASS_THROUGH"}
        if self._pending_vertex is None:
            self._pending_vertex = pick_vertex(get_sketch_model(context), *ray)
        elif (pixel := pick_pixel(settings.reference, *ray)) is not None:
            click = settings.clicks.add()
            click.vertex = self._pending_vertex
            click.pixel = pixel + 0.5
            self._pending_vertex = None
        self._update_prompt(context)
        redraw_viewports()
        return {"RUNNING_MODAL"}

    def cancel(self, context: Any) -> None:
        bpy.types.SpaceView3D.draw_handler_remove(self._draw_handler, "WINDOW")
        end_modal_tool(context)


@define_properties(index=IntProperty(min=0))
class MORPHWRIGHT_OT_remove_click(Operator):
    """Remove this point"""

    bl_idname = "morphwright.remove_click"
    bl_label = "Remove Point"
    bl_options = {"UNDO", "INTERNAL"}
    index: int

    def run_operation(self, context: Any) -> None:
        context.scene.morphwright_photo.clicks.remove(self.index)


class MORPHWRIGHT_OT_fit_photo(JobOperator):
    """Fit the model's sliders to the photo, and add the estimated camera and a copy that is textured with the photo"""

    bl_idname = "morphwright.fit_photo"
    bl_label = "Fit to Photo"

    @classmethod
    def get_poll_error(cls, context: Any) -> str:
        if poll_error := _get_photo_poll_error(context):
            return poll_error
        return "" if len(context.scene.morphwright_photo.clicks) >= 4 else "Click at least four points"

    def iterate_steps(self, context: Any) -> JobSteps:
        from ....core.sketch.photo import extract_outline, fit_photo
        from ...scene.arrays import get_array
        from ...scene.images import convert_image_to_array
        from ...scene.models import compute_model_to_world, object_to_model
        from ...scene.sketch import apply_sketch_fit
        from ...scene.write import select_single_object
        from ...workflows.photo import add_photo_fit, set_scene_camera

        settings = context.scene.morphwright_photo
        obj = get_sketch_model(context)
        model_reference = ObjectReference(obj)
        model = object_to_model(obj)
        mask = settings.outline
        vertices = [click.vertex for click in settings.clicks]
        image_name = settings.reference.data.name
        photo = convert_image_to_array(settings.reference.data)
        if max(vertices) >= len(obj.data.vertices):
            raise InputError(f"{obj.name}: has no vertex {max(vertices)}; the points may belong to another model")
        arguments = {
            "points": model.mean.vertices[read_vertex_indices(obj)[vertices]],
            "clicks": get_array(settings.clicks, "pixel", width=2).astype(float),
            "outline": extract_outline(convert_image_to_array(mask), photo, mask.name) if mask else None,
        }
        fit = yield Task(fit_photo, {"model": model, "photo": photo, "name": image_name, **arguments})
        obj = model_reference.get_object()
        apply_sketch_fit(obj, model, fit.coefficients)
        model_to_world = compute_model_to_world(obj, model)
        textured_copy, camera = add_photo_fit(fit, bpy.data.images.get(image_name), model_to_world, f"{obj.name} photo")
        set_scene_camera(get_current_scene(), camera, fit)
        # Hide the model, because the copy coincides with it.
        for member in get_model_objects(obj):
            member.hide_set(True)
            member.hide_render = True
        get_current_scene().morphwright_sketch.model = obj
        select_single_object(textured_copy)
        show_colours(bpy.context)
        self.report({"INFO"}, f"{fit}; {obj.name} is hidden")


class MORPHWRIGHT_PT_sketch_photo(LabPanel):
    bl_label = "Photo"
    bl_parent_id = "MORPHWRIGHT_PT_sketch"
    bl_options = {"DEFAULT_CLOSED"}

    def draw(self, context: Any) -> None:
        layout = self.ui
        settings = context.scene.morphwright_photo
        layout.prop(settings, "reference")
        row = layout.split(factor=0.22)
        row.label(text="Outline")
        row.template_ID(settings, "outline", open="image.open")
        layout.operator(MORPHWRIGHT_OT_click_photo.bl_idname, icon="EYEDROPPER")
        column = layout.column(align=True)
        for index, click in enumerate(settings.clicks):
            row = column.row(align=True)
            row.prop(click, "vertex", text="")
            row.prop(click, "pixel", text="")
            row.operator(MORPHWRIGHT_OT_remove_click.bl_idname, text="", icon="X").index = index
        layout.operator(MORPHWRIGHT_OT_fit_photo.bl_idname, icon="CAMERA_DATA")


REGISTRATION = Registration(
    classes=(
        MorphwrightClick,
        MorphwrightPhoto,
        MORPHWRIGHT_OT_click_photo,
        MORPHWRIGHT_OT_remove_click,
        MORPHWRIGHT_OT_fit_photo,
        MORPHWRIGHT_PT_sketch_photo,
    ),
    pointer_properties=((bpy.types.Scene, "morphwright_photo", MorphwrightPhoto),),
)
