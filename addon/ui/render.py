"""Rendering, slider keyframes, view files and vector drawings."""

import dataclasses
import secrets
import time
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import bpy
from bpy.props import BoolProperty, EnumProperty, PointerProperty, StringProperty

from ...core.errors import InputError
from ...core.rendering.settings import (
    DEFAULT_FPS,
    DEFAULT_TRANSITION_SECONDS,
    FRAME_SIZE,
    PictureSettings,
    SequenceSettings,
)
from .common.base import Operator, define_properties, get_mesh_poll_error, get_model_poll_error
from .common.browser import INPUT_FILE_PROPERTIES, OUTPUT_FILE_PROPERTIES, open_file_browser, resolve_user_path
from .common.jobs import JobOperator, JobSteps
from .common.layout import draw_main_button, open_subsection
from .common.registration import Registration
from .common.settings_groups import create_settings_group, draw_setting, read_settings
from .common.viewport import is_in_3d_view

if TYPE_CHECKING:
    from ...core.arrays import Array

SequenceSettingsGroup = create_settings_group(
    SequenceSettings, {"count": 4, "seconds": DEFAULT_TRANSITION_SECONDS, "fps": DEFAULT_FPS}
)
ImageSettingsGroup = create_settings_group(
    PictureSettings, {"width": FRAME_SIZE[0], "height": FRAME_SIZE[1], "samples": 32}
)


@define_properties(
    sequence=PointerProperty(type=SequenceSettingsGroup),
    picture=PointerProperty(type=ImageSettingsGroup),
    output=StringProperty(
        name="Output",
        description="An .mp4, .png or .ppm frames, or a .blend that is ready to render",
        default="//morph.mp4",
        subtype="FILE_PATH",
        options={"PATH_SUPPORTS_BLEND_RELATIVE"},
    ),
    table=StringProperty(
        name="Table",
        description="A CSV file with rows of slider values to interpolate, instead of the sequence",
        subtype="FILE_PATH",
        options={"PATH_SUPPORTS_BLEND_RELATIVE"},
    ),
    setting=EnumProperty(
        name="Scene",
        items=(
            ("STUDIO", "Studio", "Use a temporary camera, lights and ground plane"),
            ("OWN", "This Scene", "Use this scene's camera, lights and render settings, without modifying them"),
        ),
        options=set(),
    ),
    from_viewport=BoolProperty(
        name="From the Viewport", description="Render from the viewpoint of this 3D view", options=set()
    ),
)
class MorphwrightRender(bpy.types.PropertyGroup):
    """`Scene.morphwright_render`: the settings of Render."""


_content_hashes: dict[str, str] = {}
"""The content hash of the last render with each `setting`, "STUDIO" or "OWN". An entry is dropped when it is stale."""


_modification_times: dict[Path, int] = {}
"""The modification time of each `.blend`, in nanoseconds, when it was last opened or saved."""


@bpy.app.handlers.persistent
def _record_modification_time(*_: Any) -> None:
    path = Path(bpy.data.filepath)
    if path.is_file():
        _modification_times[path] = path.stat().st_mtime_ns


def _is_replaced_on_disk(path: Path) -> bool:
    """Return whether another process, such as `build`, has written the open file since it was opened or saved."""
    modification_time = path.stat().st_mtime_ns
    return _modification_times.setdefault(path, modification_time) != modification_time


@bpy.app.handlers.persistent
def _clear_content_hashes(*_: Any) -> None:
    _content_hashes.clear()


@bpy.app.handlers.persistent
def _invalidate_content_hashes(scene: Any, depsgraph: Any) -> None:
    _content_hashes.pop("OWN", None)
    # Selecting an object or editing this panel updates only the Scene ID, on which a studio render does not depend.
    if _content_hashes and not all(isinstance(update.id, bpy.types.Scene) for update in depsgraph.updates):
        _content_hashes.clear()


def _get_view_poll_error(context: Any) -> str:
    return get_mesh_poll_error(context) if is_in_3d_view(context) else "Use it in a 3D view"


def _read_slider_rows(context: Any) -> "Array | None":
    from ...core.rendering.sequence import read_slider_table
    from ..render.timeline import collect_sliders

    table = context.scene.morphwright_render.table
    return read_slider_table(resolve_user_path(table), collect_sliders(context.active_object)[0]) if table else None


