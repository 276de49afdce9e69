"""Execution of brender scripts with the software rasteriser, reproducing brender's framing and lighting."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..arrays import Array
from ..filesystem import atomic_path, validate_output_paths
from ..formats.xdraw.script import RenderScript
from ..formats.xdraw.view import XdrawView, read_xdraw_view
from ..geometry.camera import Camera
from ..geometry.colour import to_srgb
from ..geometry.mesh import Mesh
from ..geometry.raster import downsample_image, rasterise_mesh
from ..progress import ProgressCallback, Status, ignore_progress
from .frames import encode_image

# Larger images are rendered without supersampling.
_MAX_SUPERSAMPLED_PIXELS = 2_000_000


def run_script(
    script: RenderScript,
    output_directory: Path = Path(),
    warn: Callable[[str], object] = print,
    progress: ProgressCallback = ignore_progress,
) -> list[Path]:
    """Render the frames of `script` and return their paths, which are resolved against `output_directory`.

    A frame is PNG if its suffix is `.png`, and otherwise PPM.
    """
    views = {}
    for view_path in dict.fromkeys(frame.view_path for frame in script.frames):
        if view_path.exists():
            views[view_path] = read_xdraw_view(view_path)
        else:
            warn(f"{view_path}: does not exist; using the default view, as brender does")
            views[view_path] = XdrawView()
    output_paths = [output_directory / frame.output_path for frame in script.frames]
    validate_output_paths([], [script.path, script.model_data.path, *views], dict.fromkeys(output_paths))
    for index, (frame, output_path) in enumerate(zip(script.frames, output_paths, strict=True)):
        progress(Status(index / len(output_paths), "Drawing"))
        pixels = render_legacy_image(
            script.model_data.build_mesh(frame.coefficients),
            views[frame.view_path],
            frame.image_size,
            script.direct_intensity,
            script.ambient_intensity,
        )
        with atomic_path(output_path, is_named=False) as staging_path:
            staging_path.write_bytes(encode_image(pixels, ".png" if output_path.suffix.lower() == ".png" else ".ppm"))
    return output_paths


def render_legacy_image(
    mesh: Mesh, view: XdrawView, size: tuple[int, int], direct_intensity: float, ambient_intensity: float
) -> Array:
    """Return an (H, W, 4) sRGB image of `mesh`, which must have colours.

    The square [-1, 1] x [-1, 1] is mapped to the full `size` (height, width).
    """
    supersampling = 2 if size[0] * size[1] <= _MAX_SUPERSAMPLED_PIXELS else 1
    height = supersampling * size[0]
    width = supersampling * size[1]
    view_mesh = mesh.with_vertices(mesh.vertices @ view.rotation.T * 2.0**view.zoom)
    screen_mesh = replace(view_mesh, vertices=view_mesh.vertices * [width / 2, height / 2, 1])
    raster = rasterise_mesh(screen_mesh, Camera(np.eye(3), np.zeros(3), 1, (height, width)))
    image = np.full((height, width, 4), (*view.background, 1), np.float32)
    if raster.mask.any():
        points = raster.compute_surface_points()
        normals = replace(raster, mesh=view_mesh).compute_normals(points)
        intensities = ambient_intensity + direct_intensity * np.abs(normals[:, 2:])
        assert mesh.colours is not None
        colours = points.interpolate_values(mesh.faces, to_srgb(mesh.colours))
        image[raster.mask, :3] = np.clip(intensities * colours, 0, 1)
    if view.show_outline:
        for axis in (0, 1):
            edge_mask = np.diff(raster.face_indices, axis=axis, append=raster.face_indices.take([-1], axis)) != 0
            image[edge_mask, :3] = view.outline_colour
    return downsample_image(image, supersampling)
