"""The body of the render subprocess. It works on copies, so it modifies none of the user's files or scenes."""

from pathlib import Path
from typing import Any

import bpy
import numpy as np
from mathutils import Matrix

from ...core.errors import InputError
from ...core.jobs.parent import listen_to_parent
from ...core.paths import replace_file
from ...core.rendering.settings import CELL_SIZE, FRAME_SIZE, STILL_SIZE
from ...core.rendering.view import View
from ...core.serialisation import write_archive
from ..files.blend import pack_image
from ..scene.context import get_current_scene
from ..scene.hierarchy import SURFACE_TYPES, get_surface_hierarchy
from .cameras import add_camera, compute_camera_view, compute_world_centre
from .engines import configure_engine
from .keyframes import add_keyframes, add_turntable_keyframes
from .region_render import (
    DEFAULT_REGION_SAMPLES,
    can_render_regions,
    find_model_region,
    render_image,
    render_with_region,
)
from .request import (
    BLEND_FILENAME,
    ERROR_FILENAME,
    VIDEO_FILENAME,
    VIEW_FILENAME,
    RenderRequest,
    VideoRequest,
    get_worker_frame_path,
    read_request,
)
from .shading_modes import add_wireframe, apply_clay_override
from .studio import add_parent_empty, build_studio
from .tour_keys import replace_tour_keys
from .video import encode_video


def execute_request(work_directory: Path) -> None:
    """Execute the request in `work_directory`, and write the message of an expected error to `ERROR_FILENAME`.

    The process exits when its standard input closes, so it never outlives its parent.
    """
    listen_to_parent(work_directory)
    request = read_request(work_directory)
    try:
        match request:
            case RenderRequest():
                _execute_render_request(request, work_directory)
            case VideoRequest():
                encode_video(request, work_directory / VIDEO_FILENAME)
    except (InputError, RuntimeError, OSError) as error:
        message = str(error).strip().removeprefix("Error: ")
        (work_directory / ERROR_FILENAME).write_text(message, encoding="utf-8")


def _execute_render_request(request: RenderRequest, work_directory: Path) -> None:
    scene, obj = _load_scene_and_object(request)
    with bpy.context.temp_override(scene=scene, view_layer=scene.view_layers[0]):
        view = _prepare_scene(scene, obj, request)
    write_archive(work_directory / VIEW_FILENAME, view)
    if request.save_scene:
        _save_scene(scene, work_directory / BLEND_FILENAME)
    else:
        _render_frames(scene, obj, request, work_directory)


def _render_frames(scene: Any, obj: Any, request: RenderRequest, work_directory: Path) -> None:
    """Render each frame to a staging file and rename it, so that the parent never reads a partial frame."""
    labels = request.timeline.labels if request.timeline else ()
    staging_path = work_directory / "partial"
    # The File Output nodes of a user's compositor would overwrite the results of their own renders.
    for node in (node for tree in bpy.data.node_groups for node in tree.nodes):
        node.mute |= node.bl_idname == "CompositorNodeOutputFile"
    if uses_regions := can_render_regions(scene, request):
        scene.cycles.samples = request.image_settings.samples or DEFAULT_REGION_SAMPLES
    for frame in request.frames:
        scene.frame_set(frame)
        if labels:
            scene.render.stamp_note_text = labels[frame - 1]
        if uses_regions and (region := find_model_region(scene, obj)):
            render_with_region(scene, obj, region, staging_path)
        else:
            render_image(scene, staging_path)
        replace_file(staging_path, get_worker_frame_path(work_directory, frame))


def _load_scene_and_object(request: RenderRequest) -> tuple[Any, Any]:
    """Open the user's scene or an empty one, and append the object with its children unless the scene contains it."""
    if request.scene_path:
        bpy.ops.wm.open_mainfile(filepath=str(request.scene_path), load_ui=False)
        scene = bpy.data.scenes[request.scene_name]
    else:
        bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
        operators: Any = bpy.ops.wm
        operators.set_working_color_space(working_space=request.working_space)
        scene = get_current_scene()
    if not request.library_path:
        return scene, scene.objects[request.object_name]
    libraries: Any = bpy.data.libraries
    with libraries.load(str(request.library_path)) as (data_from, data_to):
        object_index = data_from.objects.index(request.object_name)
        data_to.objects = list(data_from.objects)
    obj = data_to.objects[object_index]
    obj.hide_render = False
    for part in (obj, *obj.children_recursive):
        scene.collection.objects.link(part)
        part.hide_viewport = False
    return scene, obj