@define_properties(
    as_saved=BoolProperty(
        description="For scripts: only the render settings have changed since the file was opened, so the frames of "
        "an earlier run can be reused",
        options={"HIDDEN", "SKIP_SAVE"},
    )
)
class MORPHWRIGHT_OT_render(JobOperator):
    """Render the sequence in the background. A cancelled render resumes on the next run"""

    bl_idname = "morphwright.render"
    bl_label = "Render"
    bl_options: Any = set()  # No undo step: the scene is not modified.
    as_saved: bool

    @classmethod
    def get_poll_error(cls, context: Any) -> str:
        if context.scene.morphwright_render.from_viewport:
            return _get_view_poll_error(context)
        return get_mesh_poll_error(context)

    def iterate_steps(self, context: Any) -> JobSteps:
        from ...core.ownership import hash_file
        from ..render.job import Render
        from ..render.viewport import get_viewport_view

        state = context.scene.morphwright_render
        obj = context.active_object
        blend_path = Path(bpy.data.filepath)
        context.view_layer.update()
        if state.setting not in _content_hashes:
            # `is_dirty` is not maintained in background mode.
            is_unmodified = self.as_saved if bpy.app.background else not bpy.data.is_dirty
            is_on_disk = is_unmodified and blend_path.is_file() and not _is_replaced_on_disk(blend_path)
            _content_hashes[state.setting] = hash_file(blend_path) if is_on_disk else secrets.token_hex()
        render = Render(
            obj,
            resolve_user_path(state.output),
            read_settings(state.sequence, SequenceSettings),
            read_settings(state.picture, PictureSettings),
            _read_slider_rows(context),
            get_viewport_view(context.area, obj) if state.from_viewport else None,
            context.scene if state.setting == "OWN" else None,
            content_hash=_content_hashes[state.setting],
        )
        render.is_output_named = state.is_property_set("output")
        with closing(render.iterate_steps()) as steps:
            for status in steps:
                yield status
                time.sleep(0.005)  # Avoid a busy loop when a script runs the steps synchronously.
        self.report({"INFO"}, f"Rendered {render.output_paths[0]}")


class MORPHWRIGHT_OT_keyframe_sequence(Operator):
    """Replace the sliders' keyframes with the sequence, and set the frame range to its length"""

    bl_idname = "morphwright.keyframe_sequence"
    bl_label = "Add Keyframes"

    @classmethod
    def get_poll_error(cls, context: Any) -> str:
        return get_model_poll_error(context)

    def run_operation(self, context: Any) -> None:
        from ..render.keyframes import add_keyframes
        from ..render.timeline import build_object_timeline
        from ..render.tour_keys import replace_tour_keys

        scene = context.scene
        settings = read_settings(scene.morphwright_render.sequence, SequenceSettings)
        settings = dataclasses.replace(settings, fps=max(round(scene.render.fps / scene.render.fps_base), 1))
        timeline, keys = build_object_timeline(context.active_object, settings, _read_slider_rows(context))
        if not timeline:
            raise InputError(
                f"{context.active_object.name}: select a sequence other than the object's existing keyframes"
            )
        add_keyframes(keys, timeline)
        replace_tour_keys(context.active_object, timeline)
        scene.frame_start = 1
        scene.frame_end = timeline.frame_count
        scene.frame_set(1)


class _ViewFileOperator(Operator):
    """An operator that opens the file browser, then acts on the 3D view from which it was invoked."""

    bl_options: Any = set()
    default_filename = "view.json"
    filepath: str

    @classmethod
    def get_poll_error(cls, context: Any) -> str:
        return _get_view_poll_error(context)

    def invoke(self, context: Any, event: Any) -> set[Any]:
        return open_file_browser(self, context, self.filepath or self.default_filename)


def _read_image_settings(context: Any) -> PictureSettings:
    return read_settings(context.scene.morphwright_render.picture, PictureSettings)


