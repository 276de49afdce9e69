"""Renders a studio frame in two passes: the model's region in full, and the smooth ground at low resolution."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import bpy
import numpy as np
from PIL import Image

from ...core.arrays import Array
from ...core.filesystem import check_free_space
from ...core.rendering.frames import open_targa
from ..scene.hierarchy import get_surface_hierarchy
from ..scene.read import read_world_positions
from .request import RenderRequest

DEFAULT_REGION_SAMPLES = 2
"""The samples per pixel of a denoised frame that is rendered in two passes."""
_DOWNSCALE = 6
# Magnification would show the noise of the ground pass, and the denoiser's artefacts along its border.
_GROUND_SAMPLE_FACTOR = 4
_GROUND_OVERSCAN = 1.1
# In pixels: the rim of a region that the denoiser corrupts, the blend inside that, and the margin that holds both.
_RIM_WIDTH = 3
_FEATHER_WIDTH = 10
_MARGIN = 15
# A second pass would cost more than it saves beside a region with a larger fraction of the image.
_MAX_REGION_FRACTION = 0.85

type Box = tuple[int, int, int, int]
"""The left, top, right and bottom of a rectangle, in pixels from the top left corner."""


def can_render_regions(scene: Any, request: RenderRequest) -> bool:
    """Return whether the frames are those of a denoised animation, with only the smooth ground around the model."""
    settings = request.image_settings
    is_studio_animation = not (request.scene_path or request.is_still or request.is_contact_sheet)
    is_denoised = scene.render.engine == "CYCLES" and scene.cycles.use_denoising
    has_lines = settings.box or settings.outlines or request.is_wireframe
    return is_studio_animation and is_denoised and not (settings.transparent or has_lines)


def find_model_region(scene: Any, obj: Any) -> Box | None:
    """Return the region that contains `obj` at the current frame, or None for the whole image."""
    size = np.array([scene.render.resolution_x, scene.render.resolution_y])
    camera = scene.camera
    projection = camera.calc_matrix_camera(bpy.context.evaluated_depsgraph_get(), x=size[0], y=size[1])
    world_to_clip = np.array(projection @ camera.matrix_world.inverted())
    points = read_world_positions(get_surface_hierarchy(obj)) @ world_to_clip[:, :3].T + world_to_clip[:, 3]
    if not (points[:, 3] > 0).all():
        return None
    pixels = (1 + (1, -1) * points[:, :2] / points[:, 3:]) * size / 2
    corners = np.clip([pixels.min(axis=0) - _MARGIN, pixels.max(axis=0) + _MARGIN], 0, size).round().astype(int)
    left, top, right, bottom = corners.ravel().tolist()
    extent = corners[1] - corners[0]
    is_useful = extent.min() > 2 * _MARGIN and np.prod(extent / size) < _MAX_REGION_FRACTION
    return (left, top, right, bottom) if is_useful else None


def render_with_region(scene: Any, obj: Any, region: Box, path: Path) -> None:
    """As `render_image`, for an opaque PNG or Targa file, with only `region` at full resolution."""
    render = scene.render
    width = render.resolution_x
    height = render.resolution_y
    left, top, right, bottom = region
    # Blender truncates the border to whole pixels, and counts rows from the bottom.
    render.border_min_x, render.border_max_x = (np.array([left, right]) + 0.25) / width
    render.border_min_y, render.border_max_y = (height - np.array([bottom, top]) + 0.25) / height
    foreground = _render_pass(scene, path, [(render, "use_border", True)])
    background = _render_ground(scene, obj, path)
    mask = np.minimum.outer(_compute_ramp(top, bottom, height), _compute_ramp(left, right, width))
    image = Image.composite(foreground, background, Image.fromarray(mask))
    image.save(path, "PNG" if render.image_settings.file_format == "PNG" else "TGA", compress_level=1)


def _render_ground(scene: Any, obj: Any, path: Path) -> Image.Image:
    """Return the current frame with only the shadow of `obj`, magnified from a low resolution."""
    render = scene.render
    camera = scene.camera.data
    size = np.array([render.resolution_x, render.resolution_y])
    pass_size = np.ceil(size * _GROUND_OVERSCAN / _DOWNSCALE).astype(int)
    # The camera's sensor spans the shorter side.
    field_scale = pass_size.min() * _DOWNSCALE / size.min()
    overrides = [
        (render, "resolution_x", pass_size[0]),
        (render, "resolution_y", pass_size[1]),
        (camera, "lens", camera.lens / field_scale),
        (camera, "ortho_scale", camera.ortho_scale * field_scale),
        (scene.cycles, "samples", scene.cycles.samples * _GROUND_SAMPLE_FACTOR),
        *((part, "visible_camera", False) for part in get_surface_hierarchy(obj)),
    ]
    box = np.concatenate([pass_size - size / _DOWNSCALE, pass_size + size / _DOWNSCALE]) / 2
    return _render_pass(scene, path, overrides).resize(size.tolist(), Image.Resampling.BILINEAR, box.tolist())


def _compute_ramp(start: int, end: int, length: int) -> Array:
    """Return (length,) uint8 opacities that fade in from `start` and out towards `end`, except at an image border."""
    insets = np.array([_RIM_WIDTH, _RIM_WIDTH + _FEATHER_WIDTH])
    opacities = 255 * np.array([start == 0, 1, 1, end == length])
    return np.interp(np.arange(length), [*(start + insets), *(end - insets[::-1])], opacities).astype(np.uint8)


def _render_pass(scene: Any, path: Path, overrides: list[tuple[Any, str, Any]]) -> Image.Image:
    """Return the current frame, with each (owner, property name, value) of `overrides` in effect."""
    with ExitStack() as stack:
        for owner, name, value in [*overrides, (scene.render.image_settings, "file_format", "TARGA_RAW")]:
            stack.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)
        render_image(scene, path)
    return open_targa(path.read_bytes())


def render_image(scene: Any, path: Path) -> None:
    """Render the current frame to `path`, in the scene's file format."""
    scene.render.filepath = str(path)
    bpy.ops.render.render(write_still=True, scene=scene.name)
    check_free_space(path)
