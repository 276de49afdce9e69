"""H.264 encoding with Blender's video sequencer, inside the render subprocess."""

from pathlib import Path
from typing import Any

import bpy

from ...core.filesystem import check_free_space
from ..scene.context import get_current_scene
from .request import VideoRequest


def encode_video(request: VideoRequest, output_path: Path) -> None:
    """Encode the frames of `request`, which are in one directory, as an MP4. This replaces the open file."""
    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
    scene = get_current_scene()
    first_path = request.frame_paths[0]
    strip = scene.sequence_editor_create().strips.new_image("Frames", str(first_path), 1, 1)
    for path in request.frame_paths[1:]:
        strip.elements.append(path.name)
    first_image: Any = bpy.data.images.load(str(first_path))
    width, height = first_image.size
    render = scene.render
    # H.264 requires even dimensions. An odd row or column is cropped, without resampling.
    render.resolution_x = width - width % 2
    render.resolution_y = height - height % 2
    strip.transform.filter = "NEAREST"
    render.dither_intensity = 0
    render.fps = max(round(request.fps), 1)
    render.fps_base = render.fps / request.fps
    scene.frame_end = len(request.frame_paths)
    scene.view_settings.view_transform = "Standard"
    render.image_settings.media_type = "VIDEO"
    render.image_settings.file_format = "FFMPEG"
    render.ffmpeg.format = "MPEG4"
    render.ffmpeg.codec = "H264"
    render.ffmpeg.constant_rate_factor = "PERC_LOSSLESS"
    render.filepath = str(output_path)
    render.use_file_extension = False
    bpy.ops.render.render(animation=True)
    check_free_space(output_path)