@define_properties(**OUTPUT_FILE_PROPERTIES)
class MORPHWRIGHT_OT_save_view(_ViewFileOperator):
    """Save the viewpoint of this 3D view, relative to the active object, as .json or as xdraw's .view"""

    bl_idname = "morphwright.save_view"
    bl_label = "Save View"

    def run_operation(self, context: Any) -> None:
        from ...core.rendering.view_file import write_view
        from ..render.viewport import get_viewport_view

        view = get_viewport_view(context.area, context.active_object)
        write_view(resolve_user_path(self.filepath), view, _read_image_settings(context))


@define_properties(**INPUT_FILE_PROPERTIES)
class MORPHWRIGHT_OT_load_view(_ViewFileOperator):
    """Apply a saved view (.json or .view) of the active object to this 3D view, and use it for rendering"""

    bl_idname = "morphwright.load_view"
    bl_label = "Load View"
    bl_options = {"UNDO"}

    def run_operation(self, context: Any) -> None:
        from ...core.rendering.view_file import APPEARANCE_FIELDS, read_view
        from ..render.viewport import set_viewport_view

        view, image_settings = read_view(resolve_user_path(self.filepath))
        state = context.scene.morphwright_render
        set_viewport_view(context.area, context.active_object, view)
        state.from_viewport = True
        for name in APPEARANCE_FIELDS:
            setattr(state.picture, name, getattr(image_settings, name))


@define_properties(**OUTPUT_FILE_PROPERTIES)
class MORPHWRIGHT_OT_save_drawing(_ViewFileOperator):
    """Save the active object, as this 3D view shows it, as a vector drawing: .svg, .ps or .eps"""

    bl_idname = "morphwright.save_drawing"
    bl_label = "Save Drawing"
    default_filename = "drawing.svg"

    def run_operation(self, context: Any) -> None:
        from ..render.drawing import write_object_drawing
        from ..render.viewport import get_viewport_view

        obj = context.active_object
        view = get_viewport_view(context.area, obj)
        write_object_drawing(obj, resolve_user_path(self.filepath), _read_image_settings(context), view)


def draw_render_controls(layout: Any, context: Any) -> None:
    """Draw the Render button and its settings."""
    state = context.scene.morphwright_render
    layout.row().prop(state, "setting", expand=True)
    layout.prop(state.sequence, "sequence", text="")
    layout.prop(state, "output", text="")
    draw_main_button(layout, MORPHWRIGHT_OT_render.bl_idname, "RENDER_ANIMATION")
    layout.operator(MORPHWRIGHT_OT_keyframe_sequence.bl_idname, icon="KEYFRAME")
    layout.use_property_split = True
    layout.use_property_decorate = False
    for title, group, settings_class in (
        ("Sequence", state.sequence, SequenceSettings),
        ("Picture", state.picture, PictureSettings),
    ):
        body = open_subsection(layout, title)
        if not body:
            continue
        if settings_class is SequenceSettings:
            body.prop(state, "table")
        for setting in dataclasses.fields(settings_class):
            if setting.name != "sequence":
                draw_setting(body, group, setting.name)
    if body := open_subsection(layout, "View"):
        body.prop(state, "from_viewport")
        row = body.row(align=True)
        row.operator(MORPHWRIGHT_OT_save_view.bl_idname)
        row.operator(MORPHWRIGHT_OT_load_view.bl_idname)
        body.operator(MORPHWRIGHT_OT_save_drawing.bl_idname)


REGISTRATION = Registration(
    classes=(
        SequenceSettingsGroup,
        ImageSettingsGroup,
        MorphwrightRender,
        MORPHWRIGHT_OT_render,
        MORPHWRIGHT_OT_keyframe_sequence,
        MORPHWRIGHT_OT_save_view,
        MORPHWRIGHT_OT_load_view,
        MORPHWRIGHT_OT_save_drawing,
    ),
    pointer_properties=((bpy.types.Scene, "morphwright_render", MorphwrightRender),),
    app_handlers=(
        (bpy.app.handlers.depsgraph_update_post, _invalidate_content_hashes),
        (bpy.app.handlers.load_post, _clear_content_hashes),
        (bpy.app.handlers.load_post, _record_modification_time),
        (bpy.app.handlers.save_post, _record_modification_time),
        (bpy.app.handlers.undo_post, _clear_content_hashes),
        (bpy.app.handlers.redo_post, _clear_content_hashes),
    ),
    on_unregister=_clear_content_hashes,
)