def _prepare_scene(scene: Any, obj: Any, request: RenderRequest) -> View:
    """Set up output, engine, materials, animation and camera, and return the view in the coordinates of `obj`."""
    settings = request.image_settings
    is_studio = not request.scene_path
    _configure_output(scene, request)
    configure_engine(scene, settings, is_studio)
    parts = [part for part in get_surface_hierarchy(obj) if part.type in SURFACE_TYPES]
    for part in parts:
        apply_clay_override(part, settings)
    if request.timeline:
        shape_keys = [obj.data.shape_keys.key_blocks[name] if name else None for name in request.shape_key_names]
        add_keyframes(shape_keys, request.timeline)
        replace_tour_keys(obj, request.timeline)
        if is_studio and obj.animation_data:
            obj.animation_data.action = None
    scene.frame_set(request.frame_range[0])
    view = build_studio(scene, obj, request) if is_studio else _prepare_user_scene(scene, obj, request)
    render = scene.render
    shorter_side = min(render.resolution_x, render.resolution_y) * render.resolution_percentage / 100
    # Above the default resolution, lines keep their width relative to the image.
    world_pixel_size = 2 * view.radius / min(shorter_side, STILL_SIZE[1]) * obj.matrix_world.median_scale
    for part in parts:
        local_pixel_size = world_pixel_size / (part.matrix_world.median_scale or 1)
        add_wireframe(scene, part, settings, request.is_wireframe, local_pixel_size)
    return view


def _prepare_user_scene(scene: Any, obj: Any, request: RenderRequest) -> View:
    """Apply the requested view and turntable to a user's scene, and return its view in the coordinates of `obj`."""
    object_to_world = np.array(obj.matrix_world)
    centre = compute_world_centre(obj)
    view = request.view or compute_camera_view(scene.camera, obj)
    if request.view:
        for marker in scene.timeline_markers:
            marker.camera = None
        add_camera(scene, view.apply_transform(object_to_world))
    if request.sequence.turntable:
        parent_empty = add_parent_empty(scene, obj, Matrix.Translation((-centre).tolist()))
        parent_empty.location = centre
        add_turntable_keyframes(parent_empty, *request.frame_range, request.sequence.loop)
    return view


def _configure_output(scene: Any, request: RenderRequest) -> None:
    """Set the resolution, frame rate, frame range and file format. A user's scene keeps what is not overridden."""
    render = scene.render
    settings = request.image_settings
    is_studio = not request.scene_path
    if settings.width or settings.height or request.is_contact_sheet or is_studio:
        render.resolution_x, render.resolution_y = settings.resolve_size(_get_default_resolution(scene, request))
        render.resolution_percentage = 100
    fps = request.sequence.fps
    if fps and (is_studio or round(render.fps / render.fps_base) != fps):
        render.fps = fps
        render.fps_base = 1
    render.film_transparent |= settings.transparent
    scene.frame_start, scene.frame_end = request.frame_range
    if request.is_contact_sheet:
        _enable_label_stamp(render)
    if is_studio or not request.save_scene:
        render.image_settings.media_type = "IMAGE"
        render.image_settings.file_format = request.file_format
        render.image_settings.color_mode = "RGBA" if render.film_transparent else "RGB"
        render.image_settings.color_depth = "8"
    if not request.save_scene:
        render.use_file_extension = False
        render.use_multiview = False


def _get_default_resolution(scene: Any, request: RenderRequest) -> tuple[int, int]:
    if request.is_contact_sheet:
        return CELL_SIZE
    if request.scene_path:
        return scene.render.resolution_x, scene.render.resolution_y
    return STILL_SIZE if request.is_still else FRAME_SIZE


def _enable_label_stamp(render: Any) -> None:
    """Draw `stamp_note_text`, and no other metadata, into each frame."""
    for rna_property in render.bl_rna.properties:
        name = rna_property.identifier
        if name.startswith("use_stamp"):
            setattr(render, name, name in ("use_stamp", "use_stamp_note"))
    render.stamp_font_size = max(render.resolution_y // 20, 8)
    render.stamp_background = (0, 0, 0, 0)
    render.stamp_foreground = (0.08, 0.08, 0.09, 1)


def _save_scene(scene: Any, path: Path) -> None:
    """Save a copy of the open file, with its 3D viewports in camera view and its textures packed."""
    for screen in bpy.data.screens:
        for area in screen.areas:
            viewports: list[Any] = [space for space in area.spaces if space.type == "VIEW_3D"]
            for viewport in viewports:
                viewport.region_3d.view_perspective = "CAMERA"
    scene.render.filepath = "//frames/"
    bpy.ops.file.make_paths_absolute()
    for image in bpy.data.images:
        if not image.library:
            pack_image(image)
    bpy.ops.wm.save_as_mainfile(filepath=str(path), copy=True, compress=True, relative_remap=False)
